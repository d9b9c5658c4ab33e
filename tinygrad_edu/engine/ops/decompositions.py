"""A matrix as a product of simpler ones. Leading axes are batches.

An op has one output, so the factors are stacked, one above the next, and the caller cuts them apart.

Where eigenvalues or singular values repeat, their vectors can be turned among themselves. A loss has a slope
there only if it does not notice that turn, and weighs the repeated values alike. Otherwise it gets NaN.
"""

import numpy as np

from ..core import Array, Op
from .elementwise import detach, undefined
from .linalg import ON_MATRICES, solve_triangular, triangle


def _onto_lower(s: Array) -> Array:
    """The gradient of a lower triangle, from that of the symmetric matrix that NumPy reads it as."""
    return _halved_lower(s + s.mT)


def _halved_lower(s: Array) -> Array:
    n = s.shape[-1]
    return s * (np.tri(n, dtype=s.dtype) - np.eye(n, dtype=s.dtype) / 2)


def _cholesky_derivative(grad: Array, out: Array, a: Array) -> Array:
    """L⁻ᵀ Φ(LᵀG) L⁻¹, where Φ keeps the lower triangle and halves the diagonal."""
    half = solve_triangular(out.mT, _halved_lower(out.mT @ grad), lower=False)
    return _onto_lower(solve_triangular(out.mT, half.mT, lower=False))


cholesky = Op("cholesky", np.linalg.cholesky, _cholesky_derivative)


def _qr(a: Array) -> Array:
    q, r = np.linalg.qr(a)
    return np.concatenate([q, r.mT], -2)


def _qr_derivative(grad: Array, out: Array, a: Array) -> Array:
    """(G_Q + Q M) R⁻ᵀ, where M is symmetric and has the lower triangle of R G_Rᵀ − G_Qᵀ Q."""
    m, n = a.shape[-2:]
    q, r, grad_q, grad_r = out[..., :m, :], out[..., m:, :].mT, grad[..., :m, :], grad[..., m:, :].mT
    half = _halved_lower(r @ triangle(grad_r, False).mT - grad_q.mT @ q)
    # A column that depends on those before it leaves its column of Q open, and a zero on R's diagonal.
    divisor = np.where(np.eye(n, dtype=bool) & (r == 0), 1, r)
    slope = solve_triangular(divisor, (grad_q + q @ (half + half.mT)).mT, lower=False).mT
    dependent = (np.linalg.diagonal(r) == 0)[..., None, :]
    return np.where(dependent.any(-1, keepdims=True), undefined(slope), slope)


# [Q; Rᵀ] for a matrix that is not wide.
qr = Op("qr", _qr, _qr_derivative)


def _settle(values: Array, *bases: Array) -> None:
    """Make the sorted `values` that differ only by rounding equal, and turn their vectors to an odd angle.

    Any angle is as right as NumPy's. But NumPy's is often that of the axes, where a loss that does notice a
    turn can seem not to, by symmetry, and would get a finite gradient that is wrong.
    """
    sizes, eps = abs(values), np.finfo(values.dtype).eps
    noise = values.shape[-1] * np.finfo(float).eps * sizes.max(-1, keepdims=True, initial=0)
    tied = abs(np.diff(values)) <= 4 * (eps * sizes[..., 1:] + noise)
    for matrix in map(tuple, np.argwhere(tied.any(-1))):
        edges = np.flatnonzero(np.diff(tied[matrix], prepend=False, append=False))
        for first, last in edges.reshape(-1, 2):
            run, count = slice(first, last + 1), last + 1 - first
            turn = np.linalg.qr(np.random.default_rng(0).normal(size=(count, count))).Q
            values[matrix][run] = values[matrix][run].mean()
            for basis in bases:
                basis[matrix][:, run] = basis[matrix][:, run] @ turn


def _must_vanish(x: Array, grad: Array) -> Array:
    """0 where `x` is only rounding error beside the numbers in `grad`, else NaN."""
    size = abs(detach(grad)).max((-2, -1), keepdims=True) if grad.size else 0
    return undefined(np.where(abs(x) <= np.finfo(x.dtype).eps ** 0.7 * size, x - detach(x), x))


