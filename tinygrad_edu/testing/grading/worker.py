"""The process of one submission. It reads a `Job` from its input, and writes a journal of JSON lines.

Each step is announced before it begins, so that if the process hangs or dies, the journal says where.
"""

from __future__ import annotations

import difflib
import json
import os
import pickle
import random
import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ...engine import seed
from .submission import is_notebook, pieces
from .trials import PARTS, Outcome, Trial, attempt, describe

START, END = "start", "end"
LARGEST_FILE = 200_000_000
LARGEST_RESULT = 20_000  # a result is sent up to so many elements, or to the size of a right one


class Job(NamedTuple):
    """What a worker is to do. A step is a piece of the submission, or a pass such as "relu_forward"."""

    path: Path
    journal: Path
    trials: dict[str, list[Trial]]  # by the exercise's name
    memory: int
    done: set[str]  # passes that an earlier process has finished
    fatal: set[str]  # steps that an earlier process did not survive


def main() -> None:
    """Do the job on standard input, and then wait to be ended."""
    pipe = _take_input()
    job: Job = pickle.load(pipe)  # from the grader's own pipe
    watcher = threading.Thread(target=_end_with_the_grader, args=[pipe], daemon=True)
    watcher.start()
    _limit(job.memory)
    _fill_empty_arrays()
    os.dup2(1, 2)  # from here on, what is printed as an error is the student's, and is dropped too
    encode = json.JSONEncoder().encode

    def write(**entry: Any) -> None:
        with job.journal.open("a", encoding="ascii") as journal:
            journal.write(encode(entry) + "\n")

    namespace = _load(job, write)
    for name, trials in job.trials.items():
        for part in PARTS:
            if (step := f"{name}_{part}") not in job.done | job.fatal:
                write(begin=step)
                write(step=step, **_run(name, part, namespace, trials, job.fatal))
    write(begin=END)
    watcher.join()


def _take_input() -> BinaryIO:
    """The pipe from the grader. In its place, `input()` meets the end of a file."""
    pipe = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipe


def _end_with_the_grader(pipe: BinaryIO) -> None:
    pipe.read()
    os.kill(os.getpid(), signal.SIGTERM)


def _limit(memory: int) -> None:
    """Linux refuses at once. Elsewhere such limits are missing or unreliable: the supervisor must notice."""
    if sys.platform == "linux":
        import resource

        limits = {resource.RLIMIT_DATA: memory, resource.RLIMIT_FSIZE: LARGEST_FILE, resource.RLIMIT_CORE: 0}
        for kind, limit in limits.items():
            hard = resource.getrlimit(kind)[1]
            resource.setrlimit(kind, (limit if hard == resource.RLIM_INFINITY else min(limit, hard), hard))


def _fill_empty_arrays() -> None:
    """An answer that adds to np.empty would be right or wrong by luck. With NaN in it, it is always wrong."""

    def filled(empty: Callable[..., Any]) -> Callable[..., Any]:
        def make(*arguments: Any, **options: Any) -> Any:
            array = empty(*arguments, **options)
            if isinstance(array, np.ndarray) and array.dtype.kind == "f":
                array.fill(np.nan)
            return array

        return make

    vars(np).update(empty=filled(np.empty), empty_like=filled(np.empty_like))


def _reseed() -> None:
    seed(0)
    random.seed(0)
    np.random.seed(0)


def _load(job: Job, write: Callable[..., None]) -> dict[str, Any]:
    """Run the submission as its author would: a file stops at its first error, a notebook goes on."""
    module = sys.modules["submission"] = ModuleType("submission")
    namespace = vars(module)
    namespace.update(__file__=str(job.path), display=print)
    _reseed()
    write(begin="The file")
    for where, code in () if "The file" in job.fatal else pieces(job.path):
        fault, stops = code if isinstance(code, str) else "", where in job.fatal
        if not isinstance(code, str) and where not in job.fatal:
            write(begin=where)
            try:
                exec(code, namespace)
            except BaseException as error:
                # A test of one's own that fails must not cost the answers below it.
                fault, stops = describe(error, namespace), not isinstance(error, AssertionError)
        if fault:
            write(step=where, note=f"{where} {fault}")
        if stops and not is_notebook(job.path):
            break
    return namespace


def _run(
    name: str, part: str, namespace: dict[str, Any], trials: list[Trial], fatal: set[str]
) -> dict[str, Any]:
    functions = {key: x for key, x in namespace.items() if callable(x)}
    if (wanted := f"{name}_{part}") not in functions:
        close = difflib.get_close_matches(wanted, functions.keys() - {f"{name}_{p}" for p in PARTS}, 1, 0.85)
        return {"fault": f"{wanted} is not defined." + (f" There is a {close[0]}." if close else "")}
    forward = None if f"{name}_forward" in fatal else functions.get(f"{name}_forward")
    _reseed()
    outcomes = attempt(part, forward, functions.get(f"{name}_backward"), trials)
    return {"outcomes": [_encoded(outcome, trial) for outcome, trial in zip(outcomes, trials)]}


def _encoded(outcome: Outcome, trial: Trial) -> list[Any]:
    largest = max(LARGEST_RESULT, *(x.size for x in trial.upstream))
    arrays = [
        (x.shape, x.dtype.str, x.tobytes().hex() if x.size <= largest else None) for x in outcome.arrays[:100]
    ]
    return [arrays, outcome.fault, outcome.hint]


def decoded(entry: list[Any]) -> Outcome:
    """An outcome from the journal. An array that was too large to be right keeps only its shape."""
    arrays = [
        np.broadcast_to(np.nan, shape)
        if data is None
        else np.frombuffer(bytes.fromhex(data), dtype).reshape(shape)
        for shape, dtype, data in entry[0]
    ]
    return Outcome(arrays, *entry[1:])
