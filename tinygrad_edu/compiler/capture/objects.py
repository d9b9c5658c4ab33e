"""Looking into Python objects, and changing them, without running any of their code."""

import dataclasses
from collections import OrderedDict
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, SimpleNamespace
from typing import Any

import numpy as np

from ...engine import Op, Value
from ...engine.tree import branches
from .purity import PLAIN

MISSING: Any = object()
FIELDS = (MemberDescriptorType, GetSetDescriptorType)  # how a slot, or an attribute kept in C, is defined


def definition(kind: type, name: str) -> tuple[type | None, Any]:
    """The class that defines `name` for `kind`, and the definition."""
    for base in kind.__mro__:
        if name in vars(base):
            return base, vars(base)[name]
    return None, MISSING


def namespace(thing: Any) -> Any:
    """The attributes that `thing` keeps by name, or `None`."""
    has_one = type(thing).__dictoffset__ or isinstance(thing, type)
    return (
        vars(thing)
        if isinstance(thing, type)
        else object.__getattribute__(thing, "__dict__")
        if has_one
        else None
    )


def get_attribute(owner: Any, name: str) -> Any:
    """What `owner` itself holds under `name`, or `MISSING`. Its class does not stand in for it."""
    field = MISSING if isinstance(owner, type) else definition(type(owner), name)[1]
    if not hasattr(type(field), "__set__"):
        return (namespace(owner) or {}).get(name, MISSING)
    try:
        return field.__get__(owner, type(owner))
    except (AttributeError, ValueError):  # a slot or a cell that is empty
        return MISSING


def put_attribute(owner: Any, name: str, thing: Any) -> None:
    base: Any = type if isinstance(owner, type) else object
    if thing is not MISSING:
        base.__setattr__(owner, name, thing)
    elif get_attribute(owner, name) is not MISSING:
        base.__delattr__(owner, name)


def put_item(holder: Any, key: Any, thing: Any) -> None:
    if thing is MISSING:
        holder.pop(key, None)
    else:
        holder[key] = thing


def intercepts(kind: type, *hooks: str) -> bool:
    """Whether Python code answers for one of `hooks`, such as `__getattribute__`."""
    return any(isinstance(definition(kind, hook)[1], FunctionType) for hook in hooks)


def is_ours(kind: type) -> bool:
    """Whether this package's layers and optimizers look into objects of this class."""
    inherits = any(str(base.__module__).startswith("tinygrad_edu.") for base in kind.__mro__)
    return (inherits and not issubclass(kind, Op)) or hasattr(kind, "parameters")


def holds_values(thing: Any, depth: int = 8) -> bool:
    """Whether a search for parameters would find anything in `thing`."""
    if not (isinstance(thing, dict | list | tuple) and depth):
        return not isinstance(thing, PLAIN) and is_ours(type(thing))
    items = thing.values() if isinstance(thing, dict) else thing
    plain = all(issubclass(kind, PLAIN) for kind in set(map(type, items)))  # a long list of losses, say
    return not plain and any(holds_values(item, depth - 1) for item in items)


def is_array(x: Any) -> bool:
    """Whether `x` holds numbers that can be a compiled program's input."""
    numpy = type(x) in (np.ndarray, np.memmap) or issubclass(type(x), np.generic)
    return numpy and x.dtype.kind in "fiub" and x.dtype.isnative


def is_record(thing: Any) -> bool:
    return type(thing) is SimpleNamespace or dataclasses.is_dataclass(type(thing))


def is_nest(thing: Any) -> bool:
    """Whether `thing` is a container in which arguments may come and results may go."""
    kind = type(thing)
    if kind in (list, tuple, dict, OrderedDict):
        return True
    if issubclass(kind, tuple):
        return hasattr(kind, "_fields") and not namespace(thing)
    if not is_record(thing):
        return False
    fields = branches(thing).values()  # a record, such as a batch: numbers, and nothing but data beside them
    numbers = [isinstance(x, np.ndarray | Value) for x in fields]
    return any(numbers) and all(is_number or isinstance(x, PLAIN) for x, is_number in zip(fields, numbers))
