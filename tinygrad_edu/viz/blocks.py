"""Any model as a block diagram, with shapes and parameter counts."""

from __future__ import annotations

from collections.abc import Callable
from itertools import count, groupby, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import nn
from ..engine import Op, Value
from . import style
from .boxes import Box, Graph
from .captions import Captions, span
from .computation import Computation
from .folding import fold_modules
from .graph import FOLDED, LOOKS, add_arrows, add_boxes, frame
from .names import Names
from .probe import Run
from .style import GREY, cell, counted, table, text

if TYPE_CHECKING:
    import graphviz

# Gathers several outputs under one root.
_outputs = Op("outputs", lambda *xs: np.float64(0), lambda grad, out, *xs: [None] * len(xs), variadic=True)


def of_run(
    model: nn.Module, seen: Run, max_nodes: int, expanded: set[int], direction: str
) -> tuple[graphviz.Digraph, list[str]]:
    """The blocks that an input passed through, joined as its data flowed: skip connections show."""
    root = seen.outputs[0] if len(seen.outputs) == 1 else _outputs(*seen.outputs)
    computation = Computation([root])
    picture = fold_modules(Graph(computation), max_nodes, expanded)
    captions = Captions(picture, Names(computation))
    indices = {x.shape for x in seen.inputs if isinstance(x, np.ndarray)}

    def is_drawn(box: Box) -> bool:
        if box.kind == "constant":
            return any(x.shape in indices and x.dtype.kind in "iu" for x in box.values)
        users = (arrow.head for arrow in picture.arrows if arrow.tail is box)
        return box.kind != "parameter" or any(user.kind != "module" for user in users)

    nodes = {box: _block_of_run(captions, box) for box in picture.boxes if is_drawn(box)}
    notes = [total(model)]
    if any(len(box.calls) > 1 or any(call.module.children() for call in box.calls) for box in nodes):
        notes.append("Stacked blocks are folded. To see more, raise max_nodes or pass expand=.")
    dot = _canvas(direction, notes)
    add_boxes(dot, captions, nodes)
    if indices and not any(box.kind in ("input", "constant") for box in nodes):
        # Integers are converted before the graph begins, so it has no node for them.
        dot.node("input", **_block("input", [span(sorted(map(str, indices)))], LOOKS["input"]))
        dot.edge("input", f"n{next(box.number for box in nodes if not box.is_leaf)}")
    arrows = [arrow for arrow in picture.arrows if arrow.tail in nodes]
    add_arrows(dot, arrows, lambda arrow: "next" if arrow.loops_back else "")
    return dot, notes


def _block_of_run(captions: Captions, box: Box) -> dict[str, str]:
    shapes = span([str(value.shape) for value in box.shown])
    if box.kind == "parameter":
        name = span([captions.graph.parameter_names[value] for value in box.values])
        return _block(name, [shapes, _count(box.values)], LOOKS["parameter"])
    if box.is_leaf:
        return _block("input", [shapes], LOOKS["input"])
    if not box.calls:
        gathers = box.values[0].op is _outputs
        return _block(captions.group_title(box), [] if gathers else [f"→ {shapes}"], LOOKS["op"])
    modules = list({id(call.module): call.module for call in box.calls}.values())
    name = span([captions.graph.module_names[id(module)] for module in modules])
    return _module_block(name, modules, len(box.calls), f"→ {shapes}")


