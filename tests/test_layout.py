"""What import-linter cannot see: no package reads another's private names, even in generated code."""

import ast
import re
from pathlib import Path

import pytest

import tinygrad_edu

ROOT = Path(tinygrad_edu.__file__).parent
PRIVATE = re.compile(r"_[a-zA-Z]\w*")
PYTHONS_OWN = {"_replace", "_fields", "_make", "_asdict", "_getframe", "_current_frames"}


def defined_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
        elif isinstance(node, ast.Attribute) and ast.unparse(node).startswith("self."):
            yield from [node.attr] * isinstance(node.ctx, ast.Store)


def used_in(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.ImportFrom):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.JoinedStr):
            texts = [part.value for part in node.values if isinstance(part, ast.Constant)]
            yield from re.findall(r"\.(_\w+)", " ".join(texts))


def trespasses(sources):
    trees = [ast.parse(source) for source in sources]
    used = {name for tree in trees for name in used_in(tree) if PRIVATE.fullmatch(name)}
    return used - PYTHONS_OWN - {name for tree in trees for name in defined_in(tree)}


@pytest.mark.parametrize(
    "name", sorted(path.name for path in ROOT.glob("[a-z]*") if path.suffix in ("", ".py"))
)
def test_a_package_uses_only_its_own_private_names(name):
    files = (ROOT / name).rglob("*.py") if (ROOT / name).is_dir() else [ROOT / name]
    assert trespasses(file.read_text(encoding="utf-8") for file in files) == set()


def test_a_trespass_is_noticed():
    sources = ["from ..engine import _a\nx._b = self._own\nf'{x}._c'", "self._own = 1"]
    assert trespasses(sources) == {"_a", "_b", "_c"}
