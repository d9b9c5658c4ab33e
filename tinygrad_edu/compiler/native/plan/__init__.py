"""Stage 4: choose a kernel for each group, and a place in memory for each stored node."""

from dataclasses import replace

from ....engine.ops import linalg
from ...ir.dealing import deal
from ...ir.graph import Dataflow, Node, check, loop
from ...ir.loops import Turns, narrowed
from ..fuse import Fused, fuse
from ..llvm.machine import MOST_PARTS, Target
from ..llvm.primitives import cost, is_elementwise, is_reduction
from ..memory import FIRST_PORT, whole
from .in_place import is_native, joined_in_place, overwritable, written_in_place
from .loops import lower_loop
from .lowering import lower
from .planner import Plan, Planner
from .scalars import Scalars
from .sharing import share

__all__ = ["Plan", "dealt", "plan"]

# With less work than this, moving data between cores costs more than the second core saves.
LEAST_CYCLES_TO_SHARE = 100_000


def plan(fused: Fused, ports: int, target: Target) -> Plan:
    """The calls that compute `fused`. Ports that change with every call get the first slots."""
    return _lowered(_planner(fused, ports, target), fused, target)


def dealt(graph: Dataflow, target: Target) -> Dataflow:
    """`graph`, with the rows round its loops in the order that suits the threads of `target`."""
    return deal(graph, lambda turns: _shared_out(turns, target)[0])


def _planner(fused: Fused, ports: int, target: Target) -> Planner:
    graph = fused.graph
    by_slot = sorted(range(ports), key=lambda port: port in graph.lasting)
    slots = {port: FIRST_PORT + i for i, port in enumerate(by_slot)}
    return Planner(
        Plan(target if _cycles(graph) >= LEAST_CYCLES_TO_SHARE else replace(target, threads=1), slots),
        inputs={node: whole(node, slots[port]) for port, node in graph.reads.items()},
        homes={node: whole(node, slots[port]) for node, port in written_in_place(fused).items()},
        overwritable=overwritable(fused),
    )


def _lowered(planner: Planner, fused: Fused, target: Target) -> Plan:
    scalars, slots = Scalars(planner), planner.plan.slots
    for group in fused.groups:
        if group.interpreted:
            scalars.lower(group.nodes, fused.stored)
        elif group.nodes[-1].op is loop:
            _loop(planner, group.nodes[-1], target)
        else:
            lower(planner, group, fused)
    for port, node in fused.graph.writes.items():
        if planner.view(node).buffer.slot != slots[port]:
            planner.copy(planner.view(node), whole(node, slots[port]))
    if planner.target.threads > 1:
        share(planner.plan)
    return planner.plan


def _loop(outer: Planner, node: Node, target: Target) -> None:
    """The body of a loop is planned as a step of its own."""
    turns = node.options["turns"]
    parts, body = _shared_out(turns, target)
    target = replace(target, threads=1) if parts > 1 else target
    fused = fuse(body, side_by_side=True)
    inner = _planner(fused, max(len(node.args), max(turns.body.writes) + 1), target)
    inner.plan.callbacks, inner.homes = outer.plan.callbacks, joined_in_place(fused, inner.homes)
    inner.steady = {inner.plan.slots[port] for port in range(turns.carried + turns.sliced, len(node.args))}
    lower_loop(outer, node, _lowered(inner, fused, target), parts)


def _shared_out(turns: Turns, target: Target) -> tuple[int, Dataflow]:
    """Among how many threads to share out a batch, each taking all turns with its rows; and their body.

    They need not wait for each other, so this pays even where one turn is far too short to share.
    """
    body, cycles = turns.body, _cycles(turns.body)
    rows = next(iter(body.writes.values())).shape[:1]
    can_fail = any(
        x.op is check or not (x.is_view or is_elementwise(x) or is_reduction(x) or is_native(x))
        for x in body.nodes
    )
    is_empty = not all(x.size for x in (*body.reads.values(), *body.writes.values()))
    # Going by the carries, a loop and its derivative mostly decide alike, and so keep their rows in place.
    work = max(cycles, 25 * sum(body.reads[port].size for port in range(turns.carried))) * turns.length
    if rows and work >= 4 * LEAST_CYCLES_TO_SHARE and not (is_empty or can_fail):
        parts = _parts_for(rows[0], cycles, target.threads)
        if parts > 1 and (narrow := narrowed(turns, rows[0] // parts)):
            return parts, narrow
    return 1, body


def _parts_for(rows: int, cycles: float, threads: int) -> int:
    """The best divisor of `rows`. Each part reads all the weights, which costs about as much as two rows."""
    most = min(rows, 4 * threads) if cycles < LEAST_CYCLES_TO_SHARE else min(rows // 4, threads)
    counts = [n for n in range(1, min(most, MOST_PARTS) + 1) if rows % n == 0]
    return min(counts, key=lambda n: -(-n // threads) * (rows // n + 2), default=1)


def _cycles(graph: Dataflow) -> float:
    """A rough count, at 16 multiply-adds or simple ops a cycle."""
    tensors = (node for node in graph.nodes if node.shape and not node.is_view)
    return sum(x.size * (x.args[0].shape[-1] if x.op is linalg.matmul else cost(x.op)) for x in tensors) / 16
