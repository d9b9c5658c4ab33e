"""Products of vectors and tensors. Every sum of products becomes a `matmul`."""

import math
import re
from collections import Counter
from itertools import combinations
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..core import Array
from .registry import IMPLEMENTED, UnsupportedError, implements, operand

Label = str | int  # a letter of einsum's subscripts, or a negative number for an axis under "..."
Term = tuple[Array, list[Label]]  # an array, and a label for each of its axes


def _merged(x: Array, *groups: list[int]) -> Array:
    """`x` with one axis for each group of its axes."""
    order = [i for group in groups for i in group]
    x = x if order == sorted(order) else x.transpose(order)
    lengths = iter(x.shape)
    return _shaped(x, [math.prod([next(lengths) for _ in group]) for group in groups])


def _shaped(x: Array, shape: list[int]) -> Array:
    return x if x.shape == tuple(shape) else x.reshape(shape)


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    """Σ a · b over pairs of axes: `(a's, b's)`, or n for the last n of `a` and the first n of `b`."""
    a, b = operand(a), operand(b)
    pairs = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    left, right = (list(normalize_axis_tuple(side, x.ndim)) for side, x in zip(pairs, (a, b), strict=True))
    if [a.shape[i] for i in left] != [b.shape[i] for i in right]:
        raise ValueError(
            f"Cannot sum axes {left} of shape {a.shape} against axes {right} of shape {b.shape}: "
            "their lengths differ."
        )
    rows, columns = [i for i in range(a.ndim) if i not in left], [i for i in range(b.ndim) if i not in right]
    product = _merged(a, rows, left) @ _merged(b, right, columns)
    return _shaped(product, [a.shape[i] for i in rows] + [b.shape[i] for i in columns])


@implements(np.dot)
def dot(a: Array, b: Array) -> Array:
    """Σ over the last axis of `a` and the last but one of `b`, or its only one."""
    a, b = operand(a), operand(b)
    if not (a.ndim and b.ndim):
        return a * b
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Array, b: Array) -> Array:
    """Σ over the last axes."""
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) else dot(a, b)


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Array:
    """Σ a · b over all elements."""
    return np.ravel(a) @ np.ravel(b)


@implements(np.outer, np.linalg.outer)
def outer(a: Array, b: Array) -> Array:
    """out[i, j] = a[i] b[j]."""
    return np.reshape(a, (np.size(a), 1)) * np.reshape(b, (1, np.size(b)))


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(a: Array, b: Array, *, axis: int = -1) -> Array:
    """The dot products of vectors that lie along `axis`."""
    return (np.moveaxis(a, axis, -1)[..., None, :] @ np.moveaxis(b, axis, -1)[..., None])[..., 0, 0]


IMPLEMENTED[np.linalg.matmul] = lambda a, b: np.matmul(a, b)
if hasattr(np, "matvec"):  # new in NumPy 2.2
    IMPLEMENTED[np.matvec] = lambda a, v: np.matmul(a, operand(v)[..., None])[..., 0]
    IMPLEMENTED[np.vecmat] = lambda v, a: np.matmul(operand(v)[..., None, :], a)[..., 0, :]


@implements(np.kron)
def kron(a: Array, b: Array) -> Array:
    """A copy of `b` for each element of `a`, scaled by it."""
    ndim = max(np.ndim(a), np.ndim(b))
    left, right = ((1,) * (ndim - np.ndim(x)) + np.shape(x) for x in (a, b))
    a = np.reshape(a, [k for n in left for k in (n, 1)])
    b = np.reshape(b, [k for n in right for k in (1, n)])
    return (a * b).reshape([n * m for n, m in zip(left, right)])


