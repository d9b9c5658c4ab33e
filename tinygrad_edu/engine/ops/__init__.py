"""The built-in ops, by family. An `Op` assigned to a public name in one of these tables is in `ALL`."""

from ..core import Op
from . import (
    activations,
    decompositions,
    elementwise,
    gamma,
    gaussian,
    indexing,
    linalg,
    reductions,
    shapes,
    special,
)

ALL: dict[str, Op] = {
    op.name: op
    for family in (
        elementwise,
        special,
        gaussian,
        gamma,
        activations,
        reductions,
        shapes,
        indexing,
        linalg,
        decompositions,
    )
    for name, op in vars(family).items()
    if isinstance(op, Op) and not name.startswith("_")
}
