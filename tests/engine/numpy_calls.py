"""Calls of NumPy's functions that must work on Values, as source text.

Each free name in a call is an operand, drawn by `operands`. Its first letter gives its shape.
"""

import zlib

import numpy as np

SHAPES = {
    "s": (), "o": (1,), "u": (3,), "v": (4,), "w": (7,), "c": (3, 1), "a": (3, 4), "b": (4, 2), "q": (3, 3),
    "t": (2, 3, 4), "k": (2, 3, 3), "e": (2, 0),
}  # fmt: skip

UNARY = """
    absolute arcsinh arctan cbrt ceil conjugate copy cos cosh deg2rad degrees exp exp2 expm1 fabs fix floor
    imag isfinite isinf isnan isneginf isposinf logical_not modf negative positive rad2deg radians real
    reciprocal rint sign signbit sin sinc sinh square tan tanh trunc nan_to_num round around zeros_like
    ones_like ravel transpose squeeze flip atleast_1d atleast_2d atleast_3d shape ndim size iscomplexobj
    isrealobj result_type
""".split()  # noqa: SIM905
BINARY = """
    add arctan2 copysign divide divmod equal floor_divide fmax fmin fmod greater greater_equal heaviside hypot
    less less_equal logaddexp logaddexp2 logical_and logical_or logical_xor maximum minimum multiply not_equal
    remainder subtract isclose
""".split()  # noqa: SIM905
REDUCTIONS = """
    sum mean prod max min amax amin var std any all ptp median average nansum nanmean nanmax nanmin
    count_nonzero linalg.vector_norm add.reduce multiply.reduce maximum.reduce minimum.reduce logaddexp.reduce
    logical_or.reduce logical_and.reduce
""".split()  # noqa: SIM905
ALONG_AN_AXIS = """
    cumsum cumprod sort argsort argmax argmin diff trapezoid add.accumulate multiply.accumulate
    maximum.accumulate minimum.accumulate logaddexp.accumulate unstack nanargmax nanargmin
""".split()  # noqa: SIM905
EINSUMS = """
    ij,jk->ik:a,b ij,jk:a,b ij,jk->ki:a,b ji:a ij->:a ii:q ii->i:q bii->ib:k ij,ij->i:a,a2 i,j:u,v i,i:u,u2
    bij,bjk->bik:k,t ...ij,...jk:k,a ...j,j:t,v i...->...:t ,ij:s,a i,ij,j:u,a,v ij,jk,kl,l->i:q,a,b,t[0,0,:2]
    ij,ij->ij:c,a ij,ij->:c,a ij,kl->ki:a,b aB,Bc:a,b iii->i:k[:,:2,:2] ij,kj->ik:e,e2 ...,...:c,t ij,j->j:a,o
""".split()  # noqa: SIM905
NORMS = [None, 0, 1, 2, 3, 0.5, -1, "np.inf", "-np.inf"]
MATRIX_NORMS = [None, "'fro'", "'nuc'", 1, -1, 2, -2, "np.inf", "-np.inf"]

