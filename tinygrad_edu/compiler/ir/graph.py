"""The graph that the stages hand on: primitives, and the ports through which data comes and goes."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...engine import Array, Op, Options
from ...engine.ops import ALL, indexing, shapes
from ...engine.transforms.recomputing import afresh

Shape = tuple[int, ...]

# Primitives of the compiler's own, which checks and indexing by arrays come down to.
check = Op("check", lambda ok, is_guess: ok, None)  # stops the program unless the scalar `ok` is true
take = Op("take", lambda x, rows: x[rows], None)  # (p, r), (n,) → (n, r)
put = Op("put", lambda x, rows, shape: indexing.scatter(x, rows, key=(indexing.ARRAY,), shape=shape), None)
# `base` with a part added to it, which the back end does in place.
add_at = Op("add_at", lambda base, x, key: base + indexing.scatter(x, key=key, shape=base.shape), None)
add_rows = Op("add_rows", lambda base, x, rows: base + put(x, rows, shape=base.shape), None)
# A loop, and one of its results: see loops.py.
loop = Op("loop", lambda *arrays, turns, **_: turns.run(turns, *arrays), None, composite=True)
unpack = Op("unpack", lambda block, start, shape, dtype: np.ndarray(shape, dtype, block, start)[()], None)
# A user's op is not among these: it might draw random numbers, so it always runs.
PURE = {*ALL.values(), check, take, put, add_at, add_rows, loop, unpack, afresh}


class Node:
    """One result of `op`. With no op it is a constant if it has `data`, and otherwise an input."""

    __slots__ = ("args", "data", "dtype", "op", "options", "shape")

    def __init__(
        self,
        op: Op | None,
        args: tuple[Node, ...],
        options: Options,
        shape: Shape,
        dtype: np.dtype[Any],
        data: Array | None = None,
    ) -> None:
        self.op, self.args, self.options = op, args, options
        self.shape, self.dtype, self.data = shape, dtype, data

    def on(self, args: tuple[Node, ...]) -> Node:
        """The same op on other arguments of the same shapes and dtypes."""
        return Node(self.op, args, self.options, self.shape, self.dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_view(self) -> bool:
        """Whether this is its argument's memory, looked at through other strides."""
        return self.op in _VIEWS and len(self.args) == 1 and not has_flags(self.options.get("key", ()))


_VIEWS = {shapes.reshape, shapes.transpose, shapes.broadcast_to, shapes.windows, indexing.index}
_VIEWS |= {unpack, afresh}


def has_flags(key: indexing.Key) -> bool:
    """Whether an index holds True or False, which NumPy takes as a mask."""
    return any(isinstance(part, bool) for part in key)


def constant(data: Array) -> Node:
    return Node(None, (), {}, data.shape, data.dtype, data)


@dataclass
class Dataflow:
    """Nodes in an order in which they can run. A port is a numbered buffer that is read, written, or both.

    It reaches nothing but its ports, so it may as well be a whole program as the body of a node in another.
    """

    nodes: list[Node] = field(default_factory=list)
    reads: dict[int, Node] = field(default_factory=dict)
    writes: dict[int, Node] = field(default_factory=dict)
    # Ports that outlive the call: a failure must not touch them.
    lasting: set[int] = field(default_factory=set)

    def __str__(self) -> str:
        names = self.names()
        lines = [f"{names[node]} = read port {port}  # {describe(node)}" for port, node in self.reads.items()]
        lines += [statement(node, names) for node in self.nodes]
        lines += [f"write port {port} = {_name(node, names)}" for port, node in self.writes.items()]
        return "\n".join(lines)

    def names(self) -> dict[Node, str]:
        return {node: f"v{i}" for i, node in enumerate([*self.reads.values(), *self.nodes])}


def describe(node: Node) -> str:
    return f"{node.dtype}{list(node.shape)}"


def statement(node: Node, names: dict[Node, str]) -> str:
    """`node` as a line of a listing."""
    arguments = [_name(arg, names) for arg in node.args] + [f"{k}={v}" for k, v in node.options.items()]
    return f"{names[node]} = {node.op and node.op.name}({', '.join(arguments)})  # {describe(node)}"


def _name(node: Node, names: dict[Node, str]) -> str:
    return names.get(node) or (f"constant {describe(node)}" if node.shape else str(node.data))
