"""One column of a table, tidied, with each distinct value held once."""

import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from ..common import Array, library

_BY_PEOPLE = {"", "-", "--", "---", "–", "—", "?", ".", "na", "n/a", "n.a.", "n.a", "none", "missing"}
_BY_PROGRAMS = {"#n/a", "#na", "<na>", "\\n", "nan", "-nan", "nat", "null", "(null)", "(blank)"}
MISSING = frozenset(_BY_PEOPLE | _BY_PROGRAMS)  # how an empty cell is written
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"000000000")


def tidy(value: object) -> str:
    """Text without stray spaces, or the invisible marks that come along with pasting."""
    return " ".join(str(value).replace("\ufeff", "").replace("\u200b", "").split())


def as_texts(given: Any) -> list[str]:
    """The user's names or codes, one or several, as text."""
    return [tidy(x) for x in (given if np.iterable(given) and not isinstance(given, str) else [given])]


def as_codes(missing: Any) -> list[str] | None:
    """The user's codes for "missing". `None` leaves it open whether there are any."""
    return None if missing is None else as_texts(missing)


class Cells:
    """Row i of the column holds `values[codes[i]]`, or nothing where `codes[i]` is -1.

    Readers work on the distinct `values` and `spread` their answers over the rows, so a million rows
    of a few thousand dates cost a few thousand parses.
    """

    def __init__(
        self, name: str, series: Any, missing: list[str] | None = None, words: frozenset[str] = MISSING
    ) -> None:
        """A cell is empty if it holds one of the usual `words` for that, or one of the codes in `missing`."""
        pd = library("pandas")
        self.name, self.rows, self.missing = name, series.index, missing
        try:
            codes, distinct = pd.factorize(series)
        except TypeError as error:
            raise self.error("holds lists or dicts, not single values.", f"Pass drop=[{name!r}].") from error
        values = _plain_array(distinct)
        numeric = [float(code) for code in missing or () if re.fullmatch(r"-?\d+(\.\d+)?", code)]
        if values.dtype == object:
            words = words.union(map(str.lower, missing or ()), *map(_spellings, numeric))
            values[:] = [_plain_value(value) for value in values]
            present = np.array([str(value).lower() not in words for value in values], dtype=bool)
        else:
            present = np.ones(len(values), dtype=bool)
            for number in numeric if values.dtype.kind != "M" else ():
                present &= values != number
        self.codes: Array = np.append(np.where(present, np.cumsum(present) - 1, -1), -1)[codes]
        self.values: Array = values[present]
        self.has_gaps = bool((self.codes < 0).any())

    @cached_property
    def counts(self) -> Array:
        """How many rows hold each value."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    @cached_property
    def texts(self) -> list[str]:
        return [str(value) for value in self.values.tolist()]

    def spread(self, per_value: Array, missing: float) -> Array:
        """From one answer a distinct value to one a row."""
        return np.asarray(np.append(per_value, [missing])[self.codes])

    def mostly(self, test: Callable[[list[str]], Array]) -> bool:
        """Whether half of the rows, or of the distinct values, pass `test`. Judged on a sample."""
        rng = np.random.default_rng(0)
        for picks in (self.codes[self.codes >= 0], np.arange(len(self.values))):
            sample = rng.choice(picks, min(len(picks), 1000), replace=False)
            if test([str(value) for value in self.values[sample]]).mean() >= 0.5:
                return True
        return False

    def example(self, where: Array) -> str:
        """The first value for which `where` is true, and its row, for a message."""
        value = int(np.argmax(where))
        return f"{str(self.values[value])!r} (row {self.rows[np.argmax(self.codes == value)]})"

    def error(self, problem: str, fix: str) -> ValueError:
        return ValueError(f"Column {self.name!r} {problem} {fix}")

    def stray(self, where: Array, expected: str) -> ValueError:
        """The error for values that do not fit in with the rest."""
        others = int(self.counts[where].sum()) - 1
        return self.error(
            f"holds {expected}, but {self.example(where)} is not one of them"
            + (f", nor are {others} more cells." if others else "."),
            f"Correct or empty the cell, or fit with categorical=[{self.name!r}] or drop=[{self.name!r}].",
        )


def by_shape(texts: list[str]) -> Iterator[tuple[str, Array, list[str]]]:
    """Group texts by their shape, in which every digit is 0: `$103,600` has the shape `$000,000`.

    A column has few shapes however long it is, so each is studied once. Yields the shape, where its
    texts are, and the texts.
    """
    if not texts:
        return
    shapes = "\n".join(texts).encode(errors="replace").translate(_DIGITS_TO_ZERO).decode().split("\n")
    codes, distinct = library("pandas").factorize(np.array(shapes, dtype=object))
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    for shape, where in zip(distinct, groups):
        yield shape, where, [texts[i] for i in where.tolist()]


def _plain_array(distinct: Any) -> Array:
    """Any of pandas' dtypes as NumPy numbers, UTC datetimes or objects."""
    pd = library("pandas")
    if isinstance(distinct, pd.CategoricalIndex):
        distinct = distinct.categories[distinct.codes]
    if isinstance(distinct, pd.PeriodIndex):
        distinct = distinct.to_timestamp()
    if isinstance(distinct, pd.DatetimeIndex):
        return np.array(distinct.tz_convert(None) if distinct.tz else distinct, dtype="datetime64[us]")
    if isinstance(distinct, pd.TimedeltaIndex):
        distinct = distinct.total_seconds()
    values = np.array(distinct)
    return values if values.dtype.kind in "iuf" else values.astype(object)


def _plain_value(value: object) -> object:
    """A number as it is, anything else as tidy text."""
    return value if not isinstance(value, str) and isinstance(value, Real | Decimal) else tidy(value)


def _spellings(number: float) -> set[str]:
    """-200, -200.0, -200,00 and so on. Three places are left out, as -200,000 is another number."""
    texts = {f"{number:.{places}f}" for places in (0, 1, 2, 4, 5, 6) if round(number, places) == number}
    return texts | {text.replace(".", ",") for text in texts}
