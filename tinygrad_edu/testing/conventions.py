"""The ways in which people write a forward and a backward pass in NumPy, and what those must return.

    out = forward(*inputs)            gradients = backward(grad, *inputs)
    out, cache = forward(*inputs)     gradients = backward(grad, cache)

Several outputs come as a tuple, and then `grad` is one too.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine import NDArray, Value
from ..engine.closures import takes
from .errors import GradientError

Shape = tuple[int, ...]


def is_plainly_cached(returned: Any, inputs: Sequence[Any]) -> bool:
    """Whether a forward pass returned a cache last. One more output would be a new array of numbers."""
    if not isinstance(returned, tuple) or len(returned) < 2:
        return False
    last = returned[-1]
    is_old = any(last is x for x in (returned[0], *inputs))
    return is_old or isinstance(last, tuple | list) or as_array(last) is None


def without_cache(returned: Any, outputs: int) -> tuple[Any, list[Any]]:
    """What a forward pass with so many `outputs` returned, as its result and `[cache]` or `[]`."""
    if isinstance(returned, tuple | list) and outputs > 1 and len(returned) == outputs + 1:
        return tuple(returned[:-1]), [returned[-1]]
    is_pair = isinstance(returned, tuple) and len(returned) == 2
    if is_pair and (outputs == 1 or isinstance(returned[0], tuple)):
        return returned[0], [returned[1]]
    return returned, []


def call_backward(backward: Callable[..., Any], grad: Any, inputs: Sequence[Any], cache: list[Any]) -> Any:
    """Call `backward` with the cache if there is one and it takes one, and otherwise with the inputs."""
    if cache and takes(backward, 2):
        return backward(grad, *cache)
    if takes(backward, 1 + len(inputs)):
        return backward(grad, *inputs)
    raise GradientError(
        f"backward must take the upstream gradient, and then forward's {len(inputs)} input(s) or its cache.",
        hint="Write backward(grad, x) or backward(grad, x, w, b); for backward(grad, cache), forward must "
        "return (out, cache).",
    )


def as_array(x: Any) -> NDArray | None:
    """A copy of `x` as an array, if it is made of real numbers."""
    try:
        array = x.numpy() if isinstance(x, Value) else np.array(x)
    except (TypeError, ValueError):  # a ragged list
        return None
    return array if array.dtype.kind in "fiub" else None


def outputs_of(result: Any) -> list[NDArray]:
    """The result of a forward pass, as one array for each output."""
    return [_numbers(out, "forward") for out in (result if isinstance(result, tuple) else (result,))]


def gradients_of(returned: Any, shapes: dict[int, Shape], inputs: int) -> list[NDArray]:
    """The result of a backward pass, as one array for each position in `shapes`. `None` stands for zeros."""
    several = isinstance(returned, tuple | list)
    if isinstance(returned, list) and len(shapes) == 1:  # a loop may have built the one gradient as a list
        several = (whole := as_array(returned)) is None or whole.shape not in shapes.values()
    parts = list(returned) if several else [returned]
    if len(parts) == inputs:
        parts = [parts[place] for place in shapes]
    if returned is None or len(parts) != len(shapes):
        raise GradientError(
            f"backward must return one gradient for each of its {inputs} input(s), "
            f"but it returned {None if returned is None else len(parts)}."
        )
    return [
        np.zeros(shape) if part is None else _numbers(part, "backward")
        for part, shape in zip(parts, shapes.values())
    ]


def _numbers(x: Any, who: str) -> NDArray:
    if (array := as_array(x)) is None:
        hint = "Is a return statement missing?" if x is None else ""
        raise GradientError(f"{who} must return arrays of real numbers, not {x!r:.80}.", hint=hint)
    return array


def shape_hint(actual: Shape, expected: Shape) -> str:
    """What a gradient of the wrong shape suggests."""
    if actual == expected[::-1]:
        return "That is the transposed shape. Look for a missing transpose, or factors in the wrong order."
    if [n for n in actual if n != 1] == [n for n in expected if n != 1] and len(actual) > len(expected):
        return "It has a spare axis of length 1. Look for a keepdims, or an axis that backward must sum over."
    if np.prod(actual) < np.prod(expected) or len(actual) < len(expected):
        return "Where forward sums over an axis or picks from it, backward must restore that axis."
    return "A sum is missing: where forward broadcasts an input, backward must sum over the axes it gained."
