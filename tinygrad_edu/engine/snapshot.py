"""Run, then put everything back: for a trial run, a recording, a check, or a return to the best epoch."""

import random as python_random
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from . import random
from .core import Array, births
from .listeners import Listener, peek
from .modes import setting
from .promises.buffers import FRESH, is_handed_out
from .value import Value


class Snapshot(Listener):
    """The data and the gradients of `values`, as they are now. As a listener, of any assigned too."""

    needs_graph = False

    def __init__(self, values: Iterable[Value] = ()) -> None:
        self.start = next(births)  # a younger Value has no earlier state to go back to
        self.kept: dict[Value, tuple[Any, Any, int]] = {}
        self.undo: list[Callable[[], Any]] = []  # whatever else there is to put back
        for value in values:
            self.keep(value)

    def keep(self, value: Value) -> None:
        """Take in `value` as it is now, unless it is in already."""
        if value.birth < self.start and value not in self.kept:
            data, grad = _kept(value.frozen(), value.buffer), _kept(value.frozen_grad(), value.grad_buffer)
            self.kept[value] = data, grad, getattr(value, "grad_use", FRESH)

    def keep_draws(self) -> None:
        """Take in the state of our random numbers, NumPy's and Python's."""
        legacy: Any = np.random.get_state()
        self.undo += [
            partial(random.set_state, random.get_state()),
            partial(np.random.set_state, (legacy[0], legacy[1].tolist(), *legacy[2:])),  # a list is quicker
            partial(python_random.setstate, python_random.getstate()),
        ]

    def assign(self, value: Value, new: Array | None) -> None:
        self.keep(value)

    assign_grad = assign

    def restore(self) -> None:
        """Put it all back. That may be done many times."""
        for undo in self.undo:
            undo()
        for value, (data, grad, use) in self.kept.items():
            value.buffer, value.grad_buffer, value.grad_use = _restored(*data), _restored(*grad), use


def rewinding(source: Any) -> Callable[[], Any] | None:
    """If `source` is one of NumPy's or Python's random generators, a way back to its present state."""
    if isinstance(source, np.random.Generator):
        return partial(setattr, source.bit_generator, "state", source.bit_generator.state)
    if isinstance(source, np.random.RandomState):
        return partial(source.set_state, source.get_state(legacy=False))
    if isinstance(source, python_random.Random) and not isinstance(source, python_random.SystemRandom):
        return partial(source.setstate, source.getstate())
    return None


def _kept(frozen: Array, buffer: Array) -> tuple[Array, Array, Array]:
    """Holding the user's own array as well keeps the engine from taking it back meanwhile."""
    return (frozen, buffer, buffer.base) if is_handed_out(buffer) else (frozen, None, None)


def _restored(frozen: Array, buffer: Array, users: Array) -> Array:
    """An array that the user holds becomes the Value's again, if it still has the numbers of then."""
    if users is None:
        return frozen
    unchanged = not users.any() if frozen is None else np.array_equal(users, frozen, equal_nan=True)
    return buffer if unchanged else frozen


@contextmanager
def trial_run(values: Iterable[Value] = (), *listeners: Listener) -> Iterator[Snapshot]:
    """A block that records a graph and leaves no trace in `values`, in any Value assigned, or in the draws.

    Only `listeners` hear of what happens in it.
    """
    peek("A trial run of a model")
    snapshot = Snapshot(values)
    snapshot.keep_draws()
    with setting(listeners=(*listeners, snapshot), grad_enabled=True):
        try:
            yield snapshot
        finally:
            with setting(listeners=()):
                snapshot.restore()
