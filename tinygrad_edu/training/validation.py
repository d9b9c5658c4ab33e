"""The loss of a whole validation set, `loss(model(x), y)`, without holding all of it in memory.

The mean of the batches' losses is not that: think of class weights, ignored labels, a sum, or a root. A loss
is any function, so nothing is assumed of it. A small set goes through at once. A large one goes in parts,
which are put together in the first of these ways that gives the true loss of some parts taken together:

1. the sum of the parts' losses, or their mean under weights that are found by trial;
2. one call of the loss, on the outputs of all parts;
3. after all, everything at once.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from .. import nn
from ..compiler import Sweep
from ..engine import Listener, Value, as_value, setting
from ..engine.tree import leaves, with_leaves
from ..nn import functional as F
from .data import NDArray
from .steps import Steps

MOST_NUMBERS = 2**20  # that one evaluation computes, unless three of the user's batches take more


class ValidationLoss:
    """Call it in eval mode. `size` is the rows in a training batch, which are known to fit in memory."""

    def __init__(self, steps: Steps, x: NDArray, y: NDArray, size: int, is_long: bool) -> None:
        self.steps, self.x, self.y, self.size = steps, x, y, size
        self.at_once = steps.compiled_evaluate if is_long else steps.evaluate  # a short run does not repay it
        self.batch_size, self.decomposes = size, True
        self.weights: NDArray | None = None  # of the parts, as last found
        if len(x) > max(3 * size, 4):
            with suppress(ValueError):  # it does not take so few rows
                self.size = max(size, MOST_NUMBERS // (3 * self._numbers_per_row()))
        if _is_mean_of_rows(steps.loss, y):  # which spares the search, though not the test
            self.weights = np.diff(np.arange(0, len(x), self.size), append=len(x))

    def __call__(self) -> float:
        with suppress(ValueError):
            if len(self.x) > 3 * self.size:
                return self._in_parts()
            return float(self.at_once(self.x, self.y).item())
        # A model may have its batch size written into it. Any other mistake will be raised again.
        self.size, self.weights = self.batch_size, None
        return float(self._gathered(*range(-(-len(self.x) // self.size))).item())

    def _in_parts(self) -> float:
        sweep = Sweep(self.steps.compiled_evaluate, self.x, self.y, self.size, 1, None)
        sweep.run(sweep.per_epoch)
        losses = sweep.results
        # The two parts that differ most are the hardest test. One with no loss may have only ignored labels.
        ranked = [i for i in np.argsort(losses) if np.isfinite(losses[i]) and losses[i]] or [0]
        low, high = ranked[0], ranked[-1]
        if self.decomposes and (total := self._combined(losses, low, high)) is not None:
            return total
        self.decomposes = False
        with suppress(ValueError):  # some output does not have one row for each example
            if _close(self._gathered(low, high).item(), self._loss(low, high)):
                return float(self._gathered(*range(len(losses))).item())
        return float(self.steps.evaluate(self.x, self.y).item())

    def _combined(self, losses: NDArray, low: int, high: int) -> float | None:
        """The whole loss from those of the parts, if it is their sum or a weighted mean."""

        def total(weights: NDArray | None, parts: Any) -> float:
            if weights is None:
                return float(losses[parts].sum())
            return float(np.where(weights == 0, 0, losses * weights)[parts].sum() / weights[parts].sum())

        def holds(weights: NDArray | None, parts: Any) -> bool:
            return all(_close(total(weights, [low, i, high]), self._loss(low, i, high)) for i in parts)

        everything = np.arange(len(losses))
        if self.weights is not None and holds(self.weights, [low]):
            return total(self.weights, everything)
        if holds(None, [low]):
            return total(None, everything)
        weights = self._weights(losses, low, high)
        if not holds(weights, everything):
            return None
        if losses[high] - losses[low] > 1e-3 * abs(losses[high]):  # or the weights are mostly rounding
            self.weights = weights
        return total(weights, everything)

    def _weights(self, losses: NDArray, low: int, high: int) -> NDArray:
        """Two parts together have L = (w₁L₁ + w₂L₂) / (w₁ + w₂), so w₁ / w₂ = (L₂ − L) / (L − L₁)."""

        def ratio(part: int, other: int) -> Any:
            both = self._loss(part, other)
            if np.isnan(losses[part]):  # 0 / 0: nothing in it counts
                return 0.0
            if _close(losses[part], both) and _close(losses[other], both):
                return 1.0
            return (losses[other] - both.item()) / (both.item() - losses[part])

        highs, middle = ratio(high, low), (losses[low] + losses[high]) / 2
        return np.array(
            [ratio(i, low) if x > middle else ratio(i, high) * highs for i, x in enumerate(losses)]
        )

    def _rows(self, data: NDArray, *parts: int) -> NDArray:
        return np.concatenate([data[i * self.size : (i + 1) * self.size] for i in parts])

    def _loss(self, *parts: int) -> Value:
        return self.steps.evaluate(self._rows(self.x, *parts), self._rows(self.y, *parts))

    def _gathered(self, *parts: int) -> Value:
        """The loss of these parts, for which the model sees one at a time."""
        outputs = [self.steps.forward(self._rows(self.x, i)) for i in parts]
        joined = [_joined(pieces) for pieces in zip(*map(leaves, outputs))]
        return self.steps.loss(with_leaves(outputs[0], joined), self._rows(self.y, *parts))

    def _numbers_per_row(self) -> int:
        counts = []
        for rows in (2, 4):  # the difference leaves out what is done to the weights alone
            with setting(listeners=(counter := _Counter(),)), np.errstate(all="ignore"):
                self.steps.evaluate(self.x[:rows], self.y[:rows])
            counts.append(counter.numbers)
        return int(self.x[0].size + max(0, counts[1] - counts[0]) // 2)


class _Counter(Listener):
    numbers = 0

    def op(self, op: Any, inputs: Any, options: Any, result: Value) -> None:
        self.numbers += result.size


def _is_mean_of_rows(loss: Any, y: NDArray) -> bool:
    """Whether this is one of our own losses, with no options and no ignored labels."""
    if type(loss).__module__ == nn.MSELoss.__module__ and not loss.options:
        loss = loss.function
    if loss in (F.cross_entropy, F.nll_loss):
        return bool(y.min() >= 0)
    return loss in (F.mse_loss, F.l1_loss, F.binary_cross_entropy, F.binary_cross_entropy_with_logits)


def _joined(pieces: tuple[Any, ...]) -> Any:
    """One output for all rows. What is the same object in every part, as a parameter is, stays as it is."""
    if all(piece is pieces[0] for piece in pieces):
        return pieces[0]
    return as_value(np.concatenate(pieces))


def _close(number: float, loss: Value) -> bool:
    """Whether they agree in two thirds of the loss's digits."""
    return bool(np.isclose(number, loss.item(), rtol=np.finfo(loss.dtype).eps ** (2 / 3), atol=0))
