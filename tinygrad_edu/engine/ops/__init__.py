"""The built-in ops, by family. An `Op` assigned to a public name in one of these tables is in `ALL`."""

from importlib import import_module

from ..core import Op

FAMILIES = (
    "elementwise", "special", "gaussian", "gamma", "activations", "reductions", "shapes", "indexing",
    "linalg", "decompositions",
)  # fmt: skip
ALL: dict[str, Op] = {
    op.name: op
    for family in FAMILIES
    for name, op in vars(import_module(f"{__name__}.{family}")).items()
    if isinstance(op, Op) and not name.startswith("_")
}
