"""Refusing a weight that is computed, such as `Value(array) * 0.01`, since nothing would train it.

A module may well hold computed Values: `forward` leaves results in attributes. So only two places are
checked, where a weight is clearly meant: the constructor, and an attribute that held a parameter.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

from ..engine import Value, ancestors, thread
from .members import members


def checking_weights(constructor: Callable[..., None]) -> Callable[..., None]:
    """`constructor`, followed by a look at what it has stored."""

    @wraps(constructor)
    def construct(module: Any, /, *args: Any, **kwargs: Any) -> None:
        constructor(module, *args, **kwargs)
        for name, value in members(module, deep=False, wanted=_is_computed):
            if isinstance(value, Value) and (sources := _sources(value)):
                own = {x for _, x in members(module) if isinstance(x, Value)}
                if sources <= own or sources.isdisjoint(own):  # both would be a trial run on some data
                    raise _never_trained(module, name)

    return construct


def check_replacement(module: Any, name: str, new: Value) -> None:
    """Refuse to replace a parameter with the result of arithmetic on a single Value."""
    old = vars(module).get(name)
    was_parameter = isinstance(old, Value) and old.requires_grad and not old.op
    in_dataclass_init = name not in vars(module) and name in getattr(module, "__dataclass_fields__", ())
    is_weight = (was_parameter or in_dataclass_init) and thread.state.scope is None
    if is_weight and sum(x.requires_grad for x in _sources(new)) == 1:
        raise _never_trained(module, name)


def _is_computed(x: Any) -> bool:
    return isinstance(x, Value) and x.op is not None


def _sources(value: Value) -> set[Value]:
    """The leaves and arrays behind it; none if a module made it, or if `grad` is differentiating by it."""
    nodes = [x.node for x in ancestors(value) if x.node]
    if thread.state.transforms or any(node.scope is not None for node in nodes):
        return set()
    return {x for node in nodes for x in node.inputs if not x.op and (x.requires_grad or x.size > 1)}


def _never_trained(module: Any, name: str) -> ValueError:
    return ValueError(
        f"{type(module).__name__}.{name} would be computed from another Value, so it would be no parameter "
        "and would never be trained. Do the arithmetic first: Value(array * 0.01), not Value(array) * 0.01. "
        "To change a parameter, set its .data. What must follow other parameters belongs in forward."
    )
