"""Polynomials, grids, interpolation and signals: what curve fits are made of."""

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core import Array
from ..ops import elementwise, linalg
from .indexing import along, getitem
from .registry import UnsupportedError, floating, implements, operand, weak


@implements(np.polyval)
def polyval(p: Any, x: Array) -> Array:
    """p[0] xⁿ + … + p[n], by Horner's rule."""
    x, coefficients = operand(x), [*map(operand, p if isinstance(p, list | tuple) else operand(p))]
    if x.dtype.kind != "f":  # or the first terms might wrap round before a float is met
        x = x.astype(np.result_type(x.dtype, *[c.dtype for c in coefficients]), copy=False)
    total = np.zeros_like(x)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


@implements(np.linspace)
def linspace(start: Array, stop: Array, num: int = 50, endpoint: bool = True) -> Array:
    """`num` evenly spaced points from `start` to `stop`, along a new first axis."""
    start, stop = weak(start), weak(stop)
    dtype = np.result_type(start, stop, 1.0)
    start, stop = (x if np.result_type(x).kind == "f" else operand(x).astype(dtype) for x in (start, stop))
    if np.ndim(start) and np.ndim(stop):
        start, stop = np.broadcast_arrays(start, stop)
    span = operand(stop - start)
    fractions = np.linspace(0, 1, num, endpoint, dtype=span.dtype).reshape((num,) + (1,) * span.ndim)
    return np.where(fractions == 1, stop, start + fractions * span[None])


@implements(np.interp)
@elementwise.quiet
def interp(x: Array, xp: Array, fp: Array, left: Any = None, right: Any = None) -> Array:
    """Straight lines through the points (xp, fp), read at `x`. At a point, the slope is that to its right."""
    x, xp, fp = (floating(part).astype(np.float64, copy=False) for part in (x, xp, fp))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"xp and fp must be vectors of one length, not of shapes {xp.shape} and {fp.shape}.")
    after = np.minimum(np.maximum(np.searchsorted(xp, x, "right"), 1), xp.size - 1)
    x0, x1, f0, f1 = (getitem(points, i) for points in (xp, fp) for i in (after - 1, after))
    inside = np.where(x >= xp[-1], fp[-1], f0 + (x - x0) / (x1 - x0) * (f1 - f0))
    inside = inside if right is None else np.where(x > xp[-1], right, inside)
    return np.where(x < xp[0], fp[0] if left is None else left, inside)


@implements(np.diff)
def diff(x: Array, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Array:
    """out[i] = x[i + 1] − x[i] along `axis`, taken `n` times."""
    if operator.index(n) < 0:
        raise ValueError(f"The order of a difference cannot be negative, but n is {n}.")
    x = operand(x)
    axis = normalize_axis_index(axis, x.ndim)
    if n and (prepend is not None or append is not None):
        edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        parts = [operand(part) for part in (prepend, x, append) if part is not None]
        x = np.concatenate([part if part.ndim else np.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = along(x, axis, slice(1, None)), along(x, axis, slice(-1))
        x = later != earlier if x.dtype == bool else later - earlier
    return x


@implements(np.trapezoid)
def trapezoid(y: Array, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Array:
    """∫ y dx along `axis`, by the trapezoid rule."""
    y = operand(y)
    axis = normalize_axis_index(axis, y.ndim)
    if x is not None and np.ndim(x) == 1:
        dx = np.diff(x).reshape([np.size(x) - 1 if i == axis else 1 for i in range(y.ndim)])
    elif x is not None:
        dx = np.diff(x, axis=axis - y.ndim)
    return (dx * (along(y, axis, slice(1, None)) + along(y, axis, slice(-1))) / 2).sum(axis - y.ndim)


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    """out[i] = Σ a[i + j] v[j]. `mode` says how far the vectors may slide past each other's ends."""
    a, v = operand(a), operand(v)
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size):
        raise ValueError(f"Expected two vectors that are not empty, but got shapes {a.shape} and {v.shape}.")
    if v.size > a.size:
        return correlate(v, a, mode)[::-1]
    margins = {"valid": (0, 0), "same": (v.size // 2, (v.size - 1) // 2), "full": (v.size - 1, v.size - 1)}
    if mode not in margins:
        raise UnsupportedError(f"mode must be 'valid', 'same' or 'full', not {mode!r}")
    return linalg.correlate(a if mode == "valid" else np.pad(a, margins[mode]), v)


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    """out[i] = Σ a[i − j] v[j]."""
    a, v = sorted(np.atleast_1d(a, v), key=len, reverse=True)
    return correlate(a, v[::-1], mode)


@implements(np.sinc)
def sinc(x: Array) -> Array:
    """sin(πx) / πx. Near 0, where the quotient's derivatives would cancel to noise, its Taylor series."""
    y = math.pi * floating(x)
    near = abs(y) < 0.5
    series = np.array([(-1) ** k / math.factorial(2 * k + 1) for k in range(7, -1, -1)], y.dtype)
    return np.where(near, polyval(series, np.where(near, y, 0) ** 2), np.sin(y) / y)
