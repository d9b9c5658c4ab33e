"""`Drawing`: a picture that can be saved, or shown in a notebook."""

from __future__ import annotations

import html
import json
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..engine.numpy_api.pytorch_spellings import advise
from .render import render

if TYPE_CHECKING:
    import graphviz

FORMATS = ("svg", "png", "pdf", "dot", "html")


class Drawing:
    """What `draw` returns.

    Attributes:
        graph: the `graphviz.Digraph`. Changes to it show in whatever is saved afterwards.
        notes: what was folded or left out, as written under the picture.
    """

    def __init__(
        self, graph: graphviz.Digraph, notes: Sequence[str], frames: Callable[[], list[Any]] = list
    ) -> None:
        self.graph, self.notes, self._frames = graph, list(notes), frames

    @property
    def source(self) -> str:
        """The DOT text."""
        return str(self.graph.source)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the drawing in the format that the extension names: .svg, .png, .pdf, .dot or .html."""
        path = Path(path).expanduser()
        format = path.suffix[1:].lower()
        if format not in FORMATS:
            raise ValueError(
                f"Cannot tell which format to save {path.name!r} in. "
                f"End the name with one of {', '.join('.' + known for known in FORMATS)}."
            )
        if not path.parent.is_dir():
            raise FileNotFoundError(
                f"Cannot save {path.name!r}: there is no folder {str(path.parent)!r}. Create it first."
            )
        if format == "html":
            path.write_bytes(self._page().encode())
        else:
            path.write_bytes(self.source.encode() if format == "dot" else render(self.source, format))
        return path

    def stepper(self, height: int = 600) -> Stepper:
        """The page that `.save("x.html")` writes, to show in a notebook, `height` pixels tall."""
        return Stepper(self._page(), height)

    def _page(self) -> str:
        svg, page = self._repr_svg_(), files(__package__) / "page"
        parts = {
            "style": (page / "stepper.css").read_text("utf-8"),
            "script": (page / "stepper.js").read_text("utf-8"),
            "svg": svg[svg.index("<svg") :],
            "frames": json.dumps(self._frames()).replace("<", "\\u003c"),  # a label may hold "</script>"
        }
        # One pass, so that a label which looks like a placeholder stays as it is.
        return re.sub(r"{{(\w+)}}", lambda slot: parts[slot[1]], (page / "stepper.html").read_text("utf-8"))

    def _repr_svg_(self) -> str:
        return render(self.source, "svg").decode()

    def __repr__(self) -> str:
        return " ".join(["<Drawing: .save(path) writes it as svg, png, pdf, dot or html.", *self.notes]) + ">"


advise(Drawing, dict.fromkeys(("render", "view", "show"), 'Use .save("graph.svg"), and open that file.'))


@dataclass(frozen=True, repr=False)
class Stepper:
    """A drawing's page in a frame of its own, where its keys and styles cannot disturb the notebook's."""

    page: str
    height: int

    def _repr_html_(self) -> str:
        return (
            '<iframe sandbox="allow-scripts" title="Backpropagation, step by step" '
            f'srcdoc="{html.escape(self.page)}" '
            f'style="width: 100%; height: {self.height:d}px; border: 1px solid #d0d5dd"></iframe>'
        )
