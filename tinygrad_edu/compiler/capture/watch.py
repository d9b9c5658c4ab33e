"""Watching a function run, line by line, for what the tape cannot see: what it reads, and its effects."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType, ModuleType, TracebackType
from typing import Any

from ...engine import Listener, Value, lean, listening, thread
from ...engine.callers import PACKAGE_FOLDER, is_library_file, user_line
from ..ir.graph import PURE
from .bytecode import ANY_NAME, Mentions, Path, attributes, mentions
from .guards import Guards
from .objects import MISSING, get_attribute
from .obstacles import Line
from .purity import READERS, UNWATCHED
from .questions import TRUTHFUL, hiding
from .reach import Reach
from .source import GENERATED

Tracer = Callable[[FrameType, str, Any], Any]

MOST_GUARDS = 100_000
MOST_STEPS = 20_000_000  # lines and instructions of Python
_SEEN_BY_TAPE = ("", "engine", "compiler")  # parts of this package that tell the tape all they do
_IMPURE_PARTS = ("viz", "diagnosis", "datasets", "checkpoints")
_ASIDE = ("importlib", "_frozen_importlib", "warnings", "_py_warnings")


class Watch(Listener):
    """Collects the guards of one run, and the route that it takes through the user's code.

    It is Python's trace function for the length of the run, as a debugger would be. Subclasses say what
    becomes of an obstacle.
    """

    needs_graph = False

    def __init__(self, guards: Guards) -> None:
        self.guards, self.reach = guards, Reach(guards)
        self.route, self.steps = 0, 0  # a hash of the instructions run, and how many they were
        self.lines: set[tuple[int, int | None]] = set()  # of the user's code, by the id of the code
        self.is_over = False  # nothing more is to be learnt
        self.follows_libraries = True
        self._code: dict[int, tuple[CodeType, dict[int | None, Mentions], bool, bool]] = {}
        self._ignored: dict[int, CodeType] = {}  # library code, which needs no more attention
        self._done: set[tuple[Any, ...]] = set()
        self._fresh: list[Line | None] = []  # for each frame, the line under way if it never ran before
        self.hidden: list[tuple[dict[str, Any], str]] = []  # see questions.py
        self._muted = False

    def refuse(self, what: str, line: Line | None = None) -> None:
        """The function does something that cannot be compiled."""

    def meet_impure(self, what: str, thing: Any) -> None:
        """The function has got hold of `thing`, or if that is `None`, of something unknown."""
        self.refuse(what)

    def printing(self) -> bool:
        """Whether `print`, which has just been called, is to print."""
        return True

    def hand_out(self, value: Value) -> None:
        """The tape can follow what becomes of `.data`."""

    def look_for_effects(self, line: Line) -> None:
        """`line` has run, or some of it, for the first time."""

    def before_line(self, frame: FrameType, line: Mentions) -> None:
        """A line of the user's is about to run."""

    def run(self, function: Callable[..., Any], args: Any, kwargs: Any, objects: Iterable[Any] = ()) -> Any:
        """Call `function`. Among its arguments, `objects` come from outside as they are."""
        debugger, tracer = sys.gettrace(), self._called

        def watched() -> Any:
            sys._getframe().f_trace_opcodes = True  # Python 3.12 wants to have seen one such frame
            sys.settrace(tracer)
            try:
                return function(*args, **kwargs), sys.gettrace()
            finally:
                sys.settrace(debugger)

        self.reach.refuse = self.meet_impure
        try:
            for thing in (Value, function, *objects):
                self.reach.follow(thing, thing.__name__ if inspect.isroutine(thing) else type(thing).__name__)
            with listening(self), hiding(self) as self._hide, lean():
                result, last_tracer = sys.call_tracing(watched, ())  # at a debugger's prompt, tracing is off
        finally:
            del self.reach.refuse  # no cycle is left, so all this goes as soon as it is dropped
        if (last_tracer is not tracer or self._fresh) and not self.is_over:  # not every line was seen
            self.refuse("Stopping in a debugger", self.guards.line)
        return result

    @contextmanager
    def walking(self, values: list[Any]) -> Iterator[None]:
        """Built-in derivatives read nothing from outside, and they run twice as fast when nobody watches."""
        tracer = sys.gettrace()
        if all(value.node is None or value.node.op in PURE for value in values):
            sys.settrace(None)
        try:
            yield
        finally:
            sys.settrace(tracer)

    # Calls

    def _called(self, frame: FrameType, event: str, _: Any) -> Tracer | None:
        """Python calls this as any function starts. What it returns is called for each of its lines."""
        code = frame.f_code
        if id(code) in self._ignored or self._muted or self.is_over:
            return None
        if id(code) not in self._code:
            package, part, *_ = f"{frame.f_globals.get('__name__')}.".split(".")
            if package in UNWATCHED or package.startswith("namedtuple_") or code.co_filename == GENERATED:
                self._unwatched(frame, package, part)
                return None
            if (package, part) == ("scipy", "sparse") and _only_reads_its_matrix(frame):
                if self._is_outside(matrix := frame.f_locals.get("self")):
                    for name in vars(matrix):
                        self.reach.follow(matrix, "a sparse matrix", (name,))
                return self._mute(frame)
            is_python = package in sys.stdlib_module_names and is_library_file(code.co_filename)
            helping = is_python and not (frame.f_back and frame.f_back.f_trace == self._event)
            if code.co_name == "__del__" or (helping and package in _ASIDE):
                return self._mute(frame)
            if helping and package == "random":
                self.refuse("`random`, a source of random numbers,", user_line(frame))
            if helping and not self.reach.knows(code):  # it is at work for NumPy or for us
                return None
            if not self.follows_libraries and is_library_file(code.co_filename):
                return None
            self._code[id(code)] = (code, *mentions(code), not is_python)
            self.look_for_effects(user_line(frame.f_back))
        _, _, forks, is_users = self._code[id(code)]
        self.reach.entering(code, is_users)
        frame.f_trace = self._event  # first, or Python 3.13 and later leave out the instructions
        frame.f_trace_opcodes = forks and is_users  # a line may hold both sides of a branch
        self._fresh.append(None)
        return self._event

    def _unwatched(self, frame: FrameType, package: str, part: str) -> None:
        code, caller = frame.f_code, frame.f_back
        self.reach.entering(code)
        if package == "numpy":
            for thing in frame.f_locals.values() if caller and caller.f_trace else ():
                self.reach.guard_whole(thing)
            return
        self._ignored[id(code)] = code
        if package == "tinygrad_edu" and part not in _SEEN_BY_TAPE:
            # Layers and optimizers are free of effects, so it is enough to know which attributes they read.
            self.guards.line = user_line(frame)
            if part in _IMPURE_PARTS:
                self.refuse(f"`{code.co_name}`, which is not known to be pure,")
            for line in mentions(code)[0].values():
                names = [attributes(path.steps) for path in line.paths if path.scope != "global"]
                sweeps = any(READERS & {path.root, *path.steps} - {"hasattr"} for path in line.paths)
                self.reach.mention(line.names.union(*names, [ANY_NAME] * sweeps), ours=True)

    def _mute(self, frame: FrameType) -> Tracer:
        self._muted, frame.f_trace_lines = True, False
        return self._until_return

    def _until_return(self, frame: FrameType, event: str, _: Any) -> Tracer:
        self._muted = event != "return"
        return self._until_return

    # Lines

    def _event(self, frame: FrameType, event: str, argument: Any) -> Tracer | None:
        if self.is_over or not self._fresh:
            return None
        code = id(frame.f_code)
        _, lines, _, is_users = self._code[code]
        if event == "exception":
            if _came_from_an_op(argument[1], argument[2]):
                self.raised(user_line(frame))
            return self._event
        if is_users and not thread.state.deriving:  # a derivative may be tried twice: see isolation.py
            self.route, self.steps = hash((self.route, code, frame.f_lasti)), self.steps + 1
        if event == "opcode":
            return self._event
        if fresh := self._fresh[-1]:
            self._fresh[-1] = None
            self.look_for_effects(fresh)
        if event == "return":
            self._fresh.pop()
        elif line := lines.get(frame.f_lineno):
            if is_users:
                self.before_line(frame, line)
            if self._is_new(code, frame.f_lasti, id(frame.f_globals)):
                self._fresh[-1] = self.guards.line = user_line(frame)
                self.lines.add((code, frame.f_lineno))
                self._read_line(line, frame)
            for path in line.paths:  # these variables may hold something else each time round
                if path.scope == "closure" or (path.scope == "local" and path.steps):
                    self._read_variable(path, frame)
            if self.steps > MOST_STEPS or len(self.guards.all) > MOST_GUARDS:
                self.is_over = True
                self.refuse(
                    f"Python of more than {MOST_STEPS:,} steps, or more than {MOST_GUARDS:,} objects,"
                )
        return self._event

    def line_under_way(self) -> tuple[FrameType, Mentions]:
        """The innermost frame that is being watched, and what its present line mentions."""
        frame = sys._getframe()
        while frame.f_back and id(frame.f_code) not in self._code:
            frame = frame.f_back
        return frame, mentions(frame.f_code)[0].get(frame.f_lineno, Mentions([], set(), set()))

    def raised(self, line: Line) -> None:
        """An op has failed, and the error is on its way through `line`."""

    def _is_new(self, *key: Any) -> bool:
        if key in self._done:
            return False
        self._done.add(key)
        return True

    def _read_line(self, line: Mentions, frame: FrameType) -> None:
        for path in line.paths:
            if path.scope == "global":
                self._read_global(path, frame.f_globals, frame.f_builtins)
        for module in line.imports:
            if module not in sys.modules:
                self.refuse(f"The first `import {module}`")
            self.reach.follow(self.guards.item(sys.modules, module, module), module)
        self.reach.mention(line.names)

    def _read_global(self, path: Path, namespace: dict[str, Any], builtins: dict[str, Any]) -> None:
        name, it = path.root, self.guards.source.name
        if name in TRUTHFUL and namespace.get(name, TRUTHFUL[name]) is TRUTHFUL[name]:
            test = f"{it(namespace)}.get({name!r}, {it(TRUTHFUL[name])}) is {it(TRUTHFUL[name])}"
            self.guards.add(namespace, name, test, name)
            self.hidden.append((namespace, name))
            self._hide(namespace, name)
            return
        thing = self.guards.item(namespace, name, name)
        self.reach.follow(
            self.guards.item(builtins, name, name) if thing is MISSING else thing, name, path.steps
        )

    def _read_variable(self, path: Path, frame: FrameType) -> None:
        thing = frame.f_locals.get(path.root, MISSING)
        cells = self.reach.cells.get(path.root, ()) if path.scope == "closure" else ()
        cells = [cell for cell in cells if get_attribute(cell, "cell_contents") is thing]
        outside = bool(cells) or self._is_outside(thing)
        if self._is_new(path, len(cells), id(thing) if outside else type(thing)):
            self.guards.line = user_line(frame)
            for cell in cells:
                thing = self.guards.attribute(cell, "cell_contents", path.root)
            (self.reach.follow if outside else self.reach.follow_made)(thing, path.root, path.steps)

    def _is_outside(self, thing: Any) -> bool:
        return id(thing) in self.reach.opened or isinstance(thing, ModuleType)

    def asked(self, thing: Any, name: str) -> None:
        """`getattr` or `hasattr` is about to look for an attribute."""
        outside = self._is_outside(thing)
        if not self.is_over and self._is_new(name, id(thing) if outside else type(thing)):
            (self.reach.follow if outside else self.reach.follow_made)(thing, type(thing).__name__, (name,))


def _only_reads_its_matrix(frame: FrameType) -> bool:
    """Whether a method of SciPy's sparse matrices is a product, a transpose, or at work for our op."""
    caller = frame.f_back.f_code.co_filename if frame.f_back else ""
    return frame.f_code.co_name in ("__matmul__", "__rmatmul__", "T") or caller.startswith(PACKAGE_FOLDER)


def _came_from_an_op(error: BaseException, traceback: TracebackType | None) -> bool:
    """An index out of range, say. Other numbers might not raise it, and a replay would not notice."""
    if (
        thread.state.deriving
        or not isinstance(error, Exception)
        or isinstance(error, AttributeError | StopIteration)
    ):
        return False
    while traceback and not traceback.tb_frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        traceback = traceback.tb_next
    return traceback is not None
