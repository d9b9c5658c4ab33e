"""Data to learn from: ready-made sets, your own table, your own images.

Every loader returns `(x, y)`, one row an example. A set with a published test part gives it for
`train=False`; `split` divides the others.

- `x` is a float32 array, or a DataFrame (for `TableEncoder`) where the set is a table.
  Pictures are `(n, channels, height, width)`, from 0 to 1.
- `y` is float32 `(n, 1)` for two classes or a quantity, and int64 `(n,)` for more classes.
"""

from .files import DataUnavailable
from .generated import coronavirus, employees, flower
from .images import image_folder, load_image
from .loaders import POKEMON_TYPES, breast_cancer, cats, cats_dogs, digits, mnist, pokemon, rent, turnover
from .splitting import batches, split
from .table import TableEncoder, read_target

__all__ = [
    "POKEMON_TYPES",
    "DataUnavailable",
    "TableEncoder",
    "batches",
    "breast_cancer",
    "cats",
    "cats_dogs",
    "coronavirus",
    "digits",
    "employees",
    "flower",
    "image_folder",
    "load_image",
    "mnist",
    "pokemon",
    "read_target",
    "rent",
    "split",
    "turnover",
]
