import copy
import random

import numpy as np
import pytest
from PIL import Image

import tinygrad_edu as tg
from tests.viz import pictures
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F
from tinygrad_edu.viz import Movie

X, Y = tg.datasets.flower(60)


def filmed(model, x, y, loss=F.mse_loss, epochs=4, **options):
    movie = Movie(model, x, y, **options)
    optimizer = optim.SGD(model.parameters(), lr=0.1)
    tg.fit(
        model,
        x,
        y,
        loss=loss,
        optimizer=optimizer,
        epochs=epochs,
        on_epoch=movie,
        progress=False,
        compile=False,
    )
    return movie


def rms(*arrays):
    return np.sqrt(np.mean(np.concatenate(arrays, axis=None) ** 2))


class Restless(nn.Module):
    """Every call of it draws random numbers and changes its state."""

    def __init__(self):
        self.body, self.calls = (
            nn.Sequential(nn.Linear(2, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1)),
            0,
        )

    def forward(self, x):
        self.calls += 1
        return self.body(x) + 0.01 * (self.calls + random.random() + np.random.random())


@pytest.mark.parametrize(("make", "compile"), [(Restless, False), (lambda: Restless().body, True)])
def test_it_changes_nothing_about_the_run(make, compile, tmp_path):
    def run(film):
        for seed in (tg.seed, random.seed, np.random.seed):
            seed(0)
        model = make()
        movie = Movie(model, X, Y) if film else None
        optimizer = optim.Adam(model.parameters())
        options = {"epochs": 5, "batch_size": 20, "on_epoch": movie, "compile": compile, "progress": False}
        history = tg.fit(model, X, Y, loss=F.mse_loss, optimizer=optimizer, **options)
        if film:
            movie.save(tmp_path / "x.html")
        return history.loss, model.state_dict(), [p.grad for p in model.parameters()], model.training

    np.testing.assert_equal(run(film=True), run(film=False))


def test_its_figures_are_those_of_the_step():
    model = nn.MLP(2, [3, 1], activation="tanh", dtype=float)
    movie, optimizer = Movie(model, X, Y), optim.SGD(model.parameters(), lr=0.5)
    for _ in range(3):
        before = copy.deepcopy(model[0].state_dict())
        optimizer.zero_grad()
        (loss := F.mse_loss(model(X), Y)).backward()
        optimizer.step()
        movie.frame(loss)
    data, hidden, first = movie.data(), model[:2](X).data, model[0]
    assert (data["times"], data["layers"]) == ([0, 1, 2, 3], ["0: Linear", "1: Tanh", "2: Linear"])
    gradient = rms(first.weight.grad, first.bias.grad)
    found = [
        data["losses"]["loss"][3],
        data["mean"][3, 1],
        data["spread"][3, 1],
        data["gradient"][3, 0],
        data["ratio"][3, 0],
    ]
    expected = [loss.item(), hidden.mean(), hidden.std(), gradient, 0.5 * gradient / rms(*before.values())]
    assert found == pytest.approx(expected, rel=1e-5)

    scene = data["scene"]
    (left, right), (bottom, top) = scene["limits"]
    corners = model[:2](np.array([[left, bottom], [right, bottom], [left, top], [right, top]])).data
    tiles = scene["columns"][1]["tiles"][3][:, [0, 0, -1, -1], [0, -1, 0, -1]] / 127 - 1
    np.testing.assert_allclose(tiles.T, corners / abs(corners).max(0), atol=0.01)
    weights = np.column_stack([first.weight.data, first.bias.data])
    np.testing.assert_allclose(scene["columns"][1]["weights"][3], weights, rtol=1e-6)


def test_frames_are_bounded_and_reach_from_the_start_to_the_very_end():
    movie = Movie(nn.Linear(3, 1), np.ones((2, 3)), np.ones(2), max_frames=10)
    for step in range(1, 400):
        movie.frame()
        times = movie.times
        assert times[0] == 0 and times[-1] == step and min(step, 4) <= len(times) <= 10
    assert list(movie.data()["losses"]) == ["mean squared error"]
    assert "before zero_grad()" in movie.data()["notes"][0]


def test_the_flower_movie_is_small(tmp_path):
    x, y = tg.datasets.flower()
    model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1), nn.Sigmoid())
    assert (
        filmed(model, x, y, F.binary_cross_entropy, epochs=98).save(tmp_path / "x.html").stat().st_size
        < 3_000_000
    )


