"""`np.linalg`'s decompositions, and the least squares that rest on them. Leading axes are batches."""

from collections import namedtuple
from typing import Any

import numpy as np

from ..core import Array
from ..guesses import usually
from ..ops import decompositions as ops
from ..ops import elementwise, linalg
from .registry import UnsupportedError, floating, implements

EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SVDResult = namedtuple("SVDResult", "U S Vh")
QRResult = namedtuple("QRResult", "Q R")


def _matrices(a: Any) -> Array:
    a = floating(a)
    if a.ndim < 2:
        raise np.linalg.LinAlgError(f"Expected a matrix or a batch of them, but the shape is {a.shape}.")
    return a


def _wants_gradient(a: Array) -> bool:
    return getattr(a, "requires_grad", False)


def _square(basis: Array, a: Array, of: str) -> Array:
    if basis.shape[-2] == basis.shape[-1]:
        return basis
    return np.concatenate([basis, ops.completion(basis, a, of=of)], -1)


@implements(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    """The lower-triangular L for which L Lᵀ = a. Only the lower triangle of `a` is read."""
    return ops.cholesky(a.mT).mT if upper else ops.cholesky(a)


@implements(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    """w in rising order and V, for which a = V diag(w) Vᵀ. Only the lower or the upper triangle is read."""
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"UPLO must be 'L' or 'U', not {UPLO!r}.")
    a = _matrices(a)
    both = ops.eigh(a, lower=UPLO.upper() == "L", settled=_wants_gradient(a))
    return EighResult(both[..., 0, :], both[..., 1:, :])


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    """The w of `eigh`."""
    return eigh(a, UPLO).eigenvalues


@implements(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """U, s in falling order and Vᵀ, for which a = U diag(s) Vᵀ."""
    a = _matrices(a)
    factors, m = ops.svd(a, settled=_wants_gradient(a)), a.shape[-2]
    if not compute_uv:
        return factors[..., 0, :]
    u, v = factors[..., 1 : m + 1, :], factors[..., m + 1 :, :]
    if full_matrices:
        u, v = _square(u, a, "U"), _square(v, a, "V")
    return SVDResult(u, factors[..., 0, :], v.mT)


@implements(np.linalg.svdvals)
def svdvals(a: Array) -> Array:
    """The s of `svd`."""
    return svd(a, compute_uv=False)


@implements(np.linalg.qr)
def qr(a: Array, mode: str = "reduced") -> Any:
    """Q with orthonormal columns and the upper-triangular R, for which a = Q R."""
    if mode not in ("reduced", "complete", "r"):
        raise UnsupportedError(f"mode must be 'reduced', 'complete' or 'r', not {mode!r}")
    a = _matrices(a)
    m, n = a.shape[-2:]
    both = ops.qr(a[..., :m] if m < n else a)
    q, r = both[..., :m, :], both[..., m:, :].mT
    if m < n:  # the first m columns settle Q
        r = np.concatenate([r, q.mT @ a[..., m:]], -1)
    elif mode == "complete":
        q, r = _square(q, a, "Q"), np.concatenate([r, np.zeros((*a.shape[:-2], m - n, n), a.dtype)], -2)
    return r if mode == "r" else QRResult(q, r)


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: float | None = None, *, rtol: Any = ...) -> Array:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero."""
    a = _matrices(a)
    if rcond is not None and rtol is not ...:
        raise ValueError("rcond and rtol are two names for one argument. Pass only one of them.")
    noise = max(a.shape[-2:]) * np.finfo(a.dtype).eps
    cutoff = float(rcond if rcond is not None else 1e-15 if rtol is ... else noise if rtol is None else rtol)
    if cutoff > max(noise, 1e-15) and a.size:  # what is cut off may be more than rounding, and move with `a`
        _, s, vt = svd(a, full_matrices=False)
        kept = (s > cutoff * s[..., :1])[..., None]
        if not usually(kept | (s <= noise * s[..., :1])[..., None]):
            a = a @ vt.mT @ np.where(kept, vt, 0)
    return linalg.pinv(a, rcond=cutoff)


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    """The shortest x that minimises ‖a x − b‖, the squared residuals, and a's rank and singular values."""
    a, b = _matrices(a), floating(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"lstsq takes shapes (m, n) and (m,) or (m, k), not {a.shape} and {b.shape}."
        )
    (m, n), eps = a.shape, float(np.finfo(float).eps)
    cutoff = max(m, n) * eps if rcond is None else rcond if rcond >= 0 else eps
    x, s = pinv(a, cutoff) @ b, svdvals(a)
    rank = (s > cutoff * elementwise.detach(s)[:1]).sum(dtype=np.int32)
    residuals = np.atleast_1d(((a @ x - b) ** 2).sum(0))
    # NumPy gives residuals only at full rank. So their shape depends on the numbers, whichever way it goes.
    has_residuals = m > n and (usually(rank == n) or not usually(rank != n))
    return x, residuals if has_residuals else residuals[:0], rank, s
