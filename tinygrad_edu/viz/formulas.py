"""Formulas from derivative rules. Handed symbols in place of arrays, a rule writes itself out.

There is no table of derivatives here, only of how operations are spelled.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np

from ..engine import Array, Op, Options, Value, node_of
from ..engine.numpy_api.methods import ArrayMethods
from ..engine.ops import ALL
from . import notation as write
from .notation import ATOM, MATMUL, POWER, Term


@dataclass(frozen=True)
class Formula:
    """The derivative of an op for one of its inputs.

    If `local`, it is ∂out/∂input, which the upstream gradient multiplies. Where no such factor exists,
    as for a matrix product, it is the whole contribution, written in terms of the upstream gradient.
    """

    term: Term
    local: bool
    shape: tuple[int, ...] = ()  # of the contribution, before the walk sums it over broadcast axes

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


class Symbol(ArrayMethods):
    """A term that behaves as an array. Its numbers come along, so shapes and dtypes follow from NumPy."""

    __slots__ = ("numbers", "rare", "term")

    def __init__(self, term: Term, numbers: Array, rare: bool = False) -> None:
        self.term, self.numbers = term, numbers
        self.rare = rare  # a condition that holds at single points only, as x == 0 does

    shape = property(lambda self: np.shape(self.numbers))
    size = property(lambda self: np.size(self.numbers))
    dtype = property(lambda self: np.result_type(self.numbers))

    def apply(self, op: Op, operands: tuple[Any, ...], options: Options) -> Symbol:
        inputs = [_as_symbol(x) for x in operands]
        numbers = op.forward(*(x.numbers for x in inputs), **options)
        built_in = op.name if ALL.get(op.name) is op else None
        if built_in == "where" and _idle_guard(*inputs):
            return Symbol(inputs[2].term, numbers)
        if built_in == "broadcast_to" and inputs[0].term.value is not None:
            return Symbol(inputs[0].term, numbers)
        if built_in == "reshape" and np.squeeze(numbers).shape == np.squeeze(inputs[0].numbers).shape:
            return Symbol(inputs[0].term, numbers)  # axes of length 1 are bookkeeping
        if built_in == "matmul" and any(x.size == 1 and x.term.value is not None for x in inputs):
            return Symbol(write.times(*(x.term for x in inputs)), numbers)
        rare = built_in == "equal" or (built_in == "bitwise_and" and any(x.rare for x in inputs))
        if all(x.term.value is not None for x in inputs) and (op.kind == "moves" or not op.derivatives[0]):
            with suppress(TypeError):
                return _as_symbol(numbers)
        return Symbol(spell(op, [x.term for x in inputs], options, np.ndim(inputs[0].numbers)), numbers, rare)

    def without_rule(self, function: Any, inputs: tuple[Any, ...], options: Options) -> Symbol:
        """A function that has no op, such as SciPy's `erf`, is written by its name."""
        if options or not isinstance(function, np.ufunc):
            self._refuse()
        symbols = [_as_symbol(x) for x in inputs]
        term = write.call(function.__name__, *(x.term for x in symbols))
        return Symbol(term, function(*(x.numbers for x in symbols)))

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A symbol has no numbers to give.")

    __array__ = __bool__ = _refuse


def _as_symbol(x: Any) -> Symbol:
    if isinstance(x, Symbol):
        return x
    array = np.asarray(x)
    if not array.size or (array != array.flat[0]).any():
        raise TypeError("An array of different numbers has no short formula.")
    return Symbol(write.number(array.flat[0]), x)


def _idle_guard(test: Symbol, special: Symbol, usual: Symbol) -> bool:
    """Whether a `where` only patches single points, none of which is met here. A textbook leaves it out."""
    return test.rare and usual.term.value != 0 and not np.any(test.numbers)


def _compare(sign: str, opposite: str) -> Callable[[Term, Term], Term]:
    return lambda a, b: write.condition(a, sign, b, write.condition(a, opposite, b))


