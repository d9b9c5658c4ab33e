"""`draw`: the one way in, for a Value's graph and for a model."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, Literal

import numpy as np

from .. import nn
from ..engine import Value, peek
from ..engine.tree import leaves
from ..nn.roles import check_model
from . import blocks, network, probe
from .boxes import Graph
from .captions import Captions
from .computation import Computation
from .drawing import Drawing
from .folding import fold
from .graph import to_dot
from .names import Names

FEWEST_NODES, MOST_NODES = 5, 1000
DEEPEST_NETWORK = 8  # dense layers; more are drawn as blocks
Expand = str | nn.Module | Iterable[str | nn.Module]


@np.errstate(all="ignore")
def draw(
    subject: Value | Sequence[Value] | nn.Module,
    *inputs: Any,
    max_nodes: int = 50,
    expand: Expand = (),
    direction: Literal["LR", "TB"] | None = None,
) -> Drawing:
    """Draw the graph behind a Value or several, or a model.

        draw(loss).save("graph.svg")        # values, gradients and local derivatives
        draw(model, x).save("model.png")    # with an input: activations, or shapes

    A chain of dense layers is drawn as circles and synapses, and any other model as blocks.

    Args:
        max_nodes: a graph with more nodes is folded into at most so many boxes. A column of neurons shows
            up to a fifth as many circles.
        expand: modules that should stay open when the graph is folded, by name or as themselves.
        direction: "LR" runs left to right and "TB" top to bottom. By default, deep pictures run down.
    """
    if not isinstance(max_nodes, int | np.integer) or not FEWEST_NODES <= max_nodes <= MOST_NODES:
        raise ValueError(
            f"max_nodes must be a whole number from {FEWEST_NODES} to {MOST_NODES}, not {max_nodes!r}. "
            "To look into one part of a large graph, pass expand=, or draw a Value from further inside."
        )
    if direction not in (None, "LR", "TB"):
        raise ValueError(f'direction must be "LR" or "TB", not {direction!r}.')
    peek("Drawing")
    if isinstance(subject, nn.Module):
        return _draw_model(subject, inputs, int(max_nodes), expand, direction or "TB")
    if isinstance(subject, type):
        check_model(subject)
    roots = leaves(subject)
    if not roots or not all(isinstance(root, Value) for root in roots):
        odd = next((x for x in roots if not isinstance(x, Value)), subject)
        hint = "Pass the Value itself, without .item(), .data or .backward()."
        hint = "To draw what a function computes, call it: draw(f(x))." if callable(odd) else hint
        raise TypeError(f"draw takes a Value, several, or an nn.Module, not {type(odd).__name__}. {hint}")
    if inputs:
        raise TypeError(
            "Only a model takes an input. For two Values, write draw((a, b)), "
            "and for a file, draw(value).save(path)."
        )

    computation = Computation(roots)
    modules = [(computation.module_names[key], module) for key, module in computation.modules.items()]
    picture = fold(Graph(computation), int(max_nodes), _chosen(expand, modules))
    captions = Captions(picture, Names(computation))
    return Drawing(
        to_dot(captions, direction, Value.frozen_grad),
        captions.notes(),
        captions,
        lambda: to_dot(captions, direction, computation.backward.grads.get),
    )


def _draw_model(
    model: nn.Module, inputs: tuple[Any, ...], max_nodes: int, expand: Expand, direction: str
) -> Drawing:
    expanded, columns = _chosen(expand, model.named_modules()), None
    if inputs:
        seen = probe.run(model, inputs)
        columns = probe.columns(model, seen)
    elif (blank := probe.blank_input(model)) is not None:
        with suppress(Exception):  # the input was only a guess
            columns = probe.columns(model, probe.run(model, (blank,)))

    if columns and len(columns) - 1 <= DEEPEST_NETWORK * max(max_nodes / 50, 1):
        for column in columns if not inputs else ():
            column.activations = None
        tallest = min(max(max_nodes // 5, 4), 100)
        notes = [blocks.total(model)]
        if any(column.size > tallest for column in columns):
            notes.append("Wide layers show their first and last neurons. To see more, raise max_nodes.")
        if inputs and getattr(seen.inputs[0], "size", 0) > columns[0].size:
            notes.append("The activations are those of the first example.")
        return Drawing(network.to_dot(columns, tallest, notes), notes)
    if inputs:
        seen = probe.run(model, inputs, dropout=True)  # dropout that is switched off leaves nothing to draw
        if any(output.op for output in seen.outputs):
            return Drawing(*blocks.of_run(model, seen, max_nodes, expanded, direction))
    return Drawing(*blocks.of_structure(model, max_nodes, expanded, direction))


def _chosen(expand: Expand, modules: list[tuple[str, nn.Module]]) -> set[int]:
    """The ids of those of the named `modules` that `expand` asks for."""
    chosen: set[int] = set()
    wishes = expand if isinstance(expand, Iterable) and not isinstance(expand, str | nn.Module) else [expand]
    for wish in wishes:
        found = {id(module) for name, module in modules if module is wish or name == wish}
        if not found:
            names = list(dict.fromkeys(name for name, _ in modules if name))
            near = get_close_matches(str(wish), names, 5) or names[:5]
            shown = f"this {type(wish).__name__}" if isinstance(wish, nn.Module) else repr(wish)
            examples = ", ".join(map(repr, near))
            hint = f"Its modules include {examples}." if near else "Raise max_nodes instead."
            raise ValueError(f"Cannot expand {shown}: the drawing has no such module. {hint}")
        chosen |= found
    return chosen
