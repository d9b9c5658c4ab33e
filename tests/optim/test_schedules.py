import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.nn.cases import SCHEDULES
from tinygrad_edu import Value, optim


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
