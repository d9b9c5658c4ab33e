"""`Movie`: a model as it learns."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..engine import Array, Value, peek
from ..nn import Module
from ..nn.roles import check_model
from . import movie_gif
from .movie_frames import Model, error_of, evenly, layers_of, measured, run, untouched
from .movie_live import LiveOutput
from .movie_scene import Scene, Shot
from .pages import Embedded, destination, page
from .plots import as_numbers
from .style import printable

MOST_ROWS, MOST_NUMBERS = 512, 100_000  # of x, on which activations are measured
MOST_LAYERS, MOST_FRAMES = 48, 1000
TITLE = "A model as it learns"


@dataclass
class Frame:
    time: int  # epochs or steps so far
    losses: dict[str, float]
    layers: dict[str, Array]
    shot: Shot | None
    output: Array | None  # for the data, where there is a scene


class Movie:
    """Records training, as one page with a time slider or as a GIF. It changes nothing about the run.

        movie = tg.viz.Movie(model, x, y)
        tg.fit(model, x, y, ..., on_epoch=movie)    # or, in your own loop, movie.frame(loss) after each step
        movie.save("training.html")

    It shows the losses, and each layer's activations, gradients and update-to-weight ratio. With one or two
    inputs it adds the fitted curve or the decision boundary, and what each neuron responds to.

    Args:
        name: its heading, to tell two runs apart.
        max_frames: as a run goes on, frames are thinned out to stay within so many.
        threshold: where one score for each row divides two classes. By default 0 or 0.5, as fits the data.
        live: in a notebook, show the run while it goes on, and the page when the cell ends.
    """

    def __init__(
        self,
        model: Model,
        x: Any,
        y: Any,
        *,
        name: str = "",
        max_frames: int = 100,
        threshold: float | None = None,
        live: bool = True,
    ) -> None:
        check_model(model)
        if not isinstance(max_frames, int | np.integer) or not 3 <= max_frames <= MOST_FRAMES:
            raise ValueError(
                f"max_frames must be a whole number from 3 to {MOST_FRAMES}, not {max_frames!r}."
            )
        x, y = as_numbers(x), as_numbers(y)
        if not x.ndim or not x.size or x.shape[:1] != y.shape[:1]:
            raise ValueError(
                f"x and y need one row for each example, but have the shapes {x.shape} and {y.shape}."
            )
        count = min(MOST_ROWS, max(MOST_NUMBERS // x[0].size, 16))
        rows = np.sort(np.random.default_rng(0).permutation(len(x))[:count])
        self.name, self._model, self._x, self._y = name, model, x[rows], y[rows]
        self._most, self._threshold = int(max_frames), threshold
        layers, self._modules = layers_of(model, self._x)
        self._layer_count = len(layers)
        self._layers = evenly(layers, MOST_LAYERS)
        with untouched(self._modules):
            self._scene = Scene.of(model, self._x, self._y)
        self._time, self._unit, self._spacing = 0, "step", 2.0**-20
        self._losses: dict[str, float] = {}
        self._before: dict[Value, Array] = {}
        self._now = self._weights()
        self._frames = [self._take()]
        self._frames[0].layers["gradient"][:] = np.nan  # any that are there are left from another run
        self._live = LiveOutput(self) if live else None

    def __call__(self, epoch: int, history: Any) -> None:
        """What `fit` calls after each epoch."""
        self._unit = "epoch"
        self._advance(history.latest())

    def frame(self, loss: Any = None) -> None:
        """Note one step of your own loop. Call it after the update, and before the gradients are cleared."""
        peek("Movie.frame")
        number = loss.frozen() if isinstance(loss, Value) else np.asarray(0 if loss is None else loss)
        if number.size != 1 or number.dtype.kind not in "fiu":
            raise TypeError(
                f"frame takes the step's loss, which is one number, or nothing; not {loss!r:.60}."
            )
        self._advance({} if loss is None else {"loss": number.item()})

    def _advance(self, losses: dict[str, float]) -> None:
        self._time += 1
        self._losses, self._before, self._now = losses, self._now, self._weights()
        if self._slot(self._time) > self._slot(self._frames[-1].time):
            self._frames.append(self._take())
        while len(self._frames) >= self._most:  # which leaves room for the very last
            self._spacing *= 2
            firsts = {self._slot(frame.time): frame for frame in reversed(self._frames)}
            self._frames = list(firsts.values())[::-1]
        if self._live:
            self._live.update()

    def _slot(self, time: int) -> int:
        """Each slot keeps one frame. They are narrowest at the start, where a model changes fastest."""
        return int(math.sqrt(time) / self._spacing)

    def _weights(self) -> dict[Value, Array]:
        return {p: p.frozen() for layer in self._layers for p in layer.parameters}

    def _take(self) -> Frame:
        with untouched(self._modules):
            output, calls = run(self._model, self._x)
            calls += [] if isinstance(self._model, Module) else [(self._model, [], [output])]
            layers = measured(self._layers, calls, self._before, self._now)
            shot = self._scene.shot() if self._scene else None
            losses = self._losses or error_of(output, self._y)
        return Frame(self._time, losses, layers, shot, output if shot else None)

    def _shown(self) -> list[Frame]:
        """The frames that were kept, and the latest, if the model is still as that step left it."""
        is_there = all(np.array_equal(p.frozen(), then, equal_nan=True) for p, then in self._now.items())
        return self._frames + [self._take() for _ in range(is_there and self._frames[-1].time < self._time)]

    @property
    def times(self) -> list[int]:
        """The epoch or step of each frame. 0 is the model as it was when the movie was made."""
        return [frame.time for frame in self._shown()]

    @np.errstate(all="ignore")
    def data(self) -> dict[str, Any]:
        """The numbers that are shown, as arrays with one row for each frame. See movie.js for their names."""
        frames, notes = self._shown(), []
        names = dict.fromkeys(name for frame in frames[1:] or frames for name in frame.losses)
        series = {x: np.array([frame.losses.get(x, np.nan) for frame in frames], "f4") for x in names}
        metrics = [name for name in names if name not in ("loss", "val_loss")] if "loss" in names else []
        figures = {name: np.array([frame.layers[name] for frame in frames]) for name in frames[0].layers}
        if self._time and not (figures["gradient"] > 0).any():
            notes.append("No gradients were found. Call frame() after backward(), and before zero_grad().")
        if self._layer_count > len(self._layers):
            notes.append(f"{len(self._layers)} of the {self._layer_count} layers are shown, evenly spread.")
        shots = [frame.shot for frame in frames if frame.shot]
        return {
            "name": printable(self.name),
            "unit": self._unit,
            "times": [frame.time for frame in frames],
            "losses": {name: series[name] for name in names if name not in metrics},
            "metrics": {name: series[name] for name in metrics},
            "layers": [printable(layer.name) for layer in self._layers],
            **figures,
            "scene": self._scene and self._scene.data(shots, self._threshold, frames[-1].output),
            "notes": notes,
        }

    def beside(self, other: Movie) -> Screening:
        """This run and another side by side, on one slider and the same scales. Save it, or show it."""
        if not isinstance(other, Movie):
            raise TypeError(f"beside takes another Movie, not a {type(other).__name__}.")
        return Screening([self, other])

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write an .html page, which works offline, or a .gif."""
        return Screening([self]).save(path)

    def _repr_html_(self) -> str:
        return Screening([self])._repr_html_()

    def __repr__(self) -> str:
        return f"<Movie of {self._time:,} {self._unit}s: .save(path) writes it as html or gif.>"


@dataclass(frozen=True)
class Screening:
    """One movie, or two side by side."""

    movies: list[Movie]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write an .html page, which works offline, or a .gif."""
        path, format = destination(path, ("html", "gif"))
        path.write_bytes(self._page().encode() if format == "html" else movie_gif.animation(self._runs()))
        return path

    def _runs(self) -> list[dict[str, Any]]:
        return [movie.data() for movie in self.movies]

    def _page(self) -> str:
        return page("movie", TITLE, {"runs": self._runs()})

    def _repr_html_(self) -> str:
        return Embedded(self._page(), 760, TITLE)._repr_html_()
