"""Running a model once to see what it is made of. The run leaves no trace in it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import nn
from ..engine import NDArray, Value, ancestors, node_of, setting, trial_run
from ..engine.tree import leaves
from ..nn.modes import modes_kept
from ..nn.module import watching
from .network import Column
from .style import layer_name

_DENSE = (nn.Linear, nn.scalar.Layer, nn.scalar.Neuron)
_BOOKKEEPING = ("reshape", "astype", "require")
_ACTIVATIONS = ("where", "softmax", "log_softmax")  # beside the elementwise ops


@dataclass
class Run:
    inputs: list[Any]
    outputs: list[Value]
    dense_calls: list[tuple[Any, list[Any], list[Value]]]  # each dense layer, with what went in and came out


def is_dense(module: Any, model: Any) -> bool:
    """Whether `module` is a column of neurons in the diagram of `model`."""
    return isinstance(module, _DENSE) and (module is model or not isinstance(module, nn.scalar.Neuron))


def run(model: nn.Module, inputs: tuple[Any, ...], dropout: bool = False) -> Run:
    """Call `model` in eval mode, with a graph that reaches back to the inputs."""
    given, calls = [_traceable(x) for x in inputs], []

    def watch(module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        if is_dense(module, model):
            calls.append((module, leaves(list(inputs)), leaves(output)))

    with trial_run(), modes_kept(model), setting(scope=None), watching(watch):
        for module in model.modules():
            module.training = dropout and isinstance(module, nn.Dropout)
        output = model(*given)
    return Run(given, [x for x in leaves(output) if isinstance(x, Value)], calls)


def _traceable(x: Any) -> Any:
    """Floats as a differentiated leaf. Integers may be indices, and other things settings, so they stay."""
    if isinstance(x, list | tuple) and x and all(isinstance(xi, Value) and not xi.shape for xi in x):
        x = [xi.item() for xi in x]
    if isinstance(x, tuple) and any(isinstance(xi, Value | np.ndarray) for xi in x):  # such as a state (h, c)
        return tuple(map(_traceable, x))
    if not isinstance(x, Value | list | tuple | float) and not hasattr(x, "__array__"):
        return x
    if any(isinstance(xi, Value) for xi in (x if isinstance(x, list) else ())):
        return list(map(_traceable, x))
    array = x.numpy() if isinstance(x, Value) else np.asarray(x)
    return Value(array, label="input") if array.dtype.kind == "f" else array


def blank_input(model: nn.Module) -> NDArray | None:
    """An input that fits `model`, if it looks as if it were made of dense layers alone."""
    layers = [module for module in model.modules() if isinstance(module, _DENSE)]
    if not layers or set(model.parameters()) - {p for layer in layers for p in layer.parameters()}:
        return None
    width = weights_of(layers[0])[0].shape[1]
    return np.zeros((1, width) if isinstance(layers[0], nn.Linear) else width)


def columns(model: nn.Module, seen: Run) -> list[Column] | None:
    """The network as columns of neurons, if it is a plain chain of dense layers and activations."""
    if not seen.dense_calls or len(seen.inputs) != 1:
        return None
    layers, ins, outs = zip(*seen.dense_calls)
    if isinstance(seen.inputs[0], Value):
        if _activation(seen.inputs, ins[0]) is None:
            return None
    elif any(isinstance(x, Value) and x.requires_grad for x in ins[0]):
        return None

    names = {id(module): name for name, module in model.named_modules()}
    width = weights_of(layers[0])[0].shape[1]
    found = [Column(width, _first_row(ins[0], width))]
    for layer, before, after in zip(layers, outs, [*ins[1:], seen.outputs]):
        weights, biases = weights_of(layer)
        function = _activation(before, after)
        if function is None or weights.shape[1] != found[-1].size:
            return None
        if not isinstance(layer, nn.Linear) and all(neuron.nonlin for neuron in _neurons(layer)):
            function = ", ".join(filter(None, ["ReLU", function]))
        name = layer_name(names.get(id(layer), ""))
        found.append(Column(len(weights), _first_row(after, len(weights)), weights, biases, name, function))
    return found


def _neurons(layer: Any) -> list[Any]:
    return layer.neurons if isinstance(layer, nn.scalar.Layer) else [layer]


def weights_of(layer: Any) -> tuple[NDArray, NDArray | None]:
    """(out, in) and (out,)."""
    if isinstance(layer, nn.Linear):
        return layer.weight.numpy(), None if layer.bias is None else layer.bias.numpy()
    rows = np.array([[p.item() for p in (*neuron.w, neuron.b)] for neuron in _neurons(layer)])
    return rows[:, :-1], rows[:, -1]


def _first_row(values: list[Any], size: int) -> NDArray | None:
    numbers = np.concatenate([np.ravel(x.numpy() if isinstance(x, Value) else x)[:size] for x in values])
    return numbers[:size] if len(numbers) >= size else None


def _activation(before: list[Value], after: list[Any]) -> str | None:
    """The name of what turns `before` into `after`, or `None` if that is more than an activation."""
    if len(before) != len(after):
        return None
    names: dict[str, None] = {}
    for start, end in zip(before, after):
        if not isinstance(end, Value):
            return None
        if end is start:
            continue
        for node in reversed(ancestors(end, since=start.birth)):
            older = [x for x in node.inputs if x.requires_grad and x.birth < start.birth]
            if not node.op or older or node.size != start.size:
                return None
            if node.op.name not in _BOOKKEEPING:
                if node.op.kind != "elementwise" and node.op.name not in _ACTIVATIONS:
                    return None
                module = node_of(node).scope and node_of(node).scope.module
                is_layer = module is not None and not module.children()
                names[type(module).__name__ if is_layer else node.op.name] = None
    return ", ".join(names) if len(names) <= 2 else "custom"
