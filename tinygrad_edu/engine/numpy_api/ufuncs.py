"""Elementwise functions."""

import math
from functools import partial
from typing import Any

import numpy as np

from ..core import Array
from ..ops import ALL, elementwise
from .registry import IMPLEMENTED, floating, implements, narrowly_floating, operand, weak

for _name, _op in ALL.items():
    if isinstance(ufunc := getattr(np, _name, None), np.ufunc):
        IMPLEMENTED[ufunc] = _op


@implements(np.where)
def where(condition: Array, *branches: Array) -> Array:
    """`where(condition, a, b)`: `a` where the condition holds, else `b`.

    What is discarded adds nothing to the gradient, even if it is NaN or infinite.
    """
    if not branches:
        return np.nonzero(condition)
    return elementwise.where(condition, *branches)


@implements(np.clip)
def clip(x: Array, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Array:
    """`x`, kept between two bounds. At a bound the slope is 1."""
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    dtype = np.result_type(*(weak(part) for part in (x, low, high) if part is not None))
    floor, ceiling = _ends(dtype)
    low = floor if low is None or (type(low) is int and low < floor) else low
    high = ceiling if high is None or (type(high) is int and high > ceiling) else high
    return elementwise.clip(x, low, high)


def _ends(dtype: np.dtype[Any]) -> tuple[Any, Any]:
    """The least and the greatest number of `dtype`."""
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).min), dtype.type(np.iinfo(dtype).max)
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


@implements(np.astype)
def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    """`x` in another dtype. Integers and booleans have no gradient, so they are constants."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "fiub":
        raise TypeError(
            f"A Value holds real numbers, not {dtype}. To leave the graph, use .numpy().astype(...)."
        )
    if x.dtype == dtype:
        return x if not copy else elementwise.astype(x, dtype=dtype)
    return elementwise.astype(x if dtype.kind == "f" else elementwise.detach(x), dtype=dtype)


@implements(np.result_type)
def result_type(*operands: Any) -> Any:
    return np.result_type(*(x if isinstance(x, type) else getattr(x, "dtype", x) for x in operands))


@implements(np.copy)
def copy(x: Array) -> Array:
    """A new node with the same numbers. The gradient flows through it."""
    return elementwise.positive(x)


@implements(np.round, np.around)
def round(x: Array, decimals: int = 0) -> Array:
    """`x` rounded, halves going to the even neighbour."""
    x = narrowly_floating(x) if x.dtype.kind == "b" else x
    if x.dtype.kind != "f":
        return x if decimals >= 0 else round(floating(x), decimals).astype(x.dtype)
    scale = 10.0 ** abs(int(decimals))
    return np.rint(x * scale) / scale if decimals > 0 else np.rint(x / scale) * scale


@implements(np.nan_to_num)
def nan_to_num(x: Array, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Array:
    """`x` with NaN and the infinities replaced: by default with 0 and the largest finite numbers."""
    if x.dtype.kind != "f":
        return x
    largest = float(np.finfo(x.dtype).max)
    finite = where(x == np.inf, largest if posinf is None else posinf, x)
    finite = where(x == -np.inf, -largest if neginf is None else neginf, finite)
    return where(np.isnan(x), nan, finite)


@implements(np.select)
def select(condlist: list[Array], choicelist: list[Array], default: Any = 0) -> Array:
    """At each element, the choice that goes with the first condition to hold."""
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = where(condition, choice, default)
    return default


def _ignoring_nan(extreme: Any, a: Array, b: Array) -> Array:
    return where(np.isnan(b), a, where(np.isnan(a), b, extreme(a, b)))


def _float64(x: Array) -> Array:
    return operand(x).astype(np.float64)


_LN2 = math.log(2)
_COMPOSED: dict[Any, Any] = {
    np.conjugate: copy,
    np.real: copy,
    np.fix: lambda x: np.trunc(x),
    np.fabs: lambda x: abs(x),
    np.reciprocal: lambda x: (1 / x).astype(x.dtype, copy=False),
    np.exp2: lambda x: 2.0**x,
    np.ldexp: lambda x, n: np.multiply(x, np.exp2(floating(n))).astype(floating(x).dtype, copy=False),
    np.float_power: lambda a, b: _float64(a) ** _float64(b),
    np.logaddexp2: lambda a, b: np.logaddexp(weak(a) * _LN2, weak(b) * _LN2) / _LN2,
    np.fmax: partial(_ignoring_nan, np.maximum),
    np.fmin: partial(_ignoring_nan, np.minimum),
    np.divmod: lambda a, b: (np.floor_divide(a, b), np.remainder(a, b)),
    np.modf: lambda x: (where(np.isinf(x), 0, np.fmod(x, 1.0)), np.trunc(x)),
    np.logical_not: lambda x: x == 0,
    np.logical_and: lambda a, b: np.not_equal(a, 0) & np.not_equal(b, 0),
    np.logical_or: lambda a, b: np.not_equal(a, 0) | np.not_equal(b, 0),
    np.logical_xor: lambda a, b: np.not_equal(a, 0) ^ np.not_equal(b, 0),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.radians: np.deg2rad,
    np.degrees: np.rad2deg,
}
IMPLEMENTED.update(_COMPOSED)


def _outer(ufunc: np.ufunc, a: Array, b: Array) -> Array:
    """`ufunc` of every element of `a` with every element of `b`."""
    a, b = operand(a), operand(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b.reshape((1,) * a.ndim + b.shape))


for _ufunc in [key for key in IMPLEMENTED if isinstance(key, np.ufunc)]:
    if _ufunc.nin == 2 and _ufunc.signature is None:
        IMPLEMENTED[_ufunc.outer] = partial(_outer, _ufunc)
