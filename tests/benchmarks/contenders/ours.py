"""tinygrad_edu, written as the manual writes it."""

from functools import partial
from types import SimpleNamespace

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu import nn, optim
from tinygrad_edu.nn import functional as F

from ..problems import Network, batches_of
from ..workloads import Workload

LOSSES = {
    "MSE": F.mse_loss,
    "log loss": F.binary_cross_entropy,
    "cross-entropy": F.cross_entropy,
    "smoothed cross-entropy": partial(F.cross_entropy, label_smoothing=0.1),
    "cross-entropy by position": partial(F.cross_entropy, dim=-1),
    "squared error": F.mse_loss,
    "mean": lambda z, y: z.mean(),
}


def lstm(*weights):
    layer = nn.LSTM(weights[0].shape[1], weights[1].shape[1], batch_first=True)
    layer.weight_ih_l0, layer.weight_hh_l0, layer.bias_ih_l0, layer.bias_hh_l0 = weights
    return lambda x: layer(x)[0]


def batch_norm(gain, bias):
    layer = nn.BatchNorm2d(len(gain))
    layer.weight, layer.bias = gain, bias
    return layer


def causal_attention(*parts):
    return F.scaled_dot_product_attention(*(x.swapaxes(1, 2) for x in parts), is_causal=True).swapaxes(1, 2)


OPS = SimpleNamespace(
    **{name: getattr(np, name) for name in ("exp", "log", "tanh")},
    **{name: getattr(F, name) for name in ("linear", "relu", "gelu", "embedding")},
    lstm=lstm,
    batch_norm=batch_norm,
    causal_attention=causal_attention,
    layer_norm=lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias),
    conv=lambda x, filters, stride, padding: F.conv2d(x, filters, None, stride, padding),
    filters=lambda w: w,
    pictures=lambda x: x,
    PIXEL_AXES=(2, 3),
    eye=partial(np.eye, dtype=np.float32),
    cholesky=np.linalg.cholesky,
    solve_lower=partial(tg.solve_triangular, lower=True),
    slope=lambda f: tg.grad(lambda t: f(t).sum()),
)


def dense(network):
    model = nn.MLP(network.widths[0], network.widths[1:], activation=network.activation)
    for layer, (weight, bias) in zip(model[::2], network.weights()):
        layer.load_state_dict({"weight": weight, "bias": bias})
    return model if network.loss == "cross-entropy" else model.append(nn.Sigmoid())


def parts(problem):
    if isinstance(problem, Workload):
        weights = {}
        model = problem.build(OPS, lambda name, array: weights.setdefault(name, tg.Value(array)))
        parameters = list(weights.values())
    else:
        model = dense(problem) if isinstance(problem, Network) else problem.model()
        parameters = model.parameters()
    return model, LOSSES[problem.loss], getattr(optim, problem.optimizer)(parameters, lr=problem.lr)


def training_step(problem):
    model, loss_of, optimizer = parts(problem)

    def step(x, y):
        optimizer.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def eager(problem):
    """An array would be copied at each step, in case it is refilled. A constant Value is copied once."""
    batches = [(tg.Value(x, requires_grad=False, dtype=x.dtype), y) for x, y in batches_of(problem)]
    return training_step(problem), batches


def compiled(problem):
    return tg.jit(training_step(problem), strict=True), batches_of(problem)


def fitter(network, epochs):
    model, loss, optimizer = parts(network)
    x, y = network.data()
    settings = {"epochs": epochs, "batch_size": network.batch, "shuffle": False, "progress": False}
    return lambda: tg.fit(model, x, y, loss=loss, optimizer=optimizer, **settings).loss
