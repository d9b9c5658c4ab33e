"""One block of memory for all temporaries, in which each takes the place of those that are dead."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import accumulate

from .kernels.kernel import Call
from .kernels.loop import Loop
from .memory import ALIGNMENT, ARENA, Buffer

MOST_CACHED = 2**20  # bytes
MOST_KINDS = 32  # each takes room of its own


def place_in_arena(calls: list[Call], larger_than: int) -> int:
    """Give each temporary of more than so many bytes an offset, and return the arena's size."""
    heirs = _heirs(calls)
    uses = [[view.buffer for view in call.views if view.buffer.slot == ARENA] for call in calls]
    lasting = [buffer for used in uses for buffer in used if buffer.lasts]
    uses = [[heirs.get(x, x) for x in used if x.nbytes > larger_than] for used in (lasting, *uses, lasting)]
    kinds = {_kind(buffer) for used in uses for buffer in used}
    size = _place(uses, _kind if len(kinds) <= MOST_KINDS else lambda _: None)
    for heir, buffer in heirs.items():
        heir.offset = buffer.offset
    return size


def _kind(buffer: Buffer) -> Hashable:
    """Memory that passes from one core to another is slow to write. So a buffer that threads share out only
    follows one that is shared out alike, unless it is too large to stay in their caches anyway."""
    return (buffer.period, buffer.nbytes) if buffer.period and buffer.nbytes <= MOST_CACHED else None


def _heirs(calls: list[Call]) -> dict[Buffer, Buffer]:
    """The results of loops that can overwrite an input: one that lies alike, and that nothing later reads."""
    last = {view.buffer: turn for turn, call in enumerate(calls) for view in call.views}
    first = {view.buffer: turn for turn in reversed(range(len(calls))) for view in calls[turn].views}
    heirs: dict[Buffer, Buffer] = {}
    for turn, (loop, views, _) in enumerate(calls):
        if not isinstance(loop, Loop) or loop.is_tiny:
            continue
        buffers = [view.buffer for view in views]
        layouts = {
            x.buffer: (x.start, x.dtype.itemsize, x.buffer.nbytes, strides)
            for x, strides in zip(views, loop.strides)
            if x.buffer.slot == ARENA and buffers.count(x.buffer) == 1
        }
        read = set(buffers[: -len(loop.stores)])
        spent = {layout: x for x, layout in layouts.items() if x in read and last[x] == turn}
        for result in (buffers[store.operand] for store in loop.stores if not store.combiner):
            if first[result] == turn and result in layouts and (old := spent.pop(layouts[result], None)):
                heirs[result] = heirs.get(old, old)
    return heirs


def _place(uses: list[list[Buffer]], kind: Callable[[Buffer], Hashable]) -> int:
    """Each kind of buffer has a stretch of the arena to itself."""
    last_use = {buffer: turn for turn, buffers in enumerate(uses) for buffer in buffers}
    arenas: dict[Hashable, _Arena] = defaultdict(_Arena)
    placed: dict[Buffer, _Arena] = {}
    for turn, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer not in placed:
                placed[buffer] = arenas[kind(buffer)]
                buffer.offset = placed[buffer].take(_rounded(buffer))
        for buffer in dict.fromkeys(buffers):
            if last_use[buffer] == turn:
                placed[buffer].give_back(buffer.offset, buffer.offset + _rounded(buffer))
    *starts, size = accumulate((arena.size for arena in arenas.values()), initial=0)
    start_of = dict(zip(arenas.values(), starts))
    for buffer, arena in placed.items():
        buffer.offset += start_of[arena]
    return size


def _rounded(buffer: Buffer) -> int:
    return max(ALIGNMENT, buffer.nbytes + -buffer.nbytes % ALIGNMENT)


class _Arena:
    """Keeps track of the holes. Neighbours merge, so that small buffers can make room for a large one."""

    def __init__(self) -> None:
        self.size = 0
        self._holes: list[tuple[int, int]] = []  # the length and the start of each, sorted
        self._end_of: dict[int, int] = {}
        self._start_of: dict[int, int] = {}

    def take(self, length: int) -> int:
        """The start of the smallest hole that is long enough. If there is none, the arena grows."""
        position = bisect_left(self._holes, (length, 0))
        start = self._holes[position][1] if position < len(self._holes) else self._start_of.get(self.size)
        start, end = (self.size, self.size) if start is None else (start, self._fill(start))
        if start + length < end:
            self.give_back(start + length, end)
        self.size = max(self.size, start + length)
        return start

    def give_back(self, start: int, end: int) -> None:
        if start in self._start_of:
            self._fill(start := self._start_of[start])
        if end in self._end_of:
            end = self._fill(end)
        self._end_of[start], self._start_of[end] = end, start
        insort(self._holes, (end - start, start))

    def _fill(self, start: int) -> int:
        """Remove the hole at `start`, and return its end."""
        end = self._end_of.pop(start)
        del self._start_of[end], self._holes[bisect_left(self._holes, (end - start, start))]
        return end
