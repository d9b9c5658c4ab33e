"""Optimizers that users write, and parameters too narrow for the arithmetic."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.training.runs import assert_same, fit, line, state
from tinygrad_edu import Value, optim

VELOCITIES = {
    "get": lambda state, grad: 0.9 * state.get("v", 0) + grad,
    "index": lambda state, grad: 0.9 * state["v"] + grad,
    "test": lambda state, grad: 0.9 * state["v"] + grad if state else grad,
}


def momentum(params, velocity=VELOCITIES["get"]):
    class Momentum(optim.Optimizer):
        def update(self, param, grad, state, lr, settings):
            v = velocity(state, grad)
            return param - lr * v, {"v": v, "count": state.get("count", 0) + 1}

    return Momentum(params, {"lr": 0.05})


@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("way", VELOCITIES)
def test_a_rule_keeps_what_it_returns(way, compile):
    ours, theirs = line()[0].astype(np.float32), line()[0].astype(np.float32)
    optimizer, options = momentum(ours.parameters(), VELOCITIES[way]), {"batch_size": 11, "shuffle": False}
    fit(ours, optimizer, compile=compile, **options)
    fit(theirs, optim.SGD(theirs.parameters(), 0.05, momentum=0.9), compile=False, **options)
    assert_same(state(ours), state(theirs), 1e-5)
    assert ours.weight.dtype == np.float32 and optimizer.state_dict()["state"][0]["count"] == 6


def test_its_state_is_saved_and_resumed(tmp_path):
    runs = [(model, momentum(model.parameters())) for model in (line()[0], line()[0])]
    fit(*runs[0], compile=False)
    tg.save(tmp_path / "run", *runs[0])
    tg.load(tmp_path / "run", *runs[1])
    for run in runs:
        fit(*run, compile=False)
    assert_same(state(*runs[0]), state(*runs[1]))


@pytest.mark.parametrize(
    ("update", "words"),
    [
        (lambda p: p - 1, "and a dict"),
        (lambda p: (p[:1], {}), "shape"),
        (lambda p: (p - 1, {"v": []}), "'v'"),
    ],
)
def test_a_bad_result_changes_nothing(update, words):
    w = Value([1.0, 2.0])
    w.sum().backward()
    rule = type("Rule", (optim.Optimizer,), {"update": lambda self, param, *_: update(param)})
    with pytest.raises((TypeError, ValueError), match=words):
        rule([w], {"lr": 1}).step()
    assert w.tolist() == [1, 2]


@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW, optim.RMSprop])
def test_float16_parameters_move_as_float32_ones_do(kind):
    runs = []
    for dtype in (np.float16, np.float32):
        params = [Value([1.0, 1.0], dtype=dtype) for _ in range(3)]
        optimizer = kind(params, lr=0.01)
        for _ in range(3):
            for p in params:
                p.grad = [0, 1e-3]
            optimizer.step()
        assert params[0].dtype == dtype
        runs.append(params[0].numpy())
    np.testing.assert_allclose(*runs, atol=2e-3)
