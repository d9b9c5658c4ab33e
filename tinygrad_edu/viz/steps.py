"""The backward pass in slow motion, one node at a time."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..engine import Array, Listener, Value, ancestors, node_of, peek, setting, walk
from .formulas import Formula, Names, derivative_formulas, forward_formula
from .notation import MATMUL, digits, numeral, partial, quantity


@dataclass(eq=False, repr=False)
class Flow:
    """What one input receives from a node: `contribution`, in that input's shape."""

    step: Step
    index: int
    contribution: Array

    @property
    def input(self) -> Value:
        """The Value that receives the contribution: input number `index` of the step's node."""
        return self.step.node.inputs[self.index]

    @property
    def derivative(self) -> Formula:
        """The local derivative, with `.text` and `.latex`."""
        formula: Formula | None = self.step._formulas[self.index]
        assert formula
        return formula

    @property
    def formula(self) -> str:
        """The local derivative as text."""
        return self.derivative.text

    @property
    def local(self) -> float | None:
        """The local derivative as a number, or `None` if the node or the input is more than one number."""
        if self.step.node.size != 1 or self.input.size != 1:
            return None
        return float(np.sum(self.step._slopes[self.index]))

    def __repr__(self) -> str:
        names = self.step.names
        slope, receiver = partial(names(self.step.node), names(self.input)), names(self.input)
        received = quantity(self.contribution)
        if self.local is not None:
            sides = " = ".join(dict.fromkeys([self.formula, digits(self.local)]))
            factors = (quantity(self.step.grad), numeral(self.local).within(MATMUL))
            return f"{slope} = {sides}, so {receiver} receives {factors[0]} · {factors[1]} = {received}"
        if self.derivative.local:
            summed = ", summed over its copies" if self.input.size < self.step.node.size else ""
            return f"{slope} = {self.formula}, so {receiver} receives {received}{summed}"
        return f"{receiver} receives {self.formula}: {received}"


class Step:
    """One node's turn: its complete gradient `grad`, and the `flows` that it sends to its inputs.

    Formulas are written when they are first asked for, so stepping through a large graph is quick.
    """

    def __init__(
        self, node: Value, grad: Array, sent: list[tuple[int, Array]], names: Callable[[], Names]
    ) -> None:
        self.node, self.grad, self._sent, self._names = node, grad, sent, names

    @property
    def names(self) -> Names:
        """What the formulas call each Value of the graph."""
        return self._names()

    @property
    def flows(self) -> list[Flow]:
        """One for each differentiated input. A leaf has none."""
        return [Flow(self, index, contribution) for index, contribution in self._sent]

    @property
    def name(self) -> str:
        """What the formulas call the node: its label, or else v1, v2, … in the order of the forward pass."""
        return self.names(self.node).text

    @cached_property
    def _formulas(self) -> list[Formula | None]:
        node, names = self.node, self.names
        out = names(node) if node.label else forward_formula(node, names)
        return derivative_formulas(node, names, out, partial(names(names.root), names(node)))

    @cached_property
    def _slopes(self) -> Sequence[Array] | dict[int, Array]:
        """What the inputs would receive from a gradient of 1. Dividing by `grad` would fail where it is 0."""
        node, op = self.node, self.node.op
        assert op

        @np.errstate(all="ignore")
        def slope(index: int) -> Array:
            return op.derivative(index)(_ones(node), *node_of(node).saved, **node_of(node).options)  # type: ignore[misc]

        return slope(0) if op.variadic else {index: slope(index) for index, _ in self._sent}

    def __repr__(self) -> str:
        node, names = self.node, self.names
        made = f" = {forward_formula(node, names)}" if node.op else ""
        data = node_of(node).saved[0] if node.op else node.buffer
        result = f" = {quantity(data)}" if node.size == 1 else f", {quantity(data)}"
        grad = f" = {quantity(self.grad)}" if node.size == 1 else " in that shape"
        head = f"{self.name}{made}{result}, with {partial(names(names.root), names(node))}{grad}"
        return "\n    ".join([head, *map(repr, self.flows)])


class _Listener(Listener):
    def __init__(self) -> None:
        self.sent: dict[Value, list[tuple[int, Array]]] = defaultdict(list)

    def flow(self, node: Value, index: int, grad: Array, contribution: Array) -> None:
        self.sent[node].append((index, contribution))


def _ones(node: Value) -> Array:
    return np.ones(node.shape, node.dtype)[()]


def backward_steps(loss: Value) -> Iterator[Step]:
    """The steps of `loss.backward()`, from the loss to the leaves. No `.grad` is changed."""
    if not isinstance(loss, Value):
        raise TypeError(
            f"The loss must be a Value, not {type(loss).__name__}. "
            "Pass the loss itself, without .item(), .data or .backward()."
        )
    if not loss.requires_grad:
        raise TypeError(
            "There is no backward pass to show: the loss must be a Value that depends on a differentiated "
            "Value. Was it computed under no_grad(), inside jit, after detach(), or from plain arrays only?"
        )
    if loss.size != 1:
        raise ValueError(
            f"A backward pass starts from one number, but this Value has shape {loss.shape}. "
            "Reduce it with .sum() or .mean(), or pick one element."
        )
    peek("Looking at the steps of a backward pass")
    nodes, listener = ancestors(loss), _Listener()
    with setting(listeners=(listener,)):
        gradients = walk(nodes, {loss: _ones(loss)})

    @cache
    def names() -> Names:
        found = Names(nodes)
        for node in reversed(nodes):  # made-up names count up along the forward pass
            found(node)
        return found

    return (Step(node, gradients[node], listener.sent[node], names) for node in nodes if node in gradients)
