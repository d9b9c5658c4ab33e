"""The script that the stepper page plays: the forward pass, then the backward pass, a box at a time.

A frame holds its words and what it changes. The page replays the changes up to the frame on show.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from ..engine import Array, Value, setting
from . import style
from .boxes import Arrow, Box
from .captions import Captions
from .graph import gradient_cell
from .steps import backward_steps
from .style import counted, printable, summary

Frame = dict[str, Any]


def frames(captions: Captions) -> list[Frame]:
    if not captions.graph.ops:
        return []
    return [*_forward(captions), *_Backward(captions).frames()]


def _frame(phase: str, title: str, lines: list[str], box: Box | None = None, **changes: Any) -> Frame:
    words = {"title": printable(title), "lines": [printable(line) for line in lines]}
    return {"phase": phase, **words, "box": box and f"n{box.number}", "edges": [], "grads": {}, **changes}


def _forward(captions: Captions) -> list[Frame]:
    picture = captions.picture
    intro = "Only the leaves have numbers so far. Each step computes one box from those that point to it."
    played = [_frame("start", "The forward pass", [intro, *captions.notes()])]
    for box in picture.boxes:
        if not box.is_leaf:
            formula, data = (
                captions.formula(box, captions.names),
                summary([picture.graph.data(x) for x in box.shown]),
            )
            title = f"{captions.name(box)} = {formula}" if formula else captions.title(box)
            edges = [f"e{i}" for i, arrow in enumerate(picture.arrows) if arrow.head is box]
            played.append(
                _frame("forward", title, [f"value: {data}", *captions.details(box)], box, edges=edges)
            )
    return played


class _Backward:
    """Keeps count of what each box has received, so that one with several users is seen to wait."""

    def __init__(self, captions: Captions) -> None:
        self.captions, self.picture = captions, captions.picture
        root = captions.graph.root
        self.loss = captions.name(self.picture.output) if root.size == 1 else "L"
        with setting(grad_enabled=True):
            loss = root if root.size == 1 else root.sum()

        self.grads: dict[Value, Array] = {}
        self.sent: dict[
            Arrow, Array
        ] = {}  # for an arrow that leaves a single Value, the sum of all it carries
        for step in backward_steps(loss):
            self.grads[step.node] = step.grad
            for flow in step.flows if step.node in self.picture.box_of else ():
                if arrow := self.picture.arrow(step.node, flow.index):
                    adds = arrow in self.sent and arrow.tail in captions.results
                    self.sent[arrow] = self.sent[arrow] + flow.contribution if adds else flow.contribution
        self.expected = Counter(arrow.tail for arrow in self.sent if not arrow.loops_back)
        self.received: dict[Box, list[Array]] = {box: [] for box in self.picture.boxes}
        self.final = {
            box: style.condensed([self.grads[x] for x in box.shown if x in self.grads])
            for box in self.received
        }
        self.largest = style.peak(grad for found in self.final.values() for grad in found)

    def frames(self) -> list[Frame]:
        output, loss = self.picture.output, self.loss
        lines = [
            f"∂{loss}/∂{loss} = 1. Each step hands one box's gradient on to its inputs, by the chain rule."
        ]
        if self.captions.graph.root.size != 1:
            lines.append("The output is a tensor, so L is the sum of its elements.")
        played = [_frame("backward", "The backward pass", lines, output, grads=self._complete(output))]
        played += [
            self._step(box) for box in reversed(self.picture.boxes) if self.final[box] and not box.is_leaf
        ]
        leaves = [box for box in self.picture.boxes if box.is_leaf and self.final[box]]
        totals = [f"{self._slope(box)} = {summary(self.final[box])}" for box in leaves]
        return [*played, _frame("done", "Every gradient is complete", [";   ".join(totals)])]

    def _slope(self, box: Box) -> str:
        name = self.captions.name(box)
        return f"∂{self.loss}/∂{name}" if box in self.captions.results else f"the gradient of {name}"

    def _complete(self, box: Box) -> dict[str, Any]:
        return {f"n{box.number}": {"cell": gradient_cell(self.final[box], self.largest), "waiting": None}}

    def _step(self, box: Box) -> Frame:
        lines = [f"upstream: {self._slope(box)} = {summary(self.final[box])}"]
        grads, edges = self._complete(box), []
        for number, arrow in enumerate(self.picture.arrows):
            if arrow.head is box and arrow in self.sent:
                edges.append(f"e{number}")
                if not arrow.loops_back:
                    self.received[arrow.tail].append(self.sent[arrow])
                    lines.append(f"{self._handover(arrow)}{self._standing(arrow.tail)}")
                    grads |= self._so_far(arrow.tail)
        return _frame("backward", self.captions.title(box), lines, box, edges=edges, grads=grads)

    def _handover(self, arrow: Arrow) -> str:
        """What travels back along `arrow`, and why."""
        receiver, sent = self.captions.name(arrow.tail), self.sent[arrow]
        if flow := self.captions.flow(arrow, self.captions.names, self.grads[arrow.node], sent):
            return repr(flow)
        amount = f" {summary([sent])}" if arrow.tail in self.captions.results else " their gradient"
        return (
            f"{receiver}: {counted(arrow.count, 'edge')} {'brings' if arrow.count == 1 else 'bring'}{amount}"
        )

    def _standing(self, box: Box) -> str:
        """Where a box with several users stands."""
        parts, expected = self.received[box], self.expected[box]
        if len(parts) < expected:
            return f". It has {len(parts)} of {expected} contributions, and must wait for the rest."
        if expected > 1 and box in self.captions.results:
            terms = " + ".join(summary([part]) for part in parts).replace("+ −", "− ")
            total = f"{terms} = " if box.shown[0].size == 1 and expected <= 6 else ""
            return f". All {expected} have arrived: {self._slope(box)} = {total}{summary(self.final[box])}."
        return ""

    def _so_far(self, box: Box) -> dict[str, Any]:
        parts, expected = self.received[box], self.expected[box]
        if len(parts) == expected:
            return self._complete(box)
        partial = f"{summary([sum(parts)])} + …" if box in self.captions.results else "…"
        cell = (partial, "transparent", style.INK)
        return {f"n{box.number}": {"cell": cell, "waiting": f"waiting: {len(parts)} of {expected}"}}
