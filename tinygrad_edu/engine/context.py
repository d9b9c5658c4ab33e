"""What each thread is doing right now, and the one hook through which others can watch."""

from __future__ import annotations

import os
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import wraps
from types import FrameType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

if TYPE_CHECKING:
    from .op import Array, Op, Options
    from .value import Value

P = ParamSpec("P")
R = TypeVar("R")


class Recorder:
    """Told of everything that the engine does. This one only listens; `jit` answers with stand-ins."""

    def op(self, op: Op, inputs: tuple[Value, ...], options: Options, result: Value) -> None:
        """An op has run forward."""

    def flow(self, node: Value, index: int, grad: Array, contribution: Array) -> None:
        """The backward walk has turned `node`'s gradient into a contribution to its input `index`."""

    def walking(self, nodes: list[Value]) -> AbstractContextManager[Any]:
        """A backward pass over `nodes` runs inside this context."""
        return nullcontext()

    def peek(self, what: str) -> None:
        """Numbers are leaving the engine, so what happens to them next cannot be seen."""

    def read(self, value: Value, array: Array) -> Array:
        """The data of `value` is wanted as an array."""
        return array

    def read_grad(self, value: Value, array: Array | None) -> Array | None:
        """The gradient of `value` is wanted as an array."""
        return array

    def recall(self, node: Value, saved: tuple[Array, ...]) -> tuple[Array, ...]:
        """The output and inputs that `node` saved in the forward pass are wanted."""
        return saved

    def assign(self, value: Value, new: Array) -> None:
        """The data of `value` is about to be replaced."""

    def assign_grad(self, value: Value, new: Array | None) -> None:
        """The gradient of `value` is about to be replaced."""


class State:
    """One thread's settings."""

    __slots__ = ("deriving", "evaluating", "grad_enabled", "recorder", "scope", "sealed", "transforms")

    def __init__(self) -> None:
        self.grad_enabled = True
        self.deriving = False  # inside a derivative rule, where Values behave exactly as arrays do
        self.sealed = False  # inside a user's rule that is being differentiated, and may not take numbers out
        self.transforms = 0  # how many calls of `grad` and its kin are under way
        self.evaluating: tuple[Any, ...] | None = None  # see nn/modes.py
        self.recorder: Recorder | None = None
        self.scope: Any = None  # the module call under way, which new nodes remember for drawings


class _Thread(threading.local):
    def __init__(self) -> None:
        self.state = State()


thread = _Thread()


@contextmanager
def setting(**changes: Any) -> Iterator[None]:
    """Change this thread's state for the length of a `with` block."""
    state = thread.state
    before = {name: getattr(state, name) for name in changes}
    try:
        for name, new in changes.items():
            setattr(state, name, new)
        yield
    finally:
        for name, old in before.items():
            setattr(state, name, old)


@contextmanager
def no_grad() -> Iterator[None]:
    """Record no graph in this thread: use as `with no_grad():` or as the decorator `@no_grad()`."""
    with setting(grad_enabled=False):
        yield


def deriving(function: Callable[P, R]) -> Callable[P, R]:
    """Decorates code that runs derivatives. In it, Values behave as arrays do, and 0 / 0 gives no warning."""
    quiet = np.errstate(all="ignore")(function)

    @wraps(function)
    def derive(*args: P.args, **kwargs: P.kwargs) -> R:
        state = thread.state
        before, state.deriving = state.deriving, True
        try:
            return quiet(*args, **kwargs)
        finally:
            state.deriving = before

    return derive


def peek(what: str) -> None:
    """Tell the recorder, if there is one, that `what` takes numbers out of its sight."""
    if recorder := thread.state.recorder:
        recorder.peek(what)


PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARY_FOLDERS = (PACKAGE_FOLDER, os.path.dirname(os.__file__) + os.sep, "<frozen ", "<tinygrad_edu")
_warned: set[tuple[str, int, str]] = set()


def is_library_file(file: str) -> bool:
    return file.startswith(_LIBRARY_FOLDERS) or "site-packages" in file


def user_line(frame: FrameType | None = None) -> tuple[str, int]:
    """The file and line of the innermost call that is the user's own, not a library's."""
    frame = frame or sys._getframe()
    while frame.f_back and is_library_file(frame.f_code.co_filename):
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


def warn_once(message: str) -> None:
    """Warn at the user's line, the first time that line earns this message."""
    file, line = user_line()
    if (file, line, message) not in _warned:
        _warned.add((file, line, message))
        warnings.warn_explicit(message, UserWarning, file, line)
