"""A picture of a computation graph, as DOT."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine import Array, Value
from . import grids, style
from .boxes import Arrow, Box, Picture
from .captions import Captions
from .style import GREY, INK, PANEL, PAPER, RULE, cell, table, text

if TYPE_CHECKING:
    import graphviz

WIDEST = 11  # scalars in a row, where a tensor counts for 2.5; a deeper graph runs down the page
MOST_WEIGHTED = 40  # arrows; on a large graph with weighted edges, Graphviz 14 may never finish its layout
MOST_FRAMES = 50  # with a hundred or more, Graphviz 14 sometimes fails
NO_GRADIENT = "not yet"
_PARAMETER, _INPUT = "#ece6f7", "#e3f3ea"
LOOKS = {
    "op": {"style": "rounded,filled", "fillcolor": PAPER},
    "input": {"style": "filled", "fillcolor": _INPUT},
    "parameter": {"style": "filled", "penwidth": "1.6", "fillcolor": _PARAMETER, "color": "#6b54a3"},
    "constant": {"style": "dashed,filled", "fillcolor": PAPER},
}
FOLDED = {"shape": "box3d", "margin": "0.12,0.08"}
_OUTPUT = {"penwidth": "2.4", "color": INK}


def to_dot(
    captions: Captions, direction: str | None, grad_of: Callable[[Value], Array | None], footer: bool = True
) -> graphviz.Digraph:
    picture = captions.picture
    has_tensors = any(box.shown[0].shape for box in picture.boxes)
    width = max(_depths(picture.arrows).values(), default=1) * (2.5 if has_tensors else 1)
    direction = direction or ("LR" if width <= WIDEST else "TB")
    is_dense = sum(arrow.carries_gradient for arrow in picture.arrows) > 1.5 * len(picture.boxes) + 2
    dot = style.canvas(
        rankdir=direction,
        ranksep="1" if is_dense else "0.36" if direction == "LR" else "0.25",
        nodesep="0.22",
        mclimit=str(min(8, 100 / len(picture.boxes))),  # untangling is what takes long in a large graph
        nslimit="10",
        label=style.footer(_key(picture), captions.notes()) if footer else "",
    )
    grads = {
        box: style.condensed([grad for x in box.shown if (grad := grad_of(x)) is not None])
        for box in picture.boxes
    }
    largest = style.peak(grad for found in grads.values() for grad in found)
    nodes = {box: _node(captions, box, grads[box], largest) for box in picture.boxes}
    add_boxes(dot, captions, nodes)
    add_arrows(dot, picture.arrows, captions.edge)
    return dot


def _depths(arrows: list[Arrow]) -> dict[Box, int]:
    """The number of boxes on the longest path that ends at each box."""
    depths: dict[Box, int] = defaultdict(lambda: 1)
    for arrow in sorted(arrows, key=lambda arrow: arrow.head.number):
        if not arrow.loops_back:
            depths[arrow.head] = max(depths[arrow.head], depths[arrow.tail] + 1)
    return depths


def add_boxes(dot: graphviz.Digraph, captions: Captions, nodes: dict[Box, dict[str, str]]) -> None:
    """Add `nodes`, with a frame around each module call. Of too many frames, the innermost are left out."""
    deepest = max(len(box.inside) for box in nodes)
    while len({id(call) for box in nodes for call in box.inside[:deepest]}) > MOST_FRAMES:
        deepest -= 1

    def add(parent: graphviz.Digraph, boxes: list[Box], depth: int) -> None:
        by_call: dict[int, list[Box]] = {}
        for box in boxes:
            if depth < min(len(box.inside), deepest):
                by_call.setdefault(id(box.inside[depth]), []).append(box)
            else:
                parent.node(box.id, id=box.id, **nodes[box])
        for members in by_call.values():
            first = members[0]
            if depth == 0 and len(by_call) == 1 and any(box.calls or box.inside[1:] for box in members):
                add(parent, members, depth + 1)  # a frame around the whole model says nothing
                continue
            with frame(parent, first.id, captions.call_title(first.inside[depth]), depth) as inside:
                add(inside, members, depth + 1)

    add(dot, list(nodes), 0)


def frame(dot: graphviz.Digraph, key: str, title: str, depth: int) -> Any:
    """A context that gives the inside of a module's frame. Nested frames alternate in shade."""
    look = {"labeljust": "r", "labelloc": "t", "style": "rounded,filled", "margin": "8", "color": RULE}
    look["label"] = f"<{text(title, color=GREY, size=10, bold=True)}>"
    look["fillcolor"] = PAPER if depth and depth % 2 == 0 else PANEL
    return dot.subgraph(name=f"cluster_{key}_{depth}", graph_attr=look)


