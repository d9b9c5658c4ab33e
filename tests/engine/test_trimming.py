"""`grad` and its kin hold only what derivatives read, and many slices share one gradient buffer."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tests.engine.numpy_calls import CALLS, operands
from tests.engine.test_vmap import assert_same, total
from tests.nn.cases import FUNCTIONS, LAYERS, batch
from tinygrad_edu import Value, engine, nn
from tinygrad_edu.nn import functional as F


def peak_bytes(function, *args):
    tracemalloc.start()
    try:
        function(*args)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_long_loop_takes_the_memory_of_a_few_turns():
    def turns(x):
        for _ in range(100):
            x = (x + x + 1) * 0.5
        return x.sum()

    x = np.ones(100_000)
    assert peak_bytes(tg.grad(turns), x) < 20 * x.nbytes
    assert_equal(tg.grad(turns)(x), x)


def trimmed_and_whole(monkeypatch, run):
    """What `run` gives when even the smallest array is trimmed, and when none is."""
    whole = run()
    monkeypatch.setattr(engine.trimming, "FREE_BYTES", 0)
    monkeypatch.setattr(engine.trimming, "LONG_SUM", 0)
    return run(), whole


@pytest.mark.parametrize("call", [call for call in CALLS if "result_type" not in call])
def test_trimming_changes_no_derivative(call, monkeypatch):
    function, arrays = operands(call)
    slopes = tg.grad(lambda xs: total(function(*(x * 1.0 for x in xs))))
    curvature = tg.grad(lambda xs: total(slopes(xs)))
    assert_same(*trimmed_and_whole(monkeypatch, lambda: (slopes(arrays), curvature(arrays))))


@pytest.mark.parametrize("name", [*LAYERS, *FUNCTIONS])
def test_trimming_changes_no_layer_or_loss(name, monkeypatch):
    def run():
        tg.seed(0)
        if name in LAYERS:
            layer, x = LAYERS[name][0](nn).astype(np.float64), batch(name, LAYERS[name][1], 0)
        else:
            layer, x = lambda x: FUNCTIONS[name][0](F, x, *FUNCTIONS[name][1:]), batch(name, (6, 4), 1)
        x = Value(x, requires_grad=x.dtype.kind == "f")
        with engine.lean():
            output = layer(x * 1)
            total(output).backward()
        held = engine.tree.leaves(output) + (layer.parameters() if name in LAYERS else [])
        return [value.grad for value in (x, *held)]

    assert_same(*trimmed_and_whole(monkeypatch, run))


def test_a_value_that_is_still_held_has_its_whole_gradient(monkeypatch):
    def run():
        x = Value([0.5, -40.0])
        with engine.lean():
            z = x * 2
            p = z.sigmoid()
            (F.binary_cross_entropy(p, [0.0, 1.0]) + (p * z).sum() + z.sum()).backward()
        return x.grad, z.grad, p.grad

    assert_same(*trimmed_and_whole(monkeypatch, run))


def by_columns(z, columns):
    return sum([(np.sin(z[:, t]) * t).sum() for t in columns]) + (z[1:, ::2] ** 2).sum()


def test_many_slices_make_one_array():
    class Sizes(engine.Listener):
        total = 0

        def op(self, op, inputs, options, result):
            self.total += result.size

    x = Value(np.ones((4, 500)))
    with engine.listening(Sizes()) as sizes:
        tg.grad(lambda z: by_columns(z * x, range(500)))(x)
    assert sizes.total < 30 * x.size


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: tg.jit(f, strict=True), tg.vmap])
def test_gathered_slices_have_their_gradients_and_keep_discards_out(wrap):
    def f(x):
        z = np.sqrt(x)
        unused = z[:, 0]  # the oldest slice, which no gradient reaches
        return by_columns(z, [1, 2, 3, 4, 5, 6, 7, 8, 8, -2]) + tg.where(False, z[0, 11], 0), unused

    x = np.random.default_rng(0).uniform(1, 2, (2, 12))
    x[0, 0] = x[0, 11] = x[1, 9] = -1
    z, weights = np.sqrt(abs(x)), np.array([0, 1, 2, 3, 4, 5, 6, 7, 16, 0, -2, 0])
    expected = np.cos(z) * weights / (2 * z)
    expected[1, ::2] += 1
    slopes = wrap(lambda x: tg.grad(f, has_aux=True)(x)[0])
    for _ in range(3):
        assert_allclose(slopes(x[None])[0] if wrap is tg.vmap else slopes(x), expected, atol=1e-12)
    tg.testing.gradcheck(lambda z: by_columns(z, range(12)), x, order=2)
