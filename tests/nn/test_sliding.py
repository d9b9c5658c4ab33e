"""A convolution's products agree with the sum that defines them, by whichever route they go."""

import itertools
import tracemalloc
from random import Random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Value
from tinygrad_edu.nn import functional as F
from tinygrad_edu.nn.functional import sliding

rng = np.random.default_rng(0)


def by_definition(x, w, stride, padding, dilation, groups):
    x = np.pad(x, [(0, 0), (0, 0), *zip(padding, padding)])
    ends = [n - (k - 1) * d for n, k, d in zip(x.shape[2:], w.shape[2:], dilation)]
    total = 0
    for u, v in itertools.product(*map(range, w.shape[2:])):
        part = x[:, :, u * dilation[0] :, v * dilation[1] :][
            ..., : ends[0] : stride[0], : ends[1] : stride[1]
        ]
        pairs = zip(np.split(part, groups, 1), np.split(w[:, :, u, v], groups))
        total = total + np.concatenate([np.einsum("nchw,oc->nohw", a, b) for a, b in pairs], 1)
    return total


@pytest.mark.parametrize("seed", range(40))
def test_values_and_two_orders_of_gradients(seed, monkeypatch):
    random = Random(seed)
    monkeypatch.setattr(sliding, "BAND_BYTES", random.choice([1, 3000, 2**21]))
    groups, size = random.randint(1, 2), [random.randint(1, 3) for _ in "hw"]
    stride, dilation = ([random.choice([1, 1, 1, 2]) for _ in "hw"] for _ in range(2))
    padding = [random.choice([k // 2 * d, k // 2 * d, 0, 4]) for k, d in zip(size, dilation)]
    x = rng.normal(size=(random.randint(1, 3), 2 * groups, 9, 7))
    w = rng.normal(size=(random.choice([1, 3, 5]) * groups, 2, *size))

    def results(convolve):
        def loss(x, w):
            return np.sin(
                convolve(x, w, stride=stride, padding=padding, dilation=dilation, groups=groups)
            ).sum()

        first = tg.grad(loss, (0, 1))
        return loss(x, w).item(), *first(x, w), *tg.jvp(first, (x, w), (np.cos(x), np.cos(w)))[1]

    for found, expected in zip(results(F.conv2d), results(by_definition)):
        assert_allclose(found, expected, atol=1e-9)


def test_the_windows_are_neither_kept_nor_laid_out_all_at_once():
    x, w = Value(np.ones((16, 8, 64, 64), np.float32)), Value(np.ones((8, 8, 5, 5), np.float32))
    tracemalloc.start()
    F.conv2d(x, w, padding=2).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.buffer.nbytes  # the windows alone are 25 times as large


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int64])
def test_many_rows_of_a_table_add_their_gradients(dtype):
    table, rows = Value(np.zeros((100, 5, 8))), rng.integers(-100, 100, (30, 4))
    rows, grad = (
        (abs(rows) % 100 if dtype is np.uint8 else rows).astype(dtype),
        rng.normal(size=(30, 4, 5, 8)),
    )
    table[rows].backward(grad)
    np.add.at(expected := np.zeros(table.shape), rows, grad)
    assert np.array_equal(table.grad, expected)
