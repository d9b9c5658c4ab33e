"""Having Hypothesis draw inputs: the same ones on every run, and without writing a file."""

from __future__ import annotations

import inspect
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest import mock

import hypothesis
from hypothesis import configuration
from hypothesis import strategies as st
from hypothesis.internal.conjecture import data

Strategy = st.SearchStrategy[Any]
Inputs = tuple[Any, ...]


def check_strategies(strategies: tuple[Any, ...]) -> None:
    """Refuse anything but one or more strategies."""
    if uncalled := next(filter(inspect.isfunction, strategies), None):
        raise TypeError(f"Call {uncalled.__name__}, with its brackets, to get a strategy.")
    if not strategies or not all(isinstance(strategy, st.SearchStrategy) for strategy in strategies):
        raise TypeError(
            "Expected one or more strategies, such as strategies.values((3,)), to draw the inputs. "
            "To check at inputs of your own, use gradcheck."
        )


def for_each(visit: Callable[[Inputs], Any], strategies: tuple[Strategy, ...], count: int, seed: int) -> None:
    """Call `visit` on `count` drawn inputs. Once it raises, go on with simpler and simpler ones."""

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(st.tuples(*strategies))
    def holds(drawn: Inputs) -> None:
        visit(tuple(x for part in drawn for x in (part if type(part) is tuple else (part,))))

    # Drawn shapes and numbers are bound to set off warnings, about broadcasting or overflow.
    with _on_its_own(), warnings.catch_warnings(action="ignore"), suppress(hypothesis.errors.Unsatisfiable):
        holds()


def examples(strategies: tuple[Strategy, ...], count: int, seed: int) -> list[Inputs]:
    """Up to `count` drawn inputs."""
    found: list[Inputs] = []
    for_each(found.append, strategies, count, seed)
    return found


@contextmanager
def _on_its_own() -> Iterator[None]:
    """Keep Hypothesis from its surroundings.

    It keeps caches in `.hypothesis/`, and does without them where it cannot write. It also mixes in the
    numbers that it finds in the source of imported modules, and has no setting against that: an unrelated
    import would change the inputs, and with them a mark.
    """
    home = configuration.storage_directory(intent_to_write=False)
    configuration.set_hypothesis_home_dir(os.devnull)
    provider = vars(data)["HypothesisProvider"]
    try:
        with mock.patch.object(provider, "_maybe_draw_constant", lambda *_, **__: None, create=True):
            yield
    finally:
        configuration.set_hypothesis_home_dir(getattr(home, "path", home))  # type: ignore[arg-type]
