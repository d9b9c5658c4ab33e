"""Reading a `.py` file or a notebook, as pieces of code that can be run one by one."""

from __future__ import annotations
import __future__

import ast
import codecs
import importlib.util
import json
import linecache
import re
from pathlib import Path
from types import CodeType
from typing import NamedTuple

SUFFIXES = (".py", ".ipynb")
# IPython's own lines, which Python cannot parse. What %time is to time is kept.
_TIMED = re.compile(r"^([ \t]*)%time[ \t]+", re.MULTILINE)
_MAGIC = re.compile(r"^([ \t]*)(?:(?:\w+ *= *)?(?:%+[a-zA-Z]|![^=]).*|\?.*|[\w.]+\?\??[ \t]*)$", re.MULTILINE)


class Piece(NamedTuple):
    """A statement of a file, or a cell of a notebook. `code` is an error's text if it does not parse."""

    where: str
    code: CodeType | str


def is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def pieces(path: Path) -> list[Piece]:
    """The pieces in the order in which they run."""
    data = path.read_bytes()
    try:
        return _cells(json.loads(data)) if is_notebook(path) else _statements(_decoded(data))
    except (SyntaxError, ValueError, LookupError, TypeError) as error:
        kind = "a notebook" if is_notebook(path) else "Python"
        return [Piece("The file", f"cannot be read as {kind}: {_explained(error)}")]


def _decoded(data: bytes) -> str:
    """The text as Python reads it, or as editors on Windows save it."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, UnicodeDecodeError):
        return data.decode("cp1252", "replace")


def _statements(source: str) -> list[Piece]:
    name = _remembered("<submission>", source)
    flags = compile(source, name, "exec", dont_inherit=True).co_flags & __future__.annotations.compiler_flag
    return [
        Piece(f"Line {node.lineno}", compile(ast.Module([node], []), name, "exec", flags, dont_inherit=True))
        for node in ast.parse(source).body
    ]


def _cells(notebook: dict[str, list[dict[str, str]]]) -> list[Piece]:
    sources = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    return [Piece(f"Code cell {number}", _cell(source, number)) for number, source in enumerate(sources, 1)]


def _cell(source: str, number: int) -> CodeType | str:
    name = _remembered(f"<cell {number}>", source)
    for text in (source, _MAGIC.sub(r"\1pass", _TIMED.sub(r"\1", source))):
        try:
            return compile(text, name, "exec", dont_inherit=True)
        except (SyntaxError, ValueError) as error:
            fault = f"cannot be read as Python: {_explained(error)}"
    return fault


def _remembered(name: str, source: str) -> str:
    """Let error messages quote the lines of `source`."""
    linecache.cache[name] = (len(source), None, [line + "\n" for line in source.split("\n")], name)
    return name


def _explained(error: Exception) -> str:
    if isinstance(error, SyntaxError) and error.lineno:
        line = (error.text or "").strip()
        return f"{type(error).__name__}: {error.msg}\nat line {error.lineno}: {line:.200}"
    return f"{type(error).__name__}: {error!s:.200}"
