"""What a failed check says."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..engine import Op, Value


class GradientError(AssertionError):
    """A gradient is wrong, or could not be checked at all. What does not apply is `None`.

    Attributes:
        inputs: the arguments at which it happened, with arrays in place of Values.
        argument: the position of the argument whose gradient is wrong, or the name of the parameter.
        index: the element of that argument.
        expected: the slope that finite differences measure.
        actual: the slope that the backward pass gives.
        upstream: the gradient that was sent back from the output. Both slopes are weighted by it.
        order: 1 for the gradient, 2 for the gradient of the gradient.
        op: the `Op` whose derivative is at fault.
    """

    def __init__(
        self,
        summary: str,
        inputs: tuple[Any, ...] | None = None,
        *,
        argument: int | str | None = None,
        index: tuple[int, ...] | None = None,
        expected: float | None = None,
        actual: float | None = None,
        upstream: Any = None,
        order: int = 1,
        op: Op | None = None,
        hint: str = "",
    ) -> None:
        super().__init__(summary)
        self.inputs, self.argument, self.index = inputs, argument, index
        self.expected, self.actual, self.upstream = expected, actual, upstream
        self.order, self.op, self.hint = order, op, hint

    def rows(self) -> list[tuple[str, str]]:
        """The facts, each as a name and a text."""
        rows = [(f"input {i}", shown(x)) for i, x in enumerate(self.inputs or ())]
        if self.upstream is not None:
            rows.append(("upstream", shown(self.upstream)))
        if self.argument is not None:
            rows.append(("argument", str(self.argument)))
        if self.expected is not None:
            rows += [
                ("index", "a random direction" if self.index is None else str(self.index)),
                ("expected", f"{self.expected:.8g} (finite differences)"),
                ("actual", f"{self.actual:.8g} (backward pass)"),
            ]
        return rows

    def __str__(self) -> str:
        table = [f"  {name:9} {text}".replace("\n", "\n" + " " * 12) for name, text in self.rows()]
        return "\n".join([self.args[0], *table, self.hint]).rstrip()


@contextmanager
def no_exit() -> Iterator[None]:
    """Keep the code under check from ending the program, which would look like a success."""
    try:
        yield
    except SystemExit as exit:
        raise GradientError(f"The code under check called sys.exit({exit.code!r}).") from exit


def likely_mistake(expected: float, actual: float, kink: bool) -> str:
    """What the two slopes suggest, if anything."""
    if kink:
        return (
            "The function has a kink here. Any slope between those on either side will do, but not "
            f"{actual}, which spreads to every weight. Look for a 0 / 0, as in x / abs(x) for np.sign(x)."
        )
    if not np.isfinite(actual):
        return f"The function is smooth here, yet its gradient is {actual}."
    if not expected or not actual:
        return ""
    ratio = actual / expected
    return "The sign is wrong." if abs(ratio + 1) < 1e-5 else f"It is {ratio:.6g} times what it should be."


def shown(x: Any) -> str:
    """An input with all its digits, so that it can be typed in again."""
    if isinstance(x, Value | np.ndarray | np.generic):
        array = x.numpy() if isinstance(x, Value) else np.asarray(x)
        text = np.array2string(array, separator=", ", threshold=40, edgeitems=2, floatmode="unique")
        return text + f"  shape {array.shape}" * bool(array.ndim)
    return repr(x)
