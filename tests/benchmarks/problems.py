"""What is trained. One description gives every contender the same weights, batches and settings."""

import math
import random
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import pairwise

import numpy as np

from .workloads import Workload, jittered

WEIGHT_DECAY = 0.01  # AdamW's default, here and in PyTorch


@dataclass(frozen=True)
class Network:
    """A fully connected network. MSE and log loss are taken of a sigmoid's output."""

    widths: tuple[int, ...]
    activation: str | None
    loss: str
    optimizer: str
    lr: float
    batch: int
    batches: int  # in one epoch

    def __str__(self):
        layers = " ".join(filter(None, ["-".join(map(str, self.widths)), self.activation]))
        return f"{layers}, {self.loss}, {self.optimizer}, batch {self.batch}"

    def weights(self):
        """A (weight, bias) pair for each layer, drawn and shaped as PyTorch's are."""
        rng = np.random.default_rng(0)
        return [
            tuple((2 * rng.random(shape, np.float32) - 1) / nin**0.5 for shape in [(nout, nin), nout])
            for nin, nout in pairwise(self.widths)
        ]

    def data(self):
        x, y = noisy_classes(self.batch * self.batches, self.widths[:1], max(2, self.widths[-1]))
        return x, (y if self.loss == "cross-entropy" else y.astype(np.float32)[:, None])

    def nearby(self, seed):
        *widths, batch = jittered([*self.widths[:-1], self.batch], seed)
        return replace(self, widths=(*widths, self.widths[-1]), batch=batch)

    def work(self):
        """A rough measure of one step's arithmetic, scaled to be near its nanoseconds."""
        weights = sum(nin * nout for nin, nout in pairwise(self.widths))
        return weights + self.batch * (5 * sum(self.widths[1:]) + weights / 10)

    def epochs_to_time(self):
        """Enough for one call of `fit` or `scan` to last something like a tenth of a second."""
        steps = min(max(1e8 / self.work(), 20), 100_000)
        return max(math.ceil(steps / self.batches), epochs_to_check(self))


@dataclass(frozen=True)
class Example:
    """The model of `examples/<name>.py`. The peers rebuild it from its weights, which have PyTorch's keys."""

    name: str
    loss: str
    classes: int
    batch: int
    batches: int = 4
    optimizer: str = "AdamW"
    lr: float = 1e-4

    def __str__(self):
        return f"{self.name}, {self.optimizer}, batch {self.batch}"

    def model(self):
        import tinygrad_edu as tg

        tg.seed(0)
        example = import_module(f"examples.{self.name}")
        model = example.Transformer(self.classes) if self.name == "transformer" else example.build_model()
        for layer in model.modules():
            if isinstance(layer, tg.nn.Dropout):
                layer.p = 0.0  # each library would draw its own masks, and the losses could not be compared
        return model

    def weights(self):
        return {key: weight.numpy() for key, weight in self.model().named_parameters()}

    def data(self):
        rows = self.batch * self.batches
        if self.name == "convolution":
            return noisy_classes(rows, (1, 28, 28), self.classes)
        context = import_module("examples.transformer").CONTEXT
        text = noisy_classes(rows * (context + 1), (), self.classes)[1].reshape(rows, -1)
        return text[:, :-1].copy(), text[:, 1:].copy()


def noisy_classes(rows, shape, classes):
    """Inputs that each come three times, once with a wrong label.

    No model can drive that loss to zero. So however long the timing runs, and however many more steps a
    quick contender takes, its weights have no reason to grow towards overflow.
    """
    rng = np.random.default_rng(1)
    distinct = math.ceil(rows / 3)
    x = rng.standard_normal((distinct, *shape), np.float32)
    y = (classes * rng.random(distinct) ** 3).astype(np.int64)  # uneven, so the loss falls from the start
    copy, row = np.divmod(rng.permutation(rows), distinct)
    return x[row], (y[row] + (copy == 2)) % classes


def batches_of(problem):
    x, y = problem.data()
    return list(zip(np.split(x, problem.batches), np.split(y, problem.batches)))


