"""Functions that run as many ops, written as one: cross-entropy, convolution and pooling."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ..engine import Array, Op, Options, Value, chain_rule, node_of
from ..nn.functional.marks import CONVOLUTION, CROSS_ENTROPY, MAX_POOL, TRANSPOSED_CONVOLUTION
from . import notation as write
from .computation import behind_mark
from .notation import ATOM, MATMUL, POWER, RELATION, SUM, Term
from .symbols import Symbol, as_symbol

Glossed = tuple[Term, Term | None]  # a formula, and what a sign in it means
_SIGNS = {CONVOLUTION: "⋆", TRANSPOSED_CONVOLUTION: "∗"}


def forward(mark: Op, operands: list[Term]) -> Term:
    if mark in _SIGNS:
        x, weight, *bias = operands
        return write.joined([_slid(x, _SIGNS[mark], weight), *bias], " + ", " + ", SUM if bias else MATMUL)
    return write.call(mark.name, *operands)


def derivatives(value: Value, operands: list[Symbol], upstream: Term) -> tuple[bool, list[Glossed]]:
    """Whether the formulas are factors of the upstream gradient or include it, and one for each operand."""
    mark, settings = value.op, node_of(value).options
    if mark is CROSS_ENTROPY:
        return True, [(term, None) for term in _by_its_rules(value, operands, settings["axis"])]
    is_local = value.size == 1
    upstream = write.number(1) if is_local else upstream
    if mark in _SIGNS:
        return is_local, _of_convolution(upstream, operands, mark is TRANSPOSED_CONVOLUTION, settings)
    share = "goes to its largest element" if mark is MAX_POOL else "is shared equally by its elements"
    return is_local, [(write.call("unpool", upstream), write.words(f"each window's gradient {share}"))]


@np.errstate(all="ignore")
def _by_its_rules(loss: Value, operands: list[Symbol], axis: int) -> list[Term]:
    """The backward pass through the ops of a cross-entropy, run on symbols."""
    scores, targets = operands
    if targets.shape != scores.shape:  # class numbers
        classes = np.arange(scores.shape[axis]).reshape(-1, *[1] * (scores.ndim - axis - 1))
        labels = np.reshape(targets.numbers, (*scores.shape[:axis], 1, *scores.shape[axis + 1 :]))
        targets = Symbol(write.call("onehot", targets.term), labels == classes)
    targets = Symbol(replace(targets.term, is_target=True), targets.numbers)

    def constant(array: Array) -> Symbol:
        if array.shape == targets.shape and np.allclose(targets.numbers, array):
            return Symbol(targets.term, array)
        return as_symbol(array)

    symbols, ops = dict(zip(loss.inputs[1:], [scores, targets])), behind_mark(loss)
    grads = {ops[0]: Symbol(write.number(1), np.float64(1))}
    inputs: dict[Value, list[Symbol]] = {}
    try:
        for value in reversed(ops):
            op, given, saved, options, _ = node_of(value)
            inputs[value] = [symbols[x] if x.requires_grad else constant(a) for x, a in zip(given, saved[1:])]
            symbols[value] = op(*inputs[value], **options)
        for value in ops:
            wanted = {x for x in value.inputs if x.requires_grad}
            parts = chain_rule(value, grads[value], wanted, (symbols[value], *inputs[value]))
            for x, part in zip(value.inputs, parts):
                if part is not None:
                    grads[x] = grads[x] + part if x in grads else part
    except TypeError:  # an array that has no name here took part, as the mask of ignored labels does
        grads = {}
    whole = forward(CROSS_ENTROPY, [x.term for x in operands])
    return [
        write.factored(grads[x].term) if x in grads else write.partial(whole, symbol.term)
        for x, symbol in zip(loss.inputs[1:], operands)
    ]


def _slid(a: Term, sign: str, b: Term) -> Term:
    """a ⋆ b slides b over a, and a ∗ b does so with b flipped."""
    latex = r" \star " if sign == "⋆" else r" \ast "
    return write.joined((a.within(POWER), b.within(POWER)), f" {sign} ", latex, MATMUL)


def _of_convolution(
    grad: Term, operands: list[Symbol], is_transposed: bool, settings: Options
) -> list[Glossed]:
    """L changes by Σ G·x·W, so the gradient of x or W is the sum of the other two over the other indices.

    Of G and x, one is the image that W slides over, and the other has a number for each place of W.
    """
    (x, weight, *bias), how = operands, settings["how"]
    count, batch = weight.ndim - 2, ["n"] * (x.ndim == weight.ndim)
    places, offsets, pixels = (list(letters[:count]) for letters in ("ijk", "uvw", "pqr"))
    reached = [
        f"{f'{s}·' * (s != 1)}{i} + {f'{d}·' * (d != 1)}{u}{f' − {p}' * (p != 0)}"
        for i, u, s, d, p in zip(places, offsets, how.stride, how.dilation, how.before)
    ]
    image, outputs = (grad, x.term) if is_transposed else (x.term, grad)
    at_place, at_offset = [*batch, "o", *places], ["o", "c", *offsets]
    pixel, output = _element(image, [*batch, "c", *reached]), _element(outputs, at_place)
    kernel, grouped = _element(weight.term, at_offset), ", within each group" * (settings["groups"] > 1)

    def glossed(whole: Term, at: list[str], factors: list[Term], over: list[str], where: str = "") -> Glossed:
        product = write.joined(factors, "·", r" \cdot ", ATOM)
        words = [write.words("is the sum of"), product, _plain(f"over {', '.join(over)}{where}{grouped}")]
        return whole, write.joined([_element(whole, at), *words], " ", r"\ ", RELATION)

    if is_transposed:
        by_x = glossed(_slid(grad, "⋆", weight.term), at_place, [pixel, kernel], ["c", *offsets])
    else:
        meeting = " with " + " and ".join(f"{p} = {place}" for p, place in zip(pixels, reached))
        whole = _slid(grad, "∗", weight.term)
        by_x = glossed(whole, [*batch, "c", *pixels], [output, kernel], ["o", *places, *offsets], meeting)
    by_weight = glossed(_slid(image, "⋆", outputs), at_offset, [output, pixel], [*batch, *places])
    others = write.setting("axis", tuple(axis for axis in range(x.ndim) if axis != len(batch)))
    return [by_x, by_weight, *[(write.call("sum", grad, others), None)] * len(bias)]


def _plain(text: str) -> Term:
    """Words with a little arithmetic in them, which LaTeX wants in ASCII."""
    return Term(text, write.verbatim(text.replace("·", "").replace("−", "-")))


def _element(array: Term, indices: list[str]) -> Term:
    return write.joined([array.within(ATOM), _plain(f"[{', '.join(indices)}]")], "", "", ATOM)
