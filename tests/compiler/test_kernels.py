"""Each kind of kernel, at sizes that meet its tails, tiles, stretches and threads."""

import itertools
import operator

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.native import agree, normal
from tinygrad_edu import Value
from tinygrad_edu.engine.ops import shapes

SIZES = [1, 2, 3, 5, 7, 8, 9, 16, 17, 31, 50, 64, 130, 256]


def products(a, b, at, bt):
    """Every layout of the operands, with a result that must be in C order and one that is free."""
    return a @ b, (at.mT @ b) * 2, (a @ bt.mT) * 2, at.mT @ bt.mT, a[..., ::-1] @ b[..., ::-1, :]


def check_products(m, k, n, dtype=np.float32):
    agree(products, *(normal(*shape, dtype=dtype) for shape in ((m, k), (k, n), (k, m), (n, k))))


@pytest.mark.parametrize("seed", range(16))
def test_matrix_products_of_random_sizes(seed):
    check_products(*np.random.default_rng(seed).choice(SIZES, 3).tolist(), (np.float32, np.float64)[seed % 2])


@pytest.mark.parametrize(
    "sizes",
    [
        (1, 20011, 9),
        (7, 5003, 61),
        (21, 6002, 3),
        (5, 45, 9001),
        (7, 300, 4099),
        (515, 1030, 259),
        (256, 256, 512),
    ],
)
def test_large_matrix_products(sizes):
    check_products(*sizes)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ((5,), (5,)),
        ((5,), (3, 5, 9)),
        ((3, 9, 5), (5,)),
        ((4, 1, 9, 17), (3, 17, 10)),
        ((9, 17), (6, 17, 33)),
    ],
)
def test_batched_and_vector_products(a, b):
    agree(operator.matmul, normal(*a), normal(*b, dtype=np.float64), tolerance=1e-6)


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 1, 7), (9, 17, 2), (40, 33, 65)])
def test_reductions_over_every_set_of_axes(shape):
    sets = [axes for n in range(4) for axes in itertools.combinations(range(3), n)]
    agree(lambda x: [((x * x).sum(axes), x.T.max(axes, keepdims=True)) for axes in sets], normal(*shape))
    agree(lambda x: [x.argmin(axis) for axis in (None, 0, -1)] + [(x > 0).sum(1)], normal(*shape))


def test_a_long_float32_sum_keeps_its_digits():
    total = tg.jit(lambda x: x.sum(), strict=True)(np.full(5_000_000, 0.1, np.float32))
    assert total == pytest.approx(500_000, rel=1e-6)


def test_nan_wins_every_extreme():
    x = np.array([[1, np.nan, 3], [np.inf, -np.inf, 0]], np.float32)
    agree(lambda x: (x.max(1), x.min(0), np.maximum(x, 0), np.minimum(0, x), x.argmax(1), np.sign(x)), x)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int16, np.int32, np.uint64, np.float32])
def test_casts_and_promotion(dtype):
    x = (np.arange(19) * 7 % 11).astype(dtype)
    kinds = (bool, np.int8, np.uint16, np.int64, np.float64)
    agree(lambda x: ([x.astype(kind) for kind in kinds], x / 255, x * x + x, x > 3, x.sum(), x.max()), x)


def test_integer_bits():
    x = np.arange(-9, 9, dtype=np.int32) * 1000
    agree(lambda x, n: (x >> n, ~x & 77 | x ^ 5, abs(x), -x), x, np.arange(18, dtype=np.int32) * 3)


def test_float16_goes_through_numpy():
    agree(lambda x: (x.T.reshape(-1) * 2, x[::2]), normal(5, 3, dtype=np.float16), native=False)


KEYS = [
    lambda i, j: i,
    lambda i, j: (slice(None), j),
    lambda i, j: (..., j),
    lambda i, j: (i, j),
    lambda i, j: (i, slice(1, None), j),
    lambda i, j: (1, ..., j),
    lambda i, j: (None, slice(None, None, -1), j, -2),
    lambda i, j: (slice(None), j, ..., j),
    lambda i, j: (i[0, 0], None, j[0]),
]


