"""Python's operators and NumPy's methods, each a line that forwards to an op."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from ..core import Op, Operand, Options
from ..ops import activations, elementwise, linalg, special
from . import IMPLEMENTED, UnsupportedError, answer, constants, indexing, reductions, shapes, ufuncs
from .pytorch_spellings import ADVICE, METHODS, advise, alias, with_pytorch_keywords
from .reductions import Axis, axes_of
from .registry import as_computed, name_of
from .scipy_functions import is_sparse, sparse_matmul, special_function


def _unary(op: Op) -> Callable[[Any], Any]:
    return lambda self: self.apply(op, (self,), {})


def _binary(op: Op) -> Callable[[Any, Any], Any]:
    return lambda self, other: self.apply(op, (self, other), {})


def _reflected(op: Op) -> Callable[[Any, Any], Any]:
    return lambda self, other: self.apply(op, (other, self), {})


def _as_method(function: Any) -> Callable[..., Any]:
    return lambda self, *inputs, **options: function(self, *inputs, **options)


def _equality(op: Op) -> Callable[[Any, Any], Any]:
    """Comparing with something that holds no numbers, such as `None`, is left to Python."""
    numeric = (Operand, int, float, np.ndarray, np.generic, list, tuple)
    return lambda self, other: op(self, other) if isinstance(other, numeric) else NotImplemented


def _named_after(x: Any, transpose: Any) -> Any:
    """A constant has no node, so a formula can only tell from its label whose transpose it is."""
    if getattr(x, "label", None) and not x.requires_grad:
        transpose.label = f"{x.label}ᵀ"
    return transpose


class ArrayMethods(Operand):
    """Makes an operand look like a NumPy array. A subclass gives `shape`, `dtype` and `apply`."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    __sub__, __rsub__ = _binary(elementwise.subtract), _reflected(elementwise.subtract)
    __truediv__, __rtruediv__ = _binary(elementwise.divide), _reflected(elementwise.divide)
    __floordiv__, __rfloordiv__ = _binary(special.floor_divide), _reflected(special.floor_divide)
    __mod__, __rmod__ = _binary(special.remainder), _reflected(special.remainder)
    __and__, __rand__ = _binary(elementwise.bitwise_and), _reflected(elementwise.bitwise_and)
    __or__, __ror__ = _binary(elementwise.bitwise_or), _reflected(elementwise.bitwise_or)
    __rshift__, __rpow__ = _binary(elementwise.right_shift), _reflected(elementwise.power)
    __lt__, __le__ = _binary(elementwise.less), _binary(elementwise.less_equal)
    __gt__, __ge__ = _binary(elementwise.greater), _binary(elementwise.greater_equal)
    __eq__, __ne__ = _equality(elementwise.equal), _equality(elementwise.not_equal)
    __hash__ = object.__hash__
    __neg__, __invert__ = _unary(elementwise.negative), _unary(elementwise.invert)
    __abs__ = abs = _unary(elementwise.absolute)
    __getitem__, transpose = indexing.getitem, shapes.transpose_method

    exp, log, sqrt = _unary(elementwise.exp), _unary(elementwise.log), _unary(elementwise.sqrt)
    sin, cos, tanh = _unary(elementwise.sin), _unary(elementwise.cos), _unary(elementwise.tanh)
    sigmoid, relu = _unary(activations.sigmoid), _unary(activations.relu)
    sum, mean, prod, cumsum = reductions.sum, reductions.mean, reductions.prod, reductions.cumsum
    max, min, argmax, argmin = reductions.max, reductions.min, reductions.argmax, reductions.argmin
    var, std, any, all = reductions.var, reductions.std, reductions.any, reductions.all
    swapaxes, squeeze, ravel = shapes.swapaxes, shapes.squeeze, shapes.ravel
    flatten: Callable[..., Any]  # these two take NumPy's arguments or PyTorch's: see pytorch_spellings.py
    repeat: Callable[..., Any]
    clip, astype, copy, round = ufuncs.clip, ufuncs.astype, ufuncs.copy, ufuncs.round
    cumprod, argsort, take, trace = reductions.cumprod, constants.argsort, indexing.take, indexing.trace
    dot, diagonal, nonzero = map(_as_method, (np.dot, np.diagonal, np.nonzero))

    def __pos__(self) -> Self:
        return self

    def __matmul__(self, other: Any) -> Any:
        return (
            sparse_matmul(self, other) if is_sparse(other) else self.apply(linalg.matmul, (self, other), {})
        )

    def __rmatmul__(self, other: Any) -> Any:
        return (
            sparse_matmul(other, self) if is_sparse(other) else self.apply(linalg.matmul, (other, self), {})
        )

    def __pow__(self, exponent: Any) -> Any:
        if type(exponent) is int and exponent == 2:
            return self.apply(elementwise.square, (self,), {})
        return self.apply(elementwise.power, (self, exponent), {})

    def __xor__(self, other: Any) -> Any:
        if self.dtype.kind == "f":  # type: ignore[attr-defined]
            raise TypeError("^ is Python's exclusive or. For a power, write x ** 2.")
        return self.apply(elementwise.bitwise_xor, (self, other), {})

    __rxor__ = __xor__

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A scalar has no length and cannot be iterated over. Use .item() for its number.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    @property
    def T(self) -> Any:
        """The transpose: all axes reversed."""
        return _named_after(self, shapes.transpose(self))

    @property
    def mT(self) -> Any:
        """The transpose of each matrix in a batch: the last two axes exchanged."""
        return _named_after(self, shapes.swapaxes(self, -1, -2))

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """The same elements in another shape, as `reshape(2, -1)` or `reshape((2, -1))`."""
        return shapes.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def softmax(self, axis: Axis = -1) -> Any:
        """eˣ / Σ eˣ along `axis`."""
        return activations.softmax(self, axis=axes_of(self, axis))

    def log_softmax(self, axis: Axis = -1) -> Any:
        """x − log Σ eˣ along `axis`."""
        return activations.log_softmax(self, axis=axes_of(self, axis))

    def logsumexp(self, axis: Axis = None, *, keepdims: bool = False) -> Any:
        """log Σ eˣ along `axis`."""
        axes = axes_of(self, axis)
        total = activations.logsumexp(self, axis=axes)
        return total if keepdims else total.squeeze(axes)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if options and method == "__call__":
            return self.without_rule(function, inputs, options)
        if function not in IMPLEMENTED and (ours := special_function(function)):
            return ours(*as_computed(ufunc, inputs))
        return self.__array_function__(function, (), inputs, options)

    def __array_function__(self, function: Any, types: Any, inputs: tuple[Any, ...], options: Options) -> Any:
        if function not in IMPLEMENTED or options.get("out") is not None:
            return self.without_rule(function, inputs, options)
        try:
            return answer(function, inputs, {name: x for name, x in options.items() if name != "out"})
        except UnsupportedError as reason:
            try:
                return self.without_rule(function, inputs, options)
            except TypeError as error:
                raise TypeError(f"{error} ({reason})") from None

    def without_rule(self, function: Any, inputs: tuple[Any, ...], options: Options) -> Any:
        """Answer a NumPy call that no op covers."""
        raise TypeError(f"{name_of(function)} is not supported here.")


alias(ArrayMethods, METHODS)
advise(ArrayMethods, ADVICE)
for _name in ("sum", "mean", "prod", "cumsum", "cumprod", "max", "min", "argmax", "argmin", "argsort", "any",
              "all", "var", "std", "squeeze", "softmax", "log_softmax", "logsumexp"):  # fmt: skip
    setattr(ArrayMethods, _name, with_pytorch_keywords(getattr(ArrayMethods, _name)))
