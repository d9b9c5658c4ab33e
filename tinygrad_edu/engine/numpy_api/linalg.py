"""`np.linalg`. Leading axes are batches."""

import operator
from collections import namedtuple
from functools import reduce
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core import Array
from ..ops import elementwise, reductions
from ..ops import linalg as ops
from .reductions import Axis, axes_of
from .registry import IMPLEMENTED, floating, implements, operand

IMPLEMENTED[np.linalg.inv] = lambda a: ops.inv(a)
IMPLEMENTED[np.linalg.det] = lambda a: ops.det(a)

SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")


@implements(np.linalg.slogdet)
def slogdet(a: Array) -> SlogdetResult:
    """The sign, as a constant, and the logarithm for which det a = sign · exp(logabsdet)."""
    return SlogdetResult(ops.det_sign(a), ops.log_abs_det(a))


@implements(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    """The x for which a @ x = b, where `b` is one vector or a batch of matrices."""
    b = operand(b)
    return ops.solve(a, b[:, None])[..., 0] if b.ndim == 1 else ops.solve(a, b)


@implements(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    """a @ a @ … @ a, by repeated squaring."""
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(f"Only a square matrix has powers, but the shape is {a.shape}.")
    if operator.index(n) < 0:
        return matrix_power(ops.inv(a), -n)
    if n < 2:
        return a if n else np.full_like(a, np.eye(a.shape[-1]))
    half = matrix_power(a, n // 2)
    return half @ half @ a if n % 2 else half @ half


@implements(np.linalg.multi_dot)
def multi_dot(arrays: list[Array]) -> Array:
    """The product of a chain of matrices, from left to right."""
    return reduce(np.matmul, arrays)


@implements(np.linalg.norm)
def norm(x: Array, ord: Any = None, axis: Axis = None, keepdims: bool = False) -> Array:
    """A vector norm over one axis or a matrix norm over two. At zero, its slope is 0."""
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"This norm needs one axis or two, but the shape is {x.shape} and axis is {axis}.")
    if ord in (None, "fro", "f"):
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        values = np.linalg.svdvals(np.moveaxis(x, axes, (-2, -1)))
        size = values.sum(-1) if ord == "nuc" else values[..., 0 if ord == 2 else -1]
        return np.expand_dims(size, axes) if keepdims else size
    if ord not in (1, -1, np.inf, -np.inf):
        raise ValueError(f"A matrix norm's ord must be 'fro', 'nuc', ±1, ±2 or ±inf, not {ord!r}.")
    sums = abs(floating(x)).sum(axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
    return (sums.max if ord > 0 else sums.min)(axes, keepdims=keepdims)


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    """`norm` over the last two axes."""
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Axis = None, keepdims: bool = False, ord: Any = 2) -> Array:
    """(Σ |x|ᵖ)^(1/p), where p is `ord`."""
    if isinstance(ord, str):
        raise ValueError(f"ord={ord!r} is a norm of matrices, not of vectors.")
    x, p = floating(x), float(ord)
    if p == 0:
        return (x != 0).sum(axis, x.dtype, keepdims=keepdims)
    if p in (1, np.inf, -np.inf):
        reduce: Any = np.sum if p == 1 else np.max if p > 0 else np.min
        return reduce(abs(x), axis, keepdims=keepdims)
    axes = axes_of(x, axis)
    size = reductions.length(x, axis=axes) if p == 2 or not x.size else _p_norm(x, axes, p)
    return size if keepdims else size.squeeze(axes)


def _p_norm(x: Array, axes: tuple[int, ...], p: float) -> Array:
    """Measured in units of the element that counts most, so that no power overflows and not all vanish."""
    sizes = abs(x)
    unit = (np.max if p > 0 else np.min)(elementwise.detach(sizes), axes, keepdims=True)
    unit = np.where(np.isfinite(unit) & (unit > 0), unit, 1)
    # At 0, |x|ᵖ is given a slope of 0, but below p = 2 it has no curvature to report.
    of_zero = np.inf if p < 0 else 0 if p > 2 else elementwise.undefined(x) * x
    total = np.where(x == 0, of_zero, (sizes / unit) ** p).sum(axes, keepdims=True)
    at_zero = reductions.length(x, axis=axes) if p > 0 else np.inf  # every length has the same tip
    return np.where(total == 0, at_zero, unit * total ** (1 / p))
