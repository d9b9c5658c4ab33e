"""The product whose lanes lie along the summed axis, and are added up at the end."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from itertools import product

from ..llvm.builder import Function, Int
from ..llvm.vectors import Pointer, Variable, constant
from .matmul import Matmul, Operands, Panel, Sums, starts_of


@dataclass(frozen=True)
class DotProduct(Matmul):
    """Both operands must run contiguously along k."""

    def prepare(self, f: Function, x: Operands, k: Int, j: Int, columns: int, depth: Int) -> Panel:
        starts = starts_of(x.b + k * self.b[-2], self.b[-1], j, columns)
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
