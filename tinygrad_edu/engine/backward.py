"""The backward walk as `tg.Value` does it: the core's, with the steps that the graph calls for."""

from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from typing import Any

from . import core
from .core import Array, Parts, Step, V, chain_rule, unbroadcast
from .folded import Folded, unfolded
from .listeners import Listener, recall
from .modes import deriving, thread
from .ops import elementwise, reductions
from .promises.discards import Discards, Effort
from .promises.logits import SHORT_CUTS, with_short_cuts
from .slices import gathering_slices


@deriving
def walk(
    values: list[V], seeds: dict[V, Array], *, on_values: bool = False, picked: bool = False
) -> dict[V, Array]:
    """The gradient of each of `values`, which come youngest first, given those of the `seeds`.

    With `on_values` the gradients have a graph of their own. With `picked`, elements whose seed is zero count
    as discarded. No `.grad` is touched.
    """
    # A gradient that will be differentiated may meet its NaN only then, too late for a second try.
    effort = Effort.THOROUGH if is_followed() else Effort.FAR if on_values else Effort.QUICK
    if gradients := _walk(values, seeds, on_values, picked, effort):
        return gradients
    with unfolded(values, saved_values) as all_values:
        return _walk(all_values, seeds, on_values, picked, Effort.THOROUGH)


def is_followed() -> bool:
    """Whether a listener must be told of each part: just once, and on the turn of the Value that sends it."""
    listeners = thread.state.listeners
    return bool(listeners) and any(type(listener).flow is not Listener.flow for listener in listeners)


def _walk(
    values: list[Any], seeds: dict[V, Array], on_values: bool, picked: bool, effort: Effort
) -> dict[V, Array]:
    """One try. It gives nothing if discards need more effort: see promises/discards.py."""
    gradients: dict[Any, Array] = dict(seeds)
    discards = None
    listeners, inner = thread.state.listeners, [value for value in values if value.node]
    ops = {node.op for value in inner if (node := value.node)}
    saved_by = saved_values if on_values else recall
    step: Step = _handed(saved_by) if on_values or listeners else chain_rule
    if not ops.isdisjoint(SHORT_CUTS):
        step = with_short_cuts(step, inner, seeds, saved_by)
    if picked or [op for op in ops if op.kind == "selects" or isinstance(op, Folded)]:
        step = discards = Discards(step, gradients, saved_by, effort, picked)
        if not is_followed():
            has_short_cuts = not ops.isdisjoint(SHORT_CUTS)  # they need a turn at each slice of a sigmoid
            step = gathering_slices(step, [x for x in inner if not (has_short_cuts and x.origin)], discards)
    if listeners:
        step = _announced(step, listeners)
    twins = [value for value in inner if value.is_twin]
    if twins:
        step = _forgetting(step, gradients, {twin for twin in twins if twin.original() is None})
    with _heard(listeners, values) if listeners else nullcontext():
        core.walk(values, gradients, step, reductions.sum)
        if discards and discards.leaked(values):
            return {}
    for twin in twins:  # see trimming.py
        if twin in gradients and (original := twin.original()) is not None:
            part = gradients.pop(twin)
            gradients[original] = gradients[original] + part if original in gradients else part
    return gradients


def _heard(listeners: tuple[Any, ...], values: list[Any]) -> ExitStack:
    contexts = ExitStack()
    for listener in listeners:
        contexts.enter_context(listener.walking(values))
    return contexts


def saved_values(value: Any) -> tuple[Any, ...]:
    """`value` and its inputs, holding the forward pass's numbers even where their data has changed since."""
    now, node = (value, *value.node.inputs), value.node
    return tuple(
        x if x.buffer is saved else elementwise.earlier(x, then)
        for x, saved, then in zip(now, node.saved, recall(value))
    )


def _handed(saved_by: Callable[[Any], tuple[Array, ...]]) -> Step:
    """The chain rule, with the derivatives handed something other than the saved arrays."""
    return lambda value, grad, wanted: chain_rule(value, grad, wanted, saved_by(value))


def _announced(step: Step, listeners: tuple[Any, ...]) -> Step:
    """`step`, with each part brought to its input's shape, and told to the listeners."""

    def announcing(value: Any, grad: Array, wanted: set[Any]) -> Parts:
        parts = step(value, grad, wanted)
        for index, (x, part) in enumerate(zip(value.node.inputs, parts)):
            if part is not None:
                parts[index] = part = unbroadcast(part, x.buffer, reductions.sum)
                for listener in listeners:
                    listener.flow(value, index, grad, part)
        return parts

    return announcing


def _forgetting(step: Step, gradients: dict[Any, Array], unseen: set[Any]) -> Step:
    """`step`, after which the gradient is dropped if it is one that nobody could look at."""

    def forgetting(value: Any, grad: Array, wanted: set[Any]) -> Parts:
        parts = step(value, grad, wanted)
        if value in unseen:
            del gradients[value]
        return parts

    return forgetting
