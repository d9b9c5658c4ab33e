"""Telling whether a function computes in float32.

Its result need not say so, since one float64 factor makes a float64 product. But rounding shows: at three
inputs a millionth apart, a smooth function in float64 lies on a straight line, and one in float32 does not.
"""

from collections.abc import Sequence

import numpy as np

from ..engine import NDArray

COARSER = float(np.finfo(np.float32).eps / np.finfo(np.float64).eps)
FLOOR = 1e-18  # below about this, a square is too small for float32, and a reciprocal's too large
PROBES = 12  # how many inputs are enough to tell


def three_close(x: NDArray) -> list[NDArray]:
    """Three evenly spaced vectors next to `x`. They stand a little apart from it, so that ties are broken."""
    step = -1e-6 * np.random.default_rng(0).uniform(0.5, 1, x.shape) * x
    return [x + k * step for k in (1, 2, 3)]


def in_float32(triples: Sequence[Sequence[NDArray]]) -> bool:
    """Whether the results at several `three_close` inputs show float32's rounding."""
    bends = []
    for a, b, c in triples:
        if a.shape == b.shape == c.shape and np.isfinite([a, b, c]).all() and b.any() and (a != c).any():
            bends.append(abs(a - 2 * b + c).max() / abs(b).max())
    # Now and then float64 bends too, where terms cancel or the function is steep.
    return 4 * sum(3e-9 < bend < 1e-3 for bend in bends) > len(bends)
