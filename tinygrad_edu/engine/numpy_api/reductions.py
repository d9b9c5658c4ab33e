"""Sums, extremes and statistics, with NumPy's arguments."""

import builtins
import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core import Array
from ..ops import elementwise
from ..ops import reductions as ops
from .indexing import along, one_axis
from .registry import IMPLEMENTED, floating, implements, narrowly_floating

Axis = int | tuple[int, ...] | None


def axes_of(x: Array, axis: Axis) -> tuple[int, ...]:
    """`axis` as the ops take it: a sorted tuple, with `None` meaning all."""
    return tuple(range(x.ndim)) if axis is None else tuple(sorted(normalize_axis_tuple(axis, x.ndim)))


def _cast(x: Array, dtype: Any) -> Array:
    return x if dtype is None else x.astype(dtype, copy=False)


def _widened(x: Array, dtype: Any) -> Array:
    """`x` in `dtype`. By default, small integers get 64 bits to multiply in."""
    wide = {"b": np.int64, "i": np.int64, "u": np.uint64}.get(x.dtype.kind)
    return _cast(x, wide if dtype is None else dtype)


@implements(np.sum)
def sum(x: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Σ x over `axis`."""
    return _cast(ops.sum(_cast(x, dtype), axis=axes_of(x, axis), keepdims=keepdims), dtype)


@implements(np.mean)
def mean(x: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Σ x / n over `axis`."""
    if x.dtype == np.float16 and dtype is None:  # its sum would overflow long before its mean does
        return mean(x, axis, np.float32, keepdims=keepdims).astype(np.float16)
    return _cast(ops.mean(_cast(x, dtype), axis=axes_of(x, axis), keepdims=keepdims), dtype)


@implements(np.max, np.amax)
def max(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The largest element. Ties share the gradient equally."""
    return ops.max(x, axis=axes_of(x, axis), keepdims=keepdims)


@implements(np.min, np.amin)
def min(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """The smallest element. Ties share the gradient equally."""
    return ops.min(x, axis=axes_of(x, axis), keepdims=keepdims)


@implements(np.argmax)
def argmax(x: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The position of the largest element, as a constant."""
    return ops.argmax(x, axis=axis, keepdims=keepdims)


@implements(np.argmin)
def argmin(x: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The position of the smallest element, as a constant."""
    return ops.argmin(x, axis=axis, keepdims=keepdims)


@implements(np.any)
def any(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """Whether some element is not zero, as a constant."""
    return sum(x != 0, axis, keepdims=keepdims) > 0


@implements(np.all)
def all(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """Whether no element is zero, as a constant."""
    return sum(x == 0, axis, keepdims=keepdims) == 0


@implements(np.cumsum)
def cumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    """Running totals along `axis`."""
    x, axis = one_axis(_cast(x, dtype), axis)
    return _cast(ops.cumsum(x, axis=axis), dtype)


@implements(np.var)
def var(x: Array, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """Σ (x − mean)² / (n − ddof)."""
    deviations, freedom = _centred(_cast(x, dtype), axes_of(x, axis), ddof)
    return sum(deviations**2, axis, keepdims=keepdims) / freedom


def _centred(x: Array, axes: tuple[int, ...], ddof: float) -> tuple[Array, float]:
    """x − mean, and n − ddof."""
    x = floating(x)
    if x.size:  # Shifting by the first element changes nothing, but makes equal elements cancel exactly.
        x = x - elementwise.detach(x)[tuple(slice(1 if i in axes else None) for i in range(x.ndim))]
    freedom = float(math.prod(x.shape[i] for i in axes) - ddof)
    return x - mean(x, axes, keepdims=True), builtins.max(freedom, 0)


@implements(np.std)
def std(x: Array, axis: Axis = None, dtype: Any = None, *, ddof: float = 0, keepdims: bool = False) -> Array:
    """√var."""
    axes = axes_of(x, axis)
    deviations, freedom = _centred(_cast(x, dtype), axes, ddof)
    spread = ops.length(deviations, axis=axes, count=freedom)
    return spread if keepdims else spread.squeeze(axes)


@implements(np.prod)
def prod(x: Array, axis: Axis = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Π x, by multiplying halves. Nothing is divided, so derivatives of every order are right at zeros."""
    x, axes = _widened(x, dtype), axes_of(x, axis)
    if x.size == 0:
        return sum(x, axes, keepdims=keepdims) + 1
    for i in axes:
        while (n := x.shape[i]) > 1:
            pairs = along(x, i, slice(n // 2)) * along(x, i, slice(n // 2, n // 2 * 2))
            x = np.concatenate([pairs, along(x, i, slice(-1, None))], i) if n % 2 else pairs
    return x if keepdims else x.squeeze(axes)


def _running(combine: Any, x: Array, axis: int = 0) -> Array:
    """`combine.accumulate`, in log₂ n steps, each of which doubles the stretch that an element covers."""
    axis, reach = normalize_axis_index(axis, x.ndim), 1
    while reach < x.shape[axis]:
        combined = combine(along(x, axis, slice(-reach)), along(x, axis, slice(reach, None)))
        x, reach = np.concatenate([along(x, axis, slice(reach)), combined], axis), 2 * reach
    return x


@implements(np.cumprod)
def cumprod(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    """Running products along `axis`. As in `prod`, nothing is divided."""
    return _running(np.multiply, *one_axis(_widened(x, dtype), axis))


def _running_logsumexp(x: Array, axis: int = 0) -> Array:
    return _running(np.logaddexp, narrowly_floating(x), axis)


def _logsumexp(x: Array, axis: Axis, *, keepdims: bool = False) -> Array:
    return narrowly_floating(x).logsumexp(axis, keepdims=keepdims)


_UFUNC_METHODS: dict[Any, Any] = {
    np.add.reduce: sum,
    np.multiply.reduce: prod,
    np.maximum.reduce: max,
    np.minimum.reduce: min,
    np.logical_or.reduce: any,
    np.logical_and.reduce: all,
    np.logaddexp.reduce: _logsumexp,
    np.add.accumulate: cumsum,
    np.multiply.accumulate: cumprod,
    np.maximum.accumulate: partial(_running, np.maximum),
    np.minimum.accumulate: partial(_running, np.minimum),
    np.logaddexp.accumulate: _running_logsumexp,
}
for _method, _function in _UFUNC_METHODS.items():
    IMPLEMENTED[_method] = partial(_function, axis=0)  # a ufunc's methods default to the first axis
