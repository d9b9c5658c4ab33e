"""Starting weights. Each function fills a Value in place and returns it; `tg.seed` makes them repeatable.

A weight of shape (out, in, *kernel) has fan_in = in · Π kernel and fan_out = out · Π kernel.
"""

import math
from typing import Any

import numpy as np

from ..engine import Value
from ..engine.random import generator
from .inputs import float_dtype

_GAINS = {"linear": 1.0, "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2)}
_GAINS |= dict.fromkeys(("conv1d", "conv2d", "conv_transpose2d"), 1.0)


def constant_(p: Value, val: float) -> Value:
    """Every element `val`."""
    return _fill(p, val)


def zeros_(p: Value) -> Value:
    """All zeros: fine for a bias, but hidden neurons that start alike stay alike."""
    return _fill(p, 0)


def ones_(p: Value) -> Value:
    """All ones."""
    return _fill(p, 1)


def uniform_(p: Value, a: float = 0.0, b: float = 1.0) -> Value:
    """Uniform on [a, b)."""
    return _fill(p, generator().uniform(a, b, p.shape))


def normal_(p: Value, mean: float = 0.0, std: float = 1.0) -> Value:
    """Normal, with this mean and standard deviation."""
    return _fill(p, generator().normal(mean, std, p.shape))


def xavier_normal_(p: Value, gain: float = 1.0) -> Value:
    """Normal with σ = gain · √(2 / (fan_in + fan_out)): Glorot's start, for tanh and sigmoid."""
    return normal_(p, std=_xavier_std(p, gain))


def xavier_uniform_(p: Value, gain: float = 1.0) -> Value:
    """Uniform, with the σ of `xavier_normal_`."""
    return _uniform_with_std(p, _xavier_std(p, gain))


def kaiming_normal_(p: Value, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> Value:
    """Normal with σ = gain / √fan: He's start, for ReLU. `a` is the slope of a leaky ReLU."""
    return normal_(p, std=_kaiming_std(p, a, mode, nonlinearity))


def kaiming_uniform_(p: Value, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu") -> Value:
    """Uniform, with the σ of `kaiming_normal_`."""
    return _uniform_with_std(p, _kaiming_std(p, a, mode, nonlinearity))


def orthogonal_(p: Value, gain: float = 1.0) -> Value:
    """Orthonormal rows or, if there are fewer of those, columns, times `gain`: for a recurrent weight.

    Multiplying by it keeps lengths, so over many steps a signal neither dies out nor blows up.
    """
    columns, rows = _fans(p)["fan_in"], len(p)
    q, r = np.linalg.qr(generator().normal(size=(max(rows, columns), min(rows, columns))))
    q = q * np.sign(np.diag(r))  # without this, some directions would be likelier than others
    return _fill(p, gain * (q if rows >= columns else q.T).reshape(p.shape))


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor that makes up for how much an activation shrinks its input."""
    if nonlinearity == "leaky_relu":
        return math.sqrt(2 / (1 + (0.01 if param is None else param) ** 2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"No gain is known for {nonlinearity!r}. Choose from {[*_GAINS, 'leaky_relu']}.")
    return _GAINS[nonlinearity]


def weight_and_bias(shape: tuple[int, ...], bias: bool, dtype: Any) -> tuple[Value, Value | None]:
    """New parameters for a layer whose weight has the shape (out, in, ...)."""
    fan_in = math.prod(shape[1:])
    return parameter(shape, fan_in, dtype), parameter(shape[:1], fan_in, dtype) if bias else None


def parameter(shape: tuple[int, ...], fan: int, dtype: Any) -> Value:
    """A new parameter, uniform on ±1 / √fan as PyTorch's are."""
    bound = 1 / math.sqrt(fan)
    return Value(generator().uniform(-bound, bound, shape), dtype=float_dtype(dtype))


def _fill(p: Value, numbers: Any) -> Value:
    if not isinstance(p, Value):
        raise TypeError(f"nn.init fills a Value, such as layer.weight, not a {type(p).__name__}.")
    p.data = np.asarray(numbers)
    return p


def _uniform_with_std(p: Value, std: float) -> Value:
    return uniform_(p, -math.sqrt(3) * std, math.sqrt(3) * std)


def _fans(p: Value) -> dict[str, int]:
    if p.ndim < 2:
        raise ValueError(f"This start is for weights of shape (out, in, ...), not {p.shape}. Is it a bias?")
    return {"fan_in": p.size // p.shape[0], "fan_out": p.size // p.shape[1]}


def _xavier_std(p: Value, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(p).values()))


def _kaiming_std(p: Value, a: float, mode: str, nonlinearity: str) -> float:
    if mode not in ("fan_in", "fan_out"):
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', not {mode!r}.")
    return calculate_gain(nonlinearity, a) / math.sqrt(_fans(p)[mode])
