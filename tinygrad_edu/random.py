"""Random draws that follow `tg.seed`, are saved in checkpoints, and are the same eagerly and compiled.

Each is arithmetic on random bits. Arguments broadcast, and mean what they do in NumPy's `Generator`.
"""

import operator
from functools import partial
from typing import Any

import numpy as np

from .engine import Array, Value, as_value
from .engine.numpy_api.registry import floating, operand, weak
from .engine.ops.elementwise import quiet, require
from .engine.random import bits

__all__ = ["bernoulli", "categorical", "integers", "normal", "permutation", "uniform"]

Size = int | tuple[int, ...] | None


def uniform(low: Any = 0.0, high: Any = 1.0, size: Size = None) -> Value:
    """low + (high − low) u, with u uniform in [0, 1). A gradient flows to `low` and `high`."""
    low, high, shape = weak(low), weak(high), _shape(size, low, high)
    width = high - low
    _check((width >= 0) & (width < np.inf), "uniform needs finite bounds with low ≤ high")
    return as_value(low + width * _fractions(shape))


def normal(loc: Any = 0.0, scale: Any = 1.0, size: Size = None) -> Value:
    """loc + scale · z, with z standard normal. A gradient flows to `loc` and `scale`."""
    loc, scale, shape = weak(loc), weak(scale), _shape(size, loc, scale)
    _check(scale >= 0, "normal needs scale ≥ 0")
    radius = np.sqrt(-2 * np.log(_fractions(shape)))  # Box and Muller: a point in the plane, by polar form
    return as_value(loc + scale * (radius * np.cos(2 * np.pi * _fractions(shape))))


@quiet
def integers(
    low: Any, high: Any = None, size: Size = None, dtype: Any = np.int64, endpoint: bool = False
) -> Value:
    """Whole numbers from `low` up to `high`, which is left out unless `endpoint`. A lone bound is `high`."""
    low, high = map(weak, (0, low) if high is None else (low, high))
    shape, dtype = _shape(size, low, high), np.dtype(dtype)
    if any(operand(x).dtype.kind not in "iub" for x in (low, high) if type(x) is not int):
        raise TypeError("integers needs whole numbers as its bounds. For fractions, use uniform.")
    _check(
        low <= high if endpoint else low < high, "integers needs low below high, or equal with endpoint=True"
    )
    last = high if endpoint else high - 1
    least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    _check((low >= least) & (last <= most), f"The bounds of integers must fit in {dtype}")
    first, last = (operand(x).astype(np.uint64) for x in (low, last))  # negative ones wrap, and wrap back
    return as_value((first + _below(last - first + 1, shape)).astype(dtype))


def permutation(x: Any, axis: int = 0) -> Value:
    """`x` shuffled along `axis`; for a whole number n, the numbers below n. A gradient flows to `x`."""
    if np.ndim(x) == 0:
        return as_value(np.argsort(bits(_shape(operator.index(x))), stable=True))
    x = as_value(x)
    return as_value(x.take(permutation(x.shape[axis]), axis))


def bernoulli(p: Any, size: Size = None) -> Value:
    """1.0 with probability `p`, else 0.0: a constant in the dtype of `p`."""
    p, shape = floating(p), _shape(size, p)
    _check(
        (p >= 0) & (p <= 1), "bernoulli needs probabilities between 0 and 1. For logits, pass their sigmoid"
    )
    return as_value((_fractions(shape) < _exactly(p)).astype(p.dtype))


def categorical(logits: Any) -> Value:
    """For scores (..., C), int64 classes (...), each drawn with the probabilities softmax(logits).

    The largest score after Gumbel noise, −log(−log u), is such a draw. A score of −∞ is never drawn.
    """
    logits = _exactly(floating(logits))
    if not logits.ndim or not logits.shape[-1]:
        raise ValueError(
            f"categorical needs a last axis with a score for each class, not shape {logits.shape}."
        )
    top = logits.max(-1, keepdims=True)
    _check(np.isfinite(top), "categorical needs a finite score in each row, and no NaN or +∞")
    return as_value((logits - top - np.log(-np.log(_fractions(logits.shape)))).argmax(-1))


def _fractions(shape: tuple[int, ...]) -> Array:
    """Uniform float64 numbers: the middles of 2⁵² equal parts of [0, 1], so never 0 or 1."""
    return ((bits(shape) >> 12).astype(np.int64) + 0.5) * 2.0**-52


def _exactly(x: Array) -> Array:
    """`x` in float64, so that the noise that meets it is not rounded to a narrower dtype."""
    return (x.detach() if isinstance(x, Value) else x).astype(np.float64)


def _below(count: Array, shape: tuple[int, ...]) -> Array:
    """⌊count · u⌋, where u has 128 bits so that no count has a bias. A count of 0 stands for 2⁶⁴."""
    leading, trailing = bits(shape), bits(shape)
    rest = leading * count
    carry = rest + _high_half(trailing, count) < rest
    return np.where(count == 0, leading, _high_half(leading, count) + carry)


def _high_half(a: Array, b: Array) -> Array:
    """The upper 64 bits of a · b, by long multiplication with digits of 32 bits."""
    digit = 2**32 - 1
    a1, a0, b1, b0 = a >> 32, a & digit, b >> 32, b & digit
    middle = a1 * b0 + (a0 * b0 >> 32)
    return a1 * b1 + (middle >> 32) + (a0 * b1 + (middle & digit) >> 32)


def _shape(size: Size, *arguments: Any) -> tuple[int, ...]:
    """The shape of a draw: `size`, which the arguments must broadcast to, or else their own."""
    own = np.broadcast_shapes(*map(np.shape, arguments))
    if size is None:
        return own
    shape = np.broadcast_shapes(size)
    if len(own) > len(shape) or any(n not in (1, m) for n, m in zip(own[::-1], shape[::-1])):
        raise ValueError(
            f"Arguments of shape {own} do not broadcast to size={shape}. They must match its end."
        )
    return shape


def _check(ok: Any, need: str) -> None:
    require(ok := operand(ok), ok, error=partial(ValueError, f"{need}."))
