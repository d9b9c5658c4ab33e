"""Ops that combine elements along axes. `axis` is a sorted tuple of non-negative axes."""

import math
from typing import Any

import numpy as np

from ..core import Array, Op
from .elementwise import quiet, real, undefined
from .shapes import broadcast_to
from .shortcuts import LONG_SUM, MANY, laid_out_like

Axes = tuple[int, ...]


def _unreduced(reduced: Array, x: Array, axis: Axes) -> Array:
    """`reduced` with its lost axes back at length 1, so that it broadcasts against `x`."""
    if reduced.ndim in (0, x.ndim):
        return reduced
    return reduced.reshape(tuple(1 if i in axis else n for i, n in enumerate(x.shape)))


def _spread(grad: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """Every term of a sum gets the sum's gradient."""
    if type(x) is type(grad) is np.ndarray and x.size > MANY and 0 not in x.strides:
        return np.full_like(x, _unreduced(grad, x, axis), grad.dtype)  # in x's order: see `laid_out_like`
    return broadcast_to(_unreduced(grad, x, axis), shape=x.shape)


def _to_winners(grad: Array, out: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """The elements that equal the extreme share its gradient equally."""
    winners = (x == _unreduced(out, x, axis)).astype(x.dtype)
    return winners * (_unreduced(laid_out_like(grad, out), x, axis) / winners.sum(axis, keepdims=True))


def _count(x: Array, axis: Axes) -> int:
    return math.prod([x.shape[i] for i in axis])


def _drifts(x: Array, axis: Axes) -> bool:
    """Whether NumPy would add so many narrow floats one after another that their rounding errors pile up.

    It avoids that, by adding in pairs, only within a run of elements that are neighbours in memory.
    """
    if x.dtype.kind != "f" or x.itemsize > 4 or _count(x, axis) <= LONG_SUM:
        return False
    run = 1
    for stride, n in sorted([(x.strides[i], x.shape[i]) for i in axis]):
        if stride == run * x.itemsize:
            run *= n
    return x.itemsize < 4 or _count(x, axis) > LONG_SUM * run


def _sum(x: Array, axis: Axes, keepdims: Any) -> Array:
    if x.size > LONG_SUM and _drifts(x, axis):
        return np.add.reduce(x, axis, np.float64, keepdims=keepdims).astype(x.dtype)
    return np.add.reduce(x, axis, keepdims=keepdims)


def _centred(x: Array, axis: Axes) -> Array:
    """x less its mean. Taking that off before squaring keeps a large mean from drowning the spread."""
    return x - mean(x, axis=axis, keepdims=True)


def _cumsum(x: Array, axis: int) -> Array:
    if x.dtype.kind == "f" and x.itemsize <= 4 and x.shape[axis] > LONG_SUM:
        return np.cumsum(x, axis, np.float64).astype(x.dtype)
    return np.cumsum(x, axis)


@quiet
def _length(x: Array, axis: Axes, count: float = 1) -> Array:
    """√(Σ x² / count), with the summed axes kept at length 1.

    The squares overflow or vanish long before their root does, so very large and very small numbers are
    measured in another unit. It is a power of two, which costs no digits.
    """
    x = real(x)
    if x.dtype == np.float16:
        return _length(x.astype(np.float32), axis, count).astype(np.float16)
    far = x.dtype.type(2) ** (np.finfo(x.dtype).maxexp * 5 // 16)
    if type(x) is np.ndarray:  # the numbers can be looked at, and nearly always need no other unit
        total = sum(x * x, axis=axis, keepdims=True)
        if ((total > far**-2) & (total < np.inf)).all():
            return np.sqrt(total / count)
    size = (max if x.size else sum)(abs(x), axis=axis, keepdims=True)
    scale = np.where(size > far, far**-2, np.where(size < 1 / far, far**2, x.dtype.type(1)))
    return np.sqrt(sum((x * scale) ** 2, axis=axis, keepdims=True) / count) / scale


def outward(grad: Array, x: Array, length: Array) -> Array:
    """grad · x / length: the gradient of a length, for one of its coordinates.

    At the tip of the cone the slope is taken to be 0, but there is no curvature to report, so the next
    derivative is NaN. So is the slope of a length that has overflowed, which would otherwise read as 0.
    """
    slope = grad * (x / np.where(length == np.inf, undefined(length), length))
    return np.where(length == 0, undefined(x) + 0 * grad, slope)


sum = Op("sum", _sum, _spread)
mean = Op(
    "mean",
    quiet(lambda x, axis, keepdims: sum(real(x), axis=axis, keepdims=keepdims) / _count(x, axis)),
    lambda grad, out, x, axis, keepdims: _spread(grad / _count(x, axis), out, x, axis, keepdims),
    composite=True,
)
variance = Op(
    "variance",
    lambda x, axis: mean(_centred(x, axis) ** 2, axis=axis, keepdims=True),
    lambda grad, out, x, axis: _centred(x, axis) * (grad * 2 / _count(x, axis)),
    composite=True,
)
length = Op(
    "length", _length, lambda grad, out, x, axis, count=1: outward(grad / count, x, out), composite=True
)
max = Op("max", lambda x, axis, keepdims: np.maximum.reduce(x, axis, keepdims=keepdims), _to_winners)
min = Op("min", lambda x, axis, keepdims: np.minimum.reduce(x, axis, keepdims=keepdims), _to_winners)

# These take a single axis.
argmax = Op("argmax", np.argmax, None)
argmin = Op("argmin", np.argmin, None)
# Element i is a term of every running total from i on.
cumsum: Op = Op(
    "cumsum", _cumsum, lambda grad, out, x, axis: np.flip(cumsum(np.flip(grad, axis), axis=axis), axis)
)

# Positions, which are constants. Equal elements keep their order.
argsort = Op("argsort", lambda x, axis: np.argsort(x, axis, stable=True), None)
searchsorted = Op("searchsorted", np.searchsorted, None)
