"""C = A B, a tile of C at a time, with the tile's sums held in registers.

There are two ways to fill the lanes. `OuterProduct` spreads them along a row of C, and adds one
element of A times a row of B at each step. `DotProduct` spreads them along the summed axis, and adds the
lanes up at the end. Which is faster depends on the shapes and on how the operands lie in memory.
"""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from itertools import product

from ...ir.graph import Shape
from ..llvm.builder import Function, Int
from ..llvm.vectors import DType, Pointer, Variable, Vector, constant
from .kernel import Kernel
from .transpose import transposed

Share = tuple[Int, int]  # which part, of how many


@dataclass(frozen=True)
class Matmul(Kernel):
    """(..., m, k) @ (..., k, n). The loops run over: batch, blocks of rows, stretches of k, columns, rows."""

    batch: Shape
    m: int
    n: int
    k: int
    a: Shape  # strides
    b: Shape
    c: Shape
    dtype: DType
    lanes: int
    rows: int  # of a tile
    columns: int
    depth: int  # of a stretch of k, chosen so that what is reused stays in the cache
    blocks: int
    split: str  # what the threads share out: "batch", "m" or "n"
    parts: int
    is_tiny: bool

    def __str__(self) -> str:
        sizes = f"{[*self.batch, self.m, self.k]} @ {[*self.batch, self.k, self.n]}"
        return f"{type(self).__name__} {sizes}, tiles of {self.rows} × {self.columns}"

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        shares: dict[str, Share] = {"batch": (0, 1), "m": (0, 1), "n": (0, 1), self.split: (part, self.parts)}

        def matrix(item: Int, _: int) -> None:
            a, b, c = (Pointer(f, address, self.dtype) for address in addresses)
            for axis in reversed(range(len(self.batch))):
                i, item = item % self.batch[axis], item // self.batch[axis]
                a, b, c = a + i * self.a[axis], b + i * self.b[axis], c + i * self.c[axis]

            def block(number: Int) -> None:
                rows = (shares["m"][0] * self.blocks + number, shares["m"][1] * self.blocks)
                f.loop(0, -(-self.k // self.depth), lambda t: self._stretch(f, a, b, c, t, rows, shares["n"]))

            f.loop(0, self.blocks, block)

        f.tiles(math.prod(self.batch), 1, matrix, *shares["batch"])

    def _stretch(
        self, f: Function, a: Pointer, b: Pointer, c: Pointer, turn: Int, rows: Share, columns: Share
    ) -> None:
        """Add stretch number `turn` of the sum over k to a share of C, one panel of columns at a time."""
        k = turn * self.depth
        depth = self.depth if self.k % self.depth == 0 else f.least(self.depth, k * -1 + self.k)

        def panel(j: Int, width: int) -> None:
            right, strides = self.prepare(f, b + (k * self.b[-2] + j * self.b[-1]), width, depth)

            def tile(i: Int, height: int) -> None:
                left = a + (i * self.a[-2] + k * self.a[-1])
                out = c + (i * self.c[-2] + j * self.c[-1])
                for row in range(height if self._jumps(self.m, self.c) else 0):
                    (out + (row * self.c[-2] + 2 * self.columns)).prefetch(width)
                self._store(f, self.tile(f, left, right, strides, height, width, depth), out, turn)

            f.tiles(self.m, self.rows, tile, *rows)

        f.tiles(self.n, self.columns, panel, *columns)

    def _jumps(self, rows: int, strides: Shape) -> bool:
        """Whether a panel is too many short pieces of a large matrix for the processor to fetch ahead."""
        return rows > 8 and strides[-1] == 1 and self.n > 4 * self.columns and rows * self.n > 32768

    def _store(self, f: Function, sums: dict[tuple[int, int], Vector], c: Pointer, turn: Int) -> None:
        places = {(i, j): c + (i * self.c[-2] + j * self.c[-1]) for i, j in sums}
        if self.depth < self.k:
            totals = {at: Variable(x) for at, x in sums.items()}
            with f.when("ne", turn, 0):
                for at, x in sums.items():
                    totals[at].set(x + places[at].load(x.lanes, self.c[-1]))
            sums = {at: total.get() for at, total in totals.items()}
        for at, x in sums.items():
            places[at].store(x, self.c[-1])

    def prepare(self, f: Function, b: Pointer, columns: int, depth: Int) -> tuple[Pointer, Shape]:
        """Where the tiles find this panel of B, and its strides."""
        return b, self.b[-2:]

    def tile(
        self, f: Function, a: Pointer, b: Pointer, strides: Shape, rows: int, columns: int, depth: Int
    ) -> dict[tuple[int, int], Vector]:
        """The sums of one tile, by row and first column."""
        raise NotImplementedError


@dataclass(frozen=True)
class OuterProduct(Matmul):
    packs: bool  # copy each panel of B into a tight buffer first

    def _vectors(self, columns: int) -> dict[int, int]:
        return {j: min(self.lanes, columns - j) for j in range(0, columns, self.lanes)}

    def prepare(self, f: Function, b: Pointer, columns: int, depth: Int) -> tuple[Pointer, Shape]:
        if not self.packs:
            return b, self.b[-2:]
        (down, across), lanes = self.b[-2:], self.lanes
        width = columns + -columns % lanes
        packed = Pointer(f, f.stack(f"[{self.depth * width * self.dtype.itemsize} x i8]"), self.dtype)

        def copy_row(k: Int) -> None:
            if self._jumps(self.k, self.b):
                (b + (k * down + 2 * self.columns)).prefetch(columns)
            for j, n in self._vectors(columns).items():
                (packed + (k * width + j)).store((b + (k * down + j * across)).load(n, across).padded(lanes))

        def transpose_square(k: Int, j: Int, n: int) -> None:
            lines = [(b + (k + (j + min(i, n - 1)) * across)).load(lanes) for i in range(lanes)]
            for i, line in enumerate(transposed(lines)):
                (packed + ((k + i) * width + j)).store(line)

        squares = depth // lanes if down == 1 and across > 4 and columns > 2 else 0
        f.loop(0, squares, lambda s: f.tiles(columns, lanes, lambda j, n: transpose_square(s * lanes, j, n)))
        if not (squares and self.k % lanes == self.depth % lanes == 0):
            f.loop(squares * lanes, depth, copy_row)
        return packed, (width, 1)

    def tile(
        self, f: Function, a: Pointer, b: Pointer, strides: Shape, rows: int, columns: int, depth: Int
    ) -> dict[tuple[int, int], Vector]:
        real = self._vectors(columns)
        vectors = dict.fromkeys(real, self.lanes) if self.packs else real
        sums = {
            (i, j): Variable(constant(f, -0.0, self.dtype, n))
            for i in range(rows)
            for j, n in vectors.items()
        }

        def step(k: Int) -> None:
            left, right = a + k * self.a[-1], b + k * strides[0]
            row = {j: (right + j * strides[1]).load(n, strides[1]) for j, n in vectors.items()}
            for i in range(rows):
                element = (left + i * self.a[-2]).load(1)
                for j, x in row.items():
                    sums[i, j].set(element.shuffle([0] * x.lanes).times_plus(x, sums[i, j].get()))

        f.loop(0, depth, step)
        return {(i, j): total.get().shuffle(range(real[j])) for (i, j), total in sums.items()}


@dataclass(frozen=True)
class DotProduct(Matmul):
    """Both operands must run contiguously along k."""

    def tile(
        self, f: Function, a: Pointer, b: Pointer, strides: Shape, rows: int, columns: int, depth: Int
    ) -> dict[tuple[int, int], Vector]:
        lanes = self.lanes
        sums = {
            at: Variable(constant(f, 0, self.dtype, lanes)) for at in product(range(rows), range(columns))
        }

        def step(k: Int, n: int) -> None:
            left = [(a + k + i * self.a[-2]).load(n).padded(lanes) for i in range(rows)]
            right = [(b + k + j * strides[1]).load(n).padded(lanes) for j in range(columns)]
            for i, j in sorted(sums, key=lambda at: at[rows < columns]):  # hold the shorter side in registers
                sums[i, j].set(left[i].times_plus(right[j], sums[i, j].get()))

        whole = depth // lanes
        f.loop(0, whole, lambda turn: step(turn * lanes, lanes))
        if self.k % lanes:
            with f.when("ne", depth % lanes, 0):
                step(whole * lanes, self.k % lanes)
        return {at: total.get().fold(operator.add, 0) for at, total in sums.items()}
