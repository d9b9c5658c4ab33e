"""What a function is handed in place of a plain array while it is being recorded."""

from __future__ import annotations

import operator
import sys
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any, NoReturn, cast

import numpy as np

from ...engine import Op, Options, Value, apply, as_value, assign, peek, read, thread
from ...engine.numpy_api.scipy_functions import asks_for_a_product
from ...engine.numpy_api.shapes import transpose
from ...engine.ops import elementwise, indexing, shapes
from ...engine.promises.dtypes import BARE
from ...engine.tree import tree_map

_ARITHMETIC = {elementwise.add, elementwise.multiply}
_VIEWING = {shapes.reshape, shapes.transpose, shapes.broadcast_to, indexing.index}


class Abandoned(BaseException):
    """Ends a recording that cannot go on. No `except Exception` stands in its way."""


class StandIn(Value):
    """A constant Value that behaves as the array it stands for.

    Whatever takes its numbers out is an obstacle, and then the recording is thrown away. So it hands out
    copies, which only have to let the function go on to its next obstacle.
    """

    is_shared = False  # its memory is the caller's, or another array's
    views: weakref.WeakValueDictionary[int, StandIn] | None = None
    view_of: tuple[StandIn, Op, Options] | None = None
    on_write: Callable[[StandIn], None] | None = None  # tells the Value whose buffer this is

    def apply(self, op: Op, operands: tuple[Any, ...], options: Options) -> Any:
        listeners = thread.state.listeners
        if not listeners:  # another thread has found it, in place of an array outside the function
            return op(*[x.buffer if type(x) is StandIn else x for x in operands], **options)
        if op in _ARITHMETIC:  # a short cut for a scalar network, which has very many of these
            a, b = operands
            if type(a) is type(b) and type(a.buffer) is type(b.buffer) is np.float64:
                result = StandIn.around(op.forward(a.buffer, b.buffer), BARE)
                for listener in listeners:
                    listener.op(op, operands, options, result)
                return result
        if op is indexing.index and operands[0] is self:  # an array that a Value indexes gives an array
            operands = tuple(
                [x if type(x) is StandIn or not isinstance(x, Value) else read(x) for x in operands]
            )
        for x in operands:
            if type(x) is not StandIn and isinstance(x, Value):
                return apply(op, operands, options)
        result = cast(StandIn, apply(op, operands, options, StandIn))
        if op in _VIEWING and len(operands) == 1 and result.buffer.ndim:
            result.view_of, result.is_shared = (self, op, options), True
            self.views = self.views or weakref.WeakValueDictionary()
            self.views[result.birth] = result
        return result

    # Questions about what it is. The engine gets the truth, and everybody else the array's answer.

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        caller = sys._getframe(1)
        return StandIn if _is_ours(caller) or asks_for_a_product(caller) else type(self.buffer)

    def __hash__(self) -> int:
        if _is_ours(sys._getframe(1)):
            return object.__hash__(self)
        peek("Using an array's element as a key, or in a set,")
        return hash(self.buffer)

    def __index__(self) -> int:
        if self.dtype.kind in "iu" and not self.ndim:  # otherwise this fails, and NumPy asks for an array
            peek("Using an array's element as a Python integer, or as an index into a plain array or list,")
        return operator.index(self.buffer)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if asks_for_a_product(sys._getframe(1)):
            return np.array(None)
        indexing = ", or using it as an index into a plain array" * (self.dtype.kind != "f")
        peek(f"Handing an array argument to plain NumPy, as np.asarray(x) does{indexing},")
        return np.array(self.buffer, dtype)

    def without_rule(self, function: Any, inputs: tuple[Any, ...], options: Options) -> Any:
        if "out" in options:
            _stop("Writing into an array in place, as `array += x` and out= do,")
        peek(f"`{function.__name__}`, which has no rule for Values,")
        return function(*copies(inputs), **copies(options))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.buffer, name):
            raise AttributeError(f"{type(self.buffer).__name__!r} object has no attribute {name!r}")
        peek(f"The array attribute .{name}")
        return getattr(copies(self), name)

    # Where an array and a Value differ

    data = property(operator.methodcaller("__getattr__", "data"))

    def transpose(self, *axes: Any) -> Any:
        return transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self, order: str = "C") -> Any:
        return self.ravel(order).copy()

    def __pos__(self) -> Any:
        return self.copy()

    @property
    def size(self) -> Any:
        return self.buffer.size

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return int(self.buffer.nbytes)

    def overwrite(self, new: StandIn) -> None:
        """Record a change of all elements, unless something else would have to change with them."""
        if self.is_shared or self.views or thread.state.deriving or new.shape != self.shape:
            _stop("Changing an array in place while something else shares its memory")
        assign(self, new.astype(self.dtype))
        if self.on_write:
            self.on_write(self)

    def __getitem__(self, key: Any) -> Any:
        return self if self._is_all(key) else super().__getitem__(key)

    def fill(self, number: Any) -> None:
        self[...] = number

    def _is_all(self, key: Any) -> bool:
        return bool(self.ndim) and (key is ... or (type(key) is slice and key == slice(None)))

    def __setitem__(self, key: Any, new: Any) -> None:  # type: ignore[override]
        if not self._is_all(key):
            _stop("Assigning to elements of an array")
        self.overwrite(shapes.broadcast_to(read(as_value(new, dtype=self.dtype)), shape=self.shape))


