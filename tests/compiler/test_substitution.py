"""The native triangular solve against NumPy's."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.native import agree, normal

SHAPES = [
    ((1, 1), (1,)), ((7, 7), (7,)), ((8, 8), (8, 3)), ((37, 37), (37, 70)), ((130, 130), (130, 129)),
    ((3, 5, 5), (5, 17)), ((6, 6), (2, 6, 2)), ((2, 1, 9, 9), (3, 9, 33)),
]  # fmt: skip


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize(("left", "right"), SHAPES)
def test_every_shape(left, right, lower, dtype):
    def solve(a, b):
        a = a / left[-1] + 3 * np.eye(left[-1], dtype=dtype)
        return tg.solve_triangular(a, b, lower=lower), tg.solve_triangular(a.mT, np.flip(b), lower=lower)

    agree(solve, normal(*left, dtype=dtype) / 2, normal(*right, dtype=dtype))


def test_the_other_triangle_is_not_read_and_a_singular_matrix_is_refused():
    solve, a = (
        tg.jit(lambda a: tg.solve_triangular(a, np.ones(2)), strict=True),
        np.array([[1, 2], [np.nan, 4]]),
    )
    for _ in range(3):
        assert solve(a).tolist() == [0.5, 0.25]
    a[1, 1] = 0
    with pytest.raises(np.linalg.LinAlgError):
        solve(a)
