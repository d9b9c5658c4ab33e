"""NumPy's functions for Values, each composed from the ops. Importing a family registers it."""

from . import (
    constants,
    curves,
    decompositions,
    indexing,
    linalg,
    products,
    reductions,
    shapes,
    statistics,
    ufuncs,
)  # fmt: skip
from .registry import IMPLEMENTED, UnsupportedError, answer, name_of

__all__ = [
    "IMPLEMENTED", "UnsupportedError", "answer", "constants", "curves", "decompositions", "indexing",
    "linalg", "name_of", "products", "reductions", "shapes", "statistics", "ufuncs",
]  # fmt: skip
