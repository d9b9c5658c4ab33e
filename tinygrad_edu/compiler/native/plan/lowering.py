"""The kernel calls for each kind of group."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ....engine import Op
from ....engine.ops import elementwise, indexing, linalg, shapes
from ...ir.graph import Node, Shape, add_at, add_rows, check, put, take
from ...ir.shape_rules import infer
from ..fuse import Fused, Group
from ..kernels.kernel import HANDOVER, Way
from ..kernels.loop import Step, Store
from ..kernels.loop_order import design_loop
from ..kernels.others import Callback, Check, Rows
from ..kernels.substitution import Substitution
from ..llvm.primitives import COMBINERS
from ..memory import CALLBACK, View, in_slot, look_through, order_of, packed_strides
from .in_place import is_native, pieces
from .planner import Planner
from .products import added_by_its_product, lower_product, windows_in_order

LEAST_TO_TRANSPOSE = 2048  # elements; fewer are gathered in less time than another kernel is worth


def lower(planner: Planner, group: Group, fused: Fused) -> None:
    node = group.nodes[-1]
    if node.op is shapes.overlap_add and is_native(node):
        _overlap_add(planner, node, fused)
    elif node.op is linalg.matmul and is_native(node):
        lower_product(planner, node, fused)
    elif group.loop is None:
        (_view if node.is_view else _ALONE[node.op] if is_native(node) else _callback)(planner, node)
    elif len(group.nodes) == 1 and node.op is elementwise.astype and node in planner.homes:
        planner.copy(planner.view(node.args[0]), planner.place(node))
    elif nodes := [x for x in group.nodes if x not in planner.views]:  # a product may have done a sum
        _loop(planner, nodes, group.loop, fused)


def _loop(planner: Planner, nodes: list[Node], shape: Shape, fused: Fused) -> None:
    steps, numbers, inputs = _body(planner, nodes, shape, immediates=not fused.is_long)
    root, outputs = nodes[-1], [node for node in nodes if node in fused.stored]
    axes = root.options["axis"] if root.op in COMBINERS else ()
    combiner = COMBINERS[root.op] if any(shape[axis] > 1 for axis in axes) else None
    stores = tuple(
        Store(numbers[x], operand, x.dtype, combiner if x is root else None)
        for operand, x in enumerate(outputs, len(inputs))
    )
    fixed = [planner.homes[x].strides if x in planner.homes else None for x in outputs]
    if root in planner.homes and root.shape != shape:
        fixed[-1] = packed_strides(tuple(1 if axis in axes else n for axis, n in enumerate(shape)))
    strides = (*(view.strides for view in inputs), *fixed)
    ways, order = design_loop(shape, axes, strides, steps, stores, planner.target)
    if math.prod(shape) >= LEAST_TO_TRANSPOSE and any(abs(own[-1]) > 4 for own in ways[0].kernel.strides):
        wanted = order_of(fixed[-1]) if fixed[-1] and not axes else order
        inputs = [_running_along(planner, view, wanted) for view in inputs]
        strides = (*(view.strides for view in inputs), *fixed)
        ways, order = design_loop(shape, axes, strides, steps, stores, planner.target)

    left = [axis for axis in range(len(shape)) if axis not in axes or len(root.shape) == len(shape)]
    root_order = tuple(left.index(axis) for axis in order if axis in left)
    planner.call(ways, *inputs, *(planner.place(x, root_order if x is root else order) for x in outputs))


def _running_along(planner: Planner, view: View, order: Shape) -> View:
    """`view`, or a copy in `order` if it lies across that. Transposing in registers beats gathering."""
    if 1 not in view.strides or 0 in (stride for stride, n in zip(view.strides, view.shape) if n > 1):
        return view
    own, wanted = view.strides.index(1), next(axis for axis in reversed(order) if view.shape[axis] > 1)
    across = own != wanted and min(view.shape[own], view.shape[wanted]) >= 8
    return planner.packed(view, order=order) if across else view


def _body(
    planner: Planner, nodes: list[Node], shape: Shape, immediates: bool
) -> tuple[tuple[Step, ...], dict[Node, int], list[View]]:
    """A loop's steps, the step that holds each node, and the views that the steps load from.

    With `immediates`, numbers are written into the code. Without, they make no new kernel.
    """
    steps: list[Step] = []
    numbers: dict[Node, int] = {}
    inputs: list[View] = []
    for node in nodes:
        for arg in (arg for arg in node.args if arg not in numbers):
            numbers[arg] = len(steps)
            if immediates and arg.data is not None and not arg.shape:
                steps.append(Step(None, (), arg.dtype, arg.data.tobytes()))
            else:
                steps.append(Step(None, (len(inputs),), arg.dtype))
                inputs.append(planner.view(arg).broadcast(shape))
        if node.op in COMBINERS:  # a reduction is done by its store
            numbers[node] = numbers[node.args[0]]
        else:
            numbers[node] = len(steps)
            steps.append(Step(node.op, tuple(numbers[arg] for arg in node.args), node.dtype))
    return tuple(steps), numbers, inputs


def _view(planner: Planner, node: Node) -> None:
    x, how = planner.view(node.args[0]), (node.op, node.options, node.shape)
    seen = look_through(x, *how) or look_through(
        planner.packed_when_needed(windows_in_order(planner, node.args[0])), *how
    )
    assert seen
    planner.views[node] = seen


def _scatter(planner: Planner, node: Node) -> None:
    planner.copy(planner.view(node.args[0]), _undone(indexing.index, node, planner.zeros(node)))


def _overlap_add(planner: Planner, node: Node, fused: Fused) -> None:
    x = planner.view(node.args[0])
    zeros = planner.zeros(node, tuple(axis for axis in x.order if axis < len(node.shape)))
    windows = _undone(shapes.windows, node, zeros)
    if not added_by_its_product(planner, fused, node.args[0], windows):
        planner.copy(x, windows, elementwise.add)


def _undone(view: Op, node: Node, zeros: View) -> View:
    """`scatter` and `overlap_add` each undo a view: so take that view of zeros, and write into it."""
    options = {k: v for k, v in node.options.items() if k != "shape"}
    part = look_through(zeros, view, options, infer(view, node, **options).shape)
    assert part
    return part


def _add_at(planner: Planner, node: Node) -> None:
    (base, x), shape = node.args, infer(indexing.index, node, **node.options).shape
    part = look_through(planner.starting_from(base, node), indexing.index, node.options, shape)
    assert part
    planner.copy(planner.view(x), part, elementwise.add)


def _concatenate(planner: Planner, node: Node) -> None:
    out = planner.place(node, planner.view(max(node.args, key=lambda arg: arg.size)).order)
    for arg, piece in pieces(node, out):
        if arg.size and planner.view(arg) != piece:
            planner.copy(planner.view(arg), piece)


def _substitution(planner: Planner, node: Node) -> None:
    a, b = (planner.packed(planner.view(arg), node.dtype) for arg in node.args)
    views = (a.broadcast((*node.shape[:-2], *a.shape[-2:])), b.broadcast(node.shape), planner.place(node))
    (n, columns), target = node.shape[-2:], planner.target
    lanes = target.lanes(node.dtype) * target.registers // 8  # the rows under way fill half of the registers
    strides, cycles = tuple(view.strides for view in views), node.size * n / 2 / target.lanes(node.dtype)
    whole = Substitution(node.shape, strides, node.options["lower"], node.dtype, lanes, 1)
    parts = target.parts(0, -(-columns // lanes))
    shared = Way(replace(whole, parts=parts), HANDOVER + cycles / parts, (0, columns, columns))
    planner.call([Way(whole, cycles), shared], *views)


def _rows(planner: Planner, node: Node) -> None:
    (x, index), adds = map(planner.view, node.args[-2:]), node.op is not take
    if adds:
        table, batch = planner.zeros(node) if node.op is put else planner.starting_from(node.args[0], node), x
    else:
        table, batch = x, planner.place(node)
    strides = (table.strides, index.strides[0], batch.strides)
    kernel = Rows(table.shape, index.shape[0], *strides, x.dtype, planner.target.lanes(x.dtype), adds)
    planner.call(kernel, table, index, batch)


def _callback(planner: Planner, node: Node) -> None:
    assert node.op
    number = planner.constant(np.int64(len(planner.plan.callbacks)))
    planner.plan.callbacks.append(node)
    arrays = [planner.packed(planner.view(arg)) if arg.size else planner.view(arg) for arg in node.args]
    planner.call(Callback(node.op.name), in_slot(CALLBACK), number, *arrays, planner.place(node))


_ALONE: dict[Op | None, Callable[[Planner, Node], None]] = {
    linalg.solve_triangular: _substitution,
    shapes.concatenate: _concatenate,
    indexing.scatter: _scatter,
    take: _rows,
    put: _rows,
    add_rows: _rows,
    add_at: _add_at,
    check: lambda planner, node: planner.call(Check(), planner.view(node.args[0])),
}
