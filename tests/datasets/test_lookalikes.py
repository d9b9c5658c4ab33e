"""Labels that begin with a digit, codes for "missing", and a first row of data are seen for what they are."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets as real

from tinygrad_edu.datasets import TableEncoder, read_target

LEVELS = np.linspace(0.1, 12, 41).round(1).tolist()


@pytest.mark.parametrize(
    "labels",
    [
        ["1Fam", "2fmCon", "Duplex", "Twnhs"],
        ["1Fam", "2fmCon"],
        ["1Fam", "Duplex"],
        ["1Story", "2Story", "1.5Fin", "SLvl"],
        ["4WD", "FWD", "RWD"],
        ["1 bedroom", "2 bedroom", "Studio"],
        ["0", "1", "2", "3+"],
        ["2", "3", "4", "5more"],
        ["< 1 year", "2 years", "3 years", "10+ years"],
    ],
)
def test_categories_that_begin_with_a_digit(labels):
    cells = labels[:1] * 30 + labels * 2
    encoder = TableEncoder().fit({"v": cells})
    assert encoder.feature_names == sorted(f"v={label.lower()}" for label in labels)
    y, names = read_target(cells)
    assert [names[int(i)] for i in y] == cells


@pytest.mark.parametrize(
    "cells", [["5 kg", "6 kg", "300 g"] * 9, ["$5", "€6"] * 9, [*"12345" * 9, "five"], [*"12345" * 9, "4x"]]
)
def test_a_slip_among_numbers_that_repeat_is_still_refused(cells):
    with pytest.raises(ValueError, match="Column 'v'"):
        TableEncoder().fit({"v": cells})


@pytest.mark.parametrize(
    ("values", "cells", "codes"),
    [
        (LEVELS, [-200] * 9, [-200]),
        (list(map(str, LEVELS)), ["-200", "-200.0"], [-200]),
        (["0,5", "1,5", "2,5", "7"], ["-200,0"] * 2, ["-200,0"]),
        (range(300, 2000, 9), [-200] * 9, [-200]),
        (range(-5, 40), [-200] * 9, [-200]),
        (range(18, 90), [-1] * 3, [-1]),
        (range(30), [999, 998] * 2, [998, 999]),
        (LEVELS, [-9999], [-9999]),
        (LEVELS, [-99.9] * 2, [-99.9]),
        (["$1", "$2", "$5"], ["-$999"] * 2, ["-$999"]),
    ],
)
def test_a_code_for_missing_is_named_and_then_obeyed(values, cells, codes):
    column = [*values, *cells]
    for read in (read_target, lambda v: TableEncoder().fit({"v": v})):
        with pytest.raises(ValueError, match='code for "missing"') as error:
            read(column)
        assert all(str(code) in str(error.value).split("missing=")[1] for code in codes)

    y, _ = read_target(column, missing=codes)
    assert np.isnan(y).tolist() == [False] * len(values) + [True] * len(cells)
    assert not np.isnan(read_target(column, missing=[])[0]).any()
    expected = TableEncoder().fit_transform({"v": [*values, *[None] * len(cells)]})
    for missing in (codes, {"V": codes}):
        state = json.dumps(TableEncoder(missing=missing).fit({"v": column}).state_dict())
        assert np.array_equal(
            TableEncoder.from_state_dict(json.loads(state)).transform({"v": column}), expected
        )


def test_one_code_does_not_hide_another():
    with pytest.raises(ValueError, match=r"missing=\[-200, 9999\]"):
        read_target([*LEVELS, -200, -200, 9999], missing=-200)


def test_a_word_can_be_a_code():
    assert np.isnan(read_target(["1", "2.5", "7", "Unknown"], missing="unknown")[0]).tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    "column",
    [[-1, 0, 1] * 9, [*range(-1, 9)] * 2, [0] * 30 + [*range(900, 950)], [*range(100)] * 2, [*LEVELS, -50]],
)
def test_true_values_at_the_ends_pass(column):
    assert read_target(column, classes=False)[0].tolist() == column


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "diabetes", "digits", "linnerud"])
def test_a_real_table_passes_with_its_header_and_is_refused_without(name):
    table = getattr(real, f"load_{name}")(as_frame=True).frame
    TableEncoder().fit(table)
    text = table.to_csv(index=False, header=False)
    with pytest.raises(ValueError, match=r"no header.*header=None"):
        TableEncoder().fit(pd.read_csv(io.StringIO(text)))
    TableEncoder().fit(pd.read_csv(io.StringIO(text), header=None))


@pytest.mark.parametrize(
    "text",
    [
        "6,148,72,0.627,1\n1,85,66,0.351,0\n8,183,64,0.672,1",
        "5.1,3.5,setosa\n4.9,3.0,setosa\n7.0,3.2,versicolor",
        "p,x,s\ne,x,y\np,b,s",
        "Ann,2020-01-05,$5\nBob,2020-03-01,$9\nCy,2020-04-01,$7",
        "1,,3.5,7\n2,4,2.5,9\n3,5,1.5,8",
    ],
)
def test_a_first_row_of_data_is_no_header(text):
    with pytest.raises(ValueError, match="no header"):
        TableEncoder().fit(pd.read_csv(io.StringIO(text)))


@pytest.mark.parametrize(
    "text",
    [
        "0,1,2\n1,2,3\n0,1,1",
        "0,1,3\n1,2,3\n0,1,1",
        "country,2019,2020\nPeru,1900,2100\nChad,2500,1800",
        "400.5,410.2,433\n0.1,0.2,0.3\n0.2,0.1,0.5",
        "age,5,3\n30,4,2\n40,6,4",
        "colour,shape\nred,round\nblue,flat",
    ],
)
def test_unusual_names_are_still_a_header(text):
    table = pd.read_csv(io.StringIO(text))
    assert TableEncoder().fit(table).transform(table).shape[0] == 2
