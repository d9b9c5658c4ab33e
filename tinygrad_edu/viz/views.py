"""The stepper's views: the whole graph, and as many insides of its folds as a page has room for."""

import heapq
import re
from dataclasses import dataclass
from itertools import chain, count, groupby
from typing import Any

from ..engine import Value, setting
from .boxes import Box, Graph, Picture
from .captions import Captions
from .contents import Contents
from .folding import fold
from .frames import frames
from .graph import to_dot
from .render import render
from .style import FONT, printable

MOST_INSIDES, MOST_INSIDE_BYTES = 60, 2_000_000
INSIDE_NODES = 50  # the most boxes in an inside
LIMIT = f"A page holds {MOST_INSIDES} insides of folds, or {MOST_INSIDE_BYTES // 10**6} MB of them"
# Graphviz's own names, which would show as tooltips, and what the page's style sheet says once for all.
_NEEDLESS = re.compile(rf'<!--.*?-->|<title>.*?</title>|(?<=") font-family="{FONT}"|(?<=>)\n')


@dataclass(eq=False)
class Inside:
    """One turn of a loop, one call of a module, or one stretch."""

    title: str
    ops: list[Value]
    rank: int  # the lowest are drawn first
    view: int | None = None  # its number, once it is drawn


def stepper_data(source: str, captions: Captions | None) -> dict[str, Any]:
    """What stepper.js plays. `source` is the whole graph's DOT. A model's diagram has no `captions`."""
    if captions is None:
        return {"views": [{"title": "", "svg": _svg(source), "frames": [], "boxes": {}, "fold": None}]}
    with setting(grad_enabled=True, listeners=()):
        book = _Book(captions)
        book.add("", source, captions, None, 0)
        book.open_folds()
        return {"views": book.views, "entries": book.contents.entries, "tensors": book.contents.tensors()}


def _svg(source: str) -> str:
    drawn = render(source, "svg").decode()
    return _NEEDLESS.sub("", drawn[drawn.index("<svg") :])


class _Book:
    """Adds views, the most wanted first: each fold's first turn, then deeper folds and further turns."""

    def __init__(self, whole: Captions) -> None:
        self.computation, self.names = whole.graph.computation, whole.names
        self.contents = Contents(self.computation, self.names)
        self.views: list[dict[str, Any]] = []
        self._waiting: list[tuple[int, int, Inside, tuple[int, str]]] = []  # a heap
        self._order = count()
        self._folds: list[tuple[dict[str, Any], list[Inside]]] = []

    def add(
        self, title: str, source: str, captions: Captions, within: tuple[int, str] | None, rank: int
    ) -> None:
        boxes: dict[str, dict[str, Any]] = {
            box.id: {"title": printable(captions.title(box)), "insides": [], "limit": ""}
            | {"entries": self.contents.of(captions, box)}
            for box in captions.picture.boxes
        }
        for box, insides in _insides(captions).items():
            self._folds.append((boxes[box.id], insides))
            for inside in insides:
                if inside.rank <= 2 * MOST_INSIDES:
                    fold_at = len(self.views), box.id
                    heapq.heappush(self._waiting, (rank + inside.rank, next(self._order), inside, fold_at))
        view = {"title": printable(title), "svg": _svg(source), "frames": frames(captions), "boxes": boxes}
        self.views.append({**view, "fold": within})

    def open_folds(self) -> None:
        room = MOST_INSIDE_BYTES
        while self._waiting and len(self.views) <= MOST_INSIDES and room > 0:
            rank, _, inside, within = heapq.heappop(self._waiting)
            if inside.view is None:  # every box of a loop leads to the same turns
                inside.view = len(self.views)
                picture = fold(Graph(self.computation, inside.ops), INSIDE_NODES, set())
                captions = Captions(picture, self.names)
                source = to_dot(captions, None, self.computation.backward.grads.get, footer=False).source
                self.add(inside.title, source, captions, within, rank + 1)
                room -= len(self.views[-1]["svg"])
        for box, insides in self._folds:
            box["insides"] = [inside.view for inside in insides if inside.view is not None]
            if (held := len(box["insides"])) < len(insides):
                box["limit"] = (
                    f"{LIMIT}: {held or 'none'} of this fold's {len(insides):,}. "
                    "For others, draw a Value from further inside, or pass expand= or max_nodes=."
                )


def _insides(captions: Captions) -> dict[Box, list[Inside]]:
    """What each fold opens into: its calls if it is a module, and the turns of the loop that it is in."""
    picture, found = captions.picture, {}
    for loop in _loops(picture):
        repeats = {box: _repeats(picture, box) for box in loop}
        turns = min(map(len, repeats.values()))
        is_regular = turns > 1 and all(len(each) % turns == 0 for each in repeats.values())
        whole_turns = _turns(list(repeats.values()), turns) if is_regular else []
        for box in loop:
            own, total = repeats[box], len(repeats[box])
            if box.calls:
                names, numbering = [captions.call_title(call) for call in box.calls], ", call {:,} of {:,}"
            else:
                names, numbering = [captions.group_title(box)] * total, ", number {:,}"
            titles = [name + numbering.format(i + 1, total) * (total > 1) for i, name in enumerate(names)]
            singly = [Inside(title, ops, _rank(i, total)) for i, (title, ops) in enumerate(zip(titles, own))]
            found[box] = singly + whole_turns * (len(loop) > 1) if box.calls else whole_turns or singly
    return found


def _rank(i: int, total: int) -> int:
    """The first comes first, then the last, and then the rest from both ends."""
    return 2 * min(2 * i, 2 * (total - i) - 1)


def _loops(picture: Picture) -> list[list[Box]]:
    """The folds, in groups that ran in turn with each other."""
    loops: list[list[Box]] = []
    end = -1
    for box in sorted((box for box in picture.boxes if box.is_fold), key=lambda box: box.values[0].birth):
        if box.values[0].birth > end:
            loops.append([])
        loops[-1].append(box)
        end = max(end, box.values[-1].birth)
    return loops


def _repeats(picture: Picture, box: Box) -> list[list[Value]]:
    """The ops of each time that `box` ran."""
    if box.calls:
        calls = groupby(box.values, lambda op: id(picture.graph.path(op)[len(box.inside)]))
        return [list(ops) for _, ops in calls]
    return [box.values] if box.kind == "stretch" else [[op] for op in box.values]


def _turns(repeats: list[list[list[Value]]], total: int) -> list[Inside]:
    """A box that ran more often than the loop did belongs to a loop within it."""
    turns = []
    for i in range(total):
        inner = (each[i * len(each) // total : (i + 1) * len(each) // total] for each in repeats)
        ops = sorted(chain.from_iterable(chain.from_iterable(inner)), key=lambda op: op.birth)
        turns.append(Inside(f"turn {i + 1:,} of {total:,}", ops, _rank(i, total)))
    return turns
