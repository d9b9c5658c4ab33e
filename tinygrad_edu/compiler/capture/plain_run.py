"""The first of a new call's two runs: the plain function on the real arguments, watched.

Whatever it does happens for real, and once. So if it does something that cannot be compiled, its result is
simply the call's result. If it does not, it is known to have no effects but those that can be taken back.
"""

from __future__ import annotations

import operator
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array, Listener, Rule, Snapshot, Value, listening, peek, thread
from ...engine.callers import user_line
from ...engine.promises.buffers import is_held
from ...engine.tree import branches, is_container
from .arguments import Arguments
from .guards import Guard, Guards
from .objects import is_nest
from .obstacles import JitError, Line, Obstacle, listed
from .outcome import Outcome
from .source import Source
from .watch import Watch

SECONDS_LOOKING = 1.0  # for more obstacles, after the first


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    line: Line  # where the function starts
    when_gone: Callable[[Any], None]  # told when an object that was passed to it has died


class PlainRun(Watch):
    """Makes the call, and keeps its `result` and its `obstacles`. If `strict`, the first is an error."""

    def __init__(self, call: Call, strict: bool) -> None:
        super().__init__(Guards(Source(), call.line))
        self.call, self.strict = call, strict
        self.obstacles: list[Obstacle] = []
        self.forwards: list[Array] = []  # what the forwards of users' ops returned
        self.arguments = Arguments(self.guards.source, call.when_gone)
        self.arguments.of_call(call.args, call.kwargs)
        self._passed, self._held = Guards(Source(), call.line), Guards(Source(), call.line)
        for x, *_ in self.arguments.taken.values():
            _guard_against_change(x, self._passed)
        self._before, self._deadline = Snapshot(), float("inf")
        self._met: list[Obstacle] = []  # the obstacles, and the looks at numbers
        self._reported: set[int] = set()
        self._notes: list[tuple[Any, Guard]] = []  # the places that those forwards changed
        try:
            self.result = self.run(call.function, call.args, call.kwargs, self.arguments.objects)
            self._finish()
        finally:
            if strict and self.obstacles:
                self.take_back()
                for _, note in reversed(self._notes):
                    note.undo()

    def _finish(self) -> None:
        noted = {place: note.line for place, note in self._notes}
        for (owner, part), guard in self.guards.all.items() if noted else ():
            for place in {(owner, part), (owner, "names"), (owner, "contents")} & noted.keys():
                self.refuse(
                    f"Changing `{guard.what}` in the forward of an op, and reading it elsewhere,",
                    noted[place],
                )
        self.look_for_effects(None)
        if self.strict and self.obstacles:  # the function has caught the error
            raise JitError(listed(self.obstacles))
        if not self.obstacles:
            self.outcome = Outcome(self.result, self._before.kept, self.reach.opened)

    def take_back(self) -> None:
        """Undo the call."""
        self.result = None  # and with it goes its graph
        for guards in (self.guards, self._passed, self._held):
            guards.undo()
        self._before.restore()

    def again(self) -> Any:
        """Make the call once more, after it was taken back. No user's op runs a second time."""
        with listening(Repeating(self.forwards)), np.errstate(all="ignore"):
            return self.call.function(*self.call.args, **self.call.kwargs)

    def tests_of_failure(self) -> list[str]:
        """The tests under which another call would fail as this one did."""
        guards = self.guards.all.values()
        return self.arguments.tests + [g.test for g in guards if not g.slow and self.guards.holds(g)]

    # What it meets

    def refuse(self, what: str, line: Line | None = None) -> None:
        self._meet(Obstacle(what, line or self.guards.line))
        self.obstacles, self.follows_libraries = self._met, False
        if self.strict:
            self.is_over = True
            raise JitError(listed(self.obstacles))

    def peek(self, what: str) -> None:
        if not self.is_over:
            self.refuse(what, user_line())

    def look(self, what: str) -> None:
        """This may be no obstacle, as in `x[i]` with an array argument `x`. The recording will tell."""
        if not (self.is_over or thread.state.deriving):
            self._meet(Obstacle(what, user_line()))

    def _meet(self, obstacle: Obstacle) -> None:
        if obstacle not in self._met:
            self._met.append(obstacle)
        self._deadline = min(self._deadline, time.perf_counter() + SECONDS_LOOKING)

    def before_line(self, *_: Any) -> None:
        if self._met and not self.strict and time.perf_counter() > self._deadline:
            self.obstacles, self.is_over = self._met, True

    def look_for_effects(self, line: Line | None) -> None:
        """A guard that the function breaks itself is an effect. After a `line`, only quick ones are tried."""
        places = {
            self.guards: "lives outside the function",
            self._passed: "was passed in",
            self._held: "is held outside",
        }
        for guards, where in places.items():
            for guard in guards.broken(thorough=not line):
                if id(guard) not in self._reported and not (guards is self.guards and is_switch(guard)):
                    self._reported.add(id(guard))
                    self.refuse(f"Changing `{guard.what}`, which {where},", line or guard.line)

    def assign(self, value: Value, new: Array | None = None) -> None:
        """`value` may be about to change. That includes writing into an array that it hands out."""
        for field in ("buffer", "grad_buffer") if value not in self._before.kept else ():
            if value.birth < self._before.start and is_held(getattr(value, field)):
                it = self.guards.source.name
                self._held.array(getattr(value, field).base, ".data or .grad")
                self.arguments.tests.append(f"{it(is_held)}({it(value)}.{field})")
        self._before.keep(value)

    assign_grad = assign

    def read_grad(self, value: Value, array: Array | None) -> Array | None:
        self.assign(value)
        return array

    def forward(self, forward: Rule, run: Callable[[], Array]) -> Array:
        """A user's forward may do as it likes, since every replay calls it again.

        But it must leave no notes for the rest, which is compiled. So it gets a watch of its own.
        """
        if any(type(listener) is _ForwardWatch for listener in thread.state.listeners):
            return run()
        line = user_line()
        watch = _ForwardWatch(Guards(Source(), line))
        out = watch.run(operator.call, (run,), {}, [forward])
        changed = watch.guards.all.items()
        self._notes += [
            (place, replace(guard, line=line)) for place, guard in changed if not watch.guards.holds(guard)
        ]
        self.forwards.append(np.array(out) if isinstance(out, np.ndarray) else out)
        return out


