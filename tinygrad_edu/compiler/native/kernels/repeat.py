"""The kernel that runs a loop."""

from __future__ import annotations

from dataclasses import dataclass

from ..llvm.builder import Function, Int
from ..memory import STEP, TURN
from .kernel import Kernel


@dataclass(frozen=True)
class Repeat(Kernel):
    """Its operands are the table of another step, the body. With each turn some of them move on a row."""

    length: int
    reverse: bool
    moves: tuple[tuple[int, int, int], ...]  # which slot; by how many bytes for each turn, and for each part
    parts: int
    written: tuple[int, ...] = ()
    is_tiny, can_fail = False, True

    def __str__(self) -> str:
        return f"repeat {self.length} times"

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        table = f.stack(f"[{len(addresses)} x ptr]")
        for slot, address in enumerate(addresses):
            f.do(f"store ptr {address}, ptr {f.word(table, slot)}")

        def take_turn(turn: Int) -> None:
            f.do(f"store i64 {turn}, ptr {f.word(table, TURN)}")
            turn = turn * -1 + (self.length - 1) if self.reverse else turn
            for slot, step, share in self.moves:
                row = f.value(f"getelementptr i8, ptr {addresses[slot]}, i64 {turn * step + part * share}")
                f.do(f"store ptr {row}, ptr {f.word(table, slot)}")
            with f.when("ne", f.value(f"call i32 {addresses[STEP]}(ptr {table})"), 0, "i32"):
                f.leave("i32 1")

        f.loop(0, self.length, take_turn)
