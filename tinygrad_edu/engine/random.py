"""Randomness, all of it set by one `seed`.

Starting weights and shuffles come from a NumPy generator. Draws inside a training step, dropout's and
`tg.random`'s, are a hash of a counter instead. That is plain arithmetic, so a compiled step draws the same.
"""

import math
import os
from typing import Any

import numpy as np

from .core import Array, Op
from .listeners import peek
from .promises.buffers import assign, read
from .value import Value

_STRIDE = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / the golden ratio
_generators: list["np.random.Generator"] = []  # made on first use: importing numpy.random takes a while
counter = Value.around(np.uint64(int.from_bytes(os.urandom(8))))


def seed(number: int | None = None) -> None:
    """Make starting weights, shuffling, dropout and `tg.random` repeatable."""
    peek("tg.seed")
    _generators[:] = [np.random.default_rng(number)]
    assign(counter, _generators[0].spawn(1)[0].integers(2**64, dtype=np.uint64))


def generator() -> "np.random.Generator":
    """The generator for starting weights and shuffles."""
    peek("Drawing from the random generator")
    if not _generators:
        _generators.append(np.random.default_rng())
    return _generators[0]


def _scrambled(x: Array) -> Array:
    """SplitMix64's hash. Of numbers that lie `_STRIDE` apart it makes independent random bits."""
    x = (x ^ (x >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> 27)) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> 31)


@np.errstate(over="ignore")
def _next_count() -> Array:
    count = read(counter) + _STRIDE
    assign(counter, count)
    return count


@np.errstate(over="ignore")
def _bits(count: Array, shape: tuple[int, ...]) -> Array:
    positions = np.arange(math.prod(shape), dtype=np.uint64).reshape(shape)
    return _scrambled(positions * _STRIDE + _scrambled(count))


@np.errstate(over="ignore")
def _coarse_uniform(count: Array, shape: tuple[int, ...]) -> Array:
    key = _scrambled(count)
    x = np.arange(math.prod(shape), dtype=np.uint32).reshape(shape) + key.astype(np.uint32)
    x = (x ^ (x >> 16)) * np.uint32(0x7FEB352D) + (key >> 32).astype(np.uint32)
    x = (x ^ (x >> 15)) * np.uint32(0x846CA68B)
    return ((x ^ (x >> 16)) >> 8).astype(np.int32).astype(np.float32) * np.float32(2**-24)


# A draw is one op on one number, which is all that `recompute` need keep of it.
draw = Op("draw", lambda count, how, shape: how(count, shape), None, composite=True)


def bits(shape: tuple[int, ...]) -> Array:
    """64 fresh random bits for each element."""
    return draw(_next_count(), how=_bits, shape=shape)


def coarse_uniform(shape: tuple[int, ...]) -> Array:
    """Fresh float32 numbers in [0, 1), for dropout. The lowbias32 hash takes half the work of `bits`."""
    return draw(_next_count(), how=_coarse_uniform, shape=shape)


def get_state() -> dict[str, Any]:
    """All that decides future draws, as JSON."""
    return {"generator": generator().bit_generator.state, "counter": counter.item()}


def set_state(state: dict[str, Any]) -> None:
    """Continue from `get_state()`. A bad state changes nothing."""
    restored, count = np.random.default_rng(), np.uint64(state["counter"])
    restored.bit_generator.state = state["generator"]
    _generators[:] = [restored]
    assign(counter, count)