def _in_own_basis(values: Array, grad_values: Array, turning: Array, grad_vectors: Array) -> Array:
    """The values' gradient on the diagonal, and turning[i, j] / (value j − value i) off it."""
    gaps, diagonal = values - values.mT, np.eye(values.shape[-1], dtype=bool)
    tied = _must_vanish(turning, grad_vectors) + _must_vanish(grad_values - grad_values.mT, grad_values)
    return np.where(diagonal, grad_values, np.where(gaps == 0, tied, turning / gaps))


def _skew(x: Array) -> Array:
    return x - x.mT


def _eigh(a: Array, lower: bool, settled: bool) -> Array:
    w, v = np.linalg.eigh(a, "L" if lower else "U")
    if settled:
        _settle(w, v)
    return np.concatenate([w[..., None, :], v], -2)


def _eigh_derivative(grad: Array, out: Array, a: Array, lower: bool, settled: bool) -> Array:
    """V (diag(G_w) + skew(VᵀG_V) / 2(wⱼ − wᵢ)) Vᵀ, where skew(X) = X − Xᵀ."""
    w, v, grad_w, grad_v = out[..., :1, :], out[..., 1:, :], grad[..., :1, :], grad[..., 1:, :]
    slope = _onto_lower(v @ _in_own_basis(w, grad_w, _skew(v.mT @ grad_v) / 2, grad_v) @ v.mT)
    return slope if lower else slope.mT


# [w; V] with A = V diag(w) Vᵀ, reading one triangle.
eigh = Op("eigh", _eigh, _eigh_derivative)


def _svd(a: Array, settled: bool) -> Array:
    u, s, vt = np.linalg.svd(a, full_matrices=False)
    if settled:
        _settle(s, u, vt.mT)
    return np.concatenate([s[..., None, :], u, vt.mT], -2)


def _over(x: Array, divisor: Array, grad: Array) -> Array:
    return np.where(divisor == 0, _must_vanish(x, grad), x / divisor)


def _svd_derivative(grad: Array, out: Array, a: Array, settled: bool) -> Array:
    """U (diag(G_s) + (J + K) / 2(sⱼ − sᵢ) + (J − K) / 2(sⱼ + sᵢ)) Vᵀ, with J = skew(UᵀG_U), K = skew(VᵀG_V).

    The taller of U and V can also leave its own span, which adds (I − UUᵀ) G_U S⁻¹ Vᵀ or its mirror image.
    """
    m, n = a.shape[-2:]
    (s, u, v), (grad_s, grad_u, grad_v) = (
        (x[..., :1, :], x[..., 1 : m + 1, :], x[..., m + 1 :, :]) for x in (out, grad)
    )
    j, k, vectors = _skew(u.mT @ grad_u), _skew(v.mT @ grad_v), grad[..., 1:, :]
    grad_s = np.where(s == 0, _must_vanish(grad_s, grad_s), grad_s)  # there a value has a kink, as |x| has
    opposed = np.where(np.eye(min(m, n), dtype=bool), 0, _over((j - k) / 2, s + s.mT, vectors))
    slope = u @ (_in_own_basis(s, grad_s, (j + k) / 2, vectors) + opposed) @ v.mT
    if m > n:
        return slope + _over(grad_u - u @ (u.mT @ grad_u), s, vectors) @ v.mT
    return slope + u @ _over(grad_v - v @ (v.mT @ grad_v), s, vectors).mT if m < n else slope


# [s; U; V] with A = U diag(s) Vᵀ, where U and V have as many columns as s has numbers.
svd = Op("svd", _svd, _svd_derivative)


def _completion(basis: Array, a: Array, of: str) -> Array:
    full = np.linalg.qr(a, "complete")[0] if of == "Q" else np.linalg.svd(a)[0 if of == "U" else 2]
    return (full.mT if of == "V" else full)[..., basis.shape[-1] :]


def _completion_derivative(grad: Array, out: Array, basis: Array, a: Array, of: str) -> Array:
    """The further columns N lean away as the basis leans towards them: −N Gᵀ · basis. Their turn is open."""
    turning = np.where(np.eye(out.shape[-1], dtype=bool), 0, _must_vanish(_skew(out.mT @ grad), grad))
    return -out @ (grad.mT @ basis) + turning.sum((-2, -1), keepdims=True)


# The further columns that NumPy gives to make the factor `of` of `a` square, when `basis` is that factor.
completion = Op("completion", _completion, _completion_derivative, None)

ON_MATRICES.update({cholesky, qr, eigh, svd, completion})
