"""Which names each line of a function mentions, read from its bytecode.

An instruction that is not recognised only ends a path early. Then more is guarded, never less.
"""

import dis
import functools
from collections import defaultdict
from types import CodeType
from typing import Any, NamedTuple

ANY_NAME = "*"  # the code may read attributes whose names it does not spell out


class Key(NamedTuple):
    """A constant in square brackets."""

    key: Any


Step = str | Key


class Path(NamedTuple):
    """A variable and what directly follows it: `self.sizes["x"]` is self, then "sizes", then Key("x")."""

    scope: str  # "global", "closure" or "local"
    root: str
    steps: tuple[Step, ...]


class Mentions(NamedTuple):
    paths: list[Path]  # in the order in which they are read
    names: set[str]  # attributes of objects that are not known until the line has run, as in `f(x).name`
    imports: set[str]


def attributes(steps: tuple[Step, ...]) -> set[str]:
    return {step for step in steps if isinstance(step, str)}


@functools.lru_cache(4096)
def _read(code: CodeType, _first_line: int, _lines: bytes) -> tuple[dict[int | None, Mentions], bool]:
    lines: dict[int | None, list[dis.Instruction]] = defaultdict(list)
    previous, forks = None, False
    for instruction in dis.get_instructions(code):
        number = instruction.positions and instruction.positions.lineno
        if number != previous or instruction.is_jump_target:
            lines[number].append(instruction._replace(opname="NOP", opcode=dis.opmap["NOP"]))  # ends a path
        if instruction.opname != "EXTENDED_ARG":
            lines[number].append(instruction)
        previous, forks = number, forks or "_IF_" in instruction.opname
    return {number: _read_line(instructions) for number, instructions in lines.items()}, forks


def mentions(code: CodeType) -> tuple[dict[int | None, Mentions], bool]:
    """For each line number, what that line mentions; and whether the code has a branch."""
    return _read(code, code.co_firstlineno, code.co_linetable)  # code compares equal whatever its lines


def _read_line(instructions: list[dis.Instruction]) -> Mentions:
    line, position = Mentions([], set(), set()), 0
    assigned: set[str] = set()
    while position < len(instructions):
        instruction = instructions[position]
        kind, argument = instruction.opname, instruction.argval
        names = argument if isinstance(argument, tuple) else (argument,)  # some instructions are two in one
        position += 1
        if kind.startswith(("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL")):
            assigned.update(names)
        if scope := _scope(kind):
            steps, position = _steps(instructions, position) if "LOAD" in kind else ((), position)
            line.paths.extend(
                [*(Path(scope, name, ()) for name in names[:-1]), Path(scope, names[-1], steps)]
            )
        elif kind == "IMPORT_NAME":
            line.imports.update((argument, argument.partition(".")[0]))
        elif kind == "MATCH_CLASS":
            line.names.add(ANY_NAME)
        elif instruction.opcode in dis.hasname and kind != "STORE_NAME":
            line.names.add(argument)
    for path in line.paths:
        if path.root in assigned:  # what it holds when the line starts says nothing
            line.names.update(attributes(path.steps))
    return line


def _scope(kind: str) -> str | None:
    if "_GLOBAL" in kind or kind == "LOAD_NAME":
        return "global"
    return "closure" if kind.endswith("DEREF") else "local" if "LOAD_FAST" in kind else None


def _steps(instructions: list[dis.Instruction], position: int) -> tuple[tuple[Step, ...], int]:
    """The attributes and constant keys that start at `position`, and the position after them."""
    steps: list[Step] = []
    while ahead := instructions[position : position + 2]:
        first, last = ahead[0], ahead[-1]
        is_key = first.opname in ("LOAD_CONST", "LOAD_SMALL_INT") and type(first.argval) in (str, int)
        if first.opname == "STORE_ATTR":
            return (*steps, first.argval), position + 1
        if is_key and last.opname == "STORE_SUBSCR":
            return (*steps, Key(first.argval)), position + 2
        if first.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            steps.append(first.argval)
            position += 1
        elif is_key and (
            last.opname == "BINARY_SUBSCR" or (last.opname, last.argrepr) == ("BINARY_OP", "[]")
        ):
            steps.append(Key(first.argval))
            position += 2
        else:
            break
    return tuple(steps), position
