"""Calling a student's functions on the inputs of an exercise, and noting what comes back."""

import copy
import linecache
import traceback
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine import NDArray
from ..conventions import call_backward, gradients_of, outputs_of, without_cache
from ..errors import GradientError

PARTS = ("forward", "backward")
Function = Callable[..., Any]


class Trial(NamedTuple):
    """The arguments of `forward`, and the upstream gradient: one array for each output."""

    inputs: tuple[Any, ...]
    upstream: list[NDArray]
    places: list[int]  # the positions of the inputs that need a gradient


class Outcome(NamedTuple):
    """The arrays that one call returned, or else its fault."""

    arrays: Sequence[NDArray] = ()
    fault: str = ""
    hint: str = ""


def attempt(part: str, forward: Any, backward: Any, trials: Sequence[Trial]) -> list[Outcome]:
    """The outcomes of one pass, trial by trial. `forward` is `None` if the backward pass must do without."""
    function = forward if part == "forward" else backward
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return [_outcome(part, function, forward, trial) for trial in trials]


def _outcome(part: str, function: Function, forward: Function | None, trial: Trial) -> Outcome:
    try:
        if part == "forward":
            return Outcome(outputs_of(_forward(function, trial)[0]))
        return Outcome(_backward(function, forward, trial))
    except GradientError as error:
        return Outcome(fault=error.args[0], hint=error.hint)
    except (Exception, SystemExit) as error:
        return Outcome(fault=f"{part} {describe(error, getattr(function, '__globals__', None))}")


def _forward(forward: Function, trial: Trial) -> tuple[Any, list[Any]]:
    # Each call gets copies, so that code that writes to its arguments does no harm.
    return without_cache(forward(*copy.deepcopy(trial.inputs)), len(trial.upstream))


def _backward(backward: Function, forward: Function | None, trial: Trial) -> list[NDArray]:
    try:  # first, since backward may want its cache, or something that it leaves in a variable
        cache, failure = _forward(forward, trial)[1] if forward else [], None
    except (Exception, SystemExit) as error:
        cache, failure = [], error
    inputs, upstream = copy.deepcopy((trial.inputs, trial.upstream))
    grad = upstream[0] if len(upstream) == 1 else tuple(upstream)
    try:
        returned = call_backward(backward, grad, inputs, cache)
    except Exception:
        if failure is None:
            raise
        raise failure from None  # the likelier cause
    return gradients_of(returned, {i: trial.inputs[i].shape for i in trial.places}, len(inputs))


def describe(error: BaseException, namespace: dict[str, Any] | None) -> str:
    """What went wrong, and on which line of the code that has `namespace` for its globals."""
    if isinstance(error, SystemExit):
        text = "called sys.exit()"
    elif isinstance(error, EOFError):
        text = "waited for input(), which nobody is there to type"
    elif isinstance(error, MemoryError):
        text = "ran out of memory"
    else:
        text = f"raised {type(error).__name__}: {error!s:.300}".strip().removesuffix(":")
    own = [(frame, n) for frame, n in traceback.walk_tb(error.__traceback__) if frame.f_globals is namespace]
    if not own:
        return text
    source, number = own[-1][0].f_code.co_filename, own[-1][1]
    cell = f"{source[1:-1]}, " if source.startswith("<cell") else ""
    return f"{text}\nat {cell}line {number}: {linecache.getline(source, number).strip():.200}".rstrip(": ")
