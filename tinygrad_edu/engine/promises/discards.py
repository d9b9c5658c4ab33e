"""Promise: what `where` and indexing discard adds nothing to the gradient.

The gradient of a discarded element is 0, but on its way back it may meet a NaN or an infinite slope, and
0 · ∞ is NaN. A zero gradient alone is no reason to hide that: cos(√x) at 0 has no slope of 0. So beside each
gradient travels `used`, which is nonzero for the elements that were not discarded.

Following it through sums and products is costly, and changes nothing while all numbers are finite. So a walk
first follows it only while ops keep elements apart, and is done again, thoroughly, if a NaN comes out.
"""

from collections.abc import Callable
from enum import Enum
from typing import Any

import numpy as np

from ..core import Array, Op, Parts, Step, chain_rule, unbroadcast
from ..folded import Folded, result
from ..guesses import usually
from ..listeners import recall
from ..numpy_api.scipy_functions import sparse_product
from ..ops import activations, linalg, reductions, shapes
from ..ops.shortcuts import MANY, has_nan, zeroed

PRODUCTS = {linalg.matmul, linalg.correlate}  # each derivative is a sum of terms: grad · another input
SUMS = {reductions.sum, reductions.mean, reductions.cumsum, shapes.overlap_add, sparse_product}
_ALONG_AXES = {
    reductions.max, reductions.min, reductions.length, reductions.variance,
    activations.softmax, activations.log_softmax, activations.logsumexp,
}  # fmt: skip


class Effort(Enum):
    QUICK = "through the ops that keep elements apart"
    FAR = "through all ops"
    THOROUGH = "through all ops, and into the terms of products"


