"""Large constants that are mostly zeros, such as a Jacobian's seeds and the masks that they lead to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ...engine import Array
from ...engine.ops import elementwise as ew
from ...engine.ops import indexing, reductions, shapes
from .graph import PURE, Node, add_at, add_rows, check, constant, put, take

LARGE = 4096  # elements
RARE = 32  # picking one element costs as much as computing this many in a row
DEEPEST = 16  # nodes behind a mask that are followed


class Sparse:
    """Rewrites nodes, with `make(op, *args, **options)` to build others."""

    def __init__(self, make: Callable[..., Node]) -> None:
        self.make = make
        self._picked: dict[tuple[Node, bytes], Node] = {}

    def product(self, node: Node) -> Node | None:
        """Rows of the identity times B are rows of B. That needs B to be finite, since 0 · ∞ is NaN."""
        a, b = node.args
        if a.data is None or a.size < LARGE or (a.ndim, b.ndim) != (2, 2) or b.dtype != node.dtype:
            return None
        (rows, columns), first = a.shape, int(a.data[0].argmax())
        if first + rows > columns or not np.array_equal(a.data, np.eye(rows, columns, first, bool)):
            return None
        if b.dtype.kind == "f":
            finite = self.make(ew.less, self.make(ew.absolute, b), constant(b.dtype.type(np.inf)))
            self.make(check, self.make(reductions.min, finite, axis=(0, 1), keepdims=False))
        return self.make(indexing.index, b, key=(slice(first, first + rows),))

    def masked(self, node: Node) -> Node | None:
        """where(mask, 0, x), if it keeps few elements, computes only those and puts them among zeros."""
        mask, zero, x = node.args
        if mask.data is None or node.size < LARGE or node.dtype.kind != "f" or x.dtype != node.dtype:
            return None
        if zero.shape or zero.data != 0 or not x.shape == mask.shape == node.shape:
            return None
        kept = np.flatnonzero(mask.data == 0)
        if not 0 < RARE * len(kept) <= node.size:
            return None
        column = self.make(shapes.reshape, self._elements(x, kept, DEEPEST), shape=(len(kept), 1))
        table = self.make(put, column, constant(kept), shape=(node.size, 1))
        return self.make(shapes.reshape, table, shape=node.shape)

    def _elements(self, x: Node, at: Array, depth: int) -> Node:
        """`x.flat[at]`, if possible without the rest of `x`."""
        if x.data is not None:
            return constant(np.asarray(x.data).flat[at])
        if (key := (x, at.tobytes())) not in self._picked:
            found = self._from_arguments(x, at, depth - 1) if depth and x.size >= LARGE else None
            found = found or self.make(take, self.make(shapes.reshape, x, shape=(x.size, 1)), constant(at))
            self._picked[key] = self.make(shapes.reshape, found, shape=at.shape)
        return self._picked[key]

    def _from_arguments(self, x: Node, at: Array, depth: int) -> Node | None:
        def moved(source: Node, move: Callable[..., Array], *more: Array, **options: Any) -> Node:
            """Moving the elements' numbers, counted from 1, shows where each comes from. 0 is nowhere."""
            numbers = np.arange(1, source.size + 1).reshape(source.shape)
            origins = np.asarray(move(numbers, *more, **options)).flat[at]
            if not origins.any():
                return constant(np.zeros(at.shape, source.dtype))
            found = self._elements(source, np.maximum(origins - 1, 0), depth)
            return found if origins.all() else self.make(ew.where, constant(origins > 0), found, zero)

        op, args, zero = x.op, x.args, constant(x.dtype.type(0))
        if op is None or op not in PURE:
            return None
        if op.kind == "elementwise" or op in (ew.where, ew.astype):
            parts = [moved(arg, np.broadcast_to, shape=x.shape) if arg.shape else arg for arg in args]
            return self.make(op, *parts, **x.options)
        if op.kind in ("moves", "selects") and len(args) == 1:
            return moved(args[0], op.forward, **x.options)
        rows = args[-1].data
        if op is add_at:
            added = moved(args[1], indexing.scatter, shape=x.shape, **x.options)
        elif op in (put, add_rows) and rows is not None and len(np.unique(rows)) == len(rows):
            added = moved(args[-2], put, rows, shape=x.shape)
        else:
            return None
        return added if op is put else self.make(ew.add, self._elements(args[0], at, depth), added)
