"""Choosing the order of a loop's axes, and with it the layout of what the loop writes."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from ...ir.graph import Shape
from ..llvm.machine import Target
from ..llvm.primitives import cost
from ..memory import order_of, packed_strides
from .cuts import cut_loop, is_worth_cutting
from .kernel import Way
from .loop import Loop, Step, Store


class _Axes(NamedTuple):
    """From outermost to innermost."""

    lengths: Shape
    reduced: tuple[bool, ...]
    strides: tuple[Shape, ...]  # of each operand
    firsts: Shape  # of the axes that were merged into each, the outermost


@functools.lru_cache(4096)
def design_loop(
    shape: Shape,
    axes: Shape,
    strides: tuple[Shape | None, ...],
    steps: tuple[Step, ...],
    stores: tuple[Store, ...],
    target: Target,
) -> tuple[tuple[Way[Loop], ...], Shape]:
    """The ways to run the cheapest loop that reduces over `axes`, the first one whole; and its order of axes.

    An operand with strides `None` is a new buffer, which will be laid out in that same order.
    """
    work = sum(cost(step.op) for step in steps if not step.constant) + len(stores)
    lanes = target.vector_bytes // min((s.dtype.itemsize for s in steps if s.dtype.kind == "f"), default=4)
    shapes = [shape] * (len(strides) - 1) + [tuple(1 if i in axes else n for i, n in enumerate(shape))]

    def arranged(order: Shape, cut: int | None = None) -> _Axes:
        laid = [packed_strides(own, order) if s is None else s for s, own in zip(strides, shapes)]
        return _merged(shape, axes, laid, order, cut)

    def cycles(nest: _Axes) -> float:
        (*outer, n), scattered = nest.lengths, sum(abs(s[-1]) > 1 for s in nest.strides)
        return math.prod(outer) * (-(-n // lanes) * work / 2 + scattered * n + 1 + 4 * nest.reduced[-1])

    def whole(nest: _Axes) -> Way[Loop]:
        # Light bodies take several registers' worth at a time, so that sums and stores do not wait.
        n, streams = nest.lengths[-1], all(s[-1] in (0, 1) for s in nest.strides) and math.prod(shape) >= 512
        width = lanes * next((k for k in (4, 2) if streams and work * k <= 32 and n >= k * lanes), 1)
        is_tiny = math.prod(nest.lengths[:-1]) * -(-n // width) <= 4 and math.prod(shape) <= 32
        moved = sum(math.prod(n for n, stride in zip(nest.lengths, s) if stride) for s in nest.strides)
        return Way(Loop(*nest[:3], steps, stores, width, is_tiny), max(cycles(nest), 2 * moved / lanes))

    # A column times a row could lie either way. Products store a wide matrix by rows, so do the same.
    is_free = len(shape) == 2 and not axes and all(s is None or 0 in s for s in strides)
    orders = [(0, 1)] if is_free and shape[1] >= 2 * lanes else _orders_to_try(shape, strides)
    order = min(orders, key=lambda order: cycles(arranged(order)))
    ways = [whole(arranged(order))]
    for axis in order if is_worth_cutting(ways[0].cycles, target) else ():
        if shape[axis] > 1:
            nest = arranged(order, axis)
            ways += cut_loop(whole(nest), nest.firsts.index(axis), target)
    return tuple(ways), order


def _orders_to_try(shape: Shape, strides: tuple[Shape | None, ...]) -> list[Shape]:
    """The operands' own orders, the least broadcast first; C's order; and the longest axis innermost."""
    known = sorted((s for s in strides if s is not None), key=lambda s: s.count(0))
    plain = tuple(range(len(shape)))
    longest_last = tuple(sorted(plain, key=lambda axis: shape[axis] == max(shape)))
    return list(dict.fromkeys([*map(order_of, known), plain, longest_last]))


def _merged(shape: Shape, axes: Shape, strides: list[Shape], order: Shape, cut: int | None) -> _Axes:
    """Axes in `order`, with neighbours made one where every operand runs through them in a straight line."""

    def joins(outer: int, inner: int) -> bool:
        alike = (outer in axes) == (inner in axes) and inner != cut
        return alike and all(s[outer] == s[inner] * shape[inner] for s in strides)

    groups: list[list[int]] = []
    for axis in (axis for axis in order if shape[axis] > 1):
        if groups and joins(groups[-1][-1], axis):
            groups[-1].append(axis)
        else:
            groups.append([axis])
    if not groups:
        return _Axes((1,), (False,), ((0,),) * len(strides), (0,))
    return _Axes(
        tuple(math.prod(shape[axis] for axis in group) for group in groups),
        tuple(group[0] in axes for group in groups),
        tuple(tuple(s[group[-1]] for group in groups) for s in strides),
        tuple(group[0] for group in groups),
    )
