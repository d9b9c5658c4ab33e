"""`TableEncoder`: a DataFrame in, a float32 matrix out."""

import copy
import dataclasses
import logging
from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np

from ..common import Array, DataFrame, library
from .cells import Cells, as_codes, as_texts, tidy
from .columns import Category, Column, Date, Number
from .dates import ORDERS
from .header import Header, check_table
from .inference import all_categories, infer

_VERSION = 1
_KINDS: dict[str, type[Column]] = {"Number": Number, "Date": Date, "Category": Category}
_log = logging.getLogger("tinygrad_edu.datasets")


class TableEncoder:
    """Turn a table into features: numbers and dates standardised, categories one-hot.

        encoder = TableEncoder(drop=["left"]).fit(training_rows)
        x = encoder.transform(training_rows)                            # float32 (rows, features)
        one = encoder.transform({"age": 23, "salary": "$103,600"})      # (1, features)

    `drop` names columns to ignore, and `categorical` and `dates` overrule what a column looks like.
    `dates` may map each name to "day first", "month first", "year first" or a strptime format.
    `missing` lists codes for an empty cell, such as [-200], or maps column names to such lists.
    Columns of names or ids, and constant ones, are left out, logged and listed in `left_out`.
    `print(encoder)` shows how each column was read.
    """

    def __init__(
        self,
        *,
        drop: Iterable[Any] = (),
        categorical: Iterable[Any] = (),
        dates: Iterable[Any] | Mapping[Any, str | None] = (),
        missing: Iterable[Any] | Mapping[Any, Iterable[Any]] | None = None,
    ) -> None:
        self.drop, self.categorical = as_texts(drop), as_texts(categorical)
        self.dates: dict[str, str | None] = dict.fromkeys(as_texts(dates))
        if isinstance(dates, Mapping):
            self.dates = {tidy(name): spelling for name, spelling in dates.items()}
        for name, spelling in self.dates.items():
            if spelling is not None and spelling not in ORDERS and "%" not in str(spelling):
                raise ValueError(
                    f"dates[{name!r}] is {spelling!r}. Use one of {ORDERS} or a format such as '%d/%m/%Y'."
                )
        self.missing = (
            {tidy(name): as_codes(codes) for name, codes in missing.items()}
            if isinstance(missing, Mapping)
            else as_codes(missing)
        )
        self.left_out: dict[str, str] = {}
        self._columns: list[Column] = []

    def fit(self, table: DataFrame) -> Self:
        """Learn each column's kind, spelling and scale. Pass the training rows only, without the target."""
        frame = _as_frame(table)
        header = Header(frame)
        check_table(frame, header.names)
        drop = {header.resolve(name, "drop") for name in self.drop}
        categorical = {header.resolve(name, "categorical") for name in self.categorical}
        dates = {header.resolve(name, "dates"): spelling for name, spelling in self.dates.items()}
        missing = (
            {header.resolve(name, "missing"): codes for name, codes in self.missing.items()}
            if isinstance(self.missing, dict)
            else dict.fromkeys(header.names, self.missing)
        )
        if both := categorical & dates.keys():
            raise ValueError(f"Column {min(both)!r} is in both categorical and dates. Choose one.")

        columns, left_out = [], {}
        for name in (name for name in header.names if name not in drop):
            series = header.series(name)
            cells = Cells(name, series, missing.get(name))
            column: Column | str
            if not len(cells.values):
                column = "empty"
            elif name in dates:
                column = Date.fit(cells, dates[name])
            elif name in categorical or (series.dtype == "category" and cells.values.dtype.kind in "iu"):
                column = all_categories(cells)
            else:
                column = infer(cells)
            if isinstance(column, str):
                left_out[name] = column
            else:
                columns.append(dataclasses.replace(column, missing=cells.missing))

        report = ", ".join(f"{name!r} ({reason})" for name, reason in left_out.items())
        if not columns:
            raise ValueError(
                f"No column is left to learn from; left out: {report or 'those in drop'}. Check that the "
                "file was split into columns (sep= in pandas.read_csv), or keep one with categorical=[...]."
            )
        if left_out:
            _log.warning("TableEncoder left out %s.", report)
        self._columns, self.left_out = columns, left_out
        return self

    def transform(self, table: DataFrame | Mapping[Any, Any]) -> Array:
        """Encode a DataFrame, one row as a dict, or a list of such rows: float32 `(rows, features)`.

        Columns are found by name, and those not used in `fit` are ignored.
        """
        frame = _as_frame(table)
        header = Header(frame, taken={*(column.name for column in self._columns), *self.left_out, *self.drop})
        out = np.zeros((len(frame), len(self.feature_names)), dtype=np.float32)
        start = 0
        for column in self._columns:
            stop = start + len(column.feature_names())
            column.write(Cells(column.name, header.series(column.name), column.missing), out[:, start:stop])
            start = stop
        return out

    def fit_transform(self, table: DataFrame) -> Array:
        """`fit` on the training rows, and then `transform` them."""
        return self.fit(table).transform(table)

    @property
    def feature_names(self) -> list[str]:
        """One name for each column of the matrix, such as `age`, `office=tokyo`, `age is missing`."""
        return [name for column in self._fitted() for name in column.feature_names()]

    def state_dict(self) -> dict[str, Any]:
        """All that was learned, as JSON values, fit for a checkpoint's metadata."""
        options = {name: getattr(self, name) for name in ("drop", "categorical", "dates", "missing")}
        columns = [{"kind": type(column).__name__, **dataclasses.asdict(column)} for column in self._fitted()]
        state = {"version": _VERSION, "options": options, "columns": columns, "left_out": self.left_out}
        return copy.deepcopy(state)

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Any]) -> Self:
        """The encoder that gave this `state_dict()`."""
        try:
            if state["version"] != _VERSION:
                raise ValueError(
                    f"This encoder's state has version {state['version']!r}; we read {_VERSION}."
                )
            encoder = cls(**state["options"])
            columns = copy.deepcopy(state["columns"])
            encoder._columns = [_KINDS[saved.pop("kind")](**saved) for saved in columns]
            encoder.left_out = dict(state["left_out"])
        except (KeyError, TypeError, AttributeError) as error:
            raise ValueError(
                f"Expected the result of TableEncoder.state_dict(), but met {error!r}."
            ) from error
        return encoder

    def __repr__(self) -> str:
        if not self._columns:
            return "TableEncoder (not fitted)"
        lines = [f"  {column.name}: {column}" for column in self._columns]
        lines += [f"  {name}: left out ({reason})" for name, reason in self.left_out.items()]
        return "\n".join([f"TableEncoder with {len(self.feature_names)} features", *lines])

    def _fitted(self) -> list[Column]:
        if not self._columns:
            raise ValueError("This TableEncoder has learned nothing yet. Call fit(training_rows) first.")
        return self._columns


def _as_frame(table: Any) -> DataFrame:
    pd = library("pandas")
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, pd.Series):
        table = table.to_dict()
    if isinstance(table, Mapping):
        whole_columns = table and all(map(pd.api.types.is_list_like, table.values()))
        return pd.DataFrame(dict(table) if whole_columns else [dict(table)])
    if isinstance(table, list | tuple) and all(isinstance(row, Mapping) for row in table):
        return pd.DataFrame([dict(row) for row in table])
    raise TypeError(
        f"Expected a DataFrame, or a row as a dict, not {type(table).__name__}. "
        "Read a file with pandas.read_csv(path), or wrap an array in pandas.DataFrame(array)."
    )
