"""What a run has come to, in a form that can be compared with another run's."""

from collections.abc import Container, Iterable
from typing import Any

import numpy as np

from ...engine import Array, Value
from ...engine.tree import leaves
from .objects import is_array, is_nest, is_record
from .purity import PLAIN
from .stand_in import StandIn


class Outcome:
    """The leaves of `result`, and what became of the Values from outside that were `changed`.

    For a parameter that is its gradient. An optimizer such as Adam makes a full step of mere rounding.
    """

    def __init__(self, result: Any, changed: Iterable[Value], outside: Container[int]) -> None:
        seen: set[int] = set()

        def is_entered(x: Any) -> bool:
            is_new = id(x) not in seen and id(x) not in outside and (is_nest(x) or is_record(x))
            seen.add(id(x))
            return is_new

        self.parts = [_described(x) for x in leaves(result, is_entered)]
        self.gradients = {value.birth: value.frozen_grad() for value in changed}

    def agrees(self, other: "Outcome", inputs: list[Array]) -> bool:
        """Whether the two are the same, to the rounding that sums over `inputs` may have."""
        if [kind for kind, _ in self.parts] != [kind for kind, _ in other.parts]:
            return False
        both = self.gradients.keys() & other.gradients.keys()
        pairs = [(a, b) for (_, a), (_, b) in zip(self.parts, other.parts)]
        pairs += [(self.gradients[birth], other.gradients[birth]) for birth in both]
        return all(a is b or _close(a, b, inputs) for a, b in pairs)


def _described(x: Any) -> tuple[Any, Array | None]:
    """All about `x` that must be equal, and its numbers."""
    if type(x) is StandIn or is_array(x):
        return (x.shape, x.dtype), x.buffer if type(x) is StandIn else x
    if isinstance(x, Value):
        return (x.shape, x.dtype, x.requires_grad), x.frozen()
    return repr(x) if isinstance(x, PLAIN) else type(x), None


@np.errstate(all="ignore")
def _close(a: Array, b: Array, inputs: list[Array]) -> bool:
    if a is None or b is None or np.array_equal(a, b, equal_nan=True):
        return a is not None and b is not None
    floats = [x for x in (a, *inputs) if x.dtype.kind == "f"]
    drift = max((x.size * float(np.finfo(x.dtype).eps) * _largest(x) for x in floats), default=0)
    slack = 1e-3 * max(1, _largest(a)) if a.dtype.kind == "f" else 0
    return bool(np.allclose(a, b, rtol=0, atol=slack + 10 * drift, equal_nan=True))


def _largest(x: Array) -> float:
    return float(np.max(np.abs(x), initial=0, where=np.isfinite(x)))
