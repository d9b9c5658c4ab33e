"""What SciPy does to arrays, done to Values. SciPy is never imported here: whoever calls it has done so."""

import math
import sys
from types import FrameType
from typing import Any

import numpy as np

from ..core import Array, Op, Operand
from ..ops import activations, elementwise, gamma, gaussian, linalg, special
from .registry import floating

SPECIAL: dict[str, Any] = {
    "gammaln": gamma.gammaln,
    "digamma": gamma.polygamma,
    "betaln": gamma.betaln,
    "erf": gaussian.erf,
    "erfc": lambda x: 2 * gaussian.normal_cdf(-math.sqrt(2) * x),
    "ndtr": gaussian.normal_cdf,
    "log_ndtr": gaussian.log_normal_cdf,
    "expit": activations.sigmoid,
    "logit": special.logit,
    "xlogy": special.xlogy,
    "log1p": elementwise.log1p,
    "expm1": elementwise.expm1,
}


def special_function(ufunc: np.ufunc) -> Any:
    """What answers for `ufunc`, if it is one of these in `scipy.special`."""
    module = sys.modules.get("scipy.special")
    return next((ours for name, ours in SPECIAL.items() if getattr(module, name, None) is ufunc), None)


def solve_triangular(
    a: Any, b: Any, trans: int | str = 0, lower: bool = False, unit_diagonal: bool = False
) -> Array:
    """The x for which a @ x = b, reading only the upper or the `lower` triangle of `a`, as SciPy's does.

    `b` is one vector or a batch of matrices. With `trans="T"`, aᵀ @ x = b. With `unit_diagonal`, the diagonal
    of `a` is taken to be ones.
    """
    a, b = floating(a), floating(b)
    if a.ndim < 2 or not b.ndim or not a.shape[-2] == a.shape[-1] == b.shape[-2:][0]:
        raise ValueError(f"Expected shapes (..., n, n) and (n,) or (..., n, k), not {a.shape} and {b.shape}.")
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f"trans must be 'N' or 'T', not {trans!r}. Is it meant to be lower={trans!r}?")
    if unit_diagonal:
        a = np.where(np.eye(a.shape[-1], dtype=bool), 1, a)
    if trans not in (0, "N"):
        a, lower = a.mT, not lower
    x = linalg.solve_triangular(a, b[:, None] if b.ndim == 1 else b, lower=bool(lower))
    return x[..., 0] if b.ndim == 1 else x


# matrix @ x, for a sparse matrix and a matrix x.
sparse_product: Op = Op(
    "sparse_product",
    lambda x, matrix: matrix @ x,
    lambda grad, out, x, matrix: sparse_product(grad, matrix=matrix.T),
    symbol="sparse @",
)


def is_sparse(x: Any) -> bool:
    return (
        not isinstance(x, Operand) and type(x).__module__.startswith("scipy.sparse") and hasattr(x, "tocsr")
    )


def sparse_matmul(a: Any, b: Any) -> Array:
    """a @ b, where one is sparse. That one is copied, in the other's dtype if it is a float."""
    on_left = is_sparse(a)
    matrix, x = (a, b) if on_left else (b.T, a.mT if a.ndim > 1 else a)
    if matrix.ndim != 2 or x.shape[-2:][:1] != matrix.shape[1:]:
        raise ValueError(f"Cannot multiply shapes {a.shape} @ {b.shape}, of which one is a sparse matrix.")
    if matrix.dtype.kind not in "fiub":
        raise TypeError(f"A sparse matrix that meets a Value must hold real numbers, not {matrix.dtype}.")
    matrix = matrix.tocsr().astype(x.dtype if x.dtype.kind == "f" else matrix.dtype, copy=True)
    if x.ndim == 2:
        y = sparse_product(x, matrix=matrix)
    else:  # a batch becomes more columns, and a vector one
        rows = np.moveaxis(x, -2, 0) if x.ndim > 2 else x
        y = sparse_product(rows.reshape(len(rows), math.prod(rows.shape[1:])), matrix=matrix)
        y = np.moveaxis(y.reshape(len(y), *rows.shape[1:]), 0, -2) if x.ndim > 2 else y[:, 0]
    return y if on_left or y.ndim == 1 else y.mT


def asks_for_a_product(caller: FrameType | None) -> bool:
    """Whether `caller` is SciPy, working on `sparse @ value`.

    It ignores NumPy's protocols, and leaves the product to its right operand only if that converts to an
    array of one object.
    """
    if not caller or not str(caller.f_globals.get("__name__")).startswith("scipy.sparse"):
        return False
    return caller.f_code.co_name == "__matmul__" or asks_for_a_product(caller.f_back)
