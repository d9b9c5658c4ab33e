"""A call's arguments: what the function is handed while recording, and the tests for later calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine import Value
from ...engine.promises.logits import squashed_by
from .guards import Guards
from .nests import branches, is_collection, is_nest, rebuilt, refill
from .source import Source
from .stand_in import without_stand_ins
from .tape import Tape


class Arguments:
    """Arrays and Values may differ from call to call in all but shape and dtype. Anything else must be equal.

    `when_gone` is called once an object that was passed, such as a model, no longer exists.
    """

    def __init__(
        self, args: Any, kwargs: dict[str, Any], tape: Tape, source: Source, when_gone: Callable[[Any], None]
    ) -> None:
        self.tape, self.source, self._when_gone = tape, source, when_gone
        self.tests = [f"len(args) == {len(args)}", *["not kwargs"] * (not kwargs)]
        self.arrays: list[str] = []  # an expression for each, in the order of their ports
        self.values: dict[Value, str] = {}
        self.objects: list[Any] = []
        self.handed = Guards(Source())  # for noticing changes to the nests; no replay needs these
        self._nests: dict[int, tuple[Any, Any, str]] = {}  # the caller's, the one handed on, and its variable
        self._variables = 0
        self.args = [self._take(x, f"args[{i}]") for i, x in enumerate(args)]
        self.kwargs = self._take(kwargs, "kwargs") if kwargs else {}

    def _take(self, x: Any, expression: str) -> Any:
        if isinstance(x, Value) and x in self.values:
            self.tests.append(f"{expression} is {self.values[x]}")
            return x
        if id(x) in self._nests and not isinstance(x, tuple):
            _, handed, name = self._nests[id(x)]
            self.tests.append(f"{expression} is {name}")
            return handed
        if not (_is_array(x) or isinstance(x, Value) or is_nest(x)):
            self.source.borrow(x, self._when_gone)
            self.tests.append(self.source.same(expression, x))
            self.objects.append(x)
            return x
        it, name = self.source.name, f"a{self._variables}"
        self._variables += 1
        self.tests.append(f"type({name} := {expression}) is {it(type(x))}")
        if is_nest(x):
            return self._take_nest(x, name)
        numbers, dtype = f"{name}.buffer" if isinstance(x, Value) else name, it(x.dtype)
        self.tests.append(f"{numbers}.shape == {x.shape}")
        self.tests.append(f"({numbers}.dtype is {dtype} or {numbers}.dtype == {dtype})")
        if isinstance(x, Value):
            return self._take_value(x, name)
        self.arrays.append(f"{it(np.ascontiguousarray)}({name})")
        return self.tape.argument(x)

    def _take_value(self, x: Value, name: str) -> Value:
        self.tests.append(
            f"{name}.requires_grad is {x.requires_grad} and {name}.dtype_rank == {x.dtype_rank}"
        )
        search, found = self.source.name(squashed_by), self.source.name(squashed_by(x))
        self.tests.append(f"({name}.node is None) is {x.node is None}")
        self.tests.append(f"({name}.origin and {search}({name})) is {found}")
        self.handed.attribute(x, "requires_grad", "`requires_grad` of a Value")
        self.values[x] = name
        return x

    def _take_nest(self, nest: Any, name: str) -> Any:
        it, parts = self.source.name, branches(nest)
        self._nests[id(nest)] = (nest, nest, name)  # already, in case it holds itself
        if isinstance(nest, dict):
            self.tests.append(f"[*{name}] == {it(list(nest))}")
        elif is_collection(nest) or hasattr(nest, "__dict__"):
            self.tests.append(f"len({name if is_collection(nest) else f'vars({name})'}) == {len(parts)}")
        form = "{}[{}]" if is_collection(nest) else "getattr({}, {})"
        items = [
            self._take(x, form.format(name, repr(key) if type(key) in (int, str) else it(key)))
            for key, x in parts.items()
        ]
        handed = rebuilt(nest, items)
        self._nests[id(nest)] = (nest, handed, name)
        self.objects.append(type(nest))  # a class of the user's has methods and attributes of its own
        self._watch(handed)
        return handed

    def _watch(self, nest: Any) -> None:
        what = f"a {type(nest).__name__}"
        if is_collection(nest):
            self.handed.contents(nest, what)
            return
        for field in branches(nest):
            self.handed.attribute(nest, field, what)
        if hasattr(nest, "__dict__"):
            self.handed.attribute_count(nest, what)

    def identity_tests(self, reached: list[Value]) -> list[str]:
        """A Value that the function also finds by itself was recorded as one and the same. So it must be
        that Value again, and any other must again be a stranger."""
        known = {id(v): v for v in [*reached, *(v for v in self.tape.outsiders if v not in self.values)]}
        tests = [f"{name} is {self.source.name(v)}" for v, name in self.values.items() if id(v) in known]
        if strangers := [f"id({name})" for v, name in self.values.items() if id(v) not in known]:
            tests.append(
                f"len({{{', '.join(strangers)}}} - {self.source.name(set(known))}) == {len(strangers)}"
            )
        return tests

    def hand_back(self) -> None:
        """If the function changed a list or a dict that it was handed, make the caller's own follow."""
        originals = {id(handed): nest for nest, handed, _ in self._nests.values()}
        for nest, handed, _ in self._nests.values() if self.handed.broken() else ():
            if not isinstance(nest, tuple):
                now = branches(handed).items()
                refill(
                    nest,
                    {key: originals[id(x)] if id(x) in originals else without_stand_ins(x) for key, x in now},
                )


def _is_array(x: Any) -> bool:
    numpy = type(x) in (np.ndarray, np.memmap) or isinstance(x, np.generic)
    return numpy and x.dtype.kind in "fiub" and x.dtype.isnative
