"""The elementwise ops and the reductions that have native code, known by identity."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ....engine import Op
from ....engine.ops import elementwise as ew
from ....engine.ops import reductions
from ...ir.graph import Node
from . import functions
from .vectors import BOOL, DType, Vector

NATIVE_DTYPES = "?bBhHiIlLqQfd"  # as in `dtype.char`: all but float16 and long double


def _extreme(relation: str) -> Callable[[Vector, Vector], Vector]:
    def pick(a: Vector, b: Vector) -> Vector:
        winner = a.unless(b.compare(relation, a), b)  # keeps a NaN in a
        return winner.unless(b.compare("ne", b), b) if a.dtype.kind == "f" else winner

    return pick


def _shift(x: Vector, by: Vector) -> Vector:
    """Shifting by the whole width or more is undefined in LLVM. In NumPy it leaves only the sign."""
    last = 8 * x.dtype.itemsize - 1
    return (x >> (by & last)).unless((by > last) | (by < 0), x >> last >> 1)


def _compare(relation: str) -> tuple[str, Callable[..., Vector]]:
    return "b", lambda a, b: a.compare(relation, b)


# For each op: the kinds of result that it is native for, and its code.
_CODE: dict[Op | None, tuple[str, Callable[..., Vector]]] = {
    ew.add: ("fiub", operator.add),
    ew.subtract: ("fiu", operator.sub),
    ew.multiply: ("fiub", operator.mul),
    ew.divide: ("f", operator.truediv),
    ew.negative: ("fiu", operator.neg),
    ew.power: ("f", lambda a, b: a.call_by_lane("pow", b)),
    ew.exp: ("f", functions.exp),
    ew.expm1: ("f", functions.expm1),
    ew.log: ("f", functions.log),
    ew.log1p: ("f", functions.log1p),
    ew.tanh: ("f", functions.tanh),
    ew.sqrt: ("f", lambda x: x.call("sqrt")),
    ew.sin: ("f", lambda x: x.call_by_lane("sin")),
    ew.cos: ("f", lambda x: x.call_by_lane("cos")),
    ew.floor: ("f", lambda x: x.call("floor")),
    ew.absolute: ("fi", lambda x: x.call("fabs") if x.dtype.kind == "f" else x.unless(x < 0, -x)),
    ew.sign: ("fi", lambda x: (x + 0).unless(x > 0, 1).unless(x < 0, -1)),
    ew.maximum: ("fiub", _extreme("gt")),
    ew.minimum: ("fiub", _extreme("lt")),
    ew.where: ("fiub", lambda condition, a, b: b.unless(condition, a)),
    ew.astype: ("fiub", lambda x: x),
    ew.bitwise_and: ("iub", operator.and_),
    ew.bitwise_or: ("iub", operator.or_),
    ew.bitwise_xor: ("iub", operator.xor),
    ew.invert: ("iub", lambda x: x ^ -1),
    ew.right_shift: ("iu", _shift),
}
_COMPARISONS = {
    ew.less: "lt",
    ew.less_equal: "le",
    ew.greater: "gt",
    ew.greater_equal: "ge",
    ew.equal: "eq",
    ew.not_equal: "ne",
}
_CODE.update({op: _compare(relation) for op, relation in _COMPARISONS.items()})
COMBINERS: dict[Op | None, Op] = {
    reductions.sum: ew.add,
    reductions.max: ew.maximum,
    reductions.min: ew.minimum,
}
_COSTS: dict[Op | None, int] = {
    ew.exp: 20,
    ew.expm1: 40,
    ew.log: 30,
    ew.log1p: 40,
    ew.tanh: 25,
    ew.divide: 6,
    ew.sqrt: 10,
}
_COSTS |= {ew.power: 400, ew.sin: 200, ew.cos: 200}


def cost(op: Op | None) -> int:
    """Roughly how many simple instructions `op` is worth."""
    return _COSTS.get(op, 1)


def has_native_dtypes(node: Node) -> bool:
    for arg in node.args:
        if arg.dtype is not node.dtype and arg.dtype.char not in NATIVE_DTYPES:
            return False
    return node.dtype.char in NATIVE_DTYPES


def is_elementwise(node: Node) -> bool:
    return node.op in _CODE and node.dtype.kind in _CODE[node.op][0] and has_native_dtypes(node)


def is_reduction(node: Node) -> bool:
    return node.op in COMBINERS and has_native_dtypes(node)


def emit(op: Op, args: list[Vector], dtype: DType) -> Vector:
    """The code for `op`, after bringing its arguments to the dtype that NumPy would compute in."""
    dtypes = [np.result_type(*(arg.dtype for arg in args)) if op in _COMPARISONS else dtype] * len(args)
    if op is ew.where:
        dtypes[0] = BOOL
    return _CODE[op][1](*(arg.astype(wanted) for arg, wanted in zip(args, dtypes)))


def neutral(combiner: Op, dtype: DType) -> Any:
    """What a reduction starts from."""
    if combiner is ew.add:
        return 0
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return low if combiner is ew.maximum else high
    return combiner is ew.minimum if dtype == BOOL else math.inf * (1 if combiner is ew.minimum else -1)
