"""NumPy's functions on integers and booleans give NumPy's values and dtypes, up to the ends of each range."""

import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import tinygrad_edu as tg
from tests.engine.numpy_calls import BINARY, CALLS, operands
from tinygrad_edu.engine.tree import leaves
from tinygrad_edu.nn import functional as F

DTYPES = [np.dtype(code) for code in "?bBhHiIqQ"]
WITH_NUMBERS = """
    np.polyval([1, 2, 3], a); np.polyval([200, 2.5], a); np.polyval(v, 3); np.linspace(s, 300, 4)
    np.linspace(0, s, 4); np.clip(a, -5, 300); np.clip(a, None, 300); np.clip(a, 0.5, None); a ** 2; a ** 0.5
    np.where(a > 0, a, 2); np.where(a > 0, a, 0.5); a / 300; np.round(a, -2); np.dot(a, 3); np.kron(a, 2)
    np.mean(a, dtype=np.float32); np.sum(a, dtype=np.int8); np.average(v, weights=[1, 2, 3, 4]); np.log(a)
    np.trapezoid(w, dx=2); np.quantile(a, 1); np.quantile(a, [0, 1]); np.append(a, 300); np.insert(w, 1, 2.7)
    np.pad(u, 1, constant_values=2.7); np.diff(w, prepend=0); np.stack([s, 3]); np.hstack([u, 3]); np.sqrt(a)
    np.cross(u, [1, 2, 3]); np.convolve(w, [1, 2]); a @ [1, 2, 3, 4]; np.interp(a, [0, 300], [1, 2])
"""
LEFT_OUT = (
    "a.argsort(None)",  # NumPy's order of ties is not fixed
    "np.argsort(",
    "np.quantile(t,",  # NumPy's own differences wrap round
    "np.percentile(a,",
    "np.linalg.cholesky(q @",  # booleans make it singular
)
SWEPT = [
    *(call for call in CALLS if not call.startswith(LEFT_OUT)),
    *(f"np.{name}({pair})" for name in BINARY for pair in ("a, 300", "-3, a", "a, True", "a, np.int8(-7)")),
    *(call.strip() for line in WITH_NUMBERS.splitlines() for call in line.split(";") if call.strip()),
]


def drawn(rng, dtype, shape, extreme):
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.6)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = [low, low + 1, 1, high // 5, high // 2 + 3, high - 1, high]
    return np.asarray(rng.choice(np.array(ends if extreme else range(max(low, -9), 10), dtype), shape))


def cases(call, dtypes):
    """The function, integer operands for it, and NumPy's answer, wherever NumPy has one."""
    function, floats = operands(call)
    rng = np.random.default_rng(zlib.crc32(call.encode()))
    for dtype in dtypes:
        for extreme in (False, True):
            arrays = [drawn(rng, dtype, x.shape, extreme) for x in floats]
            try:
                yield function, arrays, function(*arrays)
            except (TypeError, ValueError, OverflowError, ZeroDivisionError, IndexError):
                continue


def assert_same(found, expected):
    for ours, theirs in zip(leaves(found), leaves(expected), strict=True):
        ours, theirs = np.asarray(ours), np.asarray(theirs)
        if theirs.dtype.kind == "f":
            slack = 30 * np.finfo(theirs.dtype).eps
            size = abs(theirs[np.isfinite(theirs)]).max(initial=0)
            assert_allclose(ours, theirs, slack, slack * size, strict=True)
        else:
            assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("call", SWEPT)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_constant_values(call):
    for function, arrays, expected in cases(call, DTYPES):
        assert_same(function(*(tg.Value(x, dtype=x.dtype, requires_grad=False) for x in arrays)), expected)


@pytest.mark.parametrize("number", range(0, len(SWEPT), 5), ids=SWEPT.__getitem__)
@pytest.mark.filterwarnings("ignore")
def test_compiled(number):
    for function, arrays, expected in cases(SWEPT[number], [DTYPES[number % len(DTYPES)]]):
        compiled = tg.jit(function)
        for _ in range(3):
            assert_same(compiled(*arrays), expected)


def test_timestamps_and_pixels():
    stamps, pixels = np.full(8, 1_700_000_000_000_000_000), np.uint8([200])
    mean, polynomial = tg.jit(lambda x: x.mean()), tg.jit(lambda x: np.polyval([1, 2, 3], x))
    for _ in range(3):
        assert mean(stamps) == 1.7e18
        assert polynomial(pixels) == 40403


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_activations_take_integers_as_the_numbers_that_they_are(dtype):
    for extreme in (False, True):
        x = drawn(np.random.default_rng(0), dtype, 9, extreme)
        v, floats = tg.Value(x, dtype=dtype, requires_grad=False), x.astype(float)
        assert_allclose(v.sigmoid(), special.expit(floats))
        assert_allclose(F.softplus(v), np.logaddexp(floats, 0), 1e-6, 1e-30)
        assert_allclose(v.softmax(), special.softmax(floats))
        assert_allclose(v.log_softmax(), special.log_softmax(floats))
        assert_allclose(v.logsumexp(), special.logsumexp(floats))
