"""The rest of the elementwise mathematics. Each op answers to the ufunc whose name it bears."""

import math

import numpy as np

from ..core import Array
from .activations import sigmoid
from .elementwise import elementwise, flat, quiet
from .reductions import outward


def _cosh(x: Array) -> Array:
    """(eˣ + e⁻ˣ) / 2, in two halves, because eˣ overflows before cosh x does."""
    half = np.exp(x / 2)
    return half / 2 * half + 0.5 / half / half


def _logaddexp(a: Array, b: Array) -> Array:
    """log(eᵃ + eᵇ), with the larger term factored out."""
    top = np.maximum(a, b)
    return top + np.log1p(np.exp(np.where(np.isinf(top), 0, np.minimum(a, b) - top)))


@quiet
def _logit(p: Array) -> Array:
    """log(p / (1 − p)). The second form keeps the digits of a result near 0."""
    return np.where(p < 0.25, np.log(p / (1 - p)), np.log1p((2 * p - 1) / (1 - p)))


def _lead(a: Array, b: Array) -> Array:
    """a − b, where equal infinities count as a tie."""
    return np.where((a == b) & np.isinf(a), 0, a - b)


def _per_square(grad: Array, x: Array, length: Array) -> Array:
    """grad · x / length², and 0 at the origin."""
    return outward(grad, x, length) / np.where(length == 0, 1, length)


# Angles. (1 − x)(1 + x) keeps the digits that 1 − x² loses near ±1.
tan = elementwise(
    "tan", lambda x: np.sin(x) / np.cos(x), lambda grad, out, x: grad * (1 + out * out), composite=True
)
arcsin = elementwise("arcsin", quiet(np.arcsin), lambda grad, out, x: grad / np.sqrt((1 - x) * (1 + x)))
arccos = elementwise("arccos", quiet(np.arccos), lambda grad, out, x: -grad / np.sqrt((1 - x) * (1 + x)))
arctan = elementwise("arctan", np.arctan, lambda grad, out, x: grad / (1 + x * x))
arctan2 = elementwise(
    "arctan2",
    np.arctan2,
    lambda grad, out, y, x: _per_square(grad, x, np.hypot(y, x)),
    lambda grad, out, y, x: _per_square(-grad, y, np.hypot(y, x)),
)
hypot = elementwise(
    "hypot",
    quiet(np.hypot),
    lambda grad, out, a, b: outward(grad, a, out),
    lambda grad, out, a, b: outward(grad, b, out),
)

# Hyperbolic functions
cosh = elementwise("cosh", quiet(_cosh), lambda grad, out, x: grad * np.sinh(x), composite=True)
sinh = elementwise(
    "sinh", quiet(lambda x: np.tanh(x) * _cosh(x)), lambda grad, out, x: grad * np.cosh(x), composite=True
)
arcsinh = elementwise("arcsinh", np.arcsinh, lambda grad, out, x: grad / np.hypot(x, 1))
arccosh = elementwise(
    "arccosh", quiet(np.arccosh), lambda grad, out, x: grad / (np.sqrt(x - 1) * np.sqrt(x + 1))
)
arctanh = elementwise("arctanh", quiet(np.arctanh), lambda grad, out, x: grad / ((1 - x) * (1 + x)))

# Roots and logarithms. These keep NumPy's forward, so that log10(1000) is exactly 3.
cbrt = elementwise("cbrt", np.cbrt, lambda grad, out, x: grad / (3 * out * out))
log2 = elementwise("log2", quiet(np.log2), lambda grad, out, x: grad / x / math.log(2))
log10 = elementwise("log10", quiet(np.log10), lambda grad, out, x: grad / x / math.log(10))
logaddexp = elementwise(
    "logaddexp",
    quiet(_logaddexp),
    lambda grad, out, a, b: grad * sigmoid(_lead(a, b)),
    lambda grad, out, a, b: grad * sigmoid(_lead(b, a)),
    composite=True,
)

logit = elementwise("logit", _logit, lambda grad, out, p: grad / (p * (1 - p)), composite=True)
# x log y, which is 0 for x = 0 even at y = 0.
xlogy = elementwise(
    "xlogy",
    quiet(lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y))),
    lambda grad, out, x, y: grad * np.log(y),
    lambda grad, out, x, y: grad * x / np.where((x == 0) & (y == 0), 1, y),
    composite=True,
)

# Staircases and saw teeth
ceil = elementwise("ceil", lambda x: -np.floor(-x) if x.dtype.kind == "f" else x, flat, composite=True)
trunc = elementwise("trunc", lambda x: np.where(x < 0, np.ceil(x), np.floor(x)), flat, composite=True)
rint = elementwise("rint", np.rint, flat)
floor_divide = elementwise("floor_divide", quiet(np.floor_divide), flat, flat, symbol="//")
remainder = elementwise(
    "remainder",
    quiet(np.remainder),
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: -grad * (a // b),
    symbol="%",
)
fmod = elementwise(
    "fmod",
    quiet(np.fmod),
    lambda grad, out, a, b: grad,
    lambda grad, out, a, b: -grad * np.rint((a - out) / b),
)
copysign = elementwise(
    "copysign", np.copysign, lambda grad, out, a, b: grad * np.sign(a) * np.sign(out), flat
)
heaviside = elementwise("heaviside", np.heaviside, flat, lambda grad, out, x, at_0: np.where(x == 0, grad, 0))
signbit = elementwise("signbit", np.signbit, None)
