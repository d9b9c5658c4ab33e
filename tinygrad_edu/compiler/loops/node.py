"""A whole loop as one node of the engine's graph, with its derivative and its rule for `vmap`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...engine import Array, Options, Value, read, setting, thread
from ...engine.folded import Gradients, Joint, result
from ...engine.modes import deriving
from ...engine.ops import shapes
from ...engine.ops.elementwise import positive
from ...engine.promises.dtypes import BARE
from ...engine.transforms.batching import RULES, Flags
from ...engine.transforms.scanning import Values, turn_by_turn
from ...engine.transforms.script import Call, Script
from ...engine.transforms.trace import Trace
from ..ir.graph import loop, unpack
from ..ir.loops import Turns
from .body import Body, Given, replay
from .native import recorded, run
from .products import Totals, hoisted
from .pullback import Pullback


@dataclass(frozen=True, eq=False, repr=False)
class Rolled:
    """What the derivative and `vmap` must know of a loop. The compiled step keeps only `turns`."""

    turns: Turns
    source: Body  # its ys end with what is saved for the derivative
    ports: list[int]  # of each output
    wanted: set[Value]  # the inputs to which a gradient may have to flow

    def places(self) -> list[Options]:
        """Where `unpack` finds each output."""
        return list(map(self.turns.layout()[0].__getitem__, self.ports))

    def hung_on(self, joint: Value, numbers: Values) -> Values:
        """The loop's outputs, each a result of `joint` if a gradient can reach it."""
        outputs = enumerate(zip(self.source.outputs, numbers))
        return [result(joint, x, number=i) if like.requires_grad else x for i, (like, x) in outputs]


@deriving  # which leaves each operand its dtype
def roll(body: Body, given: Given) -> list[Value]:
    """Run the loop. Returns its last carries and its stacked ys."""
    count = len(body.outputs)
    body, given = hoisted(body, given)
    wanted = {x for x in body.inputs if given[x].requires_grad and thread.state.grad_enabled}
    if wanted:
        reads = Pullback(body, given, wanted, range(count), on_values=False).reads.values()
        at_hand = {*body.rows, *body.fixed, *body.ys}
        body = replace(body, ys=body.ys + [x for x in reads if x not in at_hand])
    graph, ports = recorded(body, given)
    turns = Turns(graph, body.length, body.reverse, len(body.carries), len(body.rows), run)
    rolled, inputs = Rolled(turns, body, ports, wanted), [given[x] for x in body.inputs]
    block = loop(*inputs, turns=turns, rolled=rolled)
    numbers = [unpack(block, **where) for where in rolled.places()]
    return (rolled.hung_on(scan(*inputs, *numbers, rolled=rolled), numbers) if wanted else numbers)[:count]


def _derivative(gradients: Gradients, node: Array, *inputs: Array, rolled: Rolled) -> list[Array | None]:
    forward, seeds = rolled.source, {i: _value(x) for i, x in gradients.of.items()}
    node, *values = map(_value, (node, *inputs))
    on_values = thread.state.grad_enabled and any(x.requires_grad for x in (node, *seeds.values()))
    given, outputs = dict(zip(forward.inputs, values)), values[len(forward.inputs) :]
    try:
        back = Pullback(forward, given, rolled.wanted, seeds, on_values)
        saved = _saved(back, forward, given, rolled.hung_on(node, outputs) if node.requires_grad else outputs)
        found = _run_backward(back, forward, saved, seeds)
    except Exception:  # if it was no fault of the rolling, the turns will raise it again
        found = _pulled_turn_by_turn(rolled, given, seeds)
    parts = [found.get(x) if x in rolled.wanted else None for x in forward.inputs]
    return [x if x is None or on_values else read(x) for x in parts] + [None] * len(outputs)


def _saved(back: Pullback, forward: Body, given: Given, outputs: Values) -> Given:
    """What the backward loop reads of the forward one."""
    carried = len(forward.carries)
    known = dict(zip(forward.ys, outputs[carried:])) | {x: given[x] for x in (*forward.rows, *forward.fixed)}
    if missing := [x for x in back.reads.values() if x not in known]:  # a higher derivative may read more
        known |= dict(zip(missing, roll(replace(forward, ys=missing), given)[carried:]))
    return {x: known[meant] for x, meant in back.reads.items()}


def _pulled_turn_by_turn(rolled: Rolled, given: Given, seeds: dict[int, Value]) -> Given:
    wanted = {x: value for x, value in given.items() if x in rolled.wanted}
    trace = Trace(lambda variables: _unrolled(*(given | variables).values(), rolled=rolled), wanted)
    return dict(zip(wanted, map(_value, trace.pull([seeds.get(i) for i in range(len(trace.outputs))]))))


