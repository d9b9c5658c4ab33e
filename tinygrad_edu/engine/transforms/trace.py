"""One run of a function on fresh variables, kept so that gradients can be pulled back through it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..backward import walk
from ..core import Array, ancestors, births
from ..modes import setting, thread
from ..ops import elementwise
from ..promises.buffers import as_numbers, read
from ..promises.dtypes import BARE
from ..tree import leaves, tree_map, with_leaves
from ..trimming import Twin, lean
from ..value import Value, as_value
from .mapping import vmap

FEW = 12  # rows of a Jacobian; so few are found sooner one by one
MOST_NUMBERS = 2**22  # in any one array, which bounds how many rows are found at once


class Trace:
    """Runs `function(arguments)`, where `arguments` is any nesting of numbers, arrays and Values.

    Every leaf becomes a variable of its own, even if it is a Value already. So one Value passed twice counts
    as two arguments, and a derivative taken inside another cannot mistake the outer variable for its own.
    """

    def __init__(self, function: Callable[[Any], Any], arguments: Any, has_aux: bool = False) -> None:
        start = next(births)
        with setting(grad_enabled=True, deriving=False, transforms=thread.state.transforms + 1), lean():
            self.arguments = tree_map(_variable, arguments)
            self.variables: list[Value] = leaves(self.arguments)
            returned = function(tree_map(lambda x: x, self.arguments))  # it may change the containers it gets
        if has_aux and not (isinstance(returned, tuple | list) and len(returned) == 2):
            raise TypeError("With has_aux=True the function must return a pair: (output, anything else).")
        self.output = tree_map(_output, returned[0] if has_aux else returned)
        self.aux = returned[1] if has_aux else None
        self.outputs: list[Value] = leaves(self.output)
        roots = [x for x in self.outputs + leaves(self.aux) if isinstance(x, Value) and x.requires_grad]
        self.nodes = _close(ancestors(*roots, since=start), self.variables)

    @property
    def linked(self) -> bool:
        """Whether an output depends on a differentiated Value from outside."""
        return any(out.requires_grad for out in self.outputs)

    def pull(self, cotangents: Sequence[Array | None], picked: bool = False) -> list[Array]:
        """Σ cotangent · ∂output/∂variable for each variable. A cotangent of `None` counts as zero."""
        given = [(out, seed) for out, seed in zip(self.outputs, cotangents) if seed is not None]
        # The derivatives get Values, and record a graph, only if a later derivative could need one.
        on_values = thread.state.grad_enabled and any(_differentiated(x) for pair in given for x in pair)
        seeds: dict[Value, Array] = {}
        for out, seed in given:
            if on_values and not picked:
                seed = as_value(seed, BARE)
            elif isinstance(seed, Value):
                seed = read(seed)
            seeds[out] = seeds[out] + seed if out in seeds else seed
        found = walk(self.nodes, seeds, on_values=on_values, picked=picked)
        return [found[x] if x in found else np.zeros(x.shape, x.dtype)[()] for x in self.variables]

    def transposed(self) -> "Trace":
        """The trace of `pull`, u ↦ Jᵀu. Pulling v back through that gives Jv: forward mode."""
        dummies = [np.zeros(out.shape, out.dtype) for out in self.outputs]
        return Trace(self.pull, dummies)

    def jacobians(self) -> list[list[Array]]:
        """∂output/∂variable for each output and each variable. Each element of an output gives one row."""
        return [self._jacobians_of(index) for index in range(len(self.outputs))]

    def _jacobians_of(self, index: int) -> list[Array]:
        out = self.outputs[index]
        if not out.size:
            return [np.zeros(out.shape + x.shape, x.dtype) for x in self.variables]

        def row(seed: Array) -> list[Array]:
            return self.pull([None] * index + [seed], picked=out.size > 1)

        def rows(start: int, stop: int) -> list[Array]:
            seeds = np.eye(stop - start, out.size, start, out.dtype).reshape(-1, *out.shape)
            return vmap(row)(seeds) if len(seeds) > FEW else [*map(np.stack, zip(*map(row, seeds)))]

        if not out.shape:
            return row(out.dtype.type(1))
        at_once = max(1, MOST_NUMBERS // max(value.size for value in (out, *self.nodes)))
        blocks = [rows(start, min(start + at_once, out.size)) for start in range(0, out.size, at_once)]
        whole = blocks[0] if len(blocks) == 1 else map(np.concatenate, zip(*blocks))
        return [matrix.reshape(out.shape + x.shape) for x, matrix in zip(self.variables, whole)]

    def results(self, nesting: Any, found: list[Array]) -> Any:
        """`found` as the caller gets it, arranged as `nesting` is."""
        if self.linked and not thread.state.grad_enabled:  # `no_grad` drops the graph but changes no type
            return with_leaves(nesting, [as_value(x).detach() for x in found])
        return with_leaves(nesting, map(released, found))


def released(x: Any) -> Any:
    """A Value if a gradient can still flow through it, else a plain array that the caller may write."""
    if isinstance(x, Value):
        if x.requires_grad:
            return x if thread.state.grad_enabled else x.detach()
        x = read(x)
    return x.copy()[()] if isinstance(x, np.ndarray) else x


def _differentiated(x: Array) -> bool:
    return isinstance(x, Value) and x.requires_grad


def _variable(x: Any) -> Value:
    if _differentiated(x):
        return elementwise.positive(x)  # type: ignore[no-any-return]
    try:
        return Value(x)
    except TypeError:
        raise TypeError(
            f"Cannot differentiate with respect to a {type(x).__name__}. Pass real numbers, arrays or "
            "Values, alone or in lists, tuples and dicts, or choose another argument with argnums."
        ) from None


def _output(x: Any) -> Value:
    if x is None:
        raise TypeError("The function to differentiate returned None. Is its `return` missing?")
    out = x if isinstance(x, Value) else as_value(as_numbers(x))
    return out if out.dtype.kind == "f" else as_value(out, dtype=np.float64)


def _close(nodes: list[Value], variables: list[Value]) -> list[Value]:
    """Those of `nodes` that depend on the variables.

    From here on the variables are differentiated by this trace alone. To everybody else, what depends on
    nothing but them is a constant, so `requires_grad` is left meaning "depends on a Value from outside".
    """
    dependent, within = set(variables), set(nodes)
    for node in reversed(nodes):
        if node in dependent or not dependent.isdisjoint(node.inputs):
            dependent.add(node)
            node.requires_grad = any(x.requires_grad for x in node.inputs)
            if (
                isinstance(node, Twin)
                and (original := node.original()) is not None
                and original not in within
            ):
                original.requires_grad = node.requires_grad
    return [node for node in nodes if node in dependent]
