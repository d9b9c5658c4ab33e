"""How much memory `fit` takes beside the data, which here has MNIST's shape."""

import copy
import gc
import tracemalloc
import weakref

import numpy as np
import pytest

from tests.training.runs import fit, network
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F


@pytest.mark.parametrize(
    ("dtype", "validation", "copies"), [(np.float32, None, 0), (np.float32, 0.1, 1), (np.float64, 0.1, 1)]
)
def test_it_holds_at_most_one_copy_of_the_data_and_does_not_grow(dtype, validation, copies):
    rng = np.random.default_rng(0)
    x, y = rng.random((20_000, 1, 28, 28), dtype), rng.integers(10, size=20_000)
    model = nn.Sequential(nn.Flatten(), nn.Linear(784, 10))
    optimizer = optim.Adam(model.parameters())
    options = {"loss": F.cross_entropy, "batch_size": 100, "validation": validation}
    fit(model, optimizer, x[:1000], y[:1000], epochs=1, **options)  # compiling is not what is measured
    twin = copy.deepcopy(model)  # nor is the code for the full data's shapes, which the compiler caches
    fit(twin, optim.Adam(twin.parameters()), x, y, epochs=1, **options)

    held = []
    tracemalloc.start()
    try:
        fit(
            model, optimizer, x, y, epochs=6, metrics={"mean": lambda p, t: p.mean()}, **options,
            on_epoch=lambda *_: held.append(tracemalloc.get_traced_memory()[0]),
        )  # fmt: skip
        after, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < (copies + 0.1) * x.nbytes
    assert held[-1] - held[1] < 50_000
    assert after < 0.02 * x.nbytes


def test_a_finished_fit_keeps_its_code_and_frees_its_buffers():
    x = np.random.default_rng(0).random((4000, 8), np.float32)
    hidden, held, kept = 4000 * 256 * 4, [], []
    tracemalloc.start()
    try:
        for _ in range(3):
            model = nn.MLP(8, [256, 1])
            kept.append(optim.Adam(model.parameters()))
            fit(model, kept[-1], x, x[:, 0], validation=0.1)
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] - held[0] < hidden / 4
    steps = weakref.ref(kept[-1].compiled_steps)
    kept.clear()
    assert steps() is None


def test_an_eager_step_holds_only_what_its_derivatives_read():
    x, w = np.ones((500, 1000)), Value(1.0)

    def model(x):
        x = x * w
        for _ in range(40):
            x = x + 1
        return x

    tracemalloc.start()
    try:
        fit(model, optim.SGD([w]), x, x, epochs=1, compile=False)
        assert tracemalloc.get_traced_memory()[1] < 15 * x.nbytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("compile", [True, False], ids=["compiled", "eager"])
def test_a_trained_model_is_freed_without_the_cycle_collector(compile):
    gc.disable()
    try:
        model, optimizer = network()
        fit(model, optimizer, batch_size=8, validation=0.2, patience=2, compile=compile)
        remains = [weakref.ref(thing) for thing in (optimizer, model, model[0].weight)]
        del model, optimizer
        assert [ref() for ref in remains] == [None] * 3
    finally:
        gc.enable()
