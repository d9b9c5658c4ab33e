"""However the threads share out a step, it gives the same numbers; and the way that is chosen is sensible."""

from importlib import import_module
from itertools import pairwise
from random import Random

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import nn
from tinygrad_edu.compiler.native.kernels import cuts, loop_order, tiling
from tinygrad_edu.compiler.native.plan import products, sharing
from tinygrad_edu.nn import functional as F

from .native import agree, normal, use_threads
from .test_scan import doubles, rolled
from .test_windows import with_gradients
from .typed_programs import typed_program

planning = import_module("tinygrad_edu.compiler.native.plan")


@pytest.fixture(params=range(4))
def random(request, monkeypatch):
    """Each call, however small, is cut in a way drawn at random. Returns a generator for the test's sizes."""

    def forget_designs():
        loop_order.design_loop.cache_clear()
        tiling.design_matmul.cache_clear()

    def any_way(choices, *_):
        draw = Random(request.param)
        return 0, [draw.choice(options[1:] or options) for options in choices]

    use_threads(monkeypatch, (2, 3, 2, 8)[request.param % 4])
    monkeypatch.setattr(cuts, "HANDOVER", 0)
    monkeypatch.setattr(planning, "LEAST_CYCLES_TO_SHARE", 0)
    monkeypatch.setattr(sharing, "_search", any_way)
    forget_designs()
    yield Random(request.param)
    forget_designs()


def test_layers_and_their_gradients(random):
    def loss(x, w, b, v):
        return (np.tanh(F.linear(x, w, b).relu() @ v) ** 2).sum()

    rows, inputs, hidden, outputs = (random.randint(70, 300) for _ in range(4))
    arrays = doubles((rows, inputs), (hidden, inputs), (hidden,), (hidden, outputs))
    assert "parts" in agree(tg.grad(loss, (0, 1, 2, 3)), *(x / 4 for x in arrays)).show("plan")


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
def test_reductions_over_each_axis(random, dtype):
    def reduced(x):
        return [f(x, axis) for f in (np.sum, np.max, np.min) for axis in (0, 1, 2, (0, 2), None)]

    x = (normal(*(random.randint(2, 70) for _ in range(3))) + 3) * 9 // 1
    assert "parts" in agree(reduced, (x % 2 if dtype is bool else x).astype(dtype)).show("plan")


def test_batches_of_products_and_transposes(random):
    m, k, n = (random.randint(17, 60) for _ in range(3))
    arrays = normal(3, 4, m, k), normal(4, n, k)
    assert "parts" in agree(lambda a, b: ((a @ b.mT).mT + 0, a.T + 0), *arrays).show("plan")


@pytest.mark.parametrize("stride", [1, 2])
def test_convolutions_on_their_windows(random, stride, monkeypatch):
    monkeypatch.setattr(products, "CYCLES_TO_COPY", 1e6)
    batch, channels, filters, side = (random.randint(7, 19) for _ in range(4))
    function = with_gradients(lambda x, weight: F.conv2d(x, weight, stride=stride, padding=1))
    agree(function, normal(batch, channels, side + 8, side), normal(filters, channels, 3, 3) / 9)


def test_programs_of_every_dtype(random):
    for _ in range(3):
        agree(*typed_program(random), native=False, tolerance=1e-4)


@pytest.mark.parametrize("layer, batch_first", [(nn.LSTM, True), (nn.GRU, False)])
def test_recurrent_layers(random, layer, batch_first):
    hidden, both_ways = random.randint(9, 40), random.random() < 0.5
    model = layer(5, hidden, 2, batch_first=batch_first, bidirectional=both_ways, dtype=np.float64)

    def step(x):
        model.zero_grad()
        out = model(x)[0]
        (out**2).sum().backward()
        return out, [p.grad.copy() for p in model.parameters()]

    assert "repeat" in rolled(step, *doubles((24, 30, 5) if batch_first else (30, 24, 5)))


@pytest.mark.parametrize(
    "use",
    [
        "ys",
        "ys.sum((0, 1))",
        "ys.sum(0)",
        "ys.sum(1)",
        "ys[3]",
        "ys @ w + w[0]",
        "ys + w[:6]",
        "ys.reshape(-1, 8).T @ xs.reshape(-1, 8)",
        "ys.reshape(-1, 48).T @ xs.reshape(-1, 48)",
        "ys.reshape(-1, 48) @ np.tile(w, (6, 1))",
        "ys.reshape(-1, 48).sum(0)",
        "ys.reshape(-1, 16).sum(0)",
        "tg.scan(lambda h, y: (h / 2 + y, h), xs[0], ys @ w + w[1])[1]",
        "tg.scan(lambda h, y: (h / 2 + y, h), xs[:2].reshape(12, 8), ys.reshape(20, 12, 8))[1]",
        "tg.scan(lambda h, y: (h[::-1] / 2 + y, h), xs[0], ys)[1]",
        "tg.scan(lambda h, y: (h / 2 + y, h), xs[0, :, 0], ys[..., 0])",
    ],
)
def test_whatever_reads_a_shared_loop_sees_its_rows_in_order(use, monkeypatch):
    use_threads(monkeypatch, 2)
    monkeypatch.setattr(planning, "LEAST_CYCLES_TO_SHARE", 1000)
    after = eval(f"lambda w, xs, ys: {use}", {"np": np, "tg": tg})

    def function(w, xs):
        last, ys = tg.scan(lambda h, x: (np.tanh(h @ w + x), h), xs[0] / 2, xs @ w.T + w[2])
        return last, after(w, xs, ys)

    assert "repeat 40 times, in 2 parts" in rolled(function, *doubles((8, 8), (40, 6, 8)))


def test_a_loop_packs_its_weight_afresh_in_each_call():
    def function(w, xs):
        return tg.scan(lambda h, x: (np.tanh(h @ w.T / 4 + x), h), xs[0], xs)

    assert "packed once" in rolled(function, *doubles((50, 50), (30, 7, 50)))  # it tries two weights


def test_a_product_adds_its_bias_itself():
    for bias in (normal(90), normal(100, 1)):
        plan = agree(lambda x, w, b: np.tanh(x @ w + b), normal(100, 40), normal(40, 90) / 9, bias).show(
            "plan"
        )
        assert "add" not in plan


def gradients_of_a_network(widths, rows):
    def loss(weights, x):
        for w in weights:
            x = np.tanh(x @ w.T)
        return x.sum()

    compiled = tg.jit(tg.grad(loss), strict=True)
    compiled([normal(m, n) for n, m in pairwise(widths)], normal(rows, widths[0]))
    return compiled.show("plan").splitlines()


def test_short_calls_stay_on_one_core(monkeypatch):
    use_threads(monkeypatch, 2)
    assert not any("parts" in line for line in gradients_of_a_network([16] * 20, 64))


def test_short_calls_between_long_ones_follow_their_rows(monkeypatch):
    use_threads(monkeypatch, 2)
    plan = gradients_of_a_network([64] * 4, 4000)
    assert all("parts" in line for line in plan if "4000" in line or "256000" in line)
    assert "loop [2, 4096], " in "\n".join(plan)  # each core sums a weight's gradient over its own rows
