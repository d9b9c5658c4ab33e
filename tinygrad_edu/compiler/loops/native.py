"""A body as a graph of the IR. Even while the step around it is only being recorded, it runs natively."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ...engine import Array, Value, setting
from ..capture.tape import Tape
from ..ir.graph import Dataflow, Node, loop
from ..ir.loops import Turns
from ..ir.shape_rules import infer
from ..ir.simplify import simplify
from ..native.memory import aligned
from ..native.run.program import Program
from .body import Body, Given, replay


class TurnFailed(Exception):
    """Some turn met a bad index or the like. Taken one by one, the turns will say which."""


def recorded(body: Body, given: Given) -> tuple[Dataflow, list[int]]:
    """One turn, recorded as `jit` records a function, and the port of each output. Equal ys share one."""
    tape, examples = Tape(), body.first_turn(given)
    taken = [*body.outputs, *(x for call in body.calls for x in call.inputs)]
    constants = {x: Value.around(x.frozen()) for x in taken if x not in body.makers and x not in examples}
    with setting(listeners=(tape,), grad_enabled=False):
        known = replay(body.calls, constants | {x: tape.argument(v.frozen()) for x, v in examples.items()})
    carries = range(len(body.carries))
    ports = [*carries, *range(len(examples), len(examples) + len(body.ys))]
    writes = {port: tape.node_of(known[x]) for port, x in zip(ports, body.outputs)}
    graph = simplify(replace(tape.graph, writes=writes, lasting=set(carries)))
    stacked: dict[Node, int] = {}
    ports[len(carries) :] = [
        stacked.setdefault(graph.writes[port], len(examples) + len(stacked)) for port in ports[len(carries) :]
    ]
    graph.writes = {port: graph.writes[port] for port in carries} | {port: x for x, port in stacked.items()}
    return graph, ports


@contextmanager
def _unwatched() -> Iterator[None]:
    """LLVM's doings are none of the recorded function's."""
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(tracer)


@_unwatched()
def run(turns: Turns, *arrays: Array) -> Array:
    """The step that is compiled later has the very same body, so it finds this code ready."""
    reads = [Node(None, (), {}, x.shape, x.dtype) for x in arrays]
    node = infer(loop, *reads, turns=turns)
    program = Program(Dataflow([node], dict(enumerate(reads)), {len(reads): node}), len(reads) + 1)
    block = aligned(node.shape, node.dtype)
    if program.pool:
        program.pool.wake()
    if program.launch(*(np.asarray(x, order="C") for x in arrays), block):
        program.raise_if_interrupted()
        raise TurnFailed
    return block
