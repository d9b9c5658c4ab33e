"""Calling a function many times as if each call were the first, and leaving no trace.

Finite differences need the same dropout mask and the same running statistics in every evaluation, and
they need float64. The model must come out of it as it went in.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ..engine import NDArray, Op, Options, Snapshot, Value, random, setting, trial_run
from ..engine.closures import captured
from ..engine.snapshot import rewinding
from ..nn import Module


class Sandbox(Snapshot):
    """Knows everything that a call may change: `reset` puts it back between calls, `restore` for good.

    It searches the function and its arguments, and as a listener it hears of any other Value in use.
    """

    def __init__(self, *roots: Any) -> None:
        super().__init__()
        self.data: dict[Value, NDArray] = {}  # what each kept Value holds at the start of a call
        self.modules: list[Module] = []
        self._seen: dict[tuple[int, bool], Any] = {}
        for root in roots:
            self._search(root, owned=False)

    def keep(self, value: Value) -> None:
        """Set aside the buffers of a Value from outside, and give it a float64 copy to work with."""
        super().keep(value)
        if value in self.kept and value not in self.data:
            self.data[value] = value.frozen().astype(np.float64 if value.dtype.kind == "f" else value.dtype)

    def op(self, op: Op, inputs: tuple[Value, ...], options: Options, result: Value) -> None:
        for value in inputs:
            self.keep(value)

    def reset(self) -> None:
        """Get ready for a call."""
        for undo in self.undo:
            undo()
        for value, data in self.data.items():
            value.buffer, value.grad_buffer = data, None

    def _search(self, x: Any, owned: bool) -> None:
        """Note the state within reach of `x`. Containers and arrays count if they are `owned` by a Module."""
        if isinstance(x, int | float | str) or (id(x), owned) in self._seen:
            return
        self._seen[id(x), owned] = x  # held, so that nothing else can take its id
        inside: Any = ()
        if isinstance(x, Value):
            self.keep(x)
        elif isinstance(x, Module):
            self.modules += [] if owned else [x]
            inside, owned = [vars(x)], True
        elif isinstance(x, dict | list | tuple):
            inside = x.values() if isinstance(x, dict) else x
            if owned and not isinstance(x, tuple):
                self.undo.append(partial(_refill, x, x.copy()))
        elif isinstance(x, np.ndarray) and owned and x.flags.writeable:
            self.undo.append(partial(np.copyto, x, x.copy()))
        elif undo := rewinding(x):
            self.undo.append(undo)
        elif callable(x):
            inside, owned = captured(x), False
        for part in inside:
            self._search(part, owned)


def _refill(container: Any, content: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict) else container.extend)(content)


@contextmanager
def sandboxed(seed: int, *roots: Any) -> Iterator[Sandbox]:
    """A sandbox around `roots`, with gradients on and with the engine's random draws set by `seed`."""
    with trial_run(), np.errstate(all="ignore"):
        random.seed(seed)
        sandbox = Sandbox(*roots)
        sandbox.keep_draws()
        try:
            with setting(listeners=(sandbox,)):
                yield sandbox
        finally:
            sandbox.restore()