class _ForwardWatch(Watch):
    """A replay cannot serve a forward that reads Values by itself: the compiled code has their buffers."""

    def look(self, what: str) -> None:
        peek("Using Values in the forward of an op")

    def read(self, value: Value, array: Array) -> Array:
        self.look("")
        return array


class Repeating(Listener):
    """Answers for the forwards of users' ops with what they returned in the plain run."""

    def __init__(self, outputs: list[Array]) -> None:
        self.outputs = iter(outputs)

    def forward(self, forward: Rule, run: Callable[[], Array]) -> Array:
        out = next(self.outputs)
        return np.array(out) if isinstance(out, np.ndarray) else out


def is_switch(guard: Guard) -> bool:
    """Whether the function has set a true-or-false attribute, such as `training`. That can be replayed."""
    return bool(guard.slot and not guard.slot.is_item and type(guard.held) is type(guard.slot.get()) is bool)


def _guard_against_change(x: Any, guards: Guards) -> None:
    what = type(x).__name__
    if isinstance(x, Value):
        guards.attribute(x, "requires_grad", "requires_grad")
        guards.attribute(x, "label", "label")
    elif isinstance(x, np.ndarray):
        guards.array(x, "an array")
    elif is_container(x):
        guards.contents(x, what)
    elif is_nest(x):
        for field in branches(x):
            guards.attribute(x, field, what)
        if hasattr(x, "__dict__"):
            guards.names(x, what)
