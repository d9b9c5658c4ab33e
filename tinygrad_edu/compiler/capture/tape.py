"""The recorder that turns one eager run into a graph."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import reduce
from typing import NamedTuple

import numpy as np

from ...engine import Array, Listener, Op, Options, Snapshot, Value, ops, thread
from ...engine.callers import user_line
from ...engine.listeners import stop_listening
from ..ir.expand import EXPANSIONS
from ..ir.graph import PURE, Dataflow, Node, constant
from .stand_in import Caller, Gradient, Owner, StandIn, without_stand_ins

MOST_OPS = 2_000_000


class JitError(RuntimeError):
    """`jit(strict=True)` met something that it cannot follow."""


class Place(NamedTuple):
    """The data or the gradient of a Value that was there before the call."""

    value: Value
    field: str  # "buffer" or "grad_buffer"


@contextmanager
def _unwatched(built_in: bool) -> Iterator[None]:
    """Built-in ops read nothing from outside, and they run twice as fast when nobody watches."""
    if not built_in:
        yield
        return
    watcher = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(watcher)


class Tape(Listener):
    """Records ops as nodes, and notes which Values from outside are read and written.

    The function really runs meanwhile. So if it does something that cannot be followed, nothing needs
    undoing: the recording stops and the function goes on eagerly.
    """

    def __init__(self, strict: bool) -> None:
        self.graph, self.strict = Dataflow(), strict
        self.failure: tuple[str, str, int] | None = None  # what could not be followed, in which file and line
        self.ports: list[Place | None] = []  # `None` for an array argument or a result
        self.had_grad: dict[Value, bool] = {}
        self.outsiders: dict[Value, dict[str, int]] = {}  # the ports of each Value from outside
        self._before = Snapshot()
        self._started = self._before.start
        self._data: dict[Value, Node] = {}
        self._grads: dict[Value, Node | None] = {}
        self._made: dict[Value, tuple[Node, ...]] = {}  # output and inputs, as a node saves them
        self._arguments: list[StandIn] = []
        self._shared: dict[Node, StandIn] = {}

    def walking(self, nodes: list[Value]) -> AbstractContextManager[None]:
        return _unwatched(all(node.node is None or node.node.op in PURE for node in nodes))

    def peek(self, what: str) -> None:
        if thread.state.deriving:
            raise JitError(what)  # the backward walk takes the hint, and runs that derivative as an op
        self.give_up(what, *user_line())

    def give_up(self, what: str, file: str, line: int) -> None:
        self.failure = self.failure or (what, file, line)
        if self in thread.state.listeners:
            stop_listening(self)
            without_stand_ins(self._arguments)  # from now on they share the caller's memory
        if self.strict:
            what, file, line = self.failure
            raise JitError(f"{what} at {file}:{line} cannot be compiled. Move it out of the function.")

    def op(self, op: Op, inputs: tuple[Value, ...], options: Options, result: Value) -> None:
        known = self._data
        try:
            args = tuple(map(known.__getitem__, inputs))
        except KeyError:
            args = tuple(map(self.node_of, inputs))
        out = result.buffer
        maybe_constant = not out.size or (args[0].data is not None and args[-1].data is not None)
        if maybe_constant or op.composite or op in EXPANSIONS:
            node = self._special(op, inputs, args, options, out)
        else:
            node = self._node(op, args, options, out)
        known[result] = node
        if result.node or result.origin:
            self._made[result] = (node, *args)
            if len(self.graph.nodes) > MOST_OPS:
                self.peek(f"A function of more than {MOST_OPS:,} ops")

    def _special(
        self, op: Op, inputs: tuple[Value, ...], args: tuple[Node, ...], options: Options, out: Array
    ) -> Node:
        """The node for an op that may be a constant, or be made of smaller ops."""
        if op is ops.indexing.index and any(arg.dtype == bool and arg.data is None for arg in args[1:]):
            self.peek("Indexing with a mask, whose result's shape depends on the data (use tg.where),")
        if not out.size or (op in PURE and all(arg.data is not None for arg in args)):
            return constant(out)
        if op is ops.elementwise.add_all and {(x.shape, x.dtype) for x in args} == {(out.shape, out.dtype)}:
            return reduce(lambda a, b: self._node(ops.elementwise.add, (a, b), {}, out), args)
        expanded = (op.composite or op in EXPANSIONS) and self._expanded(op, inputs, args, options, out)
        return expanded or self._node(op, args, options, out)

    def _node(self, op: Op, args: tuple[Node, ...], options: Options, out: Array) -> Node:
        node = Node(op, args, options, out.shape, out.dtype)
        self.graph.nodes.append(node)
        return node

    def _expanded(
        self, op: Op, inputs: tuple[Value, ...], args: tuple[Node, ...], options: Options, out: Array
    ) -> Node | None:
        """Record `op` as the smaller ops that it is made of, if that can be done."""
        state = thread.state
        was_deriving, state.deriving = state.deriving, True
        try:
            with _unwatched(op in PURE), np.errstate(all="ignore"):
                stand_ins = [self._shared_stand_in(x.frozen(), arg) for x, arg in zip(inputs, args)]
                redone = EXPANSIONS.get(op, op.forward)(*stand_ins, **options)
        except (JitError, TypeError):
            return None
        finally:
            state.deriving = was_deriving
        if redone is None or (redone.shape, redone.dtype) != (out.shape, out.dtype):
            return None
        return self.node_of(redone)

    def read(self, value: Value, array: Array) -> Array:
        return self._stand_in(array, self.node_of(value))

    def read_grad(self, value: Value, array: Array | None) -> Array | None:
        if value not in self._grads and self.is_outsider(value):
            self.had_grad[value] = array is not None
            self._grads[value] = (
                None if array is None else self._read_port(self._port(value, "grad_buffer"), array)
            )
        node = self._grads.get(value)
        if (node is None) != (array is None):
            self.peek("Changing a gradient in place")
        return self._stand_in(array, node, Gradient(value, array)) if node else array

    def recall(self, node: Value, saved: tuple[Array, ...]) -> tuple[Array, ...]:
        if node not in self._made:
            self.give_up("Going back through a graph that was built outside the function", *user_line())
            return saved
        return tuple(map(self._shared_stand_in, saved, self._made[node]))

    def assign(self, value: Value, new: Array) -> None:
        self._remember(value)
        self._data[value] = node = self.node_of(new)
        if self.is_outsider(value):
            self.graph.writes[self._port(value, "buffer")] = node

    def assign_grad(self, value: Value, new: Array | None) -> None:
        self._remember(value)
        self._grads[value] = None if new is None else self.node_of(new)

    def is_outsider(self, value: Value) -> bool:
        return value.birth < self._started

    def node_of(self, x: Array) -> Node:
        """The node for the present data of a Value, or for an array, which is a constant."""
        if not isinstance(x, Value):
            return constant(x)
        if x not in self._data:
            outside = self.is_outsider(x)
            self._data[x] = (
                self._read_port(self._port(x, "buffer"), x.buffer) if outside else constant(x.frozen())
            )
        return self._data[x]

    def grad_of(self, value: Value) -> Node | None:
        return self._grads.get(value)

    def argument(self, array: Array) -> StandIn:
        """The stand-in for an array argument, which gets the next port."""
        port = self.new_port(None)
        frozen = np.array(array) if isinstance(array, np.ndarray) else array
        self._arguments.append(self._stand_in(frozen, self._read_port(port, array), Caller(array)))
        return self._arguments[-1]

    def finish(self, line: tuple[str, int]) -> list[Value]:
        """Write out the gradients. Returns the Values from outside whose gradient was set or cleared."""
        if any(node is None and value.frozen_grad() is not None for value, node in self._grads.items()):
            self.give_up("Changing a gradient in place", *line)
        changed = [value for value in self._before.kept if self._grad_was_set(value)]
        for value in changed:
            if node := self._grads[value]:
                self.graph.writes[self._port(value, "grad_buffer")] = node
                self.node_of(value)  # so that a replay checks its dtype
        self.graph.lasting = {port for port, place in enumerate(self.ports) if place}
        return changed

    def _grad_was_set(self, value: Value) -> bool:
        if value not in self._grads:
            return False
        node = self._grads[value]
        untouched = self.graph.reads.get(self.outsiders[value].get("grad_buffer", -1))
        return node is None or node is not untouched

    def undo(self) -> None:
        """Put every Value from outside back as it was."""
        self._before.restore()

    def new_port(self, place: Place | None) -> int:
        self.ports.append(place)
        return len(self.ports) - 1

    def _port(self, value: Value, field: str) -> int:
        ports = self.outsiders.setdefault(value, {})
        if field not in ports:
            ports[field] = self.new_port(Place(value, field))
        return ports[field]

    def _read_port(self, port: int, array: Array) -> Node:
        if not array.size:
            return constant(array)
        self.graph.reads[port] = Node(None, (), {}, array.shape, array.dtype)
        return self.graph.reads[port]

    def _remember(self, v: Value) -> None:
        if self.is_outsider(v):
            self.outsiders.setdefault(v, {})
            self._before.keep(v)

    def _shared_stand_in(self, array: Array, node: Node) -> StandIn:
        """Derivatives and composite ops cannot write to what they get, so one for each node will do."""
        if node not in self._shared:
            self._shared[node] = self._stand_in(array, node)
        return self._shared[node]

    def _stand_in(self, array: Array, node: Node, owner: Owner | None = None) -> StandIn:
        stand_in = StandIn(array, owner)
        self._data[stand_in] = node
        return stand_in
