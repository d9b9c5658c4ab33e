"""log |Γ(x)| and its derivatives.

Stirling's series is exact to rounding from x = 10 on. Γ(x + 1) = x Γ(x) carries a smaller x there, and
Γ(x) Γ(1 − x) = π / sin πx turns a negative one round. Their terms cancel, so they are found in float64.
"""

import math

import numpy as np

from ..core import Array, Op
from .elementwise import elementwise, quiet

_FAR = 10
_LOG_ROOT_2PI = math.log(2 * math.pi) / 2
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}


def _series(x: Array, order: int) -> Array:
    """Σ Bₖ (k + order − 2)! / (k! xᵏ⁻²), which is in Stirling's series and in each of its derivatives."""
    total, step = 0.0, 1 / (x * x)
    for k, number in reversed(_BERNOULLI.items()):
        total = total * step + number * math.factorial(k + order - 2) / math.factorial(k)
    return total


def _stirling(x: Array) -> Array:
    return (x - 0.5) * np.log(x) - x + _LOG_ROOT_2PI


def _angle(x: Array) -> Array:
    """πx, less the nearest multiple of π."""
    return math.pi * (x - np.floor(x + 0.5))


@quiet
def _gammaln(given: Array) -> Array:
    x = given.astype(np.float64)
    y = np.where(x < 0, 1 - x, x)
    far = np.where(y < _FAR, y + _FAR, y)
    steps = np.where(y < _FAR, math.prod([y + i for i in range(_FAR)]), 1)
    positive = np.where((y == 1) | (y == 2), 0, _stirling(far) + _series(far, 0) / far - np.log(steps))
    both = np.where(x < 0, math.log(math.pi) - np.log(abs(np.sin(_angle(x)))) - positive, positive)
    return np.where(np.isinf(x), x, both).astype(np.result_type(given.dtype, np.float32))


def _cotangent(x: Array, order: int) -> Array:
    """That derivative of π cot πx. Each is a polynomial in c = cot πx, because c′ = −π (1 + c²)."""
    polynomial = np.array([math.pi, 0])
    for _ in range(order):
        polynomial = np.convolve(np.polyder(polynomial), [-math.pi, 0, -math.pi])
    return np.polyval(polynomial, 1 / np.tan(_angle(x)))


@quiet
def _polygamma(given: Array, order: int = 0) -> Array:
    x, sign = given.astype(np.float64), (-1) ** order
    y = np.where(x < 0, 1 - x, x)
    far = y + _FAR + order
    near = sum(math.prod([1 / (y + i)] * (order + 1)) for i in range(_FAR + order)) + far ** -(order + 1) / 2
    smooth = math.factorial(order - 1) * far**-order if order else -np.log(far)
    positive = -sign * (smooth + math.factorial(order) * near + _series(far, order + 1) * far ** -(order + 2))
    both = np.where(x < 0, sign * positive - _cotangent(x, order), positive)
    pole = (x < 0) & (x == np.floor(x))
    return np.where(pole, np.nan, both).astype(np.result_type(given.dtype, np.float32))


@quiet
def _betaln(a: Array, b: Array) -> Array:
    """log Γ(a) + log Γ(b) − log Γ(a + b). If the last two are large, their difference is found directly."""
    small, large = np.minimum(a, b).astype(np.float64), np.maximum(a, b).astype(np.float64)
    total = small + large
    leading = small * (1 - np.log(total)) - (large - 0.5) * np.log1p(small / large)
    far = leading + _series(large, 0) / large - _series(total, 0) / total
    difference = np.where((large > _FAR) & (total > _FAR), far, _gammaln(large) - _gammaln(total))
    return (_gammaln(small) + difference).astype(np.result_type(a.dtype, b.dtype, np.float32))


gammaln = elementwise("gammaln", _gammaln, lambda grad, out, x: grad * polygamma(x), composite=True)
# The digamma function ψ = Γ′ / Γ, or with `order` that derivative of it.
polygamma: Op = elementwise(
    "polygamma",
    _polygamma,
    lambda grad, out, x, order=0: grad * polygamma(x, order=order + 1),
    composite=True,
    symbol="ψ",
)
betaln = elementwise(
    "betaln",
    _betaln,
    lambda grad, out, a, b: grad * (polygamma(a) - polygamma(a + b)),
    lambda grad, out, a, b: grad * (polygamma(b) - polygamma(a + b)),
    composite=True,
)
