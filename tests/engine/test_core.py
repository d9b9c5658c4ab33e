"""The core by itself, and the promises that are wrapped round it."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, engine, nn, optim
from tinygrad_edu.engine import core
from tinygrad_edu.nn import functional as F


def test_the_core_runs_with_no_other_file():
    alone = runpy.run_path(str(Path(core.__file__)))
    tanh = alone["Op"]("tanh", np.tanh, lambda grad, out, x: grad * (1 - out * out))
    x, w = alone["Value"]([1, 2]), alone["Value"](0.5)
    tanh(2 * x * w + 1).backward()
    slopes = 1 - np.tanh([2, 3]) ** 2
    assert_allclose(x.grad, slopes)
    assert_allclose(w.grad, slopes @ [2, 4])
    w.data, w.grad = w.data + 1, None
    (np.array([1.0, 2.0]) * w * w).backward()
    assert w.grad == 9


def test_a_node_is_a_read_only_record():
    x = Value([[1.0, 2.0]])
    y = x.sum(axis=1)
    op, inputs, saved, options, scope = y.node
    assert (op.name, options["axis"], scope) == ("sum", (1,), None) and inputs[0] is x
    assert_equal(saved, ([3], [[1, 2]]))
    with pytest.raises(AttributeError):
        y.node.op = None
    for array in saved:
        with pytest.raises(ValueError, match="read-only"):
            array[...] = 0
    with tg.no_grad():
        assert x.node is None and x.sigmoid().node is None


def test_listeners_nest():
    class Names(engine.Listener):
        def __init__(self):
            self.heard = []

        def op(self, op, inputs, options, result):
            self.heard.append(op.name)

    with engine.listening(Names()) as outer:
        y = Value(1.0).exp()
        with engine.listening(Names()) as inner:
            y.log()
        y.sin()
    assert (outer.heard, inner.heard) == (["exp", "log", "sin"], ["log"])


def test_a_trial_run_leaves_no_trace():
    p, q = Value([1.0, 2.0]), Value(3.0)
    held, draws = p.data, engine.random.get_state()
    with engine.trial_run():
        (F.dropout(p) * q).sum().backward()
        optim.SGD([p, q], lr=1).step()
    assert (p.tolist(), q.item(), q.grad, engine.random.get_state()) == ([1, 2], 3, 0, draws)
    held[0] = 5
    assert p.tolist() == [5, 2]


def test_no_grad_lets_augmented_assignment_update_a_parameter():
    layer = nn.Linear(2, 2)
    weight, before = layer.weight, layer.weight.numpy().astype(float)
    earlier = (weight * weight).sum()
    with tg.no_grad():
        layer.weight *= 0.1
        layer.weight += np.ones(2)
        layer.weight **= 2
        layer.weight @= np.eye(2)
        with pytest.raises(ValueError, match="shape"):
            layer.bias -= np.ones((3, 2))
    assert layer.parameters()[0] is weight and weight.dtype == np.float32
    assert_allclose(weight.data, (before * 0.1 + 1) ** 2, rtol=1e-6)
    earlier.backward()
    assert_allclose(weight.grad, 2 * before)


def test_evaluating_a_model_never_turns_its_sums_into_updates():
    class Neuron(nn.Module):
        def __init__(self):
            self.b = Value([1.0])

        def forward(self, x):
            total = self.b
            total += x.sum()
            return total

    model = Neuron()
    with tg.no_grad():
        model(Value([2.0]))
    assert tg.predict(model.forward, [2.0]) == 3 and model.b.item() == 1


@pytest.mark.parametrize("wrap", [lambda f: f, lambda f: tg.jit(f, strict=True)])
@pytest.mark.parametrize(
    ("logit", "target", "by_p", "by_logit"),
    [
        (0.5, 1, -1.6065307, -0.3775407),
        (-60, 1, -np.exp(60), -1),
        (40, 0, np.exp(40), 1),
        (-800, 1, -np.inf, -1),
    ],
)
def test_a_sigmoid_before_the_log_loss_has_its_true_gradient(wrap, logit, target, by_p, by_logit):
    @wrap
    def gradients(z):
        z.grad = None
        p = z.sigmoid()
        F.binary_cross_entropy(p, float(target)).backward()
        return p.grad, z.grad

    for _ in range(3):
        assert_allclose(gradients(Value(logit)), [by_p, by_logit], rtol=1e-6)


def rearranged_and_used_again(z, y, loss):
    p = z.sigmoid()
    turned = p.T
    picked = turned[[0, 2, 2]]
    return (p * p).sum() + loss(picked, y) + turned.sum() + loss(turned, y), (p, turned, picked)


def test_the_short_cut_changes_no_gradient():
    def textbook(p, y):
        return -(y * np.log(p) + (1 - y) * np.log(1 - p)).mean()

    def everything(loss):
        z, y = Value(np.linspace(-2, 2, 6).reshape(2, 3)), Value(np.linspace(0.1, 0.9, 6).reshape(3, 2))
        total, inner = rearranged_and_used_again(z, y, loss)
        total.backward()
        second = tg.hessian(lambda z, y: rearranged_and_used_again(z, y, loss)[0], (0, 1))(z.data, y.data)
        return [total.data, z.grad, y.grad, *(x.grad for x in inner), *second[0], *second[1]]

    for found, expected in zip(everything(F.binary_cross_entropy), everything(textbook), strict=True):
        assert_allclose(found, expected, atol=1e-12)


def test_the_sigmoid_is_drawn_and_explained():
    z = Value(0.5, label="z")
    loss = F.binary_cross_entropy(z.sigmoid(), 1.0)
    assert [step.node.op and step.node.op.name for step in tg.backward_steps(loss)] == [
        "bce",
        "sigmoid",
        None,
    ]
    assert "-1.60653" in str(tg.explain(loss, z)).replace("−", "-")


def test_a_saturated_sigmoid_is_no_anomaly():
    z = Value([-800.0, 800.0])
    with tg.detect_anomaly():
        F.binary_cross_entropy(z.sigmoid().reshape(2, 1), [1, 0]).backward()
    assert z.grad.tolist() == [-0.5, 0.5]


def test_an_op_is_known_by_identity_not_by_name():
    halve = tg.Op("reshape", lambda x: x / 2, lambda grad, out, x: grad / 2, kind="moves")
    assert F.binary_cross_entropy(halve(Value(0.0).sigmoid()), 1.0).item() == pytest.approx(np.log(4))
