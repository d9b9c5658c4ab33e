"""Dates as people type them. dateutil knows the months and pandas parses; we settle each spelling's format.

Left to guess it, both go cell by cell: they read 03/04 month first beside a 25/04, and take 1.5 for a date.
"""

import datetime
import re
from functools import cache, partial
from itertools import pairwise

import numpy as np

from ..common import Array, library
from .cells import Cells, by_shape

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "day first", "month first", "year first"
ORDERS = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)

_FILLER = re.compile(r"st|nd|rd|th|of|(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|[-/., 年月日]+")
_TIME = re.compile(
    r"(.+?)((?:t|,? (?:at )?)00?:00(?::00)?(?:[.,]0+)?"
    r"(?: ?[ap]m)?(?: ?(?:z|utc|gmt))?(?: ?[-+]00(?::?00)?)?)"
)
_CLOCK = {"[-+].*": "%z", "[ap]m": "%p", "(?<=[.,])0+": "%f", "00?:00": "%H:%M", ":00": ":%S"}
_ISO = re.compile(r"0000-00-00(?:[T ]00:00(?::00(?:\.0+)?)?(?:Z|[-+]00(?::?00)?)?)?")


def is_date(texts: list[str]) -> Array:
    return np.asarray(~np.isnat(_parse(texts, *ORDERS)[0]).all(axis=0))


def learn(cells: Cells, spelling: str | None) -> tuple[str | None, int]:
    """How the column is spelled (None if no cell depends on it), and the last year that two digits mean."""
    spellings = (spelling,) if spelling else ORDERS
    dates, short = _read(cells, *spellings)
    spelling = spelling or _learn_order(cells, dates, short)
    chosen = dates[spellings.index(spelling or DAY_FIRST)]
    return spelling, _last_year(_years(chosen[short & ~np.isnat(chosen)]))


