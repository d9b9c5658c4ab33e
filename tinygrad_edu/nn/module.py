"""`Module`: the base of every layer and model."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from itertools import groupby
from types import MethodType
from typing import Any, Self

import numpy as np

from ..engine import Array, Value, as_value, assign, assign_grad, peek, read, read_grad, thread
from ..engine.numpy_api.pytorch_spellings import ADVICE, advise, alias, dtype_among
from .computed import check_replacement, checking_weights
from .inputs import float_dtype
from .members import Named, members
from .state import Mismatch, checked_state

Watcher = Callable[["Module", tuple[Any, ...], Any], None]


class Call:
    """One call of `module`, made during the call `parent`. Drawings group nodes by these."""

    __slots__ = ("module", "parent")

    def __init__(self, module: Module, parent: Call | None) -> None:
        self.module, self.parent = module, parent


class _Watchers(threading.local):
    callbacks: tuple[Watcher, ...] = ()


_watchers = _Watchers()


@contextmanager
def watching(callback: Watcher) -> Iterator[None]:
    """Run `callback(module, inputs, output)` as each module call of this thread ends: inner ones first."""
    before = _watchers.callbacks
    _watchers.callbacks = (*before, callback)
    try:
        yield
    finally:
        _watchers.callbacks = before


def _scoped(method: Callable[..., Any] | None) -> Callable[..., Any]:
    """A `__call__` that runs `method`, or else `forward`, and makes that known to drawings and watchers."""

    def scoped(self: Module, /, *inputs: Any, **options: Any) -> Any:
        state, call = thread.state, self.forward if method is None else MethodType(method, self)
        parent = state.scope
        if parent is not None and parent.module is self:  # as in `super().__call__(x)`: still the same call
            return call(*inputs, **options)
        state.scope = Call(self, parent)
        try:
            output = call(*inputs, **options)
        finally:
            state.scope = parent
        for callback in _watchers.callbacks:
            callback(self, inputs, output)
        return output

    return scoped if method is None else wraps(method)(scoped)


class Module:
    """A function with parameters. Put Values and modules in attributes, and write `forward`.

        class Line(nn.Module):
            def __init__(self):
                self.m, self.b = Value(1.0), Value(0.0)

            def forward(self, x):
                return self.m * x + self.b

    Nothing is registered: parameters are found by walking attributes, lists, tuples and dicts.
    A subclass may define `__call__` in place of `forward`, and its own `parameters`, as micrograd's do.
    """

    _training: bool

    def __new__(cls, /, *args: Any, **kwargs: Any) -> Self:
        module = super().__new__(cls)
        module._training = True  # set here, so that no subclass has to call `super().__init__()`
        return module

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if args or kwargs:  # with `__new__` defined, Python would drop them silently
            raise TypeError(f"{type(self).__name__}() takes no arguments. Pass inputs when you call it.")
        super().__init__()

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "__call__" in vars(cls):
            cls.__call__ = _scoped(cls.__call__)  # type: ignore[method-assign]
        for name in vars(cls).keys() & {"__init__", "__post_init__"}:  # the second is a dataclass's
            setattr(cls, name, checking_weights(vars(cls)[name]))

    def __setattr__(self, name: str, x: Any) -> None:
        if isinstance(x, Value) and x.op:
            check_replacement(self, name, x)
        super().__setattr__(name, x)

    __call__ = _scoped(None)

    def _forward_is_missing(self, *inputs: Any, **options: Any) -> Any:
        raise NotImplementedError(
            f"{type(self).__name__} cannot be called: give it a forward(self, x) method."
        )

    forward: Callable[..., Any] = _forward_is_missing

    # What it holds

    def _attributes(self) -> Iterable[Named]:
        return vars(self).items()

    def named_parameters(self) -> list[tuple[str, Value]]:
        """Each differentiated leaf once, with a dotted name such as `"layers.0.weight"`."""
        return [(name, x) for name, x in members(self) if isinstance(x, Value) and x.requires_grad]

    def parameters(self) -> list[Value]:
        """Each differentiated leaf once. A frozen one (`p.requires_grad = False`) is left out."""
        return [p for _, p in self.named_parameters()]

    def named_children(self) -> list[tuple[str, Module]]:
        """The modules that this one holds directly, each once."""
        return [(name, x) for name, x in members(self, deep=False) if isinstance(x, Module)]

    def children(self) -> list[Module]:
        """`named_children` without the names."""
        return [module for _, module in self.named_children()]

    def named_modules(self) -> list[tuple[str, Module]]:
        """This module, named `""`, and all those inside it, each once and before its children."""
        return [("", self)] + [(name, x) for name, x in members(self) if isinstance(x, Module)]

    def modules(self) -> list[Module]:
        """`named_modules` without the names."""
        return [module for _, module in self.named_modules()]

    def state_values(self) -> dict[str, Value]:
        """The live Values behind `state_dict`: parameters, frozen or not, and constants. Tied ones repeat."""
        found: dict[str, Value] = {}
        for name, x in members(self, repeats=True):
            if isinstance(x, Value) and found.setdefault(name, x) is not x:
                raise ValueError(f"Two different Values of this model are both named {name!r}. Rename one.")
        known = set(found.values())
        # A subclass's own `parameters` may know of Values that lie where the walk does not go.
        return found | {f"parameters.{i}": p for i, p in enumerate(self.parameters()) if p not in known}

    def state_dict(self) -> dict[str, Array]:
        """A copy of every parameter and running statistic, under PyTorch's keys."""
        return {name: value.numpy() for name, value in self.state_values().items()}

    # Changing it

    def load_state_dict(self, state: Mapping[str, Any], strict: bool = True) -> Mismatch:
        """Copy `state` into the model's Values, in their dtypes. If anything does not fit, nothing changes.

        With `strict=False`, keys that only one side has are passed over, and returned.
        """
        updates, mismatch = checked_state(self.state_values(), state, strict)
        for value, array in updates.items():
            assign(value, array)
        return mismatch

    def zero_grad(self) -> None:
        """Clear every parameter's gradient."""
        for p in self.parameters():
            assign_grad(p, None)

    @property
    def training(self) -> bool:
        """Whether dropout and batch statistics are on. `predict` has them off, for its thread alone."""
        switched_on = thread.state.evaluating
        return self._training if switched_on is None else any(module is self for module in switched_on)

    @training.setter
    def training(self, mode: bool) -> None:
        state = thread.state
        if state.evaluating is None:
            self._training = mode
        elif mode != self.training:  # this too lasts only for the call
            peek("Switching a module's mode during an evaluation")
            others = tuple(module for module in state.evaluating if module is not self)
            state.evaluating = (*others, self) if mode else others

    def train(self, mode: bool = True) -> Self:
        """Switch dropout and batch statistics on, here and in every module inside."""
        if not isinstance(mode, bool | np.bool_):
            raise TypeError("train() only switches the mode, to True or False. To train a model, use tg.fit.")
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Switch dropout off, and normalise with the running statistics."""
        return self.train(False)

    def apply(self, function: Callable[[Module], Any]) -> Self:
        """Call `function` on each module, children first: the usual way to set starting weights."""
        for child in self.children():
            child.apply(function)
        function(self)
        return self

    def astype(self, dtype: Any) -> Self:
        """Convert the float Values in place, so that optimizers keep hold of them."""
        dtype = float_dtype(dtype)
        for value in self.state_values().values():
            if value.dtype.kind == "f" and value.dtype != dtype:
                grad = read_grad(value)
                assign(value, read(value).astype(dtype))
                assign_grad(value, None if grad is None else grad.astype(dtype))
        return self

    # Printing it

    def extra_repr(self) -> str:
        """The settings shown in brackets after the name. By default, the plain attributes."""
        return ", ".join(f"{name}={x!r}" for name, x in vars(self).items() if _is_setting(name, x))

    def __repr__(self) -> str:
        return "\n".join(_outline(self, ()))


def _is_setting(name: str, x: Any) -> bool:
    parts = x if isinstance(x, tuple) else (x,)
    plain = all(isinstance(part, int | float | str) for part in parts)
    return plain and not name.startswith("_") and len(repr(x)) <= 30


def _outline(module: Module, above: tuple[Module, ...]) -> list[str]:
    """A line for `module`, then its children's, indented. A run of children that print alike comes once."""
    own = list(members(module, deep=False, repeats=True))
    shapes = [f"{name} {x.shape}" for name, x in own if isinstance(x, Value) and x.shape]
    count = sum(p.size for p in module.parameters())
    head = [f"{type(module).__name__}({module.extra_repr()})", ", ".join(shapes)]
    head += [f"[{count:,} parameter{'s' * (count != 1)}]"] * (count > 0)
    lines = ["  ".join(filter(None, head))]

    def described(named: Named) -> list[str]:
        child = named[1]
        if child.__class__.__repr__ is Module.__repr__:
            return _outline(child, (*above, module))
        return repr(child).split("\n")

    children = [(name, x) for name, x in own if not isinstance(x, Value) and not any(x is m for m in above)]
    for (first, *rest), run in groupby(children, described):
        names = [name for name, _ in run]
        title = names[0] if len(names) == 1 else f"{names[0]} to {names[-1]} ({len(names)} alike)"
        lines += [f"  {title}: {first}", *(f"  {line}" for line in rest)]
    return lines


def _register_buffer(module: Module, name: str, tensor: Any) -> None:
    """Keep a constant, which is saved with the model but not trained."""
    setattr(module, name, None if tensor is None else as_value(tensor).detach())


def _to(module: Module, *to: Any, **named: Any) -> Module:
    """`astype`, if a dtype is given. The only device is "cpu"."""
    dtype = dtype_among(*to, **named)
    return module if dtype is None else module.astype(dtype)


alias(Module, {"register_buffer": _register_buffer, "to": _to, "cpu": lambda m: m})
alias(Module, {"float": lambda m: m.astype(np.float32), "double": lambda m: m.astype(np.float64)})
advise(Module, {"cuda": ADVICE["cuda"]})
advise(Module, {name: f"Use tg.{name}(model, ...)." for name in ("fit", "predict")})
