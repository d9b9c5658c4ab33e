"""PyTorch eager, with its fused optimizers, losses on logits, and the data already in tensors."""

from functools import partial
from types import SimpleNamespace

import torch
from torch.nn import functional as F

from ..problems import Network, batches_of
from ..workloads import Workload

ACTIVATIONS = {"ReLU": torch.relu_, "tanh": torch.tanh, "sigmoid": torch.sigmoid}
LOSSES = {
    "MSE": lambda z, y: F.mse_loss(z.sigmoid(), y),
    "log loss": F.binary_cross_entropy_with_logits,
    "cross-entropy": F.cross_entropy,
    "smoothed cross-entropy": partial(F.cross_entropy, label_smoothing=0.1),
    "cross-entropy by position": lambda z, y: F.cross_entropy(z.flatten(0, 1), y.flatten()),
    "squared error": F.mse_loss,
    "mean": lambda z, y: z.mean(),
}


def trainable(array):
    return torch.tensor(array, requires_grad=True)


def dense(network):
    layers = [(trainable(weight), trainable(bias)) for weight, bias in network.weights()]
    activation = ACTIVATIONS.get(network.activation)

    def forward(x):
        for layer in layers[:-1]:
            x = activation(F.linear(x, *layer))
        return F.linear(x, *layers[-1])

    return forward, [p for layer in layers for p in layer]


def convolution(example):
    w = {key: torch.tensor(array) for key, array in example.weights().items()}
    for key in ("0.weight", "4.weight"):  # pooling is several times quicker with the channels last
        w[key] = w[key].to(memory_format=torch.channels_last)
    running = {i: [make(len(w[f"{i}.bias"])) for make in (torch.zeros, torch.ones)] for i in (2, 6, 10)}

    def normed_relu(x, i):
        return F.batch_norm(x, *running[i], w[f"{i}.weight"], w[f"{i}.bias"], training=True).relu_()

    def forward(x):
        x = normed_relu(F.max_pool2d(F.conv2d(x, w["0.weight"], padding=2), 2), 2)
        x = normed_relu(F.max_pool2d(F.conv2d(x, w["4.weight"], padding=1), 2), 6)
        x = normed_relu(F.linear(x.flatten(1), w["9.weight"]), 10)
        return F.linear(x, w["13.weight"], w["13.bias"])

    return forward, [p.requires_grad_() for p in w.values()]


def transformer(example):
    w = {key: trainable(array) for key, array in example.weights().items()}
    blocks = [(f"blocks.{i}", block.heads) for i, block in enumerate(example.model().blocks)]

    def linear(x, name):
        return F.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])

    def norm(x, name):
        return F.layer_norm(x, x.shape[-1:], w[f"{name}.weight"], w[f"{name}.bias"])

    def forward(codes):
        x = F.embedding(codes, w["character.weight"]) + w["position.weight"]
        for block, heads in blocks:
            h = norm(x, f"{block}.attention_norm")
            parts = (linear(h, f"{block}.{part}") for part in ("query", "key", "value"))
            q, k, v = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
            h = F.scaled_dot_product_attention(q, k, v, is_causal=True)
            x = x + linear(h.transpose(1, 2).flatten(2), f"{block}.merge")
            h = linear(norm(x, f"{block}.mlp_norm"), f"{block}.mlp.0")
            x = x + linear(F.gelu(h), f"{block}.mlp.2")
        return linear(norm(x, "norm"), "head")

    return forward, list(w.values())


EXAMPLES = {"convolution": convolution, "transformer": transformer}


def lstm(*weights):
    layer = torch.nn.LSTM(weights[0].shape[1], weights[1].shape[1], batch_first=True)
    layer.weight_ih_l0, layer.weight_hh_l0, layer.bias_ih_l0, layer.bias_hh_l0 = weights
    return lambda x: layer(x)[0]


def batch_norm(gain, bias):
    running = torch.zeros(len(gain)), torch.ones(len(gain))
    return lambda x: F.batch_norm(x, *running, gain, bias, training=True)


def causal_attention(*parts):
    return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in parts), is_causal=True).transpose(1, 2)


OPS = SimpleNamespace(
    **{name: getattr(torch, name) for name in ("exp", "log", "tanh", "eye")},
    **{name: getattr(F, name) for name in ("linear", "gelu", "embedding")},
    relu=torch.relu_,
    lstm=lstm,
    batch_norm=batch_norm,
    causal_attention=causal_attention,
    layer_norm=lambda x, gain, bias: F.layer_norm(x, gain.shape, gain, bias),
    conv=lambda x, filters, stride, padding: F.conv2d(x, filters, None, stride, padding),
    filters=lambda w: w,
    pictures=lambda x: x.contiguous(memory_format=torch.channels_last),
    PIXEL_AXES=(2, 3),
    cholesky=torch.linalg.cholesky,
    solve_lower=partial(torch.linalg.solve_triangular, upper=False),
    slope=lambda f: lambda t: torch.autograd.grad(f(t.requires_grad_()).sum(), t, create_graph=True)[0],
)


def workload(problem):
    weights = {}
    forward = problem.build(
        OPS, lambda name, x: weights.setdefault(name, torch.nn.Parameter(torch.tensor(x)))
    )
    return forward, list(weights.values())


def stepper(problem):
    build = {Network: dense, Workload: workload}.get(type(problem)) or EXAMPLES[problem.name]
    forward, parameters = build(problem)
    optimizer = getattr(torch.optim, problem.optimizer)(parameters, lr=problem.lr, fused=True)
    loss_of = LOSSES[problem.loss]

    def step(x, y):
        optimizer.zero_grad()
        loss = loss_of(forward(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step, [(torch.tensor(x), torch.tensor(y)) for x, y in batches_of(problem)]


def fitter(network, epochs):
    step, batches = stepper(network)
    return lambda: [sum(step(x, y).item() for x, y in batches) / len(batches) for _ in range(epochs)]
