"""Time tinygrad_edu beside JAX, PyTorch, NumPy and micrograd, and print Markdown tables.

A missed target is marked in its table. A crash, or losses that disagree, make the run fail.
"""

import argparse
import sys

from .report import machine
from .runner import TOLERANCE, Runner, python
from .sections import NAMES, SECTIONS


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
    add = parser.add_argument
    add("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    add("--rows", nargs="+", metavar="TEXT", help="only rows whose name contains one of these, as 2-4-1")
    add("--contenders", nargs="+", choices=NAMES, help="only these; step, fit and eager are ours")
    add("--seconds", type=float, default=0.7, help="of timing for each measurement (default: %(default)s)")
    add("--rounds", type=int, default=1, help="processes for each measurement, taken in turns (default: 1)")
    add("--networks", type=int, default=8, help="how many the sweep draws (default: %(default)s)")
    add("--nearby", type=int, default=1, help="random shapes round each row of kinds and calls (default: 1)")
    add("--seed", type=int, default=0, help="of the first random shape; the next count up (default: 0)")
    add("--limit", type=float, default=20, help="seconds at which a start-up run is cut off (default: 20)")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {min(unknown)!r}; choose from {', '.join(SECTIONS)}")
    if min(options.seconds, options.rounds, options.limit) <= 0:
        parser.error("--seconds, --rounds and --limit must be above zero")

    print(f"{machine()}.\n")
    print(
        "Contenders run one at a time, each in its own process, from the same float32 weights on the same "
        f"batches. Their first epochs' losses must agree to {TOLERANCE:.2%}. A time is the median of short "
        f"repeats over {options.seconds:g} s, then over {options.rounds} round(s) of processes. "
        "The lead is the best peer's figure divided by ours.\n",
        flush=True,
    )
    python("-c", "from tinygrad_edu import fit, jit, nn, optim; print()")  # caches the bytecode
    runner = Runner(options)
    for name in options.sections or SECTIONS:
        SECTIONS[name](runner)
    if runner.failures:
        sys.exit("\n".join(["FAILED", *dict.fromkeys(runner.failures)]))


main()
