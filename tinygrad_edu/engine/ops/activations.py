"""Activations that are one node in the graph, each in a form that cannot overflow."""

import numpy as np

from ..core import Array, Op
from .elementwise import elementwise, quiet, real
from .reductions import Axes, sum
from .shortcuts import zeroed


def _sigmoid(x: Array) -> Array:
    """σ(x) = 1 / (1 + e⁻ˣ), which for negative x is computed as eˣ / (1 + eˣ)."""
    small = np.exp(-abs(real(x)))
    return np.maximum(small, x >= 0) / (1 + small)


sigmoid = elementwise(
    "sigmoid", _sigmoid, lambda grad, out, x: grad * out * (1 - out), composite=True, invertible=True
)
relu = elementwise(
    "relu", lambda x: np.maximum(x, 0), lambda grad, out, x: zeroed(grad, x <= 0), composite=True
)
# log(1 + eˣ)
softplus = elementwise(
    "softplus",
    lambda x: np.maximum(x, 0) + np.log1p(np.exp(-abs(real(x)))),
    lambda grad, out, x: grad * sigmoid(x),
    composite=True,
)


@quiet
def _softmax(x: Array, axis: Axes) -> Array:
    """eˣ / Σ eˣ. Subtracting the maximum first changes nothing, but keeps eˣ at or below 1."""
    powers = np.exp(real(x) - x.max(axis, keepdims=True))
    return powers / sum(powers, axis=axis, keepdims=True)


@quiet
def _log_softmax(x: Array, axis: Axes) -> Array:
    """x − log Σ eˣ."""
    shifted = real(x) - x.max(axis, keepdims=True)
    return shifted - np.log(sum(np.exp(shifted), axis=axis, keepdims=True))


@quiet
def _logsumexp(x: Array, axis: Axes) -> Array:
    """log Σ eˣ, with the summed axes kept at length 1."""
    top = real(x.max(axis, keepdims=True))
    shift = np.where(np.isfinite(top), top, 0)
    return shift + np.log(sum(np.exp(x - shift), axis=axis, keepdims=True))


softmax = Op(
    "softmax",
    _softmax,
    lambda grad, out, x, axis: out * (grad - sum(grad * out, axis=axis, keepdims=True)),
    composite=True,
    invertible=True,
)
log_softmax = Op(
    "log_softmax",
    _log_softmax,
    lambda grad, out, x, axis: grad - np.exp(out) * sum(grad, axis=axis, keepdims=True),
    composite=True,
)
logsumexp = Op(
    "logsumexp", _logsumexp, lambda grad, out, x, axis: grad * softmax(x, axis=axis), composite=True
)
