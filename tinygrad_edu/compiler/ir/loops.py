"""A loop as one node, whose body is a graph of its own.

A node has one result and a loop has several, so the loop's is a block of bytes, and `unpack` picks from it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...engine import Array, Options
from ...engine.ops import elementwise, indexing, reductions, shapes
from ...engine.ops.linalg import matmul
from .graph import Dataflow, Node, add_at
from .shape_rules import infer


@dataclass(frozen=True, eq=False, repr=False)
class Turns:
    """What a loop does. Port i of the body is the loop's argument i, and further ports are written.

    The first `carried` ports are read and written, so that each turn hands them on to the next. Each of the
    next `sliced` holds one row of its argument. The other arguments are the same in every turn.
    The results are the last carries, then for each further port all that was written to it, stacked.
    """

    body: Dataflow
    length: int
    reverse: bool
    carried: int
    sliced: int
    run: Callable[..., Array]  # (turns, *arrays): the back end, for whoever wants the numbers at once

    def layout(self) -> tuple[dict[int, Options], int]:
        """For each written port the options with which `unpack` finds its result; and the block's size."""
        places, end = {}, 0
        for port, x in sorted(self.body.writes.items()):
            shape = x.shape if port < self.carried else (self.length, *x.shape)
            places[port] = {"start": end, "shape": shape, "dtype": x.dtype}
            end += math.prod(shape) * x.dtype.itemsize
            end += -end % 64  # each result starts a cache line
        return places, end

    def stacks(self, place: Options) -> bool:
        """Whether the result at `place` has a row for each turn, and is no carry."""
        return any(port >= self.carried and where == place for port, where in self.layout()[0].items())

    def __str__(self) -> str:
        heading = f"{self.length} turns{', last first' * self.reverse}, carrying {self.carried} ports:"
        return "\n    ".join([heading, *str(self.body).splitlines()]) + "\n"


def narrowed(turns: Turns, rows: int) -> Dataflow | None:
    """The body for only so many `rows` of what it carries, slices and writes, if no row meets another.

    That holds where the rows are the examples of a batch. Any few of them can then take all turns alone.
    """
    body = turns.body
    varying = [x for port, x in body.reads.items() if port < turns.carried + turns.sliced]
    if len({x.shape[:1] for x in [*varying, *body.writes.values()]}) > 1:
        return None
    new = {x: Node(None, (), {}, (rows, *x.shape[1:]), x.dtype) for x in varying}
    for node in body.nodes:
        if not new.keys().isdisjoint(node.args):
            if (narrow := _for_fewer_rows(node, new, varying[0].shape[0], rows)) is None:
                return None
            new[node] = narrow
    if not new.keys() >= set(body.writes.values()):
        return None
    reads, writes = (
        {port: new.get(x, x) for port, x in ports.items()} for ports in (body.reads, body.writes)
    )
    return Dataflow([new.get(x, x) for x in body.nodes], reads, writes, body.lasting)


def _for_fewer_rows(node: Node, new: dict[Node, Node], before: int, rows: int) -> Node | None:
    """Most ways to mix rows show in the shapes: with fewer rows, the result no longer has as many."""
    if node.op is None or _mixes_unseen(node, [arg for arg in node.args if arg in new]):
        return None
    shape = (rows, *node.shape[1:])
    options = node.options | {"shape": shape} if "shape" in node.options else node.options
    try:
        narrow = infer(node.op, *(new.get(x, x) for x in node.args), **options)
    except ValueError:
        return None
    return narrow if (node.shape[:1], narrow.shape) == ((before,), shape) else None


def _mixes_unseen(node: Node, with_rows: list[Node]) -> bool:
    """Whether `node` may mix the rows of some of its arguments, even though the shapes fit."""
    op, args = node.op, node.args
    if op in (add_at, shapes.concatenate) and len(with_rows) < len(args):
        return True
    if op in (add_at, indexing.index, indexing.scatter):
        key, whole = node.options["key"] or (...,), node if op is indexing.scatter else args[0]
        keeps_first = key[0] == slice(None) or (key[0] is ... and len(key) <= whole.ndim)
        return indexing.ARRAY in key or not keeps_first
    if op is matmul and args[1] in with_rows and args[1].ndim < 3:
        return True
    if op and (op.kind == "elementwise" or op in _BROADCASTING):
        return any(x.ndim < node.ndim for x in with_rows)
    return op not in _ALONG_AXES


_BROADCASTING = {elementwise.where, elementwise.astype, shapes.broadcast_to, matmul}
_ALONG_AXES = {
    reductions.sum,
    reductions.max,
    reductions.min,
    shapes.reshape,
    shapes.transpose,
    shapes.concatenate,
}
