"""Guards: tests that something outside the function is as it was while recording.

One guard does three jobs. Before a replay it says whether the recording still applies. During the recording
it shows up effects, since a function that breaks its own guard has changed something. And it can undo those.
"""

from __future__ import annotations

import keyword
import operator
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from .objects import MISSING, get_attribute, holds_values, intercepts, namespace, put_attribute, put_item
from .obstacles import Line
from .purity import PLAIN
from .source import GENERATED, GONE, Source, counts_by_value

CONTAINERS = (OrderedDict, dict, list, tuple, deque, set, frozenset)
# Each item of a list or a dict is a slot, in which the function may store, if they are few or there is room.
FEW, ROOM = 12, 2000
_ALWAYS = ("__module__", "__doc__", "__dict__", "__weakref__", "__firstlineno__", "__static_attributes__")
REPLACED: Any = object()  # what a slot holds was put there during this call


class Slot(NamedTuple):
    """A place for one object: an attribute of `owner`, or an item of a dict or a list."""

    owner: Any
    key: Any
    is_item: bool

    def get(self) -> Any:
        if not self.is_item:
            return get_attribute(self.owner, self.key)
        size = len(self.owner)
        there = self.key in self.owner if isinstance(self.owner, dict) else -size <= self.key < size
        return self.owner[self.key] if there else MISSING

    def put(self, thing: Any) -> None:
        (put_item if self.is_item else put_attribute)(self.owner, self.key, thing)

    def reading(self, source: Source) -> str:
        """An expression for what it holds."""
        owner, thing = source.name(self.owner), self.get()
        if self.is_item:
            return f"{owner}[{source.key(self.key)}]"
        if (
            isinstance(self.owner, type)
            and hasattr(type(thing), "__get__")
            and type(thing) not in (FunctionType, property)
        ):
            return f"{source.name(vars(self.owner))}[{self.key!r}]"  # as it is defined, not as it binds
        if thing is MISSING or not self._is_direct():
            return f"{source.name(get_attribute)}({owner}, {self.key!r})"
        return f"{owner}.{self.key}"

    def writing(self, source: Source, expression: str) -> str:
        """A statement that puts `expression` there."""
        owner = source.name(self.owner)
        if self.is_item:
            return f"{owner}[{source.key(self.key)}] = {expression}"
        if self._is_direct() and not intercepts(type(self.owner), "__setattr__"):
            return f"{owner}.{self.key} = {expression}"
        return f"{source.name(put_attribute)}({owner}, {self.key!r}, {expression})"

    def _is_direct(self) -> bool:
        can_be_typed = self.key.isidentifier() and self.key.isascii() and not keyword.iskeyword(self.key)
        return can_be_typed and not intercepts(type(self.owner), "__getattribute__")


@dataclass
class Guard:
    test: str
    what: str  # for the warning, if the function itself breaks the guard
    line: Line
    undo: Callable[[], Any]
    slot: Slot | None = None
    held: Any = None  # what the slot held; or the dict whose keys are guarded, and those keys
    varies: bool = False
    slow: bool = False
    code: CodeType | None = None


