"""The things that get checked, each as a function from one vector to another with a backward pass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..engine import Listener, NDArray, Value, ancestors, as_value, node_of, setting, tree, walk
from ..engine.tree import leaves, with_leaves
from ..nn.functional.layers import skip_padding
from .differences import TOLERANCE, rounding
from .errors import no_exit
from .sandbox import Sandbox

Name = int | str  # an argument's position or a parameter's name


def joined(arrays: Sequence[NDArray]) -> NDArray:
    """All elements in one float64 vector."""
    return np.concatenate([np.empty(0), *arrays], axis=None)


def parted(vector: NDArray, like: Sequence[Any]) -> list[NDArray]:
    """The reverse of `joined`: copies, in the shapes of `like`."""
    return [x.copy() for x in tree.parted(vector, like)]


class _Noise(Listener):
    """What an input receives says how much its rounding matters, however the terms cancel later on."""

    total = 0.0

    def flow(self, node: Value, index: int, grad: NDArray, contribution: NDArray) -> None:
        self.total += rounding(contribution, node_of(node).saved[index + 1])


class Subject:
    """A function of the arrays `variables`, which `names` describe."""

    variables: list[NDArray]
    names: list[Name]
    results: list[Any]  # the outputs at the starting point
    in_a_tuple = False  # whether even a lone output comes in one
    held: NDArray = np.empty(0, int)  # the elements that get no gradient by design
    sharpness = TOLERANCE  # how closely a slope must be measured, to show that there is one

    def split(self, x: NDArray) -> list[NDArray]:
        """A vector as one array for each variable."""
        return parted(x, self.variables)

    def outputs(self, x: NDArray) -> NDArray:
        """f(x)."""
        raise NotImplementedError

    def gradient(self, x: NDArray, upstream: NDArray) -> tuple[NDArray, float]:
        """The claimed gradient of upstream · f(x), and how much rounding can change that number."""
        raise NotImplementedError

    def nested(self, upstream: NDArray) -> Any:
        """An upstream vector in the shapes of the outputs."""
        parts = parted(upstream, self.results)
        return tuple(parts) if self.in_a_tuple or len(parts) != 1 else parts[0]


class Differentiated(Subject):
    """A function that the engine differentiates. `run` gives the variables as Values, and the outputs."""

    sandbox: Sandbox

    def run(self, x: NDArray) -> tuple[list[Value], list[Value]]:
        raise NotImplementedError

    def outputs(self, x: NDArray) -> NDArray:
        return joined([out.buffer for out in self.run(x)[1]])

    @no_exit()
    def pull(
        self, variables: list[Value], outputs: list[Value], upstreams: list[Any], on_values: bool = False
    ) -> dict[Value, NDArray]:
        """Every node's gradient, youngest first. No `.grad` is touched."""
        seeds: dict[Value, NDArray] = {}
        for out, upstream in zip(outputs, upstreams):
            if out.requires_grad:
                upstream = upstream.astype(out.dtype)
                seeds[out] = seeds[out] + upstream if out in seeds else upstream
        start = self.sandbox.start
        inside = [node for node in ancestors(*seeds, since=start) if node.birth > start]
        nodes = list(dict.fromkeys(inside + variables))
        gradients = walk(nodes, seeds, on_values=on_values)
        return {node: gradients[node] for node in nodes if node in gradients}

    def gradient(self, x: NDArray, upstream: NDArray) -> tuple[NDArray, float]:
        variables, outputs = self.run(x)
        with setting(listeners=(flows := _Noise(),)):
            gradients = self.pull(variables, outputs, [u[()] for u in parted(upstream, outputs)])
        noise = flows.total + rounding(upstream, joined([out.buffer for out in outputs]))
        return joined([gradients.get(v, np.zeros(v.shape)) for v in variables]), noise


