"""Every layer, loss and optimizer compiles whole, and gives what it gives eagerly."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tests.nn import cases
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F

LAYERS = cases.LAYERS | cases.OUR_LAYERS | cases.DROPOUT | cases.PADDED
FUNCTIONS = cases.FUNCTIONS | cases.OUR_FUNCTIONS


def assert_same_compiled(run, tolerance=1e-9):
    """`run(wrap)` returns arrays. They must not depend on whether `wrap` compiles."""
    results = []
    for wrap in (lambda function: function, tg.jit(strict=True)):
        tg.seed(0)
        results.append(run(wrap))
    for eager, compiled in zip(*results, strict=True):
        assert_allclose(compiled, eager, rtol=tolerance, atol=tolerance, strict=True)


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    make, shape = LAYERS[name]

    def run(wrap):
        layer, gain = make(nn).astype(np.float64), Value(1.0)
        optimizer = optim.SGD([gain, *layer.parameters()], lr=0.1)
        indexed = name.startswith("embedding")

        @wrap
        def step(x):
            optimizer.zero_grad()
            y = layer(x if indexed else gain * x)
            y.sin().mean().backward()
            optimizer.step()
            return y

        outputs = [step(cases.batch(name, shape, seed)).numpy() for seed in range(3)]
        return [*outputs, gain.numpy(), *layer.state_dict().values()]

    assert_same_compiled(run)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    function, *arrays = FUNCTIONS[name]

    def run(wrap):
        x = Value(cases.batch(name, (6, 4), 1), dtype=np.float32)

        @wrap
        def step(*arrays):
            y = function(F, x, *arrays)
            y.sin().sum().backward()
            return y

        return [*(step(*arrays).numpy() for _ in range(3)), x.grad]

    assert_same_compiled(run, 2e-5)


@pytest.mark.parametrize(("rule", "options"), cases.OPTIMIZERS, ids=str)
def test_optimizer_with_clipping_and_changes_between_steps(rule, options):
    def run(wrap):
        model = nn.MLP(4, [5, 1], "gelu")
        optimizer = getattr(optim, rule)(model.parameters(), **options)
        schedule = optim.StepLR(optimizer, 2, 0.5)

        @wrap
        def step(x):
            optimizer.zero_grad()
            F.mse_loss(model(x), x[:, 0]).backward()
            norm = optim.clip_grad_norm_(model.parameters(), 0.5)
            optimizer.step()
            return norm

        norms, start = [], optimizer.state_dict()
        for seed in range(7):
            norms.append(step(cases.batch("", (6, 4), seed)).numpy())
            schedule.step()
            if seed == 4:
                optimizer.load_state_dict(start)
        return [*norms, *model.state_dict().values()]

    assert_same_compiled(run, 2e-5)


@pytest.mark.parametrize(("schedule", "options"), cases.SCHEDULES)
def test_schedule_inside_the_step(schedule, options):
    def run(wrap):
        optimizer = optim.SGD([Value(1.0)], lr=0.5)
        scheduler = getattr(optim, schedule)(optimizer, **options)
        step = wrap(lambda: scheduler.step())
        return [np.array([step() or optimizer.lr for _ in range(20)])]

    assert_same_compiled(run)


def compiled_step(model, optimizer, loss):
    @tg.jit(strict=True)
    def step(x, y):
        optimizer.zero_grad()
        value = loss(model(x), y)
        value.backward()
        optimizer.step()
        return value

    return step


def test_a_step_follows_the_rate_the_mode_and_the_dtype():
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 1))
    optimizer = optim.Adam(model.parameters())
    step, x = compiled_step(model, optimizer, F.mse_loss), cases.batch("", (6, 4), 0)
    step(x, x[:, 0]), step(x, x[:, 0])
    optimizer.lr = 0
    before = model[0].weight.numpy()
    assert step(x, x[:, 0]).item() != step(x, x[:, 0]).item()
    for dtype in (np.float32, np.float64):
        model.eval().astype(dtype)
        for _ in range(3):
            assert_allclose(
                step(x, x[:, 0]).numpy(), F.mse_loss(model(x), x[:, 0]).numpy(), 1e-5, strict=True
            )
    assert_array_equal(model[0].weight.data, before)


def test_a_bad_label_met_after_compiling_changes_nothing():
    model = nn.Linear(4, 3)
    step = compiled_step(model, optim.Adam(model.parameters()), F.cross_entropy)
    x = cases.batch("", (2, 4), 0)
    step(x, np.array([0, 1])), step(x, np.array([2, 1]))
    before = model.weight.numpy()
    with pytest.raises(IndexError, match="class 3 "):
        step(x, np.array([0, 3]))
    assert_array_equal(model.weight.data, before)


def test_scalar_network():
    def run(wrap):
        model = nn.scalar.MLP(2, [3, 1])
        nn.vector_to_parameters(np.cos(np.arange(13)), model.parameters())
        optimizer = optim.SGD(model.parameters(), lr=0.1)

        @wrap
        def step(x):
            optimizer.zero_grad()
            F.hinge_loss([model(row) for row in x], [1, -1, 1]).backward()
            optimizer.step()

        for seed in range(3):
            step(cases.batch("", (3, 2), seed))
        return list(model.state_dict().values())

    assert_same_compiled(run)
