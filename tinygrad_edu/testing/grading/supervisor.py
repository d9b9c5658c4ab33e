"""Running one submission in a process of its own, and stopping it at its limits.

This guards against accidents, not against malice: the process has the teacher's rights.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from .trials import Outcome, Trial
from .worker import END, START, Job, decoded

TICK, LOOK = 0.02, 0.2  # seconds between readings of the journal, and between looks at the processes
STARTING = 120  # seconds for Python itself to start, which are not the student's
ENDLESS = "Look for a loop that never ends"
# One thread for each submission, and nothing that varies between runs or opens a window.
SETTINGS = {"PYTHONHASHSEED": "0", "PYTHONBREAKPOINT": "0", "PYTHONUTF8": "1", "MPLBACKEND": "Agg"}
SETTINGS |= dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"], "1")
SETTINGS |= {"VECLIB_MAXIMUM_THREADS": "1", "PYTHONWARNINGS": "ignore"}


class Limits(NamedTuple):
    seconds: float
    megabytes: float
    stopped: bool = False  # whether this submission has had its time out already

    def seconds_for(self, step: str) -> float:
        """A helper that never returns hangs every pass, so each after the first gets a tenth as long."""
        if step == START:
            return STARTING
        if self.stopped and _is_a_pass(step):
            return min(self.seconds, max(self.seconds / 10, 1))
        return self.seconds


def _is_a_pass(step: str) -> bool:
    return step.isidentifier()


class Run(NamedTuple):
    """For each pass, such as "relu_forward", its outcomes or why there are none; and notes on the loading."""

    passes: dict[str, list[Outcome] | str]
    notes: dict[str, str]


def run(path: Path, trials: dict[str, list[Trial]], limits: Limits, cancelled: threading.Event) -> Run:
    """Try every pass. When a step ends the process, a new process goes on without that step."""
    found, fatal = Run({}, {}), set[str]()
    while not cancelled.is_set():
        with tempfile.TemporaryDirectory(prefix="grading-", ignore_cleanup_errors=True) as name:
            journal = Journal(Path(name, "journal"), found)
            job = Job(path, journal.path, trials, int(limits.megabytes * 1e6), set(found.passes), fatal)
            with _started(job, Path(name)) as family:
                reason = _watch(family, journal, limits, cancelled)
            if journal.step == START and not cancelled.is_set():
                errors = Path(name, "errors").read_text("utf-8", "replace")
                raise RuntimeError(f"The process for {path.name} {reason} before it began.\n{errors}")
        if journal.step == END or cancelled.is_set():
            break
        fatal.add(journal.step)
        if _is_a_pass(journal.step):
            found.passes[journal.step] = f"{journal.step} {reason}."
            limits = limits._replace(stopped=limits.stopped or reason.endswith(ENDLESS))
        else:
            found.notes[journal.step] = f"{journal.step} {reason}."
    return found


class Journal:
    """Reads what a worker has written so far into `found`. `step` is the one that it began last."""

    def __init__(self, path: Path, found: Run) -> None:
        self.path, self.found, self.step, self.position = path, found, START, 0
        path.touch()

    def read(self) -> None:
        with self.path.open("rb") as file:
            file.seek(self.position)
            lines = [line for line in file if line.endswith(b"\n")]
        self.position += sum(map(len, lines))
        for entry in map(json.loads, lines):
            if "begin" in entry:
                self.step = entry["begin"]
            elif "note" in entry:
                self.found.notes[entry["step"]] = entry["note"]
            else:
                self.found.passes[entry["step"]] = entry.get("fault") or list(map(decoded, entry["outcomes"]))


class Family:
    """A worker, and the processes that it has started."""

    def __init__(self, worker: psutil.Popen) -> None:
        self.worker, self.members = worker, dict[psutil.Process, float]({worker: 0.0})  # with their CPU time
        self.looked = time.monotonic()

    def look(self) -> tuple[float, float]:
        """The seconds that they have used since the last look, and the megabytes that they hold.

        Time spent computing or asleep counts. Time spent waiting for a free core does not, so that a busy
        machine gives the same marks.
        """
        computing, held, awake = 0.0, 0, False
        for member in self._living():
            with suppress(psutil.Error), member.oneshot():
                total = sum(member.cpu_times()[:2])
                computing, self.members[member] = computing + total - self.members[member], total
                held += member.memory_info().rss
                awake |= member.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
        elapsed, self.looked = min(time.monotonic() - self.looked, 2 * LOOK), time.monotonic()
        if psutil.WINDOWS and not computing:  # it calls a sleeper "running", so count at a cautious rate
            return elapsed / 4, held / 1e6
        return computing if awake else max(computing, elapsed), held / 1e6

    def end(self) -> None:
        for member in self._living():
            with suppress(psutil.Error):
                member.kill()
        self.worker.wait()

    def _living(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            self.members = dict.fromkeys(self.worker.children(recursive=True), 0.0) | self.members
        return list(self.members)


@contextmanager
def _started(job: Job, folder: Path) -> Iterator[Family]:
    # The worker finds the teacher's modules, but a classmate's file last: it may be called random.py.
    homes = sorted((Path(entry).resolve() for entry in sys.path), key=lambda home: home == job.path.parent)
    search = [str(home) for home in (*homes, Path(__file__).parents[3])]
    program = f"import sys; sys.path[:] = {search!a}; from {Job.__module__} import main; main()"
    (folder / "work").mkdir()
    with (folder / "errors").open("wb") as errors:
        worker = psutil.Popen(
            [sys.executable, "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=errors,
            cwd=folder / "work",
            env={name: x for name, x in os.environ.items() if name != "PYTHONPATH"} | SETTINGS,
            start_new_session=True,  # away from the teacher's terminal
        )
    family, pipe = Family(worker), worker.stdin
    try:
        with suppress(OSError):  # if it has died already, the journal will show that
            pipe.write(pickle.dumps(job))
            pipe.flush()
        yield family
    finally:
        family.end()
        with suppress(OSError):
            pipe.close()


def _watch(family: Family, journal: Journal, limits: Limits, cancelled: threading.Event) -> str:
    """Wait for the end of the journal, or say what came first."""
    used = 0.0
    while not cancelled.wait(TICK):
        step, status = journal.step, family.worker.poll()
        seconds, megabytes = family.look() if time.monotonic() > family.looked + LOOK else (0, 0)
        try:
            journal.read()
        except (OSError, ValueError):
            return "damaged the grader's files"
        if journal.step == END:
            break
        if status is not None:
            return f"ended the Python process (exit status {status})"
        # What was used since the last look may belong to the step before, so a new step starts at the next.
        used = used + seconds if journal.step == step else -LOOK
        if used > (allowed := limits.seconds_for(step)):
            return f"was stopped after {allowed:g} s. {ENDLESS}"
        if megabytes > limits.megabytes and journal.step == step:
            return f"was stopped for using more than {limits.megabytes:g} MB of memory"
    return ""
