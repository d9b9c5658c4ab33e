"""What every function of functions does first."""

from collections.abc import Callable
from functools import wraps
from typing import Any

Function = Callable[..., Any]


def replacing(fn: Function) -> Callable[[Function], Function]:
    """A decorator that lends `fn`'s name and signature to the function made from it."""
    if not callable(fn):
        raise TypeError(
            f"Expected a function, but got a {type(fn).__name__}. Write tg.grad(f)(x), not tg.grad(f(x)). "
            "For a Value that is already computed, call .backward()."
        )
    return wraps(fn, assigned=("__name__",), updated=())
