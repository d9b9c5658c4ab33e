"""The product whose lanes lie along a row of C. Each step adds one element of A times a row of B."""

from __future__ import annotations

from dataclasses import dataclass

from ..llvm.builder import Function, Int
from ..llvm.vectors import Pointer, Variable, constant
from .matmul import Matmul, Operands, Panel, Sums
from .problem import is_folded, offset
from .transpose import transposed


@dataclass(frozen=True)
class OuterProduct(Matmul):
    packs: bool  # copy each panel of B into a tight buffer first
    streams: bool  # read B where it lies, far from the cache, and ask for it two panels ahead
    keeps: bool  # in the body of a loop whose turns all have the same B: pack it in the first turn only

    def __str__(self) -> str:
        return super().__str__() + ", packed once" * self.keeps

    def _vectors(self, columns: int) -> dict[int, int]:
        """Where each vector of a row starts, and its lanes. If it can, the last steps back to be whole."""
        last = columns - self.lanes if self._overlaps(columns) else columns
        return {min(j, last): min(self.lanes, columns - min(j, last)) for j in range(0, columns, self.lanes)}

    def _overlaps(self, columns: int) -> bool:
        return columns >= self.lanes and not self.adds

    def prepare(self, f: Function, x: Operands, k: Int, j: Int, columns: int, depth: Int) -> Panel:
        down, across = self.b[-2:]
        b, first = (x.b + j * across, k) if is_folded(down) else (x.b + (j * across + k * down), 0)

        def in_place(row: Int, column: Int) -> Pointer:
            there: Pointer = b + (offset(first + row, down) + column * across)
            return there

        if not self.packs:
            return in_place
        width = columns + -columns % self.lanes
        if self.keeps:
            turn, packed = x.more[0], x.more[1] + (j * self.k + k * width)
            with f.when("eq", turn.name, "null", "ptr"):
                self._pack(f, in_place, packed, columns, depth)
        else:
            packed = Pointer(f, f.stack(f"[{self.depth * width * self.dtype.itemsize} x i8]"), self.dtype)
            self._pack(f, in_place, packed, columns, depth)
        return lambda row, column: packed + (row * width + column + -column % self.lanes)

    def _pack(self, f: Function, b: Panel, packed: Pointer, columns: int, depth: Int) -> None:
        (down, across), lanes = self.b[-2:], self.lanes
        width = columns + -columns % lanes

        def copy_row(k: Int) -> None:
            row = b(k, 0)
            if self._jumps(self.k, self.b):
                (row + 2 * self.columns).prefetch(columns)
            for j, n in self._vectors(columns).items():
                vector = (row + j * across).load(n, across).padded(lanes)
                (packed + (k * width + j + -j % lanes)).store(vector)

        def transpose_square(k: Int, j: Int, n: int) -> None:
            k, first = f.least(k, depth - lanes), f.least(j, columns - n)  # the last ones step back
            lines = [b(k, first + min(i, n - 1)).load(lanes) for i in range(lanes)]
            for i, line in enumerate(transposed(lines)):
                (packed + ((k + i) * width + j)).store(line)

        def transpose_strip(j: Int, n: int) -> None:
            f.loop(0, (depth + (lanes - 1)) // lanes, lambda square: transpose_square(square * lanes, j, n))

        shortest = self.k % self.depth or self.depth
        if down == 1 and across > 4 and columns > 2 and shortest >= lanes:
            f.tiles(width if self._overlaps(columns) else columns, lanes, transpose_strip)
        else:
            f.loop(0, depth, copy_row)

    def tile(self, f: Function, a: list[Pointer], b: Panel, columns: int, depth: Int) -> Sums:
        real, across = self._vectors(columns), 1 if self.packs else self.b[-1]
        vectors = dict.fromkeys(real, self.lanes) if self.packs else real
        zeros = {j: constant(f, -0.0, self.dtype, n) for j, n in vectors.items()}
        sums = {(i, j): Variable(zeros[j]) for i in range(len(a)) for j in vectors}

        def step(k: Int) -> None:
            along = k * self.a[-1]
            if self.streams:
                b(k, 2 * self.columns).prefetch(columns)
            if self.a[-2] == 1 and self.a[-1] > 16 and self.m * self.k > 2**17:
                (a[0] + (along + 24)).prefetch(1)  # later tiles read the next line of each column of A
            row = {j: b(k, j).load(n, across) for j, n in vectors.items()}
            for i, left in enumerate(a):
                element = (left + along).load(1)
                for j, x in row.items():
                    sums[i, j].set(element.shuffle([0] * x.lanes).times_plus(x, sums[i, j].get()))

        # Short runs of many rows are too much for the processor to fetch ahead.
        for left in a if self.together > 1 and is_folded(self.a[-2]) and self.k <= 64 else ():
            (left + 2 * self.a[-3]).prefetch(self.k)
        f.loop(0, depth, step)
        return {(i, j): total.get().shuffle(range(real[j])) for (i, j), total in sums.items()}
