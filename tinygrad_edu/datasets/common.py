"""What the modules of this package share."""

import importlib
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
DataFrame: TypeAlias = Any  # pandas is optional, so its types cannot be named here


def library(module: str) -> Any:
    """A library of the `data` extra, imported now; or an error that says how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'This needs {module}, which is not installed. Run pip install ".[data]" '
            "in your checkout of tinygrad_edu.",
            name=error.name,
        ) from error


def as_column(targets: ArrayLike) -> Array:
    """Targets in the shape of a one-output network's predictions: float32 `(n, 1)`."""
    return np.array(targets, dtype=np.float32).reshape(-1, 1)
