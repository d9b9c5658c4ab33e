"""Stage 2: the same results from fewer, plainer nodes."""

from __future__ import annotations

import weakref
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ...engine import Op
from ...engine.ops import elementwise as ew
from ...engine.ops import indexing, linalg, reductions, shapes
from .graph import PURE, Dataflow, Node, Shape, check, constant, loop
from .shape_rules import infer
from .slices import SliceSums
from .sparse import Sparse


def simplify(graph: Dataflow) -> Dataflow:
    """Rewrite each node by the rules below, compute nothing twice, and drop what nothing needs."""
    if _is_huge_and_scalar(graph):
        return replace(graph, nodes=_needed(graph.nodes, graph.writes))
    rewriter = _Rewriter()
    new: dict[Node, Node] = {}

    def renewed(node: Node) -> Node:
        new[node] = rewriter.leaf(node)
        return new[node]

    for node in graph.nodes:
        new[node] = rewriter.add(node.on(tuple([new.get(arg) or renewed(arg) for arg in node.args])))
    writes = {port: new.get(node) or renewed(node) for port, node in graph.writes.items()}
    return replace(graph, nodes=_needed(rewriter.nodes, writes), writes=writes)


def _is_huge_and_scalar(graph: Dataflow) -> bool:
    """Rewriting an op takes a thousand times as long as running it on a scalar, and seldom removes it."""
    return len(graph.nodes) > max(20_000, sum(node.size for node in graph.nodes if node.shape))


def _needed(nodes: list[Node], writes: dict[int, Node]) -> list[Node]:
    wanted, kept = set(writes.values()), []
    for node in reversed(nodes):
        if node in wanted or _must_run(node):
            wanted.update(node.args)
            kept.append(node)
    return kept[::-1]


def _must_run(node: Node) -> bool:
    """Whether `node` matters even if nothing uses its result."""
    if node.op is loop:
        return any(map(_must_run, node.options["turns"].body.nodes))
    return node.op is check or node.op not in PURE


def _number(node: Node) -> Any:
    """The value of a scalar constant, else `None`."""
    return None if node.shape else node.data


class _Rewriter:
    """Each rule returns a simpler node that equals the one it is given, or `None`."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._known: dict[Any, Node] = {}
        me = weakref.proxy(self)  # a cycle would keep every node alive until the collector runs
        self._slice_sums = SliceSums(lambda *args, **options: me.make(*args, **options))
        self._sparse = Sparse(self._slice_sums.make)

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
        return self.broadcast(scalar, node.shape)

    def add(self, node: Node) -> Node:
        """`node`, whose arguments are rewritten already, or a simpler one that equals it."""
        op, options = node.op, node.options
        if op not in PURE:
            self.nodes.append(node)
            return node
        key = (op, node.args, repr(options)) if options else (op, node.args)
        if key not in self._known:
            pointwise = op.kind == "elementwise" or op in (ew.where, ew.astype)
            simpler = self._elementwise(node) if pointwise else self._structural(node)
            if simpler is None:
                self.nodes.append(node)
            self._known[key] = simpler or node
        return self._known[key]

    def make(self, op: Op, *args: Node, **options: Any) -> Node:
        return self.add(infer(op, *args, **options))

    def broadcast(self, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.make(shapes.broadcast_to, x, shape=shape)

    def reshape(self, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.make(shapes.reshape, x, shape=shape)

    def _elementwise(self, node: Node) -> Node | None:
        op, args = node.op, node.args
        assert op
        if op is ew.add and node.shape and (in_place := self._slice_sums.rewritten(node)):
            return in_place
        if op is ew.subtract and node.shape and (in_place := self._slice_sums.less_rows(node)):
            return in_place
        if node.shape and any(arg.op is shapes.broadcast_to for arg in args):
            # Work on the small arrays, and broadcast the result.
            small = (arg.args[0] if arg.op is shapes.broadcast_to else arg for arg in args)
            return self.broadcast(self.make(op, *small, **node.options), node.shape)
        if op is ew.where and (few := self._sparse.masked(node)):
            return few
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
        elif op is ew.less_equal and (larger := self._known.get((ew.maximum, args))):
            # x ≤ c just where max(x, c) ≤ c, and so x need not be kept as well
            return self.make(op, larger, args[1]) if larger.op is ew.maximum and larger.args == args else None
        elif op is ew.power and numbers[1] is not None and args[0].dtype == node.dtype:
            return self._power(args[0], float(numbers[1]))
        return self.broadcast(same, node.shape) if same and same.dtype == node.dtype else None

    def _power(self, x: Node, exponent: float) -> Node | None:
        """Small whole powers are products, which are many times faster than `pow`."""

        def number(n: float) -> Node:
            return self.leaf(constant(x.dtype.type(n)))

        if exponent == 0.5:
            return self.make(ew.sqrt, x)
        if exponent in (2, 3, 4):
            return self.make(ew.multiply, x, self.make(ew.power, x, number(exponent - 1)))
        if exponent in (-0.5, -1, -2):
            return self.make(ew.divide, number(1), self.make(ew.power, x, number(-exponent)))
        return None

    def _structural(self, node: Node) -> Node | None:
        op, x = node.op, node.args[0]
        if op is indexing.scatter_all:
            pieces = zip(node.args, node.options["keys"])
            terms = (self.make(indexing.scatter, part, key=key, shape=node.shape) for part, key in pieces)
            return reduce(lambda total, term: self.make(ew.add, total, term), terms)
        if op is linalg.matmul and (rows := self._sparse.product(node)):
            return rows
        if op is reductions.sum and node.size < x.size and (rows := self._sum_of_rows(node)):
            return rows
        if op is shapes.transpose:
            return self._transpose(x, tuple(node.options["axes"]))
        if op is shapes.reshape:
            if x.op is shapes.broadcast_to and not x.args[0].shape:
                return self.broadcast(x.args[0], node.shape)
            if x.op is shapes.reshape or x.shape == node.shape:
                return self.reshape(x.args[0] if x.op is shapes.reshape else x, node.shape)
        if op is shapes.broadcast_to and x.shape == node.shape:
            return x
        if (x.size, x.dtype) == (node.size, node.dtype) and _keeps_order(node):
            return self.reshape(x, node.shape)
        return None

    def _sum_of_rows(self, total: Node) -> Node | None:
        """A sum over the first axes needs no reshape of them. Without one, it may be known or may fuse."""
        (x,), count = total.args, len(total.options["axis"])
        if x.op is not shapes.reshape or tuple(total.options["axis"]) != tuple(range(count)):
            return None
        source, kept = x.args[0], x.shape[count:]
        first = source.ndim - len(kept)
        if first < 1 or source.shape[first:] != kept:
            return None
        options = total.options | {"axis": tuple(range(first))}
        return self.reshape(self.make(reductions.sum, source, **options), total.shape)

    def _transpose(self, x: Node, axes: tuple[int, ...]) -> Node | None:
        if axes == tuple(range(len(axes))):
            return x
        if x.op is shapes.transpose:
            return self.make(shapes.transpose, x.args[0], axes=tuple(x.options["axes"][i] for i in axes))
        return None


def _keeps_order(node: Node) -> bool:
    """Whether `node`, which has as many elements as its argument, is only a reshape."""
    if node.op in (indexing.index, indexing.scatter) and len(node.args) == 1:
        return all(part in (None, ..., slice(None), 0) for part in node.options["key"])
    return node.op in (reductions.sum, reductions.max, reductions.min)
