"""The two ways into a compiled step: one call from Python, and a sweep over many batches."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..llvm.machine import MachineCode, host, lend_from_python
from ..memory import FIRST_PORT

# A function of CPython's own kind, since ctypes takes longer to pass three arrays than a small step to run.
# An array's data pointer comes right after its object header.
_LAUNCH = f"""
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyLong_FromLongLong(i64)

define internal ptr @data(ptr %array) alwaysinline {{
  %field = getelementptr i8, ptr %array, i64 {object.__basicsize__}
  %data = load ptr, ptr %field
  ret ptr %data
}}

define ptr @launch(ptr %self, ptr %arrays, i64 %count) {{
entry:
  %table = call ptr @data(ptr %self)
  %ports = getelementptr ptr, ptr %table, i64 {FIRST_PORT}
  br label %test
test:
  %i = phi i64 [0, %entry], [%next, %bind]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %bind, label %run
bind:
  %from = getelementptr ptr, ptr %arrays, i64 %i
  %array = load ptr, ptr %from
  %address = call ptr @data(ptr %array)
  %to = getelementptr ptr, ptr %ports, i64 %i
  store ptr %address, ptr %to
  %next = add i64 %i, 1
  br label %test
run:
  %thread = call ptr @PyEval_SaveThread()
  %step = load ptr, ptr %table
  %status = call i32 %step(ptr %table)
  call void @PyEval_RestoreThread(ptr %thread)
  %wide = zext i32 %status to i64
  %result = call ptr @PyLong_FromLongLong(i64 %wide)
  ret ptr %result
}}
"""

# Runs steps number `start` to `stop` on batches of x and y, and returns the number of the first not done.
_SWEEP = f"""
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

; The address of `count` rows: in place, or if there is an order, gathered into `staging`.
define internal ptr @batch(ptr %data, i64 %size, ptr %staging,
                           ptr %order, i64 %seen, i64 %first, i64 %count) alwaysinline {{
entry:
  %unshuffled = icmp eq ptr %order, null
  br i1 %unshuffled, label %in_place, label %gather
in_place:
  %skip = mul i64 %first, %size
  %rows = getelementptr i8, ptr %data, i64 %skip
  ret ptr %rows
gather:
  %i = phi i64 [0, %entry], [%next, %gather]
  %position = add i64 %seen, %i
  %entry_of_order = getelementptr i64, ptr %order, i64 %position
  %row = load i64, ptr %entry_of_order
  %from_offset = mul i64 %row, %size
  %from = getelementptr i8, ptr %data, i64 %from_offset
  %to_offset = mul i64 %i, %size
  %to = getelementptr i8, ptr %staging, i64 %to_offset
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %size, i1 false)
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %gather, label %gathered
gathered:
  ret ptr %staging
}}

define i64 @sweep(ptr %full, ptr %ragged, ptr %x, i64 %x_size, ptr %x_staging,
                  ptr %y, i64 %y_size, ptr %y_staging,
                  ptr %results, i64 %result_size, ptr %order, i64 %rows, i64 %batch_size,
                  i64 %start, i64 %stop, i64 %rows_seen) {{
entry:
  %first_row = urem i64 %rows_seen, %rows
  br label %step
step:
  %turn = phi i64 [%start, %entry], [%next_turn, %advance]
  %seen = phi i64 [%rows_seen, %entry], [%next_seen, %advance]
  %first = phi i64 [%first_row, %entry], [%next_first, %advance]
  %left = sub i64 %rows, %first
  %short = icmp ult i64 %left, %batch_size
  %count = select i1 %short, i64 %left, i64 %batch_size
  %table = select i1 %short, ptr %ragged, ptr %full
  %xs = call ptr @batch(ptr %x, i64 %x_size, ptr %x_staging, ptr %order, i64 %seen, i64 %first, i64 %count)
  %ys = call ptr @batch(ptr %y, i64 %y_size, ptr %y_staging, ptr %order, i64 %seen, i64 %first, i64 %count)
  %offset = mul i64 %turn, %result_size
  %result = getelementptr i8, ptr %results, i64 %offset
  %x_port = getelementptr ptr, ptr %table, i64 {FIRST_PORT}
  %y_port = getelementptr ptr, ptr %table, i64 {FIRST_PORT + 1}
  %result_port = getelementptr ptr, ptr %table, i64 {FIRST_PORT + 2}
  store ptr %xs, ptr %x_port
  store ptr %ys, ptr %y_port
  store ptr %result, ptr %result_port
  %function = load ptr, ptr %table
  %status = call i32 %function(ptr %table)
  %ok = icmp eq i32 %status, 0
  br i1 %ok, label %advance, label %failed
advance:
  %next_turn = add i64 %turn, 1
  %next_seen = add i64 %seen, %count
  %end = add i64 %first, %count
  %epoch_over = icmp eq i64 %end, %rows
  %next_first = select i1 %epoch_over, i64 0, i64 %end
  %more = icmp ult i64 %next_turn, %stop
  br i1 %more, label %step, label %done
failed:
  ret i64 %turn
done:
  ret i64 %stop
}}
"""


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _for_ever(thing: Any) -> Any:
    """Keep `thing` alive even while the interpreter shuts down: others hold bare pointers into it."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))
    return thing


@functools.cache
def _launch_method() -> _MethodDef:
    lend_from_python("PyEval_SaveThread", "PyEval_RestoreThread", "PyLong_FromLongLong")
    fast_call = 0x80
    code = _for_ever(MachineCode(_LAUNCH, host()))
    return _for_ever(_MethodDef(b"launch", code.address("launch"), fast_call, None))  # type: ignore[no-any-return]


_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)(
    ("PyCFunction_NewEx", ctypes.pythonapi)
)


def launcher(table: np.ndarray[Any, Any]) -> Callable[..., int]:
    """`launch(*arrays)` puts the arrays' addresses into the first ports of `table`, and runs its step."""
    return _new_function(ctypes.addressof(_launch_method()), table, None)  # type: ignore[no-any-return]


@functools.cache
def sweeper() -> Callable[..., int]:
    code = _for_ever(MachineCode(_SWEEP, host()))
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * 16)(code.address("sweep"))
