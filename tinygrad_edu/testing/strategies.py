"""Hypothesis strategies that draw float64 Values. Each draws one argument, or a tuple of them.

Hypothesis's own floats favour extremes such as 1e-308, where no slope can be measured. These numbers cover
their range instead, with enough zeros, whole numbers and repeats to meet kinks and ties. They shrink towards
0, 1 and −1.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from hypothesis import assume
from hypothesis import strategies as st

from ..engine import NDArray, Value
from .programs import random_program

__all__ = ["broadcastable_values", "expressions", "labels", "shaped", "values"]

Shape = tuple[int, ...]
REACH = 10  # how far the numbers go where no bound is given
MENU = 100  # how many numbers an array's elements are chosen from
_ROUND = (0, 0, 0, 1, 1, -1, -1, 2, -2, 3, -3, 4, -4, 5, -5, 6, -6, 0.5, -0.5, 0.1, -0.1)
_lengths = st.integers(1, 4)
_shapes = st.sampled_from([0, 1, 1, 2, 2, 2, 3]).flatmap(lambda ndim: st.tuples(*[_lengths] * ndim))


def values(
    shape: int | Sequence[int] | st.SearchStrategy[Shape] | None = None,
    *,
    min_value: float | None = None,
    max_value: float | None = None,
) -> st.SearchStrategy[Value]:
    """A Value of `shape`, which may be a strategy. By default it has up to three axes of length 1 to 4.

    Both bounds are included. Where one is missing, the numbers reach to about ±10.
    """
    low, high = _bounds(min_value, max_value)
    if shape is None or isinstance(shape, st.SearchStrategy):
        return (_shapes if shape is None else shape).flatmap(lambda drawn: _values(_shape(drawn), low, high))
    return _values(_shape(shape), low, high)


def broadcastable_values(
    n: int = 2, *, min_value: float | None = None, max_value: float | None = None
) -> st.SearchStrategy[tuple[Value, ...]]:
    """A tuple of `n` Values whose shapes broadcast together: each may lack leading axes, or have length 1."""
    low, high = _bounds(min_value, max_value)
    if operator.index(n) < 1:
        raise ValueError(f"broadcastable_values needs a count of 1 or more, not {n}.")

    @st.composite
    def several(draw: st.DrawFn) -> tuple[Value, ...]:
        whole, found = draw(_shapes), []
        for _ in range(n):
            missing = min(draw(st.sampled_from([0, 0, 0, 1, 1, 2, 3])), len(whole))
            shape = tuple(draw(st.sampled_from([length, length, 1])) for length in whole[missing:])
            found.append(draw(_values(shape, low, high)))
        return tuple(found)

    return several()


def shaped(
    pattern: str, *, min_value: float | None = None, max_value: float | None = None
) -> st.SearchStrategy[tuple[Value, ...]]:
    """A tuple of Values with related shapes: `"n d, d m, m"` draws an input, a weight and a bias.

    Commas part the Values. A name is a length from 1 to 4, the same wherever it stands; a number is that
    length; nothing, or `()`, is a scalar.
    """
    low, high = _bounds(min_value, max_value)
    shapes = [part.replace("()", "").split() for part in pattern.split(",")]
    axes = [axis for shape in shapes for axis in shape]
    if strange := [axis for axis in axes if not (axis.isidentifier() or axis.isdecimal())]:
        raise ValueError(
            f"{strange[0]!r} in {pattern!r} is neither a name nor a length. "
            'Put spaces between axes and commas between Values, as in "n d, d 3, 3".'
        )

    @st.composite
    def several(draw: st.DrawFn) -> tuple[Value, ...]:
        lengths = {axis: int(axis) if axis.isdecimal() else draw(_lengths) for axis in dict.fromkeys(axes)}
        return tuple(draw(_values(tuple(lengths[axis] for axis in shape), low, high)) for shape in shapes)

    return several()


def labels(scores: str | st.SearchStrategy[Any] = "n c") -> st.SearchStrategy[tuple[Any, ...]]:
    """Scores followed by class labels that fit them: for scores (n, c), n integers from 0 to c − 1.

    `scores` is a strategy, or a pattern for `shaped`. If it draws several Values, as `"n d, d c, c"` does,
    the first has a row for each label, and the last has a column for each class.
    """
    if isinstance(scores, str):
        scores = shaped(scores)
    if not isinstance(scores, st.SearchStrategy):
        raise TypeError(
            f'labels takes what draws the scores, as in labels(shaped("n 3")), not {scores!r:.60}.'
        )

    @st.composite
    def labelled(draw: st.DrawFn) -> tuple[Any, ...]:
        drawn = draw(scores)
        parts = drawn if type(drawn) is tuple else (drawn,)
        assume(np.ndim(parts[-1]))
        rows, label = np.shape(parts[0])[:-1], st.integers(0, np.shape(parts[-1])[-1] - 1)
        return *parts, np.array([draw(label) for _ in range(math.prod(rows))], np.int64).reshape(rows)

    return labelled()


def expressions() -> st.SearchStrategy[tuple[Any, ...]]:
    """A random program and its inputs, as `(program, *inputs)`. Printing the program shows its Python source.

    It shares subexpressions, broadcasts, indexes, reduces and multiplies matrices, on arrays that may be
    empty or have no axes. It is defined for any finite inputs of those shapes.
    """
    return st.randoms(use_true_random=False).map(random_program)


def _shape(shape: Any) -> Shape:
    try:
        return tuple(np.broadcast_shapes(shape))
    except (TypeError, ValueError):
        raise ValueError(
            f"A shape is a tuple of lengths, such as (2, 3), not {shape!r}. "
            'For named lengths use shaped("n d"); give bounds by keyword.'
        ) from None


def _bounds(low: float | None, high: float | None) -> tuple[float, float]:
    low, high = (None if low == -math.inf else low), (None if high == math.inf else high)
    if low is None:
        low = -REACH if high is None else REACH * min(high, -1)
    if high is None:
        high = REACH * max(low, 1)
    if not -math.inf < low <= high < math.inf:
        raise ValueError(f"No finite number lies between min_value={low} and max_value={high}.")
    return float(low), float(high)


@st.composite
def _values(draw: st.DrawFn, shape: Shape, low: float, high: float) -> Value:
    variant, size = draw(st.integers(0, 99)), math.prod(shape)
    if size <= 64:
        choices = [draw(st.integers(0, MENU - 1)) for _ in range(size)]
        return Value(_menu(low, high, variant)[choices].reshape(shape))
    # Hypothesis cannot draw so many one by one.
    return Value(_spread(low, high, np.random.default_rng(variant), size).reshape(shape))


@lru_cache(1024)
def _menu(low: float, high: float, variant: int) -> NDArray:
    """Numbers to choose from, simplest first. Neighbouring variants have similar numbers in each place."""
    simple = [x for x in (*_ROUND, *sorted((low, high), key=abs)) if low <= x <= high]
    others = _spread(low, high, np.random.default_rng(variant), MENU - len(simple))
    digits = np.floor(np.log10(np.minimum(abs(others), high - low) + 1e-300))
    short = np.clip([round(x, 3 - int(n)) for x, n in zip(others.tolist(), digits)], low, high)
    return np.array([*simple, *sorted(short, key=lambda x: (x < 0, -abs(x)))])


def _spread(low: float, high: float, rng: np.random.Generator, size: int) -> NDArray:
    """Numbers from the whole range, from the part where activations bend, and of every magnitude."""
    core = (max(low, -3), min(high, 3)) if low < 3 and high > -3 else (low, high)
    largest = max(abs(low), abs(high))
    smallest = min(abs(low), abs(high)) if low > 0 or high < 0 else 1e-4 * min(largest, REACH)
    signs = np.where(rng.random(size) < 0.5, np.sign(low) or 1, np.sign(high) or -1)
    share = rng.random(size)
    kinds = [
        low * (1 - share) + high * share,
        core[0] * (1 - share) + core[1] * share,
        signs * smallest ** (1 - share) * largest**share,
    ]
    return np.clip(np.choose(rng.choice(3, size, p=[0.45, 0.35, 0.2]), kinds), low, high)
