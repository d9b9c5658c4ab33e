"""A call's results: ports for their numbers, and Python source that builds them anew after each replay."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ...engine import Array, Op, Options, Value, core, setting
from ...engine.promises.buffers import FRESH
from ...engine.promises.dtypes import DIFFERENTIATED
from ...engine.promises.logits import logits_of, squashed_by
from ..ir.graph import Node
from .nests import branches, builder, is_nest
from .purity import PLAIN
from .source import Source
from .stand_in import StandIn
from .tape import Tape


def _refuse(*_: Any) -> NoReturn:
    raise RuntimeError(
        "The result of a jit function keeps no graph, so backward() cannot go through it. "
        "Call backward() inside the function, or remove @tg.jit."
    )


compiled = Op("jit", _refuse, _refuse)
_UNKNOWN = (Value(0.0, label="inside jit"),)


def computed(data: Array, grad: Array | None, label: str | None) -> Value:
    """A differentiated result, whose graph is gone."""
    value = leaf(data, grad, label, DIFFERENTIATED, True)
    value.node = core.Node(compiled, _UNKNOWN, (data, data), {}, None)
    return value


def leaf(data: Array, grad: Array | None, label: str | None, rank: int, requires_grad: bool) -> Value:
    value = Value.around(data, rank)
    value.requires_grad, value.grad_buffer, value.grad_use, value.label = requires_grad, grad, FRESH, label
    return value


def with_input(value: Value, op: Op, logits: Array, options: Options) -> Value:
    """A sigmoid's or softmax's output remembers its input, where a loss will look for it."""
    value.origin = core.Node(op, (), (value.buffer, logits), options, None)
    return value


class Results:
    """`expression` builds the results from the variables r0, r1, ..., one for each node in `nodes`."""

    def __init__(
        self, result: Any, tape: Tape, source: Source, passed: dict[Value, str], outside: dict[int, Any]
    ) -> None:
        self.tape, self.source, self._outside = tape, source, outside
        self._known = {id(value): name for value, name in passed.items()}
        self.nodes: list[Node] = []
        self.first: dict[str, Array] = {}  # those variables in the recorded call
        self.stranger: str | None = None  # the type of a result that cannot be built
        self.expression = self._build(result)

    def _numbers(self, node: Node, array: Array) -> str:
        name = f"r{len(self.nodes)}"
        self.tape.graph.writes[self.tape.new_port(None)] = node
        self.nodes.append(node)
        self.first[name] = np.array(array)
        return name if isinstance(array, np.ndarray) and array.ndim else f"{name}[()]"

    def _build(self, x: Any) -> str:
        it = self.source.name
        if id(x) in self._known:
            return self._known[id(x)]
        if (
            isinstance(x, PLAIN)
            or id(x) in self._outside
            or (isinstance(x, Value) and self.tape.is_outsider(x))
        ):
            return it(x)
        if is_nest(x):
            items = "".join(f"{self._build(item)}, " for item in branches(x).values())
            return f"({items})" if type(x) is tuple else f"{it(builder(x))}([{items}])"
        if type(x) is np.ndarray:
            return f"{it(x.copy())}.copy()"
        if not isinstance(x, Value):
            self.stranger = type(x).__name__
            return "None"
        self._known[id(x)] = name = f"result{len(self._known)}"
        return f"({name} := {self._value(x)})"

    def _value(self, x: Value) -> str:
        it = self.source.name
        data, node = self._numbers(self.tape.node_of(x), x.buffer), self.tape.grad_of(x)
        if isinstance(x, StandIn):
            return data
        grad = (
            "None"
            if node is None
            else self._numbers(node, x.grad_buffer)
            if node.data is None
            else it(node.data)
        )
        if (op := squashed_by(x)) and x.origin and (op.kind == "elementwise" or op is x.origin.op):
            with setting(listeners=(self.tape,)):
                logits = logits_of(x)
            inner = self._numbers(self.tape.node_of(logits), getattr(logits, "buffer", logits))
            options = it(x.origin.options if op is x.origin.op else {})
            return f"{it(with_input)}({self._plain_value(x, data, grad)}, {it(op)}, {inner}, {options})"
        return self._plain_value(x, data, grad)

    def _plain_value(self, x: Value, data: str, grad: str) -> str:
        it = self.source.name
        if x.op:
            return f"{it(computed)}({data}, {grad}, {it(x.label)})"
        return f"{it(leaf)}({data}, {grad}, {it(x.label)}, {x.dtype_rank}, {x.requires_grad})"
