"""Finding the op at fault, once a gradient is known to be wrong."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..engine import Listener, NDArray, Op, Value, ancestors, node_of, setting
from ..engine.backward import saved_values
from ..engine.folded import unfolded
from ..engine.ops.elementwise import earlier
from .comparison import Comparison
from .sandbox import sandboxed
from .subjects import Derivative, Differentiated, Function, joined, parted


def culprit(subject: Differentiated, x: Any, order: int) -> tuple[Op | None, int]:
    """The first op that fails the check on its own, with the inputs that it had; and at which order."""
    start = subject.sandbox.start
    graph = unfolded(ancestors(*subject.run(x)[1], since=start), saved_values)
    with warnings.catch_warnings(action="ignore"), graph as values:  # each op has had its say already
        nodes = [node for node in values if node.op and node.birth > start]
        for level in range(1, order + 1):
            for node in nodes:
                if _fails_alone(node, level):
                    return node.op, level
    return None, 0


def _fails_alone(node: Value, order: int) -> bool:
    assert node.op
    fn: Callable[..., Any] = partial(node.op, **node_of(node).options)
    inputs = tuple(Value(a) if x.requires_grad else a for x, a in zip(node.inputs, node_of(node).saved[1:]))
    if node.op is earlier:  # it stands for its first input, though it shows the numbers of its second
        fn, inputs = lambda x: earlier(x, x.detach()), (Value(inputs[1]),)
    with sandboxed(0) as sandbox:
        subject: Differentiated = Function(fn, inputs, sandbox)
        rng = np.random.default_rng(0)
        try:
            for _ in range(order - 1):
                subject = Derivative(subject, rng.uniform(0.5, 2, sum(out.size for out in subject.results)))
            return any(Comparison(subject, joined(subject.variables), rng).mismatches())
        except Exception:
            return True


class _Overflows(Listener):
    """Notes the first op that is handed a finite gradient and passes on one that is not."""

    first: Op | None = None

    def flow(self, node: Value, index: int, grad: NDArray, contribution: NDArray) -> None:
        if not self.first and np.isfinite(grad).all() and not np.isfinite(contribution).all():
            self.first = node.op


def first_to_overflow(subject: Differentiated, x: NDArray, upstream: NDArray) -> Op | None:
    """The op in whose derivative the gradient stops being finite."""
    (variables, outputs), overflows = subject.run(x), _Overflows()
    with setting(listeners=(overflows,)):
        subject.pull(variables, outputs, parted(upstream, outputs))
    return overflows.first
