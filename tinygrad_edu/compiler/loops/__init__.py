"""`tg.scan` under `jit`: its body is recorded once, and runs as a native loop, forward and backward.

roller.py      decide whether one turn can stand for all, and note its ops
body.py        a loop as those ops
node.py        run a body as one differentiable node; its derivative is another body
pullback.py    the body of that derivative, from the engine's own backward walk
products.py    take matrix products out of a body, where they become one large one
native.py      a body as a node of the IR, and its numbers while the step is still being recorded
"""

from .roller import Roller

__all__ = ["Roller"]
