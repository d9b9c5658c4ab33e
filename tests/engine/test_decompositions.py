"""Decompositions where values repeat or vanish: a gradient is right or it is NaN."""

import numpy as np
import pytest
from numpy.linalg import eigh, eigvalsh, lstsq, pinv, qr, svd, svdvals
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tests.engine.test_scipy import assert_compiles, normal
from tinygrad_edu import Value

TURN, M = qr(normal(4, 4)).Q, normal(4, 4)
REPEATED = {
    "diagonal": np.diag([1.0, 1, 1, 3]),
    "turned": TURN * [1, 1, 1, 3] @ TURN.T,
    "two pairs": TURN * [0.5, 0.5, 3, 3] @ TURN.T,
}
each_matrix = pytest.mark.parametrize("a", REPEATED.values(), ids=REPEATED)


def differences(loss, a, step=1e-6):
    units = np.eye(a.size).reshape(-1, *a.shape)
    return np.reshape([loss(a + step * e) - loss(a - step * e) for e in units], a.shape) / (2 * step)


def top(a):
    """The projector onto the eigenvectors above 2."""
    w, v = eigh(a)
    return np.where(w > 2, v, 0) @ v.T


SMOOTH = {
    "squares": lambda a: (eigvalsh(a) ** 2).sum(),
    "log det": lambda a: np.log(eigh(a, "U").eigenvalues).sum(),
    "projector": lambda a: (top(a) * M).sum(),
    "both": lambda a: (top(a) * M).sum() * np.exp(eigvalsh(a)).sum(),
    "nuclear": lambda a: svdvals(a).sum(),
    "at its minimum": lambda a: ((svdvals(a) - 1) ** 2 * (svdvals(a) - 3) ** 2).sum(),
    "polar factor": lambda a: (np.matmul(*svd(a)[::2]) * M).sum(),
    "pinv": lambda a: (pinv(a) * M).sum(),
    "truncated pinv": lambda a: (pinv(a, 0.5) * M).sum(),
    "lstsq": lambda a: lstsq(a, M)[0].sum(),
}


@each_matrix
@pytest.mark.parametrize("loss", SMOOTH.values(), ids=SMOOTH)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_gradient_that_exists_is_right(loss, a, dtype):
    expected, slack = differences(loss, a), 1e-7 if dtype == np.float64 else 1e-4
    assert_allclose(tg.grad(loss)(a.astype(dtype)), expected, atol=slack * (1 + abs(expected).max()))


@each_matrix
@pytest.mark.parametrize(
    "loss",
    [
        lambda a: eigvalsh(a)[0],
        lambda a: eigh(a)[1][0, 0],
        lambda a: svdvals(a)[-1],
        lambda a: svd(a).U[0, -1],
    ],
)
def test_a_gradient_that_does_not_exist_is_nan(loss, a):
    assert np.isnan(tg.grad(loss)(a)).any()
    assert np.isnan(tg.jvp(loss, [a], [M])[1])


@pytest.mark.parametrize("a", [np.eye(4), *REPEATED.values()])
@pytest.mark.parametrize("weights", [M, np.ones((4, 4)), np.eye(4), np.eye(4, k=1)])
def test_a_function_of_a_matrix_is_never_given_a_wrong_slope(a, weights):
    def loss(a):
        w, v = eigh(a)
        return (v * np.log(w) @ v.T * weights).sum()

    slope = tg.grad(loss)(a)
    assert np.isnan(slope).any() or np.allclose(slope, differences(loss, a), atol=1e-7)


@each_matrix
def test_the_factors_still_give_the_matrix(a):
    (w, v), (u, s, vt) = eigh(Value(a)), svd(Value(a))
    for product, expected in ((v * w @ v.T, a), (u * s @ vt, a), (v.T @ v, np.eye(4)), (u.T @ u, np.eye(4))):
        assert_allclose(product.numpy(), expected, atol=1e-14)


def test_a_matrix_of_low_rank():
    a = np.zeros((5, 3))
    a[:, 0] = range(5)

    def leading(a):
        u, s, vt = svd(a)
        return (s[0] * np.outer(u[:, 0], vt[0]) * normal(5, 3)).sum()

    assert_allclose(tg.grad(leading)(a), differences(leading, a), atol=1e-7)
    assert np.isnan(tg.grad(lambda a: svdvals(a).sum())(a)).any()
    assert np.isnan(tg.grad(lambda a: qr(a).Q.sum())(a)).any()
    assert_allclose(tg.grad(lambda a: (svdvals(a) ** 2).sum())(a), 2 * a, atol=1e-14)


@pytest.mark.parametrize("full", [lambda a: svd(a).U, lambda a: qr(a, "complete").Q, lambda a: svd(a.T).Vh.T])
def test_the_further_columns_of_a_full_factor(full):
    def projected(a):
        further = full(a)[:, 2:]
        return (further @ further.T * M).sum()

    a = normal(4, 2)
    assert_allclose(tg.grad(projected)(a), differences(projected, a), atol=1e-7)
    assert np.isnan(tg.grad(lambda a: full(a)[0, 3])(a)).any()


@pytest.mark.parametrize("shape", [(4, 4), (5, 3), (3, 5)])
@pytest.mark.parametrize(
    "factors",
    [
        lambda a: eigh(a @ a.T + np.outer(a[:, 0], a[:, 0])),
        svd,
        qr,
        lambda a: [pinv(a, 0.4)],
        lambda a: lstsq(a, a[:, 0] ** 2),
    ],
)
def test_compiled(factors, shape):
    def loss(a):
        return sum(((x[..., :3] if x.ndim else x) ** 4).sum() for x in factors(a))

    assert_compiles(tg.value_and_grad(loss), normal(*shape), rtol=1e-8)


def test_compiled_least_squares_notice_a_change_of_rank():
    solve, full, low = tg.jit(lambda a: lstsq(a, np.arange(4.0)), strict=True), normal(4, 2), np.ones((4, 2))
    for a in (full, full, full, low, low, low, full):
        for found, expected in zip(solve(a), lstsq(a, np.arange(4.0))):
            assert_allclose(found, expected, atol=1e-14, strict=True)


def test_compiled_at_repeated_values():
    assert_compiles(tg.value_and_grad(SMOOTH["both"]), REPEATED["turned"])
