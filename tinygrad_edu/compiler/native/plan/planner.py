"""A plan, and the bookkeeping for making one: where each node lies, and how to copy between layouts."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ....engine import Array, Op
from ....engine.ops import elementwise
from ...ir.graph import Node, Shape
from ..kernels import transpose
from ..kernels.kernel import Call, Kernel
from ..kernels.loop import Step, Store
from ..kernels.loop_order import design_loop
from ..llvm.machine import Target
from ..llvm.primitives import NATIVE_DTYPES
from ..llvm.vectors import UINT8, DType
from ..memory import FIRST_PORT, Buffer, View, packed_strides, temporary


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

    def __str__(self) -> str:
        return "\n".join(f"{k}{f', in {k.parts} parts' * (k.parts > 1)}" for k, _ in self.calls)


class Planner:
    """`homes` are the ports into which nodes may be computed directly."""

    def __init__(
        self, plan: Plan, inputs: dict[Node, View], homes: dict[Node, View], overwritable: set[Node]
    ) -> None:
        self.overwritable = overwritable
        self.plan, self.target, self.views, self.homes = plan, plan.target, inputs, homes
        self._copies: dict[tuple[View, DType], View] = {}

    def call(self, kernel: Kernel, *views: View) -> None:
        self.plan.calls.append(Call(kernel, views))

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
        if base in self.overwritable and node not in self.homes:
            self.views[node] = self.view(base)
        elif self.place(node) != self.view(base):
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
        loop, _ = design_loop(to.shape, (), (source.strides, to.strides), steps, stores, self.target)
        plain = source.dtype == to.dtype and not combiner
        self.call(transpose.instead_of(loop, to.dtype, self.target) if plain else loop, source, to)
        return to

    def packed(self, view: View, dtype: DType | None = None) -> View:
        """`view` in C order with no gaps: itself if it is so already, else a copy that is made once."""
        dtype = dtype or view.dtype
        if (view.strides, view.dtype) == (packed_strides(view.shape), dtype):
            return view
        if (view, dtype) not in self._copies:
            self._copies[view, dtype] = self.copy(view, temporary(view.shape, dtype))
        return self._copies[view, dtype]


def _as_bytes(view: View) -> View:
    size = view.dtype.itemsize
    strides = (*(stride * size for stride in view.strides), 1)
    return view._replace(shape=(*view.shape, size), strides=strides, dtype=UINT8)
