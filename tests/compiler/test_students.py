"""Training steps as students write them, with only the logging outside. Each compiles with `strict=True`."""

import random

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.compiler.twins import X, assert_same, observed
from tinygrad_edu import Value, nn, optim
from tinygrad_edu.nn import functional as F
from tinygrad_edu.nn.scalar import MLP

NAMES = "emma olivia ava isabella sophia charlotte mia amelia harper evelyn abigail emily ella".split()  # noqa: SIM905
PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def contexts(size):
    """Each letter of the names, after the `size` letters before it."""
    rows = []
    for name in NAMES:
        codes = [0] * size + [ord(letter) - 96 for letter in name] + [0]
        rows += [codes[i : i + size + 1] for i in range(len(codes) - size)]
    return np.array(rows)[:, :-1].copy(), np.array(rows)[:, -1].copy()


def randn(*shape):
    return np.random.randn(*shape)


@program
def moons(jit):
    angles, labels = np.linspace(0, np.pi, 12), np.array([1, -1] * 6)
    points = np.stack([labels * (np.cos(angles) - 0.5), labels * (np.sin(angles) - 0.25)], axis=1)
    model = MLP(2, [4, 1])

    @jit
    def step(learning_rate):
        inputs = [list(map(Value, row)) for row in points]
        scores = list(map(model, inputs))
        losses = [(1 + -yi * score).relu() for yi, score in zip(labels, scores)]
        loss = sum(losses) * (1.0 / len(losses)) + 1e-4 * sum(p * p for p in model.parameters())
        accuracy = [(yi > 0) == (score.data > 0) for yi, score in zip(labels, scores)]
        model.zero_grad()
        loss.backward()
        for p in model.parameters():
            p.data -= learning_rate * p.grad
        return loss, sum(accuracy) / len(accuracy)

    for k in range(12):
        yield step(np.float64(0.5 - 0.01 * k))


@program
def bigram(jit):
    xs, ys = contexts(1)
    W = Value(randn(27, 27))

    @jit
    def step():
        logits = np.eye(27)[xs[:, 0]] @ W
        counts = logits.exp()
        probs = counts / counts.sum(1, keepdims=True)
        loss = -probs[np.arange(len(ys)), ys].log().mean() + 0.01 * (W**2).mean()
        W.grad = None
        loss.backward()
        W.data += -10 * W.grad
        return loss

    for _ in range(12):
        yield step(), W


@program
def character_mlp(jit):
    Xtr, Ytr = contexts(3)
    C, W1, b1, W2, b2 = parameters = [Value(randn(*s)) for s in [(27, 2), (6, 10), (10,), (10, 27), (27,)]]

    @jit
    def step(lr):
        ix = tg.random.integers(0, Xtr.shape[0], (32,))
        emb = C[Xtr[ix]]
        h = np.tanh(emb.reshape(-1, 6) @ W1 + b1)
        loss = F.cross_entropy(h @ W2 + b2, Ytr[ix])
        for p in parameters:
            p.grad = None
        loss.backward()
        for p in parameters:
            p.data += -lr * p.grad
        return loss

    for i in range(12):
        yield step(0.3 if i < 8 else 0.1), parameters


class Linear:
    def __init__(self, fan_in, fan_out):
        self.weight = Value(randn(fan_in, fan_out) / fan_in**0.5)

    def __call__(self, x):
        self.out = x @ self.weight
        return self.out

    def parameters(self):
        return [self.weight]


class BatchNorm1d:
    def __init__(self, dim, eps=1e-5, momentum=0.1):
        self.eps, self.momentum, self.training = eps, momentum, True
        self.gamma, self.beta = Value(np.ones(dim)), Value(np.zeros(dim))
        self.running_mean, self.running_var = np.zeros(dim), np.ones(dim)

    def __call__(self, x):
        if self.training:
            mean, var = x.mean(0, keepdims=True), x.var(0, keepdims=True)
        else:
            mean, var = self.running_mean, self.running_var
        self.out = self.gamma * (x - mean) / np.sqrt(var + self.eps) + self.beta
        if self.training:
            with tg.no_grad():
                self.running_mean = (1 - self.momentum) * self.running_mean + self.momentum * mean
                self.running_var = (1 - self.momentum) * self.running_var + self.momentum * var
        return self.out

    def parameters(self):
        return [self.gamma, self.beta]


class Tanh:
    def __call__(self, x):
        self.out = x.tanh()
        return self.out

    def parameters(self):
        return []


@program
def layers_by_hand(jit):
    data = contexts(3)
    C, layers = Value(randn(27, 4)), [Linear(12, 10), BatchNorm1d(10), Tanh(), Linear(10, 27)]
    parameters = [C] + [p for layer in layers for p in layer.parameters()]

    def batch(inputs, targets):
        ix = tg.random.integers(len(inputs), size=32)
        return inputs[ix], targets[ix]

    def loss_of(x, y):
        x = C[x].reshape(len(x), -1)
        for layer in layers:
            x = layer(x)
        return F.cross_entropy(x, y)

    @jit
    def step():
        loss = loss_of(*batch(*data))
        for p in parameters:
            p.grad = None
        loss.backward()
        with tg.no_grad():
            for p in parameters:
                p -= 0.3 * p.grad
        return loss

    for _ in range(12):
        yield step(), [(layer.out, layer.out.grad) for layer in layers], layers[1].running_var
    layers[1].training = False
    yield loss_of(*data)


