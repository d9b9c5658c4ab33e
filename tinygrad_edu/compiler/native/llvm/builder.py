"""A small writer of LLVM functions: values, loops and branches.

llvmlite's own builder makes an object of every instruction, which takes longer than compiling it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class Index:
    """A 64-bit integer that is known only at run time. It mixes freely with Python's integers."""

    def __init__(self, function: Function, name: str) -> None:
        self.function, self.name = function, name

    def __str__(self) -> str:
        return self.name

    def _with(self, instruction: str, other: Int) -> Index:
        return self.function.index(f"{instruction} i64 {self}, {other}")

    def __add__(self, other: Int) -> Int:
        return self if other == 0 else self._with("add nsw", other)

    def __mul__(self, other: Int) -> Int:
        return 0 if other == 0 else self if other == 1 else self._with("mul nsw", other)

    def __sub__(self, other: Int) -> Int:
        return self._with("sub nsw", other)

    def __floordiv__(self, other: Int) -> Int:
        return self if other == 1 else self._with("udiv", other)

    def __mod__(self, other: Int) -> Int:
        return 0 if other == 1 else self._with("urem", other)

    __radd__, __rmul__ = __add__, __mul__


Int = Any  # an `int` or an `Index`


class Function:
    """The body of one function. In a tiny one, short loops are written out."""

    def __init__(self, is_tiny: bool = False) -> None:
        self.is_tiny = is_tiny
        self.declarations: set[str] = set()
        self._stack: list[str] = []
        self._lines: list[str] = []
        self._count = 0

    def text(self) -> str:
        return "\n".join(["{", "entry:", *self._stack, *self._lines, "}"])

    def fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str) -> None:
        self._lines.append("  " + instruction)

    def value(self, instruction: str) -> str:
        name = self.fresh("%v")
        self._lines.append(f"  {name} = {instruction}")
        return name

    def index(self, instruction: str) -> Index:
        return Index(self, self.value(instruction))

    def label(self, name: str) -> None:
        self._lines.append(f"{name}:")

    def stack(self, kind: str) -> str:
        name = self.fresh("%v")
        self._stack.append(f"  {name} = alloca {kind}, align 64")
        return name

    def word(self, array: str, position: Int) -> str:
        """The address of one 8-byte entry in an array of pointers and integers."""
        return self.value(f"getelementptr i64, ptr {array}, i64 {position}")

    def least(self, a: Int, b: Int) -> Int:
        if isinstance(a, int) and isinstance(b, int):
            return min(a, b)
        return self.index(f"select i1 {self.value(f'icmp ult i64 {a}, {b}')}, i64 {a}, i64 {b}")

    def loop(self, start: Int, stop: Int, body: Callable[[Int], Any]) -> None:
        """for i in range(start, stop): body(i)"""
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= (16 if self.is_tiny else 1):
            for i in range(start, stop):
                body(i)
            return
        counter, top, end = self.stack("i64"), self.fresh("loop"), self.fresh("end")
        self.do(f"store i64 {start}, ptr {counter}")
        self.do(f"br i1 {self.value(f'icmp slt i64 {start}, {stop}')}, label %{top}, label %{end}")
        self.label(top)
        turn = self.index(f"load i64, ptr {counter}")
        body(turn)
        following = turn + 1
        self.do(f"store i64 {following}, ptr {counter}")
        self.do(f"br i1 {self.value(f'icmp slt i64 {following}, {stop}')}, label %{top}, label %{end}")
        self.label(end)

    def tiles(
        self, length: int, size: int, body: Callable[[Int, int], Any], part: Int = 0, parts: int = 1
    ) -> None:
        """Cover range(length), or one part of it, by calls of body(start, size). The last may be shorter."""
        whole, count = length // size, -(-length // size)
        start, stop = (0, whole) if parts == 1 else (part * count // parts, (part + 1) * count // parts)
        self.loop(start, self.least(stop, whole) if count > whole else stop, lambda i: body(i * size, size))
        if count > whole:
            with self.when("eq", part, parts - 1):
                body(whole * size, length % size)

    @contextmanager
    def when(self, relation: str, a: Int, b: Int, kind: str = "i64") -> Iterator[None]:
        """if a `relation` b: ..."""
        then, end = self.fresh("then"), self.fresh("end")
        self.do(f"br i1 {self.value(f'icmp {relation} {kind} {a}, {b}')}, label %{then}, label %{end}")
        self.label(then)
        yield
        self.do(f"br label %{end}")
        self.label(end)

    def leave(self, result: str) -> None:
        """Return early."""
        self.do(f"ret {result}")
        self.label(self.fresh("unreached"))
