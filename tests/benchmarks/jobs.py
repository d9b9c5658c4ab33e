"""What runs in a child process: `python -m tests.benchmarks.jobs '["job", arguments...]'` prints JSON."""

import json
import resource
import sys
import time
from collections import deque
from dataclasses import replace
from itertools import cycle, islice

import numpy as np

from . import calls, contenders, problems


def median_seconds(run, budget):
    """The median time of one unit of work, where `run(n)` does n units. A repeat lasts 10 ms or more."""

    def timed(n):
        start = time.perf_counter()
        run(n)
        return time.perf_counter() - start

    # Warm up first: caches fill, the allocator settles and thread pools start.
    n, end = 1, time.perf_counter() + budget / 5
    while (short := timed(n) < min(0.01, budget / 10)) or time.perf_counter() < end:
        n *= 2 if short else 1
    times, end = [], time.perf_counter() + budget
    while len(times) < 3 or time.perf_counter() < end:
        times.append(timed(n) / n)
    return float(np.median(times))


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def finite(loss):
    """The loss as a float. Reading it also waits for JAX, which runs behind its caller."""
    number = loss if isinstance(loss, float) else loss.item()
    if not np.isfinite(number):
        raise FloatingPointError("The loss is no longer finite, so its timing would mean nothing.")
    return number


def stepping(step, batches):
    """The function that takes the next n steps, and returns the last one's loss."""
    endless = cycle(batches)

    def run(n):
        for x, y in islice(endless, n):
            loss = step(x, y)
        return finite(loss)

    return run


def time_steps(step, batches, epochs, budget):
    run = stepping(step, batches)
    start = time.perf_counter()
    losses = [run(1)]
    ready = time.perf_counter() - start
    losses += [run(1) for _ in range(epochs * len(batches) - 1)]
    losses = np.reshape(losses, (epochs, -1)).mean(axis=1).tolist()
    return {"losses": losses, "ready": ready, "seconds": median_seconds(run, budget), "peak": peak_bytes()}


def training(contender, fields, budget):
    problem = problems.from_fields(fields)
    checked = problems.epochs_to_check(problem)
    if contender in contenders.STEPPERS:
        return time_steps(*contenders.load(contenders.STEPPERS[contender])(problem), checked, budget)
    epochs = problem.epochs_to_time()
    fit = contenders.load(contenders.FITTERS[contender])(problem, epochs)
    losses = [finite(loss) for loss in fit()[:checked]]
    seconds = median_seconds(lambda n: [finite(fit()[-1]) for _ in range(n)], budget)
    return {"losses": losses, "seconds": seconds / (epochs * problem.batches), "peak": peak_bytes()}


def call(contender, fields, budget):
    """In place of losses, the contenders must agree on the lengths of each result's two halves."""
    function = getattr(calls, fields["name"])(contender, *fields["sizes"])
    halves = [half for x in function() for half in np.array_split(np.asarray(x, np.float64).ravel(), 2)]
    seconds = median_seconds(lambda n: deque((function() for _ in range(n)), maxlen=0), budget)
    return {"losses": [0, *map(float, map(np.linalg.norm, halves))], "seconds": seconds}


def moons(contender, budget):
    return time_steps(*contenders.load("moons.stepper")(contender), 4, budget)


def from_start(contender, fields, epochs):
    network = problems.from_fields(fields)
    losses = contenders.load(contenders.FITTERS[contender])(network, epochs)()
    finite(losses[-1])
    # Rounding differences grow with every step, so a long run is compared over its beginning only.
    checked = max(2, min(problems.epochs_to_check(network), 1000 // network.batches))
    return {"finished": time.time(), "losses": [finite(loss) for loss in losses[:checked]]}


def long_run(contender, steps):
    """Peak memory after a hundredth of the steps, and after all of them, on the smallest network."""
    network = replace(next(iter(problems.TABLE)), batches=steps // 100)
    if contender == "fit":
        fit = contenders.load(contenders.FITTERS[contender])(network, 1)
    else:
        run = stepping(*contenders.load(contenders.STEPPERS[contender])(network))
    peaks = []
    for _ in range(100):
        fit() if contender == "fit" else run(network.batches)
        peaks.append(peak_bytes())
    return {"early": peaks[0], "late": peaks[-1]}


def tool(size, name, budget):
    from . import tools

    call = getattr(tools, name)(size)
    return {"seconds": median_seconds(lambda n: [call() for _ in range(n)], budget)}


if __name__ == "__main__":
    job, *arguments = json.loads(sys.argv[1])
    print(json.dumps(globals()[job](*arguments)))
