import numpy as np
import pytest

from tinygrad_edu import Value
from tinygrad_edu.metrics import accuracy, auc, r2

SCORES = [[2.0, 1, 0], [0, 3, 1], [0, 1, 5], [4, 0, 1]]


@pytest.mark.parametrize(
    ("predictions", "targets"),
    [
        ([0.9, 0.2, 0.6, 0.4], [1, 0, 0, 0]),
        ([[0.9], [0.2], [0.6], [0.4]], [1, 0, 0, 0]),
        ([0.9, 0.2, 0.6, 0.4], [[True], [False], [False], [False]]),
        ([0.9, 0.5, 0.6, 0.4], [1, -1, -1, -1]),
        ([1.0000001, 0.3, 0.6, -1e-8], [1, 0, 0, 0]),
        ([1, 0, 1, 0], [1, -1, -1, -1]),
        ([1, -1, 1, -1], [1, 0, 0, 0]),
        ([True, False, True, False], [1.0, 0.0, 0.0, 0.0]),
        ([0, 1, 2, 0], [0, 1, 1, 0]),
        ([0.0, 1.0, 2.0, 7.0], [0, 1, 2, 3]),
        ([0, 1, 2, 0], np.eye(3)[[0, 1, 2, 2]]),
        (SCORES, [0, 1, 2, 2]),
        (SCORES, [[0.0], [1.0], [2.0], [2.0]]),
        (SCORES, np.eye(3)[[0, 1, 2, 2]]),
        (SCORES, np.eye(3)[[0, 1, 2, 2]] * 0.7 + 0.1),
        (["a", "b", "b", "c"], np.array(["a", "b", "b", "a"], object)),
        (Value([0.9, 0.2, 0.6, 0.4]), Value([1, 0, 0, 0])),
        ([Value(0.9), Value(0.2), Value(0.6), Value(0.4)], (1, 0, 0, 0)),
    ],
)
def test_accuracy_reads_each_form(predictions, targets):
    assert accuracy(predictions, targets) == 0.75


@pytest.mark.parametrize(
    ("predictions", "targets", "words"),
    [
        ([0.1, 0.9], [0, 1, 1], r"\(2,\).*\(3,\)"),
        ([[0.1, 0.9, 0.3]], [0, 1, 1], r"\(1, 3\).*\(3,\)"),
        (SCORES, [0, 1, 2, 3], "a target is 3"),
        (SCORES, [0, 1, 2, -1], "a target is -1"),
        (SCORES, np.ones((4, 3)), "one-hot"),
        (SCORES, np.eye(4), "do not pair"),
        ([0.1, 0.9, 0.4], [0, 1, 2], "from 0 to 2"),
        ([0, 1], [0.2, 0.9], "order"),
        ([0.1, np.nan], [0, 1], "NaN"),
        ([], [], "empty"),
        (np.ones((2, 3, 3)), np.ones((2, 3)), "Reshape"),
        ([0.0, 2.0], [0, 1], "class numbers as integers"),
        (
            [0.3, -2.0, 0.1, -np.inf],
            [1, 0, 0, 0],
            "threshold=0 for logits.*threshold=0.5 for a least-squares",
        ),
        ([0.3, -0.8, 0.1, -0.4], [1, -1, -1, -1], "threshold=0"),
        ([3, -2, 1, -4], [1, 0, 0, 0], "threshold=0"),
        ([1.001, 0.2], [1, 0], "threshold=0"),
    ],
)
def test_accuracy_refuses_what_it_cannot_read(predictions, targets, words):
    with pytest.raises(ValueError, match=words):
        accuracy(predictions, targets)


def test_names_do_not_pair_with_numbers():
    with pytest.raises(TypeError, match="text"):
        accuracy([0, 1], ["0", "1"])


def test_a_threshold_settles_the_reading():
    assert accuracy([-0.1, 0.2, 0.9, 1.1], [0, 0, 1, 1], threshold=0) == 0.75
    assert accuracy([-0.1, 0.2, 0.9, 1.1], [0, 0, 1, 1], threshold=0.5) == 1
    assert accuracy([0.1, 0.2], [1, 1], threshold=0) == 1


def test_auc_counts_pairs_and_halves_ties():
    rng = np.random.default_rng(0)
    scores, targets = rng.integers(0, 6, 200), rng.integers(0, 2, 200)
    gaps = scores[targets == 1][:, None] - scores[targets == 0]
    assert auc(scores[:, None], targets) == pytest.approx((np.sign(gaps).mean() + 1) / 2)
    assert auc(Value(scores), 2 * targets - 1) == auc(scores, targets)
    assert auc(np.stack([-scores, scores], axis=1), targets) == auc(scores, targets)
    assert auc(np.zeros(200), targets) == 0.5


def test_r2():
    assert r2([[2.5], [0], [2], [8]], [3, -0.5, 2, 7]) == pytest.approx(1 - 1.5 / 29.1875)
    assert r2([[1, 20], [3, 20]], [[1, 10], [3, 30]]) == 0.5
    assert r2(np.uint8([200, 0]), np.uint8([0, 200])) == -3


@pytest.mark.parametrize(
    ("metric", "predictions", "targets", "words"),
    [
        (auc, [0.1, 0.2], [1, 1], "hold 1"),
        (auc, [0.1, 0.2, 0.3], [0, 1, 2], "hold 3"),
        (auc, np.ones((2, 3)), [0, 1], "do not pair"),
        (auc, np.ones((2, 2)), np.eye(2), "one column"),
        (r2, [1, 2, 3], [0.1, 0.1, 0.1], "not all equal"),
        (r2, [[1, 2, 3]], [1, 2, 3], "do not pair"),
    ],
)
def test_undefined_scores_are_errors(metric, predictions, targets, words):
    with pytest.raises(ValueError, match=words):
        metric(predictions, targets)
