"""Checking what `fit` and `predict` are given, apart from the data, before anything is trained."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any

from .. import nn
from ..engine import as_value
from ..engine.closures import takes
from ..nn.modes import evaluating
from ..nn.module import watching
from ..optim import Optimizer, ReduceLROnPlateau
from .data import NDArray

Metric = Callable[[Any, Any], float]


def count(name: str, number: Any, least: int = 1) -> int:
    if not hasattr(number, "__index__") or number < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {number!r}.")
    return operator.index(number)


def check_optimizer(optimizer: Any, model: Any) -> None:
    if not isinstance(optimizer, Optimizer):
        raise TypeError(
            "optimizer must be an optimizer, as in optimizer=optim.SGD(model.parameters(), lr=0.1)."
        )
    if isinstance(model, nn.Module) and not any(p in optimizer.state for p in model.parameters()):
        raise ValueError(
            "The optimizer holds none of this model's parameters, so nothing would be trained. "
            "Make it after the model, from model.parameters()."
        )


def check_hooks(optimizer: Optimizer, scheduler: Any, on_epoch: Any) -> None:
    if scheduler is not None and (isinstance(scheduler, type) or not hasattr(scheduler, "step")):
        raise TypeError("scheduler must be a schedule, as in scheduler=optim.StepLR(optimizer, 10).")
    if getattr(scheduler, "optimizer", optimizer) is not optimizer:
        raise ValueError("The scheduler belongs to another optimizer. Make it from the one given to fit.")
    if isinstance(scheduler, ReduceLROnPlateau) and scheduler.mode == "max":
        raise ValueError(
            "fit shows ReduceLROnPlateau the loss, which should fall, but its mode is 'max'. For a metric, "
            "step it yourself: on_epoch=lambda _, history: schedule.step(history.latest()['val_accuracy'])."
        )
    if on_epoch is not None and not takes(on_epoch, 2):
        raise TypeError("on_epoch must be a function of two arguments, (epoch, history).")


def check_batch_norm(model: Any, x: NDArray, size: int) -> None:
    """Refuse a batch of one row if a batch norm would then have one number for each channel."""
    modules = model.modules() if isinstance(model, nn.Module) else []
    norms = [m for m in modules if isinstance(m, nn.BatchNorm1d | nn.BatchNorm2d)]
    norms = [norm for norm in norms if norm.training or not model.training]  # less the frozen ones
    if not norms or len(x) < 2 or (len(x) - 1) % size:
        return

    def check(module: Any, inputs: tuple[Any, ...], output: Any) -> None:
        if module in norms and output.size == 2 * module.num_features:
            better = next(n for n in range(size + 1, len(x) + 1) if (len(x) - 1) % n)
            raise ValueError(
                f"batch_size={size} leaves a batch of one row among the {len(x)} training rows, and "
                f"{type(module).__name__} cannot normalise a single row. Use batch_size={better}."
            )

    with evaluating(), watching(check):
        model(as_value(x[:2]))


def named(metrics: Any) -> dict[str, Metric]:
    """One metric, several, or a mapping of them, as a dict with distinct names."""
    metrics = [metrics] if callable(metrics) or isinstance(metrics, str) else metrics or ()
    functions = list(metrics.values() if isinstance(metrics, Mapping) else metrics)
    if odd := [metric for metric in functions if not callable(metric)]:
        raise TypeError(f"metrics takes functions, as in metrics=[tg.metrics.accuracy], not {odd[0]!r}.")
    if isinstance(metrics, Mapping):
        return dict(metrics)
    found: dict[str, Metric] = {}
    for metric in functions:
        name = getattr(getattr(metric, "func", metric), "__name__", "metric")
        found[f"{name}_{len(found)}" if name in found else name] = metric
    return found
