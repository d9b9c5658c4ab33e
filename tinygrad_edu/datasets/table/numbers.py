"""Numbers as people type them: `$103,600`, `1.200,50 €`, `(75)`, `12%`, `50k`, `70 kg`.

Each text is read twice, with a decimal point and with a decimal comma. The reading that suits the
whole column wins.
"""

import re
from collections import Counter
from typing import NamedTuple

import numpy as np

from ..common import Array
from .cells import Cells, by_shape

_SYMBOLS = "$€£¥₹₩₽₺₪₫฿₦₱₴"
_CODES = (
    "usd|eur|gbp|jpy|inr|chf|cad|aud|nzd|cny|rmb|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|sgd|hkd|aed|rs|rp|kr|zł"
)
_CURRENCY = rf"(?:[a-z]{{0,2}}\$|[{_SYMBOLS}]|{_CODES})"
_SAME_CURRENCY = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "jpy": "¥", "inr": "₹", "rs": "₹"}
_SCALES = {"k": 1e3, "m": 1e6, "b": 1e9, "bn": 1e9, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_MINUS = "-−–"

_NUMBER = re.compile(
    rf"""(?P<lead>[{_MINUS}+(]?)\ ?(?:(?P<before>{_CURRENCY})\.??\ ?(?P<inner>[{_MINUS}+(]?)\ ?)?
    (?P<digits>(?:0|(?<![a-z])[.,]0)(?:[0.,'’\ ]*0)?(?:\.(?=$))?)(?P<exponent>e[-+]?0+)?
    (?P<gap>\ ?)(?P<word>%|°?[^\W\d_]+)??\.?\ ?(?P<after>{_CURRENCY})?
    (?P<per>/[^\W\d_]+)?\ ?(?P<tail>[-)]?)""",
    re.IGNORECASE | re.VERBOSE,
)


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    """Whole digits, in threes with one kind of mark or in India's twos and a three, then any fraction."""
    threes = rf"0{{1,3}}(?P<mark>[{thousands}'’ ])000(?:(?P=mark)000)*"
    return re.compile(rf"(?:0*|(?P<grouped>{threes}|00?(?:,00)+,000))(?:[{decimal}]0*)?")


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}


class Readings(NamedTuple):
    """Each value read with a decimal point and with a decimal comma (NaN if it cannot be), and its unit."""

    point: Array
    comma: Array
    units: Array


def is_number(texts: list[str]) -> Array:
    point, comma, _ = read_texts(texts)
    return np.asarray(~np.isnan(point) | ~np.isnan(comma))


def learn(cells: Cells) -> tuple[Array, str, str | None]:
    """A column's numbers, its unit or currency (or ""), and its decimal mark if a cell depends on one."""
    read = _readings(cells)
    rows = Counter(np.repeat(read.units, cells.counts).tolist())
    if any(map(is_money, rows)):  # a currency may be written only now and then
        del rows[""]
    unit = rows.most_common(1)[0][0]
    decimal = _learn_decimal(cells, read, unit)
    _check_units(cells, read, unit)
    return read.comma if decimal == "," else read.point, unit, decimal


def values(cells: Cells, unit: str, decimal: str | None, mean: float, std: float) -> Array:
    """The numbers of later rows, by what `learn` found."""
    read = _readings(cells)
    _check_units(cells, read, unit)
    if decimal:
        numbers = read.point if decimal == "." else read.comma
        if np.isnan(numbers).any():
            raise cells.stray(np.isnan(numbers), f"numbers with {decimal!r} as the decimal mark")
        return numbers
    # Training showed no decimal mark: take the usual reading, unless only the other is plausible.
    dots_group = np.isin(read.units, [unit for unit in set(read.units) if _dots_group_thousands(unit)])
    use_comma = np.isnan(read.point) | (dots_group & (abs(read.comma) > abs(read.point)))
    usual, other = np.where(use_comma, read.comma, read.point), np.where(use_comma, read.point, read.comma)
    if (doubtful := (abs(usual - mean) > 10 * std) & (abs(other - mean) < 3 * std)).any():
        raise _two_ways(cells, doubtful)
    return usual


def _readings(cells: Cells) -> Readings:
    """Read a column; a value that is no finite number either way is an error."""
    if cells.values.dtype.kind == "M":
        raise cells.stray(np.ones(len(cells.values), dtype=bool), "numbers")
    typed = np.zeros(len(cells.values), dtype=bool)
    if cells.values.dtype == object:
        typed[:] = [isinstance(value, str) for value in cells.values]
    point, comma = np.empty((2, len(typed)))
    units = np.full(len(typed), "", dtype=object)
    point[~typed] = comma[~typed] = cells.values[~typed]
    point[typed], comma[typed], units[typed] = read_texts(cells.values[typed].tolist())
    if (stray := ~np.isfinite(point) & ~np.isfinite(comma)).any():
        raise cells.stray(stray, "finite numbers")
    return Readings(point, comma, units)


