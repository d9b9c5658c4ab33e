"""The standard normal distribution function Φ, which GELU needs and NumPy lacks.

For a ≥ 0 the tail is Φ(−a) = exp(−a²/2) · t · P(2t − 1), with t = 4 / (4 + a). P is so smooth that a
polynomial serves. These two pass through it at the Chebyshev nodes, and list the highest power first.
"""

import math

import numpy as np

from ...engine import Array
from ...engine.ops.elementwise import elementwise, quiet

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


@quiet
def _normal_cdf(x: Array) -> Array:
    t = 4 / (4 + abs(x))
    u = 2 * t - 1
    polynomial, *lower = _FOR_FLOAT64 if x.dtype.itemsize > 4 else _FOR_FLOAT32
    for coefficient in lower:  # Horner's rule
        polynomial = polynomial * u + coefficient
    tail = _bell(x) * t * polynomial
    return np.where(x < 0, tail, 1 - tail)


normal_cdf = elementwise(
    "normal_cdf",
    _normal_cdf,
    lambda grad, out, x: grad * _bell(x) * (1 / math.sqrt(2 * math.pi)),
    composite=True,
    symbol="Φ",
)
