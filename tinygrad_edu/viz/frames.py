"""The script that the stepper page plays: the forward pass, then the backward pass, a box at a time.

A frame holds its words and what it changes. The page replays the changes up to the frame on show.
"""

from bisect import bisect
from collections import Counter, defaultdict
from itertools import accumulate
from typing import Any

import numpy as np

from ..engine import Array, Value
from . import notation as write
from . import style
from .boxes import Arrow, Box
from .captions import Captions, span
from .style import counted, printable

Frame = dict[str, Any]
MOST_RECEIVERS = 3  # in one step, so that they and their words fit a small screen; the rest take more steps
MOST_LETTERS = 420  # in the last step's list of gradients


def frames(captions: Captions) -> list[Frame]:
    if not captions.graph.ops:
        return []
    return [*_forward(captions), *_Backward(captions).frames()]


def _frame(phase: str, title: str, lines: list[str], box: Box | None = None, **changes: Any) -> Frame:
    words = {"title": printable(title), "lines": [printable(line) for line in lines]}
    return {"phase": phase, **words, "box": box and box.id, "edges": [], "grads": {}, **changes}


def _amount(arrays: list[Array]) -> str:
    """The numbers if they are few, and else their range."""
    if len(arrays) == 1 and 1 < arrays[0].size <= write.FEW:
        return write.quantity(arrays[0]).text
    return style.summary(arrays)


def _forward(captions: Captions) -> list[Frame]:
    picture = captions.picture
    intro = "Each step computes one box from those that point to it. Select a box to see all its numbers"
    intro += ", or a stacked one to open it." if any(box.is_fold for box in picture.boxes) else "."
    played = [_frame("start", "The forward pass", [intro, *captions.notes()[:1]])]
    for box in picture.boxes:
        if not box.is_leaf:
            formula = captions.formula(box, captions.names)
            title = f"{captions.name(box)} = {formula}" if formula else captions.title(box)
            result = _amount([picture.graph.data(x) for x in box.shown])
            lines = [f"value: {' = '.join(filter(None, [captions.worked(box), result]))}"]
            lines += [", ".join(details)] if (details := captions.details(box)) else []
            edges = [f"e{i}" for i, arrow in enumerate(picture.arrows) if arrow.head is box]
            played.append(_frame("forward", title, lines, box, edges=edges))
    return played


