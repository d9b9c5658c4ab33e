"""`scan` without `jit`: the loop that its docstring shows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_equal

import tinygrad_edu as tg
from tinygrad_edu import Value
from tinygrad_edu.testing import gradcheck

rng = np.random.default_rng(0)


def running_total(total, x):
    return total + x, total + x


def test_arrays_in_and_arrays_out():
    total, totals = tg.scan(running_total, 0, np.arange(1, 5))
    assert type(total) is np.int64
    assert type(totals) is np.ndarray
    assert_equal((total, totals), (10, [1, 3, 6, 10]))
    totals[0] = 0  # it is the caller's to write


def test_in_reverse_each_y_lies_where_its_x_does():
    assert_equal(tg.scan(running_total, 0, np.arange(1, 5), reverse=True), (10, [10, 9, 7, 4]))


def test_length_without_xs_and_no_ys():
    assert tg.scan(lambda pair, x: ((pair[1], pair[0] + pair[1]), x), (0, 1), length=10) == ((55, 89), None)


def test_nesting_is_kept_and_dicts_are_matched_by_key():
    def step(carry, x):
        return {"b": carry["b"] * x[1], "none": None, "a": carry["a"] + x[0]}, [carry["a"], None, (x[1],)]

    carry, ys = tg.scan(step, {"a": 0, "b": 1, "none": None}, (np.arange(3), np.array([2, 3, 4])))
    assert_equal(carry, {"a": 3, "b": 24, "none": None})
    assert_equal(ys, [[0, 0, 1], None, ([2, 3, 4],)])


def test_no_turns():
    carry, ys = tg.scan(lambda h, x: (h + x, np.outer(h, x)), np.ones(2), np.zeros((0, 2)))
    assert_equal(carry, [1, 1])
    assert ys.shape == (0, 2, 2)


def test_a_float32_model_stays_float32():
    w = Value(np.float32([0.5, 2]))
    carry, ys = tg.scan(lambda h, x: ((h * w).tanh() + x, h), np.zeros(2), np.ones((3, 2)))
    assert carry.dtype == ys.dtype == np.float32


def test_gradients_reach_the_carry_the_rows_and_parameters():
    def loss(w, h, xs):
        h, ys = tg.scan(lambda h, x: (np.tanh(w @ h + x), h * x), h, xs, reverse=True)
        return h.sum() + (ys**2).sum()

    gradcheck(loss, rng.normal(size=(2, 2)), rng.normal(size=2), rng.normal(size=(9, 2)), order=2)


def test_backward_and_vmap():
    w = Value(0.5)
    powers = tg.vmap(lambda x: tg.scan(lambda h, _: (h * w, None), x, length=3)[0])(np.array([1.0, 2.0]))
    powers.sum().backward()
    assert_allclose(w.grad, 3 * 3 * 0.5**2)


@pytest.mark.parametrize(
    "arguments, options, error, words",
    [
        ((running_total, 0), {}, ValueError, "xs to go along, or length"),
        ((running_total, 0, [1, 2, 3]), {}, ValueError, "A list counts as nesting"),
        ((running_total, 0, (np.ones(2), np.ones(3))), {}, ValueError, r"first axes of \[2, 3\]"),
        ((running_total, 0, np.ones(2)), {"length": 3}, ValueError, "length is 3"),
        ((running_total, 0), {"length": -1}, ValueError, "zero or more"),
        (
            (running_total, 0, np.ones((2, 3))),
            {},
            ValueError,
            r"carry was of shape \(\) and has become of sh",
        ),
        ((running_total, "a", np.ones(2)), {}, TypeError, "init may only hold"),
        ((lambda h, x: h + x, 0, np.ones(2)), {}, TypeError, r"return \(carry, None\)"),
        ((lambda h, x: ((h, x), None), 0, np.ones(2)), {}, ValueError, "become a sequence of 2"),
        ((lambda h, x: (x, None), None, np.ones(2)), {}, ValueError, "carry was None"),
        ((lambda h, x: (h, np.ones(int(x))), 0, np.arange(2)), {}, ValueError, "y was of shape"),
        ((np.ones(2), 0, np.ones(2)), {}, TypeError, "needs a function"),
    ],
)
def test_mistakes_are_named(arguments, options, error, words):
    with pytest.raises(error, match=words):
        tg.scan(*arguments, **options)


def test_it_is_drawn_as_one_turn_however_long():
    def boxes(length):
        w = Value(np.eye(2), label="w")
        h, _ = tg.scan(lambda h, x: ((w @ h + x).tanh(), None), np.ones(2), np.ones((length, 2)))
        return tg.draw(h.sum()).source.count("tanh")

    assert boxes(4) == boxes(400) > 0
