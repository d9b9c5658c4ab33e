"""The second of a new call's two runs: from the same state, with stand-ins for the arrays, on the tape.

A stand-in cannot pass for an array in every way. So the recording is trusted only if it has taken the very
route of the plain run through the user's code, and has come to the same outcome.
"""

from __future__ import annotations

from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from ...engine import Array, Rule, Value, listening, thread
from ...engine.callers import user_line
from ...engine.tree import branches, leaves
from ..ir.graph import PURE
from .arguments import Arguments
from .bytecode import Mentions
from .guards import Guards, Slot
from .objects import is_array, is_nest
from .obstacles import Line, Obstacle
from .outcome import Outcome
from .plain_run import PlainRun, Repeating
from .results import Results
from .source import Source
from .stand_in import Abandoned, StandIn
from .stores import has_graph, is_store
from .tape import Tape
from .watch import Watch

_ANOTHER_PATH = "Code that takes another path while it is being recorded, as after `type(x) is np.ndarray`,"


class Recording(Watch):
    """Records the call of `plain`, which has been taken back, and takes it back again.

    Unless there are `obstacles`, it then has all that is needed to replay the call.
    """

    def __init__(self, plain: PlainRun) -> None:
        call, self.source, self.tape = plain.call, Source(), Tape()
        super().__init__(Guards(self.source, call.line))
        self.plain = plain
        self.obstacles = list(plain.obstacles)  # if it has any, this run only looks for more
        varying = {id(x) for guard in plain.variables.values() for x in _nodes(guard.held)}
        known = plain.reach.opened.keys() - varying
        self.arguments = Arguments(self.source, call.when_gone, self.tape.argument, known)
        self._entered: dict[Any, Any] = {}  # what each variable slot was given to start with
        self._repeating, self._forwards = Repeating(plain.forwards), 0
        self._raised: Line | None = None
        args, kwargs = self.arguments.of_call(call.args, call.kwargs)
        try:
            for place, guard in plain.variables.items():
                assert guard.slot
                self.guards.slot(guard.slot, guard.what, varies=True)
                self._entered[place] = self.arguments.take(guard.held, guard.slot.reading(self.source))
                guard.slot.put(self._entered[place])
            with listening(self.tape), np.errstate(all="ignore"):
                result = self.run(call.function, args, kwargs, self.arguments.objects)
                with listening(self):
                    self._finish(result)
        except (Abandoned, Exception) as error:
            if not self.obstacles:
                self.obstacles.append(
                    Obstacle(f"Code that raises {error!r} while being recorded", self.guards.line)
                )
        finally:
            self.guards.undo()
            self.tape.restore()

    def _finish(self, result: Any) -> None:
        self.is_over = True
        if self._raised:
            self.refuse("Catching an error that may depend on the data", self._raised)
        self.new_grads = self.tape.finish()
        if self.obstacles:
            return
        stores = self._stores()
        made = {"result": result} | {place: slot.get() for place, slot in stores.items()}
        outcome = Outcome(made, self.tape.kept, self.reach.opened)
        self._verify(outcome)
        real = self.plain.outcome
        copies, arrays = real.copies_in(outcome, self.plain.shared), real.arrays_in(outcome)
        self.results = Results(self.tape, self.arguments, self.reach.opened, copies, arrays)
        self.stores = [slot.writing(self.source, self.results.build(slot.get())) for slot in stores.values()]
        self.expression = self.results.build(result)

        tape = self.tape
        stepped = [x for x in tape.had_grad if tape.outsiders.get(x, {}).get("buffer") in tape.graph.writes]
        self.grad_uses = {value: value.grad_use for value in self.new_grads + stepped if value.has_grad()}
        self.is_steady = all(value.has_grad() == had for value, had in tape.had_grad.items())

    def _stores(self) -> dict[Any, Slot]:
        """The slots that hold something new. Any other change is an obstacle."""
        stores = {}
        for place, guard in self.guards.all.items():
            kept = (
                guard.slot.get() is self._entered[place]
                if guard.slot and guard.varies
                else self.guards.holds(guard)
            )
            if kept:
                continue
            if not (guard.slot and is_store(guard)):
                self.refuse(f"Changing `{guard.what}`, which lives outside the function,", guard.line)
            if has_graph(guard.slot.get()) and not (guard.varies and self._is_unread(guard.held)):
                line = self.plain.guards.all.get(place, guard).line
                self.refuse(f"Carrying a graph from call to call, in `{guard.what}`,", line)
            stores[place] = guard.slot
        return stores

    def _is_unread(self, old: Any) -> bool:
        """Whether the function surely had no use for `old`. If it had, the next call may need its graph."""
        return all(isinstance(x, Value) and x not in self.tape.outsiders for x in leaves(old, is_nest))

    def _verify(self, outcome: Outcome) -> None:
        plain, home = self.plain, self.plain.call.line
        inputs = [x for x, *_ in self.arguments.taken.values() if is_array(x)]
        if self.route != plain.route:
            self.refuse(_ANOTHER_PATH, home)
        if not plain.outcome.agrees(outcome, inputs):
            self.refuse("Code that gives other results while it is being recorded", home)
        if self._forwards > sum(node.op not in PURE for node in self.tape.graph.nodes):
            self.refuse("Calling an op of your own on plain arrays from outside", home)

    # What it meets

    def refuse(self, what: str, line: Line | None = None) -> NoReturn:
        self.obstacles.append(Obstacle(what, line or self.guards.line))
        raise Abandoned

    def meet_impure(self, what: str, thing: Any) -> None:
        if Obstacle(what, self.guards.line) not in self.plain.obstacles:  # those will be taken back
            self.refuse(what)

    def printing(self) -> bool:
        return False

    def peek(self, what: str) -> None:
        """The numbers are at hand, so the run can go on, and show what else is in the way."""
        if not thread.state.deriving:
            self.obstacles.append(Obstacle(what, self.plain.call.line if self.is_over else user_line()))

    def raised(self, line: Line) -> None:
        self._raised = self._raised or line

    def before_line(self, frame: FrameType, line: Mentions) -> None:
        """Code that the plain run has not shown to be harmless never runs."""
        strays = (id(frame.f_code), frame.f_lineno) not in self.plain.lines or self.steps > self.plain.steps
        if strays and not thread.state.deriving:
            if self.obstacles:
                raise Abandoned
            self.refuse(_ANOTHER_PATH)
        for asking, asked in zip(line.paths, line.paths[1:]):
            if asking.root in ("type", "id", "hash") and asking.scope == "global" and not asked.steps:
                self._ask(asking.root, frame.f_locals.get(asked.root), user_line(frame))

    def _ask(self, question: str, thing: Any, line: Line) -> None:
        """These are the questions that Python lets no object answer for itself."""
        for x in leaves(thing, is_nest) if question != "type" or not is_nest(thing) else ():
            passed = (
                isinstance(x, Value) and x in self.arguments.values and id(x) not in self.plain.reach.opened
            )
            if type(x) is StandIn or (passed and question != "type"):
                self.refuse(f"Asking an argument for its type or its identity, with `{question}`,", line)

    def forward(self, forward: Rule, run: Callable[[], Array]) -> Array:
        self._forwards += 1
        return self._repeating.forward(forward, run)

    # What a replay needs

    def name(self, value: Value) -> str:
        """The variable for a Value from outside."""
        return self.arguments.values.get(value) or self.source.name(value)

    def tests(self) -> list[str]:
        """The tests under which another call would be recorded just as this one was."""
        arguments, state, it = self.arguments, thread.state, self.source.name
        outsiders = [value for value in self.tape.outsiders if value not in arguments.values]
        tests = [*arguments.tests, *arguments.fact_tests(self.reach.spelled)]
        tests += arguments.identity_tests([*self.reach.opened.values(), *outsiders])
        tests += [
            f"state.grad_enabled is {state.grad_enabled}",
            f"state.evaluating is {it(state.evaluating)}",
        ]
        if not state.grad_enabled:
            tests.append(f"(state.updating is state.scope) is {state.updating is state.scope}")
        tests += [guard.test for guard in sorted(self.guards.all.values(), key=lambda guard: guard.slow)]
        for value, had in self.tape.had_grad.items():
            v = self.name(value)
            tests.append(f"{v}.has_grad()" if had else f"({v}.grad_buffer is None or not {v}.has_grad())")
        return tests

    def is_repeatable(self) -> bool:
        """Whether a sweep can loop: this takes two arrays, gives one number, and leaves its guards true."""
        arguments, results = self.arguments, self.results.nodes
        if len(arguments.arrays) != 2 or arguments.values or len(results) != 1 or results[0].size != 1:
            return False
        return self.is_steady and not self.stores


def _nodes(thing: Any) -> list[Any]:
    """`thing`, and all that is nested in it."""
    inside = branches(thing).values() if is_nest(thing) else ()
    return [thing, *(x for branch in inside for x in _nodes(branch))]
