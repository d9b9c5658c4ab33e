"""The inputs of an exercise, with the reference's outputs and its true gradients there.

The gradients are measured by finite differences, so the teacher writes no backward pass, and has none to get
wrong. They are measured once, and every student is held against the same numbers.
"""

from __future__ import annotations

import copy
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array
from ...engine.tree import leaves
from ..checks import REFUSALS, marked, plain
from ..conventions import is_plainly_cached, outputs_of, without_cache
from ..differences import Slopes, ladder, rounding
from ..draws import Inputs, Strategy, examples
from ..errors import GradientError
from ..precision import PROBES, three_close
from ..subjects import differentiated, joined, parted
from .trials import Trial

DRAWS = 500
MOST_CASES, FEWEST_CASES = 150, 4
BUDGET = 1500  # input elements in all cases together: each costs about a dozen calls of the reference
LARGEST = 10_000  # input elements in one case
# Easy to follow by hand, of both signs, and never 1, which would hide a dropped upstream gradient.
UPSTREAMS = np.outer([1, -1], [2, 3, 4, 5, 1.5, 2.5, 3.5, 0.5]).ravel()


class Point:
    """The reference as a function from one vector to another, at one trial's inputs."""

    def __init__(self, reference: Callable[..., Any], inputs: Inputs, places: list[int]) -> None:
        self.reference, self.inputs, self.places = reference, inputs, places
        self.variables = [inputs[i] for i in places]
        self.x = joined(self.variables)
        self.results = self.results_at(self.x)

    def inputs_at(self, x: Array) -> Inputs:
        moved = dict(zip(self.places, parted(x, self.variables)))
        return tuple(moved[i] if i in moved else copy.deepcopy(a) for i, a in enumerate(self.inputs))

    def results_at(self, x: Array) -> list[Array]:
        inputs = self.inputs_at(x)
        returned = self.reference(*inputs)
        # The teacher's own solution may serve as the reference. A mask beside the output is a cache too.
        last = returned[-1] if isinstance(returned, tuple) and len(returned) > 1 else None
        if is_plainly_cached(returned, inputs) or getattr(last, "dtype", None) == np.bool_:
            returned = without_cache(returned, len(returned) - 1)[0]
        return outputs_of(returned)

    def rise(self, step: Array) -> Array:
        """f(x + step) − f(x), or NaN outside the domain."""
        out = joined(self.results)
        try:
            return joined(self.results_at(self.x + step)) - out
        except Exception:
            return np.full(out.size, np.nan)

    def moved(self, x: Array) -> Point:
        return Point(self.reference, self.inputs_at(x), self.places)

    def units(self) -> Iterator[Array]:
        """The directions in which one element moves alone."""
        return (np.eye(1, self.x.size, i)[0] for i in range(self.x.size))


class Case(NamedTuple):
    """One trial with its right answers. At a kink, a jump or an edge there are no `gradients`."""

    point: Point
    trial: Trial
    gradients: list[Array] | None
    errors: list[Array]  # how far each measured gradient may be off
    kinked: bool  # no one gradient is right, but it must be finite


class AnswerKey:
    """`cases`, simplest first. `trials` are theirs, followed by triples that show an answer's precision."""

    def __init__(self, reference: Callable[..., Any], strategies: tuple[Strategy, ...]) -> None:
        rng = np.random.default_rng(0)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            points = _points(reference, examples(strategies, DRAWS, seed=0))
            cases = [_measured(point, rng) for point in _chosen(points)]
            # Large arrays meet a kink nearly always, so each such case gets a twin that stands beside it.
            twins = [_beside(case.point, points, rng) for case in cases if case.gradients is None]
            cases += [_measured(twin, rng) for twin in twins if twin]
        self.cases = sorted(cases, key=lambda case: _complexity(case.point))
        smooth = [case for case in self.cases if case.gradients is not None]
        if not smooth:
            raise ValueError(
                "The reference is not smooth at any drawn input, so it has no gradient to compare."
            )
        probes = [trial for case in smooth[-PROBES:] for trial in _close_to(case)]
        self.trials = [case.trial for case in self.cases] + probes


def _points(reference: Callable[..., Any], drawn: list[Inputs]) -> list[Point]:
    """The drawn inputs at which the reference is defined."""
    points, refusal = [], "is NaN or infinite"
    for inputs in map(marked, drawn):
        places = [i for i, x in enumerate(inputs) if differentiated(x)]
        if not places or sum(map(differentiated, leaves(inputs))) > len(places):
            raise ValueError("The strategies must draw arrays of floats, each as an argument of its own.")
        if (size := sum(inputs[i].size for i in places)) > LARGEST:
            raise ValueError(
                f"An input of {size:,} elements is too large to measure: draw up to {LARGEST:,}."
            )
        arrays = [x.astype(np.float64) if i in places else x for i, x in enumerate(plain(inputs))]
        try:
            point = Point(reference, tuple(arrays), places)
        except REFUSALS as error:
            refusal = f"raises {error!r}"
            continue
        except Exception as error:
            error.add_note(str(GradientError("The reference failed on these inputs:", inputs)))
            raise
        if any(out.dtype in (np.float32, np.float16) for out in point.results):
            raise ValueError("The reference must compute in float64, or its gradient cannot be measured.")
        if np.isfinite(joined(point.results)).all():
            if point.rise(0).any():
                raise ValueError("The reference is random. Draw its mask or its noise as one more input.")
            points.append(point)
    if len(points) <= len(drawn) / 20:
        raise ValueError(
            f"The reference {refusal} for nearly every drawn input. "
            "Draw inputs from its domain, as in strategies.values(min_value=0.1)."
        )
    return points


