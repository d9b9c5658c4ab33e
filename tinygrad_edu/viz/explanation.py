"""`explain`: the chain rule for one gradient, written out as a textbook would."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from ..engine import Array, Value
from . import notation as write
from .computation import Computation
from .explanation_chain import Chain, Factor
from .notation import FEW, MATMUL, SUM, Term
from .steps import computation_of, steps_of

_NOTHING = Term("", "")
MOST_ASIDE = 12  # Values off the way whose computation is written out


class _Line(NamedTuple):
    """left = right[0] = right[1] …, or with `sign` in place of the first equals sign."""

    left: Term
    right: list[Term]
    note: str = ""
    sign: str = "="


class Explanation:
    """The derivation of one gradient. It prints as text, and a notebook shows it typeset.

    Attributes:
        total: the gradient, as `backward()` finds it.
    """

    def __init__(self, computation: Computation, wrt: Value) -> None:
        self._computation, self._wrt = computation, wrt
        found = computation.backward.grads.get(wrt, np.zeros(wrt.shape))
        self.total: Array = np.array(found, wrt.dtype)[()]

    @cached_property
    def _chain(self) -> Chain:
        return Chain(list(steps_of(self._computation)), self._wrt)

    @cached_property
    def paths(self) -> list[list[Factor]] | None:
        """The factors of each path from the loss, or `None` where the derivation goes node by node."""
        return self._chain.paths()

    @cached_property
    def _sections(self) -> list[tuple[str, list[_Line]]]:
        chain = self._chain
        if not self.paths or not self.paths[0]:
            goal = _Line(chain.partial(chain.loss, chain.wrt), [write.quantity(self.total)])
            if chain.wrt not in chain.arriving:
                note = f"no gradient flows from {chain.names(chain.loss)} to {chain.names(chain.wrt)}"
                return [("", [goal._replace(right=[write.numeral(0)], note=note)])]
            if chain.wrt is chain.loss:
                return [("", [goal])]
            sections = [("Node by node, from the loss back:", list(_node_by_node(chain)))]
        else:
            factors = dict.fromkeys(factor for path in self.paths for factor in path)
            sections = [
                ("", _path_by_path(chain, self.paths, self.total)),
                ("The factors:", [_factor_line(chain, factor) for factor in factors]),
            ]
        forward = _forward_pass(chain, self._computation, [line for _, lines in sections for line in lines])
        return [*sections, ("The forward pass:", forward)]

    def __repr__(self) -> str:
        blocks = []
        for heading, lines in self._sections:
            width, indent = max(len(line.left.text) for line in lines), "  " * bool(heading)
            rows = [
                f"{indent}{left.text:{width}} {sign} {' = '.join(x.text for x in right)}"
                + f"   ({note})" * bool(note)
                for left, right, note, sign in lines
            ]
            blocks.append("\n".join([heading] * bool(heading) + rows))
        return "\n\n".join(blocks)

    @property
    def latex(self) -> str:
        """An `aligned` environment, to be put in math mode. It needs amsmath."""
        rows = []
        for heading, lines in self._sections:
            rows += [f"& {write.verbatim(heading)}"] * bool(heading)
            rows += [
                f"{left.latex} &{sign} {' = '.join(x.latex for x in right)}"
                + rf" \quad {write.verbatim(f'({note})')}" * bool(note)
                for left, right, note, sign in lines
            ]
        return "\\begin{aligned}\n" + " \\\\\n".join(rows) + "\n\\end{aligned}"

    def _repr_latex_(self) -> str:
        return f"$${self.latex}$$"


def explain(loss: Value, wrt: Value) -> Explanation:
    """The chain rule for ∂loss/∂wrt, each factor as a formula and a number. No `.grad` is changed.

    Labelled Values are the waypoints: with labels on `o` and `h`, the chain is ∂L/∂o · ∂o/∂h · ∂h/∂w.
    """
    if not isinstance(wrt, Value):
        raise TypeError(f"wrt must be one Value, such as a weight, not {type(wrt).__name__}.")
    if not wrt.requires_grad:
        raise ValueError("wrt is a constant, so it has no gradient. Make it with requires_grad=True.")
    computation = computation_of(loss)
    if wrt.op and wrt.birth > loss.birth:
        raise ValueError(
            "wrt was computed after the loss, so the loss cannot depend on it. Indexing makes a new Value: "
            "in place of wrt=w[0] pass wrt=w. Or are the two arguments swapped?"
        )
    return Explanation(computation, wrt)


def _product(terms: Iterable[Term]) -> Term:
    return write.joined((term.within(MATMUL) for term in terms), " · ", r" \cdot ", MATMUL)


def _sum(terms: Sequence[Term]) -> Term:
    return terms[0] if len(terms) == 1 else write.joined((x.within(MATMUL) for x in terms), " + ", " + ", SUM)


def _line(left: Term, *right: Term, note: str = "") -> _Line:
    """An equation that does not repeat itself, as "= 3 = 3" would."""
    return _Line(left, list({term.text: term for term in right}.values()), note)


def _digits(products: list[list[Array]]) -> int:
    """Enough for the sum of these products to come out as written."""

    def total(*factors: float) -> float:
        remaining = iter(factors)
        return sum(math.prod(islice(remaining, len(product))) for product in products)

    return write.digits_for([float(np.sum(x)) for product in products for x in product], total, least=6)


def _path_by_path(chain: Chain, paths: list[list[Factor]], total: Array) -> list[_Line]:
    symbols = [_product(chain.partial(f.upper, f.lower) for f in path) for path in paths]
    count = _digits([[f.value for f in path] for path in paths])
    numbers = [_product(write.numeral(f.value, count) for f in path) for path in paths]
    stages = [symbols, numbers] if len(paths) > 1 or len(paths[0]) > 1 else []
    lines = [
        _Line(_NOTHING, [term], sign="+" if i else "=")
        for stage in (*stages, [write.quantity(total)])
        for i, term in enumerate(stage)
    ]
    return [lines[0]._replace(left=chain.partial(chain.loss, chain.wrt)), *lines[1:]]


def _factor_line(chain: Chain, factor: Factor) -> _Line:
    symbol = chain.partial(factor.upper, factor.lower)
    if factor.discarded:
        return _line(symbol, write.numeral(0), note=f"{factor.formula} is not finite, but was discarded")
    return _line(symbol, factor.formula.term, write.numeral(factor.value))


def _node_by_node(chain: Chain) -> Iterator[_Line]:
    """Each waypoint's gradient from those of the waypoints that use it. Every factor is written once."""
    for node, factors in chain.arriving.items():
        symbol, grad = chain.partial(chain.loss, node), chain.gradients[node]
        if not factors:
            yield _line(symbol, write.numeral(1))
        elif chain.scalar:
            yield from (_factor_line(chain, factor) for factor in factors if factor.upper is not chain.loss)
            count = _digits([[chain.gradients[factor.upper], factor.value] for factor in factors])
            symbols, numbers = zip(*(_scalar_contribution(chain, factor, count) for factor in factors))
            yield _line(symbol, _sum(symbols), _sum(numbers), write.quantity(grad))
        else:
            terms = write.plus(*(_tensor_contribution(chain, factor) for factor in factors))
            yield _with_quantity(symbol, [terms], grad)
            glosses = [factor.formula.gloss for factor in factors]
            yield from (_Line(_NOTHING, [gloss], sign=" ") for gloss in glosses if gloss)


