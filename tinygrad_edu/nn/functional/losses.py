"""Losses that compare each prediction with its own target.

The two must have one shape, except that (N, 1) pairs with (N,). `reduction` is "mean", "sum" or "none".
"""

# mypy: no-warn-return-any

from functools import partial
from typing import Any

import numpy as np

from ...engine import Array, Op, Rule, Value, thread, where
from ...engine.ops.activations import sigmoid, softplus
from ...engine.ops.elementwise import elementwise, quiet, require
from ...engine.promises.logits import SHORT_CUTS, loss_with_short_cut, squashed_by
from ..inputs import as_floats, as_labels, first_bad


class _Loss:
    """A loss of predictions x and targets y, with its slope by each, as two ops: `each` and `mean`.

    The mean is an op of its own because a small model's time goes by the node.
    """

    def __init__(self, name: str, loss: Rule, *derivatives: Rule, short_cut: Rule | None = None) -> None:
        def shared(rule: Rule) -> Rule:
            return lambda grad, out, x, y, *logits: rule(grad / x.size, None, x, y, *logits)

        def mean(x: Array, y: Array, *logits: Array) -> Array:
            return loss(x, y, *logits).sum() / x.size

        logits = [None] if short_cut else []  # a third input, which gets no gradient
        self.each = elementwise(name, loss, *derivatives, *logits, composite=True)
        self.mean = Op(f"mean_{name}", mean, *map(shared, derivatives), *logits, composite=True)
        if short_cut:
            SHORT_CUTS.update({self.each: short_cut, self.mean: shared(short_cut)})

    def __call__(self, x: Value, y: Array, weight: Any, reduction: str) -> Value:
        y = _like(x, y)
        # A scalar has no mean to take, and `Value.mean` knows what to do about no rows and float16.
        fused = reduction == "mean" and weight is None and x.ndim and x.size and x.dtype.itemsize > 2
        fused = fused and not thread.state.transforms  # `vmap` knows what to do with an elementwise op
        op = self.mean if fused else self.each
        loss = loss_with_short_cut(op, x, y) if op in SHORT_CUTS else op(x, y)
        return loss if fused else reduced(_scaled(loss, weight), reduction)


_squared_error = _Loss(
    "squared_error",
    lambda x, y: np.square(x - y),
    lambda grad, out, x, y: grad * 2 * (x - y),
    lambda grad, out, x, y: grad * 2 * (y - x),
)


def mse_loss(input: Any, target: Any, *, reduction: str = "mean") -> Value:
    """(input − target)²."""
    x, y = _paired(input, target)
    return _squared_error(x, y, None, reduction)


def l1_loss(input: Any, target: Any, *, reduction: str = "mean") -> Value:
    """|input − target|."""
    x, y = _paired(input, target)
    return reduced(abs(x - y), reduction)


def huber_loss(input: Any, target: Any, reduction: str = "mean", delta: float = 1.0) -> Value:
    """e² / 2 for errors e up to `delta`, and delta · (|e| − delta / 2) beyond: outliers pull less."""
    if not delta > 0:
        raise ValueError(f"delta must be above 0, not {delta}.")
    x, y = _paired(input, target)
    error = x - y
    slope = error.clip(-delta, delta)
    return reduced(slope * (error - slope / 2), reduction)


def smooth_l1_loss(input: Any, target: Any, *, reduction: str = "mean", beta: float = 1.0) -> Value:
    """e² / (2 beta) for errors e up to `beta`, and |e| − beta / 2 beyond: the Huber loss over its delta."""
    if not beta >= 0:
        raise ValueError(f"beta must be at least 0, not {beta}.")
    if beta == 0:
        return l1_loss(input, target, reduction=reduction)
    return huber_loss(input, target, reduction, beta) / beta


def hinge_loss(input: Any, target: Any, *, margin: float = 1.0, reduction: str = "mean") -> Value:
    """max(0, margin − target · input), for targets −1 and 1. With `margin=0` it is the perceptron's loss."""
    x, y = _paired(input, target)
    problem = "hinge_loss takes targets -1 and 1, but got {}. For labels 0 and 1, pass 2 * y - 1."
    y = _checked(y, (y == 1) | (y == -1), problem)
    return reduced((margin - x * y).relu(), reduction)


def _log_loss_of_logit(z: Array, y: Array) -> Array:
    """−y log σ(z) − (1 − y) log(1 − σ(z)), as a straight line plus a bump, neither of which can overflow."""
    slope = (z > 0) - y
    return slope * np.where(slope == 0, slope, z) + np.log1p(np.exp(-abs(z)))  # an infinite z may be right


@quiet
def _logs(p: Array) -> tuple[Array, Array]:
    """log p and log(1 − p), kept above −100 as PyTorch keeps them."""
    return np.maximum(np.log(p), -100), np.maximum(np.log1p(-p), -100)


def _log_loss_of_probability(p: Array, y: Array) -> Array:
    yes, no = _logs(p)
    return -(y * yes + (1 - y) * no)


