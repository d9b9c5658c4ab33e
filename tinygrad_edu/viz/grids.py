"""A tensor inside a box: its numbers if they are few, and else a heat map."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..engine import NDArray
from . import style
from .style import cell, number, table, text

MOST_ROWS, MOST_COLUMNS = 6, 5  # of numbers; a vector may run over two rows
MOST_PATCHES = 14  # along a side of a heat map
WIDTH, HEIGHT = 84, 42  # of a heat map at its largest, in points


def as_matrix(array: NDArray) -> NDArray:
    """The last axis across and the others down, leaving out axes of length 1 if there are more than two."""
    array = np.squeeze(array) if array.ndim > 2 else array
    return array.reshape(-1, array.shape[-1] if array.ndim else 1)


def numbers(array: NDArray, colors: Callable[[NDArray], tuple[str, str]]) -> str | None:
    """A table of all the elements, each with the fill and the ink that `colors` gives, if there is room."""
    if not 1 < array.size <= MOST_ROWS * MOST_COLUMNS:
        return None
    rows = list(as_matrix(array))
    if array.size <= 2 * MOST_COLUMNS and (array.ndim == 1 or array.shape[0] == 1 == len(rows)):
        rows = np.array_split(rows[0], -(-array.size // MOST_COLUMNS))
    if len(rows) > MOST_ROWS or len(rows[0]) > MOST_COLUMNS:
        return None

    def written(x: NDArray) -> str:
        fill, ink = colors(x)
        return cell(text(f" {number(x, 3)} ", color=ink, size=10), bgcolor=fill, align="right")

    return table(["".join(map(written, row)) for row in rows], cellpadding=0, cellspacing=1)


def heat_map(array: NDArray) -> str:
    """A table of coloured patches. In a large tensor, each is the mean of a block of elements."""
    patches = as_matrix(array)
    for axis, length in enumerate(patches.shape):
        edges = np.linspace(0, length, min(length, MOST_PATCHES) + 1).astype(int)
        patches = np.add.reduceat(patches, edges[:-1], axis, float) / np.expand_dims(np.diff(edges), 1 - axis)
    height, width = patches.shape
    size = {"width": min(WIDTH // width, 12), "height": min(HEIGHT // height, 12)}
    if height == width:
        size["width"] = size["height"]
    largest = style.peak([patches])
    rows = ["".join(cell("", bgcolor=style.sign_color(x, largest), **size) for x in row) for row in patches]
    whole = {"width": size["width"] * width + 2, "height": size["height"] * height + 2}
    return table(rows, cellpadding=0, border=1, cellborder=0, color=style.RULE, fixedsize="true", **whole)
