"""Start one process at a time, gather the answers, and check that the losses agree."""

import json
import math
import os
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
TOLERANCE = 5e-4  # relative, on an epoch's mean loss in float32


def python(*arguments, timeout=None):
    """The last line that a new Python process prints."""
    command = [sys.executable, *arguments]
    # Without cached bytecode, every import would be timed together with compiling its source.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": ""}
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # they keep NumPy from its best kernels
        env.pop(name, None)
    done = subprocess.run(
        command, cwd=ROOT, env=env, stdout=subprocess.PIPE, text=True, check=True, timeout=timeout
    )
    return done.stdout.splitlines()[-1]


class Runner:
    def __init__(self, options):
        self.options = options
        self.failures = []
        self._answers = {}  # so that sections share what has been measured

    def wants(self, row):
        return not self.options.rows or any(text.lower() in str(row).lower() for text in self.options.rows)

    def chosen(self, contenders):
        return [name for name in contenders if name in (self.options.contenders or contenders)]

    def compare(self, row, job, contenders, *arguments, timeout=None):
        """`figures[key][contender]`: the median over the rounds, or NaN for what was not measured."""
        answers = defaultdict(list)
        for turn in range(self.options.rounds):  # contenders alternate, so a slow spell touches them all
            for contender in contenders:
                request = json.dumps([job, contender, *arguments])
                if (request, turn) not in self._answers:
                    self._answers[request, turn] = self._run(f"{row}: {contender}", request, timeout)
                for key, figure in self._answers[request, turn].items():
                    answers[key, contender].append(figure)
        figures = defaultdict(lambda: defaultdict(lambda: math.nan))
        for (key, contender), rounds in answers.items():
            figures[key][contender] = np.median(rounds, axis=0)
        self._check(row, {name: rounds for (key, name), rounds in answers.items() if key == "losses"})
        return figures

    def _run(self, title, request, timeout):
        if sys.stderr.isatty():
            print(f"\033[K{title}", end="\r", file=sys.stderr)
        start = time.time()
        try:
            answer = json.loads(python("-m", f"{__package__}.jobs", request, timeout=timeout))
        except subprocess.TimeoutExpired:
            return {"total": math.inf}
        except subprocess.CalledProcessError as error:
            if error.returncode < 0 and title.endswith("torch"):  # it corrupts its heap on some shapes
                print(f"{title} was ended by a signal, so its figure is left out.\n", flush=True)
            else:
                self.failures.append(f"{title} crashed.")
            return {}
        finally:
            if sys.stderr.isatty():
                print("\033[K", end="", file=sys.stderr, flush=True)
        return answer | {"total": answer.get("finished", math.nan) - start}

    def _check(self, row, losses):
        if not losses:
            return
        *_, (reference, (expected, *_)) = losses.items()  # the last, since peers are listed after ours
        # Where the loss hardly moves, only a finer tolerance would show a wrong update.
        allowed = np.minimum(TOLERANCE * np.abs(expected), np.ptp(expected) / 20)
        for name, rounds in losses.items():
            if not np.allclose(rounds, expected, rtol=0, atol=allowed):
                self.failures.append(f"{row}: {name} has losses {rounds}, but {reference} has {expected}.")