_bce_with_logits = _Loss(
    "bce_with_logits",
    _log_loss_of_logit,
    lambda grad, out, z, y: grad * (sigmoid(z) - y),
    lambda grad, out, z, y: -grad * z,
)
_bce = _Loss(
    "bce",
    _log_loss_of_probability,
    lambda grad, out, p, y: grad * ((1 - y) / np.maximum(1 - p, 1e-12) - y / np.maximum(p, 1e-12)),
    lambda grad, out, p, y: -grad * np.subtract(*_logs(p)),
)


def _slope_by_probability(grad: Array, out: Array, p: Array, y: Array, z: Array = None) -> Array:
    """(1 − y) / (1 − p) − y / p. The logit z, where it is known, still has the digits that 1 − p has lost."""
    if z is None:
        return grad * ((1 - y) / (1 - p) - y / p)
    no = 1 - y  # `fmax` turns the NaN of 0 · ∞ into the 0 that is meant
    return grad * (np.fmax(no * (1 + np.exp(z)), no) - np.fmax(y / p, y))


_bce_of_sigmoid = _Loss(
    "bce",
    lambda p, y, z=None: _log_loss_of_probability(p, y) if z is None else _log_loss_of_logit(z, y),
    _slope_by_probability,
    lambda grad, out, p, y, z=None: -grad * (np.subtract(*_logs(p)) if z is None else z),
    short_cut=lambda grad, out, p, y: grad * (p - y),
)


def binary_cross_entropy(input: Any, target: Any, weight: Any = None, *, reduction: str = "mean") -> Value:
    """The log loss −y log p − (1 − y) log(1 − p), for probabilities p and targets y between 0 and 1.

    If p came from a sigmoid, the loss is computed from that sigmoid's input. It is the same function, but
    it stays exact where p has rounded to 0 or 1, and its slope by that input is simply p − y.
    """
    p, y = _paired(input, target)
    if squashed_by(p) is sigmoid:
        return _bce_of_sigmoid(p, between_0_and_1(y), weight, reduction)
    problem = (
        "binary_cross_entropy takes probabilities between 0 and 1, but got {}. "
        "End the model with nn.Sigmoid(), or use binary_cross_entropy_with_logits."
    )
    p = _checked(p, ~((p < 0) | (p > 1)), problem)
    return _bce(p, between_0_and_1(y), weight, reduction)


def binary_cross_entropy_with_logits(
    input: Any, target: Any, weight: Any = None, *, reduction: str = "mean", pos_weight: Any = None
) -> Value:
    """`binary_cross_entropy` of σ(input). `weight` scales each loss, and `pos_weight` its term for y = 1."""
    z, y = _paired(input, target)
    y = _like(z, between_0_and_1(y))
    if pos_weight is None:
        return _bce_with_logits(z, y, weight, reduction)
    losses = weighted(_scaled(y, pos_weight), softplus(-z)) + weighted(1 - y, softplus(z))
    return reduced(_scaled(losses, weight), reduction)


def reduced(losses: Value, reduction: str) -> Value:
    """The mean of `losses`, their sum, or themselves."""
    if reduction == "mean":
        return losses.mean() if losses.ndim else losses
    if reduction == "sum":
        return losses.sum()
    if reduction == "none":
        return losses
    raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}.")


def weighted(weight: Array, term: Value) -> Value:
    """weight · term, where a weight of 0 silences even an infinite term."""
    return where((weight == 0) & np.isinf(term), 0, term) * weight


def between_0_and_1(target: Array) -> Array:
    """`target`, after a check that it holds probabilities."""
    problem = "These targets must lie between 0 and 1, but one is {}. For two classes, use 0 and 1."
    return _checked(target, (target >= 0) & (target <= 1), problem)


def _checked(x: Array, ok: Array, problem: str) -> Array:
    if type(ok) is np.ndarray and np.count_nonzero(ok) == ok.size:
        return x  # no op is needed where nothing is being recorded
    return require(x, ok, x, ok, error=partial(_bad_number, problem))


def _bad_number(problem: str, x: Array, ok: Array) -> Exception:
    return ValueError(problem.format(first_bad(x, ok)))


def _paired(input: Any, target: Any) -> tuple[Value, Array]:
    """The input as a Value, and the target in its shape."""
    x, y = as_floats(input), as_labels(target)
    if x.shape == y.shape:
        return x, y
    if not _column_and_vector(x, y):
        raise ValueError(
            f"The predictions have shape {x.shape} but the targets have shape {y.shape}. This loss needs "
            "one target for each prediction. For class labels, use cross_entropy."
        )
    return x, y.reshape(x.shape)


def _column_and_vector(a: Array, b: Array) -> bool:
    return a.size == b.size and {a.shape, b.shape} == {(a.size, 1), (a.size,)}


def _like(x: Value, y: Array) -> Value:
    """`y` as a Value. An array is given the dtype of `x` here, which is quicker than leaving it to the op."""
    return y if isinstance(y, Value) else as_floats(y, x.dtype)


def _scaled(losses: Value, weight: Any) -> Value:
    if weight is None:
        return losses
    weight = as_floats(weight, losses.dtype)
    if _column_and_vector(losses, weight):
        weight = weight.reshape(losses.shape)
    if weight.ndim > losses.ndim or any(
        n not in (1, m) for n, m in zip(weight.shape[::-1], losses.shape[::-1])
    ):
        raise ValueError(f"Weights of shape {weight.shape} do not fit predictions of shape {losses.shape}.")
    return losses * weight