OTHERS = """
    np.log(abs(a)); np.log2(abs(a)); np.log10(abs(a)); np.log1p(abs(a)); np.sqrt(abs(a)); np.arcsin(a / 3)
    np.arccos(a / 3); np.arctanh(a / 3); np.arccosh(1.1 + abs(a)); np.power(abs(a), v)
    np.float_power(abs(a), v); a ** 3; 2 ** a; a // v; 5 // a; a % v; 5 % a; np.ldexp(a, 3)
    np.round(a * 7, 1); (a * 70).round(-1); np.sinc(a / 30); np.bitwise_and(a > 0, v > 0)
    np.bitwise_or(a > 0, v > 0); np.bitwise_xor(a > 0, v > 0); np.invert(a > 0)
    np.right_shift(np.astype(abs(a) * 9, int), 1); np.add.outer(a, u); np.subtract.outer(u, s)
    np.where(a > 0, v, c); np.where(a > 0); np.clip(a, -0.7, 0.9); np.clip(a, v, None); np.clip(s, None, v)
    np.clip(a, min=c, max=v); a.clip(max=s); np.select([a > 1, a > 0], [v, c], s); a.copy()
    np.full_like(a, 2.5); np.full_like(a, 2, int, shape=(2,)); np.empty_like(a).shape; np.allclose(a, a2)
    np.array_equal(a, a); np.array_equiv(a, v); np.nonzero(a > 0); (a > 0).nonzero(); np.flatnonzero(a)
    np.argwhere(a > 0); np.argpartition(w, 2); np.digitize(a, [0, 1]); np.isin(a, a[0])
    np.linalg.matrix_rank(a); np.searchsorted(np.sort(w), a); np.var(a, 0, ddof=1); np.std(a, ddof=1)
    np.sum(e, 1); np.prod(e, 1); np.cumprod(e, 1); np.prod(w); a.cumprod(); a.argsort(None); np.sort(a, None)
    np.sort(e); np.median(w); np.quantile(a, 0.3); np.quantile(t, [0, 0.4, 1], (0, 2))
    np.percentile(a, [[10, 95]], 1, keepdims=True); np.average(a, weights=abs(a2))
    np.average(a, 0, abs(u), True); np.average(t, (2, 1), abs(a).T); np.cov(a); np.cov(v, v2, bias=True)
    np.cov(a, a2, rowvar=False, ddof=2); np.cov(w); np.corrcoef(v, v2); np.diff(w, 3); np.diff(a, 0)
    np.diff(a, axis=0, prepend=s, append=a2); np.diff(w > 0); np.trapezoid(a, v); np.trapezoid(a, u, axis=0)
    np.trapezoid(t, a); np.trapezoid(w, dx=s)

    np.reshape(t, (4, -1)); np.reshape(t, (4, 6), order="F"); t.flatten(); np.transpose(t, (-1, 0, 1))
    np.swapaxes(t, 0, -1); np.moveaxis(t, 0, -1); np.moveaxis(t, (0, 1), (2, 0)); np.matrix_transpose(t)
    np.linalg.matrix_transpose(t); np.expand_dims(a, (0, -1)); np.squeeze(c, 1); np.atleast_2d(u, s)
    np.broadcast_to(c, (2, 3, 4)); np.broadcast_arrays(c, v, 1.0); np.meshgrid(u, v); np.size(a, 1)
    np.meshgrid(u, v, o, indexing="ij", sparse=True); np.flip(t, (0, -1)); np.fliplr(a); np.flipud(a)
    np.concatenate([a, c], -1); np.concatenate([a, u], None); np.stack([a, a2], -1); np.hstack([a, c])
    np.hstack([u, s, v]); np.vstack([a, v]); np.dstack([a, a2]); np.column_stack([u, a]); np.append(a, v)
    np.append(a, c, axis=1); np.block([[a, c], [v, s]]); np.insert(a, 1, u, axis=1); np.insert(w, [0, 3], s)
    np.split(a, 2, 1); np.split(w, [2, 5, 3, 9]); np.array_split(w, 3); np.hsplit(a, [1]); np.hsplit(v, 2)
    np.vsplit(a, 3); np.dsplit(t, 2); np.tile(a, 2); np.tile(u, (2, 1, 2)); np.tile(s, 3); np.repeat(a, 2)
    np.repeat(a, [1, 0, 2], axis=0); u.repeat(2); np.roll(a, 1); np.roll(t, (1, -2), (0, 2)); np.rot90(a, 3)
    np.delete(a, [0, 2], 1); np.diag(u); np.diag(u, -2); np.diag(a, 1); np.diagonal(t, 1, 2, 1); q.diagonal()
    np.linalg.diagonal(t, offset=1); np.trace(a); t.trace(1, 1, 2); np.linalg.trace(k); np.tril(t)
    np.triu(a, 1); np.tril(u, -1); np.triu(a > 0); np.pad(a, 1)
    np.pad(a, ((0, 2), (1, 0)), constant_values=((1, 2), (3, 4))); np.pad(u, (2, 5), "reflect")
    np.pad(a, 2, "edge"); np.pad(a, (1, 0), "wrap"); np.pad(u, 4, "symmetric")

    t[1]; t[-1, 2, 3]; t[..., ::-2]; t[None, :, 1:, None]; t[[1, 0, 1]]; t[:, [0, 0], [1, 1]]
    t[[0, 1], :, [2, 2]]; a[a > 0]; t[:, np.array([True, False, True])]; a[[]]; a[np.ix_([0, 2], [1, 1])]
    s[()]; s[None]; a[True]; a[np.arange(3), a.argmax(1)]; list(a); np.take(a, [[0, 5], [5, -1]])
    a.take([7, -9], 1, mode="wrap"); np.take(a, [7, -9], 0, mode="clip"); np.take(a, 2)
    np.take_along_axis(t, t.argsort(1)[:, :2], 1); np.take_along_axis(a, np.array([[0, 0, -1]]), 1)
    np.take_along_axis(a, np.array([11, 0]), None)

    a @ b; u @ a; a @ v; v @ v2; t @ b; k @ t; u @ t; t @ v; np.matmul(q, t); np.linalg.matmul(a, b)
    e @ e2.T; np.dot(a, b); np.dot(s, a); np.dot(v, v2); np.dot(t, v); np.dot(q, t); u.dot(t)
    np.dot([1, 2, 3], a) * s; np.inner(t, a); np.inner(s, u); np.vdot(a, a2); np.outer(a, u)
    np.linalg.outer(u, v); np.vecdot(t, v); np.linalg.vecdot(a, a2, axis=0); np.tensordot(t, a)
    np.tensordot(a, b, 1); np.tensordot(u, v, 0); np.tensordot(t, k, ([1, 0], [2, 0]))
    np.linalg.tensordot(a, t, axes=(0, 1)); np.tensordot(e, e2, (1, 1)); np.kron(a, b); np.kron(u, t)
    np.kron(s, u); np.cross(u, q); np.linalg.cross(a, a2, axis=0); np.einsum("ij,jk", a, b, optimize=True)
    np.linalg.multi_dot([u, a, b]); np.linalg.inv(q); np.linalg.inv(k); np.linalg.det(q); np.linalg.det(k)
    np.linalg.det(o[None]); np.linalg.slogdet(k); np.linalg.slogdet(q).logabsdet; np.linalg.solve(q, u)
    np.linalg.solve(k, u); np.linalg.solve(k, a); np.linalg.solve(q, t); np.linalg.cholesky(k @ k.mT + 1)
    np.linalg.matrix_power(q, 0); np.linalg.cholesky(q + 9 * np.diag(np.ones_like(u)))
    np.linalg.cholesky(q @ q.T + 1, upper=True); np.linalg.matrix_power(k, 5); np.linalg.matrix_power(q, -2)
    np.linalg.eigh(q); np.linalg.eigh(k, "U"); np.linalg.eigvalsh(k); np.linalg.svd(a); np.linalg.svd(a.T)
    np.linalg.svd(t, False); np.linalg.svd(k); np.linalg.svd(b, compute_uv=False); np.linalg.svdvals(t)
    np.linalg.qr(b); np.linalg.qr(t); np.linalg.qr(k, "r"); np.linalg.qr(a.T, "complete"); np.linalg.pinv(t)
    np.linalg.pinv(b); np.linalg.pinv(a, 0.6); np.linalg.pinv(np.outer(u, v), rtol=1e-5)
    np.linalg.lstsq(b, v); np.linalg.lstsq(a, q); np.linalg.lstsq(b, a.T); np.linalg.lstsq(a.T, v, 0.6)
    np.linalg.norm(t); np.linalg.norm(s); np.linalg.matrix_norm(t, ord=1)

    np.polyval(v, a); np.polyval(u, s); np.polyval([s2, s, s], u); np.linspace(s, s2, 5)
    np.linspace(u, c, 4, endpoint=False); np.interp(a, np.sort(w), w2); np.interp(s, o, o2)
    np.interp(2 * a, np.sort(v), v2, left=-5, right=7); np.convolve(w, u); np.convolve(v, w, "same")
    np.convolve(u, w, "valid"); np.convolve(s, u); np.correlate(w, v); np.correlate(v, w, "same")
    np.correlate(w, v, "same"); np.correlate(u, w, "full"); np.correlate(v, v2, "same")
"""