class Line(nn.Module):
    def __init__(self):
        self.m, self.b = Value(1.0), Value(0.0)

    def forward(self, x):
        return self.m * x + self.b


THREE = np.arange(60) % 3
CASES = {
    "logits": (lambda: nn.MLP(2, [12, 1]), X, Y, F.binary_cross_entropy_with_logits, "classes"),
    "three classes": (lambda: nn.MLP(2, [3]), X, THREE, F.cross_entropy, "classes"),
    "surface": (lambda: nn.scalar.MLP(2, [2, 1]), X / 9, X[:, 0] / 9, F.mse_loss, "surface"),
    "normalised": (lambda: nn.Sequential(nn.BatchNorm1d(2), nn.Linear(2, 1)), X, Y, F.mse_loss, "classes"),
    "line": (Line, X[:, 0], X[:, 1], F.mse_loss, "curves"),
    "classes on a line": (lambda: nn.MLP(1, [3, 3]), X[:, :1], THREE, F.cross_entropy, "curves"),
    "indices": (lambda: nn.Sequential(nn.Embedding(3, 3)), THREE, THREE, F.cross_entropy, None),
    "images": (
        lambda: nn.Sequential(nn.Conv2d(1, 3, 2), nn.Flatten()),
        np.ones((60, 1, 2, 2)),
        THREE,
        F.cross_entropy,
        None,
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_any_model_gives_a_page_and_a_gif(name, tmp_path):
    make, x, y, loss, kind = CASES[name]
    movie = filmed(make(), x, y, loss, epochs=2)
    (run,) = pictures.data_of(movie.save(tmp_path / "x.html").read_text("utf-8"))["runs"]
    assert (run["scene"] and run["scene"]["kind"]) == kind
    assert (movie.data()["gradient"][1:] > 0).any() and (movie.data()["spread"] > 0).any()
    with Image.open(movie.save(tmp_path / "x.gif")) as gif:
        assert gif.n_frames == 3


@pytest.mark.parametrize(("scale", "shift", "threshold"), [(1, 0, 0), (0.06, 0.5, 0.5)])
def test_the_boundary_lies_where_the_caption_says(scale, shift, threshold):
    w = Value(float(scale), label="w")
    movie = Movie(lambda x: w * 3 * x[:, 0] + shift, X, X[:, 0] > 0)
    scene = movie.data()["scene"]
    assert movie.data()["layers"] == ["w", "output"] and scene["caption"].endswith(f"is {threshold}")
    np.testing.assert_array_equal(scene["output"][0].argmax(0)[0], np.linspace(*scene["limits"][0], 49) > 0)


def test_neurons_behind_features_and_functions_are_shown_after_their_activation():
    first, last = nn.Linear(4, 3), nn.Linear(3, 1)
    movie = Movie(lambda x: last(first(tg.concatenate([x, x * x], axis=1)).relu()), X, Y)
    columns = movie.data()["scene"]["columns"]
    assert [column["size"] for column in columns] == [2, 4, 3, 1] and columns[2]["tiles"].min() == 127


def test_two_runs_side_by_side_one_of_which_has_diverged(tmp_path):
    model = nn.MLP(2, [2, 1])
    good, bad = filmed(nn.MLP(2, [2, 1]), X, Y, name="good"), Movie(model, X, Y, name="$\\bad{")
    model[0].weight.data[:] = np.inf
    bad.frame(np.nan)
    runs = pictures.data_of(good.beside(bad).save(tmp_path / "x.html").read_text("utf-8"))["runs"]
    assert [(run["name"], run["times"][-1]) for run in runs] == [("good", 4), ("$\\bad{", 1)]
    with Image.open(good.beside(bad).save(tmp_path / "x.gif")) as gif:
        assert gif.n_frames == 5


def test_bad_arguments_say_what_to_do(tmp_path):
    model = nn.MLP(2, [1])
    with pytest.raises(TypeError, match="first argument must be the model"):
        Movie(X, Y, model)
    with pytest.raises(ValueError, match="one row for each example"):
        Movie(model, X, Y[:5])
    with pytest.raises(ValueError, match=r"takes shape \(\.\.\., 2\)"):
        Movie(model, np.ones((60, 3)), Y)
    with pytest.raises(ValueError, match="from 3 to"):
        Movie(model, X, Y, max_frames=0)
    with pytest.raises(TypeError, match="one number"):
        Movie(model, X, Y).frame(model(X))
    with pytest.raises(ValueError, match=r"\.html, \.gif"):
        Movie(model, X, Y).save(tmp_path / "x.mp4")
