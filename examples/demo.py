"""Train every network of the articles and print one table. Pictures, models and a log go to output/."""

import argparse
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stderr, redirect_stdout, suppress
from functools import partial
from importlib import import_module
from inspect import signature
from typing import NamedTuple

from common import OUTPUT, output
from tqdm import tqdm

from tinygrad_edu import datasets


class Example(NamedTuple):
    """`ours` and `baseline` are filled in from what the script's `main` returns."""

    script: str
    network: str
    ours: str
    baseline: str = "-"
    known: str | None = (
        None  # a figure for the real data: shown in place of the baseline, if we have that data
    )


EXAMPLES = [
    Example(
        "coronavirus", "2-2-1 sigmoid", "{percent}%, {right} of 10 rows", known="article 96% for (25, 10)"
    ),
    Example("line", "y = mx + b", "m = {m:.2f}, b = {b:.2f}", "truly m = 2.5, b = -1"),
    Example(
        "one_neuron",
        "one neuron, at epoch 900",
        "{train:.0%} train, {test:.0%} test",
        "one answer {always:.0%}",
        known="article 96% train, 76% test",
    ),
    Example(
        "logistic_regression",
        "logistic regression",
        "{train:.0%} train, {test:.0%} test",
        "one answer {always:.0%}",
    ),
    Example("flower", "2-4-1 tanh", "{small random start:.1%}", known="article 90%"),
    Example(
        "perceptron",
        "XOR, one hidden layer",
        "{XOR, hidden layer} of 4",
        "perceptron {XOR} of 4",
    ),
    Example("handwritten_digits", "deep network", "{network:.1%}", "linear {linear:.1%}"),
    Example("disease", "disease or not", "{network:.1%}", "linear {linear:.1%}"),
    Example("rent", "rent regression", "off by ${network:.0f}", "linear off by ${linear:.0f}"),
    Example(
        "cat_or_dog",
        "two image classes",
        "{network:.1%}",
        "linear {linear:.1%}",
        known="linear {linear:.1%}, at best 62%",
    ),
    Example("turnover", "employee turnover", "AUC {network:.2f}", "linear AUC {linear:.2f}"),
    Example("fire_grass_water", "three-way softmax", "{network:.0%}", "majority {majority:.0%}"),
    Example("activations", "leaky ReLU", "{leaky_relu} of 64 dead", "ReLU {relu} of 64 dead"),
    Example(
        "side_claims",
        "side claims: pixels / 255",
        "{unscaled_pixels[1]:.1%}",
        "unscaled {unscaled_pixels[255]:.1%}",
    ),
]
HEADINGS = ("network", "data", "article or baseline", "ours", "seconds")


def fetch_data():
    """Try all downloads at once and only once, so that a dead network costs one wait, not one for each."""

    def fetch(loader):
        with suppress(datasets.DataUnavailable):  # the example says so, when it turns to its stand-in
            loader()

    loaders = [datasets.rent, datasets.turnover]
    loaders += [partial(f, train=train) for f in (datasets.cats, datasets.mnist) for train in (True, False)]
    with ThreadPoolExecutor(len(loaders)) as pool:
        list(pool.map(fetch, loaders))
    os.environ["TINYGRAD_EDU_OFFLINE"] = "1"


def run(example, seed, log):
    main = import_module(example.script).main
    print(f"\n== {example.script}.py", file=log)
    with redirect_stdout(log), redirect_stderr(log):
        return main(seed=seed) if seed is not None and "seed" in signature(main).parameters else main()


def row(example, figures, seconds):
    comparable = example.known and not figures["data"].startswith("stand-in")
    beside = (example.known if comparable else example.baseline).format_map(figures)
    return example.network, figures["data"], beside, example.ours.format_map(figures), f"{seconds:.1f}"


def table(rows):
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows)]
    lines = [HEADINGS, ["-" * width for width in widths], *rows]
    return "\n".join(
        "  ".join([*map(str.ljust, line[:-1], widths), line[-1].rjust(widths[-1])]) for line in lines
    )


def main(seed=None):
    start = time.perf_counter()
    fetch_data()
    rows = []
    with output("demo.log").open("w", encoding="utf-8") as log:
        for example in (bar := tqdm(EXAMPLES, unit="example", leave=False, disable=None)):
            bar.set_description(example.script)
            began = time.perf_counter()
            figures = run(example, seed, log)
            rows.append(row(example, figures, time.perf_counter() - began))

    print(table(rows))
    print("\nScores are on held-out data, but for those marked train, the truth tables and the ten rows.")
    print("Most vary with --seed, often by more than the gap to the baseline: see docs/articles.md.")
    if any(data.startswith("stand-in") for _, data, *_ in rows):
        print("A stand-in replaces data that was neither found nor downloaded: see docs/data.md.")
    print(
        f"{time.perf_counter() - start:.0f} s in all. Pictures, models and demo.log are in {OUTPUT.resolve()}"
    )


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")  # also when the output goes to a file
    os.environ.setdefault("MPLBACKEND", "Agg")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="other splits and starting weights")
    main(parser.parse_args().seed)
