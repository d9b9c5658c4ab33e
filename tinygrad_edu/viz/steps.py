"""The backward pass in slow motion, one node at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..engine import NDArray, Value, chain_rule, node_of, peek
from ..engine.modes import deriving
from ..nn.functional.marks import MARKS
from .computation import BackwardPass, Computation, inputs_of, ones_like
from .formulas import Formula, derivative_formulas, forward_formula
from .names import Names
from .notation import FEW, MATMUL, digits, numeral, partial, quantity


@dataclass(eq=False, repr=False)
class Flow:
    """What one input receives from a node: `contribution`, in that input's shape."""

    step: Step
    index: int
    contribution: NDArray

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
        node, names = self.step.node, self.step.names
        receiver, received = names(self.input), quantity(self.contribution)
        slope = f"{partial(names(node), receiver)}{role(node, self.index)}"
        if self.local is not None:
            sides = " = ".join(dict.fromkeys([self.formula, digits(self.local)]))
            product = f"{quantity(self.step.grad)} · {numeral(self.local).within(MATMUL)}"
            as_written = float(np.sum(self.step.grad)) * self.local
            if np.isfinite(self.contribution).all() and not np.isfinite(as_written):
                return f"{slope} = {sides}, but {product} is never computed: {receiver} receives {received}"
            return f"{slope} = {sides}, so {receiver} receives {product} = {received}"
        if self.derivative.local:
            summed = ", summed over its copies" if self.input.size < node.size else ""
            return f"{slope} = {self.formula}, so {receiver} receives {received}{summed}"
        gloss = f". Here {self.derivative.gloss}" if self.derivative.gloss else ""
        return f"{receiver}{role(node, self.index)} receives {self.formula} = {received}{gloss}"


def role(node: Value, index: int) -> str:
    """In x·x, each x has a slope of its own. This says which is meant, where there is doubt."""
    inputs = inputs_of(node)
    if sum(x is node.inputs[index] for _, x in inputs) == 1:
        return ""
    return f" (as the {('left', 'right')[index]} operand)" if len(inputs) == 2 else f" (as input {index + 1})"


@deriving
def slopes(node: Value) -> dict[int, NDArray]:
    """What the inputs would receive from a gradient of 1. Dividing by the real one fails where that is 0."""
    if node.op in MARKS:
        return BackwardPass({node: ones_like(node)}).parts[node]
    wanted = {x for x in node.inputs if x.requires_grad}
    return {i: part for i, part in enumerate(chain_rule(node, ones_like(node), wanted)) if part is not None}


class Step:
    """One node's turn: its complete gradient `grad`, and the `flows` that it sends to its inputs.

    Formulas are written when they are first asked for, so stepping through a large graph is quick.
    """

    def __init__(
        self, node: Value, grad: NDArray, sent: dict[int, NDArray], names: Callable[[], Names]
    ) -> None:
        self.node, self.grad, self._sent, self._names = node, grad, sent, names

    @property
    def names(self) -> Names:
        """What the formulas call each Value of the graph."""
        return self._names()

    @property
    def flows(self) -> list[Flow]:
        """One for each differentiated input. A leaf has none."""
        return [Flow(self, index, contribution) for index, contribution in self._sent.items()]

    @property
    def name(self) -> str:
        """What the formulas call the node: its label, or else v1, v2, … in the order of the forward pass."""
        return self.names(self.node).text

    @cached_property
    def _formulas(self) -> list[Formula | None]:
        node, names = self.node, self.names
        out = names(node) if node.label else forward_formula(node, names, tidy=True)
        return derivative_formulas(node, names, out, names.gradient(node))

    @cached_property
    def _slopes(self) -> dict[int, NDArray]:
        return slopes(self.node)

    def __repr__(self) -> str:
        node, names = self.node, self.names
        made = f" = {forward_formula(node, names)}" if node.op else ""
        data = node_of(node).saved[0] if node.op else node.buffer
        shape = f" (shape {node.shape})" if 1 < node.size <= FEW else ""
        grad = f"{names.gradient(node)} = {quantity(self.grad)}"
        head = f"{self.name}{made} = {quantity(data)}{shape}, with {grad}"
        return "\n    ".join([head, *map(repr, self.flows)])


def backward_steps(loss: Value) -> Iterator[Step]:
    """The steps of `loss.backward()`, from the loss to the leaves. No `.grad` is changed."""
    return steps_of(computation_of(loss))


def computation_of(loss: Value) -> Computation:
    """What lies behind `loss`, if a backward pass can start from it."""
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
    return Computation([loss])


def steps_of(computation: Computation) -> Iterator[Step]:
    backward, names = computation.backward, cache(lambda: Names(computation))
    reached = [value for value in reversed(computation.values) if value in backward.grads]
    return (Step(value, backward.grads[value], backward.parts[value], names) for value in reached)
