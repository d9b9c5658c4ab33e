"""The compiler behind `jit`. It knows the engine's primitives, and nothing of layers or optimizers.

jit.py            the function that users get; dispatch.py chooses its replay (replay.py), or records one
capture/          run the plain function, then again with stand-ins; note its ops, and guards for all else
loops/            a scan as one node, with a derivative that is another
ir/               the nodes, their shape rules, and rewrites to fewer, plainer ones
native/fuse.py    groups of nodes that share one loop
native/plan/      a kernel (kernels/) for each group, and a place in memory for each result
native/emit.py    LLVM text (llvm/)
native/run/       point the code at the data, and run it
"""

from .capture.obstacles import JitError
from .jit import JitFunction, jit, unasked_jit
from .sweep import Sweep

__all__ = ["JitError", "JitFunction", "Sweep", "jit", "unasked_jit"]
