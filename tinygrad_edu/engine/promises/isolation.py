"""Promise: an op of your own cannot damage the graph, and its mistakes are reported by name.

Importing this file wraps `Op.__init__`, so that the functions of any op from outside the package are wrapped.
"""

from functools import partial, wraps
from typing import Any

import numpy as np

from ..core import Array, Op, Operand, Rule, Value
from ..modes import setting, thread
from .buffers import as_numbers


def _is_trusted(function: Rule | None) -> bool:
    package, *inner = (getattr(function, "__module__", None) or "").split(".")
    known = package in ("tinygrad_edu", "numpy", "_operator") and inner[:1] != ["random"]
    return function is None or known or type(function) is np.ufunc


def is_isolated(op: Op) -> bool:
    """Whether `op` is a user's."""
    return getattr(op.forward, "__module__", None) == __name__


def _copied(x: Any) -> Any:
    return np.array(x) if isinstance(x, np.ndarray) else x


def _on_copies(function: Rule, *inputs: Any, **options: Any) -> Any:
    """Hand over copies, and copy the answer: `grad *= 2` must not reach into the graph."""
    if any(getattr(x, "requires_grad", False) for x in inputs):
        with setting(sealed=True):
            return function(*map(_copied, inputs), **options)
    return _copied(function(*map(_copied, inputs), **options))


def _forward(function: Rule, announced: bool = False) -> Rule:
    def isolated(*inputs: Any, **options: Any) -> Array:
        call = function if _is_trusted(function) else partial(_on_copies, function)
        run = partial(call, *inputs, **options)
        for listener in thread.state.listeners if announced else ():
            run = partial(listener.forward, function, run)
        out = run()
        return out if isinstance(out, np.ndarray | np.generic | Operand) else as_numbers(out)

    return isolated


def _derivative(name: str, function: Rule, index: int | None) -> Rule:
    """The rule for input number `index`, or with `None` the one rule of a variadic op."""

    def isolated(grad: Array, out: Array, *inputs: Array, **options: Any) -> Any:
        arguments = (grad, out, *inputs)
        if any(isinstance(x, Operand) and not isinstance(x, Value) for x in arguments):
            return function(*arguments, **options)  # symbols, for a formula
        try:
            parts = _on_copies(function, *arguments, **options)
        except Exception as error:
            if not any(isinstance(x, Value) for x in arguments):
                error.add_note(f"in the derivative of the op {name!r}")
                raise
            parts = _as_ops(name, function, index, arguments, options)
        if index is not None:
            return _checked(name, parts, inputs[index])
        if len(parts) != len(inputs):
            raise ValueError("A variadic op's derivative must return a list with one entry per input.")
        return [None if part is None else _checked(name, part, x) for part, x in zip(parts, inputs)]

    return isolated


def _checked(name: str, part: Any, x: Array) -> Array:
    """What a derivative has returned for the input `x`, as something that `x` broadcasts to."""
    if part is None:
        raise TypeError(f"A derivative of the op {name!r} returned None. Is its `return` missing?")
    part, shape = part if hasattr(part, "shape") else np.asarray(part), np.shape(x)
    if shape and not part.shape:
        return _copied(np.broadcast_to(part, shape))
    if part.ndim < len(shape) or any(n not in (1, m) for n, m in zip(shape[::-1], part.shape[::-1])):
        raise ValueError(
            f"A derivative of the op {name!r} returned shape {part.shape} for an input of shape "
            f"{shape}. It must have the input's shape, or one that the input broadcasts to."
        )
    return part


def _as_ops(name: str, rule: Rule, index: int | None, arguments: tuple[Array, ...], options: Any) -> Any:
    """The rule only works on arrays. Run as an op it gets them, at the price of any further derivative."""
    if index is not None:
        return _first_order_only(name, rule, len(arguments))(*arguments, **options)

    def entry(i: int, *xs: Array, **how: Any) -> Array:
        part = _on_copies(rule, *xs, **how)[i]
        return np.zeros_like(xs[i + 2]) if part is None else np.asarray(part)

    return [
        _as_ops(name, lambda *xs, i=i, **how: entry(i, *xs, **how), i, arguments, options)
        for i in range(len(arguments) - 2)
    ]


def _first_order_only(name: str, rule: Rule, inputs: int) -> Op:
    def refuse(*_: Any, **__: Any) -> None:
        raise TypeError(
            f"The derivative of the op {name!r} only works on arrays, so it cannot be differentiated "
            "again. Write it in operators and NumPy functions that Values support."
        )

    def transposed(tangent: Array, out: Array, grad: Array, *saved: Array, **options: Any) -> Array:
        """A rule is linear in `grad`, so trying it on each unit vector gives forward mode."""
        slopes = np.zeros_like(grad)
        for position in np.ndindex(slopes.shape):
            unit = np.zeros_like(grad)
            unit[position] = 1
            slopes[position] = np.sum(_on_copies(rule, unit[()], *saved, **options) * tangent)
        return slopes

    return Op(name, _forward(rule), _derivative(name, transposed, 0), *[refuse] * (inputs - 1))


def _isolating(init: Any) -> Any:
    @wraps(init)
    def __init__(op: Op, name: Any, forward: Any, *rules: Any, **traits: Any) -> None:
        has_rules = rules and all(rule is None or callable(rule) for rule in rules)
        if not (isinstance(name, str) and callable(forward) and has_rules):
            raise TypeError(
                "An Op takes a name, a forward function and one derivative (or None) per input, as in "
                'Op("square", lambda x: x * x, lambda grad, out, x: grad * 2 * x).'
            )
        init(op, name, forward, *rules, **traits)
        if not all(map(_is_trusted, (forward, *rules))):
            op.forward = _forward(forward, announced=not (op.composite or _is_trusted(forward)))
            op.derivatives = tuple(
                rule and _derivative(name, rule, None if op.variadic else i) for i, rule in enumerate(rules)
            )

    return __init__


Op.__init__ = _isolating(Op.__init__)  # type: ignore[method-assign]
