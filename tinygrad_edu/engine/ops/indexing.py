"""Indexing and its mirror image, each the other's derivative.

Index arrays are inputs, not options, so that they are saved and recorded like any other data.
`key` is the index as written, with `ARRAY` where each of them stood.
"""

import math
from typing import Any

import numpy as np

from ..core import Array, Op
from .shortcuts import LONG_SUM, MANY

ARRAY = "array"
Key = tuple[Any, ...]


def filled(key: Key, arrays: tuple[Array, ...]) -> Key:
    """`key` with the index arrays back in their places."""
    remaining = iter(arrays)
    return tuple(next(remaining) if part is ARRAY else part for part in key) if arrays else key


def _scatter(x: Array, *arrays: Array, key: Key, shape: tuple[int, ...]) -> Array:
    """Zeros of `shape` with `x` added at `key`. An element that is indexed twice receives both."""
    if arrays and x.dtype == np.float32 and x.size > LONG_SUM * math.prod(shape):  # long sums would drift
        return _scatter(x.astype(np.float64), *arrays, key=key, shape=shape).astype(np.float32)
    total = np.zeros(shape, x.dtype)
    rows = arrays[0] if key == (ARRAY,) and arrays[0].dtype.kind in "iu" else None
    if rows is not None and x.size > MANY and x.shape == rows.shape + shape[1:]:
        width = total[0].size  # `add.at` is five times as fast on single elements as on rows
        np.add.at(
            total.reshape(-1), (rows.astype(np.intp)[..., None] * width + np.arange(width)).ravel(), x.ravel()
        )
    elif arrays:
        np.add.at(total, filled(key, arrays), x)
    else:
        total[key] = x
    return total


def _scatter_all(*parts: Array, keys: tuple[Key, ...], shape: tuple[int, ...]) -> Array:
    """The sum of one `scatter` for each part, for keys that hold no arrays."""
    total = np.zeros(shape, parts[0].dtype)
    for key, part in zip(keys, parts):
        total[key] += part
    return total


index: Op = Op(
    "index",
    lambda x, *arrays, key: x[filled(key, arrays)],
    lambda grad, out, x, *arrays, key: scatter(grad, *arrays, key=key, shape=x.shape),
    None,
    kind="selects",
)
scatter: Op = Op(
    "scatter",
    _scatter,
    lambda grad, out, x, *arrays, key, shape: index(grad, *arrays, key=key),
    None,
    kind="moves",
)
scatter_all = Op(
    "scatter_all",
    _scatter_all,
    lambda grad, out, *parts, keys, shape: [index(grad, key=key) for key in keys],
    variadic=True,
    kind="moves",
)
