"""Loss surfaces, attention maps, feature maps and saliency."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.viz import attention_map, feature_maps, loss_surface, saliency

IMAGE = np.random.default_rng(0).random((3, 6, 6))


@pytest.fixture(autouse=True)
def drawn():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def bowl(w):
    return (w * w * [1, 10]).sum()


def network():
    tg.seed(0)
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten(), nn.Dropout(), nn.Linear(64, 5)
    return nn.Sequential(*layers).astype(float)


def test_a_path_is_the_optimizers_and_one_that_diverges_does_not_spoil_the_picture():
    optimizers = {"calm": lambda p: optim.SGD(p, lr=0.04), "_$wild{$": lambda p: optim.SGD(p, lr=1e9)}
    ax = loss_surface(bowl, [-4, 1], optimizers, steps=50)
    np.testing.assert_allclose(
        ax.lines[0].get_xydata(), [-4, 1] * np.power([0.92, 0.2], np.arange(51)[:, None]), 1e-5
    )
    assert -6 < ax.get_xlim()[0] < -4 and len(ax.lines[1].get_xydata()) == 2
    assert "diverges" in ax.get_legend().get_texts()[1].get_text()
    contours = ax.collections[1]
    heights = [bowl(point) for point in contours.get_paths()[8].vertices]
    np.testing.assert_allclose(heights, contours.levels[8], rtol=0.02)


def test_attention_rows_are_queries_and_heads_share_a_scale():
    weights = Value(IMAGE[:, :2, :3]).softmax()
    ax = attention_map(weights[0], ["a", "$b{"], "xyz")
    np.testing.assert_array_equal(ax.images[0].get_array(), weights.data[0])
    assert [[t.get_text() for t in ticks] for ticks in (ax.get_yticklabels(), ax.get_xticklabels())] == [
        ["a", "$b{"],
        [*"xyz"],
    ]
    heads = [panel.images[0] for panel in attention_map(weights).child_axes]
    np.testing.assert_array_equal([head.get_array() for head in heads], weights.data)
    assert {head.get_clim() for head in heads} == {(0, weights.data.max())}


def test_feature_maps_are_a_layers_output_in_eval_mode():
    model = network()
    for layer, depth in ((None, 1), ("2", 3), (model[1], 2)):
        maps = [panel.images[0].get_array() for panel in feature_maps(model, IMAGE, layer).child_axes]
        np.testing.assert_allclose(maps, tg.predict(model[:depth], IMAGE[None])[0])
    assert model.training and not model[1].running_mean.data.any()


@pytest.mark.parametrize("target", [None, 1])
def test_saliency_is_the_slope_of_a_score_and_leaves_no_gradient(target):
    model = network()
    shown = saliency(model, IMAGE, target).images[1].get_array()
    assert not any(p.grad.any() for p in model.parameters())
    pixels = Value(IMAGE[None])
    scores = model.eval()(pixels)[0]
    (scores.max() if target is None else scores[target]).backward()
    np.testing.assert_allclose(shown, abs(pixels.grad[0]).max(0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: loss_surface(bowl, [1, 2, 3], {}), "two finite numbers"),
        (lambda: loss_surface(lambda w: w, [1, 2], {}), "one number"),
        (lambda: loss_surface(bowl, [1, 2], {"SGD": optim.SGD([Value(1.0)], lr=1)}), "lambda p"),
        (lambda: attention_map(IMAGE - 0.5), "softmax"),
        (lambda: attention_map(np.ones((2, 2, 3, 3))), "pick one example"),
        (lambda: attention_map(IMAGE[0], ["a"]), "6 queries, but 1"),
        (lambda: feature_maps(network(), IMAGE, "5"), "These do: '0', '1', '2'"),
        (lambda: saliency(network(), [IMAGE, IMAGE]), r"pick x\[0\]"),
        (lambda: saliency(network(), IMAGE, 5), "from 0 to 4"),
        (lambda: saliency(lambda x: x.detach().sum(), IMAGE), "No gradient"),
    ],
)
def test_bad_arguments_say_what_to_do(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
    assert not plt.get_fignums()
