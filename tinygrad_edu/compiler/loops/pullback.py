"""The derivative of a loop is a loop the other way, whose body is the backward pass of one turn."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ...engine import Value, ancestors, as_value, setting, walk
from ...engine.folded import Joint, result
from ...engine.promises.dtypes import BARE
from ...engine.transforms.script import Script
from ..ir.graph import loop
from .body import Body, Given, is_view, replay


class Pullback:
    """Writes down the engine's own backward walk through one turn of `forward`, as `body`.

    It leads to the `wanted` inputs, from the outputs whose numbers are `seeded`.
    With `on_values`, it can be differentiated again.
    """

    seeds: dict[Value, int]  # the inputs of `body` that are gradients, each with the number of its output
    reads: dict[Value, Value]  # its other inputs, each with the Value of the forward turn that it stands for
    parts: dict[Value, Value]  # for each wanted row and fixed input of `forward`, its gradient in one turn
    carried: dict[Value, Value]  # for each carry of `forward` that gets a gradient, the carry that holds it

    def __init__(
        self, forward: Body, given: Given, wanted: set[Value], seeded: Iterable[int], on_values: bool
    ) -> None:
        carries = list(forward.carries)
        with setting(listeners=(), grad_enabled=True):
            script, examples = Script(), forward.first_turn(given)
            for x, example in examples.items():
                example.requires_grad = x in wanted or (x in forward.carries and x.requires_grad)
            with script.recording():
                known = replay(forward.calls, examples)
                outputs = [known.get(x, x) for x in forward.outputs]
                numbers = _with_gradients(outputs, [examples[x] for x in carries], seeded)
                self.seeds = {_zeros_like(outputs[i], on_values): i for i in numbers}
                found = _walk([(outputs[i], seed) for seed, i in self.seeds.items()], on_values)
        found = {x: as_value(found[example], BARE) for x, example in examples.items() if example in found}

        # For a carry, the gradient that leaves one turn is the one that enters the turn before.
        holders = {carries[i]: seed for seed, i in self.seeds.items() if i < len(carries)}
        successors = {seed: found.get(x, _zeros_like(seed, False)) for x, seed in holders.items()}
        self.carried = {x: seed for x, seed in holders.items() if x in found}
        self.parts = {x: part for x, part in found.items() if x not in forward.carries}

        saved = {known[x]: x for x in known if x not in forward.makers or _is_worth_saving(forward, x)}
        rows = [seed for seed in self.seeds if seed not in successors]
        rows += [x for x in saved if saved[x] in forward.varying]
        fixed = [x for x in saved if saved[x] not in forward.varying]
        ys = list(self.parts.values())
        body = Body(script.calls, successors, rows, fixed, ys, forward.length, not forward.reverse).pruned()
        self.reads = {x: saved[x] for x in body.inputs if x in saved}
        self.body = replace(body, ys=[part for x, part in self.parts.items() if x in forward.varying])


def _with_gradients(outputs: list[Value], carries: list[Value], seeded: Iterable[int]) -> list[int]:
    """The outputs that have a gradient in some turn. What lies only behind the others gets none at all."""
    numbers = {i for i in seeded if outputs[i].requires_grad}
    while True:
        behind = set(ancestors(*(outputs[i] for i in numbers)))
        more = {i for i, carry in enumerate(carries) if carry in behind} - numbers
        if not more:
            return sorted(numbers)
        numbers |= more


def _zeros_like(x: Value, requires_grad: bool) -> Value:
    return Value(np.zeros(x.shape, x.dtype), requires_grad=requires_grad)


def _walk(seeds: list[tuple[Value, Value]], on_values: bool) -> dict[Value, Value]:
    summed: dict[Value, Value] = {}
    for out, seed in seeds:
        summed[out] = summed[out] + seed if out in summed else seed
    return walk(ancestors(*summed), summed, on_values=on_values)


def _is_worth_saving(forward: Body, x: Value) -> bool:
    """The backward loop redoes only what takes no work."""
    call = forward.makers[x]
    return x in forward.varying and not (
        is_view(call) or call.op in (loop, result) or isinstance(call.op, Joint)
    )
