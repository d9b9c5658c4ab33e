"""Picking elements, and the functions that only copy them about."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core import Array, Operand
from ..ops import indexing as ops
from ..tree import leaves, parted, tree_map, with_leaves
from .registry import IMPLEMENTED, UnsupportedError, implements, operand


def getitem(x: Array, key: Any) -> Array:
    """`x[key]`, for every index that NumPy takes."""
    parts: list[Any] = []
    arrays: list[Array] = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            parts.append(slice(*(n if n is None else operator.index(n) for n in bounds)))
        elif part is None or part is ... or isinstance(part, int):
            parts.append(part)
        elif isinstance(part, np.integer):
            parts.append(int(part))
        else:
            parts.append(ops.ARRAY)
            arrays.append(_index_array(part))
    return ops.index(x, *arrays, key=tuple(parts))


def _index_array(part: Any) -> Array:
    if not isinstance(part, Operand | np.ndarray):
        part = np.asarray(part) if np.size(part) else np.asarray(part, np.intp)
    if part.dtype.kind not in "iub":
        raise IndexError(f"An index must hold integers or booleans, not {part.dtype}. Use .astype(int).")
    return part


def one_axis(x: Array, axis: int | None) -> tuple[Array, int]:
    """For functions that work along one axis, and flatten `x` when given none."""
    return (x.reshape(-1), 0) if axis is None else (x, normalize_axis_index(axis, x.ndim))


def along(x: Array, axis: int, part: Any) -> Array:
    """`x[:, …, :, part]`, with `part` at the non-negative `axis`."""
    return getitem(x, (*[slice(None)] * axis, part))


@implements(np.take)
def take(x: Array, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Array:
    """The slices at `indices` along `axis`."""
    x, axis = one_axis(x, axis)
    indices, n = _index_array(indices).astype(np.intp, copy=False), x.shape[axis]
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    if mode != "raise":
        indices = indices % n if mode == "wrap" else indices.clip(0, n - 1)
    return along(x, axis, indices)


@implements(np.take_along_axis)
def take_along_axis(x: Array, indices: Array, axis: int | None = -1) -> Array:
    """out[i, j] = x[i, indices[i, j]], and likewise along any other axis."""
    x, axis = one_axis(x, axis)
    if indices.ndim != x.ndim or indices.dtype.kind not in "iu":
        raise ValueError(
            f"take_along_axis needs integers with as many axes as shape {x.shape} has, but got "
            f"{indices.dtype} of shape {indices.shape}. indices[:, None] adds an axis."
        )
    grid = np.indices(x.shape, sparse=True)
    return getitem(x, (*grid[:axis], indices, *grid[axis + 1 :]))


def gathered(rearrange: Callable[..., Any], *arrays: Any) -> Array:
    """Any function that only copies elements, made differentiable.

    It is run on the elements' positions. Its result then says where each element of the answer comes from.
    """
    flat = [np.ravel(x) for x in arrays]
    positions = parted(np.arange(sum(x.size for x in flat)), [operand(x) for x in arrays])
    return getitem(flat[0] if len(flat) == 1 else np.concatenate(flat), rearrange(*positions))


def _copying(function: Any, x: Array, /, *settings: Any, **options: Any) -> Array:
    settings, options = tree_map(
        lambda s: np.asarray(s) if isinstance(s, Operand) else s, (settings, options)
    )
    return gathered(lambda positions: function(positions, *settings, **options), x)


for _function in (np.tile, np.repeat, np.roll, np.rot90, np.delete, np.diagonal, np.linalg.diagonal):
    IMPLEMENTED[_function] = partial(_copying, _function)


@implements(np.insert)
def insert(x: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    """`x` with `values` put in before the positions `obj`."""
    obj = np.asarray(obj) if isinstance(obj, Operand) else obj
    if not getattr(values, "requires_grad", False):  # as integers they would lose their gradient
        values = operand(values).astype(operand(x).dtype)
    return gathered(lambda old, new: np.insert(old, obj, new, axis), x, values)


@implements(np.block)
def block(blocks: Any) -> Array:
    """One array from nested lists of blocks."""
    return gathered(lambda *positions: np.block(with_leaves(blocks, positions)), *leaves(blocks))


@implements(np.diag)
def diag(x: Array, k: int = 0) -> Array:
    """The k-th diagonal of a matrix, or the matrix that has a vector there."""
    if x.ndim != 1:
        return gathered(lambda positions: np.diag(positions, k), x)
    return gathered(lambda zero, positions: np.diag(positions, k), np.zeros((), x.dtype), x)


@implements(np.trace)
def trace(x: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Array:
    """The sum of a diagonal."""
    return np.diagonal(x, offset, axis1, axis2).sum(-1, dtype)


IMPLEMENTED[np.linalg.trace] = lambda x, *, offset=0, dtype=None: trace(x, offset, -2, -1, dtype)


@implements(np.tril)
def tril(x: Array, k: int = 0) -> Array:
    """`x` with zeros above its k-th diagonal."""
    return np.where(np.tril(np.ones(x.shape[-2:], bool), k), x, np.zeros((), x.dtype))


@implements(np.triu)
def triu(x: Array, k: int = 0) -> Array:
    """`x` with zeros below its k-th diagonal."""
    return np.where(np.triu(np.ones(x.shape[-2:], bool), k), x, np.zeros((), x.dtype))


@implements(np.pad)
def pad(x: Array, pad_width: Any, mode: str = "constant", *, constant_values: Any = None) -> Array:
    """`x` with a margin before and after each axis: a constant, or copies of its own elements."""
    if mode in ("edge", "reflect", "symmetric", "wrap") and constant_values is None:
        return _copying(np.pad, x, pad_width, mode)
    widths = np.asarray(pad_width)
    if mode != "constant" or widths.dtype.kind not in "iu":
        raise UnsupportedError(
            "the widths must be integers, and the mode constant, edge, reflect, symmetric or wrap"
        )
    fills = operand(0 if constant_values is None else constant_values).astype(x.dtype)
    fills = np.broadcast_to(fills, (x.ndim, 2))
    for axis, sides in enumerate(np.broadcast_to(widths, (x.ndim, 2)).tolist()):
        if any(sides):
            before, after = (
                np.broadcast_to(fills[axis, side], (*x.shape[:axis], width, *x.shape[axis + 1 :]))
                for side, width in enumerate(sides)
            )
            x = np.concatenate([before, x, after], axis)
    return x
