"""The settings of convolution and pooling, checked, for signals (one axis) and images (two)."""

from collections.abc import Sequence
from typing import NamedTuple

from ...engine import Value
from ..inputs import whole

Size = int | Sequence[int]
Ints = tuple[int, ...]


class Geometry(NamedTuple):
    """How windows lie on the input. Each field has an entry for each axis."""

    size: Ints
    stride: Ints
    dilation: Ints
    before: Ints  # the padding above and to the left
    after: Ints

    @property
    def spans(self) -> Ints:
        """How far a window reaches, with its gaps."""
        return tuple((n - 1) * gap + 1 for n, gap in zip(self.size, self.dilation))


def per_axis(axes: int, name: str, size: Size, least: int = 1) -> Ints:
    """One number for each axis, from those or from one for all."""
    sizes = tuple(size) if isinstance(size, Sequence) else (size,) * axes
    if len(sizes) != axes:
        raise ValueError(
            f"{name} must be one number{' or a (height, width) pair' * (axes - 1)}, not {size!r}."
        )
    return tuple(whole(name, n, least) for n in sizes)


def conv_geometry(axes: int, size: Size, stride: Size, padding: Size | str, dilation: Size) -> Geometry:
    """A convolution's settings."""
    size, stride = per_axis(axes, "kernel_size", size), per_axis(axes, "stride", stride)
    dilation = per_axis(axes, "dilation", dilation)
    if padding == "same":
        if max(stride) > 1:
            raise ValueError("padding='same' needs a stride of 1. Give the padding as a number.")
        lost = [(n - 1) * gap for n, gap in zip(size, dilation)]
        return Geometry(size, stride, dilation, tuple(n // 2 for n in lost), tuple(n - n // 2 for n in lost))
    if isinstance(padding, str) and padding != "valid":
        raise ValueError(f"padding must be a number, a pair, 'same' or 'valid', not {padding!r}.")
    margins = per_axis(axes, "padding", 0 if isinstance(padding, str) else padding, least=0)
    return Geometry(size, stride, dilation, margins, margins)


def pool_geometry(axes: int, size: Size, stride: Size | None, padding: Size, dilation: Size) -> Geometry:
    """A pooling layer's settings."""
    padding = per_axis(axes, "padding", padding, least=0)
    how = conv_geometry(axes, size, size if stride is None else stride, padding, dilation)
    if any(2 * margin > n for margin, n in zip(how.before, how.size)):
        raise ValueError(f"Pooling takes a padding of at most half the window {how.size}, not {how.before}.")
    return how


def end_margin(how: Geometry, padding: Size | str, output_padding: Size) -> Ints:
    """A transposed convolution's `output_padding`."""
    if isinstance(padding, str):
        raise ValueError(f"A transposed convolution takes its padding as a number, not {padding!r}.")
    extra = per_axis(2, "output_padding", output_padding, least=0)
    if any(n >= max(limits) for n, *limits in zip(extra, how.stride, how.dilation)):
        raise ValueError(
            f"output_padding must be less than the stride or the dilation, not {output_padding}."
        )
    return extra


def check_input(x: Value, axes: int, channels: int | None, how: Geometry | None = None) -> None:
    """Refuse what is no batch with these channels, or is too small for a window."""
    kind, layout, order = ("signals", "L", "0, 2, 1") if axes == 1 else ("images", "H, W", "0, 3, 1, 2")
    if x.ndim - axes not in (1, 2) or channels not in (None, x.shape[-axes - 1]):
        fix = ""
        if x.ndim == axes + 2 and x.shape[-1] == channels:
            fix = f" Your channels seem to come last: use x.transpose({order})."
        elif x.ndim == axes + 1 and channels == 1:
            fix = f" Give your {kind} a channel axis: x[:, None]."
        raise ValueError(
            f"Expected {kind} of shape (N, {channels or 'C'}, {layout}), but got {x.shape}.{fix}"
        )
    if not x.size:
        raise ValueError(f"There are no {kind} to work on: the shape is {x.shape}.")
    room = tuple(map(sum, zip(how.before, x.shape[-axes:], how.after))) if how else ()
    if how and any(span > length for span, length in zip(how.spans, room)):
        raise ValueError(
            f"A window that spans {how.spans} does not fit {kind} of shape {x.shape}, which measure {room} "
            f"with their padding. Use a smaller kernel, more padding or larger {kind}."
        )
