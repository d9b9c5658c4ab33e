"""JAX: the whole update under `jax.jit`, with donated buffers and the data already on the device."""

from functools import partial
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax, tree

from ..problems import WEIGHT_DECAY, Network, batches_of
from ..workloads import Workload

ACTIVATIONS = {"ReLU": jax.nn.relu, "tanh": jnp.tanh, "sigmoid": jax.nn.sigmoid}


def cross_entropy(z, y, smoothing=0):
    log_p = jax.nn.log_softmax(z)
    loss = -jnp.take_along_axis(log_p, y[..., None], -1).mean()
    return (1 - smoothing) * loss - smoothing * log_p.mean() if smoothing else loss


LOSSES = {
    "MSE": lambda z, y: jnp.mean((jax.nn.sigmoid(z) - y) ** 2),
    "log loss": lambda z, y: jnp.mean(jax.nn.softplus(z) - y * z),
    "cross-entropy": cross_entropy,
    "smoothed cross-entropy": partial(cross_entropy, smoothing=0.1),
    "cross-entropy by position": cross_entropy,
    "squared error": lambda z, y: jnp.mean((z - y) ** 2),
    "mean": lambda z, y: z.mean(),
}


def dense(network):
    """Weights are (out, in). JAX's usual (in, out) is several times slower where a layer is narrow."""

    def forward(layers, x):
        for weight, bias in layers[:-1]:
            x = ACTIVATIONS[network.activation](x @ weight.T + bias)
        weight, bias = layers[-1]
        return x @ weight.T + bias

    return forward, network.weights()


def linear(w, x, name):
    return x @ w[f"{name}.weight"].T + w[f"{name}.bias"]


def norm(w, x, name, axis=-1):
    return jax.nn.standardize(x, axis) * w[f"{name}.weight"] + w[f"{name}.bias"]


def convolution(example):
    """Channels last. JAX is spared the running statistics, which training never reads."""

    def pooled(x, filters):
        x = lax.conv_general_dilated(x, filters, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC"))
        n, height, width, channels = x.shape
        return x.reshape(n, height // 2, 2, width // 2, 2, channels).max((2, 4))

    def forward(w, x):
        x = x.transpose(0, 2, 3, 1)
        x = jax.nn.relu(norm(w, pooled(x, w["0.weight"]), 2, (0, 1, 2)))
        x = jax.nn.relu(norm(w, pooled(x, w["4.weight"]), 6, (0, 1, 2)))
        x = x.transpose(0, 3, 1, 2).reshape(len(x), -1)
        return linear(w, jax.nn.relu(norm(w, x @ w["9.weight"].T, 10, 0)), 13)

    return forward, {
        key: w.transpose(2, 3, 1, 0) if w.ndim == 4 else w for key, w in example.weights().items()
    }


def transformer(example):
    blocks = [(f"blocks.{i}", block.heads) for i, block in enumerate(example.model().blocks)]

    def forward(w, codes):
        x = w["character.weight"][codes] + w["position.weight"]
        for block, heads in blocks:
            h = norm(w, x, f"{block}.attention_norm")
            parts = (linear(w, h, f"{block}.{part}") for part in ("query", "key", "value"))
            q, k, v = (part.reshape(*codes.shape, heads, -1) for part in parts)
            h = jax.nn.dot_product_attention(q, k, v, is_causal=True)
            x = x + linear(w, h.reshape(x.shape), f"{block}.merge")
            h = linear(w, norm(w, x, f"{block}.mlp_norm"), f"{block}.mlp.0")
            x = x + linear(w, jax.nn.gelu(h, approximate=False), f"{block}.mlp.2")
        return linear(w, norm(w, x, "norm"), "head")

    return forward, example.weights()


EXAMPLES = {"convolution": convolution, "transformer": transformer}


def lstm(weight_ih, weight_hh, bias_ih, bias_hh):
    def cell(carry, z):
        i, f, g, o = jnp.split(z + carry[0] @ weight_hh.T, 4, 1)
        c = jax.nn.sigmoid(f) * carry[1] + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    def run(x):
        zeros = jnp.zeros((len(x), weight_hh.shape[1]))
        return lax.scan(cell, (zeros, zeros), x.swapaxes(0, 1) @ weight_ih.T + bias_ih + bias_hh)[1].swapaxes(
            0, 1
        )

    return run


OPS = SimpleNamespace(
    **{name: getattr(jnp, name) for name in ("exp", "log", "tanh", "eye")},
    linear=lambda x, w, b: x @ w.T + b,
    relu=jax.nn.relu,
    gelu=partial(jax.nn.gelu, approximate=False),
    embedding=lambda codes, table: table[codes],
    lstm=lstm,
    batch_norm=lambda gain, bias: lambda x: jax.nn.standardize(x, (0, 1, 2)) * gain + bias,
    causal_attention=partial(jax.nn.dot_product_attention, is_causal=True),
    layer_norm=lambda x, gain, bias: jax.nn.standardize(x) * gain + bias,
    conv=lambda x, filters, stride, padding: lax.conv_general_dilated(
        x, filters, (stride,) * 2, [(padding,) * 2] * 2, dimension_numbers=("NHWC", "HWIO", "NHWC")
    ),
    filters=lambda w: w.transpose(2, 3, 1, 0),
    pictures=lambda x: x.transpose(0, 2, 3, 1),
    PIXEL_AXES=(1, 2),
    cholesky=jnp.linalg.cholesky,
    solve_lower=lambda a, b: jax.scipy.linalg.solve_triangular(a, b, lower=True),
    slope=lambda f: jax.grad(lambda t: f(t).sum()),
)


def workload(problem):
    weights = {}
    problem.build(OPS, weights.setdefault)
    return lambda w, x: problem.build(OPS, lambda name, _: w[name])(x), weights


def sgd(lr, state, grads):
    return (tree.map(lambda p, g: p - lr * g, state[0], grads),)


def adam(lr, state, grads):
    params, mean, square, t = state
    mean = tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, grads)
    square = tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, grads)
    root = jnp.sqrt(1 - 0.999**t)
    rate, eps = lr * root / (1 - 0.9**t), 1e-8 * root
    params = tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v) + eps), params, mean, square)
    return params, mean, square, t + 1


