"""Promise: a float32 model stays float32, whatever constants it meets.

Operands have a rank, and the floats of the highest rank decide the dtype that the others are brought to.
Results inherit the rank, so `no_grad` changes no dtype.
"""

from typing import Any

import numpy as np

from ..core import Op
from ..ops.elementwise import where

BARE, CONSTANT, DIFFERENTIATED = 0, 1, 2  # a plain array, a constant Value, a Value made from parameters


def leaf_dtype(data: Any, dtype: Any, requires_grad: bool) -> np.dtype[Any]:
    """The dtype for `Value(data)`. Unless told, floats keep theirs and the rest become float64."""
    if dtype is None:
        own = getattr(data, "dtype", None)
        dtype = own.newbyteorder("=") if isinstance(own, np.dtype) and own.kind == "f" else np.float64
    result: np.dtype[Any] = np.dtype(dtype)
    if result.kind not in ("f" if requires_grad else "fiub"):
        raise TypeError(
            f"A Value of dtype {result} cannot have a gradient. Use a float dtype, "
            "or requires_grad=False for integers and booleans."
        )
    return result


def constant_rank(op: Op, inputs: tuple[Any, ...]) -> int:
    """The rank of a result to which no gradient flows. Only a derivative passes on the highest."""
    highest = max(map(_rank, inputs))
    if highest < DIFFERENTIATED:
        return highest
    return max([CONSTANT, *(_rank(x) for index, x in enumerate(inputs) if op.derivative(index))])


def operand_dtypes(op: Op, operands: list[Any], ranked: bool) -> list[Any]:
    """The dtype for each operand, a Value or a Python number. Unless `ranked`, NumPy's promotion applies."""
    counted = [x for i, x in enumerate(operands) if _is_quantity(op, i, x)]
    values = [x for x in counted if hasattr(x, "dtype")]
    lead = _leading_dtype(values) if ranked else None
    numbers = [x for x in counted if not hasattr(x, "dtype")]
    around = {lead} if lead else {x.dtype for x in values}
    dtypes = []
    for i, x in enumerate(operands):
        if not _is_quantity(op, i, x):
            dtypes.append(getattr(x, "dtype", None))
        elif not hasattr(x, "dtype"):
            dtypes.append(_dtype_for_number(x, np.result_type(*around, *numbers)))
        else:
            dtypes.append(lead if lead and _rank(x) != DIFFERENTIATED else x.dtype)
    return dtypes


def _is_quantity(op: Op, index: int, x: Any) -> bool:
    """False for indices and conditions: inputs with no floats and no derivative, where others have one."""
    if op.derivative(index) or not any(op.derivatives):
        return True
    return op is not where and (x.dtype.kind == "f" if hasattr(x, "dtype") else isinstance(x, float))


def _rank(value: Any) -> int:
    return DIFFERENTIATED if value.requires_grad else int(value.dtype_rank)


def _leading_dtype(values: list[Any]) -> Any:
    floats = [x for x in values if x.dtype.kind == "f"]
    top = max(map(_rank, floats), default=BARE)
    return None if top == BARE else np.result_type(*{x.dtype for x in floats if _rank(x) == top})


def _dtype_for_number(number: float, dtype: np.dtype[Any]) -> Any:
    """A Python number adapts to the arrays around it, as in NumPy, unless it does not fit them."""
    if dtype.kind in "iu" and not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        return np.int64 if abs(number) < 2**63 else np.float64
    return dtype
