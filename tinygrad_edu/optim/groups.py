"""Parameters that share their settings."""

import math
from collections.abc import Iterator, MutableMapping
from numbers import Real
from typing import Any

import numpy as np

from ..engine import Value, as_value, assign

Settings = dict[str, Any]
_AMOUNTS = (
    "lr", "momentum", "dampening", "weight_decay", "eps", "alpha", "gamma", "eta_min", "lr_decay",
    "initial_accumulator_value", "tolerance_grad", "tolerance_change", "factor", "threshold", "min_lr",
)  # fmt: skip


class Group(MutableMapping[str, Any]):
    """One entry of `optimizer.param_groups`: a dict of `"params"`, `"lr"` and the other settings.

    The learning rate is kept in a constant Value. A compiled step reads it as data, so a schedule can
    change it every epoch without a new compilation.
    """

    def __init__(self, params: list[Value], settings: Settings) -> None:
        self.params = params
        self.rate = Value(0.0, requires_grad=False)
        self.settings: Settings = {}
        self.update(settings)

    def __getitem__(self, name: str) -> Any:
        return self.params if name == "params" else self.rate.item() if name == "lr" else self.settings[name]

    def __setitem__(self, name: str, setting: Any) -> None:
        if name == "params":
            raise TypeError("A group's parameters cannot be replaced. Use optimizer.add_param_group.")
        if name == "lr" and isinstance(setting, Value):
            assign(self.rate, as_value(setting.detach().reshape(()), dtype=np.float64))
        elif name == "lr":
            assign(self.rate, np.float64(checked(name, setting)))
        else:
            self.settings[name] = checked(name, setting)

    def __delitem__(self, name: str) -> None:
        del self.settings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(["params", "lr", *self.settings])

    def __len__(self) -> int:
        return 2 + len(self.settings)

    def __repr__(self) -> str:
        return repr(dict(self) | {"params": f"{len(self.params)} Values"})


def checked(name: str, setting: Any) -> Any:
    """A setting in plain Python numbers, since a NumPy float64 would turn a float32 update into float64."""
    if name == "betas":
        if np.shape(setting) != (2,):
            raise ValueError(f"betas must be two numbers, such as (0.9, 0.999), not {setting!r}.")
        return tuple(_number("Each of betas", beta, below=1) for beta in setting)
    if name in _AMOUNTS:
        return _number(name, setting, below=math.inf)
    if name == "rho" and _number(name, setting, below=math.inf) > 1:
        raise ValueError(f"rho must be between 0 and 1, not {setting}.")
    return setting.item() if isinstance(setting, np.generic) else setting


def _number(name: str, number: Any, below: float) -> float:
    if not hasattr(number, "__float__"):
        raise TypeError(f"{name} must be a number, not {number!r}.")
    if not 0 <= number < below:
        limit = "finite" if below == math.inf else f"below {below}"
        raise ValueError(f"{name} must be at least 0 and {limit}, not {number}.")
    return float(number)


def whole_number(name: str, count: Any, least: int = 1) -> int:
    if not isinstance(count, Real) or not least <= float(count) < math.inf or count % 1:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {count!r}.")
    return int(float(count))
