"""`tg.Value`: the core's Value, with NumPy's methods and every promise wrapped round it."""

from __future__ import annotations

from functools import partial
from typing import Any, Self

import numpy as np

from . import backward
from .callers import warn_once
from .core import Array, Node, Op, Options, ancestors
from .modes import thread
from .numpy_api.pytorch_spellings import Size
from .ops import elementwise
from .promises import isolation  # noqa: F401  (it plugs itself in)
from .promises.buffers import as_numbers, freeze, kept, read, real_numbers
from .promises.dtypes import BARE, CONSTANT, DIFFERENTIATED, constant_rank, leaf_dtype, operand_dtypes
from .promises.exits import GuardedExits
from .promises.logits import KnowsItsLogits, origin_of
from .promises.updates import Updates


class Value(KnowsItsLogits, GuardedExits, Updates):
    """A scalar or a tensor that remembers how it was made.

    Numbers, lists and integer arrays become float64, and float arrays keep their dtype. The data is
    copied. With `requires_grad=False` the Value is a constant, as a bare number or array is.

    `.node` is `None` for a leaf or a constant. Otherwise it is a read-only record of how the Value was made:
    `op`, `inputs`, `saved` (the output's and the inputs' numbers at that time), `options` and `scope`.
    """

    __slots__ = ("__weakref__", "_cast", "dtype_rank")
    _cast: tuple[Array, Array]  # a frozen buffer and its copy in another dtype; unset until one is needed
    is_twin = False  # see trimming.py
    dtype_rank: int  # whose dtype wins in an op: see promises/dtypes.py

    def __init__(
        self, data: Any, *, label: str | None = None, requires_grad: bool = True, dtype: Any = None
    ) -> None:
        dtype = leaf_dtype(data, dtype, requires_grad)
        is_constant = isinstance(data, Value) and not data.requires_grad
        super().__init__(data.frozen() if is_constant else real_numbers(data), label, False, dtype)
        self._data, self.dtype_rank, self.origin = freeze(self._data), CONSTANT, None
        for listener in thread.state.listeners if is_constant else ():  # to them, the copy is an op
            listener.op(elementwise.astype, (data,), {"dtype": dtype}, self)
        self.requires_grad = requires_grad

    @classmethod
    def around(cls, data: Array, rank: int = CONSTANT) -> Self:
        """A constant that holds `data` itself, which nobody may write from now on."""
        value = cls.__new__(cls)
        value._hold(freeze(data))
        value.dtype_rank, value.origin = rank, None
        return value

    @property
    def op(self) -> Op | None:
        """The op that made this Value; `None` for a leaf or a constant."""
        return self.node.op if self.node and self.requires_grad else None

    @property
    def inputs(self) -> tuple[Value, ...]:
        """The Values that it was made from."""
        return self.node.inputs if self.node and self.requires_grad else ()

    _prev = inputs  # the two names that drawing code written for micrograd reads

    @property
    def _op(self) -> str:
        return self.op.symbol if self.op else ""

    def backward(self, gradient: Any = None) -> None:
        """Find ∂self/∂v for every Value v behind this one: added to each leaf's `.grad`, set on the others.

        `gradient` is ∂loss/∂self. It may be left out when this Value has one element.
        """
        if not self.requires_grad:
            raise RuntimeError(
                "backward() needs a Value that depends on a differentiated Value, but this one is a "
                "constant. Was it computed under no_grad(), after detach(), or from plain arrays only?"
            )
        if gradient is None:
            if self._data.size != 1:
                raise ValueError(
                    f"backward() starts from one number, but this Value has shape {self.shape}. "
                    "Reduce it with .sum() or .mean(), or pass backward(gradient)."
                )
            gradient = self._data.dtype.type(1)
        if isinstance(gradient, Value) and gradient.shape == self.shape:
            super().backward(read(gradient).astype(self.dtype))
        else:
            super().backward(self._fitted(gradient, "grad"))

    def _gradients(self, seed: Array) -> dict[Self, Array]:
        return backward.walk(ancestors(self), {self: seed})

    def detach(self) -> Value:
        """The same numbers as a constant, through which no gradient flows."""
        result = apply(elementwise.detach, (self,), {})
        result.dtype_rank = CONSTANT
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """Copying or pickling gives a leaf."""
        leaf = partial(Value, label=self.label, requires_grad=self.requires_grad, dtype=self.dtype)
        return leaf, (self.numpy(),)


