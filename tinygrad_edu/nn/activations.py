"""Activations as layers. The formulas are in `nn.functional`. PyTorch's `inplace` changes nothing."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Value
from . import functional as F
from .inputs import float_dtype, one_axis, whole
from .module import Module

__all__ = [
    "ELU", "GELU", "BinaryStep", "Hardtanh", "LeCunTanh", "LeakyReLU", "LogSoftmax", "PReLU", "ReLU", "SiLU",
    "Sigmoid", "Softmax", "Softplus", "Tanh",
]  # fmt: skip


class Activation(Module):
    """Any function as a layer, so that it shows in diagrams and diagnoses."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def forward(self, x: Any) -> Any:
        return self.function(x)

    def extra_repr(self) -> str:
        return getattr(self.function, "__name__", "")


class BinaryStep(Module):
    """1 where x ≥ 0, else 0. Its slope is 0, so nothing before it can learn."""

    forward = staticmethod(F.binary_step)


class Sigmoid(Module):
    """1 / (1 + e⁻ˣ)."""

    forward = staticmethod(F.sigmoid)


class Tanh(Module):
    """tanh x."""

    forward = staticmethod(F.tanh)


class LeCunTanh(Module):
    """1.7159 tanh(2x / 3)."""

    forward = staticmethod(F.lecun_tanh)


class _TakesInplace(Module):
    def __init__(self, inplace: bool = False) -> None:
        if not isinstance(inplace, bool):  # as in `ReLU(x)`, which the base class explains
            super().__init__(inplace)


class ReLU(_TakesInplace):
    """max(x, 0)."""

    forward = staticmethod(F.relu)


class SiLU(_TakesInplace):
    """x σ(x)."""

    forward = staticmethod(F.silu)


class Hardtanh(Module):
    """x, kept between `min_val` and `max_val`."""

    def __init__(self, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> None:
        self.min_val, self.max_val = min_val, max_val

    def forward(self, x: Any) -> Value:
        return F.hardtanh(x, self.min_val, self.max_val)


class LeakyReLU(Module):
    """x where x > 0, else negative_slope · x."""

    def __init__(self, negative_slope: float = 0.01, inplace: bool = False) -> None:
        self.negative_slope = negative_slope

    def forward(self, x: Any) -> Value:
        return F.leaky_relu(x, self.negative_slope)


class PReLU(Module):
    """A leaky ReLU that learns its slope: one for all inputs, or one for each channel (axis 1)."""

    def __init__(self, num_parameters: int = 1, init: float = 0.25, *, dtype: Any = None) -> None:
        self.weight = Value(np.full(whole("num_parameters", num_parameters), init, float_dtype(dtype)))

    def forward(self, x: Any) -> Value:
        return F.prelu(x, self.weight)


class ELU(Module):
    """x where x > 0, else alpha · (eˣ − 1)."""

    def __init__(self, alpha: float = 1.0, inplace: bool = False) -> None:
        self.alpha = alpha

    def forward(self, x: Any) -> Value:
        return F.elu(x, self.alpha)


class GELU(Module):
    """x Φ(x), where Φ is the standard normal distribution function. `approximate` may be "tanh"."""

    def __init__(self, approximate: str = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Any) -> Value:
        return F.gelu(x, self.approximate)


class Softplus(Module):
    """log(1 + exp(beta · x)) / beta."""

    def __init__(self, beta: float = 1.0, threshold: float = 20.0) -> None:
        self.beta, self.threshold = beta, threshold

    def forward(self, x: Any) -> Value:
        return F.softplus(x, self.beta, self.threshold)


class _AlongAnAxis(Module):
    def __init__(self, dim: int | None = None, *, axis: int | None = None) -> None:
        self.dim = one_axis(dim, axis, -1)


class Softmax(_AlongAnAxis):
    """eˣ / Σ eˣ along `dim`, the last by default. Leave it out before `cross_entropy`, which takes logits."""

    def forward(self, x: Any) -> Value:
        return F.softmax(x, self.dim)


class LogSoftmax(_AlongAnAxis):
    """x − log Σ eˣ along `dim`, the last by default."""

    def forward(self, x: Any) -> Value:
        return F.log_softmax(x, self.dim)
