"""Deciding whether one turn of a scan can stand for all of them, and writing it down."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ...engine import Array, Op, Options, Rule, Snapshot, Value, assign, births, setting
from ...engine.callers import user_line
from ...engine.ops import elementwise, indexing
from ...engine.transforms.scanning import Turn, Values
from ...engine.transforms.script import Call, Script
from ..capture.guards import Guards
from ..capture.source import Source
from ..capture.watch import Watch
from .body import Body
from .node import roll


class CannotRoll(BaseException):
    """The turns may differ, so they must be taken one by one. No `except Exception` stands in its way."""


class Roller:
    """Takes over the scans of one run of a function that is being compiled.

    The second run must go as the first did, so it tries only what the `earlier` Roller found fit.
    """

    def __init__(self, earlier: Roller | None = None) -> None:
        self.verdicts: list[bool] = []
        self._earlier = iter(earlier.verdicts if earlier else ())

    def __call__(
        self, turn: Turn, init: Values, rows: Values, length: int, reverse: bool
    ) -> tuple[Values, Values] | None:
        """The last carry and the ys, from a native loop. With `None`, nothing has happened."""

        def examples(kinds: list[_Kind]) -> tuple[Values, Values]:
            carry = [_example(x.frozen(), kind) for x, kind in zip(init, kinds)]
            return carry, [_example(x.frozen()[-1 if reverse else 0], _kind(x, x)) for x in rows]

        self.verdicts.append(False)
        if not next(self._earlier, True):
            return None
        try:
            after, state = _Trial().take(turn, *examples([_kind(x, x) for x in init]))
            self.verdicts[-1] = True
            kinds, settled = list(map(_kind, init, after)), None
            while kinds != settled:  # a gradient may take several turns to reach every carry
                carry, row = examples(kinds)
                body = _Writer(state).body(turn, carry, row, length, reverse)
                kinds, settled = list(map(_kind, carry, body.outputs)), kinds
            return _run(body, [x.astype(kind.dtype) for x, kind in zip(init, kinds)], state, rows)
        except (CannotRoll, Exception):  # if it was no fault of the rolling, the turns will raise it again
            return None


def _run(body: Body, init: Values, state: Values, rows: Values) -> tuple[Values, Values]:
    inputs = [*init, *(value.detach() for value in state), *rows, *body.fixed]
    outputs = roll(body.pruned(), dict(zip(body.inputs, inputs)))
    for x, like in zip(outputs, body.outputs):
        x.dtype_rank = like.dtype_rank
    for value, new in zip(state, outputs[len(init) :]):
        assign(value, new)
    return outputs[: len(init)], outputs[len(body.carries) :]


class _Trial(Watch):
    """Takes one turn, as `jit` watches a function, and takes it back.

    If that looks at no numbers and leaves every Python object as it was, each other turn will go like it.
    """

    def __init__(self) -> None:
        super().__init__(Guards(Source(), user_line()))

    def take(self, turn: Turn, carry: Values, row: Values) -> tuple[Values, Values]:
        """The next carry; and the Values whose data a turn replaces, such as the counter of draws."""
        snapshot = Snapshot()
        try:
            with setting(listeners=(snapshot,), roller=Roller()):
                after, _ = turn.flattened(self.run(turn.f, turn.arguments(carry, row), {}))
            if self.guards.broken() or any(value.requires_grad for value in snapshot.kept):
                raise CannotRoll
            if self.reach.spelled & {"requires_grad", "op", "inputs"}:  # a first carry differs in these
                raise CannotRoll
        finally:
            self.guards.undo()
            snapshot.restore()
        return after, list(snapshot.kept)

    def refuse(self, *_: Any) -> NoReturn:
        raise CannotRoll

    peek = printing = hand_out = read_grad = assign_grad = refuse  # type: ignore[assignment]

    def forward(self, forward: Rule, run: Callable[[], Array]) -> Array:
        raise CannotRoll  # a user's op may do as it likes

    def op(self, op: Op, inputs: tuple[Value, ...], options: Options, result: Value) -> None:
        if not result.size:  # the compiler gives an empty array no place
            raise CannotRoll


class _Kind(NamedTuple):
    """All that ops can tell about a carry, apart from its shape and its numbers."""

    dtype: np.dtype[Any]
    rank: int
    requires_grad: bool


def _kind(before: Value, after: Value) -> _Kind:
    """What a carry has become. The first turn will be treated alike, so it must not mind."""
    adapts = before.dtype.kind == after.dtype.kind == "f" and before.dtype_rank < after.dtype_rank
    widens = before.dtype != bool and np.can_cast(before.dtype, after.dtype)
    if not (before.size and (adapts or widens or before.dtype == after.dtype)):
        raise CannotRoll
    rank = max(before.dtype_rank, after.dtype_rank)
    return _Kind(after.dtype, rank, before.requires_grad or after.requires_grad)


def _example(numbers: Array, kind: _Kind) -> Value:
    example = Value.around(numbers.astype(kind.dtype), kind.rank)
    example.requires_grad = kind.requires_grad
    return example


class _Writer(Script):
    """Writes one turn down. The Values in `state` become further carries."""

    def __init__(self, state: Values) -> None:
        super().__init__(state)
        self.start = next(births)
        self.borrowed: set[Value] = set()  # other listeners' stand-ins, which are young but no constants

    def body(self, turn: Turn, carry: Values, row: Values, length: int, reverse: bool) -> Body:
        with self.recording():
            successors, y = turn(carry, row)
        if self.obstacle or any(x in self.after for x in (*successors, *y)):  # later turns would change those
            raise CannotRoll
        carries = dict(zip([*carry, *self.before.values()], [*successors, *self.after.values()]))
        own = {*carries, *row, *(call.result for call in self.calls)}
        taken = dict.fromkeys([*(x for call in self.calls for x in call.inputs), *carries.values(), *y])
        fixed = [x for x in taken if x not in own and not self._is_constant(x)]
        checks = tuple(call.result for call in self.calls if _may_raise(call))
        return Body(self.calls, carries, row, fixed, y, length, reverse, checks)

    def _is_constant(self, x: Value) -> bool:
        return x.birth > self.start and not x.requires_grad and x not in self.borrowed

    def read(self, value: Value, array: Array) -> Array:
        found = super().read(value, array)
        if isinstance(found, Value) and value.birth < self.start:
            self.borrowed.add(found)
        return found

    def recall(self, value: Value, saved: tuple[Array, ...]) -> tuple[Array, ...]:
        found = super().recall(value, saved)
        self.borrowed.update(x for x in found if isinstance(x, Value) and value.birth < self.start)
        return found


def _may_raise(call: Call) -> bool:
    return call.op is elementwise.require or (call.op is indexing.index and len(call.inputs) > 1)