def apply(op: Op, operands: tuple[Any, ...], options: Options, kind: type[Value] = Value) -> Value:
    """The core's forward step, with the promises kept before it and after. The result is of class `kind`."""
    state, inputs = thread.state, _as_inputs(op, operands)
    if options:
        options = {name: kept(x) for name, x in options.items()}

    result = kind.result_of(op, inputs, options, state.scope)

    out = result._data
    result.dtype_rank = DIFFERENTIATED if result.node else constant_rank(op, inputs)
    result.origin = origin_of(op, inputs, options, out) if op.invertible or inputs[0].origin else None
    if not state.grad_enabled:
        result.node, result.requires_grad = None, False
    if type(out) is np.ndarray:
        freeze(out)
        if out.ndim == 2 == len(inputs) and op.kind == "elementwise" and not state.deriving:
            _warn_of_a_square(out, *inputs)
    for listener in state.listeners:
        listener.op(op, inputs, options, result)
    if state.trim and result.node:
        state.trim(result)
    return result


Value.apply = staticmethod(apply)  # type: ignore[assignment, method-assign]


def node_of(value: Value) -> Node[Value]:
    """`value.node`, for a Value that is known to have one."""
    assert value.node
    return value.node


def _warn_of_a_square(out: Array, a: Value, b: Value) -> None:
    """The classic shape mistake: a column of predictions less a vector of targets."""
    n = len(out)
    if a.ndim != b.ndim and n > 1 and {a.shape, b.shape} == {(n, 1), (n,)}:
        warn_once(
            f"Shapes ({n}, 1) and ({n},) broadcast to ({n}, {n}). To pair them element by element, "
            "reshape one to match the other. For the square, write x[None, :] in place of x."
        )


def _as_inputs(op: Op, operands: tuple[Any, ...]) -> tuple[Value, ...]:
    """The operands as Values, with constants brought to the dtype of what is being differentiated."""
    dtype = operands[0]._data.dtype if isinstance(operands[0], Value) else None
    for x in operands:
        if not isinstance(x, Value) or x._data.dtype is not dtype:
            break
    else:
        return operands
    if len(operands) == 2 and op.kind == "elementwise":  # the commonest mix: a float Value and a number
        a, b = operands
        value, number = (a, b) if isinstance(a, Value) else (b, a)
        if type(number) in (int, float, value._data.dtype.type) and value._data.dtype.kind == "f":
            constant = Value.around(value._data.dtype.type(number), BARE)
            return (value, constant) if value is a else (constant, value)

    operands = tuple([int(x) if type(x) is Size else x for x in operands])
    values = [x if isinstance(x, Value) or type(x) in (int, float) else as_value(x, BARE) for x in operands]
    dtypes = operand_dtypes(op, values, ranked=not thread.state.deriving)
    return tuple([as_value(x, BARE, dtype) for x, dtype in zip(values, dtypes)])


def as_value(x: Any, rank: int = CONSTANT, dtype: Any = None) -> Value:
    """`x` itself if it is a Value, else a constant that holds a copy of it; cast to `dtype` if given."""
    if not isinstance(x, Value):
        return Value.around(as_numbers(x, dtype), rank)
    same_dtype = dtype is None or x._data.dtype == dtype
    if x.requires_grad:
        return x if same_dtype else x.astype(dtype)
    if same_dtype and x.dtype_rank >= rank:
        return x
    if same_dtype:
        result = x.detach()
    elif x.origin or thread.state.listeners:  # an op keeps its past, and a listener can hear it
        result = as_value(x.astype(dtype), rank)
    else:
        result = Value.around(_cast_once(x, dtype), max(x.dtype_rank, rank))
    result.label = x.label  # to the user it is still the same constant
    return result


def _cast_once(x: Value, dtype: Any) -> Array:
    """The data of `x` in another dtype. The copy is kept, so that an input is cast only once."""
    data = x.frozen()
    if data is not x._data:  # somebody may write to it
        return data.astype(dtype)
    if not (hasattr(x, "_cast") and x._cast[0] is data and x._cast[1].dtype == dtype):
        x._cast = data, data.astype(dtype)
    return x._cast[1]
