"""For a model of one or two inputs: what it and its neurons answer, all over the line or the plane."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import nn
from ..engine import Array
from . import probe
from .movie_frames import Model, run
from .style import number

SIDE = 49  # points along each axis; a neuron's tile takes every third one
MOST_NEURONS, MOST_COLUMNS, MOST_OUTPUTS = 8, 6, 12
Reading = dict[str, Any]  # of the output: its kind, its numbers, the targets and a caption


@dataclass
class Shot:
    """One frame of the scene."""

    output: Array  # (outputs, *grid)
    tiles: list[Array]  # for each column of neurons, (neurons, *coarse grid)
    weights: list[Array]  # into each column but the first, (neurons, neurons before + 1), with the bias last


class Scene:
    def __init__(self, model: Model, x: Array, y: Array) -> None:
        """Raises whatever the model raises, if it cannot take the numbers between its inputs."""
        self.model, self.points, self.y = model, *(a.reshape(len(x), -1).astype(float) for a in (x, y))
        low, high = self.points.min(0), self.points.max(0)
        margin = np.where(high > low, (high - low) * 0.08, 1)
        self.limits = np.stack([low - margin, high + margin], axis=1)
        axes = np.meshgrid(*[np.linspace(start, stop, SIDE) for start, stop in self.limits])
        self.shape = axes[0].shape
        self.grid = (
            np.stack(axes, -1).reshape(-1, *x.shape[1:]).astype(x.dtype if x.dtype.kind == "f" else float)
        )
        self.chain = None  # the columns of a plain chain of dense layers, whose weights can be drawn
        if isinstance(model, nn.Module):
            self.chain = probe.columns(model, probe.run(model, (self.grid[:2],)))
        if self.chain and len(self.chain) > MOST_COLUMNS:
            self.chain = None
        output, calls = run(model, self.grid)
        first = self._into_dense(calls)[:1]
        self.is_raw = any(
            x.size == self.grid.size and np.allclose(x.flat, self.grid.flat, 1e-6) for x in first
        )
        sizes = [x.shape[1] for x in self._activations(output, calls)]
        letters = ["x′" if self.chain and not self.is_raw else "x", *"hijk"[: len(sizes) - 2], "o"]
        functions = [column.function.lower() for column in self.chain] if self.chain else [""] * len(sizes)
        self.columns = [{"size": n, "letter": x, "function": f} for n, x, f in zip(sizes, letters, functions)]

    @staticmethod
    def of(model: Model, x: Array, y: Array) -> Scene | None:
        if x.shape[1:] not in ((), (1,), (2,)) or not np.isfinite(x).all():
            return None
        try:
            scene = Scene(model, x, y)
            outputs = len(scene.shot().output)
        except Exception:  # as when the inputs are the indices of an embedding
            return None
        return scene if outputs <= MOST_OUTPUTS and y.size in (len(x), len(x) * outputs) else None

    def _into_dense(self, calls: list[Any]) -> list[Array]:
        """What goes into a dense layer has been through its activation, be that a module or a function."""
        dense = [ins for module, ins, _ in calls if probe.is_dense(module, self.model)]
        return [self._stacked(ins) for ins in dense if np.shape(ins[0])[:1] == (len(self.grid),)]

    def _activations(self, output: Array, calls: list[Any]) -> list[Array]:
        """(points, neurons), for each column of the diagram."""
        found = [self._stacked([self.grid])] * (not self.is_raw and not self.chain) + self._into_dense(calls)
        return [*found[: MOST_COLUMNS - 1], self._stacked([output])]

    def _stacked(self, values: list[Any]) -> Array:
        arrays = [x.frozen() if hasattr(x, "frozen") else x for x in values]
        return np.concatenate([x.reshape(len(self.grid), -1) for x in arrays], axis=1)

    def shot(self) -> Shot:
        output, calls = run(self.model, self.grid)
        maps = [x.T.reshape(-1, *self.shape) for x in self._activations(output, calls)]
        coarse = (slice(MOST_NEURONS), *[slice(None, None, 3)] * len(self.shape))
        weights = []
        for module, _, _ in calls if self.chain else ():
            if probe.is_dense(module, self.model):
                matrix, bias = probe.weights_of(module)
                bias = np.zeros(len(matrix)) if bias is None else bias
                weights.append(np.column_stack([matrix[:, :MOST_NEURONS], bias])[:MOST_NEURONS].astype("f4"))
        return Shot(maps[-1].astype("f4"), [x[coarse].astype("f4") for x in maps], weights)

    def data(self, shots: list[Shot], threshold: float | None, at_points: Array) -> dict[str, Any]:
        """What a page or a GIF draws. `at_points` is the last frame's output for the data."""
        columns = []
        for i, about in enumerate(self.columns):
            tiles = np.array([shot.tiles[i] for shot in shots])
            peaks = np.abs(tiles).max(tuple(range(2, tiles.ndim)), keepdims=True)
            weights = np.array([shot.weights[i - 1] for shot in shots]) if i and self.chain else None
            columns.append(
                {**about, "tiles": _bytes(tiles / np.where(peaks > 0, peaks, 1)), "weights": weights}
            )
        outputs = np.array([shot.output for shot in shots])
        reading = self._as_classes(outputs, threshold, at_points) or self._as_quantities(outputs)
        return {
            "limits": self.limits.tolist(),
            "points": self.points.astype("f4"),
            "columns": columns,
            **reading,
        }

    def _as_classes(self, outputs: Array, threshold: float | None, at_points: Array) -> Reading | None:
        """If the targets are classes. `outputs` is (frames, outputs, *grid)."""
        y, are_chances = self.y, not ((outputs < 0) | (outputs > 1)).any()
        if outputs.shape[1] == 1:
            if not (set(y.flat) <= {0, 1} or set(y.flat) <= {-1, 1}):
                return None
            if threshold is None:
                # A least-squares fit to 0 and 1 divides at 0.5. Logits lie round 0, so they are further off.
                is_near = y.min() >= 0 and np.mean(np.square(at_points.ravel() - y[:, 0])) <= 0.25
                threshold = 0.5 if are_chances or is_near else 0
            if len(self.shape) == 1:
                is_logit = threshold == 0 and y.min() >= 0
                return (
                    _curves(1 / (1 + np.exp(-outputs)), y, "σ(output), and the targets") if is_logit else None
                )
            lead = (outputs - threshold) * (8 if threshold == 0.5 else 1)
            caption = f"the line is where the output is {threshold:g}"
            return _regions(np.concatenate([-lead, lead], axis=1), y[:, 0] > 0, caption)
        if y.shape[1] > 1 and not (np.isin(y, (0, 1)).all() and (y.sum(1) == 1).all()):
            return None
        classes = y[:, 0] if y.shape[1] == 1 else y.argmax(1)
        scores = np.log(outputs.clip(1e-30)) if are_chances else outputs
        second, best = np.moveaxis(np.sort(scores, axis=1)[:, -2:, None], 1, 0)
        if len(self.shape) == 1:
            powers, targets = np.exp(scores - best), classes[:, None] == np.arange(outputs.shape[1])
            chances = powers / powers.sum(1, keepdims=True)
            return _curves(chances, np.where(targets, 1, np.nan), "each class's probability", (0, 1))
        return _regions(scores - np.where(scores == best, second, best), classes, "the likeliest class")

    def _as_quantities(self, outputs: Array) -> Reading:
        if len(self.shape) == 1:
            return _curves(outputs, self.y, "the output, and the targets")
        low, high = _extent(self.y[:, 0])
        surface, targets = (2 * (x - low) / (high - low) - 1 for x in (outputs[:, :1], self.y[:, 0]))
        caption = f"o1, from blue at {number(low, 3)} to orange at {number(high, 3)}"
        return {"kind": "surface", "output": _bytes(surface), "targets": targets, "caption": caption}


def _regions(leads: Array, classes: Array, caption: str) -> Reading:
    """`leads` says by how much each class is ahead of the best of the others."""
    output = _bytes(leads / (np.abs(leads) + 2))
    return {"kind": "classes", "output": output, "targets": classes.clip(0) * 1.0, "caption": caption}


def _curves(outputs: Array, targets: Array, caption: str, extent: Array = None) -> Reading:
    low, high = extent or _extent(targets)
    shown = [low - 0.15 * (high - low), high + 0.15 * (high - low)]
    return {"kind": "curves", "output": outputs, "targets": targets, "range": shown, "caption": caption}


def _extent(y: Array) -> tuple[float, float]:
    finite = y[np.isfinite(y)].tolist() or [0]
    return min(finite), max(finite) + (max(finite) == min(finite))


def _bytes(x: Array) -> Array:
    """Numbers from −1 to 1 as 0 to 254."""
    return np.rint(127 + 127 * np.nan_to_num(x).clip(-1, 1)).astype("u1")
