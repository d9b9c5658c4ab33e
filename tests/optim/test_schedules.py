import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tests.nn.cases import SCHEDULES
from tests.training.runs import data, fit, line
from tinygrad_edu import Value, nn, optim


def sgd():
    return optim.SGD([Value(0.0)], lr=1)


def rates(epochs, *schedules):
    found = []
    for _ in range(epochs):
        found.append(schedules[0].optimizer.lr)
        for schedule in schedules:
            schedule.step()
    return found


def test_steps_work_from_the_current_rate():
    schedule = optim.StepLR(sgd(), 2, 0.5)
    assert rates(5, schedule) == [1, 1, 0.5, 0.5, 0.25]
    schedule.optimizer.lr = 8
    assert rates(2, schedule) == [8, 4]
    assert (schedule.last_epoch, schedule.get_last_lr()) == (7, [4])


@pytest.mark.parametrize("period", [1, 7, 49])
def test_cosine_follows_its_formula_past_the_bottom(period):
    expected = 0.1 + 0.9 * (1 + np.cos(np.pi * np.arange(200) / period)) / 2
    assert_allclose(rates(200, optim.CosineAnnealingLR(sgd(), period, 0.1)), expected)


@pytest.mark.parametrize("made_first", [True, False])
@pytest.mark.parametrize("stop", [0, 4, 7])
def test_combined_schedules_resume_from_the_optimizers_state(made_first, stop):
    def schedules(optimizer):
        return [getattr(optim, name)(optimizer, **options) for name, options in SCHEDULES]

    first, second = sgd(), sgd()
    running = schedules(first)
    rates(stop, *running)
    resumed = schedules(second) if made_first else None
    second.load_state_dict(first.state_dict())
    assert rates(12, *(resumed or schedules(second))) == rates(12, *running)


def test_a_later_schedule_starts_from_the_beginning():
    optimizer = sgd()
    schedule = optim.StepLR(optimizer, 3)
    rates(2, schedule)
    optimizer.load_state_dict(optimizer.state_dict())
    rates(2, schedule)
    later = optim.StepLR(optimizer, 3)
    assert later.last_epoch == 0
    later.load_state_dict(schedule.state_dict())
    assert later.last_epoch == 4


@pytest.mark.parametrize("floor", [0, 0.1])
def test_a_schedule_refuses_to_start_where_it_would_stay(floor):
    optimizer = sgd()
    rates(3, optim.CosineAnnealingLR(optimizer, 3, floor))
    with pytest.raises(ValueError, match=r"optimizer\.lr = 1\."):
        optim.CosineAnnealingLR(optimizer, 3, floor)
    assert optimizer.state_dict()["schedules"] == {f"CosineAnnealingLR[3, {floor:.1f}]": 3}
    optimizer.lr = 1
    assert rates(1, optim.CosineAnnealingLR(optimizer, 3, floor)) == [1]


def test_lambdas_scale_each_group_s_initial_rate_from_the_start():
    optimizer = optim.SGD([{"params": [Value(0.0)]}, {"params": [Value(0.0)], "lr": 4}], lr=1)
    schedule = optim.LambdaLR(optimizer, [lambda epoch: epoch / 4, lambda epoch: 2**-epoch])
    assert rates(3, schedule) == [0, 0.25, 0.5] and schedule.get_last_lr() == [0.75, 0.5]


@pytest.mark.parametrize("wrap", [lambda f: f, tg.jit(strict=True)], ids=["eager", "compiled"])
def test_a_plateau_cuts_the_rate_and_is_saved_with_the_optimizer(wrap, tmp_path):
    found, path = [], tmp_path / "run"
    for metrics in ([3, 2, 2], [2, 2, 2, 2, 1, 1]):
        model = nn.Linear(1, 1)
        optimizer = optim.SGD(model.parameters(), lr=1)
        if found:
            tg.load(path, model, optimizer)
        step = wrap(optim.ReduceLROnPlateau(optimizer, factor=0.5, patience=1, cooldown=1).step)
        found += [step(Value(metric)) or optimizer.lr for metric in metrics]
        tg.save(path, model, optimizer)
    assert found == [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.25]


def test_fit_shows_a_plateau_the_validation_loss():
    (x, y), (model, optimizer) = data(), line()
    schedule = optim.ReduceLROnPlateau(optimizer, factor=0.5, patience=0)
    fit(model, optimizer, validation=(x, -y), scheduler=schedule, compile=False)
    assert optimizer.lr == 0.05 / 4
    with pytest.raises(ValueError, match="on_epoch"):
        fit(model, optimizer, scheduler=optim.ReduceLROnPlateau(optimizer, "max"))
