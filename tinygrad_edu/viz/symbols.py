"""Symbols: stand-ins for arrays that write down what is done to them. This is how operations are spelled."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from ..engine import Array, Op, Options
from ..engine.numpy_api.methods import ArrayMethods
from ..engine.ops import ALL
from . import notation as write
from .notation import ATOM, MATMUL, POWER, PRODUCT, SUM, Term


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
        inputs = [as_symbol(x) for x in operands]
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
        if built_in == "sum" and (total := _known_sum(inputs[0].term, numbers)):
            return Symbol(total, numbers)
        rare = built_in == "equal" or (built_in == "bitwise_and" and any(x.rare for x in inputs))
        if all(x.term.value is not None for x in inputs) and (op.kind == "moves" or not op.derivatives[0]):
            with suppress(TypeError):
                return as_symbol(numbers)
        return Symbol(spell(op, [x.term for x in inputs], options, np.ndim(inputs[0].numbers)), numbers, rare)

    def without_rule(self, function: Any, inputs: tuple[Any, ...], options: Options) -> Symbol:
        """A function that has no op, such as SciPy's `erf`, is written by its name."""
        if options or not isinstance(function, np.ufunc):
            self._refuse()
        symbols = [as_symbol(x) for x in inputs]
        term = write.call(function.__name__, *(x.term for x in symbols))
        return Symbol(term, function(*(x.numbers for x in symbols)))

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError("A symbol has no numbers to give.")

    __array__ = __bool__ = _refuse


def as_symbol(x: Any) -> Symbol:
    if isinstance(x, Symbol):
        return x
    array = np.asarray(x)
    if not array.size or (array != array.flat[0]).any():
        raise TypeError("An array of different numbers has no short formula.")
    return Symbol(write.number(array.flat[0]), x)


def _idle_guard(test: Symbol, special: Symbol, usual: Symbol) -> bool:
    """Whether a `where` only patches single points, none of which is met here. A textbook leaves it out."""
    return test.rare and usual.term.value != 0 and not np.any(test.numbers)


def _known_sum(term: Term, sums: Array) -> Term | None:
    """Targets that add up to the same in every row, as one-hot rows do, are written as that number."""
    bases = [base for part in term.terms or [term] for base, _ in part.powers]
    if not (np.size(sums) and all(base.is_target for base in bases)):
        return None
    simple = Fraction(float(np.ravel(sums)[0])).limit_denominator(10**5)
    return write.number(simple) if np.allclose(sums, float(simple), rtol=1e-6, atol=0) else None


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
    "matmul": write.matrix_product,
    "exp": lambda x: x.exponential or Term(f"exp({x})", f"e^{{{x.latex}}}"),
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
    if built_in in ("softmax", "log_softmax"):  # along the last axis, unless it says otherwise
        axis = [] if options["axis"] == (ndim - 1,) else [write.setting("axis", options["axis"])]
        chances = write.call("softmax", *inputs, *axis)
        if built_in == "softmax":
            return chances
        return replace(write.call(op.name, *inputs, *axis), exponential=chances)
    settings = [
        write.setting(key, x)
        for key, x in options.items()
        if isinstance(x, int | float | str | tuple)
        and not (built_in and (key == "keepdims" or (key == "axis" and x == tuple(range(ndim)))))
    ]
    return write.call(op.name, *inputs, *settings)


def _between(text: str, latex: str, binding: int, tighter: int) -> Callable[..., Term]:
    return lambda first, *rest: write.joined(
        [first.within(binding), *(x.within(tighter) for x in rest)], text, latex, binding
    )


_AS_TYPED: dict[str, Callable[..., Term]] = {
    **dict.fromkeys(("add", "add_all"), _between(" + ", " + ", SUM, MATMUL)),
    "subtract": _between(" − ", " - ", SUM, MATMUL),
    "multiply": _between("·", r" \cdot ", PRODUCT, POWER),
    "divide": write.fraction,
    "negative": write.minus,
    "square": lambda x: write.raised(x, write.number(2)),
    "power": write.raised,
    "where": write.choice,
    **{name: partial(write.call, name) for name in ("positive", "earlier", "require", "astype")},
}


def spell_as_typed(op: Op, inputs: Sequence[Term], options: Options, ndim: int) -> Term:
    """As `spell`, but untidied: x/x is not 1, and w·1 is not w."""
    if ALL.get(op.name) is op and op.name in _AS_TYPED:
        return _AS_TYPED[op.name](*inputs)
    return spell(op, inputs, options, ndim)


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
