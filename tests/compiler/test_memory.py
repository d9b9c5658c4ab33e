"""Compiled Python loops take the time and the memory that the job needs."""

import functools
import tracemalloc
from itertools import combinations
from random import Random

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu.compiler.ir.simplify import simplify
from tinygrad_edu.compiler.native.arena import place_in_arena
from tinygrad_edu.compiler.native.emit import emit
from tinygrad_edu.compiler.native.fuse import fuse
from tinygrad_edu.compiler.native.kernels.kernel import Call, Kernel
from tinygrad_edu.compiler.native.llvm.machine import host
from tinygrad_edu.compiler.native.llvm.vectors import UINT8
from tinygrad_edu.compiler.native.memory import ARENA, Buffer, View
from tinygrad_edu.compiler.native.plan import plan

from .native import agree, normal


def costs(compiled):
    """The bytes of all temporaries together, and the elements that all kernels touch."""
    program = compiled.compiled.replays[0].program
    planned = plan(fuse(simplify(program.recorded)), program.ports, host())
    touched = sum(np.prod(getattr(kernel, "shape", 0)) for kernel, *_ in planned.calls)
    return emit(planned).arena_bytes, touched


def over_slices(keys):
    return tg.grad(lambda z: sum((np.tanh(z[key]) * (i + 1)).sum() for i, key in enumerate(keys)))


@pytest.mark.parametrize("step", [1, 2])
def test_slices_in_a_loop_cost_in_proportion_to_their_number(step):
    z = normal(4, 120, 16)
    arena, touched = costs(agree(over_slices([np.s_[:, t] for t in range(0, 120, step)]), z))
    assert arena <= 4 * z.nbytes
    assert touched <= 12 * z.size


@pytest.mark.parametrize(
    "keys",
    [
        [np.s_[:, 3:], np.s_[:, :1], np.s_[..., 1:3]],  # side by side
        [np.s_[-1], np.s_[0, None], np.s_[1:3]],
        [np.s_[:, :3], np.s_[:, :3]],  # as many elements as the whole, but the same ones twice
        [np.s_[:, ::2], np.s_[:, 1::2]],
        [np.s_[:, 2::-1], np.s_[:, 3:]],
        [np.s_[:2], np.s_[:, :3]],
        [np.s_[:, :4], np.s_[...], np.s_[1, 2], np.s_[:, 2:]],
        [np.s_[[0, 0, 3]], np.s_[1:], np.s_[[3, 1]], np.s_[:, [5, 5]], np.s_[[1, 2], [0, 0]]],
    ],
)
def test_slices_add_up_however_they_lie(keys):
    agree(over_slices(keys), normal(4, 6))


def test_a_sum_that_is_needed_again_is_not_overwritten():
    spread = tg.grad(lambda z, w: (z[1] * w).sum())

    def function(z, w):
        base = z * 2
        return base + spread(z, w), base[::-1] + spread(z, base[0]), z + spread(z, z[2]), base.sum()

    agree(function, normal(3, 5), normal(5))


def test_lookups_in_a_loop_share_one_gradient_of_the_table():
    table, tokens = normal(500, 8), np.arange(60).reshape(30, 2)
    slope = tg.grad(lambda table, tokens: sum(np.tanh(table[pair]).sum() for pair in tokens))
    compiled = agree(slope, table, tokens)
    assert costs(compiled)[0] <= 2 * table.nbytes
    assert compiled.show("simplify").count("put(") == 1


def test_dead_buffers_make_room_for_others_of_any_size():
    def growing(x):
        return sum(np.tanh(x[:n] @ x[:n].T).max(0).min() for n in range(20, 60))

    assert costs(agree(growing, normal(60, 3)))[0] <= 3 * 60 * 60 * 4


def test_a_loop_overwrites_an_input_that_nothing_else_needs():
    x, w, size = normal(200, 3), normal(3, 100), 200 * 100 * 4
    assert costs(agree(lambda x, w: np.tanh(x @ w) @ w.T, x, w))[0] < 1.5 * size
    assert costs(agree(lambda x, w: np.tanh(z := x @ w).T @ z, x, w))[0] >= 2 * size
    assert costs(agree(lambda x, w: ((z := x @ w) + z[::-1]) @ w.T, x, w))[0] >= 2 * size


@pytest.mark.parametrize("seed", range(20))
def test_buffers_that_live_at_one_time_never_overlap(seed):
    random = Random(seed)
    lives = {
        Buffer(ARENA, random.choice((1, 64, 100, 1000, 4096))): (first, first + random.randint(0, 9))
        for first in random.choices(range(40), k=60)
    }
    for buffer in lives:
        buffer.period = random.choice((0, 0, 64, 1000))
    uses = [[View(b, 0, (), (), UINT8) for b, ends in lives.items() if t in ends] for t in range(50)]
    size = place_in_arena([Call(Kernel(), tuple(views)) for views in uses], larger_than=0)
    assert all(buffer.offset % 64 == 0 and buffer.offset + buffer.nbytes <= size for buffer in lives)
    for a, b in combinations(lives, 2):
        if lives[a][0] <= lives[b][1] and lives[b][0] <= lives[a][1]:
            assert a.offset + a.nbytes <= b.offset or b.offset + b.nbytes <= a.offset


def test_recompute_saves_memory_when_compiled():
    def deep(wrap, x):
        for _ in range(8):
            x = wrap(lambda x: functools.reduce(lambda x, _: np.tanh(x @ w), range(8), x))(x)
        return x.sum()

    w, x = normal(16, 16, dtype=np.float64) / 4, normal(100, 16, dtype=np.float64)
    gradients = [tg.grad(functools.partial(deep, wrap)) for wrap in (lambda f: f, tg.recompute)]
    kept, redone = (agree(f, x, tolerance=1e-9) for f in gradients)  # rounding grows over 64 layers
    assert costs(redone)[0] < costs(kept)[0] / 3


def test_a_large_constant_may_go_while_the_function_runs():
    def function(x):
        ones = tg.Value(np.ones(10_000), requires_grad=False) * 2
        ones = ones.sum()
        return (ones * x).detach()

    assert tg.jit(function, strict=True)(np.float64(1)).item() == 20_000


def test_a_chain_of_constant_gradients_is_not_kept():
    def chain(x):
        for _ in range(100):
            x = (x + x + 1) * 0.5
        return x.sum()

    x = np.ones(100_000)
    tracemalloc.start()
    try:
        np.testing.assert_array_equal(tg.jit(tg.grad(chain), strict=True)(x), x)
        assert tracemalloc.get_traced_memory()[1] < 50 * x.nbytes
    finally:
        tracemalloc.stop()


def test_a_step_down_the_gradient_of_a_lookup_touches_only_its_rows():
    def train(compile):
        table = tg.Value(normal(5000, 8))
        optimizer = tg.optim.SGD([table], lr=0.1)

        @compile
        def step(tokens):
            np.tanh(table[tokens]).sum().backward()
            optimizer.step()
            optimizer.zero_grad()

        for tokens in ([3, 3, 7], [7, 4999, -1], [0, 1, 3]):
            step(np.array(tokens))
        return step, table.numpy()

    step, table = train(lambda step: tg.jit(step, strict=True))
    np.testing.assert_allclose(table, train(lambda step: step)[1], atol=1e-6)
    assert "40000" not in step.show("plan")


def test_very_many_lookups_of_one_row_do_not_drift():
    slope = tg.jit(tg.grad(lambda table, tokens: (table[tokens] * 0.1).sum()))
    np.testing.assert_allclose(slope(normal(2), np.zeros(10**6, int)), [1e5, 0], rtol=1e-6)
