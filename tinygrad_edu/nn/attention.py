"""Attention with several heads, and the transformer's encoder that is built on it."""

# mypy: no-warn-return-any

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Value, as_value, where
from . import functional as F
from . import init
from .containers import ModuleList, activation_layer
from .functional.layers import attend, probability
from .inputs import as_array, as_floats, float_dtype, whole
from .lacking import lacks
from .layers import Dropout, Linear
from .module import Module
from .normalization import LayerNorm


class MultiheadAttention(Module):
    """Each head finds softmax(Q Kᵀ / √d) V with projections of its own, and a last projection mixes them.

    Queries (L, N, embed_dim), keys (S, N, kdim) and values (S, N, vdim) give an output in the queries' shape,
    and the attention weights (N, L, S). With `batch_first`, N comes first. It may also be left out.
    """

    @lacks("add_bias_kv", "add_zero_attn")
    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        dtype: Any = None,
    ) -> None:
        self.embed_dim, self.num_heads = whole("embed_dim", embed_dim), whole("num_heads", num_heads)
        if embed_dim % num_heads:
            raise ValueError(f"embed_dim ({embed_dim}) must be a multiple of num_heads ({num_heads}).")
        self.kdim = whole("kdim", embed_dim if kdim is None else kdim)
        self.vdim = whole("vdim", embed_dim if vdim is None else vdim)
        self.dropout, self.batch_first = probability(dropout), batch_first

        def zeros(*shape: int) -> Value:
            return Value(np.zeros(shape, float_dtype(dtype)))

        alike = embed_dim == self.kdim == self.vdim  # then the three projections are kept in one matrix
        self.in_proj_weight = init.xavier_uniform_(zeros(3 * embed_dim, embed_dim)) if alike else None
        self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = (
            None if alike else init.xavier_uniform_(zeros(embed_dim, width))
            for width in (embed_dim, self.kdim, self.vdim)
        )
        self.in_proj_bias = zeros(3 * embed_dim) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias=False, dtype=dtype)
        self.out_proj.bias = zeros(embed_dim) if bias else None

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        key_padding_mask: Any = None,
        need_weights: bool = True,
        attn_mask: Any = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Value, Value | None]:
        """`key_padding_mask` is (N, S), and `attn_mask` (L, S) or (N · num_heads, L, S).

        In both, True *forbids* attention, and floats are added to the scores. `is_causal` needs no mask.
        Without `average_attn_weights`, the weights are (N, num_heads, L, S).
        """
        inputs = [as_floats(x, self.out_proj.weight.dtype) for x in (query, key, value)]
        self._check(*inputs)
        exchanged = inputs[0].ndim == 3 and not self.batch_first
        q, k, v = (self._heads(x.swapaxes(0, 1) if exchanged else x, i) for i, x in enumerate(inputs))
        mask = _merged(attn_mask, key_padding_mask, (*q.shape[:-1], k.shape[-2]))
        gathered, weights = attend(q, k, v, mask, self.dropout if self.training else 0, is_causal)
        joined = gathered.swapaxes(-2, -3).reshape(*q.shape[:-3], q.shape[-2], self.embed_dim)
        y = F.linear(joined, self.out_proj.weight, self.out_proj.bias)  # no inner call, so drawn as one block
        y = y.swapaxes(0, 1) if exchanged else y
        return y, (weights.mean(-3) if average_attn_weights else weights) if need_weights else None

    def _heads(self, x: Value, index: int) -> Value:
        """The queries (0), keys (1) or values (2) of each head: (N, T, width) → (N, num_heads, T, d)."""
        rows = slice(index * self.embed_dim, (index + 1) * self.embed_dim)
        own = (self.q_proj_weight, self.k_proj_weight, self.v_proj_weight)[index]
        weight = own if self.in_proj_weight is None else self.in_proj_weight[rows]
        y = F.linear(x, weight, None if self.in_proj_bias is None else self.in_proj_bias[rows])
        return y.reshape(*y.shape[:-1], self.num_heads, self.embed_dim // self.num_heads).swapaxes(-2, -3)

    def _check(self, q: Value, k: Value, v: Value) -> None:
        widths, batch = (self.embed_dim, self.kdim, self.vdim), 0 if self.batch_first else 1
        fits = q.ndim == k.ndim in (2, 3) and k.shape[:-1] == v.shape[:-1]
        fits = fits and (q.ndim == 2 or q.shape[batch] == k.shape[batch])
        if not fits or (q.shape[-1], k.shape[-1], v.shape[-1]) != widths:
            wanted = [
                f"(N, {t}, {n})" if self.batch_first else f"({t}, N, {n})" for t, n in zip("LSS", widths)
            ]
            raise ValueError(
                f"With batch_first={self.batch_first}, this attention takes a query, key and value of shapes "
                f"{', '.join(wanted)}, but got {q.shape}, {k.shape} and {v.shape}."
            )

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, {self.num_heads}" + ", batch_first=True" * self.batch_first


def _merged(attn_mask: Any, padding: Any, scores: tuple[int, ...]) -> Value | None:
    """Both masks as one, to be added to scores of this shape: (N, num_heads, L, S), perhaps without N."""
    *batch, heads, queries, keys = scores
    total = None
    if attn_mask is not None:
        each_head = (math.prod(batch) * heads, queries, keys)
        total = _additive("attn_mask", attn_mask, (queries, keys), each_head)
        total = total if total.ndim == 2 else total.reshape(scores)
    if padding is not None:
        padding = _additive("key_padding_mask", padding, (*batch, keys)).reshape(*batch, 1, 1, keys)
        total = padding if total is None else total + padding
    return total


def _additive(name: str, mask: Any, *shapes: tuple[int, ...]) -> Value:
    mask = as_value(as_array(mask))
    if mask.shape not in shapes:
        raise ValueError(f"{name} must have shape {' or '.join(map(str, shapes))}, not {mask.shape}.")
    if mask.dtype.kind not in "bf":
        raise TypeError(
            f"{name} must hold booleans (True where attention is forbidden) or floats (added to the scores), "
            f"not {mask.dtype}. If 0 marks what to leave out, pass mask == 0."
        )
    return where(mask, np.float32(-np.inf), np.float32(0)) if mask.dtype.kind == "b" else mask


class TransformerEncoderLayer(Module):
    """x ← norm1(x + attention(x)), then x ← norm2(x + linear2(activation(linear1(x)))).

    With `norm_first`, each norm comes at the start of its branch instead: x ← x + attention(norm1(x)).
    Shapes and masks are those of `MultiheadAttention`. `activation` is "relu", "gelu" or a function.
    """

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str | Callable[[Any], Any] = "relu",
        layer_norm_eps: float = 1e-5,
        batch_first: bool = False,
        norm_first: bool = False,
        bias: bool = True,
        *,
        dtype: Any = None,
    ) -> None:
        self.self_attn = MultiheadAttention(
            d_model, nhead, dropout, bias, batch_first=batch_first, dtype=dtype
        )
        self.linear1 = Linear(d_model, dim_feedforward, bias, dtype=dtype)
        self.dropout = Dropout(dropout)
        self.linear2 = Linear(dim_feedforward, d_model, bias, dtype=dtype)
        self.norm1, self.norm2 = (
            LayerNorm(d_model, layer_norm_eps, bias=bias, dtype=dtype) for _ in range(2)
        )
        self.dropout1, self.dropout2 = Dropout(dropout), Dropout(dropout)
        self.activation = activation_layer(activation).astype(float_dtype(dtype))
        self.norm_first = norm_first

    def forward(
        self, src: Any, src_mask: Any = None, src_key_padding_mask: Any = None, is_causal: bool = False
    ) -> Any:
        def gather(x: Value) -> Any:
            y, _ = self.self_attn(x, x, x, src_key_padding_mask, False, src_mask, is_causal=is_causal)
            return self.dropout1(y)

        def work(x: Value) -> Any:
            return self.dropout2(self.linear2(self.dropout(self.activation(self.linear1(x)))))

        x = as_floats(src, self.linear1.weight.dtype)
        for branch, norm in ((gather, self.norm1), (work, self.norm2)):
            x = x + branch(norm(x)) if self.norm_first else norm(x + branch(x))
        return x


class TransformerEncoder(Module):
    """`num_layers` copies of `encoder_layer` in a row, and then `norm`. As in PyTorch, they start alike.

    `enable_nested_tensor` only chooses how PyTorch stores padded batches, and changes nothing here.
    """

    def __init__(
        self, encoder_layer: Module, num_layers: int, norm: Any = None, enable_nested_tensor: bool = True
    ) -> None:
        self.num_layers = whole("num_layers", num_layers)
        self.layers = ModuleList(copy.deepcopy(encoder_layer) for _ in range(num_layers))
        self.norm = norm

    def forward(
        self, src: Any, mask: Any = None, src_key_padding_mask: Any = None, is_causal: bool | None = None
    ) -> Any:
        for layer in self.layers:
            src = layer(
                src, src_mask=mask, src_key_padding_mask=src_key_padding_mask, is_causal=bool(is_causal)
            )
        return src if self.norm is None else self.norm(src)
