"""What a callable takes, and what it brings along besides, found without calling it."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any


def takes(function: Callable[..., Any], count: int) -> bool:
    """Whether `function` can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # a built-in function that does not say
        pass
    return True


def wrapped_in(thing: Any) -> list[Any]:
    """The parts of a bound method, a partial, a property, or a static or class method."""
    if isinstance(thing, MethodType):
        return [thing.__self__, thing.__func__]
    if isinstance(thing, BuiltinMethodType | MethodWrapperType):
        return [] if isinstance(thing.__self__, ModuleType) else [thing.__self__]
    if isinstance(thing, partial):
        return [thing.func, thing.args, thing.keywords]
    if isinstance(thing, property):
        return [thing.fget, thing.fset, thing.fdel]
    return [thing.__func__] if isinstance(thing, staticmethod | classmethod) else []


def cells_of(function: FunctionType) -> dict[str, CellType]:
    """The variables that `function` shares with the functions around it."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or ()))


def enclosed_by(function: FunctionType) -> Iterator[Any]:
    """What those variables hold."""
    for cell in cells_of(function).values():
        with suppress(ValueError):  # a variable that is not set yet
            yield cell.cell_contents


def inner_code(code: CodeType) -> list[CodeType]:
    """`code`, with its comprehensions and inner functions."""
    return [code, *(inner for x in code.co_consts if isinstance(x, CodeType) for inner in inner_code(x))]


def captured(function: Any) -> list[Any]:
    """All that a callable can reach in one step. Functions of other modules are left out of its globals."""
    if not isinstance(function, FunctionType):
        return [*wrapped_in(function), getattr(getattr(function, "__self__", function), "__dict__", None)]
    space = function.__globals__
    named = [space.get(name) for code in inner_code(function.__code__) for name in code.co_names]
    own = [x for x in named if getattr(x, "__globals__", space) is space]
    return [function.__defaults__, function.__kwdefaults__, *enclosed_by(function), *own]
