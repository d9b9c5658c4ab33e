"""Finding everything outside a function that its code can reach, so that each gets a guard."""

from __future__ import annotations

import abc
import gc
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from ...engine import Op, Value
from ...engine.closures import cells_of, enclosed_by, inner_code, wrapped_in
from ...engine.promises.dtypes import BARE
from ..ir.graph import PURE
from .attributes import FACTS, NO_FIELDS, attributes_of, can_be_swept, is_read_unseen, is_special
from .bytecode import ANY_NAME, Key, Step, attributes
from .guards import CONTAINERS, REPLACED, Guards
from .objects import FIELDS, MISSING, definition, get_attribute, holds_values, intercepts, is_ours, namespace
from .obstacles import JitError
from .purity import (
    READERS,
    UNWATCHED,
    is_impure,
    is_opaque,
    is_plain,
    is_pythons,
    is_reader,
    is_settled,
    is_stock,
)
from .stand_in import StandIn

# Ways to a Value's numbers or its past of which no listener hears.
_UNHEARD = {"node", "origin", "buffer", "grad_buffer", "frozen", "frozen_grad", "has_grad", "_data", "_grad"}
_LAYOUT = ("shape", "ndim", "size", "dtype", "strides", "base", "flags")  # what an array has besides numbers


class Reach:
    """Starts from the function and its arguments, and follows the names that the running code mentions.

    A path such as `self.config["scale"]` is followed step by step. The object at its end may go anywhere, so
    it is *opened*. That guards its class, which attributes it has, and what it contains. An attribute's value
    waits until some code mentions its name, or until anything turns up that could read it unseen.
    That may guard too much, which costs time, but never too little, which would give a stale result.
    """

    refuse: Callable[[str, Any], None]  # told of whatever is found that no guard can cover

    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.opened: dict[int, Any] = {}
        self.cells: defaultdict[str, list[CellType]] = defaultdict(list)
        self.functions: defaultdict[int, list[FunctionType]] = defaultdict(list)  # by the id of their code
        self.spelled: set[str] = set()  # every attribute name that the user's code has used
        self._methods: defaultdict[int, list[tuple[type, str]]] = defaultdict(list)  # likewise
        self._ran: set[int] = set()
        self._inner: set[int] = set()  # code from which functions may have been made during this call
        self._theirs: set[str] = set()  # the names that the user's code has used of objects unknown
        self._ours: set[str] = set()  # and those that this package's layers and optimizers have
        self._waiting: defaultdict[str, list[Any]] = defaultdict(list)  # for each name, who has it
        self._queue: deque[tuple[Any, str, bool]] = deque()

    # Paths

    def follow(self, thing: Any, name: str, steps: tuple[Step, ...] = ()) -> None:
        """Guard each step from `thing`, which is outside the function and is known there as `name`."""
        for i, step in enumerate(steps):
            further = f"{name}[{step.key!r}]" if isinstance(step, Key) else f"{name}.{step}"
            found = MISSING if thing is REPLACED or is_opaque(thing) else self._step(thing, step, further)
            if found is MISSING:  # only running the code will tell
                self.mention(attributes(steps[i + (thing is not REPLACED) :]))
                break
            thing, name = found, further
        if is_opaque(thing):
            self._impure(name, thing)
        if isinstance(thing, abc.ABCMeta):  # any class may yet be registered with it
            token = f"{self.guards.source.name(abc.get_cache_token)}() == {abc.get_cache_token()}"
            self.guards.add(abc, "registered", token, name)
        self._found(thing, name)
        self._drain()

    def follow_made(self, thing: Any, name: str, steps: tuple[Step, ...]) -> None:
        """`thing` was made during this call. Its class was not, and neither may be what it holds."""
        if steps and isinstance(steps[0], str):
            self._note(steps[:1], isinstance(thing, Value))
            self._inherited(type(thing), steps[0])
        self.mention(attributes(steps[1:]))

    def _step(self, thing: Any, step: Step, what: str) -> Any:
        if isinstance(step, Key):
            fits = type(thing) is list and type(step.key) is int and -len(thing) <= step.key < len(thing)
            return self.guards.item(thing, step.key, what) if fits or type(thing) is dict else MISSING
        self._note([step], isinstance(thing, Value))
        if isinstance(thing, ModuleType):
            if is_stock(thing):
                getattr(thing, step, None)  # it may be imported on first use
            return self.guards.item(vars(thing), step, what)
        own = namespace(thing) or ()
        if is_plain(thing) or (isinstance(thing, np.ndarray) and step not in _LAYOUT and step not in own):
            return MISSING
        if isinstance(thing, Value) or intercepts(type(thing), "__getattribute__", "__setattr__"):
            self._found(thing, what)
        if not isinstance(thing, type):
            defined = definition(type(thing), step)[1]
            is_field = type(defined) in FIELDS and step not in NO_FIELDS
            is_own = step in own and not hasattr(type(defined), "__set__")
            is_held = is_own or is_field or (isinstance(thing, Value) and step in FACTS)
            if is_held and (found := self.guards.attribute(thing, step, what)) is not MISSING:
                return found
        self._inherited(type(thing), step)
        if isinstance(thing, type):
            self._inherited(thing, step)
            if step in ("__name__", "__qualname__"):
                source = self.guards.source
                self.guards.add(
                    thing, step, source.same(f"{source.name(thing)}.{step}", getattr(thing, step)), what
                )
        return MISSING

    def _inherited(self, kind: type, name: str) -> None:
        home = definition(kind, name)[0]
        if home and not is_settled(home) and name not in NO_FIELDS:
            self._found(self.guards.attribute(home, name, f"{home.__name__}.{name}"), name)

    def _note(self, names: Collection[Any], of_a_value: bool) -> None:
        self.spelled.update(names)
        for name in _UNHEARD.intersection(names) if of_a_value else ():
            self.refuse(f"Looking at `.{name}` of a Value", None)
        if "__subclasses__" in names:
            self.refuse("`__subclasses__`, which no guard can follow,", None)
        if not READERS.isdisjoint(names):
            self.mention([ANY_NAME])

    def knows(self, code: CodeType) -> bool:
        """Whether `code` is that of a function or a method that has been found."""
        return id(code) in self.functions or id(code) in self._methods

    def entering(self, code: CodeType, is_users: bool = False) -> None:
        """A function starts to run, so where it came from counts, and so do its defaults and its code."""
        if id(code) not in self._ran:
            self._ran.add(id(code))
            for kind, name in self._methods.pop(id(code), ()):
                self._inherited(kind, name)
            self._drain()
            if is_users and id(code) not in self._inner and id(code) not in self.functions:
                for holder in gc.get_referrers(code):  # it was called by some way that cannot be watched
                    self.follow(holder if isinstance(holder, FunctionType) else None, code.co_name)
            self._inner.update(map(id, inner_code(code)) if is_users else ())
        while self.functions.get(id(code)):
            function, name = self.functions[id(code)].pop(), code.co_name
            for part in ("__defaults__", "__kwdefaults__", "__code__"):
                if getattr(function, part):
                    self.follow(self.guards.attribute(function, part, name), f"a default of {name}")

    # Objects that may go anywhere

    def mention(self, names: Iterable[str], ours: bool = False) -> None:
        """The user's code, or if `ours` this package's, uses these attributes of objects unknown."""
        mentioned = self._ours if ours else self._theirs
        new = set(names) - mentioned
        mentioned.update(new)
        if not ours:
            self._note(new, of_a_value=True)
        for name in list(self._waiting) if ANY_NAME in new else sorted(new):
            for owner in self._waiting.pop(name, ()):
                self._consider(owner, name)
        self._drain()

    def guard_whole(self, thing: Any) -> None:
        """`thing` is handed to code that cannot be watched, which may read any of its attributes."""
        if id(thing) in self.opened and not is_settled(type(thing)) and not is_stock(type(thing)):
            for owner in (thing, *type(thing).__mro__):
                for name in attributes_of(owner):
                    self._guard(owner, name)
            self._drain()

    def _found(self, thing: Any, name: str, ordered: bool = True) -> None:
        if type(thing) is not Value and is_impure(thing):
            self._impure(name, thing)
        else:
            self._queue.append((thing, name, ordered))

    def _impure(self, name: str, thing: Any) -> None:
        module = f"{type(getattr(thing, '__self__', thing)).__module__} {getattr(thing, '__module__', '')}"
        known = {"pandas": "a pandas object", "random": "a source of random numbers"}
        why = next((why for word, why in known.items() if word in module), "which is not known to be pure")
        self.refuse(f"`{name}`, {why},", thing)

    def _drain(self) -> None:
        while self._queue:  # a queue, since a chain of objects may be longer than Python's stack
            thing, name, ordered = self._queue.popleft()
            if id(thing) in self.opened or is_plain(thing):
                continue
            self.opened[id(thing)] = thing
            try:
                self._open(thing, name, ordered)
            except JitError:
                raise
            except Exception:  # a proxy or a mock may answer any question with an error
                self.refuse(f"`{name}`, which cannot be looked into,", None)

    def _open(self, thing: Any, name: str, ordered: bool) -> None:
        if is_reader(thing):
            self.mention([ANY_NAME])
        for part in self._parts(thing, name, ordered):
            self._found(part, name, ordered)
        if isinstance(thing, type):
            self._open_class(thing)
        elif not (isinstance(thing, Op | staticmethod | classmethod) or is_opaque(thing)):
            self._open_instance(thing, name)
        for attribute in attributes_of(thing):
            self._consider(thing, attribute)

    def _parts(self, thing: Any, name: str, ordered: bool) -> Iterator[Any]:
        """Guard what can be got out of `thing` without naming an attribute, and yield it."""
        # A bare Value only holds an array for its owner, as an optimizer's buffer does.
        if isinstance(thing, Value) and thing.dtype.kind == "f" and thing.dtype_rank != BARE:
            self.guards.attribute(thing, "requires_grad", f"{name}.requires_grad")
        if isinstance(thing, np.ndarray):
            self.guards.array(thing, name)
            yield from thing.flat if thing.dtype == object else ()
        elif isinstance(thing, CONTAINERS):
            yield from self.guards.contents(thing, name, ordered)
        elif isinstance(thing, Op) and thing not in PURE:
            for part in ("forward", "derivatives"):
                self._queue.append((self.guards.attribute(thing, part, name), name, True))
        elif (
            isinstance(thing, FunctionType)
            and str(thing.__globals__.get("__name__")).partition(".")[0] in UNWATCHED
        ):
            self._queue.extend((x, name, True) for x in enclosed_by(thing))  # as in `grad(f)`
            yield vars(thing).get("__wrapped__")
        elif isinstance(thing, FunctionType):
            self.functions[id(thing.__code__)].append(thing)
            for variable, cell in cells_of(thing).items():
                self.cells[variable].append(cell)
        yield from wrapped_in(thing)

    def _open_instance(self, thing: Any, name: str) -> None:
        kind = type(thing)
        if not is_settled(kind) and kind is not Value:
            self._queue.append((kind, name, True))
            self.guards.kind(thing, name)
        is_library = kind in (ModuleType, FunctionType) and (is_stock(thing) or is_pythons(thing))
        # A scan's turn may meet a stand-in, whose attributes only keep track of its views.
        if (names := namespace(thing)) is not None and not is_library and kind is not StandIn:
            self.guards.names(thing, name, count_only=is_stock(kind) or (kind is FunctionType and not names))

    def _open_class(self, kind: type) -> None:
        """A method is guarded once it runs. Until then it is enough to know that no other has been added."""
        self._queue.extend((base, kind.__name__, True) for base in (*kind.__bases__, type(kind)))
        if is_settled(kind):
            return
        if not is_pythons(kind):
            self.guards.names(kind, kind.__name__, count_only=is_stock(kind))
            if not is_stock(kind):
                self.guards.kind(kind, kind.__name__)
        for name, defined in vars(kind).items():
            functions = [x for x in (defined, *wrapped_in(defined)) if isinstance(x, FunctionType)]
            if kind is Value and all(is_stock(function) for function in functions):
                continue
            for function in functions:
                self._methods[id(function.__code__)].append((kind, name))
            is_hook = is_special(name) and callable(defined) and not functions  # `__getattr__ = dict.get`
            if is_hook or any(id(function.__code__) in self._ran for function in functions):
                self._inherited(kind, name)

    def _consider(self, owner: Any, name: str) -> None:
        """Guard an attribute if some code may read it. Otherwise it waits."""
        kind = owner if isinstance(owner, type) else type(owner)
        swept = ANY_NAME in self._theirs and can_be_swept(owner, name)
        if name in self._theirs or swept or is_read_unseen(owner, name):
            self._guard(owner, name)
            return
        self._waiting[name].append(owner)
        if not is_ours(kind) or issubclass(kind, Value) or is_special(name):
            return
        searched = ANY_NAME in self._ours and owner is not kind
        if name in self._ours or (searched and holds_values(get_attribute(owner, name))):
            if not (owner is kind and hasattr(type(vars(kind)[name]), "__get__")):
                self._guard(owner, name, ordered=name not in self._ours)
        elif searched:
            self.guards.valueless(owner, name)

    def _guard(self, owner: Any, name: str, ordered: bool = True) -> None:
        if is_opaque(owner):
            self._impure(name, owner)
        elif isinstance(owner, type):
            self._inherited(owner, name)
        elif isinstance(owner, ModuleType):
            self._found(self.guards.item(vars(owner), name, name), name)
        else:
            self._found(self.guards.attribute(owner, name, name), name, ordered)
