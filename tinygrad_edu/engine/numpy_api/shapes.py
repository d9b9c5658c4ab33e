"""Functions that rearrange elements, with NumPy's arguments."""

import operator
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from ..core import Array
from ..ops import shapes as ops
from .indexing import along
from .pytorch_spellings import with_pytorch_keywords
from .reductions import Axis, axes_of
from .registry import IMPLEMENTED, UnsupportedError, implements, operand

IMPLEMENTED[np.shape] = lambda x: x.shape
IMPLEMENTED[np.ndim] = lambda x: x.ndim
IMPLEMENTED[np.size] = lambda x, axis=None: x.size if axis is None else x.shape[axis]


def _ints(shape: Any) -> tuple[int, ...]:
    return tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))


@implements(np.reshape)
def reshape(x: Array, shape: Any, order: str = "C") -> Array:
    """The same elements in another shape. One length may be -1."""
    if order == "F":
        return reshape(x.T, _ints(shape)[::-1]).T
    if order != "C":
        raise UnsupportedError(f"A Value has no memory layout, so order must be 'C' or 'F', not {order!r}.")
    return ops.reshape(x, shape=_ints(shape))


@implements(np.ravel)
def ravel(x: Array, order: str = "C") -> Array:
    """All elements, as a vector."""
    return reshape(x, -1, order)


@implements(np.transpose)
def transpose(x: Array, axes: Sequence[int] | None = None) -> Array:
    """Axis i of the result is axis `axes[i]` of `x`. By default the axes are reversed."""
    order = tuple(range(x.ndim))[::-1] if axes is None else normalize_axis_tuple(axes, x.ndim)
    if len(order) != x.ndim:
        raise ValueError(
            f"transpose needs all {x.ndim} axes of shape {x.shape} in their new order, not {axes}. "
            "To exchange two axes, use .swapaxes(a, b)."
        )
    return ops.transpose(x, axes=order)


def transpose_method(x: Array, *axes: Any) -> Array:
    """The axes in a new order, reversed by default. With three axes or more, `transpose(a, b)` swaps two."""
    if len(axes) != 2:
        return transpose(x, axes[0] if len(axes) == 1 else axes or None)
    if x.ndim == 2 and [normalize_axis_index(i, 2) for i in axes] == [0, 1]:
        raise TypeError(
            f"transpose({axes[0]}, {axes[1]}) of a matrix has two readings: PyTorch exchanges the axes, and "
            f"NumPy leaves them as they are. To exchange them, write .T, or .mT if there may be a batch. "
            f"For NumPy's reading, pass a tuple: .transpose(({axes[0]}, {axes[1]}))."
        )
    return swapaxes(x, *axes)


@implements(np.swapaxes)
def swapaxes(x: Array, axis1: int, axis2: int) -> Array:
    """`x` with two axes exchanged."""
    axes = list(range(x.ndim))
    first, second = normalize_axis_index(axis1, x.ndim), normalize_axis_index(axis2, x.ndim)
    axes[first], axes[second] = second, first
    return ops.transpose(x, axes=tuple(axes))


@implements(np.moveaxis)
def moveaxis(x: Array, source: Any, destination: Any) -> Array:
    """`x` with the axes `source` at the places `destination`, and the others in their order."""
    numbered = np.empty(range(x.ndim))  # no elements, and each axis as long as its own number
    return ops.transpose(x, axes=np.moveaxis(numbered, source, destination).shape)


IMPLEMENTED[np.matrix_transpose] = IMPLEMENTED[np.linalg.matrix_transpose] = lambda x: swapaxes(x, -1, -2)


def _hollow(x: Array) -> Array:
    """An array of the same shape that takes no memory, for asking NumPy what shape a result has."""
    return np.broadcast_to(0, x.shape)


@implements(np.expand_dims)
def expand_dims(x: Array, axis: int | tuple[int, ...]) -> Array:
    """`x` with new axes of length 1."""
    return reshape(x, np.expand_dims(_hollow(x), axis).shape)


def _at_least(widen: Any, *arrays: Array) -> Array:
    shapes = [(x, widen(_hollow(x)).shape) for x in map(operand, arrays)]
    widened = tuple(x if x.shape == shape else x.reshape(shape) for x, shape in shapes)
    return widened[0] if len(widened) == 1 else widened


for _widen in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    IMPLEMENTED[_widen] = partial(_at_least, _widen)


@implements(np.squeeze)
def squeeze(x: Array, axis: Axis = None) -> Array:
    """`x` without its axes of length 1."""
    return reshape(x, _hollow(x).squeeze(axis).shape)


