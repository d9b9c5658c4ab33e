"""`fit` gives the same with and without `compile`, on models and losses as users write them."""

import dataclasses
import itertools
import operator
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_edu as tg
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F


@dataclasses.dataclass
class Settings:
    scale: float = 1.0


class Net(nn.Module):
    def __init__(self, prepare, finish):
        self.first, self.last = nn.Linear(3, 4), nn.Linear(4, 3)
        self.norm, self.dropout = nn.BatchNorm1d(4), nn.Dropout(0.2)
        self.prepare, self.finish, self.settings = prepare, finish, Settings()
        self.calls, self.mean = 0, np.zeros(4, np.float32)

    def forward(self, x):
        return self.last(self.finish(self, self.first(self.prepare(x)).tanh()))


def counting(net, h):
    net.calls += 1
    return h * min(1, net.calls / 5)


def keeping(net, h):
    net.out = h
    return h


def centred(net, h):
    if net.training:
        net.mean = 0.9 * net.mean + 0.1 * h.data.mean(0)
    return h - net.mean


scale_of = operator.attrgetter("settings.scale")
PREPARE = [
    lambda x: x / 255 if isinstance(x, np.ndarray) else x,
    lambda x: x if isinstance(x, Value) else Value(x / 255, requires_grad=False),
    lambda x: x / 255 if type(x) is np.ndarray else x,
    lambda x: x / 255 if x.max() > 1 else x,
    lambda x: (x - x.mean(0)) / (x.std(0) + 1),
    lambda x: np.asarray(x, np.float32) / 255,
    lambda x: np.stack([np.log1p(row.astype(np.float32)) for row in x]),
]
FINISH = [
    lambda net, h: net.dropout(net.norm(h)),
    lambda net, h: h * scale_of(net),
    lambda net, h: h * getattr(Settings, "boost", 1),
    lambda net, h: h + np.random.normal(size=h.shape) * net.training,
    counting,
    keeping,
    centred,
]


def picked(scores, y):
    return -scores.log_softmax()[np.arange(len(y)), y]


LOSSES = [
    F.cross_entropy,
    lambda s, y: (picked(s, y) * np.array([{1: 5.0}.get(label, 1.0) for label in y])).mean(),
    lambda s, y: picked(s, y).sum() / len(set(y)),
    lambda s, y: (picked(s, y) * np.array([1.0, 5.0, 2.0])[y]).mean(),
    lambda s, y: (picked(s, y) * np.where(y == 1, 5.0, 1.0)).mean(),
    lambda s, y: picked(s, y)[y != 2].sum(),
    lambda s, y: sum(-row.log_softmax()[label] for row, label in zip(s, y)) / len(y),
    lambda s, y: ((s.softmax() - (y[:, None] == np.arange(3))) ** 2).mean(),
]
# Each choice comes up beside ones that compile, and then in some mixtures.
CASES = [(p, 0, 0) for p in range(len(PREPARE))] + [(0, f, 0) for f in range(1, len(FINISH))]
CASES += [(0, 1, loss) for loss in range(1, len(LOSSES))]
MIXTURES = list(itertools.product(range(len(PREPARE)), range(len(FINISH)), range(len(LOSSES))))


def trained(prepare, finish, loss, compile):
    tg.seed(0), np.random.seed(0)
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 256, (20, 3), np.uint8), rng.integers(0, 3, 20)
    x[:8] = 0  # on the first batch, a wrong branch shows in no number
    net = Net(PREPARE[prepare], FINISH[finish])
    optimizer, losses = optim.SGD(net.parameters(), lr=0.05, momentum=0.5), []
    for _ in range(2):
        settings = {"epochs": 2, "batch_size": 8, "shuffle": False, "progress": False, "compile": compile}
        losses.append(tg.fit(net, x, y, loss=LOSSES[loss], optimizer=optimizer, **settings).loss)
        net.settings.scale, Settings.boost = 0.5, 2
    del Settings.boost
    return np.concatenate([*losses, *net.state_dict().values(), net.mean], None)


@pytest.mark.parametrize("case", CASES + MIXTURES[::53], ids=str)
def test_fit_agrees(case):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*runs eagerly")
        assert_allclose(trained(*case, compile=True), trained(*case, compile=False), rtol=1e-3, atol=1e-4)
