"""The sum behind each element of a gradient, found by asking the op's own derivative rule.

An op with the upstream gradient G gives its input x the part Σⱼ G[j] · ∂out[j]/∂x[i] at element i. That is
linear in G, so differentiating it by G lists the slopes. In a product, each slope is an element of another
input; put that input's positions in place of its numbers, and the slopes say which. And if the terms of one
element are those of its neighbour, shifted, then one list serves a tensor of any size.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..engine import Array, Value, as_value, node_of
from ..engine.ops.elementwise import where
from ..engine.transforms.derivatives import vjp
from ..nn.functional.marks import MARKS
from .computation import inputs_of
from .steps import slopes

Terms = list[tuple[int, float]]  # positions j in G, each with its slope, or that slope's position in a factor
Function = Callable[[Array, Array], Array]  # the op, of x and of a factor
CHECKED = 2_000_000  # products; a pattern is tried on at most so many
LARGEST = 2_000_000  # elements of an input and an output together, beyond which no sums are sought


@dataclass
class Sums:
    terms: list[Terms]  # for the first elements of x
    factor: Value | Array | None = None  # the input, or the array, whose elements are the slopes
    steps: list[tuple[int, int]] | None = None  # how a step along each axis of x shifts the first element's


@np.errstate(all="ignore")
def sums(node: Value, index: int, room: int) -> Sums:
    """How the part that `node` gives to its input `index` is made up, in about `room` terms."""
    x, out = node_of(node).saved[index + 1], node_of(node).saved[0]
    if x.size == out.size == 1:
        return Sums([[(0, float(np.sum(slopes(node)[index])))]])
    if room <= 0 or not x.size or not out.size or x.size + out.size > LARGEST:
        return Sums([])
    for function, factor, shape in _readings(node, index):
        with suppress(Exception):  # positions may be no fit input, and a user's rule may work on arrays only
            if found := _found(function, np.asarray(x, float), shape, room):
                found.factor = factor
                return found
    return Sums([])


def _readings(node: Value, index: int) -> Iterator[tuple[Function, Array, tuple[int, ...] | None]]:
    """Ways to see the op as x times a factor, the most telling first. The last has no factor, and holds."""
    others = [(i, x) for i, x in inputs_of(node) if i != index and x.size > 1 and x.dtype.kind == "f"]
    for i, other in others if len(others) <= 2 else ():
        yield (lambda x, factor, i=i: _replayed(node, {index: x, i: factor})), other, other.shape  # type: ignore[misc]
    if node.size == 1 or node_of(node).op.kind == "elementwise" or node.op is where:
        local = slopes(node)[index]
        local = np.broadcast_to(local, node.inputs[index].shape if node.size == 1 else node.shape)
        if (local != local.flat[0]).any() or node.op in MARKS:
            yield (lambda x, factor: (x * factor).sum() if node.size == 1 else x * factor), local, local.shape
    yield (lambda x, _: _replayed(node, {index: x})), None, None


def _replayed(node: Value, changed: dict[int, Array]) -> Array:
    """What `node` would have been with other inputs in some places."""
    op, _, saved, options, _ = node_of(node)
    inputs = [changed.get(i, then) for i, then in enumerate(saved[1:])]
    return options["again"](*map(as_value, inputs[1:])) if op in MARKS else op(*inputs, **options)


def _found(function: Function, x: Array, shape: tuple[int, ...] | None, room: int) -> Sums | None:
    """The terms of `function`, if its slopes are the elements of a factor of `shape`, or it has no factor."""
    random = np.random.default_rng(0)
    factor = None if shape is None else random.normal(size=shape)
    out, pull = vjp(lambda x: function(x, factor), x)
    grad = random.normal(size=np.shape(out))
    expected = np.ravel(pull(grad)[0])

    def holds(at: Array, places: Array, slopes: Array) -> bool:
        """Whether terms, in one row for each of the elements `at`, add up to what the rule gives."""
        if factor is not None:
            if (slopes != slopes.astype(int)).any() or (slopes < 0).any() or (slopes >= factor.size).any():
                return False
            slopes = factor.ravel()[slopes.astype(int)]
        totals = (grad.ravel().take(places, mode="clip") * slopes).sum(-1)
        return bool(np.allclose(totals, expected[at], rtol=1e-3, atol=1e-4 * np.abs(expected).max()))

    terms_of = _terms(function, x, shape)
    if (first := terms_of(0)).shape[1] > room:
        return Sums([])
    if (steps := _steps(terms_of, x.shape, shape is not None)) is not None:
        at = random.permutation(x.size)[: CHECKED // first.shape[1]]
        shifts = np.transpose(np.unravel_index(at, x.shape or (1,)))[:, : x.ndim] @ steps
        if holds(at, first[0].astype(int) + shifts[:, :1], first[1] + shifts[:, 1:]):
            return Sums([_listed(first)], steps=steps.tolist())
    found: list[Terms] = []
    work = 4 + (x.size + grad.size) // 500  # what an element costs, beside its terms
    while len(found) < x.size and room > 0:
        places, slopes = terms = terms_of(len(found))
        if factor is not None and not holds(len(found), places.astype(int), slopes):
            return None
        found.append(_listed(terms))
        room -= len(places) + work
    return Sums(found)


def _terms(function: Function, x: Array, shape: tuple[int, ...] | None) -> Callable[[int], Array]:
    """A function that gives an element's terms as two rows: the positions in G, and the slopes."""
    # Positions count from 1 here, since a slope of 0 means that there is no term.
    positions = None if shape is None else np.arange(1.0, np.prod(shape) + 1).reshape(shape)
    out, pull = vjp(lambda x: function(x, positions), x)
    _, push = vjp(lambda grad: pull(grad)[0], np.ones(np.shape(out)))

    def terms_of(at: int) -> Array:
        unit = np.zeros(x.shape)
        unit.flat[at] = 1
        slopes = np.ravel(push(unit)[0])
        places = np.flatnonzero(slopes)
        return np.array([places, slopes[places] - (shape is not None)])

    return terms_of


def _steps(terms_of: Callable[[int], Array], shape: tuple[int, ...], has_factor: bool) -> Array | None:
    """For each axis, how the second element's terms lie from the first's, if they might be just a shift."""
    first, steps = terms_of(0), np.zeros((len(shape), 2), int)
    if not first.size or not np.isfinite(first).all():
        return None
    for axis in np.flatnonzero(np.array(shape) > 1):
        second = terms_of(int(np.prod(shape[axis + 1 :])))
        if second.shape != first.shape:
            return None
        steps[axis] = (second - first)[:, 0] * (1, has_factor)
    return steps


def _listed(terms: Array) -> Terms:
    return [(int(j), int(slope) if slope.is_integer() else slope) for j, slope in terms.T.tolist()]
