"""Long runs of scalar ops, written down as instructions for the interpreter in `emit`."""

from __future__ import annotations

from typing import Any

from ...ir.graph import Node
from ..kernels.loop import Step, Store
from ..kernels.loop_order import design_loop
from ..kernels.others import Instructions
from ..memory import ARENA, SCALARS, SLOT_BITS, Buffer, View, operand_word
from .planner import Planner


class Scalars:
    """The instructions share a handful of kernels, and keep their results in one array."""

    def __init__(self, planner: Planner) -> None:
        self.planner, self.plan = planner, planner.plan
        self._words: dict[Node, int] = {}  # where each scalar lies
        self._opcodes: dict[tuple[Any, ...], int] = {}

    def lower(self, nodes: list[Node], stored: set[Node]) -> None:
        words, opcodes, instructions = self._words, self._opcodes, []
        words.update(zip(nodes, self._new_words(len(nodes))))
        for node in nodes:
            key = (node.op, node.dtype, *[arg.dtype for arg in node.args])
            if key not in opcodes:
                opcodes[key] = self._new_opcode(node)
            instructions.append(opcodes[key])
            for arg in node.args:
                instructions.append(words.get(arg) or self._fetch(arg))
            instructions.append(words[node])
        self.planner.views.update({node: _view(words[node], node) for node in stored.intersection(nodes)})
        self.planner.call(Instructions(instructions, len(nodes)))

    def _new_opcode(self, node: Node) -> int:
        n = len(node.args)
        loads = (Step(None, (i,), arg.dtype) for i, arg in enumerate(node.args))
        steps, stores = (*loads, Step(node.op, tuple(range(n)), node.dtype)), (Store(n, n, node.dtype),)
        kernel = design_loop((), (), ((),) * (n + 1), steps, stores, self.plan.target)[0][0].kernel
        self.plan.opcodes.append((kernel, n + 1))
        return len(self.plan.opcodes) - 1

    def _fetch(self, node: Node) -> int:
        """The word for a scalar that something else has made."""
        view = self.planner.view(node)
        if view.buffer.slot == ARENA:  # it has no address yet
            view = self.planner.copy(view, _view(self._new_words(1)[0], node))
        self._words[node] = operand_word(view)
        return self._words[node]

    def _new_words(self, count: int) -> range:
        """Room for `count` more scalars, of 8 bytes each."""
        start, step = self.plan.scalars, 8 << SLOT_BITS
        self.plan.scalars += count
        return range(start * step + SCALARS, self.plan.scalars * step, step)


def _view(word: int, node: Node) -> View:
    return View(Buffer(SCALARS), word >> SLOT_BITS, (), (), node.dtype)
