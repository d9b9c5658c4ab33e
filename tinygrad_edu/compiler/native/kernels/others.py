"""Kernels that move rows by index, check a condition, or call back into Python."""

from __future__ import annotations

from dataclasses import dataclass

from ...ir.graph import Shape
from ..llvm.builder import Function, Int
from ..llvm.vectors import INT64, DType, Pointer
from .kernel import Kernel


class Serial(Kernel):
    parts, is_tiny = 1, False


@dataclass(frozen=True)
class Rows(Serial):
    """batch[i] = table[index[i]], or when `adds`: table[index[i]] += batch[i]."""

    shape: Shape  # of the table
    count: int
    table: Shape  # strides
    index: int
    batch: Shape
    dtype: DType
    lanes: int
    adds: bool

    @property
    def written(self) -> tuple[int]:
        return (0 if self.adds else 2,)

    def __str__(self) -> str:
        return f"{'add' if self.adds else 'take'} {self.count} rows of {list(self.shape)}"

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        table, index, batch = (
            Pointer(f, *operand) for operand in zip(addresses, (self.dtype, INT64, self.dtype))
        )

        def move(i: Int) -> None:
            # A check has already refused bad indices. Clamping keeps memory safe even if they changed since.
            row = f.least(
                f.index(f"load i64, ptr {(index + i * self.index).name}, align 1"), self.shape[0] - 1
            )

            def piece(j: Int, n: int) -> None:
                there = table + (row * self.table[0] + j * self.table[1])
                here = batch + (i * self.batch[0] + j * self.batch[1])
                if self.adds:
                    there.store(there.load(n, self.table[1]) + here.load(n, self.batch[1]), self.table[1])
                else:
                    here.store(there.load(n, self.table[1]), self.batch[1])

            f.tiles(self.shape[1], self.lanes, piece)

        f.loop(0, self.count, move)


@dataclass(frozen=True)
class Check(Serial):
    """Fails unless one boolean is true."""

    is_tiny = can_fail = True
    written = ()

    def __str__(self) -> str:
        return "check"

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        with f.when("eq", f.value(f"load i8, ptr {addresses[0]}"), 0, "i8"):
            f.leave("i32 1")


@dataclass(frozen=True)
class Callback(Serial):
    """Has Python run an op's NumPy forward. Its operands: the callback, the op's number, and the arrays."""

    name: str
    can_fail = True

    def __str__(self) -> str:
        return f"NumPy: {self.name}"

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        f.leave("i32 " + f.value(f"call i32 {addresses[0]}(ptr %addresses)"))


@dataclass(frozen=True, eq=False)
class Instructions(Serial):
    """Calls that are already written down for the interpreter in `emit`."""

    words: list[int]
    count: int

    def __str__(self) -> str:
        return f"interpret {self.count} scalar ops"
