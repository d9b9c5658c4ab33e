"""Stage 5: write a plan as LLVM text: one function for each distinct kernel, and `step`, which calls them."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .arena import place_in_arena
from .kernels.kernel import Call, Kernel
from .kernels.others import Instructions
from .kernels.repeat import Repeat
from .llvm.builder import Function, Index, Int
from .llvm.vectors import UINT8
from .memory import (
    APART,
    ARENA,
    FIRST_PORT,
    PARALLEL,
    SCALARS,
    SLOT_BITS,
    STEP,
    Buffer,
    View,
    in_slot,
    operand_word,
    temporary,
)
from .plan import Plan

MOST_CALLS = 400  # a longer program is run from a list of instructions, which takes no time to compile
MOST_INLINED_LINES = 6000  # LLVM's time grows faster than a function's length
MOST_STACK_BYTES = 128  # a smaller temporary goes on the stack, from where LLVM can lift it into registers


class Emitted(NamedTuple):
    """`text` defines `i32 step(ptr table)`, which returns 0 unless a check or a callback failed."""

    text: str
    arena_bytes: int
    constants: dict[int, np.ndarray[Any, Any]]  # by slot
    bodies: dict[int, str]  # the text of each loop's body, by the slot for the address of its `step`


Kernels = list[tuple[Kernel, int]]  # each with its number of operands


def emit(plan: Plan) -> Emitted:
    f, (plan, bodies) = Function(), _with_bodies_emitted(plan)
    constants = plan.constants
    kernels, numbers = _distinct_kernels(plan)
    if len(plan.calls) > MOST_CALLS or plan.opcodes:
        arena_bytes, inlines = place_in_arena(plan.calls, larger_than=-1), True
        slot = FIRST_PORT + len(plan.slots) + len(constants) + len(bodies)
        constants |= {slot: _instructions(plan.calls, numbers), SCALARS: np.zeros(plan.scalars)}
        _interpreter(f, kernels, slot)
    else:
        arena_bytes = place_in_arena(plan.calls, larger_than=MOST_STACK_BYTES)
        tiny = (_kernel_body(kernel, len(views))[0] for kernel, views, _ in plan.calls if kernel.is_tiny)
        inlines = sum(body.count("\n") for body in tiny) <= MOST_INLINED_LINES
        _straight_line(f, plan.calls, numbers)
    f.do("ret i32 0")
    return Emitted(_module(f, kernels, inlines, plan.target.vector_bytes), arena_bytes, constants, bodies)


def _with_bodies_emitted(plan: Plan) -> tuple[Plan, dict[int, str]]:
    """A copy of `plan` in which the call of each loop is handed the whole table that its body needs.

    A body is a module of its own. So it is compiled once, whatever the length and whichever step it is in.
    """
    plan = replace(plan, calls=list(plan.calls), constants=dict(plan.constants))
    bodies: dict[int, str] = {}

    def held(thing: Any) -> View:
        slot = FIRST_PORT + len(plan.slots) + len(plan.constants) + len(bodies)
        (bodies if isinstance(thing, str) else plan.constants)[slot] = thing
        return in_slot(slot)

    for position, body in plan.bodies.items():
        (kernel, ports, _), inner = plan.calls[position], emit(body)
        table = {slot: in_slot(slot) for slot in range(FIRST_PORT)} | dict(enumerate(ports, FIRST_PORT))
        assert isinstance(kernel, Repeat)
        room = inner.arena_bytes + APART * (kernel.parts > 1)
        table[ARENA] = temporary((kernel.parts, room), UINT8)
        table[ARENA].buffer.period = kernel.parts * room * (kernel.parts > 1)
        kernel = replace(kernel, moves=(*kernel.moves, (ARENA, 0, room)))
        table |= {slot: held(x) for slot, x in {STEP: inner.text, **inner.constants, **inner.bodies}.items()}
        plan.calls[position] = Call(kernel, tuple(table[slot] for slot in range(len(table))))
    return plan, bodies


def _distinct_kernels(plan: Plan) -> tuple[Kernels, dict[int, int]]:
    """The kernels to define, and the position among them of each call's kernel, by its `id`."""
    by_identity = {id(k): (k, len(views)) for k, views, _ in plan.calls if not isinstance(k, Instructions)}
    distinct = list(dict.fromkeys(by_identity.values()))
    positions = {entry: i for i, entry in enumerate(distinct, len(plan.opcodes))}
    return plan.opcodes + distinct, {key: positions[entry] for key, entry in by_identity.items()}


