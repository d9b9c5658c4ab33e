"""NumPy's functions for Values, each composed from the ops. Importing a family registers it."""

from . import constants, curves, indexing, linalg, products, reductions, shapes, statistics, ufuncs
from .registry import IMPLEMENTED, UnsupportedError, answer, name_of

__all__ = [
    "IMPLEMENTED",
    "UnsupportedError",
    "answer",
    "constants",
    "curves",
    "indexing",
    "linalg",
    "name_of",
    "products",
    "reductions",
    "shapes",
    "statistics",
    "ufuncs",
]  # fmt: skip
