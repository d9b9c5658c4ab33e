"""Activations. At a kink, each has PyTorch's slope. `inplace` changes nothing: use the result."""

# mypy: no-warn-return-any

import math
from typing import Any

import numpy as np

from ...engine import Value, where
from ...engine.ops import activations as ops
from ...engine.ops.elementwise import elementwise, flat
from ...engine.ops.gaussian import normal_cdf
from ...engine.ops.shortcuts import zeroed
from ..inputs import as_floats, one_axis

_step = elementwise(
    "binary_step", lambda x: np.where(x != x, x, (x >= 0).astype(x.dtype)), flat, composite=True
)
hardtanh_op = elementwise(
    "hardtanh",
    lambda x, low, high: np.minimum(np.maximum(x, low), high),
    lambda grad, out, x, low, high: zeroed(grad, (x <= low) | (x >= high)),
    composite=True,
)
_leaky_relu = elementwise(
    "leaky_relu",
    lambda x, slope: np.maximum(x, 0) + slope * np.minimum(x, 0),
    lambda grad, out, x, slope: np.where(x > 0, grad, grad * slope),
    lambda grad, out, x, slope: grad * np.minimum(x, 0),
    composite=True,
)
_elu = elementwise(
    "elu",
    lambda x, alpha: np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0)),
    lambda grad, out, x, alpha: np.where(x > 0, grad, grad * (out + alpha)),
    composite=True,
)


def binary_step(x: Any) -> Value:
    """1 where x ≥ 0, else 0. Its slope is 0, so nothing before it can learn."""
    return _step(as_floats(x))


def sigmoid(x: Any) -> Value:
    """σ(x) = 1 / (1 + e⁻ˣ)."""
    return as_floats(x).sigmoid()


def tanh(x: Any) -> Value:
    """tanh x = 2σ(2x) − 1."""
    return as_floats(x).tanh()


def lecun_tanh(x: Any) -> Value:
    """1.7159 tanh(2x / 3), scaled so that ±1 goes to ±1."""
    return 1.7159 * tanh(as_floats(x) * (2 / 3))


def hardtanh(x: Any, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Value:
    """x, kept between `min_val` and `max_val`. At a bound the slope is 0."""
    if min_val > max_val:
        raise ValueError(f"min_val ({min_val}) must not be above max_val ({max_val}).")
    return hardtanh_op(as_floats(x), low=float(min_val), high=float(max_val))


def relu(x: Any, inplace: bool = False) -> Value:
    """max(x, 0)."""
    return as_floats(x).relu()


def leaky_relu(x: Any, negative_slope: float = 0.01, inplace: bool = False) -> Value:
    """x where x > 0, else negative_slope · x."""
    return _leaky_relu(as_floats(x), negative_slope)


def prelu(x: Any, weight: Any) -> Value:
    """A leaky ReLU with learned slopes: `weight` holds one, or one for each channel (axis 1) of x."""
    weight = as_floats(weight)
    x = as_floats(x, weight.dtype)
    if weight.size == 1:
        return _leaky_relu(x, weight.reshape(()))
    if x.shape[1:2] != weight.shape:
        raise ValueError(
            f"Slopes of shape {weight.shape} need an input (N, {weight.size}, ...), not {x.shape}."
        )
    return _leaky_relu(x, weight.reshape((-1,) + (1,) * (x.ndim - 2)))


def elu(x: Any, alpha: float = 1.0, inplace: bool = False) -> Value:
    """x where x > 0, else alpha · (eˣ − 1)."""
    return _elu(as_floats(x), alpha=float(alpha))


def gelu(x: Any, approximate: str = "none") -> Value:
    """x Φ(x), where Φ is the standard normal distribution function.

    With `approximate="tanh"`, Φ(x) ≈ (1 + tanh(√(2/π) (x + 0.044715 x³))) / 2.
    """
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}.")
    x = as_floats(x)
    if approximate == "none":
        return x * normal_cdf(x)
    return x * (0.5 + 0.5 * tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * x**2)))


def silu(x: Any, inplace: bool = False) -> Value:
    """x σ(x), also called swish."""
    x = as_floats(x)
    return x * x.sigmoid()


def softplus(x: Any, beta: float = 1.0, threshold: float = 20.0) -> Value:
    """log(1 + exp(beta · x)) / beta, a smooth ReLU. It is x itself where beta · x > threshold."""
    x = as_floats(x)
    scaled = x if beta == 1 else beta * x
    smooth = ops.softplus(scaled)
    return where(scaled > threshold, x, smooth if beta == 1 else smooth / beta)


def softmax(x: Any, dim: int | None = None, *, axis: int | None = None) -> Value:
    """eˣ / Σ eˣ along `dim`, the last by default."""
    return as_floats(x).softmax(one_axis(dim, axis, -1))


def log_softmax(x: Any, dim: int | None = None, *, axis: int | None = None) -> Value:
    """x − log Σ eˣ along `dim`, the last by default."""
    return as_floats(x).log_softmax(one_axis(dim, axis, -1))
