import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tests.nn.cases import OPTIMIZERS
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.engine import read_grad

each_optimizer = pytest.mark.parametrize(("rule", "options"), OPTIMIZERS, ids=str)


def train(model, optimizer, steps=3):
    for _ in range(steps):
        optimizer.zero_grad()
        model(np.eye(2)).sin().sum().backward()
        optimizer.step()
    return model.state_dict()


def started(rule, options):
    tg.seed(0)
    model = nn.Linear(2, 3)
    optimizer = getattr(optim, rule)(model.parameters(), **options)
    train(model, optimizer)
    return model, optimizer


def test_a_parameter_listed_twice_steps_once():
    p = Value(2.0)
    p.backward()
    optim.SGD([p, p], lr=0.1).step()
    assert p.data == 1.9


def test_a_zero_gradient_decays_but_no_gradient_does_not():
    used, unused, frozen = Value(2.0), Value(2.0), Value(2.0)
    optimizer = optim.AdamW([used, unused, frozen], lr=0.1, weight_decay=0.25)
    unused.backward()
    optimizer.zero_grad()
    (0 * used + frozen).backward()
    frozen.requires_grad = False
    assert unused.grad == 0
    optimizer.step()
    assert [p.data for p in (used, unused, frozen)] == [1.95, 2, 2]
    assert [state["step"] for state in optimizer.state_dict()["state"].values()] == [1, 0, 0]


def test_zero_grad_can_leave_zeros():
    used, unused = Value([1.0]), Value([1.0])
    used.backward()
    optim.SGD([used, unused]).zero_grad(set_to_none=False)
    assert (read_grad(used), read_grad(unused)) == (0, None)


def test_adams_first_step_has_the_size_of_the_rate():
    p = Value([0.0, 0.0])
    loss = optim.Adam([p], lr=0.1).step(lambda: (p @ [1000, -0.01]).backward() or "from the closure")
    assert_allclose(p.data, [-0.1, 0.1], 1e-5)
    assert loss == "from the closure"


def test_a_step_between_forward_and_backward_keeps_the_forward_gradient():
    p = Value([3.0])
    optimizer, loss = optim.SGD([p], lr=1), p * p
    p.grad = 1
    optimizer.step()
    optimizer.zero_grad()
    loss.backward()
    assert (p.data, p.grad) == (2, 6)


def test_a_missing_zero_grad_warns():
    p = Value(3.0)
    (p * p).backward()
    optim.SGD([p], lr=0.1).step()
    (p * p).backward()
    with pytest.warns(UserWarning, match="zero_grad"):
        optim.SGD([p], lr=0.1).step()


@pytest.mark.parametrize("wrap", [lambda f: f, tg.jit])
def test_a_gan_loop_does_not_warn(wrap):
    generator, critic = Value(1.0), Value(2.0)
    for_generator, for_critic = optim.SGD([generator], lr=0.1), optim.SGD([critic], lr=0.1)

    @wrap
    def step():
        for_critic.zero_grad()
        (critic * generator.detach()).backward()
        for_critic.step()
        for_generator.zero_grad()
        (-critic * generator).backward()  # adds to the critic's gradient, which has been stepped on
        for_generator.step()

    step(), step(), step()
    assert critic.item() == pytest.approx(2 - 0.1 - 0.119 - 0.13681)


def test_groups_have_their_own_settings():
    a, b = Value(0.0), Value(0.0)
    optimizer = optim.SGD([{"params": a}, {"params": [b], "lr": 10}], lr=1)
    (a + b).backward()
    optimizer.step()
    optimizer.param_groups[0]["lr"] *= 2
    optimizer.step()
    assert (a.data, b.data, optimizer.lr) == (-3, -20, 2)
    optimizer.lr = 0
    assert [dict(group)["lr"] for group in optimizer.param_groups] == [0, 0]


@each_optimizer
def test_a_state_dict_is_a_snapshot_to_resume_from(rule, options):
    model, optimizer = started(rule, options)
    weights, snapshot = model.state_dict(), optimizer.state_dict()
    kept = copy.deepcopy(snapshot)
    expected = train(model, optimizer)
    assert_equal(snapshot, kept)
    fresh = getattr(optim, rule)(model.parameters(), lr=123)
    model.load_state_dict(weights), fresh.load_state_dict(snapshot)
    assert_equal(train(model, fresh), expected)
    assert_equal(snapshot, kept)


