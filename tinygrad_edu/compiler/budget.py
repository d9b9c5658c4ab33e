"""How much time a function may spend on recordings, so that `jit` never costs much more than it saves."""

import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter

from ..engine.callers import is_library_file

ALLOWANCE = 0.8  # seconds that recordings may take before anything has paid for them
SHARE = 0.4  # of the time that a call takes eagerly, which that call earns
FEW = 4  # recordings that cost nothing while they are being reused: two modes, a short last batch
PATIENCE = 24  # calls in a row that fit no replay, after which the allowance is withdrawn


class Budget:
    """Recordings spend seconds, and calls earn them. One is made only if it can be paid for."""

    def __init__(self) -> None:
        self.hits = 0  # replayed calls that are not yet accounted for
        self.misses = 0
        self._balance, self._recordings = ALLOWANCE, 0
        self._price = self._eager_seconds = 0.0  # of the latest recording, and of the latest eager call

    def allows_recording(self) -> bool:
        """Asked once for each call that fits no replay."""
        hits, self.hits = self.hits, 0
        self.misses = 1 if hits else self.misses + 1
        self._earn(hits * self._eager_seconds)
        if self.misses == PATIENCE:
            self._balance = min(self._balance, 0)
        return self._balance >= self._price or (hits > 0 and self._recordings < FEW)

    @contextmanager
    def recording(self) -> Iterator[None]:
        start = perf_counter()
        yield
        self._price, self._recordings = perf_counter() - start, self._recordings + 1
        self._balance -= self._price

    @contextmanager
    def running_eagerly(self) -> Iterator[None]:
        start = perf_counter()
        yield
        self._eager_seconds = perf_counter() - start
        self._earn(self._eager_seconds)

    def _earn(self, seconds: float) -> None:
        self._balance = min(self._balance + SHARE * seconds, max(ALLOWANCE, self._price))


class WhenAlone(Budget):
    """Allows no recording while another thread is in the user's code.

    A recording takes back whatever has changed during it, and cannot tell which thread changed it.
    """

    def allows_recording(self) -> bool:
        others = (top for thread, top in sys._current_frames().items() if thread != threading.get_ident())
        frames = (frame for top in others for frame, _ in traceback.walk_stack(top))
        return all(is_library_file(f.f_code.co_filename) for f in frames) and super().allows_recording()
