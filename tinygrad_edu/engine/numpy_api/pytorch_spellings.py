"""Errors that answer a habit from another library with the spelling that works here."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, NoReturn, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

NO_DEVICES = "Everything runs on the CPU, so leave the call out. For another dtype, use .astype(np.float32)."
KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}
TENSOR_METHODS = {
    "view": "Use .reshape(...).",
    "unsqueeze": "Use np.expand_dims(v, axis), or index with None, as in v[:, None].",
    "permute": "Use .transpose(...), which takes all axes in their new order.",
    "expand": "Use np.broadcast_to(v, shape).",
    "contiguous": "A Value has no memory layout, so leave the call out.",
    "numel": "Use .size.",
    "dim": "Use .ndim.",
    "clone": "Use .copy().",
    "clamp": "Use .clip(low, high).",
    "pow": "Use v ** n.",
    "masked_fill": "Use tg.where(mask, number, v).",
    "requires_grad_": "Set v.requires_grad = True.",
    "retain_grad": "Every node keeps its .grad, so leave the call out.",
    "zero_grad": "Set v.grad = 0, or call zero_grad() on the model or the optimizer.",
    "_backward": "To go node by node, loop over tg.backward_steps(loss). For a new op, use tg.Op.",
    "grad_fn": "Use .op and .inputs, or tg.draw(v).",
    **dict.fromkeys(("matmul", "mm"), "Use a @ b."),
    **dict.fromkeys(("float", "double", "long"), "Use .astype(np.float32), or another dtype."),
    **dict.fromkeys(("to", "cpu", "cuda", "device"), NO_DEVICES),
}


class _Missing:
    """An attribute that is not there. A `__getattr__` would slow down every attribute that is."""

    def __init__(self, name: str, advice: str) -> None:
        self.name, self.advice = name, advice

    def __get__(self, instance: Any, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no attribute {self.name!r}. {self.advice}")


def advise(cls: type, advice: Mapping[str, str]) -> None:
    """Make looking for each of these attributes of `cls` fail with its advice."""
    for name, text in advice.items():
        setattr(cls, name, _Missing(name, text))


def with_numpy_keywords(function: Function) -> Function:
    """`function`, which now answers `dim=` with `axis=`."""

    @wraps(function)
    def checked(*args: Any, **options: Any) -> Any:
        for name in options:
            if name in KEYWORDS:
                raise TypeError(f"{function.__name__}() takes {KEYWORDS[name]}=, as in NumPy, not {name}=.")
        return function(*args, **options)

    return cast(Function, checked)
