"""A call's results: ports for their numbers, and Python source that builds them anew after each replay."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ...engine import Array, Op, Options, Value, births, core, peek
from ...engine.promises.buffers import FRESH
from ...engine.promises.dtypes import DIFFERENTIATED
from ...engine.promises.logits import logits_of, squashed_by
from ...engine.tree import branches, builder
from ..ir.graph import Node
from .arguments import Arguments
from .objects import is_nest
from .purity import PLAIN
from .stand_in import StandIn
from .tape import Tape


def _refuse(*_: Any) -> NoReturn:
    raise RuntimeError(
        "The result of a jit function keeps no graph, so backward() cannot go through it. "
        "Call backward() inside the function, or remove @tg.jit."
    )


compiled = Op("jit", _refuse, _refuse)
_GONE = core.Node(compiled, (Value(0.0, label="inside jit"),), (np.array(np.nan),) * 2, {}, None)
_new = object.__new__


def result(data: Array, grad: Array | None, label: str | None, rank: int, wants: bool, made: bool) -> Value:
    """A Value around a replay's numbers. If it was `made` by an op, the graph behind it is gone.

    Every compiled step returns one, so it is filled in here at once, and not by way of the constructors.
    """
    value = _new(Value)
    value.buffer, value.grad_buffer, value.grad_use = data, grad, FRESH
    value.label, value.dtype_rank, value.requires_grad = label, rank, wants
    value.birth, value.origin = next(births), None
    value.node = _GONE if made else None
    return value


def with_input(value: Value, op: Op, logits: Array, options: Options) -> Value:
    """A sigmoid's or softmax's output remembers its input, where a loss will look for it."""
    value.origin = core.Node(op, (), (value.buffer, logits), options, None)
    return value


class Results:
    """Builds expressions for results from the variables r0, r1, ..., one for each node in `nodes`.

    Whatever was one object in the recorded call is one object again, and a view is a view, unless its id
    is among the `copies`: where the engine makes do with a view, NumPy may not.
    """

    def __init__(
        self, tape: Tape, arguments: Arguments, outside: dict[int, Any], copies: set[int], arrays: set[int]
    ) -> None:
        self.tape, self.source, self._outside = tape, arguments.source, outside
        self._known = {id(handed): name for _, handed, name in arguments.taken.values()}
        self._owners = {id(array): (value, key[1]) for key, (value, array) in tape.handed.items()}
        self._copies, self._arrays = copies, arrays
        self.nodes: list[Node] = []

    def build(self, x: Any) -> str:
        """An expression for the like of `x`. Expressions must run in the order in which they were built."""
        if type(x) is StandIn and id(x) in self._copies and self._is_seen(x):
            return self._numbers(self.tape.node_of(x), id(x) in self._arrays)
        if id(x) in self._known:
            return self._known[id(x)]
        if (
            isinstance(x, PLAIN)
            or id(x) in self._outside
            or (isinstance(x, Value) and self.tape.is_outsider(x))
        ):
            return self.source.name(x)
        self._known[id(x)] = name = f"result{len(self._known)}"
        return f"({name} := {self._made(x)})"

    def _made(self, x: Any) -> str:
        it = self.source.name
        if is_nest(x):
            items = "".join(f"{self.build(item)}, " for item in branches(x).values())
            return f"({items})" if type(x) is tuple else f"{it(builder(x))}([{items}])"
        if type(x) is StandIn:
            return self._array(x)
        if type(x) is np.ndarray and not x.dtype.hasobject:
            return f"{it(x)}.view()" if id(x.base) in self._outside else f"{it(x.copy())}.copy()"
        if type(x) is not Value:
            peek(f"Returning a {type(x).__name__}")
            return "None"
        plain = self._value(x)
        if (op := squashed_by(x)) and x.origin and (op.kind == "elementwise" or op is x.origin.op):
            logits = self._numbers(self.tape.node_of(logits_of(x)))
            options = it(x.origin.options if op is x.origin.op else {})
            return f"{it(with_input)}({plain}, {it(op)}, {logits}, {options})"
        return plain

    def _array(self, x: StandIn) -> str:
        if x.view_of and self._is_seen(x):
            (base, op, options), it = x.view_of, self.source.name
            self._copies.discard(id(base))
            return f"{it(op.forward)}({self.build(base)}, **{it(options)})"
        if self._is_seen(x):
            value, field = self._owners[id(x)]
            return f"{self.build(value)}.{'data' if field == 'buffer' else 'grad'}"
        return self._numbers(self.tape.node_of(x), id(x) in self._arrays)

    def _is_seen(self, x: StandIn) -> bool:
        """Whether the caller has some other way to the memory of `x`."""
        if x.view_of:
            return self._is_seen(x.view_of[0])
        owner = self._owners.get(id(x), (None,))[0]
        return (owner is not None and self.tape.is_outsider(owner)) or self._known.get(id(x), "")[:1] == "a"

    def _value(self, x: Value) -> str:
        it, node = self.source.name, self.tape.grad_of(x)
        data = self._numbers(self.tape.node_of(x))
        grad = "None" if node is None else self._numbers(node) if node.data is None else it(node.data)
        rank = DIFFERENTIATED if x.op else x.dtype_rank
        return f"{it(result)}({data}, {grad}, {it(x.label)}, {rank}, {x.requires_grad}, {bool(x.op)})"

    def _numbers(self, node: Node, is_array: bool = False) -> str:
        name = f"r{len(self.nodes)}"
        self.tape.graph.writes[self.tape.new_port(None)] = node
        self.nodes.append(node)
        return name if node.shape else f"{name}.copy()" if is_array else f"{name}[()]"