class Guards:
    """Each method guards one kind of place. For a slot it returns the content, `MISSING` or `REPLACED`."""

    def __init__(self, source: Source, line: Line) -> None:
        self.source = source
        self.line = line  # the user's line that is being read
        self.all: dict[tuple[int, Any], Guard] = {}  # by the id of the object, and the part of it

    def attribute(self, owner: Any, name: str, what: str) -> Any:
        return self.slot(Slot(owner, name, False), what)

    def item(self, holder: Any, key: Any, what: str) -> Any:
        return self.slot(Slot(holder, key, True), what)

    def slot(self, slot: Slot, what: str, varies: bool = False) -> Any:
        """If the slot `varies`, its content is tested as an argument is, so here it is only put back."""
        thing, source, place = slot.get(), self.source, (id(slot.owner), slot[1:])
        if place in self.all:
            guard = self.all[place]
            return thing if not guard.varies and (thing is guard.held or self.holds(guard)) else REPLACED
        if thing is MISSING and slot.is_item:
            test = f"{source.key(slot.key)} not in {source.name(slot.owner)}"
        else:
            test = "True" if varies else source.same(slot.reading(source), thing)
        if not isinstance(thing, CONTAINERS):
            self.all.pop((id(slot.owner), ("valueless", slot.key)), None)  # this guard says more
        if slot.get() is not thing and not counts_by_value(thing):  # a new object each time it is asked
            self.all[place] = Guard("False", what, self.line, tuple)
            return thing
        self.all[place] = Guard(test, what, self.line, lambda: slot.put(thing), slot, thing, varies)
        return thing

    def valueless(self, owner: Any, name: str) -> None:
        """A search for parameters passed over this attribute, and must do so again."""
        slot, it = Slot(owner, name, False), self.source.name
        now, thing = slot.reading(self.source), slot.get()
        if (id(owner), slot[1:]) in self.all and not isinstance(thing, CONTAINERS):
            return
        quick = f"{now} is {it(thing)} or " * isinstance(thing, PLAIN)
        self.add(owner, ("valueless", name), f"({quick}not {it(holds_values)}({now}))", name)

    def names(self, owner: Any, what: str, count_only: bool = False) -> None:
        """Which attributes `owner` has. A new one could hide another, or be asked for by `hasattr`."""
        it, space = self.source.name, namespace(owner)
        names, is_class = set(space), isinstance(owner, type)
        if is_class or count_only:
            now = it(space.keys() if is_class else space)
        else:
            hidden = intercepts(type(owner), "__getattribute__")
            now = f"{it(namespace)}({it(owner)})" if hidden else f"{it(owner)}.__dict__"
        size = f"len({now})" if is_class or count_only else f"len(names := {now})"
        test, now = f"{size} == {len(names)}", now if is_class else "names"
        if is_class and "__slotnames__" not in names:  # `copy` leaves this note of its own
            test = f"({test} or {size} == {len(names) + 1} and '__slotnames__' in {now})"
        if not count_only:
            present = [f"{self.source.key(x)} in {now}" for x in space if not (is_class and x in _ALWAYS)]
            test = " and ".join([test, *present])

        def undo() -> None:
            for name in space.keys() - names:
                put_attribute(owner, name, MISSING)

        self.add(owner, "names", test, what, undo, held=(space, names))

    def kind(self, owner: Any, what: str) -> None:
        """The class of an object, or the bases of a class."""
        it, part = self.source.name, "__bases__" if isinstance(owner, type) else "__class__"
        now, then = (
            (f"{it(owner)}.__bases__", owner.__bases__)
            if isinstance(owner, type)
            else (f"type({it(owner)})", type(owner))
        )
        self.add(owner, "kind", f"{now} is {it(then)}", what, partial(put_attribute, owner, part, then))

    def contents(self, holder: Any, what: str, ordered: bool = True) -> list[Any]:
        """Everything in a list, dict, set or the like. Without `ordered`, a dict may be rearranged."""
        kind: Any = next(kind for kind in CONTAINERS if isinstance(holder, kind))
        items, it = _items(kind, holder), self.source.name
        if kind in (tuple, frozenset):
            return items
        undo, exact = partial(_refill, kind, holder, items), type(holder) in (list, dict)
        by_item = len(holder) <= max(FEW, ROOM - len(self.all))
        if exact and kind is list and all(map(_compares_by_identity, items)):
            self.add(holder, "contents", f"{it(holder)} == {it(items)}", what, undo)
        elif exact and kind is list and by_item:
            self.add(holder, "contents", f"len({it(holder)}) == {len(holder)}", what, undo)
            return [self.item(holder, i, what) for i in range(len(holder))]
        elif exact and kind is dict and by_item:
            test = f"[*{it(holder)}] == {it(list(holder))}"
            if not ordered:
                test = f"len({it(holder)}) == {len(holder)}"
            elif any(type(key) is not str for key in holder):  # 1 is equal to 1.0, and a Value to many things
                test = f"equal((*{it(holder)},), {it(tuple(holder))})"
            self.add(holder, "contents", test, what, undo, held=(holder, set(holder)))
            return [*holder, *(self.item(holder, key, what) for key in holder)]
        else:
            test = f"{it(_holds)}({it(kind)}, {it(holder)}, {it(items)})"
            self.add(holder, "contents", test, what, undo, slow=len(items) > 10_000)
        return items

    def array(self, array: np.ndarray[Any, Any], what: str) -> None:
        """All of its numbers, since NumPy may have used them where the tape cannot see."""
        shape, dtype, content = array.shape, array.dtype, array.tobytes()
        packed = array.flags.c_contiguous and dtype.kind in "fiub"

        def unchanged() -> bool:  # `startswith` compares without a copy
            same = content.startswith(array.data) if packed else array.tobytes() == content
            return same and array.shape == shape and array.dtype == dtype

        before = array.copy() if dtype.hasobject else np.ndarray(shape, dtype, content)
        test = f"{self.source.name(unchanged)}()"
        self.add(array, "contents", test, what, partial(np.copyto, array, before), slow=len(content) > 2**20)

    def add(
        self, owner: Any, part: Any, test: str, what: str, undo: Callable[[], Any] = tuple, **more: Any
    ) -> None:
        self.all.setdefault((id(owner), part), Guard(test, what, self.line, undo, **more))

    def holds(self, guard: Guard) -> bool:
        guard.code = guard.code or compile(guard.test, GENERATED, "eval")
        try:
            return bool(eval(guard.code, self.source.namespace, {}))
        except GONE:
            return False

    def broken(self, thorough: bool = True) -> list[Guard]:
        return [g for g in self.all.values() if (thorough or not g.slow) and not self.holds(g)]

    def undo(self) -> None:
        """Put back whatever has changed. Last first, in case a change came between two guards."""
        for guard in reversed(self.all.values()):
            if guard.varies or not self.holds(guard):
                with suppress(IndexError, AttributeError):  # it follows from a whole that is put back too
                    guard.undo()


def _compares_by_identity(thing: Any) -> bool:
    return not any("__eq__" in vars(base) for base in type(thing).__mro__[:-1])


def _items(kind: Any, holder: Any) -> list[Any]:
    """The items, or the keys and then the values, read without running any code of a subclass."""
    return (
        [*kind.keys(holder), *kind.values(holder)] if isinstance(holder, dict) else [*kind.__iter__(holder)]
    )


def _refill(kind: Any, holder: Any, items: list[Any]) -> None:
    kind.clear(holder)
    if isinstance(holder, dict):
        for key, item in zip(items, items[len(items) // 2 :]):
            kind.__setitem__(holder, key, item)
    else:
        (kind.update if kind is set else kind.extend)(holder, items)


def _holds(kind: Any, holder: Any, items: list[Any]) -> bool:
    now = _items(kind, holder)
    return len(now) == len(items) and all(map(operator.is_, now, items))
