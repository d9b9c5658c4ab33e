"""Order statistics, weighted means, covariances, and reductions that skip NaN."""

import math
from typing import Any

import numpy as np

from ..core import Array
from ..ops import elementwise
from .constants import argsort
from .indexing import one_axis, take_along_axis
from .reductions import Axis, axes_of
from .registry import UnsupportedError, floating, implements, operand


@implements(np.sort)
def sort(x: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    """`x` in rising order. Equal elements keep their order."""
    x, axis = one_axis(x, axis)
    return take_along_axis(x, argsort(x, axis, kind, stable=stable), axis)


@implements(np.ptp)
def ptp(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """max − min."""
    return x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims)


def _sorted_first(x: Array, axis: Axis, keepdims: bool) -> Array:
    """`x` with the reduced axes merged into a first one and sorted. The others have the result's shape."""
    axes = axes_of(x, axis)
    count = math.prod(x.shape[i] for i in axes)
    if not count:
        raise UnsupportedError(f"shape {x.shape} has no elements along axis {axis}")
    rest = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
    ordered = sort(np.moveaxis(x, axes, range(len(axes))).reshape(count, *rest), 0)
    return np.where(np.isnan(ordered[-1:]), ordered[-1:], ordered)  # NaN sorts last, and spoils the rest


@implements(np.median)
def median(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the middle two."""
    ordered = _sorted_first(floating(x), axis, keepdims)
    return ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1].mean(0)


@implements(np.quantile)
def quantile(x: Array, q: Any, axis: Axis = None, *, method: str = "linear", keepdims: bool = False) -> Array:
    """The level that a fraction `q` of the elements lie below, interpolating between the nearest two."""
    is_number, q = type(q) in (int, float), np.asarray(q)
    if method != "linear":
        raise UnsupportedError(f"the method must be 'linear', not {method!r}")
    if not np.all((q >= 0) & (q <= 1)):
        raise ValueError("Quantiles must lie between 0 and 1, and percentiles between 0 and 100.")
    if q.dtype.kind != "f":  # 0 or 1: an element itself, in its own dtype
        return _sorted_first(operand(x), axis, keepdims)[-q.astype(int)]
    ordered = _sorted_first(floating(x), axis, keepdims)
    place = q.astype(np.float64) * (len(ordered) - 1)
    below, above = ordered[np.floor(place).astype(int)], ordered[np.ceil(place).astype(int)]
    fraction = float(place % 1) if is_number else (place % 1).reshape(q.shape + (1,) * (ordered.ndim - 1))
    return below + (above - below) * fraction


@implements(np.percentile)
def percentile(
    x: Array, q: Any, axis: Axis = None, *, method: str = "linear", keepdims: bool = False
) -> Array:
    """`quantile`, with `q` in percent."""
    fraction = q / 100 if type(q) in (int, float) else np.asarray(q) / 100
    return quantile(x, fraction, axis, method=method, keepdims=keepdims)


@implements(np.average)
def average(
    x: Array, axis: Axis = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Array:
    """Σ w x / Σ w, and also Σ w if `returned`."""
    x = floating(x)
    if weights is None and not returned:
        return x.mean(axis, keepdims=keepdims)
    weights = np.ones(x.shape, x.dtype) if weights is None else operand(weights)
    if weights.dtype.kind != "f":
        weights = weights.astype(np.result_type(x.dtype, weights.dtype))
    if weights.shape != x.shape:
        axes = [] if axis is None else [i % x.ndim for i in np.atleast_1d(axis).tolist()]
        if not axes or weights.shape != tuple(x.shape[i] for i in axes):
            raise ValueError(
                f"Weights of shape {weights.shape} fit neither the shape {x.shape} nor its axis {axis}."
            )
        weights = weights.reshape(weights.shape + (1,) * (x.ndim - len(axes)))
        weights = np.broadcast_to(np.moveaxis(weights, range(len(axes)), axes), x.shape)
    total = weights.sum(axis, keepdims=keepdims)
    total = elementwise.require(total, total != 0, error=_weightless)
    mean = (x * weights).sum(axis, keepdims=keepdims) / total
    return (mean, total.astype(mean.dtype)) if returned else mean


def _weightless() -> Exception:
    return ZeroDivisionError("The weights sum to zero, so there is no weighted average.")


@implements(np.cov)
def cov(m: Array, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None) -> Array:
    """The covariance of each pair of variables: the rows of `m` and `y`, or their columns if not `rowvar`."""
    parts = [operand(part).astype(np.float64) for part in ([m] if y is None else [m, y])]
    rows = np.vstack([part if rowvar else part.T for part in parts])
    centred = rows - rows.mean(1, keepdims=True)
    freedom = rows.shape[1] - (int(not bias) if ddof is None else ddof)
    return (centred @ centred.T / max(freedom, 0)).squeeze()


@implements(np.corrcoef)
def corrcoef(x: Array, y: Any = None, rowvar: bool = True) -> Array:
    """Pearson's correlation of each pair of variables."""
    covariance = np.atleast_2d(cov(x, y, rowvar))
    spread = np.sqrt(np.diagonal(covariance))
    return (covariance / np.outer(spread, spread)).squeeze()


@implements(np.nansum)
def nansum(x: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Σ x, leaving out NaN."""
    return np.where(np.isnan(x), 0, x).sum(axis, dtype, keepdims=keepdims)


@implements(np.nanmean)
def nanmean(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The mean, leaving out NaN."""
    total = nansum(floating(x), axis, keepdims=keepdims)
    return total / (~np.isnan(x)).sum(axis, keepdims=keepdims).astype(total.dtype)


@implements(np.nanmax)
def nanmax(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The largest element, leaving out NaN."""
    return _nan_extreme(np.max, -np.inf, x, axis, keepdims)


@implements(np.nanmin)
def nanmin(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The smallest element, leaving out NaN."""
    return _nan_extreme(np.min, np.inf, x, axis, keepdims)


def _nan_extreme(extreme: Any, loser: float, x: Array, axis: Axis, keepdims: bool) -> Array:
    if x.dtype.kind != "f":
        return extreme(x, axis, keepdims=keepdims)
    missing = np.isnan(x)
    found = extreme(np.where(missing, loser, x), axis, keepdims=keepdims)
    return np.where(missing.all(axis, keepdims=keepdims), np.nan, found)
