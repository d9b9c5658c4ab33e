"""What happened in each epoch."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NoReturn

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(repr=False)
class History:
    """Lists with one entry per epoch.

    `loss` is the mean over the epoch's batches, weighted by their sizes, and `min_loss` and `max_loss` are
    its extremes. `val_loss` and `metrics` are measured at the epoch's end: a metric is under its function's
    name for the training data, and under `val_` and that name for the validation data.
    """

    loss: list[float] = field(default_factory=list)
    min_loss: list[float] = field(default_factory=list)
    max_loss: list[float] = field(default_factory=list)
    val_loss: list[float] = field(default_factory=list)
    metrics: dict[str, list[float]] = field(default_factory=dict)

    @property
    def best_epoch(self) -> int | None:
        """The index of the lowest validation loss, or without validation of the lowest training loss."""
        losses = self.val_loss or self.loss
        return int(np.argmin(np.nan_to_num(losses, nan=np.inf))) if losses else None

    def latest(self) -> dict[str, float]:
        """The last epoch's figures."""
        series = {"loss": self.loss, "val_loss": self.val_loss, **self.metrics}
        return {name: numbers[-1] for name, numbers in series.items() if numbers}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Draw the minimum, mean and maximum loss of each epoch, and the validation loss."""
        import matplotlib.pyplot as plt
        from matplotlib.ticker import MaxNLocator

        if ax is None:
            _, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
        epochs, marker = np.arange(1, len(self.loss) + 1), "o" if len(self.loss) <= 20 else ""
        batched = self.min_loss != self.max_loss
        curves = [
            ("maximum loss", self.max_loss * batched, "#E69F00", 1),
            ("mean loss" if batched else "training loss", self.loss, "#0072B2", 2),
            ("minimum loss", self.min_loss * batched, "#009E73", 1),
            ("validation loss", self.val_loss, "#CC79A7", 2),
        ]
        for label, numbers, colour, width in curves:
            if numbers:
                ax.plot(epochs[: len(numbers)], numbers, label=label, c=colour, lw=width, marker=marker, ms=3)
        ax.set(xlabel="epoch", ylabel="loss")
        ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        if self.loss:
            low, high = ax.dataLim.intervaly
            ax.update_datalim([(1, high + 0.2 * (high - low))])  # room for the legend above every curve
            ax.autoscale_view()
            ax.legend(frameon=False, loc="upper right", ncols=2, fontsize="small", borderaxespad=0.2)
        return ax

    def __getitem__(self, name: str) -> NoReturn:
        raise TypeError("A History has attributes, not keys: history.loss, history.metrics['accuracy'].")

    def __repr__(self) -> str:
        figures = "".join(f", {name}={number:.4g}" for name, number in self.latest().items())
        return f"History({len(self.loss)} epochs{figures})"
