"""Which attributes an object has, and which of them may be read without their name in any code."""

from types import GeneratorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from ...engine import Op, Value
from .objects import FIELDS, get_attribute, namespace
from .purity import is_opaque, is_settled, is_stock, package_of

FACTS = ("dtype", "inputs", "label", "op", "_op", "_prev")  # of a Value; the tape sees to its numbers
NO_FIELDS = ("__dict__", "__class__", "__weakref__")


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def attributes_of(thing: Any) -> list[str]:
    """The names under which `thing` itself holds something."""
    if isinstance(thing, type):
        return [] if is_settled(thing) else list(vars(thing))
    if is_opaque(thing):
        return [name for name in dir(type(thing)) if not name.startswith("_")]
    bases = [base for base in type(thing).__mro__ if not is_stock(base)]
    fields = [name for base in bases for name, x in vars(base).items() if type(x) in FIELDS]
    names = [*(namespace(thing) or ()), *fields, *(FACTS if isinstance(thing, Value) else ())]
    names += ("strides", "base", "flags") if isinstance(thing, np.ndarray) else ()
    return [name for name in names if type(name) is str and name not in NO_FIELDS]


def can_be_swept(owner: Any, name: str) -> bool:
    """Whether code that reads attributes by computed names is taken to reach this one."""
    if is_special(name) or name.startswith("_abc_") or is_opaque(owner):
        return False
    return not (isinstance(owner, Op | np.ndarray) or (isinstance(owner, ModuleType) and is_stock(owner)))


def is_read_unseen(owner: Any, name: str) -> bool:
    """Whether NumPy, or Python itself, may read this attribute of anything that it meets."""
    package = package_of(type(owner))
    if is_special(name):
        return name.startswith("__array") or (name == "__wrapped__" and package != "builtins")
    if package not in ("numpy", "contextlib") or is_opaque(owner) or isinstance(owner, np.ndarray):
        return isinstance(owner, SimpleNamespace)  # whose `==` and `repr` are written in C
    scratch = dict if package == "numpy" else GeneratorType  # their caches, and their work under way
    return not isinstance(get_attribute(owner, name), scratch)
