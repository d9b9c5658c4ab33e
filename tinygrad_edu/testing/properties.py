"""Gradient checks as properties: Hypothesis draws the inputs, and shrinks those that fail."""

from __future__ import annotations

import math
import warnings
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import hypothesis
import numpy as np

from ..engine import NDArray
from ..engine.tree import leaves
from .checks import (
    NOTHING_TO_COMPARE,
    REFUSALS,
    BackwardFailed,
    check_point,
    check_sense,
    crash,
    marked,
    plain,
    report,
    started,
)
from .draws import Inputs, Strategy, check_strategies, examples, for_each
from .errors import GradientError
from .handwritten import Handwritten
from .precision import PROBES, in_float32, three_close
from .sandbox import sandboxed
from .subjects import joined

SHRINK_ATTEMPTS = 400


def check_gradients(
    fn: Callable[..., Any], *strategies: Strategy, order: int = 1, max_examples: int = 100, seed: int = 0
) -> None:
    """Run `gradcheck` on `max_examples` inputs, and raise `GradientError` for the simplest that fails.

    Each strategy draws one argument of `fn`, or a tuple of them. An example where nothing can be compared,
    at a kink or outside the domain, is discarded. If nearly all are, the check fails.
    """
    check_sense(fn, order)
    _for_all(lambda inputs, seed: check_point(fn, inputs, order, seed), strategies, max_examples, seed)


def check_backward(
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    *strategies: Strategy,
    max_examples: int = 100,
    seed: int = 0,
) -> None:
    """Check a backward pass that is written by hand in NumPy, as `check_gradients` checks a function.

    `forward(*inputs)` gets float64 arrays and returns an array. `backward(grad, *inputs)` gets ∂L/∂output
    and returns ∂L/∂input in exactly the input's shape: a tuple for several, with `None` for a constant.
    Or `forward` returns `(out, cache)`, for `backward(grad, cache)`. Code that computes in float32 is judged
    at float32's precision.
    """
    check_sense(forward, 1)
    check_sense(backward, 1)
    check_strategies(strategies)
    single = _computes_in_float32(forward, backward, strategies)

    def check(inputs: Inputs, seed: int) -> bool:
        with sandboxed(seed, forward, backward) as sandbox:
            inputs = marked(inputs, sandbox.kept)
            subject = Handwritten(forward, backward, inputs, sandbox, single)
            try:
                comparison = started(subject, inputs, np.random.default_rng(seed))
            except BackwardFailed as failure:
                # NumPy turns an array without axes into a scalar, on which a right `dx[x < 0] = 0` fails.
                if "item assignment" in str(failure.error) and not all(x.ndim for x in subject.variables):
                    return False
                raise crash(failure.error, inputs) from failure.error.__cause__ or failure.error
            for found in comparison.mismatches():
                raise report("The gradient that backward returns is wrong.", subject, found, inputs)
            return bool(comparison.confirmed)

    _for_all(check, strategies, max_examples, seed)


def _computes_in_float32(
    forward: Callable[..., Any], backward: Callable[..., Any], strategies: tuple[Strategy, ...]
) -> bool:
    """Whether either pass does. That shows on some inputs only, so it is settled once for all."""
    outputs, gradients = [], []
    for inputs in examples(strategies, 2 * PROBES, seed=0):
        # An error is left for the check itself to find and to shrink.
        with (
            sandboxed(0, forward, backward) as sandbox,
            suppress(Exception),
            warnings.catch_warnings(action="ignore"),
        ):
            subject = Handwritten(forward, backward, marked(inputs, sandbox.kept), sandbox)
            if any(out.dtype == np.float32 for out in subject.results):
                return True
            x, upstream = joined(subject.variables), np.cos(np.arange(joined(subject.results).size) + 1)
            outputs.append([subject.outputs(close) for close in three_close(x)])
            triple = zip(three_close(x), three_close(upstream))
            gradients.append([subject.gradient(*close)[0] for close in triple])
    return in_float32(outputs) or in_float32(gradients)


class _ShrunkEnough(BaseException):
    """Stops Hypothesis, which would take an `Exception` for one more failure."""


def _for_all(
    check: Callable[[Inputs, int], bool], strategies: tuple[Any, ...], count: int, seed: int
) -> None:
    """Run `check(inputs, seed)`, which raises, or says whether it could confirm anything."""
    check_strategies(strategies)
    outcomes: list[bool] = []
    failure: Exception | None = None
    refusal: Exception | None = None
    attempts, smallest, limit = 0, 0, math.inf

    def holds(inputs: Inputs) -> None:
        nonlocal failure, refusal, attempts, smallest
        if (size := sum(x.size for x in _arrays(inputs))) >= limit:
            return
        attempts += failure is not None
        if attempts > SHRINK_ATTEMPTS:
            raise _ShrunkEnough
        try:
            outcomes.append(check(inputs, _seed_for(inputs, seed)))
        except REFUSALS as error:
            outcomes.append(False)
            refusal = error
        except Exception as error:
            hypothesis.assume(failure is None or type(error) is type(failure))
            failure, smallest = error, size
            if isinstance(error, GradientError):
                error.inputs = error.inputs or plain(inputs)
            else:
                error.add_note(str(GradientError("It was raised for these inputs:", inputs)))
            raise AssertionError from None  # keeps Hypothesis's own notes off the error
        hypothesis.assume(outcomes[-1])

    try:
        for_each(holds, strategies, count, seed)
    except (Exception, _ShrunkEnough):
        if failure is None:
            raise
    if failure:
        # Shrinking can get stuck on a large shape, so look once more, among the smaller inputs alone.
        if smallest > 4:
            attempts, limit = 0, smallest
            with suppress(Exception, _ShrunkEnough):
                for_each(holds, strategies, count, seed + 1)
        raise failure
    if sum(outcomes) <= len(outcomes) / 20:
        raise GradientError(
            f"Nearly every example had to be discarded ({outcomes.count(False)} of {len(outcomes)}), because "
            + (f"the function raised {refusal!r}." if refusal else f"{NOTHING_TO_COMPARE} there."),
            hint="Draw inputs from its domain, as in strategies.values(min_value=0.1).",
        ) from refusal


def _seed_for(inputs: Inputs, seed: int) -> int:
    """A seed that differs between examples, and is the same whenever one is tried again."""
    return zlib.crc32(b"".join([str(seed).encode(), *(x.tobytes() for x in _arrays(inputs))]))


def _arrays(inputs: Inputs) -> list[NDArray]:
    return [x for x in leaves(plain(inputs)) if isinstance(x, np.ndarray)]