def _run_backward(back: Pullback, forward: Body, saved: Given, seeds: dict[int, Value]) -> Given:
    """The gradient for each input of `forward` that has one."""
    given = saved | {x: seeds.get(i, _value(np.zeros(x.shape, x.dtype))) for x, i in back.seeds.items()}
    fixed = [x for x in back.parts if x not in forward.varying]
    sums = Totals(back.body, [back.parts[x] for x in fixed])
    body = sums.body
    outputs = roll(body.pruned(), given | sums.zeros) if body.outputs else []
    last, stacked = dict(zip(body.carries, outputs)), dict(zip(body.ys, outputs[len(body.carries) :]))
    found = {carry: last[seed] for carry, seed in back.carried.items()}
    found |= {x: stacked[part] for x, part in back.parts.items() if x in forward.varying}
    known = {x: given[x] for x in body.rows} | {x: last[x] for x in sums.zeros} | stacked
    return found | {x: total(known) for x, total in zip(fixed, sums.totals)}


def _value(x: Array) -> Value:
    return x if isinstance(x, Value) else Value.around(x[()], BARE)


class Batches(Value):
    """Under `vmap`, what a `call` with several outputs gives. It only holds those, each for all examples."""

    __slots__ = ("call", "outputs")
    call: Call
    outputs: Values

    @classmethod
    def of(cls, outputs: Values, call: Call, count: int) -> Batches:
        made = cls.around(np.broadcast_to(call.result.buffer, (count, *call.result.shape)))
        made.call, made.outputs = call, outputs
        return made


def _for_all_examples(call: Call, inputs: Values, flags: Flags) -> Batches:
    """Many loops side by side are one loop, whose body works on them all."""
    body: Body = call.options["rolled"].source
    given, count = dict(zip(body.inputs, inputs)), len(inputs[flags.index(True)])
    if call.op is scan and not any(x.requires_grad for x in inputs):  # the loop has been run already
        return Batches.of(inputs[len(given) :], call, count)
    batches = {x for x, flag in zip(body.inputs, flags) if flag}
    given |= {
        x: shapes.broadcast_to(given[x], shape=(count, *x.shape)) for x in body.carries if x not in batches
    }
    given |= {x: given[x].swapaxes(0, 1) for x in body.rows if x in batches}
    wide, names = _widened(body, given, {*batches, *body.carries}, count)
    outputs, carried = roll(wide, {names[x]: given[x] for x in body.inputs}), len(body.carries)
    return Batches.of(outputs[:carried] + [y.swapaxes(0, 1) for y in outputs[carried:]], call, count)


def _widened(body: Body, given: Given, batches: set[Value], count: int) -> tuple[Body, Given]:
    """`body` for `count` examples at once, and the new names of its inputs."""
    with setting(listeners=()):
        script, names = Script(), body.first_turn(given)
        for x, name in names.items():
            name.requires_grad = given[x].requires_grad or (x in body.carries and x.requires_grad)
        with script.recording():
            known, wide = replay(body.calls, names, batches), body.reached_from(batches)
            outputs = [
                known[x] if x in wide else shapes.broadcast_to(known.get(x, x), shape=(count, *x.shape))
                for x in body.outputs
            ]
    carries, rows, fixed = ([names[x] for x in some] for some in (body.carries, body.rows, body.fixed))
    ys, checks = outputs[len(carries) :], tuple(known[x] for x in body.checks if x in body.makers)
    wider = Body(
        script.calls, dict(zip(carries, outputs)), rows, fixed, ys, body.length, body.reverse, checks
    )
    return wider, names


def _picked(call: Call, inputs: list[Any], flags: Flags) -> Any:
    """The rule for `unpack` and `result`."""
    whole = inputs[0]
    if call.op is unpack:
        return whole.outputs[whole.call.options["rolled"].places().index(call.options)]
    return positive(whole.outputs[call.options["number"]])


def _unrolled(*inputs: Value, rolled: Rolled) -> Values:
    body, given = rolled.source, dict(zip(rolled.source.inputs, inputs))

    def turn(carry: Values, row: Values) -> tuple[Values, Values]:
        known = replay(body.calls, given | dict(zip(body.inputs, carry + row)))
        return [known.get(x, x) for x in body.carries.values()], [known.get(x, x) for x in body.ys]

    first, rows = [given[x] for x in body.carries], [given[x] for x in body.rows]
    last, ys = turn_by_turn(turn, first, rows, body.length, body.reverse)
    return last + ys


scan = Joint("scan", _derivative, _unrolled)
RULES.update({loop: _for_all_examples, scan: _for_all_examples, unpack: _picked, result: _picked})
