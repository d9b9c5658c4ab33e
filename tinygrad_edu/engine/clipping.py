"""Keeping one bad batch from throwing the weights far off."""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from .core import Array
from .ops.elementwise import require
from .parameters import distinct_leaves, listed
from .promises.buffers import assign_grad, read_grad
from .value import Value, as_value


@np.errstate(over="ignore", invalid="ignore")
def clip_grad_norm_(
    parameters: Value | Iterable[Value],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
) -> Value:
    """Scale the gradients, taken as one vector, so that its norm is at most `max_norm`.

    Call it between `backward()` and `step()`. Returns the norm that they had, as a constant.
    """
    max_norm, norm_type = float(max_norm), float(norm_type)
    if not (max_norm >= 0 and norm_type > 0):
        raise ValueError(
            f"max_norm must be at least 0 and norm_type above 0, not {max_norm} and {norm_type}."
        )
    grads = {p: grad for p in distinct_leaves(listed(parameters)) if (grad := read_grad(p)) is not None}
    norm = _norm([grad for grad in grads.values() if grad.size], norm_type)
    if error_if_nonfinite:
        norm = require(norm, np.isfinite(norm), error=_not_finite)
    scale = np.minimum(max_norm / (norm + 1e-6), 1.0)
    for p, grad in grads.items():
        assign_grad(p, grad * scale.astype(grad.dtype))
    return as_value(norm)


def _norm(grads: list[Array], order: float) -> Array:
    """In float64, where the squares of exploding float32 gradients do not overflow."""
    wide = (grad.astype(np.float64) for grad in grads)
    if order == math.inf:
        return reduce(np.maximum, (abs(grad).max() for grad in wide), np.float64(0))
    powers = (grad * grad if order == 2 else abs(grad) ** order for grad in wide)
    return sum((power.sum() for power in powers), np.float64(0)) ** (1 / order)


def _not_finite() -> Exception:
    return RuntimeError("The gradients' norm is NaN or infinite. Find the cause with tg.detect_anomaly().")
