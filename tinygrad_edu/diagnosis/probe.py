"""One forward and one backward pass through a model, watched, and leaving no trace."""

import inspect
import traceback
from collections.abc import Callable
from functools import lru_cache
from itertools import islice
from types import CodeType
from typing import Any

import numpy as np

from ..engine import Array, Listener, Op, Options, Value, ancestors, births, no_grad, thread, trial_run, walk
from ..nn import Module, MultiheadAttention, scalar
from ..nn.module import watching
from ..nn.roles import one_number
from .sites import Site, rolled_up

ACTIVATIONS = ("relu", "leaky_relu", "elu", "softplus", "sigmoid", "tanh", "hardtanh", "binary_step")


class Probe(Listener):
    """What happened in `loss(model(x), y)` and in its backward pass."""

    def __init__(self, model: Callable[[Any], Any], x: Any, y: Any, loss: Callable[[Any, Any], Any]) -> None:
        holder = model if isinstance(model, Module) else Module()  # a plain function shows no parts
        self._names = {id(m): name for name, m in holder.named_modules()}
        self._sites: dict[Any, Site] = {}
        self._site_of: dict[Value, Site] = {}
        self._depths: dict[Value, int] = {}  # how many activations lie behind each Value
        self._distances: dict[Value, int] = {}  # and how many ops that join two differentiated Values
        self._weights: dict[Value, tuple[int, int]] = {}  # its latest parameter: when used, and when born
        self._own = set(holder.parameters())
        self._start = next(births)
        self._in_model = True
        self._from_data: set[Value] = set()
        self.gates: set[Value] = set()  # activations that multiply their own input, as σ does in x · σ(x)
        self.inputs: list[Array] = []  # the data, as it is where it first meets a parameter
        self.signalled: set[Value] = set()  # leaves next to a gradient that is not all zero

        with trial_run(holder.state_values().values(), self), np.errstate(all="ignore"):
            with watching(self._module_returned):
                self.output = model(x)
            self._in_model = False
            total = one_number(loss(self.output, y))
            nodes = ancestors(total) if total.requires_grad else []
            seed = np.ones(total.shape, total.dtype)[()]
            self.gradients = walk(nodes, {total: seed}) if nodes else {}
            self.loss: float = total.item()
            self.has_learned = 0 <= self.loss < 0.5 * _loss_by_chance(loss, self.output, y)

        self.targets, self.sites = y, rolled_up(list(self._sites.values()))
        leaves = [node for node in reversed(nodes) if not node.op]
        unnamed = {p.label or f"parameter {i}": p for i, p in enumerate(leaves)}
        self.parameters = dict(holder.named_parameters()) or unnamed
        neurons = [m for m in holder.modules() if isinstance(m, scalar.Neuron)]
        self.in_neurons = {p for neuron in neurons for p in neuron.parameters()}

    def flow(self, node: Value, index: int, grad: Array, contribution: Array) -> None:
        if not node.inputs[index].op and grad.any():
            self.signalled.add(node.inputs[index])

    def op(self, op: Op, inputs: tuple[Value, ...], options: Options, result: Value) -> None:
        if not (self._in_model and result.requires_grad):
            return
        if op.name == "multiply" and all(x.op for x in inputs):
            x, factor = sorted(inputs, key=lambda x: x.birth)
            if factor.birth - x.birth < 40 and x in (between := set(ancestors(factor, since=x.birth - 1))):
                self.gates |= between - {x}
        constants = [x for x in inputs if not x.requires_grad and x.size > 1]
        if not self._from_data.isdisjoint(inputs):
            self._from_data.add(result)
        elif constants:
            self._from_data.add(result)
            self.inputs += [x.buffer for x in constants if x.dtype.kind == "f"]
        self._depths[result] = max(self._depths.get(x, 0) for x in inputs) + (op.name in ACTIVATIONS)
        joins = sum(x.requires_grad for x in inputs) > 1
        self._distances[result] = max(self._distances.get(x, 0) for x in inputs) + joins
        self._weights[result] = max(
            (result.birth, x.birth) if self._is_parameter(x) else self._weights.get(x, (0, 0)) for x in inputs
        )
        if op.name in ACTIVATIONS and result.size:
            self._activated(op.name, result)

    def _is_parameter(self, x: Value) -> bool:
        return x in self._own if self._own else x.requires_grad and not x.op and x.birth < self._start

    def _new_site(self, name: str, first: Value, activation: str | None, width: int | None = None) -> Site:
        """Loops over layers and over time both repeat lines, but only the second repeats weights."""
        stack = traceback.walk_stack(inspect.currentframe())
        lines = tuple(_position(frame.f_code, frame.f_lasti) for frame, _ in stack)
        place = lines, self._weights.get(first, (0, 0))[1]
        return Site(name, [], activation, width, place, self._distances.get(first, 0))

    def _activated(self, activation: str, result: Value) -> None:
        call, width = thread.state.scope, None
        # Neurons that are written out one by one form a layer with the others at their depth.
        key: Any = result if result.ndim > 1 else (activation, self._depths[result], result.shape)
        if call and call.parent and isinstance(call.parent.module, scalar.Layer):
            call = call.parent
            key, width = (id(call.module), result.shape), len(call.module.neurons)
        owner = self._names.get(id(call.module), "") if call else ""
        if key not in self._sites:
            self._sites[key] = self._new_site(f"{owner} {activation}".strip(), result, activation, width)
        self._sites[key].values.append(result)
        self._site_of[result] = self._sites[key]

    def _module_returned(self, module: Module, inputs: tuple[Any, ...], output: Any) -> None:
        innermost = isinstance(module, scalar.Layer | MultiheadAttention) or not module.children()
        if isinstance(module, MultiheadAttention) and isinstance(output, tuple):
            output = output[0]
        if not innermost or isinstance(module, scalar.Neuron) or not isinstance(output, Value):
            return
        if isinstance(module, scalar.Layer) and module.neurons[0].nonlin:
            return  # its ReLUs are a site already
        name = f"{self._names.get(id(module), '')} {type(module).__name__}".strip()
        if output in self._site_of:  # an activation's layer; or one that changes nothing, as Identity
            if not any(output is x for x in inputs) and not module.parameters():
                self._site_of[output].name = name
        elif isinstance(module, scalar.Layer) and not output.ndim:  # called once for each example
            self._sites.setdefault(id(module), Site(name, [], None, 1)).values.append(output)
        elif output.dtype.kind == "f" and output.size:
            self._sites[output] = self._site_of[output] = self._new_site(name, output, None)
            self._sites[output].values.append(output)

    def gradient(self, site: Site, values: list[Value] | None = None) -> Array | None:
        """The gradient of a site, or of the `values` that feed it. `None` if the loss passes it by."""
        values = values or site.values
        if not any(x in self.gradients for x in values):
            return None
        return site.by_unit([self.gradients.get(x, np.zeros(x.shape)) for x in values])


@lru_cache(1024)
def _position(code: CodeType, offset: int) -> Any:
    """The line and columns of an instruction. The offset itself shifts once Python has warmed a loop up."""
    return code.co_filename, next(islice(code.co_positions(), offset // 2, None))


@no_grad()
def _loss_by_chance(loss: Callable[[Any, Any], Any], output: Any, y: Any) -> float:
    """The loss against shuffled targets. A model that has learned something does far better than this."""
    if not isinstance(y, np.ndarray | Value | list) or not np.ndim(y):
        return 0.0
    targets, rng = np.asarray(y), np.random.default_rng(0)
    return float(np.mean([loss(output, rng.permutation(targets)).item() for _ in range(8)]))