def _scalar_contribution(chain: Chain, factor: Factor, count: int) -> tuple[Term, Term]:
    """What `factor` adds to a gradient, in symbols and in numbers."""
    upper, slope = factor.upper, write.numeral(factor.value, count)
    if upper is chain.loss:
        return factor.formula.term, slope
    symbols = [chain.partial(chain.loss, upper), chain.partial(upper, factor.lower)]
    return _product(symbols), _product([write.numeral(chain.gradients[upper].item(), count), slope])


def _tensor_contribution(chain: Chain, factor: Factor) -> Term:
    term, upper, lower = factor.formula.term, factor.upper, factor.lower
    if factor.formula.local and upper is not chain.loss:
        term = write.times(chain.partial(chain.loss, upper), term)
    # What was broadcast in the forward pass is summed in the backward pass.
    if (shape := factor.formula.shape) != lower.shape and np.prod(shape) > lower.size:
        extra = len(shape) - lower.ndim
        axes = tuple(i for i, n in enumerate(shape) if i < extra or n != lower.shape[i - extra])
        term = write.call("sum", term, *[write.setting("axis", axes)] * bool(lower.ndim))
    return term


def _with_quantity(left: Term, right: list[Term], array: Array) -> _Line:
    is_said = bool(right) and (array.size > FEW or (array.size > 1 and right[0].value is not None))
    numbers = [write.quantity(array)] * (not is_said)
    return _line(left, *right, *numbers, note=f"shape {array.shape}" * (array.size != 1 and bool(right)))


def _forward_pass(chain: Chain, computation: Computation, derivation: list[_Line]) -> list[_Line]:
    """How each waypoint was computed, and what each made-up name on the way stands for."""

    def line_of(value: Value, defined: bool) -> _Line:
        definition = [chain.definition(value)] if defined and value.op else []
        return _with_quantity(chain.names(value), definition, computation.data(value))

    lines = {value: line_of(value, value is not chain.wrt) for value in chain.arriving}
    unread, defined = [*derivation, *lines.values()], 0
    while unread:
        words = set(re.findall("[vpc][0-9]+", " ".join(term.text for line in unread for term in line.right)))
        new = [x for x in chain.mentioned if x not in lines and not x.label and chain.names(x).text in words]
        unread = [line_of(x, not chain.merging and defined + i < MOST_ASIDE) for i, x in enumerate(new)]
        lines |= zip(new, unread)
        defined += len(new)
    return [lines[value] for value in sorted(lines, key=lambda value: (value is not chain.wrt, value.birth))]
