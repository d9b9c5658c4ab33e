"""The articles' networks on a user's own table or pictures, and what they do with held-out rows."""

import numpy as np
import pytest
from PIL import Image

import tinygrad_edu as tg
from tests.examples.articles import command, script
from tinygrad_edu import datasets

ROW = "A; Software Engineer; Edinburgh; 23; 2008/12/13; $103,600"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def pictures(folder, colours, each=20):
    rng = np.random.default_rng(0)
    for name, colour in colours.items():
        (folder / name).mkdir(parents=True)
        for i in range(each):
            pixels = rng.normal(colour, 60, (20 + i, 30, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / name / f"{i}.{'png' if i % 2 else 'jpg'}")
    return folder


def staff(answers=("No", "Yes"), n=400):
    table, left = datasets.employees(n)
    return table.assign(Left=np.take(answers, left.ravel().astype(int)))


def test_one_architecture_tells_any_two_classes_apart(tmp_path):
    folder = pictures(tmp_path / "vehicles", {"cars": (150, 100, 100), "tractors": (100, 150, 100)})
    assert script("cat_or_dog").main(folder)["network"] == 1


def test_softmax_over_a_folder_of_pictures(tmp_path, capsys):
    colours = {"fire": (200, 90, 40), "grass": (70, 180, 60), "water": (50, 100, 210)}
    figures = script("fire_grass_water").main(pictures(tmp_path / "types", colours))
    assert figures["network"] == 1 and figures["majority"] == pytest.approx(1 / 3)
    assert "= 1.00; truly" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "classes", "each"),
    [("cat_or_dog", "abc", 5), ("cat_or_dog", "ab", 4), ("fire_grass_water", "a", 5)],
)
def test_an_unsuitable_folder_is_refused_with_what_it_holds(name, classes, each, tmp_path):
    result = command(name, pictures(tmp_path / "p", dict.fromkeys(classes, 99), each), folder=tmp_path)
    assert result.returncode == 1 and f"'a': {each}" in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("name", ["cat_or_dog", "fire_grass_water"])
def test_the_smallest_folder_that_is_allowed_works(name, tmp_path):
    folder = pictures(tmp_path / "p", {"dark": 40, "light": 220}, script(name).FEWEST)
    assert script(name).main(folder)["network"] == 1


def test_turnover_on_a_table_of_ones_own(tmp_path):
    staff().to_csv("staff.csv", index=False)
    figures = script("turnover").own_table("staff.csv", "Left", row=ROW)
    assert figures["network"] > 0.6 and figures["probability"] > 0.25

    staff((0, 1)).to_csv("saved by a spreadsheet.csv", index=False, sep=";", encoding="utf-8-sig")
    result = command(
        "turnover", "saved by a spreadsheet.csv", "--target", "left", "--row", ROW, folder=tmp_path
    )
    assert f"network  {figures['network']:.3f}" in result.stdout
    assert f"Left is 1 with probability {figures['probability']:.2f}" in result.stdout


def test_a_column_that_gives_the_answer_away_is_suspected(capsys):
    table = staff()
    table.assign(status=table["Left"].map({"Yes": "gone", "No": "active"})).to_csv("staff.csv", index=False)
    script("turnover").own_table("staff.csv", "Left")
    assert "suspiciously good" in capsys.readouterr().out
    script("turnover").own_table("staff.csv", "Left", drop=["Status"])
    assert "suspiciously good" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("n", "options", "cause"),
    [
        (400, {"target": "quit"}, "no column 'quit'"),
        (400, {"target": "office"}, "needs two values"),
        (15, {"target": "Left"}, "10 rows or more"),
        (400, {"target": "Left", "row": "A; 23"}, "needs 6: name; position"),
    ],
)
def test_an_unsuitable_table_is_refused_with_the_cause(n, options, cause):
    staff(n=n).to_csv("staff.csv", index=False)
    with pytest.raises(ValueError, match=cause):
        script("turnover").own_table("staff.csv", **options)


@pytest.mark.parametrize("name", ["disease", "rent", "cat_or_dog", "turnover", "fire_grass_water"])
def test_the_test_rows_have_no_say_in_training(name, tmp_path, monkeypatch):
    arguments = [pictures(tmp_path / "p", {"a": 100, "b": 110})] if name == "cat_or_dog" else []
    split, fit = datasets.split, tg.fit

    def first_model(spoil):
        def spoiling(x, y, **options):
            """Swap the first split's held-out rows, the test set, for something quite different."""
            monkeypatch.setattr(datasets, "split", split)
            x, x_test, y, y_test = split(x, y, **options)
            if spoil:
                x_test = x_test * 3 if isinstance(x_test, np.ndarray) else x_test.iloc[[0] * len(x_test)]
            return x, x_test, y, y_test[::-1] if spoil else y_test

        def once(*data, **options):
            fit(*data, **options)
            raise StopIteration(data[0].state_dict())

        monkeypatch.setattr(datasets, "split", spoiling)
        monkeypatch.setattr(tg, "fit", once)
        with pytest.raises(StopIteration) as stop:
            script(name).main(*arguments)
        return stop.value.value

    np.testing.assert_equal(first_model(spoil=True), first_model(spoil=False))


def test_no_city_is_on_both_sides_of_the_rent_split(monkeypatch):
    sides, split = [], datasets.split
    monkeypatch.setattr(
        datasets, "split", lambda *data, **options: sides.extend(split(*data, **options)) or sides
    )
    script("rent").main()
    train, test = (side["city"] for side in sides[:2])
    assert train.duplicated().any() and set(train).isdisjoint(test)
