"""Finding everything outside a function that its code can reach, so that each gets a guard."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from types import (
    CellType,
    CodeType,
    FunctionType,
    ModuleType,
)
from types import MemberDescriptorType as Slot
from typing import Any

import numpy as np

from ...engine import Op, Value
from ...engine.promises.dtypes import BARE
from .bytecode import ANY_NAME, Key, Step, attributes
from .guards import CONTAINERS, MISSING, Guards, contents_of
from .objects import attributes_of, can_be_swept, carried, definition, holds_values, is_ours
from .purity import PLAIN, is_impure, is_library, is_opaque
from .source import is_instance

# Methods that Python calls by itself, and that nobody replaces while a program runs
_SETTLED = {
    "__init__",
    "__post_init__",
    "__new__",
    "__repr__",
    "__eq__",
    "__hash__",
    "__setattr__",
    "__delattr__",
}


class Reach:
    """Starts from the function and its arguments, and follows the names that the running code mentions.

    A path such as `self.config["scale"]` is followed step by step. The object at its end may go anywhere, so
    it is *opened*: what it contains is guarded, and its attributes wait until some code mentions their name.
    That may guard too much, which costs time, but never too little, which would give a stale result.
    """

    def __init__(self, guards: Guards, impure: Callable[[str, Any], None]) -> None:
        self.guards, self.impure = guards, impure
        self.opened: dict[int, Any] = {}
        self.cells: defaultdict[str, list[CellType]] = defaultdict(list)
        self._functions: defaultdict[int, list[FunctionType]] = defaultdict(list)  # by the id of their code
        self._theirs: set[str] = set()  # the names mentioned by the user's code
        self._ours: set[str] = set()  # and by this package's layers and optimizers
        self._waiting: defaultdict[str, list[Any]] = defaultdict(list)  # for each name, who has it
        self._queue: deque[tuple[Any, str, bool]] = deque()

    # Paths

    def follow(self, thing: Any, name: str, steps: tuple[Step, ...] = ()) -> None:
        """Guard each step from `thing`, which is outside the function and is known there as `name`."""
        for i, step in enumerate(steps):
            further = f"{name}[{step.key!r}]" if isinstance(step, Key) else f"{name}.{step}"
            found = MISSING if is_opaque(thing) else self._step(thing, step, further)
            if found is MISSING:  # only running the code will tell
                self.mention(attributes(steps[i + 1 :]))
                break
            thing, name = found, further
        if is_impure(thing) or is_opaque(thing):
            self.impure(name, thing)
        self.open(thing, name)

    def follow_global(self, namespace: dict[str, Any], name: str, steps: tuple[Step, ...]) -> None:
        builtins = namespace.get("__builtins__", {})
        builtins = builtins if isinstance(builtins, dict) else vars(builtins)
        if name in builtins and name not in namespace:
            self.follow(builtins[name], name, steps)
        else:
            self.follow(self.guards.item(namespace, name, name), name, steps)

    def follow_made(self, thing: Any, name: str, steps: tuple[Step, ...]) -> None:
        """`thing` was made during this call. Its class was not, and neither may be what it holds."""
        if steps and isinstance(steps[0], str):
            self._inherited(type(thing), steps[0])
        self.mention(attributes(steps[1:]))

    def _step(self, thing: Any, step: Step, what: str) -> Any:
        if isinstance(step, Key):
            if type(thing) is list and type(step.key) is int and -len(thing) <= step.key < len(thing):
                return self.guards.item(thing, step.key, what)
            return self.guards.item(thing, step.key, what) if type(thing) is dict else MISSING
        if isinstance(thing, ModuleType):
            trusted = is_library(thing.__name__)
            return getattr(thing, step, MISSING) if trusted else self.guards.attribute(thing, step, what)
        if isinstance(thing, PLAIN) or (type(thing) is Value and step != "dtype"):
            return MISSING
        if type(thing) is Value:
            return self.guards.attribute(thing, step, what)
        kind = thing if isinstance(thing, type) else type(thing)
        defined = definition(kind, step)[1]
        own = not isinstance(thing, type) and step in getattr(thing, "__dict__", ())
        if (own and not hasattr(defined, "__set__")) or (type(defined) is Slot and kind is not thing):
            return self.guards.attribute(thing, step, what)
        if hasattr(type(defined), "__get__"):  # a method or a property, whose code will be watched
            self._inherited(kind, step)
            return MISSING
        if defined is MISSING and (is_instance(thing) or hasattr(thing, step) or step.startswith("__")):
            return MISSING
        return self.guards.attribute(thing, step, what)

    def _inherited(self, kind: type, name: str) -> None:
        home = definition(kind, name)[0]
        if home and not is_library(home.__module__):
            self.follow(self.guards.definition(home, name), name)

    def entering(self, code: CodeType, is_root: bool) -> None:
        """A function starts to run, so its defaults count. So does its code, which a notebook may reload."""
        for function in self._functions.pop(id(code), ()):
            for part in ("__defaults__", "__kwdefaults__", "__code__")[: 3 - is_root]:
                if getattr(function, part):
                    self.open(
                        self.guards.attribute(function, part, code.co_name), f"a default of {code.co_name}"
                    )

    # Objects that may go anywhere

    def open(self, thing: Any, name: str) -> None:
        self._queue.append((thing, name, True))
        self._drain()

    def mention(self, names: Iterable[str], ours: bool = False) -> None:
        """The user's code, or if `ours` this package's, uses these attributes of objects unknown."""
        mentioned = self._ours if ours else self._theirs
        for new in set(names) - mentioned:
            mentioned.add(new)
            for name in list(self._waiting) if new == ANY_NAME else [new]:
                for owner in self._waiting.pop(name, ()):
                    self._consider(owner, name)
        self._drain()

    def _drain(self) -> None:
        while self._queue:  # a queue, since a chain of objects may be longer than Python's stack
            thing, name, ordered = self._queue.popleft()
            if id(thing) not in self.opened and not isinstance(thing, PLAIN):
                self.opened[id(thing)] = thing
                for part in self._parts(thing, name, ordered):
                    if id(part) not in self.opened:
                        self._found(part, name, ordered)
                for owner, attribute in attributes_of(thing):
                    self._consider(owner, attribute)

    def _found(self, thing: Any, name: str, ordered: bool) -> None:
        if is_impure(thing):
            self.impure(name, thing)
        self._queue.append((thing, name, ordered))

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
        elif isinstance(thing, Op):
            self._queue.extend((rule, name, True) for rule in (thing.forward, *thing.derivatives))
        elif isinstance(thing, FunctionType):
            yield from self._closure(thing)
        yield from carried(thing)
        if is_instance(thing) and not isinstance(thing, Op) and not is_opaque(thing):
            self._queue.append((type(thing), name, True))
            if hasattr(thing, "__dict__"):
                self.guards.attribute_count(thing, name)

    def _closure(self, function: FunctionType) -> list[Any]:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        if not is_library(function.__globals__.get("__name__")):
            self._functions[id(function.__code__)].append(function)
            for name, cell in cells.items():
                self.cells[name].append(cell)
        elif "compiled" not in vars(function):  # its code is not watched, and may hold the user's: `grad(f)`
            self._queue.extend((contents_of(cell), name, True) for name, cell in cells.items())
        return [vars(function).get("__wrapped__")]

    def _consider(self, owner: Any, name: str) -> None:
        """Guard an attribute if some code may read it. Otherwise it waits."""
        theirs = name in self._theirs or (ANY_NAME in self._theirs and can_be_swept(owner, name))
        if isinstance(owner, type) and name.startswith("__") and name.endswith("__") and not theirs:
            if isinstance(method := vars(owner)[name], FunctionType):
                method = method if name in _SETTLED else self.guards.definition(owner, name)
                self._queue.append((method, name, True))
        elif not (theirs or self._is_read_by_library(owner, name)):
            self._waiting[name].append(owner)
        elif is_opaque(owner):
            self.impure(name, owner)
        elif isinstance(owner, type):
            self._found(self.guards.definition(owner, name), name, True)
        elif isinstance(owner, ModuleType) and is_library(owner.__name__):
            self._found(vars(owner)[name], name, True)
        else:
            self._found(self.guards.attribute(owner, name, name), name, theirs or name not in self._ours)

    def _is_read_by_library(self, owner: Any, name: str) -> bool:
        if isinstance(owner, type):
            return name in self._ours and is_ours(owner)
        if not is_ours(type(owner)):
            numpy = type(owner).__module__.startswith("numpy") and not is_opaque(owner)
            return numpy and not isinstance(getattr(owner, name), dict)  # a dict there is a cache
        return name in self._ours or (ANY_NAME in self._ours and holds_values(getattr(owner, name, None)))
