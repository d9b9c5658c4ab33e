"""Functions whose results have no gradient to lose: filled arrays, positions and tests."""

from functools import partial
from typing import Any

import numpy as np

from ..core import Array, Operand
from ..ops import elementwise, reductions, shapes
from .indexing import one_axis
from .reductions import Axis
from .registry import IMPLEMENTED, implements, operand, weak


@implements(np.full_like)
def full_like(x: Array, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    """`fill_value` in the shape and dtype of `x`."""
    fill = operand(fill_value).astype(x.dtype if dtype is None else dtype)
    full = np.broadcast_to(0, x.shape if shape is None else shape).shape
    return x.apply(shapes.broadcast_to, (fill,), {"shape": full})


@implements(np.zeros_like, np.empty_like)
def zeros_like(x: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    """Zeros in the shape and dtype of `x`."""
    return full_like(x, 0, dtype, shape=shape)


@implements(np.ones_like)
def ones_like(x: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    """Ones in the shape and dtype of `x`."""
    return full_like(x, 1, dtype, shape=shape)


@implements(np.argsort)
def argsort(x: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Array:
    """The positions that sort `x`. The sort is always stable, which satisfies every `kind`."""
    np.argsort([], kind=kind, stable=stable)  # type: ignore[arg-type]  # NumPy checks the two arguments
    x, axis = one_axis(x, axis)
    return reductions.argsort(x, axis=axis)


@implements(np.searchsorted)
def searchsorted(a: Array, v: Array, side: str = "left") -> Array:
    """Where each of `v` would go in the sorted vector `a`."""
    return reductions.searchsorted(a, v, side=side)


@implements(np.count_nonzero)
def count_nonzero(x: Array, axis: Axis = None, *, keepdims: bool = False) -> Array:
    """How many elements are not zero."""
    return (x != 0).sum(axis, keepdims=keepdims)


@implements(np.isclose)
@elementwise.quiet
def isclose(a: Array, b: Array, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Array:
    """Whether |a − b| ≤ atol + rtol · |b|."""
    b = weak(b)
    close = (abs(a - b * 1.0) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


def _on_numbers(function: Any, *inputs: Any, **options: Any) -> Any:
    """NumPy's own answer, for a function that only looks at the numbers."""

    def numbers(x: Any) -> Any:
        return np.asarray(elementwise.detach(x)) if isinstance(x, Operand) else x

    return function(*map(numbers, inputs), **{name: numbers(x) for name, x in options.items()})


for _function in (
    np.allclose, np.array_equal, np.array_equiv, np.nonzero, np.flatnonzero, np.argwhere, np.argpartition,
    np.nanargmax, np.nanargmin, np.digitize, np.isin, np.linalg.matrix_rank,
):  # fmt: skip
    IMPLEMENTED[_function] = partial(_on_numbers, _function)

IMPLEMENTED[np.isposinf] = lambda x: x == np.inf
IMPLEMENTED[np.isneginf] = lambda x: x == -np.inf
IMPLEMENTED[np.imag] = lambda x: zeros_like(x)
IMPLEMENTED[np.iscomplexobj] = lambda x: False
IMPLEMENTED[np.isrealobj] = lambda x: True
