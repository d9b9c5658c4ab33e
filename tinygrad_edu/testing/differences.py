"""Measuring a slope by finite differences, and knowing how far the measurement can be trusted.

No single step size serves every function. A long step misses what happens within it, and a short one
drowns in rounding. So the slope is measured on a whole ladder of steps, from the left and from the right.
A step is trusted as far as its neighbours on the ladder, and the two sides, agree with it.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..engine import Array

RATIO = 3.1  # between neighbouring steps; not round, so that a periodic function cannot keep pace
TOLERANCE = 1e-5  # the relative difference between two slopes that counts as none
SAFETY = 8  # how many times its error a measurement must lie from a claim, to contradict it


def ladder(longest: float, shortest: float) -> Array:
    """Steps from `longest` down to about `shortest`."""
    return np.exp(np.arange(math.log(longest), math.log(shortest), -math.log(RATIO)))


def rounding(gradient: Array, data: Array) -> float:
    """How far the weighted output moves if each element of `data` is off in its last digit."""
    effects = abs(gradient * np.spacing(data))
    return float(np.sum(effects, where=np.isfinite(effects), dtype=np.float64))


class Measurement(NamedTuple):
    """A slope that contradicts a claim."""

    slope: float
    error: float
    step: float  # the shortest step for which it is known to hold


class Slopes:
    """The slope of φ at 0, measured at every step h of a ladder.

    Args:
        rises: φ(h) − φ(0) and φ(−h) − φ(0), of shape (2, steps). NaN where φ is not defined.
        largest: φ is a weighted total of outputs; this is the largest term of each rise.
        noise: how much rounding is known to change φ.
    """

    def __init__(self, steps: Array, rises: Array, largest: Array, noise: float) -> None:
        self.drowned = 0 < np.fmax.reduce(largest, axis=None) < 20 * noise  # as sin(x) is at 1e17
        self.quotients = sides = rises / steps * [[1], [-1]]
        for power in (1, 2):  # Richardson extrapolation: cancel the errors that grow as h and as h²
            sides = (RATIO**power * sides[:, 1:] - sides[:, :-1]) / (RATIO**power - 1)
        change = abs(np.diff(sides))
        # Rounding that nobody told us of shows on the short steps, as a change in proportion to 1 / h.
        scatter = np.maximum.accumulate((change * steps[2:-1])[:, ::-1], axis=1)[:, ::-1] / steps[2:-1]

        self.steps, self.sides, largest = steps[3:-1], sides[:, 1:-1], largest[:, 3:-1]
        self.rounding = 2 * (noise + np.spacing(largest)) / self.steps
        self.side_errors = np.maximum(change[:, :-1], scatter[:, 1:]) + self.rounding
        self.slope = self.sides.mean(0)
        # At a kink the sides differ, and at the edge of the domain one is missing: the error is then large.
        error = self.side_errors.max(0) + abs(self.sides[0] - self.sides[1])
        self.error = np.where(np.isfinite(error), error, np.inf)
        self.slack = TOLERANCE * np.maximum(abs(self.slope), largest.min(0) / self.steps)

    def confirm(self, claim: float) -> bool:
        """Whether some step agrees with `claim`, and is sharp or else as sharp as rounding allows."""
        finest = np.fmin.reduce(self.rounding.max(0))
        sharp = self.error <= np.maximum(0.01 * max(abs(claim), 0.01), 100 * finest)
        return bool(np.any(sharp & (abs(self.slope - claim) <= SAFETY * self.error + self.slack)))

    def smooth(self, sharpness: float) -> Measurement | None:
        """The slope, if it leaves no doubt that there is one."""
        (found,) = np.nonzero(self.error < sharpness * (1 + abs(self.slope)))
        return self._sharpest(found[0], found[0]) if found.size else None

    def kink(self, sharpness: float = TOLERANCE) -> tuple[float, float] | None:
        """The slopes to the right and to the left, if there is no doubt of either, and they differ."""
        gap = abs(self.sides[0] - self.sides[1])
        (found,) = np.nonzero(self.side_errors.max(0) < sharpness * gap)
        return (float(self.sides[0, found[-1]]), float(self.sides[1, found[-1]])) if found.size else None

    def contradictions(self, claim: float, suspect: bool) -> Iterator[Measurement]:
        """The measurements that rule `claim` out. Unless it is `suspect`, one that supports it saves it."""
        if self.drowned:
            return
        against = abs(self.slope - claim) > SAFETY * self.error + self.slack
        runs = np.flatnonzero(np.diff(against, prepend=False, append=False)).reshape(-1, 2)
        for first, end in runs.tolist():
            # The longest steps may span a pole or many waves, and then the sharpest of all knows better.
            for start in sorted({first, first + int(self.error[first:end].argmin())}):
                found = self._sharpest(start, end - 1)
                if suspect or not self._support(claim, found, first):
                    yield found

    def _support(self, claim: float, found: Measurement, first: int) -> bool:
        """A function can look different from nearer or further off: think of a staircase with tiny steps."""
        near = abs(found.slope - claim) / 4
        close = abs(self.sides - claim) <= np.minimum(self.side_errors + self.slack, near)
        supports = close & (self.side_errors < near)
        # Rounding makes such a staircase of any function whose changes are lost beside a large number.
        lost = found.slope == 0 and (abs(self.quotients - claim) < 2 * near).all(0).any()
        return bool(supports.all(0).any() or supports[:, first:].any() or lost)

    def _sharpest(self, first: int, last: int) -> Measurement:
        best = first
        while best + 1 < len(self.steps) and self.error[best + 1] < self.error[best]:
            best += 1
        slope, error = float(self.slope[best]), float(self.error[best])
        settled = error <= 0.01 * abs(slope) + SAFETY * self.rounding[:, best].max()
        return Measurement(slope, error, float(self.steps[last if settled else best]))
