"""Comparing native code with NumPy."""

from dataclasses import replace

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu.compiler.native.llvm import machine
from tinygrad_edu.engine.tree import leaves


def agree(function, *arrays, native=True, tolerance=None):
    """Compiled, `function` gives what it gives on plain arrays; if `native`, without NumPy's help."""
    compiled = tg.jit(function, strict=True)
    with np.errstate(all="ignore"):
        compiled(*(np.array(np.flip(x), order="C") for x in arrays))
        expected = leaves(function(*arrays))
    replay = compiled.compiled.replays[0].attempt(arrays, {}, tg.engine.thread.state)
    for got, wanted in zip(leaves(replay), expected, strict=True):
        got, wanted = np.asarray(got), np.asarray(wanted)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind == "f":
            slack = tolerance or 100 * np.finfo(wanted.dtype).eps
            size = np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if tolerance is None else 0
            np.testing.assert_allclose(got, wanted, rtol=slack, atol=slack * size)
        else:
            np.testing.assert_array_equal(got, wanted)
    assert not native or "NumPy" not in compiled.show("plan")
    return compiled


def use_threads(monkeypatch, threads):
    """Plan for this many threads, whatever the machine has."""
    target = replace(machine.host(), threads=threads)
    monkeypatch.setattr(machine, "host", lambda: target)


def normal(*shape, dtype=np.float32, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)
