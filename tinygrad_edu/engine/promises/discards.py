"""Promise: what `where` and indexing discard adds nothing to the gradient.

The gradient of a discarded element is 0, but on its way back it may meet an infinite slope, and 0 · ∞ is NaN.
A zero gradient alone is no reason to hide that: cos(√x) at 0 has no slope of 0. So this step tracks which
elements were really discarded, for as long as ops keep elements apart.
"""

import numpy as np

from ..core import Array, Parts, Step, Value, chain_rule, unbroadcast
from ..listeners import recall
from ..ops.shortcuts import zeroed


def without_discards(step: Step, gradients: dict[Value, Array], picked: bool) -> Step:
    """`step`, with zeros for discarded elements. With `picked`, a zero among the seeds counts as one.

    `gradients` is the walk's own dict, which starts with the seeds.
    """
    uses = dict(gradients) if picked else {}  # where only some elements are used: nonzero for those

    def discarding(value: Value, grad: Array, wanted: set[Value]) -> Parts:
        parts, node = step(value, grad, wanted), value.node
        assert node
        if not uses and node.op.kind != "selects":
            return parts
        used, met = uses.pop(value, None), set()
        survivors = _survivors(value, parts, used) if used is not None or node.op.kind == "selects" else {}
        for index, (x, part) in enumerate(zip(node.inputs, parts)):
            if part is None:
                continue
            if index not in survivors:
                uses.pop(x, None)  # from now on, all of it is used
            elif x in uses:
                uses[x] = uses[x] + survivors[index]
            elif x not in gradients and x not in met:
                uses[x] = survivors[index]
            met.add(x)
        if used is None or node.op.kind != "elementwise":
            return parts
        return [None if part is None else zeroed(part, used == 0) for part in parts]

    return discarding


def _survivors(value: Value, parts: Parts, used: Array | None) -> dict[int, Array]:
    """Which elements of each input are used, given those of `value` (`None`: all)."""
    assert value.node
    op, inputs, saved, *_ = value.node
    wanted = {x for x, part in zip(inputs, parts) if part is not None and x.node and x.node.op.kind}
    if op.kind is None or not wanted:
        return {}
    used = np.ones(saved[0].shape, saved[0].dtype) if used is None else used
    if op.kind == "elementwise":
        sent = [used if x in wanted else None for x in inputs]
    else:  # such a derivative sends anything back to where it came from
        sent = chain_rule(value, used, wanted, recall(value))
    return {i: unbroadcast(part, saved[i + 1]) for i, part in enumerate(sent) if part is not None}
