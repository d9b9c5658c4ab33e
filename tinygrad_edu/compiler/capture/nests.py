"""The containers in which arguments come and results go: tuples, lists, dicts and simple records."""

import dataclasses
import operator
from collections import OrderedDict
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...engine import Value
from .purity import PLAIN


def is_nest(thing: Any) -> bool:
    return is_collection(thing) or _is_record(thing)


def is_collection(thing: Any) -> bool:
    named = isinstance(thing, tuple) and hasattr(thing, "_fields")
    return named or type(thing) in (list, tuple, dict, OrderedDict)


def _is_record(thing: Any) -> bool:
    """A dataclass or a namespace with numbers in it and nothing but data, such as a batch."""
    if type(thing) is not SimpleNamespace and not dataclasses.is_dataclass(type(thing)):
        return False
    fields = branches(thing).values()
    numbers = [isinstance(x, np.ndarray | Value) for x in fields]
    return any(numbers) and all(is_number or isinstance(x, PLAIN) for x, is_number in zip(fields, numbers))


def branches(nest: Any) -> dict[Any, Any]:
    """The items, by key, position or attribute name."""
    if is_collection(nest):
        return dict(nest if isinstance(nest, dict) else enumerate(nest))
    if hasattr(nest, "__dict__"):
        return dict(vars(nest))
    return {field.name: getattr(nest, field.name, None) for field in dataclasses.fields(nest)}


def builder(nest: Any) -> Callable[[list[Any]], Any]:
    """A function that makes a nest like this one from a list of items."""
    kind, keys = type(nest), list(branches(nest))
    if isinstance(nest, dict):
        return lambda items: kind(zip(keys, items))
    if is_collection(nest):
        return getattr(kind, "_make", kind)

    def record(items: list[Any]) -> Any:
        made = SimpleNamespace() if kind is SimpleNamespace else object.__new__(kind)
        for key, item in zip(keys, items):
            object.__setattr__(made, key, item)  # it may be frozen
        return made

    return record


def rebuilt(nest: Any, items: list[Any]) -> Any:
    """`nest` with other items; the very same object if they are its own."""
    return nest if all(map(operator.is_, items, branches(nest).values())) else builder(nest)(items)


def refill(nest: Any, items: dict[Any, Any]) -> None:
    """Give a list, a dict or a record other branches, in place."""
    if isinstance(nest, list):
        nest[:] = items.values()
    elif isinstance(nest, dict):
        nest.clear()
        nest.update(items)
    else:
        for name, item in items.items():
            object.__setattr__(nest, name, item)
