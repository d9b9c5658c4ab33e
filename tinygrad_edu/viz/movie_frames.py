"""Measuring a model for one frame of a movie, in a way that leaves no trace in it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import nn
from ..engine import Array, Value, as_value, trial_run
from ..engine.tree import leaves
from ..nn.modes import evaluating
from ..nn.module import watching
from .computation import Computation
from .names import Names
from .style import titled

BINS = 20  # of a histogram
Model = Callable[[Any], Any]
Called = tuple[Any, list[Any], list[Any]]  # a module, with what went in and what came out


@dataclass
class Layer:
    name: str
    module: Any  # `None` for a parameter that belongs to none
    parameters: list[Value]


@contextmanager
def untouched(modules: list[Any]) -> Iterator[None]:
    """Afterwards, put back every Value and random draw, and whatever a `forward` has stored in `modules`."""
    attributes = [(vars(module), dict(vars(module))) for module in modules]
    try:
        with trial_run(), np.errstate(all="ignore"):
            yield
    finally:
        for now, before in attributes:
            now.clear()
            now.update(before)


def run(model: Model, x: Array) -> tuple[Array, list[Called]]:
    """The first output of `model` in eval mode, and the calls of its modules."""
    calls: list[Called] = []
    with evaluating(), watching(lambda module, ins, out: calls.append((module, leaves(ins), leaves(out)))):
        return np.asarray(leaves(model(as_value(x)))[0]), calls


def layers_of(model: Model, x: Array) -> tuple[list[Layer], list[Any]]:
    """The layers of `model`, and all its modules. What a plain function uses is found by running it."""
    if isinstance(model, nn.Module):
        named, loose = list(model.named_modules()), {}
    else:
        with untouched([]):
            behind = Computation([out for out in leaves(model(as_value(x))) if isinstance(out, Value)])
        names = Names(behind) if behind.roots else str
        named = [(behind.module_names[key], module) for key, module in behind.modules.items()]
        loose = {p: str(names(p)) for p in behind.values if p.requires_grad and not p.op}
    layers, skipped = [], {id(n) for _, m in named if isinstance(m, nn.scalar.Layer) for n in m.neurons}
    for name, module in named:
        children = [child for child in module.children() if id(child) not in skipped]
        theirs = {p for child in children for p in child.parameters()}
        own = [p for p in module.parameters() if p not in theirs]
        is_idle = children or isinstance(module, nn.Flatten | nn.Dropout | nn.Identity)
        if id(module) not in skipped and (own or not is_idle):
            layers.append(Layer(titled(name, module), module, own))
    owned = {p for layer in layers for p in layer.parameters}
    layers += [Layer(name, None, [p]) for p, name in loose.items() if p not in owned]
    layers += [Layer("output", model, [])] * all(layer.module is None for layer in layers)
    return layers, [module for _, module in named]


def measured(
    layers: list[Layer], calls: list[Called], before: dict[Value, Array], now: dict[Value, Array]
) -> dict[str, Array]:
    """Each figure as an array with a row for each layer. What a layer does not have is NaN."""
    outputs: dict[int, list[Array]] = defaultdict(list)
    for module, _, out in calls:
        outputs[id(module)] += [x.frozen() if isinstance(x, Value) else x for x in out if hasattr(x, "dtype")]
    rows = [
        _of_activations(outputs[id(layer.module)]) | _of_parameters(layer.parameters, before, now)
        for layer in layers
    ]
    return {name: np.array([row[name] for row in rows], "f4") for name in rows[0]}


def _of_activations(arrays: list[Array]) -> dict[str, Array]:
    x = np.concatenate([np.empty(0), *arrays], axis=None)
    if not x.size or not np.isfinite(x).all():
        return {"mean": np.nan, "spread": np.nan, "range": [np.nan] * 2, "histogram": np.zeros(BINS)}
    low, high = x.min(), x.max()
    bins = ((x - low) * (BINS / (high - low or 1))).astype(int).clip(0, BINS - 1)
    counts = np.bincount(bins, minlength=BINS)
    return {"mean": x.mean(), "spread": x.std(), "range": [low, high], "histogram": counts / counts.max()}


def _of_parameters(
    parameters: list[Value], before: dict[Value, Array], now: dict[Value, Array]
) -> dict[str, Array]:
    grads = [grad for p in parameters if (grad := p.frozen_grad()) is not None]
    old = {p: before[p] for p in parameters if p in before}
    return {"gradient": _rms(grads), "ratio": _rms([now[p] - old[p] for p in old]) / _rms([*old.values()])}


def _rms(arrays: list[Array]) -> Array:
    """The root of the mean square of all the elements."""
    squares = np.float64(sum(np.square(x, dtype=float).sum() for x in arrays))
    return np.sqrt(squares / sum(x.size for x in arrays))


def evenly(items: list[Any], most: int) -> list[Any]:
    """Up to `most` of `items`, at even steps from the first to the last."""
    return [items[i] for i in np.unique(np.linspace(0, len(items) - 1, most).round().astype(int))]


def error_of(output: Array, y: Array) -> dict[str, float]:
    """A loss for a run that reports none, under a name that says what it is."""
    if output.size == y.size:
        return {"mean squared error": float(np.mean(np.square(output.ravel() - y.ravel())))}
    if output.ndim > 1 and output.size == y.size * output.shape[-1]:
        return {"share of wrong classes": float(np.mean(output.argmax(-1).ravel() != y.ravel()))}
    return {}
