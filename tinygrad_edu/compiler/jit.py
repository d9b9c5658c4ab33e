"""`jit`: choose a replay whose guards hold, or record a new one."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import warnings
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar, overload

from ..engine import thread
from ..engine.callers import is_library_file, user_line
from ..engine.modes import State
from .capture.recording import Recording
from .capture.source import unless
from .native.run.program import STAGES
from .replay import EAGER, MISS, Attempt, Replay

Function = TypeVar("Function", bound=Callable[..., Any])

MOST_REPLAYS = 32  # kept for one function; the one unused for longest makes room
PATIENCE = 24  # recordings in a row that were never replayed, after which only a few more are tried


@overload
def jit(function: Function, *, strict: bool = False) -> Function: ...
@overload
def jit(*, strict: bool = False) -> Callable[[Function], Function]: ...
def jit(function: Any = None, *, strict: bool = False) -> Any:
    """Compile `function` to native code. It gives the same results, to rounding, only sooner.

    The first call runs as usual and is recorded. Later calls replay the recording for as long as the shapes,
    the Python values and everything else that it read are the same; otherwise they are recorded anew.
    What cannot be followed, such as `.item()` or `print`, makes the function run eagerly, with a warning
    that names the line. With `strict=True` it raises `JitError` there.

    The result has `.show(stage)`, which returns what one stage of the compiler made of the latest call.
    """
    if function is None:
        return functools.partial(jit, strict=strict)
    if not callable(function):
        raise TypeError(
            f"jit needs a function, not a {type(function).__name__}. Write jit(f), not jit(f(x))."
        )
    compiled = Compiled(function, strict)

    @functools.wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        state = thread.state
        if state.listeners or state.transforms:  # somebody wants to see every op
            return function(*args, **kwargs)
        result = compiled.latest(args, kwargs, state)
        if result is MISS:
            result = compiled.dispatch(args, kwargs, state)
        else:
            compiled.misses = 0
        return function(*args, **kwargs) if result is EAGER else result

    vars(call).update(compiled=compiled, show=compiled.show)
    return call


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


class Refusal(NamedTuple):
    """Recognises calls like one that could not be followed, so that they are not recorded again."""

    attempt: Attempt
    borrowed: list[weakref.ref[Any]]


def _miss(args: tuple[Any, ...], kwargs: dict[str, Any], state: State) -> Any:
    return MISS


class Compiled:
    """The replays of one function, most recently used first."""

    def __init__(self, function: Callable[..., Any], strict: bool) -> None:
        self.function, self.strict = function, strict
        self.replays: list[Replay] = []
        self.latest: Attempt = _miss
        self.misses = 0
        self._refusals: list[Refusal] = []
        self._warned = False

    def dispatch(self, args: tuple[Any, ...], kwargs: dict[str, Any], state: State) -> Any:
        """The result of a call that the latest replay does not fit, or `EAGER`."""
        for replay in self.replays[1:]:
            if (result := replay.attempt(args, kwargs, state)) is not MISS:
                self._keep([replay, *(other for other in self.replays if other is not replay)])
                self.misses *= len(self.replays) == MOST_REPLAYS  # once they crowd each other out, keep count
                return result
        if state.deriving or any(refusal.attempt(args, kwargs, state) is EAGER for refusal in self._refusals):
            return EAGER
        self.misses += 1
        if self.misses > PATIENCE and self.misses.bit_count() > 1 and not self.strict:
            cause = "A new shape, Python value or global on every call (pass changing numbers as arrays)"
            self._warn(cause, *self._home())
            return EAGER
        with _without_collector():
            return self._record(args, kwargs)

    def _record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        forget = functools.partial(_forget, weakref.ref(self))
        recording = Recording(self.function, args, kwargs, self.strict, self._home(), forget)
        if recording.tape.failure:
            if self._warned:  # a first failure gets another try: it may have been setting something up
                self._refuse(recording)
            self._warn(*recording.tape.failure)
            return recording.result
        replay = Replay(recording)
        self._keep([replay, *self.replays])
        # Take the call back and replay it, so that rounding does not depend on which call was the first.
        result = replay.attempt(args, kwargs, thread.state) if recording.take_back() else recording.result
        return EAGER if result is MISS else result

    def _refuse(self, recording: Recording) -> None:
        source = recording.source
        body = [*unless(recording.guards_of_failure(), "return None"), f"return {source.name(EAGER)}"]
        refusal = Refusal(source.function("refusal", "args, kwargs, state", body), source.borrowed)
        self._refusals = [refusal, *self._refusals][:MOST_REPLAYS]

    def _keep(self, replays: list[Replay]) -> None:
        self.replays = replays[:MOST_REPLAYS]
        self.latest = replays[0].attempt if replays else _miss

    def forget(self, dead: weakref.ref[Any]) -> None:
        """Drop what was recorded for an argument that no longer exists."""
        self._keep([replay for replay in self.replays if dead not in replay.borrowed])
        self._refusals = [refusal for refusal in self._refusals if dead not in refusal.borrowed]

    def release(self) -> None:
        """Free the replays' working memory until they next run. Their code stays."""
        for replay in self.replays:
            replay.program.release()

    def _home(self) -> tuple[str, int]:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        return (
            (code.co_filename, code.co_firstlineno)
            if code and not is_library_file(code.co_filename)
            else user_line()
        )

    def _warn(self, what: str, file: str, line: int) -> None:
        if not self._warned:
            self._warned = True
            name = getattr(self.function, "__name__", type(self.function).__name__)
            message = (
                f"{what} at {file}:{line} cannot be compiled, so `{name}` runs eagerly: right, but slower."
            )
            warnings.warn_explicit(message, UserWarning, file, line)

    def show(self, stage: str = "plan") -> str:
        """One of: "record", "simplify", "fuse", "plan", "llvm", "assembly", "guards"."""
        if stage not in (*STAGES, "guards"):
            raise ValueError(f"There is no stage {stage!r}. Choose from {', '.join(STAGES)} and guards.")
        if not self.replays:
            raise RuntimeError("Nothing has been compiled yet. Call the function first.")
        return "\n".join(self.replays[0].lines) if stage == "guards" else self.replays[0].program.show(stage)


def _forget(owner: weakref.ref[Compiled], dead: weakref.ref[Any]) -> None:
    if compiled := owner():
        compiled.forget(dead)
