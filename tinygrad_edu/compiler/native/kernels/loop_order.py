"""Choosing the order of a loop's axes, and with it the layout of what the loop writes."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from ...ir.graph import Shape
from ..llvm.machine import Target
from ..llvm.primitives import cost
from ..memory import order_of, packed_strides
from .loop import Loop, Step, Store


class _Axes(NamedTuple):
    """From outermost to innermost."""

    lengths: Shape
    reduced: tuple[bool, ...]
    strides: tuple[Shape, ...]  # of each operand


@functools.lru_cache(4096)
def design_loop(
    shape: Shape,
    axes: Shape,
    strides: tuple[Shape | None, ...],
    steps: tuple[Step, ...],
    stores: tuple[Store, ...],
    target: Target,
) -> tuple[Loop, Shape]:
    """The cheapest loop that reduces over `axes`, and its order of axes.

    An operand with strides `None` is a new buffer, which will be laid out in that same order.
    """
    work = sum(cost(step.op) for step in steps if not step.constant) + len(stores)
    lanes = target.vector_bytes // min((s.dtype.itemsize for s in steps if s.dtype.kind == "f"), default=4)
    shapes = [shape] * (len(strides) - 1) + [tuple(1 if i in axes else n for i, n in enumerate(shape))]

    def arranged(order: Shape) -> _Axes:
        laid = [packed_strides(own, order) if s is None else s for s, own in zip(strides, shapes)]
        return _merged(shape, axes, laid, order)

    def cycles(order: Shape) -> float:
        lengths, reduced, laid = arranged(order)
        n, scattered = lengths[-1], sum(abs(s[-1]) > 1 for s in laid)
        return math.prod(lengths[:-1]) * (-(-n // lanes) * work / 2 + scattered * n + 1 + 4 * reduced[-1])

    # A column times a row could lie either way. Products store a wide matrix by rows, so do the same.
    is_free = len(shape) == 2 and not axes and all(s is None or 0 in s for s in strides)
    order = (0, 1) if is_free and shape[1] >= 2 * lanes else min(_orders_to_try(shape, strides), key=cycles)
    nest = arranged(order)
    # Light bodies take several registers' worth at a time, so that sums and stores do not wait on each other.
    streams = all(s[-1] in (0, 1) for s in nest.strides) and math.prod(shape) >= 512
    width = lanes * next(
        (k for k in (4, 2) if streams and work * k <= 32 and nest.lengths[-1] >= k * lanes), 1
    )
    parts = target.parts(cycles(order), _independent_pieces(nest, width, stores[-1]))
    is_tiny = math.prod(nest.lengths[:-1]) * -(-nest.lengths[-1] // width) <= 4 and math.prod(shape) <= 32
    return Loop(*nest, steps, stores, width, parts, is_tiny), order


def _orders_to_try(shape: Shape, strides: tuple[Shape | None, ...]) -> list[Shape]:
    """The operands' own orders, the least broadcast first; C's order; and the longest axis innermost."""
    known = sorted((s for s in strides if s is not None), key=lambda s: s.count(0))
    plain = tuple(range(len(shape)))
    longest_last = tuple(sorted(plain, key=lambda axis: shape[axis] == max(shape)))
    return list(dict.fromkeys([*map(order_of, known), plain, longest_last]))


def _merged(shape: Shape, axes: Shape, strides: list[Shape], order: Shape) -> _Axes:
    """Axes in `order`, with neighbours made one where every operand runs through them in a straight line."""

    def joins(outer: int, inner: int) -> bool:
        alike = (outer in axes) == (inner in axes)
        return alike and all(s[outer] == s[inner] * shape[inner] for s in strides)

    lengths: list[int] = []
    kept: list[int] = []
    for axis in (axis for axis in order if shape[axis] > 1):
        if kept and joins(kept[-1], axis):
            lengths[-1], kept[-1] = lengths[-1] * shape[axis], axis
        else:
            lengths.append(shape[axis])
            kept.append(axis)
    if not kept:
        return _Axes((1,), (False,), ((0,),) * len(strides))
    reduced = tuple(axis in axes for axis in kept)
    return _Axes(tuple(lengths), reduced, tuple(tuple(s[axis] for axis in kept) for s in strides))


def _independent_pieces(nest: _Axes, width: int, store: Store) -> int:
    """The turns of the outermost kept axis, if they write different elements. Sliding windows may not."""
    lengths, reduced, strides = nest.lengths, nest.reduced, nest.strides[store.operand]
    reach = sum((n - 1) * abs(stride) for n, stride in zip(lengths[1:], strides[1:]))
    if all(reduced) or (store.combiner and not any(reduced) and abs(strides[0]) <= reach):
        return 1
    first = reduced.index(False)
    return -(-lengths[first] // (width if first == len(lengths) - 1 else 1))
