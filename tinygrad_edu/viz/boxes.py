"""A computation graph as boxes and arrows. A box holds one Value, or many where the graph is folded."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, Literal

from ..engine import Array, Value, ancestors, node_of
from ..engine.ops.elementwise import require

Call = Any  # one call of a module, with `.module` and `.parent`; `None` stands for outside every module
Kind = Literal["op", "module", "stretch", "input", "parameter", "constant"]
FEW = 4  # up to so many named leaves keep a box each


class Graph:
    """All that lies behind `root`, with the names that its modules give."""

    def __init__(self, root: Value) -> None:
        self.root = root
        self.ops = [node for node in reversed(ancestors(root)) if node.op]  # in the order they ran
        self.leaves: dict[Value, list[tuple[Value, int]]] = {} if self.ops else {root: []}  # with their uses
        for node in self.ops:
            for index, x in enumerate(inputs_of(node)):
                if x.op is None or not x.requires_grad:
                    self.leaves.setdefault(x, []).append((node, index))

        self.paths: dict[int, tuple[Call, ...]] = {id(None): ()}  # by a call's id: from the outermost to it
        for node in self.ops:
            if id(node_of(node).scope) not in self.paths:
                self.paths[id(node_of(node).scope)] = _path_to(node_of(node).scope)
        self.modules: dict[int, Any] = {}  # by id, as are their names
        self.module_names: dict[int, str] = {}
        self.parameter_names: dict[Value, str] = {}
        for path in self.paths.values():
            for call in path:
                if id(call.module) not in self.module_names:
                    for name, module in call.module.named_modules():
                        self.modules[id(module)] = module
                        self.module_names.setdefault(id(module), name)
                    for name, parameter in call.module.named_parameters():
                        self.parameter_names.setdefault(parameter, name)

    def data(self, value: Value) -> Array:
        """The numbers that `value` held in the forward pass, even if an optimizer has stepped since."""
        if value.op:
            return node_of(value).saved[0]
        uses = self.leaves[value]
        return node_of(uses[0][0]).saved[uses[0][1] + 1] if uses else value.frozen()

    def name(self, value: Value) -> str | None:
        """The label of `value`, or else its name as a parameter."""
        return self.parameter_names.get(value) if value.label is None else str(value.label)

    def kind(self, leaf: Value) -> Kind:
        return "parameter" if leaf in self.parameter_names else "input" if leaf.requires_grad else "constant"


def inputs_of(node: Value) -> tuple[Value, ...]:
    """The inputs worth drawing: a check on the data is shown without its evidence."""
    return node.inputs[:1] if node.op is require else node.inputs


def is_number(value: Value) -> bool:
    """Whether `value` is just a number in a formula, as the 2 of `2 * x` is."""
    return not (value.requires_grad or value.label) and value.size == 1


def _is_first(node: Value) -> bool:
    """Whether `node` is made from leaves alone, so that a constant among them is likely to be data."""
    return not any(x.op for x in node.inputs)


def _path_to(call: Call) -> tuple[Call, ...]:
    path = []
    while call is not None:
        path.append(call)
        call = call.parent
    return tuple(reversed(path))


@dataclass(eq=False)
class Box:
    kind: Kind
    values: list[Value]
    inside: tuple[Call, ...] = ()  # the module calls drawn around it
    calls: list[Call] = field(default_factory=list)  # the module calls folded into it
    parameters: list[Value] = field(default_factory=list)  # those folded into it
    outputs: dict[Value, None] = field(default_factory=dict)  # its Values that other boxes use, in order
    number: int = 0  # its place in the forward pass

    @property
    def is_leaf(self) -> bool:
        return self.kind in ("input", "parameter", "constant")

    @property
    def is_single(self) -> bool:
        return len(self.values) == 1 and self.kind != "module"

    @property
    def shown(self) -> list[Value]:
        """The Values whose numbers it displays."""
        return list(self.outputs) if self.kind in ("module", "stretch") and self.outputs else self.values


@dataclass(eq=False)
class Arrow:
    """Input `index` of `node`, and `count - 1` more edges between the same two boxes."""

    tail: Box
    head: Box
    node: Value
    index: int
    count: int = 0
    carries_gradient: bool = False

    @property
    def is_single(self) -> bool:
        return self.count == 1 and self.tail.is_single and self.head.is_single

    @property
    def loops_back(self) -> bool:
        """Whether it leads from one turn of a rolled loop to the next."""
        return self.tail.number >= self.head.number


class Picture:
    """`boxes`, which share out the ops of `graph`, completed with boxes for its leaves and with arrows.

    `squeeze` says how hard to save on leaves. At 0 each has a box. At 1 those that are used alike share
    one, and folded modules take in their scalar parameters. At 2 they take in all their parameters.
    At 3 there is one box for each kind of leaf, and stretches take in their constants.
    """

    def __init__(self, graph: Graph, boxes: list[Box], squeeze: int) -> None:
        self.graph = graph
        self.box_of = {value: box for box in boxes for value in box.values}
        for box in boxes:
            box.parameters, box.outputs = [], {}
        leaves = self._leaf_boxes(squeeze)
        self.box_of.update((value, box) for box in leaves for value in box.values)
        self.boxes = leaves + boxes
        for number, box in enumerate(self.boxes):
            box.number = number
        self.output = self.box_of[graph.root]
        self._arrows: dict[Hashable, Arrow] = {}
        self._connect()
        self.arrows = list(self._arrows.values())

    def arrow(self, node: Value, index: int) -> Arrow | None:
        """The arrow that shows input `index` of `node`, unless that edge is hidden inside a box."""
        return self._arrows.get(self._key(node, index))

    def _key(self, node: Value, index: int) -> tuple[Box | None, Box, int]:
        head = self.box_of[node]
        apart = head.is_single and len(node.inputs) <= FEW  # so x * x has two arrows
        tail = self.box_of.get(node.inputs[index])
        return tail, head, index if apart and tail and tail.is_single else -1

    def _connect(self) -> None:
        for node in self.graph.ops:
            for index, x in enumerate(inputs_of(node)):
                tail, head, _ = key = self._key(node, index)
                if tail is None or (tail is head and not self._crosses_turns(head, x, node)):
                    continue
                if (arrow := self._arrows.get(key)) is None:
                    arrow = self._arrows[key] = Arrow(tail, head, node, index)
                arrow.count += 1
                arrow.carries_gradient |= x.requires_grad and bool(node.op.derivative(index))  # type: ignore[union-attr]
                tail.outputs[x] = None
        self.output.outputs[self.graph.root] = None

    def _crosses_turns(self, box: Box, x: Value, node: Value) -> bool:
        """Whether an edge within `box` leads from one of its repeats to another."""
        if box.kind != "module":
            return box.kind == "op"
        paths, depth = self.graph.paths, len(box.inside)
        return paths[id(node_of(x).scope)][depth] is not paths[id(node_of(node).scope)][depth]

    def _leaf_boxes(self, squeeze: int) -> list[Box]:
        graph, box_of = self.graph, self.box_of
        alike: dict[tuple[Kind, Hashable], list[Value]] = {}
        for leaf, uses in graph.leaves.items():
            kind, users = graph.kind(leaf), {box_of[node] for node, _ in uses}
            if (
                kind == "parameter"
                and squeeze >= (2 if leaf.shape else 1)
                and all(user.kind == "module" for user in users)
            ):
                for user in users:
                    user.parameters.append(leaf)
            elif kind == "constant" and uses and all(self._hides(leaf, node) for node, _ in uses):
                continue
            elif squeeze in (0, 3) or not uses:
                alike.setdefault((kind, None if squeeze else id(leaf)), []).append(leaf)
            else:  # the two sides of `w * x` are not alike
                node, index = uses[0]
                side = index if box_of[node].kind == "op" and len(node.inputs) <= 2 else None
                alike.setdefault((kind, (frozenset(users), side)), []).append(leaf)

        boxes = []
        for (kind, _), leaves in alike.items():
            apart = squeeze < 3 and len(leaves) <= FEW and all(map(self._needs_a_name, leaves))
            for values in [[x] for x in leaves] if apart else [leaves]:
                boxes.append(Box(kind, values, self._home(kind, values)))
        return boxes

    def _needs_a_name(self, leaf: Value) -> bool:
        """Whether `leaf` has a name, or a formula in the picture will speak of it."""
        uses = self.graph.leaves[leaf]
        return bool(self.graph.name(leaf)) or all(self.box_of[node].is_single for node, _ in uses)

    def _hides(self, constant: Value, node: Value) -> bool:
        """Whether the box of `node` takes in its input `constant`, as a module does its own settings."""
        kind = self.box_of[node].kind
        return kind == "stretch" or (kind == "module" and is_number(constant) and not _is_first(node))

    def _home(self, kind: Kind, leaves: list[Value]) -> tuple[Call, ...]:
        """The calls to draw around leaves: those around all their users, unless they were passed in."""
        users = {self.box_of[node]: node for leaf in leaves for node, _ in self.graph.leaves[leaf]}
        is_data = any(map(_is_first, users.values())) and (len(leaves) > 1 or not is_number(leaves[0]))
        if kind == "input" or (kind == "constant" and is_data):
            return ()
        shared = []
        for calls in zip(*(user.inside for user in users)):
            if any(call is not calls[0] for call in calls):
                break
            shared.append(calls[0])
        return tuple(shared)
