"""Bringing signals and images to a given size, one axis at a time."""

# mypy: no-warn-return-any

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...engine import Value, stack
from ..inputs import as_floats, whole
from ..lacking import lacks

_AXES = {"nearest": (1, 2, 3), "linear": (1,), "bilinear": (2,), "trilinear": (3,)}  # that each mode resizes


def adaptive_avg_pool2d(x: Any, output_size: int | Sequence[int | None]) -> Value:
    """(..., H, W) → (..., H', W'). Row i is the mean of the rows from ⌊i H / H'⌋ up to ⌈(i + 1) H / H'⌉.

    Columns go likewise. A size of `None` leaves that axis as it is.
    """
    x = as_floats(x)
    if x.ndim not in (3, 4) or not x.size:
        raise ValueError(f"Expected images of shape (N, C, H, W) or (C, H, W), but got {x.shape}.")
    for axis, n in enumerate(_each("output_size", output_size, 2), x.ndim - 2):
        if n is not None:
            x = _averaged(x, axis, whole("output_size", n))
    return x


def _averaged(x: Value, axis: int, new: int) -> Value:
    old = x.shape[axis]
    if old % new == 0:
        return x.reshape(*x.shape[:axis], new, old // new, *x.shape[axis + 1 :]).mean(axis + 1)
    runs = [slice(i * old // new, math.ceil((i + 1) * old / new)) for i in range(new)]
    return stack([x[(*[slice(None)] * axis, run)].mean(axis) for run in runs], axis)


@lacks("recompute_scale_factor", "antialias")
def interpolate(
    x: Any,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Value:
    """Resize the axes after (N, C) to `size`, or to ⌊length · scale_factor⌋.

    "nearest" copies element ⌊i / scale⌋ to place i. "linear", "bilinear" and "trilinear" blend the two
    neighbours of (i + ½) / scale − ½, or with `align_corners` of i (length − 1) / (new length − 1).
    """
    check_resizing(size, scale_factor, mode, align_corners)
    x = as_floats(x)
    lengths = x.shape[2:]
    if len(lengths) not in _AXES[mode] or 0 in lengths:
        axes = " or ".join(map(str, _AXES[mode]))
        raise ValueError(f"mode={mode!r} takes (N, C) and {axes} more axes, but got shape {x.shape}.")
    for axis, given in enumerate(
        _each("The size or scale", scale_factor if size is None else size, len(lengths)), 2
    ):
        old = x.shape[axis]
        new = whole("The new size", math.floor(old * given) if size is None else given)
        step = 1 / given if size is None else old / new
        if new != old:
            how = (x, axis, new, step)
            x = _copied(*how) if mode == "nearest" else _blended(*how, align_corners)
    return x


def check_resizing(size: Any, scale_factor: Any, mode: str, align_corners: bool | None) -> None:
    """Refuse settings that fit no input."""
    if (size is None) == (scale_factor is None):
        raise ValueError("Pass either size or scale_factor.")
    if mode not in _AXES:
        raise ValueError(f"mode={mode!r} is not supported here. Choose from {list(_AXES)}.")
    if mode == "nearest" and align_corners is not None:
        raise ValueError("align_corners is for the modes that blend, such as mode='bilinear'.")


def _copied(x: Value, axis: int, new: int, step: float) -> Value:
    before, old, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if new % old == 0 and step == 1 / (new // old):  # plain repeats, whose gradient is a quick sum
        repeated = np.broadcast_to(np.expand_dims(x, axis + 1), (*before, old, new // old, *after))
        return repeated.reshape(*before, new, *after)  # type: ignore[return-value]
    places = np.arange(new, dtype=np.float32) * np.float32(step)  # rounded as PyTorch rounds them
    return x.take(np.minimum(places.astype(np.intp), old - 1), axis)


def _blended(x: Value, axis: int, new: int, step: float, align_corners: bool | None) -> Value:
    last = x.shape[axis] - 1
    places = (
        np.linspace(0, last, new) if align_corners else ((np.arange(new) + 0.5) * step - 0.5).clip(0, last)
    )
    share = (places % 1).reshape(-1, *[1] * (x.ndim - axis - 1))
    below, above = (x.take(near(places).astype(np.intp), axis) for near in (np.floor, np.ceil))
    return below * (1 - share) + above * share


def _each(name: str, given: Any, axes: int) -> Sequence[Any]:
    each = list(given) if np.iterable(given) else [given] * axes
    if len(each) != axes:
        raise ValueError(f"{name} must be one number, or one for each of {axes} axes, not {given!r}.")
    return each
