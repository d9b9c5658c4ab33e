"""The metrics that `fit` measures after each epoch."""

import functools

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.training.runs import data, fit, network
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F
from tinygrad_edu.training import scoring

LOGITS = F.binary_cross_entropy_with_logits


@pytest.mark.parametrize(
    ("loss", "negative", "threshold"),
    [
        (LOGITS, 0, 0),
        (nn.BCEWithLogitsLoss(), 0, 0),
        (functools.partial(LOGITS, pos_weight=3.0), 0, 0),
        (lambda p, t: F.binary_cross_entropy(p.sigmoid(), t), 0, 0),
        (lambda p, t: F.hinge_loss(p, 2 * t - 1), 0, 0),
        (F.hinge_loss, -1, 0),
        (functools.partial(F.hinge_loss, margin=0), -1, 0),
        (lambda p, t: F.hinge_loss(p, 2 * t - 1, margin=0), 0, 0),
        (lambda p, t: F.binary_cross_entropy(p.clip(0.01, 0.99), t), 0, 0.5),
        (F.mse_loss, -1, 0),
        (F.mse_loss, 0, 0.5),
        (F.binary_cross_entropy, 0, 0.5),
        (lambda p, t: -(t * p.log() + (1 - t) * (1 - p).log()).mean(), 0, 0.5),
    ],
)
def test_accuracy_divides_the_classes_where_the_loss_does(loss, negative, threshold):
    scores, y, w = np.array([0.1, 0.3, 0.4, 0.9]), np.array([negative, 1, 1, 1]), Value(1.0)
    options = {"loss": loss, "metrics": [tg.metrics.accuracy], "validation": (scores, y), "compile": False}
    history = fit(lambda x: x * w, optim.SGD([w], lr=0), scores, y, **options)
    expected = [0.75 if threshold == 0 else 0.5] * 3
    assert history.metrics == {"accuracy": expected, "val_accuracy": expected}


def test_a_final_sigmoid_settles_the_threshold():
    w, options = Value(1.0), {"loss": F.hinge_loss, "metrics": [tg.metrics.accuracy], "compile": False}
    history = fit(lambda x: (x * w).sigmoid(), optim.SGD([w], lr=0), [-1.0, 1.0], [-1, 1], **options)
    assert history.metrics["accuracy"] == [1] * 3


def test_a_least_squares_fit_that_leaves_0_to_1_is_scored_without_a_warning():
    scores, y, w = np.array([-0.1, 0.2, 0.8, 1.1]), np.array([0, 0, 1, 1]), Value(1.0)
    history = fit(lambda x: x * w, optim.SGD([w], lr=0), scores, y, metrics=[tg.metrics.accuracy])
    assert history.metrics["accuracy"] == [1] * 3


def test_a_long_run_compiles_the_predictions_and_scores_the_same(monkeypatch):
    def scores():
        model, optimizer = network()
        history = fit(model, optimizer, *data(300), batch_size=100, validation=0.1, metrics=[tg.metrics.r2])
        return history.metrics, bool(optimizer.compiled_steps.compiled_forward.compiled.replays)

    short, compiled = scores()
    assert not compiled
    monkeypatch.setattr(scoring, "COST_OF_COMPILING", 0)
    long, compiled = scores()
    assert compiled
    for name in ("r2", "val_r2"):
        assert long[name] == pytest.approx(short[name])


def test_a_batch_of_one_row_is_fine_where_batch_norm_has_enough_numbers_or_is_frozen():
    x, y = data()
    sequences = nn.Sequential(nn.BatchNorm1d(1), nn.Flatten(), nn.Linear(3, 1))
    frozen = network()[0]
    frozen[1].eval()
    for model, rows in ((sequences, x[:, None]), (frozen, x)):
        history = fit(model, optim.SGD(model.parameters(), lr=0.05), rows, y, batch_size=7, compile=False)
        assert history.loss[-1] < history.loss[0]
