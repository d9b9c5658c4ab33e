"""Write docs/reference.md from the docstrings and the op tables: python docs/make_reference.py"""

import ast
import inspect
import re
import textwrap
from collections import defaultdict
from contextlib import suppress
from importlib import import_module
from itertools import product
from pathlib import Path

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu.engine import ops
from tinygrad_edu.engine.numpy_api import IMPLEMENTED
from tinygrad_edu.viz import notation
from tinygrad_edu.viz.formulas import generic_formulas

PAGE = Path(__file__).resolve().with_name("reference.md")
MODULES = (
    "nn nn.functional nn.init nn.scalar optim random distributions metrics viz testing "
    "testing.strategies datasets estimators"
)
LONGEST_FORMULA = 120

# An op does not say what it takes, so these are tried in turn: inputs by shape, and options by name.
SHAPES = [[(3, 3)], [(2, 3, 3)], [(5,), (3,)], [(2, 2, 2, 2)]]
OPTIONS = {
    "axis": [(1,), 1], "axes": [(1, 0)], "keepdims": [True], "shape": [(9,), (3, 3), (3, 3, 3)],
    "dtype": [np.float32], "key": [(0,)],
    "size": [(2, 2)], "stride": [(1, 1)], "dilation": [(1, 1)],
    "lower": [True], "settled": [False], "rcond": [1e-15], "of": ["Q"],
}  # fmt: skip
# Public only so that the package's other parts can use them: docs/internals.md is their page.
FOR_TOOLS = {
    "around",
    "frozen",
    "frozen_grad",
    "has_grad",
    "result_of",
    "without_rule",
    "alias",
    "schedule_epoch",
}
NEWER_NUMPY = {"matvec", "vecmat"}  # kept out of the table, so that it is the same with every NumPy

HEAD = """# Reference

Generated from the source by `python docs/make_reference.py`. To change it, edit the docstrings.
"""
OPS = """## Ops

The engine's ops, from which everything else is composed. For an elementwise op, a formula is the output's
slope by that input. Otherwise it is what the input receives, given the output's gradient G, for small sample
inputs and options, such as axis 1. `[x > 0]` is 1 where the condition holds, else 0. Single points are left
to [the table of kinks](derivatives.md#kinks-and-ties).
"""
NUMPY = """## NumPy functions

These take Values. So do a ufunc's other names, such as `np.abs` and `np.pow`, and from NumPy 2.2 on
`np.matvec` and `np.vecmat`. [derivatives.md](derivatives.md#numpys-functions) says what happens with any
other function.
"""


