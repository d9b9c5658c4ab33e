"""Worker threads that help with the parts of large kernels.

The caller takes parts from the front and the workers from the back, so nobody waits for a worker that
has not turned up, and each core tends to meet the same data again. An idle worker spins briefly, then
naps, and after about 30 ms it ends.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import os
import threading
from typing import Any

from ..llvm.machine import MachineCode, Target, host

_SPINS, _YIELDS, _NAPS = 1000, 2000, 100


def pool_text(target: Target) -> str:
    pause = "call void @llvm.x86.sse2.pause()" if target.triple.startswith("x86") else ""
    return f"""
%Pool = type {{ i64, ptr, ptr, i64 }}
; The parts that are left (end << 32 | start), the kernel, its addresses, and the parts workers have done.
@job = internal global %Pool zeroinitializer, align 64
@busy = internal global i64 0, align 64
declare void @llvm.x86.sse2.pause()
declare i32 @sched_yield()
declare i32 @usleep(i32)

define void @reset() {{
  store %Pool zeroinitializer, ptr @job
  store i64 0, ptr @busy
  ret void
}}

define internal void @wait(i64 %turns) alwaysinline {{
  %brief = icmp ult i64 %turns, {_SPINS}
  br i1 %brief, label %spin, label %yield
spin:
  {pause}
  ret void
yield:
  call i32 @sched_yield()
  ret void
}}

; Claims the first or the last part that is left, and returns its number, or -1.
define internal i64 @claim(i1 %from_back) alwaysinline {{
entry:
  br label %look
look:
  %left = load atomic i64, ptr @job acquire, align 8
  %start = and i64 %left, 4294967295
  %end = lshr i64 %left, 32
  %any = icmp ult i64 %start, %end
  br i1 %any, label %try, label %none
try:
  %change = select i1 %from_back, i64 -4294967296, i64 1
  %fewer = add i64 %left, %change
  %swap = cmpxchg ptr @job, i64 %left, i64 %fewer acq_rel acquire
  %won = extractvalue {{ i64, i1 }} %swap, 1
  br i1 %won, label %claimed, label %look
claimed:
  %last = sub i64 %end, 1
  %part = select i1 %from_back, i64 %last, i64 %start
  ret i64 %part
none:
  ret i64 -1
}}

define void @parallel(ptr %kernel, ptr %addresses, i64 %parts) {{
entry:
  %kernel_field = getelementptr %Pool, ptr @job, i32 0, i32 1
  %addresses_field = getelementptr %Pool, ptr @job, i32 0, i32 2
  %done_field = getelementptr %Pool, ptr @job, i32 0, i32 3
  %was_busy = atomicrmw xchg ptr @busy, i64 1 acquire
  %free = icmp eq i64 %was_busy, 0
  br i1 %free, label %offer, label %alone
alone:  ; another Python thread has the workers
  %i = phi i64 [0, %entry], [%next, %alone]
  call i32 %kernel(ptr %addresses, i64 %i)
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %parts
  br i1 %more, label %alone, label %end
offer:
  store ptr %kernel, ptr %kernel_field
  store ptr %addresses, ptr %addresses_field
  store atomic i64 0, ptr %done_field monotonic, align 8
  %all = shl i64 %parts, 32
  store atomic i64 %all, ptr @job release, align 8
  br label %take
take:
  %theirs = phi i64 [%parts, %offer], [%fewer, %run]
  %part = call i64 @claim(i1 false)
  %got = icmp sge i64 %part, 0
  br i1 %got, label %run, label %join
run:
  call i32 %kernel(ptr %addresses, i64 %part)
  %fewer = sub i64 %theirs, 1
  br label %take
join:
  %turns = phi i64 [0, %take], [%next_turn, %linger]
  %done = load atomic i64, ptr %done_field acquire, align 8
  %finished = icmp eq i64 %done, %theirs
  br i1 %finished, label %release, label %linger
linger:
  call void @wait(i64 %turns)
  %next_turn = add i64 %turns, 1
  br label %join
release:
  store atomic i64 0, ptr @busy release, align 8
  br label %end
end:
  ret void
}}

define void @work() {{
entry:
  %kernel_field = getelementptr %Pool, ptr @job, i32 0, i32 1
  %addresses_field = getelementptr %Pool, ptr @job, i32 0, i32 2
  %done_field = getelementptr %Pool, ptr @job, i32 0, i32 3
  br label %take
take:
  %idle = phi i64 [0, %entry], [0, %run], [%longer, %stay], [%longer, %nap]
  %part = call i64 @claim(i1 true)
  %got = icmp sge i64 %part, 0
  br i1 %got, label %run, label %rest
run:
  %kernel = load ptr, ptr %kernel_field
  %addresses = load ptr, ptr %addresses_field
  call i32 %kernel(ptr %addresses, i64 %part)
  atomicrmw add ptr %done_field, i64 1 release
  br label %take
rest:
  %longer = add i64 %idle, 1
  %alert = icmp ult i64 %idle, {_SPINS + _YIELDS}
  br i1 %alert, label %stay, label %drowse
stay:
  call void @wait(i64 %idle)
  br label %take
drowse:
  %hopeful = icmp ult i64 %idle, {_SPINS + _YIELDS + _NAPS}
  br i1 %hopeful, label %nap, label %end
nap:
  call i32 @usleep(i32 200)
  br label %take
end:
  ret void
}}
"""


class Pool:
    def __init__(self) -> None:
        self._code = MachineCode(pool_text(host()), host())
        self.parallel = self._code.address("parallel")
        self._work = self._function("work")
        self._workers: set[object] = set()
        self._wanted = host().threads - 1
        os.register_at_fork(after_in_child=self._forget_workers)

    def _function(self, name: str) -> Any:
        return ctypes.CFUNCTYPE(None)(self._code.address(name))

    def wake(self) -> None:
        """Start workers in place of those that have ended."""
        if len(self._workers) < self._wanted:
            with contextlib.suppress(RuntimeError):  # no thread is to be had, so the caller works alone
                for _ in range(self._wanted - len(self._workers)):
                    threading.Thread(target=self._serve, name="tinygrad_edu worker").start()

    def _serve(self) -> None:
        self._workers.add(me := object())
        self._work()
        self._workers.discard(me)

    def _forget_workers(self) -> None:
        self._workers.clear()
        self._function("reset")()


pool = functools.cache(Pool)
