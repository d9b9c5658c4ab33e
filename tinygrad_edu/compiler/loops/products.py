"""Products that need not wait for the turn before: one large product is far quicker than many small ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...engine import Value
from ...engine.folded import Folded
from ...engine.ops import elementwise, linalg, reductions, shapes
from ...engine.transforms.script import Call
from ..ir.graph import loop
from .body import Body, Given, is_view, replay

MOST_BYTES = 2**28  # that an array may take only because all turns are done at once


def hoisted(body: Body, given: Given) -> tuple[Body, Given]:
    """Do ahead of the loop what is the same in every turn, and the products of rows with fixed matrices."""
    outside = body.reached_from(body.fixed) - body.varying
    steady = [x for x in body.makers if x in outside]
    waiting = body.reached_from([*body.carries, *(x for x in body.makers if _must_stay(body, x))])
    products = [x for x in body.makers if x in body.varying and x not in waiting and _is_product(body, x)]
    known = replay(body.calls_for(steady + products), given, batches=body.rows)
    return replace(body, rows=body.rows + products, fixed=body.fixed + steady).pruned(), known


def _must_stay(body: Body, x: Value) -> bool:
    op = body.makers[x].op
    return x in body.varying and (
        op is loop or isinstance(op, Folded) or body.length * x.buffer.nbytes > MOST_BYTES
    )


def _is_product(body: Body, x: Value) -> bool:
    """Whether `x` combines a row with a whole fixed matrix, as a layer does, or a lookup in a table."""
    op, inputs, *_ = body.makers[x]
    is_light = op.kind in ("elementwise", "moves") or op is elementwise.where
    return not is_light and any(other.ndim > 1 and other not in body.varying for other in inputs)


Later = Callable[[Given], Value]  # from the loop's last carries, and its stacked ys and rows


class Totals:
    """Sums over all turns, as the gradient of a fixed Value is. Σₜ Aₜ Bₜ is one product of stacked matrices.

    Anything else is added up in a carry. `body` has those carries, and `zeros` are their first values.
    """

    def __init__(self, body: Body, terms: list[Value]) -> None:
        self.body, self.zeros, self._turn = body, Given(), body
        self._rest: dict[Value, Later | None] = {}
        self.totals = list(map(self._total, terms))
        # These come last, since a bias's gradient sums what a weight's has had stacked anyway.
        self._sums = {x: self._summed(x) for x in self._rest}

    def _total(self, x: Value) -> Later:
        call = self._turn.makers.get(x)
        if call and _is_linear(call):
            totals = list(map(self._total, call.inputs))
            return lambda known: call.op(*(total(known) for total in totals), **call.options)
        if call and (factors := _factors(call)) and self._turn.varying.issuperset(factors):
            return partial(_product, self._stacked(factors[0]), self._stacked(factors[1]), x.shape)
        self._rest[x] = None
        return lambda known: self._sums[x](known)

    def _summed(self, x: Value) -> Later:
        body, call = self.body, self._turn.makers.get(x)
        if call and call.op is reductions.sum and call.inputs[0] in set(body.ys):
            axes = (0, *(axis + 1 for axis in call.options["axis"]))
            return lambda known: known[call.inputs[0]].sum(axes).reshape(x.shape)
        zeros = np.zeros(x.shape, x.dtype)[()]
        total, larger = Value.around(zeros), Value.around(zeros)
        total.requires_grad = larger.requires_grad = x.requires_grad
        adding = Call(elementwise.add, (total, x), {}, larger, None)
        self.body = replace(body, calls=[*body.calls, adding], carries=body.carries | {total: larger})
        self.zeros[total] = Value.around(zeros)
        return lambda known: known[total]

    def _stacked(self, x: Value) -> Later:
        views: list[Call] = []
        source = x
        while (call := self._turn.makers.get(source)) and is_view(call):
            views, source = [call, *views], call.inputs[0]
        if source not in {*self.body.rows, *self.body.ys}:
            self.body = replace(self.body, ys=[*self.body.ys, source])
        return lambda known: replay(views, {source: known[source]}, batches=[source])[x]


def _is_linear(call: Call) -> bool:
    """Whether the total of the results is the result for the totals."""
    if call.op is elementwise.add:
        return all(x.shape == call.result.shape for x in call.inputs)
    if call.op is elementwise.astype:
        return call.inputs[0].dtype.kind == "f"
    return call.op in (elementwise.negative, shapes.reshape, shapes.transpose)


def _factors(call: Call) -> tuple[Value, ...]:
    """The two factors, if `call` is a product of matrices, or of a column and a row."""
    if call.op is linalg.matmul and all(x.ndim == 2 for x in call.inputs):
        return call.inputs
    if call.op is elementwise.multiply and call.result.ndim == 2:
        m, n = call.result.shape
        for column, row in (call.inputs, call.inputs[::-1]):
            if column.shape == (m, 1) and row.shape in ((1, n), (n,)):
                return column, row
    return ()


def _product(left: Later, right: Later, shape: tuple[int, ...], known: Given) -> Value:
    """(turns, m, k) and (turns, k, n) → (m, turns · k) @ (turns · k, n)."""
    a, b = left(known).transpose(0, 2, 1).reshape(-1, shape[0]), right(known).reshape(-1, shape[1])
    return linalg.matmul(a.T, b)  # type: ignore[no-any-return]
