"""Stage 3: gather nodes into groups, each of which becomes one pass over memory."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from ...engine.ops import elementwise, shapes
from ..ir.graph import Dataflow, Node, Shape, statement
from ..ir.shape_rules import infer
from .llvm.primitives import is_elementwise, is_reduction

MOST_PER_GROUP = 64  # LLVM's time grows faster than a function's length
LONG = 2000  # nodes
MOST_SCALARS = 600  # beyond this many scalar ops, interpreting them beats compiling them


@dataclass(slots=True, eq=False)
class Group:
    """Nodes that run together. All but the last are elementwise, with the shape that the loop runs over."""

    nodes: list[Node]
    loop: Shape | None  # `None` for a node that runs alone, such as a view or a matrix product
    position: int
    interpreted: bool = False  # a run of scalar ops, from a graph that has too many to compile


@dataclass
class Fused:
    graph: Dataflow
    groups: list[Group]
    stored: set[Node]  # nodes that are needed outside their group. The others only ever live in registers.
    is_long: bool

    @cached_property
    def readers(self) -> Counter[Node]:
        """How often each node is an argument or is written to a port."""
        return Counter(
            [*(arg for node in self.graph.nodes for arg in node.args), *self.graph.writes.values()]
        )

    @cached_property
    def last_reader(self) -> dict[Node, Node]:
        return {arg: node for node in self.graph.nodes for arg in node.args}

    def __str__(self) -> str:
        names, lines = self.graph.names(), []
        for group in self.groups:
            lines += [f"for each element of {list(group.loop)}:"] if group.loop is not None else []
            lines += ["    " * (group.loop is not None) + statement(node, names) for node in group.nodes]
        return "\n".join(lines)


def fuse(graph: Dataflow, side_by_side: bool = False) -> Fused:
    """Go backward, and let each elementwise node join the loop of its first user if the shapes agree.

    With `side_by_side`, any loop of its shape that runs in time will do. That suits the body of a scan,
    whose arrays lie alike in memory and are small, so that starting a loop is much of its cost.
    """
    graph = _with_own_writers(graph, keep_shapes=side_by_side)
    interpreted = sum(not node.shape for node in graph.nodes) > MOST_SCALARS
    is_long = len(graph.nodes) > LONG
    groups: list[Group] = []
    first_user: dict[Node, Group] = {}
    next_of_shape: dict[Shape | None, Group] = {}
    stored = set(graph.writes.values())
    for position, node in zip(range(len(graph.nodes), 0, -1), reversed(graph.nodes)):
        pointwise, group = is_elementwise(node), first_user.get(node)
        beside = next_of_shape.get(node.shape) if side_by_side and pointwise and not interpreted else None
        if beside and (group is None or beside.position < group.position):
            stored.add(node)
            group = beside
        if pointwise and interpreted and not node.shape:
            if not (groups and groups[-1].interpreted):
                groups.append(Group([], None, position, interpreted=True))
            if group is not groups[-1]:
                stored.add(node)
            group = groups[-1]
        elif not (pointwise and group and group.loop == node.shape and _has_room(group, is_long)):
            loop = node.shape if pointwise else node.args[0].shape if is_reduction(node) else None
            groups.append(group := Group([], loop, position))
            next_of_shape[loop if pointwise else None] = group
            stored.add(node)
        assert group
        group.nodes.append(node)
        for arg in node.args:
            other = first_user.setdefault(arg, group)
            if other is not group:
                stored.add(arg)
                if group.position < other.position:
                    first_user[arg] = group
    for group in groups:
        group.nodes.reverse()
    return Fused(graph, groups[::-1], stored, is_long)


def _has_room(group: Group, is_long: bool) -> bool:
    """Small arrays gain little from fusing. In a long graph they go by threes, so that kernels repeat."""
    return len(group.nodes) < (3 if is_long and math.prod(group.loop or ()) < 2048 else MOST_PER_GROUP)


def _with_own_writers(graph: Dataflow, keep_shapes: bool) -> Dataflow:
    """Add copies, so that every written port has a node of its own that is really computed."""
    nodes, writes, taken = list(graph.nodes), {}, set()
    for port, node in graph.writes.items():
        if not node.size:
            continue
        if node.op is shapes.reshape and not (keep_shapes or port in graph.reads):
            node = node.args[0]  # a port is in C order, so the same bytes will do
        if node.op is None or node.is_view or node in taken:
            node = infer(elementwise.astype, node, dtype=node.dtype)
            nodes.append(node)
        taken.add(node)
        writes[port] = node
    return Dataflow(nodes, graph.reads, writes, graph.lasting)
