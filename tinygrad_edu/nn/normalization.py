"""Layers that bring activations to mean 0 and variance 1, then scale and shift them by learned amounts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import Value, assign, read
from . import functional as F
from .functional.normalization import shape_of
from .inputs import as_array, as_floats, float_dtype, whole
from .module import Module


class _BatchNorm(Module):
    layouts: dict[int, str]  # the shapes that it takes, by their number of axes

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        self.num_features, self.eps, self.momentum = whole("num_features", num_features), eps, momentum
        ones = np.ones(num_features, float_dtype(dtype))
        self.weight = Value(ones) if affine else None
        self.bias = Value(0 * ones) if affine else None
        self.running_mean = self.running_var = self.num_batches_tracked = None
        if track_running_stats:
            self.running_mean = Value(0 * ones, requires_grad=False)
            self.running_var = Value(ones, requires_grad=False)
            self.num_batches_tracked = Value(0, requires_grad=False, dtype=np.int64)

    def forward(self, x: Any) -> Value:
        like = self.running_mean if self.weight is None else self.weight
        x = as_floats(x, None if like is None else like.dtype)
        if x.ndim not in self.layouts or x.shape[1] != self.num_features:
            raise ValueError(
                f"{type(self).__name__} takes shape {' or '.join(self.layouts.values())} with "
                f"C = {self.num_features}, but got {x.shape}."
            )
        if self.num_batches_tracked is None or not self.training:
            mean, var = self.running_mean, self.running_var
            return F.batch_norm(x, mean, var, self.weight, self.bias, training=mean is None, eps=self.eps)
        batches = read(self.num_batches_tracked) + 1
        momentum = (1 / batches).astype(x.dtype) if self.momentum is None else self.momentum
        y = F.batch_norm(
            x, self.running_mean, self.running_var, self.weight, self.bias, True, momentum, self.eps
        )
        assign(self.num_batches_tracked, batches)
        return y


class BatchNorm1d(_BatchNorm):
    """Normalise each feature of (N, C) or (N, C, L) over the batch.

    In eval mode it uses running averages. `momentum=None` makes those the plain mean over all batches.
    """

    layouts = {2: "(N, C)", 3: "(N, C, L)"}  # noqa: RUF012


class BatchNorm2d(_BatchNorm):
    """As `BatchNorm1d`, for each channel of (N, C, H, W)."""

    layouts = {4: "(N, C, H, W)"}  # noqa: RUF012


class LayerNorm(Module):
    """Normalise each example over its last axes, which have the lengths `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape, self.eps = shape_of(normalized_shape), eps
        ones = np.ones(self.normalized_shape, float_dtype(dtype))
        self.weight = Value(ones) if elementwise_affine else None
        self.bias = Value(0 * ones) if elementwise_affine and bias else None

    def forward(self, x: Any) -> Value:
        return F.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """x / √(mean x² + eps) · weight, over the last axes: `LayerNorm` without the centring or the bias."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        self.normalized_shape, self.eps = shape_of(normalized_shape), eps
        ones = np.ones(self.normalized_shape, float_dtype(dtype))
        self.weight = Value(ones) if elementwise_affine else None

    def forward(self, x: Any) -> Value:
        return F.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class GroupNorm(Module):
    """Normalise each example of (N, C, ...) over each of `num_groups` runs of channels."""

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        *,
        bias: bool = True,
        dtype: Any = None,
    ) -> None:
        self.num_groups = whole("num_groups", num_groups)
        self.num_channels, self.eps = whole("num_channels", num_channels), eps
        if num_channels % num_groups:
            raise ValueError(
                f"num_channels ({num_channels}) must be a multiple of num_groups ({num_groups})."
            )
        ones = np.ones(num_channels, float_dtype(dtype))
        self.weight = Value(ones) if affine else None
        self.bias = Value(0 * ones) if affine and bias else None

    def forward(self, x: Any) -> Value:
        x = as_array(x)
        if self.weight is not None and x.shape[1:2] != self.weight.shape:
            raise ValueError(f"This GroupNorm takes shape (N, {self.num_channels}, ...), but got {x.shape}.")
        return F.group_norm(x, self.num_groups, self.weight, self.bias, self.eps)
