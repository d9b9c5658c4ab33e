"""Which names each line of a function mentions, read from its bytecode."""

import dis
import functools
from collections import defaultdict
from types import CodeType
from typing import Any, NamedTuple

ANY_NAME = "*"  # the code may read attributes whose names it does not spell out
_READS_ANY = {"getattr", "setattr", "delattr", "vars", "attrgetter", "methodcaller"}
_READS_ANY |= {"__dict__", "__getattribute__", "__setattr__"}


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
    paths: list[Path]
    names: set[str]  # attributes of objects that are not known until the line has run, as in `f(x).name`
    imports: set[str]


def attributes(steps: tuple[Step, ...]) -> set[str]:
    return {step for step in steps if isinstance(step, str)}


@functools.lru_cache(4096)
def mentions(code: CodeType) -> dict[int | None, Mentions]:
    """For each line number, what that line mentions."""
    lines: dict[int | None, list[dis.Instruction]] = defaultdict(list)
    previous = None
    for instruction in dis.get_instructions(code):
        number = instruction.positions and instruction.positions.lineno
        if number != previous or instruction.is_jump_target:
            lines[number].append(instruction._replace(opname="NOP"))  # no path continues across a jump
        if instruction.opname != "EXTENDED_ARG":
            lines[number].append(instruction)
        previous = number
    return {number: _read_line(instructions) for number, instructions in lines.items()}


def _read_line(instructions: list[dis.Instruction]) -> Mentions:
    line, position = Mentions([], set(), set()), 0
    assigned: set[str] = set()
    while position < len(instructions):
        kind, argument = instructions[position].opname, instructions[position].argval
        names = argument if isinstance(argument, tuple) else (argument,)  # some instructions are two in one
        position += 1
        if kind.startswith(("STORE_FAST", "STORE_DEREF", "STORE_NAME")):
            assigned.update(names)
        if scope := _scope(kind):
            steps, position = _steps(instructions, position) if "LOAD" in kind else ((), position)
            line.paths.append(Path(scope, names[-1], steps))
        elif kind == "IMPORT_NAME":
            line.imports.update((argument, argument.partition(".")[0]))
        elif kind.endswith(("_ATTR", "_METHOD", "IMPORT_FROM")):
            line.names.add(argument)
        elif kind == "MATCH_CLASS":
            line.names.add(ANY_NAME)
    for path in line.paths:
        if path.root in assigned:  # what it holds when the line starts says nothing
            line.names.update(attributes(path.steps))
    if any(_READS_ANY & {path.root, *path.steps} for path in line.paths) or _READS_ANY & line.names:
        line.names.add(ANY_NAME)
    line.paths[:] = [path for path in dict.fromkeys(line.paths) if path.steps or path.scope != "local"]
    return line


def _scope(kind: str) -> str | None:
    if kind.endswith("_GLOBAL") or kind == "LOAD_NAME":
        return "global"
    return "closure" if kind.endswith("DEREF") else "local" if "LOAD_FAST" in kind else None


def _steps(instructions: list[dis.Instruction], position: int) -> tuple[tuple[Step, ...], int]:
    """The attributes and constant keys that start at `position`, and the position after them."""
    steps: list[Step] = []
    while ahead := instructions[position : position + 2]:
        kinds, argument = [instruction.opname for instruction in ahead], ahead[0].argval
        if kinds[0] == "STORE_ATTR":
            return (*steps, argument), position + 1
        if kinds[0] in ("LOAD_ATTR", "LOAD_METHOD"):
            steps.append(argument)
            position += 1
        elif kinds == ["LOAD_CONST", "BINARY_SUBSCR"] and type(argument) in (str, int):
            steps.append(Key(argument))
            position += 2
        else:
            break
    return tuple(steps), position
