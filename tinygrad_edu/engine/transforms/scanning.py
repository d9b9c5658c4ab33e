"""`scan`: a loop that `jit` can compile once, however long it is."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import random
from ..core import Op
from ..modes import thread
from ..ops import elementwise
from ..promises.dtypes import BARE
from ..tree import branches, is_container, leaves, tree_map
from ..value import Value, apply, as_value
from .script import Script
from .trace import released

Values = list[Value]

# Each result passes through this op, which tells a drawing to roll the loop up.
scanned = Op("scan", lambda x: x, lambda grad, out, x: grad, kind="elementwise", composite=True)


def scan(
    f: Callable[[Any, Any], tuple[Any, Any]],
    init: Any,
    xs: Any = None,
    *,
    length: int | None = None,
    reverse: bool = False,
) -> tuple[Any, Any]:
    """Run `carry, y = f(carry, x)` for each row x of `xs`, and return the last carry and all y, stacked:

        carry, ys = init, []
        for x in xs:
            carry, y = f(carry, x)
            ys.append(y)
        return carry, stack(ys)

    `init`, `xs` and y may be nested in lists, tuples and dicts, and may hold `None`. The carry and y keep
    their nesting and shapes from turn to turn. Without `xs`, give the `length`. With `reverse` the last row
    comes first, and each y still lies where its x does. `f` is handed Values, and may use parameters.
    A result is a plain array if only plain arrays went into it.
    """
    if not callable(f):
        raise TypeError(f"scan needs a function f(carry, x) first, not a {type(f).__name__}.")
    # Copies, so that `f` cannot tell its first turn from the others by the identity of the carry.
    carry = [apply(elementwise.positive, (x,), {}) for x in _as_values(init, "init")]
    body, rows = Turn(f, _nested(init, carry), xs), _as_values(xs, "xs")
    length = _length(rows, length)
    if not length:
        ys = _without_rows(body, carry, rows)
    else:
        loop, roller = (body, carry, rows, length, reverse), thread.state.roller
        carry, ys = (roller and length > 1 and roller(*loop)) or turn_by_turn(*loop)
    return _nested(init, list(map(_handed_out, carry))), _nested(body.y, list(map(_handed_out, ys)))


def turn_by_turn(
    body: Callable[[Values, Values], tuple[Values, Values]],
    carry: Values,
    rows: Values,
    length: int,
    reverse: bool,
) -> tuple[Values, Values]:
    """The loop itself, on flat lists."""
    ys = []
    for t in range(length)[:: -1 if reverse else 1]:
        carry, y = body(carry, [x[t] for x in rows])
        ys.append(y)
    return carry, [np.stack(column) for column in zip(*(ys[::-1] if reverse else ys))]  # type: ignore[misc]


class Turn:
    """`f` on flat lists of Values. Each turn keeps to the nesting and shapes of `init` and the first `y`."""

    def __init__(self, f: Callable[[Any, Any], Any], init: Any, xs: Any) -> None:
        self.f, self.init, self.xs, self.y, self.has_run = f, init, xs, None, False

    def __call__(self, carry: Values, row: Values) -> tuple[Values, Values]:
        return self.flattened(self.f(*self.arguments(carry, row)))

    def arguments(self, carry: Values, row: Values) -> tuple[Any, Any]:
        return _nested(self.init, carry), _nested(self.xs, row)

    def flattened(self, returned: Any) -> tuple[Values, Values]:
        if not (isinstance(returned, tuple | list) and len(returned) == 2):
            found = f"{len(returned)} things" if is_container(returned) else f"a {type(returned).__name__}"
            raise TypeError(
                f"The function given to scan must return a pair (carry, y), but it returned {found}. "
                "If there is no y, return (carry, None)."
            )
        if not self.has_run:
            self.y, self.has_run = _nested(returned[1], _as_values(returned[1], "y")), True
        return _like(returned[0], self.init, "carry"), _like(returned[1], self.y, "y")


def _as_values(tree: Any, name: str) -> Values:
    try:
        values = [as_value(x, BARE) for x in leaves(tree) if x is not None]
    except TypeError as error:
        raise TypeError(f"scan's {name} may only hold numbers, arrays, Values and None. {error}") from None
    # While `jit` records, an array's stand-in becomes a Value too.
    return [x if type(x) is Value else apply(elementwise.positive, (x,), {}) for x in values]


def _nested(tree: Any, new: list[Any]) -> Any:
    """The nesting of `tree`, with `new` in the places that do not hold `None`."""
    remaining = iter(new)
    return tree_map(lambda x: None if x is None else next(remaining), tree)


def _like(new: Any, old: Any, name: str) -> Values:
    """The Values of `new` in the order of `old`, whose nesting and shapes it must have."""
    if type(new) is type(old) is Value and new.shape == old.shape:
        return [new]
    if is_container(new) and is_container(old):
        ours, theirs = branches(new), branches(old)
        if ours.keys() == theirs.keys():
            return [x for key in theirs for x in _like(ours[key], theirs[key], f"{name}[{key!r}]")]
    elif not is_container(new) and _described(new) == _described(old):
        return _as_values(new, name)
    advice = (
        "give init the like of what f returns" if name.startswith("carry") else "pad it, or use a for loop"
    )
    raise ValueError(
        f"In scan, {name} was {_described(old)} and has become {_described(new)}. "
        f"It must be alike in every turn: {advice}."
    )


def _described(x: Any) -> str:
    if is_container(x):
        return f"a dict with the keys {list(x)}" if isinstance(x, dict) else f"a sequence of {len(x)}"
    return "None" if x is None else f"of shape {x.shape if hasattr(x, 'shape') else np.shape(x)}"


def _length(rows: Values, length: int | None) -> int:
    if any(not x.ndim for x in rows):
        raise ValueError(
            "scan goes along the first axis of everything in xs, but xs holds a single number. A list counts "
            "as nesting: make it an array with np.array or tg.stack. For n turns without xs, pass length=n."
        )
    lengths = {len(x) for x in rows} | (set() if length is None else {operator.index(length)})
    if not lengths:
        raise ValueError("scan needs xs to go along, or length=n.")
    if len(lengths) > 1 or min(lengths) < 0:
        given = f"xs has first axes of {[len(x) for x in rows]} and length is {length}"
        raise ValueError(f"scan needs one number of turns, zero or more, but {given}.")
    return lengths.pop()


def _without_rows(body: Turn, carry: Values, rows: Values) -> Values:
    """The ys of no turns at all. Only a turn can tell their shapes, so one is tried on zeros."""
    with Script([random.counter]).recording():
        _, y = body(carry, [Value.around(np.zeros(x.shape[1:], x.dtype)[()], x.dtype_rank) for x in rows])
    return [Value.around(np.zeros((0, *x.shape), x.dtype), x.dtype_rank) for x in y]


def _handed_out(x: Value) -> Any:
    return released(x) if x.dtype_rank == BARE and not x.requires_grad else scanned(x)
