"""Worker threads that help with the parts of large kernels.

Each thread first takes the parts of its own stretch, so that each core meets the same data again. Then it
takes any that are left, so nobody waits for a worker that has not turned up. An idle worker spins briefly,
then sleeps until the caller rings a bell, and after 30 ms without a ring it ends. The bell is one of
CPython's own locks, which work alike on every system and need no GIL.
"""

from __future__ import annotations

import ctypes
import functools
import os
import threading

from ..llvm.machine import MachineCode, Target, host, lend_from_python

_SPINS, _YIELDS, _SLEEP_MICROSECONDS = 1000, 2000, 30_000


def pool_text(target: Target) -> str:
    pause = "call void @llvm.x86.sse2.pause()" if target.triple.startswith("x86") else ""
    give_way = "SwitchToThread" if "windows" in target.triple else "sched_yield"
    return f"""
%Pool = type {{ i64, ptr, ptr, i64, i64 }}
; A bit for each part that is left, the kernel, its addresses, the parts workers have done, and all parts.
@job = internal global %Pool zeroinitializer, align 64
@busy = internal global i64 0, align 64
@sleepers = internal global i64 0, align 64
@bell = internal global ptr null  ; a lock that is held, except from a ring until a sleeper hears it
@ringing = internal global i64 0, align 8
declare void @llvm.x86.sse2.pause()
declare i64 @llvm.cttz.i64(i64, i1)
declare i64 @llvm.ctlz.i64(i64, i1)
declare i32 @{give_way}()
declare ptr @PyThread_allocate_lock()
declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)

define void @reset() {{
  store %Pool zeroinitializer, ptr @job
  store i64 0, ptr @busy
  store i64 0, ptr @sleepers
  store i64 0, ptr @ringing
  %bell = call ptr @PyThread_allocate_lock()
  call i32 @PyThread_acquire_lock_timed(ptr %bell, i64 0, i32 0)
  store ptr %bell, ptr @bell
  ret void
}}

; Wakes one worker, if any is asleep. A ring that is missed only leaves the caller more to do.
define internal void @ring() alwaysinline {{
  %sleepers = load atomic i64, ptr @sleepers monotonic, align 8
  %nobody = icmp eq i64 %sleepers, 0
  br i1 %nobody, label %end, label %try
try:
  %was_ringing = atomicrmw xchg ptr @ringing, i64 1 acq_rel
  %silent = icmp eq i64 %was_ringing, 0
  br i1 %silent, label %release, label %end
release:
  %bell = load ptr, ptr @bell
  call void @PyThread_release_lock(ptr %bell)
  br label %end
end:
  ret void
}}

define internal void @wait(i64 %turns) alwaysinline {{
  %brief = icmp ult i64 %turns, {_SPINS}
  br i1 %brief, label %spin, label %yield
spin:
  {pause}
  ret void
yield:
  call i32 @{give_way}()
  ret void
}}

; A bit for each part before the stretch of thread number `thread`.
define internal i64 @before(i64 %thread, i64 %parts) alwaysinline {{
  %scaled = mul i64 %thread, %parts
  %rounded = add i64 %scaled, {target.threads - 1}
  %count = udiv i64 %rounded, {target.threads}
  %bit = shl i64 1, %count
  %bits = sub i64 %bit, 1
  ret i64 %bits
}}

; Claims the thread's next part, or else the last of anyone's, and returns its number, or -1.
define internal i64 @claim(i64 %thread) alwaysinline {{
entry:
  %parts_field = getelementptr %Pool, ptr @job, i32 0, i32 4
  %next_thread = add i64 %thread, 1
  br label %look
look:
  %left = load atomic i64, ptr @job acquire, align 8
  %any = icmp ne i64 %left, 0
  br i1 %any, label %try, label %none
try:
  %parts = load atomic i64, ptr %parts_field monotonic, align 8
  %start = call i64 @before(i64 %thread, i64 %parts)
  %end = call i64 @before(i64 %next_thread, i64 %parts)
  %stretch = xor i64 %start, %end
  %own = and i64 %left, %stretch
  %has_own = icmp ne i64 %own, 0
  %first = call i64 @llvm.cttz.i64(i64 %own, i1 false)
  %above = call i64 @llvm.ctlz.i64(i64 %left, i1 false)
  %last = sub i64 63, %above
  %part = select i1 %has_own, i64 %first, i64 %last
  %bit = shl i64 1, %part
  %fewer = xor i64 %left, %bit
  %swap = cmpxchg ptr @job, i64 %left, i64 %fewer acq_rel acquire
  %won = extractvalue {{ i64, i1 }} %swap, 1
  br i1 %won, label %claimed, label %look
claimed:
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
  %parts_field = getelementptr %Pool, ptr @job, i32 0, i32 4
  store atomic i64 %parts, ptr %parts_field monotonic, align 8
  %past = shl i64 1, %parts
  %all_but_first = sub i64 %past, 2
  store atomic i64 %all_but_first, ptr @job release, align 8
  call void @ring()
  br label %run
run:
  %part = phi i64 [0, %offer], [%another, %run]
  %before = phi i64 [%parts, %offer], [%theirs, %run]
  call i32 %kernel(ptr %addresses, i64 %part)
  %theirs = sub i64 %before, 1
  %another = call i64 @claim(i64 0)
  %got = icmp sge i64 %another, 0
  br i1 %got, label %run, label %join
join:
  %turns = phi i64 [0, %run], [%next_turn, %linger]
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

define void @work(i64 %thread) {{
entry:
  %kernel_field = getelementptr %Pool, ptr @job, i32 0, i32 1
  %addresses_field = getelementptr %Pool, ptr @job, i32 0, i32 2
  %done_field = getelementptr %Pool, ptr @job, i32 0, i32 3
  br label %take
take:
  %idle = phi i64 [0, %entry], [0, %run], [%longer, %stay], [0, %woken]
  %part = call i64 @claim(i64 %thread)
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
  br i1 %alert, label %stay, label %sleep
stay:
  call void @wait(i64 %idle)
  br label %take
sleep:
  atomicrmw add ptr @sleepers, i64 1 monotonic
  %bell = load ptr, ptr @bell
  %outcome = call i32 @PyThread_acquire_lock_timed(ptr %bell, i64 {_SLEEP_MICROSECONDS}, i32 0)
  atomicrmw sub ptr @sleepers, i64 1 monotonic
  %rung = icmp eq i32 %outcome, 1
  br i1 %rung, label %woken, label %end
woken:
  store atomic i64 0, ptr @ringing release, align 8
  call void @ring()  ; the next sleeper
  br label %take
end:
  ret void
}}
"""


class Pool:
    def __init__(self) -> None:
        lend_from_python("PyThread_allocate_lock", "PyThread_acquire_lock_timed", "PyThread_release_lock")
        self._code = MachineCode(pool_text(host()), host())
        self.parallel, self._threads = self._code.address("parallel"), host().threads
        self._work = ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._code.address("work"))
        self._start_afresh()
        if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
            os.register_at_fork(after_in_child=self._start_afresh)

    def wake(self) -> None:
        """Start workers in place of those that have ended."""
        while self._absent:
            try:
                number = self._absent.pop()
                threading.Thread(target=self._serve, args=(number,), name="tinygrad_edu worker").start()
            except IndexError:  # another caller has just started the last one
                return
            except RuntimeError:  # no thread is to be had, so the caller works alone
                self._absent.append(number)
                return

    def _serve(self, number: int) -> None:
        self._work(number)
        self._absent.append(number)

    def _start_afresh(self) -> None:
        self._absent = list(range(1, self._threads))  # the caller is thread number 0
        ctypes.CFUNCTYPE(None)(self._code.address("reset"))()


pool = functools.cache(Pool)
