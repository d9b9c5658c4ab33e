"""Taking the steps of whole epochs."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from ..compiler import Sweep
from ..engine import random
from ..nn.modes import evaluating
from .data import NDArray, Pair
from .history import History
from .pacing import ProgressBar, holding_interrupts
from .steps import Diverged, Steps

BURST = 0.05  # seconds that steps run without returning to Python, for the progress bar and for Ctrl-C


class Trainer:
    """Trains on batches of `size` rows, and writes their losses into the history."""

    def __init__(
        self, steps: Steps, data: Pair, size: int, shuffle: bool, history: History, bar: ProgressBar
    ) -> None:
        self.steps, self.data, self.size, self.history, self.bar = steps, data, size, history, bar
        self.rows = np.arange(len(data[0]))
        self.starts = self.rows[::size]
        self.shares = np.diff(self.starts, append=len(self.rows)) / len(self.rows)
        self._counting = 0  # the start of a batch that was last found to have a loss
        self.shuffle = shuffle and size < len(self.rows)
        self.steps_per_burst = 1

    def train(self, epochs: int) -> None:
        order = None
        if self.shuffle:
            order = np.tile(self.rows, (epochs, 1))
            random.generator().permuted(order, axis=1, out=order)
        sweep = Sweep(self.steps.train, *self.data, self.size, epochs, order)
        while (before := sweep.done) < len(sweep.results):
            try:
                self._burst(sweep)
            except Diverged:
                if not self._counts_for_nothing(self.rows[sweep.next_rows()]):
                    epoch = len(self.history.loss) + sweep.done // sweep.per_epoch + 1
                    raise diverged("The loss", epoch) from None
                sweep.results[sweep.done] = np.nan
                sweep.done += 1
            self.bar.advance(sweep, sweep.done - before)
        self._note(np.asfortranarray(sweep.results.reshape(epochs, -1)))

    def _burst(self, sweep: Sweep) -> None:
        """Take as many steps as fit into `BURST`, at the pace of the burst before. The first is one step."""
        before, start = sweep.done, time.perf_counter()
        sweep.function = self.steps.first_step or self.steps.train
        with holding_interrupts():
            sweep.run(self.steps_per_burst)
        pace = (sweep.done - before) / max(time.perf_counter() - start, 1e-6)
        self.steps_per_burst, self.steps.first_step = max(1, int(pace * BURST)), None

    def _note(self, losses: NDArray) -> None:
        """`losses` has a row for each epoch, with NaN for a batch that was passed over."""
        means = (losses * self.shares).sum(axis=1)
        if np.isnan(means).any():
            means = np.nan_to_num(losses) @ self.shares / (~np.isnan(losses) @ self.shares)
        self.history.loss += means.tolist()
        self.history.min_loss += np.fmin.reduce(losses, axis=1).tolist()
        self.history.max_loss += np.fmax.reduce(losses, axis=1).tolist()

    @np.errstate(all="ignore")
    def _counts_for_nothing(self, rows: NDArray) -> bool:
        """Whether their loss is the mean of no terms, as of ignored labels. Then it is NaN, but they add
        nothing to the loss of other rows."""

        def loss(rows: NDArray) -> Any:
            with evaluating():
                return self.steps.evaluate(self.data[0][rows], self.data[1][rows]).item()

        if not np.isnan(loss(rows)):
            return False
        for start in (self._counting, *self.starts):
            if np.isfinite(alone := loss(others := self.rows[start : start + self.size])):
                self._counting = start
                return bool(np.isclose(loss(np.concatenate([rows, others])), alone))
        return False


def diverged(what: str, epoch: int) -> Diverged:
    return Diverged(
        f"{what} became NaN or infinite in epoch {epoch}, so training stopped. Lower the learning rate, "
        "scale the inputs, and see that not every label is ignored; `with tg.detect_anomaly():` around fit "
        "shows where it begins."
    )
