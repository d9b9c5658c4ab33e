"""Installing us leaves Colab's numba working. Run it by `tests/platforms/on colab -m pytest`."""

import subprocess
import sys
from importlib.metadata import version

import numba
import numpy as np

import tinygrad_edu as tg


def test_nothing_was_upgraded_or_left_in_conflict():
    assert [version(name) for name in ("tinygrad_edu", "llvmlite", "numpy")][1:] == ["0.44.0", "2.1.3"]
    subprocess.run([sys.executable, "-m", "pip", "check"], check=True)


def test_both_compilers_take_turns_in_one_process():
    def squares(x):
        return (x * x).sum()

    for jit in (tg.jit(strict=True), numba.njit) * 2:
        compiled = jit(squares)
        assert [compiled(np.arange(4.0) + shift) for shift in (0, 1, 2)] == [14, 30, 54]
