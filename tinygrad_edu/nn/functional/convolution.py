"""Convolution and pooling, for images (N, C, H, W) or a single one (C, H, W)."""

# mypy: no-warn-return-any

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array, Op, Value
from ...engine.ops.indexing import scatter
from ...engine.ops.shapes import windows
from ...engine.promises.discards import SUMS
from ...engine.transforms import batching
from ..inputs import as_floats, whole
from .layers import with_parameters

Size = int | Sequence[int]
Ints = tuple[int, ...]

# `windows`, without the backward walk's record of which pixels no window covers: that doubles its cost.
_patches = Op("patches", lambda x, **how: windows(x, **how), *windows.derivatives, composite=True)
SUMS.add(_patches)
batching.RULES[_patches] = batching.unchanged


class Geometry(NamedTuple):
    """How windows lie on an image. Each field has an entry for the height and one for the width."""

    size: Ints
    stride: Ints
    dilation: Ints
    before: Ints  # the padding above and to the left
    after: Ints


def conv2d(
    x: Any, weight: Any, bias: Any = None, stride: Size = 1, padding: Size | str = 0, dilation: Size = 1
) -> Value:
    """y[n, o, i, j] = bias[o] + Σ weight[o, c, u, v] · x[n, c, i·stride + u·dilation, j·stride + v·dilation].

    Each window is laid out as a column, which turns the whole convolution into one matrix product.
    """
    x, weight, *biases = with_parameters(x, weight, bias)
    if weight.ndim != 4 or any(b.shape != weight.shape[:1] for b in biases):
        shapes = " and ".join(str(p.shape) for p in (weight, *biases))
        raise ValueError(f"conv2d takes a weight (out, in, kh, kw) and a bias (out,), but got {shapes}.")
    filters, channels = weight.shape[:2]
    how = conv_geometry(weight.shape[2:], stride, padding, dilation)
    _check_images(x, how, channels)

    # With the batch as the innermost axis, every copy and sum below runs along long rows of memory.
    images = x.transpose(1, 2, 3, 0) if x.ndim == 4 else x[..., None]  # (C, H, W, N)
    images = _padded(images, (0, *how.before, 0), (0, *how.after, 0))
    patches = _patches(images, size=(*how.size, 1), stride=(*how.stride, 1), dilation=(*how.dilation, 1))
    places = patches.shape[1:4]  # (H', W', N)
    columns = patches.transpose(0, 4, 5, 6, 1, 2, 3).reshape(weight.size // filters, -1)
    y = weight.reshape(filters, -1) @ columns
    if biases:
        y = y + biases[0].reshape(filters, 1)
    return (
        y.reshape(filters, *places).transpose(3, 0, 1, 2) if x.ndim == 4 else y.reshape(filters, *places[:2])
    )


def max_pool2d(
    x: Any, kernel_size: Size, stride: Size | None = None, padding: Size = 0, dilation: Size = 1
) -> Value:
    """The largest element of each window. Ties share the gradient; PyTorch gives it all to the first."""
    return _pooling_windows(x, pool_geometry(kernel_size, stride, padding, dilation), -np.inf).max((-2, -1))


def avg_pool2d(x: Any, kernel_size: Size, stride: Size | None = None, padding: Size = 0) -> Value:
    """The mean of each window, counting the padding's zeros."""
    return _pooling_windows(x, pool_geometry(kernel_size, stride, padding, 1), 0).mean((-2, -1))


def _pooling_windows(x: Any, how: Geometry, border: float) -> Value:
    """(..., H, W) → (..., H', W', kh, kw), with `border` as the padding."""
    x = as_floats(x)
    _check_images(x, how, None)
    if any(how.before):
        frame = np.pad(np.zeros(x.shape[-2:]), list(zip(how.before, how.after)), constant_values=border)
        others = (0,) * (x.ndim - 2)
        x = _padded(x, others + how.before, others + how.after) + frame
    return _patches(x, size=how.size, stride=how.stride, dilation=how.dilation)


def _padded(x: Value, before: Ints, after: Ints) -> Array:
    """`x` amid zeros, and in any case laid out in memory in the order of its axes."""
    if not any(before + after):
        return x.reshape(-1).reshape(x.shape)
    key = tuple(slice(start, start + n) for start, n in zip(before, x.shape))
    return scatter(x, key=key, shape=tuple(map(sum, zip(before, x.shape, after))))


def _check_images(x: Value, how: Geometry, channels: int | None) -> None:
    if x.ndim not in (3, 4) or channels not in (None, x.shape[-3]):
        fix = ""
        if x.ndim == 4 and x.shape[-1] == channels:
            fix = " Your channels seem to come last: use x.transpose(0, 3, 1, 2)."
        elif x.ndim == 3 and channels == 1:
            fix = " Give grey images a channel axis: x[:, None]."
        raise ValueError(f"Expected images of shape (N, {channels or 'C'}, H, W), but got {x.shape}.{fix}")
    if not x.size:
        raise ValueError(f"There are no images to work on: the shape is {x.shape}.")
    spans = tuple((n - 1) * gap + 1 for n, gap in zip(how.size, how.dilation))
    room = tuple(map(sum, zip(how.before, x.shape[-2:], how.after)))
    if any(span > length for span, length in zip(spans, room)):
        raise ValueError(
            f"A window that spans {spans} does not fit images of shape {x.shape}, which measure {room} with "
            "their padding. Use a smaller kernel, more padding or larger images."
        )


def pair(name: str, size: Size, least: int = 1) -> Ints:
    """One number or two as (height, width)."""
    sizes = tuple(size) if isinstance(size, Sequence) else (size, size)
    if len(sizes) != 2:
        raise ValueError(f"{name} must be one number or a (height, width) pair, not {size!r}.")
    return tuple(whole(name, n, least) for n in sizes)


def conv_geometry(size: Size, stride: Size, padding: Size | str, dilation: Size) -> Geometry:
    """A convolution's settings, checked."""
    size, stride, dilation = pair("kernel_size", size), pair("stride", stride), pair("dilation", dilation)
    if padding == "same":
        if stride != (1, 1):
            raise ValueError("padding='same' needs a stride of 1. Give the padding as a number.")
        lost = [(n - 1) * gap for n, gap in zip(size, dilation)]
        return Geometry(size, stride, dilation, tuple(n // 2 for n in lost), tuple(n - n // 2 for n in lost))
    if isinstance(padding, str) and padding != "valid":
        raise ValueError(f"padding must be a number, a pair, 'same' or 'valid', not {padding!r}.")
    margins = pair("padding", 0 if isinstance(padding, str) else padding, least=0)
    return Geometry(size, stride, dilation, margins, margins)


def pool_geometry(size: Size, stride: Size | None, padding: Size, dilation: Size) -> Geometry:
    """A pooling layer's settings, checked."""
    how = conv_geometry(size, size if stride is None else stride, pair("padding", padding, least=0), dilation)
    if any(2 * margin > n for margin, n in zip(how.before, how.size)):
        raise ValueError(f"Pooling takes a padding of at most half the window {how.size}, not {how.before}.")
    return how
