"""All parameters as one vector, the form that SciPy's optimizers work on."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..engine import Value, as_numbers, concatenate
from ..engine.tree import parted


class _Vector(Value):
    """A Value that may become an array. SciPy can start from it, and a penalty on it keeps its gradient."""

    __slots__ = ()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.asarray(self.numpy(), dtype)


def parameters_to_vector(parameters: Iterable[Any]) -> Any:
    """The parameters, flattened and joined. Given their `.grad` arrays, the gradient in the same order."""
    vector = concatenate([np.ravel(p) for p in parameters])
    if isinstance(vector, Value):
        vector.__class__ = _Vector
    return vector


def vector_to_parameters(vector: Any, parameters: Iterable[Value]) -> None:
    """Copy `vector` back into the parameters, each in its own shape and dtype."""
    numbers = as_numbers(vector.numpy() if isinstance(vector, Value) else vector)
    parameters = list(parameters)
    size = sum(p.size for p in parameters)
    if numbers.shape != (size,):
        raise ValueError(f"These parameters make a vector of shape ({size},), not {numbers.shape}.")
    for p, part in zip(parameters, parted(numbers, parameters)):
        p.data = part
