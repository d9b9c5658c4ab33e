"""A network with one scalar Value per weight, for drawing and for following by hand.

The signatures are micrograd's, and so is the use of Python's `random`: `random.seed` sets the weights.
"""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import Value, stack
from ..engine.ops.elementwise import add_all
from .inputs import as_floats, whole
from .module import Module

__all__ = ["MLP", "Layer", "Module", "Neuron"]


def _features(x: Any) -> list[Value]:
    """One Value per feature: a scalar for a single row, or a column for a batch (N, nin)."""
    if isinstance(x, list | tuple) and all(isinstance(xi, Value) and not xi.buffer.ndim for xi in x):
        return list(x)
    if isinstance(x, list | tuple | np.ndarray) and len(x) and np.ndim(x[0]) == 0:
        return [xi if isinstance(xi, Value) else as_floats(xi, np.float64) for xi in x]
    x = as_floats(x, np.float64)
    return [x[..., i] for i in range(x.shape[-1])] if x.ndim else [x]


class _Features(list[Value]):
    """A row that a layer has already split, so that its neurons need not."""


class Neuron(Module):
    """relu(b + Σ wᵢ xᵢ), or the bare sum if not `nonlin`. Weights start uniform on [−1, 1], the bias at 0."""

    def __init__(self, nin: int, nonlin: bool = True) -> None:
        self.w = [Value(random.uniform(-1, 1)) for _ in range(whole("nin", nin))]
        self.b = Value(0.0)
        self.nonlin = nonlin

    def forward(self, x: Any) -> Any:
        if type(x) is not _Features:
            x = _features(x)
        if len(x) != len(self.w):
            raise ValueError(f"This neuron takes {len(self.w)} inputs, but got {len(x)}.")
        total = add_all(self.b, *[wi * xi for wi, xi in zip(self.w, x)])
        return total.relu() if self.nonlin else total

    def extra_repr(self) -> str:
        return f"{len(self.w)}, {'ReLU' if self.nonlin else 'linear'}"


class Layer(Module):
    """`nout` neurons on the same inputs.

    A row gives a list of Values, or one Value if `nout` is 1. A batch (N, nin) gives a Value (N, nout).
    """

    def __init__(self, nin: int, nout: int, **options: Any) -> None:
        self.neurons = [Neuron(nin, **options) for _ in range(whole("nout", nout))]

    def forward(self, x: Any) -> Any:
        x = _Features(_features(x))
        outputs = [neuron(x) for neuron in self.neurons]
        if outputs[0].ndim:
            return stack(outputs, axis=-1)
        return outputs[0] if len(outputs) == 1 else outputs


class MLP(Module):
    """Layers of the widths `nouts`: ReLU neurons, and linear ones in the last."""

    def __init__(self, nin: int, nouts: Sequence[int]) -> None:
        widths = [nin, *nouts]
        self.layers = [Layer(widths[i], widths[i + 1], nonlin=i < len(nouts) - 1) for i in range(len(nouts))]

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x
