"""The factors of the chain rule between a loss and one Value, and the paths that they form."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from ..engine import Value
from ..engine.ops.shapes import transpose
from . import notation as write
from .formulas import Formula, derivative_formulas, forward_formula
from .notation import Term
from .steps import Flow, Step

LONGEST_INLINE, DEEPEST_INLINE = 36, 8  # an unlabelled Value is written out up to here, and named beyond
LONGEST_FORMULA = 90  # a factor that grows past this many characters is cut in two
MOST_PATHS, LONGEST_PATH = 8, 12


@dataclass(frozen=True, eq=False)
class Factor:
    """∂upper/∂lower, as a formula and, between scalars, as a number."""

    upper: Value
    lower: Value
    formula: Formula
    value: float | None
    discarded: bool = False  # not finite, but `where` or an index dropped it, so it counts as 0


class Chain:
    """The part of a backward pass that leads to `wrt`, cut into factors at its waypoints.

    In a graph of scalars the waypoints are the labelled Values, and the ops between two of them merge into
    one factor. With tensors, or with no label on the way, every node is a waypoint.
    """

    def __init__(self, steps: list[Step], wrt: Value) -> None:
        self.loss, self.wrt = steps[0].node, wrt
        self.names = steps[0].names
        self.mentioned: dict[Value, None] = {}  # those that a formula has called by name
        self._written: dict[tuple[Value, bool], Term] = {}

        self._on_the_way = {wrt}
        for step in reversed(steps):
            if any(flow.input in self._on_the_way for flow in step.flows):
                self._on_the_way.add(step.node)
        steps = [step for step in steps if step.node in self._on_the_way]
        self.scalar = all(step.node.size == 1 for step in steps)
        self.merging = self.scalar and any(step.node.label for step in steps[1:-1])

        # Each waypoint, from the loss down, with its gradient and the factors that arrive at it.
        self.gradients = {step.node: step.grad for step in steps}
        self.arriving: dict[Value, list[Factor]] = {}
        pending: dict[Value, list[Factor]] = defaultdict(list)
        for step in steps:
            for factor in self._take_turn(step, pending.pop(step.node, [])):
                pending[factor.lower].append(factor)

    def _take_turn(self, step: Step, arrived: list[Factor]) -> list[Factor]:
        """The factors that leave a node, which start at it if it is a waypoint and else pass through it."""
        node = step.node
        arrived = _summed(arrived) if self.scalar else arrived
        chosen = not self.merging or node.label or node is self.wrt
        if chosen or len(arrived) != 1 or len(arrived[0].formula.text) > LONGEST_FORMULA:
            self.arriving[node] = arrived
        if node is self.wrt:
            return []
        tidied = partial(self.written, tidy=True)
        formulas = derivative_formulas(node, tidied, tidied(node), self.partial(self.loss, node))
        flows = [flow for flow in step.flows if flow.input in self._on_the_way]
        leaving = [_factor(flow, formulas[flow.index]) for flow in flows]
        return leaving if node in self.arriving else [_multiplied(arrived[0], factor) for factor in leaving]

    def written(self, value: Value, depth: int = 0, tidy: bool = False) -> Term:
        """`value` in a formula: its name, or how it was computed if it has no label and that is short."""
        is_named = value.label or value in self.mentioned or value in self.arriving or value is self.wrt
        is_transposed = value.op is transpose and value not in self._on_the_way  # Kᵀ needs no other name
        if value.op and (self.merging or is_transposed) and not is_named:
            if (value, tidy) not in self._written and depth < DEEPEST_INLINE:
                self._written[value, tidy] = self.definition(value, depth, tidy)
            if (term := self._written.get((value, tidy))) and len(term.text) <= LONGEST_INLINE:
                return term
        self.mentioned[value] = None
        return self.names(value)

    def definition(self, node: Value, depth: int = 0, tidy: bool = False) -> Term:
        """How `node` was computed."""
        return forward_formula(node, lambda x: self.written(x, depth + 1, tidy), tidy)

    def partial(self, upper: Value, lower: Value) -> Term:
        """The symbol ∂upper/∂lower."""
        return write.partial(self.written(upper), self.written(lower))

    def paths(self) -> list[list[Factor]] | None:
        """Every route from the loss to `wrt`, or `None` with tensors or where they are too many or long."""
        routes: dict[Value, list[list[Factor]]] = {}
        for node, factors in self.arriving.items():
            routes[node] = [[*route, f] for f in factors for route in routes[f.upper]] or [[]]
            if len(routes[node]) > MOST_PATHS or max(map(len, routes[node])) > LONGEST_PATH:
                return None
        return routes.get(self.wrt, []) if self.scalar else None


def _factor(flow: Flow, formula: Formula | None) -> Factor:
    assert formula
    local = flow.local
    discarded = local is not None and not math.isfinite(local) and not flow.contribution.any()
    return Factor(flow.step.node, flow.input, formula, 0.0 if discarded else local, discarded)


def _multiplied(first: Factor, second: Factor) -> Factor:
    assert first.value is not None and second.value is not None
    formula = Formula(write.times(first.formula.term, second.formula.term), local=True)
    discarded = first.discarded or second.discarded
    return Factor(first.upper, second.lower, formula, first.value * second.value, discarded)


def _summed(factors: list[Factor]) -> list[Factor]:
    """One factor for each waypoint that `factors` come from, the oldest first."""
    groups: dict[Value, list[Factor]] = defaultdict(list)
    for factor in factors:
        groups[factor.upper].append(factor)
    return [_sum_of(group) for group in reversed(groups.values())]


def _sum_of(group: list[Factor]) -> Factor:
    kept = [factor for factor in group if not factor.discarded] or group
    if len(kept) == 1:
        return kept[0]
    formula = Formula(write.plus(*(factor.formula.term for factor in kept)), local=True)
    value = sum(factor.value or 0.0 for factor in kept)
    return Factor(kept[0].upper, kept[0].lower, formula, value, kept[0].discarded)
