"""Stores: the effects that a replay can have too, such as `self.out = h` or `mean = 0.9 * mean + x`.

What such a slot holds before the call is one more argument, and what it holds afterwards one more result.
"""

from typing import Any

from ...engine import Value
from ...engine.tree import leaves
from .guards import Guard
from .objects import is_array, is_nest
from .purity import PLAIN


def holds_numbers(thing: Any) -> bool:
    """Whether `thing` is an array or a Value, or a nest of nothing but those and plain data."""
    try:
        found = leaves(thing, is_nest)
    except RecursionError:  # it holds itself
        return False
    return all(
        isinstance(x, Value) or is_array(x) or (x is not thing and isinstance(x, PLAIN)) for x in found
    )


def is_store(guard: Guard) -> bool:
    """Whether a broken guard is a store. A Python number is none: each new one would need a recording."""
    if not guard.slot:
        return False
    now = guard.slot.get()
    return now is None or type(now) is bool or holds_numbers(now)


def is_first_store(guard: Guard) -> bool:
    """Whether a broken guard looks like setting up, so that the next call is the one to record.

    A new attribute does. So does the first graph in a slot, which the next call may want to go back through.
    """
    if guard.slot:
        return is_store(guard) and has_graph(guard.slot.get()) and not has_graph(guard.held)
    space, before = guard.held or ({}, ())
    added = [space[name] for name in space.keys() - before]
    return bool(added) and len(space) == len(before) + len(added) and all(map(holds_numbers, added))


def has_graph(thing: Any) -> bool:
    return holds_numbers(thing) and any(isinstance(x, Value) and x.op for x in leaves(thing, is_nest))
