"""A dense network as circles and synapses."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ..engine import Array
from . import style
from .style import GREY, INK, NEGATIVE, PAPER, POSITIVE, cell, counted, number, table, text

if TYPE_CHECKING:
    import graphviz

FEW_WEIGHTS = 9  # between two columns; so few have their numbers written on them
ROW, COLUMN, DIAMETER = 50, 150, 38  # in points


@dataclass
class Column:
    """The inputs, or one layer of neurons."""

    size: int
    activations: Array | None = None  # (size,)
    weights: Array | None = None  # (size, size of the column before)
    biases: Array | None = None  # (size,)
    name: str = ""
    function: str = ""

    def rows(self, tallest: int) -> list[int | None]:
        """The neuron in each row. `None` stands for those left out."""
        if self.size <= tallest:
            return list(range(self.size))
        last = (tallest - 2) // 2
        return [*range(tallest - 2 - last), None, *range(self.size - last, self.size)]


def to_dot(columns: list[Column], tallest: int, notes: list[str]) -> graphviz.Digraph:
    """Every circle is pinned in place, so that the order of the neurons is the order of the weights."""
    rows = [column.rows(tallest) for column in columns]
    drawn = [[neuron for neuron in shown if neuron is not None] for shown in rows]
    largest = style.peak(
        np.asarray(c.weights)[np.ix_(b, a)] for c, (a, b) in zip(columns[1:], pairwise(drawn))
    )
    key = _key(largest, columns[0].activations is not None)
    dot = style.canvas(
        layout="neato",
        inputscale="72",
        splines="false",
        outputorder="edgesfirst",
        label=style.footer(key, notes),
    )
    height = max(map(len, rows))
    numbered = all(a.size * b.size <= FEW_WEIGHTS for a, b in pairwise(columns))
    step = ROW * 2 if numbered else ROW
    width = max(COLUMN + 50 * numbered, step * height * 0.45)
    places = [
        {
            neuron: np.array([i * width, step * ((len(shown) - 1) / 2 - row)])
            for row, neuron in enumerate(shown)
        }
        for i, shown in enumerate(rows)
    ]
    for i, column in enumerate(columns):
        role = "input" if i == 0 else "output" if i == len(columns) - 1 else "hidden"
        _pin(dot, f"title{i}", (i * width, step * (height - 1) / 2 + 54), _heading(column, role))
        for neuron, place in places[i].items():
            _add_neuron(dot, column, f"n{i}_{neuron}", neuron, place, role, len(places[i]) - 1)
            if numbered and column.biases is not None:
                bias = text(f"bias {number(column.biases[neuron], 2)}", color=GREY, size=9)
                _pin(dot, f"b{i}_{neuron}", place - (0, DIAMETER / 2 + 9), bias)
        if i:
            _add_synapses(dot, i, column.weights, places[i - 1], places[i], largest, numbered)
    return dot


def _pin(dot: graphviz.Digraph, name: str, place: Array, label: str, **look: str) -> None:
    dot.node(name, f"<{label}>", pos=f"{place[0]:.1f},{place[1]:.1f}!", **{"shape": "plain", **look})


def _heading(column: Column, role: str) -> str:
    size = counted(column.size, "value" if role == "input" else "neuron")
    lines = [text(role, bold=True, size=12), text(", ".join(filter(None, [size, column.function])), size=10)]
    return table([cell(line) for line in (*lines, text(column.name, color=GREY, size=9))], cellpadding=0)


def _add_neuron(
    dot: graphviz.Digraph, column: Column, name: str, neuron: int | None, place: Array, role: str, shown: int
) -> None:
    if neuron is None:
        more = text(f"{column.size - shown:,} more", color=GREY, size=9)
        _pin(dot, name, place, table([cell(text("⋮", size=14)), cell(more)], cellpadding=0, bgcolor=PAPER))
        return
    if column.activations is None:
        letter = {"input": "x", "hidden": "h", "output": "o"}[role]
        label, fill = text(letter + str(neuron + 1), size=10), PAPER
    else:
        activation = column.activations[neuron]
        digits = number(activation, 2)
        label = text(digits, size=10 if len(digits) <= 6 else 8)
        fill = style.tint(_hue(activation), 0.6 * _share(activation, style.peak([column.activations])))
    circle = {"shape": "circle", "fixedsize": "shape", "width": f"{DIAMETER / 72:.3f}", "style": "filled"}
    tooltip = f"{role} {neuron + 1}"
    _pin(dot, name, place, label, **circle, fillcolor=fill, color=INK, id=name, tooltip=tooltip)


def _add_synapses(
    dot: graphviz.Digraph,
    i: int,
    weights: Array,
    left: dict[int | None, Array],
    right: dict[int | None, Array],
    largest: float,
    numbered: bool,
) -> None:
    pairs = [(a, b) for b in right for a in left if a is not None and b is not None]
    for a, b in sorted(pairs, key=lambda pair: _share(weights[pair[::-1]], largest)):  # the strong lie on top
        weight, share = weights[b, a], _share(weights[b, a], largest)
        dot.edge(
            f"n{i - 1}_{a}",
            f"n{i}_{b}",
            color=style.tint(_hue(weight), 0.35 + 0.65 * share),
            penwidth=f"{0.5 + (3.6 if numbered else 2.4) * share:.2f}",
            dir="none",
            tooltip=number(weight),
        )
        if numbered:  # off centre, because that is where synapses cross
            label = table([cell(text(number(weight, 2), size=10))], bgcolor=PAPER)
            along = 0.3 if len(left) >= len(right) else 0.7
            _pin(dot, f"w{i}_{b}_{a}", left[a] + (right[b] - left[a]) * along, label)


def _hue(x: float) -> str:
    return POSITIVE if x > 0 else NEGATIVE if x < 0 else style.MIXED if x == 0 else style.BROKEN


def _share(x: float, largest: float) -> float:
    return 1 if not np.isfinite(x) else abs(float(x)) / (largest or 1)


def _key(largest: float, has_activations: bool) -> list[str]:
    def line(color: str) -> str:
        size = {"width": 22, "height": 3}
        return cell(table([cell("", bgcolor=color, **size)], cellpadding=0, fixedsize="true", **size))

    def words(content: str) -> str:
        return cell(text(content, color=GREY, size=9))

    key = [line(POSITIVE), words("positive  "), line(NEGATIVE), words("negative  ")]
    key.append(words(f"thickest: |weight| = {number(largest, 2)}"))
    return key + [words("  in circles: activations")] * has_activations
