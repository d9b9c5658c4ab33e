"""exp, log and their relatives on whole vectors, to within 4 units in the last place.

Each reduces its argument to a small range by way of the float's exponent bits, and sums a short series.
"""

import math

import numpy as np

from .vectors import INT32, Vector

# ln 2 in two parts. The first has so few bits that whole multiples of it are exact.
_LN2 = {4: (0.693359375, -2.1219444005469058e-4), 8: (0.6931471803691238, 1.9082149292705877e-10)}


def _series(x: Vector, coefficients: list[float]) -> Vector:
    """Σ cᵢ xⁱ, by pairs: independent multiplications overlap, where Horner's would wait for each other."""
    terms = [x.like(c) for c in coefficients]
    while len(terms) > 1:
        pairs = [high.times_plus(x, low) for low, high in zip(terms[::2], terms[1::2])]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


def _bits(x: Vector) -> Vector:
    return x.convert("bitcast", np.dtype(f"i{x.dtype.itemsize}"))


def _two_to_the(n: Vector, like: Vector) -> Vector:
    info = np.finfo(like.dtype)
    return ((n + (info.maxexp - 1)) << info.nmant).convert("bitcast", like.dtype)


def _between(x: Vector, low: float, high: float) -> Vector:
    x = x.unless(x < low, low)
    return x.unless(x > high, high)


def _split(x: Vector) -> tuple[Vector, Vector]:
    """The integer n and the float p for which eˣ = 2ⁿ (1 + p)."""
    high, low = _LN2[x.dtype.itemsize]
    rounder = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)  # adding it leaves an integer in the low bits
    shifted = x.times_plus(1 / math.log(2), rounder)
    n = shifted - rounder
    r = n.times_plus(-low, n.times_plus(-high, x))
    degree = 7 if x.dtype.itemsize == 4 else 13
    p = (r * r).times_plus(_series(r, [1 / math.factorial(k) for k in range(2, degree + 1)]), r)
    return _bits(shifted) - _bits(rounder), p


def exp(x: Vector) -> Vector:
    info = np.finfo(x.dtype)
    n, p = _split(_between(x, (info.minexp - info.nmant - 2) * math.log(2), (info.maxexp + 1) * math.log(2)))
    half = n >> 1  # 2ⁿ is applied in two steps, since near the ends of the range it is no float itself
    scale = _two_to_the(half, x)
    return p.times_plus(scale, scale) * _two_to_the(n - half, x)


def _modest_expm1(x: Vector) -> Vector:
    n, p = _split(x)
    scale = _two_to_the(n, x)
    return p.times_plus(scale, scale - 1)


def expm1(x: Vector) -> Vector:
    return _modest_expm1(_between(x, -40, 40)).unless(x > 40, exp(x)).call("copysign", x)


def tanh(x: Vector) -> Vector:
    """(e²ˣ − 1) / (e²ˣ + 1), from expm1 so that small x keeps its digits."""
    size = x.call("fabs")
    size = size.unless(size > 20, 20)
    t = _modest_expm1(size + size)
    return (t / (t + 2)).call("copysign", x)


def log(x: Vector) -> Vector:
    """With x = 2ⁿ (1 + f) and s = f / (2 + f): log x = n ln 2 + 2 (s + s³/3 + s⁵/5 + ...)."""
    info, (high, low) = np.finfo(x.dtype), _LN2[x.dtype.itemsize]
    tiny = x < float(info.smallest_normal)
    bits = _bits(x.unless(tiny, x * 2.0**info.nmant))
    n = (bits - _bits(x.like(math.sqrt(0.5)))) >> info.nmant
    f = (bits - (n << info.nmant)).convert("bitcast", x.dtype) - 1
    n = n.astype(INT32).astype(x.dtype)
    n = n.unless(tiny, n - info.nmant)
    s = f / (f + 2)
    z = s * s
    rest = _series(z, [2 / (2 * k + 3) for k in range(4 if x.dtype.itemsize == 4 else 10)])
    result = n.times_plus(high, n.times_plus(low, s.times_plus(z.times_plus(rest, -f), f)))
    odd = x.unless(x < 0, math.nan).unless(x.compare("eq", 0), -math.inf)
    return odd.unless((x > 0) & (x < math.inf), result)


def log1p(x: Vector) -> Vector:
    """log(1 + x), plus what rounding 1 + x lost."""
    u = x + 1
    result = log(u)
    return result.unless((u > 0) & (u < math.inf), result + (x - (u - 1)) / u).call("copysign", x)
