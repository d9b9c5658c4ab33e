"""What happens between two bursts of steps: the progress bar moves, and Ctrl-C is heard."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..compiler import Sweep
from .history import History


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


@contextmanager
def holding_interrupts() -> Iterator[None]:
    """Let Ctrl-C wait for the end of the block, so that no step is half done. A second does not wait."""
    main = threading.current_thread() is threading.main_thread()
    if not main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    presses = []

    def hold(*_: Any) -> None:
        presses.append(signal.SIGINT)
        if len(presses) > 1:
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if presses:
            raise KeyboardInterrupt
