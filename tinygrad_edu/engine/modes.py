"""What each thread is doing right now."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")


class State:
    """One thread's settings."""

    __slots__ = (
        "deriving",
        "evaluating",
        "grad_enabled",
        "listeners",
        "roller",
        "scope",
        "sealed",
        "transforms",
        "trim",
        "updating",
    )

    def __init__(self) -> None:
        self.grad_enabled = True
        self.deriving = False  # inside a derivative rule, where Values behave exactly as arrays do
        self.sealed = False  # inside a user's rule that is being differentiated, and may not take numbers out
        self.transforms = 0  # how many calls of `grad` and its kin are under way
        self.listeners: tuple[Any, ...] = ()  # innermost first: see listeners.py
        self.roller: Any = None  # set while `jit` records, to take over scans: see transforms/scanning.py
        self.scope: Any = None  # the module call under way, which new nodes remember for drawings
        self.evaluating: Any = None  # set while a call wants every module in eval mode: see nn/modes.py
        self.trim: Any = None  # while nobody will look at the graph, what keeps it small: see trimming.py
        self.updating: Any = False  # the scope in which the user wrote `no_grad`: see promises/updates.py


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
    """Record no graph in this thread: use as `with no_grad():` or as the decorator `@no_grad()`.

    Inside it, `p -= x` and its kin update the parameter `p`.
    """
    with setting(grad_enabled=False, updating=thread.state.scope):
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