@pytest.mark.parametrize("key", KEYS)
def test_index_arrays_and_their_gradients(key):
    def picked(x, i, j):
        return x[key(i, j)], tg.grad(lambda x: (x[key(i, j)] ** 2).sum())(x)

    agree(picked, normal(4, 5, 11), np.array([[3], [-4], [3]]), np.array([0, 4, 4, 1], np.uint8))


def test_windows_and_overlap_add():
    how = {"size": (3, 2), "stride": (2, 1), "dilation": (1, 3)}
    gradient = tg.grad(lambda x: (shapes.windows(x.transpose(1, 0, 2), **how) ** 2).sum())
    agree(gradient, normal(37, 6, 130))


def test_joining():
    agree(
        lambda a, b: (np.concatenate([a.T, b, b[:0]]), np.stack([a, a * 2], -1)), normal(9, 4), normal(3, 9)
    )


@pytest.mark.parametrize("size", [(), (3,)])
def test_long_programs_are_interpreted(size):
    def chain(x, w):
        terms = [x]
        for i in range(900):
            terms.append(np.tanh(terms[-1] * w[i % 7] + terms[i // 2].sum()))
        return np.stack(terms[-5:]) @ np.ones(size or (5,))

    compiled = agree(chain, normal(*size, dtype=np.float64), normal(7, dtype=np.float64) / 9, tolerance=1e-9)
    assert "switch i64" in compiled.show("llvm")


def test_state_is_read_before_it_is_overwritten():
    from tinygrad_edu.engine import assign, read

    def run(decorate):
        a, b = Value(normal(20, 20)), Value(normal(20, 20, seed=1))

        @decorate
        def shuffle():
            old_a, old_b = read(a), read(b)
            assign(a, old_a.T + old_b)
            assign(b, old_a)
            return old_b * 2

        return [shuffle() for _ in range(4)] + [a.numpy(), b.numpy()]

    np.testing.assert_array_equal(run(tg.jit(strict=True)), run(lambda f: f))


@pytest.mark.parametrize("shape", [(8, 8), (37, 19), (3, 21, 130), (300, 270)])
def test_transposing_copies(shape):
    assert "transpose" in agree(lambda x: (x.mT.copy(), x.T.reshape(-1) * 2), normal(*shape)).show("plan")


def test_small_buffers_filled_piece_by_piece():
    for n in (1, 2, 4):
        agree(
            lambda a, b: np.concatenate([b * 2, np.tanh(a)])[::-1] + np.stack([a + 1, b]).ravel(),
            *normal(2, n),
        )


def test_a_huge_scalar_program_is_run_as_recorded():
    def chain(x):
        total = x[0]
        for i in range(7000):
            total = total * 0.5 + (x[i % 3] * 1.0) ** 2
        return total, x.T * np.ones(3), np.broadcast_to(total, (2, 3)) + x

    agree(chain, normal(3, dtype=np.float64))


@pytest.mark.parametrize("length", [300, 3000])
def test_a_long_chain_repeats_its_kernels(length):
    def chain(x):
        for i in range(length):
            x = np.tanh(x) + (i if length > 1000 else 1)
        return x

    code = agree(chain, normal(5)).show("llvm")
    assert code.count("\n") < 10_000
    assert "alwaysinline" not in code or "switch i64" in code


def test_a_large_operand_that_lies_across_a_loop_is_transposed_first():
    def mixed(a, b):
        return np.maximum(a.transpose(2, 0, 1), b), (a.transpose(2, 0, 1) * b).sum(1)

    assert "transpose" in agree(mixed, normal(9, 50, 67), normal(67, 9, 50)).show("plan")


def test_a_gradient_is_computed_in_place_and_mended_after_a_wrong_guess():
    weight = Value(normal(30, 40))

    def step(x):
        weight.grad = None
        np.where(x[:, :1] > -9, np.tanh(x @ weight), 0).sum().backward()

    compiled, x = tg.jit(step, strict=True), normal(20, 30)
    compiled(x), compiled(x)
    assert compiled.show("plan").endswith("check")  # and no copy after it
    x[3] = np.nan
    compiled(x)
    found = weight.grad.copy()
    step(x)
    assert np.isfinite(found).all() and np.array_equal(found, weight.grad)
