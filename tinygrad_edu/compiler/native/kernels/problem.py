"""A matrix product to be done: its sizes, and how its three matrices lie in memory.

One of the three may be *folded*: each of its two axes stands for several axes of an array, as when sliding
windows (channels, 3, 3, height, width) are seen as a matrix (channels · 3 · 3, height · width).
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from ...ir.graph import Shape
from ..llvm.builder import Int
from ..llvm.vectors import DType
from ..memory import packed_strides

Axes = tuple[tuple[int, int], ...]  # lengths and strides, from outermost to innermost
Strides = tuple[Any, ...]  # each is an `int`, or `Axes` for an axis that is folded
A, B, C = range(3)
AXES_OF = ("mk", "kn", "mn")


class Folds(NamedTuple):
    matrix: int  # A, B or C
    batch: Shape  # strides
    rows: Axes
    columns: Axes


class Problem(NamedTuple):
    batch: Shape
    m: int
    n: int
    k: int
    a: Strides
    b: Strides
    c: Strides
    dtype: DType
    together: int = 1  # so many neighbours in the batch write to the same elements of C, and add up there
    adds: bool = False  # to what C holds already

    def transposed(self) -> Problem:
        return self._replace(m=self.n, n=self.m, a=swapped(self.b), b=swapped(self.a), c=swapped(self.c))

    def along_k(self, strides: Strides, length: int) -> Shape:
        """The strides of a (..., length, k) operand after copying, which keeps a broadcast batch small."""
        return packed_strides((*(n if s else 1 for n, s in zip(self.batch, strides)), length, self.k))


def swapped(strides: Strides) -> Strides:
    """With the last two axes exchanged."""
    return (*strides[:-2], strides[-1], strides[-2])


def is_folded(stride: Any) -> bool:
    return isinstance(stride, tuple)


def offset(i: Int, stride: Any) -> Int:
    """How far element `i` of an axis lies from its first."""
    if not is_folded(stride):
        return i * stride
    total = 0
    for length, step in stride[:0:-1]:
        total, i = total + i % length * step, i // length
    return total + i * stride[0][1]


def reach(axes: Axes) -> int:
    return sum((length - 1) * abs(stride) for length, stride in axes)


def with_folds(p: Problem, folds: Folds, threads: int) -> Problem | None:
    """`p` with one matrix folded, or `None` if there is no kernel for that.

    Vectors need contiguous runs, so the axis that has them keeps only a run, and the rest joins the batch.
    """
    axes = dict(zip(AXES_OF[folds.matrix], (folds.rows, folds.columns)))
    along = next((name for name in axes if axes[name] and axes[name][-1][1] == 1), None)
    if along is None:
        return None
    (across,) = axes.keys() - {along}
    if folds.matrix == C:
        # Threads may only share out what does not overlap: the batch, and stretches of the outermost axis.
        outermost = (*zip(p.batch, folds.batch), *axes[across][:1])
        rest = (*axes[across][1:], *axes[along])
        if not all(n == 1 or s > reach((*outermost[i + 1 :], *rest)) for i, (n, s) in enumerate(outermost)):
            return None
    strides: dict[str, Any] = {"abc"[folds.matrix]: (*folds.batch, *map(_plain, axes.values()))}
    p = p._replace(**strides, adds=folds.matrix == C)
    if p.adds and axes[across]:
        length = axes[across][0][0]
        p = _into_batch(
            p, across, next(n for n in range(min(threads, length), length + 1) if length % n == 0)
        )
    for length, _ in axes[along][:-1]:
        p = _into_batch(p, along, length)
    runs = math.prod(length for length, _ in axes[along][:-1])
    return p._replace(together=runs if p.adds or along == "k" else 1)


def _plain(axes: Axes) -> Any:
    """As a stride: a number, unless the axis is really folded."""
    axes = tuple(axis for axis in axes if axis[0] > 1)
    return axes if len(axes) > 1 else axes[0][1] if axes else 0


def _into_batch(p: Problem, name: str, count: int) -> Problem:
    """Cut axis m, n or k into `count` equal stretches, which become the last axis of the batch."""
    size = getattr(p, name) // count
    changes: dict[str, Any] = {name: size}
    for matrix, names in zip("abc", AXES_OF):
        *batch, down, across = getattr(p, matrix)
        own = dict(zip(names, (down, across)))
        step = offset(size, own.get(name, 0))
        if is_folded(own.get(name)):
            (length, stride), *inner = own[name]
            own[name] = _plain(((length // count, stride), *inner))
        changes[matrix] = (*batch, step, *own.values())
    return p._replace(batch=(*p.batch, count), **changes)