def _complexity(point: Point) -> tuple[int, int]:
    """Fewer numbers are simpler, and then shorter ones."""
    return point.x.size + sum(x.size for x in point.results), len(str(point.x[:50].tolist()))


def _chosen(points: list[Point]) -> list[Point]:
    """Half the budget goes to the simplest of each shape, for plain feedback, and half to a fair sample."""
    simplest, count = [], Counter[tuple[Any, ...]]()
    for point in sorted(points, key=_complexity):
        shapes = tuple(x.shape for x in point.variables)
        count[shapes] += 1
        if count[shapes] <= 8:
            simplest.append(point)
    chosen = _within_half(simplest)
    # Hypothesis begins with zeros, so the fair sample comes from the end. A few inputs serve several times.
    others = [point for point in reversed(points) if point not in chosen]
    return chosen + _within_half(others or chosen * FEWEST_CASES)


def _within_half(points: list[Point]) -> list[Point]:
    affordable = np.searchsorted(np.cumsum([point.x.size for point in points]), BUDGET / 2)
    return points[: np.clip(affordable, FEWEST_CASES // 2, MOST_CASES // 2)]


def _beside(point: Point, drawn: list[Point], rng: np.random.Generator) -> Point | None:
    """A point close by, where ties are broken. Each argument stays within the range that was drawn for it."""
    moved = []
    for i, x in enumerate(point.variables):
        seen = joined([other.variables[i] for other in drawn if i < len(other.variables)])
        shift = rng.uniform(-0.01, 0.01, x.shape) * np.where(x == 0, min(1, np.ptp(seen)), x)
        inside = (seen.min() <= x + shift) & (x + shift <= seen.max())
        moved.append(np.where(inside, x + shift, x - shift))
    try:
        twin = point.moved(joined(moved))
    except Exception:
        return None
    return twin if np.isfinite(joined(twin.results)).all() else None


def _measured(point: Point, rng: np.random.Generator) -> Case:
    size = sum(out.size for out in point.results)
    upstream = rng.choice(UPSTREAMS, size, replace=size > UPSTREAMS.size)
    trial = Trial(point.inputs, parted(upstream, point.results), point.places)
    found = [_slope(point, upstream, unit) for unit in point.units()]
    slopes, errors, kinks = np.reshape(found, (-1, 3)).T
    rough = ~_sharp(abs(slopes).max(initial=0, where=np.isfinite(slopes)), errors)
    if rough.any() or _hides_a_kink(point, upstream, rng):
        return Case(point, trial, None, [], kinked=bool(kinks[rough].all()))
    slopes = np.where(abs(slopes) <= errors, 0, slopes)  # which reads better than 3e-14
    return Case(point, trial, parted(slopes, point.variables), parted(errors, point.variables), kinked=False)


def _sharp(slope: Array, error: Array) -> Array:
    return error <= 1e-7 * abs(slope) + 1e-9


def _slope(point: Point, upstream: Array, direction: Array) -> tuple[float, float, bool]:
    """The slope of upstream · f along `direction`, its error, and whether there is a kink."""
    size = float(abs(point.x @ direction)) or 1.0
    large, small = max(size, 1.0), min(size, 1.0)
    noise = 2 * rounding(upstream, joined(point.results))
    # The five steps that one measurement takes are mostly enough.
    for steps in (ladder(1e-3 * large, 1e-5 * large), ladder(1e-2 * large, 1e-9 * small)):
        terms = upstream * np.array([[point.rise(side * h * direction) for h in steps] for side in (1, -1)])
        slopes = Slopes(steps, terms.sum(-1), abs(terms).max(-1, initial=0), noise)
        best = slopes.error.argmin()
        if _sharp(slopes.slope[best], slopes.error[best]):
            return slopes.slope[best], slopes.error[best], False
    return slopes.slope[best], slopes.error[best], bool(slopes.kink())


def _hides_a_kink(point: Point, upstream: Array, rng: np.random.Generator) -> bool:
    """At 0, a·relu(x) − b·relu(−x) is smooth if a = b, yet a right answer gives 0. Other a, b show it."""
    if point.x.all():
        return False
    try:
        other = point.moved(point.x * rng.uniform(0.99, 1, point.x.size))
    except Exception:
        return False
    return _slope(other, upstream, rng.uniform(0.5, 1, point.x.size) * (point.x == 0))[2]


def _close_to(case: Case) -> Iterator[Trial]:
    point, upstream = case.point, case.trial.upstream
    for close in three_close(joined([point.x, *upstream])):
        yield Trial(point.inputs_at(close), parted(close[point.x.size :], upstream), point.places)
