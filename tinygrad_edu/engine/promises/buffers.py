"""Promise: the gradient is that at the forward pass's numbers, whatever is changed afterwards.

One rule gives that. A buffer is either *frozen*, so that nodes can share it and it is replaced but never
written, or it is `Live`, and then whoever wants to keep it takes a copy.
"""

import sys
from typing import Any

import numpy as np

from .. import core
from ..core import Array, Operand
from ..modes import thread
from ..numpy_api.methods import ArrayMethods
from ..numpy_api.pytorch_spellings import size_of
from ..tree import tree_map

# Whether a gradient has been stepped on, and whether more was added to it after that.
FRESH, USED, STALE = range(3)


class Live(np.ndarray[Any, Any]):
    """Marks a buffer that somebody writes in place. To lend one: `value.buffer = array.view(Live)`."""


class _Handed(Live):
    """A view of the array that `.data` or `.grad` has handed to the user."""


class _Blank(_Handed):
    """The zeros that `.grad` hands out while no gradient has arrived."""


def freeze(array: Array) -> Array:
    """`array`, which nobody will write from now on. NumPy sees to that."""
    if type(array) is np.ndarray:
        array.setflags(False)  # type: ignore[call-arg]  # `write=` by name takes three times as long
    return array


def as_numbers(data: Any, dtype: Any = None) -> Array:
    """A private copy of `data` as a real array, or as a NumPy scalar if it has no axes."""
    array = real_numbers(data)
    return array.astype(dtype or array.dtype.newbyteorder("="))[()]


def real_numbers(data: Any) -> np.ndarray[Any, Any]:
    """`data` as an array, or an error that says why it holds no real numbers."""
    if isinstance(data, int) and not -(2**63) <= data < 2**63:
        data = float(data)
    array = np.asarray(data)
    if array is not data and isinstance(data, np.ndarray) and np.ma.is_masked(data):
        raise TypeError("A masked array has entries that are not numbers. Use .filled(...) or .compressed().")
    if array.dtype.kind not in "fiub":
        found = f"an array of {array.dtype}" if array.ndim else f"{type(data).__name__} {data!r:.60}"
        hint = "Did you forget to call it?" if callable(data) else "Convert it to real numbers first."
        hint = "Does a function, such as forward, lack its `return`?" if data is None else hint
        raise TypeError(f"Expected a number or an array of numbers, but got {found}. {hint}")
    return array


def kept(option: Any) -> Any:
    """An op's option as a node keeps it: safe from later changes to an array or a list."""
    if isinstance(option, (np.ndarray, Operand)):
        return np.array(option)
    if isinstance(option, (list, dict)) or (type(option) is tuple and option and type(option[0]) is not int):
        return tree_map(kept, option)
    return option


