"""Choosing a replay whose guards hold, or recording a new one."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..engine import setting, thread
from ..engine.callers import is_library_file, user_line
from ..engine.modes import State
from .budget import PATIENCE, Budget
from .capture.obstacles import JitError, Line, Obstacle, listed
from .capture.plain_run import Call, PlainRun
from .capture.recording import Recording
from .capture.source import unless
from .loops import Roller
from .native.llvm.machine import missing_llvm
from .replay import EAGER, MISS, Attempt, Replay

MOST_REPLAYS = 32  # kept for one function; the one unused for longest makes room
MOST_SET_UPS = 3  # calls in a row that may add attributes before that counts as an obstacle
_recording = threading.Lock()  # one thread at a time: see capture/questions.py


class Refusal(NamedTuple):
    """Recognises calls like one that could not be followed, so that they are not recorded again."""

    attempt: Attempt
    borrowed: list[weakref.ref[Any]]


class Compiled:
    """The replays of one function, most recently used first."""

    def __init__(self, function: Callable[..., Any], strict: bool, jitted: weakref.ref[Any]) -> None:
        self.function, self.strict, self._jitted = function, strict, jitted
        self.replays: list[Replay] = []
        self._otherwise = functools.partial(_serve, weakref.ref(self))  # a cycle would keep its memory
        self._keep([])
        self.budget = Budget()
        self._refusals: list[Refusal] = []
        self._set_ups = 0
        self.warned = False

    def serve(self, args: tuple[Any, ...], kwargs: dict[str, Any], failure: Any = MISS) -> Any:
        """The result of a call that the latest replay has not served, for the reason `failure`."""
        state = thread.state
        is_heard = state.listeners or state.transforms  # somebody wants to see every op
        result = EAGER if is_heard or failure is EAGER else self._dispatch(args, kwargs, state)
        return self.function(*args, **kwargs) if result is EAGER else result

    def _dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any], state: State) -> Any:
        """The result of a call that the latest replay does not fit, or `EAGER`."""
        for replay in self.replays[1:]:
            if (result := replay.attempt(args, kwargs, state)) is not MISS:
                self._keep([replay, *(other for other in self.replays if other is not replay)])
                return result
        if state.deriving or any(refusal.attempt(args, kwargs, state) is EAGER for refusal in self._refusals):
            return EAGER
        if lack := missing_llvm():
            if self.strict:
                raise JitError(lack)
            self._warn([], lack)
            return EAGER
        if not (self.strict or self.budget.allows_recording()):
            if self.budget.misses >= PATIENCE:
                self._warn([Obstacle("A new shape, Python value or global on every call", self._home())])
            with self.budget.running_eagerly():
                return self.function(*args, **kwargs)
        if not _recording.acquire(blocking=False):
            return EAGER
        try:
            with self.budget.recording(), _without_collector():
                forget = functools.partial(_forget, weakref.ref(self))
                return self._record(Call(self.function, args, kwargs, self._home(), forget))
        finally:
            _recording.release()

    def _record(self, call: Call) -> Any:
        with setting(roller=(roller := Roller())):
            plain = PlainRun(call, self.strict, self._set_ups < MOST_SET_UPS)
        self._set_ups = (self._set_ups + 1) * plain.is_setting_up
        if plain.is_setting_up:
            return plain.result
        # Looks at an array argument show only in a recording. One is made for the sake of the warning too.
        may_say_more = plain.can_go_back and (self.strict or (plain.arguments.arrays and not self.warned))
        if plain.obstacles and not may_say_more:
            self._refuse(plain, plain.obstacles)
            return plain.result
        plain.take_back()
        with setting(roller=Roller(earlier=roller)):
            recording = Recording(plain)
        if recording.obstacles:
            plain.take_back()  # the draws
            result = None if self.strict else plain.again()
            self._refuse(plain, recording.obstacles)
            return result
        replay = Replay(recording, self.budget, self._otherwise)
        self._keep([replay, *self.replays])
        if plain.forwards:  # a user's op may have effects of its own, and has had its turn
            return plain.again()
        # Replay this call too, so that rounding does not depend on which call was the first.
        result = replay.attempt(call.args, call.kwargs, thread.state)
        self.budget.hits = 0  # that was no reuse
        return EAGER if result is MISS else result

    def _refuse(self, plain: PlainRun, obstacles: list[Obstacle]) -> None:
        if self.strict:
            raise JitError(listed(obstacles))
        if self.warned:  # a first failure gets another try: it may have been setting something up
            source = plain.guards.source
            body = [*unless(plain.tests_of_failure(), "return None"), f"return {source.name(EAGER)}"]
            refusal = Refusal(source.function("refusal", "args, kwargs, state", body), source.borrowed)
            self._refusals = [refusal, *self._refusals][:MOST_REPLAYS]
        self._warn(obstacles)

    def _keep(self, replays: list[Replay]) -> None:
        self.replays = replays[:MOST_REPLAYS]
        otherwise = self._otherwise
        if jitted := self._jitted():
            jitted.__call__ = replays[0].call if replays else lambda *args, **kwargs: otherwise(args, kwargs)

    def release(self, above: int = 0) -> None:
        """Free each replay's working memory, if it is `above` so many bytes, until it next runs."""
        for replay in self.replays:
            if replay.program.arena_bytes > above:
                replay.program.release()

    def forget(self, dead: weakref.ref[Any]) -> None:
        """Drop what was recorded for an argument that no longer exists."""
        self._keep([replay for replay in self.replays if dead not in replay.borrowed])
        self._refusals = [refusal for refusal in self._refusals if dead not in refusal.borrowed]

    def _home(self) -> Line:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        is_users = code and not is_library_file(code.co_filename)
        return (code.co_filename, code.co_firstlineno) if code and is_users else user_line()

    def _warn(self, obstacles: list[Obstacle], why: str = "") -> None:
        if not self.warned:
            self.warned = True
            name = getattr(self.function, "__name__", type(self.function).__name__)
            message = f"`{name}` runs eagerly: right, but slower.\n{why or listed(obstacles)}"
            warnings.warn_explicit(message, UserWarning, *(obstacles[0].line if obstacles else self._home()))


def _serve(owner: weakref.ref[Compiled], *call: Any) -> Any:
    compiled = owner()
    assert compiled
    return compiled.serve(*call)


def _forget(owner: weakref.ref[Compiled], dead: weakref.ref[Any]) -> None:
    if compiled := owner():
        compiled.forget(dead)


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """Recording makes many objects that all live until it ends, so they are collected once, at the end."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.collect(0)
            gc.enable()
