"""The validation loss is that of the whole set, and a validation fraction keeps each class's share."""

import functools
import tracemalloc

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.training.runs import assert_same, fit, state
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F
from tinygrad_edu.training import validation

both_ways = pytest.mark.parametrize("compile", [True, False], ids=["compiled", "eager"])
X = np.random.default_rng(0).normal(size=(43, 3))
LABELS = np.repeat([0, 1, 2, 1], [20, 10, 10, 3])
PADDED = np.where(np.arange(43) // 9 == 1, -100, LABELS)


class Net(nn.Module):
    def __init__(self, finish):
        self.layer, self.spread, self.finish = nn.Linear(3, 3, dtype=np.float64), Value([1.0, 2, 3]), finish

    def forward(self, x):
        out = self.layer(x)
        return self.finish(self, out)


def plain(net, out):
    return out


def masked(p, t):
    return (p[:, 0] ** 2 * (t >= 0)).sum() / np.maximum((t >= 0).sum(), 1)


CASES = {
    "class weights": (plain, functools.partial(F.cross_entropy, weight=[1.0, 9, 3]), LABELS),
    "mean": (plain, nn.CrossEntropyLoss(), LABELS),
    "ignored labels": (plain, F.cross_entropy, PADDED),
    "a mask of one's own": (plain, masked, PADDED),
    "sum": (plain, nn.MSELoss(reduction="sum"), X**2),
    "root": (plain, lambda p, t: F.mse_loss(p, t).sqrt(), X**2),
    "largest": (plain, lambda p, t: abs(p - t).max(), X**2),
    "spread": (plain, lambda p, t: (p - t).var(), X**2),
    "two means": (plain, lambda p, t: F.cross_entropy(p, t) + (p**2).mean(), PADDED),
    "saturated": (lambda net, out: (40 * out).sigmoid(), F.binary_cross_entropy, X > 0),
    "pair": (lambda net, out: (out, net.spread), lambda p, t: ((p[0] - t) * p[1]).std(), X**2),
    "dict": (
        lambda net, out: {"a": out, "b": out.T},
        lambda p, t: F.mse_loss(p["a"], t) * p["b"].std(),
        X**2,
    ),
    "own loss": (lambda net, out: (out, out.std()), lambda p, t: F.mse_loss(p[0], t) + p[1], X**2),
}


@pytest.mark.parametrize(("most", "compile"), [(0, False), (0, True), (2**20, False)])
@pytest.mark.parametrize("case", CASES)
def test_it_is_the_loss_of_the_whole_set(case, most, compile, monkeypatch):
    monkeypatch.setattr(validation, "MOST_NUMBERS", most)
    tg.seed(0)
    (finish, loss, y), expected = CASES[case], []
    model = Net(finish)
    history = fit(
        model, optim.SGD(model.parameters(), lr=0.01), X[-8:], y[-8:], loss=loss, batch_size=4,
        compile=compile, validation=(X, y),
        on_epoch=lambda *_: expected.append(loss(model(X), y).item()),
    )  # fmt: skip
    assert history.val_loss == pytest.approx(expected, rel=1e-9)


def test_a_loss_may_read_what_forward_left_behind(monkeypatch):
    monkeypatch.setattr(validation, "MOST_NUMBERS", 0)
    model = Net(lambda net, out: vars(net).update(penalty=out.std()) or out)

    def loss(p, t):
        return F.mse_loss(p, t) + model.penalty

    options = {"loss": loss, "batch_size": 4, "validation": (X, X), "compile": False}
    history = fit(model, optim.SGD(model.parameters(), lr=0.01), X, X, **options)
    assert history.val_loss[-1] == pytest.approx(loss(model(X), X).item(), rel=1e-9)


@pytest.mark.parametrize("rows", [8, 40])
def test_a_model_may_take_only_whole_batches(rows):
    model, x = Net(lambda net, out: out.reshape(4, 3)), X[:rows]
    options = {"batch_size": 4, "validation": (x, x), "compile": False}
    history = fit(model, optim.SGD(model.parameters(), lr=0.01), x, x, **options)
    assert history.val_loss[-1] == pytest.approx(F.mse_loss(model.layer(x), x).item(), rel=1e-9)


@both_ways
def test_class_weights_count_across_batches(compile):
    w, x, y = Value(1.0), np.array([[2.0, 0]] * 4), np.array([0, 0, 1, 1])
    options = {"loss": nn.CrossEntropyLoss(weight=[1, 9]), "batch_size": 2, "compile": compile}
    history = fit(lambda x: x * w, optim.SGD([w], lr=0), x, y, validation=(x, y), **options)
    assert history.val_loss == pytest.approx([1.927] * 3, abs=1e-3)


@pytest.mark.parametrize("wide", ["outputs", "hidden layer"])
def test_memory_does_not_grow_with_the_validation_set(wide):
    tg.seed(0)
    rng, rows = np.random.default_rng(0), 6000
    x, y = rng.normal(size=(rows, 2)), np.where(np.arange(rows) % 900 < 300, -100, rng.integers(2, size=rows))
    model = nn.Linear(2, 2000) if wide == "outputs" else nn.MLP(2, [2000, 2])

    def loss(p, t):
        return F.cross_entropy(p, t) if wide == "outputs" else F.cross_entropy(p, t).sqrt()

    options = {"loss": loss, "batch_size": 10, "validation": (x, y), "epochs": 2, "compile": False}
    tracemalloc.start()
    try:
        history = fit(model, optim.SGD(model.parameters(), lr=0.01), x[-20:], y[-20:], **options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows * 2000 * 4 / 5
    with tg.no_grad():
        assert history.val_loss[-1] == pytest.approx(loss(model(x), y).item(), rel=1e-5)


@both_ways
def test_a_batch_of_ignored_labels_adds_nothing(compile):
    runs = []
    for labels in ([0, 1, -100, -100], [0, 1]):
        tg.seed(0)
        model, x = nn.Linear(3, 2), X[: len(labels)]
        optimizer = optim.Adam(model.parameters())
        options = {"batch_size": 2, "shuffle": False, "validation": (x, labels), "compile": compile}
        history = fit(model, optimizer, x, labels, loss=F.cross_entropy, **options)
        runs.append(state(model, optimizer) | {"losses": [history.loss, history.min_loss, history.val_loss]})
    assert_same(*runs, 1e-6)


@pytest.mark.parametrize(("held_out", "word"), [(-1.0, "NaN in epoch 1"), (0.0, "infinite in all 3")])
def test_a_validation_loss_that_is_no_number_is_an_error(held_out, word):
    w, options = Value(1.0), {"validation": ([held_out], [1.0]), "patience": 3, "epochs": 9, "compile": False}
    with pytest.raises(FloatingPointError, match=f"validation loss \\w+ {word}"):
        fit(lambda x: x.log() * w, optim.SGD([w], lr=0.1), [2.0], [1.0], **options)


@pytest.mark.parametrize(
    "form", [lambda y: y, lambda y: y[:, None] * 2.0 - 1, lambda y: np.eye(2)[y], np.bool_]
)
@pytest.mark.parametrize(("positives", "held"), [(10, 1), (30, 3), (2, 1), (1, 0)])
def test_a_fraction_keeps_each_class_s_share(form, positives, held):
    w, seen = Value(1.0), []
    for seed in range(10):
        y = np.random.default_rng(seed).permutation(100) < positives
        options = {"validation": 0.1, "epochs": 1, "compile": False, "loss": lambda p, t: p.mean()}
        counts = {"counts": lambda p, t: seen.append((len(p), p.sum())) or 0}
        fit(lambda x: x * w, optim.SGD([w], lr=0), y * 1.0, form(y * 1), metrics=counts, **options)
    assert set(seen) == {(90, positives - held), (10, held)}
