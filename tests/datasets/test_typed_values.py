"""TableEncoder reads numbers and dates as they were meant, or says why it cannot."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tinygrad_edu.datasets import TableEncoder

seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def read(cells, later=None, **options):
    """The values that the encoder saw, recovered by undoing its standardisation."""
    encoder = TableEncoder(**options).fit(pd.DataFrame({"v": cells}))
    (column,) = encoder.state_dict()["columns"]
    x = encoder.transform(pd.DataFrame({"v": cells}) if later is None else {"v": later})
    return x[:, 0].astype(float) * column["std"] + column["mean"]


def days(texts):
    return (np.array(texts, dtype="datetime64[s]") - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-6 * (np.ptp(expected) or abs(expected[0])))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$103,600", "$950", "85600", " $ 1,200.50 ", "USD 7"], [103600, 950, 85600, 1200.5, 7]),
        (["1.200,50 €", "950 €", "€3,5", "1.000 EUR"], [1200.5, 950, 3.5, 1000]),
        (["1.200 €", "950 €"], [1200, 950]),
        (["-$5", "$-6", "($7.50)", "$(8)", "−9", "10-", "+11"], [-5, -6, -7.5, -8, -9, -10, 11]),
        (["12%", "7.5 %", "-3%", "0"], [12, 7.5, -3, 0]),
        (["1,234", "950"], [1234, 950]),
        (["1,234", "2,5"], [1.234, 2.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1.234", "2.5", "7"], [1.234, 2.5, 7]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1 234,5", "12\u202f000", "1\xa0000"], [1234.5, 12000, 1000]),
        (["6 127,831", "1 171,343"], [6127.831, 1171.343]),
        (["CHF 1'234.50", "CHF 20"], [1234.5, 20]),
        (["₹1,23,456", "Rs. 500", "Rs.20"], [123456, 500, 20]),
        (["1e3", "2.5E-1", ".5", "3.", "-.25"], [1000, 0.25, 0.5, 3, -0.25]),
        (["$50k", "$1.2M", "$900", "$2 million"], [5e4, 1.2e6, 900, 2e6]),
        (["70 kg", "81.5kg", "65 KG", "90"], [70, 81.5, 65, 90]),
        (["1.8m", "1.65 m"], [1.8, 1.65]),
        (["$5/hr", "$6.50/HR"], [5, 6.5]),
        (["50 km/h", "60km/h"], [50, 60]),
        (["1 year", "3 years"], [1, 3]),
        (["01", "02", "12"], [1, 2, 12]),
        ([1.234, "2,5", Decimal("3.5"), 4], [1.234, 2.5, 3.5, 4]),
        ([1e200, -1e200, 0.0], [1e200, -1e200, 0]),
        (pd.array([1, 2, 4], dtype="Int8"), [1, 2, 4]),
        (pd.Categorical(["$1", "$2", "$4"]), [1, 2, 4]),
        (pd.to_timedelta([1, 2], unit="min"), [60, 120]),
    ],
)
def test_numbers(cells, expected):
    assert_close(read(cells), expected)


@seeded
@given(
    st.lists(st.integers(-(10**10), 10**10), min_size=2, max_size=8, unique=True),
    st.sampled_from([",.", ".,", " ,", "'."]),
    st.sampled_from(["{}", "${}", "{} €", "{}%", "EUR {}"]),
)
def test_any_amount_in_any_style(cents, marks, style):
    amounts = [cent / 100 for cent in cents]
    cells = [style.format(f"{amount:,.2f}".translate(str.maketrans(",.", marks))) for amount in amounts]
    np.testing.assert_allclose(read(cells, missing=[]), amounts, atol=1e-6 * np.ptp(amounts))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["2008/12/13", "2010-9-2", "5 Jan 2020"], ["2008-12-13", "2010-09-02", "2020-01-05"]),
        (["Sept. 3rd, 2019", "Monday, 1st of JUNE 2020"], ["2019-09-03", "2020-06-01"]),
        (["05-Jan-20", "7 May 99", "March 2021"], ["2020-01-05", "1999-05-07", "2021-03-01"]),
        (["03/04/2020", "25/4/2020", "2020-05-06"], ["2020-04-03", "2020-04-25", "2020-05-06"]),
        (["03/04/2020", "4/25/2020", "09/19/55"], ["2020-03-04", "2020-04-25", "1955-09-19"]),
        (["31.12.2020", "01.02.2021"], ["2020-12-31", "2021-02-01"]),
        (["25/03/21", "01/04/21"], ["2021-03-25", "2021-04-01"]),
        (["01/01/2020", "02/02/2020"], ["2020-01-01", "2020-02-02"]),
        (["2020-01", "03/2021"], ["2020-01-01", "2021-03-01"]),
        ([20200131, 20200201.0], ["2020-01-31", "2020-02-01"]),
        (["1/13/2020 1:30 PM", "1/14/2020 12:05:30am"], ["2020-01-13T13:30", "2020-01-14T00:05:30"]),
        (["2020-01-01T12:00:00+02:00", "2020-01-01 12:00Z"], ["2020-01-01T10", "2020-01-01T12"]),
        (["Tue, 14 Jan 2020 10:00:00 -0500", "15 Jan 2020 10:00 UTC"], ["2020-01-14T15", "2020-01-15T10"]),
        (["14/1/2020T10:00:00.000", "15 Jan 2020 at 9:00"], ["2020-01-14T10", "2020-01-15T09"]),
        ([datetime.date(2020, 3, 4), "2020-05-06"], ["2020-03-04", "2020-05-06"]),
        (pd.date_range("2020-01-01 09:00", periods=2, tz="Asia/Tokyo"), ["2020-01-01", "2020-01-02"]),
        (pd.period_range("2020-01", periods=2, freq="M"), ["2020-01-01", "2020-02-01"]),
    ],
)
def test_dates(cells, expected):
    assert_close(read(cells), days(expected))


@seeded
@given(
    st.lists(st.dates(datetime.date(1950, 1, 1), datetime.date(2020, 1, 1)), min_size=1, max_size=8),
    st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%m-%d-%y", "%B %d, %Y", "%d-%b-%y", "%Y%m%d"]),
)
def test_any_date_in_any_style(dates, style):
    dates = [*dates, datetime.date(1949, 12, 31)]
    assert_close(read([date.strftime(style) for date in dates]), days(dates))


@pytest.mark.parametrize(("back", "ahead"), [(95, -20), (3, 25), (60, 0)])
def test_two_digit_years_stay_in_one_run(back, ahead):
    now = datetime.date.today().year
    years = range(now - back, now + ahead)
    assert_close(read([f"15 Jun {year % 100:02}" for year in years]), days([f"{y}-06-15" for y in years]))


@pytest.mark.parametrize(
    ("spelling", "expected"),
    [
        ("day first", ["2003-02-01", "2006-05-04"]),
        ("month first", ["2003-01-02", "2006-04-05"]),
        ("year first", ["2001-02-03", "2004-05-06"]),
        ("%y/%d/%m", ["2001-03-02", "2004-06-05"]),
    ],
)
def test_the_user_settles_the_order(spelling, expected):
    cells = ["01/02/03", "04/05/06"]
    assert_close(read(cells, dates={"v": spelling}), days(expected))
    assert_close(read(cells, datetime.date(2005, 1, 2), dates={"v": spelling}), days(["2005-01-02"]))


@pytest.mark.parametrize(
    ("cells", "later", "expected"),
    [
        (["1.200,50 €", "3,5 €"], "1.234", 1234),
        (["1.200,50 €", "3,5 €"], "12,345 €", 12.345),
        (["1.200,50 €", "3,5 €"], 123.456, 123.456),
        ([90000, 120000], "$103,600", 103600),
        ([900, 1500], "1.200 €", 1200),
        ([1.5, 3.0], "2,5", 2.5),
        (["25/04/2020", "26/04/2020"], "03/04/2020", days("2020-04-03")),
        (["04/25/2020", "04/26/2020"], "03/04/2020", days("2020-03-04")),
        (["04/25/2020", "04/26/2020"], pd.Timestamp("2020-03-04"), days("2020-03-04")),
        (["2020-01-01", "2021-01-01"], "04/25/2020", days("2020-04-25")),
        (pd.to_datetime(["1950-01-01", "1990-01-01"]), "5 Jan 55", days("1955-01-05")),
    ],
)
def test_what_fit_learned_holds_for_one_later_row(cells, later, expected):
    assert_close(read(cells, later), [expected])


@pytest.mark.parametrize(
    ("cells", "later", "message"),
    [
        (["1", "2", "twelve"], None, r"'twelve' \(row 2\).*categorical="),
        (["1", "2", "3", *["unknown"] * 20], None, "'unknown'"),
        ([*map(str, range(5000)), "1O0"], None, "'1O0'"),
        (["1", "2", "1,2,3"], None, "'1,2,3'"),
        (["1", "2", "5-10"], None, "'5-10'"),
        ([1, 2, np.inf], None, "'inf'"),
        (["1", "2", "1e999"], None, "'1e999'"),
        (["1,5", "2.5"], None, "decimal point.*decimal comma"),
        (["$103,600", "$950", "$85,60"], None, "'.85,60'"),
        ([*(f"{n:,}" for n in range(990, 1100)), "1,10"], None, "'1,10'"),
        (["$5/hr", "$6/hr", "$900/week"], None, "'.900/week'"),
        (["1,234", "2.345"], None, "either mark"),
        (["1.234", "950"], None, "thousands"),
        (["$5", "€6", "$7"], None, "'€6'"),
        (["12%", "15%", "0.2"], None, "'0.2'"),
        (["5 kg", "6 kg", "300 g"], None, "'300 g'"),
        (["5", "6", "7 approx"], None, "'7 approx'"),
        (["03/04/2020", "05/06/2020"], None, "dates={'v': 'day first'}"),
        (["25/04/2020", "04/25/2020"], None, "day first.*month first"),
        (["21-03-25", "21-04-02", "21-04-14"], None, "year first"),
        (["2020-01-01", "2020-01-02", "soon"], None, "'soon'"),
        (["2020-01-01", "2020-01-02", "2020-02-30"], None, "'2020-02-30'"),
        (["2020-01-01", "2020-01-02", "1999"], None, "'1999'"),
        (["25/04/2020", "26/04/2020"], "04/25/2020", "day first"),
        (["2020-01-01", "2021-01-01"], "03/04/2020", "day first or month first"),
        (["2020-01-01", "2021-01-01"], 5, "'5'"),
        (["1.5", "2.5"], "1,5", "decimal mark"),
        (["12%", "15%"], 0.12, "'%'"),
        ([1.5, 2.5], "1,750", "thousands"),
        ([1.5, 2.5], "high", "'high'"),
        ([1.5, 2.5], 1e300, "too large"),
        ([1.5, 2.5], pd.Timestamp("2020-01-01"), "numbers"),
    ],
)
def test_what_is_ambiguous_is_refused(cells, later, message):
    with pytest.raises(ValueError, match=f"Column 'v'.*{message}"):
        read(cells, later)


@seeded
@given(st.lists(st.text("0123456789.,-/ :$%e()kM", max_size=10), min_size=1, max_size=4))
def test_any_text_gives_finite_features_or_names_the_column(cells):
    table = pd.DataFrame({"v": cells})
    try:
        assert np.isfinite(TableEncoder().fit(table).transform(table)).all()
    except ValueError as error:
        assert "'v'" in str(error)
