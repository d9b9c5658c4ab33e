"""Read a CSV file as text, for `TableEncoder` to make sense of."""

import io
import re
import sys
from pathlib import Path

import pandas as pd

from tinygrad_edu.datasets.table import lacks_header

SEPARATORS = "\t;|,"  # the comma last, as it also turns up inside the other kinds' headings
SAVE_AGAIN = 'Save it as "CSV UTF-8" and try again.'
TITLE = "If that line is a title, delete it so that the column names come first."


def read_table(path, header=True):
    """The file's cells as strings, NaN where empty, indexed by row number as a spreadsheet shows it.

    Empty rows, a last row of totals, and empty columns without a heading are dropped. A file that would
    be misread is a `ValueError` that says what to change. With no `header`, the columns are named x1, x2…
    """
    text = _read_text(path)
    declared = re.match(r'"?sep=(.)"?\n', text)  # Excel's way to name the separator
    text = text[declared.end() - 1 :] if declared else text
    heading = re.search(r'^.*[^\s,;|"].*', text, re.MULTILINE)
    if not heading:
        raise ValueError(f"{path} is empty. It needs a row of column names, then one row per example.")
    unquoted = re.sub(r'"[^"]*"', "", heading[0])
    try:
        cells = pd.read_csv(
            io.StringIO(text[heading.start() :]),
            sep=declared[1] if declared else next((mark for mark in SEPARATORS if mark in unquoted), ","),
            header=None,  # pandas would rename a repeated heading, and make an index of a row's extra cell
            dtype=str,  # it would take the German 1.200 for 1.2
            keep_default_na=False,  # "None" may be a class
            na_values=[""],
            skipinitialspace=True,
            skip_blank_lines=False,
        )
    except pd.errors.ParserError as error:
        raise ValueError(
            f"The rows of {path} do not fit its first line, {heading[0][:60]!r} ({str(error).strip()}). "
            f"{TITLE} Otherwise put quotes around cells that hold the separator, and close every quote."
        ) from None
    cells.index += 1 + text.count("\n", 0, heading.start())
    cells = cells.dropna(how="all")
    if not header:
        return _without_totals(cells.rename(columns=lambda position: f"x{position + 1}"))
    return _without_totals(_with_headings(cells.dropna(how="all", axis=1), path))


def add_file_options(parser):
    parser.add_argument("--no-header", dest="header", action="store_false", help="name the columns x1, x2…")
    parser.add_argument(
        "--missing",
        nargs="*",
        metavar="CODE",
        help="codes for an empty cell, as in --missing -200. Alone: there are none",
    )


def in_flags(error):
    """An error's text, with `missing=[-200]` as it is typed on the command line."""
    return re.sub(
        r"missing=\[(.*?)\]", lambda codes: f"--missing {codes[1].replace(', ', ' ')}".strip(), str(error)
    )


def _read_text(path):
    path = Path(path).expanduser()
    if path.suffix.lower() in (".xlsx", ".xls", ".xlsm", ".ods", ".numbers"):
        raise ValueError(f"{path} is a spreadsheet's own file, not CSV. {SAVE_AGAIN}")
    wrong_encoding = ValueError(f"{path} is not UTF-8 text: it has another encoding or format. {SAVE_AGAIN}")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise wrong_encoding from None
    if "\0" in text:  # UTF-16 can pass for UTF-8
        raise wrong_encoding
    return text


def _with_headings(cells, path):
    names, table = cells.iloc[0].fillna("").str.strip().tolist(), cells.iloc[1:]
    if lacks_header(table.set_axis(names, axis=1)):
        raise ValueError(
            f"{path} seems to have no header: line {cells.index[0]}, {names!s:.100}, looks like data. "
            "Pass --no-header, and the columns are named x1, x2… If these are names, put a word in one."
        )
    if "" in names[1:]:
        raise ValueError(
            f"Column {cells.columns[names.index('', 1)] + 1} of {path} has no name in line {cells.index[0]}. "
            f"{TITLE} Otherwise name the column."
        )
    names[0] = names[0] or "index"  # pandas and R write their row numbers under an empty heading
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{path} has several columns named {repeated[0]!r}. Rename or delete the others.")
    if table.empty:
        raise ValueError(f"{path} has the column names {names}, but no rows below them.")
    if table.iloc[:, 1:].head(20).isna().all(axis=None) and table.iloc[:20, 0].str.contains("[\t;|]").all():
        raise ValueError(f"The rows of {path} have separators that its first line lacks. {TITLE}")
    return table.set_axis(names, axis=1)


def _without_totals(table):
    name, label = next(table.iloc[-1].dropna().items())
    if re.fullmatch(r"(grand )?totals?:?|sum:?", label.strip().lower()) and (
        table[name] == label
    ).sum() == 1 < len(table):
        print(f"Skipping row {table.index[-1]}, {label!r}, which sums up the others.", file=sys.stderr)
        return table.iloc[:-1]
    return table
