"""The functions that `fit` repeats: a training step, and the loss and the predictions for one batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .. import nn
from ..compiler import jit
from ..engine import Value, assign, lean, read
from ..engine.closures import captured
from ..engine.ops.elementwise import require
from ..engine.tree import branches, is_container
from ..nn.roles import one_number
from ..optim import Optimizer
from .prediction import output_of

Loss = Callable[[Any, Any], Value]


class Diverged(FloatingPointError):
    """The loss is NaN or infinite."""


class Steps:
    """`train(x, y)`, `evaluate(x, y)` and `forward(x)`. What is compiled, is so at its first call."""

    def __init__(self, model: Any, loss: Loss, optimizer: Optimizer, compile: bool) -> None:
        self.model, self.loss, self.compile = model, loss, compile
        statistics = statistics_of(model)

        def forward(x: Any) -> Any:
            return output_of(model, x)

        def evaluate(x: Any, y: Any) -> Value:
            return one_number(loss(forward(x), y))

        def backward(x: Any, y: Any) -> Value:
            optimizer.zero_grad()
            value = evaluate(x, y)
            value.backward()
            return value

        def checked(compute: Callable[[], Value]) -> Value:
            before = [read(statistic) for statistic in statistics]
            value = compute()
            try:
                require(value, np.isfinite(value), error=Diverged)
            except Diverged:  # the forward pass has already spread the NaN to the running statistics
                for statistic, array in zip(statistics, before):
                    assign(statistic, array)
                raise
            return value

        def train(x: Any, y: Any) -> Value:
            optimizer.zero_grad()
            value = checked(lambda: evaluate(x, y))
            value.backward()
            optimizer.step()
            return value

        wrap: Any = jit if compile else lean()  # nobody sees these graphs
        self.evaluate, self.forward = evaluate, forward
        self.compiled = [wrap(f) for f in (backward if optimizer.needs_closure else train, evaluate, forward)]
        step, self.compiled_evaluate, self.compiled_forward = self.compiled

        def train_by_closure(x: Any, y: Any) -> Value:
            return checked(lambda: optimizer.step(lambda: step(x, y)))

        self.train = train_by_closure if optimizer.needs_closure else step
        # A rule that declares no buffers may make some in its first step, which cannot be compiled.
        self.first_step = None if optimizer.needs_closure or any(optimizer.state.values()) else train

    def close(self) -> None:
        """Free the working memory, and keep the code for another `fit`."""
        for function in self.compiled if self.compile else ():
            function.compiled.release()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a copy of the optimizer compiles its own


def steps_for(model: Any, loss: Loss, optimizer: Optimizer, compile: bool) -> Steps:
    """The steps of the optimizer's last `fit`, if it was the same one."""
    steps: Steps | None = getattr(optimizer, "compiled_steps", None)
    if steps is None or (steps.model, steps.loss, steps.compile) != (model, loss, compile):
        steps = optimizer.compiled_steps = Steps(model, loss, optimizer.alias(), compile)
    return steps


def statistics_of(model: Any) -> list[Value]:
    """The constants, such as running statistics, of the modules that `model` is or wraps."""
    found, seen = [model], {id(model)}
    for thing in found:  # the list grows as it is read
        if isinstance(thing, nn.Module):
            continue
        if is_container(thing):
            parts = list(branches(thing).values())
        else:
            parts = [thing.__wrapped__] if hasattr(thing, "__wrapped__") else captured(thing)
        new = {id(x): x for x in parts if id(x) not in seen and (callable(x) or is_container(x))}
        seen.update(new)
        found += new.values()
    held = (value for x in found if isinstance(x, nn.Module) for value in x.state_values().values())
    return [value for value in dict.fromkeys(held) if not value.requires_grad]
