"""Promise: `p -= x` never quietly swaps a parameter for a new Value that nothing trains."""

from collections.abc import Callable
from typing import Any, NoReturn

from ..modes import thread
from .buffers import SafeBuffers, assign


def _augmented(name: str, symbol: str) -> Callable[[Any, Any], Any]:
    def method(self: SafeBuffers, other: Any) -> Any:
        new, state = getattr(self, name)(other), thread.state
        if self.node or not self.requires_grad:
            return new
        # A `no_grad` round a whole model does not turn `total = self.bias; total += x` into an update.
        if not state.grad_enabled and state.updating is state.scope:
            if new.shape != self.shape:
                raise ValueError(
                    f"`p {symbol}= x` cannot turn a parameter of shape {self.shape} into one of {new.shape}. "
                    f"For a new Value, write `p = p {symbol} x`."
                )
            assign(self, new.astype(self.dtype, copy=False))
            return self
        if self.has_grad():  # without one it may be the start of a sum: `total = Value(0.0); total += x`
            raise TypeError(
                f"`p {symbol}= x` would bind the name to a new Value and leave the parameter as it was. "
                f"To update it, write `p.data {symbol}= x`, or put the line under `with tg.no_grad():`. "
                f"For a new Value, write `p = p {symbol} x`."
            )
        return new

    return method


class Updates(SafeBuffers):
    """A Value's augmented assignments. Under `no_grad` they update a parameter, which stays a parameter."""

    __slots__ = ()

    __iadd__, __isub__ = _augmented("__add__", "+"), _augmented("__sub__", "-")
    __imul__, __itruediv__ = _augmented("__mul__", "*"), _augmented("__truediv__", "/")
    __ifloordiv__, __imod__ = _augmented("__floordiv__", "//"), _augmented("__mod__", "%")
    __ipow__, __imatmul__ = _augmented("__pow__", "**"), _augmented("__matmul__", "@")

    def __setitem__(self, key: Any, new: Any) -> NoReturn:
        raise TypeError(
            "A Value cannot be changed in place. Use v.data[i] = x to change its numbers outside the graph, "
            "or tg.where(mask, x, v) to make a new Value inside it."
        )