class _Backward:
    """Keeps count of what each box has received, so that one with several users is seen to wait."""

    def __init__(self, captions: Captions) -> None:
        self.captions, self.picture, self.graph = captions, captions.picture, captions.graph
        self.backward = self.graph.computation.backward
        self.sent: dict[Arrow, list[Array]] = defaultdict(list)  # along each edge it stands for, in order
        for node in self.graph.ops:
            for index, part in self.backward.parts[node].items():
                if arrow := self.picture.arrow(node, index):
                    self.sent[arrow].append(part)
        self.received: dict[Box, list[Array]] = {box: [] for box in self.picture.boxes}
        self.expected = Counter(arrow.tail for arrow in self.sent if not arrow.loops_back)
        # What no arrow brings is there from the start, except at a leaf, which is left waiting for it.
        self.elsewhere = {box: parts for box in self.received if (parts := self._not_drawn(box))}
        for box, parts in self.elsewhere.items():
            self.expected[box] += len(parts) if box.is_leaf else 1
            if not box.is_leaf:
                self.received[box].append(sum(parts))

    def _not_drawn(self, box: Box) -> list[Array]:
        """The parts of a result's gradient that come from the loss itself, or from outside the picture."""
        if box not in self.captions.results:
            return []
        value, backward = box.shown[0], self.backward
        parts = [backward.seeds[value]] if value in backward.seeds else []
        for node, index in self.graph.computation.uses[value]:
            arrow = self.picture.arrow(node, index) if node in self.picture.box_of else None
            if index in backward.parts[node] and (arrow is None or arrow.loops_back):
                parts.append(backward.parts[node][index])
        return parts

    def _grads(self, values: list[Value]) -> list[Array]:
        return [self.backward.grads[x] for x in values if x in self.backward.grads]

    def frames(self) -> list[Frame]:
        played = [self._opening()]
        for box in reversed(self.picture.boxes):
            if self._grads(box.shown) and not box.is_leaf:
                played += self._steps(box)
        return [*played, self._closing()]

    def _opening(self) -> Frame:
        loss, roots = self.captions.names.loss, self.graph.computation.roots
        outputs = [box for box in self.picture.outputs if self._grads(box.shown)][-MOST_RECEIVERS:]
        lines = ["Each step hands one box's gradient on to its inputs, by the chain rule."]
        if not self.graph.is_whole:
            lines += [f"From outside: {self._gradient(box)}" for box in outputs if not self._lacks(box)]
        elif len(roots) > 1 or roots[0].size != 1:
            what = "There are several outputs" if len(roots) > 1 else "The output is a tensor"
            lines.append(f"{what}, so {loss} is the sum of all the elements, and its slope by each is 1.")
        else:
            lines[0] = f"{write.partial(loss, loss)} = 1. {lines[0]}"
        grads = {box.id: self._so_far(box) for box in outputs if self.received[box] or not self._lacks(box)}
        return _frame("backward", "The backward pass", lines, outputs[-1] if outputs else None, grads=grads)

    def _closing(self) -> Frame:
        totals = []
        for box in sorted(self.picture.boxes, key=lambda box: box.kind == "input"):
            if box.is_leaf and self._grads(box.shown):
                parts = self.received[box] if self._lacks(box) else []
                share = f", of which {_amount([sum(parts)])} from here" if parts else ""
                totals.append(self._gradient(box) + share)
            totals += self._of_parameters(box)
        totals = list(dict.fromkeys(totals))
        room = max(bisect(list(accumulate(len(line) + 4 for line in totals)), MOST_LETTERS), 1)
        totals[room:] = [f"… and {len(totals) - room} more: select their boxes."] * (len(totals) > room)
        title = "Every gradient is complete" if self.graph.is_whole else "This part is complete"
        return _frame("done", title, totals)

    def _gradient(self, box: Box) -> str:
        amount = _amount(self._grads(box.shown))
        if box in self.captions.results:
            return f"{self.captions.names.gradient(box.shown[0])} = {amount}"
        everywhere = ", from all uses" * (box.is_leaf and not self.graph.is_whole)
        return f"the gradients of {self._who(box.shown) or self.captions.name(box)}: {amount}{everywhere}"

    def _who(self, values: list[Value]) -> str:
        """Many parameters in a few words, as in "layers.0.* (48 parameters)"."""
        if not all(x in self.graph.parameter_names for x in values):
            return ""
        names, size = [self.captions.names(x).text for x in values], sum(x.size for x in values)
        return f"{span(names)} ({counted(size, 'parameter')})"

    def _of_parameters(self, box: Box) -> list[str]:
        """The gradients of the parameters that are folded into `box`."""
        names, found = self.captions.names, [p for p in box.parameters if p in self.backward.grads]
        everywhere = "" if self.graph.is_whole else ", from all uses"
        if len(found) <= 2:
            return [f"{names.gradient(p)} = {_amount(self._grads([p]))}{everywhere}" for p in found]
        return [f"the gradients of {self._who(found)}: {_amount(self._grads(found))}{everywhere}"]

    def _steps(self, box: Box) -> list[Frame]:
        arrows = [(f"e{i}", arrow) for i, arrow in enumerate(self.picture.arrows) if arrow.head is box]
        arrows = [(edge, arrow) for edge, arrow in arrows if arrow in self.sent]
        upstream = f"upstream: {self._gradient(box)}"
        if any(arrow.tail is box and arrow.loops_back for arrow in self.sent):
            upstream += ", with what each turn gets back from the next"
        starts, played = range(0, len(arrows) or 1, MOST_RECEIVERS), list[Frame]()
        for start in starts:
            some = dict(arrows[start : start + MOST_RECEIVERS])
            lines, grads = [upstream], dict[str, Any]({box.id: None})
            for arrow in some.values():
                if arrow.loops_back:
                    lines.append(self._through_time(arrow))
                    continue
                parts = self.sent[arrow]
                self.received[arrow.tail].append(sum(parts) if arrow.tail in self.captions.results else None)
                lines.append(f"{self._handover(arrow)}{self._standing(arrow.tail)}")
                grads[arrow.tail.id] = self._so_far(arrow.tail)
            lines += [] if start else self._of_parameters(box)
            title = self.captions.title(box) + f" ({len(played) + 1} of {len(starts)})" * (len(starts) > 1)
            played.append(_frame("backward", title, lines, box, edges=list(some), grads=grads))
        return played

    def _handover(self, arrow: Arrow) -> str:
        """What travels back along `arrow`, and why."""
        parts = self.sent[arrow]
        if flow := self.captions.flow(arrow, self.captions.names, self.backward.grads[arrow.node], parts[0]):
            return repr(flow)
        receiver = self.captions.name(arrow.tail)
        if arrow.tail not in self.captions.results:
            return f"{counted(len(parts), 'contribution')} to {receiver}: {_amount(parts)}"
        summed = f", the sum of {len(parts):,} parts" * (len(parts) > 1)
        return f"{receiver} receives {_amount([sum(parts)])}{summed}"

    def _through_time(self, arrow: Arrow) -> str:
        """How the gradient fades or grows on its way back round a loop."""
        parts = self.sent[arrow][::-1]
        sizes = [
            f"{style.number(np.max(np.abs(parts[i]), initial=0), 3)} after {counted(i + 1, 'step')}"
            for i in sorted({0, min(9, len(parts) // 2), len(parts) - 1})
        ]
        return (
            f"Back through time: each turn hands a gradient to the turn before, "
            f"at {self.captions.name(arrow.tail)}. Its largest size is {', '.join(sizes)}."
        )

    def _lacks(self, box: Box) -> bool:
        return len(self.received[box]) < self.expected[box]

    def _standing(self, box: Box) -> str:
        """Where a box with several users stands."""
        parts, expected = self.received[box], self.expected[box]
        if self._lacks(box):
            return f". It has {len(parts)} of {expected:,} contributions, and must wait for the rest."
        if expected == 1 or box not in self.captions.results:
            return ""
        total = self._gradient(box)
        if box.shown[0].size == 1 and expected <= 6:
            numbers = [part.item() for part in parts]
            count = write.digits_for(numbers, lambda *terms: sum(terms), least=4)
            terms = " + ".join(style.number(x, count) for x in numbers).replace("+ −", "− ")
            symbol = self.captions.names.gradient(box.shown[0])
            total = f"{symbol} = {terms} = {_amount(self._grads(box.shown))}"
        return f". All {expected} have arrived: {total}."

    def _so_far(self, box: Box) -> dict[str, str] | None:
        """What to show in place of a gradient that is not complete."""
        if not self._lacks(box):
            return None
        parts, is_scalar = self.received[box], box in self.captions.results and box.shown[0].size == 1
        so_far = f"{style.number(np.sum(parts), 3)} + …" if is_scalar else "…"
        return {"sum": so_far, "waiting": f"waiting: {len(parts)} of {self.expected[box]:,}"}
