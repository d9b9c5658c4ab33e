"""Looking into Python objects without running any of their code."""

import functools
from types import BuiltinMethodType, FunctionType, MethodType, MethodWrapperType, ModuleType
from types import MemberDescriptorType as Slot
from typing import Any

from ...engine import Op
from .guards import MISSING
from .purity import is_library, is_opaque


def definition(kind: type, name: str) -> tuple[type | None, Any]:
    """The class that defines `name` for `kind`, and the definition."""
    return next(((base, vars(base)[name]) for base in kind.__mro__ if name in vars(base)), (None, MISSING))


def attributes_of(thing: Any) -> list[tuple[Any, str]]:
    """The names that `thing` answers to, each with the object that has it."""
    if isinstance(thing, type):
        return [
            (base, name) for base in thing.__mro__ if not is_library(base.__module__) for name in vars(base)
        ]
    if is_opaque(thing):
        return [(thing, name) for name in dir(type(thing)) if not name.startswith("_")]
    bases = [base for base in type(thing).__mro__ if not is_library(base.__module__)]
    slots = [name for base in bases for name, x in vars(base).items() if type(x) is Slot]
    names = [*getattr(thing, "__dict__", ()), *slots]
    return [(thing, name) for name in names if isinstance(name, str) and not name.startswith("__")]


def carried(thing: Any) -> list[Any]:
    """What a callable other than a plain function brings along."""
    if isinstance(thing, MethodType):
        return [thing.__self__, thing.__func__]
    if isinstance(thing, BuiltinMethodType | MethodWrapperType):
        return [] if isinstance(thing.__self__, ModuleType) else [thing.__self__]
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, property):
        return [thing.fget, thing.fset]
    return [thing.__func__] if isinstance(thing, staticmethod | classmethod) else []


def can_be_swept(owner: Any, name: str) -> bool:
    """Whether `getattr` with a computed name is taken to reach this attribute."""
    library = isinstance(owner, ModuleType) and is_library(owner.__name__)
    return not (
        library
        or is_opaque(owner)
        or name.startswith(("__", "_abc_"))
        or isinstance(owner, Op | FunctionType)
    )


def is_ours(kind: type) -> bool:
    """Whether this package's layers and optimizers look into objects of this class."""
    inherits = any(str(base.__module__).startswith("tinygrad_edu.") for base in kind.__mro__)
    return (inherits and not issubclass(kind, Op)) or hasattr(kind, "parameters")


def holds_values(thing: Any, depth: int = 8) -> bool:
    """Whether a search for parameters would find anything in `thing`."""
    if isinstance(thing, dict | list | tuple) and depth:
        items = thing.values() if isinstance(thing, dict) else thing
        return any(holds_values(item, depth - 1) for item in items)
    return is_ours(type(thing))
