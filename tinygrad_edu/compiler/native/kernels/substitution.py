"""The triangular solve. NumPy has none, so each call back to it pays for a general solve."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from ...ir.graph import Shape
from ..llvm.builder import Function, Int
from ..llvm.vectors import DType, Pointer, Variable
from .kernel import Kernel

ROWS = 4  # found together, so that each earlier row of X is loaded once for all of them


@dataclass(frozen=True)
class Substitution(Kernel):
    """X[i] = (B[i] − Σ A[i, j] X[j]) / A[i, i], over the rows j found before, `lanes` columns at a time."""

    shape: Shape  # of X
    strides: tuple[Shape, ...]  # of A, B and X
    lower: bool  # if not, the rows are found from the last to the first
    dtype: DType
    lanes: int
    parts: int
    is_tiny = False

    def __str__(self) -> str:
        return f"substitution {list(self.shape)}, {self.lanes} lanes"

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        *batch, n, columns = self.shape

        def matrix(number: Int) -> None:
            starts = [Pointer(f, address, self.dtype) for address in addresses]
            for axis, length in enumerate(batch):
                position = number // math.prod(batch[axis + 1 :]) % length
                starts = [start + position * strides[axis] for start, strides in zip(starts, self.strides)]

            def strip(column: Int, lanes: int) -> None:
                f.tiles(n, ROWS, lambda first, count: self._rows(f, starts, first, count, column, lanes))

            f.tiles(columns, self.lanes, strip, part, self.parts)

        f.loop(0, math.prod(batch), matrix)

    def _rows(
        self, f: Function, starts: list[Pointer], first: Int, count: int, column: Int, lanes: int
    ) -> None:
        a, b, x = range(3)

        def nth(i: Int) -> Int:
            return i if self.lower else i * -1 + (self.shape[-2] - 1)

        def at(operand: int, i: Int, j: Int) -> Any:
            return starts[operand] + (nth(i) * self.strides[operand][-2] + j * self.strides[operand][-1])

        rests = [Variable(at(b, first + r, column).load(lanes, self.strides[b][-1])) for r in range(count)]

        def take_out(j: Int, rows: range) -> None:
            found = -at(x, j, column).load(lanes, self.strides[x][-1])
            for r in rows:
                rests[r].set(found.times_plus(at(a, first + r, nth(j)).load(lanes, 0), rests[r].get()))

        f.loop(0, first, lambda j: take_out(j, range(count)))
        for r in range(count):
            row = rests[r].get() / at(a, first + r, nth(first + r)).load(lanes, 0)
            at(x, first + r, column).store(row, self.strides[x][-1])
            take_out(first + r, range(r + 1, count))
