"""Stepping a model's small parameters as one vector.

On a small array a NumPy call is nearly all overhead, and Adam makes a dozen calls for each parameter. A rule
that treats each element alone gives the very same numbers if it is run once, on all of them joined.
"""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np

from ..engine import Array, Value, assign
from ..engine.promises.buffers import Live

State = dict[str, Array]
Rule = TypeVar("Rule", bound=Callable[..., Any])

SMALL = 4096  # elements; joining a larger parameter costs more than it saves
ELEMENTWISE: set[Any] = set()


def elementwise(update: Rule) -> Rule:
    """Marks an `update` method that treats each element alone. One that overrides it is not marked."""
    ELEMENTWISE.add(update)
    return update


def working_dtype(p: Value) -> np.dtype[Any]:
    """That of `p`'s update and buffers. In float16, `eps` and the square of a small gradient would be 0."""
    return p.dtype if p.dtype.itemsize > 2 else np.dtype(np.float32)


class Bundle:
    """Those of the parameters in `kept` that are small and share a dtype and a count of steps.

    Their buffers, `names`, are joined once, and the optimizer's Values are left holding views. Whoever else
    changes one of those Values replaces its view, and then the bundle no longer `fits`.
    """

    def __init__(self, kept: dict[Value, dict[str, Value]], names: tuple[str, ...]) -> None:
        self.names, self.dtypes = names, {p: p.dtype for p in kept}
        self.params = _most_alike(kept, names)
        ends = accumulate(p.size for p in self.params)
        self.places = [(p, slice(end - p.size, end), p.shape) for p, end in zip(self.params, ends)]
        self.state: State = {}
        self.views: list[tuple[Value, Array]] = []
        for name in names if self.params else ():
            buffers = [kept[p][name].frozen() for p in self.params]
            if name == "step":  # one count serves them all
                joined = np.array(buffers[0])
                views = [joined] * len(buffers)
            else:
                joined = np.concatenate(buffers, None, dtype=self.params[0].dtype)
                views = [joined[part].reshape(shape) for _, part, shape in self.places]
            self.state[name] = joined
            self.views += [(kept[p][name], view.view(Live)) for p, view in zip(self.params, views)]
        for value, view in self.views:
            value.buffer = view

    def fits(self, grads: dict[Value, Array], names: tuple[str, ...]) -> bool:
        """Whether the same parameters have gradients, and all is as the last step left it."""
        for value, view in self.views:
            if value.buffer is not view:
                return False
        return names == self.names and {p: p.buffer.dtype for p in grads} == self.dtypes

    def step(self, update: Callable[..., Any], grads: dict[Value, Array], *settings: Any) -> None:
        """Update the bundle's parameters, and take their gradients out of `grads`."""
        if not self.params:
            return
        vector = np.concatenate([p.frozen() for p in self.params], None)
        grad = np.concatenate([grads.pop(p) for p in self.params], None)
        vector, state = update(vector, grad, {name: x[()] for name, x in self.state.items()}, *settings)
        for name, new in state.items():
            self.state[name][...] = new
        for p, part, shape in self.places:
            assign(p, vector[part].reshape(shape))


def _most_alike(kept: dict[Value, dict[str, Value]], names: tuple[str, ...]) -> list[Value]:
    alike: dict[Any, list[Value]] = {}
    for p, state in kept.items():
        if p.size <= SMALL and p.dtype == working_dtype(p):
            alike.setdefault((p.dtype, "step" in names and state["step"].item()), []).append(p)
    return max(alike.values(), key=len, default=[])
