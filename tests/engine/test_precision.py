"""Long sums keep their digits, and lengths are right at both ends of the floats and honest at zero."""

from itertools import combinations, permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_edu as tg
from tinygrad_edu import Value, nn
from tinygrad_edu.nn import functional as F

TENTH = np.float32(0.1)


@pytest.mark.parametrize("order", list(permutations(range(3))), ids=str)
@pytest.mark.parametrize("shape", [(40_000, 3, 2), (2, 40_000, 3), (300, 2, 300)], ids=str)
def test_float32_sums_along_every_axis_and_layout(shape, order):
    x = Value(np.full(shape, TENTH)).transpose(order)
    for view in (x, x[::-1, :, ::2]):
        for axes in [axes for count in (1, 2, 3) for axes in combinations(range(3), count)]:
            mean = view.mean(axes).numpy()
            assert mean.dtype == np.float32
            assert_allclose(mean, TENTH, 3e-6)


def test_column_statistics_of_a_million_rows():
    tenths = Value(np.full((1_000_000, 2), TENTH))
    assert_allclose(tenths.mean(0).numpy(), 0.1, 1e-6)
    assert_allclose(tenths.cumsum(0).numpy()[-1], 100_000, 1e-6)
    assert_allclose(tenths.softmax(0).numpy()[0], 1e-6, 1e-6)
    swinging = Value(np.tile(np.float32([[0.3, 0.3], [-0.3, -0.3]]), (500_000, 1)))
    assert_allclose(swinging.var(0).numpy(), 0.09, 1e-6)
    assert_allclose(swinging.std(0).numpy(), 0.3, 1e-6)
    assert_array_equal(Value(np.ones((5000, 2), np.float16)).sum(0).numpy(), 5000)


def test_batch_norm_of_many_rows_far_from_zero():
    years = np.random.default_rng(0).normal(2020, 1, (100_000, 2)).astype(np.float32)
    exact = years.astype(float)
    assert_allclose(nn.BatchNorm1d(2)(years).numpy(), (exact - exact.mean(0)) / exact.std(0), atol=2e-4)


@pytest.mark.parametrize("rows", [511, 512, 777, 300_001])
@pytest.mark.parametrize(
    "spread",
    [
        lambda x, b: F.linear(x, np.eye(2, dtype=np.float32), b),
        lambda x, b: x + b,
        lambda x, b: b[np.tile([0, 1], (len(x), 1))],
    ],
    ids=["linear", "broadcast", "index"],
)
def test_the_gradient_of_a_bias(spread, rows):
    bias = Value(np.zeros(2, np.float32))
    (spread(np.zeros((rows, 2), np.float32), bias) * np.float32([0.1, 0.7])).sum().backward()
    assert_allclose(bias.grad, [0.1 * rows, 0.7 * rows], 5e-6)


LENGTHS = {
    "norm": np.linalg.norm,
    "3-norm": lambda x: np.linalg.norm(x, 3),
    "Frobenius": lambda x: np.linalg.norm(x[None], "fro"),
    "std": np.std,
    "hypot": lambda x: np.hypot(x[0], x[1]),
}
SIZES = [
    (np.float32, 1e20),
    (np.float32, 1e-30),
    (np.float64, 1e200),
    (np.float64, 1e-200),
    (np.float16, 200),
]


@pytest.mark.parametrize("length", [*LENGTHS.values(), lambda x: np.linalg.norm(x, -2)])
@pytest.mark.parametrize(("dtype", "size"), SIZES)
def test_a_length_has_the_same_slope_at_every_size(length, dtype, size):
    x, slack = np.array([3.0, 4.0]), 8 * np.finfo(dtype).eps
    both = tg.value_and_grad(length)
    compiled = tg.jit(both, strict=True)
    for run in (both, compiled, compiled, compiled):
        value, slope = run((x * size).astype(dtype))
        assert value.dtype == slope.dtype == dtype
        assert_allclose(value, length(x) * size, slack)
        assert_allclose(slope, both(x)[1], slack)


@pytest.mark.parametrize("length", [np.linalg.norm, LENGTHS["hypot"]])
def test_a_length_too_large_for_its_dtype_has_no_slope_of_zero(length):
    assert np.isnan(tg.grad(length)(np.float32([3e38, 3e38]))).all()


@pytest.mark.parametrize("length", LENGTHS.values(), ids=LENGTHS)
def test_the_curvature_at_the_tip_is_not_a_quiet_zero(length):
    origin, slope = np.zeros(2), tg.grad(lambda x: length(x) ** 2)
    assert_array_equal(slope(origin), 0)
    assert np.isnan(np.diagonal(tg.hessian(lambda x: length(x) ** 2)(origin))).all()
    assert np.isnan(tg.jvp(slope, [origin], [np.array([1.0, 0.0])])[1][0])
    assert np.isnan(tg.grad(lambda x: np.sqrt(length(x)))(origin)).all()


def test_a_tip_that_nothing_moves_along_spoils_no_curvature():
    points = np.array([[0.0, 1.0], [2.0, 0.5]])
    gaps = points[:, None] - points[None]

    def kernel(width):
        return np.exp(-np.linalg.norm(gaps * width, axis=-1)).sum()

    distance = np.hypot(2, 0.5)
    assert_allclose(tg.hessian(kernel)(1.0), 2 * distance**2 * np.exp(-distance))


def test_the_curvature_that_abs_hides_is_not_a_quiet_zero():
    assert np.isnan(tg.hessian(lambda x: abs(x) ** 2)(0.0))
    assert tg.hessian(abs)(0.0) == tg.hessian(lambda x: np.exp(abs(x)))(0.0) == 0  # real kinks
    assert_allclose(tg.hessian(lambda x: (abs(x) ** 2).sum())(np.array([0.0, -3.0]))[1], [0, 2])
    slope, curvature = tg.grad(LENGTHS["3-norm"]), tg.hessian(lambda x: np.linalg.norm(x, 1.5))
    assert np.isnan(curvature(np.array([0.0, 1.0]))[0, 0])
    assert_array_equal(tg.jacobian(slope)(np.array([0.0, 1.0])), 0)
