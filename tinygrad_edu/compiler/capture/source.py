"""Python source under construction, with the objects that it refers to."""

import contextlib
import weakref
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

GONE = (AttributeError, LookupError, ValueError)  # what a test raises when the thing it looks at is not there
_BY_VALUE = (int, float, complex, str, bytes, range, slice, tuple, MethodType)


class Source:
    """Guards and replays are generated Python: a chain of `is` tests costs a few nanoseconds a link."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"GONE": GONE, "equal": _equal}
        self.borrowed: list[weakref.ref[Any]] = []
        self._names: dict[int, str] = {}

    def name(self, thing: Any) -> str:
        """An expression for `thing`."""
        if thing is None or isinstance(thing, bool):
            return repr(thing)
        if id(thing) not in self._names:
            hint = getattr(thing, "__name__", "") if callable(thing) and not is_instance(thing) else ""
            hint = hint if hint.isidentifier() else type(thing).__name__
            self._names[id(thing)] = f"{hint if hint.isidentifier() else 'it'}_{len(self._names)}"
            self.namespace[self._names[id(thing)]] = thing
        return self._names[id(thing)]

    def borrow(self, thing: Any, when_gone: Callable[[Any], None]) -> None:
        """Refer to `thing` without keeping it alive, if Python allows that."""
        if id(thing) not in self._names and not isinstance(thing, MethodType):
            with contextlib.suppress(TypeError):
                self.borrowed.append(weakref.ref(thing, when_gone))
                self._names[id(thing)] = f"{self.name(self.borrowed[-1])}()"

    def same(self, expression: str, thing: Any) -> str:
        """A test that `expression` is still `thing`, or an equal number, string or tuple."""
        test = f"{expression} is {self.name(thing)}"
        if _counts_by_value(thing):
            return f"({test} or equal({expression}, {self.name(thing)}))"
        return test

    def function(self, name: str, parameters: str, body: list[str]) -> Callable[..., Any]:
        text = "\n    ".join([f"def {name}({parameters}):", *body])
        defined: dict[str, Callable[..., Any]] = {}
        exec(compile(text, "<tinygrad_edu replay>", "exec"), self.namespace, defined)
        return defined[name]


def is_instance(thing: Any) -> bool:
    """Whether `thing` is an ordinary object, as opposed to a class, a module or a function."""
    kinds = ("module", "function", "method", "builtin_function_or_method", "property")
    return not isinstance(thing, type) and type(thing).__name__ not in kinds


def _equal(a: Any, b: Any) -> bool:
    """Equal in every respect: 1 is not 1.0, and 0.0 is not -0.0."""
    if type(a) is not type(b) or not _counts_by_value(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_equal, a, b))
    return bool(repr(a) == repr(b) if isinstance(a, float | complex | np.inexact) else a == b)


def _counts_by_value(thing: Any) -> bool:
    return type(thing) in _BY_VALUE or isinstance(thing, np.number)


def unless(tests: list[str], then: str) -> list[str]:
    """Lines that run the statement `then` unless all `tests` hold."""
    chain = [f"        {'and ' * bool(i)}{test}" for i, test in enumerate(tests)]
    return ["try:", "    if not (", *chain, f"    ): {then}", f"except GONE: {then}"]
