"""One node in place of a whole graph, as `recompute` and a compiled `scan` make.

A node has one output, and a scan has several. So its node is a *joint*, whose own number means nothing.
Each output hangs on the joint by a `result` node, which sends it that output's gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from .core import Array, Node, Op, Rule, ancestors, births
from .modes import setting
from .ops.elementwise import positive


class Folded(Op):
    """A variadic op, whose outputs `in_full(*inputs, **options)` gives once more, with all their graph."""

    def __init__(self, name: str, forward: Rule, derivative: Rule, in_full: Callable[..., list[Any]]) -> None:
        super().__init__(name, forward, derivative, variadic=True, composite=True)
        self.in_full = in_full


class Joint(Folded):
    def __init__(self, name: str, derivative: Rule, in_full: Callable[..., list[Any]]) -> None:
        super().__init__(name, lambda *inputs, **options: np.float64(0), derivative, in_full)


class Gradients(np.ndarray[Any, Any]):
    """The gradient of a joint. To every tool it is a zero; `of` holds the results', by their number."""

    of: dict[int, Array]

    def __new__(cls, of: dict[int, Array]) -> Gradients:
        made = np.zeros(()).view(cls)
        made.of = of
        return made

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, Gradients):
            return other
        return Gradients(self.of | {i: self.of[i] + x if i in self.of else x for i, x in other.of.items()})


result = Op(
    "result",
    lambda joint, numbers, number: numbers,
    lambda grad, out, joint, numbers, number: Gradients({number: grad}),
    None,
    composite=True,
)


@contextmanager
def unfolded(values: list[Any], saved_values: Rule) -> Iterator[list[Any]]:
    """`values` and the graphs that are folded among them, for a walk that must follow single elements."""
    wanted = set(values)
    folded = [value for value in values if value.node and isinstance(value.node.op, Folded)]
    graphs = {value: _graph_of(value, wanted, saved_values) for value in folded}
    with ExitStack() as undo:
        for value in values:
            if (node := value.node) and (source := node.inputs[0] if node.op is result else value) in graphs:
                again = graphs[source][0][node.options.get("number", 0)]
                undo.callback(setattr, value, "node", node)
                value.node = Node(positive, (again,), (node.saved[0], again.buffer), {}, node.scope)
        values = [x for value in values for x in (value, *(graphs[value][1] if value in graphs else ()))]
        yield undo.enter_context(unfolded(values, saved_values)) if graphs else values


def _graph_of(folded: Any, wanted: set[Any], saved_values: Rule) -> tuple[list[Any], list[Any]]:
    """Its outputs, and all Values between those and its inputs, youngest first."""
    closed = [x for x in folded.node.inputs if x in wanted and not x.requires_grad]  # by `grad` and its kin
    start = next(births)
    try:
        for x in closed:
            x.requires_grad = True
        with setting(grad_enabled=True):
            outputs = folded.node.op.in_full(*saved_values(folded)[1:], **folded.node.options)
        inner = [x for x in ancestors(*outputs, since=start) if x.node and x.birth > start]
    finally:
        for x in closed:
            x.requires_grad = False
    for value in reversed(inner):
        value.requires_grad = any(x.requires_grad for x in value.node.inputs)
    return outputs, inner
