"""Python source under construction, with the objects that it refers to."""

import contextlib
import weakref
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

GENERATED = "<tinygrad_edu replay>"  # the file that this source claims to come from
GONE = (AttributeError, LookupError, ValueError)  # what a test raises when the thing it looks at is not there
_NAMED = (type, FunctionType, BuiltinFunctionType, ModuleType)
_BY_VALUE = (int, float, complex, str, bytes, range, slice, tuple, MethodType)


class Source:
    """Guards and replays are generated Python: a chain of `is` tests costs a few nanoseconds a link."""

    def __init__(self) -> None:
        self.namespace: dict[str, Any] = {"GONE": GONE, "equal": _equal}
        self.borrowed: list[weakref.ref[Any]] = []
        self._names: dict[int, str] = {}

    def name(self, thing: Any) -> str:
        """An expression for `thing`."""
        if thing is None or type(thing) is bool:
            return repr(thing)
        if id(thing) not in self._names:
            hint = thing.__name__ if isinstance(thing, _NAMED) else type(thing).__name__
            self._names[id(thing)] = (
                f"{hint if hint.isidentifier() and hint.isascii() else 'it'}_{len(self._names)}"
            )
            self.namespace[self._names[id(thing)]] = thing
        return self._names[id(thing)]

    def key(self, key: Any) -> str:
        """An expression for a key, which may be an equal of it."""
        return repr(key) if type(key) in (int, str) else self.name(key)

    def borrow(self, thing: Any, when_gone: Callable[[Any], None]) -> None:
        """Refer to `thing` without keeping it alive, if Python allows that."""
        if id(thing) not in self._names and not isinstance(thing, MethodType):
            with contextlib.suppress(TypeError):
                self.borrowed.append(weakref.ref(thing, when_gone))
                self._names[id(thing)] = f"{self.name(self.borrowed[-1])}()"

    def same(self, expression: str, thing: Any) -> str:
        """A test that `expression` is still `thing`, or an equal number, string or tuple."""
        test = f"{expression} is {self.name(thing)}"
        if counts_by_value(thing):
            return f"({test} or equal({expression}, {self.name(thing)}))"
        return test

    def function(self, name: str, parameters: str, body: list[str], **more: Any) -> Callable[..., Any]:
        """A function with this body. It keeps alive only the objects that it names, and `more`."""
        text = "\n    ".join([f"def {name}({parameters}):", *body])
        defined: dict[str, Any] = {}
        used = dict(more)
        exec(compile(text, GENERATED, "exec"), used, defined)
        used.update({x: self.namespace[x] for x in defined[name].__code__.co_names if x in self.namespace})
        return defined[name]  # type: ignore[no-any-return]


def _equal(a: Any, b: Any) -> bool:
    """Equal in every respect: 1 is not 1.0, and 0.0 is not -0.0."""
    if type(a) is not type(b) or not counts_by_value(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(_equal, a, b))
    return bool(repr(a) == repr(b) if isinstance(a, float | complex | np.inexact | slice | range) else a == b)


def counts_by_value(thing: Any) -> bool:
    """Whether an equal will do in place of `thing`."""
    return type(thing) in _BY_VALUE or isinstance(thing, np.number)


def unless(tests: list[str], then: str) -> list[str]:
    """Lines that run the statement `then` unless all `tests` hold."""
    return ["try:", *(f"    if not ({test}): {then}" for test in tests), f"except GONE: {then}"]
