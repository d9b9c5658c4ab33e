"""Training on a user's own table or pictures, and predicting from the checkpoint alone."""

import importlib
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import tinygrad_edu as tg
from examples import own_images
from examples.tables import read_table
from tinygrad_edu import datasets

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def train(monkeypatch, tmp_path):
    """Runs `own_table.py train` in an empty folder, on a path or a DataFrame."""
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.chdir(tmp_path)

    def train(table, target, *options):
        if isinstance(table, pd.DataFrame):
            table.to_csv("table.csv", index=False)
            table = "table.csv"
        return importlib.import_module("own_table").main(["train", str(table), "--target", target, *options])

    return train


def run(script, *arguments):
    command = [sys.executable, "-W", "error", EXAMPLES / script, *arguments]
    return subprocess.run(command, capture_output=True, check=True, encoding="utf-8", timeout=120).stdout


def houses(rows=200, seed=0):
    rng = np.random.default_rng(seed)
    area, town = rng.integers(30, 200, rows), rng.choice(["Århus", "New York, NY"], rows)
    price = 1000 * area + 50_000 * (town == "Århus")
    return pd.DataFrame(
        {
            "floor_area": area,
            "town": town,
            "price": [f"${amount:,}" for amount in price],
            "garden": np.where(area > 100, "Yes", "No"),
            "rooms": np.array(["None", "Few", "Many"])[np.digitize(area, [80, 140])],
        }
    )


