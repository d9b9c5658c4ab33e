"""What is known of code and objects that cannot be watched line by line, or need not be."""

import functools
import re
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...engine import Value
from ...engine.callers import is_library_file

# Objects of these types never change.
PLAIN = (
    *(int, float, complex, str, bytes, range, slice, type(None), type(...), re.Pattern, type(sys.float_info)),
    *(np.number, np.bool_, np.dtype, np.finfo, np.iinfo, np.ufunc),
)
# Python code that is not watched either, since it is known to keep no state and to have no effects.
UNWATCHED = ("tinygrad_edu", "numpy", "contextlib")
# The ways in which the pure packages read an attribute that the caller's code does not spell out.
READERS = {
    *("getattr", "hasattr", "setattr", "delattr", "vars", "dir", "attrgetter", "methodcaller"),
    *("format", "format_map", "__dict__", "__getattribute__", "__setattr__", "__delattr__", "__dir__"),
    *("__getstate__", "__reduce__", "__reduce_ex__", "__get__", "__set__"),
}
_PURE_PACKAGES = {
    *("builtins", "math", "cmath", "operator", "_operator", "itertools", "functools", "_functools"),
    *("collections", "_collections", "_bisect", "_heapq", "_abc", "typing", "_typing", "types", "numpy"),
}
_IMPURE_BUILTINS = {"print", "input", "open", "exec", "eval", "breakpoint", "globals", "locals", "__import__"}
_IMPURE_MODULES = {"random", "numpy.random", "time", "datetime", "os", "sys", "_io", "_random"}
_IMPURE_NUMPY = re.compile(r"save|load|fromfile|genfromtxt|memmap|fromregex|[gs]eterr$|[gs]et_print")
_STATEFUL = ("numpy.random", "pandas")
_IMMUTABLE_TYPE = 1 << 8  # a flag that no class written in Python has
# Types from the pure packages whose contents no guard covers.
_HIDING: tuple[type, ...] = (
    *(bytearray, memoryview, types.MappingProxyType, np.void, np.ma.MaskedArray, type(functools.cache(int))),
    *(type({}.keys()), type({}.values()), type({}.items())),
)


def package_of(defined: Any) -> str:
    """The package that a class, a function or a module says it belongs to."""
    return str(defined.__name__ if isinstance(defined, types.ModuleType) else defined.__module__).partition(
        "."
    )[0]


def is_stock(defined: Any) -> bool:
    """Whether a class, a function or a module is in one of the packages that are not watched."""
    return package_of(defined) in UNWATCHED


def is_pythons(defined: Any) -> bool:
    """Whether it is in Python's own library. A user's `code.py`, or a class made by `abc`, only claims so."""
    if package_of(defined) not in sys.stdlib_module_names:
        return False
    is_module = isinstance(defined, types.ModuleType)
    home = vars(defined if is_module else sys.modules.get(defined.__module__, types))
    return is_library_file(home.get("__file__") or "<frozen >") and (
        is_module or home.get(defined.__name__) is defined
    )


def is_settled(kind: type) -> bool:
    """Whether a class is part of the language or of the engine, and so is taken to stay as it is.

    `Value` is not: students give it methods of their own.
    """
    if is_pythons(kind) and kind.__module__ in ("abc", "collections.abc", "typing"):
        return True
    is_core = f"{kind.__module__}.".startswith(("tinygrad_edu.engine.", "tinygrad_edu.compiler."))
    return is_built_in(kind) or (is_core and kind is not Value)


def is_plain(thing: Any) -> bool:
    """Whether there is nothing about `thing` that could change. A subclass of `int`, say, may have more."""
    kind = type(thing)
    return kind in (object, types.CodeType) or (
        issubclass(kind, PLAIN) and (is_built_in(kind) or is_stock(kind))
    )


def is_built_in(kind: type) -> bool:
    """Whether a class is written in C, and cannot be changed."""
    return bool(kind.__flags__ & _IMMUTABLE_TYPE)


def is_reader(thing: Any) -> bool:
    """Whether `thing` is written in C, and may read any attribute of what it is handed."""
    if not callable(thing) or not is_built_in(type(thing)) or type(thing) is types.FunctionType:
        return False
    return thing is not format and getattr(thing, "__name__", type(thing).__name__) in READERS


def is_impure(thing: Any) -> bool:
    """Whether calling, indexing or iterating over `thing` may have an effect or a varying result."""
    if isinstance(thing, np.ufunc):  # SciPy's are pure too, but one from `np.frompyfunc` calls anything
        return thing.__name__.endswith("(vectorized)")
    if isinstance(thing, PLAIN):
        return False
    if isinstance(thing, types.ModuleType):
        return thing.__name__ in _IMPURE_MODULES
    if isinstance(thing, types.MethodType | types.BuiltinMethodType | types.MethodWrapperType):
        owner = thing.__self__
        if owner is not None and not isinstance(owner, types.ModuleType):
            return is_opaque(owner) or (isinstance(owner, type) and is_impure(owner))
    module = str(getattr(thing, "__module__", "")) if callable(thing) else ""
    if module.startswith("numpy"):
        return module.startswith("numpy.random") or bool(_IMPURE_NUMPY.match(getattr(thing, "__name__", "")))
    if isinstance(thing, type):
        return module in _IMPURE_MODULES
    if isinstance(thing, types.BuiltinFunctionType):
        return module.partition(".")[0] not in _PURE_PACKAGES or thing.__name__ in _IMPURE_BUILTINS
    usable = {"__call__", "__getitem__", "__iter__", "__array__", "__float__", "__enter__"}
    return is_opaque(thing) and not usable.isdisjoint(dir(type(thing)))


def is_opaque(thing: Any) -> bool:
    """Whether `thing` keeps state where changes cannot be seen: a file, a generator, a DataFrame."""
    return not isinstance(thing, (*PLAIN, type, types.ModuleType)) and _is_opaque_type(type(thing))


def _is_opaque_type(kind: type) -> bool:
    if issubclass(kind, _HIDING) or any(str(base.__module__).startswith(_STATEFUL) for base in kind.__mro__):
        return True
    compiled = [base for base in kind.__mro__[:-1] if _is_compiled(base)]
    return any(
        issubclass(base, Iterator) or base.__module__.partition(".")[0] not in _PURE_PACKAGES
        for base in compiled
    )


def _is_compiled(kind: type) -> bool:
    module = vars(kind).get("__module__")
    private = isinstance(module, str) and module.startswith("_") and not module.startswith("__")
    return is_built_in(kind) or module is None or private
