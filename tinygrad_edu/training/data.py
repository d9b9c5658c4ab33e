"""Checking a user's data before anything is trained on it."""

from numbers import Real
from typing import Any

import numpy as np

from .. import nn
from ..engine import Value

NDArray = np.ndarray[Any, Any]
Pair = tuple[NDArray, NDArray]
FEW = 10  # classes. More may be counts, whose rare values must not be made common among the rows held out


def as_rows(data: Any, name: str) -> NDArray:
    """`data` as an array of numbers with one row per example. An array is not copied."""
    if np.ma.is_masked(data):
        raise ValueError(f"{name} has masked entries. Drop those rows, or fill them in with .filled(value).")
    try:
        array = data.numpy() if isinstance(data, Value) else np.asarray(data)
    except ValueError as error:
        raise ValueError(f"The rows of {name} differ in length. Give every row the same shape.") from error
    if array.dtype == object and all(isinstance(x, Real | np.bool_) for x in array.flat):
        array = array.astype(np.float64)
    if array.dtype.kind not in "fiub":
        example = next((x for x in array.flat if not isinstance(x, Real)), None)
        fix = (
            "Number the classes first: classes, y = np.unique(y, return_inverse=True)."
            if name.endswith("y")
            else "Encode a table with tg.datasets.TableEncoder."
        )
        shown = str(example) if isinstance(example, str) else example
        raise TypeError(f"{name} must hold numbers, but it holds {shown!r:.60}. {fix}")
    if not array.ndim:
        raise ValueError(f"{name} is a single number. It needs one row per example, as in [[{array}]].")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def as_pair(x: Any, y: Any, prefix: str = "") -> Pair:
    """Inputs and targets that are fit to train or validate on."""
    x, y = as_rows(x, prefix + "x"), as_rows(y, prefix + "y")
    if len(x) != len(y):
        raise ValueError(
            f"{prefix}x has {len(x)} rows but {prefix}y has {len(y)} (shapes {x.shape} and {y.shape}). "
            "Both need one row per example, along the first axis."
        )
    if not (x.size and y.size):
        raise ValueError(f"The {prefix or 'training '}data is empty: x has shape {x.shape}, y {y.shape}.")
    for name, array in ((prefix + "x", x), (prefix + "y", y)):
        if position := _first_not_finite(array):
            what = "NaN" if np.isnan(array[position]) else "infinity"
            raise ValueError(f"{name} holds {what}, first in row {position[0]}. Fill in or drop such rows.")
    return x, y


def _first_not_finite(array: NDArray) -> tuple[Any, ...]:
    """Its position, or `()`. The extremes tell whether there is one, without a mask as large as the data."""
    if array.dtype.kind != "f" or (np.isfinite(array.min()) and np.isfinite(array.max())):
        return ()
    return np.unravel_index(np.isfinite(array).argmin(), array.shape)


def training_and_validation(model: Any, x: Any, y: Any, validation: Any) -> tuple[Pair, Pair | None]:
    """A fraction holds out rows from all over the data, and the same ones in every call."""
    x, y = as_pair(x, y)
    x = _for_model(model, x, "x")
    if validation is None:
        return (x, y), None
    if isinstance(validation, tuple | list) and len(validation) == 2:
        held_out = as_pair(validation[0], validation[1], prefix="validation ")
        if held_out[0].shape[1:] != x.shape[1:]:
            raise ValueError(
                f"validation x has shape {held_out[0].shape}, which does not go with x's {x.shape}."
            )
        return (x, y), (_for_model(model, held_out[0], "validation x"), held_out[1])
    if not (isinstance(validation, float | np.floating) and 0 < validation < 1):
        raise ValueError(
            f"validation must be a pair (x, y) or a fraction between 0 and 1, not {validation!r:.60}."
        )
    count = max(1, round(len(x) * float(validation)))
    if count >= len(x):
        raise ValueError(f"validation={validation} leaves none of the {len(x)} rows to train on.")
    held = _held_out(y, count)
    return (x[~held], y[~held]), (x[held], y[held])


def _held_out(y: NDArray, count: int) -> NDArray:
    """A mask of `count` rows. If the targets are classes, each has its share and a rare one a row."""
    order, classes = np.random.default_rng(0).permutation(len(y)), _classes(y)
    if classes is None:
        return order < count
    # Even steps through the rows, sorted by class, meet each class in proportion.
    held, sizes = np.zeros(len(y), bool), np.bincount(classes)
    held[np.lexsort((order, classes))[(2 * np.arange(count) + 1) * len(y) // (2 * count)]] = True
    for kind in range(len(sizes)) if len(sizes) <= FEW else ():
        members, shares = classes == kind, np.bincount(classes[held], minlength=len(sizes))
        if shares[kind] == 0 and sizes[kind] > 1:
            if shares.max() > 1:  # the commonest class makes room
                held[np.argmax(held & (classes == shares.argmax()))] = False
            held[np.argmax(members)] = True
        elif shares[kind] == sizes[kind] and shares.sum() > shares[kind]:  # it needs a row to train on
            held[np.argmax(members)] = False
    return held


def _classes(y: NDArray) -> NDArray | None:
    """Labels or one-hot rows as 0, 1, 2, …, or `None` for targets of another kind."""
    y = y.reshape(len(y), -1)
    if y.shape[1] > 1 and ((y == 0) | (y == 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1, keepdims=True)
    if y.shape[1] > 1 or (y.dtype.kind == "f" and (y != np.floor(y)).any()):
        return None
    kinds, classes = np.unique(y[:, 0], return_inverse=True)
    return classes if 2 * len(kinds) <= len(y) else None


def _for_model(model: Any, x: NDArray, name: str) -> NDArray:
    """`x` in C order. If the model's first act is to cast it, that is done here once, not in every step."""
    while type(model) in (nn.Sequential, nn.MLP):
        model = next((layer for layer in model if type(layer) is not nn.Flatten), None)
    narrows = type(model) in (nn.Linear, nn.Conv2d) and model.weight.dtype.itemsize < x.dtype.itemsize
    with np.errstate(over="ignore"):
        x = np.ascontiguousarray(x, model.weight.dtype if narrows else None)
    if narrows and (position := _first_not_finite(x)):
        raise ValueError(
            f"{name} holds a number in row {position[0]} that is too large for {x.dtype}. Scale it."
        )
    return x
