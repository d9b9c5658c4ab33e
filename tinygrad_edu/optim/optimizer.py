"""`Optimizer`: the bookkeeping around an update rule."""

import copy
from collections.abc import Callable, Iterable, Mapping
from itertools import count
from typing import Any, Self

import numpy as np

from ..engine import Array, Value, as_numbers, assign, assign_grad, peek, read, read_grad, setting, thread
from ..engine.callers import warn_once
from ..engine.parameters import distinct_leaves, listed
from ..engine.promises.buffers import STALE, USED
from ..engine.promises.dtypes import BARE
from .bundles import ELEMENTWISE, Bundle, State, working_dtype
from .groups import Group, Settings, checked

Updated = tuple[Array, State]  # a parameter and its state, after a step


class Optimizer:
    """Applies a subclass's `update` to each parameter that has a gradient.

    `params` is a list of Values, or of dicts such as `{"params": [...], "lr": 0.01}` whose settings
    replace the `defaults`.
    """

    # What a rule remembers for each parameter. "step" counts in float64; the rest are shaped like it. All
    # start as zeros. Whatever else `update` returns is kept too, from the step that first returns it.
    buffers: tuple[str, ...] = ()

    needs_closure = False  # whether `step` must be able to compute the loss and the gradients again

    __slots__ = ("__dict__", "__weakref__", "compiled_steps")
    compiled_steps: Any  # what `fit` has compiled around this optimizer, for the next `fit` to use

    def __init__(self, params: Iterable[Any], defaults: Settings) -> None:
        self.defaults = {name: checked(name, x) for name, x in defaults.items()}
        self.param_groups: list[Group] = []
        self.state: dict[Value, dict[str, Value]] = {}
        self._bundles: dict[int, Bundle] = {}
        self._epochs: dict[str, Value] = {}  # how far each of its schedules has come
        self._loaded_epochs: dict[str, float] = {}
        given = listed(params)
        for group in given if given and isinstance(given[0], Mapping) else [{"params": given}]:
            self.add_param_group(group)
        if not self.state:
            raise ValueError(
                "The optimizer got no parameters. A model's parameters are the Values in its attributes that "
                "are leaves and are not frozen. Value(array * 0.01) is a leaf; Value(array) * 0.01 is not."
            )

    def update(self, param: Array, grad: Array, state: State, lr: Array, settings: Settings) -> Updated:
        """The rule: the new parameter and the new state, as a pure function of arrays. `lr` is float64."""
        raise NotImplementedError

    def buffers_used(self, settings: Settings) -> tuple[str, ...]:
        """Those of `buffers` that the rule needs with these settings."""
        return self.buffers

    def check(self, settings: Settings) -> None:
        """Raise if these settings do not go together."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that got a gradient since `zero_grad`. A `closure` is called first."""
        result = closure() if closure else None
        for number, group in enumerate(self.param_groups):
            lr, settings, names = read(group.rate), group.settings, self.buffers_used(group.settings)
            grads = {p: grad for p in group.params if p.requires_grad and (grad := read_grad(p)) is not None}
            _note_use(grads)
            if names and len(grads) > 2 and type(self).update in ELEMENTWISE and not thread.state.listeners:
                self._bundle(number, grads, names).step(self.update, grads, lr, settings)
            for p, grad in grads.items():
                self._step(p, grad, names, lr, settings)
        return result

    def _step(self, p: Value, grad: Array, names: tuple[str, ...], lr: Array, settings: Settings) -> None:
        param, dtype = read(p), p.dtype
        if dtype.itemsize <= 2:
            param, grad = param.astype(working_dtype(p)), grad.astype(working_dtype(p))
        built_in = type(self).update in ELEMENTWISE
        state = {} if built_in and not names else self._read_state(p, names)
        result = self.update(param, grad, state, lr, settings)
        new, state = result if built_in else _checked_update(result, p)
        assign(p, new if new.dtype == dtype else new.astype(dtype))
        if state:  # a rule with none never touches `self.state`, so a compiled step need not guard it
            self._write_state(p, state)

    def _write_state(self, p: Value, state: State) -> None:
        kept = self.state[p]
        for name, x in state.items():
            if name not in kept:
                peek(f"Adding {name!r} to the optimizer's state (list it in the class's `buffers`)")
                kept[name] = Value.around(np.zeros(x.shape, x.dtype)[()], BARE)
            assign(kept[name], x)

    def alias(self) -> Self:
        """The same optimizer as another object, which shares every attribute but `compiled_steps`.

        Those steps use an alias. If they held the optimizer that holds them, neither would be freed at once.
        """
        alias = object.__new__(type(self))
        alias.__dict__ = self.__dict__
        return alias

    def _bundle(self, number: int, grads: dict[Value, Array], names: tuple[str, ...]) -> Bundle:
        """The small parameters of a group, which are quicker to step together. `jit` has no need of that."""
        if number not in self._bundles or not self._bundles[number].fits(grads, names):
            self._bundles[number] = Bundle({p: self.state[p] for p in grads}, names)
        return self._bundles[number]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients. With `set_to_none=False` they become zeros, on which `step` still acts."""
        for group in self.param_groups:
            for p in group.params:
                cleared = set_to_none or read_grad(p) is None
                assign_grad(p, None if cleared else np.zeros(p.shape, p.dtype)[()])

    @property
    def lr(self) -> float:
        """The first group's learning rate. Setting it sets every group's."""
        return self.param_groups[0]["lr"]  # type: ignore[no-any-return]

    @lr.setter
    def lr(self, lr: float) -> None:
        for group in self.param_groups:
            group["lr"] = lr

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        """Take on more parameters: `{"params": [...]}`, with any settings of their own."""
        if not isinstance(group, Mapping) or "params" not in group:
            raise TypeError('Each parameter group must be a dict such as {"params": [...], "lr": 0.01}.')
        if unknown := group.keys() - self.defaults.keys() - {"params", "name", "initial_lr"}:
            raise TypeError(
                f"{type(self).__name__} has no setting {min(unknown)!r}. It has: {', '.join(self.defaults)}."
            )
        params = distinct_leaves(listed(group["params"]))
        if any(p in self.state for p in params):
            raise ValueError("A parameter is in two groups, so its settings are ambiguous. Keep it in one.")
        new = Group(params, self.defaults | {name: x for name, x in group.items() if name != "params"})
        self.check(new.settings)
        self.param_groups.append(new)
        for p in params:
            self.state[p] = {name: Value.around(_zeros(name, p), BARE) for name in self.buffers}

    def _read_state(self, p: Value, names: tuple[str, ...]) -> State:
        """Those buffers of `p`, converted if `astype` has changed its dtype, and what `update` added."""
        kept, dtype = self.state[p], working_dtype(p)
        state = _State()
        state.p = p
        if len(kept) > len(self.buffers):
            state.update((name, read(x)) for name, x in kept.items() if name not in self.buffers)
        for name in names:
            if name != "step" and kept[name].dtype != dtype:
                with setting(listeners=()):  # this happens once, so it is no part of a compiled step
                    assign(kept[name], read(kept[name]).astype(dtype))
            state[name] = read(kept[name])
        return state

    # Saving and resuming

    def state_dict(self) -> dict[str, Any]:
        """A copy of its settings and buffers, laid out as PyTorch's, with parameters by number."""
        state: dict[int, State] = {}
        groups, numbering = [], count()
        for group in self.param_groups:
            numbers = {p: next(numbering) for p in group.params}
            groups.append(copy.deepcopy(dict(group) | {"params": list(numbers.values())}))
            for p, number in numbers.items():
                if kept := self._read_state(p, self.buffers_used(group.settings)):
                    state[number] = {name: np.array(x) for name, x in kept.items()}
        schedules = {name: epoch.item() for name, epoch in self._epochs.items()}
        return {"state": state, "param_groups": groups, "schedules": schedules}

    def load_state_dict(self, saved: Mapping[str, Any]) -> None:
        """Continue from a `state_dict`, settings included. If anything does not fit, nothing changes."""
        if not isinstance(saved, Mapping) or not {"state", "param_groups"} <= saved.keys():
            raise ValueError("Expected a dict such as optimizer.state_dict() gives.")
        theirs = [len(group["params"]) for group in saved["param_groups"]]
        if theirs != (ours := [len(group.params) for group in self.param_groups]):
            raise ValueError(
                f"The saved optimizer's groups hold {theirs} parameters, but this one's hold {ours}."
            )
        settings = [self._saved_settings(group) for group in saved["param_groups"]]
        states = {
            p: self._saved_state(saved["state"].get(number, {}), p, number)
            for group, saved_group in zip(self.param_groups, saved["param_groups"])
            for p, number in zip(group.params, saved_group["params"])
        }
        epochs = {name: float(epoch) for name, epoch in saved.get("schedules", {}).items()}

        for group, new in zip(self.param_groups, settings):
            group.update(new)
        for p, state in states.items():
            kept = self.state[p] = {name: x for name, x in self.state[p].items() if name in self.buffers}
            for name, array in state.items():
                assign(kept.setdefault(name, Value.around(array, BARE)), array)
        for name in [*self._epochs, *epochs]:
            counter = self._epochs.setdefault(name, Value.around(np.float64(0)))
            assign(counter, np.float64(epochs.get(name, 0)))
        self._loaded_epochs = epochs

    def _saved_settings(self, group: Mapping[str, Any]) -> Settings:
        if missing := [name for name in self.defaults if name not in group]:
            raise ValueError(f"The saved optimizer is no {type(self).__name__}: it has no {missing[0]!r}.")
        settings = {name: checked(name, x) for name, x in group.items() if name != "params"}
        self.check(settings)
        return settings

    def _saved_state(self, state: State, p: Value, number: int) -> State:
        declared = {name: self._saved_buffer(state, name, p, number) for name in self.buffers}
        added = [name for name in state if name not in declared and state[name] is not None]
        return declared | {name: as_numbers(state[name]) for name in added}

    def _saved_buffer(self, state: State, name: str, p: Value, number: int) -> Array:
        zeros = _zeros(name, p)
        if name == "step" and state and name not in state:
            return zeros + 1  # PyTorch's SGD keeps no count, but has a buffer only once it has stepped
        array = zeros if state.get(name) is None else as_numbers(state[name], zeros.dtype)
        if array.shape != zeros.shape:
            raise ValueError(
                f"The saved {name!r} of parameter {number} has shape {array.shape}, not {zeros.shape}."
            )
        return array

    def schedule_counter(self, name: str, check_start: Callable[[], None]) -> Value:
        """A counter for a new schedule: the one just loaded under this name, or else a fresh one."""
        if name not in self._epochs or self._loaded_epochs.pop(name, None) != self._epochs[name].item():
            check_start()
            self._epochs[name] = Value.around(np.float64(0))
        return self._epochs[name]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.param_groups))})"


