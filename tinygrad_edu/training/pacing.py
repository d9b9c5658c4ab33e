"""Returning to Python often enough for the progress bar and for Ctrl-C, and no more often."""

from __future__ import annotations

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..compiler import Sweep
from .history import History

SECONDS = 0.05


class ProgressBar:
    """Counts steps, beside the latest figures of `history`."""

    def __init__(self, history: History, steps: int, shown: bool) -> None:
        self.history = history
        self._bar: Any = None
        if shown:
            from tqdm import tqdm

            self._bar = tqdm(total=steps, desc="fit", unit="step")

    def advance(self, sweep: Sweep, steps: int) -> None:
        if self._bar is not None:
            recent = sweep.results[: sweep.done][-sweep.per_epoch :]
            loss = {"loss": np.nanmean(recent)} if np.isfinite(recent).any() else {}
            self._bar.set_postfix(self.history.latest() | loss, refresh=False)
            self._bar.update(steps)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.set_postfix(self.history.latest(), refresh=False)
            self._bar.close()


class Pacer:
    """Runs sweeps in bursts of about `SECONDS`, and calls `report(sweep, steps)` after each burst."""

    def __init__(self, report: Callable[[Sweep, int], Any]) -> None:
        self.report, self.steps = report, 1
        self._interrupted = False

    def finish(self, sweep: Sweep) -> None:
        """Run `sweep` to its end."""
        while (before := sweep.done) < len(sweep.results):
            start = time.perf_counter()
            with self._holding_interrupts():
                sweep.run(self.steps)
            pace = (sweep.done - before) / max(time.perf_counter() - start, 1e-6)
            self.steps = max(1, int(pace * SECONDS))
            self.report(sweep, sweep.done - before)

    @contextmanager
    def _holding_interrupts(self) -> Iterator[None]:
        """Let Ctrl-C wait for the end of the burst, so that no step is half done. A second does not."""
        main = threading.current_thread() is threading.main_thread()
        if not main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, self._note_interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        if self._interrupted:
            raise KeyboardInterrupt

    def _note_interrupt(self, *_: Any) -> None:
        if self._interrupted:
            raise KeyboardInterrupt
        self._interrupted = True
