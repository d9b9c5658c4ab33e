"""SciPy's special functions, sparse products and triangular solve, on Values."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, special

import tinygrad_edu as tg
from tinygrad_edu import Value
from tinygrad_edu.engine.numpy_api.scipy_functions import SPECIAL
from tinygrad_edu.testing import gradcheck

SIZES = np.concatenate([np.geomspace(1e-30, 1e30, 41), np.arange(0.13, 27, 0.37), [0, 0.5, 1, 2, 10, np.inf]])
POINTS = np.concatenate([SIZES, -SIZES[SIZES > 0], [np.nan]])
NEAR_ROOTS = ("gammaln", "digamma", "betaln")  # there they are exact beside 1, not beside the result


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def assert_compiles(function, *arrays, rtol=1e-11):
    compiled = tg.jit(function, strict=True)
    for scale in (1, 0.9, 0.8, 0.7):
        scaled = [scale * x for x in arrays]
        for found, expected in zip(compiled(*scaled), function(*scaled), strict=True):
            assert_allclose(found, expected, rtol, rtol, strict=True)
    return compiled


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("name", SPECIAL)
def test_values_from_the_tiny_to_the_huge(name, dtype):
    ufunc, x, eps = getattr(special, name), POINTS.astype(dtype), np.finfo(dtype).eps
    x = x[(x > 0) & (x < 1e6)] if name == "betaln" else x
    arrays = [x] if ufunc.nin == 1 else [x[:, None], x[None]]
    expected = ufunc(*[x.astype(float) for x in arrays])
    found = ufunc(*map(Value, arrays)).numpy()
    rounding = 2000 * eps if "erfc" in name or "ndtr" in name else 50 * eps  # x² is rounded inside an exp
    slack = 1e-9 if name == "betaln" else 1e-14 if name in NEAR_ROOTS else np.finfo(dtype).tiny
    assert found.dtype == dtype
    with np.errstate(over="ignore"):
        assert_allclose(found, expected.astype(dtype), rounding, slack)


def test_betaln_of_a_huge_and_a_small_number():
    huge = np.geomspace(1e3, 1e18, 6)
    assert_allclose(special.betaln(Value(huge), 2).numpy(), -np.log(huge) - np.log1p(huge), 1e-14)


@pytest.mark.parametrize("name", SPECIAL)
def test_two_orders_eagerly_and_compiled(name):
    ufunc = getattr(special, name)
    x = np.array([0.02, 0.3, 0.6, 0.95])
    arrays = (
        [x] if name in ("logit", "log1p") else [13 * x - 4.1] if ufunc.nin == 1 else [20 * x, 7 * x[::-1]]
    )
    gradcheck(ufunc, *arrays, order=2)
    slope = tg.elementwise_grad(ufunc)
    compiled = assert_compiles(lambda *xs: (ufunc(*xs), slope(*xs), tg.elementwise_grad(slope)(*xs)), *arrays)
    assert "NumPy" not in compiled.show("plan")


@pytest.mark.parametrize("order", [1, 2, 3])
def test_higher_derivatives_of_digamma(order):
    slope, x = special.digamma, np.geomspace(1e-3, 1e6, 30)
    for _ in range(order):
        slope = tg.elementwise_grad(slope)
    assert_allclose(slope(x), special.polygamma(order, x), 1e-13)


def test_hard_points():
    assert tg.grad(special.log_ndtr)(-1e9) == pytest.approx(1e9, 1e-12)
    assert tg.grad(special.xlogy, 1)(0.0, 0.0) == 0
    counts = Value([1, 200], dtype=np.uint8, requires_grad=False)
    assert_allclose(special.gammaln(counts), special.gammaln(counts.numpy()), 1e-6, strict=True)


DENSE = np.where(normal(4, 5) > 0.3, normal(5, 4).T, 0)


@pytest.mark.parametrize(
    "kind",
    [
        sparse.csr_array,
        sparse.csc_matrix,
        sparse.coo_array,
        sparse.lil_matrix,
        sparse.dia_array,
        sparse.dok_array,
    ],
)
@pytest.mark.parametrize("shape", [(5,), (5, 1), (5, 3), (2, 5, 3)])
def test_a_sparse_product_on_either_side(kind, shape):
    matrix, x = kind(DENSE), normal(*shape)
    flipped = x.mT if x.ndim > 1 else x
    assert_allclose((matrix @ Value(x)).numpy(), DENSE @ x, strict=True)
    assert_allclose((Value(flipped) @ matrix.T).numpy(), flipped @ DENSE.T, strict=True)
    gradcheck(lambda x: (matrix @ x).tanh(), x, order=2)
    assert (matrix @ Value(np.float32(x))).dtype == np.float32


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize(
    "product",
    [lambda a, x: a @ x, lambda a, x: x.T @ a.T, lambda a, x: a.T @ (a @ x), lambda a, x: x[:4].T @ a],
)
def test_a_sparse_product_compiles_and_follows_its_matrix(kind, product):
    first, second, x = kind(DENSE), kind(2 * DENSE), normal(5, 2)
    slope = tg.grad(lambda x: (product(first, x) * np.sin(product(second, x))).sum())

    def both(x):
        return product(first, x), slope(x)

    compiled = assert_compiles(both, x)
    first.data[0] = 7
    second.data = second.data + 1
    for _ in range(3):
        for found, expected in zip(compiled(x), both(x)):
            assert_allclose(found, expected, strict=True)
        second.data[1] += 1


def test_a_later_change_to_the_sparse_matrix_leaves_the_gradient_alone():
    matrix, x = sparse.csr_array(DENSE), Value(np.ones(5))
    y = matrix @ x
    matrix.data[:] = 9
    y.sum().backward()
    assert_allclose(x.grad, DENSE.sum(0))


def test_other_uses_of_a_sparse_matrix_drop_no_gradient():
    with pytest.raises(ValueError, match=r"\(4, 5\) @ \(4,\)"):
        sparse.csr_array(DENSE) @ Value(np.ones(4))
    with pytest.raises(TypeError, match="drop this Value's gradient"):
        sparse.csr_matrix(DENSE) * Value(np.ones(5))


@pytest.mark.parametrize("n", [1, 4, 75])
@pytest.mark.parametrize("how", [{}, {"lower": True}, {"trans": "T"}, {"lower": True, "unit_diagonal": True}])
def test_a_triangular_solve(n, how):
    a = normal(n, n) / n + 2 * np.eye(n)
    for b in (normal(n), normal(n, 3)):
        assert_allclose(tg.solve_triangular(Value(a), b, **how).numpy(), linalg.solve_triangular(a, b, **how))
    if n == 4:
        gradcheck(lambda a, b: tg.solve_triangular(a, b, **how), a, b, order=2)
        assert_compiles(tg.grad(lambda a, b: tg.solve_triangular(a, b, **how).sum(), (0, 1)), a, b)