# NumPy asks a Value to answer only if it is among certain arguments, so these need every operand to be one.
UNMIXED = {
    "np.polyval([s2, s, s], u)", "np.trapezoid(w, dx=s)", "np.select([a > 1, a > 0], [v, c], s)", "u.dot(t)",
}  # fmt: skip

CALLS = [
    *(f"np.{name}({x})" for name in UNARY for x in "sa"),
    *(f"np.{name}({pair})" for name in BINARY for pair in ("c, a", "s, 0.7", "2, v")),
    *(f"np.{name}({how})" for name in REDUCTIONS for how in ("a", "t, axis=-2, keepdims=True")),
    *(f"np.{name}(t, axis=(2, 0))" for name in REDUCTIONS),
    *(f"np.{name}({how})" for name in ALONG_AN_AXIS for how in ("a", "t, axis=-2")),
    *(f"np.einsum('{subscripts}', {names})" for subscripts, names in (x.split(":", 1) for x in EINSUMS)),
    *(f"np.linalg.norm(a, {order}, axis=0)" for order in NORMS),
    *(f"np.linalg.norm(t, {order}, (2, 1), True)" for order in MATRIX_NORMS),
    *(["np.matvec(t, v)", "np.vecmat(u, t)"] if hasattr(np, "matvec") else []),
    *(call.strip() for line in OTHERS.splitlines() for call in line.split(";") if call.strip()),
]


def operands(call, dtype=np.float64):
    """The call as a function, and seeded arrays for it. Square matrices are well conditioned."""
    names = [name for name in compile(call, call, "eval").co_names if name.rstrip("2") in SHAPES]
    rng = np.random.default_rng(zlib.crc32(call.encode()))
    arrays = []
    for name in names:
        shape = SHAPES[name[0]]
        x = rng.uniform(0.3, 2, shape) * rng.choice([-1, 1], shape)
        arrays.append((x / 3 + np.eye(3)[[1, 0, 2]] * 2 if name[0] in "qk" else x).astype(dtype))
    return eval(f"lambda {', '.join(names)}: {call}", {"np": np}), arrays
