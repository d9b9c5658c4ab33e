"""Reordering the rows round a loop that threads share, so that each thread's rows lie together.

A loop's stacked arrays are (turns, parts · rows, ...). If each thread takes one part, the threads take turns
in memory every few hundred bytes, and keep fetching each other's. *Dealt*, the same arrays lie as
(parts, turns, rows, ...). Most work round a loop does not mind the order of rows: a layer treats each alone,
and a weight's gradient sums over all. That work is done on the dealt rows, so only narrow arrays are copied.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ...engine import Op
from ...engine.ops import elementwise, linalg, reductions, shapes
from .graph import Dataflow, Node, Shape, loop, unpack
from .loops import Turns
from .shape_rules import infer
from .simplify import simplify

Deal = tuple[int, int]  # turns and parts


def deal(graph: Dataflow, parts_for: Callable[[Turns], int]) -> Dataflow:
    """`graph`, in which each loop of several parts has the option `dealt`, and reads and writes that way."""
    unpacked = {node.args[0] for node in graph.nodes if node.op is unpack}
    parts = {node: parts_for(node.options["turns"]) for node in unpacked if node.op is loop}
    if max(parts.values(), default=1) == 1:
        return graph
    dealer = _Dealer()
    for node in graph.nodes:
        dealer.plain[node] = dealer.rewritten(node, parts.get(node, 1))
    writes = {port: dealer.plain.get(node, node) for port, node in graph.writes.items()}
    return simplify(replace(graph, nodes=dealer.nodes, writes=writes))


class _Dealer:
    """Makes both orders of whatever comes out of such a loop. `simplify` then drops the one nobody needs."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.plain: dict[Node, Node] = {}  # for each old node, the new one that equals it
        self.born_dealt: dict[Node, tuple[Node, Deal]] = {}  # and if it is computed in dealt order, that one

    def rewritten(self, node: Node, parts: int) -> Node:
        args = [self.plain.get(x, x) for x in node.args]
        if parts > 1:
            turns = node.options["turns"]
            for port in range(turns.carried, turns.carried + turns.sliced):
                args[port] = self.dealt(node.args[port], (turns.length, parts))
            return self.add(Node(loop, tuple(args), node.options | {"dealt": parts}, node.shape, node.dtype))
        if node.op is unpack and "dealt" in (made := args[0].options) and made["turns"].stacks(node.options):
            return self.born(node, node.on(tuple(args)), (made["turns"].length, made["dealt"]))
        if node.args and node.args[0] in self.born_dealt:
            rows, how = self.born_dealt[node.args[0]]
            if _keeps_rows(node, how):
                return self.born(node, node.on((rows, *args[1:])), how)
            if node.op is reductions.sum and _sums_rows(node, how):
                args[0] = rows
        if node.op is linalg.matmul and node.ndim == 2 and _is_transposed(node.args[0]):
            factors = node.args[0].args[0], node.args[1]  # aᵀ b sums over the rows of both
            for _, how in (self.born_dealt[x] for x in factors if x in self.born_dealt):
                if _has_whole_rows(factors[1], how):
                    a, args[1] = (self.dealt(x, how) for x in factors)
                    args[0] = self.make(shapes.transpose, a, axes=(1, 0))
        return self.add(node.on(tuple(args)))

    def born(self, node: Node, dealt: Node, how: Deal) -> Node:
        self.born_dealt[node] = self.add(dealt), how
        return self.undealt(dealt, how)

    def dealt(self, x: Node, how: Deal, reach: int = 8) -> Node:
        """What is copied is the input of the layer that made `x`, if that lies within `reach` ops."""
        if x in self.born_dealt and self.born_dealt[x][1] == how:
            return self.born_dealt[x][0]
        if reach and _keeps_rows(x, how):
            rest = (self.plain.get(arg, arg) for arg in x.args[1:])
            return self.add(x.on((self.dealt(x.args[0], how, reach - 1), *rest)))
        by_part = self.moved(self.plain.get(x, x), (*how, -1, _width(x, how)), (1, 0, 2, 3))
        return self.make(shapes.reshape, by_part, shape=x.shape)

    def undealt(self, x: Node, how: Deal) -> Node:
        """The copy is made with the batch outermost, where each thread still has a stretch to itself."""
        (turns, parts), width = how, _width(x, how)
        by_row = self.moved(x, (parts, turns, -1, width), (0, 2, 1, 3))
        return self.make(shapes.reshape, self.moved(by_row, (-1, turns, width), (1, 0, 2)), shape=x.shape)

    def moved(self, x: Node, shape: Shape, axes: Shape) -> Node:
        return self.make(shapes.transpose, self.make(shapes.reshape, x, shape=shape), axes=axes)

    def make(self, op: Op, *args: Node, **options: Any) -> Node:
        return self.add(infer(op, *args, **options))

    def add(self, node: Node) -> Node:
        self.nodes.append(node)
        return node


def _is_transposed(x: Node) -> bool:
    return x.op is shapes.transpose and tuple(x.options["axes"]) == (1, 0)


def _has_whole_rows(x: Node, how: Deal) -> bool:
    """Whether dealing moves whole rows, as they lie along the last axis."""
    return x.ndim > 1 and math.prod(x.shape[:-1]) % math.prod(how) == 0


def _width(x: Node, how: Deal) -> int:
    return x.shape[-1] if _has_whole_rows(x, how) else 1


def _keeps_rows(node: Node, how: Deal) -> bool:
    """Whether dealing the first argument of `node` comes to the same as dealing its result."""
    if node.op is shapes.reshape:
        return True
    if node.op is linalg.matmul:
        return node.ndim == 2 and _has_whole_rows(node, how)
    is_bias = node.op is elementwise.add and node.args[0].shape == node.shape and node.args[1].ndim < 2
    return is_bias and _has_whole_rows(node, how)


def _sums_rows(node: Node, how: Deal) -> bool:
    x = node.args[0]
    return tuple(node.options["axis"]) == tuple(range(x.ndim - 1)) and _has_whole_rows(x, how)