def adamw(lr, state, grads):
    return adam(lr, (tree.map(lambda p: p * (1 - lr * WEIGHT_DECAY), state[0]), *state[1:]), grads)


def parts(problem):
    """The first state, and the function from a state and a batch to the next state and the loss."""
    build = {Network: dense, Workload: workload}.get(type(problem)) or EXAMPLES[problem.name]
    forward, params = build(problem)
    rule, zeros = (
        {"SGD": sgd, "Adam": adam, "AdamW": adamw}[problem.optimizer],
        tree.map(np.zeros_like, params),
    )
    state = (params,) if rule is sgd else (params, zeros, zeros, np.float32(1))

    def update(state, x, y):
        loss, grads = jax.value_and_grad(lambda p: LOSSES[problem.loss](forward(p, x), y))(state[0])
        return rule(problem.lr, state, grads), loss

    # Each buffer must be the state's own, to be donated.
    return jax.device_put(tree.map(lambda a: np.array(a, order="C"), state)), update


def stepper(problem):
    state, update = parts(problem)
    update = jax.jit(update, donate_argnums=0)

    def step(x, y):
        nonlocal state
        state, loss = update(state, x, y)
        return loss

    return step, jax.device_put(batches_of(problem))


def synchronous_stepper(problem):
    """On the calling thread. For a short step, that can beat handing it to another."""
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return stepper(problem)


def fitter(network, epochs):
    state, update = parts(network)
    data = jax.device_put([a.reshape(network.batches, network.batch, *a.shape[1:]) for a in network.data()])

    @partial(jax.jit, donate_argnums=0)
    def train(state, x, y):
        def epoch(state, _):
            if network.batches == 1:  # nothing to slice, so nothing to copy
                return update(state, x[0], y[0])
            state, losses = lax.scan(lambda state, batch: update(state, *batch), state, (x, y))
            return state, losses.mean()

        return lax.scan(epoch, state, length=epochs)

    def fit():
        nonlocal state
        state, losses = train(state, *data)
        return np.asarray(losses)

    return fit
