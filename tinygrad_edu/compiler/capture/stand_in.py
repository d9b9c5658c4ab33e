"""What a function is handed in place of a plain array while it is being recorded."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from ...engine import Array, Op, Options, Value, apply, as_value, assign, assign_grad, peek, read, thread
from ...engine.ops import elementwise, indexing, shapes
from ...engine.promises.buffers import Live, is_handed_out
from ...engine.promises.dtypes import BARE
from .nests import branches, is_nest, rebuilt

_ARITHMETIC = {elementwise.add, elementwise.multiply}
_VIEWING = {shapes.reshape, shapes.transpose, indexing.index}


class Owner:
    """Whose memory a stand-in stands for. That matters only if somebody writes to it."""

    def array(self) -> Array:
        """The real array."""
        raise NotImplementedError

    def replace(self, new: StandIn) -> bool:
        """Take on new numbers in a way that can be recorded, if there is one."""
        return False


class Caller(Owner):
    def __init__(self, array: Array) -> None:
        self._array = array

    def array(self) -> Array:
        return self._array


class View(Owner):
    def __init__(self, base: StandIn, op: Op, options: Options) -> None:
        self.base, self.op, self.options = base, op, options

    def array(self) -> Array:
        return self.op.forward(self.base.data, **self.options)


class Gradient(Owner):
    """A Value's gradient, until that is replaced by another. From then on the array is nobody's."""

    def __init__(self, value: Value, array: Array) -> None:
        self.value, self._array, self._buffer = value, array, value.grad_buffer

    def array(self) -> Array:
        current = self.value.grad_buffer is self._buffer or is_handed_out(self.value.grad_buffer)
        return self.value.grad if current else self._array.copy()

    def replace(self, new: StandIn) -> bool:
        if self.value.grad_buffer is self._buffer:
            assign_grad(self.value, new)
            self._buffer = self.value.grad_buffer
        self._array = new.buffer
        return True


class StandIn(Value):
    """A constant Value that behaves as the array it stands for.

    If the recording is given up, the function goes on with the stand-ins that it has. From then on they
    pass everything to the real arrays.
    """

    __slots__ = ("_has_views", "_owner", "_real")

    def __init__(self, array: Array, owner: Owner | None = None) -> None:
        self._hold(array)
        self.dtype_rank, self.origin = BARE, None
        self._owner, self._has_views = owner, False
        self._real: Array | None = None

    @property
    def data(self) -> Array:
        """The real array, which shares memory with whatever it would without `jit`."""
        peek("Taking the numbers out of an array")
        if self._real is None:
            self._real = self._owner.array() if self._owner else np.array(self.buffer)[()]
            self.buffer = self._real.view(Live) if isinstance(self._real, np.ndarray) else self._real
        return self._real

    @data.setter
    def data(self, new: Any) -> None:
        self.data[...] = new

    def apply(self, op: Op, operands: tuple[Any, ...], options: Options) -> Any:
        recorder = next(iter(thread.state.listeners[-1:]), None)
        if op in _ARITHMETIC and recorder:  # a short cut for a scalar network, which has very many of these
            a, b = operands
            if type(a) is type(b) and type(a.buffer) is type(b.buffer) is np.float64:
                result = StandIn(op.forward(a.buffer, b.buffer))
                recorder.op(op, operands, options, result)
                return result
        for x in operands:
            if type(x) is not StandIn and isinstance(x, Value):
                return apply(op, operands, options)
        if recorder is None:
            return op.forward(*[x.data if type(x) is StandIn else x for x in operands], **options)
        result = cast(StandIn, apply(op, operands, options, StandIn))
        result._owner, result._has_views, result._real = None, False, None
        if op in _VIEWING and len(operands) == 1 and result.buffer.ndim:
            result._owner, self._has_views = View(self, op, options), True
        return result

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    def _overwrite(self, new: StandIn) -> bool:
        """Record a change of all elements, unless something else would have to change with them."""
        if self._has_views or thread.state.deriving or new.shape != self.shape:
            return False
        new = new.astype(self.dtype)
        if self._owner and not self._owner.replace(new):
            return False
        assign(self, new)
        return True

    def __setitem__(self, key: Any, new: Any) -> None:  # type: ignore[override]
        everything = key is ... or (type(key) is slice and key == slice(None))
        if everything and self.ndim and thread.state.listeners and _has_no_gradient(new):
            numbers: Any = read(as_value(new, dtype=self.dtype))
            if numbers.ndim <= self.ndim and self._overwrite(shapes.broadcast_to(numbers, shape=self.shape)):
                return
        peek("Assigning to elements of an array")
        self.data[without_stand_ins(key)] = new

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        peek("Handing an array argument to plain NumPy, as np.asarray(x) and table[x] do,")
        return np.array(self.data, dtype, copy=copy)

    def without_rule(self, function: Any, inputs: tuple[Any, ...], options: Options) -> Any:
        """NumPy gets the real arrays, since it may be about to write to one."""
        peek(f"`{function.__name__}`{' with out=' * ('out' in options)}, which has no rule for Values,")
        return function(*without_stand_ins(inputs), **without_stand_ins(options))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.buffer, name):
            raise AttributeError(f"{type(self.buffer).__name__!r} object has no attribute {name!r}")
        peek(f"The array attribute .{name}")
        return getattr(self.data, name)


def without_stand_ins(thing: Any) -> Any:
    """`thing` with the real arrays."""
    if is_nest(thing):
        return rebuilt(thing, [without_stand_ins(item) for item in branches(thing).values()])
    return thing.data if type(thing) is StandIn else thing


def _has_no_gradient(x: Any) -> bool:
    """Whether `x` may be written into a plain array."""
    return not (isinstance(x, Value) and x.requires_grad and thread.state.grad_enabled)


def _in_place(name: str) -> Callable[[StandIn, Any], Any]:
    plain, augmented = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")

    def method(self: StandIn, other: Any) -> Any:
        if not isinstance(self.buffer, np.ndarray):  # a scalar cannot change, so the name is bound anew
            return plain(self, other)
        if thread.state.listeners and _has_no_gradient(other):
            new = plain(self, read(other) if isinstance(other, Value) else other)
            if np.can_cast(new.dtype, self.dtype, "same_kind") and self._overwrite(new):
                return self
        peek("Changing an array in place while something else shares its memory")
        return augmented(self.data, without_stand_ins(other))

    return method


def _passed_on(name: str) -> Callable[..., Any]:
    """A method that Values may lack, or have with fewer options than arrays have."""
    recorded = getattr(StandIn, name) if name in vars(StandIn) or not name.startswith("__") else None

    def method(self: StandIn, *args: Any, **options: Any) -> Any:
        if recorded and thread.state.listeners:
            try:
                return recorded(self, *args, **options)
            except TypeError:
                pass
        if any(type(x) is not StandIn and isinstance(x, Value) for x in args) and recorded:
            return recorded(self, *args, **options)
        peek(f"The array method {name}{' with these arguments' * bool(recorded)}")
        return getattr(self.data, name)(*without_stand_ins(args), **without_stand_ins(options))

    return method


for _name in (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and",
    "or",
    "xor",
    "rshift",
    "matmul",
):
    setattr(StandIn, f"__i{_name}__", _in_place(_name))
for _name in (
    "repr",
    "str",
    "round",
    "contains",
    "lshift",
    "rlshift",
    "rrshift",
    "divmod",
    "rdivmod",
    "reduce_ex",
):
    setattr(StandIn, f"__{_name}__", _passed_on(f"__{_name}__"))
for _name in dir(np.ndarray):
    if not _name.startswith("_") and callable(getattr(StandIn, _name, None)):
        setattr(StandIn, _name, _passed_on(_name))
