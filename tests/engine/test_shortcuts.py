"""Each shortcut gives what the plain NumPy call gives."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tinygrad_edu import Value
from tinygrad_edu.engine.ops.shortcuts import MANY, column_sums, laid_out_like, zeroed

each_float = pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.longdouble])
ODD_NUMBERS = [np.nan, np.inf, -np.inf, -0.0, -1.5, 2]


@each_float
@pytest.mark.parametrize("shape", [(), (0, 3), (7, 5), (MANY, 3)])
def test_zeroed_is_where(dtype, shape):
    rng = np.random.default_rng(0)
    for _ in range(10):
        x, dropped = rng.choice(ODD_NUMBERS, shape).astype(dtype)[()].T, rng.random(shape).T < 0.5
        before, found, expected = x.copy(), zeroed(x, dropped), np.where(dropped, 0, x)
        assert_array_equal(found, expected, strict=True)
        assert_array_equal(np.signbit(found), np.signbit(expected))
        assert_array_equal(x, before)


@pytest.mark.parametrize("size", [2, 2 * MANY])
def test_an_idle_relu_stops_a_gradient_that_is_not_finite(size):
    x = Value(np.resize([-1.0, 1.0], size))
    x.relu().backward(np.full(size, np.inf))
    assert_array_equal(x.grad, np.resize([0, np.inf], size))


@each_float
@pytest.mark.parametrize("rows", [0, 1, 300])
def test_column_sums(dtype, rows):
    x = np.random.default_rng(0).integers(-3, 4, (rows, 3)).astype(dtype)
    assert_array_equal(column_sums(x), x.sum(0), strict=True)


def test_a_new_layout_keeps_the_numbers():
    x = np.random.default_rng(0).random((MANY, 3))
    moved = laid_out_like(x, np.asfortranarray(x))
    assert moved.flags.f_contiguous
    assert_allclose(moved, x, rtol=0)
