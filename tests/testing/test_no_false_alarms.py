"""Right gradients pass, however hard they are to measure."""

import numpy as np
import pytest
from hypothesis import strategies as st

import tinygrad_edu as tg
from tinygrad_edu import Value
from tinygrad_edu.nn import functional as F
from tinygrad_edu.testing import check_backward, check_gradients, gradcheck
from tinygrad_edu.testing.strategies import broadcastable_values, shaped, values

POINTS = [
    0,
    1,
    -1,
    0.5,
    3,
    -36,
    1e-300,
    1e-17,
    -1e-12,
    1e-9,
    1e-6,
    1 + 1e-9,
    1 - 1e-15,
    700,
    1e6,
    1e12,
    1e150,
]


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


# Each with its slope, so that it can be tried with the graph to look at, and without.
HARD = {
    "kink": (abs, np.sign),
    "two kinks close together": (lambda x: x + np.clip(x, 0, 1e-9), lambda x: 1.0 + ((x >= 0) & (x <= 1e-9))),
    "staircase": (np.floor, np.zeros_like),
    "tiny steps": (lambda x: np.floor(1e5 * x) / 1e5, np.zeros_like),
    "sawtooth": (lambda x: x % 1e-3, np.ones_like),
    "edge of the domain": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "gentle edge": (lambda x: abs(x) ** 1.01, lambda x: 1.01 * np.sign(x) * abs(x) ** 0.01),
    "pole": (lambda x: 1 / x, lambda x: -1 / x / x),
    "many poles": (np.tan, lambda x: 1 / np.cos(x) ** 2),
    "logarithm": (np.log, lambda x: 1 / x),
    "overflow": (np.exp, np.exp),
    "saturation": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "steep": (lambda x: np.tanh(1e7 * x), lambda x: 1e7 * (1 - np.tanh(1e7 * x) ** 2)),
    "oscillation": (lambda x: np.sin(1e6 * x), lambda x: 1e6 * np.cos(1e6 * x)),
    "ripple": (lambda x: x + 1e-9 * np.sin(1e9 * x), lambda x: 1 + np.cos(1e9 * x)),
    "large offset": (lambda x: x + 1e14, np.ones_like),
    "cancellation": (lambda x: (x + 1e9) - 1e9, np.ones_like),
    "cancelling squares": (lambda x: (x + 1e6) ** 2 - 1e12 - 2e6 * x, lambda x: 2 * x),
    "one less a cosine": (lambda x: 1 - np.cos(x), np.sin),
    "naive softplus": (lambda x: np.log(1 + np.exp(x)), sigmoid),
    "nothing but rounding": (lambda x: 0.3 * x - 0.1 * x - 0.2 * x, lambda x: 0.3 - 0.1 - 0.2 + 0 * x),
    "tiny": (lambda x: 1e-200 * np.sin(x), lambda x: 1e-200 * np.cos(x)),
    "huge": (lambda x: 1e200 * np.sin(x), lambda x: 1e200 * np.cos(x)),
    "float32 inside": (
        lambda x: np.arctan(x.astype(np.float32)),
        lambda x: 1 / (1 + x.astype(np.float32) ** 2),
    ),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_functions_of_values(name):
    gradcheck(HARD[name][0], np.array(POINTS))


@pytest.mark.parametrize("name", HARD)
def test_hard_functions_in_plain_numpy(name):
    function, slope = HARD[name]
    check_backward(function, lambda grad, x: grad * slope(x), st.just(np.array(POINTS)))


@pytest.mark.parametrize(
    ("function", "point"),
    [
        (Value.relu, 0.0),
        (Value.max, [4.0, 1.0, 4.0]),
        (np.sort, [1.0, 1.0, 1.0]),
        (np.sqrt, 0.0),
        (np.log, 0.0),
        (np.arcsin, 1.0),
        (np.linalg.norm, [0.0, 0.0]),
        (Value.std, [0.1, 0.1, 0.1]),
        (Value.prod, [0.0, 0.0, 5.0]),
        (Value.tanh, 900.0),
        (Value.softmax, [1.0, 1.0, -np.inf]),
        (Value.log_softmax, [1e8, 1e8 + 1, -1e8]),
        (Value.sum, np.zeros((2, 0))),
        (lambda x: x[:0], [1.0]),
        (lambda x: x / x, 1e-12),
        (lambda x: (x + 1e17) - 1e17, 1.0),
        (lambda x: x.relu() - (-x).relu(), 0.0),
        (lambda x: np.cos(np.sqrt(x)), 0.0),
        (lambda x: np.sin(1 / x), 1e-5),
        (lambda x: tg.where(x > 0, x.log(), 3 * x), [0.0, 2.0, -1.0]),
        (lambda x: x * 2 if x > 0 else Value(0.0, requires_grad=False), 1e-7),
        (lambda x: x[x > 0], [1e-7, -1.0, 2.0]),
    ],
)
@pytest.mark.parametrize("order", [1, 2])
def test_awkward_points(function, point, order):
    assert gradcheck(function, point, order=order)


def test_kinks_and_ties_at_drawn_inputs():
    check_gradients(lambda x, a: x.relu() - a * (-x).relu(), broadcastable_values(), max_examples=15)
    check_gradients(lambda x, w: np.sort((x @ w).relu().max(0)), shaped("n d, d m"), max_examples=15)


def test_half_of_the_range_may_be_outside_the_domain():
    check_gradients(lambda x: x.log().sum(), values((2,)), max_examples=20)
    check_gradients(np.linalg.inv, shaped("n n"), max_examples=20)


def test_arguments_that_are_not_differentiated():
    logits, labels = np.array([[1.0, 2.0, 0.5], [0.0, -1.0, 3.0]]), np.array([2, 0])
    gradcheck(F.cross_entropy, logits, labels)
    gradcheck(lambda x, axis, how: getattr(x, how)(axis), logits, 1, "sum")
    gradcheck(lambda x, fixed: x * np.asarray(fixed), Value(logits), logits)
    gradcheck(lambda x, fixed: x * fixed.item(), Value(1.0), Value(2.0, requires_grad=False))


def test_nested_arguments_and_several_outputs():
    def function(p):
        out = p["w"] * p["rest"][0]
        return out, {
            "again": out,
            "w": p["w"],
            "prediction": out.detach(),
            "best": out.argmax(),
            "note": None,
        }

    gradcheck(function, {"w": Value([1.0, 2.0]), "rest": [Value(3.0), Value(4.0)]}, order=2)


def test_a_detach_that_leaves_the_slope_true():
    def softmax(x):
        with tg.no_grad():
            top = x.max()
        powers = (x - top - x.detach().min()).exp()
        return powers / powers.sum()

    check_gradients(softmax, values((3,)), order=2, max_examples=15)


def test_gradients_inside_the_function_and_no_grad_around_it():
    with tg.no_grad():
        gradcheck(tg.grad(lambda x: (x**3).sum()), [1.0, 2.0], order=3)


def test_a_tiny_slope_lost_between_contributions_that_cancel():
    def f(x):
        nothing = x - x
        return (1e-80 * x).sum() + nothing.sum()

    assert gradcheck(f, [0.3, -1.2])


@pytest.mark.parametrize("order", [1, 2])
def test_the_padding_row_of_an_embedding(order):
    tokens, layer = np.array([[0, 2], [1, 0]]), tg.nn.Embedding(3, 2, padding_idx=0)
    gradcheck(layer, tokens, order=order)
    gradcheck(layer, np.array([0]), order=order)
    gradcheck(lambda: (layer(tokens) @ layer.weight.T).tanh(), order=order)
    gradcheck(lambda w: F.embedding(tokens, w.tanh(), -1) ** 2, np.ones((3, 2)), order=order)
    gradcheck(tg.nn.Sequential(tg.nn.Embedding(90, 4, 1), tg.nn.Linear(4, 2)), tokens, order=order)
