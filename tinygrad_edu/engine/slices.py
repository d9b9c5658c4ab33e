"""The gradients of many slices of one Value add into one buffer.

The derivative of `z[:, t]` is an array like z that is zero everywhere else. Making one for each t would take
a time that grows with the square of their number.
"""

from collections import Counter
from typing import Any

import numpy as np

from .core import Array, Parts, Step
from .ops.indexing import index, scatter_all
from .promises.discards import Discards

MANY = 8  # slices of one Value


def _is_slice(node: Any) -> bool:
    """Not an index by arrays, nor by True or False, which NumPy takes as a mask."""
    return node.op is index and len(node.inputs) == 1 and bool not in map(type, node.options["key"])


def gathering_slices(step: Step, values: list[Any], discards: Discards) -> Step:
    """`step`, except that many slices of one Value hold their parts back, and the last sends their sum."""
    sliced = {value: value.node.inputs[0] for value in values if _is_slice(value.node)}
    if len(sliced) < MANY:
        return step
    counts = Counter(sliced.values())
    last = {x: value for value, x in sliced.items() if counts[x] >= MANY}
    held: dict[Any, list[tuple[Any, Array, Array | None]]] = {x: [] for x in last}

    def gathering(value: Any, grad: Array, wanted: set[Any]) -> Parts:
        x: Any = sliced.get(value)
        if x not in held or x not in wanted:
            return step(value, grad, wanted)
        held[x].append((value, grad, discards.uses.pop(value, None)))
        if value is not last[x]:
            if last[x] not in discards.gradients:  # it must get its turn, even if nothing uses it
                discards.gradients[last[x]] = discards.uses[last[x]] = np.zeros(last[x].shape, x.dtype)
            return [None]
        slices, grads, uses = zip(*held.pop(x))
        where = {"keys": tuple(piece.node.options["key"] for piece in slices), "shape": x.shape}
        masks = [np.ones(piece.shape, x.dtype) if used is None else used for piece, used in zip(slices, uses)]
        discards.note(x, lambda: scatter_all(*masks, **where))
        return [scatter_all(*grads, **where)]

    return gathering if held else step
