"""Each network of the articles shows what its article claims.

Where a script's result depends on its seed, the bound holds for seeds 0 to 9, and a model that has learned
nothing fails it.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score

import tinygrad_edu as tg
from tests.examples.articles import data, ran, script
from tinygrad_edu import nn
from tinygrad_edu.nn import functional as F

SCRIPTS = [example.script for example in script("demo").EXAMPLES]


def is_png(content):
    return content.startswith(b"\x89PNG")


@pytest.mark.parametrize("name", SCRIPTS)
def test_it_trains_through_fit_on_compiled_code(name):
    assert ran(name).fits and all(getattr(fit, "compile", True) for fit in ran(name).fits)


def test_a_neuron_recovers_the_slope_and_intercept():
    run = ran("line")
    assert (run.figures["m"], run.figures["b"]) == pytest.approx((2.5, -1), abs=0.08)
    least_squares = np.polyfit(run.fits[0].x.ravel(), run.fits[0].y.ravel(), 1)
    assert (run.figures["m"], run.figures["b"]) == pytest.approx(least_squares, abs=1e-4)


def test_one_neuron_gives_the_articles_figures():
    run = ran("one_neuron")
    loss = run.figures["history"].loss
    assert (loss[0], loss[900]) == pytest.approx((0.72463, 0.22683), abs=1e-5)
    assert (run.figures["train"], run.figures["test"]) == (201 / 209, 0.76)
    assert "epoch 900  loss 0.22683  train 96.17%  test 76%" in run.text
    assert run.figures["always"] == pytest.approx(33 / 50)


def test_one_neuron_beats_always_answering_cat_from_another_seed(tmp_path, monkeypatch):
    data("cats")
    monkeypatch.chdir(tmp_path)
    figures = script("one_neuron").main(seed=0)
    assert figures["train"] > 0.9 and figures["test"] > figures["always"] + 0.01


def test_dw_and_db_by_hand_equal_autograds():
    rng = np.random.default_rng(0)
    x, y, neuron = rng.random((9, 5)), rng.integers(2, size=(9, 1)), nn.Linear(5, 1, dtype=np.float64)
    a = neuron(x).sigmoid()
    F.binary_cross_entropy(a, y).backward()
    dw, db = script("one_neuron").gradients_by_hand(a.numpy(), x, y)
    assert_allclose(neuron.weight.grad, dw, atol=1e-15, strict=True)
    assert_allclose(neuron.bias.grad, db, atol=1e-15)


def test_one_neuron_overfits():
    run = ran("one_neuron")
    history = run.figures["history"]
    assert run.figures["gap"] < 1e-6
    assert history.loss[-1] < history.loss[500] - 0.05 and history.val_loss[-1] > history.val_loss[500] + 0.02
    assert is_png(run.files["one_neuron_loss.png"])


def test_logistic_regression_on_the_cats():
    figures = ran("logistic_regression").figures
    assert (f"{figures['train']:.2%}", figures["test"]) == ("99.04%", 0.7)


def test_a_hidden_layer_separates_the_flower_and_a_line_does_not():
    run = ran("flower")
    assert run.figures["small random start"] >= 0.9
    assert run.figures["logistic regression"] < 0.6
    assert is_png(run.files["flower_boundaries.png"])


def test_an_all_zero_start_never_breaks_its_symmetry():
    run = ran("flower")
    _, random_start, zero_start = (len(np.unique(fit.model[0].weight.data, axis=0)) for fit in run.fits)
    assert (random_start, zero_start) == (4, 1)
    assert run.figures["all-zero start"] == 0.5


def test_the_bias_moves_the_point_where_a_perceptron_fires():
    run = ran("perceptron")
    assert run.figures["fires from"] == pytest.approx({2: -2, 0: 0, -2: 2})
    assert is_png(run.files["perceptron_bias.png"])


def test_a_perceptron_learns_and_and_or_but_xor_takes_a_hidden_layer():
    figures = ran("perceptron").figures
    assert figures["AND"] == figures["OR"] == figures["XOR, hidden layer"] == 4 > figures["XOR"]


def test_the_deep_network_reads_98_percent_of_mnist():
    run = ran("handwritten_digits")
    assert run.figures["network"] >= 0.98 and run.figures["network"] > run.figures["linear"] > 0.91
    assert "10,000 test digits" in run.text and is_png(run.files["digits_first_layer.png"])


def test_disease_beside_a_linear_model():
    figures = ran("disease").figures
    assert figures["network"] > 0.92 and figures["linear"] > 0.92  # always "benign" gives 0.63


def test_rent_beside_a_linear_model():
    run = ran("rent")
    assert run.figures["network"] < 0.7 * run.figures["mean"]
    # The baseline is a fair one: it fits its training rows about as well as any linear model can.
    linear = run.fits[0]
    _, best, *_ = np.linalg.lstsq(np.c_[linear.x, np.ones(len(linear.x))], linear.y)
    assert linear.history.loss[-1] < 1.2 * best.item() / len(linear.x)


def test_cat_or_dog_beside_a_linear_model():
    figures = ran("cat_or_dog").figures
    assert figures["majority"] == 0.5 and figures["linear"] > 0.54 and figures["network"] > 0.56


def test_turnover_beside_a_linear_model():
    figures = ran("turnover").figures
    assert min(figures["linear"], figures["network"]) > 0.75  # guessing gives an AUC of 0.5


def test_a_typed_row_gets_a_probability_from_the_generated_table(capsys):
    young = script("turnover").main("A; Software Engineer; Edinburgh; 23; 2008/12/13; $103,600")
    settled = script("turnover").main("B; software engineer; Tokyo; 60; 2008/02/01; $150,000")
    assert young["probability"] > 0.25 and 0 < settled["probability"] < 0.1  # by the rule: 0.6 and 0.003
    assert "generated staff" in capsys.readouterr().out


def test_softmax_gives_three_probabilities_that_sum_to_one():
    figures = ran("fire_grass_water").figures
    probabilities = figures["probabilities"]
    assert probabilities.shape == (61, 3) and probabilities.min() > 0
    assert_allclose(probabilities.sum(axis=1), 1, atol=1e-6)
    assert figures["majority"] == pytest.approx(0.44, abs=0.01)


def test_a_pokemons_stats_say_a_little_about_its_type(tmp_path, monkeypatch):
    """Accuracy on 61 rows cannot tell the network from always answering "water". That answer's AUC is 0.5."""
    _, types = data("pokemon")
    monkeypatch.chdir(tmp_path)

    def auc(seed):
        _, held_out = tg.datasets.split(types, stratify=types, seed=seed)
        probabilities = script("fire_grass_water").main(seed=seed)["probabilities"]
        return roc_auc_score(held_out, probabilities, multi_class="ovr")

    assert np.mean([auc(seed) for seed in range(5)]) > 0.58


