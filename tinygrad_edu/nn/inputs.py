"""Turning what users pass to layers and losses into Values, labels and settings."""

import operator
from functools import partial
from typing import Any

import numpy as np

from ..engine import Array, Value, as_value, read, stack
from ..engine.ops.elementwise import require
from ..engine.promises.dtypes import CONSTANT
from ..engine.tree import leaves


class OutOfRangeError(IndexError, ValueError):
    """A class label or an embedding's index that does not exist."""


def as_floats(x: Any, dtype: Any = None) -> Value:
    """`x` as a Value of `dtype`. Without one, floats keep theirs and the rest become float64."""
    if type(x) is Value and x.requires_grad and (dtype is None or x.buffer.dtype is dtype):
        return x  # what one layer hands to the next
    if isinstance(x, (list, tuple)):
        x = as_array(x)
    if dtype is not None:
        return as_value(x, CONSTANT, dtype)
    x = as_value(x)
    return x if x.dtype.kind == "f" else x.astype(np.float64)  # type: ignore[no-any-return]


def as_array(x: Any) -> Array:
    """`x` as a Value if it is one or a list of them, else as an array, which is cheaper to work on."""
    if isinstance(x, Value):
        return x
    if isinstance(x, tuple) and x and isinstance(x[0], Value) and x[0].ndim > 1:
        raise TypeError(
            "Expected one Value, but got a tuple. Recurrent and attention layers give a pair, so pass on a "
            "part of it: `outputs, state = lstm(x)`, or in a Sequential `lambda pair: pair[0]`. "
            "To join Values, use tg.stack."
        )
    if isinstance(x, (list, tuple)) and any(isinstance(leaf, Value) for leaf in leaves(x)):
        return stack([as_array(part) for part in x])
    return np.asarray(x)


def as_labels(x: Any) -> Array:
    """As `as_array`, with advice for labels that are still words."""
    labels = as_array(x)
    if labels.dtype.kind not in "fiub":
        raise TypeError(
            f"Targets and indices must be numbers, but these are {labels.dtype}, such as "
            f"{labels.ravel()[:3].tolist()}. Number them: names, y = np.unique(y, return_inverse=True)."
        )
    return labels


def as_indices(labels: Array, count: int, what: str, also: int | None = None) -> Array:
    """`labels` as int64, after a check that each is a whole number in [0, count), or equals `also`."""
    floats = labels.dtype.kind == "f"
    if not floats:
        labels = labels.astype(np.int64, copy=False)
    numbers = read(labels) if type(labels) is Value else labels  # the check needs no graph
    ok = (numbers >= 0) & (numbers < count)
    if floats:
        ok = ok & (np.floor(numbers) == numbers)
    if also is not None:
        ok = ok | (numbers == also)
    checked = require(labels, ok, labels, ok, error=partial(_out_of_range, count, what))
    return checked.astype(np.int64, copy=False)


def _out_of_range(count: int, what: str, labels: Array, ok: Array) -> Exception:
    return OutOfRangeError(
        f"The {what} {first_bad(labels, ok)} does not exist: there are {count}, numbered with the whole "
        f"numbers from 0 to {count - 1}. Renumber them from 0, or make the layer larger."
    )


def first_bad(x: Array, ok: Array) -> Array:
    """The first element of `x` where `ok` is false, for an error message."""
    return np.ravel(x)[np.argmin(ok)]


def one_axis(dim: Any, axis: Any, default: int) -> Any:
    """PyTorch calls it `dim` and NumPy `axis`. Either will do."""
    if dim is not None and axis is not None:
        raise TypeError("dim and axis are two names for one argument. Pass only one of them.")
    return dim if dim is not None else axis if axis is not None else default


def float_dtype(dtype: Any) -> np.dtype[Any]:
    """The dtype for a layer's parameters: float32 unless told."""
    result: np.dtype[Any] = np.dtype(np.float32 if dtype is None else dtype)
    if result.kind != "f":
        raise TypeError(f"Parameters need a float dtype, such as np.float32 or np.float64, not {result}.")
    return result


def whole(name: str, number: Any, least: int = 1) -> int:
    """A size or a count, checked."""
    if not hasattr(type(number), "__index__"):
        raise TypeError(f"{name} must be a whole number, not {number!r}.")
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}.")
    return operator.index(number)
