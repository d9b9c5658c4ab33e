"""Graphs of every kind that a class would draw."""

import random

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import Value, nn
from tinygrad_edu.nn import functional as F


def tensor(label, *shape):
    return Value(np.random.default_rng([*shape, *label.encode()]).normal(size=shape).round(1), label=label)


def diamond():
    """h is used twice: L = sin(h) + 3h, with h = x²."""
    h = Value(2.0, label="x") ** 2
    h.label = "h"
    return h.sin() + 3 * h


def scalars():
    """A 2-2-1 network, with a skip connection from its first weight to the loss."""
    w = [Value(w, label=f"w{i}") for i, w in enumerate([0.1, -1.5, 0.2, 1.5, -0.8, 1.4], 1)]
    h1, h2 = (w[0] * 2 + w[1]).sigmoid(), (w[2] * 2 + w[3]).sigmoid()
    return (1 - (w[4] * h1 + w[5] * h2).sigmoid()) ** 2 + w[0]


def small_tensors():
    hidden = (tensor("X", 3, 2) @ tensor("W", 2, 2) + tensor("b", 2)).tanh()
    return F.cross_entropy(F.linear(hidden, tensor("U", 4, 2), tensor("c", 4)), [0, 3, 1])


def convolutional():
    tg.seed(0)
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(32, 3)
    )
    return F.cross_entropy(model(tensor("x", 2, 1, 8, 8)), [0, 2])


def digits(rows=64):
    tg.seed(0)
    rng = np.random.default_rng(0)
    return F.cross_entropy(nn.MLP(784, [128, 10])(rng.random((rows, 784))), rng.integers(10, size=rows))


def neurons():
    """A network of scalars on many points, which folds into layers and loops."""
    random.seed(0)
    model = nn.scalar.MLP(2, [6, 6, 1])
    return sum((1 - model([Value(i / 9), Value(1.0)])).relu() for i in range(20)) / 20


class Cell(nn.Module):
    def __init__(self):
        self.read, self.recall = nn.Linear(3, 4), nn.Linear(4, 4)

    def forward(self, x, h):
        return (self.read(x) + self.recall(h)).tanh()


def recurrent():
    tg.seed(0)
    cell, h = Cell(), np.zeros(4)
    for x in np.random.default_rng(0).normal(size=(100, 3)):
        h = cell(x, h)
    return (h**2).mean()
