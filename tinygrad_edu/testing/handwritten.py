"""A forward and a backward pass in plain NumPy, as a subject to check."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from ..engine import NDArray, Value
from ..engine.closures import takes
from .conventions import call_backward, gradients_of, is_plainly_cached, outputs_of, shape_hint, without_cache
from .differences import rounding
from .errors import GradientError, no_exit
from .precision import COARSER, FLOOR
from .sandbox import Sandbox
from .subjects import Subject, constant, differentiated, joined


class Handwritten(Subject):
    """`forward` and `backward`, in either convention. If they are `single`, they compute in float32."""

    def __init__(
        self,
        forward: Callable[..., Any],
        backward: Callable[..., Any],
        inputs: tuple[Any, ...],
        sandbox: Sandbox,
        single: bool = False,
    ) -> None:
        self.forward, self.backward, self.inputs, self.sandbox = forward, backward, inputs, sandbox
        self.single, self.sharpness = single, 1e-3 if single else self.sharpness
        self.places = [i for i, x in enumerate(inputs) if differentiated(x)]
        self.names = list(self.places)
        self.variables = [inputs[i].numpy().astype(np.float64) for i in self.places]
        x = joined(self.variables)
        returned = self._call(arguments := self._arguments(x))
        self.cached = self._ends_in_a_cache(returned, arguments)
        result = self._split(returned)[0]
        self.in_a_tuple, self.results = isinstance(result, tuple), outputs_of(result)

    def outputs(self, x: NDArray) -> NDArray:
        return joined(outputs_of(self._split(self._call(self._arguments(x)))[0]))

    @no_exit()
    def gradient(self, x: NDArray, upstream: NDArray) -> tuple[NDArray, float]:
        # First, since a layer may keep from it what its backward pass needs.
        result, cache = self._split(self._call(self._arguments(x)))
        out = joined(outputs_of(result))
        returned = call_backward(self.backward, self.nested(upstream), self._arguments(x), cache)
        gradient = joined(self._fitting(returned))
        noise = 2 * (rounding(gradient, x) + rounding(upstream, out))
        return gradient, COARSER * noise + FLOOR if self.single else noise

    def _arguments(self, x: NDArray) -> list[Any]:
        """Fresh copies, so that code that writes to its arguments does no harm."""
        arrays = dict(zip(self.places, self.split(x)))
        constants = (constant(a.numpy() if isinstance(a, Value) else a) for a in self.inputs)
        return [arrays.get(i, other) for i, other in enumerate(constants)]

    @no_exit()
    def _call(self, arguments: list[Any]) -> Any:
        self.sandbox.reset()
        return self.forward(*arguments)

    def _split(self, returned: Any) -> tuple[Any, list[Any]]:
        return without_cache(returned, len(returned) - 1) if self.cached else (returned, [])

    def _ends_in_a_cache(self, returned: Any, arguments: list[Any]) -> bool:
        """Whether the last thing that forward returns is a cache, and not one more output."""
        if not isinstance(returned, tuple) or len(returned) < 2:
            return False
        with_cache, with_inputs = takes(self.backward, 2), takes(self.backward, 1 + len(arguments))
        if is_plainly_cached(returned, arguments):
            return True
        if with_cache != with_inputs:
            return with_cache
        # backward(grad, x) and backward(grad, cache) are called alike. Their names may tell, or else a trial.
        with suppress(ValueError, IndexError):
            name = list(inspect.signature(self.backward).parameters)[1]
            if "cache" in name or name in inspect.signature(self.forward).parameters:
                return "cache" in name
        with suppress(Exception), no_exit():
            upstream = tuple(np.ones(np.shape(out)) for out in returned)
            self._fitting(self.backward(upstream, *self._arguments(joined(self.variables))))
            return False
        return with_cache

    def _fitting(self, returned: Any) -> list[NDArray]:
        """One gradient for each variable, in exactly its shape."""
        shapes = {place: x.shape for place, x in zip(self.places, self.variables)}
        parts = gradients_of(returned, shapes, len(self.inputs))
        for (place, shape), part in zip(shapes.items(), parts):
            if part.shape != shape:
                raise GradientError(
                    f"Argument {place} has shape {shape}, but its gradient has shape {part.shape}.",
                    argument=place,
                    hint=shape_hint(part.shape, shape),
                )
        return parts
