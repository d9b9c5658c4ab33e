"""What `where` and indexing discard adds zero, whatever it holds and whichever ops it has been through."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import tinygrad_edu as tg
from tinygrad_edu.nn import functional as F

POISONS = [np.nan, np.inf, -np.inf]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def derivatives(loss):
    """The loss, its gradient by every argument, forward mode, and second order both ways."""

    def all_of_them(*inputs):
        every = tuple(range(len(inputs)))
        slopes, directions = tg.grad(loss, every), [np.cos(range(x.size)).reshape(x.shape) for x in inputs]

        def slope(*inputs):
            return sum((g * d).sum() for g, d in zip(slopes(*inputs), directions))

        second = *tg.grad(slope, every)(*inputs), *tg.jvp(slopes, inputs, directions)[1]
        return loss(*inputs), *slopes(*inputs), tg.jvp(loss, inputs, directions)[1], *second

    return all_of_them


def assert_harmless(loss, clean, which, where, poison, compiled=False):
    """With `poison` in some elements of the arguments `which`, nothing about `loss` changes."""
    dirty = [x.copy() for x in clean]
    for i in which:
        dirty[i][where] = poison
    run = derivatives(lambda *xs: loss(*[x if isinstance(x, tg.Value) else tg.Value(x).detach() for x in xs]))
    expected, runs = run(*clean), [(run, [dirty])]
    if compiled:  # recorded on each, and replayed on both
        runs = [(tg.jit(run, strict=True), order) for order in ([clean] * 2 + [dirty], [dirty] * 3 + [clean])]
    for function, calls in runs:
        for inputs in calls:
            for found, wanted in zip(function(*inputs), expected, strict=True):
                assert_allclose(np.asarray(found), np.asarray(wanted), 1e-9, 1e-11, equal_nan=False)


KEEP = np.array([True, True, False, True])
NEIGHBOURS = sparse.csr_array([[1, -1, 0, 0], [-1, 1, 0, 0], [0, 0, 2, 1], [0, 0, 0, 3]])
ROW_WISE = {
    "matmul": lambda x, w: np.tanh(x @ w),
    "linear": lambda x, w: F.linear(F.linear(x, w, w[0]).tanh(), w, w[1]),
    "vector": lambda x, w: np.sin(x @ w[0]),
    "einsum": lambda x, w: np.einsum("ni,ij,nj->n", x, w, x),
    "transposed": lambda x, w: (w @ x.T).T.sigmoid(),
    "softmax": lambda x, w: (x @ w).softmax() * (x * w[0]).log_softmax() + (x @ w).logsumexp(1)[:, None],
    "layer norm": lambda x, w: F.layer_norm(x @ w, 3, w[0], w[1]),
    "reductions": lambda x, w: (
        (y := x * w[0]).max(1) * y.sum(1) * y.cumsum(1).min(1) * np.linalg.norm(y, axis=1)
    ),
    "matrices": lambda x, w: (
        np.linalg.det(a := x[:, None] * w + 9 * np.eye(3)) * np.linalg.solve(a, w)[:, 0, 0]
    ),
    "convolution": lambda x, w: F.avg_pool2d(F.conv2d(x[:, None, None], w[:, None, None, :2]).tanh(), (1, 2)),
    "sparse": lambda x, w: NEIGHBOURS @ (x @ w).tanh(),
    "log loss": lambda x, w: F.binary_cross_entropy((x @ w).sigmoid(), np.ones((4, 3)), reduction="none"),
}
MASKS = {
    "where": lambda y: np.where(KEEP, y.T, 0),
    "index": lambda y: y[[0, 1, 3]],
    "slice": lambda y: y[:2],
}


@pytest.mark.parametrize("poison", POISONS)
@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("model", ROW_WISE)
def test_a_masked_row_of_a_batch(model, mask, poison):
    def loss(x, w):
        return (MASKS[mask](ROW_WISE[model](x, w)) ** 2).sum()

    assert_harmless(loss, [normal(4, 3), normal(3, 3)], [0], (2, 1), poison)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_row_whose_label_is_ignored(compiled):
    def loss(x, w):
        return F.cross_entropy(ROW_WISE["linear"](x, w), [0, 2, -100, 1])

    assert_harmless(loss, [normal(4, 3), normal(3, 3)], [0], 2, np.nan, compiled)


@pytest.mark.parametrize("poison", POISONS)
@pytest.mark.parametrize("product", [np.matmul, F.linear, lambda x, w: x @ w + x * np.diagonal(w)])
def test_a_leak_into_one_line_of_a_wide_weight_is_noticed(product, poison):
    x = normal(4, 50)
    slope = tg.grad(lambda w, x: product(x, w).tanh()[:2].sum())
    expected = slope(normal(50, 50) / 9, x)
    x[3, 17] = poison
    assert_allclose(slope(normal(50, 50) / 9, x), expected, equal_nan=False)


ATTENTION = {
    "by hand": lambda q, k, v: (
        np.where(KEEP, q @ k.mT / 2, -np.inf).softmax() @ np.where(KEEP[:, None], v, 0)
    ),
    "boolean": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, KEEP),
    "float": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, np.where(KEEP, 0.5, -np.inf)),
    "causal": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True)[:, :2],
    "blind": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, KEEP & KEEP[::-1, None], is_causal=True),
}


@pytest.mark.parametrize("poison", POISONS)
@pytest.mark.parametrize("which", [[1], [2], [1, 2]], ids=["key", "value", "both"])
@pytest.mark.parametrize("attention", ATTENTION)
def test_a_masked_key_or_value(attention, which, poison):
    inputs = [*normal(3, 2, 4, 3)]
    assert_harmless(lambda *xs: (ATTENTION[attention](*xs) ** 2).sum(), inputs, which, (1, 2, 0), poison)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_padded_token_of_self_attention(compiled):
    def loss(x, w):
        return (ATTENTION["boolean"](x @ w, F.linear(x, w), x @ w @ w)[[0, 1, 3]] ** 2).sum()

    assert_harmless(loss, [normal(4, 3), normal(3, 3)], [0], 2, np.nan, compiled)


def test_a_nan_that_is_used_shows_and_only_where_it_is_used():
    q, k, v = (tg.Value(x) for x in normal(3, 4, 3))
    k.data[2, 0] = np.nan
    out = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    out.sum().backward()
    assert (
        np.isnan(out.data).all(1).tolist() == np.isnan(q.grad).any(1).tolist() == [False, False, True, True]
    )

    values = v.numpy()
    values[2, 1] = np.inf
    out = F.scaled_dot_product_attention(q, q, values, is_causal=True)
    assert np.argwhere(~np.isfinite(out.data)).tolist() == [[2, 1], [3, 1]]

    x = np.array([[1.0, np.inf, np.nan], [np.nan, 2.0, 3.0]])
    assert_allclose(tg.grad(lambda w: (x @ w)[0])(np.ones(3)), x[0])
    assert np.isnan(tg.grad(lambda w: ((x @ w) * [1, 0]).sum())(np.ones(3))[0])  # times zero is not discarded


def test_an_infinite_slope_behind_a_sum_or_a_product():
    x = np.array([[0.0, 0.0], [9.0, 16.0]])
    assert_allclose(tg.grad(lambda x: (np.sqrt(x) @ np.ones(2))[1])(x), [[0, 0], [1 / 6, 1 / 8]])
    curvature = tg.hessian(lambda x: np.linalg.norm(x, axis=1)[1] ** 2)(x)
    assert_allclose(curvature.reshape(4, 4), np.diag([0, 0, 2, 2]), atol=1e-15)
    curvature = tg.hessian(lambda x: ((x**1.5) @ np.ones(2))[1])(x)
    assert_allclose(curvature.reshape(4, 4), np.diag([0, 0, 1 / 4, 3 / 16]))


def test_a_jacobian_keeps_rows_apart():
    x = np.array([[1.0, 2.0], [np.nan, 4.0]])
    assert_allclose(tg.jacobian(lambda w: x @ w)(np.ones(2)), x)


def test_the_output_of_your_own_op_may_be_discarded_whole():
    root = tg.Op("root", np.sqrt, lambda grad, out, x: grad / (2 * out))
    assert tg.grad(lambda x: np.where(x > 0, root(x), 3 * x))(0.0) == 3
    assert math.isclose(tg.grad(lambda x: np.where(x > 0, root(x), 3 * x))(4.0), 0.25)
