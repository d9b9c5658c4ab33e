"""A movie as pictures. Each panel is set up once in Matplotlib, and gives a function that shows a frame."""

from __future__ import annotations

import io
from bisect import bisect
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine import Array
from .movie_frames import evenly
from .plots import COLORS, diverging
from .style import GREY, INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Run = dict[str, Any]  # as `Movie.data` gives it
Show = Callable[[int], None]
SECONDS, MOST_PICTURES = 6, 60
CHARTS = {
    "spread": "activations (standard deviation)",
    "gradient": "gradients (RMS)",
    "ratio": "update / weight",
}


def animation(runs: list[Run]) -> bytes:
    """A GIF that plays in a loop, and rests on its last picture."""
    from PIL import Image

    times = evenly(sorted({time for run in runs for time in run["times"]}), MOST_PICTURES)
    figure, show = _figure(runs)
    pictures = []
    for time in times:
        show(time)
        figure.canvas.draw()
        figure.set_layout_engine("none")  # nothing is to move from now on
        pictures.append(np.array(figure.canvas.buffer_rgba())[..., :3])  # type: ignore[attr-defined]
    # With one palette for all, what stays the same is stored once.
    sample = Image.fromarray(np.vstack(pictures[:: -(len(pictures) // 4 or 1)]))
    palette = sample.quantize(96, Image.Quantize.FASTOCTREE)
    first, *rest = (Image.fromarray(x).quantize(palette=palette, dither=Image.Dither.NONE) for x in pictures)
    pauses = [min(1000 * SECONDS // len(times), 500)] * len(rest) + [2000]
    first.save(file := io.BytesIO(), "gif", save_all=True, append_images=rest, duration=pauses, loop=0)
    return file.getvalue()


def still(runs: list[Run]) -> bytes:
    """The last frame, as a PNG."""
    figure, show = _figure(runs)
    show(max(run["times"][-1] for run in runs))
    figure.savefig(file := io.BytesIO(), format="png")
    return file.getvalue()


def _figure(runs: list[Run]) -> tuple[Figure, Show]:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    panels: list[Callable[[Axes, Run], Show]] = [partial(_chart, name) for name in ("losses", *CHARTS)]
    if all(run["scene"] for run in runs):
        panels = [_network, _scene, panels[0]]
    size = (3.1 * len(panels), 3.1) if len(runs) == 1 else (4.2 * len(runs), 2.3 * len(panels))
    figure = Figure(size, dpi=96, layout="constrained")
    FigureCanvasAgg(figure)
    grid = [figure.subplots(1, len(panels))] if len(runs) == 1 else figure.subplots(len(panels), len(runs)).T
    for ax, other, panel in zip(grid[0], grid[-1], panels) if len(runs) > 1 else ():
        if isinstance(panel, partial):
            ax.sharex(other)
            ax.sharey(other)
    shows = [(run, panel(ax, run)) for run, axes in zip(runs, grid) for panel, ax in zip(panels, axes)]
    for run, axes in zip(runs, grid):
        title = "\n".join(filter(None, [run["name"], axes[0].get_title()]))
        axes[0].set_title(title, size=11, parse_math=False)

    def show(time: int) -> None:
        for run, show_frame in shows:
            show_frame(bisect(run["times"], time) - 1)

    return figure, show


def _chart(name: str, ax: Axes, run: Run) -> Show:
    series = run["losses"] if name == "losses" else dict(zip(run["layers"], run[name].T))
    is_log = name in ("gradient", "ratio")
    lines = []
    for i, (label, y) in enumerate(series.items()):
        y = np.where(np.isfinite(y) & ((y > 0) | (not is_log)), y, np.nan)
        if not np.isnan(y).all():
            lines.append((ax.plot(run["times"], y, color=COLORS[i % len(COLORS)], lw=2)[0], y, label))
    if lines and is_log:  # between whole powers of ten
        low, high = np.floor(np.log10(ax.dataLim.intervaly))
        ax.set(yscale="log", ylim=(10**low, 10 ** (high + 1)))
        ax.minorticks_off()
    handles, labels = [line for line, _, _ in lines], [label.replace("$", r"\$") for _, _, label in lines]
    if name == "losses" and len(lines) > 1:
        ax.legend(handles, labels, frameon=False, fontsize=9, loc="upper right")
    if name == "spread" and not ax.figure.legends and 0 < len(lines) <= len(COLORS):  # one key for all charts
        ax.figure.legend(handles, labels, frameon=False, fontsize=9, loc="outside lower center", ncols=4)
    ax.set_title(CHARTS.get(name) or next(iter(series), "loss"), size=11)
    ax.locator_params("x", nbins=4, integer=True)
    ax.spines[["top", "right"]].set_visible(False)

    def show(frame: int) -> None:
        ax.set_xlabel(f"{run['unit']} {run['times'][frame]:,}")
        for line, y, _ in lines:
            line.set_data(run["times"][: frame + 1], y[: frame + 1])

    return show


def _scene(ax: Axes, run: Run) -> Show:
    scene = run["scene"]
    points, targets, output = scene["points"], scene["targets"], scene["output"]
    outline = INK if scene["kind"] == "surface" else "white"
    dots: dict[str, Any] = {"s": 12, "ec": outline, "lw": 0.4, "zorder": 3}
    ax.set_title(scene["caption"], size=9, color=GREY)
    if scene["kind"] == "curves":
        left, right = scene["limits"][0]
        x = np.linspace(left, right, output.shape[-1])
        lines = [
            ax.plot(x, y, color=INK if len(output[0]) == 1 else color, zorder=4)[0]
            for y, color in zip(output[0], COLORS * 2)
        ]
        for y, color in zip(targets.T, COLORS * 2):
            ax.scatter(points[:, 0], y, color=color, **dots)
        ax.set(xlim=(left, right), ylim=scene["range"])

        def show(frame: int) -> None:
            for line, y in zip(lines, output[frame]):
                line.set_ydata(y)

        return show
    is_classes = scene["kind"] == "classes"
    colors = _rgb(targets.astype(int)) if is_classes else diverging()(targets / 2 + 0.5)
    ax.scatter(*points.T, color=colors, **dots)
    extent = tuple(np.ravel(scene["limits"]))
    image = ax.imshow(np.ones((1, 1, 3)), extent=extent, origin="lower", aspect="auto")
    ax.set(xticks=[], yticks=[])
    return lambda frame: image.set_data(
        _regions(output[frame]) if is_classes else diverging()(_finer(output[frame])[0] * 0.4 + 0.5)
    )


def _rgb(classes: Array) -> Array:
    from matplotlib.colors import to_rgba_array

    return to_rgba_array(COLORS)[classes % len(COLORS), :3]


def _finer(maps: Array) -> Array:
    """Maps of bytes as numbers from −1 to 1, at more points."""
    side = maps.shape[-1]
    between = np.maximum(1 - abs(np.linspace(0, side - 1, 280)[:, None] - np.arange(side)), 0)
    return between @ (maps / 127 - 1) @ between.T


def _regions(leads: Array) -> Array:
    """Each class's colour where it leads, deeper for a longer lead, and a line where the lead changes."""
    leads = _finer(leads)
    best = leads.argmax(0)
    picture = 1 + (_rgb(best) - 1) * (0.08 + 0.1 * np.rint(4 * leads.max(0).clip(0)))[..., None]
    picture[1:, 1:][(best[1:, 1:] != best[:-1, 1:]) | (best[1:, 1:] != best[1:, :-1])] = 0.15
    return picture


def _network(ax: Axes, run: Run) -> Show:
    """Each neuron as a tile of what it responds to, with its weights as lines."""
    from matplotlib.collections import LineCollection

    columns = run["scene"]["columns"]
    heights = [column["tiles"].shape[1] for column in columns]
    tallest = max(4, *heights)
    across = max(1.6, tallest * 0.95 / (len(columns) - 1))
    places = [[(i * across, (n - 1) / 2 - row) for row in range(n)] for i, n in enumerate(heights)]
    updates: list[Show] = []
    for i, column in enumerate(columns):
        for row, (x, y) in enumerate(places[i]):
            updates.append(_tile(ax, x, y, column["tiles"][:, row] / 127 - 1))
        if (more := column["size"] - len(places[i])) > 0:
            ax.text(i * across, -tallest / 2, f"+{more}", ha="center", va="top", size=8, color=GREY)
        if column["weights"] is not None:
            ends = [[(x1 + 0.4, y1), (x2 - 0.4, y2)] for x2, y2 in places[i] for x1, y1 in places[i - 1]]
            weights = np.nan_to_num(column["weights"][..., :-1].reshape(len(column["weights"]), -1))
            lines = ax.add_collection(LineCollection(ends, zorder=0))
            updates.append(partial(_weigh, lines, weights / (np.abs(weights).max() or 1)))
    width = across * (len(columns) - 1)
    ax.set(xlim=(-0.5, width + 0.5), ylim=(-tallest / 2 - 0.1, tallest / 2), aspect="equal")
    ax.set_axis_off()

    def show(frame: int) -> None:
        for update in updates:
            update(frame)

    return show


def _weigh(lines: Any, weights: Array, frame: int) -> None:
    lines.set(color=_rgb(weights[frame] > 0), linewidth=0.3 + 3.5 * abs(weights[frame]))


def _tile(ax: Axes, x: float, y: float, maps: Array) -> Show:
    left, right, low, high = extent = (x - 0.4, x + 0.4, y - 0.4, y + 0.4)
    ax.plot([left, right, right, left, left], [low, low, high, high, low], color=INK, lw=0.8)
    if maps.ndim == 2:
        (line,) = ax.plot(np.linspace(left, right, maps.shape[1]), maps[0], color=COLORS[0])
        return lambda frame: line.set_ydata(y + 0.35 * maps[frame])
    image = ax.imshow(
        maps[0], diverging(), vmin=-1, vmax=1, extent=extent, origin="lower", interpolation="bilinear"
    )
    return lambda frame: image.set_data(maps[frame])
