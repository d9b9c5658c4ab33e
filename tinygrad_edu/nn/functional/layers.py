"""The linear map, dropout, embeddings and attention."""

# mypy: no-warn-return-any

import math
from typing import Any

import numpy as np

from ...engine import Array, Op, Value, apply, as_value, where
from ...engine.guesses import usually
from ...engine.ops.shortcuts import column_sums
from ...engine.promises.discards import PRODUCTS
from ...engine.random import coarse_uniform
from ...engine.transforms import batching
from ...engine.transforms.mapping import through_forward
from ..inputs import as_array, as_floats, as_indices, as_labels

# One node in place of three, since a small model's time goes by the node. x is (in,) or (N, in).
# Here `dot` is `@`, but quicker on small and narrow matrices.
_linear = Op(
    "linear",
    lambda x, weight, bias=None: x.dot(weight.T) if bias is None else x.dot(weight.T) + bias,
    lambda grad, out, x, weight, bias=None: np.dot(grad, weight),
    lambda grad, out, x, weight, bias=None: np.dot(grad.T, x) if x.ndim == 2 else grad[:, None] * x,
    lambda grad, out, x, weight, bias: column_sums(grad) if x.ndim == 2 else grad,
    composite=True,
)
PRODUCTS.add(_linear)
batching.RULES[_linear] = through_forward


def linear(x: Any, weight: Any, bias: Any = None) -> Value:
    """x Wᵀ + b: x (..., in), weight (out, in) and bias (out,) give (..., out), in the weight's dtype."""
    operands = with_parameters(x, weight, bias)
    shape, weight_shape = operands[0].buffer.shape, operands[1].buffer.shape
    if len(weight_shape) != 2 or (bias is not None and operands[2].buffer.shape != weight_shape[:1]):
        shapes = " and ".join(str(p.shape) for p in operands[1:])
        raise ValueError(f"linear takes a weight (out, in) and a bias (out,), but got {shapes}.")
    if shape[-1:] != weight_shape[1:]:
        raise ValueError(_wrong_width(shape, weight_shape[1]))
    if len(shape) <= 2:
        return apply(_linear, operands, {})
    x, *parameters = operands
    rows = x.reshape(math.prod(shape[:-1]), shape[-1])  # one large product is faster than many small ones
    return _linear(rows, *parameters).reshape(*shape[:-1], weight_shape[0])


def with_parameters(x: Any, weight: Any, bias: Any) -> tuple[Value, ...]:
    """x, the weight and the bias if there is one, as Values of the weight's dtype."""
    if not isinstance(weight, Value):
        weight = as_floats(weight, x.dtype if isinstance(x, Value) and x.dtype.kind == "f" else None)
    dtype = weight.buffer.dtype
    if bias is None:
        return as_floats(x, dtype), weight
    return as_floats(x, dtype), weight, as_floats(bias, dtype)


def _wrong_width(shape: tuple[int, ...], width: int) -> str:
    if width == 1:
        fix = "For one feature a row, use x.reshape(-1, 1)."
    elif len(shape) > 2 and math.prod(shape[1:]) == width:
        fix = "Put nn.Flatten() before it."
    elif len(shape) == 2 and shape[0] == width:
        fix = "If your examples are columns, pass x.T: here each is a row."
    else:
        fix = "Make in_features equal to the length of the input's last axis."
    return f"This linear layer takes shape (..., {width}), but got {shape}. {fix}"


def probability(p: float) -> float:
    """A dropout rate, checked."""
    if not 0 <= p <= 1:
        raise ValueError(f"The dropout probability must be between 0 and 1, not {p}.")
    return float(p)


def dropout(x: Any, p: float = 0.5, training: bool = True, inplace: bool = False) -> Value:
    """In training, zero each element with probability `p`, and scale the rest so that the mean stays."""
    x, p = as_floats(x), probability(p)
    if not training or p == 0:
        return x
    kept = (coarse_uniform(x.shape) >= p).astype(x.dtype)
    return x * (kept * (1 / (1 - p)) if p < 1 else kept)


# An op of its own, so that drawings and gradient checks can tell it from a stray detach().
skip_padding = Op(
    "padding_idx",
    lambda rows, padding: rows,
    lambda grad, out, rows, padding: np.where(padding, 0, grad),
    None,
    kind="elementwise",
    composite=True,
)


def embedding(indices: Any, weight: Any, padding_idx: int | None = None) -> Value:
    """The rows of `weight` (count, d) at `indices` (...), as (..., d). Row `padding_idx` is not trained."""
    weight = as_floats(weight)
    indices = as_indices(as_labels(indices), len(weight), "embedding")
    rows = weight[indices]
    if padding_idx is None:
        return rows
    return skip_padding(rows, indices[..., None] == range(len(weight))[padding_idx])


def scaled_dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
) -> Value:
    """softmax(Q Kᵀ / √d) V: query (..., L, d), key (..., S, d) and value (..., S, e) give (..., L, e).

    With `is_causal`, position i attends only to positions up to i. `attn_mask` broadcasts to (..., L, S):
    booleans say where attention is allowed, and floats are added to the scores. A query that may attend
    to nothing gives zeros. Keys and values that are masked (by False or −∞) count for nothing, even if NaN.
    """
    return attend(as_floats(query), as_floats(key), as_floats(value), attn_mask, dropout_p, is_causal, scale)[
        0
    ]


def attend(
    q: Value,
    k: Value,
    v: Value,
    attn_mask: Any,
    dropout_p: float,
    is_causal: bool,
    scale: float | None = None,
) -> tuple[Value, Value]:
    """`scaled_dot_product_attention`, and its weights (..., L, S)."""
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ValueError(
            "Attention takes query (..., L, d), key (..., S, d) and value (..., S, e), "
            f"but got {q.shape}, {k.shape} and {v.shape}."
        )
    scores = (q * (1 / math.sqrt(q.shape[-1]) if scale is None else scale)) @ k.mT
    if attn_mask is not None:
        scores = _masked(scores, as_value(as_array(attn_mask)))
    if is_causal:
        scores = where(np.tri(q.shape[-2], k.shape[-2], dtype=bool), scores, -np.inf)
    weights = dropout(scores.softmax() if attn_mask is None else _softmax_or_zeros(scores), dropout_p)
    if (attn_mask is None and not is_causal) or usually(np.isfinite(v.detach().sum())):
        return weights @ v, weights
    # A weight of 0 does not keep out a masked NaN or infinity, so leave those out wherever none is seen.
    finite = np.isfinite(v)
    seen = (scores != -np.inf).astype(v.dtype) @ (~finite).astype(v.dtype)
    return where(seen == 0, weights @ where(finite, v, 0), weights @ v), weights


def _masked(scores: Value, mask: Array) -> Value:
    if mask.dtype.kind not in "bf":
        raise TypeError(
            "attn_mask must hold booleans (True where attention is allowed) or floats (added to the scores), "
            f"not {mask.dtype}. For ones and zeros, pass mask == 1."
        )
    if mask.dtype.kind == "b":
        return where(mask, scores, -np.inf)
    return where(mask == -np.inf, -np.inf, scores + mask)  # the sum alone would let a NaN through


def _softmax_or_zeros(scores: Value) -> Value:
    blind = scores.detach().max(-1, keepdims=True) == -np.inf  # there the softmax would be 0 / 0
    return where(blind, 0, where(blind, 0, scores).softmax())
