"""Quicker routes that derivatives take on plain arrays. A Value or a symbol goes the usual way."""

from functools import lru_cache

import numpy as np

from ..core import Array

MANY = 2048  # elements; with fewer, the number of NumPy calls matters more than what they do
LONG_SUM = 256  # terms; more float32 numbers than this, added one after another, lose digits

# Each step frees the arrays of the last. The C library on Linux would hand that memory back to the system,
# and a quarter of the next step could go into getting it again. It keeps twice the largest block that it has
# seen freed, of up to 32 MB, so show it one. None of its pages is touched.
np.empty(2**25 - 2**16, np.uint8)

_ones = lru_cache(maxsize=8)(np.ones)


def zeroed(x: Array, dropped: Array) -> Array:
    """`np.where(dropped, 0, x)`, for floats. Unlike `x * ~dropped`, it turns NaN and infinity into 0 too."""
    if type(dropped) is np.bool_ and isinstance(x, np.floating):
        return type(x)(0) if dropped else x
    if not (type(x) is type(dropped) is np.ndarray and x.shape == dropped.shape):
        return np.where(dropped, 0, x)
    if x.size > MANY and x.itemsize <= 8:
        # Choosing takes a branch for each element, and the processor guesses half of a ReLU's wrong.
        # Multiplying each number's bits by 0 or 1 takes none.
        return (x.view(f"i{x.itemsize}") * ~dropped).view(x.dtype)
    x = x.copy()
    np.putmask(x, dropped, 0)
    return x


def has_nan(x: Array) -> Array:
    """Whether a float array that is not empty holds a NaN. BLAS finds the sum of squares in a single call."""
    if type(x) is not np.ndarray:
        return (x != x).max()
    squares = np.vdot(flat := x.ravel("K"), flat)
    return squares != squares


def column_sums(x: Array) -> Array:
    """`x.sum(0)` of a float matrix. NumPy would start its loop anew for each row, which BLAS does not."""
    if type(x) is not np.ndarray:
        return x.sum(0)
    stacked = len(x) // LONG_SUM
    if stacked < 2 or x.itemsize > 4:
        return _ones(len(x), x.dtype).dot(x)
    whole, width = stacked * LONG_SUM, x.shape[1]  # a long sum is taken as a sum of short ones
    subtotals = column_sums(x[:whole].reshape(LONG_SUM, stacked * width)).reshape(stacked, width)
    return column_sums(subtotals) + column_sums(x[whole:])


def laid_out_like(x: Array, other: Array) -> Array:
    """`x`, with its axes in memory in the order of `other`'s. Two orders in one op make NumPy jump about."""
    if type(x) is type(other) is np.ndarray and x.size > MANY and x.strides != other.strides:
        return np.positive(x, out=np.empty_like(other, x.dtype))
    return x
