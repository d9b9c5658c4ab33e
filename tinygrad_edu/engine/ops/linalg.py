"""Matrix products, systems of equations and determinants. Leading axes are batches."""

import math

import numpy as np

from ..core import Array, Op
from .elementwise import quiet


def _matmul(a: Array, b: Array) -> Array:
    if a.ndim == 0 or b.ndim == 0:
        raise ValueError(
            f"@ needs vectors or matrices, not shapes {a.shape} and {b.shape}. Use * for a scalar."
        )
    rows = b.shape[-2 if b.ndim > 1 else 0]
    if a.shape[-1] != rows:
        raise ValueError(
            f"Cannot multiply shapes {a.shape} @ {b.shape}: the left has {a.shape[-1]} columns but the "
            f"right has {rows} rows. Transpose one with .T, or swap them."
        )
    return np.matmul(a, b)


def _matmul_left(grad: Array, out: Array, a: Array, b: Array) -> Array:
    """∂L/∂A = G Bᵀ. A vector counts as a row on the left and as a column on the right."""
    if b.ndim == 1:
        return grad[..., None] * b
    return (grad[..., None, :] if a.ndim == 1 else grad) @ b.mT


def _matmul_right(grad: Array, out: Array, a: Array, b: Array) -> Array:
    """∂L/∂B = Aᵀ G."""
    if a.ndim == 1:
        return grad * a if b.ndim == 1 else a[:, None] * grad[..., None, :]
    if a.ndim > 2 and b.ndim == 2:  # one product over all rows, in place of a matrix for each of the batch
        rows = math.prod(a.shape[:-1])
        return a.reshape(rows, b.shape[0]).mT @ grad.reshape(rows, b.shape[1])
    return grad[..., None, :] @ a if b.ndim == 1 else a.mT @ grad


matmul = Op("matmul", _matmul, _matmul_left, _matmul_right, symbol="@")

# out[i] = Σ a[i + j] v[j], for vectors with `v` no longer than `a`.
correlate = Op(
    "correlate",
    np.correlate,
    lambda grad, out, a, v: np.convolve(grad, v),
    lambda grad, out, a, v: np.correlate(a, grad),
)

# X = A⁻¹B, where B is a matrix.
solve: Op = Op(
    "solve",
    np.linalg.solve,
    lambda grad, out, a, b: -solve(a.mT, grad) @ out.mT,
    lambda grad, out, a, b: solve(a.mT, grad),
)


def triangle(a: Array, lower: bool) -> Array:
    """`a` with zeros above its diagonal if `lower`, else below it."""
    below = np.tri(a.shape[-1], dtype=bool)
    return np.where(below if lower else below.T, a, a.dtype.type(0))


def _solve_triangular(a: Array, b: Array, lower: bool) -> Array:
    """Substitution by halves: solve for one half of X, and take its share out of the other half of B."""
    if lower:  # read backwards, it is upper
        return _solve_triangular(a[..., ::-1, ::-1].copy(), b[..., ::-1, :], False)[..., ::-1, :]
    if a.shape[-1] <= 32:  # elimination finds nothing to do below the diagonal, and only substitutes
        return np.linalg.solve(triangle(a, False), b)
    half = a.shape[-1] // 2
    last = _solve_triangular(a[..., half:, half:], b[..., half:, :], False)
    first = _solve_triangular(a[..., :half, :half], b[..., :half, :] - a[..., :half, half:] @ last, False)
    return np.concatenate([first, last], -2)


# As `solve`, reading only the lower or the upper triangle of A.
solve_triangular: Op = Op(
    "solve_triangular",
    _solve_triangular,
    lambda grad, out, a, b, lower: triangle(-solve_triangular(a.mT, grad, lower=not lower) @ out.mT, lower),
    lambda grad, out, a, b, lower: solve_triangular(a.mT, grad, lower=not lower),
)
inv = Op("inv", np.linalg.inv, lambda grad, out, a: -out.mT @ grad @ out.mT)


@quiet
def _cofactors(a: Array) -> Array:
    """∂det A/∂A. It equals det A · A⁻ᵀ, but found from the SVD it is right for a singular A as well."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, singular_values, vt = np.linalg.svd(np.where(finite, a, 0))
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, singular_values[..., None, :]).prod(-1)
    turns = np.sign(np.linalg.det(u @ vt))[..., None, None]
    return np.where(finite, turns * (u * others[..., None, :]) @ vt, np.nan)


def _cofactors_derivative(grad: Array, out: Array, a: Array) -> Array:
    """A cofactor is linear in every row but its own, so put each row of the gradient into A in turn."""
    own_row = np.eye(a.shape[-1], dtype=bool)[:, :, None]
    swapped = np.where(own_row, grad[..., None, :, :], a[..., None, :, :])
    return np.where(own_row, 0, cofactors(swapped)).sum(-3)


cofactors: Op = Op("cofactors", _cofactors, _cofactors_derivative)
det = Op("det", quiet(np.linalg.det), lambda grad, out, a: grad[..., None, None] * cofactors(a))


def _log_det_derivative(grad: Array, out: Array, a: Array) -> Array:
    """A⁻ᵀ. Where A is singular the logarithm is −∞ and has no slope, which is NaN, not an error."""
    singular = (out == -np.inf)[..., None, None]
    inverse = inv(np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a))
    return grad[..., None, None] * np.where(singular, np.nan, inverse.mT)


det_sign = Op("det_sign", lambda a: np.linalg.slogdet(a).sign, None)
log_abs_det = Op("log_abs_det", lambda a: np.linalg.slogdet(a).logabsdet, _log_det_derivative)


def _pinv_derivative(grad: Array, out: Array, a: Array, rcond: float) -> Array:
    """−PᵀGPᵀ + (I − AP) GᵀPPᵀ + PᵀPGᵀ (I − PA), for P = A⁺ and changes of A that keep its rank."""
    if a.shape[-2] < a.shape[-1]:  # in the order below, no product is larger than a tall A
        return _pinv_derivative(grad.mT, out.mT, a.mT, rcond).mT
    left, right = grad.mT @ (out @ out.mT), out.mT @ (out @ grad.mT)
    return -out.mT @ (grad @ out.mT) + left - a @ (out @ left) + right - right @ (out @ a)


pinv = Op("pinv", np.linalg.pinv, _pinv_derivative)

# The ops that treat each matrix of a batch alone. `decompositions` adds its own.
ON_MATRICES = {solve, solve_triangular, inv, cofactors, det, log_abs_det, pinv}
