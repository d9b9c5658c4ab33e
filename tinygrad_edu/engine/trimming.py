"""A graph that nobody will look at holds only what its derivatives read.

`x + 1` needs neither x nor the sum for its derivative. But a node holds its inputs, and they their numbers.
So here a node gets *twins* for inputs: Values with the same node, whose numbers may be gone. The original
is then freed as soon as the program drops it. A gradient reaches the leaves through either one.
"""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .core import Array, Node, Op, Options, births
from .listeners import Listener
from .modes import setting, thread
from .ops import ALL, elementwise
from .ops.shortcuts import LONG_SUM
from .promises.dtypes import BARE
from .promises.isolation import is_isolated
from .promises.logits import SHORT_CUTS
from .value import Value, node_of

FREE_BYTES = 2**23  # a smaller graph is not worth the time that trimming takes
_reads: dict[Any, list[bool]] = {}


@contextmanager
def lean() -> Iterator[None]:
    """Trim the graph that this block builds."""
    with setting(trim=thread.state.trim or _Trimmer()):
        yield


class Twin(Value):
    """Stands in a graph for `original`, which it does not keep alive."""

    __slots__ = ("original",)
    is_twin = True
    original: weakref.ref[Value]


class _Trimmer:
    def __init__(self) -> None:
        self.start, self.bytes = next(births), 0
        self.twins: weakref.WeakValueDictionary[int, Twin] = weakref.WeakValueDictionary()

    def __call__(self, result: Value) -> None:
        """Give `result` a node without the large arrays that no derivative reads."""
        self.bytes += result.buffer.nbytes
        if self.bytes < FREE_BYTES or any(listener.needs_graph for listener in thread.state.listeners):
            return
        op, inputs, saved, options, scope = node = node_of(result)
        if max(array.size for array in saved) <= LONG_SUM or op in SHORT_CUTS or not _is_built_in(op):
            return
        if not result.origin or op.invertible:  # a loss finds its way back to a sigmoid by the originals
            inputs = tuple(map(self._twin, inputs))
        of_inputs = [x.buffer if type(x) is Twin else old for x, old in zip(inputs, saved[1:])]
        unread, are_read = [_gone(saved[0]), *of_inputs], _read_by_derivatives(node)
        kept = [old if is_read else new for old, new, is_read in zip(saved, unread, are_read)]
        result.node = Node(op, inputs, tuple(kept), options, scope)

    def _twin(self, x: Value) -> Value:
        # A leaf must be found again, and so must the copy with which `grad` stands for its argument.
        if not x.node or x.node.op is elementwise.positive or x.size <= LONG_SUM or x.birth < self.start:
            return x
        twin = self.twins.get(x.birth)
        if twin is None:
            twin = self.twins[x.birth] = Twin.around(x.node.saved[0], x.dtype_rank)
            twin.node, twin.birth, twin.label = x.node, x.birth, x.label  # type: ignore[assignment]
            twin.requires_grad, twin.original = x.requires_grad, weakref.ref(x)
        return twin


def _is_built_in(op: Op) -> bool:
    return bool(op.kind or op.composite or ALL.get(op.name) is op) and not is_isolated(op) and type(op) is Op


def _gone(array: Array) -> Array:
    """The shape and dtype of `array` in no memory. It reads as NaN, which cannot pass for real numbers."""
    return np.broadcast_to(array.dtype.type(np.nan), array.shape) if array.size > LONG_SUM else array


def _read_by_derivatives(node: Node[Value]) -> list[bool]:
    """For each saved array, whether a derivative computes with it. Handed Values, they show that."""
    op, inputs, saved, options, _ = node
    wanted = tuple(i for i, x in enumerate(inputs) if x.requires_grad and op.derivative(i))
    key = op, wanted, *((array.shape, array.dtype) for array in saved), op.kind == "selects" or repr(options)
    if key not in _reads:
        grad, *values = (Value.around(array, BARE) for array in (saved[0], *saved))
        with setting(listeners=(spy := _Spy(),), deriving=True), np.errstate(all="ignore"):
            for index in wanted[:1] if op.variadic else wanted:
                parts = op.derivative(index)(grad, *values, **options)  # type: ignore[misc]
                spy.used.update(getattr(x, "birth", -1) for x in (parts if op.variadic else [parts]))
        if len(_reads) > 4096:
            _reads.clear()
        _reads[key] = [spy.has_peeked or x.birth in spy.used for x in values]
    return _reads[key]


class _Spy(Listener):
    def __init__(self) -> None:
        self.used: set[int] = set()
        self.has_peeked = False

    def op(self, op: Op, inputs: tuple[Value, ...], options: Options, result: Value) -> None:
        self.used.update(x.birth for x in inputs)

    def read(self, value: Value, array: Array) -> Array:
        self.used.add(value.birth)
        return array

    def peek(self, what: str) -> None:
        self.has_peeked = True
