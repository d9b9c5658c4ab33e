"""The basic layers."""

from typing import Any

import numpy as np

from ..engine import Value, as_value
from . import functional as F
from . import init
from .functional.layers import probability
from .inputs import as_array, float_dtype, whole
from .module import Module


class Linear(Module):
    """y = x Wᵀ + b, taking (..., in_features) to (..., out_features). `weight` is (out, in)."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True, *, dtype: Any = None) -> None:
        self.in_features = whole("in_features", in_features)
        self.out_features = whole("out_features", out_features)
        self.weight, self.bias = init.weight_and_bias((self.out_features, self.in_features), bias, dtype)

    def forward(self, x: Any) -> Value:
        return F.linear(x, self.weight, self.bias)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}"


class Embedding(Module):
    """A table of learned vectors: indices (...) give rows (..., embedding_dim).

    The row `padding_idx` starts as zeros and gets no gradient.
    """

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_idx: int | None = None, *, dtype: Any = None
    ) -> None:
        self.num_embeddings = whole("num_embeddings", num_embeddings)
        self.embedding_dim = whole("embedding_dim", embedding_dim)
        self.padding_idx = padding_idx
        self.weight = init.normal_(Value(np.zeros((num_embeddings, embedding_dim), float_dtype(dtype))))
        if padding_idx is not None:
            self.weight.data[padding_idx] = 0

    def forward(self, indices: Any) -> Value:
        return F.embedding(indices, self.weight, self.padding_idx)


class Dropout(Module):
    """In training, zero each element with probability `p` and scale the rest by 1 / (1 − p)."""

    def __init__(self, p: float = 0.5, inplace: bool = False) -> None:
        self.p = probability(p)

    def forward(self, x: Any) -> Value:
        return F.dropout(x, self.p, self.training)


class Flatten(Module):
    """Merge the axes from `start_dim` to `end_dim`. By default (N, C, H, W) gives (N, C·H·W)."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Any) -> Any:
        return as_value(as_array(x)).flatten(self.start_dim, self.end_dim)


class Identity(Module):
    """Its input, unchanged: a stand-in for a layer that was taken out."""

    def forward(self, x: Any) -> Any:
        return x
