"""The one hook by which tools follow the engine: `jit`, `detect_anomaly`, the stepper and the checker."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

from .core import Array, Op, Options, Rule
from .modes import thread

L = TypeVar("L", bound="Listener")


class Listener:
    """Told of everything that the engine does. This one only listens; `jit` answers with stand-ins.

    Listeners form a stack, and the innermost hears first. One that answers hands its answer to the next.
    """

    needs_graph = True  # whole, with every Value's numbers: see trimming.py

    def op(self, op: Op, inputs: tuple[Any, ...], options: Options, result: Any) -> None:
        """An op has run forward."""

    def forward(self, forward: Rule, run: Callable[[], Array]) -> Array:
        """A user's op is about to `run` its `forward`, which may have effects of any kind."""
        return run()

    def flow(self, value: Any, index: int, grad: Array, part: Array) -> None:
        """The backward walk has turned the gradient of `value` into the part that input `index` receives."""

    def walking(self, values: list[Any]) -> AbstractContextManager[Any]:
        """A backward walk over `values` runs inside this context."""
        return nullcontext()

    def peek(self, what: str) -> None:
        """Something is about to happen that cannot be followed, such as a drawing or a new seed."""

    def look(self, what: str) -> None:
        """Numbers are leaving the engine. That changes nothing, but what becomes of them cannot be seen."""
        self.peek(what)

    def hand_out(self, value: Any) -> Array | None:
        """`value.data` is wanted, to be read or written. The answer, if any, stands in for it."""
        self.peek(".data")
        return None

    def read(self, value: Any, array: Array) -> Array:
        """The data of `value` is wanted as an array."""
        return array

    def read_grad(self, value: Any, array: Array | None) -> Array | None:
        """The gradient of `value` is wanted as an array."""
        return array

    def recall(self, value: Any, saved: tuple[Array, ...]) -> tuple[Array, ...]:
        """The arrays that were saved when `value` was made are wanted."""
        return saved

    def assign(self, value: Any, new: Array) -> None:
        """The data of `value` is about to be replaced."""

    def assign_grad(self, value: Any, new: Array | None) -> None:
        """The gradient of `value` is about to be replaced."""


@contextmanager
def listening(listener: L) -> Iterator[L]:
    """Put `listener` on this thread's stack for the length of a `with` block."""
    thread.state.listeners = (listener, *thread.state.listeners)
    try:
        yield listener
    finally:
        thread.state.listeners = tuple(other for other in thread.state.listeners if other is not listener)


def peek(what: str) -> None:
    """Tell the listeners that `what` cannot be followed."""
    for listener in thread.state.listeners:
        listener.peek(what)


def look(what: str) -> None:
    """Tell the listeners that `what` takes numbers out of their sight."""
    for listener in thread.state.listeners:
        listener.look(what)


def recall(value: Any, saved: tuple[Array, ...] | None = None) -> tuple[Array, ...]:
    """The arrays that the node of `value` saved, or the listeners' stand-ins for them."""
    saved = saved or value.node.saved
    for listener in thread.state.listeners:
        saved = listener.recall(value, saved)
    return saved
