"""The forecaster, the autoencoder and the GAN, each beside its baseline."""

import pytest

from tests.examples.articles import script


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_lstm_forecasts_better_than_a_linear_model():
    errors = script("forecast").main(epochs=8)
    assert 2 * errors["LSTM"] < errors["linear"] < errors["last value"]


def test_the_autoencoder_keeps_more_of_a_digit_than_pca(tmp_path):
    pytest.importorskip("sklearn")
    ours, linear = script("autoencoder").main(epochs=40)
    assert ours < 0.8 * linear and (tmp_path / "output" / "autoencoder.png").exists()


def test_the_gan_finds_the_clusters_that_one_normal_cloud_misses():
    scores = script("gan").main()
    assert scores["real"][1] == 8 and scores["one normal cloud"][0] < 0.1
    assert scores["GAN"][0] > 0.8 and scores["GAN"][1] >= 6