def epochs_to_check(problem):
    """How many of the first epochs' losses must agree: ten steps or more, and each batch three times."""
    return max(3, math.ceil(10 / problem.batches))


def random_network(seed):
    """Odd widths and batches, spread evenly over the orders of magnitude."""
    rng = random.Random(seed)

    def odd(low, high):
        return int(low * (high / low) ** rng.random()) | 1

    loss = rng.choice(["MSE", "log loss", "cross-entropy"])
    hidden = [odd(3, 400) for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]
    widths = (odd(2, 4000), *hidden, odd(3, 50) if loss == "cross-entropy" else 1)
    activation = rng.choice(["ReLU", "tanh", "sigmoid"]) if hidden else None
    optimizer = rng.choice(["SGD", "Adam"])
    lr = min(0.2, 5 / max(widths)) if optimizer == "SGD" else min(3e-3, 0.1 / max(widths))
    return Network(widths, activation, loss, optimizer, lr, batch=odd(1, 500), batches=4)


# Each network, with how many times faster than the fastest peer its step, fit and eager step should be.
TABLE = {
    Network((2, 2, 1), "sigmoid", "MSE", "SGD", 0.1, 1, 10): (4, 1, 2),
    Network((2, 4, 1), "tanh", "log loss", "SGD", 0.5, 400, 4): (2.5, 2, 2),
    Network((48, 32, 16, 1), "ReLU", "log loss", "Adam", 1e-3, 32, 16): (4, 2, 2),
    Network((12288, 1), None, "log loss", "SGD", 0.005, 209, 1): (1.3, 1.1, 1),
    Network((12288, 7, 1), "tanh", "log loss", "SGD", 0.005, 209, 1): (2, 5, None),
    Network((784, 128, 64, 10), "ReLU", "cross-entropy", "Adam", 1e-4, 64, 16): (2.5, 2, None),
    Network((784, 1024, 1024, 10), "ReLU", "cross-entropy", "Adam", 1e-4, 256, 4): (1.15, 1.15, None),
}

EXAMPLES = [
    Example("convolution", "smoothed cross-entropy", classes=10, batch=64),
    Example("transformer", "cross-entropy by position", classes=100, batch=16),
]

# The articles' networks and their epochs, on generated data of about the real data's size.
ARTICLES = {
    "coronavirus": (Network((2, 2, 1), "sigmoid", "MSE", "SGD", 0.1, 1, 10), 100_000),
    "one neuron": (Network((12288, 1), None, "log loss", "SGD", 0.005, 209, 1), 1000),
    "logistic regression": (Network((12288, 1), None, "log loss", "SGD", 0.005, 209, 1), 2000),
    "flower": (Network((2, 4, 1), "tanh", "log loss", "SGD", 1.2, 400, 1), 10_000),
    "perceptron": (Network((2, 16, 1), "ReLU", "log loss", "SGD", 0.05, 1, 4), 1000),
    "digits": (Network((784, 256, 128, 10), "ReLU", "cross-entropy", "Adam", 1e-5, 128, 468), 3),
    "disease": (Network((30, 16, 8, 1), "ReLU", "log loss", "Adam", 0.01, 455, 1), 500),
    "rent": (Network((5, 16, 16, 1), "ReLU", "MSE", "Adam", 0.01, 102, 1), 1000),
    "cat or dog": (Network((3072, 64, 32, 1), "ReLU", "log loss", "Adam", 1e-5, 64, 40), 20),
    "fire, grass or water": (Network((8, 32, 3), "ReLU", "cross-entropy", "Adam", 1e-3, 32, 6), 300),
    "turnover": (Network((48, 16, 1), "ReLU", "log loss", "Adam", 1e-3, 32, 36), 50),
}


def from_fields(fields):
    """The problem that `dataclasses.asdict` took apart, to send it to another process."""
    return (Network if "widths" in fields else Workload if "kind" in fields else Example)(**fields)


def nearest_row(network):
    """The table's row that is most alike, in a step's work and in its weights for each input."""

    def place(net):
        return math.log(net.work()), math.log(sum(a * b for a, b in pairwise(net.widths)) / net.widths[0])

    return min(TABLE, key=lambda row: math.dist(place(row), place(network)))