@implements(np.cross, np.linalg.cross)
def cross(a: Array, b: Array, *, axis: int = -1) -> Array:
    """a × b for vectors of length 3 that lie along `axis`."""
    a, b = np.moveaxis(a, axis, -1), np.moveaxis(b, axis, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise UnsupportedError(f"the vectors must have length 3, not {a.shape[-1]} and {b.shape[-1]}")
    (a0, a1, a2), (b0, b1, b2) = ([x[..., i] for i in range(3)] for x in np.broadcast_arrays(a, b))
    return np.stack([a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0], axis)


@implements(np.einsum)
def einsum(subscripts: str, *operands: Array, optimize: Any = False) -> Array:
    """Σ over the labels that the output lacks, as in `einsum("bij,bjk->bik", a, b)`.

    Terms are multiplied in pairs, the smallest result first, so `optimize` has nothing left to do.
    """
    if not isinstance(subscripts, str):
        raise UnsupportedError('the subscripts must be a string, such as "ij,jk->ik"')
    arrays = [operand(x) for x in operands]
    inputs, output = _parsed(subscripts, arrays)
    lengths = _lengths(subscripts, list(zip(arrays, inputs)))
    terms = [_plain(x, labels, lengths) for x, labels in zip(arrays, inputs)]

    def surviving(pair: tuple[int, int]) -> set[Label]:
        needed = set(output).union(*(labels for i, (_, labels) in enumerate(terms) if i not in pair))
        return needed & {*terms[pair[0]][1], *terms[pair[1]][1]}

    while len(terms) > 1:
        pairs = combinations(range(len(terms)), 2)
        i, j = min(pairs, key=lambda pair: math.prod(lengths[label] for label in surviving(pair)))
        terms[i] = _contracted(terms[i], terms[j], surviving((i, j)), lengths)
        del terms[j]
    x, labels = _summed(terms[0], set(output))
    return x if labels == output else x.transpose([labels.index(label) for label in output])


def _parsed(subscripts: str, arrays: list[Array]) -> tuple[list[list[Label]], list[Label]]:
    """The labels of each operand's axes, and of the output's."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    texts = left.split(",")
    is_legible = all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", text) for text in (*texts, right))
    if len(texts) != len(arrays) or not is_legible:
        raise ValueError(f"einsum cannot read {subscripts!r} as the subscripts of {len(arrays)} operand(s).")

    def labels(text: str, unnamed: int) -> list[Label]:
        before, dots, after = text.partition("...")
        return [*before, *range(-unnamed if dots else 0, 0), *after]

    inputs = [labels(text, x.ndim - len(text.replace(".", ""))) for text, x in zip(texts, arrays)]
    for text, found, x in zip(texts, inputs, arrays):
        if len(found) != x.ndim:
            raise ValueError(f"The subscripts {text!r} do not fit an operand of shape {x.shape}.")
    counts = Counter(label for found in inputs for label in found)
    unnamed = sum(isinstance(label, int) for label in counts)
    if not arrow:
        right = "..." + "".join(sorted(k for k, n in counts.items() if isinstance(k, str) and n == 1))
    output = labels(right, unnamed)
    if len(set(output) & counts.keys()) < len(output) or (unnamed and "..." not in right):
        raise ValueError(
            f"The output of {subscripts!r} must use the operands' labels once each, and any '...'."
        )
    return inputs, output


def _lengths(subscripts: str, terms: list[Term]) -> dict[Label, int]:
    """The length that each label stands for. Between operands, a length of 1 broadcasts."""
    lengths: dict[Label, int] = {}
    for x, labels in terms:
        for label, n in zip(labels, x.shape):
            known = lengths[label] = n if lengths.get(label, 1) == 1 else lengths[label]
            if n not in (1, known) or n != x.shape[labels.index(label)]:
                shapes = ", ".join(str(x.shape) for x, _ in terms)
                name = label if isinstance(label, str) else "..."
                raise ValueError(f"In {subscripts!r} on shapes {shapes}, {name!r} has two different lengths.")
    return lengths


def _plain(x: Array, labels: list[Label], lengths: dict[Label, int]) -> Term:
    """The term without repeated labels, which mean a diagonal, and without axes that only broadcast."""
    for label, count in Counter(labels).items():
        for _ in range(count - 1):
            first, second = [i for i, other in enumerate(labels) if other == label][:2]
            x = np.diagonal(x, 0, first, second)
            labels = [other for i, other in enumerate(labels) if i not in (first, second)] + [label]
    labels = [label for label, n in zip(labels, x.shape) if n == lengths[label]]
    return _shaped(x, [lengths[label] for label in labels]), labels


def _summed(term: Term, kept: set[Label]) -> Term:
    x, labels = term
    axes = tuple(i for i, label in enumerate(labels) if label not in kept)
    return x.sum(axes, x.dtype) if axes else x, [label for label in labels if label in kept]


def _contracted(left: Term, right: Term, kept: set[Label], lengths: dict[Label, int]) -> Term:
    """Two terms as one batched product: (batch, rows, summed) @ (batch, summed, columns)."""
    (a, in_a), (b, in_b) = _summed(left, kept | set(right[1])), _summed(right, kept | set(left[1]))
    rows, columns = [k for k in in_a if k not in in_b], [k for k in in_b if k not in in_a]
    batch, summed = ([k for k in in_a if k in in_b and (k in kept) == keep] for keep in (True, False))
    leading = [batch] if batch else []
    a = _merged(a, *([in_a.index(k) for k in group] for group in (*leading, rows, summed)))
    b = _merged(b, *([in_b.index(k) for k in group] for group in (*leading, summed, columns)))
    labels = batch + rows + columns
    return _shaped(a @ b if summed else a * b, [lengths[label] for label in labels]), labels
