"""Models other than dense chains. Each is written once, in the layers that a contender's `ops` provides.

A builder takes `ops`, a `weight(name, *shape)` that gives that contender's own array, and its sizes.
It returns the forward pass. Beside it is the function that draws a batch.
"""

import math
import random
import zlib
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np


def linear(ops, weight, name, nin, nout):
    w, b = weight(f"{name}.weight", nout, nin), weight(f"{name}.bias", nout)
    return lambda x: ops.linear(x, w, b)


def lstm(ops, weight, units, steps, inputs):
    gates = 4 * units
    shapes = {
        "weight_ih": (gates, inputs),
        "weight_hh": (gates, units),
        "bias_ih": (gates,),
        "bias_hh": (gates,),
    }
    run = ops.lstm(*(weight(name, *shape) for name, shape in shapes.items()))
    head = linear(ops, weight, "head", units, 1)
    return lambda x: head(run(x))


def sequences(rng, batch, units, steps, inputs):
    x = rng.standard_normal((batch, steps, inputs), np.float32)
    return x, np.tanh(x[..., :1]) + 1


def gaussian_process(ops, weight, inputs):
    """Its output's mean is the negative log likelihood of the last column of x, given the others."""
    lengths, scales = weight("lengths", inputs), weight("scales", 2)

    def forward(x):
        z = x[:, :-1] * ops.exp(lengths)
        kernel = ops.exp(scales[0] - 0.5 * ((z[:, None] - z[None]) ** 2).sum(-1))
        factor = ops.cholesky(kernel + ops.exp(scales[1]) * ops.eye(len(x)))
        return 0.5 * ops.solve_lower(factor, x[:, -1:])[:, 0] ** 2 + ops.log(factor.diagonal())

    return forward


def noisy_points(rng, batch, inputs):
    x = rng.standard_normal((batch, inputs + 1), np.float32)
    return x, x[:, 0].copy()


def physics_informed(ops, weight, width):
    """u'' + u' + 4u, for a network u of three hidden layers."""
    *hidden, last = (linear(ops, weight, i, *sizes) for i, sizes in enumerate(pairwise([1, *[width] * 3, 1])))

    def u(t):
        for layer in hidden:
            t = ops.tanh(layer(t))
        return last(t)

    return lambda t: ops.slope(ops.slope(u))(t) + ops.slope(u)(t) + 4 * u(t)


def forcing(rng, batch, width):
    t = rng.random((batch, 1), np.float32)
    return t, np.sin(9 * t)


