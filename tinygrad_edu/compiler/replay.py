"""A recording, compiled, behind a generated Python function that checks its guards and runs it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..engine import thread
from .budget import Budget
from .capture.recording import Recording
from .capture.source import unless
from .ir.graph import Node
from .native.run.program import Binding, Program, lent

MISS = object()  # the guards do not hold: try another replay, or record a new one
EAGER = object()  # the function must run undecorated this time
Attempt = Callable[[tuple[Any, ...], dict[str, Any], Any], Any]


class Replay:
    """`attempt(args, kwargs, state)` returns the function's result, `MISS` or `EAGER`.

    A run counts as a hit in `budget`, and `call` hands what it cannot serve to `otherwise`.
    A sweep needs its two ends apart: `prepare` checks the guards and binds the ports, and `finish` hands
    the gradients to their Values.
    """

    def __init__(self, recording: Recording, budget: Budget, otherwise: Callable[..., Any]) -> None:
        self._caller = {"budget": budget, "otherwise": otherwise}
        self.program = Program(recording.tape.graph, len(recording.tape.ports), _after_forwards(recording))
        self.results = recording.results.nodes
        self.is_repeatable = recording.is_repeatable()
        source, it = recording.source, recording.source.name
        self._source, self.borrowed, turn = source, source.borrowed, it(self.program.turn)

        guards = unless(recording.tests(), "break")
        before, after = self._before(recording), self._after(recording)
        buffers = [f"r{i} = {self._result_buffer(node)}" for i, node in enumerate(self.results)]
        arrays = ", ".join([*recording.arguments.arrays, *(f"r{i}" for i in range(len(buffers)))])
        run = [
            *before,
            *buffers,
            f"if {it(self.program.launch)}({arrays}):  # it failed, and has changed nothing",
            f"    {it(self.program)}.raise_if_interrupted()",
            f"    failure = next({it(_after_failures(recording))}); break",
            *after,
            "budget.hits += 1",
            f"return {recording.expression}",
        ]
        locked = [
            f"try: {turn}.pop()",
            f"except IndexError: failure = {it(EAGER)}; break  # another thread is running it",
            "try:",
            *(f"    {line}" for line in run),
        ]
        self.lines = self._once([*guards, *locked, f"finally: {turn}.append(True)"])
        self.attempt: Attempt = self._function(
            "attempt", "args, kwargs, state", [*self.lines, "return failure"]
        )
        self._ends = ([*self._once([*guards, *before, "return"]), "return failure"], [*after, "pass"])

    def _once(self, lines: list[str]) -> list[str]:
        """A block that `break` leaves, with the reason in `failure`."""
        return [f"failure = {self._source.name(MISS)}", "while True:", *(f"    {line}" for line in lines)]

    def _function(self, name: str, parameters: str, lines: list[str]) -> Callable[..., Any]:
        return self._source.function(name, parameters, lines, **self._caller, thread=thread)

    @functools.cached_property
    def call(self) -> Callable[..., Any]:
        """The jit function itself, while this is its latest replay. One more call in between would show."""
        watched = "if state.listeners or state.transforms: return otherwise(args, kwargs)"
        lines = ["state = thread.state", watched, *self.lines, "return otherwise(args, kwargs, failure)"]
        return self._function("call", "*args, **kwargs", lines)

    @functools.cached_property
    def prepare(self) -> Attempt:
        return self._source.function("prepare", "args, kwargs, state", self._ends[0])

    @functools.cached_property
    def finish(self) -> Callable[[], None]:
        return self._source.function("finish", "", self._ends[1])

    def _result_buffer(self, node: Node) -> str:
        """A scalar is copied out of its buffer, so one will do. An array is the caller's to keep."""
        it = self._source.name
        return (
            f"{it(np.empty)}({node.shape}, {it(node.dtype)})" if node.shape else it(np.empty((), node.dtype))
        )

    def _before(self, recording: Recording) -> list[str]:
        it, program, graph = self._source.name, self.program, recording.tape.graph
        bindings, names, tests, lines = [], [], [], []
        for port, place in enumerate(recording.tape.ports):
            like = graph.reads.get(port) or graph.writes.get(port)
            if place is None or like is None:
                continue
            name = recording.name(place.value)
            if port in graph.reads or place.field == "buffer":
                in_place = place in recording.tape.in_place
                bindings.append(Binding(port, place.field, like, port in graph.writes, in_place))
                names.append(name)
                tests.append(f"{name}.{place.field} is {it(program.bound)}[{port}]")
            elif place.value in recording.arguments.values:
                lines.append(
                    f"grad{port} = {it(program)}.point({port}, {it(lent)}({like.shape}, {it(like.dtype)}))"
                )
        if bindings:
            lines.append(f"if not ({' and '.join(tests)}):")
            lines.append(f"    if not {it(program)}.bind({it(bindings)}, ({', '.join(names)},)): break")
        return lines + [f"{it(program.pool)}.wake()"] * bool(program.pool)

    def _after(self, recording: Recording) -> list[str]:
        it, tape, lines = self._source.name, recording.tape, []
        for value in recording.new_grads:
            name, port = recording.name(value), tape.outsiders[value].get("grad_buffer", -1)
            if port not in tape.graph.writes:
                lines.append(f"{name}.grad_buffer = None")
            elif port not in tape.graph.reads:  # only written, so the Value's old buffer was not needed
                own = value not in recording.arguments.values
                buffer = (
                    it(self.program.point(port, lent(value.shape, value.dtype))) if own else f"grad{port}"
                )
                lines.append(f"{name}.grad_buffer = {buffer}")
        lines += [f"{recording.name(value)}.grad_use = {use}" for value, use in recording.grad_uses.items()]
        return lines + recording.stores


def _after_forwards(recording: Recording) -> Callable[[], bool]:
    """The forward of a user's op may change, only now and then, something that the rest was compiled for."""
    guards = recording.guards.all.values() if recording.plain.forwards else ()
    tests = ["True", *(guard.test for guard in guards if not guard.slow)]
    return recording.source.function("unchanged", "", [*unless(tests, "return False"), "return True"])


def _after_failures(recording: Recording) -> Iterator[Any]:
    """What a run that fails returns, each time. Most failures are errors, which the function must raise.

    But a check may also fail on numbers for which there is another way, as for a NaN behind a mask. So the
    2nd, 4th, 8th, ... failure asks for a new recording, unless that would run a user's op yet again.
    """
    may_ask = not recording.plain.forwards
    return (MISS if may_ask and n > 1 and n.bit_count() == 1 else EAGER for n in itertools.count(1))
