"""Functions of functions: `grad` and its kin.

They nest to any order, take nested lists, tuples and dicts, and leave `.grad` alone. A result is a Value
if it depends on a differentiated Value from outside the function, and a plain array otherwise.
"""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core import Array
from ..ops import ALL
from ..tree import leaves, tree_map, with_leaves
from ..value import Value, as_value
from .trace import Trace, released
from .wrapping import Function, replacing

Argnums = int | Sequence[int]


def value_and_grad(fn: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns `fn`'s output, which must be one number, and its gradient.

    The gradient is taken with respect to argument number `argnums`, and has that argument's nesting and
    shapes. Several `argnums` give a tuple. With `has_aux`, `fn` returns `(output, aux)` and the new
    function `((output, aux), gradient)`.
    """

    @replacing(fn)
    def value_and_gradient(*args: Any, **kwargs: Any) -> Any:
        trace = _traced(fn, argnums, has_aux, args, kwargs)
        out = trace.output
        if not isinstance(out, Value) or out.size != 1:
            found = f"shape {out.shape}" if isinstance(out, Value) else f"a {type(out).__name__}"
            raise TypeError(
                f"grad needs a function that returns one number, but this one returned {found}. Reduce it "
                "with .sum(), use elementwise_grad or jacobian, or pass has_aux=True for extra outputs."
            )
        return _with_aux(trace, has_aux, released(out)), _gradient_of_sum(trace)

    return value_and_gradient


def grad(fn: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of `fn`, or `(gradient, aux)`. See `value_and_grad`."""
    both = value_and_grad(fn, argnums, has_aux)

    @replacing(fn)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient


def elementwise_grad(fn: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of the sum of `fn`'s outputs. For an elementwise `fn`, that is its slope everywhere."""

    @replacing(fn)
    def slopes(*args: Any, **kwargs: Any) -> Any:
        trace = _traced(fn, argnums, has_aux, args, kwargs)
        return _with_aux(trace, has_aux, _gradient_of_sum(trace))

    return slopes


def jacobian(fn: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns J[i, j] = ∂out[i]/∂x[j], of shape `out.shape + x.shape`.

    Nested outputs give that nesting, with the argument's nesting inside each of its leaves.
    """

    @replacing(fn)
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        trace = _traced(fn, argnums, has_aux, args, kwargs)
        blocks = _by_columns(trace) if _is_tall(trace) else trace.jacobians()
        found = with_leaves(trace.output, [trace.results(trace.arguments, row) for row in blocks])
        return _with_aux(trace, has_aux, found)

    return derivatives


def hessian(fn: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """A function that returns H[i, j] = ∂²out/∂x[i]∂x[j], of shape `out.shape + x.shape + x.shape`."""
    return jacobian(jacobian(fn, argnums, has_aux), argnums, has_aux)


def vjp(fn: Function, *primals: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """Reverse mode: `(fn(*primals), pullback)`, followed by `aux` with `has_aux`.

    `pullback(u)` takes a cotangent shaped like the output and returns the tuple of uᵀJ for each primal.
    It may be called many times.
    """
    trace = Trace(lambda args: fn(*args), primals, has_aux)

    def pullback(cotangent: Any) -> Any:
        return trace.results(trace.arguments, trace.pull(_matched(cotangent, trace.output, "cotangent")))

    return _with_aux(trace, has_aux, tree_map(released, trace.output), pullback)  # type: ignore[no-any-return]


def jvp(
    fn: Function, primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False
) -> tuple[Any, ...]:
    """Forward mode: `(fn(*primals), Jv)`, where Jv is the slope along `tangents`. `aux` comes last."""
    if not isinstance(primals, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes a tuple of arguments and a tuple of tangents, as in jvp(f, (x,), (v,)).")
    trace = Trace(lambda args: fn(*args), primals, has_aux)
    slopes = trace.transposed().pull(_matched(tangents, trace.arguments, "tangent"))
    output = tree_map(released, trace.output)
    return _with_aux(trace, has_aux, output, trace.results(trace.output, slopes))  # type: ignore[no-any-return]


def _traced(fn: Function, argnums: Argnums, has_aux: bool, args: tuple[Any, ...], kwargs: Any) -> Trace:
    """Run `fn` with the arguments at `argnums` as variables."""
    several = isinstance(argnums, Sequence)
    chosen = [operator.index(n) for n in leaves(list(argnums) if isinstance(argnums, Sequence) else argnums)]
    if any(not -len(args) <= n < len(args) for n in chosen):
        raise TypeError(
            f"argnums={argnums} names an argument that is missing: the call has {len(args)} positional "
            "argument(s). Pass what is differentiated by position, not by keyword."
        )
    chosen = [n % len(args) for n in chosen]
    if len(set(chosen)) < len(chosen):
        raise ValueError(f"argnums={argnums} names the same argument twice.")

    def run(variables: Any) -> Any:
        replaced = dict(zip(chosen, variables if several else [variables]))
        return fn(*(replaced.get(n, arg) for n, arg in enumerate(args)), **kwargs)

    return Trace(run, tuple(args[n] for n in chosen) if several else args[chosen[0]], has_aux)


def _with_aux(trace: Trace, has_aux: bool, *results: Any) -> Any:
    if has_aux:
        return (*results, tree_map(lambda x: released(x) if isinstance(x, Value) else x, trace.aux))
    return results if len(results) > 1 else results[0]


def _gradient_of_sum(trace: Trace) -> Any:
    ones = [np.ones(out.shape, out.dtype)[()] for out in trace.outputs]
    return trace.results(trace.arguments, trace.pull(ones))


def _is_tall(trace: Trace) -> bool:
    """Whether a walk per input element is quicker than one per output element, as in a curve fit.

    That takes derivatives that work on Values, which only the built-in ops are known to have.
    """
    inputs, outputs = (sum(x.size for x in side) for side in (trace.variables, trace.outputs))
    ops = {value.node.op for value in trace.nodes if value.node}
    return 0 < 2 * inputs < outputs - 4 and all(ALL.get(op.name) is op for op in ops)


def _by_columns(trace: Trace) -> list[list[Array]]:
    """What `trace.jacobians()` gives, found in forward mode."""

    def turned(block: Array, x: Value) -> Array:
        return block.transpose([*range(x.ndim, block.ndim), *range(x.ndim)]).astype(x.dtype)

    return [list(map(turned, row, trace.variables)) for row in zip(*trace.transposed().jacobians())]


def _matched(given: Any, like: Any, name: str) -> list[Array]:
    """The leaves of `given`, which must have the nesting and shapes of `like`, in its order and dtypes."""
    if isinstance(like, Value):
        value = as_value(given, dtype=like.dtype)
        if value.shape != like.shape:
            raise ValueError(f"A {name} has shape {value.shape}, but it must have shape {like.shape}.")
        return [value]
    if isinstance(like, dict) and isinstance(given, dict) and given.keys() == like.keys():
        return [x for key in like for x in _matched(given[key], like[key], name)]
    if isinstance(like, list | tuple) and isinstance(given, list | tuple) and len(given) == len(like):
        return [x for pair in zip(given, like) for x in _matched(pair[0], pair[1], name)]
    wanted = f"a dict with the keys {list(like)}" if isinstance(like, dict) else f"a sequence of {len(like)}"
    raise ValueError(f"The {name}s must be nested like what they belong to: expected {wanted}.")