def _note_use(params: Iterable[Value]) -> None:
    """Adding to a used gradient is harmless, as in a GAN, unless the sum is stepped on."""
    for p in params:
        if p.grad_use == STALE:
            warn_once(
                "step() is using gradients that backward() has added to those of an earlier step. "
                "Call optimizer.zero_grad() before each backward()."
            )
        p.grad_use = USED


def _zeros(name: str, p: Value) -> Array:
    return np.float64(0) if name == "step" else np.zeros(p.shape, working_dtype(p))[()]


class _State(dict[str, Array]):
    """What a rule has not stored yet reads as zeros."""

    __slots__ = ("p",)
    p: Value

    def __missing__(self, name: str) -> Array:
        return _zeros(name, self.p)


def _checked_update(result: Any, p: Value) -> Updated:
    """What a user's `update` has returned, with Python's numbers as NumPy's."""
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
        raise TypeError('update must return the new parameter and a dict, as in `return new, {"v": v}`.')
    if (shape := getattr(result[0], "shape", None)) != p.shape:
        raise ValueError(f"update returned shape {shape} for a parameter of shape {p.shape}.")
    new, state = result
    for name, x in state.items():
        if not (isinstance(x, int | float) or hasattr(x, "dtype")):
            raise TypeError(f"An optimizer's state holds arrays and numbers, but {name!r} is neither.")
    return new, {name: x if hasattr(x, "dtype") else np.float64(x) for name, x in state.items()}
