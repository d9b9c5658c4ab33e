"""Ops that are recorded as smaller ones. Each function redoes its op on stand-ins, or returns `None`."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine import Array, Op
from ...engine.guesses import WrongGuessError
from ...engine.ops import elementwise, indexing, linalg, reductions, shapes
from ...engine.ops.shortcuts import LONG_SUM
from .graph import check, has_flags, put, take


def _require(x: Array, ok: Array, *evidence: Array, error: Any) -> Array:
    _check_all(ok, is_guess=error is WrongGuessError)
    return x


def _check_all(ok: Array, is_guess: bool = False) -> None:
    if ok.size:
        check((ok if ok.dtype == bool else ok != 0).min(), is_guess=is_guess)


def _matmul(a: Array, b: Array) -> Array | None:
    """Vectors become matrices, and a batch that meets one matrix becomes more rows."""
    if b.ndim == 1:
        return (a @ b[:, None])[..., 0]
    if a.ndim == 1:
        return (a[None] @ b)[..., 0, :]
    if a.shape[-1] == 1:
        return a * b
    if a.ndim > 2 and b.ndim == 2:
        return (a.reshape(-1, a.shape[-1]) @ b).reshape(*a.shape[:-1], b.shape[1])
    return None


def _solve_triangular(a: Array, b: Array, lower: bool) -> None:
    """The op stays whole. Its kernel cannot raise, so a zero on the diagonal is looked for first."""
    _check_all((a != 0) | ~np.eye(a.shape[-1], dtype=bool))


def _first_position(extreme: Callable[..., Array]) -> Callable[..., Array]:
    def expand(x: Array, axis: int | None, keepdims: bool) -> Array:
        if axis is None or not x.ndim:
            return expand(x.reshape(-1), 0, False).reshape((1,) * x.ndim * keepdims)
        n = x.shape[axis]
        positions = np.arange(n).reshape(n, *[1] * (x.ndim - 1 - axis % x.ndim))
        found = (x == extreme(x, axis, keepdims=True)) | (x != x)
        candidates: Array = np.where(found, positions, n)
        return candidates.min(axis, keepdims=keepdims)

    return expand


class _Lookup:
    """An index with integer arrays, seen as: slice, bring the indexed axes to the front, take rows."""

    def __init__(self, shape: tuple[int, ...], key: indexing.Key, arrays: tuple[Array, ...]) -> None:
        picks = [i for i, part in enumerate(key) if part is indexing.ARRAY or isinstance(part, int)]
        self.slices = tuple(slice(None) if i in picks else part for i, part in enumerate(key))
        self.sliced = np.broadcast_to(0, shape)[self.slices].shape
        gap = next((i for i, part in enumerate(key) if part is ...), len(key))
        axes = [i + (len(self.sliced) - len(key)) * (i > gap) for i in picks]
        others = [axis for axis in range(len(self.sliced)) if axis not in axes]
        self.order = axes + others
        self.rest = tuple(self.sliced[axis] for axis in others)
        self.table = (math.prod(self.sliced[axis] for axis in axes), math.prod(self.rest))

        rows: Any = 0
        for axis, i in zip(axes, picks):
            n, index = self.sliced[axis], indexing.filled(key, arrays)[i]
            if isinstance(index, int):
                rows = rows * n + index % n
            else:
                index = index.astype(np.int64)
                _check_all((index >= -n) & (index < n))
                rows = rows * n + np.where(index < 0, index + n, index)
        self.rows = rows
        # NumPy leaves the new axes where the indices stood if those stood together, else puts them first.
        at, k = axes[0] * (picks[-1] - picks[0] < len(picks)), rows.ndim
        self.placed = [*range(k, k + at), *range(k), *range(k + at, k + len(others))]


def _by_integers(key: indexing.Key, arrays: tuple[Array, ...]) -> bool:
    return bool(arrays) and not has_flags(key) and all(array.dtype.kind in "iu" for array in arrays)


def _index(x: Array, *arrays: Array, key: indexing.Key) -> Array | None:
    if not _by_integers(key, arrays):
        return None
    it = _Lookup(x.shape, key, arrays)
    taken = take(x[it.slices].transpose(it.order).reshape(it.table), it.rows.reshape(-1))
    return taken.reshape(*it.rows.shape, *it.rest).transpose(it.placed)


def _scatter(x: Array, *arrays: Array, key: indexing.Key, shape: tuple[int, ...]) -> Array | None:
    if not _by_integers(key, arrays):
        return None
    if x.dtype == np.float32 and x.size > LONG_SUM * math.prod(shape):  # long sums would drift
        return indexing.scatter(x.astype(np.float64), *arrays, key=key, shape=shape).astype(np.float32)
    it = _Lookup(shape, key, arrays)
    if x.ndim != len(it.placed) or x.size != it.rows.size * it.table[1]:
        return None
    rows = x.transpose(np.argsort(it.placed).tolist()).reshape(it.rows.size, it.table[1])
    table = put(rows, it.rows.reshape(-1), shape=it.table).reshape([it.sliced[axis] for axis in it.order])
    return indexing.scatter(table.transpose(np.argsort(it.order).tolist()), key=it.slices, shape=shape)


def _stack(*parts: Array, axis: int) -> Array:
    return np.concatenate([part[(slice(None),) * axis + (None,)] for part in parts], axis)


EXPANSIONS: dict[Op, Callable[..., Array | None]] = {
    elementwise.detach: lambda x: x,
    elementwise.earlier: lambda x, then: then,
    elementwise.require: _require,
    linalg.matmul: _matmul,
    linalg.solve_triangular: _solve_triangular,
    reductions.argmax: _first_position(np.max),
    reductions.argmin: _first_position(np.min),
    indexing.index: _index,
    indexing.scatter: _scatter,
    shapes.stack: _stack,
}
