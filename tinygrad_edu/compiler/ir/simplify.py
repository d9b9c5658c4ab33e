"""Stage 2: the same results from fewer, plainer nodes."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...engine.op import Op, Options
from ...engine.ops import elementwise as ew
from ...engine.ops import indexing, linalg, reductions, shapes
from .graph import PURE, Dataflow, Node, Shape, check, constant

LONG_SUM = 4096  # terms


def simplify(graph: Dataflow) -> Dataflow:
    """Rewrite each node by the rules below, compute nothing twice, and drop what nothing needs."""
    if _is_huge_and_scalar(graph):
        return Dataflow(_needed(graph.nodes, graph.writes), graph.reads, graph.writes, graph.lasting)
    rewriter = _Rewriter()
    new: dict[Node, Node] = {}

    def renewed(node: Node) -> Node:
        new[node] = rewriter.leaf(node)
        return new[node]

    for node in graph.nodes:
        assert node.op
        args = tuple([new.get(arg) or renewed(arg) for arg in node.args])
        new[node] = rewriter.make(node.op, args, node.options, node.shape, node.dtype)
    writes = {port: new.get(node) or renewed(node) for port, node in graph.writes.items()}
    return Dataflow(_needed(rewriter.nodes, writes), graph.reads, writes, graph.lasting)


def _is_huge_and_scalar(graph: Dataflow) -> bool:
    """Rewriting an op takes a thousand times as long as running it on a scalar, and seldom removes it."""
    return len(graph.nodes) > max(20_000, sum(node.size for node in graph.nodes if node.shape))


def _needed(nodes: list[Node], writes: dict[int, Node]) -> list[Node]:
    wanted, kept = set(writes.values()), []
    for node in reversed(nodes):
        if node in wanted or node.op is check or node.op not in PURE:
            wanted.update(node.args)
            kept.append(node)
    return kept[::-1]


def _number(node: Node) -> Any:
    """The value of a scalar constant, else `None`."""
    return None if node.shape else node.data


class _Rewriter:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Any, Node] = {}

    def leaf(self, node: Node) -> Node:
        """Equal scalars become one node, and an array of equal elements becomes a broadcast scalar."""
        if node.data is None or not node.size:
            return node
        first = node.data.flat[0] if node.shape else node.data[()]
        if node.size > 1 and not (
            (node.data == first).all() and (np.signbit(node.data) == np.signbit(first)).all()
        ):
            return node
        scalar = self._known.setdefault((node.dtype, first.tobytes()), constant(first))
        return self.shaped(shapes.broadcast_to, scalar, node.shape) if node.shape else scalar

    def make(self, op: Op, args: tuple[Node, ...], options: Options, shape: Shape, dtype: Any) -> Node:
        """A node for `op(*args)`, or a simpler one that equals it."""
        node = Node(op, args, options, shape, dtype)
        if op not in PURE:
            self.nodes.append(node)
            return node
        key = (op, args, shape, repr(options)) if options else (op, args, shape)
        if key not in self._known:
            pointwise = op.kind == "elementwise" or op in (ew.where, ew.astype)
            simpler = self._elementwise(node) if pointwise else self._structural(node)
            if simpler is None:
                self.nodes.append(node)
            self._known[key] = simpler or node
        return self._known[key]

    def shaped(self, op: Op, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.make(op, (x,), {"shape": shape}, shape, x.dtype)

    def transposed(self, x: Node, axes: tuple[int, ...]) -> Node:
        return self.make(shapes.transpose, (x,), {"axes": axes}, tuple(x.shape[i] for i in axes), x.dtype)

    def _elementwise(self, node: Node) -> Node | None:
        op, args = node.op, node.args
        assert op
        if node.shape and any(arg.op is shapes.broadcast_to for arg in args):
            # Work on the small arrays, and broadcast the result.
            small = tuple(arg.args[0] if arg.op is shapes.broadcast_to else arg for arg in args)
            shape = np.broadcast_shapes(*(arg.shape for arg in small))
            return self.shaped(
                shapes.broadcast_to, self.make(op, small, node.options, shape, node.dtype), node.shape
            )
        for arg in args:
            if arg.data is not None:
                return self._with_constants(node)
        return args[0] if op is ew.astype and args[0].dtype == node.dtype else None

    def _with_constants(self, node: Node) -> Node | None:
        op, args, numbers = node.op, node.args, [_number(arg) for arg in node.args]
        assert op
        if all(arg.data is not None for arg in args):
            with np.errstate(all="ignore"):
                return self.leaf(constant(op.forward(*(arg.data for arg in args), **node.options)))
        same = None
        if op is ew.multiply and 1 in numbers:
            same = args[1 - numbers.index(1)]
        elif op in (ew.divide, ew.power) and numbers[1] == 1:
            same = args[0]
        elif op is ew.where and numbers[0] is not None:
            same = args[1 if numbers[0] else 2]
        elif op is ew.bitwise_and and 0 in numbers:
            same = args[numbers.index(0)]
        elif op is ew.power and numbers[1] is not None:
            return self._power(node, float(numbers[1]))
        return (
            self.shaped(shapes.broadcast_to, same, node.shape) if same and same.dtype == node.dtype else None
        )

    def _power(self, node: Node, exponent: float) -> Node | None:
        """Small whole powers are products, which are many times faster than `pow`."""

        def make(op: Op, *args: Node) -> Node:
            return self.make(op, args, {}, node.shape, node.dtype)

        def number(x: float) -> Node:
            return self.leaf(constant(node.dtype.type(x)))

        x = node.args[0]
        if x.dtype != node.dtype:
            return None
        if exponent == 0.5:
            return make(ew.sqrt, x)
        if exponent in (2, 3, 4):
            return make(ew.multiply, x, make(ew.power, x, number(exponent - 1)))
        if exponent in (-0.5, -1, -2):
            return make(ew.divide, number(1), make(ew.power, x, number(-exponent)))
        return None

    def _structural(self, node: Node) -> Node | None:
        op, x = node.op, node.args[0]
        if op is linalg.matmul:
            return self._halved(node)
        if op is shapes.transpose:
            return self._transpose(x, node.options["axes"])
        if op is shapes.reshape:
            if x.op is shapes.broadcast_to and not x.args[0].shape:
                return self.shaped(shapes.broadcast_to, x.args[0], node.shape)
            if x.op is shapes.reshape or x.shape == node.shape:
                return self.shaped(shapes.reshape, x.args[0] if x.op is shapes.reshape else x, node.shape)
        if op is shapes.broadcast_to and x.shape == node.shape:
            return x
        if op in (reductions.sum, reductions.max, reductions.min) and (x.size, x.dtype) == (
            node.size,
            node.dtype,
        ):
            return self.shaped(shapes.reshape, x, node.shape)
        if op in (indexing.index, indexing.scatter) and len(node.args) == 1 and x.size == node.size:
            whole = (None, ..., slice(None), 0)
            if all(part in whole for part in node.options["key"]):
                return self.shaped(shapes.reshape, x, node.shape)
        return None

    def _halved(self, node: Node) -> Node | None:
        """A small product over a very long sum is done as two halves, so that two cores each read one.

        The gradient's product is split along the same axis, so each core then meets its own half again.
        """
        (a, b), k = node.args, node.args[0].shape[-1]
        if len(node.shape) != 2 or k < max(LONG_SUM, node.size) or k % 2:
            return None
        left = self.transposed(self.shaped(shapes.reshape, a, (a.shape[0], 2, k // 2)), (1, 0, 2))
        right = self.shaped(shapes.reshape, b, (2, k // 2, b.shape[1]))
        halves = self.make(linalg.matmul, (left, right), {}, (2, *node.shape), node.dtype)
        return self.make(reductions.sum, (halves,), {"axis": (0,), "keepdims": False}, node.shape, node.dtype)

    def _transpose(self, x: Node, axes: tuple[int, ...]) -> Node | None:
        axes = tuple(axes)
        if axes == tuple(range(len(axes))):
            return x
        if x.op is shapes.transpose:
            return self.transposed(x.args[0], tuple(x.options["axes"][i] for i in axes))
        long_axes = [i for i in axes if x.shape[i] > 1]
        if long_axes == sorted(long_axes) and len(axes) > 2:
            return self.shaped(shapes.reshape, x, tuple(x.shape[i] for i in axes))
        return None
