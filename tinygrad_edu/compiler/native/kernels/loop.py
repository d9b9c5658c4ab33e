"""One pass over an index space: loads, elementwise ops, stores, and at most one reduction."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ....engine import Op
from ....engine.ops import elementwise
from ...ir.graph import Shape
from ..llvm import primitives
from ..llvm.builder import Function, Int
from ..llvm.vectors import DType, Pointer, Variable, Vector, constant
from .kernel import Kernel


class Step(NamedTuple):
    """An op on earlier steps. With no op: the constant with these bytes, or a load of operand `args[0]`."""

    op: Op | None
    args: tuple[int, ...]
    dtype: DType
    constant: bytes = b""


class Store(NamedTuple):
    step: int
    operand: int
    dtype: DType
    combiner: Op | None = None  # to reduce with, or if nothing is reduced, to merge with what is there


@dataclass(frozen=True)
class Loop(Kernel):
    """Axes are listed from outermost to innermost, and the innermost is taken `width` elements at a time."""

    shape: Shape
    reduced: tuple[bool, ...]
    strides: tuple[Shape, ...]  # of each operand
    steps: tuple[Step, ...]
    stores: tuple[Store, ...]
    width: int
    is_tiny: bool
    parts: int = 1
    cut: int = 0  # the axis that the parts share out

    @property
    def written(self) -> list[int]:
        return [store.operand for store in self.stores]

    def __str__(self) -> str:
        ops = [step.op.name for step in self.steps if step.op] + ["reduce"] * any(self.reduced)
        return f"loop {list(self.shape)}, {self.width} lanes: {' '.join(ops) or 'copy'}"

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        writer = _Writer(self, f, addresses, part)
        writer.nest(writer.kept, {}, 1, writer.reduction if writer.gone else writer.body)

    def running_dtype(self) -> DType:
        """A long float32 sum runs in float64, or its rounding errors would outgrow those of NumPy's."""
        _, _, dtype, combiner = self.stores[-1]
        terms = math.prod(n for n, gone in zip(self.shape, self.reduced) if gone)
        long = terms > 512 * (self.width if self.reduced[-1] else 1)
        return np.dtype(np.float64) if long and combiner is elementwise.add and dtype == np.float32 else dtype


Position = dict[int, Int]  # the index on each axis whose loop is open


class _Writer:
    """Writes the loops over the kept axes, and inside them those over the reduced ones."""

    def __init__(self, loop: Loop, f: Function, addresses: list[str], part: Int) -> None:
        self.loop, self.f, self.addresses, self.part = loop, f, addresses, part
        self.kept = [axis for axis, gone in enumerate(loop.reduced) if not gone]
        self.gone = [axis for axis, gone in enumerate(loop.reduced) if gone]

    def nest(self, axes: list[int], at: Position, lanes: int, inner: Callable[[Position, int], Any]) -> None:
        if not axes:
            inner(at, lanes)
            return
        axis, innermost = axes[0], axes[0] == len(self.loop.shape) - 1
        self.f.tiles(
            self.loop.shape[axis],
            self.loop.width if innermost else 1,
            lambda i, n: self.nest(axes[1:], {**at, axis: i}, n if innermost else lanes, inner),
            *((self.part, self.loop.parts) if axis == self.loop.cut else ()),
        )

    def locate(self, operand: int, dtype: DType, at: Position) -> tuple[Pointer, int]:
        """An operand's first lane, and the stride between its lanes."""
        strides = self.loop.strides[operand]
        offset = sum(i * strides[axis] for axis, i in at.items())
        return Pointer(self.f, self.addresses[operand], dtype) + offset, strides[-1]

    def body(self, at: Position, lanes: int) -> Vector:
        """All loads come before all stores, so an output may overwrite an input. Returns the last output."""
        values: list[Vector] = []
        for op, args, dtype, number in self.loop.steps:
            if op:
                values.append(primitives.emit(op, [values[i] for i in args], dtype))
            elif number:
                values.append(constant(self.f, np.frombuffer(number, dtype)[0], dtype, lanes))
            else:
                there, stride = self.locate(args[0], dtype, at)
                values.append(there.load(lanes, stride))
        for step, operand, dtype, combiner in self.loop.stores[: -1 if self.gone else None]:
            (there, stride), x = self.locate(operand, dtype, at), values[step]
            if combiner:
                x = primitives.emit(combiner, [there.load(lanes, stride), x], dtype)
            there.store(x, stride)
        return values[self.loop.stores[-1].step]

    def reduction(self, at: Position, lanes: int) -> None:
        """Keep a running total in each lane. If the lanes lie along a reduced axis, fold them at the end."""
        _, operand, dtype, combiner = self.loop.stores[-1]
        assert combiner
        running, folds = self.loop.running_dtype(), self.loop.reduced[-1]
        lanes = min(self.loop.width, self.loop.shape[-1]) if folds else lanes
        neutral = primitives.neutral(combiner, running)
        total = Variable(constant(self.f, neutral, running, lanes))

        def combine(a: Vector, b: Vector) -> Vector:
            return primitives.emit(combiner, [a, b], running)

        def add_term(here: Position, n: int) -> None:
            total.set(combine(total.get(), self.body(here, n).astype(running).padded(lanes, neutral)))

        self.nest(self.gone, at, lanes, add_term)
        there, stride = self.locate(operand, dtype, at)
        if self.loop.parts > 1 and self.loop.cut in self.gone:
            there += self.part * math.prod(self.loop.shape[axis] for axis in self.kept)
        there.store((total.get().fold(combine, neutral) if folds else total.get()).astype(dtype), stride)