def signature(function, skip=0):
    """The parameters as a user passes them: no types, and not the first `skip`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[skip:]
    except ValueError:  # an exception that takes whatever its built-in base takes
        return ""
    if inspect.isclass(function) and function.__init__ is tg.nn.Module.__init__:
        return "()"
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters])).replace(
        "<factory>", "…"
    )


def prose(thing):
    """A docstring as Markdown. Indented examples are code there too, and `Args:` becomes a list."""

    def as_list(section):
        entries = re.split(r"\n(?=\S)", textwrap.dedent(section[2]).strip())
        items = [re.sub(r"^([^:]+):", r"`\1`:", " ".join(entry.split())) for entry in entries]
        return f"{section[1]}:\n\n" + "".join(f"- {item}\n" for item in items)

    text = re.sub(r"^(Args|Attributes|Raises):\n((?:    .*\n?)+)", as_list, inspect.getdoc(thing), flags=re.M)
    return text.strip()


def members(cls, public):
    """The methods and properties that `cls` has, and that no public base class explains."""
    bases = [base for base in cls.__mro__[1:] if base in public]
    for name in sorted(dir(cls)):
        member = inspect.getattr_static(cls, name)
        if name.startswith("_") or name in FOR_TOOLS or any(hasattr(base, name) for base in bases):
            continue
        if str(getattr(member, "__module__", "")).startswith(("sklearn", "collections")):
            continue
        if isinstance(member, property):
            yield name, member
        elif isinstance(member, classmethod) or inspect.isfunction(member):
            yield name, getattr(cls, name)


def entry(name, thing, public):
    yield f"### {name}\n\n`{name}{signature(thing)}`\n\n{prose(thing)}\n"
    if not inspect.isclass(thing):
        return
    lines, plain = [], []
    for member_name, member in members(thing, public):
        call = "" if isinstance(member, property) else signature(member, skip=int(inspect.isfunction(member)))
        if member.__doc__:
            lines.append(f"- `.{member_name}{call}`: {textwrap.indent(prose(member), '  ').lstrip()}")
        else:
            plain.append(f"`.{member_name}()`")
    if plain:
        lines.append(f"- Also {', '.join(plain)}.")
    if lines:
        yield "\n".join(lines) + "\n"


def public_names(module):
    """The functions and classes of `__all__`, or without one those that the module defines."""
    own = [name for name, x in vars(module).items() if getattr(x, "__module__", "") == module.__name__]
    names = sorted(getattr(module, "__all__", own), key=lambda name: (name.lower(), name))
    return {
        name: getattr(module, name) for name in names if name[0] != "_" and callable(getattr(module, name))
    }


def api():
    modules = {"tg": tg} | {name: import_module(f"tinygrad_edu.{name}") for name in MODULES.split()}
    homes = {}  # each thing is described once, where it is first met
    for title, module in modules.items():
        for name, thing in public_names(module).items():
            homes.setdefault(thing, (title, name))
    titles = [*modules, "Ops", "NumPy functions"]
    yield " · ".join(f"[{t}](#{t.lower().replace('.', '').replace(' ', '-')})" for t in titles) + "\n"
    for title, module in modules.items():
        yield f"## {title}\n"
        yield "`import tinygrad_edu as tg`\n" if module is tg else prose(module) + "\n"
        for thing, (home, name) in homes.items():
            if home == title:
                yield from entry(f"{title}.{name}", thing, homes)


def sample_calls(op):
    """Inputs and options that `op` may accept."""
    rule = next(filter(None, op.derivatives))
    count = 2 if op.variadic else len(op.derivatives) - (op.derivatives[-1] is None)
    parameters = inspect.signature(rule).parameters
    if any(p.kind is p.VAR_KEYWORD for p in parameters.values()):
        parameters = inspect.signature(op.forward).parameters
    names = [name for name in parameters if name in OPTIONS]
    for shapes, choice in product(SHAPES, product(*(OPTIONS[name] for name in names))):
        rng = np.random.default_rng(0)
        inputs = [rng.uniform(0.1, 0.9, shapes[i % len(shapes)]) for i in range(count)]
        yield [x + 3 * np.eye(3) if x.shape[-2:] == (3, 3) else x for x in inputs], dict(zip(names, choice))


def candidates(op):
    """The op's derivative as text, by input, for each call that it accepts."""
    if op.kind == "elementwise":
        with suppress(TypeError):  # it needs options
            yield {name: formula.text for name, formula in generic_formulas(op).items()}
    for inputs, options in sample_calls(op):
        with suppress(TypeError, ValueError, IndexError):
            if np.size(op(*inputs, **options)) > 1:  # with one output, G would be left out
                yield {
                    name: notation.times(notation.name("G"), f.term).text if f.local else f.text
                    for name, f in generic_formulas(op, *inputs, **options).items()
                }


def is_readable(text):
    """Not too long, and not the ∂ or ′ that stands for a rule that cannot be written out."""
    return len(text) <= LONGEST_FORMULA and not {"∂", "′"} & set(text)


def op_row(op):
    texts = next((texts for texts in candidates(op) if all(map(is_readable, texts.values()))), {})
    cell = "<br>".join(f"{name}: `{text}`" for name, text in texts.items()).replace("|", "\\|")
    return f"| `{op.name}` | {cell or 'See the source'} |"


def declared_in(module):
    """The built-in ops of one table, without those that it imports from another."""
    imported = {n.name for n in ast.walk(ast.parse(inspect.getsource(module))) if isinstance(n, ast.alias)}
    named = (x for name, x in vars(module).items() if name not in imported and isinstance(x, tg.Op))
    return [op for op in named if ops.ALL.get(op.name) is op]


def op_tables():
    yield OPS
    for family, module in inspect.getmembers(ops, inspect.ismodule):
        if not (table := declared_in(module)):
            continue
        yield f"### [ops/{family}.py](../tinygrad_edu/engine/ops/{family}.py)\n"
        rows = [op_row(op) for op in table if any(op.derivatives)]
        yield "\n".join(["| Op | Derivative |", "|---|---|", *rows]) + "\n"
        if constant := [f"`{op.name}`" for op in table if not any(op.derivatives)]:
            yield f"With no gradient: {', '.join(constant)}.\n"


def numpy_functions():
    groups = defaultdict(set)
    for function in IMPLEMENTED:
        if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
            groups[f"`.{function.__name__}` of"].add(owner.__name__)
        elif isinstance(function, np.ufunc):
            groups["Ufuncs"].add(function.__name__)
        else:
            linalg = function.__module__.startswith("numpy.linalg")
            groups["`np.linalg`" if linalg else "`np`"].add(function.__name__)
    yield NUMPY
    rows = [
        f"| {group} | `{' '.join(sorted(names - NEWER_NUMPY))}` |" for group, names in sorted(groups.items())
    ]
    yield "\n".join(["| Group | Names |", "|---|---|", *rows]) + "\n"


def reference():
    return "\n".join([HEAD, *api(), *op_tables(), *numpy_functions()])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8", newline="\n")
