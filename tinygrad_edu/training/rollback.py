"""Going back to earlier weights: to the best epoch's, or to those from before an error."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .. import nn
from ..engine import Snapshot, Value
from ..optim import Optimizer
from .history import History
from .steps import Diverged, statistics_of


class EarlyStopping:
    """Remembers the best epoch's weights, and puts them back on `close`. Without `patience` it is idle."""

    def __init__(self, model: Any, optimizer: Optimizer, patience: int | None) -> None:
        self.weights, self.patience = _weights(model, optimizer) if patience else [], patience
        self.best = Snapshot()
        self.lowest, self.waited = np.inf, 0

    def note(self, history: History) -> None:
        """An epoch has ended."""
        latest = (history.val_loss or history.loss)[-1]
        self.waited += 1
        if self.patience and latest < self.lowest:
            self.best, self.lowest, self.waited = Snapshot(self.weights), latest, 0
        if self.is_due and self.lowest == np.inf:
            raise Diverged(
                f"The validation loss was infinite in all {self.waited} epochs, so there is no best one to "
                "go back to. Look in the validation rows for numbers far outside the training rows' range."
            )

    @property
    def is_due(self) -> bool:
        return self.patience is not None and self.waited >= self.patience

    def close(self) -> None:
        self.best.restore()


@contextmanager
def undone_on_error(model: Any, optimizer: Optimizer) -> Iterator[None]:
    """If the block fails, take its steps back. Those before a divergence or a Ctrl-C were sound, and stay."""
    moments = [value for state in optimizer.state.values() for value in state.values()]
    start = Snapshot([*_weights(model, optimizer), *moments])
    buffers = {p: dict(state) for p, state in optimizer.state.items()}
    try:
        yield
    except Exception as error:
        if not isinstance(error, Diverged):
            optimizer.state.update(buffers)  # without those that the steps have added
            start.restore()
        raise


def _weights(model: Any, optimizer: Optimizer) -> list[Value]:
    parameters = model.parameters() if isinstance(model, nn.Module) else []
    return [*optimizer.state, *statistics_of(model), *parameters]