@implements(np.broadcast_to)
def broadcast_to(x: Array, shape: Any) -> Array:
    """`x` repeated to fill `shape`."""
    return ops.broadcast_to(x, shape=np.broadcast_to(_hollow(x), shape).shape)


@implements(np.broadcast_arrays)
def broadcast_arrays(*arrays: Array) -> tuple[Array, ...]:
    """The arrays, each repeated to fill their common shape."""
    shape = np.broadcast_shapes(*map(np.shape, arrays))
    return tuple(x if x.shape == shape else np.broadcast_to(x, shape) for x in map(operand, arrays))


@implements(np.meshgrid)
def meshgrid(*vectors: Array, indexing: str = "xy", sparse: bool = False) -> tuple[Array, ...]:
    """The coordinates of every point of a grid."""
    lines = np.meshgrid(*(range(np.size(x)) for x in vectors), indexing=indexing, sparse=True)  # type: ignore
    grids = tuple(np.reshape(x, line.shape) for x, line in zip(vectors, lines))
    return grids if sparse else broadcast_arrays(*grids)


@implements(np.flip)
def flip(x: Array, axis: Axis = None) -> Array:
    """`x` with its elements in reverse order along `axis`."""
    axes = axes_of(x, axis)
    return x[tuple(slice(None, None, -1 if i in axes else 1) for i in range(x.ndim))]


IMPLEMENTED[np.flipud] = lambda x: flip(x, 0)
IMPLEMENTED[np.fliplr] = lambda x: flip(x, 1)


def _some(parts: Iterable[Array]) -> list[Array]:
    parts = list(parts)
    if not parts:
        raise ValueError("There is nothing to join: the list is empty.")
    return parts


@implements(np.concatenate)
@with_pytorch_keywords
def concatenate(parts: Iterable[Array], axis: int | None = 0) -> Array:
    """Join along an existing axis: (a, d) and (b, d) give (a + b, d)."""
    parts = _some(parts)
    if axis is None:
        parts, axis = [np.ravel(part) for part in parts], 0
    if np.ndim(parts[0]) == 0:
        raise ValueError("Scalars have no axis to be concatenated along. Use tg.stack([...]).")
    return ops.concatenate(*parts, axis=normalize_axis_index(axis, np.ndim(parts[0])))


@implements(np.stack)
@with_pytorch_keywords
def stack(parts: Iterable[Array], axis: int = 0) -> Array:
    """Join along a new axis: n parts of shape (d,) give (n, d). A part may itself be a list of Values."""
    parts = [stack(part) if isinstance(part, list | tuple) and part else part for part in _some(parts)]
    return ops.stack(*map(operand, parts), axis=normalize_axis_index(axis, np.ndim(parts[0]) + 1))


def _stacked(widen: Any, axis: int, parts: Iterable[Array]) -> Array:
    return concatenate([widen(part) for part in parts], axis)


IMPLEMENTED[np.vstack] = partial(_stacked, np.atleast_2d, 0)
IMPLEMENTED[np.dstack] = partial(_stacked, np.atleast_3d, 2)
IMPLEMENTED[np.column_stack] = partial(_stacked, lambda x: x if np.ndim(x) > 1 else np.reshape(x, (-1, 1)), 1)
IMPLEMENTED[np.hstack] = lambda parts: _stacked(np.atleast_1d, int(np.ndim(parts[0]) > 1), parts)
IMPLEMENTED[np.append] = lambda x, values, axis=None: concatenate([x, values], axis)


def _split(cut: Any, x: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    """The pieces of `x`, cut where NumPy cuts the positions along `axis`."""
    axis = normalize_axis_index(axis, x.ndim)
    runs = cut(np.arange(x.shape[axis]), np.asarray(indices_or_sections).tolist())
    return [along(x, axis, slice(run[0], run[-1] + 1) if run.size else slice(0)) for run in runs]


IMPLEMENTED[np.split] = partial(_split, np.split)
IMPLEMENTED[np.array_split] = partial(_split, np.array_split)
IMPLEMENTED[np.hsplit] = lambda x, indices_or_sections: np.split(x, indices_or_sections, int(x.ndim > 1))
IMPLEMENTED[np.vsplit] = lambda x, indices_or_sections: np.split(x, indices_or_sections, 0)
IMPLEMENTED[np.dsplit] = lambda x, indices_or_sections: np.split(x, indices_or_sections, 2)
IMPLEMENTED[np.unstack] = lambda x, *, axis=0: tuple(moveaxis(x, axis, 0))
