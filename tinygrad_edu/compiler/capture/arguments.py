"""A call's arguments: what the function is handed while recording, and the tests for later calls."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from typing import Any

import numpy as np

from ...engine import Array, Value
from ...engine.promises.logits import squashed_by
from ...engine.tree import branches, builder, is_container
from .attributes import FACTS
from .objects import is_array, is_nest
from .source import Source


class Arguments:
    """Arrays and Values may differ from call to call in all but shape and dtype. Anything else must be equal.

    `stand_in` gives what the function is handed for an array. An array or a container whose id is in `known`,
    because the function also finds it by itself, is left as it is, like any other object.
    `when_gone` is called once an object that was passed, such as a model, no longer exists.
    """

    def __init__(
        self,
        source: Source,
        when_gone: Callable[[Any], None],
        stand_in: Callable[[Array], Array] = lambda array: array,
        known: Container[int] = (),
    ) -> None:
        self.source, self._when_gone, self._stand_in, self._known = source, when_gone, stand_in, known
        self.tests: list[str] = []
        self.arrays: list[str] = []  # an expression for each, in the order of their ports
        self.values: dict[Value, str] = {}
        self.objects: list[Any] = []
        self.taken: dict[int, tuple[Any, Any, str]] = {}  # the caller's, the one handed on, and its variable

    def of_call(self, args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        self.tests += [f"len(args) == {len(args)}", *["not kwargs"] * (not kwargs)]
        handed = [self.take(x, f"args[{i}]") for i, x in enumerate(args)]
        return handed, self.take(kwargs, "kwargs") if kwargs else {}

    def take(self, x: Any, expression: str) -> Any:
        """What to hand on for `x`, which a later call will find at `expression`."""
        if id(x) in self.taken:
            self.tests.append(f"{expression} is {self.taken[id(x)][2]}")
            return self.taken[id(x)][1]
        it, name = self.source.name, f"a{len(self.taken)}"
        varies = isinstance(x, Value) or ((is_array(x) or is_nest(x)) and id(x) not in self._known)
        if not varies:
            self.source.borrow(x, self._when_gone)
            self.tests.append(self.source.same(expression, x))
            self.objects.append(x)
            return x
        self.taken[id(x)] = (x, x, name)  # already, in case it holds itself
        self.tests.append(f"type({name} := {expression}) is {it(type(x))}")
        if is_nest(x):
            self.taken[id(x)] = (x, self._take_nest(x, name), name)
            return self.taken[id(x)][1]
        numbers, dtype = f"{name}.buffer" if isinstance(x, Value) else name, it(x.dtype)
        self.tests.append(f"{numbers}.shape == {x.shape}")
        self.tests.append(f"({numbers}.dtype is {dtype} or {numbers}.dtype == {dtype})")
        if isinstance(x, Value):
            self._take_value(x, name)
        else:
            self.arrays.append(f"{it(np.ascontiguousarray)}({name})")
            self.taken[id(x)] = (x, self._stand_in(x), name)
        return self.taken[id(x)][1]

    def _take_value(self, x: Value, name: str) -> None:
        it = self.source.name
        self.tests.append(
            f"{name}.requires_grad is {x.requires_grad} and {name}.dtype_rank == {x.dtype_rank}"
        )
        self.tests.append(f"({name}.node is None) is {x.node is None}")
        self.tests.append(f"({name}.origin and {it(squashed_by)}({name})) is {it(squashed_by(x))}")
        self.values[x] = name
        if type(x) is not Value:  # a class of the user's has attributes of its own
            self.objects.append(x)

    def _take_nest(self, nest: Any, name: str) -> Any:
        it, parts = self.source.name, branches(nest)
        if isinstance(nest, dict):
            self.tests.append(f"equal((*{name},), {it(tuple(nest))})")
            self.objects += nest
        elif is_container(nest) or hasattr(nest, "__dict__"):
            self.tests.append(f"len({name if is_container(nest) else f'vars({name})'}) == {len(parts)}")
        form = "{}[{}]" if is_container(nest) else "getattr({}, {})"
        items = [self.take(x, form.format(name, self.source.key(key))) for key, x in parts.items()]
        self.objects.append(type(nest))  # a class of the user's has methods and attributes of its own
        return nest if all(map(operator.is_, items, parts.values())) else builder(nest)(items)

    def fact_tests(self, spelled: Container[str]) -> list[str]:
        """A Value's label, say, matters only to code that asks for it."""
        facts = [(x, name, fact) for x, name in self.values.items() for fact in FACTS if fact in spelled]
        return [self.source.same(f"{name}.{fact}", getattr(x, fact)) for x, name, fact in facts]

    def identity_tests(self, reached: Iterable[Any]) -> list[str]:
        """What was one object when recorded must be one again, and what were two must be two.

        That goes for the arguments among themselves, and for all that the function finds by itself.
        """
        it, found = self.source.name, {id(thing): thing for thing in reached}
        tests, alike = [], defaultdict(list)
        for x, _, name in self.taken.values():
            if id(x) in found:
                tests.append(f"{name} is {it(x)}")
            else:
                alike[_looks(x)].append(name)
        others = defaultdict(list)
        for thing in found.values():
            others[_looks(thing)].append(thing)
        for looks, names in alike.items():
            if len(names) + len(others[looks]) == 2:
                tests.append(" is not ".join([*names, *map(it, others[looks])]))
            elif len(names) + len(others[looks]) > 2:
                ids = ", ".join(f"id({name})" for name in names)
                tests.append(f"len({{{ids}}} - {it({id(x) for x in others[looks]})}) == {len(names)}")
        return tests


def _looks(x: Any) -> tuple[Any, ...]:
    """Objects that differ in this cannot be taken for each other."""
    if isinstance(x, Value):
        return type(x), x.shape
    return (type(x), x.shape, x.dtype) if is_array(x) else (type(x), len(x) if is_container(x) else 0)