def _connect(word: str, dual: str) -> Callable[[Term, Term], Term]:
    def connected(a: Term, b: Term) -> Term:
        for known, other in ((a, b), (b, a)):
            if known.value is not None:
                return other if bool(known.value) == (word == "and") else known
        return write.condition(a, word, b, write.condition(write.negated(a), dual, write.negated(b)))

    return connected


def _same(x: Term, *_: Term) -> Term:
    return x


_MINUS_ONE = write.number(-1)
_SPELLINGS: dict[str, Callable[..., Term]] = {
    "add": write.plus,
    "add_all": write.plus,
    "subtract": lambda a, b: write.plus(a, write.times(_MINUS_ONE, b)),
    "negative": lambda x: write.times(_MINUS_ONE, x),
    "multiply": write.times,
    "divide": lambda a, b: write.times(a, write.power(b, _MINUS_ONE)),
    "square": lambda x: write.times(x, x),
    "power": write.power,
    "matmul": lambda a, b: write.joined((a.within(POWER), b.within(POWER)), " @ ", r" \mathbin{@} ", MATMUL),
    "exp": lambda x: Term(f"exp({x})", f"e^{{{x.latex}}}"),
    "log": lambda x: write.call("ln", x, latex=r"\ln"),
    "sigmoid": lambda x: write.call("σ", x, latex=r"\sigma"),
    "sqrt": lambda x: Term(f"√{x.within(ATOM)}", rf"\sqrt{{{x.latex}}}", POWER),
    "absolute": lambda x: Term(f"|{x}|", rf"\left|{x.latex}\right|"),
    "less": _compare("<", "≥"),
    "less_equal": _compare("≤", ">"),
    "greater": _compare(">", "≤"),
    "greater_equal": _compare("≥", "<"),
    "equal": _compare("=", "≠"),
    "not_equal": _compare("≠", "="),
    "bitwise_and": _connect("and", "or"),
    "bitwise_or": _connect("or", "and"),
    "invert": write.negated,
    "where": write.cases,
    "astype": write.indicator,
    "broadcast_to": lambda x: write.call("broadcast", x),
    **dict.fromkeys(("positive", "detach", "earlier", "require"), _same),
}


def spell(op: Op, inputs: Sequence[Term], options: Options, ndim: int) -> Term:
    """`op` applied to `inputs`, the first of which has `ndim` axes."""
    built_in = op.name if ALL.get(op.name) is op else ""
    if built_in in _SPELLINGS:
        return _SPELLINGS[built_in](*inputs)
    if built_in == "transpose" and options["axes"] == (*range(ndim - 2), ndim - 1, ndim - 2):
        return write.transposed(inputs[0])
    if built_in == "index":
        return write.joined([inputs[0].within(ATOM), _key(options["key"], inputs[1:])], "", "", ATOM)
    if built_in == "scatter":
        return write.call("scatter", inputs[0], _key(options["key"], inputs[1:]))
    settings = [
        f"{key}={x[0] if key == 'axis' and isinstance(x, tuple) and len(x) == 1 else x}"
        for key, x in options.items()
        if isinstance(x, int | float | str | tuple)
        and not (built_in and (key == "keepdims" or (key == "axis" and x == tuple(range(ndim)))))
    ]
    return write.call(op.name, *inputs, *(Term(text, write.verbatim(text)) for text in settings))


