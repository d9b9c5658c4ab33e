"""Ops that move elements without changing them. Each derivative moves the gradient back."""

from functools import partial
from itertools import accumulate, product

import numpy as np

from ..core import Array, Op

Ints = tuple[int, ...]
moves = partial(Op, kind="moves")

reshape = moves(
    "reshape", lambda x, shape: x.reshape(shape), lambda grad, out, x, shape: grad.reshape(x.shape)
)
transpose = moves(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda grad, out, x, axes: grad.transpose([axes.index(i) for i in range(len(axes))]),
)
# The backward walk sums over broadcast axes for every op, so nothing is left to do here.
broadcast_to = moves("broadcast_to", lambda x, shape: np.full(shape, x), lambda grad, out, x, shape: grad)


def _cut(grad: Array, out: Array, *parts: Array, axis: int) -> list[Array]:
    """Each part gets the stretch of the gradient that it filled."""
    ends = accumulate(part.shape[axis] for part in parts)
    before = (slice(None),) * axis
    return [grad[(*before, slice(end - part.shape[axis], end))] for part, end in zip(parts, ends)]


concatenate = moves("concatenate", lambda *parts, axis: np.concatenate(parts, axis), _cut, variadic=True)
stack = moves(
    "stack",
    lambda *parts, axis: np.stack(parts, axis),
    lambda grad, out, *parts, axis: [grad[(slice(None),) * axis + (i,)] for i in range(len(parts))],
    variadic=True,
)


def _windows(x: Array, size: Ints, stride: Ints, dilation: Ints) -> Array:
    """Sliding windows over the last axes: (..., H, W) → (..., rows, columns, size[0], size[1]).

    out[..., i, j, u, v] = x[..., i · stride[0] + u · dilation[0], j · stride[1] + v · dilation[1]]
    """
    spans = [(n - 1) * gap + 1 for n, gap in zip(size, dilation)]
    every: Array = np.lib.stride_tricks.sliding_window_view(x, spans, tuple(range(-len(size), 0)))
    return every[(..., *(slice(None, None, step) for step in (*stride, *dilation)))]


def _overlap_add(patches: Array, shape: Ints, size: Ints, stride: Ints, dilation: Ints) -> Array:
    """Lay windows back where they came from, in an array of `shape`, adding where they overlap."""
    first = patches[(..., *[0] * len(size))]
    total: Array = np.zeros_like(first, shape=shape)
    counts = first.shape[-len(size) :]
    for offset in product(*map(range, size)):
        places = [
            slice(u * d, u * d + (n - 1) * s + 1, s) for u, d, n, s in zip(offset, dilation, counts, stride)
        ]
        total[(..., *places)] += patches[(..., *offset)]
    return total


# Each of this pair is the other's derivative. Convolution and pooling are built on them.
windows: Op = Op(
    "windows", _windows, lambda grad, out, x, **how: overlap_add(grad, shape=x.shape, **how), kind="selects"
)
overlap_add: Op = Op("overlap_add", _overlap_add, lambda grad, out, x, shape, **how: windows(grad, **how))
