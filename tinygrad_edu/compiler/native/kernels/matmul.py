"""C = A B, a tile of C at a time, with the tile's sums held in registers.

There are two ways to fill the lanes. `OuterProduct` spreads them along a row of C, and adds one
element of A times a row of B at each step. `DotProduct` spreads them along the summed axis, and adds the
lanes up at the end. Which is faster depends on the shapes and on how the operands lie in memory.
"""

from __future__ import annotations

import math
import operator
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import product
from typing import Any, NamedTuple

from ...ir.graph import Shape
from ..llvm.builder import Function, Int
from ..llvm.vectors import DType, Pointer, Variable, Vector, constant
from .kernel import Kernel
from .problem import Strides, is_folded, offset
from .transpose import transposed

Share = tuple[Int, int]  # which part, of how many
Panel = Callable[[Int, Int], Pointer]  # where an element of a panel of B lies, by row and column
Sums = dict[tuple[int, int], Vector]  # of one tile, by row and first column


def _lines(matrix: Pointer, stride: Any, start: Int, count: int) -> list[Pointer]:
    """Where `count` neighbouring rows or columns begin."""
    if is_folded(stride):
        return [matrix + offset(start + i, stride) for i in range(count)]
    first = matrix + start * stride
    return [first + i * stride for i in range(count)]


def _plus(sums: Sums, rows: list[Pointer], stride: int, relation: str, number: Int) -> Sums:
    """`sums`, plus what lies in `rows` if `number` is ("eq") or is not ("ne") zero."""
    if relation == "ne" and number == 0:
        return sums
    totals = {at: Variable(x) for at, x in sums.items()}
    with rows[0].function.when(relation, number, 0):
        for (i, j), x in sums.items():
            totals[i, j].set(x + (rows[i] + j * stride).load(x.lanes, stride))
    return {at: total.get() for at, total in totals.items()}


class _Operands(NamedTuple):
    a: Pointer
    b: Pointer
    more: list[Pointer]  # the number of the turn and the panels, if it `keeps` them; then any bias
    c: Pointer


