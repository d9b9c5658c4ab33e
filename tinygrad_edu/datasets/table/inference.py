"""Deciding what a column is, from its training rows and its name."""

import re
from collections import Counter

import numpy as np

from . import dates
from .cells import Cells
from .columns import YES_NO, Category, Column, Date, Number, Quantity, label
from .lookalikes import holds_numbers

COMMON_CATEGORIES = 200  # the most that a column gets unasked
MAX_CATEGORIES = 10_000  # the most that it gets at all

_IDENTIFIERS = "names or ids"

# Values alone cannot tell a running id from x = 1, 2, 3, … or from consecutive years, so names decide.
# These match a column's name as lower-case words. Digits under a _CODE name are never an amount.
_CODE = re.compile(
    r"(.* )?(id|uuid|guid|zip|zipcode|postcode|phone|telephone|ssn|isbn|sku)( number| no)?"
    r"|id .*|(?!.* of )(.* )?code"
)
# Digits under a _SERIAL name are an id if few of them repeat.
_SERIAL = re.compile(
    r"(.* )?(number|no|nr|key|ref|reference|serial)|unnamed \d+|index|idx|row ?(names?|num)?|sno"
    r"|(emp|employee|customer|cust|client|user|member|patient|student|passenger|person|subject|participant"
    r"|respondent|account|order|invoice|ticket|transaction|record|product|item|case|sample) ?(id|num|no)?"
)
_NAME = re.compile(r".*(name|email|mail|address)")


def infer(cells: Cells) -> Column | str:
    """The fitted column, or the reason to leave it out."""
    column = _fit(cells)
    return "constant" if isinstance(column, Quantity) and column.std == 0 and not column.has_gaps else column


def all_categories(cells: Cells) -> Category:
    """A column that the user calls categorical."""
    counts = _label_counts(cells)
    if len(counts) > MAX_CATEGORIES:
        raise cells.error(
            f"has {len(counts):,} categories, and one-hot encoding stops at {MAX_CATEGORIES:,}.",
            "Group them into fewer, or drop the column.",
        )
    return Category(cells.name, cells.has_gaps, sorted(counts))


def _fit(cells: Cells) -> Column | str:
    if cells.values.dtype.kind == "M":
        return Date.fit(cells)
    name = name_as_words(cells.name)
    if is_yes_no(cells):
        return _categories(cells, name)
    if cells.values.dtype == object and not holds_numbers(cells):
        return Date.fit(cells) if cells.mostly(dates.is_date) else _categories(cells, name)
    if is_code(cells, name):
        return _categories(cells, name)
    if _all_match(cells, r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\.0)?"):
        return Date.fit(cells)
    return Number.fit(cells)


def is_yes_no(cells: Cells) -> bool:
    if cells.values.dtype != object or len(cells.values) > 100:
        return False
    found = set(map(label, cells.texts))
    if found & {"t", "f"} and (found & {"y", "n"} or found == {"f"}):
        return False  # these letters stand for something else
    return found <= YES_NO.keys() and not found <= {"0", "1"}


def is_code(cells: Cells, name: str) -> bool:
    """Whether numbers here label things rather than measure them."""
    if _CODE.fullmatch(name) or (_SERIAL.fullmatch(name) and len(cells.values) > 0.7 * cells.counts.sum()):
        no_fraction_or_money = r"(?!-?\d*\.\d*[1-9]\d*$)[-+\w ()/.#]+(,0)?"
        return _all_match(cells, no_fraction_or_money)
    # Padding with zeros to a fixed width, as in 00417, is how codes are written.
    width = len(str(cells.values[0]))
    padded = cells.values.dtype == object and width > 4 and _all_match(cells, rf"\d{{{width}}}")
    return padded and any(text[0] == "0" for text in cells.texts)


def _categories(cells: Cells, name: str) -> Category | str:
    rows = int(cells.counts.sum())
    if len(cells.values) > 10 * MAX_CATEGORIES and cells.counts.max() == 1:
        return _IDENTIFIERS  # no need to compare a million spellings
    counts = _label_counts(cells)
    named = any(pattern.fullmatch(name) for pattern in (_CODE, _SERIAL, _NAME))
    # A value seen once teaches nothing. In a handful of rows, though, real categories need not repeat.
    if len(counts) > 2 and (len(counts) > 0.7 * rows if named else rows >= 8 and len(counts) > 0.9 * rows):
        return _IDENTIFIERS
    if len(counts) > COMMON_CATEGORIES:
        counts = Counter({key: count for key, count in counts.most_common(COMMON_CATEGORIES) if count > 1})
        if counts.total() < rows / 2:
            return f"{_IDENTIFIERS}, or too many categories"
    elif len(counts) == 1 and not cells.has_gaps:
        return "constant"
    return Category(cells.name, cells.has_gaps, sorted(counts))


def labels(cells: Cells) -> list[str]:
    """Each value's category, the same for all its spellings."""
    same = YES_NO if is_yes_no(cells) else {}
    return [same.get(key, key) for key in map(label, cells.texts)]


def _label_counts(cells: Cells) -> Counter[str]:
    return Counter(np.repeat(np.array(labels(cells), dtype=object), cells.counts))


def _all_match(cells: Cells, pattern: str) -> bool:
    matches = re.compile(pattern).fullmatch
    return all(matches(str(value)) for value in cells.values)


def name_as_words(name: str) -> str:
    """`EmpID` and `emp_id` both give `emp id`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("#", " no ") or "index")
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()
