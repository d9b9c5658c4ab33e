import matplotlib.pyplot as plt
import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Value, nn
from tinygrad_edu.nn import functional as F
from tinygrad_edu.viz.plots import activation, confusion_matrix, decision_boundary, weight_images

X, Y = tg.datasets.flower()


@pytest.fixture
def ax():
    figure, ax = plt.subplots()
    yield ax
    figure.canvas.draw()
    plt.close("all")


@pytest.mark.parametrize(
    "model",
    [
        lambda x: Value(x[:, :1] - 1).sigmoid(),
        lambda x: np.stack([0 * x[:, 0], x[:, 0] - 1], axis=1),
    ],
)
def test_the_boundary_lies_where_the_model_changes_its_mind(model, ax):
    assert decision_boundary(model, X, Y, ax=ax) is ax
    np.testing.assert_allclose(ax.collections[1].get_paths()[0].vertices[:, 0], 1, atol=0.05)


@pytest.mark.parametrize(("y", "threshold", "at"), [(Y, 0, 1), (Y, 0.5, 1.5), (2 * Y - 1, None, 1)])
def test_scores_divide_at_the_threshold(y, threshold, at, ax):
    decision_boundary(lambda x: x[:, 0] - 1, X, y, threshold=threshold, ax=ax)
    np.testing.assert_allclose(ax.collections[1].get_paths()[0].vertices[:, 0], at, atol=0.05)
    assert confusion_matrix([0.2, 1.2], [0, 1], threshold=0.5, ax=ax).get_title() == "2 of 2 right"
    with pytest.raises(ValueError, match="threshold=0 for logits"):
        decision_boundary(lambda x: x[:, 0] - 1, X, Y)


def test_the_model_runs_in_eval_mode_and_keeps_its_own(ax):
    model = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout().eval(), nn.Linear(2, 3))
    decision_boundary(model, X, np.arange(400) % 3, ax=ax)
    assert [module.training for module in model] == [True, False, True]
    assert not model[0].running_mean.data.any()


def test_a_model_without_a_boundary(ax):
    decision_boundary(lambda x: np.full(len(x), 0.5), [[0, 0], [0, 1]], [True, False], ax=ax)
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["0", "1"]


def test_confusion_matrix(ax):
    confusion_matrix(np.eye(3)[[0, 0, 1, 1]], [0, 1, 1, 1], names=["$a^", "b", "c"], ax=ax)
    assert ax.images[0].get_array().tolist() == [[1, 0, 0], [1, 2, 0], [0, 0, 0]]
    assert ax.get_xticklabels()[0].get_text() == "$a^"


@pytest.mark.parametrize(("shape", "picture"), [((4, 5), None), ((3, 4, 5), 0), ((4, 5, 3), 2)])
def test_weights_keep_their_places(shape, picture, ax):
    weights = np.zeros(shape)
    (weights if picture is None else np.moveaxis(weights, picture, -1))[1, 3] = 1
    image = weight_images(Value(weights.reshape(-1, 1)), shape, ax=ax).images[0].get_array()
    assert np.argwhere((image != image[0, 0]).any(axis=-1)).tolist() == [[1, 3]]


def test_each_neuron_gets_a_picture(ax):
    image = weight_images(nn.Linear(12, 5).weight, (3, 4), ax=ax).images[0].get_array()
    assert image[..., 3].sum() == 5 * 12


@pytest.mark.parametrize(
    ("fn", "left", "gaps"), [(F.relu, 0, 1), (nn.PReLU(), 0.25, 1), (F.elu, np.exp(-4), 0)]
)
def test_an_activation_is_drawn_with_its_slope(fn, left, gaps, ax):
    slope = activation(fn, ax=ax).lines[-1].get_ydata()
    assert (slope[0], slope[-1], np.isnan(slope).sum()) == pytest.approx((left, 1, gaps))


@pytest.mark.parametrize(
    ("plot", "words"),
    [
        (lambda: decision_boundary(np.sum, np.ones((4, 3)), np.ones(4)), r"\(N, 2\)"),
        (lambda: decision_boundary(np.sum, X, Y[:5]), "400 points"),
        (lambda: decision_boundary(np.sum, X, Y), "one row per point"),
        (lambda: confusion_matrix([0, 2], [0, 2], names=["a", "b"]), "2 names"),
        (lambda: weight_images(np.ones((12, 5)), (3, 4)), r"weights\.T"),
        (lambda: activation(F.softmax), "mixes"),
    ],
)
def test_bad_input_opens_no_figure(plot, words):
    before = plt.get_fignums()
    with pytest.raises(ValueError, match=words):
        plot()
    assert plt.get_fignums() == before
