"""Watching a function run, line by line, for what the tape cannot see: what it reads, and its effects."""

from __future__ import annotations

import inspect
import os
import sys
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType, ModuleType, TracebackType
from typing import Any

from ...engine import Op, Value, thread
from ...engine.callers import PACKAGE_FOLDER, user_line
from .bytecode import ANY_NAME, Mentions, Path, attributes, mentions
from .guards import MISSING, Guards, Line, contents_of
from .reach import Reach
from .tape import Tape

Tracer = Callable[[FrameType, str, Any], Any]

MOST_GUARDS = 100_000
_STANDARD_LIBRARY = (os.path.dirname(os.__file__), "<frozen ")
_SEEN_BY_TAPE = ("", "engine", "compiler")  # parts of this package that tell the tape all they do
_IMPURE_PARTS = ("viz", "diagnosis", "datasets", "checkpoints")


class Watch:
    """Collects the guards of one run, and tells the tape to give up at an effect or an impure call.

    It is Python's trace function for the length of the run, as a debugger would be. `handed` guards the
    lists and dicts that were passed in.
    """

    def __init__(self, tape: Tape, guards: Guards, handed: Guards) -> None:
        self.tape, self.guards, self.handed = tape, guards, handed
        self.reach = Reach(guards, self._impure)
        self._root: CodeType | None = None
        self._ignored: dict[int, CodeType] = {}  # library code, which needs no more attention
        self._lines: dict[int, tuple[CodeType, dict[int | None, Mentions]]] = {}
        self._done: set[tuple[Any, ...]] = set()
        self._muted = False
        self._raised: Line | None = None

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        self._root = getattr(function, "__code__", None)
        debugger, tracer = sys.gettrace(), self._called

        def watched() -> Any:
            sys.settrace(tracer)
            try:
                return function(*args, **kwargs), sys.gettrace()
            finally:
                sys.settrace(debugger)

        result, last_tracer = sys.call_tracing(
            watched, ()
        )  # at a debugger's prompt, tracing is otherwise off
        if last_tracer is not tracer:
            self.tape.give_up("Starting a debugger", *self.guards.line)
        if self._raised:
            self.tape.give_up("Catching an error that may depend on the data", *self._raised)
        self.look_for_effects()
        return result

    def _called(self, frame: FrameType, event: str, _: Any) -> Tracer | None:
        """Python calls this as any function starts. What it returns is called for each of its lines."""
        if id(frame.f_code) in self._ignored or self._muted or self.tape.failure:
            return None
        code, caller = frame.f_code, frame.f_back
        assert caller
        package, part, *_ = f"{frame.f_globals.get('__name__')}.".split(".")
        if package == "tinygrad_edu" and code.co_name == "isolated":
            return (
                self._users_op(frame, caller.f_locals["op"])
                if caller.f_code is Value.result_of.__code__
                else None
            )
        if package in ("tinygrad_edu", "numpy", "contextlib") or package.startswith("namedtuple_"):
            self._ignored[id(code)] = code
            if package == "tinygrad_edu" and part not in _SEEN_BY_TAPE:
                self._our_code(frame, part)
            return None
        helping = package in sys.stdlib_module_names and not caller.f_trace  # at work for NumPy or for us
        if code.co_name == "__del__" or (
            helping and package in ("importlib", "_frozen_importlib", "warnings")
        ):
            return self._mute(frame)
        if helping and package == "random":
            self.guards.line = user_line(frame)
            self._impure("random")
        return None if helping and code.co_filename.startswith(_STANDARD_LIBRARY) else self._follow(frame)

    def _our_code(self, frame: FrameType, part: str) -> None:
        """Layers and optimizers are free of effects, so it is enough to know which attributes they read."""
        self.guards.line = user_line(frame)
        if part in _IMPURE_PARTS:
            self._impure(frame.f_code.co_name)
        for line in mentions(frame.f_code).values():
            names = [attributes(path.steps) for path in line.paths if path.scope != "global"]
            self.reach.mention(line.names.union(*names), ours=True)

    def _users_op(self, frame: FrameType, op: Op) -> Tracer:
        """A user's forward is not watched, since every replay calls it again.

        But it must leave no notes for the derivatives, which are compiled. So what they will read is
        guarded before it runs.
        """
        if thread.state.grad_enabled and not thread.state.deriving and self._is_new(op):
            self.guards.line = user_line(frame)
            for function in filter(None, map(_users_function, op.derivatives)):
                self._read_ahead(function)
        return self._mute(frame)

    def _read_ahead(self, function: FunctionType) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        for line in mentions(function.__code__).values():
            self.reach.mention(line.names - {ANY_NAME})
            for path in line.paths:
                if path.scope == "global":
                    self.reach.follow_global(function.__globals__, path.root, path.steps)
                elif path.root in cells:
                    self.reach.follow(self.guards.cell(cells[path.root], path.root), path.root, path.steps)
                else:
                    self.reach.mention(attributes(path.steps))

    def _mute(self, frame: FrameType) -> Tracer:
        def until_return(frame: FrameType, event: str, _: Any) -> Tracer:
            self._muted = event != "return"
            return until_return

        self._muted, frame.f_trace_lines = True, False
        return until_return

    def _follow(self, frame: FrameType) -> Tracer:
        code = frame.f_code
        if id(code) not in self._lines:
            self._lines[id(code)] = code, mentions(code)
            self.look_for_effects(user_line(frame.f_back))
        self.reach.entering(code, code is self._root)
        lines = self._lines[id(code)][1]
        fresh: Line | None = None  # the line just run, if it ran for the first time

        def on_line(frame: FrameType, event: str, argument: Any) -> Tracer | None:
            nonlocal fresh
            if self.tape.failure:
                return None
            if event == "exception":
                if _came_from_an_op(argument[1], argument[2]):
                    self._raised = self._raised or user_line(frame)
                return on_line
            if fresh:
                self.look_for_effects(fresh)
                fresh = None
            if event == "line" and (line := lines.get(frame.f_lineno)):
                if self._is_new(id(code), frame.f_lasti):
                    fresh = self.guards.line = user_line(frame)
                    self._read_line(line, frame.f_globals)
                for path in line.paths:  # these variables may hold something else each time round
                    if path.scope != "global":
                        self._read_variable(path, frame)
            return on_line

        return on_line

    def _is_new(self, *key: Any) -> bool:
        if key in self._done:
            return False
        self._done.add(key)
        return True

    def _read_line(self, line: Mentions, namespace: dict[str, Any]) -> None:
        for path in line.paths:
            if path.scope == "global":
                self.reach.follow_global(namespace, path.root, path.steps)
        for module in line.imports:
            if module not in sys.modules:
                self._impure(f"import {module}")
            self.reach.open(sys.modules.get(module), module)
        self.reach.mention(line.names)

    def _read_variable(self, path: Path, frame: FrameType) -> None:
        thing = frame.f_locals.get(path.root, MISSING)
        cells = self.reach.cells.get(path.root, ()) if path.scope == "closure" else ()
        cells = [cell for cell in cells if contents_of(cell) is thing]
        outside = cells or id(thing) in self.reach.opened or isinstance(thing, type | ModuleType)
        if self._is_new(path, len(cells), id(thing) if outside else type(thing)):
            self.guards.line = user_line(frame)
            for cell in cells:
                self.guards.cell(cell, path.root)
            (self.reach.follow if outside else self.reach.follow_made)(thing, path.root, path.steps)

    def _impure(self, name: str, thing: Any = None) -> None:
        table = type(thing).__module__.startswith("pandas")
        why = "a pandas object (call .to_numpy() beforehand)" if table else "which is not known to be pure"
        self.tape.give_up(f"`{name}`, {why},", *self.guards.line)

    def look_for_effects(self, line: Line | None = None) -> None:
        """A guard that the function breaks itself is an effect. After a `line`, only quick ones are tried."""
        if len(self.guards.all) > MOST_GUARDS:
            what = f"Reading more than {MOST_GUARDS:,} Python objects (keep data in arrays)"
            self.tape.give_up(what, *self.guards.line)
        for guard in self.guards.broken(thorough=not line):
            if self.guards.switched_to(guard) is None:
                what = f"Changing `{guard.what}`, which lives outside the function,"
                self.tape.give_up(what, *(line or guard.line))
        for guard in self.handed.broken(thorough=not line):
            self.tape.give_up(f"Changing {guard.what} that was passed in", *(line or guard.line))


def _users_function(rule: Any) -> FunctionType | None:
    """What the user wrote for a derivative, which `Op` has wrapped."""
    written = inspect.getclosurevars(rule).nonlocals.get("function") if type(rule) is FunctionType else None
    function = getattr(written, "__func__", written)
    return function if isinstance(function, FunctionType) else None


def _came_from_an_op(error: BaseException, traceback: TracebackType | None) -> bool:
    """An index out of range, say. Other numbers might not raise it, and a replay would not notice."""
    if thread.state.deriving or isinstance(error, AttributeError | StopIteration):
        return False
    while traceback and not traceback.tb_frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        traceback = traceback.tb_next
    return traceback is not None
