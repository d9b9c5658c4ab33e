"""Formulas from derivative rules. Handed symbols in place of arrays, a rule writes itself out."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..engine import Op, Options, Value, node_of
from ..nn.functional.marks import MARKS
from . import notation as write
from . import textbook
from .computation import inputs_of, is_number
from .notation import Term
from .symbols import Symbol, as_symbol, spell, spell_as_typed

# Up to so many characters beside the names, one of nn's own ops is written as what it computes.
LONGEST_INSIDE = 20
Namer = Callable[[Value], Term]


@dataclass(frozen=True)
class Formula:
    """The derivative of an op for one of its inputs.

    If `local`, it is ∂out/∂input, which the upstream gradient multiplies. Where no such factor exists,
    as for a matrix product, it is the whole contribution, written in terms of the upstream gradient.
    """

    term: Term
    local: bool
    shape: tuple[int, ...] = ()  # of the contribution, before the walk sums it over broadcast axes
    gloss: Term | None = None  # what a sign in it means

    @property
    def text(self) -> str:
        """The formula as plain text."""
        return self.term.text

    @property
    def latex(self) -> str:
        """The formula for LaTeX's math mode."""
        return self.term.latex

    def __str__(self) -> str:
        return self.text


@np.errstate(all="ignore")
def _derive(op: Op, symbols: Sequence[Symbol], options: Options, upstream: Term) -> list[Formula | None]:
    """A formula for each input. `symbols` are the output and then the inputs."""
    out, *inputs = symbols
    # A rule is linear in the upstream gradient, so where that is a mere factor, 1 leaves the local part.
    local = op.kind == "elementwise" or out.size == 1
    grad = Symbol(write.number(1) if local else upstream, np.ones(out.shape, out.dtype)[()])

    def attempt(rule: Any) -> Any:
        with suppress(Exception):  # the rule needs real arrays
            return rule(grad, *symbols, **options)

    def formula(index: int, result: Any) -> Formula:
        try:
            term = write.indicator(as_symbol(result).term)
        except (TypeError, ValueError):
            slope = write.partial(out.term, inputs[index].term)
            if local and len(inputs) == 1:
                slope = write.call(f"{op.name}′", inputs[0].term, latex=write.verbatim(op.name) + "'")
            term = slope if local else write.matrix_product(write.transposed(slope), upstream)
            return Formula(term, local, out.shape if op.kind == "elementwise" else inputs[index].shape)
        shape = getattr(result, "shape", ())
        if not local and shape == out.shape:
            rest = write.times(term, write.power(upstream, write.number(-1)))
            if upstream.text not in rest.text:
                return Formula(rest, True, shape)
        return Formula(term, local, shape)

    rules = [op.derivative(i) if i < len(op.derivatives) or op.variadic else None for i in range(len(inputs))]
    results = attempt(rules[0]) if op.variadic else [rule and attempt(rule) for rule in rules]
    results = results or [None] * len(inputs)
    return [formula(i, result) if rule else None for i, (rule, result) in enumerate(zip(rules, results))]


def _operands(node: Value, name: Namer) -> list[Symbol]:
    """The inputs worth showing, as symbols."""
    saved = node_of(node).saved[1:]
    return [
        Symbol(write.number(saved[i].item()) if is_number(x) else name(x), saved[i])
        for i, x in inputs_of(node)
    ]


def forward_formula(node: Value, name: Namer, tidy: bool = False) -> Term:
    """How `node` was computed from its inputs, as in σ(z). `name` says what to call each of them."""
    op, _, _, options, _ = node_of(node)
    inputs = _operands(node, name)
    terms = [x.term for x in inputs]
    if op in MARKS:
        return textbook.forward(op, terms)
    on_distinct_inputs = len(set(terms)) == len(terms) > 1
    if op.composite and on_distinct_inputs and op.forward.__module__.startswith("tinygrad_edu.nn"):
        with suppress(Exception), np.errstate(all="ignore"):  # it needs real arrays
            inside: Term = op.forward(*inputs, **options).term
            if len(inside.text) - sum(len(term.text) for term in terms) <= LONGEST_INSIDE:
                return inside
    return (spell if tidy else spell_as_typed)(op, terms, options, inputs[0].ndim)


def derivative_formulas(node: Value, name: Namer, out: Term, upstream: Term) -> list[Formula | None]:
    """The derivative of `node` for each input, with `out` for the node and `upstream` for its gradient."""
    op, _, saved, options, _ = node_of(node)
    inputs = _operands(node, name)
    if op in MARKS:
        is_local, found = textbook.derivatives(node, inputs, upstream)
        return [None, *(Formula(term, is_local, x.shape, gloss) for x, (term, gloss) in zip(inputs, found))]
    return _derive(op, [Symbol(out, saved[0]), *inputs], options, upstream)


def generic_formulas(op: Op, *examples: Any, **options: Any) -> dict[str, Formula]:
    """The derivative of `op` for each input that has one, keyed by the name that its rule gives that input.

        generic_formulas(sigmoid)["x"].text                # σ(x)·(1 − σ(x))
        generic_formulas(matmul)["a"].text                 # G @ bᵀ, where G is the upstream gradient
        generic_formulas(softmax, axis=(1,))

    `options` are those of a call of `op`. So are `examples`, which default to scalars for an elementwise op
    and to 3 × 3 matrices for any other.
    """
    if not any(op.derivatives):
        return {}
    if not examples:
        base = np.float64(0.5) if op.kind == "elementwise" else np.arange(9.0).reshape(3, 3) / 100 + np.eye(3)
        examples = tuple(base + i / 8 for i in range(2 if op.variadic else len(op.derivatives)))
    parameters = list(inspect.signature(next(filter(None, op.derivatives))).parameters.values())[2:]
    names = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD][: len(examples)]
    if len(names) < len(examples):
        names = ["x"] if len(examples) == 1 else [f"x{i + 1}" for i in range(len(examples))]
    inputs = [Symbol(write.name(text), np.asarray(x)[()]) for text, x in zip(names, examples)]
    out = op(*inputs, **options)
    formulas = _derive(op, [out, *inputs], options, write.name("G"))
    return {text: formula for text, formula in zip(names, formulas) if formula}
