"""What lies behind some Values, as a reader sees it: the ops in order, their modules, and the gradients."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from ..engine import Array, Listener, Value, ancestors, node_of, setting, walk
from ..engine.ops.elementwise import require
from ..nn.functional.marks import MARKS

Call = Any  # one call of a module, with `.module` and `.parent`; `None` stands for outside every module


def inputs_of(value: Value) -> list[tuple[int, Value]]:
    """The inputs worth showing, by position: a check without its evidence, a convolution by its operands."""
    inputs, op = list(enumerate(value.inputs)), value.op
    return inputs[:1] if op is require else inputs[1:] if op in MARKS else inputs


def passes_gradient(value: Value, index: int) -> bool:
    """Whether a gradient flows from `value` to its input number `index`."""
    node = node_of(value)
    return node.inputs[index].requires_grad and (node.op in MARKS or bool(node.op.derivative(index)))


def behind_mark(value: Value) -> list[Value]:
    """The ops that a marked function ran, youngest first."""
    result, *operands = value.inputs
    found, seen = [result], {result, *operands}
    for op in found:
        found += (new := [x for x in dict.fromkeys(op.inputs) if x.op and x not in seen])
        seen.update(new)
    return sorted(found, key=attrgetter("birth"), reverse=True)


def is_number(value: Value) -> bool:
    """Whether `value` is just a number in a formula, as the 2 of `2 * x` is."""
    return not (value.requires_grad or value.label) and value.size == 1 and value.dtype != bool


def ones_like(value: Value) -> Array:
    return np.ones(value.shape, value.dtype)[()]


class Computation:
    """The graph behind `roots`. L, whose gradients these are, is the sum of all their elements."""

    def __init__(self, roots: Sequence[Value]) -> None:
        self.roots = list(dict.fromkeys(roots))
        found, seen = list(self.roots), set(roots)
        self._forward: dict[Value, Array] = {}  # the numbers of each leaf when it was first used
        for value in found:
            for _, x in inputs_of(value):
                if x not in seen:
                    seen.add(x)
                    found.append(x)
        self.values = sorted(found, key=attrgetter("birth"))
        self.ops = [value for value in self.values if value.op]
        for value in reversed(self.ops):
            self._forward.update(zip(value.inputs, node_of(value).saved[1:]))

        self.paths: dict[int, tuple[Call, ...]] = {id(None): ()}  # by a call's id: from the outermost to it
        for value in self.ops:
            if id(call := node_of(value).scope) not in self.paths:
                self.paths[id(call)] = _path_to(call)
        self.modules: dict[int, Any] = {}  # by id, as are their names
        self.module_names: dict[int, str] = {}
        self.parameter_names: dict[Value, str] = {}
        for path in self.paths.values():
            for call in path:
                if id(call.module) not in self.module_names:
                    self._learn_names(call.module)

    def _learn_names(self, outermost: Any) -> None:
        for name, module in outermost.named_modules():
            self.modules[id(module)] = module
            self.module_names.setdefault(id(module), name)
        for name, parameter in outermost.named_parameters():
            self.parameter_names.setdefault(parameter, name)

    def data(self, value: Value) -> Array:
        """The numbers that `value` held in the forward pass, even if an optimizer has stepped since."""
        if value.op:
            return node_of(value).saved[0]
        return self._forward[value] if value in self._forward else value.frozen()

    @cached_property
    def uses(self) -> dict[Value, list[tuple[Value, int]]]:
        """For each Value, the ops that took it, each with its position among their inputs."""
        found = defaultdict(list)
        for value in self.ops:
            for index, x in inputs_of(value):
                found[x].append((value, index))
        return found

    @cached_property
    def backward(self) -> BackwardPass:
        return BackwardPass({root: ones_like(root) for root in self.roots if root.requires_grad})


class BackwardPass(Listener):
    """The engine's backward pass from `seeds`, overheard. No `.grad` is changed.

    Attributes:
        grads: the gradient of each Value that one reaches.
        parts: `parts[value][index]` is what `value` sent to its input number `index`.
    """

    def __init__(self, seeds: dict[Value, Array]) -> None:
        self.seeds = seeds
        self.parts: dict[Value, dict[int, Array]] = defaultdict(dict)
        with setting(listeners=(self,)):
            self.grads = walk(ancestors(*seeds), seeds)
        for value in [value for value in self.parts if value.op in MARKS]:
            self.parts[value] = self._through_mark(value)

    def flow(self, value: Value, index: int, grad: Array, part: Array) -> None:
        self.parts[value][index] = part

    def _through_mark(self, value: Value) -> dict[int, Array]:
        """What reached each operand from the ops behind the mark."""
        sent = [(op.inputs[i], part) for op in behind_mark(value) for i, part in self.parts[op].items()]
        received = {index: [part for x, part in sent if x is operand] for index, operand in inputs_of(value)}
        return {index: sum(parts[1:], parts[0]) for index, parts in received.items() if parts}


def _path_to(call: Call) -> tuple[Call, ...]:
    path = []
    while call is not None:
        path.append(call)
        call = call.parent
    return tuple(reversed(path))
