"""A compiled graph with its memory: ready to run once its ports point at something."""

from __future__ import annotations

import ctypes
import math
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ....engine import Value
from ....engine.promises.buffers import Live, is_held
from ...ir.graph import Dataflow, Node
from ...ir.simplify import simplify
from ..emit import emit
from ..fuse import fuse
from ..llvm import machine
from ..memory import ARENA, CALLBACK, FIRST_PORT, PARALLEL, STEP, address, aligned
from ..plan import dealt, plan
from .entries import launcher
from .threads import pool


class Lent(Live):
    """A Value's buffer that compiled code updates in place."""


def lent(shape: tuple[int, ...], dtype: Any) -> Lent:
    return aligned(shape, dtype).view(Lent)


class Binding(NamedTuple):
    """A port that is tied to the data or the gradient of a Value."""

    port: int
    field: str
    like: Node
    written: bool
    in_place: bool  # written as `v.data += x` does it, which whoever holds that array would see


class Program:
    """After each call back into Python, a run goes on only if the recording `still_applies`."""

    def __init__(
        self, recorded: Dataflow, ports: int, still_applies: Callable[[], bool] = lambda: True
    ) -> None:
        target = machine.host()
        planned = plan(fuse(dealt(simplify(recorded), target)), ports, target)
        emitted = emit(planned)
        self.recorded, self.ports, self.slots = recorded, ports, planned.slots
        # There is one arena, so one run at a time: whoever pops this may run. A lock would be slower.
        self.turn = [True]
        self.pool = pool() if planned.uses_threads else None
        self.bound: list[Any] = [object()] * ports  # for each port, the Value's buffer when it was last bound

        texts = {STEP: emitted.text, **emitted.bodies}
        self._code = {slot: machine.load(text, target) for slot, text in texts.items()}
        self.arena_bytes = emitted.arena_bytes
        self._arrays = {ARENA: aligned((emitted.arena_bytes,), np.uint8), **emitted.constants}
        self._callbacks = _Callbacks(planned.callbacks, still_applies)
        self.table = np.zeros(FIRST_PORT + ports + len(emitted.constants) + len(emitted.bodies), np.uintp)
        self.table[list(texts)] = [code.address("step") for code in self._code.values()]
        self.table[CALLBACK] = self._callbacks.address
        self.table[PARALLEL] = self.pool.parallel if self.pool else 0
        for slot, array in self._arrays.items():
            self.table[slot] = address(array)
        self.launch = launcher(self.table)

    def point(self, port: int, array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        self._arrays[self.slots[port]] = array
        self.table[self.slots[port]] = address(array)
        return array

    def bind(self, bindings: list[Binding], values: tuple[Value, ...]) -> bool:
        """Point the ports at the Values' present buffers. False if one is no longer as recorded.

        A buffer that will be written is first replaced by one that is only lent to the Value: graphs and
        users take copies of such a buffer, so they never see it change.
        """
        if ARENA not in self._arrays:
            self._arrays[ARENA] = aligned((self.arena_bytes,), np.uint8)
            self.table[ARENA] = address(self._arrays[ARENA])
        for (port, field, like, written, in_place), value in zip(bindings, values):
            buffer = getattr(value, field)
            if buffer is self.bound[port]:
                continue
            if (buffer.shape, buffer.dtype) != (like.shape, like.dtype) or (in_place and is_held(buffer)):
                return False
            if written and type(buffer) is not Lent:
                old, buffer = buffer, lent(like.shape, like.dtype)
                buffer[...] = old
                setattr(value, field, buffer)
            self.point(port, np.asarray(buffer, order="C"))
            self.bound[port] = buffer
        return True

    @contextmanager
    def claimed(self) -> Iterator[bool]:
        """Whether this thread has got the turn, which it then keeps for the `with` block."""
        try:
            self.turn.pop()
        except IndexError:
            yield False
            return
        try:
            yield True
        finally:
            self.turn.append(True)

    def release(self) -> None:
        """Free the arena. Unbinding the ports sends the next run through `bind`, which makes a new one."""
        with self.claimed() as is_idle:
            if is_idle and any(type(buffer) is not object for buffer in self.bound):
                self.bound[:] = [object()] * self.ports
                del self._arrays[ARENA]

    def raise_if_interrupted(self) -> None:
        error, self._callbacks.interruption = self._callbacks.interruption, None
        if error:
            raise error

    def show(self, stage: str) -> str:
        """The listing of one stage. They are run again, since keeping their results would cost memory."""
        target = machine.host()
        stages: list[Callable[[Any], Any]] = [
            lambda graph: dealt(simplify(graph), target),
            fuse,
            lambda fused: plan(fused, self.ports, target),
            lambda planned: emit(planned).text,
            lambda text: machine.assembly(text, target),
        ]
        result = self.recorded
        for advance in stages[: STAGES.index(stage)]:
            result = advance(result)
        return str(result)


STAGES = ("record", "simplify", "fuse", "plan", "llvm", "assembly")


class _Callbacks:
    """Runs the NumPy forward of ops that have no native code, when the compiled step asks."""

    def __init__(self, nodes: list[Node], still_applies: Callable[[], bool]) -> None:
        self.nodes, self.still_applies = nodes, still_applies
        self.interruption: BaseException | None = None
        prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.POINTER(ctypes.c_size_t))
        me = weakref.proxy(self)  # with no cycle, a dropped program is freed at once
        self._function = prototype(lambda addresses: me._run(addresses)) if nodes else None
        self.address = ctypes.c_size_t.from_buffer(self._function).value if self._function else 0

    def _run(self, addresses: Any) -> int:
        try:
            node = self.nodes[ctypes.c_int64.from_address(addresses[1]).value]
            *inputs, out = (_array_at(addresses[i], x) for i, x in enumerate((*node.args, node), start=2))
            assert node.op
            with np.errstate(all="ignore"):
                result = np.asarray(
                    node.op.forward(*(x if x.ndim else x[()] for x in inputs), **node.options)
                )
            if (result.shape, result.dtype) != (out.shape, out.dtype) or not self.still_applies():
                return 1
            out[...] = result
        except Exception:
            return 1  # the caller runs the function eagerly, which raises it again with a proper traceback
        except BaseException as interruption:
            self.interruption = interruption
            return 1
        return 0


def _array_at(start: int, like: Node) -> np.ndarray[Any, Any]:
    memory = (ctypes.c_char * (math.prod(like.shape) * like.dtype.itemsize)).from_address(start)
    return np.ndarray(like.shape, like.dtype, memoryview(memory))
