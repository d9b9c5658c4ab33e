"""(x − mean) / √(variance + eps) · weight + bias, with the statistics of a batch or of an example."""

# mypy: no-warn-return-any

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Value, assign
from ...engine.ops import reductions
from ...engine.ops.elementwise import elementwise
from ..inputs import as_floats, whole


def layer_norm(
    x: Any, normalized_shape: int | Sequence[int], weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Value:
    """Normalise each example over its last axes, which have the lengths `normalized_shape`."""
    x, shape = _like_weight(x, weight), shape_of(normalized_shape)
    mean, variance = _moments(x, _last_axes(x, shape))
    return _affine(_standardize(x, mean, 1 / (variance + eps).sqrt()), weight, bias, shape)


def rms_norm(
    x: Any, normalized_shape: int | Sequence[int], weight: Any = None, eps: float | None = None
) -> Value:
    """x / √(mean x² + eps) · weight: `layer_norm` without centring. By default `eps` is the dtype's own."""
    x, shape = _like_weight(x, weight), shape_of(normalized_shape)
    wide = as_floats(x, np.result_type(x.dtype, np.float32))  # float16's squares overflow from 256 on
    power = (wide**2).mean(_last_axes(x, shape), keepdims=True)
    eps = float(np.finfo(wide.dtype).eps) if eps is None else eps
    return _affine(wide * (1 / (power + eps).sqrt()), weight, None, shape).astype(x.dtype, copy=False)


def group_norm(x: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Value:
    """Normalise each example of x (N, C, ...) over each of `num_groups` runs of channels."""
    x, groups = _like_weight(x, weight), whole("num_groups", num_groups)
    if x.ndim < 2 or x.shape[1] % groups:
        raise ValueError(f"group_norm takes shape (N, C, ...) with C a multiple of {groups}, not {x.shape}.")
    grouped = x.reshape(len(x), groups, x.shape[1] // groups, *x.shape[2:])
    mean, variance = _moments(grouped, tuple(range(2, grouped.ndim)))
    shape = grouped.shape[1:3] + (1,) * (x.ndim - 2)
    return _by_channel(grouped, mean, variance + eps, weight, bias, shape).reshape(x.shape)


def batch_norm(
    x: Any,
    running_mean: Value | None,
    running_var: Value | None,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: Any = 0.1,
    eps: float = 1e-5,
) -> Value:
    """Normalise each channel of x (N, C, ...).

    In training it uses the batch's statistics, and moves the running ones `momentum` of the way to them.
    Otherwise it uses the running ones.
    """
    x = _like_weight(x, weight)
    if x.ndim < 2:
        raise ValueError(f"batch_norm takes shape (N, C, ...), but got {x.shape}.")
    shape, count = (x.shape[1],) + (1,) * (x.ndim - 2), x.size // x.shape[1]
    if not training:
        mean, variance = (
            as_floats(running, x.dtype).reshape(shape) for running in (running_mean, running_var)
        )
        return _by_channel(x, mean, variance + eps, weight, bias, shape)
    if count < 2:
        raise ValueError(
            f"In training, batch norm needs at least 2 numbers for each channel, but got shape {x.shape}. "
            "To predict, call model.eval(). To train, choose a batch size that leaves no batch of one row."
        )
    mean, variance = _moments(x, (0, *range(2, x.ndim)))
    y = _by_channel(x, mean, variance + eps, weight, bias, shape)
    _move(running_mean, mean.detach(), momentum)
    _move(running_var, variance.detach() * (count / (count - 1)), momentum)  # the unbiased estimate
    return y


def shape_of(normalized_shape: int | Sequence[int]) -> tuple[int, ...]:
    """One length or several as a shape."""
    lengths = normalized_shape if isinstance(normalized_shape, Sequence) else [normalized_shape]
    return tuple(whole("normalized_shape", n) for n in lengths)


def _like_weight(x: Any, weight: Any) -> Value:
    return as_floats(x, weight.dtype if isinstance(weight, Value) else None)


def _last_axes(x: Value, shape: tuple[int, ...]) -> tuple[int, ...]:
    if x.shape[-len(shape) :] != shape:
        raise ValueError(f"This norm takes a shape that ends in {shape}, but got {x.shape}.")
    return tuple(range(-len(shape), 0))


def _moments(x: Value, axes: tuple[int, ...]) -> tuple[Value, Value]:
    return x.mean(axes, keepdims=True), reductions.variance(x, axis=tuple(sorted(i % x.ndim for i in axes)))


# One node in place of three, each of which would keep an array like x and a gradient for it.
_standardize = elementwise(
    "standardize",
    lambda x, mean, scale, shift=None: (x - mean) * scale if shift is None else (x - mean) * scale + shift,
    lambda grad, out, x, mean, scale, shift=None: grad * scale,
    lambda grad, out, x, mean, scale, shift=None: grad * -scale,
    lambda grad, out, x, mean, scale, shift=None: (x - mean) * grad,
    lambda grad, out, x, mean, scale, shift: grad,
    composite=True,
)


def _by_channel(
    x: Value, mean: Value, variance: Value, weight: Any, bias: Any, shape: tuple[int, ...]
) -> Value:
    """(x − mean) / √variance · weight + bias, where the weight joins the scale while both are small."""
    scale = _affine(1 / variance.sqrt(), weight, None, shape)
    return _standardize(x, mean, scale, *([] if bias is None else [_shaped(as_floats(bias, x.dtype), shape)]))


def _affine(y: Value, weight: Any, bias: Any, shape: tuple[int, ...]) -> Value:
    if weight is not None:
        y = y * _shaped(as_floats(weight, y.dtype), shape)
    return y if bias is None else y + _shaped(as_floats(bias, y.dtype), shape)


def _shaped(p: Value, shape: tuple[int, ...]) -> Value:
    return p if p.shape == shape else p.reshape(shape)


def _move(running: Value | None, batch: Value, momentum: Any) -> None:
    if running is None:
        return
    if not isinstance(running, Value) or running.requires_grad:
        raise TypeError(
            "Running statistics are updated in place, so they must be Value(..., requires_grad=False)."
        )
    moved = (1 - momentum) * running + momentum * batch.reshape(running.shape)
    assign(running, moved.astype(running.dtype, copy=False))
