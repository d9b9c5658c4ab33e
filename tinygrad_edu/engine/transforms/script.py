"""One run of a function, written down as the ops that it called, to be run again on other Values."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from ..core import Array, Op, Options
from ..listeners import Listener, recall
from ..modes import setting, thread
from ..ops import elementwise
from ..promises.buffers import read, read_grad
from ..promises.dtypes import BARE
from ..promises.logits import without_logits
from ..snapshot import Snapshot
from ..value import Value


class Call(NamedTuple):
    """One op of a script, with the Values that it had in the recorded run."""

    op: Op
    inputs: tuple[Value, ...]
    options: Options
    result: Value
    scope: Any


class Script(Listener):
    """Wherever the engine would compute on a Value's bare array, as derivatives do, this hands it a constant
    Value instead. So backward passes are written down too.

    The function may read and replace the Values in `state`. If it does anything else that ops cannot repeat,
    such as looking at numbers, `obstacle` says what.
    """

    def __init__(self, state: Iterable[Value] = ()) -> None:
        self.calls: list[Call] = []
        self.obstacle: str | None = None
        self._snapshot, self._outer = Snapshot(), thread.state.listeners
        self.before = {value: Value.around(value.frozen(), BARE) for value in state}
        self.after = dict(self.before)  # what stands for each of `state`: at the start, and by now
        self._made: dict[Value, Call] = {}
        self._stand_ins: dict[Value, Value] = {}

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Write the block down. No other listener hears of it, and what it assigns is taken back."""
        with setting(listeners=(self, self._snapshot), transforms=thread.state.transforms + 1):
            try:
                yield
            finally:
                self._snapshot.restore()

    @np.errstate(all="ignore")  # the recorded run has given its warnings, under the settings of each op
    def run(self, given: dict[Value, Value], outputs: list[Value], call: Callable[..., Value]) -> list[Value]:
        """The `outputs`, when `given` replaces some recorded Values. `call(step, inputs)` does each op."""
        calls, now, enabled = self._needed_for(outputs), dict(given), thread.state.grad_enabled
        kept = set(outputs)
        last_use = {x: step for step in calls for x in step.inputs if x not in kept}
        for step in calls:
            recorded = step.result
            # The recorded inputs have their dtypes already, so `deriving` keeps the ops from changing them.
            with setting(grad_enabled=enabled and recorded.requires_grad, deriving=True, scope=step.scope):
                now[recorded] = without_logits(call(step, [now.get(x, x) for x in step.inputs]))
            if not now[recorded].requires_grad and now[recorded].birth > self._snapshot.start:
                now[recorded].dtype_rank = recorded.dtype_rank
            for x in step.inputs:
                if last_use.get(x) is step:
                    now.pop(x, None)
        return [now.get(x, x) for x in outputs]

    def _needed_for(self, outputs: list[Value]) -> list[Call]:
        wanted, needed = set(outputs), []
        for step in reversed(self.calls):
            if step.result in wanted or step.op is elementwise.require:
                wanted.update(step.inputs)
                needed.append(step)
        return needed[::-1]

    def op(self, op: Op, inputs: tuple[Value, ...], options: Options, result: Value) -> None:
        inputs = tuple([self.after.get(x, x) for x in inputs])
        self._made[result] = Call(op, inputs, options, result, thread.state.scope)
        self.calls.append(self._made[result])

    def peek(self, what: str) -> None:
        self.obstacle = self.obstacle or what

    def read(self, value: Value, array: Array) -> Array:
        if value in self.after:
            return self.after[value]
        if self._is_outside(value):
            with setting(listeners=self._outer):
                return read(value)
        if value not in self._stand_ins:
            self._stand_ins[value] = Value.around(value.frozen(), BARE)
            self.op(elementwise.detach, (value,), {}, self._stand_ins[value])
        return self._stand_ins[value]

    def read_grad(self, value: Value, array: Array | None) -> Array | None:
        with setting(listeners=self._outer):
            return read_grad(value) if self._is_outside(value) else array

    def recall(self, value: Value, saved: tuple[Array, ...]) -> tuple[Array, ...]:
        if value in self._made:
            return tuple(map(self.read, (value, *self._made[value].inputs), saved))
        with setting(listeners=self._outer):
            return recall(value, saved)

    def assign(self, value: Value, new: Array) -> None:
        if value in self.after and isinstance(new, Value):
            self.after[value] = new
        else:
            self.peek("Changing a Value")

    def assign_grad(self, value: Value, new: Array | None) -> None:
        self.peek("Changing a gradient")

    def _is_outside(self, value: Value) -> bool:
        return value.birth < self._snapshot.start
