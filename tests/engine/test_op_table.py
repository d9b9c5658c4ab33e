"""Every op against finite differences, to the second order.

An elementwise op without options is tested as soon as it is in a table. Any other needs a line in `CALLS`.
"""

import gc
import inspect
import math
import pkgutil
from copy import copy
from importlib import import_module

import numpy as np
import pytest
from hypothesis import strategies as st

from tinygrad_edu import Op, nn
from tinygrad_edu.engine import ops
from tinygrad_edu.engine.ops.indexing import ARRAY
from tinygrad_edu.nn.functional.geometry import conv_geometry
from tinygrad_edu.nn.functional.marks import MARKS
from tinygrad_edu.testing import check_gradients
from tinygrad_edu.testing.strategies import broadcastable_values, shaped, values


def declared_in(package):
    """The ops whose code lies in `package`, wherever it keeps them."""
    for module in pkgutil.walk_packages(package.__path__, package.__name__ + "."):
        import_module(module.name)
    return {
        op.name: op
        for op in gc.get_objects()
        if type(op) is Op
        for rule in (op.forward, *op.derivatives)
        if getattr(rule, "__module__", "").startswith(package.__name__)
    }


NN_OPS = declared_in(nn)
OPS = NN_OPS | ops.ALL
# `undefined` is the one op whose slope is NaN by design: test_precision.py checks it.
DIFFERENTIABLE = sorted(name for name, op in OPS.items() if any(op.derivatives) and name != "undefined")


def one_of(*choices):
    """A strategy for one setting, wrapped since a bare tuple would be spread over several arguments."""
    return st.sampled_from(choices).map(lambda choice: (choice,))


def invertible(a):
    """Numbers in [−1, 1] with a heavy diagonal."""
    return a + 5 * np.eye(a.shape[-1])


def spread(a):
    """Numbers in [−1, 1] with a diagonal that keeps the eigenvalues and singular values apart."""
    return a + 9 * np.eye(*a.shape[-2:]) * np.arange(1, a.shape[-1] + 1)


def signless(factors):
    """Each column of vectors times its own last element, since LAPACK may give it with either sign."""
    return np.concatenate([factors[..., :1, :], factors[..., 1:, :] * factors[..., -1:, :]], -2)


def picks(*shape):
    """Indices into an axis of length 3, with repeats and negative ones."""
    numbers = st.lists(st.integers(-3, 2), min_size=math.prod(shape), max_size=math.prod(shape))
    return numbers.map(lambda drawn: np.reshape(drawn, shape))


def bounded(pattern):
    return shaped(pattern, min_value=-1, max_value=1)


AXES = one_of((0,), (1,), (2,), (0, 2), (0, 1, 2))
REDUCTION = (lambda op, x, axis, keep: op(x, axis=axis, keepdims=keep), shaped("a 2 b"), AXES, st.booleans())
NORMALIZATION = (lambda op, x, axis: op(x, axis=axis), shaped("a 2 b"), AXES)
SQUARE = st.one_of(bounded("n n"), bounded("2 2 2"))
MATRICES = st.one_of(bounded("n m"), bounded("2 3 2"))
KEYS = one_of(
    (ARRAY,), (slice(None, None, -2), ARRAY), (1, slice(1, None)), (None, ..., -1), (ARRAY, None, slice(2))
)
WINDOWS = st.fixed_dictionaries(
    {name: st.tuples(*[st.integers(1, 2)] * 2) for name in ("size", "stride", "dilation")}
)
ON_WINDOWS = (lambda op, x, how: op(x, **how), shaped("3 4"), WINDOWS)
PRODUCTS = ("n, n", "n, n m", "n m, m", "n m, m k", "2 n m, m k", "n m, 2 m k", "m, 2 m k", "2 n m, m")


def index(op, x, key, array):
    return op(x, *[array] * key.count(ARRAY), key=key)


def scatter(op, x, key, array):
    return op(index(ops.ALL["index"], x, key, array), *[array] * key.count(ARRAY), key=key, shape=x.shape)


