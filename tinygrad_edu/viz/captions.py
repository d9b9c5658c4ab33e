"""The words in a picture of a graph: what each box is called and what it says."""

from collections import Counter
from contextlib import suppress
from itertools import takewhile

from ..engine import Array, Value, node_of
from ..nn.functional.marks import MARKS
from . import notation as write
from .boxes import Arrow, Box, Picture
from .computation import Call, inputs_of, is_number
from .formulas import forward_formula
from .names import Names
from .notation import Term
from .steps import Flow, Step
from .style import counted, layer_name, number, titled

LONGEST_FORMULA = 30  # characters; a longer one is left to the stepper


class _ShortNames(Names):
    """Within its module's frame, "layers.0.weight" can be just "weight"."""

    def __init__(self, names: Names, short: dict[Value, str]) -> None:
        self.loss, self._names, self._short = names.loss, names, short

    def __call__(self, value: Value) -> Term:
        return write.name(self._short[value]) if value in self._short else self._names(value)


class Captions:
    def __init__(self, picture: Picture, names: Names) -> None:
        self.picture, self.graph, self.names = picture, picture.graph, names
        # A box that stands for one result goes by its name, which the formulas in other boxes can use.
        self.results = {box: box.shown[0] for box in picture.boxes if len(box.shown) == 1}
        self._visible = set(self.results.values())
        short = {}
        for box, value in self.results.items():
            if box.kind == "parameter" and not value.label and (calls := [*self.graph.around, *box.inside]):
                module_name = self.graph.module_names[id(calls[-1].module)]
                short[value] = names(value).text.removeprefix(f"{module_name}.")
        self.short_names = _ShortNames(names, short)

    def name(self, box: Box) -> str:
        """The shortest way to speak of `box`."""
        if box not in self.results:
            return self.group_title(box)
        value = self.results[box]
        return self.names(value).text if value in self.names else number(self.graph.data(value).item())

    def title(self, box: Box) -> str:
        """Its name and how it was made, as in "h = tanh(z)"."""
        if box.is_leaf or box not in self.results:
            return self.name(box)
        formula = self.formula(box, self.short_names)
        short = formula and len(formula) <= LONGEST_FORMULA
        made = formula if short else self.group_title(box) + "(…)" * box.is_single
        return f"{self.name(box)} = {made}"

    def formula(self, box: Box, names: Names) -> str | None:
        """How a single Value was made, if each of its inputs can be found in the picture."""
        node = box.values[0]
        if box.is_single and all(x in self._visible or is_number(x) for _, x in inputs_of(node)):
            return forward_formula(node, names).text
        return None

    def digits(self, node: Value) -> int:
        """How many digits the inputs of `node` need, for its result to follow from them as written."""
        op, _, (_, *inputs), options, _ = node_of(node)
        if op.kind == "elementwise" and len(inputs) > 1 and node.size == 1:
            with suppress(Exception):  # a user's op may want other shapes or dtypes
                numbers = [x.item() for x in inputs]
                return write.digits_for(numbers, lambda *xs: op.forward(*xs, **options), least=4)
        return 4

    def worked(self, box: Box) -> str:
        """How a scalar was computed, with numbers in place of the names."""
        node = box.values[0]
        inputs = [x for _, x in inputs_of(node)]
        on_few_scalars = len(inputs) <= 6 and all(x.size == 1 for x in (node, *inputs))
        if not (box.is_single and on_few_scalars) or node.op in MARKS:
            return ""
        count = self.digits(node)
        return forward_formula(node, lambda x: write.numeral(self.graph.data(x).item(), count)).text

    def details(self, box: Box) -> list[str]:
        """The small print under the title."""
        lines = []
        if box.calls:
            lines.append(layer_name(span([self.graph.module_names[id(call.module)] for call in box.calls])))
        elif box.kind == "stretch":
            commonest = Counter(node.op.name for node in box.values if node.op).most_common(3)
            lines.append("mostly " + ", ".join(name for name, _ in commonest))
        if box not in self.results:
            lines.append(span([self.names(x).text for x in box.shown if self.graph.is_named(x)]))
        elif self.results[box].label:
            lines.append(self.graph.parameter_names.get(self.results[box], ""))
        if box.parameters:
            lines.append(counted(sum(parameter.size for parameter in box.parameters), "parameter"))
        shapes = {value.shape for value in box.shown}
        if shapes != {()}:
            lines.append(f"shape {shapes.pop()}" if len(shapes) == 1 else "various shapes")
        return [line for line in lines if line]

    def group_title(self, box: Box) -> str:
        if box.is_leaf or box.kind == "stretch":
            return counted(len(box.values), box.kind if box.is_leaf else "op")
        count = len(box.calls or box.values)
        what = type(box.calls[0].module).__name__ if box.calls else box.values[0].op.name  # type: ignore[union-attr]
        return what if count == 1 else f"{what} ×{count:,}"

    def call_title(self, call: Call) -> str:
        return titled(self.graph.module_names[id(call.module)], call.module)

    def flow(self, arrow: Arrow, names: Names, grad: Array = None, contribution: Array = None) -> Flow | None:
        """The local derivative along `arrow`, if it is a single edge that a gradient takes."""
        is_one_edge = arrow.count == 1 and arrow.head.is_single and arrow.tail in self.results
        if is_one_edge and arrow.carries_gradient:
            return Step(arrow.node, grad, {arrow.index: contribution}, lambda: names).flows[0]
        return None

    def edge(self, arrow: Arrow) -> str:
        """What is written along `arrow`: for scalars a number, for tensors a short formula."""
        if arrow.loops_back:
            return "next"
        if not (flow := self.flow(arrow, self.short_names)):
            return ""
        if flow.local is not None:
            return number(flow.local)
        legible = self.formula(arrow.head, self.short_names) and len(flow.formula) <= LONGEST_FORMULA
        return flow.formula if legible else ""

    def notes(self) -> list[str]:
        """What was folded, and how to open it."""
        boxes, graph = self.picture.boxes, self.graph
        if all(box.is_single for box in boxes):
            return []
        calls = Counter(type(call.module).__name__ for box in boxes for call in box.calls)
        what = [f"{counted(n, 'call')} of {name}" for name, n in calls.most_common(4)]
        what += ["other modules"] * (len(calls) > 4)
        what += ["repeats (×n)"] * any(box.kind == "op" and not box.is_single for box in boxes)
        what += ["stretches of ops"] * any(box.kind == "stretch" for box in boxes)
        what += ["leaves"] * any(box.is_leaf and not box.is_single for box in boxes)
        folded = [graph.module_names[id(box.calls[0].module)] for box in boxes if box.calls]
        example = folded[-1] if folded else ""
        return [
            f"{len(graph.ops) + len(graph.leaves):,} nodes folded into {counted(len(boxes), 'box')}: "
            f"{', '.join(what)}.",
            "To see more, raise max_nodes" + (f" or pass expand={example!r}." if example else "."),
        ]


def span(names: list[str]) -> str:
    """Many names in a few characters: "layers.0.*", or "x1 … x9"."""
    names = list(dict.fromkeys(names))
    if len(names) <= 2:
        return ", ".join(names)
    first, last = min(names).split(".")[:-1], max(names).split(".")[:-1]  # what these share, all share
    stem = [a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, last))]
    return ".".join([*stem, "*"]) if stem else f"{names[0]} … {names[-1]}"
