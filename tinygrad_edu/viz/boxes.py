"""A computation graph as boxes and arrows. A box holds one Value, or many where the graph is folded."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

from ..engine import Value, node_of
from .computation import Call, Computation, inputs_of, is_number, passes_gradient

Kind = Literal["op", "module", "stretch", "input", "parameter", "constant"]
FEW = 4  # up to so many named leaves keep a box each


class Graph:
    """A computation, or only its `ops`: the inside of a fold, where whatever comes in counts as a leaf."""

    def __init__(self, computation: Computation, ops: list[Value] | None = None) -> None:
        self.computation, self.is_whole = computation, ops is None
        self.data, self.parameter_names = computation.data, computation.parameter_names
        self.module_names = computation.module_names
        self.ops, self.roots = computation.ops if ops is None else ops, computation.roots
        own = set(self.ops)
        self.leaves: dict[Value, list[tuple[Value, int]]] = {}  # with their uses
        for node in self.ops:
            for index, x in inputs_of(node):
                if x not in own:
                    self.leaves.setdefault(x, []).append((node, index))
        self.paths, self.around = computation.paths, list[Call]()  # `around`: the calls that all ops lie in
        if ops is None:
            self.leaves |= {root: [] for root in self.roots if root not in own and root not in self.leaves}
            return
        uses, roots = computation.uses, set(self.roots)
        self.roots = [x for x in ops if x in roots or any(user not in own for user, _ in uses[x])]
        paths = {key: computation.paths[key] for key in {id(node_of(op).scope): None for op in ops}}
        self.around = shared_calls(paths.values())
        self.paths = {key: path[len(self.around) :] for key, path in paths.items()}

    def path(self, op: Value) -> tuple[Call, ...]:
        """The module calls that `op` ran in, from the outermost."""
        return self.paths[id(node_of(op).scope)]

    def is_named(self, value: Value) -> bool:
        """Whether `value` has a label, or a name as a parameter."""
        return bool(value.label) or value in self.parameter_names

    def kind(self, leaf: Value) -> Kind:
        return "parameter" if leaf in self.parameter_names else "input" if leaf.requires_grad else "constant"


def shared_calls(paths: Iterable[tuple[Call, ...]]) -> list[Call]:
    """The calls that all of `paths` begin with."""
    return [calls[0] for calls in takewhile(lambda calls: all(x is calls[0] for x in calls), zip(*paths))]


def _is_first(node: Value) -> bool:
    """Whether `node` is made from leaves alone, so that a constant among them is likely to be data."""
    return not any(x.op for _, x in inputs_of(node))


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
    def id(self) -> str:
        """What DOT and the page call it."""
        return f"n{self.number}"

    @property
    def is_fold(self) -> bool:
        """Whether there are ops inside it to look at."""
        return not (self.is_single or self.is_leaf)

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
        roots = [root for root in graph.roots if root in self.box_of]
        self.outputs = list(dict.fromkeys(self.box_of[root] for root in roots))
        self._arrows: dict[Hashable, Arrow] = {}
        self._connect()
        for root in roots:
            self.box_of[root].outputs[root] = None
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
            for index, x in inputs_of(node):
                tail, head, _ = key = self._key(node, index)
                if tail is None or (tail is head and not self._crosses_turns(head, x, node)):
                    continue
                if (arrow := self._arrows.get(key)) is None:
                    arrow = self._arrows[key] = Arrow(tail, head, node, index)
                arrow.count += 1
                arrow.carries_gradient |= passes_gradient(node, index)
                tail.outputs[x] = None

    def _crosses_turns(self, box: Box, x: Value, node: Value) -> bool:
        """Whether an edge within `box` leads from one of its repeats to another."""
        if box.kind != "module":
            return box.kind == "op"
        return self.graph.path(x)[len(box.inside)] is not self.graph.path(node)[len(box.inside)]

    def _leaf_boxes(self, squeeze: int) -> list[Box]:
        graph, box_of = self.graph, self.box_of
        alike: dict[tuple[Kind, Hashable], list[Value]] = {}
        for leaf, uses in graph.leaves.items():
            kind, users = graph.kind(leaf), {box_of[node] for node, _ in uses}
            within_modules = all(user.kind == "module" for user in users)
            if kind == "parameter" and within_modules and squeeze >= (2 if leaf.shape else 1):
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
        return self.graph.is_named(leaf) or all(self.box_of[node].is_single for node, _ in uses)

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
        return tuple(shared_calls(user.inside for user in users))
