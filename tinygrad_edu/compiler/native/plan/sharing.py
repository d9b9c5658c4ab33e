"""Choosing which calls the threads share, and along which axes, so that data stays in one core's cache.

Writing memory that another core has read is up to ten times slower than writing one's own. So a call that
would gain from threads alone can lose among its neighbours, and the reverse, and all are chosen together.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

from ..kernels.kernel import Call, Kernel, Way
from ..kernels.loop import Step, Store
from ..kernels.loop_order import design_loop
from ..llvm.machine import Target
from ..memory import ALIGNMENT, Buffer, View, temporary
from .planner import Plan

CROSSING = 0.3  # cycles for each byte that one core writes and another reads
OVERSHOOT = 1024  # bytes that a core fetches ahead, past the end of its share
CALLER, ALL = -1, 0  # who touches an array is one of these, or all threads by some period in bytes


class _Array:
    """Some memory, and who writes and who touches it in the ways chosen so far."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer, self.nbytes = buffer, 0
        self.writers: dict[int, int] = defaultdict(int)  # how many calls
        self.users: dict[int, int] = defaultdict(int)

    def cycles(self) -> float:
        """Data crosses once, however many read it. The small extra lets a search mend them one by one."""
        worst = every = 0.0
        for writer in (writer for writer, n in self.writers.items() if n):
            for user, n in self.users.items():
                if n and (part := _foreign(writer, user)):
                    worst, every = max(worst, part), every + part * n
        return CROSSING * self.nbytes * (worst + min(0.1 * every, 0.5)) if worst else 0


def _foreign(writer: int, user: int) -> float:
    """The share of an array for which `user` has to wait on another core."""
    if writer == CALLER or user == CALLER:
        return 0 if writer == user else 1 if user == ALL else 0.5
    if user == ALL:
        return 0.5
    return min(0.25, OVERSHOOT / user) if 0.8 < writer / user < 1.25 else 0.25


class _Touch(NamedTuple):
    array: _Array
    who: int
    writes: bool


class _Option(NamedTuple):
    """One way to make a call, with the call that combines its parts' results if it needs one."""

    calls: list[Call]
    cycles: float
    touches: list[_Touch]

    def tally(self, times: int) -> None:
        """Add its touches to the counts of its arrays, or with −1 take them back."""
        for array, who, writes in self.touches:
            array.users[who] += times
            array.writers[who] += times * writes

    def cycles_in_place(self) -> float:
        """Its own cycles, and those that its arrays would then spend crossing."""
        self.tally(1)
        crossing = sum(array.cycles() for array in dict.fromkeys(touch.array for touch in self.touches))
        self.tally(-1)
        return self.cycles + crossing


def share(plan: Plan) -> None:
    """Replace each call by the best of its ways that a local search finds, from two starts."""
    if not any(way.kernel.parts > 1 for call in plan.calls for way in call.ways):
        return
    arrays = _arrays(plan.calls)
    choices = [
        [_option(way, call.views, arrays, plan.target) for way in call.ways or [Way(call.kernel, 0)]]
        for call in plan.calls
    ]
    searches = (_search(choices, set(arrays.values()), alone) for alone in (True, False))
    _, chosen = min(searches, key=lambda found: found[0])
    calls: list[Call] = []
    bodies, plan.bodies = plan.bodies, {}
    for position, option in enumerate(chosen):
        if position in bodies:
            plan.bodies[len(calls)] = bodies[position]
        calls += option.calls
        for array, who, writes in option.touches:
            if writes and who > ALL:
                array.buffer.period = who
    plan.calls = calls


def _search(choices: list[list[_Option]], arrays: set[_Array], alone: bool) -> tuple[float, list[_Option]]:
    """Start with the caller `alone`, or with what suits the calls before. Then change one call at a time."""
    chosen = []
    for options in choices:
        shared = [] if alone else options[1:]
        chosen.append(min(shared, key=_Option.cycles_in_place, default=options[0]))
        chosen[-1].tally(1)
    free = [i for i, options in enumerate(choices) if len(options) > 1]
    for _ in range(4):
        before = list(chosen)
        for i in (free := free[::-1]):
            chosen[i].tally(-1)
            chosen[i] = min(choices[i], key=_Option.cycles_in_place)
            chosen[i].tally(1)
        if all(chosen[i] is before[i] for i in free):
            break
    cycles = math.fsum([*(option.cycles for option in chosen), *(array.cycles() for array in arrays)])
    for option in chosen:
        option.tally(-1)
    return cycles, chosen


def _option(way: Way[Kernel], views: tuple[View, ...], arrays: dict[View, _Array], target: Target) -> _Option:
    kernel, cycles, calls = way.kernel, way.cycles, [Call(way.kernel, views)]
    periods = [n * view.dtype.itemsize for n, view in zip(way.periods, views)]
    periods = periods if kernel.parts > 1 else [CALLER] * len(views)
    if way.combiner:
        out = views[-1]
        size, nbytes = math.prod(out.shape), math.prod(out.shape) * out.dtype.itemsize
        partial = temporary((kernel.parts, size), out.dtype)
        partial.buffer.period = kernel.parts * nbytes
        steps, stores = (Step(None, (0,), out.dtype),), (Store(0, 1, out.dtype, way.combiner),)
        ways, _ = design_loop(partial.shape, (0,), (partial.strides, None), steps, stores, target)
        last = min((x for x in ways if not x.combiner), key=lambda x: x.cycles)
        calls = [Call(kernel, (*views[:-1], partial)), Call(last.kernel, (partial, out))]
        cycles += last.cycles + CROSSING * (nbytes + OVERSHOOT) * (kernel.parts - 1) / last.kernel.parts
        periods[-1] = nbytes if last.kernel.parts > 1 else CALLER
    written = {position % len(views) for position in kernel.written} if views else ()
    touches = (_Touch(arrays[view], who, i in written) for i, (view, who) in enumerate(zip(views, periods)))
    return _Option(calls, cycles, [touch for touch in touches if touch.array.nbytes > ALIGNMENT])


def _arrays(calls: list[Call]) -> dict[View, _Array]:
    """Views that overlap are of one array."""
    spans: dict[Buffer | int, list[tuple[int, int, View]]] = defaultdict(list)
    for view in dict.fromkeys(view for call in calls for view in call.views):
        reaches = [(n - 1) * stride * view.dtype.itemsize for n, stride in zip(view.shape, view.strides)]
        low = view.start + sum(x for x in reaches if x < 0)
        high = view.start + sum(x for x in reaches if x > 0)
        spans[view.buffer if view.buffer.nbytes else view.buffer.slot].append((low, high + 1, view))
    arrays = {}
    for found in spans.values():
        end = -1
        for low, high, view in sorted(found, key=lambda span: span[0]):
            if low >= end:
                array, start = _Array(view.buffer), low
            end = max(end, high)
            arrays[view], array.nbytes = array, end - start
    return arrays