def days(cells: Cells, spelling: str | None, last_year: int) -> Array:
    """Days since 1970 in UTC. No value's result depends on another's."""
    (dates, other), short = _read(cells, spelling or DAY_FIRST, spelling or MONTH_FIRST)
    _check_agreement(cells, dates, other)
    dates = np.where(np.isnat(dates), other, dates)
    if np.isnat(dates).any():
        raise cells.stray(np.isnat(dates), f"dates ({spelling})" if spelling else "dates")
    dates[short] = _in_century(dates[short], last_year)
    return np.asarray((dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D"))


def _learn_order(cells: Cells, readings: Array, short: Array) -> str | None:
    by_day, by_month, by_year = readings
    only_day, only_month = np.isnat(by_month) & ~np.isnat(by_day), np.isnat(by_day) & ~np.isnat(by_month)
    year_fits = short.any() and not np.isnat(by_year).any()
    if year_fits and (stray := np.isnat(by_day) & np.isnat(by_month)).any():
        raise cells.error(
            f"has {cells.example(stray)}, which is a date only if the year comes first.",
            f"Correct it, or pass dates={{{cells.name!r}: {YEAR_FIRST!r}}}.",
        )
    if only_day.any() and only_month.any():
        raise cells.error(
            f"has the day first in {cells.example(only_day)} but the month first in "
            f"{cells.example(only_month)}.",
            "Write them all one way, such as 2024-12-31.",
        )
    if not only_day.any() and not only_month.any():
        _check_agreement(cells, by_day, by_month)
        return None
    order, dates = (DAY_FIRST, by_day) if only_day.any() else (MONTH_FIRST, by_month)
    # 21/03/25 is nearly always year last. But days mistaken for years scatter a column over decades.
    if year_fits and np.ptp(by_year[short]) < np.ptp(dates[short]):
        raise _ambiguous(cells, short, order, YEAR_FIRST)
    return order


def _check_agreement(cells: Cells, by_day: Array, by_month: Array) -> None:
    if (differ := (by_day < by_month) | (by_day > by_month)).any():
        raise _ambiguous(cells, differ, DAY_FIRST, MONTH_FIRST)


def _ambiguous(cells: Cells, where: Array, one: str, other: str) -> ValueError:
    return cells.error(
        f"has dates such as {cells.example(where)} that could be {one} or {other}.",
        f"Fit with dates={{{cells.name!r}: {one!r}}} or dates={{{cells.name!r}: {other!r}}}, "
        "or write them like 2024-12-31.",
    )


def _last_year(years: Array) -> int:
    """Where to cut the circle of two-digit years: in the widest gap that opens in the near future.

    Births from '30 to '05 then end in 2005, and expiry dates from '24 to '35 end in 2035.
    """
    now = datetime.date.today().year
    ahead = sorted({now + 1 + (int(year) - now - 1) % 100 for year in np.unique(years)}) or [now + 100]
    horizon = now + 15
    for year in ahead:  # a run of years that starts soon may carry on
        if year <= horizon:
            horizon = max(horizon, year + 5)
    gaps = [(start, end) for start, end in pairwise([ahead[-1] - 100, *ahead]) if start <= horizon]
    start, end = max(gaps, key=lambda gap: gap[1] - gap[0])
    return min(end - 1, max(start, now) + 10)


def _years(dates: Array) -> Array:
    return dates.astype("datetime64[Y]").astype(np.int64) + 1970


def _in_century(dates: Array, last_year: int) -> Array:
    months = dates.astype("datetime64[M]")
    shift = 1200 * ((last_year - _years(dates)) // 100)
    return np.asarray(months + shift.astype("m8[M]") + (dates - months))


def _read(cells: Cells, *spellings: str) -> tuple[Array, Array]:
    if cells.values.dtype.kind == "M":
        return np.stack([cells.values] * len(spellings)), np.zeros(len(cells.values), dtype=bool)
    return _parse([text.removesuffix(".0") for text in cells.texts], *spellings)  # a gap gives 20200131.0


def _parse(texts: list[str], *spellings: str) -> tuple[Array, Array]:
    """A row of dates for each spelling, NaT where a text is none, and which texts have a two-digit year."""
    dates = np.full((len(spellings), len(texts)), "NaT", dtype="datetime64[us]")
    short = np.zeros(len(texts), dtype=bool)
    for shape, where, group in by_shape(texts):
        parse = cache(partial(_to_datetime, group))  # the spellings often agree on a shape's format
        for row, spelling in zip(dates, spellings):
            if format := _format(shape, spelling):
                row[where], short[where] = parse(format), "%y" in format
            if _ISO.fullmatch(shape) and np.isnat(row[where]).all():
                row[where], short[where] = parse("ISO8601"), False  # a date object, as text
    return dates, short


def _to_datetime(texts: list[str], format: str) -> Array:
    parsed = library("pandas").to_datetime(texts, format=format, errors="coerce", utc=True, cache=False)
    return np.array(parsed.tz_convert(None), dtype="datetime64[us]")


def _format(shape: str, spelling: str) -> str | None:
    """The strptime format of a shape: `00 Jan 0000 00:00` gives `%d %b %Y %H:%M`."""
    if spelling not in ORDERS:
        return spelling  # the user's own format
    if len(shape) > 60:
        return None
    if _ISO.fullmatch(shape):
        return "ISO8601"
    time = _TIME.fullmatch(shape.lower())
    date, clock = time.groups() if time else (shape.lower(), "")
    for pattern, directive in _CLOCK.items():
        clock = re.sub(pattern, directive, clock, count=1)
    format = _date_format(date, spelling)
    return format and format + (clock.replace("%H", "%I") if "%p" in clock else clock)


def _date_format(shape: str, order: str) -> str | None:
    if shape == "00000000":
        return "%Y%m%d"
    tokens = re.findall(r"0+|[a-z]+|[^0a-z]+", shape)
    fields = [token for token in tokens if not _FILLER.fullmatch(token)]
    # One letter a field: Y for four digits, n for one or two, M for a month's name.
    month = library("dateutil.parser").parserinfo().month
    kinds = ["M" if month(field) else {"0000": "Y", "00": "n", "0": "n"}.get(field, "?") for field in fields]
    roles = {
        "Ynn": "Ymd",
        "YMn": "Ymd",
        "nMY": "dmY",
        "MnY": "mdY",
        "Mnn": "mdy",
        "nMn": "ymd" if order == YEAR_FIRST else "dmy",
        "nnY": "mdY" if order == MONTH_FIRST else "dmY",
        "nnn": {DAY_FIRST: "dmy", MONTH_FIRST: "mdy", YEAR_FIRST: "ymd"}[order],
        "Yn": "Ym",
        "YM": "Ym",
        "nY": "mY",
        "MY": "mY",
    }.get("".join(kinds))
    if roles is None:
        return None
    directives = iter(f"%b{field[3:]}" if month(field) else f"%{role}" for field, role in zip(fields, roles))
    return "".join(token if _FILLER.fullmatch(token) else next(directives) for token in tokens)
