"""Optimizers' paths over a loss surface."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine import Array, Value, as_value, no_grad, setting
from ..nn.roles import one_number
from .plots import COLORS, as_numbers, axes_for
from .style import INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GRID = 60  # points along each side, at each of which the loss is called


def loss_surface(
    loss: Callable[[Value], Any],
    start: Any,
    optimizers: Mapping[str, Callable[[list[Value]], Any]],
    *,
    steps: int = 100,
    limits: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The contours of `loss(w)`, for w of two numbers, and the path that each optimizer takes from `start`.

        loss_surface(lambda w: w[0] ** 2 + 10 * w[1] ** 2, [-4, 1], {"SGD": lambda p: optim.SGD(p, lr=0.09)})

    Each of `optimizers` makes an optimizer from a list of parameters. `limits` is ((left, right), (bottom,
    top)); by default it takes in every path that ends lower than it began.
    """
    start = as_numbers(start).astype(float)
    if start.shape != (2,) or not np.isfinite(start).all():
        raise ValueError(f"start must be two finite numbers, not {start.tolist()!r:.60}.")
    if not isinstance(optimizers, Mapping) or not all(map(callable, optimizers.values())):
        raise TypeError(
            "optimizers maps each name to a function that makes one, as in "
            '{"Adam": lambda p: optim.Adam(p, lr=0.1)}.'
        )
    if not isinstance(steps, int | np.integer) or steps < 0:
        raise ValueError(f"steps must be a whole number, 0 or more, not {steps!r}.")

    @no_grad()
    def height(point: Array) -> float:
        return float(one_number(as_value(loss(Value(point)))).item())

    with np.errstate(all="ignore"):
        first = height(start)
        paths = {name: _path(loss, start, make, steps) for name, make in optimizers.items()}
        ends = {name: height(path[-1]) for name, path in paths.items()}
        if limits is None:
            limits = _round([start, *(path for name, path in paths.items() if ends[name] <= first)])
        if np.shape(limits) != (2, 2):
            raise ValueError(f"limits must be ((left, right), (bottom, top)), not {limits!r:.60}.")
        across, up = np.meshgrid(*(np.linspace(low, high, _GRID) for low, high in limits))
        heights = np.ma.masked_invalid(np.apply_along_axis(height, -1, np.stack([across, up], axis=-1)))

    ax = axes_for(ax, (6, 4.6))
    _contours(ax, across, up, heights)
    for i, (name, path) in enumerate(paths.items()):
        label = f"{name}: {ends[name]:.3g}".replace("$", r"\$")
        if not ends[name] <= first:  # follow it only until it leaves the picture, or it scribbles over it
            is_out = ((path < np.min(limits, axis=1)) | (path > np.max(limits, axis=1))).any(axis=1)
            path, label = path[: np.argmax([*is_out, True]) + 1], f"{label} (diverges)"
        ax.plot(*path.T, ".-", color=COLORS[i % len(COLORS)], lw=1.4, ms=3, label=f" {label}")
    ax.plot(*start, "o", color=INK)
    ax.set(xlim=limits[0], ylim=limits[1], xlabel="$w_0$", ylabel="$w_1$")
    if paths:
        ax.legend(title=f"loss after {steps} steps", fontsize="small", handletextpad=0.3)
    return ax


def _round(paths: list[Array]) -> Array:
    """Limits that take in `paths`, with a margin."""
    points = np.vstack(paths)
    sides = np.ptp(points, axis=0)
    margin = 0.2 * np.maximum(sides, 0.3 * sides.max()) if sides.any() else 1
    return np.stack([points.min(axis=0) - margin, points.max(axis=0) + margin], axis=1)


def _contours(ax: Axes, across: Array, up: Array, heights: Array) -> None:
    """Levels at quantiles show the floor of a valley as well as its walls."""
    shares = np.linspace(0, 1, 16) ** 2
    levels = np.unique(np.quantile(heights.compressed(), shares) if heights.count() else 0)
    if len(levels) > 1:
        greys = [str(x) for x in np.linspace(1, 0.78, len(levels) - 1)]
        ax.contourf(across, up, heights, levels, colors=greys)
        ax.contour(across, up, heights, levels, colors="#98a2b3", linewidths=0.5, linestyles="solid")


def _path(
    loss: Callable[[Value], Any], start: Array, make: Callable[[list[Value]], Any], steps: int
) -> Array:
    """The points visited, (steps + 1, 2), or fewer if the numbers overflow."""
    w = Value(start)
    optimizer, points = make([w]), [start]

    def slope() -> Value:
        optimizer.zero_grad()
        with setting(grad_enabled=True):
            value: Value = loss(w)
        value.backward()
        return value

    for _ in range(steps):
        optimizer.step(slope)
        points.append(w.numpy())
        if not np.isfinite(points[-1]).all():
            break
    return np.array(points)
