"""Layers for images (N, C, H, W) and signals (N, C, L). A size is one number, or one for each axis."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..engine import Value
from . import functional as F
from . import init
from .functional.geometry import Size, conv_geometry, end_margin, pool_geometry
from .functional.resizing import check_resizing
from .inputs import whole
from .lacking import lacks
from .module import Module


class _Conv(Module):
    axes, transposed = 2, False

    @lacks("padding_mode")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        self.in_channels = whole("in_channels", in_channels)
        self.out_channels, self.groups = whole("out_channels", out_channels), whole("groups", groups)
        if in_channels % groups or out_channels % groups:
            raise ValueError(f"{groups=} must divide both {in_channels=} and {out_channels=}.")
        how = conv_geometry(self.axes, kernel_size, stride, padding, dilation)
        self.kernel_size, self.stride, self.dilation = how.size, how.stride, how.dilation
        self.padding: Any = padding if isinstance(padding, str) else how.before
        rows, columns = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        shape = (rows, columns // groups, *how.size)
        self.weight = init.parameter(shape, math.prod(shape[1:]), dtype)
        self.bias = init.parameter((out_channels,), math.prod(shape[1:]), dtype) if bias else None

    def extra_repr(self) -> str:
        ones, zeros = (1,) * self.axes, (0,) * self.axes
        usual = {"stride": ones, "padding": zeros, "output_padding": zeros, "dilation": ones, "groups": 1}
        changed = [f"{name}={x!r}" for name in usual if (x := getattr(self, name, zeros)) != usual[name]]
        return ", ".join([f"{self.in_channels}, {self.out_channels}, {self.kernel_size}", *changed])


class Conv1d(_Conv):
    """`Conv2d` for signals: (N, in_channels, L) → (N, out_channels, L')."""

    axes = 1

    def forward(self, x: Any) -> Value:
        return F.conv1d(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class Conv2d(_Conv):
    """Slide learned filters over images: (N, in_channels, H, W) → (N, out_channels, H', W').

    `weight` is (out_channels, in_channels / groups, kh, kw). `padding` may also be "same" or "valid".
    H' = (H + 2 padding − dilation (kh − 1) − 1) // stride + 1
    """

    def forward(self, x: Any) -> Value:
        return F.conv2d(x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)


class ConvTranspose2d(_Conv):
    """`Conv2d` backwards, which enlarges images: (N, in_channels, H, W) → (N, out_channels, H', W').

    `weight` is (in_channels, out_channels / groups, kh, kw).
    H' = (H − 1) stride − 2 padding + dilation (kh − 1) + output_padding + 1
    """

    transposed = True

    @lacks("padding_mode")
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size = 0,
        output_padding: Size = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Size = 1,
        *,
        dtype: Any = None,
    ) -> None:
        how = conv_geometry(2, kernel_size, stride, padding, dilation)
        self.output_padding = end_margin(how, padding, output_padding)
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, dtype=dtype
        )

    @lacks("output_size")
    def forward(self, x: Any) -> Value:
        settings = self.stride, self.padding, self.output_padding, self.groups, self.dilation
        return F.conv_transpose2d(x, self.weight, self.bias, *settings)


class _MaxPool(Module):
    axes: int
    function: Callable[..., Value]

    @lacks("ceil_mode", "return_indices")
    def __init__(
        self, kernel_size: Size, stride: Size | None = None, padding: Size = 0, dilation: Size = 1
    ) -> None:
        pool_geometry(self.axes, kernel_size, stride, padding, dilation)  # bad settings fail now
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding, self.dilation = padding, dilation

    def forward(self, x: Any) -> Value:
        return self.function(x, self.kernel_size, self.stride, self.padding, self.dilation)


class MaxPool1d(_MaxPool):
    """`MaxPool2d` for signals: (N, C, L) → (N, C, L')."""

    axes, function = 1, staticmethod(F.max_pool1d)


class MaxPool2d(_MaxPool):
    """The largest element of each window. `stride` is the window's size unless told."""

    axes, function = 2, staticmethod(F.max_pool2d)


class _AvgPool(Module):
    axes: int
    function: Callable[..., Value]

    @lacks("ceil_mode", "count_include_pad", "divisor_override")
    def __init__(self, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> None:
        pool_geometry(self.axes, kernel_size, stride, padding, 1)
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        self.padding = padding

    def forward(self, x: Any) -> Value:
        return self.function(x, self.kernel_size, self.stride, self.padding)


class AvgPool1d(_AvgPool):
    """`AvgPool2d` for signals: (N, C, L) → (N, C, L')."""

    axes, function = 1, staticmethod(F.avg_pool1d)


class AvgPool2d(_AvgPool):
    """The mean of each window, padding included. `stride` is the window's size unless told."""

    axes, function = 2, staticmethod(F.avg_pool2d)


class AdaptiveAvgPool2d(Module):
    """Means over whatever windows give (N, C, *output_size). With 1, the mean of each whole channel."""

    def __init__(self, output_size: int | Sequence[int | None]) -> None:
        self.output_size = output_size

    def forward(self, x: Any) -> Value:
        return F.adaptive_avg_pool2d(x, self.output_size)


class Upsample(Module):
    """Resize the axes after (N, C) to `size`, or by `scale_factor`. See `functional.interpolate`."""

    @lacks("recompute_scale_factor")
    def __init__(
        self,
        size: Size | None = None,
        scale_factor: float | Sequence[float] | None = None,
        mode: str = "nearest",
        align_corners: bool | None = None,
    ) -> None:
        check_resizing(size, scale_factor, mode, align_corners)
        self.size, self.scale_factor, self.mode, self.align_corners = size, scale_factor, mode, align_corners

    def forward(self, x: Any) -> Value:
        return F.interpolate(x, self.size, self.scale_factor, self.mode, self.align_corners)
