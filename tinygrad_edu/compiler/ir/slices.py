"""The gradients of slices add into one buffer.

The derivative of `z[:, t]` is an array like `z` that is zero everywhere else. Building and adding one for
each t would take time and memory that grow with the square of their number.
"""

from __future__ import annotations

from collections.abc import Callable

from ...engine.ops import indexing, shapes
from ...engine.ops.elementwise import multiply, negative
from .graph import Node, Shape, add_at, add_rows, has_flags, put


class SliceSums:
    """Rewrites sums, with `make(op, *args, **options)` to build nodes."""

    def __init__(self, make: Callable[..., Node]) -> None:
        self.make = make
        self._filled: dict[Node, int] = {}  # for a sum of nothing but slices: how many elements they have

    def rewritten(self, total: Node) -> Node | None:
        """The sum `total` as an addition in place, if one of its two terms is mostly zeros."""
        if any((x.shape, x.dtype) != (total.shape, total.dtype) for x in total.args):
            return None
        for base, term in (total.args, total.args[::-1]):
            if _is_slice(term):
                return self._with_slice(base, term)
            table = term.args[0] if term.op is shapes.reshape else term
            if table.op is put:
                added = self.make(add_rows, self.make(shapes.reshape, base, shape=table.shape), *table.args)
                return self.make(shapes.reshape, added, shape=total.shape)
        return None

    def less_rows(self, difference: Node) -> Node | None:
        """table − rate · gradient, where the gradient is that of a lookup of few rows, changes only those."""
        table, step = difference.args
        for rate, gradient in (step.args, step.args[::-1]) if step.op is multiply else ():
            if gradient.op is put and not rate.shape and 4 * gradient.args[0].size <= gradient.size:
                rows, index = gradient.args
                if {(x.shape, x.dtype) for x in (table, gradient)} == {(difference.shape, difference.dtype)}:
                    steps = self.make(negative, self.make(multiply, rate, rows))
                    return self.make(add_rows, table, steps, index)
        return None

    def _with_slice(self, base: Node, term: Node) -> Node:
        total = self.make(add_at, base, term.args[0], key=term.options["key"])
        filled = base.args[0].size if _is_slice(base) else self._filled.get(base)
        if filled is None:
            return total
        self._filled[total] = filled + term.args[0].size
        return (self._filled[total] == total.size and self._joined(total)) or total

    def _joined(self, total: Node) -> Node | None:
        """Slices that fill an axis side by side, as an LSTM's gates do, need neither zeros nor additions."""
        links = [total]
        while links[-1].op is add_at:
            links.append(links[-1].args[0])
        pieces = [(_region(link.options["key"], total.shape), link.args[-1]) for link in links]
        cut = {axis for region, _ in pieces for axis, n in enumerate(total.shape) if region[axis] != range(n)}
        if len(cut) != 1:
            return None
        (axis,) = cut
        pieces.sort(key=lambda piece: piece[0][axis].start)
        if [i for region, _ in pieces for i in region[axis]] != list(range(total.shape[axis])):
            return None
        parts = [self.make(shapes.reshape, x, shape=tuple(map(len, region))) for region, x in pieces]
        return self.make(shapes.concatenate, *parts, axis=axis)


def _is_slice(node: Node) -> bool:
    return node.op is indexing.scatter and len(node.args) == 1 and not has_flags(node.options["key"])


def _region(key: indexing.Key, shape: Shape) -> list[range]:
    """The positions that `key` picks along each axis."""
    parts = [part for part in key if part is not None]
    gap = parts.index(...) if ... in parts else len(parts)
    before, after = parts[:gap], parts[gap + 1 :]
    parts = [*before, *[slice(None)] * (len(shape) - len(before) - len(after)), *after]
    return [range(n)[p] if type(p) is slice else range(p % n, p % n + 1) for p, n in zip(parts, shape)]
