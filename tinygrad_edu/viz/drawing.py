"""`Drawing`: a picture that can be saved, or shown in a notebook."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..engine.numpy_api.pytorch_spellings import advise
from .captions import Captions
from .pages import Embedded, destination, page
from .render import render
from .views import stepper_data

if TYPE_CHECKING:
    import graphviz

FORMATS = ("svg", "png", "pdf", "dot", "html")
TITLE = "Backpropagation, step by step"


class Drawing:
    """What `draw` returns.

    Attributes:
        graph: the `graphviz.Digraph`. Changes to it show in whatever is saved afterwards.
        notes: what was folded or left out, as written under the picture.
    """

    def __init__(
        self,
        graph: graphviz.Digraph,
        notes: Sequence[str],
        captions: Captions | None = None,
        completed: Callable[[], graphviz.Digraph] | None = None,
    ) -> None:
        """`completed` draws `graph` again, line for line, with the gradients that the stepper works out."""
        self.graph, self.notes, self._captions = graph, list(notes), captions
        self._as_drawn, self._completed = list(graph.body), completed

    @property
    def source(self) -> str:
        """The DOT text."""
        return str(self.graph.source)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the drawing in the format that the extension names: .svg, .png, .pdf, .dot or .html."""
        path, format = destination(path, FORMATS)
        if format == "html":
            path.write_bytes(self._page().encode())
        else:
            path.write_bytes(self.source.encode() if format == "dot" else render(self.source, format))
        return path

    def stepper(self, height: int = 600) -> Embedded:
        """The page that `.save("x.html")` writes, to show in a notebook, `height` pixels tall."""
        return Embedded(self._page(), height, TITLE)

    @np.errstate(all="ignore")
    def _page(self) -> str:
        graph = self.graph.copy()
        if self._completed:  # lines that the user has added or changed stay as they are
            completed = dict(zip(self._as_drawn, self._completed().body))
            graph.body[:] = [completed.get(line, line) for line in graph.body]
        return page("stepper", TITLE, stepper_data(graph.source, self._captions))

    def _repr_svg_(self) -> str:
        return render(self.source, "svg").decode()

    def __repr__(self) -> str:
        return " ".join(["<Drawing: .save(path) writes it as svg, png, pdf, dot or html.", *self.notes]) + ">"


advise(Drawing, dict.fromkeys(("render", "view", "show"), 'Use .save("graph.svg"), and open that file.'))
