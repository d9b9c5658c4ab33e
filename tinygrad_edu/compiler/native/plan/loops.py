"""The call that runs a loop."""

from __future__ import annotations

import math

from ....engine.ops import shapes
from ...ir.graph import Node, Shape, unpack
from ...ir.loops import Turns
from ..kernels.repeat import Repeat
from ..memory import look_through
from .planner import Plan, Planner


def preferred_orders(turns: Turns) -> dict[int, Shape]:
    """The ports that are the same in every turn and are only used transposed, as a layer's weight is.

    Each is laid out once, ahead of the loop, in the order of axes in which it is used.
    """
    orders = {}
    for port, x in turns.body.reads.items():
        users = [node for node in turns.body.nodes if x in node.args]
        if port >= turns.carried + turns.sliced and [node.op for node in users] == [shapes.transpose]:
            orders[port] = tuple(users[0].options["axes"])
    return orders


def lower_loop(planner: Planner, node: Node, body: Plan, orders: dict[int, Shape], parts: int) -> None:
    """Carries are updated in place among the results. Ports for rows start at the first turn's, and move."""
    turns: Turns = node.options["turns"]
    block, views = planner.place(node), dict(enumerate(map(planner.view, node.args)))
    for port, where in turns.layout()[0].items():
        result = look_through(block, unpack, where, where["shape"])
        assert result
        views[port] = planner.copy(views[port], result) if port < turns.carried else result

    moves = []
    for port, view in views.items():
        views[port] = view = planner.packed(view, order=orders.get(port))
        size = math.prod(view.shape) * view.dtype.itemsize
        if port < turns.carried:
            moves.append((body.slots[port], 0, size // parts))
        elif port < turns.carried + turns.sliced or port >= len(node.args):
            row = size // turns.length
            views[port] = view._replace(start=view.start + turns.reverse * (size - row))
            moves.append((body.slots[port], -row if turns.reverse else row, row // parts))
    planner.call(Repeat(turns.length, tuple(moves), parts), *(views[port] for port in body.slots))
    planner.plan.bodies[len(planner.plan.calls) - 1] = body
