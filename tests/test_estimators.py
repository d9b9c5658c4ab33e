import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import nn
from tinygrad_edu.engine import random

pytest.importorskip("sklearn")
import joblib
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

from tinygrad_edu.estimators import Classifier, Regressor

X = np.random.default_rng(0).normal(size=(120, 2))
NAMES = np.where(X[:, 0] * X[:, 1] > 0, "same", "different")


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_scikit_learn_s_own_checks(kind):
    check_estimator(kind(), on_skip=None)


def test_a_model_of_your_own_learns_named_classes():
    def build(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 32), nn.ReLU(), nn.Dropout(0.1), nn.Linear(32, outputs))

    classifier = Classifier(build=build, random_state=0).fit(X, NAMES)
    assert classifier.score(X, NAMES) > 0.9 and isinstance(classifier.model_[2], nn.Dropout)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (nn.MLP(2, [2]), "a new module"),
        (lambda *_: None, "a new module"),
        (lambda n, _: nn.Linear(n, 5), "2 outputs"),
    ],
)
def test_a_wrong_build_is_named(build, words):
    with pytest.raises((TypeError, ValueError), match=words):
        Classifier(build=build).fit(X, NAMES)


def test_targets_may_be_in_any_unit():
    y = np.stack([1e9 + 1e5 * X[:, 0], 1e-6 * X[:, 1], np.full(len(X), 7)], axis=1)
    assert Regressor(8, random_state=0).fit(X, y).score(X, y) > 0.99


def test_a_random_state_leaves_other_draws_alone():
    tg.seed(1)
    before = random.get_state()
    Classifier(epochs=1, random_state=0).fit(X, NAMES)
    assert random.get_state() == before


def scores():
    search = GridSearchCV(Classifier(8, random_state=0), {"lr": [1e-4, 0.03]}, cv=2, n_jobs=2, refit=False)
    return search.set_params(error_score="raise").fit(X, NAMES).cv_results_["mean_test_score"].tolist()


def test_a_search_gives_the_same_scores_in_threads_and_on_dask():
    distributed = pytest.importorskip("distributed")
    with joblib.parallel_config(backend="sequential"):
        expected = scores()
    assert expected[1] > expected[0]
    with joblib.parallel_config(backend="threading"):
        assert scores() == expected
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            assert scores() == expected
        assert any(client.run(lambda: "tinygrad_edu.estimators" in __import__("sys").modules).values())
