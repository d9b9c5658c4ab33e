"""What `fit` measures at the end of each epoch: the validation loss and the metrics."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from ..compiler import Sweep
from ..engine.value import as_value
from ..metrics import accuracy
from ..nn.modes import evaluating
from .arguments import Metric
from .data import NDArray, Pair
from .history import History
from .prediction import in_batches
from .steps import Loss, Steps, mean_by_rows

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
        pays = epochs * (data[0].size + COST_OF_A_CALL) > COST_OF_COMPILING
        self.forward = steps.compiled_forward if pays else steps.forward

    def measure(self, history: History) -> None:
        """Add one epoch's figures to `history`."""
        if not (self.held_out or self.metrics):
            return
        with evaluating():
            if self.held_out:
                history.val_loss.append(self._loss(*self.held_out))
            for prefix, data in (("", self.data), ("val_", self.held_out)):
                if data and self.metrics:
                    for name, score in self._scores(*data).items():
                        history.metrics.setdefault(prefix + name, []).append(score)

    def _loss(self, x: NDArray, y: NDArray) -> float:
        size = len(x) if self.size >= len(self.data[0]) else self.size
        sweep = Sweep(self.steps.evaluate, x, y, size, 1, None)
        sweep.run(sweep.per_epoch)
        return float(mean_by_rows(sweep.results, sweep))

    def _scores(self, x: NDArray, y: NDArray) -> dict[str, float]:
        predictions = in_batches(self.forward, x, max(self.size, FEWEST_ROWS))
        if accuracy in self.metrics.values() and predictions.size == y.size == len(y):
            self._tell_accuracy_the_threshold(predictions, y)
        return {name: float(metric(predictions, y)) for name, metric in self.metrics.items()}

    def _tell_accuracy_the_threshold(self, scores: NDArray, y: NDArray) -> None:
        """From the scores alone, `accuracy` would have to guess whether they are logits."""
        negative = -1 if (y == -1).any() else 0
        if ((y == negative) | (y == 1)).all():
            negatives = np.full_like(y[: self.size], negative)
            threshold = (
                0.0 if _rewards_negative_scores(self.steps.loss, scores[: self.size], negatives) else 0.5
            )
            told = partial(accuracy, threshold=threshold)
            self.metrics = {name: told if m is accuracy else m for name, m in self.metrics.items()}


@np.errstate(all="ignore")
def _rewards_negative_scores(loss: Loss, like: NDArray, negatives: NDArray) -> bool:
    """Whether `loss` prefers −1 to 0 as the score of negative examples. Then the classes divide at 0.

    A loss on logits does, and so does a hinge, however it is wrapped. One that aims at 0 and 1 does not.
    """

    def at(score: float) -> Any:
        return loss(as_value(np.full_like(like, score)), negatives).item()

    try:
        return bool(at(-1) < at(0))
    except ValueError:  # it takes only probabilities
        return False
