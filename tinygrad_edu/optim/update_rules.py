"""The update rules. Each is a pure function, run on arrays eagerly and on stand-ins while `jit` records.

Factors that are one number are worked out in float64, then cast, so that float32 parameters stay float32.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..engine import Array
from .bundles import State, elementwise
from .groups import Settings
from .optimizer import Optimizer, Updated


def _descent(param: Array, grad: Array, settings: Settings, decay: bool = True) -> Array:
    """The gradient of what is minimised: the loss or its negative, plus weight_decay · param² / 2."""
    if settings["maximize"]:
        grad = -grad
    return grad + settings["weight_decay"] * param if decay and settings["weight_decay"] else grad


def _cast(factor: Array, dtype: Any) -> Array:
    """`factor.astype(dtype)`, which on a NumPy scalar takes the long way round, through an array."""
    return dtype.type(factor) if type(factor) is np.float64 else factor.astype(dtype)


def _averaged(average: Array, new: Array, memory: float) -> Array:
    """An exponential moving average."""
    return memory * average + (1 - memory) * new


class SGD(Optimizer):
    """Gradient descent: p ← p − lr · g.

    With momentum, v ← momentum · v + (1 − dampening) · g takes the place of g. Nesterov's variant
    looks ahead, and uses g + momentum · v.
    """

    buffers = ("momentum_buffer", "step")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "momentum": momentum, "dampening": dampening, "weight_decay": weight_decay}
        super().__init__(params, settings | {"nesterov": nesterov, "maximize": maximize})

    def check(self, settings: Settings) -> None:
        if settings["nesterov"] and (not settings["momentum"] or settings["dampening"]):
            raise ValueError("nesterov=True needs a momentum above 0, such as 0.9, and no dampening.")

    def buffers_used(self, settings: Settings) -> tuple[str, ...]:
        if not settings["momentum"]:
            return ()
        return self.buffers if settings["dampening"] else ("momentum_buffer",)

    @elementwise
    def update(self, param: Array, grad: Array, state: State, lr: Array, settings: Settings) -> Updated:
        grad, new = _descent(param, grad, settings), {}
        if momentum := settings["momentum"]:
            push = grad
            if settings["dampening"]:  # as in PyTorch, the first step is not dampened
                push = grad * np.where(state["step"] == 0, 1.0, 1 - settings["dampening"]).astype(param.dtype)
                new["step"] = state["step"] + 1
            velocity = new["momentum_buffer"] = momentum * state["momentum_buffer"] + push
            grad = grad + momentum * velocity if settings["nesterov"] else velocity
        return param - _cast(lr, param.dtype) * grad, new


class Adam(Optimizer):
    """p ← p − lr · m̂ / (√v̂ + eps), where m and v are moving averages of g and g².

    Both start at zero, so after t steps they are too small by 1 − βᵗ; m̂ and v̂ are divided by that.
    `amsgrad` uses the largest v so far.
    """

    buffers = ("step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq")
    decoupled = False

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, settings | {"amsgrad": amsgrad, "maximize": maximize})

    def buffers_used(self, settings: Settings) -> tuple[str, ...]:
        return self.buffers if settings["amsgrad"] else self.buffers[:3]

    @elementwise
    def update(self, param: Array, grad: Array, state: State, lr: Array, settings: Settings) -> Updated:
        (beta1, beta2), dtype = settings["betas"], param.dtype
        grad = _descent(param, grad, settings, decay=not self.decoupled)
        if self.decoupled and settings["weight_decay"]:
            param = param * _cast(1 - lr * settings["weight_decay"], dtype)
        t = state["step"] + 1
        m, v = _averaged(state["exp_avg"], grad, beta1), _averaged(state["exp_avg_sq"], grad * grad, beta2)
        new = {"step": t, "exp_avg": m, "exp_avg_sq": v}
        if settings["amsgrad"]:
            v = new["max_exp_avg_sq"] = np.maximum(state["max_exp_avg_sq"], v)
        # The corrections are moved into two scalars, which leaves one root and one division an element.
        root = (1 - beta2**t) ** 0.5
        size, eps = _cast(lr * root / (1 - beta1**t), dtype), _cast(settings["eps"] * root, dtype)
        return param - size * m / (np.sqrt(v) + eps), new


class AdamW(Adam):
    """Adam, with the weight decay kept out of the averages: first p ← p · (1 − lr · weight_decay)."""

    decoupled = True

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)


class RMSprop(Optimizer):
    """p ← p − lr · g / (√v + eps), where v is a moving average of g² that keeps `alpha` of its past.

    `centered` subtracts the squared average of g from v. `momentum` smooths the steps as SGD's does.
    """

    buffers = ("step", "square_avg", "momentum_buffer", "grad_avg")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "alpha": alpha, "eps": eps, "weight_decay": weight_decay, "momentum": momentum}
        super().__init__(params, settings | {"centered": centered, "maximize": maximize})

    def buffers_used(self, settings: Settings) -> tuple[str, ...]:
        needed = (True, True, settings["momentum"], settings["centered"])
        return tuple(name for name, used in zip(self.buffers, needed) if used)

    @elementwise
    def update(self, param: Array, grad: Array, state: State, lr: Array, settings: Settings) -> Updated:
        grad = _descent(param, grad, settings)
        v = _averaged(state["square_avg"], grad * grad, settings["alpha"])
        new = {"step": state["step"] + 1, "square_avg": v}
        if settings["centered"]:
            mean = new["grad_avg"] = _averaged(state["grad_avg"], grad, settings["alpha"])
            v = np.maximum(v - mean * mean, 0)  # under a steady gradient, rounding can take it below 0
        move = grad / (np.sqrt(v) + settings["eps"])
        if settings["momentum"]:
            move = new["momentum_buffer"] = settings["momentum"] * state["momentum_buffer"] + move
        return param - _cast(lr, param.dtype) * move, new


class Adagrad(Optimizer):
    """p ← p − lr · g / (√s + eps), where s is the sum of every g² so far.

    After t steps, the rate is lr / (1 + t · lr_decay).
    """

    buffers = ("step", "sum")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "lr_decay": lr_decay, "weight_decay": weight_decay, "eps": eps}
        start = {"initial_accumulator_value": initial_accumulator_value}
        super().__init__(params, settings | start | {"maximize": maximize})

    def add_param_group(self, group: Mapping[str, Any]) -> None:
        super().add_param_group(group)
        for p in self.param_groups[-1].params:
            self.state[p]["sum"].data = self.param_groups[-1]["initial_accumulator_value"]

    @elementwise
    def update(self, param: Array, grad: Array, state: State, lr: Array, settings: Settings) -> Updated:
        grad = _descent(param, grad, settings)
        total, rate = state["sum"] + grad * grad, lr / (1 + state["step"] * settings["lr_decay"])
        move = grad / (np.sqrt(total) + settings["eps"])
        return param - _cast(rate, param.dtype) * move, {"step": state["step"] + 1, "sum": total}


class Adadelta(Optimizer):
    """p ← p − lr · Δ, with Δ = g · √(u + eps) / √(v + eps).

    v and u are moving averages of g² and Δ² that keep `rho` of their past. So Δ is in the unit of p.
    """

    buffers = ("step", "square_avg", "acc_delta")

    def __init__(
        self,
        params: Iterable[Any],
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        *,
        maximize: bool = False,
    ) -> None:
        settings = {"lr": lr, "rho": rho, "eps": eps, "weight_decay": weight_decay, "maximize": maximize}
        super().__init__(params, settings)

    @elementwise
    def update(self, param: Array, grad: Array, state: State, lr: Array, settings: Settings) -> Updated:
        grad, rho, eps = _descent(param, grad, settings), settings["rho"], settings["eps"]
        v = _averaged(state["square_avg"], grad * grad, rho)
        move = grad * np.sqrt((state["acc_delta"] + eps) / (v + eps))
        u = _averaged(state["acc_delta"], move * move, rho)
        new = {"step": state["step"] + 1, "square_avg": v, "acc_delta": u}
        return param - _cast(lr, param.dtype) * move, new
