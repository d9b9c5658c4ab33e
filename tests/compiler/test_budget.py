"""Backing off by the time spent. The clock is the test's own."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu.compiler import budget, dispatch

pytestmark = pytest.mark.filterwarnings("ignore:.*runs eagerly")


@pytest.fixture
def timed(monkeypatch):
    """A jit function whose recordings take `compiling` seconds, and eager calls `eager`; and its clock."""

    def make(compiling, eager):
        clock, build = [0.0], dispatch.Replay

        def slow_build(*parts):
            clock[0] += compiling
            return build(*parts)

        def slow_call(x):
            clock[0] += eager
            return x + 1

        f = tg.jit(lambda x: x + 1)
        plain, record = f.compiled.function, dispatch.Compiled._record
        f.compiled.function = slow_call
        monkeypatch.setattr(dispatch, "Replay", slow_build)
        monkeypatch.setattr(budget, "perf_counter", lambda: clock[0])
        monkeypatch.setattr(
            f.compiled, "_record", lambda call: record(f.compiled, call._replace(function=plain))
        )
        return f, clock

    return make


@pytest.mark.parametrize("repeats", [1, 2])
@pytest.mark.parametrize(("compiling", "eager"), [(0.05, 1e-4), (0.2, 0.01), (0.9, 0.02)])
def test_ever_changing_shapes_cost_half_as_much_again_and_a_second(timed, compiling, eager, repeats):
    f, clock = timed(compiling, eager)
    free = (budget.FEW - 1) * compiling * (repeats > 1)
    for calls, n in enumerate(np.arange(1, 200).repeat(repeats), 1):
        assert f(np.ones(n)).sum() == 2 * n
        assert clock[0] <= 1.5 * eager * calls + 1 + free


def test_it_compiles_once_the_shape_settles(timed):
    f, clock = timed(0.3, 0.01)
    for n in [*range(1, 50), *[50] * 150]:
        f(np.ones(n))
    before = clock[0]
    assert f(np.ones(50)).sum() == 100
    assert clock[0] == before


def test_a_few_shapes_that_come_back_are_compiled_at_any_price(timed):
    f, _ = timed(5.0, 1e-3)
    for n in [8, 8, 3] * 2:
        f(np.ones(n))
    assert len(f.compiled.replays) == 2
