"""`vmap`: a function of one example, run on a whole batch at once."""

import operator
from functools import partial
from typing import Any

import numpy as np

from .. import random
from ..core import Array
from ..guesses import WrongGuessError
from ..promises.buffers import assign, read
from ..promises.dtypes import BARE
from ..tree import leaves, with_leaves
from ..value import Value, as_value
from .batching import RULES, batched
from .script import Call, Script
from .wrapping import Function, replacing


def vmap(fn: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """A function that gives what `fn` gives for each example, stacked: `np.stack([fn(x) for x in xs])`.

    `in_axes` is the axis along which the arguments hold their examples: one for all, or one for each, nested
    as they are, with `None` for what all examples share. `out_axes` says the same of the results.

    `fn` runs once, on Values, and its ops are then done for all examples together. If it looks at numbers or
    changes a Value, it is called for each example instead. Either way, each example has its own random draws.
    """

    @replacing(fn)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        arguments = leaves((args, kwargs))
        axes = _one_each(in_axes, args, "in_axes") + [0] * len(leaves(kwargs))
        batches = {i: _batch(x, axis) for i, (x, axis) in enumerate(zip(arguments, axes)) if axis is not None}
        counts = {len(batch) for batch in batches.values()}
        if len(counts) != 1:
            found = f"these hold {sorted(counts)}" if counts else "in_axes maps over none of them"
            raise ValueError(f"vmap needs arguments with one number of examples, but {found}.")

        def on(example: list[Any]) -> Any:
            replaced = dict(zip(batches, example))
            positional, named = with_leaves(
                (args, kwargs), (replaced.get(i, x) for i, x in enumerate(arguments))
            )
            return fn(*positional, **named)

        output, stacked = _at_once(on, list(batches.values())) or _in_a_loop(on, list(batches.values()))
        axes = _one_each(out_axes, output, "out_axes")
        return with_leaves(output, map(_result, leaves(output), stacked, axes, [*counts] * len(axes)))

    return mapped


def _at_once(fn: Function, batches: list[Array]) -> tuple[Any, list[Array | None]] | None:
    """One example's output, and each of its leaves for all examples. `None` if that takes a loop."""
    script, count = Script([random.counter]), len(batches[0])
    given = {_first_example(batch): batch for batch in (as_value(x, BARE) for x in batches)}
    with script.recording():
        output = fn(list(given))
    if script.obstacle:
        return None

    first, last = script.before[random.counter], script.after[random.counter]
    if last is not first:  # each example draws where the one before it would have left off
        moves = np.arange(count + 1, dtype=np.uint64) * np.subtract([last.frozen()], [first.frozen()])
        starts = as_value(moves + read(random.counter), BARE)
        given[first] = starts[:-1]

    varying = set(given)

    def call(step: Call, inputs: list[Value]) -> Any:
        flags = [x in varying for x in step.inputs]
        if not any(flags):
            return step.op(*inputs, **step.options)
        varying.add(step.result)
        return batched(step, inputs, flags)

    recorded = [x for x in leaves(output) if isinstance(x, Value)]
    try:
        found = dict(zip(recorded, script.run(given, recorded, call)))
    except WrongGuessError:  # some example would have taken another route than the first
        return None
    if last is not first:
        assign(random.counter, starts[-1])
    stacked = [found[x] if isinstance(x, Value) and x in varying else None for x in leaves(output)]
    shared = [x if not isinstance(x, Value) or x in varying else found[x] for x in leaves(output)]
    return with_leaves(output, shared), stacked


def _first_example(batch: Value) -> Value:
    example = Value.around(batch.frozen()[0] if len(batch) else np.ones(batch.shape[1:], batch.dtype)[()])
    example.requires_grad, example.dtype_rank = batch.requires_grad, batch.dtype_rank
    return example


def _in_a_loop(fn: Function, batches: list[Array]) -> tuple[Any, list[Array | None]]:
    outputs = [fn(list(example)) for example in zip(*batches)]
    if not outputs:
        raise ValueError("vmap got no examples, and this function's results depend on looking at one.")
    columns = zip(*map(leaves, outputs), strict=True)
    return outputs[0], [
        None if all(x is column[0] for x in column) else np.stack(column) for column in columns
    ]


def _batch(x: Any, axis: int) -> Array:
    """`x` with its examples along the first axis."""
    x = x if isinstance(x, Value) else np.asarray(x)
    if not -x.ndim <= operator.index(axis) < x.ndim:
        raise ValueError(
            f"vmap cannot map over axis {axis} of an argument of shape {x.shape}. For one that all examples "
            "share, pass it by position and put None in in_axes. A list of numbers must be an array."
        )
    return np.moveaxis(x, axis, 0) if axis else x


def _result(example: Any, stacked: Array | None, axis: int | None, count: int) -> Any:
    """A Value where `fn` made one, and an array where it computed on arrays alone."""
    if example is None or axis is None:
        if stacked is not None:
            raise ValueError("out_axes is None for a result that differs from one example to the next.")
        result = example
    else:
        result = np.broadcast_to(example, (count, *np.shape(example))) if stacked is None else stacked
        result = np.moveaxis(result, 0, axis) if axis else result
    if isinstance(result, Value) and not result.requires_grad and result.dtype_rank == BARE:
        result = read(result)
    return np.array(result)[()] if isinstance(result, np.ndarray) else result


def _one_each(axes: Any, tree: Any, name: str) -> list[Any]:
    """An axis for each leaf of `tree`, from `axes`, which follows its nesting as far as it likes."""
    if not isinstance(axes, list | tuple | dict):
        return [axes] * len(leaves(tree))
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        return [axis for key in tree for axis in _one_each(axes[key], tree[key], name)]
    if isinstance(axes, list | tuple) and isinstance(tree, list | tuple) and len(axes) == len(tree):
        return [axis for pair in zip(axes, tree) for axis in _one_each(pair[0], pair[1], name)]
    size = f" of {len(tree)}" if isinstance(tree, list | tuple | dict) else ""
    raise ValueError(
        f"{name} has {axes!r} for a {type(tree).__name__}{size}. Give one axis, or one for each item."
    )


def through_forward(call: Call, inputs: list[Value], flags: list[bool]) -> Any:
    """The batching rule for an op whose derivatives are those of the ops that its forward is written in."""
    forward = partial(call.op.forward, **call.options)
    return as_value(vmap(forward, [0 if flag else None for flag in flags])(*inputs), BARE)


RULES[random.draw] = through_forward
