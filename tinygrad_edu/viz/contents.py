"""What the stepper's inspector shows of each box: values and gradients in full, and the sums behind them."""

import json
import math
from collections import defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np

from ..engine import NDArray, Value
from . import notation as write
from .boxes import Box
from .captions import Captions, span
from .computation import Computation, inputs_of
from .formulas import forward_formula
from .names import Names
from .pages import packed
from .steps import role
from .style import number, printable
from .sums import sums

MOST_BYTES = 3_000_000  # of numbers in a page
MOST_TERMS, MOST_TERMS_EACH = 30_000, 8_000  # that are listed one by one: in a page, and for one use
MOST_USES = 6  # of one Value, whose sums are shown
MOST_APART = 8  # Values of a box that get an entry each; more are stacked


class Contents:
    """Entries for the inspector, and the tensors that they refer to by number."""

    def __init__(self, computation: Computation, names: Names) -> None:
        self.computation, self.names, self.grads = computation, names, computation.backward.grads
        self.entries: list[dict[str, Any]] = []
        self._entry_numbers: dict[tuple[int, ...], int] = {}
        self._tensor_numbers: dict[Hashable, int] = {}
        self._tensors: list[tuple[str, list[NDArray]]] = []  # each with the arrays that are stacked in it
        self._room = MOST_TERMS

    def of(self, captions: Captions, box: Box) -> list[int]:
        """The numbers of the entries for `box`."""
        found = []
        for values in (box.shown, box.parameters):
            alike = defaultdict(list)
            for value in dict.fromkeys(values):
                alike[value if len(values) <= MOST_APART else value.shape].append(value)
            for group in map(tuple, alike.values()):
                if (key := tuple(map(id, group))) not in self._entry_numbers:
                    self._entry_numbers[key] = len(self.entries)
                    title = captions.name(box) if values is not box.parameters else "parameters"
                    self.entries.append(self._stack(group, title) if group[1:] else self._single(group[0]))
                found.append(self._entry_numbers[key])
        return found

    def _single(self, value: Value) -> dict[str, Any]:
        parts = self.computation.backward.parts
        uses = [(node, index) for node, index in self.computation.uses[value] if index in parts[node]]
        listed = [self._use(node, index) for node, index in uses[:MOST_USES]]
        seeded = bool(uses) and value in self.computation.backward.seeds  # an output that is also used
        grad = self._grad(value) if value in self.grads else None
        unlisted = len(uses) - len(listed) + seeded
        return {
            "value": self._value(value),
            "grad": grad,
            "members": [],
            "uses": listed,
            "unlisted": unlisted,
        }

    def _stack(self, values: tuple[Value, ...], title: str) -> dict[str, Any]:
        members = [printable(self.names(x)) for x in values[:1000]] if values[0] in self.names.given else []
        name = write.name(span(members) or title)
        data = self._tensor(object(), name.within(write.ATOM), list(map(self.computation.data, values)))
        grad = None
        if any(x in self.grads for x in values):
            grads = [self.grads[x] if x in self.grads else np.zeros(x.shape) for x in values]
            grad = self._tensor(object(), write.partial(self.names.loss, name), grads)
        return {"value": data, "grad": grad, "members": members, "uses": [], "unlisted": 0}

    def _use(self, node: Value, index: int) -> dict[str, Any]:
        found = sums(node, index, min(self._room, MOST_TERMS_EACH))
        self._room -= sum(len(terms) + 4 for terms in found.terms) * (node.size > 1 or len(found.terms) > 1)
        name, factor = self.names(node), None
        if isinstance(found.factor, Value):
            factor = self._value(found.factor)
        elif found.factor is not None:
            slope = write.partial(name, self.names(node.inputs[index]))
            factor = self._tensor((id(node), index), slope, [found.factor])
        has_few_inputs = len(inputs_of(node)) <= 4
        made = forward_formula(node, self.names) if has_few_inputs else f"{node.op and node.op.name}(…)"
        terms = [[(j, k if math.isfinite(k) else json.dumps(k)) for j, k in row] for row in found.terms]
        return {
            "title": printable(f"{name} = {made}{role(node, index)}"),
            "result": printable(name),
            "upstream": self._grad(node),
            "factor": factor,
            "terms": terms,
            "steps": found.steps,
        }

    def _value(self, value: Value) -> int:
        data = self.computation.data(value)
        name = self.names(value) if value in self.names else number(data.item())
        return self._tensor(id(value), name, [data])

    def _grad(self, value: Value) -> int:
        return self._tensor((id(value), "grad"), self.names.gradient(value), [self.grads[value]])

    def _tensor(self, key: Hashable, name: object, arrays: list[NDArray]) -> int:
        if key not in self._tensor_numbers:
            self._tensor_numbers[key] = len(self._tensors)
            self._tensors.append((printable(name), arrays))
        return self._tensor_numbers[key]

    def tensors(self) -> list[dict[str, Any]]:
        """Small tensors are whole. Large ones share the room that is left, and keep their first elements."""
        found: list[dict[str, Any]] = [{} for _ in self._tensors]
        sizes, room = [len(arrays) * arrays[0].size for _, arrays in self._tensors], MOST_BYTES
        for done, i in enumerate(np.argsort(sizes)):
            name, arrays = self._tensors[i]
            dtype = np.dtype("f4" if all(np.can_cast(x.dtype, "f4") for x in arrays) else "f8")
            count = min(sizes[i], room // (len(sizes) - done) // dtype.itemsize)
            needed = arrays[: count // max(arrays[0].size, 1) + 1]
            numbers = np.concatenate([x.flat[:count] for x in needed], dtype=dtype)[:count]
            shape = [len(arrays)] * (len(arrays) > 1) + list(arrays[0].shape)
            found[i] = {**packed(numbers), "name": name, "shape": shape}
            room -= numbers.nbytes
        return found
