"""A plan, and the bookkeeping for making one: where each node lies, and how to copy between layouts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....engine import Array, Op
from ....engine.ops import elementwise
from ...ir.graph import Node, Shape
from ..kernels import transpose
from ..kernels.kernel import Call, Kernel, Way
from ..kernels.loop import Step, Store
from ..kernels.loop_order import design_loop
from ..llvm.machine import Target
from ..llvm.primitives import NATIVE_DTYPES
from ..llvm.vectors import UINT8, DType
from ..memory import FIRST_PORT, Buffer, View, packed_strides, temporary

LARGE = 16_384  # elements; for a smaller array, copies and layouts hardly matter


@dataclass
class Plan:
    target: Target
    slots: dict[int, int]  # of each port
    calls: list[Call] = field(default_factory=list)
    constants: dict[int, np.ndarray[Any, Any]] = field(default_factory=dict)  # by slot
    callbacks: list[Node] = field(default_factory=list)
    # For interpreted scalars: their kernels with the number of operands, and how many results they keep.
    opcodes: list[tuple[Kernel, int]] = field(default_factory=list)
    scalars: int = 0
    bodies: dict[int, Plan] = field(default_factory=dict)  # of loops, by the position of their call

    @property
    def uses_threads(self) -> bool:
        return any(k.parts > 1 for k, *_ in self.calls) or any(x.uses_threads for x in self.bodies.values())

    def __str__(self) -> str:
        lines = []
        for position, (kernel, *_) in enumerate(self.calls):
            lines.append(f"{kernel}{f', in {kernel.parts} parts' * (kernel.parts > 1)}")
            lines += [f"    {line}" for line in str(self.bodies.get(position, "")).splitlines()]
        return "\n".join(lines)


class Planner:
    """`homes` are the ports, and the like, into which nodes may be computed directly."""

    def __init__(
        self, plan: Plan, inputs: dict[Node, View], homes: dict[Node, View], overwritable: set[Node]
    ) -> None:
        self.overwritable = overwritable
        self.plan, self.target, self.views, self.homes = plan, plan.target, inputs, homes
        self.steady: set[int] = set()  # in the body of a loop, the slots that are the same in every turn
        self._copies: dict[tuple[View, DType, Shape | None], View] = {}
        self._put_off: dict[Buffer, tuple[View, View]] = {}  # copies, each with its source

    def call(self, ways: Kernel | Sequence[Way[Kernel]], *views: View) -> None:
        for view in views if self._put_off else ():
            if view.buffer in self._put_off:
                self.copy(*self._put_off.pop(view.buffer))
        self.plan.calls.append(
            Call(ways, views) if isinstance(ways, Kernel) else Call(ways[0].kernel, views, tuple(ways))
        )

    def view(self, node: Node) -> View:
        """Where a node lies that is an input, a constant, or already computed."""
        if node not in self.views:
            self.views[node] = self.constant(node.data)
        return self.views[node]

    def constant(self, data: Array) -> View:
        slot = FIRST_PORT + len(self.plan.slots) + len(self.plan.constants)
        self.plan.constants[slot] = array = np.asarray(data, order="C")
        return View(Buffer(slot), 0, array.shape, packed_strides(array.shape), array.dtype)

    def place(self, node: Node, order: Shape | None = None) -> View:
        """Room for a node that is about to be computed: its port, or a temporary with its axes in `order`."""
        self.views[node] = self.homes.get(node) or temporary(node.shape, node.dtype, order)
        return self.views[node]

    def zeros(self, node: Node, order: Shape | None = None) -> View:
        return self.copy(self.constant(node.dtype.type(0)), self.place(node, order))

    def starting_from(self, base: Node, node: Node) -> View:
        """Room for `node` that holds `base`: if possible, the very memory of `base`."""
        if base in self.overwritable and self.homes.keys().isdisjoint((base, node)):
            self.views[node] = self.view(base)
        elif self.place(node).buffer.slot != self.view(base).buffer.slot or base.op:  # unless it is that port
            self.copy(self.view(base), self.views[node])
        return self.views[node]

    def copy(self, source: View, to: View, combiner: Op | None = None) -> View:
        """to = source, or to = combiner(to, source)."""
        if source.dtype.char not in NATIVE_DTYPES:  # it is only moved, so its bytes will do
            self.copy(_as_bytes(source), _as_bytes(to))
            return to
        source = source.broadcast(to.shape)
        steps = (Step(None, (0,), source.dtype), Step(elementwise.astype, (0,), to.dtype))
        stores = (Store(1, 1, to.dtype, combiner),)
        ways, _ = design_loop(to.shape, (), (source.strides, to.strides), steps, stores, self.target)
        plain = source.dtype == to.dtype and not combiner
        self.call((plain and transpose.instead_of(ways[0].kernel, to.dtype, self.target)) or ways, source, to)
        return to

    def packed(self, view: View, dtype: DType | None = None, order: Shape | None = None) -> View:
        """`view` with no gaps, by default in C order: itself if it is so already, else a copy, made once."""
        key = view, dtype or view.dtype, order
        if (view.strides, view.dtype) == (packed_strides(view.shape, order), key[1]):
            return view
        if key not in self._copies:
            self._copies[key] = self.copy(view, temporary(view.shape, key[1], order))
        return self._copies[key]

    def packed_when_needed(self, view: View) -> View:
        """Like `packed`, but a large copy waits for the first kernel that reads it. There may be none."""
        key = view, view.dtype, None
        if math.prod(view.shape) >= LARGE and key not in self._copies:
            self._copies[key] = copy = temporary(view.shape, view.dtype)
            self._put_off[copy.buffer] = view, copy
        return self.packed(view)

    def uncopied(self, view: View) -> View | None:
        """If `view` lies in a copy that is still put off, its source."""
        return self._put_off[view.buffer][0] if view.buffer in self._put_off else None


def _as_bytes(view: View) -> View:
    size = view.dtype.itemsize
    strides = (*(stride * size for stride in view.strides), 1)
    return view._replace(shape=(*view.shape, size), strides=strides, dtype=UINT8)
