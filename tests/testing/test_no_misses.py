"""Wrong gradients fail, and the error says where and why."""

import pickle
import sys

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Op, Value
from tinygrad_edu.testing import GradientError, check_gradients, gradcheck
from tinygrad_edu.testing.strategies import broadcastable_values, values


def failure(check, *arguments, **options):
    with pytest.raises(GradientError) as caught:
        check(*arguments, **options)
    return caught.value


def sine(slope):
    return Op("sine", np.sin, lambda grad, out, x: grad * slope(x))


CUBE = Op("cube", lambda x: x**3, lambda grad, out, x: grad * 3.003 * x**2)


def test_the_error_carries_and_prints_the_facts():
    error = failure(gradcheck, lambda a, b: a.tanh() + CUBE(b), Value([1.0, 2.0]), Value([0.0, 2.0]))
    assert (error.op, error.argument, error.index, error.order) == (CUBE, 1, (1,), 1)
    assert (error.expected, error.actual) == pytest.approx((12, 12.012))
    assert error.inputs[1].tolist() == [0, 2] and error.upstream.tolist() == [0, 1]
    for piece in ("'cube'", "[0., 2.]", "(1,)", "12.012", "1.001 times"):
        assert piece in str(error)


def test_an_error_survives_pickling():
    error = failure(gradcheck, lambda x: x * x.detach(), 2.0)
    assert str(pickle.loads(pickle.dumps(error))) == str(error)


@pytest.mark.parametrize("x", [1e-80, 1e-9, 1e-3, 1.0, -40.0, 1e7, 1e80])
def test_a_thousandth_off_at_any_magnitude(x):
    assert failure(gradcheck, CUBE, x).op is CUBE


@pytest.mark.parametrize(
    "function",
    [
        lambda x: CUBE(x) + 1e8,
        lambda x: (CUBE(x) + 1e7) - 1e7,
        lambda x: CUBE(x) * 1e-100,
        lambda x: np.sin(1e4 * CUBE(x)),
        lambda x: tg.stack([CUBE(x), 1e15 + 0 * x]),
        lambda x: CUBE(x).astype(np.float32),
        lambda x: (x - 1.3001).relu() + CUBE(x),
        lambda x: (x.tanh(), CUBE(x)),
    ],
)
def test_a_thousandth_off_in_hard_surroundings(function):
    assert failure(gradcheck, function, 1.3).op is CUBE


@pytest.mark.parametrize(
    ("inside", "factor"),
    [
        (lambda x: x > 8, 1.001),
        (lambda x: x < -5, np.nan),
        (lambda x: (x > 2.1) & (x < 2.4), 1.001),
        (lambda x: (abs(x) < 0.01) & (x != 0), 1.001),
        (lambda x: x == 0, np.nan),
        (lambda x: x == 1, 1.001),
    ],
)
def test_wrong_on_part_of_the_domain(inside, factor):
    op = sine(lambda x: np.cos(x) * np.where(inside(x), factor, 1))
    error = failure(check_gradients, lambda x: 2 * op(x), values())
    assert error.op is op and inside(error.inputs[0][error.index])


def test_wrong_only_under_broadcasting():
    def averaged(grad, out, a, b):
        return grad * a * b.size / out.size

    times = Op("times", np.multiply, lambda grad, out, a, b: grad * b, averaged)
    error = failure(check_gradients, times, broadcastable_values())
    assert (error.op, error.argument) == (times, 1)
    assert [x.size for x in error.inputs] == [2, 1]


@pytest.mark.parametrize(
    "derivative",
    [
        lambda grad, out, x: 0 * grad,  # what an upstream gradient of all ones would make of it
        lambda grad, out, x: grad * out * (1 - out),
        lambda grad, out, x: out * (abs(grad) - (abs(grad) * out).sum()),
        None,
    ],
)
def test_a_wrong_softmax(derivative):
    softmax = Op("my softmax", lambda x: np.exp(x) / np.exp(x).sum(), derivative)
    error = failure(gradcheck, softmax, [0.1, 0.5, -1.0])
    assert error.op is (softmax if derivative else None)


def test_a_failure_shrinks_and_repeats():
    first, second = (failure(check_gradients, CUBE, values()) for _ in range(2))
    assert first.inputs[0].size == 1 and abs(first.inputs[0].item()) == 1
    assert str(first) == str(second)


def test_at_a_kink_the_slopes_beside_it_are_checked():
    twice = Op("twice", abs, lambda grad, out, x: 2 * grad * np.sign(x))
    assert "beside" in str(failure(gradcheck, twice, 0.0))


def test_a_nan_at_one_point():
    product = Op("product", np.prod, lambda grad, out, x: grad * out / x)
    error = failure(gradcheck, product, [3.0, 0.0, 5.0])
    assert (error.op, error.index) == (product, (1,)) and np.isnan(error.actual)


