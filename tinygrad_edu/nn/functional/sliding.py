"""The three products of a convolution. Each one's derivatives are the other two.

They relate images x (C, H, W, N), filters w (O, C / groups, kh, kw) and outputs y (O, H', W', N). A signal
has one axis less. With the batch innermost, copies and sums run along long rows of memory.

Each window is laid out as a column, which turns a convolution into a matrix product. The columns take
kh · kw times the memory of the images, so they are made a band of rows at a time, and never kept.
"""

import math
from collections.abc import Iterator
from functools import reduce
from operator import add

import numpy as np

from ...engine import Array, Op
from ...engine.ops.indexing import scatter
from ...engine.ops.shapes import overlap_add, windows
from ...engine.promises.discards import PRODUCTS
from ...engine.transforms import batching
from ...engine.transforms.mapping import through_forward
from .geometry import Geometry, Ints

BAND_BYTES = 2**21


def _slide(x: Array, w: Array, how: Geometry, groups: int) -> Array:
    """y = filters @ columns."""
    filters, patches = _grouped(w, groups, len(w)), _patches(x, how)
    bands = [filters @ columns for _, columns in _in_bands(patches, groups)]
    y = np.concatenate(bands, -1) if len(bands) > 1 else bands[0]
    return y.reshape(len(w), *patches.shape[1 : w.ndim])


def _match(x: Array, y: Array, how: Geometry, groups: int) -> Array:
    """w = y @ columnsᵀ."""
    bands = _in_bands(_patches(x, how), groups)
    w = reduce(add, (_times_transpose(_grouped(y[:, rows], groups, len(y)), part) for rows, part in bands))
    return w.reshape(len(y), len(x) // groups, *how.size)


def _times_transpose(a: Array, b: Array) -> Array:
    """a bᵀ. NumPy takes half the time with the taller factor on the left."""
    return (b @ a.mT).mT if type(a) is np.ndarray and a.shape[-2] < b.shape[-2] else a @ b.mT


def _spread(y: Array, w: Array, how: Geometry, groups: int, shape: Ints) -> Array:
    """x, of this shape: the columns filtersᵀ @ y, added up where their windows lie."""
    axes = len(how.size)
    before, after = (tuple(n - 1 - m for n, m in zip(how.spans, side)) for side in (how.before, how.after))
    # With no stride this is a convolution too, by flipped filters. Reading windows is quicker than adding
    # into them, unless there are many more of them, they are much deeper, or there is no batch to run along.
    is_alike = math.prod(shape[1:]) <= 1.25 * math.prod(y.shape[1:]) and len(y) <= 2 * shape[0]
    if is_alike and shape[-1] > 1 and max(how.stride) == 1 and min(before + after) >= 0:
        flipped = np.flip(w, tuple(range(2, w.ndim))).reshape(groups, len(w) // groups, w.shape[1], -1)
        filters = flipped.swapaxes(1, 2).reshape(shape[0], len(w) // groups, *how.size)
        return _slide(y, filters, how._replace(before=before, after=after), groups)
    columns = _grouped(w, groups, len(w)).mT @ _grouped(y, groups, len(w))
    patches = columns.reshape(shape[0], *how.size, 1, *y.shape[1:])
    patches = patches.transpose(0, *range(axes + 2, patches.ndim), *range(1, axes + 2))
    key, whole = _amid(shape, (0, *how.before, 0), (0, *how.after, 0))
    return overlap_add(patches, shape=whole, **_with_batch(how))[key]


slide: Op = Op(
    "slide",
    _slide,
    lambda grad, out, x, w, **settings: spread(grad, w, shape=x.shape, **settings),
    lambda grad, out, x, w, **settings: match(x, grad, **settings),
    composite=True,
)
match: Op = Op(
    "match",
    _match,
    lambda grad, out, x, y, **settings: spread(y, grad, shape=x.shape, **settings),
    lambda grad, out, x, y, **settings: slide(x, grad, **settings),
    composite=True,
)
spread: Op = Op(
    "spread",
    _spread,
    lambda grad, out, y, w, shape, **settings: slide(grad, w, **settings),
    lambda grad, out, y, w, shape, **settings: match(grad, y, **settings),
    composite=True,
)
PRODUCTS.update((slide, match, spread))
batching.RULES.update(dict.fromkeys((slide, match, spread), through_forward))


def _patches(x: Array, how: Geometry) -> Array:
    """(C, H, W, N) → (C, H', W', N, kh, kw, 1), as a view."""
    return windows(padded(x, (0, *how.before, 0), (0, *how.after, 0)), **_with_batch(how))


def _in_bands(patches: Array, groups: int) -> Iterator[tuple[slice, Array]]:
    """Some rows of the output at a time, and their columns. The compiler needs no bands, nor any copy."""
    half, height = patches.ndim // 2 + 1, patches.shape[1]
    count = math.ceil(patches.nbytes / BAND_BYTES) if type(patches) is np.ndarray else 1
    step, depth = math.ceil(height / max(count, 1)), len(patches) * math.prod(patches.shape[half:])
    for start in range(0, height, step):
        rows = slice(start, start + step) if step < height else slice(None)
        columns = patches[:, rows].transpose(0, *range(half, patches.ndim), *range(1, half))
        yield rows, _grouped(columns, groups, depth)


def _with_batch(how: Geometry) -> dict[str, Ints]:
    return {"size": (*how.size, 1), "stride": (*how.stride, 1), "dilation": (*how.dilation, 1)}


def _grouped(x: Array, groups: int, rows: int) -> Array:
    """A matrix of so many rows, cut into one matrix for each group."""
    return x.reshape(rows, -1) if groups == 1 else x.reshape(groups, rows // groups, -1)


def padded(x: Array, before: Ints, after: Ints) -> Array:
    """`x` amid zeros, and in any case laid out in memory in the order of its axes."""
    if not any(before + after):
        return x.reshape(-1).reshape(x.shape)
    key, shape = _amid(x.shape, before, after)
    return scatter(x, key=key, shape=shape)


def _amid(shape: Ints, before: Ints, after: Ints) -> tuple[tuple[slice, ...], Ints]:
    """Where an array lies once it is padded, and the shape of the whole."""
    key = tuple(slice(start, start + n) for start, n in zip(before, shape))
    return key, tuple(map(sum, zip(before, shape, after)))
