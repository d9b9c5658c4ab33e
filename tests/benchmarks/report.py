"""Markdown. A figure that was not measured is NaN, and prints as a dash."""

import math
import os
import platform
import re
from importlib import metadata
from pathlib import Path

DASH = "–"


def rounded(number):
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def duration(seconds):
    if math.isnan(seconds):
        return DASH
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{rounded(seconds * scale)} {unit}"


def megabytes(size):
    return DASH if math.isnan(size) else f"{size / 1e6:.1f} MB"


def times(ratio):
    return f"{rounded(ratio)}x" if math.isfinite(ratio) else DASH


def lead(figures, ours, peers):
    """The best measured peer's figure over ours: above 1, we are ahead."""
    measured = [figures[peer] for peer in peers if not math.isnan(figures[peer])]
    return min(measured, default=math.nan) / figures[ours]


def verdict(ratio, target):
    """Two cells: the ratio and its target."""
    if target is None:
        return [times(ratio), DASH]
    return [times(ratio), f"{target:g}x" + (" **missed**" if ratio < target else "")]


def table(title, note, header, rows):
    """Print a table, unless the filters have left it nothing to show."""
    if rows:
        lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
        widths = [max(map(len, column)) for column in zip(*lines)]
        print(f"### {title}\n\n{note}\n")
        for first, *cells in lines:
            print("|", " | ".join([first.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]), "|")
        print(flush=True)


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    name = re.search(r"model name\s*: (.*)", text)
    vectors = next((flag.upper() for flag in ("avx512f", "avx2", "asimd") if flag in text.split()), None)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    installed = {package.name.lower(): package.version for package in metadata.distributions()}
    packages = ("numpy", "llvmlite", "jax", "torch", "onnxruntime", "micrograd")
    facts = [
        name[1] if name else platform.processor(),
        vectors,
        f"{cores} cores",
        f"{platform.system()} {platform.machine()}",
        f"Python {platform.python_version()}",
        *(f"{package} {installed[package]}" for package in packages if package in installed),
        *(f"{key}={value}" for key, value in os.environ.items() if key.endswith("_NUM_THREADS")),
    ]
    return ", ".join(filter(None, facts))
