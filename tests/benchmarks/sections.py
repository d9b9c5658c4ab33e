"""The sections of the report. Each measures through a `Runner` and prints its tables."""

import math
from dataclasses import asdict
from statistics import median

from . import calls, problems, workloads
from .report import duration, lead, megabytes, table, times, verdict
from .runner import python

NAMES = {
    "step": "`tg.jit`",
    "fit": "`tg.fit`",
    "eager": "Eager",
    "jax": "`jax.jit`",
    "jax-sync": "`jax.jit`, synchronous",
    "scan": "`lax.scan`",
    "torch": "PyTorch",
    "numpy": "NumPy",
    "micrograd": "micrograd",
    "predict": "`tg.predict`",
    "onnx": "ONNX Runtime",
}
STEP, FIT, EAGER = ["step", "jax", "jax-sync", "torch", "numpy"], ["fit", "scan"], ["eager", "torch"]


def train(runner, candidates, contenders):
    """The figures of each problem that the filters let through."""
    contenders = runner.chosen([name for name in NAMES if name in contenders])
    return {
        problem: runner.compare(problem, "training", contenders, asdict(problem), runner.options.seconds)
        for problem in candidates
        if runner.wants(problem)
    }


def race(title, note, results, contenders, target, key="seconds", show=duration):
    """A table of the first contender against the best of the others. `target(row)` is the lead wanted."""
    ours, *peers = contenders
    rows = [
        [
            str(row),
            *(show(figures[key][name]) for name in contenders),
            *verdict(lead(figures[key], ours, peers), target(row)),
        ]
        for row, figures in results.items()
        if not all(math.isnan(figures[key][name]) for name in contenders)
    ]
    table(title, note, ["Network", *map(NAMES.get, contenders), "Lead", "Target"], rows)


def compile_times(title, results):
    note = "The first call in a new process, which records, compiles and takes one step."
    race(title, note, results, ["step", "jax"], lambda _: 1, key="ready")


def main_table(runner):
    results, targets = train(runner, problems.TABLE, STEP + FIT + EAGER), problems.TABLE
    note = "One call from Python. Ours takes NumPy arrays; the peers' data is already in their own form."
    race("Step", note, results, STEP, lambda row: targets[row][0])
    note = "Time per step of a whole training run that is already compiled, without shuffling."
    race("Fit", note, results, FIT, lambda row: targets[row][1])
    note = "The same step without `jit`, on inputs wrapped once: ours as Values, PyTorch's as tensors."
    race("Eager", note, results, EAGER, lambda row: targets[row][2])
    compile_times("Compiling", results)


def sweep(runner):
    first = runner.options.seed
    networks = map(problems.random_network, range(first, first + runner.options.networks))
    results = train(runner, networks, STEP + FIT)
    note = "Worst first. The target is that of the main table's nearest row."
    for column, (title, (ours, *peers)) in enumerate({"step": STEP, "fit": FIT}.items()):
        targets = {row: problems.TABLE[problems.nearest_row(row)][column] for row in results}
        margins = {row: lead(results[row]["seconds"], ours, peers) / targets[row] for row in results}
        worst_first = {row: results[row] for row in sorted(results, key=margins.get)}
        race(f"Random networks: {title}", note, worst_first, [ours, *peers], targets.get)


def scalar(runner):
    if not runner.wants("moons"):
        return
    contenders = runner.chosen(["step", "eager", "micrograd"])
    figures = runner.compare("moons", "moons", contenders, runner.options.seconds)
    rows = [
        [
            NAMES[name],
            duration(figures["seconds"][name]),
            *verdict(lead(figures["seconds"], name, ["micrograd"]), {"step": 100, "eager": 3}.get(name)),
            duration(figures["ready"][name]),
        ]
        for name in contenders
    ]
    note = (
        "micrograd's moons demo on `nn.scalar`, in float64. Under `jit` the first call should take under 3 s."
    )
    table("Scalar graphs", note, ["Contender", "Step", "Lead", "Target", "First call"], rows)


def models(runner):
    results = train(runner, problems.EXAMPLES, ["step", "jax", "torch"])
    note = "One training step of the examples' models, on generated data and with dropout off."
    race("Convolution and attention", note, results, ["step", "jax", "torch"], lambda _: 1)
    compile_times("Compiling them", results)


def with_nearby(runner, targets):
    """`targets`, with each row followed by some of random shapes near its own."""
    seeds = range(runner.options.seed, runner.options.seed + runner.options.nearby)
    return {near: target for row, target in targets.items() for near in (row, *map(row.nearby, seeds))}


def kinds(runner):
    dense = {network: targets[0] for network, targets in problems.TABLE.items() if network.widths[0] > 100}
    targets, contenders = with_nearby(runner, workloads.COMPILED | dense), ["step", "jax", "torch"]
    results = train(runner, targets, contenders)
    note = "One training step. JAX loops with `lax.scan`, and PyTorch has its fused LSTM."
    race("Every kind of model", note, results, contenders, targets.get)
    compile_times("Compiling every kind", results)
    targets = with_nearby(runner, workloads.EAGER)
    race(
        "Larger models without `jit`", "One training step.", train(runner, targets, EAGER), EAGER, targets.get
    )


