"""Gradient checks as properties: Hypothesis draws the inputs, and shrinks those that fail."""

from __future__ import annotations

import inspect
import os
import warnings
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import hypothesis
import numpy as np
from hypothesis import configuration
from hypothesis import strategies as st

from ..engine.tree import leaves
from .checks import (
    NOTHING_TO_COMPARE,
    BackwardFailed,
    check_point,
    crash,
    marked,
    plain,
    report,
    require_sense,
    started,
)
from .errors import GradientError
from .sandbox import sandboxed
from .subjects import Handwritten

Strategy = st.SearchStrategy[Any]
SHRINK_ATTEMPTS = 400
# With these a function says that an input is outside its domain: 1 / 0, a singular matrix, a missing axis.
REFUSALS = (ArithmeticError, np.linalg.LinAlgError, np.exceptions.AxisError)


def check_gradients(
    fn: Callable[..., Any], *strategies: Strategy, order: int = 1, max_examples: int = 100, seed: int = 0
) -> None:
    """Run `gradcheck` on `max_examples` inputs, and raise `GradientError` for the simplest that fails.

    Each strategy draws one argument of `fn`, or a tuple of them. An example where nothing can be compared,
    at a kink or outside the domain, is discarded. If nearly all are, the check fails.
    """
    require_sense(fn, order)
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
    """
    require_sense(forward, 1)
    require_sense(backward, 1)

    def check(inputs: tuple[Any, ...], seed: int) -> bool:
        with sandboxed(seed, forward, backward) as sandbox:
            inputs = marked(inputs, sandbox)
            _require_arguments(backward, len(inputs))
            subject = Handwritten(forward, backward, inputs, sandbox)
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


def _require_arguments(backward: Callable[..., Any], count: int) -> None:
    try:
        inspect.signature(backward).bind(*range(1 + count))
    except ValueError:  # a built-in function that does not say
        pass
    except TypeError:
        raise GradientError(
            f"backward must take the upstream gradient and then forward's {count} input(s).",
            hint="Write it as backward(grad, x), or backward(grad, x, w, b). It gets no cache.",
        ) from None


class _ShrunkEnough(BaseException):
    """Stops Hypothesis, which would take an `Exception` for one more failure."""


def _for_all(
    check: Callable[[tuple[Any, ...], int], bool], strategies: tuple[Any, ...], examples: int, seed: int
) -> None:
    """Run `check(inputs, seed)`, which raises, or says whether it could confirm anything."""
    if uncalled := next(filter(inspect.isfunction, strategies), None):
        raise TypeError(f"Call {uncalled.__name__}, with its brackets, to get a strategy.")
    if not strategies or not all(isinstance(strategy, st.SearchStrategy) for strategy in strategies):
        raise TypeError(
            "Expected one or more strategies, such as strategies.values((3,)), to draw the inputs. "
            "To check at inputs of your own, use gradcheck."
        )
    outcomes: list[bool] = []
    failure: Exception | None = None
    refusal: Exception | None = None
    attempts = 0

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=examples,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(st.tuples(*strategies))
    def holds(drawn: tuple[Any, ...]) -> None:
        nonlocal failure, refusal, attempts
        attempts += failure is not None
        if attempts > SHRINK_ATTEMPTS:
            raise _ShrunkEnough
        inputs = tuple(x for part in drawn for x in (part if type(part) is tuple else (part,)))
        try:
            outcomes.append(check(inputs, _seed_for(inputs, seed)))
        except REFUSALS as error:
            outcomes.append(False)
            refusal = error
        except Exception as error:
            hypothesis.assume(failure is None or type(error) is type(failure))
            failure = error
            if isinstance(error, GradientError):
                error.inputs = error.inputs or plain(inputs)
            else:
                error.add_note(str(GradientError("It was raised for these inputs:", inputs)))
            raise AssertionError from None  # keeps Hypothesis's own notes off the error
        hypothesis.assume(outcomes[-1])

    # Drawn shapes and numbers are bound to set off warnings, about broadcasting or overflow.
    with _no_files(), warnings.catch_warnings(action="ignore"), suppress(hypothesis.errors.Unsatisfiable):
        try:
            holds()
        except (Exception, _ShrunkEnough):
            if failure is None:
                raise
    if failure:
        raise failure
    if sum(outcomes) <= len(outcomes) / 20:
        raise GradientError(
            f"Nearly every example had to be discarded ({outcomes.count(False)} of {len(outcomes)}), because "
            + (f"the function raised {refusal!r}." if refusal else f"{NOTHING_TO_COMPARE} there."),
            hint="Draw inputs from its domain, as in strategies.values(min_value=0.1).",
        ) from refusal


def _seed_for(inputs: tuple[Any, ...], seed: int) -> int:
    """A seed that differs between examples, and is the same whenever one is tried again."""
    numbers = [x.tobytes() for x in leaves(plain(inputs)) if isinstance(x, np.ndarray)]
    return zlib.crc32(b"".join([str(seed).encode(), *numbers]))


@contextmanager
def _no_files() -> Iterator[None]:
    """Hypothesis keeps caches in `.hypothesis/`, and does without them where it cannot write."""
    home = configuration.storage_directory(intent_to_write=False)
    configuration.set_hypothesis_home_dir(os.devnull)
    try:
        yield
    finally:
        configuration.set_hypothesis_home_dir(getattr(home, "path", home))  # type: ignore[arg-type]
