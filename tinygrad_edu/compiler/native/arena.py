"""One block of memory for all temporaries, in which each takes the place of those that are dead."""

from __future__ import annotations

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Hashable
from itertools import accumulate

from .memory import ALIGNMENT, Buffer

MOST_CACHED = 2**20  # bytes
MOST_KINDS = 32  # each takes room of its own


def place_in_arena(uses: list[list[Buffer]]) -> int:
    """Give each temporary an offset, and return the arena's size. `uses` lists the buffers of each kernel.

    Memory that passes from one core to another is slow to write. So a buffer that threads share out only
    follows one that is shared out alike, unless it is too large to stay in their caches anyway.
    """

    def kind(buffer: Buffer) -> Hashable:
        return (buffer.period, buffer.nbytes) if buffer.period and buffer.nbytes <= MOST_CACHED else None

    kinds = {kind(buffer) for buffers in uses for buffer in buffers}
    return _place(uses, kind if len(kinds) <= MOST_KINDS else lambda _: None)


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
