"""Optimizers and schedules against PyTorch's, over 20 steps from the same weights."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.nn.cases import OPTIMIZERS, SCHEDULES
from tinygrad_edu import Value, optim
from tinygrad_edu.engine.tree import tree_map

torch = pytest.importorskip("torch")


def both(rule, options, dtype="float64"):
    starts = [np.random.default_rng(0).normal(size=shape).astype(dtype) for shape in [(3, 2), (2,), ()]]
    ours, theirs = [Value(x) for x in starts], [torch.tensor(x, requires_grad=True) for x in starts]
    return [
        (
            params,
            getattr(library, rule)([{"params": params[:2]}, {"params": params[2:], "lr": 0.03}], **options),
        )
        for library, params in ((optim, ours), (torch.optim, theirs))
    ]


def backward(params, optimizer, step):
    """The last parameter gets a gradient only now and then, so it keeps its own count of steps."""
    w, b, rare = params
    optimizer.zero_grad()
    loss = ((w + b).sin() ** 2).sum()
    (loss + rare.cos() if step % 3 == 1 else loss).backward()


def assert_same(sides, tolerance):
    for ours, theirs in zip(sides[0][0], sides[1][0]):
        assert_allclose(ours.numpy(), theirs.detach().numpy(), tolerance, tolerance, strict=True)


@pytest.mark.parametrize(("rule", "options"), OPTIMIZERS, ids=str)
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-12), ("float32", 1e-5)])
def test_optimizer(rule, options, dtype, tolerance):
    sides = both(rule, options, dtype)
    for step in range(20):
        for params, optimizer in sides:
            backward(params, optimizer, step)
            optimizer.step()
        assert_same(sides, tolerance)


@pytest.mark.parametrize(("schedule", "options"), SCHEDULES)
@pytest.mark.parametrize("norm_type", [1, 2, "inf"])
def test_schedule_and_clipping(schedule, options, norm_type):
    sides = both("SGD", {"lr": 0.1})
    for (params, optimizer), schedules, clip in zip(
        sides, (optim, torch.optim.lr_scheduler), (optim.clip_grad_norm_, torch.nn.utils.clip_grad_norm_)
    ):
        scheduler = getattr(schedules, schedule)(optimizer, **options)
        for step in range(20):
            backward(params, optimizer, step)
            clip(params, 0.7, norm_type)
            optimizer.step(), scheduler.step()
    assert_same(sides, 1e-12)


@pytest.mark.parametrize(("rule", "options"), OPTIMIZERS, ids=str)
@pytest.mark.parametrize("direction", [1, -1], ids=["from PyTorch", "to PyTorch"])
def test_each_continues_from_the_other_s_state(rule, options, direction):
    sides = both(rule, options)
    taker, giver = sides[::direction]
    for step in range(10):
        if step == 5:
            hand_over(giver, taker)
        for params, stepper in sides if step >= 5 else [giver]:
            backward(params, stepper, step)
            stepper.step()
    assert_same(sides, 1e-12)


def hand_over(giver, taker):
    convert = torch.tensor if isinstance(taker[1], torch.optim.Optimizer) else np.asarray
    saved = giver[1].state_dict()
    if convert is torch.tensor:
        saved = tree_map(lambda x: convert(x) if isinstance(x, np.ndarray | np.generic) else x, saved)
    taker[1].load_state_dict(saved)
    for a, b in zip(taker[0], giver[0]):
        a.data = convert(b.detach().numpy().copy())


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "options",
    [
        {"lr": 0.3, "max_iter": 4, "history_size": 3},
        {"max_iter": 4, "line_search_fn": "strong_wolfe"},
        {"lr": 30, "max_iter": 3, "max_eval": 20, "line_search_fn": "strong_wolfe"},
        {"lr": 1e-3, "max_iter": 3, "max_eval": 9, "line_search_fn": "strong_wolfe"},
    ],
    ids=str,
)
def test_lbfgs_takes_the_same_steps_and_hands_its_state_over(options, seed):
    starts = [np.random.default_rng(seed).normal(size=shape) for shape in [(3, 2), (2,), ()]]

    def side(library, leaf):
        params = [leaf(x) for x in starts]
        return params, library.LBFGS(params, **options)

    def step(params, optimizer):
        def closure():
            optimizer.zero_grad()
            w, b, _ = params
            loss = (3 * (w - b**2) ** 2 + (1 - b) ** 2 + (w * w + 0.01) ** 0.5).sum()
            loss.backward()
            return loss

        return optimizer.step(closure).item()

    def pair():
        return [side(optim, Value), side(torch.optim, lambda x: torch.tensor(x, requires_grad=True))]

    sides = pair()
    for _ in range(3):
        assert step(*sides[0]) == pytest.approx(step(*sides[1]))
        assert_same(sides, 1e-7)
        counts = [optimizer.state_dict()["state"][0]["func_evals"] for _, optimizer in sides]
        assert counts[0] == counts[1]
        givers, sides = sides[::-1], pair()
        for giver, taker in zip(givers, sides):
            hand_over(giver, taker)


@pytest.mark.parametrize(
    "options",
    [
        {"patience": 2},
        {"mode": "max", "patience": 0, "factor": 0.5, "cooldown": 2, "min_lr": [0.01, 0.001]},
        {"patience": 1, "threshold": 0.3, "threshold_mode": "abs", "eps": 1e-3},
        {"mode": "max", "patience": 1, "threshold": 0.3, "factor": 0.8},
    ],
    ids=str,
)
def test_plateau(options):
    optimizers = [optimizer for _, optimizer in both("SGD", {"lr": 0.1})]
    kinds = optim.ReduceLROnPlateau, torch.optim.lr_scheduler.ReduceLROnPlateau
    pair = [kind(optimizer, **options) for kind, optimizer in zip(kinds, optimizers)]
    for epoch, metric in enumerate([np.nan, *np.random.default_rng(0).normal(size=40).cumsum()]):
        if epoch % 7 == 0:
            states = [schedule.state_dict() for schedule in pair]
            pair = [kind(optimizer, **options) for kind, optimizer in zip(kinds, optimizers)]
            pair[0].load_state_dict(states[1]), pair[1].load_state_dict(states[0])
        pair[0].step(metric), pair[1].step(metric)
        assert pair[0].get_last_lr() == pair[1].get_last_lr()
    assert optimizers[0].lr < 0.1