HOUSES = houses(12)
CLEAN = HOUSES.to_csv(index=False, lineterminator="\n")
SAME = {
    "semicolons": HOUSES.to_csv(index=False, sep=";"),
    "tabs": HOUSES.to_csv(index=False, sep="\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Excel's sep= line": "sep=;\n" + HOUSES.to_csv(index=False, sep=";"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "empty rows": "\n,,,,\n" + CLEAN.replace("\n", "\n\n,,,,\n  \n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "totals": CLEAN + 'Total,,"$1,000,000",,\n',
}
REFUSED = {
    "title": (f"Houses\n{CLEAN}".encode(), "title"),
    "title in a full row": (f"Houses,,,,\n{CLEAN}".encode(), "title"),
    "title above semicolons": (b"Houses\na;b\n1;2\n", "title"),
    "Windows-1252": (CLEAN.encode("cp1252"), "CSV UTF-8"),
    "UTF-16": (CLEAN.encode("utf-16"), "CSV UTF-8"),
    "UTF-16 without a mark": ("a,b\n1,2\n".encode("utf-16-le"), "CSV UTF-8"),
    "an extra cell in each row": (b"a,b\n1,$1,200\n2,$3,400\n", "quotes"),
    "an open quote": (b'a,b\n1,"x\n2,y\n', "close every quote"),
    "a repeated name": (b"a,b,a\n1,2,3\n", "several columns named 'a'"),
    "no header": (b"6,148,0,0,1\n1,85,0,4,0\n8,183,3,0,1\n", "no header.*--no-header"),
    "no rows": (b"a,b\n", "no rows"),
    "nothing": (b"\n", "empty"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "table.csv").write_bytes(SAME[form].encode())
    assert read_table(tmp_path / "table.csv").to_dict("list") == HOUSES.astype(str).to_dict("list")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("floor area\n1.200\n", {"floor area": ["1.200"]}),
        ("height, m;weight, kg\n1,8;70,5\n", {"height, m": ["1,8"], "weight, kg": ["70,5"]}),
        ('"a;b",c\n1,2\n', {"a;b": ["1"], "c": ["2"]}),
        (",a\n0,x\n", {"index": ["0"], "a": ["x"]}),
        ("firm\nTotal\nTotal\n", {"firm": ["Total", "Total"]}),
    ],
)
def test_unusual_files_are_read_as_meant(tmp_path, text, expected):
    (tmp_path / "table.csv").write_text(text)
    assert read_table(tmp_path / "table.csv").to_dict("list") == expected


@pytest.mark.parametrize("form", REFUSED)
def test_a_file_that_would_be_misread_is_refused_with_the_cause(tmp_path, form):
    (tmp_path / "table.csv").write_bytes(REFUSED[form][0])
    with pytest.raises(ValueError, match=REFUSED[form][1]):
        read_table(tmp_path / "table.csv")


def test_an_excel_file_is_refused_with_the_fix():
    with pytest.raises(ValueError, match=r"spreadsheet.*CSV UTF-8"):
        read_table("houses.XLSX")


@pytest.mark.parametrize("target", ["price", "garden", "rooms"])
def test_another_process_predicts_new_rows_from_the_checkpoint_alone(train, target):
    score, baseline = train(houses()[["floor_area", "town", target]], target.upper())
    os.remove("table.csv")
    new = houses(40, seed=1)
    retyped = pd.DataFrame({"Town": new["town"].str.upper() + ".", "Floor Area": new["floor_area"]})
    retyped.to_csv("new.csv", sep=";", index=False)
    printed = run("own_table.py", "predict", "table.safetensors", "new.csv")
    predicted = pd.read_csv(io.StringIO(printed), keep_default_na=False)[f"predicted {target}"]
    if target == "price":
        assert score < baseline / 10
        np.testing.assert_allclose(
            predicted, new["price"].replace("[$,]", "", regex=True).astype(int), atol=9000
        )
    else:
        assert score > 0.9 > baseline
        assert (predicted == new[target]).mean() >= 0.9


def test_untidy_labels_missing_targets_and_column_order_change_nothing(train, capsys):
    clean = houses(40)
    expected = train(clean, "garden"), Path("table.safetensors").read_bytes()
    untidy = clean.copy()
    untidy.loc[::7, "garden"] = " " + untidy["garden"].str.lower() + " "
    untidy = pd.concat([untidy, houses(2).assign(garden=["", "N/A"])]).iloc[:, ::-1]
    assert (train(untidy, "garden"), Path("table.safetensors").read_bytes()) == expected
    assert "Skipping 2 of 42 rows" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cells", "options", "y", "names"),
    [
        (["$1,200", "$950", "?", "$1.5k"], {}, [1200, 950, np.nan, 1500], None),
        (["1.200,50", "2,5", "3"], {}, [1200.5, 2.5, 3], None),
        (["1", "0", "1.0", "1"], {}, [1, 0, 1, 1], ["0", "1"]),
        (["10", "2", "9"] * 3, {}, [2, 0, 1] * 3, ["2", "9", "10"]),
        (["10", "2", "9"] * 3, {"classes": False}, [10, 2, 9] * 3, None),
        (["0.5", "1.5", "2.5"] * 2, {"classes": True}, [0, 1, 2] * 2, ["0.5", "1.5", "2.5"]),
        (["Yes", "y", "No", "Yes"], {}, [1, 1, 0, 1], ["No", "Yes"]),
        (["None", "Mild", " mild", "Mild", None], {}, [1, 0, 0, 0, np.nan], ["Mild", "None"]),
        (["+", "-", "+"], {}, [0, 1, 0], ["+", "-"]),
        ([True, False], {}, [1, 0], ["False", "True"]),
    ],
)
def test_targets_are_read_as_typed(cells, options, y, names):
    found = datasets.read_target(cells, **options)
    np.testing.assert_array_equal(found[0], y)
    assert found[1] == names


@pytest.mark.parametrize(
    ("table", "arguments", "message"),
    [
        (HOUSES, ["prize"], "Did you mean 'price'"),
        (HOUSES, ["price", "--drop", "twon"], "'twon'"),
        (HOUSES, ["price", "--save", "table.csv"], "ends in .safetensors"),
        (HOUSES, ["town", "--task", "regression"], "numbers"),
        (HOUSES[:4], ["price"], "Only 4 rows"),
        (HOUSES[["price"]], ["price"], "no other column"),
        (HOUSES.assign(y="sold"), ["y"], "nothing to learn"),
        (HOUSES.assign(y=""), ["y"], "is empty"),
        (HOUSES.assign(y=list("abcdefghijkl")), ["y"], "names or ids"),
        (HOUSES.assign(y=[*range(11), "ask"]), ["y"], r"'ask' \(row 13\)"),
        (HOUSES.assign(y=["2024-03-04", "2024-05-06"] * 6), ["y"], "holds dates"),
        (HOUSES.assign(sold=["03/04/2024", "05/06/2024"] * 6), ["price"], "--dates"),
        ("absent.csv", ["price"], "absent.csv"),
    ],
)
def test_a_mistake_gets_a_message_and_no_checkpoint(train, table, arguments, message):
    with pytest.raises(SystemExit, match=message):
        train(table, *arguments)
    assert not Path("table.safetensors").exists()


def test_a_file_with_no_header_trains_and_predicts_with_or_without_its_target(train):
    table = houses()[["floor_area", "price", "town"]]
    table.to_csv("bare.csv", index=False, header=False)
    with pytest.raises(SystemExit, match="--no-header"):
        train("bare.csv", "x2")
    assert train("bare.csv", "x2", "--no-header") == train(table, "price", "--save", "named.safetensors")
    predict = importlib.import_module("own_table").predict
    expected = predict("named.safetensors", "table.csv")["predicted price"].tolist()
    for new in (table, table.drop(columns="price")):
        new.to_csv("new.csv", index=False, header=False)
        assert predict("table.safetensors", "new.csv")["predicted x2"].tolist() == expected


def test_a_code_for_a_missing_target_is_named_and_then_skipped(train):
    table = houses(100).assign(level=lambda rows: rows["floor_area"] / 16)
    coded = table.assign(level=table["level"].mask(table.index < 18, -200))
    with pytest.raises(SystemExit, match=r"-200 in 18 of 100 rows.*--missing -200\."):
        train(coded, "level")
    assert train(coded, "level", "--missing", "-200") == train(table[18:], "level")


def test_a_tiny_table_trains_with_a_caution_and_its_date_order_is_kept(train, capsys):
    train(HOUSES[:6].assign(sold=["03/04/2024", "05/06/2024"] * 3), "price", "--dates", "sold=day first")
    assert "too few" in capsys.readouterr().out
    assert tg.load_metadata("table.safetensors")["encoder"]["options"]["dates"] == {"sold": "day first"}


@pytest.mark.parametrize(
    ("name", "arguments", "learns"),
    [
        ("coronavirus/table1.csv", ["positive"], None),  # too few rows for a score to mean much
        ("turnover/datatables_employees.csv", ["salary"], None),
        ("pokemon/pokemon.csv", ["type1"], "classes"),
        ("rent/rental.csv", ["rent", "--drop", "lrent", "clrent"], "numbers"),
        ("turnover/emp_attrition.csv", ["Attrition"], "classes"),
        ("turnover/HRDataset_v14.csv", ["Termd"], "classes"),
    ],
)
def test_published_tables_give_one_result_however_they_are_saved(train, name, arguments, learns):
    path = Path(os.environ.get("TINYGRAD_EDU_DATA", ""), name)
    if not path.exists():
        pytest.skip(f"{name} is not in $TINYGRAD_EDU_DATA")
    score, baseline = train(path, *arguments)
    if learns:
        assert score > baseline if learns == "classes" else score < baseline
    text = pd.read_csv(path, dtype=str, keep_default_na=False).to_csv(
        index=False, sep=";", lineterminator="\n"
    )
    Path("saved.csv").write_bytes(text.replace("\n", "\r\n\r\n").encode("utf-8-sig"))
    assert train("saved.csv", *arguments) == (score, baseline)


def draw_stripes(path, upright, rng):
    stripes = np.tile(np.arange(48) // rng.integers(5, 9) % 2 * 150, (48, 1)) + rng.integers(0, 100, (48, 48))
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((stripes if upright else stripes.T).astype(np.uint8)).save(path)


def test_another_process_names_new_pictures_from_the_checkpoint_alone(tmp_path):
    rng, save = np.random.default_rng(0), str(tmp_path / "stripes.safetensors")
    for name in ("lying", "upright"):
        draw_stripes(tmp_path / f"{name}.png", name == "upright", rng)
        for i in range(10):
            draw_stripes(tmp_path / "stripes" / name / f"{i}.JPG", name == "upright", rng)
    assert own_images.main(["train", str(tmp_path / "stripes"), "--save", save, "--size", "16"]) == (1, 0.5)
    lines = run(
        "own_images.py", "predict", save, tmp_path / "upright.png", tmp_path / "lying.png"
    ).splitlines()
    assert "upright.png: upright (" in lines[0] and "lying.png: lying (" in lines[1]


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        (["cat"], "two subfolders or more"),
        (["train/cat", "test/cat"], "not classes"),
        (["."], "no subfolders"),
    ],
)
def test_a_folder_without_classes_is_refused(tmp_path, folders, message):
    for folder in folders:
        for i in range(3):
            draw_stripes(tmp_path / folder / f"{i}.png", True, np.random.default_rng(i))
    with pytest.raises(SystemExit, match=message):
        own_images.main(["train", str(tmp_path), "--save", str(tmp_path / "x.safetensors")])


def test_a_checkpoint_from_elsewhere_is_refused(tmp_path):
    tg.save(tmp_path / "other.safetensors", tg.nn.Linear(1, 1))
    with pytest.raises(SystemExit, match="not saved by this script"):
        own_images.main(["predict", str(tmp_path / "other.safetensors"), "photo.png"])
