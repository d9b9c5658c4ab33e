"""Modules made of other modules."""

import copy
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, MutableSequence, Sequence
from itertools import pairwise
from typing import Any

from ..engine import Value
from . import activations
from . import functional as F
from .inputs import float_dtype, whole
from .layers import Identity, Linear
from .members import Named
from .module import Module

Layer = Callable[..., Any]


class Sequential(Module):
    """Layers applied one after another. They are named 0, 1, ..., or by the keys of a single dict.

    Any function of one argument can be a layer. `model[i]` is a layer and `model[:i]` a shorter Sequential.
    """

    def __init__(self, *layers: Layer | Mapping[str, Layer]) -> None:
        self.layers: list[Layer] = []
        self._names: list[str] = []  # layers beyond these go by their position
        given: Iterable[Any] = layers
        if len(layers) == 1 and isinstance(layers[0], Mapping):
            self._names, given = list(layers[0]), layers[0].values()
        for layer in given:
            self.append(layer)

    def append(self, layer: Layer) -> "Sequential":
        """Add a layer at the end."""
        self.layers.append(_checked(layer))
        return self

    def forward(self, x: Any) -> Any:
        for layer in self.layers:
            x = layer(x)
        return x

    def named_layers(self) -> list[Named]:
        """The layers in order, each with its name or its number."""
        return [(self._names[i] if i < len(self._names) else str(i), x) for i, x in enumerate(self.layers)]

    def _attributes(self) -> Iterable[Named]:
        return self.named_layers() + _others(self)

    def __getitem__(self, index: int | slice | str) -> Any:
        if isinstance(index, slice):
            part = Sequential(dict(self.named_layers()[index]))
            part.training = self.training
            return part
        return dict(self.named_layers())[index] if isinstance(index, str) else self.layers[index]

    def __setitem__(self, index: int, layer: Layer) -> None:
        self.layers[index] = _checked(layer)

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)


def _checked(layer: Any) -> Layer:
    if isinstance(layer, type):
        raise TypeError(f"Pass layers, not classes: write {layer.__name__}() with its brackets.")
    if not callable(layer):
        hint = (
            " To pass a list of layers, write Sequential(*layers)." if isinstance(layer, list | tuple) else ""
        )
        raise TypeError(f"A layer must be a Module or a function, not a {type(layer).__name__}.{hint}")
    return layer  # type: ignore[no-any-return]


class ModuleList(Module, MutableSequence[Any]):
    """A list of modules that is itself a module. A plain list in an attribute has the same keys."""

    def __init__(self, modules: Iterable[Layer] | None = None) -> None:
        self.layers: list[Layer] = []
        self.extend(modules or ())

    def _attributes(self) -> Iterable[Named]:
        return [(str(i), x) for i, x in enumerate(self.layers)] + _others(self)

    def __getitem__(self, index: int | slice) -> Any:
        return ModuleList(self.layers[index]) if isinstance(index, slice) else self.layers[index]

    def __setitem__(self, index: Any, module: Any) -> None:
        self.layers[index] = map(_checked, module) if isinstance(index, slice) else _checked(module)

    def __delitem__(self, index: int | slice) -> None:
        del self.layers[index]

    def __len__(self) -> int:
        return len(self.layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def insert(self, index: int, value: Layer) -> None:
        """Add a module before position `index`."""
        self.layers.insert(index, _checked(value))


class ModuleDict(Module, MutableMapping[str, Any]):
    """A dict of modules that is itself a module. A plain dict in an attribute has the same keys."""

    __eq__, __hash__ = object.__eq__, object.__hash__  # as for every module, and unlike a dict

    def __init__(self, modules: Mapping[str, Layer] | Iterable[tuple[str, Layer]] | None = None) -> None:
        self.update(modules or ())

    def _held(self) -> dict[str, Any]:
        """They are kept as attributes, so `d["name"]` is `d.name`."""
        return {name: x for name, x in vars(self).items() if callable(x)}

    def __getitem__(self, name: str) -> Any:
        return self._held()[name]

    def __setitem__(self, name: str, module: Layer) -> None:
        if not isinstance(name, str) or (hasattr(self, name) and name not in self):
            raise KeyError(f"{name!r} cannot name a module: it must be a string, and no attribute's name.")
        setattr(self, name, _checked(module))

    def __delitem__(self, name: str) -> None:
        if name not in self:
            raise KeyError(name)
        delattr(self, name)

    def __len__(self) -> int:
        return len(self._held())

    def __iter__(self) -> Iterator[str]:
        return iter(self._held())


def _others(container: Module) -> list[Named]:
    return [(name, x) for name, x in vars(container).items() if name != "layers"]


def Parameter(data: Any, requires_grad: bool = True) -> Value:
    """A new leaf with these numbers. Any differentiated leaf in a module's attribute is a parameter."""
    return Value(data.detach() if isinstance(data, Value) else data, requires_grad=requires_grad)


class MLP(Sequential):
    """Linear layers of the widths `nouts`, with `activation` between them and none after the last.

    `MLP(2, [4, 1], activation="tanh")` is `Sequential(Linear(2, 4), Tanh(), Linear(4, 1))`, keys included.
    The activation may be a name, a layer, a layer's class or a function.
    """

    def __init__(
        self, nin: int, nouts: Sequence[int], activation: Any = "relu", *, dtype: Any = None
    ) -> None:
        if not isinstance(nouts, Iterable) or not len(nouts):
            raise ValueError(f"nouts lists each layer's width, as in MLP(2, [16, 1]), but is {nouts!r}.")
        widths = [whole("Each width", width) for width in (nin, *nouts)]
        template = activation_layer(activation).astype(float_dtype(dtype))
        super().__init__(Linear(widths[0], widths[1], dtype=dtype))
        for inputs, outputs in pairwise(widths[1:]):
            self.append(copy.deepcopy(template)).append(Linear(inputs, outputs, dtype=dtype))


def activation_layer(activation: Any) -> Any:
    """A new layer for `activation`, however it was given."""
    if isinstance(activation, Module):
        return copy.deepcopy(activation)
    if activation is None or isinstance(activation, type):
        return (activation or Identity)()
    if callable(activation):
        name = getattr(activation, "__name__", "")
        if getattr(F, name, None) is not activation:
            return activations.Activation(activation)
        activation = name
    known = {name.lower(): getattr(activations, name) for name in activations.__all__}
    if (key := str(activation).lower().replace("_", "")) not in known:
        raise ValueError(
            f"Unknown activation {activation!r}. Pass a function, or one of: {', '.join(known)}."
        )
    return known[key]()