@each_optimizer
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_trains_alike(rule, options, duplicate):
    pair = started(rule, options)
    twin = duplicate(pair)
    assert_equal(train(*pair), train(*twin))


@each_optimizer
def test_the_dtype_is_the_parameters_even_after_astype(rule, options):
    options = {name: np.float64(x) if type(x) is float else x for name, x in options.items()}
    model, optimizer = started(rule, options)
    expected = train(*started(rule, options), steps=9)
    for dtype in (np.float32, np.float64, np.float32):
        weights = train(model.astype(dtype), optimizer)
        assert weights["weight"].dtype == dtype
    assert_allclose(weights["weight"], expected["weight"], 1e-4)


def test_momentum_can_be_switched_on_later():
    p = Value(0.0)
    optimizer = optim.SGD([p], lr=1)
    optimizer.param_groups[0]["momentum"] = 0.5
    p.backward()
    optimizer.step(), optimizer.step()
    assert p.data == -2.5


def test_centered_rmsprop_survives_a_steady_gradient():
    p = Value(np.zeros(100, np.float32))
    p.grad = np.linspace(0.1, 3, 100)
    optimizer = optim.RMSprop([p], alpha=0.7, centered=True)
    for _ in range(100):
        optimizer.step()
    assert np.isfinite(p.data).all()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: optim.Adam(nn.Linear(2, 3, bias=False).parameters()), r"\[1\].*\[2\]"),
        (lambda: optim.Adam(nn.Linear(1, 3).parameters()), r"parameter 0 has shape \(3, 1\)"),
        (lambda: optim.SGD(nn.Linear(2, 3).parameters()), "no Adam"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(other, message):
    _, optimizer = started("Adam", {"lr": 0.3})
    before = optimizer.state_dict()
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(other().state_dict())
    assert_equal(optimizer.state_dict(), before)


@pytest.mark.parametrize("scale", [1, 1e30])
def test_clipping_scales_all_gradients_together(scale):
    a, b, unused = Value(np.float32([0])), Value(np.float32(0)), Value(0.0)
    a.grad, b.grad = 3 * scale, 4 * scale
    assert optim.clip_grad_norm_([a, b, a, unused], 1).item() == pytest.approx(5 * scale)
    assert optim.clip_grad_norm_([a, b], 100, np.inf).item() == pytest.approx(0.8)
    assert (a.grad[0], b.grad, read_grad(unused)) == (pytest.approx(0.6), pytest.approx(0.8), None)
    b.grad = np.nan
    with pytest.raises(RuntimeError, match="NaN"):
        optim.clip_grad_norm_([a, b], 1, error_if_nonfinite=True)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda p: optim.SGD([]), ValueError, "no parameters"),
        (lambda p: optim.SGD(nn.Linear(1, 1)), TypeError, r"model\.parameters\(\)"),
        (lambda p: optim.SGD([p * 0.01]), ValueError, "leaf"),
        (lambda p: optim.SGD([np.ones(2)]), TypeError, "Value"),
        (lambda p: optim.SGD({p}), TypeError, "order"),
        (lambda p: optim.SGD([p], lr=-1), ValueError, "lr"),
        (lambda p: optim.SGD([p], lr="0.1"), TypeError, "lr"),
        (lambda p: optim.SGD([p], nesterov=True), ValueError, "momentum"),
        (lambda p: optim.Adam([p], betas=(0.9, 1)), ValueError, "betas"),
        (lambda p: optim.Adam([p], fused=True), TypeError, "fused"),
        (lambda p: optim.Adam([{"params": p, "weight_dekay": 1}]), TypeError, "weight_dekay"),
        (lambda p: optim.Adam([{"params": p}, {"params": p}]), ValueError, "two groups"),
        (lambda p: setattr(optim.Adam([p]), "lr", np.nan), ValueError, "lr"),
        (lambda p: optim.StepLR(optim.SGD([p]), 0), ValueError, "step_size"),
    ],
)
def test_mistakes_are_explained(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(Value(1.0))
