import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Value


def test_a_node_used_twice_has_its_turn_after_both_uses():
    x = Value(2.0, label="x")
    h = x * x
    h.label = "h"
    steps = list(tg.backward_steps(h * h + h))
    assert [step.name for step in steps] == ["L", "v1", "h", "x"]
    assert [step.grad for step in steps] == [1, 1, 9, 36]
    flows = [(f.index, f.input is x, f.formula, f.local, f.contribution) for f in steps[2].flows]
    assert flows == [(0, True, "x", 2, 18), (1, True, "x", 2, 18)]
    assert str(steps[2]).split("\n")[:2] == [
        "h = x·x = 4, with ∂L/∂h = 9",
        "    ∂h/∂x (as the left operand) = x = 2, so x receives 9 · 2 = 18",
    ]
    assert x.grad == h.grad == 0


def test_the_local_derivative_is_known_where_no_gradient_arrives():
    steps = list(tg.backward_steps(Value(2.0).exp() * 0))
    assert steps[1].grad == 0
    assert steps[1].flows[0].local == pytest.approx(np.exp(2))


def test_tensor_contributions_add_up_to_the_gradients():
    rng = np.random.default_rng(0)
    w, b = Value(rng.normal(size=(3, 2)), label="W"), Value(rng.normal(size=2))
    h = (rng.normal(size=(4, 3)) @ w + b).tanh()
    loss = tg.stack([h, h * h]).log_softmax()[0, :, 1].mean()
    steps = list(tg.backward_steps(loss))
    loss.backward()
    flows = [flow for step in steps for flow in step.flows]
    for step in steps[1:]:
        np.testing.assert_allclose(sum(f.contribution for f in flows if f.input is step.node), step.node.grad)
        np.testing.assert_array_equal(step.grad, step.node.grad)
        assert "shape" in str(step)
    assert all(flow.local is None for flow in flows)


def test_steps_use_the_numbers_of_the_forward_pass():
    x = Value(3.0)
    loss = x * x
    x.data = 100
    assert next(tg.backward_steps(loss)).flows[0].local == 3


def test_values_that_share_a_label_are_told_apart():
    assert str(next(tg.backward_steps(Value(2, label="a") / Value(4, label="a")))).startswith(
        "L = a/a#2 = 0.5"
    )


def test_bad_losses():
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        tg.backward_steps(Value([1, 2]))
    with pytest.raises(TypeError, match="no_grad"):
        tg.backward_steps(Value(1).detach())
