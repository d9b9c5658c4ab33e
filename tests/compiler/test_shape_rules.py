"""Each shape rule against what its op really returns."""

from itertools import product

import numpy as np
import pytest

from tinygrad_edu import Op
from tinygrad_edu.compiler.ir.graph import PURE, Node, constant, loop
from tinygrad_edu.compiler.ir.shape_rules import infer
from tinygrad_edu.engine.ops.indexing import ARRAY

DTYPES = (np.float32, np.float64, np.int64, np.uint8, np.bool_)
ROWS, MASK = np.array([2, 0, 2, 1]), np.array([True, False, True])
WINDOW = {"size": (2, 3), "stride": (2, 1), "dilation": (1, 2)}

ALONG = [([(2, 3, 4)], {"axis": axis}) for axis in ((0,), (1, 2), ())]
REDUCED = [(shapes, how | {"keepdims": keep}) for shapes, how in ALONG for keep in (False, True)]
SINGLE_AXIS = [([(2, 3, 4)], {"axis": axis}) for axis in (0, -1)]
POSITION = [([(2, 3)], {"axis": axis, "keepdims": keep}) for axis in (None, 0, -1) for keep in (False, True)]
SQUARE = [([(3, 3)], {}), ([(2, 1, 1)], {})]
PRODUCTS = ([(3,), (3,)], [(3,), (2, 3, 4)], [(2, 3), (3,)], [(5, 1, 2, 3), (4, 3, 6)], [(2, 0), (0, 3)])

# For each op that is not plainly elementwise, some calls: (shapes, or arrays to take as they are; options).
CALLS = {
    "where": [([(2, 1), (3,), ()], {})],
    "astype": [([(2, 3)], {"dtype": np.dtype(np.int32)})],
    "earlier": [([(2, 3), (2, 3)], {})],
    "require": [([(2, 3), np.ones(5, bool)], {"error": ValueError})],
    "check": [([()], {"is_guess": False})],
    **dict.fromkeys(("softmax", "log_softmax", "logsumexp", "length", "variance"), ALONG),
    **dict.fromkeys(("sum", "mean", "max", "min"), REDUCED),
    **dict.fromkeys(("cumsum", "argsort"), SINGLE_AXIS),
    **dict.fromkeys(("argmax", "argmin"), POSITION),
    "searchsorted": [([(5,), (2, 3)], {"side": "left"})],
    "reshape": [([(2, 6)], {"shape": (3, -1)}), ([(1,)], {"shape": ()})],
    "transpose": [([(2, 3, 4)], {"axes": (2, 0, 1)})],
    "broadcast_to": [([(3, 1)], {"shape": (2, 3, 4)})],
    "concatenate": [([(2, 3), (2, 0), (2, 1)], {"axis": 1})],
    "stack": [([(2, 3), (2, 3)], {"axis": 1}), ([(), ()], {"axis": 0})],
    "windows": [([(2, 6, 7)], WINDOW)],
    "overlap_add": [([(2, 3, 3, 2, 3)], {"shape": (2, 6, 7), **WINDOW})],
    "index": [
        ([(3, 4)], {"key": (1, -1)}),
        ([(3, 4)], {"key": (None, ..., slice(None, None, -3))}),
        ([(3, 4, 5), ROWS, ROWS[:, None]], {"key": (ARRAY, slice(1, 3), ARRAY)}),
        ([(2, 3), MASK], {"key": (slice(None), ARRAY)}),
    ],
    "scatter_all": [([(2,), (3,)], {"keys": ((0,), (..., 1)), "shape": (3, 2)})],
    "scatter": [([(4, 2), ROWS], {"key": (ARRAY,), "shape": (3, 2)})],
    "take": [([(3, 2), ROWS], {})],
    "put": [([(4, 2), ROWS], {"shape": (3, 2)})],
    "add_at": [([(3, 2), (2,)], {"key": (1,)})],
    "add_rows": [([(3, 2), (4, 2), ROWS], {})],
    "unpack": [([np.zeros(99, np.uint8)], {"start": 64, "shape": (2, 3), "dtype": np.dtype("f")})],
    "matmul": [(shapes, {}) for shapes in PRODUCTS],
    "correlate": [([(5,), (2,)], {})],
    "solve_triangular": [([(2, 1, 3, 3), (4, 3, 2)], {"lower": True})],
    "pinv": [([(2, 3, 4)], {"rcond": 0.1})],
    "qr": [([(2, 4, 3)], {})],
    "eigh": [([(2, 3, 3)], {"lower": True, "settled": True})],
    "svd": [([shape], {"settled": False}) for shape in ((2, 3, 4), (4, 1))],
    "completion": [([(2, 5, 3), (2, 3, 5)], {"of": "V"})],
    "solve": [([(2, 1, 3, 3), (4, 3, 2)], {})],
    **dict.fromkeys(("inv", "cofactors", "cholesky", "det", "det_sign", "log_abs_det"), SQUARE),
}


def calls_of(op):
    if op.name in CALLS:
        return CALLS[op.name]
    assert op.kind == "elementwise", f"Give {op.name!r} a rule in ir/shape_rules.py, and a line in CALLS."
    counts = (1, 2, 3) if op.variadic or not op.derivatives[-1] else (len(op.derivatives),)
    return [(shapes[:count], {}) for shapes in ([(3, 1), (2, 1, 4), ()], [(), (), ()]) for count in counts]


def example(shape, dtype):
    """Threes, for square matrices only on the diagonal, on which every op succeeds."""
    square = len(shape) > 1 and shape[-1] == shape[-2]
    return np.broadcast_to(3 * np.eye(shape[-1]) if square else 3, shape).astype(dtype)


def without_data(array):
    is_mask = array is MASK
    return constant(array) if is_mask else Node(None, (), {}, array.shape, array.dtype)


@pytest.mark.parametrize("op", sorted(PURE - {loop}, key=lambda op: op.name), ids=lambda op: op.name)
def test_the_rule_gives_what_the_op_returns(op):
    """The loop has a file of tests to itself."""
    compared = 0
    for (given, options), first, rest in product(calls_of(op), DTYPES, DTYPES):
        arrays = [example(x, rest if i else first) if type(x) is tuple else x for i, x in enumerate(given)]
        if op.name in ("add_at", "add_rows") and first is not rest:  # they are only made of equal dtypes
            continue
        if isinstance(op.forward, np.ufunc) and len(arrays) != op.forward.nin:
            continue
        try:
            with np.errstate(all="ignore"):
                real = np.asarray(op.forward(*arrays, **options))
        except TypeError:  # the op does not take these dtypes, or this many inputs
            continue
        node = infer(op, *map(without_data, arrays), **options)
        assert (node.shape, node.dtype) == (real.shape, real.dtype), (given, options, first, rest)
        compared += 1
    assert compared


def test_rules_touch_no_data_however_large_the_shapes():
    ops = {op.name: op for op in PURE}
    huge = Node(None, (), {}, (10**7, 10**7), np.dtype(np.float32))
    product = infer(ops["matmul"], huge, infer(ops["transpose"], huge, axes=(1, 0)))
    column = infer(ops["index"], infer(ops["exp"], product), key=(slice(None), 3))
    assert (column.shape, column.dtype) == ((10**7,), np.float32)


def test_an_op_without_a_rule_is_named():
    with pytest.raises(NotImplementedError, match="'mine' has no shape rule"):
        infer(Op("mine", np.sort, None), constant(np.ones(3)))
