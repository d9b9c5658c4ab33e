"""An `if` on the numbers that does not keep a function from being compiled."""

from .core import Array, Value
from .modes import thread
from .ops.elementwise import require


class WrongGuessError(Exception):
    """A recording has met numbers for which the function would have taken another route."""


def usually(ok: Array) -> bool:
    """Whether `ok` is true everywhere, for choosing a quick route over one that is always right.

    A recording of the quick route includes the test. A replay that fails it leaves the call to the function.
    """
    holds = bool((ok.frozen() if isinstance(ok, Value) else ok).all())
    if holds and thread.state.listeners:
        require(ok, ok, error=WrongGuessError)
    return holds
