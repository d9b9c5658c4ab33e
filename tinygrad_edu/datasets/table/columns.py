"""The three kinds of column. Each holds what `fit` learned, as plain JSON values, and writes its features."""

import re
import unicodedata
from dataclasses import dataclass, field

import numpy as np

from ..common import Array
from . import dates, numbers
from .cells import Cells
from .lookalikes import check_for_codes

YES_NO = dict.fromkeys(["yes", "y", "true", "t", "1"], "yes")
YES_NO |= dict.fromkeys(["no", "n", "false", "f", "0"], "no")
_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:[.,]0)?")


@dataclass
class Column:
    name: str
    has_gaps: bool  # whether training rows had empty cells, which then get a feature of their own
    missing: list[str] | None = field(default=None, kw_only=True)  # the user's codes for an empty cell

    def feature_names(self) -> list[str]:
        return self._value_names() + [f"{self.name} is missing"] * self.has_gaps

    def write(self, cells: Cells, out: Array) -> None:
        """Fill `out`, which is zeros of shape (rows, features)."""
        if len(cells.values):
            self._write_values(cells, out)
        if self.has_gaps:
            out[:, -1] = cells.codes < 0

    def _value_names(self) -> list[str]:
        raise NotImplementedError

    def _write_values(self, cells: Cells, out: Array) -> None:
        raise NotImplementedError


@dataclass
class Quantity(Column):
    """One feature, (value − mean) / std. An empty cell gets 0, the mean."""

    mean: float
    std: float

    def _read(self, cells: Cells) -> Array:
        raise NotImplementedError

    def _value_names(self) -> list[str]:
        return [self.name]

    def _write_values(self, cells: Cells, out: Array) -> None:
        values = self._read(cells)
        if self.std == 0:  # training could teach nothing about this value, only about its gaps
            return
        with np.errstate(over="ignore"):
            scores = ((values - self.mean) / self.std).astype(np.float32)
        if np.isinf(scores).any():
            raise cells.error(f"has {cells.example(np.isinf(scores))}, too large for float32.", "Correct it.")
        out[:, 0] = cells.spread(scores, 0)


@dataclass
class Number(Quantity):
    unit: str
    decimal: str | None

    @classmethod
    def fit(cls, cells: Cells) -> "Number":
        values, unit, decimal = numbers.learn(cells)
        check_for_codes(cells, values)
        return cls(cells.name, cells.has_gaps, *_mean_and_std(values, cells.counts), unit, decimal)

    def _read(self, cells: Cells) -> Array:
        return numbers.values(cells, self.unit, self.decimal, self.mean, self.std)

    def __str__(self) -> str:
        unit = f" in {self.unit}" if self.unit else ""
        return f"number{unit}, mean {self.mean:.6g}, std {self.std:.6g}"


@dataclass
class Date(Quantity):
    spelling: str | None
    last_year: int

    @classmethod
    def fit(cls, cells: Cells, spelling: str | None = None) -> "Date":
        spelling, last_year = dates.learn(cells, spelling)
        days = dates.days(cells, spelling, last_year)
        return cls(cells.name, cells.has_gaps, *_mean_and_std(days, cells.counts), spelling, last_year)

    def _read(self, cells: Cells) -> Array:
        return dates.days(cells, self.spelling, self.last_year)

    def __str__(self) -> str:
        spelling = f" ({self.spelling})" if self.spelling else ""
        return f"date{spelling}, mean {np.datetime64(round(self.mean), 'D')}, std {self.std:.6g} days"


@dataclass
class Category(Column):
    """One feature a category: 1 for the row's own, 0 for the rest. An unknown one is 0 throughout."""

    categories: list[str]

    def _value_names(self) -> list[str]:
        return [f"{self.name}={category}" for category in self.categories]

    def _write_values(self, cells: Cells, out: Array) -> None:
        position = {category: i for i, category in enumerate(self.categories)}
        if position.keys() <= {"yes", "no"}:
            position = {word: position.get(answer, -1) for word, answer in YES_NO.items()}
        hot = cells.spread(np.array([position.get(label(text), -1) for text in cells.texts]), -1)
        rows = np.flatnonzero(hot >= 0)
        out[rows, hot[rows]] = 1

    def __str__(self) -> str:
        shown = ", ".join(self.categories[:6]) + ", …" * (len(self.categories) > 6)
        return f"{len(self.categories)} categories: {shown}"


def label(text: str) -> str:
    """One spelling for a category. Readers of files turn 07 into 7 and 7 into 7.0, so those agree too."""
    text = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def _mean_and_std(values: Array, counts: Array) -> tuple[float, float]:
    if values.min() == values.max():  # rounding would give a constant a tiny spread
        return float(values[0]), 0.0
    scale = 2.0 ** (np.frexp(abs(values).max())[1] - 1)  # keeps the squares in range, and rounds nothing
    mean = np.average(values / scale, weights=counts)
    variance = np.average((values / scale - mean) ** 2, weights=counts)
    return float(mean * scale), float(np.sqrt(variance) * scale)
