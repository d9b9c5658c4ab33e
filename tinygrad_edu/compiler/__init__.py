"""The compiler behind `jit`. It knows the engine's primitives, and nothing of layers or optimizers.

record/      run the function once; note its ops, and guards for all else that it reads
simplify.py  fewer, plainer nodes
fuse.py      groups of nodes that share one loop
plan/        a kernel (kernels/) for each group, and a place in memory for each result
emit.py      LLVM text (llvm/)
run/         check the guards, point the code at the data, and run it
"""

from .capture.tape import JitError
from .jit import jit
from .sweep import Sweep

__all__ = ["JitError", "Sweep", "jit"]
