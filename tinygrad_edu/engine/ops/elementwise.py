"""Ops that work on each element alone. One that bears a ufunc's name answers to that ufunc."""

import operator
from functools import partial, reduce
from typing import Any

import numpy as np

from .. import core
from ..core import Array, Op
from .shortcuts import zeroed

elementwise = partial(Op, kind="elementwise")
# Outside its domain a function gives NaN or infinity without a warning, since `where` may yet discard it.
quiet = np.errstate(all="ignore")


def flat(grad: Array, out: Array, *inputs: Array) -> Array:
    """The derivative of a staircase."""
    return np.zeros(out.shape, out.dtype)


def real(x: Array) -> Array:
    """`x`, with integers and booleans as float64: a formula's sums and differences would wrap them round."""
    return x if x.dtype.kind == "f" else x.astype(np.float64)


def _square(x: Array) -> Array:
    return x.astype(np.int8) if x.dtype.kind == "b" else x * x


# Arithmetic. Python's operators are used because on scalars they are ten times faster than the ufuncs.
add, multiply = core.add, core.multiply
subtract = elementwise(
    "subtract", operator.sub, lambda grad, out, a, b: grad, lambda grad, out, a, b: -grad, symbol="-"
)
divide = elementwise(
    "divide",
    quiet(operator.truediv),
    lambda grad, out, a, b: grad / b,
    lambda grad, out, a, b: -grad * out / b,
    symbol="/",
)
negative = elementwise("negative", operator.neg, lambda grad, out, x: -grad, symbol="neg")
square = elementwise("square", _square, lambda grad, out, x: grad * 2 * x, composite=True, symbol="**2")
# A zero base is swapped for 1 where the textbook formula would give 0 · ∞ and the true slope is 0.
power = elementwise(
    "power",
    quiet(operator.pow),
    lambda grad, out, a, b: grad * b * np.where((a == 0) & (b == 0), 1, a) ** (b - 1),
    lambda grad, out, a, b: grad * out * np.log(np.where(a == 0, 1, a)),
    symbol="**",
)
add_all = elementwise(
    "add_all",
    lambda *terms: reduce(operator.add, terms),
    lambda grad, out, *terms: [grad] * len(terms),
    variadic=True,
    composite=True,
    symbol="Σ",
)

# Smooth functions
exp = elementwise("exp", quiet(np.exp), lambda grad, out, x: grad * out)
expm1 = elementwise("expm1", quiet(np.expm1), lambda grad, out, x: grad * np.exp(x))
log = elementwise("log", quiet(np.log), lambda grad, out, x: grad / x)
log1p = elementwise("log1p", quiet(np.log1p), lambda grad, out, x: grad / (1 + x))
sqrt = elementwise("sqrt", quiet(np.sqrt), lambda grad, out, x: grad / (2 * out))
sin = elementwise("sin", quiet(np.sin), lambda grad, out, x: grad * np.cos(x))
cos = elementwise("cos", quiet(np.cos), lambda grad, out, x: -grad * np.sin(x))
tanh = elementwise("tanh", np.tanh, lambda grad, out, x: grad * (1 - out * out))


def _share(grad: Array, loses: Array, ties: Array) -> Array:
    """The winner of a comparison takes the gradient, and a tie splits it."""
    return zeroed(np.where(ties, grad / 2, grad), loses)


def _signed(grad: Array, out: Array, x: Array) -> Array:
    """grad · sign x. Where both are 0 the whole may be smooth, like |x|², and this hides its curvature."""
    slope = grad * np.sign(x)
    if not getattr(grad, "requires_grad", False):  # then it has no slope of its own
        return slope
    return slope + undefined(np.where((x == 0) & (grad == 0), x, 0))


# Functions with kinks and steps
absolute = elementwise("absolute", operator.abs, _signed, symbol="abs")
sign = elementwise("sign", np.sign, flat)
floor = elementwise("floor", np.floor, flat)
maximum = elementwise(
    "maximum",
    np.maximum,
    lambda grad, out, a, b: _share(grad, a < b, a == b),
    lambda grad, out, a, b: _share(grad, b < a, a == b),
)
minimum = elementwise(
    "minimum",
    np.minimum,
    lambda grad, out, a, b: _share(grad, a > b, a == b),
    lambda grad, out, a, b: _share(grad, b > a, a == b),
)
clip = elementwise(
    "clip",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    lambda grad, out, x, low, high: zeroed(grad, (x < low) | (x > high)),
    lambda grad, out, x, low, high: np.where((x < low) & (low <= high), grad, 0),
    lambda grad, out, x, low, high: np.where((x > high) | (low > high), grad, 0),
    composite=True,
)
# x times a slope that does not exist: NaN, unless x is 0, and so asks for none of it.
undefined: Op = elementwise(
    "undefined",
    lambda x: np.where(x == 0, x, np.nan),
    lambda grad, out, x: undefined(grad),
    composite=True,
)
where = Op(
    "where",
    np.where,
    None,
    lambda grad, out, condition, a, b: np.where(condition, grad, 0),
    lambda grad, out, condition, a, b: np.where(condition, 0, grad),
    kind="selects",
)

# Copies. The backward walk casts each gradient to its Value's dtype, so `astype` has nothing to undo.
astype = Op("astype", lambda x, dtype: x.astype(dtype), lambda grad, out, x, dtype: grad, kind="moves")
positive = elementwise("positive", lambda x: x, lambda grad, out, x: grad, composite=True, symbol="copy")
detach = elementwise("detach", lambda x: x, None)
# `then`, standing where `x` stands in the graph: what `x` held before somebody changed its data.
earlier = elementwise("earlier", lambda x, then: then, lambda grad, out, x, then: grad, None)


def _require(x: Array, ok: Array, *evidence: Array, error: Any) -> Array:
    """Pass `x` through if `ok` is true everywhere, else raise `error(*evidence)`.

    An `if` on the data would keep a function from being compiled. This check is compiled with it.
    """
    if np.count_nonzero(ok) < ok.size:
        raise error(*evidence)
    return x


require = Op("require", _require, lambda grad, out, x, *rest, error: grad, None, kind="moves")

# Comparisons and logic give constants.
less = elementwise("less", operator.lt, None, symbol="<")
less_equal = elementwise("less_equal", operator.le, None, symbol="<=")
greater = elementwise("greater", operator.gt, None, symbol=">")
greater_equal = elementwise("greater_equal", operator.ge, None, symbol=">=")
equal = elementwise("equal", operator.eq, None, symbol="==")
not_equal = elementwise("not_equal", operator.ne, None, symbol="!=")
isnan = elementwise("isnan", lambda x: x != x, None, composite=True)
isinf = elementwise("isinf", lambda x: abs(x) == np.inf, None, composite=True)
isfinite = elementwise("isfinite", lambda x: abs(x) < np.inf, None, composite=True)
bitwise_and = elementwise("bitwise_and", operator.and_, None, symbol="&")
bitwise_or = elementwise("bitwise_or", operator.or_, None, symbol="|")
bitwise_xor = elementwise("bitwise_xor", operator.xor, None, symbol="^")
invert = elementwise("invert", operator.invert, None, symbol="~")
right_shift = elementwise("right_shift", operator.rshift, None, symbol=">>")
