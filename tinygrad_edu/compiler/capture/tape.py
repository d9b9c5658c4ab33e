"""The listener that turns one eager run into a graph."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...engine import Array, Op, Options, Snapshot, Value, assign, assign_grad, ops, peek, setting, thread
from ...engine.ops.shortcuts import MANY
from ...engine.promises.dtypes import BARE
from ..ir.expand import EXPANSIONS
from ..ir.graph import PURE, Dataflow, Node, constant, loop
from .obstacles import JitError
from .stand_in import StandIn

MOST_OPS = 2_000_000


class Place(NamedTuple):
    """The data or the gradient of a Value that was there before the call."""

    value: Value
    field: str  # "buffer" or "grad_buffer"


class Tape(Snapshot):
    """Records ops as nodes, and notes which Values from outside are read and written.

    It knows a Value by its birth, and does not hold it: what the function has dropped is freed as ever.
    """

    def __init__(self) -> None:
        super().__init__()
        self.graph = Dataflow()
        self.ports: list[Place | None] = []  # `None` for an array argument or a result
        self.had_grad: dict[Value, bool] = {}
        self.outsiders: dict[Value, dict[str, int]] = {}  # the ports of each Value from outside
        self.handed: dict[tuple[int, str], tuple[Value, StandIn]] = {}  # what `.data` and `.grad` give now
        self.in_place: set[Place] = set()  # buffers that came from outside, and were written into
        self._data: dict[int, Node] = {}
        self._grads: dict[int, Node | None] = {}
        self._made: dict[int, tuple[Node, ...]] = {}  # output and inputs, as a node saves them
        self._constants: list[weakref.ref[Value]] = []
        self._scalars: dict[Node, StandIn] = {}

    def peek(self, what: str) -> None:
        if thread.state.deriving:
            raise JitError(what)  # the backward walk takes the hint, and runs that derivative as an op

    def op(self, op: Op, inputs: tuple[Value, ...], options: Options, result: Value) -> None:
        known = self._data
        try:
            args = tuple([known[x.birth] for x in inputs])
        except KeyError:
            args = tuple(map(self.node_of, inputs))
        out = result.buffer
        maybe_constant = not out.size or (args[0].data is not None and args[-1].data is not None)
        if maybe_constant or op.composite or op in EXPANSIONS:
            node = self._special(op, inputs, args, options, out)
            self._free_with(result, node)
        else:
            node = self._node(op, args, options, out)
        known[result.birth] = node
        if result.node or result.origin:
            self._made[result.birth] = (node, *args)

    def _free_with(self, value: Value, node: Node) -> None:
        """A constant holds its numbers. Of a long chain that is folded away, only the last must stay."""
        if node.data is not None and node.size > MANY:
            # No Python code runs when it goes, which the watch would take for the function's.
            self._constants.append(weakref.ref(value, functools.partial(self._data.pop, value.birth)))

    def _special(
        self, op: Op, inputs: tuple[Value, ...], args: tuple[Node, ...], options: Options, out: Array
    ) -> Node:
        """The node for an op that may be a constant, or be made of smaller ops."""
        if op is ops.indexing.index and any(arg.dtype == bool and arg.data is None for arg in args[1:]):
            peek("Indexing with a mask, whose result's shape depends on the data,")
        if not out.size or (op in PURE and all(arg.data is not None for arg in args)):
            return constant(out)
        if op is loop:  # its other options would keep the function's Values alive
            return self._node(op, args, {"turns": options["turns"]}, out)
        if op is ops.elementwise.add_all and {(x.shape, x.dtype) for x in args} == {(out.shape, out.dtype)}:
            return functools.reduce(lambda a, b: self._node(ops.elementwise.add, (a, b), {}, out), args)
        expanded = (op.composite or op in EXPANSIONS) and self._expanded(op, inputs, args, options, out)
        return expanded or self._node(op, args, options, out)

    def _node(self, op: Op, args: tuple[Node, ...], options: Options, out: Array) -> Node:
        node = Node(op, args, options, out.shape, out.dtype)
        self.graph.nodes.append(node)
        if len(self.graph.nodes) == MOST_OPS:
            with setting(deriving=False):
                peek(f"A function of more than {MOST_OPS:,} ops")
        return node

    def _expanded(
        self, op: Op, inputs: tuple[Value, ...], args: tuple[Node, ...], options: Options, out: Array
    ) -> Node | None:
        """Record `op` as the smaller ops that it is made of, if that can be done."""
        try:
            with setting(deriving=True), np.errstate(all="ignore"):
                stand_ins = [self._shared_stand_in(x.frozen(), arg) for x, arg in zip(inputs, args)]
                redone = EXPANSIONS.get(op, op.forward)(*stand_ins, **options)
        except (JitError, TypeError):
            return None
        if redone is None or (redone.shape, redone.dtype) != (out.shape, out.dtype):
            return None
        return self.node_of(redone)

    def read(self, value: Value, array: Array) -> Array:
        return self._stand_in(array, self.node_of(value))

    def hand_out(self, value: Value) -> Array:
        self.peek(".data")
        return self._hand(Place(value, "buffer"), value.frozen(), self.node_of(value), assign)

    def read_grad(self, value: Value, array: Array | None) -> Array | None:
        if value.birth not in self._grads and self.is_outsider(value):
            self.had_grad[value] = array is not None
            port = None if array is None else self._read_port(self._port(value, "grad_buffer"), array)
            self._grads[value.birth] = port
        node = self._grads.get(value.birth)
        if (node is None) != (array is None):
            peek("Changing a gradient in place")
        return self._hand(Place(value, "grad_buffer"), array, node, assign_grad) if node else array

    def _hand(self, place: Place, array: Array, node: Node, store: Callable[[Value, Array], None]) -> StandIn:
        """The stand-in for a Value's own array: one and the same until the Value gets another."""
        key = place.value.birth, place.field
        if key not in self.handed:
            self.handed[key] = place.value, (stand_in := self._stand_in(array, node))
            stand_in.on_write = functools.partial(
                self._written, place, store, self._is_as_it_came(place, node)
            )
        return self.handed[key][1]

    def _is_as_it_came(self, place: Place, node: Node) -> bool:
        return node is self.graph.reads.get(self.outsiders.get(place.value, {}).get(place.field, -1))

    def _written(self, place: Place, store: Callable[[Value, Array], None], came: bool, new: StandIn) -> None:
        self.in_place.update([place] * came)
        on_write = new.on_write
        store(place.value, new)
        self.handed[place.value.birth, place.field], new.on_write = (place.value, new), on_write

    def _replacing(self, value: Value, field: str) -> None:
        if (value.birth, field) in self.handed:  # from now on that array is nobody's
            self.handed.pop((value.birth, field))[1].on_write = None
        if self.is_outsider(value):
            self.outsiders.setdefault(value, {})
            self.keep(value)

    def recall(self, value: Value, saved: tuple[Array, ...]) -> tuple[Array, ...]:
        if value.birth not in self._made:
            with setting(deriving=False):
                peek("Going back through a graph that was built outside the function")
            return saved
        return tuple(map(self._shared_stand_in, saved, self._made[value.birth]))

    def assign(self, value: Value, new: Array) -> None:
        self._replacing(value, "buffer")
        self._data[value.birth] = node = self.node_of(new)
        if self.is_outsider(value):
            self.graph.writes[self._port(value, "buffer")] = node

    def assign_grad(self, value: Value, new: Array | None) -> None:
        self._replacing(value, "grad_buffer")
        self._grads[value.birth] = None if new is None else self.node_of(new)

    def is_outsider(self, value: Value) -> bool:
        return value.birth < self.start

    def node_of(self, x: Array) -> Node:
        """The node for the present data of a Value, or for an array, which is a constant."""
        if not isinstance(x, Value):
            return constant(x)
        if x.birth not in self._data:
            outside = self.is_outsider(x)
            self._data[x.birth] = (
                self._read_port(self._port(x, "buffer"), x.buffer) if outside else constant(x.frozen())
            )
        return self._data[x.birth]

    def grad_of(self, value: Value) -> Node | None:
        return self._grads.get(value.birth)

    def argument(self, array: Array) -> StandIn:
        """The stand-in for an array argument, which gets the next port."""
        frozen = np.asarray(array).view() if isinstance(array, np.ndarray) else array
        stand_in = self._stand_in(frozen, self._read_port(self.new_port(None), array))
        stand_in.is_shared = True  # with the caller
        return stand_in

    def finish(self) -> list[Value]:
        """Write out the gradients. Returns the Values from outside whose gradient was set or cleared."""
        if any(self.grad_of(value) is None and value.has_grad() for value in self.had_grad):
            peek("Changing a gradient in place")
        changed = [value for value in self.kept if self._grad_was_set(value)]
        for value in changed:
            if node := self.grad_of(value):
                self.graph.writes[self._port(value, "grad_buffer")] = node
                self.node_of(value)  # so that a replay checks its dtype
        self.graph.lasting = {port for port, place in enumerate(self.ports) if place}
        return changed

    def _grad_was_set(self, value: Value) -> bool:
        node = self.grad_of(value)
        return (
            not self._is_as_it_came(Place(value, "grad_buffer"), node) if node else value.birth in self._grads
        )

    def restore(self) -> None:
        super().restore()
        for _, stand_in in self.handed.values():
            stand_in.on_write = None  # it leads back here, and a cycle would keep all this alive
        self.handed.clear()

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

    def _shared_stand_in(self, array: Array, node: Node) -> StandIn:
        """Derivatives and composite ops cannot write to what they get, so one for each scalar will do."""
        if node.shape:
            return self._stand_in(array, node)
        if node not in self._scalars:
            self._scalars[node] = self._stand_in(array, node)
        return self._scalars[node]

    def _stand_in(self, array: Array, node: Node) -> StandIn:
        stand_in = StandIn.around(array, BARE)
        self._data[stand_in.birth] = node
        self._free_with(stand_in, node)
        return stand_in