def test_ten_activations_are_drawn_with_their_derivatives():
    import matplotlib.pyplot as plt

    activations = script("activations").ACTIVATIONS
    assert len(activations) == 10 and is_png(ran("activations").files["activations.png"])
    for function in activations.values():
        ax = tg.viz.activation(function)
        (x, y), (_, slope) = (line.get_data() for line in ax.lines[-2:])
        plt.close(ax.figure)
        assert np.mean(np.abs(np.gradient(y, x) - slope) < 1e-3) > 0.98  # all but at the kinks


def test_relu_neurons_die_and_leaky_ones_do_not():
    figures, relu = ran("activations").figures, ran("activations").fits[0]
    assert figures["relu"] > 16 and figures["leaky_relu"] == 0
    x, y = tg.datasets.digits()
    assert tg.diagnose(relu.model, x.reshape(-1, 64), y, loss=relu.loss).layers[1].dead == figures["relu"]


def claim(name):
    return ran("side_claims").figures[name]


def test_unscaled_pixels_hinder_learning():
    assert claim("unscaled_pixels")[1] > 0.9 > 0.5 > claim("unscaled_pixels")[255]


def test_large_starting_weights_hinder_learning():
    assert claim("large_weights")[0.01] > 0.9 > claim("large_weights")[10] + 0.05


def test_log_loss_corrects_a_confident_mistake_sooner_than_squared_error():
    steps = claim("squared_error_or_log_loss")
    assert 10_000 > steps["squared error"] > 100 * steps["log loss"] > 0


def test_a_loop_and_its_vectorised_form_give_one_gradient():
    assert claim("loop_or_vectorised")["gap"] < 1e-12


def test_width_helps_and_depth_does_not_make_up_for_a_narrow_layer():
    accuracy = claim("width_and_depth")
    assert max(accuracy[k] for k in ("1", "2", "2-2")) + 0.05 < min(accuracy[k] for k in ("4", "16", "4-4"))


def test_small_weights_are_missed_least():
    accuracy = claim("pruning")
    assert (
        accuracy["none"] - 0.03 < accuracy["smaller half"] > accuracy["random half"] > accuracy["larger half"]
    )


def faults(model, fit):
    return {finding.kind for finding in tg.diagnose(model, fit.x, fit.y, loss=fit.loss).findings}


@pytest.mark.parametrize("name", [name for name in SCRIPTS if name not in ("activations", "side_claims")])
def test_diagnose_finds_nothing_wrong_with_a_healthy_network(name):
    for fit in ran(name).fits[: 2 if name == "flower" else None]:  # its third is the all-zero start
        assert faults(fit.untrained, fit) == faults(fit.model, fit) == set()


@pytest.mark.parametrize(
    ("name", "index", "kind"),
    [
        ("flower", 2, "identical neurons"),
        ("activations", 0, "dead ReLUs"),
        ("side_claims", 1, "unscaled inputs"),
        ("side_claims", 3, "saturation"),
    ],
)
def test_diagnose_names_the_faults_that_the_examples_stage(name, index, kind):
    fit = ran(name).fits[index]
    assert kind in faults(fit.untrained, fit) | faults(fit.model, fit)
