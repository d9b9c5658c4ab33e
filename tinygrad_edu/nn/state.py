"""Checking a state dict against a model, before anything is changed."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..engine import Array, Value, as_numbers


class Mismatch(NamedTuple):
    """The keys that only the model has, and those that only the state has."""

    missing_keys: list[str]
    unexpected_keys: list[str]


def checked_state(
    values: Mapping[str, Value], state: Mapping[str, Any], strict: bool = True
) -> tuple[dict[Value, Array], Mismatch]:
    """The new data for each of `values`, copied and cast, or a ValueError that names the keys at fault."""
    if not isinstance(state, Mapping):
        raise TypeError(
            f"Expected a dict such as model.state_dict() gives, not a {type(state).__name__}. "
            "To load a file, use tg.load(path, model)."
        )
    mismatch = Mismatch(
        [key for key in values if key not in state], [key for key in state if key not in values]
    )
    problems = []
    if strict:
        problems += [f"{key!r} is missing" for key in mismatch.missing_keys[:_SHOWN]]
        problems += [f"the model has no {key!r}" for key in mismatch.unexpected_keys[:_SHOWN]]
    updates: dict[Value, Array] = {}
    first_names: dict[Value, str] = {}
    for key, value in values.items():
        if key not in state:
            continue
        array = _cast(key, state[key], value.dtype)
        if array.shape != value.shape:
            problems.append(f"{key!r} has shape {array.shape}, but the model's has {value.shape}")
        elif value in updates and not np.array_equal(updates[value], array, equal_nan=True):
            problems.append(f"{first_names[value]!r} and {key!r} differ, but in the model they are tied")
        else:
            updates[value], first_names[value] = array, key
    if problems:
        listed = "; ".join(problems[: 3 * _SHOWN])
        raise ValueError(
            f"These weights do not fit the model, which is unchanged: {listed}. "
            "Build the model as it was when they were saved."
        )
    return updates, mismatch


_SHOWN = 8  # keys of each kind that an error lists


def _cast(key: str, data: Any, dtype: Any) -> Array:
    try:
        with np.errstate(over="raise", invalid="raise"):
            return as_numbers(data.numpy() if isinstance(data, Value) else data, dtype)
    except (TypeError, ValueError, FloatingPointError) as error:
        raise ValueError(
            f"{key!r} cannot be loaded as {dtype}, so the model is unchanged: {error}"
        ) from error
