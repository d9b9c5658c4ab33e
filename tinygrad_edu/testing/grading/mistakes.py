"""Guessing the mistake from the numbers. A guess is tried on several misses, not on one."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ...engine import Array
from ..conventions import Shape, shape_hint
from ..subjects import joined, parted
from .answer_key import Point
from .marking import Miss, expected_of

SMALL = 200  # a guess that needs new measurements is tried on inputs of up to so many elements
TRANSPOSE = "Look for a missing transpose, or factors in the wrong order."


class Wrong(NamedTuple):
    """One wrong array, beside the right one."""

    miss: Miss
    actual: Array
    expected: Array


def likely_mistake(found: Sequence[Miss], part: str, names: Sequence[str]) -> str:
    """What the misses suggest about the first of them, if anything. `names` are those of the inputs."""
    first = found[0]
    if first.outcome.fault:
        misfit = f"The shapes do not fit. {TRANSPOSE}" if _is_product(first.outcome.fault) else ""
        return first.outcome.hint or misfit
    if first.wrong is None:
        return _about_the_shape(found) if part == "backward" else ""
    if expected_of(first.case, part) is None:
        return (
            "The function has a kink here. Any slope between those on either side will do. Look for a 0 / 0."
        )
    if not np.isfinite(first.outcome.arrays[first.which]).all():
        return "Look for a division by zero, an exp that overflows, or a sum that starts from np.empty."
    wrongs = [
        Wrong(miss, miss.outcome.arrays[miss.which].astype(float), expected[miss.which].astype(float))
        for miss in found
        if miss.which == first.which and miss.wrong is not None and (expected := expected_of(miss.case, part))
    ]
    with np.errstate(all="ignore"):
        guesses = _about_numbers(wrongs) if part == "forward" else _about_gradients(wrongs, names)
        other_shapes = any(_is_product(miss.outcome.fault) for miss in found)
        return next(guesses, TRANSPOSE * other_shapes)


def _is_product(fault: str) -> bool:
    return "ValueError" in fault and ("matmul" in fault or "not aligned" in fault)


def _shapes(arrays: Sequence[Array]) -> list[Shape]:
    return [x.shape for x in arrays]


def _about_the_shape(found: Sequence[Miss]) -> str:
    which, answered = found[0].which, [miss for miss in found if miss.outcome.arrays]
    pairs = [(_shapes(miss.outcome.arrays), _shapes(miss.case.point.variables)) for miss in answered]
    if all(sorted(actual) == sorted(expected) for actual, expected in pairs):
        return "The gradients seem to come in the wrong order. Return them in the order of the inputs."
    misfits = [(got[which], right[which]) for got, right in pairs if got[which] != right[which]]
    # Where all lengths are 1, shapes say little.
    telling = max(misfits, key=lambda pair: (np.prod(pair[0]) != np.prod(pair[1]), len(set(pair[0]))))
    return shape_hint(*telling)


def _same(a: Array, b: Array, share: float = 1e-3) -> bool:
    return np.shape(a) == np.shape(b) and np.allclose(a, b, share, share / 10 * np.max(abs(b), initial=0))


def _holds(wrongs: list[Wrong], test: Callable[[Wrong], bool]) -> bool:
    """Tried on the simplest misses and on the largest, where a coincidence is unlikely."""
    return bool(wrongs) and all(map(test, wrongs[:3] + wrongs[3:][-4:]))


def _factor(wrong: Wrong) -> Array:
    return np.vdot(wrong.actual, wrong.expected) / np.vdot(wrong.expected, wrong.expected)


def _about_numbers(wrongs: list[Wrong]) -> Iterator[str]:
    factor = _factor(wrongs[0])
    if _holds(wrongs, lambda w: not w.actual.any()):
        yield "It is all zeros."
    if _holds(wrongs, lambda w: _same(w.actual, -w.expected)):
        yield "The sign is wrong."
    if _holds(wrongs, lambda w: _same(w.actual, w.expected.T)):
        yield "It is the transpose of what it should be. " + TRANSPOSE
    times = f"It is {factor:.5g} times what it should be"
    # By the differences, since any two arrays that are nearly equal are nearly in proportion.
    if np.mean([_same(w.actual - w.expected, (factor - 1) * w.expected, 0.01) for w in wrongs]) > 0.8:
        yield f"{times}: a constant factor."
    if _holds(wrongs, lambda w: _same(w.actual, _factor(w) * w.expected)):
        if _holds(wrongs, lambda w: _is_a_length(1 / _factor(w), w)):
            yield f"{times}: divided by a length. Is there a mean in place of a sum?"
        if _holds(wrongs, lambda w: _is_a_length(_factor(w), w)):
            yield f"{times}: a factor of one of the lengths. Is the division of a mean missing?"


def _is_a_length(number: float, wrong: Wrong) -> bool:
    point = wrong.miss.case.point
    lengths = {n for x in (*point.variables, *point.results) for n in (*x.shape, x.size) if n > 1}
    return any(_same(number, n) for n in lengths)


def _about_gradients(wrongs: list[Wrong], names: Sequence[str]) -> Iterator[str]:
    yield from _about_numbers(wrongs)
    point, which = wrongs[0].miss.case.point, wrongs[0].miss.which
    for other, place in enumerate(point.places):
        if other != which and _holds(wrongs, lambda w: _same(w.actual, _gradients(w)[other])):  # noqa: B023
            yield f"It is the gradient of {names[place]}. Return the gradients in the order of the inputs."
    small = [w for w in wrongs if w.miss.case.point.x.size <= SMALL]
    if _holds(small, lambda w: _same(w.actual, _jacobian(w.miss.case.point, which).sum(-1))):
        yield "The upstream gradient is dropped: this is the answer for grad = 1. Multiply by grad."
    for other, place in enumerate(point.places):
        if _holds(small, lambda w: _is_for_a_transposed(other, w)):  # noqa: B023
            yield f"A transpose is missing: this is the answer for the transpose of {names[place]}."
    # Most terms are zero, so a zero shows nothing.
    nonzero = [w for w in small if (abs(w.actual) > 1e-3 * abs(w.expected))[w.miss.wrong].all()]
    if _holds(nonzero, _is_one_term):
        if _holds(small, _has_repeats):
            yield "Repeats overwrite each other: dx[i] = g and dx[i] += g keep only the last. Use np.add.at."
        yield "A sum is missing: an element is used several times, and gets the gradient of only one use."
    for where, inside in {"is 0": np.equal, "is negative": np.less, "is positive": np.greater}.items():
        only_there = _holds(wrongs, lambda w: inside(_variable(w)[w.miss.wrong], 0).all())  # noqa: B023
        if only_there and not all(inside(_variable(w), 0).all() for w in wrongs):
            yield f"It is wrong only where {names[point.places[which]]} {where}."


def _gradients(wrong: Wrong) -> list[Array]:
    return wrong.miss.case.gradients or []


def _variable(wrong: Wrong) -> Array:
    return wrong.miss.case.point.variables[wrong.miss.which]


def _jacobian(point: Point, which: int) -> Array:
    """∂out[j]/∂input[i], roughly, in the shape of input number `which` with one more axis for j."""
    units, shape = list(point.units()), point.variables[which].shape
    places = parted(np.arange(point.x.size), point.variables)[which].ravel()
    steps = [1e-6 * max(abs(point.x[i]), 0.01) for i in places]
    rows = [(point.rise(h * units[i]) - point.rise(-h * units[i])) / (2 * h) for i, h in zip(places, steps)]
    return np.reshape(rows, (*shape, -1))


def _is_for_a_transposed(other: int, wrong: Wrong) -> bool:
    point, upstream = wrong.miss.case.point, joined(wrong.miss.case.trial.upstream)
    variables = list(point.variables)
    with suppress(Exception):  # it has too few axes, or the reference refuses the new numbers
        variables[other] = variables[other].mT
        if variables[other].shape == point.variables[other].shape:
            return _same(wrong.actual, _jacobian(point.moved(joined(variables)), wrong.miss.which) @ upstream)
    return False


def _is_one_term(wrong: Wrong) -> bool:
    """A gradient is a sum over the outputs. Whether each wrong element holds just one of its terms."""
    case, places = wrong.miss.case, wrong.miss.wrong
    terms = (_jacobian(case.point, wrong.miss.which) * joined(case.trial.upstream))[places]
    actual = wrong.actual[places][:, None]
    return bool(np.isclose(terms, actual, 1e-3, 1e-7 * abs(terms).max()).any(-1).all())


def _has_repeats(wrong: Wrong) -> bool:
    indices = [np.asarray(x) for x in wrong.miss.case.trial.inputs if isinstance(x, np.ndarray | list)]
    return any(x.dtype.kind in "iu" and np.unique(x).size < x.size for x in indices)