# name: (a function of the op and of drawn arguments, the strategies that draw them)
SLIDING = {"how": conv_geometry(1, 3, stride=1, padding=1, dilation=1), "groups": 1}
CALLS = {
    "where": (lambda op, c, a, b: op(c > 0, a, b), broadcastable_values(3)),
    "astype": (lambda op, x, dtype: op(x, dtype=dtype), shaped("2"), one_of(np.float64, np.float32)),
    "earlier": (lambda op, x: op(x, x.detach()), values()),
    "require": (lambda op, x: op(x, x < 99, x, error=ValueError), values()),
    **{mark.name: (lambda op, x: op(x, 2 * x), values()) for mark in MARKS},
    "softmax": NORMALIZATION,
    "log_softmax": NORMALIZATION,
    "logsumexp": NORMALIZATION,
    "sum": REDUCTION,
    "mean": REDUCTION,
    "variance": (lambda op, x, axis: op(x, axis=axis), shaped("a 2 b"), AXES),
    "length": (lambda op, x, axis: op(x + 20, axis=axis, count=3), shaped("a 2 b"), AXES),
    "max": REDUCTION,
    "min": REDUCTION,
    "cumsum": (lambda op, x, axis: op(x, axis=axis), shaped("n m"), one_of(0, 1)),
    "reshape": (lambda op, x: op(x, shape=(2, -1)), shaped("n 2")),
    "transpose": (lambda op, x, axes: op(x, axes=tuple(axes)), shaped("2 n 2"), st.permutations([0, 1, 2])),
    "broadcast_to": (
        lambda op, a, b: op(a, shape=np.broadcast_shapes(a.shape, b.shape)),
        broadcastable_values(),
    ),
    "concatenate": (lambda op, a, b: op(a, b, a, axis=1), shaped("2 m, 2 k")),
    "stack": (lambda op, a, b, axis: op(a, b, a, axis=axis), shaped("n 2, n 2"), one_of(0, 1, 2)),
    "windows": ON_WINDOWS,
    "patches": ON_WINDOWS,
    "overlap_add": (
        lambda op, x, how: op(ops.ALL["windows"](x, **how), shape=x.shape, **how),
        shaped("3 4"),
        WINDOWS,
    ),
    "index": (index, shaped("3 3"), KEYS, picks(2, 2)),
    "scatter": (scatter, shaped("3 3"), KEYS, picks(4)),
    "matmul": (lambda op, a, b: op(a, b), st.one_of(*map(shaped, PRODUCTS))),
    "linear": (lambda op, *xs: op(*xs), st.one_of(*map(shaped, ("n d, m d, m", "d, m d, m", "n d, m d")))),
    "slide": (lambda op, x, w: op(x, w, **SLIDING), shaped("2 4 n, 2 2 3")),
    "match": (lambda op, x, y: op(x, y, **SLIDING), shaped("2 4 n, 2 4 n")),
    "spread": (lambda op, y, w: op(y, w, shape=y.shape, **SLIDING), shaped("2 4 n, 2 2 3")),
    "correlate": (lambda op, a, v: op(a, v), shaped("5, n")),
    "solve": (lambda op, a, b: op(invertible(a), b), st.one_of(bounded("n n, n 2"), bounded("2 2 2, 2 k"))),
    "inv": (lambda op, a: op(invertible(a)), SQUARE),
    "det": (lambda op, a: op(a), SQUARE),
    "cofactors": (lambda op, a: op(a), SQUARE),
    "log_abs_det": (lambda op, a: op(invertible(a)), SQUARE),
    "scatter_all": (lambda op, a, b: op(a, b, keys=((0,), (..., 1)), shape=(2, 2)), shaped("2, 2")),
    "solve_triangular": (
        lambda op, a, b, lower: op(invertible(a), b, lower=lower),
        st.one_of(bounded("n n, n 2"), bounded("2 2 2, 2 k")),
        st.booleans(),
    ),
    "pinv": (lambda op, a: op(spread(a), rcond=1e-15), MATRICES),
    "qr": (lambda op, a: op(spread(a)), st.one_of(SQUARE, bounded("3 2"))),
    "eigh": (lambda op, a, lower: signless(op(spread(a), lower=lower, settled=True)), SQUARE, st.booleans()),
    "svd": (lambda op, a: signless(op(spread(a), settled=True)), MATRICES),
    "completion": (lambda op, a: op(np.linalg.qr(spread(a)).Q, spread(a), of="Q"), bounded("3 2")),
    "polygamma": (lambda op, x, order: op(x, order=order), values(), one_of(0, 1, 4)),
    "cholesky": (lambda op, a: op(invertible(a)), SQUARE),
    "padding_idx": (lambda op, x: op(x, np.array([True, False])), shaped("n 2")),
    "hardtanh": (lambda op, x: op(x, low=-1.0, high=2.0), values()),
    "elu": (lambda op, x, alpha: op(x, alpha=alpha), values(), one_of(1.0, 0.3)),
    "mean_squared_error": (lambda op, x, y: op(x, y), shaped("n 2, n 2")),
    "mean_bce_with_logits": (lambda op, z, y: op(z, y), shaped("n 2, n 2")),
    "mean_bce": (lambda op, p, y: op(p, y), shaped("n 2, n 2", min_value=0.001, max_value=0.999)),
    "bce": (lambda op, p, y: op(p, y), broadcastable_values(min_value=0.001, max_value=0.999)),
}


def call_of(op):
    """A function that calls `op`, followed by the strategies for its arguments."""
    if op.name in CALLS:
        call, *strategies = CALLS[op.name]
        return lambda *drawn: call(op, *drawn), *strategies
    count = 3 if op.variadic else len(op.derivatives)
    try:
        for rule in filter(None, op.derivatives):
            inspect.signature(rule).bind("grad", "out", *range(count))
        plain = op.kind == "elementwise"
    except TypeError:
        plain = False
    if not plain:
        pytest.fail(
            f"The op {op.name!r} takes options or is not elementwise, so it needs a test call. Add this to "
            f'CALLS in tests/engine/test_op_table.py:\n    "{op.name}": (lambda op, x: op(x, ...), values()),'
        )
    return op, broadcastable_values(count)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_first_and_second_derivatives(name):
    check_gradients(*call_of(OPS[name]), order=2, max_examples=10)


def test_no_call_is_left_over_and_no_name_is_taken_twice():
    assert set(CALLS) <= set(DIFFERENTIABLE)
    assert not set(NN_OPS) & set(ops.ALL)


def test_an_op_with_options_and_no_call_says_what_to_add():
    op = copy(OPS["elu"])
    op.name = "scale"
    with pytest.raises(pytest.fail.Exception, match=r"Add this to CALLS(.|\n)*\"scale\""):
        call_of(op)
