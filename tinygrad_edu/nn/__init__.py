"""Layers and models, with PyTorch's names, arguments and keys. Start with `module.py`."""

from typing import NoReturn

from . import functional, init, scalar, utils
from .activations import (
    ELU,
    GELU,
    Activation,
    BinaryStep,
    Hardtanh,
    LeakyReLU,
    LeCunTanh,
    LogSoftmax,
    PReLU,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
)
from .attention import MultiheadAttention, TransformerEncoder, TransformerEncoderLayer
from .containers import MLP, ModuleDict, ModuleList, Parameter, Sequential
from .convolution import (
    AdaptiveAvgPool2d,
    AvgPool1d,
    AvgPool2d,
    Conv1d,
    Conv2d,
    ConvTranspose2d,
    MaxPool1d,
    MaxPool2d,
    Upsample,
)
from .layers import Dropout, Embedding, Flatten, Identity, Linear
from .losses import (
    BCELoss,
    BCEWithLogitsLoss,
    CrossEntropyLoss,
    HuberLoss,
    KLDivLoss,
    L1Loss,
    MSELoss,
    NLLLoss,
    SmoothL1Loss,
)
from .module import Module
from .normalization import BatchNorm1d, BatchNorm2d, GroupNorm, LayerNorm, RMSNorm
from .recurrent import GRU, LSTM, RNN, GRUCell, LSTMCell, RNNBase, RNNCell, RNNCellBase
from .vectors import parameters_to_vector, vector_to_parameters

__all__ = [
    "ELU", "GELU", "GRU", "LSTM", "MLP", "RNN", "Activation", "AdaptiveAvgPool2d", "AvgPool1d", "AvgPool2d",
    "BCELoss", "BCEWithLogitsLoss", "BatchNorm1d", "BatchNorm2d", "BinaryStep", "Conv1d", "Conv2d",
    "ConvTranspose2d", "CrossEntropyLoss", "Dropout", "Embedding", "Flatten", "GRUCell", "GroupNorm",
    "Hardtanh", "HuberLoss", "Identity", "KLDivLoss", "L1Loss", "LSTMCell", "LayerNorm", "LeCunTanh",
    "LeakyReLU", "Linear", "LogSoftmax", "MSELoss", "MaxPool1d", "MaxPool2d", "Module", "ModuleDict",
    "ModuleList", "MultiheadAttention", "NLLLoss", "PReLU", "Parameter", "RMSNorm", "RNNBase", "RNNCell",
    "RNNCellBase", "ReLU", "Sequential", "SiLU", "Sigmoid", "SmoothL1Loss", "Softmax", "Softplus", "Tanh",
    "TransformerEncoder", "TransformerEncoderLayer", "Upsample", "functional", "init", "parameters_to_vector",
    "scalar", "utils", "vector_to_parameters",
]  # fmt: skip

_ADVICE = {
    "Neuron": "micrograd's classes are in tinygrad_edu.nn.scalar.",
    "Layer": "micrograd's classes are in tinygrad_edu.nn.scalar.",
}


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}. {_ADVICE.get(name, '')}".strip())
