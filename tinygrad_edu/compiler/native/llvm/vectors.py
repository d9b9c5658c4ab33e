"""Vectors and pointers in generated code. Python's operators on them write LLVM instructions."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from .builder import Function, Int

DType = np.dtype[Any]
BOOL, INT32, INT64, UINT8 = (np.dtype(kind) for kind in (bool, np.int32, np.int64, np.uint8))


def element_type(dtype: DType) -> str:
    """A boolean is one bit in a register, but a byte in memory."""
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else f"i{8 * dtype.itemsize}"


def width_for(lanes: int) -> int:
    """The least power of two that has room for `lanes`."""
    return 1 << (lanes - 1).bit_length()


def _pieces(lanes: int) -> list[range]:
    """range(lanes), cut into powers of two: 13 is 8 + 4 + 1."""
    sizes = [1 << bit for bit in reversed(range(lanes.bit_length())) if lanes >> bit & 1]
    return [range(end - size, end) for size, end in zip(sizes, accumulate(sizes))]


class Vector:
    """`lanes` numbers in registers.

    LLVM sees `width` of them, a power of two, and the spare ones hold anything. It accepts other widths too,
    but every release aborts the process on some of them, for some processor.
    """

    def __init__(self, function: Function, name: str, dtype: DType, lanes: int) -> None:
        self.function, self.name, self.dtype, self.lanes = function, name, dtype, lanes
        self.width = width_for(lanes)
        self.type = f"<{self.width} x {element_type(dtype)}>"

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def new(self, instruction: str, dtype: DType | None = None, lanes: int | None = None) -> Vector:
        return Vector(
            self.function, self.function.value(instruction), dtype or self.dtype, lanes or self.lanes
        )

    def like(self, other: Vector | float) -> Vector:
        return other if isinstance(other, Vector) else constant(self.function, other, self.dtype, self.lanes)

    def _with(self, floats: str, integers: str, other: Vector | float) -> Vector:
        return self.new(f"{floats if self.dtype.kind == 'f' else integers} {self}, {self.like(other).name}")

    def __add__(self, other: Vector | float) -> Vector:
        return self._with("fadd", "or" if self.dtype == BOOL else "add", other)

    def __sub__(self, other: Vector | float) -> Vector:
        return self._with("fsub", "sub", other)

    def __mul__(self, other: Vector | float) -> Vector:
        return self._with("fmul", "mul", other)

    def __truediv__(self, other: Vector | float) -> Vector:
        return self._with("fdiv", "", other)

    def __and__(self, other: Vector | float) -> Vector:
        return self._with("", "and", other)

    def __or__(self, other: Vector | float) -> Vector:
        return self._with("", "or", other)

    def __xor__(self, other: Vector | float) -> Vector:
        return self._with("", "xor", other)

    def __lshift__(self, other: Vector | float) -> Vector:
        return self._with("", "shl", other)

    def __rshift__(self, other: Vector | float) -> Vector:
        return self._with("", "ashr" if self.dtype.kind == "i" else "lshr", other)

    def __neg__(self) -> Vector:
        return self.new(f"fneg {self}") if self.dtype.kind == "f" else self.like(0) - self

    def compare(self, relation: str, other: Vector | float) -> Vector:
        """`relation` is lt, le, gt, ge, eq or ne. As in NumPy, only ne holds for NaN."""
        if self.dtype.kind == "f":
            test = f"fcmp {'u' if relation == 'ne' else 'o'}{relation}"
        else:
            test = (
                f"icmp {'' if relation in ('eq', 'ne') else 's' if self.dtype.kind == 'i' else 'u'}{relation}"
            )
        return self.new(f"{test} {self}, {self.like(other).name}", BOOL)

    def __lt__(self, other: Vector | float) -> Vector:
        return self.compare("lt", other)

    def __gt__(self, other: Vector | float) -> Vector:
        return self.compare("gt", other)

    def unless(self, condition: Vector, other: Vector | float) -> Vector:
        """This vector, but `other` in the lanes where `condition` holds."""
        return self.new(f"select {condition}, {self.like(other)}, {self}")

    def call(self, intrinsic: str, *others: Vector | float) -> Vector:
        kind = "f" if self.dtype.kind == "f" else "i"
        name = f"llvm.{intrinsic}.v{self.width}{kind}{8 * self.dtype.itemsize}"
        arguments = [str(self.like(x)) for x in (self, *others)]
        self.function.declarations.add(
            f"declare {self.type} @{name}({', '.join([self.type] * len(arguments))})"
        )
        return self.new(f"call {self.type} @{name}({', '.join(arguments)})")

    def call_by_lane(self, intrinsic: str, *others: Vector) -> Vector:
        """For what the C library computes. Given a vector of one, LLVM 15 aborts on ARM."""
        f, kind, result = self.function, element_type(self.dtype), self
        name = f"llvm.{intrinsic}.f{8 * self.dtype.itemsize}"
        f.declarations.add(f"declare {kind} @{name}({', '.join([kind] * (1 + len(others)))})")
        for lane in range(self.lanes):
            element = f.value(f"call {kind} @{name}({', '.join(x.lane(lane) for x in (self, *others))})")
            result = result.new(f"insertelement {result}, {kind} {element}, i32 {lane}")
        return result

    def lane(self, lane: int) -> str:
        """One element, with its type."""
        return f"{element_type(self.dtype)} {self.function.value(f'extractelement {self}, i32 {lane}')}"

    def times_plus(self, factor: Vector | float, term: Vector | float) -> Vector:
        """self · factor + term, in one instruction where the machine has it."""
        return self.call("fmuladd", factor, term)

    def convert(self, instruction: str, dtype: DType) -> Vector:
        return self.new(f"{instruction} {self} to <{self.width} x {element_type(dtype)}>", dtype)

    def astype(self, dtype: DType) -> Vector:
        old, new = self.dtype, dtype
        if old == new:
            return self
        if new == BOOL:
            return self.compare("ne", 0)
        if old.kind == new.kind == "f":
            return self.convert("fpext" if new.itemsize > old.itemsize else "fptrunc", new)
        if new.kind == "f":
            return self.convert("sitofp" if old.kind == "i" else "uitofp", new)
        if old.kind == "f":  # `freeze` turns what is out of range into some number, not undefined behaviour
            whole = self.convert("fptoui" if new == np.uint64 else "fptosi", INT32 if new == INT32 else INT64)
            return whole.new(f"freeze {whole}").astype(new)
        if old != BOOL and old.itemsize == new.itemsize:
            return Vector(self.function, self.name, new, self.lanes)
        narrower = old != BOOL and new.itemsize < old.itemsize
        return self.convert("trunc" if narrower else "sext" if old.kind == "i" else "zext", new)

    def shuffle(self, lanes: Sequence[int], other: Vector | None = None) -> Vector:
        """Pick lanes. Those of `other` are numbered after this vector's own."""
        width, gap = width_for(len(lanes)), self.width - self.lanes
        picks = [lane + gap * (lane >= self.lanes) for lane in lanes]
        if width == self.width and picks == list(range(len(lanes))):
            return Vector(self.function, self.name, self.dtype, len(lanes))
        mask = ", ".join([f"i32 {pick}" for pick in picks] + ["i32 undef"] * (width - len(lanes)))
        return self.new(
            f"shufflevector {self}, {other or self.like(0)}, <{width} x i32> <{mask}>", lanes=len(lanes)
        )

    def followed_by(self, rest: Vector) -> Vector:
        """The lanes of both, where `rest` is no longer than this vector."""
        spare = [rest.lanes - 1] * (self.lanes - rest.lanes)
        return self.shuffle(range(self.lanes + rest.lanes), rest.shuffle([*range(rest.lanes), *spare]))

    def padded(self, lanes: int, filler: float = 0) -> Vector:
        if lanes == self.lanes:
            return self
        return self.shuffle([min(lane, self.lanes) for lane in range(lanes)], self.like(filler))

    def fold(self, combine: Callable[[Vector, Vector], Vector], neutral: float) -> Vector:
        """Combine all lanes into one, half with half."""
        x = self.padded(self.width, neutral)
        while (n := x.lanes) > 1:
            x = combine(x.shuffle(range(n // 2)), x.shuffle(range(n // 2, n)))
        return x


def constant(function: Function, number: Any, dtype: DType, lanes: int) -> Vector:
    """`number` in every lane. LLVM 15 does not know the shorter `splat (float 1.0)`."""
    if dtype.kind == "f":
        literal = "0x" + struct.pack(">d", dtype.type(number)).hex()
    else:
        literal = str(bool(number)).lower() if dtype == BOOL else str(int(number))
    one, mask = f"<1 x {element_type(dtype)}>", f"<{width_for(lanes)} x i32> zeroinitializer"
    splat = f"shufflevector ({one} <{element_type(dtype)} {literal}>, {one} undef, {mask})"
    return Vector(function, splat, dtype, lanes)


class Pointer:
    """The address of elements of one dtype."""

    def __init__(self, function: Function, name: str, dtype: DType) -> None:
        self.function, self.name, self.dtype = function, name, dtype
        self._stored = UINT8 if dtype == BOOL else dtype

    def __add__(self, elements: Int) -> Pointer:
        if elements == 0:
            return self
        moved = f"getelementptr {element_type(self._stored)}, ptr {self.name}, i64 {elements}"
        return Pointer(self.function, self.function.value(moved), self.dtype)

    def load(self, lanes: int, stride: int = 1) -> Vector:
        """Elements 0, stride, 2 · stride and so on. Nothing before the first or after the last is touched."""
        if lanes > 1 and stride != 1:
            if 0 <= stride <= 4:
                return self.load((lanes - 1) * stride + 1).shuffle([lane * stride for lane in range(lanes)])
            if stride == -1:
                return (self + (1 - lanes)).load(lanes).shuffle(range(lanes)[::-1])
            return self._gather(lanes, stride)
        return self._run(lanes).astype(self.dtype)

    def _run(self, lanes: int) -> Vector:
        """Neighbouring elements, read a power of two at a time."""
        first = len(_pieces(lanes)[0])
        name = self.function.value(f"load <{first} x {element_type(self._stored)}>, ptr {self.name}, align 1")
        x = Vector(self.function, name, self._stored, first)
        return x if first == lanes else x.followed_by((self + first)._run(lanes - first))

    def _gather(self, lanes: int, stride: int) -> Vector:
        x, kind = constant(self.function, 0, self._stored, lanes), element_type(self._stored)
        for lane in range(lanes):
            element = self.function.value(f"load {kind}, ptr {(self + lane * stride).name}, align 1")
            x = x.new(f"insertelement {x}, {kind} {element}, i32 {lane}")
        return x.astype(self.dtype)

    def prefetch(self, count: int) -> None:
        """Ask for `count` elements to be brought into the cache. This is a hint, so any address is safe."""
        self.function.declarations.add("declare void @llvm.prefetch.p0(ptr, i32, i32, i32)")
        for start in range(0, count, 64 // self.dtype.itemsize):
            self.function.do(f"call void @llvm.prefetch.p0(ptr {(self + start).name}, i32 0, i32 2, i32 1)")

    def store(self, x: Vector, stride: int = 1) -> None:
        """A tiny kernel stores lane by lane. Its buffers are lifted into registers, and LLVM 22 makes
        invalid code when it does that to several vector stores that one load reads together."""
        x, f = x.astype(self._stored), self.function
        if stride == 1 and not f.is_tiny:
            for piece in _pieces(x.lanes):
                f.do(f"store {x.shuffle(piece)}, ptr {(self + piece.start).name}, align 1")
            return
        for lane in range(x.lanes):
            f.do(f"store {x.lane(lane)}, ptr {(self + lane * stride).name}, align 1")


class Variable:
    """A vector that changes as a loop runs. LLVM keeps it in registers."""

    def __init__(self, start: Vector) -> None:
        self.start, self.place = start, start.function.stack(start.type)
        self.set(start)

    def get(self) -> Vector:
        return self.start.new(f"load {self.start.type}, ptr {self.place}")

    def set(self, x: Vector) -> None:
        x.function.do(f"store {x}, ptr {self.place}")
