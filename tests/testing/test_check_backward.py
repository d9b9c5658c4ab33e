"""Backward passes written by hand, as students hand them in."""

import sys

import numpy as np
import pytest
from hypothesis import strategies as st

from tests.testing.classroom import EXERCISES, RIGHT
from tinygrad_edu.testing import GradientError, check_backward
from tinygrad_edu.testing.strategies import shaped, values


def affine(x, w, b):
    return x @ w + b


def two_layers(x, w, v):
    return np.maximum(x @ w, 0) @ v


def two_layers_backward(grad, x, w, v):
    hidden = (grad @ v.T) * (x @ w > 0)
    return hidden @ w.T, x.T @ hidden, np.maximum(x @ w, 0).T @ grad


def cross_entropy(z, labels):
    return np.mean(np.log(np.exp(z).sum(1)) - z[np.arange(len(z)), labels])


def cross_entropy_backward(grad, z, labels):
    return grad * (np.exp(z) / np.exp(z).sum(1, keepdims=True) - np.eye(3)[labels]) / len(z)


def layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


def layer_norm_backward(grad, x):
    out, spread = layer_norm(x), np.sqrt(x.var(1, keepdims=True) + 1e-5)
    return (grad - grad.mean(1, keepdims=True) - out * (grad * out).mean(1, keepdims=True)) / spread


def relu_in_place(x):
    x[x < 0] = 0
    return x


def relu_backward_in_place(grad, x):
    grad = grad * 1.0
    grad[x <= 0] = 0
    x *= 0
    return grad


class Dropout:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def forward(self, x):
        self.mask = self.rng.random(x.shape) < 0.5
        return x * self.mask

    def backward(self, grad, x):
        return grad * self.mask


DROPOUT, AFFINE = Dropout(), shaped("n d, d m, m")
LABELLED = values((2, 3)), st.lists(st.integers(0, 2), min_size=2, max_size=2).map(np.array)


@pytest.mark.parametrize(
    "homework",
    [
        (affine, lambda grad, x, w, b: (grad @ w.T, x.T @ grad, grad.sum(0)), AFFINE),
        (two_layers, two_layers_backward, shaped("1 1, 1 h, h 1")),
        (two_layers, two_layers_backward, shaped("n d, d h, h m")),
        (cross_entropy, cross_entropy_backward, *LABELLED),
        (cross_entropy, lambda *given: (cross_entropy_backward(*given), None), *LABELLED),
        (layer_norm, layer_norm_backward, shaped("n d")),
        (relu_in_place, relu_backward_in_place, values()),
        (np.max, lambda grad, x: grad * (x == x.max()), values()),
        (DROPOUT.forward, DROPOUT.backward, values()),
        (lambda x: (x * 2, x.sum()), lambda grads, x: 2 * grads[0] + grads[1], values()),
    ],
)
def test_right_answers_pass(homework):
    check_backward(*homework, max_examples=20)


@pytest.mark.parametrize(
    ("backward", "argument", "message"),
    [
        (lambda grad, x, w, b: (grad @ w.T, x.T @ grad, grad), 2, "must sum"),
        (lambda grad, x, w, b: (grad @ w.T, x.T @ grad, grad.sum(0, keepdims=True)), 2, "shape"),
        (lambda grad, x, w, b: (grad @ w.T, x.T @ grad, grad.mean(0)), 2, "0.5 times"),
        (lambda grad, x, w, b: (grad @ w.T, -x.T @ grad, grad.sum(0)), 1, "sign"),
        (lambda grad, x, w, b: (None, x.T @ grad, grad.sum(0)), 0, "wrong"),
        (lambda grad, x, w, b: (grad @ w, x.T @ grad, grad.sum(0)), ..., "ValueError|shape|wrong"),
        (lambda grad, x, w, b: (grad @ w.T, x.T @ grad), None, "one gradient for each"),
        (lambda grad, x, w, b: None, None, "one gradient for each"),
        (lambda grad, x, w, b: 1 / 0, None, "ZeroDivisionError"),
    ],
)
def test_wrong_answers_fail(backward, argument, message):
    with pytest.raises(GradientError, match=message) as caught:
        check_backward(affine, backward, AFFINE)
    assert argument in (..., caught.value.argument)
    assert sum(x.size for x in caught.value.inputs) <= 8


def test_a_forgotten_upstream_gradient():
    with pytest.raises(GradientError):
        check_backward(cross_entropy, lambda grad, z, y: cross_entropy_backward(1, z, y), *LABELLED)


@pytest.mark.parametrize("draw", [np.random.random, lambda shape: np.random.default_rng().random(shape)])
def test_a_dropout_mask_that_is_drawn_anew(draw):
    with pytest.raises(GradientError):
        check_backward(DROPOUT.forward, lambda grad, x: grad * (draw(x.shape) < 0.5), values((8,)))


def test_a_threshold_that_both_branches_leave_out():
    def huber(x):
        return np.where(abs(x) < 1, x * x / 2, abs(x) - 0.5)

    with pytest.raises(GradientError) as caught:
        check_backward(huber, lambda grad, x: grad * (x * (abs(x) < 1) + np.sign(x) * (abs(x) > 1)), values())
    assert abs(caught.value.inputs[0][caught.value.index]) == 1


def test_a_nan_at_a_kink():
    with pytest.raises(GradientError, match="kink") as caught:
        check_backward(abs, lambda grad, x: grad * x / abs(x), values())
    assert caught.value.inputs[0][caught.value.index] == 0


@pytest.mark.parametrize(
    "homework", [(np.sin, lambda grad, x: sys.exit()), (lambda x: sys.exit(), lambda grad, x: grad)]
)
def test_an_answer_that_exits(homework):
    with pytest.raises(GradientError, match=r"sys\.exit") as caught:
        check_backward(*homework, values())
    assert caught.value.inputs


@pytest.mark.parametrize(
    "answer", [a for a in RIGHT if "cache" in a.backward or "f32" in a.forward], ids=lambda a: a.exercise
)
def test_right_answers_with_a_cache_or_in_float32(answer):
    check_backward(*answer.functions(), *EXERCISES[answer.exercise].strategies, max_examples=12)


@pytest.mark.parametrize(
    "homework",
    [
        (lambda x: (x * x, x), lambda g, x: 2 * g * x),
        (lambda x: (np.sin(x), np.cos(x)), lambda g, slope: g * slope),
        (lambda x: (np.sin(x), np.cos(x)), lambda g, a: g[0] * np.cos(a) - g[1] * np.sin(a)),
        (lambda x: (x, 2 * x, None), lambda g, cache: g[0] + 2 * g[1]),
    ],
)
def test_a_cache_is_told_from_a_second_output(homework):
    check_backward(*homework, values(), max_examples=20)


@pytest.mark.parametrize(
    "homework",
    [
        (lambda x: (x * x, x), lambda grad, cache: grad * cache),
        (lambda x: (2 * x, x.sum()), lambda grad, x: 2 * grad[0]),
        (lambda x: np.sin(np.float32(x)), lambda grad, x: 1.02 * grad * np.cos(np.float32(x))),
        (lambda x: abs(np.float32(x)), lambda grad, x: grad * np.float32(x) / abs(np.float32(x))),
    ],
)
def test_wrong_answers_with_a_cache_or_in_float32(homework):
    with pytest.raises(GradientError, match="is wrong"):
        check_backward(*homework, shaped("n"))
