"""A loop as the ops of one turn.

The Values of the turn that was written down serve as names: a dict says what each stands for in another.
Since `==` compares their numbers, they are only ever looked up in sets and dicts.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from ...engine import Value, setting, thread
from ...engine.ops import elementwise, indexing, shapes
from ...engine.promises.logits import without_logits
from ...engine.transforms.batching import batched
from ...engine.transforms.script import Call

Given = dict[Value, Value]  # for the inputs of a body: the first carry, all the rows, or the fixed Value

_VIEWS = {shapes.reshape, shapes.transpose, shapes.broadcast_to, shapes.windows, indexing.index}
_VIEWS |= {elementwise.detach, elementwise.positive}


def is_view(call: Call) -> bool:
    """Whether `call` takes no work, since its numbers lie in memory already."""
    return call.op in _VIEWS and len(call.inputs) == 1


def replay(calls: Iterable[Call], given: Given, batches: Iterable[Value] = ()) -> Given:
    """What each result is, for the inputs `given`. Those in `batches` have a new first axis."""
    known, varying, enabled = dict(given), set(batches), thread.state.grad_enabled
    for call in calls:
        inputs, flags = [known.get(x, x) for x in call.inputs], [x in varying for x in call.inputs]
        with setting(grad_enabled=enabled and call.result.requires_grad, deriving=True):
            made = batched(call, inputs, flags) if any(flags) else call.op(*inputs, **call.options)
        known[call.result] = without_logits(made)
        varying.update([call.result] * any(flags))
    return known


@dataclass(frozen=True, eq=False)
class Body:
    """`calls` lead from the inputs to the next carries and to the `ys`, which the loop stacks.

    Whatever else they take is a constant, and becomes part of the code.
    """

    calls: list[Call]
    carries: dict[Value, Value]  # each with its successor
    rows: list[Value]
    fixed: list[Value]  # the same in every turn
    ys: list[Value]
    length: int
    reverse: bool
    checks: tuple[Value, ...] = ()  # results that may raise an error, and so are needed even if unused

    @property
    def inputs(self) -> list[Value]:
        return [*self.carries, *self.rows, *self.fixed]

    @property
    def outputs(self) -> list[Value]:
        return [*self.carries.values(), *self.ys]

    @cached_property
    def makers(self) -> dict[Value, Call]:
        inputs = set(self.inputs)
        return {call.result: call for call in self.calls if call.result not in inputs}

    def first_turn(self, given: Given) -> Given:
        """New constants with what each input holds in the first turn."""
        rows, t = set(self.rows), -1 if self.reverse else 0
        return {
            x: Value.around(given[x].frozen()[t] if x in rows else given[x].frozen()) for x in self.inputs
        }

    def calls_for(self, results: Iterable[Value]) -> list[Call]:
        """The calls that `results` need, in order."""
        wanted, needed = set(results), []
        for call in reversed(self.makers.values()):
            if call.result in wanted:
                wanted.update(call.inputs)
                needed.append(call)
        return needed[::-1]

    def pruned(self) -> Body:
        """Without the calls and the inputs that nothing needs."""
        calls = self.calls_for([*self.outputs, *self.checks])
        used = {*self.outputs, *(x for call in calls for x in call.inputs)}
        rows, fixed = ([x for x in some if x in used] for some in (self.rows, self.fixed))
        return replace(self, calls=calls, rows=rows, fixed=fixed)

    def reached_from(self, sources: Iterable[Value]) -> set[Value]:
        """`sources`, and the results that depend on them."""
        reached = set(sources)
        for result, call in self.makers.items():
            if not reached.isdisjoint(call.inputs):
                reached.add(result)
        return reached

    @cached_property
    def varying(self) -> set[Value]:
        return self.reached_from([*self.carries, *self.rows])
