"""The built-in ops, by family. An `Op` assigned to a public name in one of these tables is in `ALL`."""

from ..core import Op
from . import activations, elementwise, indexing, linalg, reductions, shapes, special

ALL: dict[str, Op] = {
    op.name: op
    for family in (elementwise, special, activations, reductions, shapes, indexing, linalg)
    for name, op in vars(family).items()
    if isinstance(op, Op) and not name.startswith("_")
}
