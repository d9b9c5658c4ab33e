"""Buffers, and strided views of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...engine.ops import shapes
from ..ir.graph import Node, Shape, unpack
from .llvm.vectors import UINT8, DType

# Compiled code finds everything through one table of addresses. These are its first slots; ports follow.
STEP, ARENA, SCALARS, PARALLEL, CALLBACK, TURN, FIRST_PORT = range(7)
SLOT_BITS = 24
ALIGNMENT = 64
APART = 4096  # bytes between what two cores keep writing, so that neither fetches the other's by accident


@dataclass(slots=True, eq=False)
class Buffer:
    """Memory at `offset` bytes from the address in a slot. Temporaries get their place in the arena last."""

    slot: int
    nbytes: int = 0
    offset: int = 0
    lasts: bool = False  # from one turn of a loop to the next
    period: int = 0  # in bytes, if several threads write it: see `Way`


class View(NamedTuple):
    buffer: Buffer
    start: int  # in bytes
    shape: Shape
    strides: Shape  # in elements; 0 on an axis of length 1
    dtype: DType

    def broadcast(self, shape: Shape) -> View:
        return self._replace(shape=shape, strides=(0,) * (len(shape) - len(self.shape)) + self.strides)

    @property
    def mT(self) -> View:
        (*batch, rows, columns), (*steps, down, across) = self.shape, self.strides
        return self._replace(shape=(*batch, columns, rows), strides=(*steps, across, down))

    def permuted(self, axes: Shape) -> View:
        shape, strides = (tuple(numbers[axis] for axis in axes) for numbers in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    @property
    def order(self) -> Shape:
        return order_of(self.strides)


def operand_word(view: View) -> int:
    """Where a view starts, as one number: its offset above its slot."""
    return (view.buffer.offset + view.start) << SLOT_BITS | view.buffer.slot


def order_of(strides: Shape) -> Shape:
    """The axes from outermost to innermost in memory."""
    return tuple(sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]) or -math.inf))


def packed_strides(shape: Shape, order: Sequence[int] | None = None) -> Shape:
    """Strides that leave no gaps, with the axes in `order`: by default C's."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis] = step * (shape[axis] > 1)
        step *= shape[axis]
    return tuple(strides)


def temporary(shape: Shape, dtype: DType, order: Sequence[int] | None = None) -> View:
    return View(
        Buffer(ARENA, math.prod(shape) * dtype.itemsize), 0, shape, packed_strides(shape, order), dtype
    )


def address(array: np.ndarray[Any, Any]) -> int:
    return int(array.ctypes.data)


def _margin(nbytes: int) -> int:
    """Room to leave after so many bytes. A core fetches several tiles ahead of a product, also past the end
    of a matrix, and would take from another core whatever lies there."""
    return min(nbytes // 2, 2**17) if nbytes >= 2**15 else 0


def aligned(shape: Shape, dtype: Any) -> np.ndarray[Any, Any]:
    """An empty array that starts on a cache line, so that no vector straddles two."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    raw = np.empty(nbytes + _margin(nbytes) + ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, raw, -address(raw) % ALIGNMENT)


_NOWHERE = np.zeros(1, np.uint8)


def look_through(view: View, op: Any, options: dict[str, Any], shape: Shape) -> View | None:
    """The view that `op` makes of `view`, or `None` for a reshape that needs a copy.

    NumPy works out the strides, on an array of bytes that is never read.
    """
    if op is shapes.broadcast_to:
        return view.broadcast(shape)
    if op is unpack:
        return View(
            view.buffer, view.start + options["start"], shape, packed_strides(shape), options["dtype"]
        )
    ghost = np.lib.stride_tricks.as_strided(_NOWHERE, view.shape, view.strides, writeable=False)
    if op is shapes.reshape:
        try:
            seen = ghost.reshape(shape, copy=False)
        except ValueError:
            return None
    elif "key" in options:  # with `...`, even one element comes back as a view
        key = options["key"]
        seen = ghost[key if ... in key else (*key, ...)]
    else:
        seen = op.forward(ghost, **options)
    start = view.start + (address(seen) - address(_NOWHERE)) * view.dtype.itemsize
    return View(
        view.buffer, start, shape, tuple(s * (n > 1) for s, n in zip(seen.strides, shape)), view.dtype
    )


def in_slot(slot: int) -> View:
    """The bare address in `slot`, for a kernel that knows what lies there."""
    return View(Buffer(slot), 0, (), (), UINT8)


def whole(node: Node, slot: int) -> View:
    """`node` as a C-ordered array at the address in `slot`."""
    return View(Buffer(slot), 0, node.shape, packed_strides(node.shape), node.dtype)
