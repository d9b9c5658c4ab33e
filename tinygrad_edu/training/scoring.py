"""What `fit` measures at the end of each epoch: the validation loss and the metrics."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any

import numpy as np

from ..engine import Value, as_value
from ..engine.ops.activations import sigmoid
from ..engine.promises.logits import squashed_by
from ..metrics import accuracy
from ..nn.modes import evaluating
from .arguments import Metric
from .data import NDArray, Pair
from .history import History
from .prediction import in_batches
from .steps import Diverged, Steps
from .validation import ValidationLoss

FEWEST_ROWS = 256  # that the metrics' predictions are made for at a time
# In the time that it takes to read so many input numbers: compiling a forward pass, and one eager call.
COST_OF_COMPILING, COST_OF_A_CALL = 50_000_000, 100_000


class Scorer:
    """Measures the model of `steps` on the training `data`, and on `held_out` if there is any."""

    def __init__(
        self,
        steps: Steps,
        data: Pair,
        held_out: Pair | None,
        size: int,
        metrics: dict[str, Metric],
        epochs: int,
    ) -> None:
        self.steps, self.data, self.held_out, self.size, self.metrics = steps, data, held_out, size, metrics
        self.is_long = epochs * (data[0].size + COST_OF_A_CALL) > COST_OF_COMPILING
        self.forward = steps.compiled_forward if self.is_long else steps.forward

    def measure(self, history: History) -> None:
        """Add one epoch's figures to `history`."""
        if self.held_out:
            with evaluating(), np.errstate(all="ignore"):
                loss = self._validation_loss()
            if np.isnan(loss):
                raise Diverged(
                    f"The validation loss is NaN in epoch {len(history.loss)}, so training stopped. Look in "
                    "the validation rows for inputs far outside the training rows' range, or for labels that "
                    "are all ignored; `with tg.detect_anomaly():` around fit shows where it begins."
                )
            history.val_loss.append(loss)
        for prefix, data in (("", self.data), ("val_", self.held_out)):
            if data and self.metrics:
                with evaluating():
                    for name, score in self._scores(*data).items():
                        history.metrics.setdefault(prefix + name, []).append(score)

    @cached_property
    def _validation_loss(self) -> ValidationLoss:
        assert self.held_out
        return ValidationLoss(self.steps, *self.held_out, self.size, self.is_long)

    def _scores(self, x: NDArray, y: NDArray) -> dict[str, float]:
        predictions = in_batches(self.forward, x, max(self.size, FEWEST_ROWS))
        if accuracy in self.metrics.values() and predictions.size == y.size == len(y):
            told = partial(accuracy, threshold=_threshold(self.steps, x, y, self.size))
            self.metrics = {name: told if m is accuracy else m for name, m in self.metrics.items()}
        return {name: float(metric(predictions, y)) for name, metric in self.metrics.items()}


@np.errstate(all="ignore")
def _threshold(steps: Steps, x: NDArray, y: NDArray, size: int) -> float | None:
    """Where one score for each row divides two classes, if the model or the loss settles that.

    The loss is tried on a few scores, so it does not matter how it is wrapped.
    """
    negative = -1 if (y == -1).any() else 0
    if not ((y == negative) | (y == 1)).all():
        return None
    scores = steps.forward(x[:size])
    if isinstance(scores, Value) and squashed_by(scores) is sigmoid:
        return 0.5

    def cost(score: float, label: int) -> Any:
        predictions = as_value(np.full_like(np.asarray(scores), score))
        return steps.loss(predictions, np.full_like(y[:size], label)).item()

    try:
        below, at_zero, above = (cost(score, negative) for score in (-1, 0, 0.25))
        # For a negative example, logits and hinges reward a score below 0, where least squares punishes it.
        # The perceptron's loss does neither, and nor does one that clips probabilities: but that one is
        # as flat there for a positive example.
        if below < at_zero or (below == at_zero < above and cost(-1, 1) > cost(0, 1)):
            return 0.0
        return 0.5 if at_zero < cost(1, negative) and cost(1, 1) < cost(0, 1) else None
    except ValueError:  # it takes only probabilities
        return None
