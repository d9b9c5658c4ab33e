"""Holding the outcomes of one pass against the answer key."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...engine import Array
from ..differences import SAFETY, TOLERANCE
from ..precision import in_float32
from ..subjects import joined
from .answer_key import AnswerKey, Case
from .trials import Outcome


class Slack(NamedTuple):
    """How far an element may be off: a share of itself, plus a share of the size of the numbers around it."""

    own: float
    around: float


# The first slack must hold on all but so many of the inputs, and the second on those too. That leaves room
# for a guard such as log(p + 1e-12) in float64, and for terms that cancel in float32.
DOUBLE = Slack(TOLERANCE, 2e-7), 1 / 30, Slack(1e-4, 2e-7)
SINGLE = Slack(TOLERANCE, 2e-5), 1 / 4, Slack(1e-4, 3e-3)


class Miss(NamedTuple):
    """A case that an answer gets wrong: array number `which`, at the elements `wrong`, if it came so far."""

    case: Case
    outcome: Outcome
    which: int = 0
    wrong: Array | None = None


def expected_of(case: Case, part: str) -> list[Array] | None:
    """The right arrays, if there are any."""
    return case.point.results if part == "forward" else case.gradients


def misses(key: AnswerKey, part: str, outcomes: Sequence[Outcome]) -> list[Miss]:
    """The cases that the answer gets wrong, simplest first."""
    pairs = [pair for pair in zip(key.cases, outcomes) if _counts(*pair, part, key)]
    typical = _typical(key, part)

    def beyond(slack: Slack) -> list[Miss]:
        return [miss for case, outcome in pairs if (miss := _miss(case, outcome, part, slack, typical))]

    mostly, few, always = SINGLE if _is_single(outcomes, len(key.cases)) else DOUBLE
    slight = beyond(mostly)
    return slight if not slight or len(slight) > few * len(pairs) else beyond(always)


def _counts(case: Case, outcome: Outcome, part: str, key: AnswerKey) -> bool:
    if part == "backward" and case.gradients is None and not case.kinked:
        return False
    # NumPy turns an array without axes into a scalar, on which a right `dx[x < 0] = 0` fails.
    excused = "TypeError" in outcome.fault and _has_a_scalar(case)
    return not excused or all(map(_has_a_scalar, key.cases))


def _has_a_scalar(case: Case) -> bool:
    return not all(x.ndim for x in case.point.variables)


def _is_single(outcomes: Sequence[Outcome], cases: int) -> bool:
    probes = [joined(outcome.arrays) for outcome in outcomes[cases:]]
    declared = any(x.dtype == np.float32 for outcome in outcomes for x in outcome.arrays)
    return declared or in_float32([probes[i : i + 3] for i in range(0, len(probes), 3)])


def _typical(key: AnswerKey, part: str) -> dict[int, float]:
    """The usual size of each result. A tiny one is what is left of terms of that size, rounding and all."""
    sizes: dict[int, list[float]] = {}
    for case in key.cases:
        for which, x in enumerate(expected_of(case, part) or ()):
            sizes.setdefault(which, []).append(_size(x))
    # Zeros are drawn often, and say nothing of the size.
    floors = {which: 1e-6 * np.quantile(found, 0.9) for which, found in sizes.items()}
    return {which: float(np.median([x for x in sizes[which] if x >= floors[which]])) for which in sizes}


def _size(x: Array) -> float:
    return float(np.abs(x, dtype=float).max(initial=0))


def _miss(case: Case, outcome: Outcome, part: str, slack: Slack, typical: dict[int, float]) -> Miss | None:
    like = case.point.results if part == "forward" else case.point.variables
    if outcome.fault or len(outcome.arrays) != len(like):
        return Miss(case, outcome)
    expected = expected_of(case, part)
    for which, actual in enumerate(outcome.arrays):
        if actual.shape != like[which].shape:
            return Miss(case, outcome, which)
        if expected is None:
            wrong = ~np.isfinite(actual)
        else:
            right = expected[which].astype(float)
            allowed = slack.own * abs(right) + slack.around * (_size(right) + typical[which])
            if part == "backward":
                allowed += SAFETY * case.errors[which] + min(slack.around, 2e-5) / 10 * _unseen(case, which)
            wrong = ~(abs(actual - right) <= allowed)
        if wrong.any():
            return Miss(case, outcome, which, wrong)
    return None


def _unseen(case: Case, which: int) -> Array:
    """A slope computed from the output, as 1 − tanh² is, has the output's rounding, however small it is."""
    weighted = joined(case.trial.upstream) * joined(case.point.results)
    return _size(weighted) / np.maximum(abs(case.point.variables[which]), 1)
