"""The shape and dtype of each primitive's result, found from those of its arguments alone.

NumPy stays the judge wherever it can be asked for nothing: ops that only move elements are run on ghosts,
whose elements take no bytes, and the dtype of a computation is that of the same one on single elements.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine import Array, Op, Options
from ...engine.ops import activations, decompositions, elementwise, indexing, linalg, reductions, shapes
from .graph import Node, Shape, add_at, add_rows, check, loop, put, take, unpack

Result = tuple[Shape, np.dtype[Any]]
Rule = Callable[..., Result]  # (op, *args, **options)


def infer(op: Op, *args: Node, **options: Any) -> Node:
    """The node for `op(*args, **options)`."""
    rule = RULES.get(op, _elementwise if op.kind == "elementwise" else None)
    if rule is None:
        raise NotImplementedError(f"The op {op.name!r} has no shape rule. Add one to ir/shape_rules.py.")
    return Node(op, args, options, *rule(op, *args, **options))


def ghost(shape: Shape) -> Array:
    return np.empty(shape, np.dtype([]))


def _dtype(op: Op, args: tuple[Node, ...], options: Options, ndim: int = 0) -> np.dtype[Any]:
    return _probed(op, tuple(x.dtype for x in args), tuple(options.items()), ndim)


@functools.lru_cache(4096)
def _probed(op: Op, dtypes: tuple[Any, ...], options: tuple[Any, ...], ndim: int) -> np.dtype[Any]:
    """On threes, since NumPy 2.1 skips the promotion of `x ** 1` and `x ** 2`."""
    with np.errstate(all="ignore"):
        return np.result_type(op.forward(*(np.full((1,) * ndim, 3, d) for d in dtypes), **dict(options)))


def _elementwise(op: Op, *args: Node, **options: Any) -> Result:
    return np.broadcast_shapes(*(x.shape for x in args)), _dtype(op, args, options)


def _like_first(op: Op, x: Node, *others: Node, **options: Any) -> Result:
    return x.shape, x.dtype


def _of_given_shape(op: Op, x: Node, *others: Node, shape: Shape, **options: Any) -> Result:
    return tuple(shape), x.dtype


def _moved(op: Op, *args: Node, **options: Any) -> Result:
    shape = op.forward(*(ghost(x.shape) for x in args), **options).shape
    return shape, np.result_type(*{x.dtype for x in args})


def _indexed(op: Op, x: Node, *arrays: Node, key: indexing.Key) -> Result:
    """Which elements an index array picks does not matter. How many a mask picks does, so it is constant."""
    picks = [a.data if a.dtype == bool else np.broadcast_to(0, a.shape) for a in arrays]
    return np.shape(op.forward(ghost(x.shape), *picks, key=key)), x.dtype


def _along_axis(op: Op, x: Node, **options: Any) -> Result:
    return x.shape, _dtype(op, (x,), options, x.ndim)


def _reduced(op: Op, x: Node, **options: Any) -> Result:
    axis, kept = options["axis"], (1,) * options.get("keepdims", True)
    gone = range(x.ndim) if axis is None else {i % max(x.ndim, 1) for i in np.atleast_1d(axis).tolist()}
    shape = tuple(n for i, length in enumerate(x.shape) for n in (kept if i in gone else (length,)))
    return shape, _dtype(op, (x,), options, x.ndim)


def _product(op: Op, a: Node, b: Node) -> Result:
    rows, columns = a.shape[-2:-1], b.shape[-1:] if b.ndim > 1 else ()
    return (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *rows, *columns), _dtype(op, (a, b), {}, 2)


def _solved(op: Op, a: Node, b: Node, **options: Any) -> Result:
    return (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]), _dtype(op, (a, b), options, 2)


def _matrix(shape: Callable[[int, int], Shape]) -> Rule:
    """For an op that makes, of each m × n matrix of its first argument, one of `shape(m, n)`."""

    def rule(op: Op, a: Node, *others: Node, **options: Any) -> Result:
        return (*a.shape[:-2], *shape(*a.shape[-2:])), _dtype(op, (a, *others), options, 2)

    return rule


def _correlated(op: Op, a: Node, v: Node) -> Result:
    return (a.size - v.size + 1,), _dtype(op, (a, v), {}, 1)


RULES: dict[Op, Rule] = {
    elementwise.where: _elementwise,
    elementwise.astype: _elementwise,
    **dict.fromkeys((elementwise.require, check, add_at, add_rows), _like_first),
    **dict.fromkeys((shapes.broadcast_to, shapes.overlap_add, indexing.scatter, put), _of_given_shape),
    **dict.fromkeys((shapes.reshape, shapes.transpose, shapes.windows), _moved),
    **dict.fromkeys((shapes.concatenate, shapes.stack), _moved),
    indexing.index: _indexed,
    indexing.scatter_all: _of_given_shape,
    loop: lambda op, *args, turns, **_: ((turns.layout()[1],), np.dtype(np.uint8)),
    unpack: lambda op, block, start, shape, dtype: (shape, dtype),
    take: lambda op, x, rows: ((rows.size, *x.shape[1:]), x.dtype),
    **dict.fromkeys((activations.softmax, activations.log_softmax), _along_axis),
    **dict.fromkeys((reductions.cumsum, reductions.argsort), _along_axis),
    **dict.fromkeys((reductions.sum, reductions.mean, reductions.max, reductions.min), _reduced),
    **dict.fromkeys((reductions.argmax, reductions.argmin, activations.logsumexp), _reduced),
    reductions.length: _reduced,
    reductions.variance: _reduced,
    reductions.searchsorted: lambda op, table, x, **options: (x.shape, np.dtype(np.intp)),
    linalg.matmul: _product,
    **dict.fromkeys((linalg.solve, linalg.solve_triangular), _solved),
    linalg.pinv: _matrix(lambda m, n: (n, m)),
    decompositions.qr: _matrix(lambda m, n: (m + n, n)),
    decompositions.eigh: _matrix(lambda m, n: (1 + n, n)),
    decompositions.svd: _matrix(lambda m, n: (1 + m + n, min(m, n))),
    decompositions.completion: _matrix(lambda m, n: (m, m - n)),
    linalg.correlate: _correlated,
    **dict.fromkeys(
        (linalg.inv, linalg.cofactors, decompositions.cholesky),
        lambda op, a: (a.shape, _dtype(op, (a,), {}, 2)),
    ),
    **dict.fromkeys(
        (linalg.det, linalg.det_sign, linalg.log_abs_det),
        lambda op, a: (a.shape[:-2], _dtype(op, (a,), {}, 2)),
    ),
}
