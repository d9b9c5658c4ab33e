"""Activations, losses and layers as functions. They take Values, arrays or lists, and return Values."""

from .activations import (
    binary_step,
    elu,
    gelu,
    hardtanh,
    leaky_relu,
    lecun_tanh,
    log_softmax,
    prelu,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    tanh,
)
from .classification import cross_entropy, kl_div, nll_loss, one_hot
from .convolution import avg_pool1d, avg_pool2d, conv1d, conv2d, conv_transpose2d, max_pool1d, max_pool2d
from .layers import dropout, embedding, linear, scaled_dot_product_attention
from .losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    hinge_loss,
    huber_loss,
    l1_loss,
    mse_loss,
    smooth_l1_loss,
)
from .normalization import batch_norm, group_norm, layer_norm, rms_norm
from .resizing import adaptive_avg_pool2d, interpolate

__all__ = [
    "adaptive_avg_pool2d", "avg_pool1d", "avg_pool2d", "batch_norm", "binary_cross_entropy",
    "binary_cross_entropy_with_logits", "binary_step", "conv1d", "conv2d", "conv_transpose2d",
    "cross_entropy", "dropout", "elu", "embedding", "gelu", "group_norm", "hardtanh", "hinge_loss",
    "huber_loss", "interpolate", "kl_div", "l1_loss", "layer_norm", "leaky_relu", "lecun_tanh", "linear",
    "log_softmax", "max_pool1d", "max_pool2d", "mse_loss", "nll_loss", "one_hot", "prelu", "relu", "rms_norm",
    "scaled_dot_product_attention", "sigmoid", "silu", "smooth_l1_loss", "softmax", "softplus", "tanh",
]  # fmt: skip
