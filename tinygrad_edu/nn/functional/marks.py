"""Marks that say "this is a convolution of x with W", so that drawings can write it as a textbook does.

A function of many ops hands its result through a mark, with its operands beside it. The mark computes
nothing, and the gradient takes its usual way through the ops.
"""

from typing import Any

from ...engine import Op, Value, as_value, thread


def _mark(name: str) -> Op:
    return Op(name, lambda result, *_, **__: result, lambda grad, *_, **__: grad, None, kind="moves")


CONVOLUTION, TRANSPOSED_CONVOLUTION = _mark("convolution"), _mark("transposed_convolution")
CROSS_ENTROPY, MAX_POOL, AVG_POOL = _mark("cross_entropy"), _mark("max_pool"), _mark("avg_pool")
MARKS = {CONVOLUTION, TRANSPOSED_CONVOLUTION, CROSS_ENTROPY, MAX_POOL, AVG_POOL}


def marked(mark: Op, result: Value, *operands: Any, **settings: Any) -> Value:
    """`result`, marked. `operands` must include every differentiated Value that it was computed from.

    For a tensor, the setting `again` is the function of the operands, for a drawing to try on other numbers.
    """
    state = thread.state
    if not result.requires_grad or state.listeners or state.trim:
        return result  # there is no graph to draw, or a tool such as `jit` is following the real ops
    if len(set(map(id, operands))) < len(operands):
        return result  # the operands' parts of the gradient could not be told apart
    # The core's step alone: the checks round it would cost a small model a seventh of its time.
    same = Value.result_of(mark, (result, *map(as_value, operands)), settings, state.scope)
    same.dtype_rank, same.origin = result.dtype_rank, None
    return same
