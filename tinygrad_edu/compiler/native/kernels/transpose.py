"""Copying between two layouts whose innermost axes differ, a square of registers at a time."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ...ir.graph import Shape
from ..llvm.builder import Function, Int
from ..llvm.machine import Target
from ..llvm.vectors import DType, Pointer, Vector
from .kernel import HANDOVER, Kernel, Way
from .loop import Loop


def transposed(lines: list[Vector]) -> list[Vector]:
    """Transpose a square by swapping its off-diagonal blocks, of size 1, then 2, then 4."""
    n, lines, size = len(lines), list(lines), 1
    while size < n:
        low = [n + lane - size if lane & size else lane for lane in range(n)]
        high = [n + lane if lane & size else lane + size for lane in range(n)]
        for i in (i for i in range(n) if not i & size):
            lines[i], lines[i + size] = (
                lines[i].shuffle(low, lines[i + size]),
                lines[i].shuffle(high, lines[i + size]),
            )
        size *= 2
    return lines


@dataclass(frozen=True)
class Transpose(Kernel):
    """The source runs contiguously along the last axis but one, and the copy along the last."""

    shape: Shape
    source: Shape  # strides
    copy: Shape
    dtype: DType
    lanes: int
    parts: int = 1
    cut: int = 0  # the axis that the parts share out
    is_tiny = False

    def __str__(self) -> str:
        return f"transpose {list(self.shape)}"

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        def nest(axis: int, source: Pointer, copy: Pointer, sizes: Shape) -> None:
            if axis == len(self.shape):
                return square(source, copy, *sizes[-2:])
            return f.tiles(
                self.shape[axis],
                self.lanes if axis >= len(self.shape) - 2 else 1,
                lambda i, n: nest(
                    axis + 1, source + i * self.source[axis], copy + i * self.copy[axis], (*sizes, n)
                ),
                *((part, self.parts) if axis == self.cut else ()),
            )

        def square(source: Pointer, copy: Pointer, rows: int, columns: int) -> None:
            lines = [(source + j * self.source[-1]).load(rows).padded(self.lanes) for j in range(columns)]
            for i, line in enumerate(transposed(lines + lines[:1] * (self.lanes - columns))[:rows]):
                (copy + i * self.copy[-2]).store(line.shuffle(range(columns)))

        nest(0, Pointer(f, addresses[0], self.dtype), Pointer(f, addresses[1], self.dtype), ())


def instead_of(loop: Loop, dtype: DType, target: Target) -> tuple[Way[Transpose], ...]:
    """The ways to transpose in place of this copying loop, if it would move one element at a time."""
    (source, copy), lanes = loop.strides, min(8, target.lanes(dtype))
    if 1 not in source or 1 not in copy or source.index(1) == copy.index(1):
        return ()
    last = [source.index(1), copy.index(1)]
    if min(loop.shape[axis] for axis in last) < lanes:
        return ()
    order = [axis for axis in range(len(source)) if axis not in last] + last
    shape, source, copy = (tuple(numbers[axis] for axis in order) for numbers in (loop.shape, source, copy))
    whole, cycles = Transpose(shape, source, copy, dtype, lanes), math.prod(shape) * 2.5 / lanes
    ways = [Way(whole, cycles)]
    for axis, n in enumerate(shape):
        if (parts := target.parts(0, n // lanes if axis >= len(shape) - 2 else n)) > 1:
            periods = (n * abs(source[axis]), n * abs(copy[axis]))
            ways.append(Way(replace(whole, parts=parts, cut=axis), HANDOVER + cycles / parts, periods))
    return tuple(ways)