class SafeBuffers(core.Value, ArrayMethods):
    """A Value that hands out its data and its gradient without putting any graph at risk."""

    __slots__ = ("grad_use",)
    grad_use: int  # FRESH, USED or STALE; set along with the gradient

    # The buffers themselves, which no listener hears of: for tools that only look, or that lend `Live` ones.
    buffer: Array = core.Value._data  # type: ignore[misc]
    grad_buffer: Array = core.Value._grad  # type: ignore[misc]

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis; `()` for a scalar."""
        return self._data.shape  # type: ignore[no-any-return]

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._data.ndim  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        """The number of elements."""
        return size_of(self._data.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._data.dtype  # type: ignore[no-any-return]

    @property
    def data(self) -> Array:
        """The numbers: an array that may be written, or a NumPy scalar. Setting it keeps shape and dtype."""
        if thread.state.listeners and (stand_in := _stand_in_for(self)) is not None:
            return stand_in
        if not self._data.ndim:
            return self._data[()]
        self._data = _handed(self._data)
        return self._data.base

    @data.setter
    def data(self, new: Any) -> None:
        own = _stand_in_for(self) if thread.state.listeners else None
        if own is None and isinstance(self._data, _Handed):
            own = self._data.base
        if own is None or new is not own:  # which it is after `v.data -= x`
            assign(self, self._fitted(new, "data"))

    @property
    def grad(self) -> Array:
        """∂loss/∂self, in this Value's shape and dtype. It reads as zero until a gradient arrives."""
        if thread.state.listeners and isinstance(stand_in := read_grad(self), core.Value):
            return stand_in
        if not self._data.ndim:
            return self.dtype.type(0) if self._grad is None else self._grad[()]
        if self._grad is None:
            self._grad, self.grad_use = np.zeros(self.shape, self.dtype).view(_Blank), FRESH
        self._grad = _handed(self._grad)
        return self._grad.base

    @grad.setter
    def grad(self, new: Any) -> None:
        if isinstance(new, SafeBuffers) and new.shape == self.shape:
            assign_grad(self, new.astype(self.dtype))
        else:
            assign_grad(self, None if new is None else self._fitted(new, "grad"))

    def _fitted(self, new: Any, name: str) -> Array:
        """A private copy of `new` in this Value's shape and dtype. A single number fills it."""
        if type(new) is type(self._data) and isinstance(new, np.generic):
            return new  # a scalar cannot be written, so it needs no copy
        array = read(new) if isinstance(new, SafeBuffers) else new
        if isinstance(array, SafeBuffers) and array.shape in ((), self.shape):  # a stand-in
            spread: Array = array
            return (spread if array.shape else np.broadcast_to(spread, self.shape)).astype(self.dtype)
        array = real_numbers(array)
        if array.shape not in ((), self.shape):
            raise ValueError(
                f"Cannot set .{name} of a Value of shape {self.shape} to shape {array.shape}. "
                "Reshape the new numbers, or make a new Value."
            )
        return np.broadcast_to(array, self.shape).astype(self.dtype, order="C", casting="same_kind")[()]

    def frozen(self) -> Array:
        """The data, in a buffer that nobody will write."""
        if not isinstance(self._data, Live):
            return self._data
        if isinstance(self._data, _Handed) and not is_held(self._data):
            self._data = freeze(self._data.base)
            return self._data
        return freeze(np.array(self._data)[()])

    def has_grad(self) -> bool:
        """Whether a gradient has arrived since it was last cleared."""
        return self._grad is not None and (type(self._grad) is not _Blank or bool(self._grad.any()))

    def frozen_grad(self) -> Array | None:
        """The gradient, in a buffer that nobody will write, or `None` if none has arrived."""
        if not isinstance(self._grad, Live):
            return self._grad
        return np.array(self._grad)[()] if self.has_grad() else None

    def _receive(self, grad: Array) -> None:
        if (self.node or self._grad is None) and not thread.state.listeners:
            self._grad, self.grad_use = grad, FRESH
        elif self.node or (old := read_grad(self)) is None:
            assign_grad(self, grad)
        else:
            stale = self.grad_use != FRESH and self.grad_buffer.any()
            assign_grad(self, old + grad)
            self.grad_use = STALE if stale else FRESH


def _stand_in_for(value: SafeBuffers) -> Array | None:
    answers = [listener.hand_out(value) for listener in thread.state.listeners]
    return next((answer for answer in answers if answer is not None), None)


def _handed(buffer: Array) -> Array:
    return buffer if isinstance(buffer, _Handed) else np.array(buffer, order="C").view(_Handed)


def is_handed_out(buffer: Array) -> bool:
    """Whether the user may hold `buffer.base`, and write to it."""
    return isinstance(buffer, _Handed)


def is_held(buffer: Array) -> bool:
    """Whether the user does hold `buffer.base`, or a view of it."""
    return isinstance(buffer, _Handed) and sys.getrefcount(buffer.base) > 2


# An update written with these four is a pure function of arrays. While `jit` records, the same code is handed
# stand-ins for the arrays, and so becomes part of the compiled step.


def read(value: SafeBuffers) -> Array:
    """The data of `value`, not to be written."""
    array = value.frozen()
    for listener in thread.state.listeners:
        array = listener.read(value, array)
    return array


def read_grad(value: SafeBuffers) -> Array | None:
    """The gradient of `value`, not to be written, or `None` if none has arrived."""
    array = value.frozen_grad()
    for listener in thread.state.listeners:
        array = listener.read_grad(value, array)
    return array


def assign(value: SafeBuffers, new: Array) -> None:
    """Replace the data of `value` with `new`: a Value, or an array that nobody will write from now on."""
    for listener in thread.state.listeners:
        listener.assign(value, new)
    value._data = new.frozen() if isinstance(new, SafeBuffers) else freeze(new[()])


def assign_grad(value: SafeBuffers, new: Array | None) -> None:
    """The same for the gradient of `value`, which `None` clears."""
    for listener in thread.state.listeners:
        listener.assign_grad(value, new)
    value._grad, value.grad_use = new.frozen() if isinstance(new, SafeBuffers) else new, FRESH
