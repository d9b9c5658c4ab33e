"""The autograd engine. Read `op.py`, `value.py` and `backward.py`, in that order."""

from .context import no_grad
from .numpy_api.shapes import concatenate, stack
from .numpy_api.ufuncs import where
from .op import Op
from .random import seed
from .value import Value

__all__ = ["Op", "Value", "concatenate", "no_grad", "seed", "stack", "where"]
