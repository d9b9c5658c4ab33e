"""`jit`: a function that runs a replay when it has one that fits, and otherwise is the plain function."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, TypeVar, overload

from .budget import WhenAlone
from .dispatch import Compiled
from .native.run.program import STAGES

Function = TypeVar("Function", bound=Callable[..., Any])


@overload
def jit(function: Function, *, strict: bool = False) -> Function: ...
@overload
def jit(*, strict: bool = False) -> Callable[[Function], Function]: ...
def jit(function: Any = None, *, strict: bool = False) -> Any:
    """Compile `function` to native code. It gives the same results, to rounding, only sooner.

    The first call runs as usual and is recorded. Later calls replay the recording for as long as the shapes,
    the Python values and everything else that it read are the same; otherwise they are recorded anew.
    What cannot be followed, such as `.item()` or `print`, makes the function run eagerly, with a warning
    that names each such line and its remedy. With `strict=True` it raises `JitError` instead.

    The result has `.show(stage)`, which returns what one stage of the compiler made of the latest call.
    """
    if function is None:
        return functools.partial(jit, strict=strict)
    if not callable(function):
        raise TypeError(
            f"jit needs a function, not a {type(function).__name__}. Write jit(f), not jit(f(x))."
        )
    return JitFunction(function, strict)


def unasked_jit(function: Callable[..., Any]) -> JitFunction:
    """`jit`, for code that the user did not ask to have compiled. It never warns, nor disturbs a thread."""
    jitted = JitFunction(function, strict=False)
    jitted.compiled.warned, jitted.compiled.budget = True, WhenAlone()
    return jitted


class JitFunction:
    """What `jit` returns. It binds, copies and pickles as the function inside it does."""

    __slots__ = ("__call__", "__dict__", "__weakref__", "compiled")
    __call__: Callable[..., Any]  # `compiled` keeps this pointing straight at the latest replay
    __wrapped__: Callable[..., Any]

    def __init__(self, function: Callable[..., Any], strict: bool) -> None:
        self.__setstate__((function, strict, {}))

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        binds = instance is not None and isinstance(self.__wrapped__, FunctionType | JitFunction)
        return MethodType(self, instance) if binds else self

    def show(self, stage: str = "plan") -> str:
        """One of: "record", "simplify", "fuse", "plan", "llvm", "assembly", "guards"."""
        if stage not in (*STAGES, "guards"):
            raise ValueError(f"There is no stage {stage!r}. Choose from {', '.join(STAGES)} and guards.")
        if not self.compiled.replays:
            raise RuntimeError("Nothing has been compiled yet. Call the function first.")
        replay = self.compiled.replays[0]
        return "\n".join(replay.lines) if stage == "guards" else replay.program.show(stage)

    def __repr__(self) -> str:
        return f"jit({self.__wrapped__!r})"

    # A copy wraps a copy of the function, and compiles its own replays.

    def __reduce__(self) -> str | tuple[Any, ...]:
        function, name = self.__wrapped__, vars(self).get("__qualname__", "")
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        if found is self and self.__module__ != "__main__":
            return str(name)
        own = {key: x for key, x in vars(self).items() if key != "undecorated" and not key.startswith("__")}
        state = self.undecorated if found is self else function, self.compiled.strict, own
        return object.__new__, (JitFunction,), state

    def __setstate__(self, state: tuple[Callable[..., Any], bool, dict[str, Any]]) -> None:
        function, strict, own = state
        self.compiled = Compiled(function, strict, weakref.ref(self))
        functools.update_wrapper(self, function, updated=())
        vars(self).update(own)

    @functools.cached_property
    def undecorated(self) -> Callable[..., Any]:
        """The function, under a name by which pickle can find it: `@jit` has taken its own.

        joblib's workers cannot import a script, so they are sent the function's code in place of a name.
        """
        f = self.__wrapped__
        if not isinstance(f, FunctionType):
            return f
        twin = FunctionType(f.__code__, f.__globals__, f.__name__, f.__defaults__, f.__closure__)
        twin.__kwdefaults__, twin.__qualname__ = f.__kwdefaults__, f"{f.__qualname__}.undecorated"
        twin.__module__ = f.__module__
        return twin
