"""One block of memory for all temporaries, in which each takes the place of those that are dead."""

from __future__ import annotations

from bisect import bisect_left, insort

from .memory import ALIGNMENT, Buffer


def place_in_arena(uses: list[list[Buffer]]) -> int:
    """Give each temporary an offset, and return the arena's size. `uses` lists the buffers of each kernel."""
    last_use = {buffer: turn for turn, buffers in enumerate(uses) for buffer in buffers}
    arena, placed = _Arena(), set()
    for turn, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer not in placed:
                placed.add(buffer)
                buffer.offset = arena.take(_rounded(buffer))
        for buffer in dict.fromkeys(buffers):
            if last_use[buffer] == turn:
                arena.give_back(buffer.offset, buffer.offset + _rounded(buffer))
    return arena.size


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
