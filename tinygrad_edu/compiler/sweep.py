"""Many steps of one function over the batches of a data set, without returning to Python between them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import thread
from .native.memory import address, aligned
from .native.run.entries import sweeper
from .replay import MISS, Replay

NDArray = np.ndarray[Any, Any]


class Sweep:
    """`function(x_batch, y_batch)`, which returns one number, for every batch of some epochs.

    `order` holds a permutation of the rows for each epoch, or is `None`. If `function` is a jit function,
    the loop runs natively as soon as it is compiled for these batches.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        x: NDArray,
        y: NDArray,
        size: int,
        epochs: int,
        order: NDArray | None,
    ) -> None:
        self.function, self.size = function, min(size, len(x))
        self.x, self.y = np.ascontiguousarray(x), np.ascontiguousarray(y)
        self.order = None if order is None else np.ascontiguousarray(order, np.int64)
        self.per_epoch = -(-len(x) // self.size)
        self.results = np.empty(epochs * self.per_epoch)
        self.done = 0

    def run(self, steps: int) -> None:
        """Take up to `steps` more steps."""
        stop = min(self.done + steps, len(self.results))
        while self.done < stop:
            self._run_natively(stop)
            if self.done < stop:
                rows = self.next_rows()
                self.results[self.done] = self.function(self.x[rows], self.y[rows]).item()
                self.done += 1

    def next_rows(self) -> Any:
        """The rows of the next step, as an index."""
        epoch, batch = divmod(self.done, self.per_epoch)
        rows = slice(batch * self.size, (batch + 1) * self.size)
        return rows if self.order is None else self.order[epoch, rows]

    def _run_natively(self, stop: int) -> None:
        """Go as far as the existing replays allow."""
        compiled, state = getattr(self.function, "compiled", None), thread.state
        if compiled is None or state.listeners or state.transforms:
            return
        compiled.budget.hits += len(compiled.replays) == 1  # the short last batch will come back too
        with contextlib.ExitStack() as locks:
            full = self._ready(compiled.replays, self.size, locks)
            rest = len(self.x) % self.size
            ragged = self._ready(compiled.replays, rest, locks) if rest else full
            if full is None:
                return
            if ragged is None or ragged.results[0].dtype != full.results[0].dtype:
                stop = min(stop, (self.done // self.per_epoch + 1) * self.per_epoch - 1)
            if self.done < stop:
                compiled.budget.hits += stop - self.done
                self._loop(full, ragged or full, stop)

    def _ready(self, replays: list[Replay], rows: int, locks: contextlib.ExitStack) -> Replay | None:
        """The replay for batches of `rows`, bound and locked, if there is one that can follow itself."""
        for replay in replays:
            with contextlib.ExitStack() as claim:
                is_ours = replay.is_repeatable and claim.enter_context(replay.program.claimed())
                if is_ours and replay.prepare((self.x[:rows], self.y[:rows]), {}, thread.state) is not MISS:
                    locks.push(claim.pop_all())
                    return replay
        return None

    def _loop(self, full: Replay, ragged: Replay, stop: int) -> None:
        start, x, y = self.done, self.x, self.y
        epoch, batch = divmod(start, self.per_epoch)
        raw = np.empty(stop - start, full.results[0].dtype)
        stagings = [aligned((self.size * (self.order is not None), *a.shape[1:]), a.dtype) for a in (x, y)]
        self.done = sweeper()(
            address(full.program.table), address(ragged.program.table),
            address(x), x[:1].nbytes, address(stagings[0]),
            address(y), y[:1].nbytes, address(stagings[1]),
            address(raw) - start * raw.itemsize, raw.itemsize,
            0 if self.order is None else address(self.order), len(x), self.size,
            start, stop, epoch * len(x) + batch * self.size,
        )  # fmt: skip
        self.results[start : self.done] = raw[: self.done - start]
        if self.done > start:
            (full if self.done % self.per_epoch else ragged).finish()
        full.program.raise_if_interrupted()
        ragged.program.raise_if_interrupted()
