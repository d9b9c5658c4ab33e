"""C = A B, a tile of C at a time, with the tile's sums held in registers.

There are two ways to fill the lanes: `OuterProduct` and `DotProduct`. Which is faster depends on the shapes
and on how the operands lie in memory. Here are the loops round a tile, which they share.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...ir.graph import Shape
from ..llvm.builder import Function, Int
from ..llvm.vectors import DType, Pointer, Variable, Vector
from .kernel import Kernel
from .problem import Strides, is_folded, offset

Share = tuple[Int, int]  # which part, of how many
Panel = Callable[[Int, Int], Pointer]  # where an element of a panel of B lies, by row and column
Sums = dict[tuple[int, int], Vector]  # of one tile, by row and first column


def starts_of(matrix: Pointer, stride: Any, start: Int, count: int) -> list[Pointer]:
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


class Operands(NamedTuple):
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
            operands = Operands(a, b, more, c + own)

            def block(number: Int) -> None:
                rows = (shares["m"][0] * self.blocks + number, shares["m"][1] * self.blocks)
                each("k", turns, lambda t, n: self._stretch(operands, t, before + n, rows, shares["n"]))

            f.loop(0, self.blocks, block)

        def group(number: Int, _: Int) -> None:
            each("together", self.together, lambda i, before: matrix(number * self.together + i, before))

        each("batch", groups, group)

    def _stretch(self, x: Operands, turn: Int, earlier: Int, rows: Share, columns: Share) -> None:
        """Add stretch number `turn` of the sum over k to a share of C, one panel of columns at a time."""
        f, k = x.a.function, turn * self.depth
        depth = self.depth if self.k % self.depth == 0 else f.least(self.depth, k * -1 + self.k)

        def panel(j: Int, width: int) -> None:
            right = self.prepare(f, x, k, j, width, depth)

            def tile(i: Int, height: int) -> None:
                left = starts_of(x.a + k * self.a[-1], self.a[-2], i, height)
                out = starts_of(x.c + j * self.c[-1], self.c[-2], i, height)
                for row in out if self._jumps(self.m, self.c) else ():
                    (row + 2 * self.columns).prefetch(width)
                sums = self.tile(f, left, right, width, depth)
                if self.bias:
                    down, across = self.bias
                    bias = starts_of(x.more[-1] + j * across, down, i, height)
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

    def prepare(self, f: Function, x: Operands, k: Int, j: Int, columns: int, depth: Int) -> Panel:
        """Where the tiles find the panel of B that starts at row `k` and column `j`."""
        raise NotImplementedError

    def tile(self, f: Function, a: list[Pointer], b: Panel, columns: int, depth: Int) -> Sums:
        """The product of some rows of A and a panel of B."""
        raise NotImplementedError
