"""How every drawing writes text and numbers, and what its colours mean."""

from __future__ import annotations

import html
import math
import unicodedata
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine import NDArray

if TYPE_CHECKING:
    import graphviz

INK, GREY, RULE, PAPER, PANEL = "#1f2430", "#667085", "#b8bfcc", "#ffffff", "#f5f6f8"
# Blue against orange survives every common kind of colour blindness, and each number carries its sign too.
NEGATIVE, POSITIVE, MIXED, BROKEN = "#2f7fc1", "#e8821e", "#8c8c8c", "#1f2430"
FONT = "Arial,Helvetica,sans-serif"
DECADES = 4  # of gradient size, between the strongest tint and the faintest


def canvas(**attributes: str) -> graphviz.Digraph:
    """An empty graph in the house style."""
    import graphviz

    font = {"fontname": FONT, "fontcolor": INK, "fontsize": "11"}
    return graphviz.Digraph(
        "drawing",
        graph_attr={**font, "pad": "0.15", "tooltip": " ", **attributes},
        node_attr={**font, "shape": "box", "color": GREY, "margin": "0.07,0.05", "height": "0", "width": "0"},
        edge_attr={**font, "color": GREY, "arrowsize": "0.6", "fontsize": "10"},
    )


def printable(label: object) -> str:
    """A label with the characters that no format can show, such as NUL, spelled as Python spells them."""
    return "".join(
        ascii(c)[1:-1] if c != "\n" and (unicodedata.category(c) in _UNPRINTABLE or c in _DISTURBING) else c
        for c in str(label)
    )


_UNPRINTABLE = ("Cc", "Cs", "Zl", "Zp")
# Two that XML forbids, and those that would turn the text after a label round.
_DISTURBING = "\ufffe\uffff\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_LONGEST = 2000  # characters: once escaped, more might pass the 16,384 bytes at which Graphviz gives up


def text(label: object, *, color: str = INK, size: float = 11, bold: bool = False) -> str:
    """`label` as a piece of a Graphviz HTML-like label, in which it can only ever be text."""
    shown = printable(label)
    if len(shown) > _LONGEST:
        shown = f"{shown[:60]}… ({len(shown):,} characters)"
    # Graphviz expands \N and its kin even here, and refuses a tag with nothing in it.
    lines = [html.escape(line).replace("\\", "\\\\") or " " for line in shown.split("\n")]
    body = "<br/>".join(lines)
    return f'<font color="{color}" point-size="{size}">{f"<b>{body}</b>" if bold else body}</font>'


def cell(content: str, **attributes: object) -> str:
    """One cell of a table."""
    return "<td" + "".join(f' {name}="{x}"' for name, x in attributes.items()) + f">{content}</td>"


def table(rows: Iterable[str], **attributes: object) -> str:
    """A table of `rows`, each a run of cells."""
    attributes = {"border": 0, "cellspacing": 0, "cellpadding": 1, **attributes}
    opening = "".join(f' {name}="{x}"' for name, x in attributes.items())
    return f"<table{opening}>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def footer(key: list[str], notes: Iterable[str]) -> str:
    """The label under a drawing: a row of cells that explain its marks, then any notes."""
    rows = [cell(table(["".join(key)], cellspacing=3))] if key else []
    rows += [cell(text(note, color=GREY, size=10)) for note in notes]
    return f"<{table([cell('', height=8), *rows])}>"


def number(x: Any, digits: int = 4) -> str:
    """A number in few characters, with a true minus sign."""
    if isinstance(x, bool | np.bool_ | int | np.integer):
        return str(x).replace("-", "−")
    if digits == 4 and x == type(x)(f"{x:.6g}"):  # as somebody typed it
        digits = 6
    shown = f"{float(x) + 0.0:.{digits}g}"  # adding 0.0 turns -0.0 into 0.0
    if "e+" in shown and abs(float(x)) < max(999_999, 10**digits):
        shown = f"{float(x):.0f}"
    return shown.replace("e-0", "e-").replace("e+0", "e").replace("e+", "e").replace("-", "−")


def counted(n: int, noun: str) -> str:
    """As in "1 node" and "2,000 nodes"."""
    return f"{n:,} {noun}" + ("" if n == 1 else "es" if noun.endswith("x") else "s")


def layer_name(name: str) -> str:
    """A module's name where it stands alone, and a bare position would pass for a value."""
    return f"layer {name}" if name.isdigit() else name


def titled(name: str, module: object) -> str:
    """A module's name and class, as in "fc1: Linear"."""
    return f"{name}: {type(module).__name__}" if name else type(module).__name__


def condensed(arrays: list[NDArray]) -> list[NDArray]:
    """One array as it is. Of several, only the lowest and the highest element, which is all that is shown."""
    if len(arrays) <= 1:
        return arrays
    # Small arrays are quicker to join than to reduce one by one, and large ones would take much memory.
    joined = np.concatenate([x if x.size < 1000 else [x.min(), x.max()] for x in arrays], axis=None)
    return [joined.min(), joined.max()] if joined.size else [joined]


def summary(arrays: list[NDArray], digits: int = 4) -> str:
    """A scalar's number, or the range of anything larger."""
    x = np.ravel(condensed(arrays))
    if x.size <= 1:
        return number(x[0], digits) if x.size else "empty"
    low, high = x.min(), x.max()
    if low != low:
        return "has nan"
    return f"all {number(low, 3)}" if low == high else f"{number(low, 3)} … {number(high, 3)}"


def peak(arrays: Iterable[NDArray]) -> float:
    """The largest finite magnitude in `arrays`."""
    return max((float(np.max(np.abs(x), where=np.isfinite(x), initial=0)) for x in arrays), default=0)


def tint(color: str, strength: float) -> str:
    """`color`, thinned with white: all white at strength 0."""
    channels = [int(color[i : i + 2], 16) for i in (1, 3, 5)]
    return "#" + "".join(f"{round(255 + (c - 255) * strength):02x}" for c in channels)


def sign_color(x: float, largest: float) -> str:
    """Blue below zero and orange above, in full at `largest`."""
    return tint(POSITIVE if x > 0 else NEGATIVE, abs(x) / (largest or 1)) if math.isfinite(x) else BROKEN


def gradient_colors(grad: NDArray, largest: float) -> tuple[str, str]:
    """The fill and the ink for a gradient: its hue gives the sign, and its depth the size, on a log scale."""
    if not np.isfinite(grad).all():
        return BROKEN, PAPER
    if not grad.any():
        return PAPER, INK
    hue = POSITIVE if grad.min() >= 0 else NEGATIVE if grad.max() <= 0 else MIXED
    decades_down = math.log10(largest) - math.log10(peak([grad]))
    return tint(hue, 0.1 + 0.65 * min(max(1 - decades_down / DECADES, 0), 1)), INK
