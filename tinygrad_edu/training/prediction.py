"""Running a model to get answers, not gradients."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Value, as_value
from ..nn.modes import evaluating
from ..nn.roles import check_model
from .arguments import count
from .data import NDArray, as_rows


def predict(model: Callable[[Value], Any], x: Any, batch_size: int | None = None) -> NDArray:
    """The model's outputs for `x`, as an array: in eval mode, and with no graph.

    `batch_size` rows go through at a time, which bounds the memory. By default all go at once.
    """
    check_model(model)
    x = as_rows(x, "x")
    size = len(x) if batch_size is None else count("batch_size", batch_size)
    with evaluating():
        return in_batches(lambda rows: output_of(model, rows), x, size)


def output_of(model: Callable[[Value], Any], x: Any) -> Any:
    output = model(as_value(x))
    if output is None:
        raise TypeError("The model returned None. Does its forward lack a `return`?")
    return output


def in_batches(forward: Callable[[NDArray], Any], x: NDArray, size: int) -> NDArray:
    """`forward(x)` as an array, computed `size` rows at a time."""
    if size >= len(x):
        return _one_array(forward(x))
    return np.concatenate([_one_array(forward(x[i : i + size])) for i in range(0, len(x), size)])


def _one_array(output: Any) -> NDArray:
    if isinstance(output, tuple | dict):
        raise TypeError(
            "The model returns several outputs, and predictions are one array. "
            "Pick one, as in lambda x: model(x)[0]."
        )
    return np.asarray(output)