@dataclass(frozen=True)
class Matmul(Kernel):
    """(..., m, k) @ (..., k, n). The loops run over: batch, blocks of rows, stretches of k, columns, rows."""

    batch: Shape
    m: int
    n: int
    k: int
    a: Strides
    b: Strides
    c: Strides
    dtype: DType
    together: int  # these two as in `Problem`
    adds: bool
    lanes: int
    rows: int  # of a tile
    columns: int
    depth: int  # of a stretch of k, chosen so that what is reused stays in the cache
    is_tiny: bool
    blocks: int
    bias: Shape | None = field(default=None, kw_only=True)  # the strides of a vector to add to C
    cut: str = field(default="batch", kw_only=True)  # what the parts share out: "batch", "m", "n" or "k"
    parts: int = field(default=1, kw_only=True)

    def __str__(self) -> str:
        sizes = f"{[*self.batch, self.m, self.k]} @ {[*self.batch, self.k, self.n]}"
        return f"{type(self).__name__} {sizes}, tiles of {self.rows} × {self.columns}"

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        # The sum runs over the matrices that are `together`, or if there is only one, over its stretches.
        cut = "together" if self.cut == "k" and self.together > 1 else self.cut
        shares: dict[str, Share] = defaultdict(lambda: (0, 1))
        shares[cut] = (part if self.parts > 1 else 0, self.parts)
        groups, turns = math.prod(self.batch) // self.together, -(-self.k // self.depth)
        own = part * (groups * self.m * self.n) if self.cut == "k" else 0

        def each(name: str, count: int, body: Callable[[Int, Int], None]) -> None:
            """body(i, how many came before it), for this part's share of range(count)."""
            mine, parts = shares[name]
            start, stop = mine * count // parts, (mine + 1) * count // parts
            # Stretches go from last to first, to begin with what the kernel before has left in the cache.
            f.loop(0, stop - start, lambda n: body(n * -1 + stop - 1 if name == "k" else start + n, n))

        def matrix(item: Int, before: Int) -> None:
            a, b, *more, c = (Pointer(f, address, self.dtype) for address in addresses)
            for axis in reversed(range(len(self.batch))):
                i, item = item % self.batch[axis], item // self.batch[axis]
                a, b, c = a + i * self.a[axis], b + i * self.b[axis], c + i * self.c[axis]
            operands = _Operands(a, b, more, c + own)

            def block(number: Int) -> None:
                rows = (shares["m"][0] * self.blocks + number, shares["m"][1] * self.blocks)
                each("k", turns, lambda t, n: self._stretch(operands, t, before + n, rows, shares["n"]))

            f.loop(0, self.blocks, block)

        def group(number: Int, _: Int) -> None:
            each("together", self.together, lambda i, before: matrix(number * self.together + i, before))

        each("batch", groups, group)

    def _stretch(self, x: _Operands, turn: Int, earlier: Int, rows: Share, columns: Share) -> None:
        """Add stretch number `turn` of the sum over k to a share of C, one panel of columns at a time."""
        f, k = x.a.function, turn * self.depth
        depth = self.depth if self.k % self.depth == 0 else f.least(self.depth, k * -1 + self.k)

        def panel(j: Int, width: int) -> None:
            right = self.prepare(f, x, k, j, width, depth)

            def tile(i: Int, height: int) -> None:
                left = _lines(x.a + k * self.a[-1], self.a[-2], i, height)
                out = _lines(x.c + j * self.c[-1], self.c[-2], i, height)
                for row in out if self._jumps(self.m, self.c) else ():
                    (row + 2 * self.columns).prefetch(width)
                sums = self.tile(f, left, right, width, depth)
                if self.bias:
                    down, across = self.bias
                    bias = _lines(x.more[-1] + j * across, down, i, height)
                    sums = _plus(sums, bias, across, "eq", turn)
                self._store(sums, out, earlier)

            f.tiles(self.m, self.rows, tile, *rows)

        f.tiles(self.n, self.columns, panel, *columns)

    def _jumps(self, rows: int, strides: Strides) -> bool:
        """Whether a panel is too many short pieces of a large matrix for the processor to fetch ahead."""
        return rows > 8 and strides[-1] == 1 and self.n > 4 * self.columns and rows * self.n > 32768

    def _store(self, sums: Sums, rows: list[Pointer], earlier: Int) -> None:
        """Write the sums, or add them to `earlier` ones: one by one if it `adds`, since rows may overlap."""
        across = self.c[-1]
        for (i, j), x in (sums if self.adds else _plus(sums, rows, across, "ne", earlier)).items():
            place = rows[i] + j * across
            place.store(x + place.load(x.lanes, across) if self.adds else x, across)

    def prepare(self, f: Function, x: _Operands, k: Int, j: Int, columns: int, depth: Int) -> Panel:
        """Where the tiles find the panel of B that starts at row `k` and column `j`."""
        raise NotImplementedError

    def tile(self, f: Function, a: list[Pointer], b: Panel, columns: int, depth: Int) -> Sums:
        """The product of some rows of A and a panel of B."""
        raise NotImplementedError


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

    def prepare(self, f: Function, x: _Operands, k: Int, j: Int, columns: int, depth: Int) -> Panel:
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
                (packed + (k * width + j + -j % lanes)).store(
                    (row + j * across).load(n, across).padded(lanes)
                )

        def transpose_square(k: Int, j: Int, n: int) -> None:
            k, first = f.least(k, depth - lanes), f.least(j, columns - n)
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
                (a[0] + (along + 24)).prefetch(
                    1
                )  # A lies by columns, so later tiles read the next line of each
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


@dataclass(frozen=True)
class DotProduct(Matmul):
    """Both operands must run contiguously along k."""

    def prepare(self, f: Function, x: _Operands, k: Int, j: Int, columns: int, depth: Int) -> Panel:
        starts = _lines(x.b + k * self.b[-2], self.b[-1], j, columns)
        return lambda row, column: starts[column] + row

    def tile(self, f: Function, a: list[Pointer], b: Panel, columns: int, depth: Int) -> Sums:
        lanes, rows = self.lanes, len(a)
        sums = {
            at: Variable(constant(f, 0, self.dtype, lanes)) for at in product(range(rows), range(columns))
        }

        def step(k: Int, n: int) -> None:
            left = [(row + k).load(n).padded(lanes) for row in a]
            right = [b(k, j).load(n).padded(lanes) for j in range(columns)]
            for i, j in sorted(sums, key=lambda at: at[rows < columns]):  # hold the shorter side in registers
                sums[i, j].set(left[i].times_plus(right[j], sums[i, j].get()))

        whole = depth // lanes
        f.loop(0, whole, lambda turn: step(turn * lanes, lanes))
        if self.k % lanes:
            with f.when("ne", depth % lanes, 0):
                step(whole * lanes, self.k % lanes)
        return {at: total.get().fold(operator.add, 0) for at, total in sums.items()}
