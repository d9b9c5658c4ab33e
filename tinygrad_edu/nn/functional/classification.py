"""Losses for choosing one class among C.

Scores have shape (C,), (N, C) or, as in PyTorch, (N, C, ...) with the classes on axis 1. For sequences
of shape (N, T, C), pass `dim=-1`. Labels have the scores' shape without the class axis.
"""

# mypy: no-warn-return-any

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ...engine import Array, Value, as_value, where
from ...engine.ops.activations import softmax
from ...engine.promises.logits import squashed_by
from ..inputs import as_floats, as_indices, as_labels, one_axis
from .losses import between_0_and_1, reduced, weighted
from .marks import CROSS_ENTROPY, marked


def cross_entropy(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
    dim: int | None = None,
    axis: int | None = None,
) -> Value:
    """−log softmax(input)[label], for raw scores (logits). Soft targets t give −Σ t log softmax(input).

    Args:
        target: labels from 0 to C − 1, or probabilities in the shape of `input`.
        weight: a factor for each class. The mean over labels divides by the sum of their factors.
        ignore_index: a label that counts for nothing, such as padding.
        label_smoothing: the share of each target that is spread evenly over all classes.
    """
    logits, target = as_floats(input), as_labels(target)
    if squashed_by(logits) is softmax:
        raise ValueError(
            "cross_entropy applies softmax itself, but its input is already a softmax's output. Applied "
            "twice, it flattens the probabilities and slows learning. Remove the softmax from the model, "
            "and apply it only to show predictions."
        )
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be between 0 and 1, not {label_smoothing}.")
    axis = _class_axis(logits, dim, axis)
    log_p, classes = logits.log_softmax(axis), logits.shape[axis]
    if target.shape != logits.shape or classes == 1:
        loss = _label_loss(log_p, target, weight, ignore_index, reduction, axis, label_smoothing)
        return _marked(loss, logits, target, weight, axis)
    if ignore_index >= 0:
        raise ValueError(
            "ignore_index needs class labels, but these targets have the shape of probabilities."
        )
    shares = between_0_and_1(target)
    if label_smoothing:
        shares = shares * (1 - label_smoothing) + label_smoothing / classes
    if weight is not None:
        shares = shares * _class_weights(weight, log_p, axis)
    return _marked(reduced(-weighted(shares, log_p).sum(axis), reduction), logits, target, weight, axis)


def _marked(loss: Value, logits: Value, target: Array, weight: Any, axis: int) -> Value:
    if loss.ndim or weight is not None:  # a textbook has no short form for these
        return loss
    return marked(CROSS_ENTROPY, loss, logits, target, axis=axis)


def nll_loss(
    input: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    dim: int | None = None,
    axis: int | None = None,
) -> Value:
    """−input[label], for log-probabilities: what is left of `cross_entropy` after `log_softmax`."""
    log_p = as_floats(input)
    if squashed_by(log_p) is softmax:
        raise ValueError("nll_loss takes log-probabilities, but got a softmax's output. Use log_softmax.")
    return _label_loss(
        log_p, as_labels(target), weight, ignore_index, reduction, _class_axis(log_p, dim, axis)
    )


def kl_div(input: Any, target: Any, *, reduction: str = "mean", log_target: bool = False) -> Value:
    """target · (log target − input), for log-probabilities `input` and probabilities in the same shape.

    `reduction="batchmean"`, the sum over the number of rows, is the mean KL divergence of a row. As in
    PyTorch, "mean" divides by the number of classes as well. With `log_target`, the targets are logs too.
    """
    log_q = as_floats(input)
    given = as_floats(target, log_q.dtype)
    if squashed_by(log_q) is softmax:
        raise ValueError("kl_div takes log-probabilities first, but got a softmax's output. Use log_softmax.")
    if given.shape != log_q.shape:
        raise ValueError(f"kl_div needs targets in the input's shape {log_q.shape}, but got {given.shape}.")
    if reduction not in ("batchmean", "mean", "sum", "none"):
        raise ValueError(f"reduction must be 'batchmean', 'mean', 'sum' or 'none', not {reduction!r}.")
    p = given.exp() if log_target else between_0_and_1(given)
    log_p = given if log_target else where(p == 0, 1, p).log()
    terms = p * (where(p == 0, 0, log_p) - where(p == 0, 0, log_q))  # 0 · log 0 is 0
    if reduction == "batchmean":
        return terms.sum() / (len(terms) if terms.ndim else 1)
    return reduced(terms, reduction)


def one_hot(labels: Any, num_classes: int = -1) -> Value:
    """Labels (...) as int64 rows (..., num_classes) with a single 1. -1 means the largest label + 1."""
    labels = as_labels(labels)
    if num_classes == -1:
        num_classes = int(labels.max()) + 1
    return as_value(
        as_indices(labels, num_classes, "class")[..., None] == np.arange(num_classes), dtype=np.int64
    )


def _label_loss(
    log_p: Value,
    labels: Array,
    weight: Any,
    ignore_index: int,
    reduction: str,
    axis: int,
    smoothing: float = 0.0,
) -> Value:
    classes = log_p.shape[axis]
    labels = as_indices(_aligned(labels, log_p, axis), classes, "class", also=ignore_index)
    counted = labels != ignore_index
    # Comparing and selecting compiles to one loop with the softmax, which indexing would not.
    chosen = labels == _along(np.arange(classes), log_p, axis)
    if 0 <= ignore_index < classes:
        chosen = chosen & counted
    if weight is None:
        terms, counts = log_p, counted
    else:
        weight = _class_weights(weight, log_p, axis)
        terms, counts = weighted(weight, log_p), where(chosen, weight, 0)
    picked = where(chosen, terms, 0)
    if smoothing:
        picked = picked * (1 - smoothing) + where(counted, terms, 0) * (smoothing / classes)
    if reduction == "mean":
        return picked.sum() / -counts.sum().astype(log_p.dtype)
    return reduced(-picked.sum(axis), reduction)


def _class_axis(scores: Value, dim: int | None, axis: int | None) -> int:
    if not scores.ndim:
        raise ValueError("This loss needs one score for each class, but got a single number.")
    return normalize_axis_index(one_axis(dim, axis, min(1, scores.ndim - 1)), scores.ndim)


def _aligned(labels: Array, scores: Value, axis: int) -> Array:
    """`labels` with a class axis of length 1, so that they broadcast against `scores`."""
    before, after = scores.shape[:axis], scores.shape[axis + 1 :]
    if labels.shape in ((*before, *after), (*before, *after, 1), (*before, 1, *after)):
        return labels.reshape((*before, 1, *after))
    if scores.ndim == 1:
        fix = "With one score for each example, use binary_cross_entropy_with_logits."
    elif labels.shape == scores.shape[:-1]:
        fix = "Your classes seem to be on the last axis: pass dim=-1."
    else:
        fix = "Give each example one label."
    raise ValueError(
        f"Scores of shape {scores.shape}, with the classes on axis {axis}, need labels of shape "
        f"{(*before, *after)}, but got {labels.shape}. {fix}"
    )


def _along(vector: Array, scores: Value, axis: int) -> Array:
    return vector.reshape(tuple(n if i == axis else 1 for i, n in enumerate(scores.shape)))


def _class_weights(weight: Any, scores: Value, axis: int) -> Array:
    weight = as_floats(weight, scores.dtype)
    if weight.shape != (scores.shape[axis],):
        raise ValueError(
            f"weight needs one number for each of {scores.shape[axis]} classes, not {weight.shape}."
        )
    return _along(weight, scores, axis)
