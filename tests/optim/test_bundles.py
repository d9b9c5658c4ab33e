"""Stepping small parameters as one vector changes no number, whatever happens between the steps."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tests.nn.cases import OPTIMIZERS
from tinygrad_edu import Value, optim
from tinygrad_edu.engine import assign, read
from tinygrad_edu.optim.bundles import SMALL

SHAPES = [(), (3,), (2, 3), (0, 2), (SMALL + 1,), (2, 1, 2)]


def one_by_one(rule):
    """The same optimizer. Its `update` is not marked as elementwise, so nothing is bundled."""
    return type("OneByOne", (rule,), {"update": lambda self, *arguments: rule.update(self, *arguments)})


def new_parameters():
    rng = np.random.default_rng(0)
    return [Value(rng.normal(size=shape), dtype=np.float32) for shape in SHAPES] + [Value([1.0, 2.0])]


def step(optimizer, params):
    optimizer.zero_grad()
    sum(p.sin().sum() for p in params).backward()
    optimizer.step()


def eventful_run(rule, options):
    params = new_parameters()
    optimizer = rule(params, **options)
    step(optimizer, params)
    early, shown = optimizer.state_dict(), [x.data for x in optimizer.state[params[1]].values()]
    step(optimizer, params)
    params[2].data[0] = 5
    step(optimizer, params[1:])  # from here on, the counts of steps differ
    step(optimizer, params)
    for buffer in optimizer.state[params[2]].values():
        buffer.data *= 2
    step(optimizer, params)
    assign(params[1], read(params[1]).astype(np.float64))
    step(optimizer, params)
    optimizer, params = copy.deepcopy((optimizer, params))
    step(optimizer, params)
    late = optimizer.state_dict()
    optimizer.load_state_dict(early)
    step(optimizer, params)
    return [p.numpy() for p in params], [p.dtype for p in params], early, shown, late, optimizer.state_dict()


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_bundling_changes_no_number(name, options):
    rule = getattr(optim, name)
    assert_equal(eventful_run(rule, options), eventful_run(one_by_one(rule), options))


def test_small_parameters_take_one_call(monkeypatch):
    sizes, sqrt, params = [], np.sqrt, new_parameters()
    monkeypatch.setattr(np, "sqrt", lambda x: sizes.append(x.size) or sqrt(x))
    step(optim.Adam(params), params)
    assert sorted(sizes) == [2, 14, SMALL + 1]  # the float64 one, the small ones, the large one


def test_a_subclass_with_its_own_rule_sees_each_parameter():
    class Normalised(optim.Adam):
        def update(self, param, grad, *rest):
            shapes.append(param.shape)
            return super().update(param, grad / (1 + abs(grad).sum()), *rest)

    shapes, params = [], new_parameters()
    step(Normalised(params), params)
    assert shapes == [p.shape for p in params]


def test_eager_and_compiled_steps_take_turns():
    def run(wrapper):
        params = new_parameters()[:3]
        optimizer = optim.Adam(params, lr=0.1)
        other = wrapper(lambda: step(optimizer, params))
        for _ in range(3):
            step(optimizer, params)
            other()
            other()
        return np.concatenate([p.numpy() for p in params], None)

    assert_allclose(run(lambda f: tg.jit(f, strict=True)), run(lambda f: f), rtol=1e-4)