def _key(key: tuple[Any, ...], arrays: Iterable[Term]) -> Term:
    """An index as it is typed: [0, 1:3]."""
    remaining = iter(arrays)

    def written(part: Any) -> str:
        if isinstance(part, slice):
            bounds = (part.start, part.stop, part.step)
            return ":".join("" if n is None else str(n) for n in bounds).removesuffix(":")
        return next(remaining).text if isinstance(part, str) else "..." if part is ... else str(part)

    text = f"[{', '.join(map(written, key))}]"
    return Term(text, write.verbatim(text))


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
            term = write.indicator(_as_symbol(result).term)
        except (TypeError, ValueError):
            slope = write.partial(out.term, inputs[index].term)
            if local and len(inputs) == 1:
                slope = write.call(f"{op.name}′", inputs[0].term, latex=write.verbatim(op.name) + "'")
            term = slope if local else _SPELLINGS["matmul"](write.transposed(slope), upstream)
            return Formula(term, local, out.shape if op.kind == "elementwise" else inputs[index].shape)
        shape = getattr(result, "shape", ())
        if not local and shape == out.shape:
            rest = write.times(term, write.power(upstream, _MINUS_ONE))
            if upstream.text not in rest.text:
                return Formula(rest, True, shape)
        return Formula(term, local, shape)

    rules = [op.derivative(i) if i < len(op.derivatives) or op.variadic else None for i in range(len(inputs))]
    results = attempt(rules[0]) if op.variadic else [rule and attempt(rule) for rule in rules]
    results = results or [None] * len(inputs)
    return [formula(i, result) if rule else None for i, (rule, result) in enumerate(zip(rules, results))]


class Names:
    """What to call each Value of one graph: its label, or else a letter and a number.

    The letter is v for a computed Value, p for a differentiated leaf and c for a constant.
    No two Values share a name, so a formula never mistakes one for another.
    """

    def __init__(self, nodes: Sequence[Value]) -> None:
        """`nodes` are those of `ancestors(root)`. A root without a label is called L."""
        self._terms: dict[Value, Term] = {}
        self._taken: set[str] = set()
        self._counters: dict[str, Iterable[int]] = {}
        self.root = nodes[0]
        for node in reversed(nodes):
            for x in (*node.inputs, node):
                if x.label and x not in self._terms:
                    self.give(x, str(x.label))
        if self.root not in self._terms:
            self.give(self.root, "L")

    def give(self, value: Value, wish: str, numbered: bool = False) -> Term:
        """Call `value` by the name `wish`, with a number after it if asked for or if that name is taken."""
        stem, text = wish if numbered else f"{wish}#", wish
        if numbered or wish in self._taken:
            numbers = self._counters.setdefault(stem, count(1 if numbered else 2))
            text = next(text for n in numbers if (text := f"{stem}{n}") not in self._taken)
        self._taken.add(text)
        self._terms[value] = write.name(text)
        return self._terms[value]

    def __contains__(self, value: Value) -> bool:
        return value in self._terms

    def __iter__(self) -> Iterator[Value]:
        return iter(self._terms)

    def __call__(self, value: Value) -> Term:
        """The name of `value`, made up now if it has none yet."""
        if value not in self._terms:
            self.give(value, "v" if value.op else "p" if value.requires_grad else "c", numbered=True)
        return self._terms[value]


def _input_terms(node: Value, name: Callable[[Value], Term]) -> list[Term]:
    return [
        name(x)
        if x.requires_grad or x.label or then.size != 1 or then.dtype == bool
        else write.number(then.item())
        for x, then in zip(node.inputs, node_of(node).saved[1:])
    ]


def forward_formula(node: Value, name: Callable[[Value], Term]) -> Term:
    """How `node` was computed from its inputs, as in σ(z). `name` says what to call each of them."""
    assert node.op
    return spell(node.op, _input_terms(node, name), node_of(node).options, node_of(node).saved[1].ndim)


def derivative_formulas(
    node: Value, name: Callable[[Value], Term], out: Term, upstream: Term
) -> list[Formula | None]:
    """The derivative of `node` for each input, with `out` for the node and `upstream` for its gradient."""
    assert node.op
    symbols = [
        Symbol(term, array) for term, array in zip((out, *_input_terms(node, name)), node_of(node).saved)
    ]
    return _derive(node.op, symbols, node_of(node).options, upstream)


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
