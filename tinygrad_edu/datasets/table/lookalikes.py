"""What passes for an amount and is not one: a label like `1Fam`, or -200 as a code for "missing"."""

import re
from collections import Counter

import numpy as np

from ..common import Array
from . import numbers
from .cells import Cells

_MEASURE = re.compile(
    r"(|%|°.?|[kmc]?[gml]|lbs?|oz|mi|ft|in|[kmgt]b|m?s|sec|min|h|hr|hour|day|week|month|year)(/.*)?"
)
_NINES = re.compile(r"9+[6-9](\.\d+)?|7777*|8888*|32767|65535")  # as surveys and instruments write "missing"


def holds_numbers(cells: Cells) -> bool:
    """Whether a column is meant as numbers, so that a cell which is not one is a slip."""
    if not cells.mostly(numbers.is_number):
        return False
    if cells.values.dtype != object or len(cells.values) > 200 or not _could_be_labels(cells):
        return True
    try:
        numbers.learn(cells)
    except ValueError:
        return False
    return True


def _could_be_labels(cells: Cells) -> bool:
    """Labels repeat, and either few are amounts (`1Fam`, `2fmCon`, `Duplex`) or the rest are like `3+`."""
    is_number, units = numbers.is_number(cells.texts), numbers.read_texts(cells.texts).units
    # Any word is a unit once many different numbers are written with it.
    known = [u for u, n in Counter(units).items() if n > 5 or _MEASURE.fullmatch(u) or numbers.is_money(u)]
    other = ~(is_number & np.isin(units, known))
    if other.mean() > 0.5:
        return bool(cells.counts.max() > 1)
    digits = all(re.search(r"\d", str(value)) for value in cells.values[other])
    return bool(digits and other.any() and len(other) <= 12 and cells.counts[other].min() > 1)


def check_for_codes(cells: Cells, values: Array) -> None:
    """Refuse up to three values at either end that stand apart from the rest, as codes for "missing" do."""
    if cells.missing == []:  # the user says that there are none
        return
    distinct, index = np.unique(values, return_inverse=True)
    rows = np.bincount(index, cells.counts)
    for n in range(1, min(4, len(distinct) - 2)):
        for ends, rest in ((slice(n), distinct[n:]), (slice(-n, None), distinct[:-n])):
            if all(_is_code(value, count, rest) for value, count in zip(distinct[ends], rows[ends])):
                found = [str(value) for value in cells.values[np.isin(values, distinct[ends])]]
                found = [*(cells.missing or ()), *(text.removesuffix(".0") for text in found)]
                shown = ", ".join(
                    text if re.fullmatch(r"-?[1-9][\d.]*", text) else repr(text) for text in found
                )
                raise cells.error(
                    f"has {' and '.join(f'{value:g}' for value in distinct[ends])} in "
                    f"{int(rows[ends].sum())} of {len(cells.rows)} rows, apart from its other values "
                    f'({rest[0]:g} to {rest[-1]:g}). That looks like a code for "missing".',
                    f"If it is one, pass missing=[{shown}]. If it is a true value, pass missing=[].",
                )


def _is_code(value: float, rows: float, rest: Array) -> bool:
    gap, span = max(rest[0] - value, value - rest[-1]), rest[-1] - rest[0]
    if _NINES.fullmatch(f"{abs(value):.15g}") and (rows > 1 or abs(value) > 999) and gap > span:
        return True
    if value >= 0 or value % 1 or rows < 2:
        return False
    # Such as -1 among ages, or -200 among temperatures; but -1 among 0, 1, 2 is the next step down.
    return bool(gap > 2 * span or (rest[0] >= 0 and gap > 5 * np.median(np.diff(rest))))
