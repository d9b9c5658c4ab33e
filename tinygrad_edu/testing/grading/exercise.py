"""`Exercise`: a function whose forward and backward pass a student is to write."""

import inspect
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from ...engine import NDArray, trial_run
from ..draws import Strategy, check_strategies
from ..errors import GradientError, shown
from .answer_key import AnswerKey
from .marking import Miss, expected_of, misses
from .mistakes import likely_mistake
from .trials import Outcome, attempt


class WrongAnswer(GradientError):
    """What a student is told about a pass: whole arrays, under the names that the exercise gives them."""

    table: Sequence[tuple[str, str]] = ()

    def rows(self) -> list[tuple[str, str]]:
        return list(self.table)


class Exercise:
    """A function whose two passes a student writes, as `NAME_forward` and `NAME_backward`.

        affine = Exercise("affine", lambda x, w, b: x @ w + b, strategies.shaped("n d, d m, m"), points=2)

    `reference` is the right forward pass, in NumPy, and the strategies draw its arguments. A forward pass
    that agrees with it earns half the `points`, and a backward pass with its true gradient the other half.
    """

    def __init__(
        self, name: str, reference: Callable[..., Any], *strategies: Strategy, points: float = 1
    ) -> None:
        if not isinstance(name, str) or not callable(reference):
            raise TypeError(
                'Give a name, a function and strategies: Exercise("tanh", np.tanh, strategies.values()).'
            )
        if not name.isidentifier():
            raise ValueError(
                f"No function can be called {name}_forward. Use letters, digits and underscores."
            )
        if not isinstance(points, int | float | np.number) or not 0 <= points < math.inf:
            raise ValueError(f"points must be a number, 0 or more, not {points!r}.")
        check_strategies(strategies)
        self.name, self.reference, self.strategies, self.points = name, reference, strategies, points

    def __repr__(self) -> str:
        return f"Exercise({self.name!r}, points={self.points})"

    @cached_property
    def key(self) -> AnswerKey:
        """The inputs, with the right answers. They are worked out on first use."""
        try:
            with trial_run():
                return AnswerKey(self.reference, self.strategies)
        except Exception as error:
            error.add_note(f"The fault is in the exercise {self.name!r} itself, not in an answer.")
            raise

    def check(self, forward: Callable[..., Any], backward: Callable[..., Any] | None = None) -> None:
        """Mark an answer here and now, as `grade` would. Prints that it is right, or raises `GradientError`.

        Without `backward`, the forward pass alone is checked.
        """
        __tracebackhide__ = True  # pytest and Jupyter then show the feedback without this frame
        if not callable(forward) or not (backward is None or callable(backward)):
            raise TypeError(
                f"Pass the functions themselves: check({self.name}_forward, {self.name}_backward)."
            )
        for part in ("forward", "backward") if backward else ("forward",):
            with trial_run():
                outcomes = attempt(part, forward, backward, self.key.trials)
            if feedback := self.mark(part, outcomes):
                raise feedback
        print(f"{self.name}: " + ("both passes are right." if backward else "the forward pass is right."))

    def mark(self, part: str, outcomes: Sequence[Outcome]) -> WrongAnswer | None:
        """The feedback on the outcomes of the "forward" or the "backward" pass, unless they are right."""
        if not (found := misses(self.key, part, outcomes)):
            return None
        miss, trial = found[0], found[0].case.trial
        names = self._names(len(trial.inputs))
        feedback = WrongAnswer(_summary(miss, part, names), trial.inputs)
        with suppress(Exception):  # a guess is a courtesy: no answer is odd enough to stop the marking
            feedback.hint = likely_mistake(found, part, names)
        table = list(zip(names, map(shown, trial.inputs)))
        if part == "backward":
            feedback.upstream = trial.upstream[0] if len(trial.upstream) == 1 else tuple(trial.upstream)
            table += [("grad", shown(x)) for x in trial.upstream]
        if miss.outcome.arrays:
            expected, actual = expected_of(miss.case, part), miss.outcome.arrays[miss.which]
            table.append(("expected", _rounded(expected[miss.which]) if expected else "any finite slope"))
            table.append(("actual", _rounded(actual)))
            feedback.argument = trial.places[miss.which] if part == "backward" else None
            if miss.wrong is not None and expected:
                index = feedback.index = tuple(np.argwhere(miss.wrong)[0].tolist())
                feedback.expected, feedback.actual = float(expected[miss.which][index]), float(actual[index])
                if actual.size > 4:
                    contrast = f"{feedback.expected:.7g} against {feedback.actual:.7g}"
                    table.append(("first at", f"{index}: {contrast}"))
        feedback.table = table
        return feedback

    def _names(self, count: int) -> list[str]:
        """What the reference calls its inputs."""
        with suppress(TypeError, ValueError):  # a built-in function that does not say
            names = list(inspect.signature(self.reference).bind(*range(count)).arguments)
            if len(names) == count:
                return names
        return [f"input {i}" for i in range(count)]


def _summary(miss: Miss, part: str, names: list[str]) -> str:
    point, arrays = miss.case.point, miss.outcome.arrays
    if miss.outcome.fault:
        return miss.outcome.fault
    if part == "backward":
        what, like = f"The gradient of {names[point.places[miss.which]]}", point.variables[miss.which]
    elif len(arrays) != len(point.results):
        return f"forward must return {len(point.results)} output(s), not {len(arrays)}. A cache may follow."
    else:
        what, like = "The output" if len(arrays) == 1 else f"Output {miss.which}", point.results[miss.which]
    if miss.wrong is None:
        return f"{what} should have shape {like.shape}, but has shape {arrays[miss.which].shape}."
    return f"{what} is wrong."


def _rounded(x: NDArray) -> str:
    """Seven digits: beyond them, a measured gradient shows only its rounding."""
    digits: Any = {"float_kind": lambda number: f"{number + 0:.7g}"}
    text = np.array2string(x, separator=", ", threshold=40, edgeitems=2, formatter=digits)
    return text + f"  shape {x.shape}" * bool(x.ndim)
