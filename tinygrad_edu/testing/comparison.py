"""Comparing a backward pass with finite differences, along one line through the inputs at a time.

Inputs and outputs are each laid out as one vector. For an upstream gradient u, the backward pass claims
that φ(t) = u · f(x + t·d) has the slope gradient · d at t = 0. Two evaluations confirm most claims.
The rest get a close look, and fail only on firm evidence: at a kink or an edge nothing is concluded.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..engine import Array
from .differences import SAFETY, TOLERANCE, Measurement, Slopes, ladder
from .subjects import Subject

ELEMENTWISE_LIMIT = 200  # with more input elements than this, random directions stand in for them
GROUPS = 16  # at most so many runs of tensors get directions of their own


class Line(NamedTuple):
    """A way to move the inputs: `x[places] + t · direction`, for t on the scale of `small` to `large`."""

    places: Array
    direction: Array
    small: float = 1.0
    large: float = 1.0

    def moved(self, x: Array, t: float) -> Array:
        x = x.copy()
        x[self.places] += t * self.direction
        return x

    def along(self, gradient: Array) -> Array:
        return gradient[..., self.places] @ self.direction


class Mismatch(NamedTuple):
    """A wrong slope along `line`. It is `isolated` if the slopes right beside the point are fine.

    At a `kink`, `expected` lies midway between the slopes on either side.
    """

    line: Line
    upstream: Array
    expected: float
    actual: float
    isolated: bool = False
    kink: bool = False


class Comparison:
    """One subject at one point. `confirmed` counts the lines along which the gradient was found right."""

    def __init__(self, subject: Subject, x: Array, rng: np.random.Generator) -> None:
        self.subject, self.x, self.rng, self.confirmed = subject, x, rng, 0
        self.out = subject.outputs(x)
        self.defined = np.isfinite(self.out)
        # All ones would hide a wrong softmax. The second row has the opposite signs, so both are tried.
        signs = rng.choice([-1.0, 1.0], self.out.size) * [[1], [-1]]
        self.upstreams = rng.uniform(0.5, 2, signs.shape) * signs * self.defined
        self.gradients, self.noises = map(np.array, zip(*(subject.gradient(x, u) for u in self.upstreams)))

    def mismatches(self) -> Iterator[Mismatch]:
        """Every line along which the gradient is wrong."""
        if self.out.size and not self.defined.any():
            return
        for line in self._lines():
            if self._plainly_right(line):
                self.confirmed += 1
            elif (found := self._examine(line)) and self._persists(found):
                yield found if line.places.size == 1 else self._narrowed(found)

    def nudged(self, side: int, keep: Array = ()) -> Comparison | None:
        """The comparison at a point close by, where ties are broken. Side 1 suits most domains."""
        shift = side * self.rng.uniform(1e-4, 1e-3, self.x.size)
        x = np.where(self.x == 0, shift, self.x * (1 - shift))
        x[list(keep)] = self.x[list(keep)]
        return self._at(x)

    def _at(self, x: Array) -> Comparison | None:
        try:
            return Comparison(self.subject, x, self.rng)
        except Exception:  # the function refuses that point
            return None

    def _element(self, place: int | np.integer[Any]) -> Line:
        size = abs(float(self.x[place])) or 1.0
        return Line(np.array([place]), np.ones(1), min(size, 1.0), max(size, 1.0))

    def _lines(self) -> Iterator[Line]:
        movable, claimed = np.isfinite(self.x), np.isfinite(self.gradients).all(0)
        movable[self.subject.held] = False
        if not self.defined.all():
            movable &= claimed  # a NaN that comes from a NaN output is nobody's fault
        if self.x.size <= ELEMENTWISE_LIMIT:
            yield from map(self._element, np.flatnonzero(movable))
            return
        yield from map(self._element, self.rng.permutation(np.flatnonzero(movable & ~claimed))[:3])
        tensors = self.subject.split(np.arange(self.x.size))
        for group in np.array_split(np.arange(len(tensors)), min(len(tensors), GROUPS)):
            places = np.concatenate([tensors[i].ravel() for i in group])
            places = places[(movable & claimed)[places]]
            if not places.size:
                continue
            sizes = abs(self.x[places])
            # Moved by its own size, a small element stays in its domain. Moved all alike, zeros move too.
            for scale in (sizes, sizes.mean() or 1.0) if sizes.any() else (1.0,):
                signs = self.rng.choice([-1.0, 1.0], places.size)
                yield Line(places, scale * signs * self.rng.uniform(0.5, 1, places.size))

    def _rise(self, line: Line, t: float) -> Array:
        """f(x + t·d) − f(x). Subtracting before weighting keeps large outputs from swamping small ones."""
        try:
            return np.where(self.defined, self.subject.outputs(line.moved(self.x, t)) - self.out, 0)
        except Exception:  # the function refuses this point, so it is outside the domain
            return np.full(self.out.size, np.nan)

    def _central(self, line: Line, step: float) -> Array:
        return (self._rise(line, step) - self._rise(line, -step)) / (2 * step)

    def _plainly_right(self, line: Line) -> bool:
        claims = line.along(self.gradients)
        for step in (1e-6 * line.large, 1e-8 * line.small, 1e-4 * line.large):
            right, left = (self.upstreams * self._rise(line, t) / t for t in (step, -step))
            slopes, blur = (right + left).sum(1) / 2, self.noises / step
            slack = TOLERANCE * abs(right + left).max(1, initial=0) / 2
            agree = (abs(slopes - claims) < slack) & (blur < 30 * slack)
            # Any slope hides in the blur of a short step. Zero is what even a long step could not show.
            flat = (abs(slopes) <= blur) & (abs((right - left).sum(1)) < 1e-3) & (step >= 1e-6 * line.large)
            both_zero = flat & (abs(claims) <= 1e3 * self.noises / line.large) & (blur < 1e-6)
            if np.isfinite(slopes).all() and (agree | both_zero).all():
                return True
        return False

    def _examine(self, line: Line) -> Mismatch | None:
        """Measure on the whole ladder of steps."""
        upstreams = np.array([*self._focused_upstreams(line), *self.upstreams])
        shortest = max(1e-13 * line.small, 2e-15 * line.small * line.large, 1e-320)
        steps = ladder(0.7 * line.large, shortest)
        rises, largest = np.empty((2, len(upstreams), 2, len(steps)))
        for side, k in np.ndindex(2, len(steps)):
            terms = np.where(upstreams == 0, 0, upstreams * self._rise(line, (-1) ** side * steps[k]))
            rises[:, side, k], largest[:, side, k] = terms.sum(1), abs(terms).max(1, initial=0)

        # At a huge or tiny input, a slope that was left out can pass for one that rounding hides.
        unclaimed = not line.along(self.gradients).any()
        missing = unclaimed and line.large / line.small > 1e3 and self._wrong_near_one(line)
        for row, upstream in enumerate(upstreams):
            gradient, noise = self.subject.gradient(self.x, upstream)
            slopes, claim = Slopes(steps, rises[row], largest[row], noise), float(line.along(gradient))
            if np.isfinite(claim):
                # With no claim at all, the outputs that stand still would only add their rounding.
                for found in () if unclaimed and row >= 2 else slopes.contradictions(claim, missing):
                    if mismatch := self._weighed(line, upstream, claim, found):
                        return mismatch
            # A zero in the upstream gradient can meet another output's infinity, and that NaN is our doing.
            elif upstream.all() and (smooth := slopes.smooth(self.subject.sharpness)):
                return Mismatch(line, upstream, smooth.slope, claim)
            elif upstream.all() and (sides := slopes.kink(self.subject.sharpness)):
                return Mismatch(line, upstream, sum(sides) / 2, claim, kink=True)
        self.confirmed += slopes.confirm(claim)
        return None

    def _focused_upstreams(self, line: Line) -> list[Array]:
        """A 1 on the output that moves most, which makes a plain report; then only those that move."""
        moves = np.nan_to_num(abs(self._central(line, 1e-4 * line.large)), nan=1)
        if not moves.size:
            return []
        one = np.arange(moves.size) == (moves.argmax() if moves.any() else line.places[0] % moves.size)
        return [one * 1.0 * self.defined, self.upstreams[0] * (moves > 0)]

    def _weighed(self, line: Line, upstream: Array, claim: float, found: Measurement) -> Mismatch | None:
        """Whether the contradiction stands, in view of the claims on either side of the point."""
        gap = claim - found.slope
        flat = abs(found.slope) <= SAFETY * found.error
        if flat and abs(claim) < 1e-10 * np.fmax.reduce(abs(self.gradients), None, initial=1 / line.large):
            return None  # what rounding leaves of terms that cancel
        if claim == 0 and max(line.large, abs(found.slope)) > 1e10 and not self._wrong_near_one(line):
            return None  # floats are too far apart here to show the flat steps of a staircase

        # A difference quotient is the true slope somewhere within its step (the mean value theorem).
        # So it only contradicts a backward pass that is off throughout the step.
        offsets = found.step * self.rng.uniform(0.1, 1, 8)
        pairs = np.array([[self._claim(line, t, upstream) for t in (offset, -offset)] for offset in offsets])
        gaps = pairs.mean(1) - found.slope  # in the mean of a pair, the curvature cancels
        if not (gaps / gap < 0.4).any():
            return Mismatch(line, upstream, found.slope, claim)
        # Or at this point alone, as when `x < 1` and `x > 1` leave out 1. Thresholds are round numbers.
        x = self.x[line.places]
        if x.size == 1 and x.round(3) == x and (abs(np.append(gaps, [1e3 * found.error]) / gap) < 0.01).all():
            return Mismatch(line, upstream, found.slope, claim, isolated=True)
        return None

    def _wrong_near_one(self, line: Line) -> bool:
        """Whether a claim of zero is also wrong at an input of ordinary size, where floats hide nothing."""
        x, place = self.x.copy(), line.places[0]
        x[place] = np.copysign(0.7390851, x[place])  # no round number, so on no edge of a step
        other = None if x[place] == self.x[place] else self._at(x)
        return bool(other and other._examine(other._element(place)))

    def _claim(self, line: Line, t: float, upstream: Array) -> float:
        try:
            return float(line.along(self.subject.gradient(line.moved(self.x, t), upstream)[0]))
        except Exception:
            return np.nan

    def _persists(self, found: Mismatch) -> bool:
        """False for a coincidence among the other inputs, such as two kinks that happen to cancel."""
        if found.kink or (np.isfinite(found.actual) and not found.isolated):
            return True
        nudged = (self.nudged(side, keep=found.line.places) for side in (1, -1))
        nearby = [other for other in nudged if other and np.array_equal(other.defined, self.defined)]
        return bool(nearby) and all(other._examine(found.line) for other in nearby)

    def _narrowed(self, found: Mismatch) -> Mismatch:
        """From a wrong direction to a wrong element, by keeping the worse half again and again."""

        def wrongness(half: Line) -> float:
            slope = self.upstreams[0] @ self._central(half, 1e-6)
            return float(np.nan_to_num(abs(slope - half.along(self.gradients[0]))))

        line = found.line
        while line.places.size > 1:
            halves = map(Line, np.array_split(line.places, 2), np.array_split(line.direction, 2))
            line = max(halves, key=wrongness)
        return self._examine(self._element(line.places[0])) or found
