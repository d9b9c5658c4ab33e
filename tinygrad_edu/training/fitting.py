"""`fit`: the training loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, nullcontext
from typing import Any

import numpy as np

from ..engine import read
from ..nn.modes import modes_kept, start_training
from ..nn.roles import check_loss, check_model
from ..optim import Optimizer, ReduceLROnPlateau
from ..optim.schedules import check_rate
from .arguments import Metric, check_batch_norm, check_hooks, check_optimizer, count, named
from .data import training_and_validation
from .epochs import Trainer, diverged
from .history import History
from .pacing import ProgressBar
from .rollback import EarlyStopping, undone_on_error
from .scoring import Scorer
from .steps import Loss, steps_for

MOST_ROWS_AHEAD = 1_000_000  # bounds the memory for shuffles, when several epochs run in one go
MOST_STEPS_AHEAD = 2**15  # and for losses: fresh memory for more would take as long as the smallest steps


def fit(
    model: Any,
    x: Any,
    y: Any,
    *,
    loss: Loss,
    optimizer: Optimizer,
    epochs: int,
    batch_size: int | None = None,
    shuffle: bool = True,
    validation: Any = None,
    metrics: Iterable[Metric] | Mapping[str, Metric] = (),
    scheduler: Any = None,
    patience: int | None = None,
    on_epoch: Callable[[int, History], Any] | None = None,
    compile: bool = True,
    progress: bool = True,
) -> History:
    """Train `model` to lower `loss(model(x), y)`, and return each epoch's figures.

    Args:
        batch_size: rows per step; `None` for all. The last batch of an epoch may be shorter.
        validation: a pair `(x, y)`, or a fraction of the rows to hold out, with each class's share.
        metrics: functions `(predictions, targets)`, measured after each epoch. `accuracy` is given the
            threshold that the model or the loss settles.
        scheduler: stepped after each epoch. `ReduceLROnPlateau` watches the same loss as `patience`.
        patience: stop after this many epochs without a new lowest loss (the validation loss, if there is
            one), and go back to the best epoch's weights.
        on_epoch: called as `on_epoch(epoch, history)` after each epoch, counting from 0.
        compile: run through `jit`.

    Raises:
        FloatingPointError: the loss became NaN or infinite, or the validation loss NaN. The step that
            found it has changed no weight.
    """
    check_model(model)
    check_loss(loss)
    check_optimizer(optimizer, model)
    check_hooks(optimizer, scheduler, on_epoch)
    if scheduler is None and on_epoch is None:
        check_rate(optimizer, "fit")
    epochs, metrics = count("epochs", epochs, least=0), named(metrics)
    patience = None if patience is None else count("patience", patience)
    (x, y), held_out = training_and_validation(model, x, y, validation)
    size = len(x) if batch_size is None else count("batch_size", batch_size)
    check_batch_norm(model, x, size)

    steps, history = steps_for(model, loss, optimizer, compile), History()
    scorer = Scorer(steps, (x, y), held_out, size, metrics, epochs)
    stopping = EarlyStopping(model, optimizer, patience)
    bar = ProgressBar(history, epochs * -(-len(x) // size), shown=progress)
    trainer = Trainer(steps, (x, y), size, shuffle, history, bar)
    # With nothing to do between the epochs, many run in one go, without returning to Python.
    watched = held_out or metrics or scheduler or patience or on_epoch
    ahead = min(MOST_ROWS_AHEAD // len(x), MOST_STEPS_AHEAD // len(trainer.starts))
    at_once = 1 if watched else max(1, ahead)

    with closing(steps), closing(bar), closing(stopping), modes_kept(model):
        for epoch in range(0, epochs, at_once):
            start_training(model)  # in every epoch, since on_epoch may call eval()
            # Bad data that shows only during the first epoch leaves no half-trained model.
            with undone_on_error(model, optimizer) if epoch == 0 else nullcontext():
                trainer.train(min(at_once, epochs - epoch))
                scorer.measure(history)
            if isinstance(scheduler, ReduceLROnPlateau):
                scheduler.step((history.val_loss or history.loss)[-1])
            elif scheduler:
                scheduler.step()
            stopping.note(history)
            if on_epoch:
                on_epoch(epoch, history)
            if stopping.is_due:
                break
    # Each step's loss vouches for the weights before it, which leaves the last ones to check.
    if epochs and not all(np.isfinite(read(p)).all() for p in optimizer.state):
        raise diverged("A weight", len(history.loss))
    return history
