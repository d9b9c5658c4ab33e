"""Schedules for the learning rate. Call `step()` after each epoch.

As in PyTorch, each works from the current rate, so schedules combine with each other and with `opt.lr = x`.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..engine import Array, assign, read
from .groups import checked
from .optimizer import Optimizer


class Scheduler:
    """Applies a subclass's `next_lr` to each group of an optimizer.

    Its position is kept by the optimizer, under the schedule's name and `settings`, and saved with it.
    So the same schedule, made before or after loading a checkpoint, goes on where it stopped.
    """

    def __init__(self, optimizer: Optimizer, *settings: float) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"A schedule's first argument is the optimizer, not a {type(optimizer).__name__}."
            )
        self.optimizer = optimizer
        self._epoch = optimizer.schedule_epoch(f"{type(self).__name__}{list(settings)}", self.check_start)
        for group in optimizer.param_groups:
            group.setdefault("initial_lr", group["lr"])

    def check_start(self) -> None:
        """Raise if the schedule cannot start from the present rates."""
        check_rate(self.optimizer, type(self).__name__)

    def next_lr(self, lr: Array, epoch: Array, initial_lr: float) -> Array:
        """The rate for `epoch` (1, 2, ...), given the one before it."""
        raise NotImplementedError

    def step(self) -> None:
        """Move on by one epoch."""
        epoch = read(self._epoch) + 1
        assign(self._epoch, epoch)
        for group in self.optimizer.param_groups:
            initial_lr = group.settings.get("initial_lr", self.optimizer.defaults["lr"])
            assign(group.rate, self.next_lr(read(group.rate), epoch, initial_lr))

    @property
    def last_epoch(self) -> int:
        """How often `step` has been called."""
        return int(self._epoch)

    def get_last_lr(self) -> list[float]:
        """Each group's current rate."""
        return [group["lr"] for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        """Its position. The optimizer's `state_dict` holds that too."""
        return {"last_epoch": self.last_epoch}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Return to a position. The rate itself is the optimizer's to load."""
        assign(self._epoch, np.float64(saved["last_epoch"]))


class StepLR(Scheduler):
    """Multiply the rate by `gamma` every `step_size` epochs."""

    def __init__(self, optimizer: Optimizer, step_size: int, gamma: float = 0.1) -> None:
        self.step_size, self.gamma = _epochs("step_size", step_size), checked("gamma", gamma)
        super().__init__(optimizer, self.step_size, self.gamma)

    def next_lr(self, lr: Array, epoch: Array, initial_lr: float) -> Array:
        return np.where(_divides(self.step_size, epoch), lr * self.gamma, lr)


class CosineAnnealingLR(Scheduler):
    """lr = eta_min + (initial_lr − eta_min) · (1 + cos(π · epoch / T_max)) / 2.

    It reaches `eta_min` after `T_max` epochs, and then rises again.
    """

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        self.T_max, self.eta_min = _epochs("T_max", T_max), checked("eta_min", eta_min)
        super().__init__(optimizer, self.T_max, self.eta_min)

    def check_start(self) -> None:
        check_rate(self.optimizer, type(self).__name__, floor=self.eta_min)

    def next_lr(self, lr: Array, epoch: Array, initial_lr: float) -> Array:
        before, now = ((1 + np.cos(math.pi * t / self.T_max)) / 2 for t in (epoch - 1, epoch))
        # At the bottom the current rate says nothing of the curve's height, so the initial one is used.
        bottom = _divides(2 * self.T_max, epoch - 1 - self.T_max)
        height = np.where(
            bottom, initial_lr - self.eta_min, (lr - self.eta_min) / np.where(bottom, 1.0, before)
        )
        return self.eta_min + height * now


def check_rate(optimizer: Optimizer, starter: str, floor: float = 0.0) -> None:
    """Refuse to start from a rate that an earlier schedule has used up."""
    for group in optimizer.param_groups:
        if group["lr"] in (0, floor) and group.get("initial_lr", 0) > group["lr"]:
            raise ValueError(
                f"An earlier schedule has brought the learning rate down to {group['lr']:g}, and {starter} "
                f"would leave it there. Set it first: optimizer.lr = {group['initial_lr']:g}."
            )


def _divides(period: int, epoch: Array) -> Array:
    return np.floor((epoch + 0.5) / period) * period == epoch


def _epochs(name: str, count: int) -> int:
    if count < 1 or count != int(count):
        raise ValueError(f"{name} must be a whole number of epochs, at least 1, not {count}.")
    return int(count)
