"""The first of a new call's two runs: the plain function on the real arguments, watched.

Whatever it does happens for real, and once. So if it does something that cannot be compiled, its result is
simply the call's result. If it does not, it is known to have no effects but those that can be taken back.
"""

from __future__ import annotations

import operator
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array, Listener, Rule, Snapshot, Value, listening, peek, thread
from ...engine.callers import user_line
from ...engine.promises.buffers import is_held
from ...engine.snapshot import rewinding
from ...engine.tree import branches, is_container, leaves
from .arguments import Arguments
from .guards import Guard, Guards
from .objects import is_nest
from .obstacles import JitError, Line, Obstacle, listed
from .outcome import Outcome
from .questions import hiding
from .source import Source
from .stores import holds_numbers, is_first_store, is_store
from .watch import Watch

SECONDS_LOOKING = 1.0  # for more obstacles, after the first


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    line: Line  # where the function starts
    when_gone: Callable[[Any], None]  # told when an object that was passed to it has died


class PlainRun(Watch):
    """Makes the call, and keeps its `result` and its `obstacles`.

    If `strict`, it raises before anything that could not be taken back. With `may_set_up`, new attributes
    are no obstacle: they only make this a call that `is_setting_up`, and is not to be recorded.
    """

    def __init__(self, call: Call, strict: bool, may_set_up: bool) -> None:
        super().__init__(Guards(Source(), call.line))
        self.call, self.strict, self._may_set_up = call, strict, may_set_up
        self.obstacles: list[Obstacle] = []
        self.can_go_back, self.is_setting_up = True, False
        self.forwards: list[Array] = []  # what the forwards of users' ops returned
        self.variables: dict[Any, Guard] = {}  # slots whose content is to be an input of the program
        self.arguments = Arguments(self.guards.source, call.when_gone)
        self.arguments.of_call(call.args, call.kwargs)
        self._passed, self._held = Guards(Source(), call.line), Guards(Source(), call.line)
        for x, *_ in self.arguments.taken.values():
            _guard_against_change(x, self._passed)
        self._before, self._deadline = Snapshot(), float("inf")
        self._met: list[Obstacle] = []  # the obstacles, and the looks at numbers
        self._raises_at_nan = "raise" in np.geterr().values()
        self._reported: set[int] = set()
        self._notes: list[tuple[Any, Guard]] = []  # the places that those forwards changed
        try:
            self.result = self.run(call.function, call.args, call.kwargs, self.arguments.objects)
            self._finish()
        except BaseException:
            if strict and self.obstacles:
                self.take_back()
                for _, note in reversed(self._notes):
                    note.undo()
            raise

    def _finish(self) -> None:
        noted = {place: note.line for place, note in self._notes}
        for (owner, part), guard in self.guards.all.items() if noted else ():
            for place in {(owner, part), (owner, "names"), (owner, "contents")} & noted.keys():
                what = f"Changing `{guard.what}` in the forward of an op, and reading it elsewhere,"
                self.refuse(what, noted[place])
        self.look_for_effects(None)
        if not self.can_go_back and self.strict:  # the function has caught the error
            raise JitError(listed(self.obstacles))
        if not self.obstacles:
            broken = {
                place: guard for place, guard in self.guards.all.items() if not self.guards.holds(guard)
            }
            self.is_setting_up = self._may_set_up and any(map(is_first_store, broken.values()))
            self.variables |= {place: guard for place, guard in broken.items() if holds_numbers(guard.held)}
            made = {place: guard.slot.get() for place, guard in broken.items() if guard.slot}
            self.outcome = Outcome({"result": self.result, **made}, self._before.kept, self.reach.opened)
            self.shared = [x for x, *_ in self.arguments.taken.values()] + [*self.reach.opened.values()]
            self.shared += [x for v in self._before.kept for x in (v.buffer, v.grad_buffer) if is_held(x)]

    def take_back(self) -> None:
        """Undo the call."""
        self.result = None  # and with it goes its graph
        for guards in (self.guards, self._passed, self._held):
            guards.undo()
        self._before.restore()

    def again(self) -> Any:
        """Make the call once more, after it was taken back. It does not print, or run a user's op, twice."""
        repeating = Repeating(self.forwards)
        with listening(repeating), hiding(repeating) as hide, np.errstate(all="ignore"):
            for namespace, name in self.hidden:
                hide(namespace, name)
            return self.call.function(*self.call.args, **self.call.kwargs)

    def tests_of_failure(self) -> list[str]:
        """The tests under which another call would fail as this one did."""
        changing = self._reported | set(map(id, self.variables.values()))
        guards = [guard for guard in self.guards.all.values() if not guard.slow and id(guard) not in changing]
        return self.arguments.tests + [guard.test for guard in guards if self.guards.holds(guard)]

    # What it meets

    def refuse(self, what: str, line: Line | None = None) -> None:
        self._meet(what, line or self.guards.line)
        self.can_go_back = self.follows_libraries = False
        if self.strict:
            self.is_over = True
            raise JitError(listed(self.obstacles))

    def _meet(self, what: str, line: Line, is_certain: bool = True) -> None:
        if Obstacle(what, line) not in self._met:
            self._met.append(Obstacle(what, line))
        self.obstacles = self._met if is_certain else self.obstacles
        self._deadline = min(self._deadline, time.perf_counter() + SECONDS_LOOKING)

    def meet_impure(self, what: str, thing: Any) -> None:
        """Draws can be taken back, unless another thread may be drawing too."""
        source = getattr(thing, "__self__", thing)
        spawns = any("spawn" in path.steps for path in self.line_under_way()[1].paths)  # no part of its state
        if spawns or threading.active_count() > 1 or not (undo := rewinding(source)):
            return self.refuse(what)
        self._held.add(source, "draws", "True", what, undo, varies=True)
        return self._meet(what, self.guards.line)

    def printing(self) -> bool:
        self._meet("`print`", user_line())
        return not self.strict

    def peek(self, what: str) -> None:
        if not self.is_over:
            self.refuse(what, user_line())

    def look(self, what: str) -> None:
        """This may be no obstacle, as in `x[i]` with an array `x`. The recording will tell."""
        if not (self.is_over or thread.state.deriving or ("as an index" in what and self._find_tables())):
            self._meet(what, user_line(), is_certain=False)

    def _find_tables(self) -> bool:
        """A Value indexes a plain array, as in `X[batch]`. Make variables of the arrays on that line."""
        frame, line = self.line_under_way()
        names = {
            part for path in line.paths for part in (path.root, *(getattr(x, "key", x) for x in path.steps))
        }
        locals_ = {id(frame.f_locals.get(path.root)) for path in line.paths}
        tables = {
            place: guard
            for place, guard in self.guards.all.items()
            if guard.slot
            and type(guard.held) in (np.ndarray, np.memmap, tuple)
            and (guard.slot.key in names or not locals_.isdisjoint(map(id, leaves(guard.held))))
            and holds_numbers(guard.held)
        }
        self.variables |= tables
        return bool(tables) or not locals_.isdisjoint(self.arguments.taken)

    def before_line(self, *_: Any) -> None:
        if self._met and time.perf_counter() > self._deadline:
            self.is_over = True
            self.refuse(*self._met[0])

    def look_for_effects(self, line: Line | None) -> None:
        """A guard that the function breaks itself is an effect. After a `line`, only quick ones are tried."""
        if line and not self._raises_at_nan and "raise" in np.geterr().values():
            self._meet("Catching floating-point errors, with np.errstate,", line)
            self._raises_at_nan = True
        places = {
            self.guards: "lives outside the function",
            self._passed: "was passed in",
            self._held: "is held outside",
        }
        for guards, where in places.items():
            for guard in guards.broken(thorough=not line):
                is_allowed = is_store(guard) or (self._may_set_up and is_first_store(guard))
                if id(guard) not in self._reported and not (guards is self.guards and is_allowed):
                    self._reported.add(id(guard))
                    self._meet(f"Changing `{guard.what}`, which {where},", line or guard.line)

    def assign(self, value: Value, new: Array | None = None) -> None:
        """`value` may be about to change. That includes writing into an array that it hands out."""
        for field in ("buffer", "grad_buffer") if value not in self._before.kept else ():
            if value.birth < self._before.start and is_held(getattr(value, field)):
                it = self.guards.source.name
                self._held.array(getattr(value, field).base, ".data or .grad")
                self.arguments.tests.append(f"{it(is_held)}({it(value)}.{field})")
        self._before.keep(value)

    assign_grad = hand_out = assign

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

    def hand_out(self, value: Value) -> None:
        self.look("")

    def read(self, value: Value, array: Array) -> Array:
        self.look("")
        return array


class Repeating(Listener):
    """Answers for the forwards of users' ops with what they returned in the plain run."""

    def __init__(self, outputs: list[Array]) -> None:
        self.outputs = iter(outputs)

    def printing(self) -> bool:
        return False

    def asked(self, thing: Any, name: str) -> None:
        """Nothing is being guarded."""

    def forward(self, forward: Rule, run: Callable[[], Array]) -> Array:
        out = next(self.outputs)
        return np.array(out) if isinstance(out, np.ndarray) else out


def _guard_against_change(x: Any, guards: Guards) -> None:
    what = type(x).__name__
    if isinstance(x, Value):
        guards.attribute(x, "requires_grad", "requires_grad")
        guards.attribute(x, "label", "label")
    elif isinstance(x, np.ndarray):
        guards.array(x, what)
    elif is_container(x):
        guards.contents(x, what)
    elif is_nest(x):
        for field in branches(x):
            guards.attribute(x, field, what)
        if hasattr(x, "__dict__"):
            guards.names(x, what)
