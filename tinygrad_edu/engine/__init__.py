"""The autograd engine. `core.py` is the whole idea: read it first, and alone.

The names here are the door through which the rest of the package reads and changes a graph.
"""

from .backward import walk
from .core import Array, NDArray, Node, Op, Options, Rule, ancestors, births, chain_rule
from .listeners import Listener, listening, peek, recall
from .modes import no_grad, setting, thread
from .numpy_api.scipy_functions import solve_triangular
from .numpy_api.shapes import concatenate, stack
from .numpy_api.ufuncs import where
from .promises.buffers import as_numbers, assign, assign_grad, read, read_grad
from .random import seed
from .snapshot import Snapshot, trial_run
from .trimming import lean
from .value import Value, apply, as_value, node_of

__all__ = [
    "Array", "Listener", "NDArray",
    "Node", "Op", "Options", "Rule", "Snapshot", "Value", "ancestors", "apply",
    "as_numbers", "as_value", "assign", "assign_grad", "births", "chain_rule", "concatenate", "lean",
    "listening", "no_grad", "node_of", "peek", "read", "read_grad", "recall", "seed", "setting",
    "solve_triangular", "stack", "thread", "trial_run", "walk", "where",
]  # fmt: skip