def add_arrows(dot: graphviz.Digraph, arrows: list[Arrow], caption: Callable[[Arrow], str]) -> None:
    depths = _depths(arrows)
    local_depths = _depths([arrow for arrow in arrows if arrow.tail.inside == arrow.head.inside])
    has_frames = any(arrow.head.inside for arrow in arrows)
    first_uses = {arrow.tail: arrow for arrow in sorted(arrows, key=lambda arrow: depths[arrow.head])[::-1]}
    for number, arrow in enumerate(arrows):
        ends, look = [arrow.tail.id, arrow.head.id], {"id": f"e{number}"}
        if words := caption(arrow):
            look["label"] = f"<{text(f' {words} ', color=GREY if arrow.loops_back else INK, size=10)}>"
        if not arrow.carries_gradient:
            look |= {"style": "dashed", "color": RULE}
            if arrow.tail.is_leaf and first_uses[arrow.tail] is not arrow and not has_frames:
                look["constraint"] = "false"  # if lines must cross, let it be these faint ones
        elif depths[arrow.head] - depths[arrow.tail] == 1 and len(arrows) <= MOST_WEIGHTED:
            look["weight"] = "8"  # pulling hardest along the longest paths lays them out straight
        if not arrow.loops_back and len(arrow.head.inside) > 1 and arrow.tail.inside != arrow.head.inside:
            look["minlen"] = str(local_depths[arrow.head])  # so that a frame starts after what feeds it
        if arrow.loops_back:  # laid out as if it ran forward, so that the body of the loop stays in order
            ends.reverse()
            look["dir"] = "back"
        dot.edge(*ends, **look)


def _node(captions: Captions, box: Box, grads: list[Array], largest: float) -> dict[str, str]:
    data, is_output = [captions.graph.data(value) for value in box.shown], box in captions.picture.outputs
    users = [arrow.node for arrow in captions.picture.arrows if arrow.tail is box and arrow.is_single]
    digits = max(map(captions.digits, users), default=4)
    look = LOOKS.get(box.kind, LOOKS["op"])
    if not box.is_single:
        look = {**look, **FOLDED, "style": look["style"].removeprefix("rounded,")}
    look = {**look, **(_OUTPUT if is_output else {}), "tooltip": box.kind}
    if box.kind == "constant" and box.is_single and box.values[0] not in captions.names:
        bare_number = text(f" {style.summary(data, digits)} ")  # it needs no name
        return {"label": f"<{bare_number}>", **look}

    def row(key: str, content: str, fill: str) -> str:
        # Graphviz only writes a cell's id, by which the stepper finds it, if the cell has a tooltip.
        numbers = cell(content, bgcolor=fill, width=52, id=f"{box.id}-{key}", tooltip=key)
        return cell(text(key, color=GREY, size=10), align="left") + numbers

    rows = [cell(text(captions.title(box), bold=True), colspan=2)]
    rows += [cell(text(line, color=GREY, size=10), colspan=2) for line in captions.details(box)]
    rows.append(row("value", *_numbers(box, data, lambda _: ("transparent", INK), digits)))
    if grads:
        rows.append(row("grad", *_numbers(box, grads, lambda x: style.gradient_colors(np.ravel(x), largest))))
    elif box.kind != "constant":
        rows.append(row("grad", text(f" {NO_GRADIENT} ", color=GREY), "transparent"))
    return {"label": f"<{table(rows)}>", **look}


def _numbers(
    box: Box, arrays: list[Array], colors: Callable[[Array], tuple[str, str]], digits: int = 4
) -> tuple[str, str]:
    """What shows `arrays` in a cell, and the cell's fill: a number, a table, or a range under a heat map."""
    is_tensor = len(box.shown) == 1 and arrays[0].size > 1
    if is_tensor and (grid := grids.numbers(arrays[0], colors)):
        return grid, "transparent"
    fill, ink = colors(style.condensed(arrays))
    words = text(f" {style.summary(arrays, digits)} ", color=ink)
    if is_tensor:
        rows = [cell(grids.heat_map(arrays[0])), cell(words, bgcolor=fill)]
        return table(rows, cellpadding=0, cellspacing=1), "transparent"
    return words, fill


def _key(picture: Picture) -> list[str]:
    """A sample of each kind of box in the picture, and of the gradient's colours."""

    def sample(word: str, **look: object) -> str:
        return cell(text(f" {word} ", size=10), **{"border": 1, "color": GREY, **look})

    samples = {
        "input": sample("input", bgcolor=_INPUT),
        "parameter": sample("parameter", bgcolor=_PARAMETER, color="#6b54a3", border=2),
        "constant": sample("constant", style="dashed"),
    }
    kinds = {box.kind for box in picture.boxes}
    key = [drawn for kind, drawn in samples.items() if kind in kinds]
    key.append(sample("output", color=INK, border=2))
    key.append(cell(text("  grad:", color=GREY, size=10)))
    scale = [(style.NEGATIVE, 0.75, "−large"), (style.NEGATIVE, 0.2, "−small")]
    scale += [(style.POSITIVE, 0.2, "+small"), (style.POSITIVE, 0.75, "+large")]
    if any(len(box.shown) > 1 or box.shown[0].size > 1 for box in picture.boxes if box.kind != "constant"):
        scale.append((style.MIXED, 0.45, "both signs"))
    key += [cell(text(f" {word} ", size=10), bgcolor=style.tint(hue, depth)) for hue, depth, word in scale]
    if any(arrow.is_single for arrow in picture.arrows):
        key.append(cell(text("  on arrows: local derivatives", color=GREY, size=10)))
    return key
