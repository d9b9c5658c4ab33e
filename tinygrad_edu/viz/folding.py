"""Folding a large graph until it can be read: modules first, then repeats, and at worst plain stretches."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from ..engine import Value, node_of
from ..engine.transforms.scanning import scanned
from .boxes import Box, Graph, Picture
from .computation import Call
from .repeats import roll

USUAL_NODES = 50
ARROWS_PER_BOX = 2  # with more than this, on average, a full picture is a tangle


@dataclass(slots=True)
class Unit:
    """One op, or one call of a folded module with all its ops."""

    values: list[Value]
    inside: tuple[Call, ...]
    call: Call = None


def fold(graph: Graph, max_nodes: int, expanded: set[int]) -> Picture:
    """The most detailed picture of `graph` in `max_nodes` boxes. Modules with ids in `expanded` stay open."""
    if len(graph.ops) + len(graph.leaves) <= max_nodes and not _stays_rolled(graph.ops, max_nodes):
        whole = Picture(graph, [Box("op", [op], graph.path(op)) for op in graph.ops], squeeze=0)
        if len(whole.arrows) <= 2 * ARROWS_PER_BOX * max_nodes:
            return whole
    return fold_modules(graph, max_nodes, expanded)


def _stays_rolled(ops: list[Value], max_nodes: int) -> bool:
    """A scan is drawn as a loop however short it is, unless more than the usual was asked for."""
    return max_nodes <= USUAL_NODES and any(node_of(op).op is scanned for op in ops)


def fold_modules(graph: Graph, max_nodes: int, expanded: set[int]) -> Picture:
    """As `fold`, but the innermost modules are folded even where there is room to open them."""
    levels = []
    for units in _levels(graph, expanded):
        levels.append(units)
        for groups in _loop_groupings(units, max_nodes):
            if picture := _fitting(graph, units, groups, max_nodes, ARROWS_PER_BOX * max_nodes):
                return picture
    for units in levels:  # no regular loops, as when the program branches on its data
        groups = _by_kind(units)
        if picture := _fitting(graph, units, groups, max_nodes, ARROWS_PER_BOX * len(groups) + 4):
            return picture
    return _stretches(graph, max_nodes)


def _levels(graph: Graph, expanded: set[int]) -> Iterator[list[Unit]]:
    """The ops as units: with the innermost modules folded, then with those around them, and so on."""
    calls = {id(call): call for path in graph.paths.values() for call in path}
    heights = dict.fromkeys(calls, 0)  # how deep the calls within each call go
    open_calls: set[int] = set()
    for path in graph.paths.values():
        for depth, call in enumerate(path):
            heights[id(call)] = max(heights[id(call)], len(path) - 1 - depth)
            if id(call.module) in expanded:
                open_calls.update(map(id, path[: depth + 1]))

    for height in range(max(heights.values(), default=0) + 1):
        folded = {key for key in calls if heights[key] <= height} - open_calls
        depths = {
            key: next((i for i, call in enumerate(path) if id(call) in folded), None)
            for key, path in graph.paths.items()
        }
        units: list[Unit] = []
        for op in graph.ops:
            path, cut = graph.path(op), depths[id(node_of(op).scope)]
            if cut is None:
                units.append(Unit([op], path))
            elif units and units[-1].call is path[cut]:
                units[-1].values.append(op)
            else:
                units.append(Unit([op], path[:cut], path[cut]))
        yield units


def _kinds(units: list[Unit], *, by_class: bool = False, shapes: bool = True) -> list[Hashable]:
    """What must match for two units to count as repeats."""
    kinds: list[Any] = []
    for unit in units:
        last = unit.values[-1]
        what: object
        if unit.call is None:
            what = last.op.name  # type: ignore[union-attr]
        else:
            what = (type(unit.call.module), len(unit.values)) if by_class else id(unit.call.module)
        owner = id(unit.inside[-1].module) if unit.inside else None
        kinds.append((what, owner, len(unit.inside), last.shape if shapes else None))
    return kinds


def _loop_groupings(units: list[Unit], max_nodes: int) -> Iterator[list[list[int]]]:
    """Ways to put units in boxes, the gentlest first: each alone, then with loops rolled up."""
    loose_ops = [unit.values[0] for unit in units if not unit.call]
    if len(units) <= max_nodes and not _stays_rolled(loose_ops, max_nodes):
        yield [[i] for i in range(len(units))]
    kinds = _kinds(units)
    if len(set(kinds)) <= max_nodes:
        yield roll(kinds, max_nodes, fewest=3)
    if any(unit.call for unit in units):
        kinds = _kinds(units, by_class=True)
        yield roll(kinds, max_nodes, fewest=3)
    yield roll(kinds, max_nodes, fewest=2)


def _by_kind(units: list[Unit]) -> list[list[int]]:
    groups: dict[Hashable, list[int]] = {}
    for i, kind in enumerate(_kinds(units, by_class=True, shapes=False)):
        groups.setdefault(kind, []).append(i)
    return list(groups.values())


def _fitting(
    graph: Graph, units: list[Unit], groups: list[list[int]], max_nodes: int, max_arrows: int
) -> Picture | None:
    """The picture with one box for each group of units, if it is small enough."""
    if len(groups) > max_nodes:
        return None
    groups = sorted(part for group in groups for part in _without_stray(graph, units, group))
    boxes = []
    for group in groups:
        first, values = units[group[0]], [value for i in group for value in units[i].values]
        calls = [units[i].call for i in group if first.call]
        boxes.append(Box("module" if calls else "op", values, first.inside, calls))
    for squeeze in (1, 2) if any(x.shape for x in graph.parameter_names) else (1,):
        picture = Picture(graph, boxes, squeeze)
        if len(picture.boxes) <= max_nodes and len(picture.arrows) <= max_arrows:
            return picture
    return None


def _without_stray(graph: Graph, units: list[Unit], group: list[int]) -> list[list[int]]:
    """`group`, with its last unit apart if that is the output, or only looks like one more turn of a loop.

    In `0.1 * sum(p * p for p in ps) + c`, the last product and sum come in the loop's own rhythm.
    What gives them away is their inputs.
    """

    def wiring(i: int) -> list[str]:
        return [x.op.name if x.op else graph.kind(x) for x in units[i].values[0].inputs]

    *others, last = group
    its_own = wiring(last)
    is_odd = len(others) > 2 and not units[last].call and all(wiring(i) != its_own for i in others)
    return [others, [last]] if others and (is_odd or last == len(units) - 1) else [group]


def _stretches(graph: Graph, max_nodes: int) -> Picture:
    """The last resort, which always fits: the ops cut into a few equal stretches, then the output."""
    *ops, output = graph.ops
    count = min(len(ops), max_nodes - 4, 6)  # the output and three kinds of leaf take four boxes
    parts = [ops[len(ops) * i // count : len(ops) * (i + 1) // count] for i in range(count)]
    boxes = [Box("stretch" if part[1:] else "op", part) for part in [*parts, [output]]]
    return Picture(graph, boxes, squeeze=3)
