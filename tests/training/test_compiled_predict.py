"""`predict` compiles a module that is in use, and nothing but the time and the rounding shows it."""

import copy
import gc
import pickle
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import nn, optim
from tinygrad_edu.nn import functional as F
from tinygrad_edu.training import prediction

pytestmark = pytest.mark.filterwarnings("error")
X = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32)


def replays(model):
    uses = [use for key, use in prediction._uses.items() if key[0] == id(model) and use.jitted]
    return sum(len(use.jitted.compiled.replays) for use in uses)


def in_use(model, x=X, **options):
    for _ in range(250):
        tg.predict(model, x, **options)
    return model


def assert_as_eager(model, x=X, **options):
    found, eager = tg.predict(model, x, **options), tg.predict(lambda rows: model(rows), x, **options)
    assert type(found) is np.ndarray and found.dtype == eager.dtype and found.flags.writeable
    np.testing.assert_allclose(found, eager, rtol=1e-5, atol=1e-6)


class Scaled(nn.Module):
    def __init__(self, then=lambda self, y: y):
        self.layers = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 2))
        self.scale, self.calls, self.then = 2.0, 0, then

    def forward(self, x):
        return self.then(self, self.layers(x) * self.scale)


def test_a_few_calls_compile_nothing_however_large():
    model, x = Scaled(), np.zeros((50_000, 3))
    tg.predict(model, x, 1000), tg.predict(model, x)
    assert replays(model) == 0
    assert_as_eager(model, x)
    assert replays(model) == 1


@pytest.mark.parametrize("batch_size", [None, 2])
def test_every_change_to_the_model_is_seen(batch_size):
    model = in_use(Scaled(), batch_size=batch_size)
    assert replays(model) and model.training
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    for change in (
        lambda: tg.fit(model, X, X[:, :2], loss=F.mse_loss, optimizer=optimizer, epochs=3, progress=False),
        lambda: model.layers[0].weight.data.fill(0.5),
        lambda: model.load_state_dict(Scaled().state_dict()),
        lambda: setattr(model, "scale", -1.0),
        lambda: setattr(model, "layers", nn.Linear(3, 7)),
        lambda: model.astype(np.float64),
    ):
        change()
        assert_as_eager(model, batch_size=batch_size)


def test_results_are_the_callers_own():
    for model in (Scaled(), nn.Sequential(), nn.Flatten(), Scaled(lambda self, y: self.layers[0].bias)):
        x = np.asfortranarray(X)
        first = tg.predict(in_use(model), x)
        expected = first.copy()
        first += 1
        assert np.array_equal(tg.predict(model, x), expected) and np.array_equal(x, X)


def counting(self, y):
    self.calls += 1
    return y * self.calls


@pytest.mark.parametrize(
    "then",
    [
        lambda self, y: y if y.sum() > 0 else -y,
        lambda self, y: y.numpy(),
        lambda self, y: y.sum(),
        lambda self, y: [y[0], y[1]],
        lambda self, y: y.argmax(1),
        lambda self, y: y - y.mean(0),
        lambda self, y: self.layers[2].train()(y),
        lambda self, y: y + tg.random.normal(size=2),
        lambda self, y: print(y.shape) or y,
        counting,
    ],
)
def test_any_model_does_what_it_does_eagerly_and_in_silence(then, capsys):
    def run(wrap):
        tg.seed(0)
        model = wrap(Scaled(then))
        return [tg.predict(model, X * (-1) ** i) for i in range(220)], capsys.readouterr()

    (found, said), (eager, said_eagerly) = run(lambda model: model), run(lambda model: model.__call__)
    np.testing.assert_allclose(found, eager, rtol=1e-4, atol=1e-4)
    assert said == said_eagerly


def test_errors_stay():
    model = in_use(nn.Embedding(4, 2), np.array([1, 2]))
    assert replays(model)
    with pytest.raises(IndexError):
        tg.predict(model, np.array([1, 4]))
    with pytest.raises(ValueError, match="batch_size"):
        tg.predict(model, np.array([1, 2]), batch_size=0)


def test_nothing_is_recorded_while_another_thread_may_change_the_model():
    model, done = Scaled(), threading.Event()
    (other := threading.Thread(target=lambda: done.wait())).start()
    found = replays(in_use(model))
    done.set(), other.join()
    assert (found, replays(in_use(model))) == (0, 1)


def test_threads_get_their_own_answers():
    model = in_use(Scaled())

    def run(scale):
        eager = tg.predict(model.__call__, X * scale)
        return all(np.allclose(tg.predict(model, X * scale), eager, atol=1e-5) for _ in range(500))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(run, range(8)))
    assert replays(model)


def test_the_model_is_freed_at_once_and_copies_as_before():
    model = in_use(Scaled())
    assert replays(model) and copy.deepcopy(model) and pickle.dumps(in_use(model.layers))
    gone = [weakref.ref(model), weakref.ref(model.layers[0].weight)]
    del model
    assert gone[0]() is None
    gc.collect()
    assert gone[1]() is None


def test_a_model_that_holds_itself_is_freed():
    model = Scaled()
    model.then = lambda self, y, owner=model: y * owner.scale
    gone = weakref.ref(in_use(model))
    del model
    gc.collect()
    assert gone() is None


def test_neither_working_memory_nor_shapes_pile_up():
    model, x = nn.MLP(3, [500, 1]), np.zeros((10_000, 3), np.float32)
    in_use(model)
    tracemalloc.start()
    for _ in range(4):
        assert_as_eager(model, x)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert replays(model) == 2 and held < 5e6  # one layer's output is 20 MB
    for rows in range(200):
        tg.predict(model, x[:rows])
    assert len(prediction._uses) <= prediction.MOST_USES
