"""Functions of functions."""

from .derivatives import elementwise_grad, grad, hessian, jacobian, jvp, value_and_grad, vjp
from .mapping import vmap
from .recomputing import recompute
from .scanning import scan

__all__ = [
    "elementwise_grad",
    "grad",
    "hessian",
    "jacobian",
    "jvp",
    "recompute",
    "scan",
    "value_and_grad",
    "vjp",
    "vmap",
]
