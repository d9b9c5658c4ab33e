"""`gradcheck`: checking a function at one point, and reporting what is wrong."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from hypothesis.strategies import SearchStrategy

from ..engine import Op, Value
from ..engine.tree import leaves, tree_map
from ..nn.roles import check_model
from .blame import culprit, first_to_overflow
from .comparison import Comparison, Mismatch
from .errors import GradientError, likely_mistake
from .sandbox import sandboxed
from .subjects import Derivative, Differentiated, Function, Subject, differentiated, is_float, joined

NOTHING_TO_COMPARE = "the function is NaN, infinite or not smooth"
# With these a function says that an input is outside its domain: 1 / 0, a singular matrix, a missing axis.
REFUSALS = (ArithmeticError, np.linalg.LinAlgError, np.exceptions.AxisError)


def gradcheck(fn: Callable[..., Any], *inputs: Any, order: int = 1) -> bool:
    """Compare the gradients of `fn(*inputs)` with finite differences. Returns True or raises `GradientError`.

    `fn` is a function or a Module, and returns a Value or several. Checked are the Values among `inputs`
    (if there are none, the floats and float arrays), and the parameters that `fn` uses. `order=2` also checks
    the gradients of those gradients. Everything runs in float64, and everything is left as it was.
    """
    check_sense(fn, order)
    if any(isinstance(x, SearchStrategy) for x in inputs):
        raise TypeError("gradcheck takes the inputs themselves. For strategies, use check_gradients.")
    if not check_point(fn, inputs, order, seed=0, or_nearby=True):
        raise GradientError(
            f"Nothing could be checked: {NOTHING_TO_COMPARE} at these inputs and close by.",
            plain(inputs),
            hint="Choose inputs inside its domain.",
        )
    return True


def check_sense(fn: Any, order: int) -> None:
    """Refuse what cannot be meant."""
    if isinstance(fn, type):
        check_model(fn)
    if not callable(fn):
        raise TypeError(
            f"Expected a function or a Module, but got a {type(fn).__name__}. "
            "Pass the function itself and then its inputs, as in gradcheck(f, x)."
        )
    if not isinstance(order, int) or order < 1:
        raise ValueError(f"order must be 1 (gradients), 2 (their gradients too) or more, not {order!r}.")


def check_point(
    fn: Callable[..., Any], inputs: tuple[Any, ...], order: int, seed: int, or_nearby: bool = False
) -> bool:
    """Raise `GradientError` if a gradient is wrong. Otherwise return whether any could be confirmed."""
    with sandboxed(seed, fn, inputs) as sandbox:
        inputs = marked(inputs, sandbox.kept)
        subject: Differentiated = Function(fn, inputs, sandbox)
        rng = np.random.default_rng(seed)
        try:
            for level in range(1, order + 1):
                comparison = started(subject, inputs, rng)
                confirmed = _judged(subject, comparison, inputs, level)
                for side in (1, -1) if or_nearby else ():  # on a kink, check the slopes beside it
                    if not confirmed and (nearby := comparison.nudged(side)):
                        confirmed = _judged(subject, nearby, inputs, level)
                if not confirmed:
                    return False
                if level < order:
                    subject = Derivative(subject, comparison.upstreams[0])
        except BackwardFailed as failure:
            if level > 1:  # the engine's own error says that a derivative only works on arrays
                raise failure.error from None
            op, _ = culprit(subject, joined(subject.variables), 1)
            raise crash(failure.error, inputs, op) from failure.error
    return True


def marked(inputs: tuple[Any, ...], in_reach: Iterable[Value] = ()) -> tuple[Any, ...]:
    """`inputs` with a differentiated Value for each argument that is to be checked."""
    if any(map(differentiated, leaves(inputs))):
        return inputs
    arrays = tuple(np.array(x) if isinstance(x, list) and _only_numbers(x) else x for x in inputs)
    # Integers are labels, indices and axes, unless there is nothing else that could be meant.
    floats = any(map(is_float, leaves(arrays))) or any(map(differentiated, in_reach))

    def mark(x: Any) -> Any:
        whole = isinstance(x, int | np.ndarray | np.generic) and np.asarray(x).dtype.kind in "iu"
        return Value(x) if not isinstance(x, Value) and (is_float(x) if floats else whole) else x

    return tree_map(mark, arrays)  # type: ignore[no-any-return]


def _only_numbers(nested: list[Any]) -> bool:
    return all(isinstance(x, int | float) for x in leaves(nested))


def plain(inputs: tuple[Any, ...]) -> tuple[Any, ...]:
    """`inputs` with arrays in place of Values."""
    return tree_map(lambda x: x.numpy() if isinstance(x, Value) else x, inputs)  # type: ignore[no-any-return]


def started(subject: Subject, inputs: tuple[Any, ...], rng: np.random.Generator) -> Comparison:
    """The comparison at the subject's own point, if there can be one."""
    if not subject.variables:
        raise ValueError("There is nothing to differentiate. Pass at least one Value or array of floats.")
    x = joined(subject.variables)
    out = subject.outputs(x)
    try:
        comparison = Comparison(subject, x, rng)
    except Exception as error:  # the forward pass has just worked
        raise BackwardFailed(error) from error
    again = subject.gradient(x, comparison.upstreams[0])[0]
    if not np.array_equal(joined([out, again]), joined([comparison.out, comparison.gradients[0]]), True):
        raise GradientError(
            "The function or its backward pass gives different results for the same inputs.",
            plain(inputs),
            hint="Draw random numbers outside it, or from a generator with a seed, and let it keep no state.",
        )
    return comparison


