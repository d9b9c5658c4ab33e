"""`recompute`: trading time for memory."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .. import random
from ..backward import is_followed
from ..core import Array, Op, Options, births
from ..folded import Folded
from ..listeners import Listener
from ..modes import deriving, setting, thread
from ..ops import ALL
from ..promises.dtypes import BARE
from ..promises.logits import without_logits
from ..tree import leaves, parted, tree_map
from ..value import Value, apply, as_value, node_of
from .batching import RULES, Flags
from .mapping import vmap
from .script import Call
from .trace import Trace
from .wrapping import Function, replacing


def recompute(fn: Function) -> Function:
    """`fn`, except that the graph keeps only its inputs. The backward pass does its ops a second time.

    They have the same random draws then, and the parameters as they were. `fn` itself is not called again,
    so whatever else it does, such as updating a running mean, happens once.
    """

    @replacing(fn)
    def forgetful(*args: Any, **kwargs: Any) -> Any:
        if not thread.state.grad_enabled or is_followed():  # as by `detect_anomaly`, which wants every op
            return fn(*args, **kwargs)
        notes = _Notes()
        with setting(listeners=(*thread.state.listeners, notes)):
            output = fn(*args, **kwargs)
            ends = [_before_squashing(x) for x in leaves(output) if isinstance(x, Value)]
            groups = notes.grouped([x for x in ends if x.requires_grad and x.birth > notes.start])
            wholes = [_packed(group) if len(group) > 1 else group[0] for group in groups]
        copies: dict[Value, Value] = {}
        for group, whole in zip(groups, wholes):
            if (folded := notes.folded(whole)) is not None:
                parts = parted(folded, group) if len(group) > 1 else [folded]
                copies |= {x: part.astype(x.dtype, copy=False) for x, part in zip(group, parts)}
        if not copies:
            return output
        return tree_map(lambda x: _on_copy(x, copies) if isinstance(x, Value) else x, output)

    return forgetful


@deriving  # which leaves each its dtype, or widens it
def _packed(values: list[Value]) -> Any:
    """A node has one output, so several are laid end to end."""
    return np.concatenate([x.reshape(-1) for x in values])


def _before_squashing(x: Value) -> Value:
    """A last sigmoid or softmax stays in the graph, so that a loss can still find its logits."""
    return _before_squashing(x.node.inputs[0]) if x.origin and x.node else x


def _on_copy(x: Value, copies: dict[Value, Value]) -> Value:
    if _before_squashing(x) not in copies or x in copies:
        return copies.get(x, x)
    op, (first, *others), _, options, _ = node_of(x)
    copies[x] = apply(op, (_on_copy(first, copies), *others), options)
    return copies[x]


class _Step(NamedTuple):
    op: Op
    inputs: tuple[int, ...]
    options: Options
    requires_grad: bool


@dataclass(frozen=True, eq=False, repr=False)
class _Recipe:
    """Ops without their numbers. Each Value is known by a number of its own."""

    inputs: list[int]
    steps: dict[int, _Step]
    output: int
    wanted: list[int]  # the positions of the inputs that are differentiated

    @deriving  # the inputs of each op were brought to their dtypes by ops of their own
    def __call__(self, *inputs: Value) -> Value:
        known = dict(zip(self.inputs, inputs))
        last_use = {i: number for number, step in self.steps.items() for i in step.inputs}
        for number, (op, operands, options, requires_grad) in self.steps.items():
            with setting(grad_enabled=requires_grad and thread.state.grad_enabled):
                known[number] = without_logits(apply(op, tuple(known[i] for i in operands), options))
            for i in {i for i in operands if last_use[i] == number}:
                del known[i]
        return known[self.output]


class _Notes(Listener):
    """Notes the ops that can be done again. Any other Value that they take is kept, with its graph."""

    def __init__(self) -> None:
        self.start = next(births)
        self.steps: dict[int, _Step] = {}
        self.kept: dict[int, tuple[Value, Array]] = {}  # each with what it held at the time
        self.numbers: dict[int, int] = {}  # by the birth of a Value
        self.buffers: dict[int, Callable[[], Array]] = {}  # of the results, which are free to go

    def op(self, op: Op, inputs: tuple[Value, ...], options: Options, result: Value) -> None:
        if op.composite or ALL.get(op.name) is op or op is afresh:  # one of the user's might draw numbers
            step = _Step(op, tuple(map(self._number, inputs)), options, result.requires_grad)
            self.steps[number := self._new_number(result)] = step
            out = result.buffer
            self.buffers[number] = weakref.ref(out) if isinstance(out, np.ndarray) else lambda: out

    def read(self, value: Value, array: Array) -> Array:
        """A draw is a hash of the counter. Computed on a Value, it is noted, and need not be kept."""
        is_count = value is random.counter and not isinstance(array, Value)
        return Value.around(array, BARE) if is_count else array

    def _new_number(self, x: Value) -> int:
        self.numbers[x.birth] = number = len(self.steps) + len(self.kept)
        return number

    def _number(self, x: Value) -> int:
        """A Value whose data has been changed counts as a new one."""
        number = self.numbers.get(x.birth, -1)
        if (number in self.steps and self.buffers[number]() is x.buffer) or self._is_intact(number):
            return number
        self.kept[number := self._new_number(x)] = x, x.frozen()
        return number

    def _is_intact(self, number: int) -> bool:
        if number not in self.kept:
            return False
        x, then = self.kept[number]
        return x.buffer is then or x.buffer.tobytes() == then.tobytes()

    def _behind(self, number: int, by_gradients: bool = False) -> set[int]:
        """`number`, and all that it is computed from; or only all that its gradient reaches."""
        found = {number}
        for result, step in reversed(self.steps.items()):
            if result in found and (step.requires_grad or not by_gradients):
                found.update(step.inputs)
        return found

    def grouped(self, ends: list[Value]) -> list[list[Value]]:
        """Results share a node if their gradients reach the same Values. No other may get a zero."""
        groups: dict[frozenset[int], list[Value]] = {}
        for x in dict.fromkeys(ends):
            groups.setdefault(self._reached(self._number(x)), []).append(x)
        return list(groups.values())

    def _reached(self, number: int) -> frozenset[int]:
        behind = self._behind(number, by_gradients=True)
        return frozenset(i for i in behind if i in self.kept and self.kept[i][0].requires_grad)

    def folded(self, whole: Value) -> Value | None:
        """A copy of `whole` that hangs on the kept Values by one node, if they are still as they were."""
        needed = self._behind(output := self._number(whole))
        numbers = sorted(needed - self.steps.keys())
        if output in self.kept or not all(map(self._is_intact, numbers)):
            return None
        inputs = tuple(self.kept[number][0] for number in numbers)
        steps = {number: step for number, step in self.steps.items() if number in needed}
        reached = self._reached(output)
        recipe = _Recipe(numbers, steps, output, [i for i, number in enumerate(numbers) if number in reached])
        with setting(deriving=True):  # which leaves each operand its dtype
            copy = apply(_recomputed, (*inputs, whole.detach()), {"recipe": recipe})
        if copy.node:
            copy.node = copy.node._replace(inputs=inputs)
        return copy


# A copy that the compiler cannot see through, or it would keep the first results in place of the second.
afresh = Op("afresh", lambda x: x, lambda grad, out, x: grad, kind="elementwise")


def _derivative(grad: Array, out: Array, *inputs: Array, recipe: _Recipe) -> list[Array | None]:
    values = [x if isinstance(x, Value) else Value.around(x, BARE) for x in inputs[: len(recipe.inputs)]]

    def again(variables: dict[int, Value]) -> Value:
        return recipe(*(afresh(variables.get(i, x)) for i, x in enumerate(values)))

    found = dict(zip(recipe.wanted, Trace(again, {i: values[i] for i in recipe.wanted}).pull([grad])))
    return [found.get(i) for i in range(len(inputs))]


def _for_all_examples(call: Call, inputs: list[Value], flags: Flags) -> Value:
    batch = vmap(call.options["recipe"], [0 if flag else None for flag in flags[:-1]])
    return as_value(recompute(batch)(*inputs[:-1]), BARE)


# The function has run already, so its result comes last among the inputs.
_recomputed = Folded("recompute", lambda *xs, recipe: xs[-1], _derivative, lambda *xs, recipe: [recipe(*xs)])
RULES[_recomputed] = _for_all_examples
