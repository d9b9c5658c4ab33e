"""The call that runs a loop."""

from __future__ import annotations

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


def lower_loop(planner: Planner, node: Node, body: Plan, orders: dict[int, Shape]) -> None:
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
        if port >= len(node.args) or turns.carried <= port < turns.carried + turns.sliced:
            row = view.strides[0] * view.dtype.itemsize
            views[port] = view._replace(start=view.start + turns.reverse * (turns.length - 1) * row)
            moves.append((body.slots[port], -row if turns.reverse else row))
    planner.call(Repeat(turns.length, tuple(moves)), *(views[port] for port in body.slots))
    planner.plan.bodies[len(planner.plan.calls) - 1] = body
