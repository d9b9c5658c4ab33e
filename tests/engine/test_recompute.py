"""`recompute` changes how much memory a gradient takes, and nothing else."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn
from tinygrad_edu.engine.tree import leaves
from tinygrad_edu.nn import functional as F

rng = np.random.default_rng(0)
W, X = rng.normal(size=(3, 3)), rng.normal(size=(4, 3))


def plain(fn):
    return fn


def loss_with(wrap):
    def loss(w, x):
        def block(x, scale):
            h = np.tanh(x @ w)
            with tg.no_grad():
                size = abs(h).max()
            return {"h": h * scale / size, "again": h, "same": x, "best": h.argmax(), "name": "block"}

        out = wrap(block)(wrap(wrap(np.sin))(x), scale=2.0)
        return (out["h"] ** 2).sum() + (out["again"] * out["same"]).sum() + out["best"]

    return loss


@pytest.mark.parametrize("outer", [plain, tg.jit])
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: tg.value_and_grad(f, (0, 1)),
        tg.hessian,
        lambda f: tg.hessian(f, 1),
        lambda f: lambda *xs: tg.jvp(f, xs, xs),
        lambda f: tg.vmap(tg.grad(f), (None, 0)),
        lambda f: tg.grad(lambda *xs: tg.vmap(f, (None, 0))(*xs).sum(), (0, 1)),
    ],
)
def test_every_transform_gives_the_same(transform, outer):
    function = outer(transform(loss_with(tg.recompute)))
    for x in (X, X[::-1] / 2):
        for got, expected in zip(
            leaves(function(W, x)), leaves(transform(loss_with(plain))(W, x)), strict=True
        ):
            assert type(got) is type(expected)
            assert_allclose(got, expected, atol=1e-12)


@pytest.mark.parametrize("outer", [plain, tg.jit])
def test_draws_are_the_same_and_running_means_move_once(outer):
    def train(wrap):
        tg.seed(0)
        model = nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Linear(8, 1))
        step = outer(lambda x: (wrap(model)(x) ** 2).sum().backward())
        for _ in range(3):
            step(X)
        return [*model.state_dict().values(), *(p.grad for p in model.parameters()), model[2](X).numpy()]

    for got, expected in zip(train(tg.recompute), train(plain), strict=True):
        assert_allclose(got, expected, rtol=1e-4, atol=1e-4)


def test_the_gradient_is_that_at_the_forward_pass_whatever_changes():
    weights, x = [Value(2.0), Value(3.0)], Value(1.0)
    y = x
    for w in weights:
        y = tg.recompute(lambda y: y * w * w)(y)  # noqa: B023  (a second call would see the last w)
    weights[0].data = 100
    y.backward()
    assert [x.grad, weights[0].grad, weights[1].grad] == [36, 36, 24]


def test_a_function_that_changes_what_it_has_read():
    w, x = Value([2.0]), Value([5.0])

    def block(x):
        y = x * w
        w.data += 1
        return y * w

    tg.recompute(block)(x).backward()
    assert_equal([x.grad, w.grad], [[6], [25]])


def test_an_op_of_your_own_runs_once_since_it_might_draw():
    noise = tg.Op("noise", lambda x: x * rng.normal(), lambda grad, out, x: grad * out / x)
    x = Value(2.0)
    y = tg.recompute(lambda x: noise(x * 3) * 2)(x)
    y.backward()
    assert_allclose(x.grad, y.item() / 2)


def test_a_value_that_is_kept_aside_keeps_its_gradient():
    x, kept = Value(2.0), []
    y = tg.recompute(lambda x: kept.append(x * x) or kept[0] * x)(x)
    (y + kept[0]).backward()
    assert x.grad == 12 + 4


@pytest.mark.parametrize("outer", [plain, tg.jit])
def test_what_is_discarded_on_either_side_adds_nothing(outer):
    outside = outer(tg.grad(lambda x: np.where(x > 0, tg.recompute(np.sqrt)(x), 0).sum()))
    inside = outer(tg.grad(lambda x: tg.recompute(lambda y: np.where(x > 0, y, 0))(np.sqrt(x)).sum()))
    for slope in (outside, inside):
        assert_equal(slope(np.array([1.0, 4.0])), [0.5, 0.25])
        found = slope(np.array([-1.0, 4.0]))
        assert type(found) is np.ndarray
        assert_equal(found, [0, 0.25])


def test_a_loss_still_finds_its_logits():
    w = Value([-400.0])
    loss = F.binary_cross_entropy(tg.recompute(lambda: (w * 2).sigmoid().reshape(1, 1))(), [[1.0]])
    loss.backward()
    assert (loss.item(), w.grad[0]) == (800, -2)


def deep(wrap, x):
    def block(x):
        for _ in range(8):
            x = F.dropout(np.tanh(x), 0.1)
        return x

    for _ in range(8):
        x = wrap(block)(x)
    return x.sum()


def test_it_saves_memory():
    def peak(wrap):
        tracemalloc.start()
        try:
            deep(wrap, Value(np.ones(20_000))).backward()
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(tg.recompute) < peak(plain) / 4


def test_the_tools_that_show_gradients_show_true_ones():
    x = Value(0.1, label="x")
    loss = tg.recompute(lambda x: (x * 2).tanh() * 3)(x) + 1
    loss.backward()
    assert f"{x.grad:.5f}" in str(tg.explain(loss, x))
    assert f"receives 1 · {x.grad:.5f}" in "".join(map(str, tg.backward_steps(loss)))
    assert "recompute(x" in tg.draw(loss).source
    with pytest.raises(FloatingPointError, match="derivative of sqrt"), tg.detect_anomaly():
        tg.recompute(np.sqrt)(x * 0).backward()


def test_what_no_gradient_reaches_gets_none():
    used, unused, detached = Value(2.0), Value(3.0), Value(4.0)
    main, _ = tg.recompute(lambda: (used * detached.detach(), used * unused))()
    main.backward()
    assert [x.has_grad() for x in (used, unused, detached)] == [True, False, False]
