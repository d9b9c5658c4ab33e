"""Promise: a loss stays exact where the sigmoid before it has rounded to 0 or 1.

At a logit z of −800, p = σ(z) is 0. The log loss's slope by p is then infinite and the sigmoid's is 0, though
their product is simply p − y. So the loss is computed from z, and its gradient takes a short cut to z. The
graph is still z → p → loss, and p still gets its true gradient.
"""

from collections.abc import Callable
from typing import Any

from ..core import Array, Node, Op, Options, Parts, Rule, Step, unbroadcast
from ..listeners import recall
from ..ops import elementwise, indexing, shapes
from .buffers import SafeBuffers

REARRANGING = {shapes.reshape, shapes.transpose, indexing.index, elementwise.astype, elementwise.require}
SHORT_CUTS: dict[Op, Rule] = {}  # for a loss of (p, y): ∂L/∂z as a rule of (grad, out, p, y)


class KnowsItsLogits(SafeBuffers):
    """A Value that knows whether it is the output of a sigmoid or a softmax, perhaps rearranged."""

    __slots__ = ("origin",)
    origin: Node[Any] | None  # if so, the last op on the way. Unlike `node`, it is kept under `no_grad` too.


def origin_of(op: Op, inputs: tuple[KnowsItsLogits, ...], options: Options, out: Array) -> Node[Any] | None:
    """For an op that is invertible, or whose first input has an origin. It ends at the logits."""
    if op.invertible or op in REARRANGING:
        behind = () if op.invertible else inputs[:1]
        return Node(op, behind, (out, *[x.frozen() for x in inputs]), options, None)
    return None


def _path(value: Any) -> list[Any]:
    """From `value` back to the sigmoid's or the softmax's own output, if it has an origin."""
    path = [value] if value.origin else []
    for x in path:
        path += x.origin.inputs
    return path


def squashed_by(value: KnowsItsLogits) -> Op | None:
    """The sigmoid or the softmax that `value` came from, unless its data has been changed since."""
    path = _path(value)
    for x in path:
        if x.buffer is not x.origin.saved[0] and x.buffer.tobytes() != x.origin.saved[0].tobytes():
            return None
    return path[-1].origin.op if path else None


def logits_of(value: KnowsItsLogits) -> Array:
    """The input of the op that squashed `value`, as an array, rearranged as `value` was."""
    *rearranged, source = _path(value)
    logits = recall(source, source.origin.saved)[1]
    for x in reversed(rearranged):
        logits = x.origin.op(logits, *recall(x, x.origin.saved)[2:], **x.origin.options)
    return logits


def loss_with_short_cut(loss: Op, p: Any, y: Any) -> Any:
    """`loss(p, y, z)`, for an op in `SHORT_CUTS`. The logits z are saved, but are no input of the node."""
    z = logits_of(p)
    return without_logits(loss(p, y, z if isinstance(z, SafeBuffers) else p.around(z)))


def without_logits(result: Any) -> Any:
    """`result`, no longer with z among its node's inputs, if it is that of an op in `SHORT_CUTS`."""
    if result.node and result.node.op in SHORT_CUTS:
        result.node = Node(result.node.op, result.node.inputs[:2], *result.node[2:])
    return result


def with_short_cuts(
    step: Step, values: list[Any], seeds: dict[Any, Array], saved_by: Callable[[Any], tuple[Array, ...]]
) -> Step:
    """`step`, except that what a loss sends to p stops at the sigmoid, which passes the short cut on."""
    on_the_way = {x for value in values if value.node.op in SHORT_CUTS for x in _path(value.node.inputs[0])}
    # The gradient of each Value on the way is kept in two more forms:
    ahead: dict[Any, Array] = {}  # the losses' part of it, already multiplied by the sigmoid's slope
    others = dict(seeds)  # the rest of it

    def short_cutting(value: Any, grad: Array, wanted: set[Any]) -> Parts:
        op, inputs = value.node.op, value.node.inputs
        if op in SHORT_CUTS and inputs[0] in wanted and inputs[0] in on_the_way:
            parts = step(value, grad, wanted)
            _add(ahead, inputs[0], SHORT_CUTS[op](grad, *saved_by(value)[:3]))
            rest = [None, parts[1]]
        elif value not in ahead or inputs[0] not in wanted:
            parts = rest = step(value, grad, wanted)
        else:
            rest = step(value, others[value], wanted) if value in others else [None]
            if op.invertible:
                parts = rest = [ahead[value] if rest[0] is None else ahead[value] + rest[0]]
            else:
                parts = step(value, grad, wanted)
                _add(ahead, inputs[0], step(value, ahead[value], wanted)[0])
        for x, part in zip(inputs, rest):
            if part is not None and x in on_the_way:
                _add(others, x, part)
        return parts

    return short_cutting


def _add(sums: dict[Any, Array], x: Any, part: Array) -> None:
    part = unbroadcast(part, x.buffer)
    sums[x] = sums[x] + part if x in sums else part
