"""How good predictions are. Each metric takes `(predictions, targets)` as arrays, lists or Values."""

from numbers import Real
from typing import Any

import numpy as np

from .engine import no_grad

__all__ = ["accuracy", "auc", "r2"]

Array = np.ndarray[Any, Any]


def accuracy(predictions: Any, targets: Any, *, threshold: float | None = None) -> float:
    """The share of examples whose class was predicted. `classes` says how each form of input is read."""
    predicted, true = classes(predictions, targets, threshold=threshold)
    return float(np.mean(predicted == true))


def auc(predictions: Any, targets: Any) -> float:
    """The area under the ROC curve: the chance that a positive example outscores a negative one.

    A tie counts half. Only the order of the predictions matters, so probabilities and logits both serve.
    The targets hold two values, of which the larger marks the positives. Scores for both classes, of shape
    (N, 2), are ranked by how far the second is ahead.
    """
    scores, true = _numbers(predictions, "predictions"), _numbers(targets, "targets")
    if scores.ndim == 2 and true.ndim == 1 and scores.shape[1] == 2:
        scores = scores[:, 1].astype(np.float64) - scores[:, 0]
    scores, true = _paired(scores, true)
    kinds = np.unique(true)
    if scores.ndim != 1:
        raise ValueError(f"auc needs one score per example, not shape {scores.shape}. Pass one column.")
    if len(kinds) != 2:
        raise ValueError(
            f"auc compares positive examples with negative ones, so the targets must hold two different "
            f"values, but they hold {len(kinds)}. It is called as auc(predictions, targets)."
        )
    negatives, positives = np.sort(scores[true == kinds[0]]), np.sort(scores[true == kinds[1]])
    beaten, beaten_or_tied = (np.searchsorted(negatives, positives, side).sum() for side in ("left", "right"))
    return float((beaten + beaten_or_tied) / (2 * len(positives) * len(negatives)))


def r2(predictions: Any, targets: Any) -> float:
    """1 − Σ (target − prediction)² / Σ (target − mean)²: 1 is perfect, and 0 is no better than the mean.

    Several outputs, of shape (N, K), are scored one by one and averaged.
    """
    pair = _paired(_numbers(predictions, "predictions"), _numbers(targets, "targets"))
    predicted, true = (x.astype(np.float64) for x in pair)
    if not np.isfinite(true).all() or (true == true[0]).all(axis=0).any():
        raise ValueError(
            "r2 compares the errors with the spread of the targets, so these must be finite and not all "
            "equal. For such targets use the mean squared error."
        )
    errors, spread = ((true - predicted) ** 2).sum(axis=0), ((true - true.mean(axis=0)) ** 2).sum(axis=0)
    return float(np.mean(1 - errors / spread))


def classes(predictions: Any, targets: Any, *, threshold: float | None = None) -> tuple[Array, Array]:
    """The predicted and the true class of each example, both of shape (N,).

    Targets are class numbers, names, or one-hot rows. Predictions are one of:

    - scores of shape (N, C), of which the largest wins;
    - class numbers or names;
    - for targets of 0 and 1, or -1 and 1, one score each. A score above `threshold` is positive. Without
      one, the scores must be probabilities.
    """
    if threshold is not None and not (isinstance(threshold, Real) and np.isfinite(threshold)):
        raise ValueError(f"threshold must be a finite number, not {threshold!r}.")
    predicted, true = _array(predictions, "predictions"), _array(targets, "targets")
    if predicted.dtype.kind == "U" or true.dtype.kind == "U":
        if predicted.dtype.kind != true.dtype.kind:
            raise TypeError(
                "One of predictions and targets holds text and the other numbers. Number the classes, "
                "as np.unique(names, return_inverse=True) does."
            )
        return _paired(predicted, true)
    if predicted.ndim > 2 or true.ndim > 2:
        raise ValueError(
            f"Predictions of shape {predicted.shape} and targets of shape {true.shape} are not one row per "
            "example. Reshape them to (N, classes) and (N,)."
        )
    if predicted.ndim == 2:
        if threshold is not None:
            raise ValueError(f"A threshold is for one score per example, not for shape {predicted.shape}.")
        return _by_largest_score(predicted, true)
    if true.ndim == 2 and len(true) == len(predicted) and _whole(predicted):
        true = _from_one_hot(true)
    predicted, true = _paired(predicted, true)
    _check_class_numbers(true)
    negative = -1 if (true == -1).any() else 0
    if not ((true == negative) | (true == 1)).all():
        if threshold is not None or not _whole(predicted):
            raise ValueError(
                "One score per example can tell 0 from 1, or -1 from 1, but the targets run from "
                f"{true.min():g} to {true.max():g}. Pass scores of shape (N, classes), or class numbers."
            )
    elif threshold is not None:
        predicted = np.where(predicted > threshold, 1, negative)
    elif predicted.dtype.kind == "f" or predicted.min() < 0 or predicted.max() <= 1:  # else, more classes
        predicted = np.where(predicted > threshold_for(predicted), 1, negative)
    return predicted.astype(np.int64), true.astype(np.int64)


