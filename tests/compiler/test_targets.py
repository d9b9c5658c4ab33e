"""LLVM makes code for every processor that we support, from any program, and does not abort.

An abort ends the process, so run these under pytest-xdist, which reports it and goes on. The suite runs a
few seeds. For a long run, give a number of seeds, or a range of them:

    TINYGRAD_EDU_PROGRAMS=300 pytest tests/compiler/test_targets.py --numprocesses auto
"""

import os
from random import Random

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.native import agree, normal
from tests.compiler.typed_programs import DTYPES, typed_program
from tinygrad_edu import nn, optim
from tinygrad_edu.compiler.native.llvm import machine
from tinygrad_edu.compiler.native.llvm.machine import Target
from tinygrad_edu.compiler.native.run.threads import pool_text
from tinygrad_edu.testing.programs import random_program

TARGETS = {
    "Apple M1": Target("arm64-apple-darwin24.0.0", "apple-m1", "", 4),
    "Neoverse": Target("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon", 2),
    "Neoverse with SVE": Target("aarch64-unknown-linux-gnu", "neoverse-v1", "+neon,+sve", 1),
    "AVX2": Target("x86_64-apple-darwin24.0.0", "haswell", "+avx,+avx2", 1),
    "AVX-512": Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f", 2),
    "Windows": Target("x86_64-pc-windows-msvc-elf", "znver3", "+avx,+avx2", 4),
    # There llvmlite adds "-elf" too, which needs a patch to LLVM 22 that its wheels for others may lack.
    "Windows on ARM": Target("aarch64-pc-windows-msvc", "generic", "+neon", 1),
}
SEEDS = range(*map(int, os.environ.get("TINYGRAD_EDU_PROGRAMS", "3").split(":")))


@pytest.fixture
def listings(monkeypatch):
    """A function from a jit function that has been called to its assembly for each target."""

    def for_target(compiled, target):
        with monkeypatch.context() as patch:
            patch.setattr(machine, "host", lambda: target)
            return compiled.show("assembly")

    return lambda compiled: {name: for_target(compiled, target) for name, target in TARGETS.items()}


def all_made(listings):
    return all("step:" in text for text in listings.values())


def test_each_target_gets_its_own_instructions(listings):
    found = listings(agree(np.matmul, normal(30, 40), normal(40, 50)))
    for name, sign in {"Apple M1": "fmla", "Neoverse": "fmla", "AVX2": "ymm", "AVX-512": "zmm"}.items():
        assert sign in found[name]
    assert "zmm" not in found["AVX2"]


@pytest.mark.parametrize("name", TARGETS)
def test_the_workers(name):
    text = machine.assembly(pool_text(TARGETS[name]), TARGETS[name])
    assert ("SwitchToThread" if "Windows" in name else "sched_yield") in text


@pytest.mark.parametrize("seed", SEEDS)
def test_gradients_of_random_programs(listings, seed):
    program, *values = random_program(Random(seed))
    arrays = [x.numpy().astype((np.float32, np.float64)[seed % 3 == 2]) for x in values]

    def gradients(*arrays):
        out, pullback = tg.vjp(program, *arrays)
        return pullback(out)

    compiled = tg.jit(gradients, strict=True)
    compiled(*arrays)
    assert all_made(listings(compiled))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_programs_of_every_dtype(listings, seed):
    program, *arrays = typed_program(Random(seed))
    print(program, [(x.shape, x.dtype) for x in arrays])
    assert all_made(listings(agree(program, *arrays, native=False, tolerance=1e-4)))


@pytest.mark.parametrize("seed", SEEDS)
def test_every_cast(listings, seed):
    """There are 11 dtypes, so 11 · 32 seeds go through each of them at each of these lengths."""
    length = (19, *range(1, 19), *range(20, 32), 47)[seed // len(DTYPES) % 32]
    x = (np.arange(length) * 7 % 11).astype(DTYPES[seed % len(DTYPES)])
    assert all_made(listings(agree(lambda x: [(x * x).astype(dtype) for dtype in DTYPES], x)))


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_training_steps_of_awkward_sizes(listings, seed):
    rows, inputs, hidden, classes = Random(seed).choices(range(2, 36), k=4) if seed else (19, 4, 15, 10)
    layers = [nn.Linear(inputs, hidden), nn.Sigmoid(), nn.BatchNorm1d(hidden), nn.Dropout(0.3)]
    model = nn.Sequential(*layers, nn.Linear(hidden, classes))
    optimizer = optim.Adam(model.parameters())

    @tg.jit(strict=True)
    def step(x, y):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()

    step(normal(rows, inputs), np.arange(rows) % classes)
    assert all_made(listings(step))


@pytest.mark.parametrize("seed", SEEDS[::11])
def test_convolutions_of_awkward_sizes(listings, seed):
    batch, channels, filters, side = Random(seed).choices(range(7, 20), k=4)
    gradients = tg.grad(lambda *both: nn.functional.conv2d(*both, padding=1).tanh().sum(), (0, 1))
    arrays = normal(batch, channels, side, side), normal(filters, channels, 3, 3) / 20
    assert all_made(listings(agree(gradients, *arrays)))
