"""Rewrites for constants that are mostly zeros give what the dense arithmetic gives."""

from random import Random

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.native import agree, normal

N = 150


def rosenbrock(x):
    return (100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2).sum()


def test_a_banded_hessian_computes_only_its_band():
    plan = agree(tg.hessian(rosenbrock), normal(N)).show("plan")
    dense = [line for line in plan.splitlines() if line.startswith((f"loop [{N}, ", f"loop [{N * N}]"))]
    assert len(dense) == 2  # zeros, and the look for a NaN


def test_the_seeds_of_a_hessian_are_not_multiplied():
    def hessian(x, a):
        return tg.hessian(lambda x: (np.tanh(a @ x) ** 2).sum() + (x**4).sum())(x)

    assert agree(hessian, normal(N), normal(40, N) / 9).show("simplify").count("matmul") == 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_products_with_the_identity_and_its_near_misses(dtype):
    eye = np.eye(N, dtype=np.float32)
    lefts = [
        eye,
        eye[20:90],
        eye[::-1],
        eye * 2,
        np.eye(N, k=5, dtype=dtype),
        eye.astype(dtype),
        eye + eye[0],
    ]
    agree(lambda b: [a @ b for a in lefts], (9 * normal(N, 7)).astype(dtype), native=False)


def test_the_identity_still_spreads_an_infinity():
    product, b = tg.jit(lambda b: np.eye(N) @ b, strict=True), np.ones((N, 3))
    product(b)
    b[5, 1] = np.inf
    with np.errstate(invalid="ignore"):
        assert np.isnan(product(b)).sum() == N - 1


STEPS = [
    lambda x, v: np.tanh(x) * v,
    lambda x, v: x.T + v[:, None],
    lambda x, v: x[::-1] - x,
    lambda x, v: np.pad(x[1:, :-2], ((0, 1), (1, 1))) + x,
    lambda x, v: np.pad(x[:1], ((N - 1, 0), (0, 0))),
    lambda x, v: np.where(np.eye(N, k=1) == 0, 0, x) + x * 2,
    lambda x, v: np.where(x > 0, x, v),
    lambda x, v: x.reshape(N // 2, 2, N).transpose(1, 2, 0).reshape(N, N),
    lambda x, v: x @ x / N,
    lambda x, v: x - x.mean(0),
    lambda x, v: x[np.arange(N) // 2],
    lambda x, v: x + (v * 9).astype(np.int32).astype(np.float32),
    lambda x, v: np.broadcast_to(v, x.shape) * np.tri(N, dtype=np.float32),
]


@pytest.mark.parametrize("seed", range(25))
def test_a_few_elements_of_any_chain(seed):
    random = Random(seed)
    steps = random.choices(STEPS, k=random.choice([1, 3, 6, 20]))
    dropped = np.random.default_rng(seed).random((N, N)) > random.choice([0.02, 0.001])

    def function(x, v):
        for step in steps:
            x = step(x, v)
        return np.where(dropped, 0, x), x.reshape(-1) if seed % 3 == 0 else v

    assert f"rows of [{N * N}, 1]" in agree(function, normal(N, N), normal(N), native=False).show("plan")
