"""What drawings, steps and explanations call each Value. They all ask here, so they agree."""

from __future__ import annotations

from collections import defaultdict
from itertools import count

from ..engine import Value
from . import notation as write
from .computation import Computation, inputs_of, is_number
from .notation import Term


class Names:
    """A Value's label, else its name as a parameter, else a letter and a number. No two share a name.

    The letter is v for a computed Value, p for a differentiated leaf and c for a constant. The numbers count
    up along the forward pass.

    Attributes:
        loss: what is differentiated. If the outputs are more than one number, it is their sum, L.
    """

    def __init__(self, computation: Computation) -> None:
        self._texts: dict[Value, str] = {}
        self._terms: dict[Value, Term] = {}
        self._taken: set[str] = set()
        self._counters: dict[str, count[int]] = defaultdict(lambda: count(1))
        roots, parameters = computation.roots, computation.parameter_names
        used = (x for op in computation.ops for _, x in (*inputs_of(op), (0, op)))
        in_order = list(dict.fromkeys([*used, *roots]))
        for value in in_order:
            if value.label or value in parameters:
                self._texts[value] = self._unique(str(value.label or parameters[value]))
        self.given = set(self._texts)  # those whose names are not made up
        is_loss = len(roots) == 1 and roots[0].size == 1
        for root in roots:
            if root not in self._texts:
                self._texts[root] = self._unique("L" if is_loss else "out", numbered=len(roots) > 1)
        self.loss = self(roots[0]) if is_loss else write.name(self._unique("L"))
        for value in in_order:
            if not is_number(value):
                self._text(value)

    def _unique(self, wish: str, numbered: bool = False) -> str:
        """`wish`, with a number after it if asked for or if that name is taken."""
        stem, text = wish if numbered else f"{wish}#", wish
        if numbered or wish in self._taken:
            candidates = (f"{stem}{n + (not numbered)}" for n in self._counters[stem])
            text = next(text for text in candidates if text not in self._taken)
        self._taken.add(text)
        return text

    def _text(self, value: Value) -> str:
        if value not in self._texts:
            letter = "v" if value.op else "p" if value.requires_grad else "c"
            self._texts[value] = self._unique(str(value.label or letter), numbered=not value.label)
        return self._texts[value]

    def __contains__(self, value: Value) -> bool:
        """False for a bare number, which needs no name."""
        return value in self._texts

    def __call__(self, value: Value) -> Term:
        if value not in self._terms:
            text = self._text(value)
            stem = text.removesuffix("ᵀ") or text
            self._terms[value] = write.name(text) if stem == text else write.transposed(write.name(stem))
        return self._terms[value]

    def gradient(self, value: Value) -> Term:
        """The symbol ∂L/∂value."""
        return write.partial(self.loss, self(value))
