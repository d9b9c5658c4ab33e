"""The standard normal distribution function Φ and its kin, which NumPy lacks.

For a ≥ 0 the tail is Φ(−a) = exp(−a²/2) · t · P(2t − 1), with t = 4 / (4 + a). P is so smooth that a
polynomial serves. These two pass through it at the Chebyshev nodes, and list the highest power first.
"""

import math

import numpy as np

from ..core import Array, Op
from .elementwise import elementwise, quiet

_PEAK = 1 / math.sqrt(2 * math.pi)  # the density φ at 0
_FOR_FLOAT32 = (
    4.06540789e-05, 3.23350308e-05, -0.00039393802, -0.000869049115, 0.00188031388, 0.0150988284,
    0.0466310461, 0.0967843899, 0.151974149, 0.188821282,
)  # fmt: skip
_FOR_FLOAT64 = (
    3.7341198774887576e-11, -4.214620484319719e-10, 1.0443709631083569e-10, 4.012985628570631e-09,
    -4.3547812948647285e-09, -1.9686736076177096e-08, 3.979109847948726e-08, 6.617114031617589e-08,
    -2.560592247141351e-07, -1.5622854202251649e-07, 1.480322355528757e-06, 1.7864506480482754e-07,
    -8.78624703290086e-06, -4.769171283300536e-07, 5.777374668713712e-05, 3.333605188788428e-05,
    -0.0004077046156947422, -0.0008699230891126944, 0.0018850472417491558, 0.01509914372258702,
    0.04663046448991294, 0.09678435018555673, 0.15197416049297302, 0.18882128260393785,
)  # fmt: skip


def _bell(x: Array) -> Array:
    return np.exp(-0.5 * x * x)


def _tail_per_bell(x: Array) -> Array:
    """Φ(−|x|) / exp(−x²/2), which is still a fair number where both have vanished."""
    t = 4 / (4 + abs(x))
    u = 2 * t - 1
    polynomial, *lower = _FOR_FLOAT64 if x.dtype.itemsize > 4 else _FOR_FLOAT32
    for coefficient in lower:  # Horner's rule
        polynomial = polynomial * u + coefficient
    return t * polynomial


@quiet
def _normal_cdf(x: Array) -> Array:
    tail = _bell(x) * _tail_per_bell(x)
    return abs((x >= 0) - tail)  # the tail or 1 less the tail. `where` would guess half its branches wrong.


@quiet
def _log_normal_cdf(x: Array) -> Array:
    ratio = _tail_per_bell(x)
    return np.where(x < 0, np.log(ratio) - 0.5 * x * x, np.log1p(-_bell(x) * ratio))


@quiet
def _density_per_cdf(x: Array) -> Array:
    """φ(x) / Φ(x), the slope of log Φ."""
    return np.where(x < 0, 1 / _tail_per_bell(x), _bell(x) / _normal_cdf(x)) * _PEAK


@quiet
def _erf(x: Array) -> Array:
    """1 − 2Φ(−√2 x). Near 0, where that would cancel, the Taylor series."""
    series = 0.0
    for k in range(12, -1, -1):
        series = series * x * x + (-1) ** k / (math.factorial(k) * (2 * k + 1))
    return np.where(abs(x) < 0.5, 2 / math.sqrt(math.pi) * series * x, 1 - 2 * _normal_cdf(-math.sqrt(2) * x))


normal_cdf = elementwise(
    "normal_cdf", _normal_cdf, lambda grad, out, x: grad * _bell(x) * _PEAK, composite=True, symbol="Φ"
)
log_normal_cdf = elementwise(
    "log_normal_cdf", _log_normal_cdf, lambda grad, out, x: grad * density_per_cdf(x), composite=True
)
density_per_cdf: Op = elementwise(
    "density_per_cdf", _density_per_cdf, lambda grad, out, x: -grad * out * (x + out), composite=True
)
erf = elementwise(
    "erf", _erf, lambda grad, out, x: grad * 2 / math.sqrt(math.pi) * np.exp(-x * x), composite=True
)