class Function(Differentiated):
    """`fn(*inputs)`, as a function of its differentiated arguments and of the parameters that it uses."""

    def __init__(self, fn: Callable[..., Any], inputs: tuple[Any, ...], sandbox: Sandbox) -> None:
        self.fn, self.inputs, self.sandbox = fn, inputs, sandbox
        self.parameters: list[Value] = []
        self.names = [i for i, argument in enumerate(inputs) for x in leaves(argument) if differentiated(x)]
        self.variables = [x.numpy().astype(np.float64) for x in leaves(inputs) if differentiated(x)]

        found = self._call(joined(self.variables))[1]
        # Beside differentiated outputs, a constant one is a by-product: a prediction, a detached statistic.
        self.chosen = [i for i, out in enumerate(found) if out.requires_grad] or list(range(len(found)))
        self.results = [found[i] for i in self.chosen]

        # A model under check answers for all its parameters; one merely in reach, for those in use.
        checked = [m for m in sandbox.modules if any(m is x for x in (getattr(fn, "__self__", fn), *inputs))]
        nodes = ancestors(*self.results, since=sandbox.start)
        used = [*self.results, *(x for node in nodes if node.birth > sandbox.start for x in node.inputs)]
        candidates = [p for model in checked for p in model.parameters()] + used
        outside = [p for p in candidates if p.requires_grad and p.op is None and p.birth < sandbox.start]
        self.parameters = list(dict.fromkeys(outside))
        names = {p: name for model in sandbox.modules for name, p in model.named_parameters()}
        for p in self.parameters:
            sandbox.keep(p)
            self.variables.append(sandbox.data[p])
            self.names.append(names.get(p) or p.label or f"a Value of shape {p.shape} that the function uses")
        if any(node.op is skip_padding for node in nodes):
            self.held = self._padding()

    def _padding(self) -> NDArray:
        """The elements that make up an embedding's row `padding_idx`, which is not trained on purpose."""
        variables, outputs = self.run(joined(self.variables))
        nodes = [node for node in ancestors(*outputs, since=self.sandbox.start) if node.op is skip_padding]
        rng = np.random.default_rng(0)
        marks = [rng.uniform(1, 2, node.shape) * node.inputs[1].numpy() for node in nodes]
        reached = self.pull(variables, [node.inputs[0] for node in nodes], marks)
        return np.flatnonzero(joined([reached.get(v, np.zeros(v.shape)) for v in variables]))

    def run(self, x: NDArray) -> tuple[list[Value], list[Value]]:
        variables, found = self._call(x)
        return variables, [found[i] for i in self.chosen]

    @no_exit()
    def _call(self, x: NDArray) -> tuple[list[Value], list[Value]]:
        self.sandbox.reset()
        arrays = iter(self.split(x))
        arguments = [Value(next(arrays)) if differentiated(a) else constant(a) for a in leaves(self.inputs)]
        for p, array in zip(self.parameters, arrays):
            p.buffer = array[()]
        returned = self.fn(*with_leaves(self.inputs, arguments))
        outputs = [as_value(out) for out in leaves(returned) if is_float(out)]
        if not outputs:
            raise TypeError(f"The function must return Values or floats, but it returned {returned!r:.80}.")
        return [a for a in arguments if differentiated(a)] + self.parameters, outputs


class Derivative(Differentiated):
    """The backward pass of another subject, as a function of its variables and of its upstream gradient."""

    def __init__(self, inner: Differentiated, upstream: NDArray) -> None:
        self.inner, self.sandbox, self.held = inner, inner.sandbox, inner.held
        self.variables = [*inner.variables, *parted(upstream, inner.results)]
        self.names = inner.names + ["the upstream gradient of the first backward pass"] * len(inner.results)
        self.results = self.run(joined(self.variables))[1]

    def run(self, x: NDArray) -> tuple[list[Value], list[Value]]:
        upstreams = [Value(u) for u in self.split(x)[len(self.inner.variables) :]]
        variables, outputs = self.inner.run(x)
        gradients = self.inner.pull(variables, outputs, upstreams, on_values=True)
        return variables + upstreams, [as_value(gradients.get(v, np.zeros(v.shape))) for v in variables]


def differentiated(x: Any) -> bool:
    """Whether `x` is a Value that gets a gradient."""
    return isinstance(x, Value) and x.requires_grad


def is_float(x: Any) -> bool:
    """Whether `x` is a float, or an array or a Value that holds floats."""
    return isinstance(x, float) or (isinstance(x, Value | np.ndarray | np.generic) and x.dtype.kind == "f")


def constant(x: Any) -> Any:
    """A copy of a constant argument, in float64 if it holds floats."""
    if not isinstance(x, Value | np.ndarray | np.generic):
        return x
    return x.astype(np.float64 if is_float(x) else x.dtype)