def _is_ours(frame: FrameType) -> bool:
    """Whether this package is asking, perhaps by way of an abstract class."""
    module = frame.f_globals.get("__name__")
    return (
        _is_ours(frame.f_back)
        if module == "abc" and frame.f_back
        else str(module).startswith("tinygrad_edu.")
    )


def _stop(what: str) -> NoReturn:
    peek(what)
    raise Abandoned


def copies(thing: Any) -> Any:
    """`thing` with arrays in place of its stand-ins."""
    return tree_map(lambda x: x.buffer.copy() if type(x) is StandIn else x, thing)


def _in_place(name: str) -> Callable[[StandIn, Any], Any]:
    plain = getattr(operator, f"__{name}__")

    def method(self: StandIn, other: Any) -> Any:
        if not isinstance(self.buffer, np.ndarray):  # a scalar cannot change, so the name is bound anew
            return plain(self, other)
        self.overwrite(plain(self, read(other) if isinstance(other, Value) else other))
        return self

    return method


def _passed_on(name: str) -> Callable[..., Any]:
    """A method that Values may lack, or have with fewer options than arrays have."""
    recorded = None if name.startswith("__") else getattr(StandIn, name)

    def method(self: StandIn, *args: Any, **options: Any) -> Any:
        if recorded:
            try:
                return recorded(self, *args, **options)
            except TypeError:
                pass
        text = name in ("__repr__", "__str__")
        peek(
            "Printing an array"
            if text
            else f"The array method {name}{' with these arguments' * bool(recorded)}"
        )
        return getattr(copies(self), name)(*copies(args), **copies(options))

    return method


for _name in "add sub mul truediv floordiv mod pow and or xor rshift matmul".split():  # noqa: SIM905
    setattr(StandIn, f"__i{_name}__", _in_place(_name))
for _name in "repr str round contains lshift rlshift rrshift divmod rdivmod reduce_ex".split():  # noqa: SIM905
    setattr(StandIn, f"__{_name}__", _passed_on(f"__{_name}__"))
for _name in dir(np.ndarray):
    if (
        not _name.startswith("_")
        and _name not in ("view", "fill")
        and callable(getattr(StandIn, _name, None))
    ):
        setattr(StandIn, _name, _passed_on(_name))
StandIn.view = property(operator.methodcaller("__getattr__", "view"))  # type: ignore[attr-defined]