class Autoencoder(nn.Module):
    def __init__(self):
        self.encoder, self.decoder = nn.MLP(6, [8, 4]), nn.MLP(2, [8, 6])

    def forward(self, x):
        h = self.encoder(x)
        mu, log_var = h[:, :2], h[:, 2:]
        self.kl = -0.5 * (1 + log_var - mu**2 - log_var.exp()).sum(1).mean()
        return self.decoder(mu + (0.5 * log_var).exp() * tg.random.normal(size=mu.shape)).sigmoid()


@program
def variational_autoencoder(jit):
    images, model = (np.random.rand(50, 6) < 0.2).astype(np.float32), Autoencoder()
    optimizer = optim.Adam(model.parameters(), lr=0.05, eps=1e-3)

    @jit
    def step(images):
        x = images[tg.random.permutation(len(images))[:16]]
        loss = 6 * F.binary_cross_entropy(model(x), x) + model.kl
        model.zero_grad()
        loss.backward()
        optimizer.step()
        return loss

    for _ in range(12):
        yield step(images), model.kl


@program
def reinforce(jit):
    policy, payouts, baseline = nn.Linear(3, 4), np.array([0.0, 1.0, 0.2, 0.1]), 0.0
    optimizer = optim.SGD(policy.parameters(), lr=2.0)

    @jit
    def step(states):
        nonlocal baseline
        logits = policy(states)
        actions = tg.random.categorical(logits)
        rewards = payouts[actions] + tg.random.normal(0, 0.1, len(states))
        log_probs = logits.log_softmax()[np.arange(len(states)), actions]
        loss = -(log_probs * (rewards - baseline)).mean()
        baseline = 0.9 * baseline + 0.1 * rewards.mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        return -rewards.mean()

    for _ in range(12):
        yield step(np.random.rand(64, 3)), baseline


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda function: function.__name__)
def test_it_compiles_and_learns_as_without_jit(program):
    steps = []

    def jit(function):
        steps.append(tg.jit(function, strict=True))
        return steps[0]

    seen = observed(program, jit)
    assert_same(seen, observed(program, lambda function: function))
    assert seen[11][1]["data"] < seen[0][1]["data"]
    assert 1 <= len(steps[0].compiled.replays) <= 2


def test_a_table_that_a_draw_indexes_is_an_input():
    table = np.zeros(4)
    pick = tg.jit(lambda: table[tg.random.integers(0, len(table), 3)], strict=True)
    for k in range(3):
        table[:] = k
        assert_same(pick(), np.full(3, float(k)))
    assert type(table) is np.ndarray and len(pick.compiled.replays) == 1


def test_an_array_that_is_held_follows_updates_in_place():
    w = Value([1.0, 2.0])

    @tg.jit
    def halve():
        w.data *= 0.5

    halve(), halve()
    held = w.data
    with pytest.warns(UserWarning, match="held outside"):
        halve(), halve(), halve()
    assert held is w.data and held[0] == 2**-5


def test_a_graph_that_is_carried_over_stays_whole():
    def program(jit):
        w, h = Value([0.1, 0.2, 0.3]), 0

        @jit
        def advance(x):
            nonlocal h
            h = (w * x + h).tanh()

        for row in X:
            advance(row)
        h.sum().backward()
        yield w.grad

    with pytest.warns(UserWarning, match="detach"):
        assert_same(observed(program, tg.jit), observed(program, lambda function: function))


def careless(x, w, losses):
    noise = np.random.rand(3) + random.random()
    loss = (w * x + noise).sum()
    if x.sum() > 0:
        x = x[x > 0]
    losses.append(loss)
    print(f"{loss.item():.3f}")
    return loss


def test_one_warning_lists_every_obstacle(capsys, monkeypatch):
    def program(jit):
        step, w, losses = jit(careless), Value(2.0), []
        for _ in range(3):
            yield step(abs(X), w, losses), losses, capsys.readouterr().out

    monkeypatch.setattr("threading.active_count", lambda: 1)
    with pytest.warns(UserWarning) as caught:
        assert_same(observed(program, tg.jit), observed(program, lambda function: function))
    (warning,) = caught
    remedies = {
        1: "tg.random",
        3: "Use tg.where.",
        4: "keeps the shape",
        5: "store it outside",
        6: "look at it",
    }
    lines = str(warning.message).splitlines()[1:]
    assert len(lines) == len(remedies)
    for line, (offset, remedy) in zip(lines, remedies.items()):
        assert f":{careless.__code__.co_firstlineno + offset} " in line and remedy in line