def _learn_decimal(cells: Cells, read: Readings, unit: str) -> str | None:
    only_comma, only_point = np.isnan(read.point), np.isnan(read.comma)
    if only_comma.any() and only_point.any():
        raise cells.error(
            f"has a decimal point in {cells.example(only_point)} but a decimal comma in "
            f"{cells.example(only_comma)}.",
            "Write them all one way.",
        )
    if only_comma.any() or only_point.any():
        decimal = "," if only_comma.any() else "."
        _check_evidence(cells, read, unit, decimal, only_comma | only_point)
        return decimal
    differ = read.point != read.comma
    if not differ.any():
        return None
    # Every mark is followed by exactly three digits, so this is 1,234 or 1.234.
    dotted = differ & (abs(read.comma) > abs(read.point))
    if dotted.any() and (differ & ~dotted).any():
        raise cells.error(
            f"has both {cells.example(dotted)} and {cells.example(differ & ~dotted)}, so either mark could "
            "be the decimal one.",
            "Write the numbers without thousands separators.",
        )
    if not dotted.any():
        return "."
    if _dots_group_thousands(unit):
        return ","
    if (~differ & (read.point != 0)).any():  # beside whole numbers, the choice changes which is larger
        raise _two_ways(cells, dotted)
    return "."


def _check_evidence(cells: Cells, read: Readings, unit: str, decimal: str, telling: Array) -> None:
    """One slip, such as $85,60, must not turn a column of $103,600s into decimals."""
    if decimal == "." and not _dots_group_thousands(unit):
        return  # the usual reading
    chosen, other = (read.point, read.comma) if decimal == "." else (read.comma, read.point)
    shrunk = abs(chosen) < abs(other)
    # Real three-place decimals end in a dropped zero one time in ten. Dollars and pounds seldom have three.
    allowed = 1 if unit in ("$", "£") else 30
    if shrunk.sum() >= allowed * telling.sum():
        raise cells.error(
            f"seems to group thousands in {cells.example(shrunk)}, but has decimals after the same mark in "
            f"{cells.example(telling)}.",
            "Correct the slip, or write the numbers plainly, as 1234 or 1.2340.",
        )


def _check_units(cells: Cells, read: Readings, unit: str) -> None:
    allowed = {unit}
    if not unit:
        allowed |= set(filter(is_money, set(read.units)))
    elif unit not in ("%", "m"):  # beside 12%, is 0.5 half a percent? Beside 900, is 1.2m a million?
        allowed.add("")
    wrong = ~np.isin(read.units, list(allowed)) & (read.point != 0)
    if wrong.any():
        raise cells.error(
            f"holds {f'numbers in {unit!r}' if unit else 'plain numbers'}, unlike {cells.example(wrong)}.",
            f"Write every cell in the same unit, or fit with categorical=[{cells.name!r}] "
            f"or drop=[{cells.name!r}].",
        )


def _two_ways(cells: Cells, where: Array) -> ValueError:
    return cells.error(
        f"has {cells.example(where)}, where the mark could be a decimal or a thousands separator.",
        "Write it as 1234 or as 1.2340, or say which in pandas.read_csv(decimal=..., thousands=...).",
    )


def is_money(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


def _dots_group_thousands(unit: str) -> bool:
    """1.200 € is twelve hundred, but $3.459 may well be the price of fuel."""
    return is_money(unit) and unit not in ("$", "£")


def read_texts(texts: list[str]) -> Readings:
    point, comma = np.full((2, len(texts)), np.nan)
    units = np.full(len(texts), "", dtype=object)
    for shape, where, group in by_shape(texts):
        match = _NUMBER.fullmatch(shape) if len(shape) < 100 else None
        if match and (meaning := _factor_and_unit(match)):
            factor, units[where] = meaning
            point[where], comma[where] = (factor * _read_digits(match, group, mark) for mark in ".,")
    return Readings(point, comma, units)


def _read_digits(shape: re.Match[str], texts: list[str], decimal: str) -> Array:
    match = _DIGITS[decimal].fullmatch(shape["digits"])
    if not match or shape["digits"].count(decimal) > 1:
        return np.full(len(texts), np.nan)
    span = slice(shape.start("digits"), shape.start("gap"))  # with the exponent
    joined = "\n".join([text[span] for text in texts])
    for mark in set(".,'’ ") - {decimal}:
        joined = joined.replace(mark, "")
    plain = joined.replace(",", ".").split("\n")
    numbers = np.array(plain, dtype=np.float64)
    if match["grouped"]:  # 0,125 is never a hundred and twenty-five
        numbers[[text[0] == "0" for text in plain]] = np.nan
    return numbers


def _factor_and_unit(match: re.Match[str]) -> tuple[float, str] | None:
    """What stands round the digits: `($2k)` gives -1000 and `$`. None if it makes no number."""
    if match["before"] and match["after"]:
        return None
    signs = match["lead"] + (match["inner"] or "") + match["tail"]
    if signs not in ("", "+", "()", *_MINUS):
        return None
    factor = 1.0 if signs in ("", "+") else -1.0
    currency = (match["before"] or match["after"] or "").lower()
    word, attached = match["word"] or "", not match["gap"]
    # Without a currency, 1.8m is more likely metres and 300 K kelvins.
    if word.lower() in _SCALES and (currency or len(word) > 1 or (attached and word in "kKMB")):
        factor, word = factor * _SCALES[word.lower()], ""
    word = word.lower()
    if word and currency:
        word = f"{currency} {word}"
    elif attached and (word in ("st", "nd", "rd", "th") or (len(word) == 1 and word not in "%mglsh")):
        return None  # 2nd and 14C are labels
    unit = word.removesuffix("s") if len(word) > 2 else word or _SAME_CURRENCY.get(currency, currency)
    return factor, unit + (match["per"] or "").lower()
