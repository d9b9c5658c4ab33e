"""Choosing how to multiply two matrices, by an estimate of the cycles that each way takes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

from ...ir.graph import Shape
from ..llvm.machine import Target
from ..llvm.vectors import DType
from ..memory import packed_strides
from .cuts import cut_product, is_worth_cutting
from .dot_product import DotProduct
from .kernel import Way
from .matmul import Matmul
from .outer_product import OuterProduct
from .problem import Folds, Problem, is_folded, swapped, with_folds

L1, L2 = 32 * 1024, 512 * 1024  # bytes of cache that a core can count on


class Design(NamedTuple):
    cycles: float
    ways: tuple[Way[Matmul], ...] = ()
    copies: tuple[bool, bool] = (False, False)  # its operands must first be copied to run along k
    swapped: bool = False  # the kernel computes Cᵀ = Bᵀ Aᵀ
    c: Shape = ()  # the strides of the result


IMPOSSIBLE = Design(math.inf)


@functools.lru_cache(1024)
def design_matmul(
    shape: Shape,
    k: int,
    a: Shape,
    b: Shape,
    c: Shape | None,
    dtype: DType,
    target: Target,
    folds: Folds | None,
    steady: tuple[bool, ...] = (False, False),
) -> Design:
    """The cheapest kernel for a result of `shape`. With `c` as `None` it also picks the result's strides.

    An operand is `steady` if it is the same in every turn of a loop.
    """
    *batch, m, n = shape
    by_rows, by_columns = packed_strides(shape), swapped(packed_strides(swapped(shape)))
    # The loops that come next want a long innermost axis, so a narrow result is best stored by columns.
    narrow = n < 2 * target.lanes(dtype) and m > n and not batch
    layouts = [c] if c else [by_columns, by_rows] if narrow else [by_rows, by_columns]
    designs = [IMPOSSIBLE]
    for choice, strides in enumerate(layouts):
        plain = Problem(tuple(batch), m, n, k, a, b, strides, dtype)
        problem = with_folds(plain, folds, target.threads) if folds else plain
        for turned, seen in enumerate((problem, problem.transposed()) if problem else ()):
            for design in (_outer(seen, target, steady[not turned]), _dot(seen, target)):
                if not (folds and any(design.copies)):
                    cycles = design.cycles + choice * m * n
                    designs.append(design._replace(cycles=cycles, swapped=bool(turned), c=strides))
    return min(designs, key=lambda design: design.cycles)


def _best_tile(
    height: int, width: int, fits: Callable[[int, int], bool], fetch: float = 0
) -> tuple[float, int, int]:
    """The cycles for one step along k over the whole matrix, and the best rows and columns of registers.

    A cycle has room for two multiply-adds and two loads, and a multiply-add takes four cycles to finish.
    More than eight rows can be more than one set of the cache holds. If B is far away, each of its
    registers takes `fetch` cycles to arrive, and only the first row of tiles has work to do meanwhile.
    """

    def pieces(length: int, size: int) -> list[tuple[int, int]]:
        return [(count, n) for count, n in ((length // size, size), (1, length % size)) if count and n]

    def cycles(rows: int, columns: int) -> float:
        tiles = [(i * j, r, c) for i, r in pieces(height, rows) for j, c in pieces(width, columns)]
        waiting = width * max(0, fetch - rows / 2)
        return waiting + sum(n * (max(r * c / 2, (r + c) / 2, 4) + (r + c) / 16) for n, r, c in tiles)

    options = product(range(1, min(height, 8) + 1), range(1, min(width, 8) + 1))
    return min((cycles(r, c), r, c) for r, c in options if fits(r, c))


def _fetch(p: Problem, lanes: int) -> float:
    """The cycles for a register of B to arrive from beyond L2. With many rows in A, they hardly matter."""
    far = p.k * p.n * p.dtype.itemsize > L2 and not any(map(is_folded, p.b))
    return lanes * p.dtype.itemsize / 20 if far and p.m <= 8 else 0


def _outer(p: Problem, target: Target, is_steady: bool) -> Design:
    if any(is_folded(strides[-1]) for strides in (p.a, p.b, p.c)):
        return IMPOSSIBLE
    lanes, size = target.lanes(p.dtype), p.dtype.itemsize
    vectors = -(-p.n // lanes)
    scattered, transposable = _lie_of_b(p, lanes)
    fetch = 0 if scattered else _fetch(p, lanes)
    step, rows, wide = _best_tile(
        p.m, vectors, lambda r, c: r * c + (c if r > 1 else 1) < target.registers, fetch
    )
    columns = min(p.n, wide * lanes)

    packs, streams, depth = _reading_b(p, lanes, rows, wide)
    per_element = (0.5 if transposable or abs(p.b[-1]) <= 4 else 1.2) if scattered else 0.15 * packs
    keeps = is_steady and not p.batch and 256 < p.k * p.n * size <= 4 * L2 * target.threads
    if keeps:
        packs, streams, depth, per_element = True, False, _even_stretch(p.k, 2048, lanes), 0

    copy = not p.adds and _clashes(p.a[-1] * size) and p.k > 32 and p.n > 8 * columns
    p = p._replace(a=p.along_k(p.a, p.m)) if copy else p
    stores = 1.5 * p.m * vectors if p.c[-1] == 1 else _scattering(p, columns, depth)
    work = step * p.k + stores + copy * p.m * p.k
    kernel = OuterProduct(*p, lanes, rows, columns, depth, *_size(p, columns, depth), packs, streams, keeps)
    return _design(kernel, work, per_element * p.k * p.n, target, (copy, False))


def _lie_of_b(p: Problem, lanes: int) -> tuple[bool, bool]:
    """Whether a row of B is scattered in memory; and if so, whether squares of B can be transposed."""
    scattered = p.b[-1] != 1 and p.n > 1
    return scattered, scattered and p.b[-2] == 1 and p.k >= lanes


def _clashes(stride: int) -> bool:
    """Whether steps of so many bytes use only a few sets of the cache, as a large power of two does."""
    return stride != 0 and stride % 1024 == 0


def _scattering(p: Problem, columns: int, depth: int) -> float:
    """The cycles to write C element by element. Each later stretch of k reads it and writes it again."""
    passes = 2 * math.ceil(p.k / depth) - 1
    return passes * p.m * p.n * (16 if columns > 8 and _clashes(p.c[-1] * p.dtype.itemsize) else 1.5)


def _reading_b(p: Problem, lanes: int, rows: int, wide: int) -> tuple[bool, bool, int]:
    """For tiles of `rows` by `wide` registers: an `OuterProduct`'s `packs`, `streams` and `depth`."""
    size, (scattered, transposable) = p.dtype.itemsize, _lie_of_b(p, lanes)
    long = p.k * p.n * size > L2 and p.n > 8 * wide * lanes
    if is_folded(p.b[-2]):  # windows overlap, so they take less room in the cache than a copy would
        packs = scattered
    elif long and 2 < p.m == rows and not scattered:
        return False, True, _even_stretch(p.k, 256, 1)
    else:
        awkward, spread_out = scattered or p.n % lanes > 0, abs(p.b[-2]) * size * p.k > L1
        packs = (awkward and p.m > rows) or (spread_out and p.m > 2 * rows) or transposable
        if long and not packs:
            return False, False, min(p.k, 8)  # B is read just once, and memory is fastest along its rows
    return (
        packs,
        False,
        _even_stretch(p.k, min(2048, 3 * L1 // (wide * lanes * size)) if packs else 2048, lanes),
    )


def _dot(p: Problem, target: Target) -> Design:
    if p.adds or is_folded(p.a[-1]) or is_folded(p.b[-2]):
        return IMPOSSIBLE
    lanes, size = min(target.lanes(p.dtype), 1 << (p.k - 1).bit_length()), p.dtype.itemsize
    step, rows, columns = _best_tile(
        p.m, p.n, lambda r, c: r * c + min(r, c) < target.registers, _fetch(p, lanes)
    )
    straddles = p.k % lanes and p.k > 16 * lanes  # most vectors then lie across two lines of the cache
    work = (1.3 if straddles else 1.1) * step * -(-p.k // lanes) + 4 * p.m * p.n
    work *= 1.01 if p.m > p.n else 1  # A is read again for every panel, so it should be the smaller
    if rows * columns <= 4 and p.k >= 8 * lanes:
        lanes *= 2
    depth = _even_stretch(p.k, 16384 if min(p.m, p.n) == 1 else L1 // 8 // size, lanes)

    copies = (p.a[-1] != 1, p.b[-2] != 1)
    work += 0.7 * p.k * (p.m * copies[0] + p.n * copies[1])
    p = p._replace(a=p.along_k(p.a, p.m)) if copies[0] else p
    p = p._replace(b=swapped(p.along_k(p.b, p.n))) if copies[1] else p
    kernel = DotProduct(*p, lanes, rows, columns, depth, *_size(p, columns, depth))
    return _design(kernel, work, 0, target, copies)


def _even_stretch(k: int, most: int, lanes: int) -> int:
    """Cut k into about equal stretches of at most `most`, in whole vectors."""
    return k if k <= most else math.ceil(k / math.ceil(k / most) / lanes) * lanes


def _size(p: Problem, columns: int, depth: int) -> tuple[bool, int]:
    """A kernel's `is_tiny` and `blocks`."""
    blocks = math.ceil(p.m * depth * p.dtype.itemsize / (2 * L2)) if p.n > columns else 1
    return math.prod(p.batch) * p.m * -(-p.n // 4) * p.k <= 16, blocks


def _design(x: Matmul, work: float, packing: float, target: Target, copies: tuple[bool, bool]) -> Design:
    """`work` and `packing` are the cycles for one matrix."""
    size, matrices = x.dtype.itemsize, math.prod(x.batch)
    work = max(work, (x.m + x.n) * x.k * size / 16) if (x.m + x.n) * x.k * size > L2 else work
    ways = [Way(x, matrices * (work + packing * x.blocks))]
    if is_worth_cutting(ways[0].cycles, target):
        ways += cut_product(x, matrices * work, matrices * packing, target)

    def with_result_fetched(way: Way[Matmul]) -> float:
        """The next kernel will likely cut C along its outermost axis, and fetch what another core wrote."""
        crosses = way.kernel.parts > 1 and way.periods[-1] < x.m * x.n / 2
        return way.cycles + crosses * matrices // x.together * x.m * x.n * size / (4 if way.combiner else 16)

    return Design(min(map(with_result_fetched, ways)), tuple(ways), copies)
