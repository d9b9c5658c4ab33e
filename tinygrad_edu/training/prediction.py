"""Running a model to get answers, not gradients."""

from __future__ import annotations

import gc
import weakref
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ..compiler import JitFunction, unasked_jit
from ..engine import Value, as_value, read
from ..engine.closures import captured
from ..nn import Module
from ..nn.modes import evaluating
from ..nn.roles import check_model
from .arguments import count
from .data import NDArray, as_rows

# Compiling takes as long as hundreds of small calls, so it waits until a module has shown that it is in use.
# That is counted in rows, not seconds, so that a program rounds the same way each time it is run.
ROWS_TO_COMPILE = 20_000
ROWS_IN_A_CALL = 100  # what a call costs apart from its rows
MOST_USES = 64
MOST_IDLE_BYTES = 2**22  # of working memory, which compiled code keeps between calls


def predict(model: Callable[[Value], Any], x: Any, batch_size: int | None = None) -> NDArray:
    """The model's outputs for `x`, as an array: in eval mode, and with no graph.

    `batch_size` rows go through at a time, which bounds the memory. By default all go at once.
    A module that is often given the same shape is compiled if it can be, which changes only the rounding.
    """
    use = _uses.get((id(model), x.shape, x.dtype)) if type(x) is np.ndarray else None
    if use is None:
        check_model(model)
        x = as_rows(x, "x")
        use = _use_of(model, x)
    answer = use.jitted or use.counting(model, len(x))
    if batch_size is None:
        result: NDArray = answer(model, x)
    else:
        result = in_batches(partial(answer, model), x, count("batch_size", batch_size))
    if use.jitted:
        use.jitted.compiled.release(above=MOST_IDLE_BYTES)
    return result


def _answer(model: Any, x: NDArray) -> Any:
    with evaluating():
        output = output_of(model, x)
        return read(output).copy() if isinstance(output, Value) and output.ndim else _one_array(output)


class _Use:
    """The calls of one model on one shape and dtype."""

    def __init__(self) -> None:
        self.rows, self.may_compile = 0, True
        self.jitted: JitFunction | None = None
        self.model: Any = None  # a weak reference, which removes this entry when the model goes

    def counting(self, model: Any, rows: int) -> Any:
        """What should answer this call. The first two are never compiled, however large."""
        if self.rows >= ROWS_TO_COMPILE and self.may_compile:
            self.may_compile = False
            if not _holds_itself(model):  # compiled code holds the model's parts, which would keep it alive
                self.jitted = unasked_jit(_answer)
        self.rows += min(rows + ROWS_IN_A_CALL, ROWS_TO_COMPILE // 2)
        return self.jitted or _answer


_uses: dict[tuple[Any, ...], _Use] = {}  # oldest first. Threads share it: each step below is atomic.


def _use_of(model: Any, x: NDArray) -> _Use:
    key, uses = (id(model), x.shape, x.dtype), _uses
    if not isinstance(model, Module):
        return _Use()
    use = uses.setdefault(key, _Use())
    if not use.rows:
        use.model = weakref.ref(model, lambda _: uses.pop(key, None))
        for old in list(uses)[:-MOST_USES]:
            uses.pop(old, None)
    return use


def _holds_itself(model: Module) -> bool:
    found, seen = [model], {id(model)}
    for thing in found:  # the list grows as it is read
        parts = captured(thing) if isinstance(thing, FunctionType) else gc.get_referents(thing)
        if any(part is model for part in parts):
            return True
        new = {id(x): x for x in parts if id(x) not in seen and not isinstance(x, type | ModuleType)}
        seen.update(new)
        found += new.values()
    return False


def output_of(model: Callable[[Value], Any], x: Any) -> Any:
    output = model(as_value(x))
    if output is None:
        raise TypeError("The model returned None. Does its forward lack a `return`?")
    return output


def in_batches(forward: Callable[[NDArray], Any], x: NDArray, size: int) -> NDArray:
    """`forward(x)` as an array, computed `size` rows at a time."""
    if size >= len(x):
        return _one_array(forward(x))
    return np.concatenate([_one_array(forward(x[i : i + size])) for i in range(0, len(x), size)])


def _one_array(output: Any) -> NDArray:
    if isinstance(output, tuple | dict):
        raise TypeError(
            "The model returns several outputs, and predictions are one array. "
            "Pick one, as in lambda x: model(x)[0]."
        )
    return np.asarray(output)