def residual(ops, weight, channels):
    """Three stages of one block each, on 32x32 pictures."""

    def normed(name, nin, nout, size, stride):
        filters = ops.filters(weight(name, nout, nin, size, size))
        norm = ops.batch_norm(weight(f"{name}.gain", nout), weight(f"{name}.bias", nout))
        return lambda x: norm(ops.conv(x, filters, stride, size // 2))

    def block(name, nin, nout, stride):
        first, second = normed(f"{name}.1", nin, nout, 3, stride), normed(f"{name}.2", nout, nout, 3, 1)
        skip = normed(f"{name}.skip", nin, nout, 1, stride) if stride > 1 else lambda x: x
        return lambda x: ops.relu(second(ops.relu(first(x))) + skip(x))

    stem, c = normed("stem", 3, channels, 3, 1), channels
    blocks = [block("a", c, c, 1), block("b", c, 2 * c, 2), block("c", 2 * c, 4 * c, 2)]
    head = linear(ops, weight, "head", 4 * c, 10)

    def forward(x):
        x = ops.relu(stem(ops.pictures(x)))
        for layer in blocks:
            x = layer(x)
        return head(x.mean(ops.PIXEL_AXES))

    return forward


def pictures(rng, batch, channels):
    return rng.standard_normal((batch, 3, 32, 32), np.float32), uneven(rng, 10, batch)


def transformer(ops, weight, head_width, context):
    """Three causal blocks of four heads, over 65 characters."""
    width = 4 * head_width

    def norm(name):
        gain, bias = weight(f"{name}.gain", width), weight(f"{name}.bias", width)
        return lambda x: ops.layer_norm(x, gain, bias)

    def block(name):
        q, k, v, merge = (linear(ops, weight, f"{name}.{part}", width, width) for part in "qkvm")
        up = linear(ops, weight, f"{name}.up", width, 4 * width)
        down = linear(ops, weight, f"{name}.down", 4 * width, width)
        first, second = norm(f"{name}.1"), norm(f"{name}.2")

        def forward(x):
            h = first(x)
            heads = (part(h).reshape(len(x), context, 4, head_width) for part in (q, k, v))
            x = x + merge(ops.causal_attention(*heads).reshape(x.shape))
            return x + down(ops.gelu(up(second(x))))

        return forward

    characters, positions = weight("characters", 65, width), weight("positions", context, width)
    layers = [*map(block, "abc"), norm("norm"), linear(ops, weight, "head", width, 65)]

    def forward(codes):
        x = ops.embedding(codes, characters) + positions
        for layer in layers:
            x = layer(x)
        return x

    return forward


def text(rng, batch, head_width, context):
    codes = uneven(rng, 65, (batch, context + 1))
    return codes[:, :-1].copy(), codes[:, 1:].copy()


def character_mlp(ops, weight, context, embedding, hidden):
    table, head = weight("table", 27, embedding), linear(ops, weight, "head", hidden, 27)
    first = linear(ops, weight, "first", context * embedding, hidden)
    return lambda codes: head(ops.tanh(first(ops.embedding(codes, table).reshape(len(codes), -1))))


def names(rng, batch, context, embedding, hidden):
    return uneven(rng, 27, (batch, context)), uneven(rng, 27, batch)


def recommender(ops, weight, users, items, factors):
    tables = weight("users", users, factors), weight("items", items, factors)
    return lambda x: (ops.embedding(x[:, 0], tables[0]) * ops.embedding(x[:, 1], tables[1])).sum(-1)


def ratings(rng, batch, users, items, factors):
    return rng.integers(0, (users, items), (batch, 2)), rng.random(batch, np.float32)


def uneven(rng, classes, shape):
    """Some classes are commoner, so that the loss falls from the start."""
    return (classes * rng.random(shape) ** 3).astype(np.int64)


KINDS = {
    "LSTM": (lstm, sequences, "squared error"),
    "Gaussian process": (gaussian_process, noisy_points, "mean"),
    "physics-informed": (physics_informed, forcing, "squared error"),
    "residual": (residual, pictures, "cross-entropy"),
    "transformer": (transformer, text, "cross-entropy by position"),
    "character MLP": (character_mlp, names, "cross-entropy"),
    "recommender": (recommender, ratings, "squared error"),
}


@dataclass(frozen=True)
class Workload:
    kind: str
    sizes: tuple[int, ...]
    batch: int
    batches: int = 2
    optimizer: str = "Adam"
    lr: float = 1e-4

    def __str__(self):
        code = KINDS[self.kind][0].__code__
        sizes = (f"{name.replace('_', ' ')} {n}" for name, n in zip(code.co_varnames[2:], self.sizes))
        return ", ".join([self.kind, *sizes, f"batch {self.batch}"])

    @property
    def loss(self):
        return KINDS[self.kind][2]

    def build(self, ops, own):
        """The forward pass. `own(name, array)` turns each first weight into the contender's own."""

        def weight(name, *shape):
            rng, inputs = np.random.default_rng(zlib.crc32(name.encode())), math.prod(shape[1:] or shape)
            return own(name, (2 * rng.random(shape, np.float32) - 1) / inputs**0.5 + name.endswith("gain"))

        return KINDS[self.kind][0](ops, weight, *self.sizes)

    def data(self):
        return KINDS[self.kind][1](np.random.default_rng(1), self.batch * self.batches, *self.sizes)

    def nearby(self, seed):
        *sizes, batch = jittered([*self.sizes, self.batch], seed)
        return replace(self, sizes=tuple(sizes), batch=batch)


def jittered(sizes, seed):
    """Each size times a factor between 0.7 and 1.4."""
    rng = random.Random(f"{seed} {sizes}")
    return [max(1, round(n * 0.7 * 2 ** rng.random())) for n in sizes]


RESIDUAL, TRANSFORMER = Workload("residual", (16,), 32), Workload("transformer", (32, 64), 16)

# Each workload, with how many times faster than the fastest peer its step should be.
COMPILED = {
    Workload("LSTM", (25, 40, 8), 16): 4,
    Workload("LSTM", (50, 600, 8), 16): 3,
    Workload("LSTM", (200, 35, 64), 20): 1.2,
    Workload("Gaussian process", (3,), 120, lr=1e-3): 1,
    Workload("physics-informed", (32,), 256): 2,
    RESIDUAL: 2,
    TRANSFORMER: 2.5,
    Workload("character MLP", (3, 10, 200), 32): 3,
}
EAGER = {RESIDUAL: 0.6, Workload("recommender", (6000, 4000, 32), 512, lr=1e-3): 0.6, TRANSFORMER: 0.6}
