"""What a run has come to, in a form that can be compared with another run's."""

from collections.abc import Container, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...engine import Array, Value
from ...engine.tree import leaves
from .objects import is_array, is_nest, is_record
from .purity import PLAIN
from .stand_in import StandIn


class Part(NamedTuple):
    kind: Any  # all about it that must be equal
    numbers: Array | None
    id: int


class Outcome:
    """What a run has `made`, by where it went, and the gradients of the older Values that it `changed`.

    Their data is left out: an optimizer such as Adam makes a full step of mere rounding.
    """

    def __init__(self, made: dict[Any, Any], changed: Iterable[Value], outside: Container[int]) -> None:
        seen: set[int] = set()

        def is_entered(x: Any) -> bool:
            is_new = id(x) not in seen and id(x) not in outside and (is_nest(x) or is_record(x))
            seen.add(id(x))
            return is_new

        self.parts = {
            place: [_described(x) for x in leaves(tree, is_entered)] for place, tree in made.items()
        }
        self.gradients = {value.birth: value.frozen_grad() for value in changed}

    def agrees(self, other: "Outcome", inputs: list[Array]) -> bool:
        """Whether the two are the same, to the rounding that sums over `inputs` may have."""
        if any(len(parts) != len(other.parts.get(place, ())) for place, parts in self.parts.items()):
            return False
        pairs = [(a.numbers, b.numbers) for a, b in self._pairs(other)]
        pairs += [(grad, other.gradients.get(birth, grad)) for birth, grad in self.gradients.items()]
        alike = all(a.kind == b.kind for a, b in self._pairs(other))
        return alike and all(a is b or _close(a, b, inputs) for a, b in pairs)

    def copies_in(self, recorded: "Outcome", shared: Iterable[Array]) -> set[int]:
        """The ids of the stand-ins in `recorded` whose real arrays have no memory of the `shared` ones."""
        owners = {id(_owner(x)) for x in shared}
        return {b.id for a, b in self._pairs(recorded) if id(_owner(a.numbers)) not in owners}

    def arrays_in(self, recorded: "Outcome") -> set[int]:
        """The ids of those that stand for arrays. With no axes, a stand-in might as well be a scalar."""
        return {b.id for a, b in self._pairs(recorded) if isinstance(a.numbers, np.ndarray)}

    def _pairs(self, other: "Outcome") -> list[tuple[Part, Part]]:
        return [
            pair for place, parts in self.parts.items() for pair in zip(parts, other.parts.get(place, ()))
        ]


def _owner(x: Array) -> Array:
    return _owner(x.base) if isinstance(x, np.ndarray) and isinstance(x.base, np.ndarray) else x


def _described(x: Any) -> Part:
    if type(x) is StandIn or is_array(x):
        return Part((x.shape, x.dtype), x.buffer if type(x) is StandIn else x, id(x))
    if isinstance(x, Value):
        return Part((x.shape, x.dtype, x.requires_grad), x.frozen(), id(x))
    return Part(repr(x) if isinstance(x, PLAIN) else type(x), None, id(x))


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
