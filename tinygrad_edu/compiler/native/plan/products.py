"""The kernel call for a matrix product.

A reshape that no strides can express is a copy. Of sliding windows, that copy is many times the size of the
picture, and takes as long as the product. So where it pays, a product reads the windows in the picture
itself, or adds its result straight into them.
"""

from __future__ import annotations

import math
from dataclasses import replace

from ....engine.ops import elementwise, linalg, shapes
from ...ir.graph import Node
from ..fuse import Fused
from ..kernels.outer_product import OuterProduct
from ..kernels.problem import A, Axes, B, C, Folds
from ..kernels.tiling import Design, design_matmul
from ..memory import TURN, View, in_slot, look_through, packed_strides, temporary
from .planner import LARGE, Planner

CYCLES_TO_COPY = 0.4  # for each element


def lower_product(planner: Planner, node: Node, fused: Fused) -> None:
    operands = _operands(planner, node)
    design = _design(planner, node, operands)
    for side in (A, B):
        source = planner.uncopied(operands[side])
        if source and (folded := _folded(planner, node, operands, side, operands[side], source, design)):
            design, operands[side] = folded, source
            break
    planner.views[node] = planner.place(node)._replace(strides=design.c)
    total, bias = (node, None) if design.ways[0].kernel.batch else _bias(planner, node, fused)
    planner.views[total] = planner.views[node]
    _call(planner, design, operands, planner.views[node], bias)


def _bias(planner: Planner, product: Node, fused: Fused) -> tuple[Node, View | None]:
    """If all that happens to a large product is that a row or a column is added: the sum, and that vector.

    The product then adds it as it stores, which saves a pass over memory.
    """
    total = fused.last_reader.get(product)
    if total and total.op is elementwise.add and fused.readers[product] == 1 and total not in planner.homes:
        (other,) = (x for x in total.args if x is not product)
        is_alike = total.shape == product.shape and other.dtype == product.dtype
        if is_alike and other in planner.views and product.size >= LARGE // 4:
            vector = planner.views[other].broadcast(product.shape)
            if sorted(vector.strides) == [0, 1] and not planner.uncopied(vector):
                return total, vector
    return product, None


def added_by_its_product(planner: Planner, fused: Fused, x: Node, to: View) -> bool:
    """If `x` only rearranges the product just planned, try to have that add into `to` in its place.

    Nothing has been called in between, but for the latest call, which cleared `to`.
    """
    node, seen, calls = x, planner.view(x), planner.plan.calls
    while node.is_view and fused.readers[node] == 1:
        node = node.args[0]
    if node.op is not linalg.matmul or fused.readers[node] > 1 or x.size != node.size:
        return False
    product = planner.view(node)
    is_whole = seen.buffer is product.buffer and seen.strides == packed_strides(x.shape, seen.order)
    clears_state = any(planner.plan.slots[port] == to.buffer.slot for port in fused.graph.lasting)
    if not is_whole or calls[-2].views[-1:] != (product,) or clears_state:  # which the product may read
        return False
    operands, windows = _operands(planner, node), to.permuted(seen.order)
    design = _folded(planner, node, operands, C, product, windows, _design(planner, node, operands))
    if design:
        del calls[-2]
        _call(planner, design, operands, to)
    return bool(design)


def windows_in_order(planner: Planner, x: Node) -> View:
    """The view of `x`, which is about to be packed. If it is windows, their source is packed first."""
    windows = x.args[0] if x.op is shapes.transpose else x
    if windows.op is not shapes.windows or windows.size < max(LARGE, 2 * windows.args[0].size):
        return planner.view(x)
    view: View | None = planner.packed(planner.view(windows.args[0]))
    for node in dict.fromkeys((windows, x)):
        view = view and look_through(view, node.op, node.options, node.shape)
    return view or planner.view(x)


def _operands(planner: Planner, node: Node) -> list[View]:
    views = (planner.view(arg) for arg in node.args)
    views = (x if x.dtype == node.dtype else planner.packed(x, node.dtype) for x in views)
    return [x.broadcast((*node.shape[:-2], *x.shape[-2:])) for x in views]


def _design(planner: Planner, node: Node, operands: list[View], folds: Folds | None = None) -> Design:
    (a, b), c = operands, planner.homes[node].strides if node in planner.homes else None
    steady, k = tuple(x.buffer.slot in planner.steady and not folds for x in operands), a.shape[-1]
    return design_matmul(node.shape, k, a.strides, b.strides, c, node.dtype, planner.target, folds, steady)


def _folded(
    planner: Planner, node: Node, operands: list[View], side: int, copy: View, source: View, plain: Design
) -> Design | None:
    """The design that works on `source` in place of its `copy`, if it beats `plain` and the copying."""
    size = math.prod(source.shape)
    if copy.start or math.prod(n for n, stride in zip(copy.shape, copy.strides) if stride) != size:
        return None
    *batch, rows, columns = axes = [_axes_behind(*axis, source) for axis in zip(copy.shape, copy.strides)]
    if None in axes or any(len(x or ()) > 1 for x in batch):
        return None
    folds = Folds(side, tuple(x[0][1] if x else 0 for x in batch), rows or (), columns or ())
    design = _design(planner, node, operands, folds)
    return design if design.cycles < plain.cycles + CYCLES_TO_COPY * size / planner.target.threads else None


def _axes_behind(length: int, stride: int, source: View) -> Axes | None:
    """The axes of `source` that one axis of its packed copy runs through, or `None` if it cuts one awry."""
    axes: list[tuple[int, int]] = []
    for n, step, packed in zip(source.shape, source.strides, packed_strides(source.shape)):
        low, high = max(stride, packed), min(stride * length, packed * n)
        if low < high:
            if low % packed or low % stride or high % low or packed * n % high or stride * length % high:
                return None
            n, step = high // low, step * low // packed
            joins = axes and axes[-1][1] == n * step
            axes.append((n * axes.pop()[0] if joins else n, step))
    return tuple(axes) if stride >= 0 else None


def _call(planner: Planner, design: Design, operands: list[View], c: View, bias: View | None = None) -> None:
    def along_k(x: View) -> View:
        batch = (n if stride else 1 for n, stride in zip(x.shape, x.strides[:-2]))
        return planner.packed(x._replace(shape=(*batch, *x.shape[-2:])))

    a, b = (x.mT for x in reversed(operands)) if design.swapped else operands
    a, b = along_k(a) if design.copies[0] else a, along_k(b.mT).mT if design.copies[1] else b
    ways, kernel, more = design.ways, design.ways[0].kernel, []
    if isinstance(kernel, OuterProduct) and kernel.keeps:
        more = [in_slot(TURN), temporary((kernel.n + -kernel.n % kernel.lanes, kernel.k), kernel.dtype)]
        more[1].buffer.lasts = True
    if bias:
        more.append(bias := bias.mT if design.swapped else bias)
        ways = tuple(way._replace(kernel=replace(way.kernel, bias=bias.strides)) for way in ways)
    ways = tuple(x._replace(periods=(*x.periods[:2], *[0] * len(more), *x.periods[2:])) for x in ways)
    planner.call(ways, a, b, *more, c)
