"""One recorded call, with all that is needed to replay it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Any

from ...engine import Value, setting, thread
from ..ir.graph import PURE
from .arguments import Arguments
from .guards import Guards, Line
from .results import Results
from .source import Source, is_instance
from .stand_in import StandIn, without_stand_ins
from .tape import Tape
from .watch import Watch


class Recording:
    """Calls `function`, and keeps its `result`. If `tape.failure` is set, it ran eagerly and that is all.

    `line` is where the function starts. `when_gone` is told when an object that was passed to it has died.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: Any,
        kwargs: Any,
        strict: bool,
        line: Line,
        when_gone: Callable[[Any], None],
    ) -> None:
        self.source, self.tape = Source(), Tape(strict)
        self.arguments = Arguments(args, kwargs, self.tape, self.source, when_gone)
        self.outside = Guards(self.source)
        self.outside.line = line
        self._grad_enabled, self._evaluating = thread.state.grad_enabled, thread.state.evaluating
        try:
            self.result = self._run(function, line)
        finally:
            if self.tape.failure and strict:
                self._undo()
            else:
                self.arguments.hand_back()

    def _run(self, function: Callable[..., Any], line: Line) -> Any:
        tape, arguments = self.tape, self.arguments
        watch = Watch(tape, self.outside, arguments.handed)
        self._reached = watch.reach.opened
        watch.reach.follow(function, getattr(function, "__name__", "The function"))
        for thing in arguments.objects:
            watch.reach.follow(thing, type(thing).__name__)
        with setting(listeners=() if tape.failure else (tape,)):
            result = watch.run(function, arguments.args, arguments.kwargs)
        if not tape.failure:
            self.new_grads = tape.finish(line)
            self.switches = {guard.switch: self.outside.switched_to(guard) for guard in self.outside.broken()}
            self.results = Results(result, tape, self.source, arguments.values, self._reached)
            if self.results.stranger:
                tape.give_up(f"Returning a {self.results.stranger} (use a tuple, list or dict)", *line)
        if tape.failure:
            tape.give_up(*tape.failure)  # when strict, again: the function may have caught the error
            self._replace_stored_stand_ins()
            return without_stand_ins(result)
        passed = {name: value for value, name in arguments.values.items()}
        return eval(self.results.expression, self.source.namespace, self.results.first | passed)

    def _replace_stored_stand_ins(self) -> None:
        """After `history.append(x)` or `self.last = x`, the user should find an array there."""
        for thing in self._reached.values():
            holder = vars(thing) if is_instance(thing) and hasattr(thing, "__dict__") else thing
            if isinstance(holder, dict | list | deque):
                for key, item in list(holder.items() if isinstance(holder, dict) else enumerate(holder)):
                    if type(item) in (StandIn, tuple) and (plain := without_stand_ins(item)) is not item:
                        holder[key] = plain

    def name(self, value: Value) -> str:
        """The variable for a Value from outside."""
        return self.arguments.values.get(value) or self.source.name(value)

    def guards(self) -> list[str]:
        """The tests under which another call would be recorded just as this one was."""
        reached = [x for x in self._reached.values() if isinstance(x, Value)]
        tests = [*self.arguments.tests, *self.arguments.identity_tests(reached)]
        tests.append(f"state.grad_enabled is {self._grad_enabled}")
        tests.append(f"state.evaluating is {self.source.name(self._evaluating)}")
        tests += [guard.test for guard in sorted(self.outside.all.values(), key=lambda guard: guard.slow)]
        for value, had in self.tape.had_grad.items():
            tests.append(f"{self.name(value)}.has_grad() is {had}")
        return tests

    def guards_of_failure(self) -> list[str]:
        """The tests under which another call would fail as this one did."""
        guards = self.outside.all.values()
        return self.arguments.tests + [g.test for g in guards if not g.slow and self.outside.holds(g)]

    def is_repeatable(self) -> bool:
        """Whether a sweep can loop: this takes two arrays, gives one number, and leaves its guards true."""
        arguments, results = self.arguments, self.results.nodes
        if len(arguments.arrays) != 2 or arguments.values or len(results) != 1 or results[0].size != 1:
            return False
        steady = all((value.grad_buffer is not None) == had for value, had in self.tape.had_grad.items())
        return steady and not self.switches

    def take_back(self) -> bool:
        """Undo the call, unless it ran a user's op: that may have had effects of its own."""
        if any(node.op not in PURE for node in self.tape.graph.nodes):
            return False
        self._undo()
        return True

    def _undo(self) -> None:
        self.tape.undo()
        self.outside.undo()
        self.arguments.handed.undo()
