"""How far to go along a direction: the strong Wolfe conditions (Nocedal and Wright, algorithms 3.5 and 3.6).

A step t is good if the loss has fallen enough, f(t) ≤ f(0) + c₁ t f'(0), and has flattened enough,
|f'(t)| ≤ c₂ |f'(0)|. The constants and safeguards are PyTorch's, so that both take the same steps.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

FALL, FLATNESS = 1e-4, 0.9  # c₁ and c₂


class Point(NamedTuple):
    """What is known at distance `t` along the direction."""

    t: float
    loss: float
    slope: float
    grad: Any


def strong_wolfe(at: Callable[[float], Point], start: Point, t: float, tries: int, shortest: float) -> Point:
    """The best point found with `at(t)` and up to `tries` more, down to a bracket `shortest` long."""

    def too_high(point: Point) -> bool:
        return not point.loss <= start.loss + FALL * point.t * start.slope  # so NaN is too high

    def is_flat(point: Point) -> bool:
        return abs(point.slope) <= -FLATNESS * start.slope

    # Go further and further, until a good point must lie between the last two.
    last, new = start, at(t)
    for used in range(tries):
        if too_high(new) or (used > 1 and new.loss >= last.loss):
            break
        if is_flat(new):
            return new
        if new.slope >= 0:
            break
        last, new = new, at(_lowest(last, new, new.t + 0.01 * (new.t - last.t), 10 * new.t))
    else:
        return new if new.loss < start.loss else start

    # Close in on it.
    (low, high), crept = (new, last) if new.loss < last.loss else (last, new), False
    for _ in range(tries - used):
        left, right = sorted((low.t, high.t))
        if right - left < shortest:
            break
        t, margin = _lowest(low, high, left, right), 0.1 * (right - left)
        near_an_end = min(t - left, right - t) < margin
        crept = near_an_end and not crept and left < t < right  # once is allowed, but not twice in a row
        new = at(t if crept else min(max(t, left + margin), right - margin))
        if too_high(new) or new.loss >= low.loss:
            low, high = (new, low) if new.loss < low.loss else (low, new)
        elif is_flat(new):
            return new
        else:
            low, high = new, low if new.slope * (high.t - low.t) >= 0 else high
    return low


@np.errstate(all="ignore")
def _lowest(a: Point, b: Point, left: float, right: float) -> float:
    """The minimum of the cubic with the losses and slopes of `a` and `b`, kept between `left` and `right`."""
    bend = a.slope + b.slope - 3 * np.divide(a.loss - b.loss, a.t - b.t)
    root = np.sign(b.t - a.t) * np.sqrt(bend**2 - a.slope * b.slope)
    t = b.t - (b.t - a.t) * (b.slope + root - bend) / (b.slope - a.slope + 2 * root)
    return (left + right) / 2 if np.isnan(t) else float(np.clip(t, left, right))