def test_a_nan_from_overflow_between_right_ops():
    error = failure(gradcheck, lambda x: 1 / (1 + (-x).exp()), -800.0)
    assert error.op.name == "exp" and "overflows" in str(error)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.detach(),
        lambda x: x * x.item(),
        lambda x: Value(x.data) ** 2,
        lambda x: np.sin(x.numpy()),
        tg.no_grad()(lambda x: x * x),
    ],
)
def test_a_cut_graph_blames_no_op(function):
    error = failure(gradcheck, function, 2.0)
    assert error.op is None and "detach()" in str(error)


def test_wrong_only_at_the_second_order():
    op = sine(lambda x: np.cos(x.detach() if isinstance(x, Value) else x))
    gradcheck(op, 1.0)
    error = failure(gradcheck, lambda x: op(x) ** 2, 1.0, order=2)
    assert (error.op, error.order) == (op, 2)


def test_a_derivative_for_arrays_only_has_no_second_order():
    op = sine(lambda x: np.cos(np.asarray(x)))
    gradcheck(op, 1.0)
    with pytest.raises(TypeError, match="'sine' only works on arrays"):
        gradcheck(op, 1.0, order=2)


def test_a_derivative_that_crashes():
    op = Op("twice", lambda x: 2 * x, lambda grad, out, x: 2 * grad.T)
    error = failure(gradcheck, lambda x: op(x).tanh(), np.ones((2, 3)))
    assert error.op is op and "shape (3, 2)" in str(error)


def test_checking_nothing_is_a_failure():
    assert "discarded" in str(failure(check_gradients, np.log, values((), max_value=-1), max_examples=5))
    assert "Nothing could be checked" in str(failure(gradcheck, np.log, -1.0))
    assert "different results" in str(failure(gradcheck, lambda x: x * np.random.default_rng().random(), 1.0))


def test_the_functions_own_errors_pass_through():
    with pytest.raises(ValueError, match="Cannot multiply") as caught:
        check_gradients(lambda x: x @ x, values((2, 3)))
    assert "shape (2, 3)" in caught.value.__notes__[0]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: gradcheck(Value(1.0)), "function itself"),
        (lambda: gradcheck(np.sin, 1.0, order=0), "order"),
        (lambda: gradcheck(lambda x: None, 1.0), "must return"),
        (lambda: gradcheck(lambda: 1.0), "nothing to differentiate"),
        (lambda: gradcheck(np.sin, values()), "check_gradients"),
        (lambda: check_gradients(np.sin, Value(1.0)), "use gradcheck"),
        (lambda: check_gradients(np.sin), "strategies"),
    ],
)
def test_misuse(mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake()


SHALLOW = {
    "log": (np.log, lambda x: 1 / x),
    "sqrt": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "reciprocal": (lambda x: 1 / x, lambda x: -1 / x**2),
}


@pytest.mark.parametrize("name", SHALLOW)
@pytest.mark.parametrize("x", [1e5, 3e8, 1e12, 1e30])
@pytest.mark.parametrize("factor", [-1, 0, 1.01])
def test_a_shallow_slope_at_a_large_input(name, x, factor):
    function, slope = SHALLOW[name]
    op = Op(name, function, lambda grad, out, x: factor * grad * slope(x))
    assert failure(gradcheck, op, x).op is op


def test_a_shallow_slope_where_a_function_saturates():
    op = Op("negated", np.tanh, lambda grad, out, x: grad * (out * out - 1))
    assert failure(gradcheck, op, 12.0).op is op


@pytest.mark.parametrize(
    ("function", "slope", "point"),
    [
        (abs, lambda out, x: x / out, [2.0, 0.0]),
        (lambda x: np.maximum(x, 0), lambda out, x: out / x, 0.0),
        (lambda x: abs(x - 1) + x * x, lambda out, x: np.where(x == 1, np.inf, np.sign(x - 1) + 2 * x), 1.0),
        (np.linalg.norm, lambda out, x: x / out, [0.0, 0.0, 0.0]),
    ],
)
def test_a_gradient_that_is_not_finite_at_a_kink(function, slope, point):
    op = Op("kinked", function, lambda grad, out, x: grad * slope(out, x))
    error = failure(gradcheck, op, point)
    assert error.op is op and not np.isfinite(error.actual) and "kink" in str(error)


def test_code_that_exits():
    op = Op("quits", np.sin, lambda grad, out, x: sys.exit())
    assert failure(gradcheck, op, 1.0).op is op
    assert "sys.exit(3)" in str(failure(check_gradients, lambda x: sys.exit(3), values()))


def test_a_mistake_beside_a_padding_row():
    layer = tg.nn.Embedding(3, 2, padding_idx=0)
    assert failure(gradcheck, lambda: CUBE(layer(np.array([0, 2])))).index[0] == 2
    assert "detach()" in str(failure(gradcheck, lambda: layer(np.array([0, 2])) * layer.weight[1].detach()))


@pytest.mark.parametrize(
    ("op", "x"),
    [
        (sine(lambda x: -np.cos(x)), 3e8),
        (sine(np.zeros_like), 3e8),
        (Op("pole", np.reciprocal, lambda grad, out, x: grad * out**2), 1e-6),
    ],
)
def test_long_steps_that_span_waves_or_a_pole(op, x):
    assert failure(gradcheck, op, x).op is op
