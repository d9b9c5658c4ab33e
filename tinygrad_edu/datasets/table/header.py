"""A table's column names: finding a column by one, and telling when they are not names at all."""

import re
from collections.abc import Container
from typing import Any

import numpy as np

from ..common import DataFrame
from . import dates, numbers
from .cells import MISSING, Cells, tidy


def lacks_header(frame: DataFrame) -> bool:
    """Whether the headings are really a row of data: none is plainly a name, and half pass for cells."""
    if not all(isinstance(name, str) for name in frame.columns):
        return False
    names = [tidy(name) for name in frame.columns]
    numbered = [int(name) if re.fullmatch("[0-9]{1,9}", name) else np.nan for name in names]
    steps = np.diff(numbered[1:] if np.isnan(numbered[0]) else numbered)
    if len(steps) and steps.min() > 0 and (np.mean(steps == 1) >= 0.5 or len(steps) > 1 == len(set(steps))):
        return False  # 1, 2, 4 or 2010, 2020, 2030
    passing, taken = 0, set(names)
    for position, name in enumerate(names):
        first = re.sub(r"\.\d+$", "", name)  # pandas turns a second "0" into "0.1"
        verdict = _is_cell(first if first in taken else name, Cells(name, frame.iloc[:200, position]))
        if verdict is False:
            return False
        passing += bool(verdict)
    return 2 * passing >= len(names)


def _is_cell(name: str, cells: Cells) -> bool | None:
    """Whether a heading could be one of the cells below it. None if there is no telling."""
    if name.lower() in MISSING or name.startswith("Unnamed: ") or not len(cells.values):
        return None
    if name in cells.texts:
        return True
    if cells.mostly(numbers.is_number):
        if not numbers.is_number([name]).all():
            return False
        read = numbers.read_texts([name, *cells.texts])
        heading, *below = np.where(np.isnan(read.point), read.comma, read.point)
        low, high = np.nanmin(below), np.nanmax(below)
        return bool(low - 3 * (high - low) <= heading <= high + 3 * (high - low)) or None
    return bool(dates.is_date([name]).all()) if cells.mostly(dates.is_date) else None


def check_table(frame: DataFrame, header: list[str]) -> None:
    if frame.empty:
        raise ValueError(f"Cannot fit an empty table: it has {len(frame)} rows and {len(header)} columns.")
    if len(header) == 1 and any(separator in str(frame.columns[0]) for separator in ";|\t"):
        raise ValueError(
            f"The only column is {header[0]!r}. Split the file with pandas.read_csv(path, sep=...)."
        )
    # pandas calls a column with no heading "Unnamed: 3". Empty ones are common, and harmless.
    used = [name for name, filled in zip(header, frame.notna().any()) if filled]
    if len(used) > 1 and all(name.startswith("Unnamed: ") for name in used[1:]):
        raise ValueError(
            f"Column {used[1]!r} and those after it have no names, so the file's first line may be a title. "
            "Skip it with pandas.read_csv(path, skiprows=1)."
        )
    if lacks_header(frame):
        raise ValueError(
            f"The column names, {header!s:.100}, look like a row of data, so the file may have no header. "
            "Read it with pandas.read_csv(path, header=None). If they are names, mark them as such with "
            "table.add_prefix('x')."
        )


def _plain(name: str) -> str:
    return name.casefold().replace("_", "").replace(" ", "")


class Header:
    """Finds a frame's columns by name: the exact name, else that name in another style (`Start Date`)."""

    def __init__(self, frame: DataFrame, taken: Container[str] = ()) -> None:
        """A name in `taken` is a column in its own right, and never stands in for another."""
        self.frame, self.names = frame, [tidy(name) for name in frame.columns]
        self._exact: dict[str, list[int]] = {}
        self._any_style: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            self._exact.setdefault(name, []).append(position)
            if name not in taken:
                self._any_style.setdefault(_plain(name), []).append(position)

    def _positions(self, name: str) -> list[int]:
        return self._exact.get(name) or self._any_style.get(_plain(name), [])

    def resolve(self, name: str, argument: str) -> str:
        """The table's own spelling of a name that the user passed in `argument`."""
        if positions := self._positions(name):
            return self.names[positions[0]]
        raise ValueError(f"{argument} names the column {name!r}, but the table has only {self.names}.")

    def series(self, name: str) -> Any:
        positions = self._positions(name)
        if not positions:
            raise ValueError(
                f"Column {name!r} was there in fit but is missing now; the columns are {self.names}. "
                "Add it, with None where the value is unknown."
            )
        if len(positions) > 1:
            raise ValueError(f"Column {name!r} appears {len(positions)} times. Rename or remove the others.")
        return self.frame.iloc[:, positions[0]]
