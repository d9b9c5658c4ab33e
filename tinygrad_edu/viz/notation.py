"""Mathematical notation: terms that tidy themselves as they are built, written as text and as LaTeX."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

# How tightly a term holds together. It is bracketed when it is put in a place that asks for more.
LOGIC, RELATION, SUM, MATMUL, PRODUCT, POWER, ATOM = range(7)
Number = Fraction | float
FEW = 12  # elements; an array of so few is written out

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SUBSCRIPTS = str.maketrans("₀₁₂₃₄₅₆₇₈₉", "0123456789")
# Written in math mode, between the \text groups, where LaTeX, MathJax and KaTeX agree on them.
_ESCAPES = {c: "\\" + c for c in "#$%&_{}"} | {c: "{" + c + "}" for c in "<>|"}
_ESCAPES |= {"\\": r"{\backslash}", "~": r"{\sim}", "^": r"{\wedge}"}


@dataclass(unsafe_hash=True, slots=True)  # never changed; `frozen` would make each one slow to build
class Term:
    """A piece of a formula. Terms that read the same are equal."""

    text: str
    latex: str
    binding: int = ATOM
    stacked: bool = False  # LaTeX draws it as a fraction, which needs no brackets in a product
    # What tidying needs to know about its parts:
    coefficient: Number = field(default=Fraction(1), compare=False)
    factors: tuple[tuple[Term, int], ...] | None = field(default=None, compare=False)  # () for a number
    terms: tuple[Term, ...] = field(default=(), compare=False)  # of a sum
    transposes: Term | None = field(default=None, compare=False)
    opposite: Term | None = field(default=None, compare=False)  # of a condition
    exponential: Term | None = field(default=None, compare=False)  # of a logarithm
    is_target: bool = field(default=False, compare=False)  # it holds each class's share, as one-hot rows do

    def __str__(self) -> str:
        return self.text

    @property
    def value(self) -> Number | None:
        """The number that this term is, if it is one."""
        return self.coefficient if self.factors == () else None

    @property
    def powers(self) -> tuple[tuple[Term, int], ...]:
        """The term, less its coefficient, as bases with exponents."""
        return ((self, 1),) if self.factors is None else self.factors

    def within(self, binding: int) -> Term:
        """The term with the brackets, if any, that it needs in a place that asks for `binding`."""
        if self.binding >= binding:
            return self
        bare = self.stacked and binding <= POWER and self.binding >= PRODUCT
        return Term(f"({self.text})", self.latex if bare else rf"\left({self.latex}\right)")


def digits(x: Any, count: int = 6) -> str:
    """A number to `count` significant digits, or exactly if a few more do that, with a real minus sign."""
    x = float(x) + 0.0
    count += 3 * (float(f"{x:.{count + 3}g}") == x)
    return f"{x:.{count}g}".replace("inf", "∞").replace("nan", "NaN").replace("-", "−")


def digits_for(numbers: Sequence[Any], compute: Callable[..., Any], least: int) -> int:
    """How many digits it takes for `numbers`, as written, to give what they give: 1000.4 − 1000.1 is no 0."""
    with np.errstate(all="ignore"):
        result = float(np.sum(compute(*map(np.float64, numbers))))
        for count in range(least, 17):
            written = float(np.sum(compute(*(np.float64(f"{x:.{count}g}") for x in numbers))))
            if not abs(written - result) > 10 ** (1 - least) * abs(result):
                return count
    return 17


def numeral(x: Any, count: int = 6) -> Term:
    """A number as it is shown. Unlike `number`, it takes no part in tidying."""
    text = digits(x, count)
    latex = text.replace("−", "-").replace("∞", r"\infty").replace("NaN", r"\mathrm{NaN}")
    mantissa, _, exponent = latex.partition("e")
    if exponent:
        latex = rf"{mantissa} \times 10^{{{int(exponent)}}}"
    return Term(text, latex, SUM if text[0] == "−" else POWER if "e" in text else ATOM)


def quantity(array: Any) -> Term:
    """The numbers in `array` if they are few, else its shape."""
    if np.size(array) == 1:
        return numeral(array.item())
    if not 0 < np.size(array) <= FEW:
        return words(f"an array of shape {array.shape}")
    rows = [[numeral(x, 4) for x in row] for row in array.reshape(-1, array.shape[-1])]
    latex = r" \cr ".join(" & ".join(x.latex for x in row) for row in rows)
    return Term(_nested(array), rf"\begin{{bmatrix}} {latex} \end{{bmatrix}}")


def _nested(array: Any) -> str:
    return f"[{', '.join(map(_nested, array))}]" if np.ndim(array) else digits(array, 4)


@lru_cache(maxsize=256, typed=True)
def number(x: Any) -> Term:
    """A number that merges with the other numbers of a sum or a product."""
    return _product(x if isinstance(x, Fraction) else float(x), ())


def verbatim(text: str) -> str:
    """LaTeX that shows `text` as it was typed, whatever is in it."""
    text = "".join(c if c.isprintable() else " " for c in text)
    pieces = re.split(f"([{re.escape(''.join(_ESCAPES))}])", text)
    return "{" + "".join(_ESCAPES.get(piece, rf"\text{{{piece}}}") for piece in pieces if piece) + "}"


def words(text: str) -> Term:
    """Text that is no formula."""
    return Term(text, verbatim(text))


def setting(key: str, x: Any) -> Term:
    """As in axis=0."""
    return words(f"{key}={x[0] if key == 'axis' and isinstance(x, tuple) and len(x) == 1 else x}")


def in_order(label: str) -> str:
    """Between left-to-right marks, a Hebrew or Arabic name cannot swap places with its neighbour."""
    if label.isascii() or not any(unicodedata.bidirectional(c) in ("R", "AL", "AN") for c in label):
        return label
    return f"\N{LEFT-TO-RIGHT MARK}{label}\N{LEFT-TO-RIGHT MARK}"


def name(label: str) -> Term:
    """A variable. One that reads like a formula, as "x*w + b" does, is bracketed inside another."""
    if match := re.fullmatch(r"([A-Za-z][A-Za-z0-9]*)([₀-₉]*)", label):
        word, subscript = match.groups()
        latex = word if len(word) == 1 else rf"\mathit{{{word}}}"
        return Term(label, latex + (f"_{{{subscript.translate(_SUBSCRIPTS)}}}" if subscript else ""))
    return Term(in_order(label), verbatim(label), SUM if re.search(r"[-−+*·/@^\s]", label) else ATOM)


def partial(top: Term, bottom: Term) -> Term:
    """∂top/∂bottom."""
    top, bottom = top.within(ATOM), bottom.within(ATOM)
    latex = rf"\frac{{\partial {top.latex}}}{{\partial {bottom.latex}}}"
    return Term(f"∂{top}/∂{bottom}", latex, PRODUCT, stacked=True)


def joined(parts: Iterable[Term], text: str, latex: str, binding: int) -> Term:
    """`parts` with a sign between them."""
    parts = list(parts)
    return Term(text.join(p.text for p in parts), latex.join(p.latex for p in parts), binding)


def call(function: str, *arguments: Term, latex: str | None = None) -> Term:
    """function(arguments)."""
    inside = joined(arguments, ", ", ", ", ATOM)
    return Term(f"{function}({inside})", rf"{latex or verbatim(function)}\left({inside.latex}\right)")


def power(base: Term, exponent: Term) -> Term:
    """baseᵉˣᵖᵒⁿᵉⁿᵗ."""
    n = exponent.value
    size = abs(float(base.coefficient))
    if isinstance(n, Fraction) and n.denominator == 1 and abs(n) < 20 and 1e-9 < size < 1e9:
        return _product(base.coefficient ** int(n), [(b, k * int(n)) for b, k in base.powers])
    return raised(base, exponent)


def raised(base: Term, exponent: Term) -> Term:
    """A power, untidied."""
    base, text = base.within(ATOM), exponent.text
    written = text.translate(_SUPERSCRIPTS) if re.fullmatch("[0-9]+", text) else f"^{exponent.within(ATOM)}"
    return Term(base.text + written, f"{{{base.latex}}}^{{{exponent.latex}}}", POWER)


def fraction(top: Term, bottom: Term) -> Term:
    """top/bottom, untidied."""
    latex = rf"\frac{{{top.latex}}}{{{bottom.latex}}}"
    text = f"{top.within(POWER if top.stacked else PRODUCT)}/{bottom.within(POWER)}"
    return Term(text, latex, PRODUCT, stacked=True)


def minus(term: Term) -> Term:
    """−term, untidied."""
    term = term.within(MATMUL)
    return Term(f"−{term.text}", f"-{term.latex}", SUM)


def matrix_product(a: Term, b: Term) -> Term:
    """a @ b."""
    return joined((a.within(POWER), b.within(POWER)), " @ ", r" \mathbin{@} ", MATMUL)


def times(*parts: Term) -> Term:
    """A product, with its numbers gathered in front and repeated factors as powers."""
    parts = tuple(indicator(part) for part in parts)
    coefficient = math.prod((part.coefficient for part in parts), start=Fraction(1))
    return _product(coefficient, [pair for part in parts for pair in part.powers])


def plus(*parts: Term) -> Term:
    """A sum, with like terms gathered, that does not open with a minus if it need not."""
    gathered: dict[tuple[tuple[Term, int], ...], Number] = {}
    for part in parts:
        for term in part.terms or (indicator(part),):
            gathered[term.powers] = gathered.get(term.powers, 0) + term.coefficient
    terms = [_product(c, powers) for powers, c in gathered.items() if c != 0]
    if len(terms) < 2:
        return terms[0] if terms else number(0)
    terms.insert(0, terms.pop(next((i for i, term in enumerate(terms) if term.coefficient > 0), 0)))
    text, latex = [terms[0].text], [terms[0].latex]
    for term in terms[1:]:
        minus = term.coefficient < 0
        size = _product(-term.coefficient if minus else term.coefficient, term.powers).within(MATMUL)
        text.append(f"{'−' if minus else '+'} {size.text}")
        latex.append(f"{'-' if minus else '+'} {size.latex}")
    return Term(" ".join(text), " ".join(latex), SUM, terms=tuple(terms))


def factored(term: Term) -> Term:
    """A sum with the number that its terms share taken out: a/4 − b/4 is (a − b)/4."""
    if len(sizes := {abs(part.coefficient) for part in term.terms}) != 1:
        return term
    shared: Any = sizes.pop()
    return times(number(shared), plus(*(_product(x.coefficient / shared, x.powers) for x in term.terms)))


def _product(coefficient: Number, pairs: Iterable[tuple[Term, int]]) -> Term:
    exponents: dict[Term, int] = {}
    for base, n in pairs:
        exponents[base] = exponents.get(base, 0) + n
    factors = tuple((base, n) for base, n in exponents.items() if n and coefficient != 0)
    if coefficient == 1 and len(factors) == 1 and factors[0][1] == 1:
        return factors[0][0]
    # Whole numbers and their small ratios stay exact, so that a mean of ten shows as 1/10.
    if isinstance(coefficient, float) and coefficient.is_integer():
        coefficient = Fraction(coefficient)
    top, bottom = coefficient.as_integer_ratio() if isinstance(coefficient, Fraction) else (coefficient, 1)
    if max(abs(top), bottom) >= 10**6:
        coefficient, top, bottom = float(coefficient), float(coefficient), 1
    above = [numeral(abs(top))] * (abs(top) != 1) + [_raised(base, n) for base, n in factors if n > 0]
    below = [numeral(bottom)] * (bottom != 1) + [_raised(base, -n) for base, n in factors if n < 0]
    term = fraction(_row(above), _row(below)) if below else _row(above)
    term = minus(term) if top < 0 else term
    return Term(term.text, term.latex, term.binding, term.stacked, coefficient, factors)


def _row(factors: list[Term]) -> Term:
    if len(factors) < 2:
        return factors[0] if factors else numeral(1)
    return joined((factor.within(POWER) for factor in factors), "·", r" \cdot ", PRODUCT)


def _raised(base: Term, n: int) -> Term:
    return base if n == 1 else raised(base, numeral(n))


def transposed(matrix: Term) -> Term:
    """matrixᵀ."""
    inner = matrix.within(ATOM)
    return matrix.transposes or Term(f"{inner}ᵀ", rf"{{{inner.latex}}}^\top", POWER, transposes=matrix)


# Conditions

_LATEX_SIGNS = {"≤": r"\le", "≥": r"\ge", "≠": r"\ne", "and": r"\land", "or": r"\lor"}


def condition(a: Term, sign: str, b: Term, opposite: Term | None = None) -> Term:
    """A comparison of two quantities, or the "and" or "or" of two conditions."""
    logic = sign in ("and", "or")
    sides = (x.within(RELATION if logic else SUM) for x in (a, b))
    term = joined(sides, f" {sign} ", f" {_LATEX_SIGNS.get(sign, sign)} ", LOGIC if logic else RELATION)
    return replace(term, opposite=opposite)


def negated(test: Term) -> Term:
    """The condition that holds where `test` does not."""
    if test.value is not None:
        return number(not test.value)
    inner = test.within(ATOM)
    return replace(test.opposite or Term(f"not {inner}", rf"\lnot {inner.latex}", RELATION), opposite=test)


def indicator(term: Term) -> Term:
    """A condition as a quantity, in Iverson's brackets: [x > 0] is 1 where it holds and 0 elsewhere."""
    return term if term.binding > RELATION else Term(f"[{term}]", rf"\left[{term.latex}\right]")


def cases(test: Term, a: Term, b: Term) -> Term:
    """`a` where `test` holds, else `b`."""
    if test.value is not None or a == b:
        return a if test.value else b
    if test.is_target and b.value == 0:
        return times(a, test)
    if a.value == 0 or b.value == 0:
        test = replace(test, binding=min(test.binding, RELATION), factors=None, coefficient=Fraction(1))
        return times(a, test) if b.value == 0 else times(b, negated(test))
    return choice(test, a, b)


def choice(test: Term, a: Term, b: Term) -> Term:
    """As `cases`, untidied."""
    rows = rf"{a.latex} & \text{{if }} {test.latex} \\ {b.latex} & \text{{otherwise}}"
    return Term(f"({a} if {test} else {b})", rf"\begin{{cases}} {rows} \end{{cases}}")
