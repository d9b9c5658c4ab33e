"""The call that runs a loop."""

from __future__ import annotations

import math

from ....engine import Options
from ...ir.graph import Node, unpack
from ...ir.loops import Turns
from ..kernels.kernel import Way
from ..kernels.repeat import Repeat
from ..memory import APART, FIRST_PORT, View, look_through, temporary
from .planner import Plan, Planner


def lower_loop(planner: Planner, node: Node, body: Plan, parts: int) -> None:
    """Carries are updated in place. Ports for rows move with each turn."""
    turns: Turns = node.options["turns"]
    block, views = planner.place(node), dict(enumerate(map(planner.view, node.args)))
    results = {port: _result(block, where) for port, where in turns.layout()[0].items()}
    moves = dict.fromkeys(body.slots, (0, 0))  # in elements: for each turn, and for each part
    for port, view in (results | views).items():
        if port < turns.carried:
            views[port] = planner.copy(_by_part(view, parts), _room_for_carry(results[port], parts))
            moves[port] = 0, views[port].strides[0] if parts > 1 else 0
        else:
            views[port] = planner.packed(view)
            if port < turns.carried + turns.sliced or port in results:
                piece, is_dealt = math.prod(view.shape[1:]) // parts, "dealt" in node.options
                moves[port] = (piece, piece * turns.length) if is_dealt else (piece * parts, piece)
    in_bytes = tuple(
        (body.slots[port], step * views[port].dtype.itemsize, share * views[port].dtype.itemsize)
        for port, (step, share) in moves.items()
        if step or share
    )
    written = tuple(body.slots[port] - FIRST_PORT for port in results)
    kernel = Repeat(turns.length, turns.reverse, in_bytes, parts, written)
    periods = tuple(share * parts for _, share in moves.values())
    planner.call([Way(kernel, 0, periods)], *(views[port] for port in body.slots))
    planner.plan.bodies[len(planner.plan.calls) - 1] = body
    for port in range(turns.carried) if parts > 1 else ():
        planner.copy(views[port], _by_part(results[port], parts))


def _result(block: View, where: Options) -> View:
    result = look_through(block, unpack, where, where["shape"])
    assert result
    return result


def _by_part(carry: View, parts: int) -> View:
    """(parts · rows, ...) → (parts, rows, ...)."""
    if parts == 1:
        return carry
    rows, *rest = carry.shape
    strides = (carry.strides[0] * (rows // parts), carry.strides[0] * (rows > parts), *carry.strides[1:])
    return carry._replace(shape=(parts, rows // parts, *rest), strides=strides)


def _room_for_carry(result: View, parts: int) -> View:
    """Parts write their carries in every turn, so each has its own place, well away from the others."""
    if parts == 1:
        return result
    size, like = math.prod(result.shape) // parts, _by_part(result, parts)
    room = temporary((parts, size + -size % 64 + APART // result.dtype.itemsize), result.dtype)
    return room._replace(shape=like.shape, strides=(room.strides[0], *like.strides[1:]))
