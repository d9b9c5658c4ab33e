"""A loop over time is one layer, and its gradient vanishes or explodes through time."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tinygrad_edu import Value, nn
from tinygrad_edu.nn import functional as F

X, Y = np.random.default_rng(0).normal(size=(2, 16, 40, 2))
Y = Y[:, 0, :1]


@pytest.fixture(autouse=True)
def seeded():
    tg.seed(0)


class Plain(nn.Module):
    def __init__(self, gain, activation=np.tanh):
        self.read, self.out, self.activation = nn.Linear(2, 8), nn.Linear(8, 1), activation
        self.w = Value(gain * np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0])

    def forward(self, x):
        h = np.zeros((len(x), 8))
        for t in range(x.shape[1]):
            h = self.activation(0.05 * self.read(x[:, t]) + h @ self.w)
        return self.out(h)


class Gated(nn.Module):
    def __init__(self, forget_bias):
        self.gates, self.out, self.forget_bias = nn.Linear(10, 32), nn.Linear(8, 1), forget_bias

    def forward(self, x):
        h = c = np.zeros((len(x), 8))
        for t in range(x.shape[1]):
            i, f, g, o = np.split(self.gates(np.concatenate([x[:, t], h], axis=1)), 4, axis=1)
            c = (f + self.forget_bias).sigmoid() * c + i.sigmoid() * g.tanh()
            h = o.sigmoid() * c.tanh()
        return self.out(h)


def diagnose(model, x=X):
    return tg.diagnose(model, x, Y, loss=F.mse_loss)


@pytest.mark.parametrize("wrap", [lambda model: model, lambda model: lambda x: model(x)])
def test_the_steps_share_a_row_and_the_advice_is_about_time(wrap):
    found = diagnose(wrap(Plain(0.5)))
    assert [(layer.units, layer.name.endswith(", 40 steps")) for layer in found.layers] == [
        (8, True), (8, True), (1, False),
    ]  # fmt: skip
    (finding,) = found.findings
    assert finding.kind == "vanishing gradients" and "39 steps in time" in finding.evidence
    assert float(finding.evidence.split()[-1][:-1]) == pytest.approx(0.5**39, rel=0.3)
    assert "nn.LSTM" in finding.advice and "layers" not in finding.advice


def test_growth_through_time():
    (finding,) = diagnose(Plain(1.3, lambda z: F.leaky_relu(z, 0.99))).findings
    assert finding.kind == "exploding gradients" and "in time" in finding.evidence


def test_a_gated_cell_is_advised_on_its_gate_and_the_advice_works():
    found = diagnose(Gated(0))
    assert len(found.layers) == 7 and "forget gate" in found.findings[0].advice
    assert not diagnose(Gated(3)).findings and not diagnose(Plain(1)).findings


@pytest.mark.parametrize(("kind", "rows"), [(nn.RNN, 1), (nn.GRU, 3), (nn.LSTM, 5)])
def test_each_layer_and_direction_of_a_recurrent_layer_has_its_rows(kind, rows):
    rnn, out = kind(2, 8, num_layers=2, bidirectional=True, batch_first=True), nn.Linear(8, 1)
    found = diagnose(lambda x: out(rnn(x)[0][:, -1, :8]))
    assert [layer.name.endswith(", 40 steps") for layer in found.layers] == [True] * 4 * rows + [False]


@pytest.mark.parametrize(("kind", "advice"), [(nn.RNN, "nn.LSTM"), (nn.GRU, "update"), (nn.LSTM, "forget")])
def test_a_fresh_recurrent_layer_forgets_a_long_sequence_and_not_a_short_one(kind, advice):
    rnn, out = kind(2, 8, batch_first=True), nn.Linear(8, 1)

    def model(x):
        return out(rnn(x)[0][:, -1])

    assert advice in diagnose(model).findings[0].advice
    assert not diagnose(model, X[:, :5]).findings


def test_a_loop_over_layers_is_not_a_loop_over_time():
    layers = [nn.Linear(2, 2) for _ in range(12)]

    def model(x):
        for layer in layers:
            x = layer(x).sigmoid()
        return x[:, :1]

    found = diagnose(model, X[:, 0])
    assert len(found.layers) == 24 and "fewer layers" in found.findings[-1].advice
