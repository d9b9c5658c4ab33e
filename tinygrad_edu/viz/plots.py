"""Plots of models and their predictions. Each draws on `ax`, or on a new figure, and returns the axes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine import Array, Value, no_grad
from ..engine.transforms import elementwise_grad
from ..metrics import classes, threshold_for
from ..nn.modes import evaluating
from ..nn.roles import check_model

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

# Blue against orange, and then the Okabe-Ito colours, which colour-blind readers can tell apart.
COLORS = ("#2f7fc1", "#e8821e", "#009e73", "#cc79a7", "#f0e442", "#56b4e9", "#d55e00", "#444444")
_MARKERS = "o^sDvPX"
_GRID = 200  # points along each side of a decision boundary's plot
_MOST_CLASSES, _MOST_COUNTS = 1000, 20


def decision_boundary(
    model: Callable[[Any], Any], x: Any, y: Any, *, threshold: float | None = None, ax: Axes | None = None
) -> Axes:
    """The points `x` (N, 2) by their classes `y`, over the regions that `model` gives to each class.

    `model` takes a batch, and gives what `metrics.accuracy` takes. It runs in eval mode. One score for
    each point is a probability, unless `threshold` says where the classes divide. For classes -1 and 1, other
    scores divide at 0.
    """
    check_model(model)
    points, labels = as_numbers(x), as_numbers(y)
    if points.ndim != 2 or points.shape[1] != 2 or not len(points) or not np.isfinite(points).all():
        raise ValueError(f"A decision boundary needs finite points of shape (N, 2), but got {points.shape}.")
    if labels.shape[:1] != points.shape[:1]:
        raise ValueError(f"There are {len(points)} points, but the classes have shape {labels.shape}.")
    labels = labels.reshape(len(points), -1)
    labels = labels[:, 0] if labels.shape[1] == 1 else labels.argmax(axis=1)
    low, high = points.min(axis=0).astype(float), points.max(axis=0).astype(float)
    margin = np.where(high > low, (high - low) * 0.1, 1)
    across, up = np.meshgrid(*np.linspace(low - margin, high + margin, _GRID).T)
    scores = _outputs(model, np.stack([across.ravel(), up.ravel()], axis=1))

    kinds = np.unique(labels)
    two_sides = scores.shape[-1] == 1 and len(kinds) <= 2 and (kinds <= 1).all()
    if threshold is not None and not two_sides:
        raise ValueError("A threshold is for one score per point, and classes 0 and 1, or -1 and 1.")
    leaning = _leaning(scores[..., 0], threshold, signed=kinds[0] == -1) if two_sides else None

    ax = axes_for(ax, (5, 4.4))
    if leaning is not None:
        _shade_scores(ax, across, up, leaning)
        places = (kinds > 0).astype(int)
    else:
        regions = scores.argmax(axis=-1) if scores.shape[-1] > 1 else scores[..., 0].round()
        known = np.union1d(kinds, regions)
        _shade_regions(ax, across, up, np.searchsorted(known, regions))
        places = np.searchsorted(known, kinds)
    for kind, i in zip(kinds, places):
        x1, x2 = points[labels == kind].T
        color, marker = COLORS[i % len(COLORS)], _MARKERS[i % len(_MARKERS)]
        ax.scatter(x1, x2, 26, color, marker=marker, ec="white", lw=0.5, label=f"{kind:g}", zorder=3)
    ax.set(xlabel="$x_1$", ylabel="$x_2$")
    ax.legend(title="class", loc="best", fontsize="small", handletextpad=0.2)
    return ax


def _outputs(model: Callable[[Any], Any], grid: Array) -> Array:
    with evaluating():
        scores = np.asarray(model(grid), dtype=float)
    if scores.shape[:1] != grid.shape[:1]:
        raise ValueError(f"The model must give one row per point, but {grid.shape} gave {scores.shape}.")
    if np.isnan(scores).any():
        raise ValueError("The model gives NaN. tg.detect_anomaly() finds where it arises.")
    return scores.reshape(_GRID, _GRID, -1)


def _leaning(scores: Array, threshold: float | None, signed: bool) -> Array:
    """From -1 where the model is sure of the lower class to 1 where it is sure of the higher."""
    if threshold is None:
        threshold = 0 if signed and scores.min() < 0 else threshold_for(scores)
    return np.clip(2 * scores - 1, -1, 1) if threshold == 0.5 else np.tanh((scores - threshold) / 2)


def _shade_scores(ax: Axes, across: Array, up: Array, leaning: Array) -> None:
    """Two classes: deeper where the model is surer, with a line where it changes its mind."""
    ax.pcolormesh(across, up, leaning, cmap=diverging(), vmin=-2.6, vmax=2.6, rasterized=True)
    if leaning.min() < 0 < leaning.max():
        ax.contour(across, up, leaning, levels=[0], colors="#1f2430", linewidths=1)


def _shade_regions(ax: Axes, across: Array, up: Array, regions: Array) -> None:
    from matplotlib.colors import to_rgba_array

    tints = 0.7 + 0.3 * to_rgba_array(COLORS)[:, :3]
    ax.pcolormesh(across, up, tints[regions % len(COLORS)], rasterized=True)
    for i in np.unique(regions)[1:]:
        ax.contour(across, up, regions == i, levels=[0.5], colors="#1f2430", linewidths=0.8)


def confusion_matrix(
    predictions: Any,
    targets: Any,
    *,
    threshold: float | None = None,
    names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """How often each true class (a row) was taken for each class (a column).

    The arguments are those of `metrics.accuracy`. `names[i]` is the name of class i.
    """
    predicted, true = classes(predictions, targets, threshold=threshold)
    kinds = np.union1d(predicted, true)
    if names is not None:
        if kinds.dtype.kind == "U" or kinds[0] < 0 or kinds[-1] >= len(names):
            raise ValueError(f"{len(names)} names do not cover the classes {kinds[0]} to {kinds[-1]}.")
        kinds = np.arange(len(names))
    if (n := len(kinds)) > _MOST_CLASSES:
        raise ValueError(f"There are {n:,} classes, and a confusion matrix shows {_MOST_CLASSES:,} at most.")
    cells = np.searchsorted(kinds, true) * n + np.searchsorted(kinds, predicted)
    counts = np.bincount(cells, minlength=n * n).reshape(n, n)

    ax = axes_for(ax, (side := min(3 + 0.25 * n, 8), side))
    ax.imshow(counts, cmap="Blues", vmin=0)
    for (row, column), count in np.ndenumerate(counts) if n <= _MOST_COUNTS else ():
        color = "white" if count > 0.6 * counts.max() else "#1f2430" if count else "#b8bfcc"
        ax.text(column, row, str(count), ha="center", va="center", color=color, size=9 if n > 5 else 11)
    ticks = range(0, n, math.ceil(n / _MOST_COUNTS))
    texts = [str((kinds if names is None else names)[i]) for i in ticks]
    slant: dict[str, Any] = {"rotation": 45, "ha": "right"} if n * max(map(len, texts)) > 30 else {}
    ax.set_xticks(ticks, texts, parse_math=False, **slant)
    ax.set_yticks(ticks, texts, parse_math=False)
    ax.set(xlabel="predicted", ylabel="true", title=f"{np.trace(counts):,} of {len(true):,} right")
    return ax


def weight_images(weights: Any, shape: Sequence[int] | None = None, *, ax: Axes | None = None) -> Axes:
    """Each neuron's weights as a picture of what it looks for: orange is positive and blue negative.

    `weights` has a neuron in each row, as a layer's has. `shape` is (height, width), or for colour
    (3, height, width) or (height, width, 3); a convolution's weights need none. Each picture has its own
    scale, and one in colour shows zero as grey.
    """
    array = as_numbers(weights).astype(float)
    shape = array.shape[1:] if shape is None else tuple(shape)
    if len(shape) not in (2, 3) or not array.size:
        raise ValueError(f"Pass the shape of one picture, such as (28, 28) or (3, 64, 64), not {shape}.")
    pixels = math.prod(shape)
    if pixels not in (array.size, math.prod(array.shape[1:])):
        hint = " Each row must be a neuron: pass weights.T." if array.shape[:1] == (pixels,) else ""
        raise ValueError(f"Weights of shape {array.shape} are not pictures of shape {shape}.{hint}")
    images = array.reshape(-1, *shape)
    peaks = np.abs(images).max(axis=tuple(range(1, images.ndim)), keepdims=True)
    images = (images / np.where(peaks > 0, peaks, 1) + 1) / 2
    if len(shape) == 3 and (shape[0] == 3 or (shape[2] == 3 and shape[1] > 3)):  # not a 3 × 3 kernel
        images = np.moveaxis(images, 1, -1) if shape[0] == 3 else images
    else:  # one picture a channel
        images = images[..., 0] if shape[2:] == (1,) else images
        images = diverging()(images.reshape(-1, *images.shape[-2:]))[..., :3]

    count, height, width, _ = images.shape
    columns = math.ceil(math.sqrt(count))
    rows, gap = math.ceil(count / columns), max(1, width // 14)
    sheet = np.zeros((rows * columns, height + gap, width + gap, 4))
    sheet[:count, :height, :width] = np.concatenate([images, np.ones((count, height, width, 1))], axis=-1)
    sheet = sheet.reshape(rows, columns, *sheet.shape[1:]).swapaxes(1, 2)
    ax = axes_for(ax, (5.5, 5.5 * rows / columns))
    ax.imshow(sheet.reshape(rows * (height + gap), -1, 4)[:-gap, :-gap], interpolation="nearest")
    ax.set_axis_off()
    return ax


def activation(
    fn: Callable[[Any], Any], *, limits: tuple[float, float] = (-4, 4), ax: Axes | None = None
) -> Axes:
    """An elementwise function or layer, and the derivative that autograd finds for it."""
    if isinstance(fn, type) or not callable(fn):
        raise TypeError(f"activation takes a function or a layer, such as F.relu or nn.ReLU(), not {fn!r}.")
    x = np.linspace(*limits, 800)
    with no_grad():
        y = as_numbers(fn(Value(x)))
        coupled = y.shape != x.shape or not np.allclose(as_numbers(fn(Value(x[:9]))), y[:9], equal_nan=True)
    if coupled:
        raise ValueError(
            "This function mixes its inputs, so it has no single curve. Vary one and hold the others, as in "
            "lambda x: tg.stack([x, 0 * x], axis=1).softmax()[:, 0]."
        )
    slope = as_numbers(elementwise_grad(fn)(x))
    ax = axes_for(ax, (4.5, 3.2))
    ax.axhline(0, color="#b8bfcc", lw=0.8)
    ax.axvline(0, color="#b8bfcc", lw=0.8)
    ax.plot(x, _broken_at_jumps(y), color=COLORS[0], lw=2, label="$f(x)$")
    ax.plot(x, _broken_at_jumps(slope), color=COLORS[1], lw=2, ls="--", label="$f\\,'(x)$")
    name = getattr(fn, "__name__", type(fn).__name__)
    ax.set_title("" if name == "<lambda>" else name, parse_math=False)
    ax.set(xlabel="$x$", xlim=limits)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    return ax


def _broken_at_jumps(y: Array) -> Array:
    """A line across a jump would show values that the function never takes."""
    y = np.where(np.isfinite(y), y, np.nan)
    rises = np.abs(np.diff(y))
    y[2:-1][rises[1:-1] > 1e-3 + 10 * (rises[:-2] + rises[2:])] = np.nan
    return y


def as_numbers(data: Any) -> Array:
    if callable(data):
        raise TypeError(f"Expected numbers, not a {type(data).__name__}. For its weights, pass layer.weight.")
    with no_grad():
        array = np.asarray(data)
    if array.dtype.kind in "US" or (array.size and isinstance(array.flat[0], str)):
        raise TypeError("Expected numbers, not text. Number the classes: np.unique(y, return_inverse=True).")
    return array * 1  # booleans as 0 and 1


def diverging() -> Colormap:
    from matplotlib.colors import LinearSegmentedColormap

    return LinearSegmentedColormap.from_list("signs", [COLORS[0], "#f7f7f7", COLORS[1]], N=255)


def axes_for(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(figsize=size, layout="constrained")[1]
