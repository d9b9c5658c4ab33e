"""The column to predict, which is a quantity or a class."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..common import Array, library
from . import dates, numbers
from .cells import MISSING, Cells, as_codes, tidy
from .inference import is_code, is_yes_no, labels, name_as_words
from .lookalikes import check_for_codes, holds_numbers

FEW = 10  # whole numbers with no more values than this are classes, if they repeat
_CLASS_NAME = re.compile(r"(.* )?(class|label|category|type)")


def read_target(
    column: Any, *, classes: bool | None = None, missing: Iterable[Any] | None = None
) -> tuple[Array, list[str] | None]:
    """Read a table's target column: `y, names = read_target(table["price"])`.

    y is float64 `(n,)`, and NaN where the target is missing. It holds the quantities if `names` is `None`,
    and otherwise indices into `names`. Numbers and labels are read as `TableEncoder` reads them, except
    that `None` can be a class, as can `-` beside `+`.

    Text is classes. So are two numbers, a few whole numbers that repeat, and whole numbers under a name
    like `label` or `DeptID`. `classes=True` or `False` overrules that. `missing` lists codes for an
    empty cell, such as [-200].
    """
    series = library("pandas").Series(column)
    name = "target" if series.name is None else tidy(series.name)
    cells = Cells(name, series, as_codes(missing))
    if not len(cells.values):
        raise cells.error("is empty, so there is nothing to learn.", "Fill it in, or choose another.")
    numeric = holds_numbers(cells) and not is_yes_no(cells)
    if not (numeric or classes) and cells.mostly(dates.is_date):
        raise cells.error("holds dates.", "Predict a number instead, such as the days since some start.")
    if classes or (classes is None and not numeric):
        answers = {"none", "-"} if "+" in cells.texts else {"none"}
        cells = Cells(name, series, cells.missing, MISSING - answers)
        return _numbered(cells, np.array(labels(cells), dtype=object))

    values, unit, _ = numbers.learn(cells)
    if values.min() == values.max():
        raise _constant(cells)
    check_for_codes(cells, values)
    if classes is None and not unit and _are_labels(cells, values):
        return _numbered(cells, values)
    return cells.spread(values, np.nan), None


def _are_labels(cells: Cells, values: Array) -> bool:
    distinct, name = len(np.unique(values)), name_as_words(cells.name)
    few = distinct <= min(FEW, cells.counts.sum() / 3)
    named = is_code(cells, name) or _CLASS_NAME.fullmatch(name)
    return distinct == 2 or bool((values % 1 == 0).all() and (few or named))


def _numbered(cells: Cells, keys: Array) -> tuple[Array, list[str]]:
    """Values with the same key are one class, which goes by its commonest spelling."""
    distinct, index = np.unique(keys, return_inverse=True)
    if len(distinct) < 2:
        raise _constant(cells)
    if len(distinct) > max(2, cells.counts.sum() / 2):
        raise cells.error(
            f"has {len(distinct)} different labels in {cells.counts.sum()} rows, like names or ids.",
            "Choose a column whose labels repeat, or add rows.",
        )
    spellings: list[Counter[str]] = [Counter() for _ in distinct]
    for i, text, count in zip(index.tolist(), cells.texts, cells.counts.tolist()):
        spellings[i][text] += count
    return cells.spread(index, np.nan), [counts.most_common(1)[0][0] for counts in spellings]


def _constant(cells: Cells) -> ValueError:
    return cells.error(
        f"is {cells.texts[0]!r} wherever it is filled in, so there is nothing to learn.",
        "If an empty cell means the other class, write that class in.",
    )
