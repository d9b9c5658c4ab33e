"""Deciding which results may overwrite the model's state, or an earlier result, as they are computed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from ....engine.ops import indexing, linalg, shapes
from ...ir.graph import Node, add_at, add_rows, check, has_flags, put, take
from ..fuse import Fused
from ..llvm.primitives import has_native_dtypes, is_elementwise
from ..memory import View, temporary


def is_native(node: Node) -> bool:
    """Whether a node that runs alone has a kernel of its own. If not, NumPy runs it, and may raise."""
    if node.op in (linalg.matmul, linalg.solve_triangular):
        return node.dtype.kind == "f" and has_native_dtypes(node)
    if node.op is indexing.scatter:
        return len(node.args) == 1 and not has_flags(node.options["key"]) and has_native_dtypes(node)
    return node.op in _WITH_KERNELS and has_native_dtypes(node)


_WITH_KERNELS = {shapes.concatenate, shapes.overlap_add, take, put, add_at, add_rows, check}


def overwritable(fused: Fused) -> set[Node]:
    """The nodes that are read only once, and only to have a part added to them."""
    graph = fused.graph
    bases = {node.args[0] for node in graph.nodes if node.op in (add_at, add_rows)}
    readers = Counter(arg for node in graph.nodes for arg in node.args if arg in bases) if bases else {}
    return {x for x in bases.difference(graph.writes.values()) if readers[x] == 1 and x.op and not x.is_view}


def pieces(joined: Node, view: View) -> Iterator[tuple[Node, View]]:
    """Each argument of a concatenation, with its place in `view`, which holds the whole."""
    axis, start = joined.options["axis"], view.start
    for arg in joined.args:
        strides = tuple(stride * (n > 1) for stride, n in zip(view.strides, arg.shape))
        yield arg, view._replace(start=start, shape=arg.shape, strides=strides)
        start += arg.shape[axis] * view.strides[axis] * view.dtype.itemsize


def joined_in_place(fused: Fused, homes: dict[Node, View]) -> dict[Node, View]:
    """`homes`, and more for the nodes that can be computed straight into their concatenation."""
    graph, homes = fused.graph, dict(homes)
    state = {node for port, node in graph.writes.items() if port in graph.lasting}
    in_loops = {node for group in fused.groups if group.loop for node in group.nodes if is_elementwise(node)}
    for node in graph.nodes:
        if node.op is shapes.concatenate and node not in state and is_native(node):
            for arg, piece in pieces(node, homes.setdefault(node, temporary(node.shape, node.dtype))):
                if arg in in_loops and arg.dtype == node.dtype and arg not in state:
                    homes.setdefault(arg, piece)
    return homes


def written_in_place(fused: Fused) -> dict[Node, int]:
    """The nodes that can be computed straight into their ports. The others are copied there at the end.

    State must wait until nothing can fail any more, and until its old contents have had their last reader.
    What is only written need not wait for a guess: if that is wrong, the plain function writes it again.
    """
    graph = fused.graph
    port_behind = {node: port for port, node in graph.reads.items()}
    last_read: dict[int, float] = {}
    turn_of, last_risk, last_error = {}, -1, -1
    written = set(graph.writes.values())
    for turn, group in enumerate(fused.groups):
        node = group.nodes[-1]
        turn_of.update(dict.fromkeys(() if group.interpreted else written.intersection(group.nodes), turn))
        for arg in port_behind.keys() & [arg for member in group.nodes for arg in member.args]:
            # A loop may overwrite the very element that it has just read, but nothing else.
            adds_to_it = node.op in (add_at, add_rows) and arg not in node.args[1:]
            same_element = arg.op is None and (adds_to_it or group.loop == arg.shape == node.shape)
            port = port_behind[arg]
            last_read[port] = max(last_read.get(port, 0), turn + 0.5 * (not same_element))
        if node.is_view:
            if node.args[0] in port_behind:
                port_behind[node] = port_behind[node.args[0]]
        elif group.loop is None and not group.interpreted and (node.op is check or not is_native(node)):
            last_risk, last_error = turn, last_error if node.options.get("is_guess") else turn

    def is_safe(port: int, turn: int) -> bool:
        return (last_risk if port in graph.reads else last_error) < turn >= last_read.get(port, 0)

    # In a step that fits into registers, reading a result back from its port would be a detour.
    is_tiny = all(node.size <= 32 for node in graph.nodes)
    return {
        node: port
        for port, node in graph.writes.items()
        if node in turn_of
        and (port not in graph.lasting or is_safe(port, turn_of[node]))
        and not (is_tiny and fused.readers[node] > 1)
    }
