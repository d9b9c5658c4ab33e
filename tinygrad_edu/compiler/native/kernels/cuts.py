"""The ways to cut a loop or a product into parts for the threads."""

from __future__ import annotations

import math
from dataclasses import replace

from ....engine.ops import elementwise
from ..llvm.machine import Target
from .kernel import HANDOVER, Way
from .loop import Loop
from .matmul import Matmul
from .outer_product import OuterProduct
from .problem import AXES_OF, is_folded, reach


def is_worth_cutting(cycles: float, target: Target) -> bool:
    """Even a short kernel may be, if the calls round it are cut: its data then stays where it is."""
    return target.threads > 1 and cycles > HANDOVER / 6


def cut_loop(whole: Way[Loop], axis: int, target: Target) -> list[Way[Loop]]:
    """The way that shares out `axis`, unless its turns may write the same element, as sliding windows do."""
    loop = whole.kernel
    store, length = loop.stores[-1], loop.shape[axis]
    (_, step), *inner = zip(loop.shape, loop.strides[store.operand])
    overlaps = axis > 0 or abs(step) <= reach(tuple(inner))
    pieces = -(-length // (loop.width if axis == len(loop.shape) - 1 else 1))
    if pieces == 1 or (store.combiner and not any(loop.reduced) and overlaps):
        return []
    combiner = store.combiner if loop.reduced[axis] else None
    parts = target.parts(0 if combiner else whole.cycles, pieces)
    share = -(-pieces // min(parts, target.threads)) / pieces
    periods = tuple(length * abs(strides[axis]) for strides in loop.strides)
    return [Way(replace(loop, parts=parts, cut=axis), HANDOVER + whole.cycles * share, periods, combiner)]


def cut_product(whole: Matmul, work: float, packing: float, target: Target) -> list[Way[Matmul]]:
    """`work` is the cycles of all the arithmetic, and `packing` those to pack all of B once."""
    # Parts must not write the same elements: of C if it is added to, or of the panels that are kept.
    keeps = isinstance(whole, OuterProduct) and whole.keeps
    axes = ["batch"] if whole.adds else ["n", "k"] if keeps else ["batch", "n", "m", "k"]
    ways = (_cut(whole, axis, work, packing, target) for axis in axes)
    return [way for way in ways if way.kernel.parts > 1]


def _cut(x: Matmul, axis: str, work: float, packing: float, target: Target) -> Way[Matmul]:
    depth, blocks = x.depth, x.blocks
    if axis == "k" and x.together == 1 and depth > x.lanes:  # as many stretches for each thread
        turns = target.threads * math.ceil(x.k / target.threads / depth)
        depth = min(x.k, math.ceil(x.k / turns / x.lanes) * x.lanes)
    length, unit = {
        "batch": (math.prod(x.batch), x.together),
        "m": (x.m, x.rows),
        "n": (x.n, x.columns),
        "k": (x.k, depth) if x.together == 1 else (x.together, 1),
    }[axis]
    pieces = -(-length // unit)
    parts = target.parts(0 if axis == "k" else work, pieces)
    share = min(1, -(-pieces // min(parts, target.threads)) * unit / length)
    packs = blocks * share
    if axis == "m":  # each block of rows packs B for itself
        parts = min(parts, blocks + -blocks % target.threads) if packing else parts
        blocks = -(-blocks // parts)
        packs = blocks * max(1, parts / target.threads)
    kernel = replace(x, depth=depth, blocks=blocks, cut=axis, parts=parts)
    combiner = elementwise.add if axis == "k" else None
    unshared = {"m": x.n, "n": x.m}.get(axis, 0) * x.k * x.dtype.itemsize  # bytes that every thread reads
    cycles = max(work * share, unshared / 16) + packing * packs
    return Way(kernel, HANDOVER + cycles, _periods(x, axis), combiner)


def _periods(x: Matmul, axis: str) -> tuple[int, ...]:
    """How far `axis` reaches in A, B and C. Of several axes that stand for it, the outermost counts."""
    if axis == "batch" or (axis == "k" and x.together > 1):
        among = math.prod(x.batch) if axis == "batch" else x.together
        outer = [i for i, n in enumerate(x.batch) if n > 1 and math.prod(x.batch[i:]) == among]
        return tuple(x.batch[outer[0]] * abs(s[outer[0]]) if outer else 0 for s in (x.a, x.b, x.c))
    strides = (dict(zip(names, s[-2:])).get(axis, 0) for names, s in zip(AXES_OF, (x.a, x.b, x.c)))
    return tuple(abs(math.prod(s[0]) if is_folded(s) else getattr(x, axis) * s) for s in strides)
