"""One op on a whole batch of examples at once. The batch is a new first axis of the inputs that have one.

A rule gets the op as it was called on one example, the inputs, and which of them are batched. An elementwise
op needs no rule, and one that has none is called once for each example.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..core import Array, Op
from ..ops import ALL, elementwise, indexing, linalg, shapes
from ..value import Value
from .script import Call

Flags = list[bool]
BatchRule = Callable[[Call, list[Value], Flags], Any]  # it may decline, with `None`


def batched(call: Call, inputs: list[Value], flags: Flags) -> Value:
    """`call.op` for every example: shape (n, *call.result.shape)."""
    result = _rule_for(call.op)(call, inputs, flags)
    return _full(_one_by_one(call, inputs, flags) if result is None else result, call, inputs, flags)


def _rule_for(op: Op) -> BatchRule:
    if op in RULES:
        return RULES[op]
    if op.kind == "elementwise":
        return _broadcasting
    return _built_in if ALL.get(op.name) is op else _one_by_one


def _count(inputs: list[Value], flags: Flags) -> int:
    return len(inputs[flags.index(True)])


def _full(result: Value, call: Call, inputs: list[Value], flags: Flags) -> Value:
    """An op may have ignored the only input that was batched."""
    shape = (_count(inputs, flags), *call.result.shape)
    return result if result.shape == shape else shapes.broadcast_to(result, shape=shape)


def _repeated(x: Value, is_batched: bool, count: int) -> Any:
    return x if is_batched else shapes.broadcast_to(x, shape=(count, *x.shape))


def _padded(x: Value, ndim: int) -> Any:
    """A batch, with axes of length 1 after the first, so that each example has `ndim` axes."""
    missing = ndim + 1 - x.ndim
    return x.reshape(len(x), *[1] * missing, *x.shape[1:]) if missing > 0 else x


def _one_by_one(call: Call, inputs: list[Value], flags: Flags) -> Any:
    rows = [[x[i] if flag else x for x, flag in zip(inputs, flags)] for i in range(_count(inputs, flags))]
    return np.stack([call.op(*row, **call.options) for row in rows]) if rows else call.result.detach()


def _broadcasting(call: Call, inputs: list[Value], flags: Flags) -> Any:
    """NumPy broadcasts from the last axis, so an input with no batch axis is shared by all examples."""
    ndim = max(x.ndim for x in call.inputs)
    return call.op(*[_padded(x, ndim) if flag else x for x, flag in zip(inputs, flags)], **call.options)


def _built_in(call: Call, inputs: list[Value], flags: Flags) -> Any:
    """The ops that work along axes have them shifted by one. Linear algebra takes leading axes as a batch."""
    if "axis" not in call.options:
        return _broadcasting(call, inputs, flags) if call.op in linalg.ON_MATRICES else None
    count, axis, like = _count(inputs, flags), call.options["axis"], call.inputs[0]
    inputs = [_repeated(x, flag, count) for x, flag in zip(inputs, flags)]
    if axis is None or (isinstance(axis, int) and not like.ndim and not call.op.variadic):
        inputs, axis = [inputs[0].reshape(count, like.size)], 0
    axis = tuple(i + 1 for i in axis) if isinstance(axis, tuple) else axis + (axis >= 0)
    return _as_examples(call.op(*inputs, **call.options | {"axis": axis}), call, count)


def _as_examples(x: Value, call: Call, count: int) -> Any:
    shape = (count, *call.result.shape)
    return x if x.shape == shape else x.reshape(shape)


def _to_shape(call: Call, inputs: list[Value], flags: Flags) -> Any:
    x = _padded(inputs[0], call.result.ndim) if call.op is shapes.broadcast_to else inputs[0]
    return call.op(x, **call.options | {"shape": (len(x), *call.result.shape)})


def _transpose(call: Call, inputs: list[Value], flags: Flags) -> Any:
    return shapes.transpose(inputs[0], axes=(0, *(axis + 1 for axis in call.options["axes"])))


def _matmul(call: Call, inputs: list[Value], flags: Flags) -> Any:
    """A batch that meets one shared matrix becomes more rows, so that it is one large product."""
    (a, b), (left, right), count = inputs, call.inputs, _count(inputs, flags)
    if not flags[1] and b.ndim <= 2:
        return _as_examples(a.reshape(np.prod(a.shape[:-1]), a.shape[-1]) @ b, call, count)
    if not flags[0] and a.ndim <= 2 and right.ndim == 1:
        return b @ a.T
    a, b = a[..., None, :] if left.ndim == 1 else a, b[..., None] if right.ndim == 1 else b
    ndim = max(left.ndim, right.ndim, 2)
    a, b = _padded(a, ndim) if flags[0] else a, _padded(b, ndim) if flags[1] else b
    return _as_examples(a * b if left.shape[-1] == 1 else a @ b, call, count)


def _correlate(call: Call, inputs: list[Value], flags: Flags) -> Any:
    a, v = inputs
    spans = shapes.windows(a, size=v.shape[-1:], stride=(1,), dilation=(1,))
    return (spans @ v[..., None])[..., 0]


def _indexing(call: Call, inputs: list[Value], flags: Flags) -> Any:
    """`index`, and `scatter`, which is its mirror image. The batch gets a part of its own in the key."""
    key, (x, *arrays), count = call.options["key"], inputs, _count(inputs, flags)
    whole, picked = (call.inputs[0], call.result)[:: 1 if call.op is indexing.index else -1]
    has_masks = any(array.dtype == bool for array in arrays)
    if any(isinstance(part, bool) for part in key) or (has_masks and any(flags[1:])):
        return None
    width = max([1 if array.dtype == bool else array.ndim for array in call.inputs[1:]], default=0)
    at, together = _place_of_picks(key, picked.ndim - width) if arrays else (0, True)
    axes = list(range(picked.ndim + 1))  # of the batched op's picked side: which is which of the examples'
    if any(flags[1:]):  # each example picks its own: NumPy puts the batch and the picks' axes first
        shared = not flags[0] and call.op is indexing.index
        x = x[None] if shared else _repeated(x, flags[0], count)
        examples: Array = (np.arange(count) * (not shared)).reshape(count, *[1] * width)
        arrays = [examples, *(_padded(a, width) if flag else a for a, flag in zip(arrays, flags[1:]))]
        key, axes = (
            (indexing.ARRAY, *key),
            [0, *axes[at + 1 :][:width], *axes[1 : at + 1], *axes[at + 1 + width :]],
        )
    else:
        key, axes = (slice(None), *key), axes if together else [*axes[1 : width + 1], 0, *axes[width + 1 :]]
    if call.op is indexing.index:
        return _permuted(indexing.index(x, *arrays, key=key), np.argsort(axes).tolist())
    return indexing.scatter(_permuted(x, axes), *arrays, key=key, shape=(count, *whole.shape))


def _scatter_all(call: Call, inputs: list[Value], flags: Flags) -> Any:
    keys, count = tuple((slice(None), *key) for key in call.options["keys"]), _count(inputs, flags)
    return call.op(*inputs, keys=keys, shape=(count, *call.result.shape))


def _place_of_picks(key: indexing.Key, other_axes: int) -> tuple[int, bool]:
    """Where NumPy puts the axes of the index arrays: in their place if they stand together, else first."""
    picks = [i for i, part in enumerate(key) if part is indexing.ARRAY or isinstance(part, int)]
    if picks[-1] - picks[0] >= len(picks):
        return 0, False
    return other_axes - len(key[picks[-1] + 1 :]) if ... in key[: picks[0]] else picks[0], True


def _permuted(x: Array, axes: list[int]) -> Array:
    return x if axes == sorted(axes) else shapes.transpose(x, axes=tuple(axes))


def unchanged(call: Call, inputs: list[Value], flags: Flags) -> Any:
    """The rule for an op that works on its first input's last axes, and takes any before them as a batch."""
    return None if any(flags[1:]) else call.op(*inputs, **call.options)


def _require(call: Call, inputs: list[Value], flags: Flags) -> Any:
    count = _count(inputs, flags)
    return call.op(*(_repeated(x, flag, count) for x, flag in zip(inputs, flags)), **call.options)


RULES: dict[Op, BatchRule] = {
    **dict.fromkeys((elementwise.where, elementwise.astype), _broadcasting),
    **dict.fromkeys((shapes.reshape, shapes.broadcast_to, shapes.overlap_add), _to_shape),
    **dict.fromkeys((indexing.index, indexing.scatter), _indexing),
    indexing.scatter_all: _scatter_all,
    elementwise.require: _require,
    shapes.transpose: _transpose,
    shapes.windows: unchanged,
    linalg.matmul: _matmul,
    linalg.correlate: _correlate,
    ALL["searchsorted"]: lambda call, inputs, flags: None if flags[0] else call.op(*inputs, **call.options),
}
