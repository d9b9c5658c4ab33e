"""Convolution and pooling, for images (N, C, H, W) and signals (N, C, L). N may be left out."""

# mypy: no-warn-return-any

from functools import partial
from typing import Any

import numpy as np

from ...engine import Op, Value
from ...engine.ops.shapes import windows
from ...engine.promises.discards import SUMS
from ...engine.transforms import batching
from ..inputs import as_floats, whole
from ..lacking import lacks
from .geometry import Geometry, Size, check_input, conv_geometry, end_margin, pool_geometry
from .layers import with_parameters
from .marks import AVG_POOL, CONVOLUTION, MAX_POOL, TRANSPOSED_CONVOLUTION, marked
from .sliding import padded, slide, spread

# `windows`, without the backward walk's record of which pixels no window covers: that doubles its cost.
_patches = Op("patches", lambda x, **how: windows(x, **how), *windows.derivatives, composite=True)
SUMS.add(_patches)
batching.RULES[_patches] = batching.unchanged


def conv1d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Value:
    """y[n, o, i] = bias[o] + Σ weight[o, c, u] · x[n, c, i·stride + u·dilation]: `conv2d` on one axis."""
    x, weight, *biases = _operands(1, x, weight, bias, groups)
    how = conv_geometry(1, weight.shape[2:], stride, padding, dilation)
    return _convolve(x, weight, *biases, how=how, groups=groups)


def conv2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size | str = 0,
    dilation: Size = 1,
    groups: int = 1,
) -> Value:
    """y[n, o, i, j] = bias[o] + Σ weight[o, c, u, v] · x[n, c, i·stride + u·dilation, j·stride + v·dilation].

    With `groups`, channels and filters are cut into that many runs, and a filter sees only its own run.
    """
    x, weight, *biases = _operands(2, x, weight, bias, groups)
    how = conv_geometry(2, weight.shape[2:], stride, padding, dilation)
    return _convolve(x, weight, *biases, how=how, groups=groups)


def _convolve(x: Value, weight: Value, *biases: Value, how: Geometry, groups: int) -> Value:
    check_input(x, len(how.size), weight.shape[1] * groups, how)
    y = slide(_batch_last(x, weight.ndim), weight, how=how, groups=groups)
    y = _batch_first(y + biases[0].reshape(-1, *[1] * (y.ndim - 1)) if biases else y, x)
    again = partial(_convolve, how=how, groups=groups)
    return marked(CONVOLUTION, y, x, weight, *biases, again=again, how=how, groups=groups)


def conv_transpose2d(
    x: Any,
    weight: Any,
    bias: Any = None,
    stride: Size = 1,
    padding: Size = 0,
    output_padding: Size = 0,
    groups: int = 1,
    dilation: Size = 1,
) -> Value:
    """`conv2d` backwards: each pixel adds its multiple of a filter to a larger image.

    y[n, o, i·stride + u·dilation, j·stride + v·dilation] += x[n, c, i, j] · weight[c, o, u, v]. Then
    `output_padding` is added below and to the right, and `padding` is cut off all round.
    """
    x, weight, *biases = _operands(2, x, weight, bias, groups, transposed=True)
    how = conv_geometry(2, weight.shape[2:], stride, padding, dilation)
    extra = end_margin(how, padding, output_padding)
    check_input(x, 2, len(weight))
    images, channels = _batch_last(x, 4), weight.shape[1] * groups
    full = [(n - 1) * step + span for n, step, span in zip(x.shape[-2:], how.stride, how.spans)]
    kept = [slice(cut, n + more - cut) for cut, n, more in zip(how.before, full, extra)]
    if any(part.start >= part.stop for part in kept):
        raise ValueError(f"padding={padding} cuts away all of the output for shape {x.shape}. Use less.")

    bare = how._replace(before=(0, 0), after=(0, 0))
    y = spread(images, weight, how=bare, groups=groups, shape=(channels, *full, images.shape[-1]))
    y = padded(y, (0, 0, 0, 0), (0, *extra, 0))[:, *kept]
    y = _batch_first(y + biases[0].reshape(channels, 1, 1, 1) if biases else y, x)
    settings = {"stride": stride, "padding": padding, "output_padding": output_padding, "dilation": dilation}
    again = partial(conv_transpose2d, groups=groups, **settings)
    return marked(TRANSPOSED_CONVOLUTION, y, x, weight, *biases, again=again, how=how, groups=groups)


