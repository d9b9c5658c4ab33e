"""A Value's two buffers, its data and its gradient, and who may write them.

The graph must keep the numbers of the forward pass, whatever is changed afterwards. One rule gives that:
a buffer is either *frozen*, so that graphs can share it and it is replaced but never written, or it has a
writer, and then whoever wants to keep it takes a copy.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .context import peek, thread, warn_once
from .methods import ArrayMethods
from .numpy_api import IMPLEMENTED
from .op import Array, Options
from .tree import tree_map

USER = "user"  # handed out by `.data` or `.grad`
BLANK = "blank"  # the zeros that `.grad` hands out while no gradient has arrived
LENT = "lent"  # updated in place by a recorder's replay; the user gets a copy
SHARED = "shared"  # likewise, but by an optimizer, and part of a buffer that it shares with other Values


def as_numbers(data: Any, dtype: Any = None) -> Array:
    """A private copy of `data` as a real array, or as a NumPy scalar if it has no axes."""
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
    array = array.astype(dtype or array.dtype.newbyteorder("="))
    return array if array.ndim else array[()]


class Storage(ArrayMethods):
    """The half of `Value` that holds numbers and hands them out."""

    __slots__ = (
        "__weakref__", "_cast", "_data", "_data_writer", "_grad", "_grad_writer", "_stepped", "label",
        "requires_grad",
    )  # fmt: skip
    _cast: tuple[Array, Array]  # a frozen buffer and its copy in another dtype; unset until one is needed
    _data: Array
    _grad: Array | None
    _data_writer: str | None
    _grad_writer: str | None
    _stepped: bool  # an optimizer has used the gradient
    label: str | None
    requires_grad: bool

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis; `()` for a scalar."""
        return self._data.shape  # type: ignore[no-any-return]

    @property
    def size(self) -> int:
        """The number of elements."""
        return self._data.size  # type: ignore[no-any-return]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._data.dtype  # type: ignore[no-any-return]

    @property
    def data(self) -> Array:
        """The numbers: an array that may be written, or a NumPy scalar. Setting it keeps shape and dtype."""
        peek(".data")
        if not self._data.ndim:
            return self._data[()]
        if self._data_writer is not USER:
            self._data, self._data_writer = self._data.copy(), USER
        return self._data

    @data.setter
    def data(self, new: Any) -> None:
        peek(".data")
        if new is not self._data:
            self._data, self._data_writer = self._fitted(new, "data"), None

    @property
    def grad(self) -> Array:
        """∂loss/∂self, in this Value's shape and dtype. It reads as zero until a gradient arrives."""
        if (recorder := thread.state.recorder) and isinstance(
            stand_in := recorder.read_grad(self, self._frozen_grad()),  # type: ignore[arg-type]
            Storage,
        ):
            return stand_in
        if not self._data.ndim:
            return self.dtype.type(0) if self._grad is None else self._grad[()]
        if self._grad is None:
            self._grad, self._grad_writer = np.zeros(self.shape, self.dtype), BLANK
        elif self._grad_writer not in (USER, BLANK):
            self._grad, self._grad_writer = self._grad.copy(), USER
        return self._grad

    @grad.setter
    def grad(self, new: Any) -> None:
        if isinstance(new, Storage) and new.shape == self.shape:
            self._store_grad(new.astype(self.dtype))
        else:
            self._store_grad(None if new is None else self._fitted(new, "grad"))

    def _fitted(self, new: Any, name: str) -> Array:
        """A private copy of `new` in this Value's shape and dtype. A single number fills it."""
        if type(new) is type(self._data) and isinstance(new, np.generic):
            return new  # a scalar cannot be written, so it needs no copy
        array = as_numbers(new.numpy() if isinstance(new, Storage) else new)
        if array.shape not in ((), self.shape):
            raise ValueError(
                f"Cannot set .{name} of a Value of shape {self.shape} to shape {array.shape}. "
                "Reshape the new numbers, or make a new Value."
            )
        return np.broadcast_to(array, self.shape).astype(self.dtype, order="C", casting="same_kind")[()]

    def _frozen(self) -> Array:
        """The data, in a buffer that nobody will write."""
        if self._data_writer is USER and sys.getrefcount(self._data) == 2:
            self._data_writer = None  # the user has let go of it and of every view of it
        return self._data if self._data_writer is None else self._data.copy("K")[()]

    def _frozen_as(self, dtype: Any) -> Array:
        """The frozen data in another dtype. The copy is kept, so an input is cast only once."""
        data = self._frozen()
        if data is not self._data:  # it has a writer
            return data.astype(dtype)
        if not (hasattr(self, "_cast") and self._cast[0] is data and self._cast[1].dtype == dtype):
            self._cast = data, data.astype(dtype)
        return self._cast[1]

    def _frozen_grad(self) -> Array | None:
        """The gradient, in a buffer that nobody will write, or `None` if none has arrived."""
        if self._grad is None or self._grad_writer is None:
            return self._grad
        return None if self._grad_writer is BLANK and not self._grad.any() else self._grad.copy()[()]

    def _store_grad(self, new: Array | None) -> None:
        """Replace the gradient with a frozen buffer, or with a stand-in for one."""
        if recorder := thread.state.recorder:
            recorder.assign_grad(self, new)  # type: ignore[arg-type]
        self._grad = new._frozen() if isinstance(new, Storage) else new
        self._grad_writer, self._stepped = None, False

    def _add_grad(self, new: Array) -> None:
        """Add to the gradient, as a backward pass does to a leaf's."""
        old = None if self._grad is None else self._frozen_grad()
        if recorder := thread.state.recorder:
            old = recorder.read_grad(self, old)  # type: ignore[arg-type]
        if old is not None:
            if self._stepped and self._grad.any():  # type: ignore[union-attr]
                warn_once(
                    "backward() is adding to gradients that the optimizer has already stepped on. "
                    "Call optimizer.zero_grad() before each backward()."
                )
            new = old + new
        self._store_grad(new if new.dtype is self._data.dtype else new.astype(self.dtype))

    # Ways out of the graph. The explicit ones always work; the implicit ones refuse to drop a gradient.

    def numpy(self) -> np.ndarray[Any, Any]:
        """A copy of the data as an array, outside the graph."""
        self._taking(".numpy()")
        return np.array(self._data)

    def item(self) -> Any:
        """The only element as a Python number, outside the graph."""
        self._taking(".item()")
        if self.size != 1:
            raise ValueError(f".item() needs one element, but the shape is {self.shape}. Use .numpy().")
        return self._data.item()

    def tolist(self) -> Any:
        """The data as nested lists of Python numbers, outside the graph."""
        self._taking(".tolist()")
        return self._data.tolist()

    def _taking(self, what: str) -> None:
        if self.requires_grad and thread.state.sealed:
            raise TypeError(f"{what} in an op's derivative would drop the next derivative.")
        peek(what)

    def _leaving(self, what: str) -> Array:
        if self.requires_grad and thread.state.grad_enabled:
            raise TypeError(
                f"{what} would drop this Value's gradient. To keep it, use Value's methods or NumPy's "
                "functions (v.exp(), np.exp(v)), and join several Values with tg.stack([...]). "
                "To leave the graph on purpose, use .item() or .numpy()."
            )
        peek(what)
        return self._data

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self._leaving("Converting to an array"), dtype)

    def __float__(self) -> float:
        self._leaving("Converting to a float")
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        peek("Using a Value as a Python integer")
        return self._data.__index__()  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        peek("bool(), as in an `if` on a Value,")
        return bool(self._data)

    def __repr__(self) -> str:
        peek("Printing a Value")
        parts = ["data=" + np.array2string(np.asarray(self._data), separator=", ", prefix="Value(data=")]
        if self.requires_grad and not self.shape:
            parts.append(f"grad={np.array2string(np.asarray(self.grad))}")
        parts += [f"dtype={self.dtype}"] * (self.dtype != np.float64)
        parts += [f"label={self.label!r}"] * (self.label is not None)
        parts += ["requires_grad=False"] * (not self.requires_grad)
        return f"Value({', '.join(parts)})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def __setitem__(self, key: Any, new: Any) -> NoReturn:
        raise TypeError(
            "A Value cannot be changed in place. Use v.data[i] = x to change its numbers outside the graph, "
            "or tg.where(mask, x, v) to make a new Value inside it."
        )

    def _without_rule(self, function: Any, inputs: tuple[Any, ...], options: Options) -> Any:
        """With no gradient at stake, NumPy can have the plain arrays."""
        what = f"np.{function.__name__}" + "".join(f" with {name}=" for name in options if name == "out")
        if "out" in options:
            what += " (or `array += value`: write `array = array + value`)"
            targets = options["out"] if isinstance(options["out"], tuple) else (options["out"],)
            if any(isinstance(target, Storage) for target in targets):
                raise TypeError("out= cannot write into a Value. Use the result, or write to its .data.")
        else:
            what += f", which has no derivative{' with these arguments' if function in IMPLEMENTED else ''},"
        arrays, options = tree_map(
            lambda x: np.array(x._leaving(what))[()] if isinstance(x, Storage) else x, (inputs, options)
        )
        result = function(*arrays, **options)
        if result is None and inputs and isinstance(inputs[0], Storage):  # it has only changed a copy
            raise TypeError(f"np.{function.__name__} cannot write into a Value. Hand it the Value's .data.")
        return result


def _refusing_parameters(name: str, symbol: str) -> Callable[[Any, Any], Any]:
    def augmented(self: Any, other: Any) -> Any:
        if self.requires_grad and self.op is None and self._frozen_grad() is not None:
            raise TypeError(
                f"`p {symbol}= x` would bind the name to a new Value and leave the parameter as it was. "
                f"To update it, write `p.data {symbol}= x`. For a new Value, write `p = p {symbol} x`."
            )
        return getattr(self, f"__{name}__")(other)

    return augmented


for _name, _symbol in (("add", "+"), ("sub", "-"), ("mul", "*"), ("truediv", "/")):
    setattr(Storage, f"__i{_name}__", _refusing_parameters(_name, _symbol))
