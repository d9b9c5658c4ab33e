"""Dividing rows: holding some out for testing, and dealing them into batches."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from ..engine import random
from .common import Array


def split(
    *data: Any, test: float = 0.2, seed: int = 0, groups: Any = None, stratify: Any = None
) -> list[Any]:
    """Shuffle arrays, lists or DataFrames alike, and cut each in two.

        x_train, x_test, y_train, y_test = split(x, y, test=0.2)

    `groups` has one label a row: rows that share a label stay on one side, and `test` is then a share
    of the groups. `stratify` has one class a row: each class is divided in the same proportion.
    """
    if not data:
        raise TypeError("split needs something to split, as in split(x, y).")
    if not 0 < test < 1:
        raise ValueError(f"test is the share to hold out, between 0 and 1 (such as 0.2), not {test}.")
    if groups is not None and stratify is not None:
        raise ValueError("split can keep groups together or stratify, not both. Pass one of them.")

    n, rng = _rows(data, "split", "test=0.2"), np.random.default_rng(seed)
    unit = np.arange(n) if groups is None else _numbered(groups, n, "groups")
    units = int(unit.max(initial=-1)) + 1
    if units < 2:
        raise ValueError(f"split needs at least two {'rows' if groups is None else 'groups'}, not {units}.")
    count = min(max(round(test * units), 1), units - 1)
    order = rng.permutation(units)
    classes = None if stratify is None else _numbered(stratify, n, "stratify")
    chosen = order[:count] if classes is None else _stratified(order, classes, count)

    rows = rng.permutation(n)
    held_out = np.isin(unit[rows], chosen)
    return [_take(part, side) for part in data for side in (rows[~held_out], rows[held_out])]


def batches(*arrays: Any, batch_size: int, shuffle: bool = True) -> "Batches":
    """The rows of `arrays`, `batch_size` at a time, for a loop of your own. The last batch may be shorter.

        for x_batch, y_batch in batches(x, y, batch_size=32): ...

    Each loop over the result is one epoch, in a new order that `tg.seed` repeats. A single array gives its
    batches bare, not in tuples.
    """
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise ValueError(f"batch_size must be a whole number of at least 1, not {batch_size!r}.")
    if not _rows(arrays, "batches", "batch_size=32"):
        raise ValueError("There are no rows to make batches of.")
    return Batches(arrays, batch_size, shuffle)


class Batches:
    """What `batches` returns. Unlike a generator, it is not silently empty from the second epoch on."""

    def __init__(self, arrays: tuple[Any, ...], size: int, shuffle: bool) -> None:
        self.arrays, self.size, self.shuffle = arrays, size, shuffle

    def __len__(self) -> int:
        return -(-len(self.arrays[0]) // self.size)

    def __iter__(self) -> Iterator[Any]:
        count = len(self.arrays[0])
        order = random.generator().permutation(count) if self.shuffle else np.arange(count)
        for start in range(0, count, self.size):
            batch = tuple(_take(array, order[start : start + self.size]) for array in self.arrays)
            yield batch if len(batch) > 1 else batch[0]


def _rows(data: tuple[Any, ...], function: str, option: str) -> int:
    """The number of rows that all of `data` share."""
    if not data or not all(hasattr(part, "__len__") and not isinstance(part, str | dict) for part in data):
        raise TypeError(
            f"{function} takes arrays, lists or DataFrames; name the rest, as in {function}(x, y, {option})."
        )
    lengths = [len(part) for part in data]
    if len(set(lengths)) > 1:
        raise ValueError(f"{function} needs the same number of rows in each, but the lengths are {lengths}.")
    return lengths[0]


def _stratified(order: Array, classes: Array, count: int) -> Array:
    """`count` rows at even steps through the rows sorted by class, which gives each class its share."""
    order = order[np.bincount(classes)[classes[order]] > 1]  # a class's only row is needed for training
    if 2 * len(order) < len(classes):
        raise ValueError("stratify needs classes, but most of its values occur once. Leave it out.")
    order = order[np.argsort(classes[order], kind="stable")]
    count = min(count, len(order))
    return np.take(order, (2 * np.arange(count) + 1) * len(order) // (2 * count))


def _numbered(labels: Any, n: int, argument: str) -> Array:
    """Labels of any type as 0, 1, 2, …"""
    labels = np.asarray(labels)
    if labels.shape not in ((n,), (n, 1)):
        raise ValueError(
            f"{argument} needs one label for each of the {n} rows, but its shape is {labels.shape}."
        )
    if labels.dtype == object:
        labels = labels.astype(str)  # text beside None or NaN cannot be sorted
    return np.asarray(np.unique(labels.ravel(), return_inverse=True)[1])


def _take(part: Any, rows: Array) -> Any:
    if hasattr(part, "iloc"):
        return part.iloc[rows].copy()
    return [part[row] for row in rows] if isinstance(part, list | tuple | range) else part[rows]
