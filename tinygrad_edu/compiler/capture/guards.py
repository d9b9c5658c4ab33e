"""Guards: tests that something outside the function is as it was while recording.

One guard does three jobs. Before a replay it says whether the recording still applies. During the recording
it shows up effects, since a function that breaks its own guard has changed something. And it can undo those.
"""

from __future__ import annotations

import keyword
import operator
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from types import CellType, CodeType
from typing import Any

import numpy as np

from .source import GONE, Source, is_instance

Line = tuple[str, int]
MISSING: Any = object()
CONTAINERS = (OrderedDict, dict, list, tuple, deque, set, frozenset)
FEW = 12  # up to this many items are tested one by one


@dataclass
class Guard:
    test: str
    what: str  # for the warning, if the function itself breaks the guard
    line: Line
    undo: Callable[[], Any]
    switch: str | None = None  # a true-or-false attribute, such as `training`: setting it can be replayed
    slow: bool = False
    code: CodeType | None = None


class Guards:
    """Each method guards one kind of place. Those for a single slot return what it holds, or `MISSING`."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.line: Line = ("", 0)  # the user's line that is being read
        self.all: dict[str, Guard] = {}

    def attribute(self, owner: Any, name: str, what: str) -> Any:
        it, thing = self.source.name(owner), getattr(owner, name, MISSING)
        inherited = name not in getattr(owner, "__dict__", (name,)) and not _is_slot(owner, name)
        expression = f"{it}.{name}" if _can_be_typed(name) else f"getattr({it}, {name!r})"
        test = f"not hasattr({it}, {name!r})" if thing is MISSING else self.source.same(expression, thing)
        switch = (
            expression if isinstance(thing, bool) and is_instance(owner) and _can_be_typed(name) else None
        )
        self._add(test, what, lambda: _put_attribute(owner, name, MISSING if inherited else thing), switch)
        return thing

    def definition(self, kind: type, name: str) -> Any:
        """What a class's own body holds under `name`: a property as such, not its value."""
        thing = vars(kind)[name]
        if getattr(thing, "__get__", None) is None or type(thing).__name__ == "function":
            return self.attribute(kind, name, f"{kind.__name__}.{name}")
        test = f"{self.source.name(vars(kind))}[{name!r}] is {self.source.name(thing)}"
        self._add(test, f"{kind.__name__}.{name}", lambda: setattr(kind, name, thing))
        return thing

    def item(self, holder: dict[Any, Any] | list[Any], key: Any, what: str) -> Any:
        it, literal = (
            self.source.name(holder),
            repr(key) if type(key) in (str, int) else self.source.name(key),
        )
        if isinstance(holder, dict) and key not in holder:
            self._add(f"{literal} not in {it}", what, lambda: holder.pop(key))
            return MISSING
        thing = holder[key]
        self._add(self.source.same(f"{it}[{literal}]", thing), what, lambda: holder.__setitem__(key, thing))
        return thing

    def cell(self, cell: CellType, what: str) -> Any:
        it, thing = self.source.name, contents_of(cell)
        expression = f"{it(contents_of)}({it(cell)})" if thing is MISSING else f"{it(cell)}.cell_contents"
        self._add(
            self.source.same(expression, thing), what, lambda: _put_attribute(cell, "cell_contents", thing)
        )
        return thing

    def attribute_count(self, owner: Any, what: str) -> None:
        """A new attribute could hide one of the class, or be a new parameter."""
        names = set(vars(owner))
        test = f"len({self.source.name(owner)}.__dict__) == {len(names)}"
        self._add(test, what, lambda: [vars(owner).pop(name) for name in vars(owner).keys() - names])

    def contents(self, holder: Any, what: str, ordered: bool = True) -> list[Any]:
        """Everything in a list, dict, set or the like. Without `ordered`, a dict may be rearranged."""
        kind: Any = next(kind for kind in CONTAINERS if isinstance(holder, kind))
        items = _items(kind, holder)
        if kind in (tuple, frozenset):
            return items
        it, exact = self.source.name, type(holder) in (list, dict)

        def undo() -> None:
            kind.clear(holder)
            if isinstance(holder, dict):
                kind.update(holder, zip(items[: len(items) // 2], items[len(items) // 2 :]))
            else:
                (kind.update if kind is set else kind.extend)(holder, items)

        if exact and kind is list and all(map(_compares_by_identity, items)):
            self._add(f"{it(holder)} == {it(items)}", what, undo)
        elif exact and len(holder) <= FEW and (kind is list or not ordered or _has_plain_keys(holder)):
            keyed = kind is dict and ordered
            test = (
                f"[*{it(holder)}] == {it(list(holder))}" if keyed else f"len({it(holder)}) == {len(holder)}"
            )
            self._add(test, what, undo)
            for key in holder if kind is dict else range(len(holder)):
                self.item(holder, key, what)
        else:
            test = f"{it(_holds)}({it(kind)}, {it(holder)}, {it(items)})"
            self._add(test, what, undo, slow=len(items) > 10_000)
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
        self._add(test, what, lambda: np.copyto(array, before), slow=len(content) > 2**20)

    def _add(
        self, test: str, what: str, undo: Callable[[], Any], switch: str | None = None, slow: bool = False
    ) -> None:
        if test not in self.all:
            self.all[test] = Guard(test, what, self.line, undo, switch, slow)

    def holds(self, guard: Guard) -> bool:
        guard.code = guard.code or compile(guard.test, "<tinygrad_edu guard>", "eval")
        try:
            return bool(eval(guard.code, self.source.namespace))
        except GONE:
            return False

    def broken(self, thorough: bool = True) -> list[Guard]:
        return [
            guard for guard in self.all.values() if (thorough or not guard.slow) and not self.holds(guard)
        ]

    def switched_to(self, guard: Guard) -> bool | None:
        """The present position of a switch, or `None` if this is no switch or is one no longer."""
        try:
            now = eval(guard.switch or "None", self.source.namespace)
        except GONE:
            return None
        return now if isinstance(now, bool) else None

    def undo(self) -> None:
        """Put back whatever has changed."""
        for guard in self.all.values():
            if not self.holds(guard):
                guard.undo()


def contents_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return MISSING


def _can_be_typed(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _is_slot(owner: Any, name: str) -> bool:
    return hasattr(getattr(type(owner), name, None), "__set__")


def _compares_by_identity(thing: Any) -> bool:
    return not any("__eq__" in vars(base) for base in type(thing).__mro__[:-1])


def _has_plain_keys(holder: dict[Any, Any]) -> bool:
    return all(type(key) in (str, int) for key in holder)


def _put_attribute(owner: Any, name: str, thing: Any) -> None:
    base: Any = type if isinstance(owner, type) else object  # past any `__setattr__` of the user's
    if thing is MISSING:
        base.__delattr__(owner, name)
    else:
        base.__setattr__(owner, name, thing)


def _items(kind: Any, holder: Any) -> list[Any]:
    """The items, or the keys and then the values, read without running any code of a subclass."""
    return (
        [*kind.keys(holder), *kind.values(holder)] if isinstance(holder, dict) else [*kind.__iter__(holder)]
    )


def _holds(kind: Any, holder: Any, items: list[Any]) -> bool:
    now = _items(kind, holder)
    return len(now) == len(items) and all(map(operator.is_, now, items))
