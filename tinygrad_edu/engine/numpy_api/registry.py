"""Which of NumPy's functions and ufuncs work on Values, and how."""

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..core import Array, Operand, Options
from ..ops.elementwise import real

Function = TypeVar("Function", bound=Callable[..., Any])

IMPLEMENTED: dict[Any, Callable[..., Any]] = {}


class UnsupportedError(TypeError):
    """The function works on Values, but not with one of these arguments."""


def implements(*numpy_functions: Any) -> Callable[[Function], Function]:
    """Make the decorated function answer when one of `numpy_functions` is called on a Value."""

    def register(function: Function) -> Function:
        IMPLEMENTED.update(dict.fromkeys(numpy_functions, function))
        return function

    return register


def name_of(function: Any) -> str:
    """`function` as its caller wrote it. A ufunc does not say whose it is, so the libraries are asked."""
    name: str = function.__name__
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{name_of(owner)}.{name}"
    for home in ("numpy", "numpy.linalg", "numpy.fft", "scipy.special"):
        if getattr(sys.modules.get(home), name, None) is function:
            return f"{home.replace('numpy', 'np')}.{name}"
    return name


def answer(function: Any, inputs: tuple[Any, ...], options: Options) -> Any:
    """NumPy's `function` on Values. An argument that its implementation lacks is an `UnsupportedError`."""
    implementation = IMPLEMENTED[function]
    if type(function) is np.ufunc:
        inputs = as_computed(function, inputs)
    try:
        return implementation(*inputs, **options)
    except TypeError:
        try:
            inspect.signature(implementation).bind(*inputs, **options)
        except TypeError as mismatch:
            raise UnsupportedError(f"{name_of(function)} on Values: {mismatch}") from None
        raise


def as_computed(ufunc: np.ufunc, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """Integers and booleans in the dtypes that `ufunc` computes in, which a formula for it would not pick."""
    for x in inputs:
        if isinstance(x, Operand) and x.dtype.kind == "f":  # type: ignore[attr-defined]
            return inputs
    given = [type(x) if type(x) in (int, float) else operand(x).dtype for x in inputs]
    wanted = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout))
    return tuple(
        operand(x).astype(new) if old is not new and (new.kind == "f" or old == np.bool_) else x
        for x, old, new in zip(inputs, given, wanted)
    )


def operand(x: Any) -> Array:
    """`x` as something with a shape. Beside a Value, NumPy also lets through numbers and lists."""
    return x if isinstance(x, Operand) else np.asarray(x)


def weak(x: Any) -> Array:
    """`operand(x)`, except that a Python number stays one, and so adapts to the dtype that it meets."""
    return x if isinstance(x, int | float) else operand(x)


def floating(x: Any) -> Array:
    """`operand(x)`, with integers and booleans as float64."""
    return real(operand(x))


def narrowly_floating(x: Array) -> Array:
    """`x`, with integers and booleans in the narrowest float that holds them, as a ufunc takes them."""
    return x if x.dtype.kind == "f" else x.astype(np.result_type(x.dtype, np.float16))