def threshold_for(scores: Array) -> float:
    """0.5 for probabilities, to rounding, and for the classes -1 and 1. Other scores are refused."""
    rounding = max(1e-6, np.finfo(scores.dtype).eps) if scores.dtype.kind == "f" else 0
    if (scores.min() >= -rounding and scores.max() <= 1 + rounding) or np.isin(scores, (-1, 0, 1)).all():
        return 0.5
    raise ValueError(
        f"These scores run from {scores.min():.7g} to {scores.max():.7g}, so they are not probabilities. Say "
        "where the two classes divide: threshold=0 for logits or a hinge loss, or threshold=0.5 for a "
        "least-squares fit to 0 and 1." + " Pass class numbers as integers." * _whole(scores)
    )


def _by_largest_score(scores: Array, true: Array) -> tuple[Array, Array]:
    if true.shape == scores.shape:
        true = _from_one_hot(true)
    elif true.shape != scores.shape[:1]:
        raise _mismatch(scores, true)
    _check_class_numbers(true)
    count = scores.shape[1]
    if (outside := true[(true < 0) | (true >= count)]).size:
        raise ValueError(
            f"The scores are for {count} classes, 0 to {count - 1}, but a target is {outside[0]:g}. "
            "Number the classes from 0."
        )
    return scores.argmax(axis=1), true.astype(np.int64)


def _from_one_hot(rows: Array) -> Array:
    """The class that each row marks. Smoothed rows serve too."""
    marks = (rows == rows.max(axis=1, keepdims=True)).sum(axis=1)
    if rows.min() < 0 or (marks != 1).any() or not np.allclose(rows.sum(axis=1), 1, atol=0.01):
        raise ValueError(
            f"Targets of shape {rows.shape} must be one-hot, with one class marked in each row. If each "
            "entry is a yes or no of its own, flatten the predictions and the targets."
        )
    return np.asarray(rows.argmax(axis=1))


def _check_class_numbers(true: Array) -> None:
    if not _whole(true):
        raise ValueError(
            "The targets must be classes, but they are not all whole numbers. The order is "
            "(predictions, targets); for a regression, use r2."
        )


def _whole(x: Array) -> bool:
    return x.dtype.kind != "f" or bool((np.isfinite(x) & (x == np.floor(x))).all())


def _array(data: Any, what: str) -> Array:
    """`data` as an array of numbers or of text, with (N, 1) as (N,)."""
    if callable(data):
        raise TypeError(f"The {what} must be numbers, not a model or a function. Use tg.predict(model, x).")
    with no_grad():
        array = np.atleast_1d(np.asarray(data))
    if array.dtype == object:  # as pandas hands out text, and numbers of mixed types
        array = np.array(array.tolist())
    if array.dtype.kind not in "fiubU":
        raise TypeError(f"The {what} must be numbers or names, with none missing, but hold {array.dtype}s.")
    if not array.size:
        raise ValueError(f"The {what} are empty, so there is nothing to score.")
    if array.dtype.kind == "f" and np.isnan(array).any():
        hint = "tg.detect_anomaly() finds where it arose" if what == "predictions" else "Leave those rows out"
        raise ValueError(f"{np.isnan(array).sum()} of the {array.size} {what} are NaN. {hint}.")
    return array[:, 0] if array.shape[1:] == (1,) else array


def _numbers(data: Any, what: str) -> Array:
    array = _array(data, what)
    if array.dtype.kind == "U":
        raise TypeError(f"The {what} must be numbers, not text such as {str(array.flat[0])!r}.")
    return array


def _paired(predicted: Array, true: Array) -> tuple[Array, Array]:
    if predicted.shape != true.shape:
        raise _mismatch(predicted, true)
    return predicted, true


def _mismatch(predicted: Array, true: Array) -> ValueError:
    return ValueError(
        f"Predictions of shape {predicted.shape} do not pair with targets of shape {true.shape}. "
        "Both need one row per example."
    )
