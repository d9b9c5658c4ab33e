"""Stage 4: choose a kernel for each group, and a place in memory for each stored node."""

from dataclasses import replace

from ....engine.ops import linalg
from ...ir.graph import Dataflow
from ..fuse import Fused
from ..llvm.machine import Target
from ..llvm.primitives import cost
from ..memory import FIRST_PORT, whole
from .in_place import overwritable, written_in_place
from .lowering import lower
from .planner import Plan, Planner
from .scalars import Scalars

__all__ = ["Plan", "plan"]

# With less work than this, moving data between cores costs more than the second core saves.
LEAST_CYCLES_TO_SHARE = 100_000


def plan(fused: Fused, ports: int, target: Target) -> Plan:
    """The calls that compute `fused`. Ports that change with every call get the first slots."""
    graph = fused.graph
    by_slot = sorted(range(ports), key=lambda port: port in graph.lasting)
    slots = {port: FIRST_PORT + i for i, port in enumerate(by_slot)}
    planner = Planner(
        Plan(target if _cycles(graph) >= LEAST_CYCLES_TO_SHARE else replace(target, threads=1), slots),
        inputs={node: whole(node, slots[port]) for port, node in graph.reads.items()},
        homes={node: whole(node, slots[port]) for node, port in written_in_place(fused).items()},
        overwritable=overwritable(fused),
    )
    scalars = Scalars(planner)
    for group in fused.groups:
        if group.interpreted:
            scalars.lower(group.nodes, fused.stored)
        else:
            lower(planner, group, fused)
    for port, node in graph.writes.items():
        if planner.view(node).buffer.slot != slots[port]:
            planner.copy(planner.view(node), whole(node, slots[port]))
    return planner.plan


def _cycles(graph: Dataflow) -> float:
    """A rough count, at 16 multiply-adds or simple ops a cycle."""
    tensors = (node for node in graph.nodes if node.shape and not node.is_view)
    return sum(x.size * (x.args[0].shape[-1] if x.op is linalg.matmul else cost(x.op)) for x in tensors) / 16
