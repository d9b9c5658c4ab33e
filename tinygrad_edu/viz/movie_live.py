"""Showing a movie in a notebook while it is being made."""

import sys
import time
from typing import Any

from . import movie_gif

SHARE = 0.1  # of a run's time, that drawing it may take


class LiveOutput:
    """A picture of the latest frame, which gives way to the movie's page when the cell ends."""

    def __init__(self, movie: Any) -> None:
        self.movie, self.due = movie, 0.0
        self.handle: Any = None
        self.shell: Any = (
            sys.modules["IPython"].get_ipython() if {"IPython", "ipykernel"} <= sys.modules.keys() else None
        )

    def update(self) -> None:
        if self.shell is None or (start := time.monotonic()) < self.due:
            return
        shown = sys.modules["IPython"].display
        picture = shown.Image(movie_gif.still([self.movie.data()]), alt="The model as it learns")
        if self.handle:
            self.handle.update(picture)
        else:
            self.handle = shown.display(picture, display_id=True)
            self.shell.events.register("post_run_cell", self._finish)
        self.due = start + min((time.monotonic() - start) / SHARE, 5)

    def _finish(self, cell: Any) -> None:
        self.shell.events.unregister("post_run_cell", self._finish)
        is_shown_already = cell is not None and cell.result is self.movie
        self.handle.update({"text/plain": ""} if is_shown_already else self.movie, raw=is_shown_already)
        self.handle, self.due = None, 0