class Discards:
    """A step of the walk: `step`, with zeros for discarded elements.

    Args:
        gradients: the walk's own dict, which starts with the seeds.
        saved_by: what `step` hands to the derivatives of a Value.
        effort: how far to follow `used`.
        picked: a zero among the seeds counts as discarded.
    """

    def __init__(
        self,
        step: Step,
        gradients: dict[Any, Array],
        saved_by: Callable[[Any], tuple[Array, ...]],
        effort: Effort,
        picked: bool,
    ) -> None:
        self.step, self.gradients, self.saved_by, self.effort = step, gradients, saved_by, effort
        self.uses = dict(gradients) if picked else {}  # for the Values of which only a part is used
        self.lost_track = picked

    def __call__(self, value: Any, grad: Array, wanted: set[Any]) -> Parts:
        parts, op = self.step(value, grad, wanted), value.node.op
        self.lost_track |= isinstance(op, Folded)  # what it discards inside cannot be seen from here
        if not self.uses and op.kind != "selects":
            return parts
        used = self.uses.pop(value, None)
        if type(used) is np.ndarray and not op.kind and used.all():
            used = None
        if used is not None and not self._follows(op):
            used, self.lost_track = None, True
        self._pass_back(value, parts, used)
        if used is None or op.kind in ("moves", "selects") or op in SUMS:  # these multiply by no Value
            return parts
        if op not in PRODUCTS:
            unused = (used if op.kind else _groups(value, used)) == 0
            return [None if part is None else zeroed(part, unused) for part in parts]
        if self.effort is Effort.THOROUGH:
            return self._of_product(value, grad, wanted, parts, used)
        self.lost_track = True
        return parts

    def note(self, x: Any, used: Callable[[], Array]) -> None:
        """For a step that sends a part to `x` by itself: `used()` gives the elements that it comes from."""
        if not (x.node and self._follows(x.node.op)):
            self.lost_track |= bool(x.node)
        elif x in self.uses:
            self.uses[x] = self.uses[x] + used()
        elif x not in self.gradients:
            self.uses[x] = used()

    def _follows(self, op: Op) -> bool:
        return op.kind is not None or (self.effort is not Effort.QUICK and op is not result)

    def _pass_back(self, value: Any, parts: Parts, used: Array | None) -> None:
        """Note which elements of the inputs are used, given those of `value` (`None`: all)."""
        op, inputs, *_ = value.node
        tracked, met = set(), set()
        if used is not None or op.kind == "selects":
            ahead = {x for x, part in zip(inputs, parts) if part is not None and x.node}
            tracked = {x for x in ahead if self._follows(x.node.op)}
            self.lost_track |= tracked != ahead
        if tracked:
            sources = _sources(value, np.ones(value.shape, value.dtype) if used is None else used, tracked)
        for index, (x, part) in enumerate(zip(inputs, parts)):
            if part is None:
                continue
            if x not in tracked:
                self.uses.pop(x, None)  # from now on, all of it is used
            elif x in self.uses:
                self.uses[x] = self.uses[x] + sources[index]
            elif x not in self.gradients and x not in met:
                self.uses[x] = sources[index]
            met.add(x)

    def _of_product(self, value: Any, grad: Array, wanted: set[Any], parts: Parts, used: Array) -> Parts:
        """Each part is found again without the inputs' NaN and infinities, unless a used term has one."""
        out, *inputs = self.saved_by(value)
        arrays = recall(value)[1:]
        sources = _sources(value, used, set(value.node.inputs))
        finite = [np.isfinite(x) for x in arrays]
        clean = [np.where(ok & (source != 0), x, 0) for x, ok, source in zip(inputs, finite, sources)]
        spoiled = [(~ok).astype(used.dtype) for ok in finite]
        clean_parts = chain_rule(value, grad, wanted, (out, *clean))
        counts = chain_rule(value, used, wanted, (used, *spoiled))  # of the used terms that are not finite
        return [
            None if part is None else np.where(count == 0, clean_part, part)
            for part, clean_part, count in zip(parts, clean_parts, counts)
        ]

    def leaked(self, values: list[Any]) -> bool:
        """After the walk: whether a NaN has come out that a thorough walk might keep in."""
        if not self.lost_track or self.effort is Effort.THOROUGH:
            return False
        wanted = set(values)
        ends = [x for x in values if not x.node or wanted.isdisjoint(x.node.inputs)]
        others = {x for v in values if v.node and v.node.op not in PRODUCTS for x in v.node.inputs}
        found = np.False_
        for x in ends:
            if (grad := self.gradients.get(x)) is None or not grad.size:
                continue
            if grad.ndim == 2 and grad.size > MANY and x not in others:
                # A NaN or an infinity in a factor spoils a whole row or column of a product.
                found = found | has_nan(0 * grad[0]) | has_nan(0 * grad[:, 0])
            else:
                found = found | has_nan(grad)
        return not usually(~found)


def _sources(value: Any, used: Array, wanted: set[Any]) -> list[Array]:
    """For each wanted input of `value`, an array that is nonzero where its `used` elements come from."""
    op, inputs, *_ = value.node
    if op.kind == "elementwise":
        sent = [used] * len(inputs)
    elif op is sparse_product:  # terms of both signs must not cancel
        sent = [sparse_product(used, matrix=abs(value.node.options["matrix"]).T)]
    elif op.kind or op in SUMS:  # such a derivative sends anything back to where it came from
        sent = chain_rule(value, used, wanted, recall(value))
    elif op in PRODUCTS:
        sent = chain_rule(value, used, wanted, (used, *[np.ones(x.shape, used.dtype) for x in inputs]))
    else:
        groups = _groups(value, used)
        sent = [groups + np.zeros(x.shape, used.dtype) if x in wanted else None for x in inputs]
    sent = [unbroadcast(s, x.buffer) if x in wanted and s is not None else 0 for s, x in zip(sent, inputs)]
    return sent if op.kind else [np.sign(count) for count in sent]


def _groups(value: Any, used: Array) -> Array:
    """`used`, summed over the elements that the op mixes. Of an op that we do not know, that may be all."""
    op, (x, *_), _, options, _ = value.node
    if op in _ALONG_AXES:
        counts = used.sum(options["axis"]) if used.ndim == x.ndim else used
        return counts.reshape([1 if i in options["axis"] else n for i, n in enumerate(x.shape)])
    if op in linalg.ON_MATRICES:
        return (used if used.ndim < x.ndim else used.sum((-2, -1)))[..., None, None]
    return used.sum()