def _module(step: Function, kernels: Kernels, inlines: bool, vector_bytes: int) -> str:
    functions = [f"define i32 @step(ptr noalias %table) nounwind {step.text()}"]
    declarations = set(step.declarations)
    for number, (kernel, operands) in enumerate(kernels):
        body, needed = _kernel_body(kernel, operands)
        inlining = "alwaysinline" if kernel.is_tiny and inlines else "noinline"
        functions.append(
            f"define internal i32 @kernel{number}(ptr %addresses, i64 %part) {inlining} #0 {body}"
        )
        declarations |= needed
    attributes = f'attributes #0 = {{ nounwind "prefer-vector-width"="{8 * vector_bytes}" }}'
    return "\n\n".join([*functions, *sorted(declarations), attributes])


@functools.lru_cache(1024)
def _kernel_body(kernel: Kernel, operands: int) -> tuple[str, set[str]]:
    f = Function(kernel.is_tiny)
    addresses = [f.value(f"load ptr, ptr {f.word('%addresses', i)}") for i in range(operands)]
    kernel.emit(f, addresses, Index(f, "%part"))
    f.do("ret i32 0")
    return f.text(), f.declarations


def _slot(f: Function, slot: Int) -> str:
    return f.value(f"load ptr, ptr {f.word('%table', slot)}")


def _invoke(f: Function, kernel: Kernel, number: int, addresses: list[str], shared: str) -> None:
    array = f.stack(f"[{len(addresses)} x ptr]") if kernel.is_tiny else shared
    for i, address in enumerate(addresses):
        f.do(f"store ptr {address}, ptr {f.word(array, i)}")
    if kernel.parts > 1:
        f.do(f"call void {_slot(f, PARALLEL)}(ptr @kernel{number}, ptr {array}, i64 {kernel.parts})")
        return
    status = f.value(f"call i32 @kernel{number}(ptr {array}, i64 0)")
    if kernel.can_fail:
        with f.when("ne", status, 0, "i32"):
            f.leave("i32 1")


def _straight_line(f: Function, calls: list[Call], numbers: dict[int, int]) -> None:
    shared = f.stack(f"[{max((len(views) for _, views, _ in calls), default=1)} x ptr]")
    on_stack: dict[Buffer, str] = {}

    def address(buffer: Buffer, start: int) -> str:
        if buffer.slot != ARENA or buffer.nbytes > MOST_STACK_BYTES:
            return f.value(f"getelementptr i8, ptr {_slot(f, buffer.slot)}, i64 {buffer.offset + start}")
        if buffer not in on_stack:
            on_stack[buffer] = f.stack(f"[{buffer.nbytes} x i8]")
        return f.value(f"getelementptr i8, ptr {on_stack[buffer]}, i64 {start}")

    for kernel, views, _ in calls:
        _invoke(f, kernel, numbers[id(kernel)], [address(view.buffer, view.start) for view in views], shared)


def _instructions(calls: list[Call], numbers: dict[int, int]) -> np.ndarray[Any, Any]:
    """For each call the kernel's number, then a word for each operand."""
    words: list[int] = []
    for kernel, views, _ in calls:
        words += (
            kernel.words
            if isinstance(kernel, Instructions)
            else (numbers[id(kernel)], *map(operand_word, views))
        )
    return np.array([*words, -1], np.int64)


def _interpreter(f: Function, kernels: Kernels, slot: int) -> None:
    shared, cursor = f.stack(f"[{max(operands for _, operands in kernels)} x ptr]"), f.stack("ptr")
    f.do(f"store ptr {_slot(f, slot)}, ptr {cursor}")
    f.do("br label %next")
    f.label("next")
    at = f.value(f"load ptr, ptr {cursor}")
    cases = " ".join(f"i64 {number}, label %case{number}" for number in range(len(kernels)))
    f.do(f"switch i64 {f.value(f'load i64, ptr {at}')}, label %done [{cases}]")
    for number, (kernel, operands) in enumerate(kernels):
        f.label(f"case{number}")
        words = [f.index(f"load i64, ptr {f.word(at, 1 + i)}") for i in range(operands)]
        addresses = [
            f.value(f"getelementptr i8, ptr {_slot(f, w % 2**SLOT_BITS)}, i64 {w // 2**SLOT_BITS}")
            for w in words
        ]
        _invoke(f, kernel, number, addresses, shared)
        f.do(f"store ptr {f.word(at, 1 + operands)}, ptr {cursor}")
        f.do("br label %next")
    f.label("done")