def _operands(
    axes: int, x: Any, weight: Any, bias: Any, groups: int, transposed: bool = False
) -> tuple[Value, ...]:
    """x, the weight and the bias if there is one, checked against each other."""
    x, weight, *biases = with_parameters(x, weight, bias)
    fits = weight.ndim == axes + 2 and len(weight) % whole("groups", groups) == 0
    if not fits or any(b.shape != (weight.shape[1] * groups if transposed else len(weight),) for b in biases):
        layout = ("in, out / groups" if transposed else "out, in / groups") + (", k", ", kh, kw")[axes - 1]
        raise ValueError(
            f"This convolution takes a weight ({layout}) and a bias (out,), with channels that {groups=} "
            f"divides, but got {' and '.join(str(p.shape) for p in (weight, *biases))}."
        )
    return x, weight, *biases


def _batch_last(x: Value, ndim: int) -> Value:
    """(N, C, ...) → (C, ..., N)."""
    return x.transpose(*range(1, ndim), 0) if x.ndim == ndim else x[..., None]


def _batch_first(y: Value, x: Value) -> Value:
    """(C, ..., N) → (N, C, ...), or without N if `x` came without."""
    return y.transpose(-1, *range(y.ndim - 1)) if x.ndim == y.ndim else y.reshape(y.shape[:-1])


@lacks("ceil_mode", "return_indices")
def max_pool1d(
    x: Any, kernel_size: Size, stride: Size | None = None, padding: Size = 0, dilation: Size = 1
) -> Value:
    """The largest element of each window: `max_pool2d` on one axis."""
    return _pool(MAX_POOL, x, pool_geometry(1, kernel_size, stride, padding, dilation))


@lacks("ceil_mode", "return_indices")
def max_pool2d(
    x: Any, kernel_size: Size, stride: Size | None = None, padding: Size = 0, dilation: Size = 1
) -> Value:
    """The largest element of each window. Ties share the gradient; PyTorch gives it all to the first."""
    return _pool(MAX_POOL, x, pool_geometry(2, kernel_size, stride, padding, dilation))


@lacks("ceil_mode", "count_include_pad")
def avg_pool1d(x: Any, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> Value:
    """The mean of each window: `avg_pool2d` on one axis."""
    return _pool(AVG_POOL, x, pool_geometry(1, kernel_size, stride, padding, 1))


@lacks("ceil_mode", "count_include_pad", "divisor_override")
def avg_pool2d(x: Any, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> Value:
    """The mean of each window, counting the padding's zeros."""
    return _pool(AVG_POOL, x, pool_geometry(2, kernel_size, stride, padding, 1))


def _pool(kind: Op, x: Any, how: Geometry) -> Value:
    x, within = as_floats(x), tuple(range(-len(how.size), 0))
    patches = _pooling_windows(x, how, -np.inf if kind is MAX_POOL else 0)
    y = patches.max(within) if kind is MAX_POOL else patches.mean(within)
    return marked(kind, y, x, again=partial(_pool, kind, how=how))


def _pooling_windows(x: Value, how: Geometry, border: float) -> Value:
    """(..., H, W) → (..., H', W', kh, kw), with `border` as the padding."""
    axes = len(how.size)
    check_input(x, axes, None, how)
    if any(how.before):
        frame = np.pad(np.zeros(x.shape[-axes:]), list(zip(how.before, how.after)), constant_values=border)
        others = (0,) * (x.ndim - axes)
        x = padded(x, others + how.before, others + how.after) + frame
    return _patches(x, size=how.size, stride=how.stride, dilation=how.dilation)