class BackwardFailed(Exception):
    """The backward pass raised `error`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


def crash(error: Exception, inputs: tuple[Any, ...], op: Op | None = None) -> GradientError:
    """The report of a backward pass that raised `error`."""
    if isinstance(error, GradientError):
        error.inputs, error.op = plain(inputs), op
        return error
    who = f"The derivative of the op {op.name!r}" if op else "The backward pass"
    return GradientError(f"{who} raised {type(error).__name__}: {error}", plain(inputs), op=op)


def report(
    summary: str, subject: Subject, found: Mismatch, inputs: tuple[Any, ...], **more: Any
) -> GradientError:
    """The error for a mismatch."""
    place = int(found.line.places[0])
    which = int(np.searchsorted(np.cumsum([x.size for x in subject.variables]), place, side="right"))
    place -= sum(x.size for x in subject.variables[:which])
    index = tuple(map(int, np.unravel_index(place, subject.variables[which].shape)))
    more.setdefault("hint", likely_mistake(found.expected, found.actual, found.kink))
    return GradientError(
        summary,
        plain(inputs),
        argument=subject.names[which],
        index=index if found.line.places.size == 1 else None,
        expected=found.expected,
        actual=found.actual,
        upstream=subject.nested(found.upstream),
        **more,
    )


def _judged(subject: Differentiated, comparison: Comparison, inputs: tuple[Any, ...], order: int) -> bool:
    """Raise for the first mismatch that is a fault. Otherwise return whether anything was confirmed."""
    for found in comparison.mismatches():
        op, level = culprit(subject, comparison.x, order)
        more: dict[str, Any] = {}
        if op and level == 1:
            summary = f"The derivative of the op {op.name!r} is wrong."
        elif op:
            summary = f"The derivative of the op {op.name!r} is right, but wrong when differentiated again."
            more["hint"] = "Write it in operators and NumPy functions, without .data, .numpy() or detach()."
        elif found.isolated:
            continue  # kinks that cancel, as in relu(x) - relu(-x) at 0: each op keeps to its convention
        elif not np.isfinite(found.actual) and (
            op := first_to_overflow(subject, comparison.x, found.upstream)
        ):
            summary = f"The gradient turns {found.actual} in the derivative of the op {op.name!r}."
            more["hint"] = (
                "The function as a whole has finite slopes here, but that op overflows or is at the edge of "
                "its domain. Rewrite the formula so that it is not."
            )
        else:
            summary = "The gradient is wrong, although no op's derivative is: part of it never arrives."
            more["hint"] = (
                "Look for detach(), no_grad(), .data, .item(), .numpy() or a new Value(...) on the way from "
                "this argument to the result. If that is on purpose, pass what is held fixed as a constant."
            )
        summary = summary if order == 1 else f"At order {order}: {summary}"
        if not np.array_equal(comparison.x, joined(subject.variables), equal_nan=True):
            summary += " This shows right beside these inputs, where the function is smooth."
        raise report(summary, subject, found, inputs, order=order, op=op, **more)
    return bool(comparison.confirmed or comparison.x.size == subject.held.size)
