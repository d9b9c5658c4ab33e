"""Schedules for the learning rate. Call `step()` after each epoch.

As in PyTorch, all but `LambdaLR` work from the current rate, so they combine with each other and with
`opt.lr = x`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..engine import Array, Op, as_value, assign, read
from .groups import checked, whole_number
from .optimizer import Optimizer

Factor = Callable[[int], float]


class Scheduler:
    """Applies a subclass's `next_lr` to each group of an optimizer.

    Its position is kept by the optimizer, under the schedule's name and `settings`, and saved with it.
    So the same schedule, made before or after loading a checkpoint, goes on where it stopped.
    """

    def __init__(self, optimizer: Optimizer, *settings: Any) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(
                f"A schedule's first argument is the optimizer, not a {type(optimizer).__name__}."
            )
        self.optimizer = optimizer
        self._name = f"{type(self).__name__}{list(settings)}"
        self._epoch = optimizer.schedule_counter(self._name, self.check_start)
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
        self.step_size, self.gamma = whole_number("step_size", step_size), checked("gamma", gamma)
        super().__init__(optimizer, self.step_size, self.gamma)

    def next_lr(self, lr: Array, epoch: Array, initial_lr: float) -> Array:
        return np.where(_divides(self.step_size, epoch), lr * self.gamma, lr)


class CosineAnnealingLR(Scheduler):
    """lr = eta_min + (initial_lr − eta_min) · (1 + cos(π · epoch / T_max)) / 2.

    It reaches `eta_min` after `T_max` epochs, and then rises again.
    """

    def __init__(self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0) -> None:
        self.T_max, self.eta_min = whole_number("T_max", T_max), checked("eta_min", eta_min)
        super().__init__(optimizer, self.T_max, self.eta_min)

    def check_start(self) -> None:
        check_rate(self.optimizer, type(self).__name__, floor=self.eta_min)

    def next_lr(self, lr: Array, epoch: Array, initial_lr: float) -> Array:
        before, now = ((1 + np.cos(math.pi * t / self.T_max)) / 2 for t in (epoch - 1, epoch))
        # At the bottom the current rate says nothing of the curve's height, so the initial one is used.
        bottom = _divides(2 * self.T_max, epoch - 1 - self.T_max)
        present_height = (lr - self.eta_min) / np.where(bottom, 1.0, before)
        height = np.where(bottom, initial_lr - self.eta_min, present_height)
        return self.eta_min + height * now


class LambdaLR(Scheduler):
    """lr = initial_lr · lr_lambda(epoch), from epoch 0 on. Give one function, or one for each group."""

    def __init__(self, optimizer: Optimizer, lr_lambda: Factor | Sequence[Factor]) -> None:
        self.lr_lambdas = _for_each_group("lr_lambda", lr_lambda, optimizer)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError("lr_lambda must be a function of the epoch, such as lambda epoch: 0.95**epoch.")
        super().__init__(optimizer)
        self._go_to(read(self._epoch))

    def check_start(self) -> None:
        """It starts from the initial rate, whatever the present one is."""

    def step(self) -> None:
        self._go_to(read(self._epoch) + 1)

    def _go_to(self, epoch: Array) -> None:
        factors = [_factor(epoch, function=function) for function in self.lr_lambdas]
        assign(self._epoch, epoch)
        for group, factor in zip(self.optimizer.param_groups, factors):
            assign(group.rate, group.settings["initial_lr"] * factor)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"lr_lambdas": [None] * len(self.lr_lambdas)}  # PyTorch looks for it


def _call_lambda(epoch: Array, function: Factor) -> Array:
    return np.float64(checked("lr", function(int(epoch))))


_factor = Op("lr_lambda", _call_lambda, None)  # as an op, any Python function can run inside a compiled step


class ReduceLROnPlateau(Scheduler):
    """Multiply the rate by `factor` once a metric has failed to improve for more than `patience` epochs.

    Call `step(metric)`; `fit` passes the validation loss, or else the training loss. To improve is to beat
    the best so far by `threshold`: a share of it ("rel") or an amount ("abs"). After a cut, `cooldown` epochs
    do not count. No rate goes below `min_lr`, or changes by `eps` or less.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if mode not in ("min", "max"):
            raise ValueError(f"mode must be 'min' or 'max', not {mode!r}.")
        if threshold_mode not in ("rel", "abs"):
            raise ValueError(f"threshold_mode must be 'rel' or 'abs', not {threshold_mode!r}.")
        if checked("factor", factor) >= 1:
            raise ValueError(f"factor must be below 1, not {factor}.")
        self.mode, self.threshold_mode, self.factor = mode, threshold_mode, float(factor)
        self.patience = whole_number("patience", patience, least=0)
        self.cooldown = whole_number("cooldown", cooldown, least=0)
        self.threshold, self.eps = checked("threshold", threshold), checked("eps", eps)
        floors = [checked("min_lr", x) for x in _for_each_group("min_lr", min_lr, optimizer)]
        self.min_lr = floors if np.ndim(min_lr) else floors[0]
        super().__init__(optimizer, mode, self.factor, self.patience)
        self._kept = {
            name: optimizer.schedule_counter(f"{self._name}.{name}", self.check_start)
            for name in ("best", "num_bad_epochs", "cooldown_counter")
        }

    def step(self, metrics: Any = None) -> None:
        """Note this epoch's metric, and cut the rate if that is due."""
        if metrics is None or np.size(metrics) != 1:
            raise TypeError("ReduceLROnPlateau needs the one number that it watches: step(validation_loss).")
        floors = _for_each_group("min_lr", self.min_lr, self.optimizer)
        sign, best = 1 if self.mode == "min" else -1, self._best()
        now, kept = read(as_value(metrics)).astype(np.float64).reshape(()), self._kept
        margin = sign * self.threshold
        goal = best * (1 - margin) if self.threshold_mode == "rel" else best - margin
        improved = sign * now < sign * goal
        cooling = read(kept["cooldown_counter"])
        bad = np.where(improved | (cooling > 0), 0, read(kept["num_bad_epochs"]) + 1)
        due = bad > self.patience
        for group, floor in zip(self.optimizer.param_groups, floors):
            lr = read(group.rate)
            cut = np.maximum(lr * self.factor, floor)
            assign(group.rate, np.where(due & (lr - cut > self.eps), cut, lr))
        assign(kept["best"], np.where(improved, now, best))
        assign(kept["num_bad_epochs"], np.where(due, 0, bad))
        assign(kept["cooldown_counter"], np.where(due, self.cooldown, np.maximum(cooling - 1, 0)))
        assign(self._epoch, read(self._epoch) + 1)

    def _best(self) -> Array:
        worst = math.inf if self.mode == "min" else -math.inf
        return np.where(read(self._epoch) == 0, worst, read(self._kept["best"]))

    def state_dict(self) -> dict[str, Any]:
        counts = {name: int(x) for name, x in self._kept.items() if name != "best"}
        return super().state_dict() | counts | {"best": float(self._best())}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        numbers = {value: np.float64(saved[name]) for name, value in self._kept.items()}
        super().load_state_dict(saved)
        for value, number in numbers.items():
            assign(value, number)


def _for_each_group(name: str, given: Any, optimizer: Optimizer) -> list[Any]:
    count = len(getattr(optimizer, "param_groups", [None]))
    if isinstance(given, list | tuple) and len(given) != count:
        raise ValueError(f"{name} has {len(given)} entries, but the optimizer has {count} groups.")
    return list(given) if isinstance(given, list | tuple) else [given] * count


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