def single_calls(runner):
    for title, note, rows, contenders in (
        ("`vmap`", "Both under `jit`.", calls.MAPPED, ["step", "jax"]),
        ("Predicting", "A dense ReLU network, from arrays to arrays.", calls.PREDICTING, ["predict", "onnx"]),
    ):
        targets, seconds = with_nearby(runner, rows), runner.options.seconds
        results = {
            row: runner.compare(row, "call", runner.chosen(contenders), asdict(row), seconds)
            for row in targets
            if runner.wants(row)
        }
        race(title, note, results, contenders, targets.get)


def imports(runner):
    lines = {
        "import tinygrad_edu": "step",
        "from tinygrad_edu import fit, jit, nn, optim": "fit",
        "import jax": "jax",
        "import torch": "torch",
    }
    rows = []
    for line, contender in lines.items():
        if runner.wants(line) and runner.chosen([contender]):
            code = f"import numpy, time; t = time.perf_counter(); {line}; print(time.perf_counter() - t)"
            seconds = median(float(python("-c", code)) for _ in range(3 * runner.options.rounds))
            rows.append([f"`{line}`", duration(seconds)])
    note = "In a new process, once NumPy is imported. `import tinygrad_edu` should take at most 50 ms."
    table("Importing", note, ["Statement", "Time"], rows)


def startup(runner):
    imports(runner)
    contenders, limit = ["fit", "scan", "torch"], runner.options.limit
    results = {
        row: runner.compare(row, "from_start", runner.chosen(contenders), asdict(net), epochs, timeout=limit)
        for name, (net, epochs) in problems.ARTICLES.items()
        if runner.wants(row := f"{name}: {net}, {epochs * net.batches:,} steps")
    }

    def show(seconds):
        return f"over {limit:g} s" if math.isinf(seconds) else duration(seconds)

    note = "Starting Python, importing, generating data of the article's size, compiling and training."
    race("From process start to a trained model", note, results, contenders, lambda _: 1, "total", show)


def memory(runner):
    results = train(runner, problems.TABLE, ["step", "fit", "eager", "torch"])
    rows = []
    for network, figures in results.items():
        peak = figures["peak"]
        ours = [peak[name] for name in ("step", "fit", "eager")]
        highest = max((size for size in ours if not math.isnan(size)), default=math.nan)
        rows.append(
            [str(network), *map(megabytes, [*ours, peak["torch"]]), *verdict(peak["torch"] / highest, 1)]
        )
    note = "Peak resident memory of the whole process. The lead is PyTorch's over the highest of ours."
    header = ["Network", *map(NAMES.get, ["step", "fit", "eager", "torch"]), "Lead", "Target"]
    table("Memory", note, header, rows)

    rows = []
    for name, steps in {"step": 1_000_000, "fit": 1_000_000, "eager": 100_000}.items():
        if runner.wants("long run") and runner.chosen([name]):
            figures = runner.compare("long run", "long_run", [name], steps)
            rows.append(
                [NAMES[name], f"{steps:,}", *(megabytes(figures[key][name]) for key in ("early", "late"))]
            )
    note = "Peak resident memory while the 2-2-1 network trains. It should stay flat."
    table("Memory over a long run", note, ["Contender", "Steps", "After 1%", "At the end"], rows)


# Each function of `tools`: what its size counts, a usual size, and how the job grows at ten times that.
TOOLS = {
    "predict": ("rows through 784-128-64-10", 1000, 10),
    "hessian": ("variables", 30, 100),
    "check_gradients": ("rows of 3, 20 examples", 4, 10),
    "draw": ("scalar weights, to SVG", 400, 10),
    "table_encoder": ("rows, fitted and encoded", 10_000, 10),
    "checkpoints": ("weights with Adam, saved and loaded", 100_000, 10),
}


def scaling(runner):
    rows = []
    for name, (unit, size, job) in TOOLS.items():
        if runner.wants(name):
            seconds = runner.compare(name, "tool", [size, 10 * size], name, runner.options.seconds)["seconds"]
            usual, large = seconds[size], seconds[10 * size]
            rows.append(
                [name, f"{size:,} {unit}", duration(usual), duration(large), times(large / usual), f"{job}x"]
            )
    header = ["Tool", "Usual size", "Time", "At ten times", "Time grows", "Job grows"]
    table("Scaling", "No tool's time should grow faster than its job.", header, rows)


SECTIONS = {
    "table": main_table,
    "sweep": sweep,
    "scalar": scalar,
    "models": models,
    "kinds": kinds,
    "calls": single_calls,
    "startup": startup,
    "memory": memory,
    "scaling": scaling,
}
