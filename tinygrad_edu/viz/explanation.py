"""`explain`: the chain rule for one gradient, written out as a textbook would."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..engine import Array, Value, node_of
from . import notation as write
from .explanation_chain import Chain, Factor
from .notation import MATMUL, SUM, Term
from .steps import Step, backward_steps

_NOTHING = Term("", "")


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

    def __init__(self, steps: list[Step], wrt: Value) -> None:
        self._steps, self._wrt = steps, wrt
        found = next((step.grad for step in steps if step.node is wrt), np.zeros(wrt.shape))
        self.total: Array = np.array(found, wrt.dtype)[()]

    @cached_property
    def _chain(self) -> Chain:
        return Chain(self._steps, self._wrt)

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
        forward = _forward_pass(chain, [line for _, lines in sections for line in lines])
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
    steps = list(backward_steps(loss))
    if wrt.op and wrt.birth > loss.birth:
        raise ValueError(
            "wrt was computed after the loss, so the loss cannot depend on it. Indexing makes a new Value: "
            "in place of wrt=w[0] pass wrt=w. Or are the two arguments swapped?"
        )
    return Explanation(steps, wrt)


def _product(terms: Iterable[Term]) -> Term:
    return write.joined((term.within(MATMUL) for term in terms), " · ", r" \cdot ", MATMUL)


def _sum(terms: Sequence[Term]) -> Term:
    return terms[0] if len(terms) == 1 else write.joined((x.within(MATMUL) for x in terms), " + ", " + ", SUM)


def _line(left: Term, *right: Term, note: str = "") -> _Line:
    """An equation that does not repeat itself, as "= 3 = 3" would."""
    return _Line(left, list({term.text: term for term in right}.values()), note)


def _path_by_path(chain: Chain, paths: list[list[Factor]], total: Array) -> list[_Line]:
    symbols = [_product(chain.partial(f.upper, f.lower) for f in path) for path in paths]
    numbers = [_product(write.numeral(f.value) for f in path) for path in paths]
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
            symbols, numbers = zip(*(_scalar_contribution(chain, factor) for factor in factors))
            yield _line(symbol, _sum(symbols), _sum(numbers), write.quantity(grad))
        else:
            terms = write.plus(*(_tensor_contribution(chain, factor) for factor in factors))
            yield _with_quantity(symbol, [terms], grad)


def _scalar_contribution(chain: Chain, factor: Factor) -> tuple[Term, Term]:
    """What `factor` adds to a gradient, in symbols and in numbers."""
    upper, slope = factor.upper, write.numeral(factor.value)
    if upper is chain.loss:
        return factor.formula.term, slope
    symbols = [chain.partial(chain.loss, upper), chain.partial(upper, factor.lower)]
    return _product(symbols), _product([write.quantity(chain.gradients[upper]), slope])


def _tensor_contribution(chain: Chain, factor: Factor) -> Term:
    term, upper, lower = factor.formula.term, factor.upper, factor.lower
    if factor.formula.local and upper is not chain.loss:
        term = write.times(chain.partial(chain.loss, upper), term)
    # What was broadcast in the forward pass is summed in the backward pass.
    if factor.formula.shape != lower.shape and np.prod(factor.formula.shape) > lower.size:
        extra = len(factor.formula.shape) - lower.ndim
        axes = tuple(
            i for i, n in enumerate(factor.formula.shape) if i < extra or n != lower.shape[i - extra]
        )
        setting = f"axis={axes[0] if len(axes) == 1 else axes}"
        term = write.call("sum", term, *[Term(setting, write.verbatim(setting))] * bool(lower.ndim))
    return term


def _with_quantity(left: Term, right: list[Term], array: Array) -> _Line:
    if array.size == 1:
        return _line(left, *right, write.quantity(array))
    return _line(left, *right, note=f"shape {array.shape}")


def _forward_pass(chain: Chain, derivation: list[_Line]) -> list[_Line]:
    """How each waypoint was computed, after the Values off the way whose names were made up."""

    def given(value: Value) -> _Line:
        array: Array = node_of(value).saved[0] if value.op else chain.numbers.get(value, value.buffer)
        if array.size == 1:
            return _line(chain.names(value), write.quantity(array))
        return _line(
            chain.names(value), Term(f"an array of shape {array.shape}", write.quantity(array).latex)
        )

    lines = [
        _with_quantity(chain.names(node), [chain.definition(node)], node_of(node).saved[0])
        for node in reversed(chain.arriving)
        if node is not chain.wrt
    ]
    text = " ".join(term.text for line in (*derivation, *lines) for term in line.right)
    mentioned = set(re.findall("[vpc][0-9]+", text))
    others = [x for x in chain.names if not x.label and chain.names(x).text in mentioned]
    return [*(given(x) for x in (chain.wrt, *(x for x in others if x not in chain.arriving))), *lines]
