"""Products that read sliding windows where they lie, or add into them, agree with those on copies."""

from random import Random

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.native import agree, normal, use_threads
from tinygrad_edu.compiler.native.plan import products
from tinygrad_edu.engine import assign, read
from tinygrad_edu.engine.ops import shapes
from tinygrad_edu.nn import functional as F


@pytest.fixture(params=[1, 3])
def whenever_possible(request, monkeypatch):
    """Work on the windows themselves even where that is slower, with this many threads."""
    use_threads(monkeypatch, request.param)
    monkeypatch.setattr(products, "CYCLES_TO_COPY", 1e6)


def with_gradients(layer):
    def function(x, weight):
        out, pullback = tg.vjp(layer, x, weight)
        return out, *pullback(np.tanh(out))

    return function


def test_a_convolution_and_its_gradients_never_lay_the_windows_out():
    function = with_gradients(lambda x, weight: F.conv2d(x, weight, padding=1))
    plan = agree(function, normal(16, 12, 16, 16), normal(16, 12, 3, 3) / 9).show("plan")
    assert plan.count("Product") == 3
    assert [line for line in plan.splitlines() if line.startswith("loop [") and ", 3, " in line] == []


@pytest.mark.parametrize("seed", range(10))
def test_random_convolutions(whenever_possible, seed):
    random, dtype = Random(seed), (np.float32, np.float64)[seed % 4 == 3]
    groups, size = random.choice([1, 1, 2]), (random.randint(1, 4), random.randint(2, 3))
    batch, channels, filters = (random.choice([1, 3, 5, 8, 17]) for _ in range(3))
    how = {name: (random.randint(1, 2), random.randint(1, 2)) for name in ("stride", "dilation")}
    how |= {"padding": (random.randint(0, 1), random.randint(0, 2)), "groups": groups}
    side = 9 + int(110 / (batch * channels) ** 0.5)
    x = normal(batch, channels * groups, side, side + 3, dtype=dtype)
    transposed = seed % 3 == 2
    outer, inner = (channels, filters) if transposed else (filters, channels)
    layer = F.conv_transpose2d if transposed else F.conv2d
    weight = normal(outer * groups, inner, *size, dtype=dtype) / 9
    agree(with_gradients(lambda x, weight: layer(x, weight, **how)), x, weight)


def test_windows_and_products_that_something_else_reads_too(whenever_possible):
    how = {"size": (3, 1), "stride": (1, 1), "dilation": (1, 1)}

    def function(x, w):
        columns = shapes.windows(x, **how).transpose(0, 3, 4, 1, 2).reshape(18, -1)
        back = w.T @ (w @ columns)
        patches = back.reshape(6, 3, 1, 38, 50).transpose(0, 3, 4, 1, 2)
        added = shapes.overlap_add(patches, shape=x.shape, **how)
        return added, back.sum(0), columns * 2, w[:, 1:] @ columns[1:], w[:, ::-1] @ columns[::-1]

    agree(function, normal(6, 40, 50), normal(5, 18))


def test_windows_that_overlap_along_every_axis(whenever_possible):
    how = {"size": (5,), "stride": (1,), "dilation": (1,)}

    def function(x, w):
        return shapes.overlap_add((w @ x).T, shape=(40_004,), **how)

    agree(function, normal(30, 40_000), normal(5, 30))


def test_any_reshaped_transpose_may_be_read_in_place(whenever_possible):
    def merge_heads(x, w):
        rows = x.transpose(0, 2, 1, 3).reshape(5 * 37, 3 * 35)
        return rows @ w, rows.T @ rows, x.transpose(0, 2, 1, 3).reshape(35, -1).T @ w[:35]

    agree(merge_heads, normal(5, 3, 37, 35), normal(3 * 35, 21))


def test_a_product_that_is_reshaped_by_a_copy_before_it_is_added_back(whenever_possible):
    how = {"size": (3, 1), "stride": (1, 1), "dilation": (1, 1)}

    def function(x, w):
        patches = (w @ x).T.reshape(6, 3, 1, 38, 50).transpose(0, 3, 4, 1, 2)
        return shapes.overlap_add(patches, shape=(6, 40, 50), **how)

    agree(function, normal(5, 38 * 50), normal(18, 5))


def test_state_that_is_both_multiplied_and_added_into(whenever_possible):
    how = {"size": (3, 1), "stride": (1, 1), "dilation": (1, 1)}

    def run(decorate):
        state, w = tg.Value(normal(6, 40, 50)), normal(18, 6) / 4

        @decorate
        def spread():
            patches = (w @ read(state)[:, :38].reshape(6, -1)).reshape(6, 3, 1, 38, 50)
            assign(state, shapes.overlap_add(patches.transpose(0, 3, 4, 1, 2), shape=state.shape, **how))

        spread(), spread()
        return state.numpy()

    np.testing.assert_allclose(run(tg.jit(strict=True)), run(lambda f: f), atol=1e-4)