def of_structure(
    model: nn.Module, max_nodes: int, expanded: set[int], direction: str
) -> tuple[graphviz.Digraph, list[str]]:
    """The modules that `model` holds. Without an input, only a Sequential's order is known."""
    notes = [total(model), "For the shapes and the flow of data, pass an input: draw(model, x)."]
    dot, numbers = _canvas(direction, notes), count()
    links: list[tuple[str, str, bool]] = []

    def is_wanted(module: Any) -> bool:
        if not (expanded and isinstance(module, nn.Module)):
            return False
        return not expanded.isdisjoint(map(id, module.modules()))

    def add(parent: Any, name: str, alike: list[Any], room: int, above: set[int]) -> tuple[str, str]:
        """Draw a module, or a run of them, in about `room` blocks. Give the ids of the first and the last."""
        key, module, wanted = f"n{next(numbers)}", alike[0], is_wanted(alike[0])
        parts = _runs(_parts(module), is_wanted) if len(alike) == 1 else []
        if not parts or (above and room < len(parts) and not wanted) or id(module) in above:
            parent.node(key, **_module_block(name, alike, len(alike), ""))
            return key, key
        if len(parts) > (room := max(room, max_nodes if wanted else 3)):
            kept = min(room // 2 - 1, 6) or 1
            parts[kept:-kept] = [("", [f"… {sum(len(run) for _, run in parts[kept:-kept]):,} more …"])]
        branches = sum(bool(_parts(run[0])) for _, run in parts)
        share = (room - len(parts)) // max(branches, 1) + 1
        with frame(parent, key, style.titled(name, module), len(above)) as inside:
            ends = [add(inside, child, part, share, above | {id(module)}) for child, part in parts]
        links.extend((a[1], b[0], isinstance(module, nn.Sequential)) for a, b in pairwise(ends))
        return ends[0][0], ends[-1][1]

    add(dot, "", [model], max_nodes, set())
    for tail, head, in_order in links:
        dot.edge(tail, head, style=None if in_order else "invis")
    return dot, notes


def _parts(module: Any) -> list[tuple[str, Any]]:
    """A module's children. A Sequential's may be plain functions, and may come twice."""
    if isinstance(module, nn.Sequential):
        return module.named_layers()
    return module.named_children() if isinstance(module, nn.Module) else []


def _runs(parts: list[tuple[str, Any]], is_wanted: Callable[[Any], bool]) -> list[tuple[str, list[Any]]]:
    """`parts`, with three or more in a row that print alike taken together."""
    runs: list[tuple[str, list[Any]]] = []
    for _, group in groupby(parts, lambda part: (repr(part[1]), is_wanted(part[1]) and id(part[1]))):
        names, alike = map(list, zip(*group))
        runs += [(span(names), alike)] if len(alike) > 2 else [(n, [m]) for n, m in zip(names, alike)]
    return runs


def _module_block(name: str, modules: list[Any], calls: int, output: str) -> dict[str, str]:
    first = modules[0]
    if isinstance(first, str):  # stands for modules that are left out
        return {"label": f"<{text(first, color=GREY)}>", "shape": "plaintext"}
    if not isinstance(first, nn.Module):
        return _block(getattr(first, "__name__", type(first).__name__), [name], LOOKS["op"])
    settings = {module.extra_repr() for module in modules}
    parameters = list(dict.fromkeys(p for module in modules for p in module.parameters()))
    tensors = [f"{key} {p.shape}" for key, p in first.named_parameters() if p.shape]
    described = ", ".join(tensors) if 0 < len(tensors) <= 2 else first.extra_repr()
    lines = [described if len(settings) == 1 else ""]
    lines.append("    ".join(filter(None, [_count(parameters) if parameters else "", output])))
    colors = LOOKS["parameter" if parameters else "op"]
    look = colors | {"penwidth": "1", "style": "rounded,filled", "width": "3"}
    if calls > 1 or first.children():
        look |= {**FOLDED, "style": "filled"}
    return _block(style.titled(name, first) + f" ×{calls:,}" * (calls > 1), lines, look)


def _block(title: str, lines: list[str], look: dict[str, str]) -> dict[str, str]:
    rows = [text(title, bold=True), *(text(line, size=10) for line in lines if line)]
    return {"label": f"<{table(map(cell, rows))}>", "margin": "0.12,0.04", **look}


def _count(parameters: list[Value]) -> str:
    return counted(sum(p.size for p in parameters), "parameter")


def total(model: nn.Module) -> str:
    return f"{_count(model.parameters())} in all."


def _canvas(direction: str, notes: list[str]) -> graphviz.Digraph:
    return style.canvas(rankdir=direction, ranksep="0.22", nodesep="0.25", label=style.footer([], notes))
