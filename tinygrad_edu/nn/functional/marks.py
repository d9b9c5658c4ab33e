"""Marks that say "this is a convolution of x with W", so that drawings can write it as a textbook does.

A function of many ops hands its result through a mark, with its operands beside it. The mark computes
nothing, and the gradient takes its usual way through the ops.
"""

from typing import Any

from ...engine import Op, Value
from ...engine.transforms import batching


def _mark(name: str) -> Op:
    op = Op(name, lambda x, *_, **__: x, lambda grad, *_, **__: grad, None, kind="moves", composite=True)
    batching.RULES[op] = lambda call, inputs, flags: inputs[
        0
    ]  # a batch of them is no longer the same function
    return op


CONVOLUTION, TRANSPOSED_CONVOLUTION = _mark("convolution"), _mark("transposed_convolution")
CROSS_ENTROPY, MAX_POOL, AVG_POOL = _mark("cross_entropy"), _mark("max_pool"), _mark("avg_pool")
MARKS = {CONVOLUTION, TRANSPOSED_CONVOLUTION, CROSS_ENTROPY, MAX_POOL, AVG_POOL}


def marked(mark: Op, result: Value, *operands: Any, **settings: Any) -> Value:
    """`result`, marked. `operands` must include every differentiated Value that it was computed from."""
    if not result.requires_grad or len(set(map(id, operands))) < len(operands):
        return result  # nothing will be drawn, or the operands' parts could not be told apart
    return mark(result, *operands, **settings)  # type: ignore[no-any-return]
