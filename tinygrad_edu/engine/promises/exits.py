"""Promise: no gradient is dropped silently.

The explicit ways out of the graph always work. The implicit ones refuse while a gradient is at stake.
"""

import sys
from typing import Any

import numpy as np

from ..core import Array, Options
from ..listeners import look
from ..modes import thread
from ..numpy_api import IMPLEMENTED, name_of
from ..numpy_api.scipy_functions import asks_for_a_product
from ..tree import tree_map
from .buffers import SafeBuffers


class GuardedExits(SafeBuffers):
    """A Value's ways of becoming plain numbers, or text."""

    __slots__ = ()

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
        look(what)

    def _leaving(self, what: str) -> Array:
        if self.requires_grad and thread.state.grad_enabled:
            raise TypeError(
                f"{what} would drop this Value's gradient. To keep it, use Value's methods or NumPy's "
                "functions (v.exp(), np.exp(v)), and join several Values with tg.stack([...]). "
                "To leave the graph on purpose, use .item() or .numpy()."
            )
        look(what)
        return self._data

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if asks_for_a_product(sys._getframe(1)):
            return np.array(None)
        what = "Converting to an array" + ", or using as an index into one," * (self.dtype.kind != "f")
        return np.array(self._leaving(what), dtype)

    def __float__(self) -> float:
        self._leaving("Converting to a float")
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if not self.shape:  # otherwise this fails, and NumPy goes on to ask for an array
            look("Using a Value as a Python integer, or as an index into a plain array or list,")
        return self._data.__index__()  # type: ignore[no-any-return]

    def __bool__(self) -> bool:
        look("bool(), as in an `if` on a Value,")
        return bool(self._data)

    def __repr__(self) -> str:
        look("Printing a Value")
        parts = ["data=" + np.array2string(np.asarray(self._data), separator=", ", prefix="Value(data=")]
        if self.requires_grad and not self.shape:
            parts.append(f"grad={np.array2string(np.asarray(self.grad))}")
        parts += [f"dtype={self.dtype}"] * (self.dtype != np.float64)
        parts += [f"label={self.label!r}"] * (self.label is not None)
        parts += ["requires_grad=False"] * (not self.requires_grad)
        return f"Value({', '.join(parts)})"

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def without_rule(self, function: Any, inputs: tuple[Any, ...], options: Options) -> Any:
        """With no gradient at stake, NumPy can have the plain arrays."""
        what = name_of(function) + "".join(f" with {name}=" for name in options if name == "out")
        if "out" in options:
            what += " (or `array += value`: write `array = array + value`)"
            targets = options["out"] if isinstance(options["out"], tuple) else (options["out"],)
            if any(isinstance(target, GuardedExits) for target in targets):
                raise TypeError("out= cannot write into a Value. Use the result, or write to its .data.")
        else:
            what += f", which has no derivative{' with these arguments' if function in IMPLEMENTED else ''},"
        arrays, options = tree_map(
            lambda x: np.array(x._leaving(what))[()] if isinstance(x, GuardedExits) else x, (inputs, options)
        )
        result = function(*arrays, **options)
        if result is None and inputs and isinstance(inputs[0], GuardedExits):  # it has only changed a copy
            raise TypeError(f"{name_of(function)} cannot write into a Value. Hand it the Value's .data.")
        return result
