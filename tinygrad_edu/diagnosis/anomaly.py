"""`detect_anomaly`: find the op that made a NaN or an infinity.

Not every one is a fault. `where(x > 0, x.log(), 0)` makes NaNs only to discard them, and a mask of -inf is
meant. So a new one is followed, element by element, and reported once it can no longer be discarded.
"""

import linecache
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..engine import Array, Listener, Op, Options, Value, listening, node_of, peek, thread
from ..engine.callers import user_line
from ..engine.ops import activations, elementwise
from ..engine.promises.logits import SHORT_CUTS
from ..nn.functional.activations import hardtanh_op

Place = tuple[str, int]
# A Value's trace holds, for each element, the mark of the first fault that went into it. Marks count up from
# far below zero, so that the least is the earliest, and the zeros that an op pads with are clean.
CLEAN, FIRST_MARK = 0.0, -(2.0**40)
_TESTS = (elementwise.isfinite, elementwise.isinf, elementwise.isnan)
_CLAMPS = (elementwise.clip, elementwise.maximum, elementwise.minimum, activations.relu, hardtanh_op)


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise `FloatingPointError` for the first NaN or infinity that matters, forward or backward.

    The message names the op, its inputs and the line that called it. What `where`, an index or a clamp
    discards is no fault, nor is an infinity that was put in as a mask. Use it as `with detect_anomaly():`
    or as a decorator. Functions under `jit` run uncompiled meanwhile.
    """
    peek("detect_anomaly")
    if any(isinstance(listener, _Detector) for listener in thread.state.listeners):
        yield
        return
    detector = _Detector()
    try:
        with listening(detector), np.errstate(all="ignore"):  # NumPy's warning would only say less
            yield
    except Exception as error:
        if (fault := detector.outstanding()) and not isinstance(error, FloatingPointError):
            error.add_note(f"Before this: {fault}")
        raise
    if fault := detector.outstanding():
        raise FloatingPointError(fault)


@dataclass(slots=True)
class _Note:
    """What is known of a living Value."""

    watch: weakref.ref[Value]
    place: Place
    trace: Array | None


class _Detector(Listener):
    def __init__(self) -> None:
        self.faults: list[str] = []
        self.notes: dict[int, _Note] = {}  # by birth, so that no graph is kept alive
        self.unused: dict[int, float] = {}  # faulty Values that no op has taken yet, with their faults
        self.reached: dict[int, str | None] = {}  # nodes awaiting their backward turn, with their faults
        self.turn: tuple[int, str | None] = (-1, None)

    def outstanding(self) -> str | None:
        """The first fault that has been neither reported nor discarded."""
        if self.unused:
            return self.fault(min(self.unused.values()))
        return next(filter(None, self.reached.values()), None)

    def fault(self, mark: float) -> str:
        return self.faults[max(0, int(mark - FIRST_MARK))]

    def stop(self, fault: str) -> None:
        self.unused.clear()
        self.reached.clear()
        raise FloatingPointError(fault)

    def trace_of(self, value: Value) -> Array | None:
        note = self.notes.get(value.birth)
        return note.trace if note else None

    # Forward

    def op(self, op: Op, inputs: tuple[Value, ...], options: Options, result: Value) -> None:
        if op in _TESTS:  # the program expects such numbers here
            self.unused.pop(inputs[0].birth, None)
        if result.dtype.kind != "f":
            return
        place, birth, notes = user_line(), result.birth, self.notes
        trace = None if thread.state.deriving else self.follow(op, inputs, options, result.buffer, place)
        notes[birth] = _Note(weakref.ref(result, lambda _: notes.pop(birth)), place, trace)
        if trace is not None:
            self.unused[birth] = trace.min()

    def follow(self, op: Op, inputs: tuple[Value, ...], options: Options, out: Array, place: Place) -> Array:
        """For each element of `out`, the first fault that went into it. `None` if there is none."""
        traces, finite = [self.trace_of(x) for x in inputs], np.isfinite(out)
        known = [trace for trace in traces if trace is not None]
        if not known and finite.all():
            return None
        if known and op.kind is None:  # mixed with other elements, it cannot be discarded any more
            self.stop(self.fault(min(trace.min() for trace in known)))
        for x in inputs:
            self.unused.pop(x.birth, None)

        if _keeps_positions(op):
            trace = reduce(np.minimum, known, np.full(out.shape, CLEAN))
            trace = np.where(finite, CLEAN, trace) if op in _CLAMPS else trace
        else:
            trace = _moved(op, inputs, traces, options) if known else np.full(out.shape, CLEAN)
        new = ~finite & ~_masks(op, inputs, out) & (trace == CLEAN)
        if new.any():
            self.faults.append(_forward_fault(op, inputs, out, new, place))
            if op.kind is None:
                self.stop(self.faults[-1])
            trace = np.where(new, FIRST_MARK + len(self.faults) - 1, trace)
        return trace if (trace != CLEAN).any() else None

    # Backward

    def flow(self, node: Value, index: int, grad: Array, contribution: Array) -> None:
        if self.turn[0] != node.birth:
            if node.birth not in self.reached:
                self.check_loss(node)
            self.turn = node.birth, self.reached.pop(node.birth, None)
        x, fault = node_of(node).inputs[index], None
        grad, contribution = _numbers(grad), _numbers(contribution)
        # The slope by a saturated probability is only shown. What goes on to the logits is finite.
        if not np.isfinite(contribution).all() and (node_of(node).op not in SHORT_CUTS or self.turn[1]):
            fault = self.turn[1] or _backward_fault(node, index, grad, contribution, self.place_of(node))
        if x.node:  # its rule may yet discard the fault, as that of `relu` does below zero
            self.reached[x.birth] = self.reached.get(x.birth) or fault
        elif fault:
            self.stop(fault)

    def check_loss(self, loss: Value) -> None:
        if (trace := self.trace_of(loss)) is not None:
            self.stop(self.fault(trace.min()))
        node = node_of(loss)
        if (bad := ~np.isfinite(node.saved[0])).any():
            self.stop(_forward_fault(node.op, node.inputs, node.saved[0], bad, self.place_of(loss)))

    def place_of(self, node: Value) -> Place | None:
        note = self.notes.get(node.birth)
        return note.place if note else None

    # Writes

    def assign(self, value: Value, new: Array) -> None:
        new = _numbers(new)
        if (bad := ~np.isfinite(new) & (new != value.buffer)).any():
            self.stop(
                f"An update would write {_kind(new, bad)} into {_called(value)}{_at(user_line())}\n"
                "If this is an optimizer's step, lower the learning rate."
            )

    def assign_grad(self, value: Value, new: Array | None) -> None:
        if new is not None and not value.node and (bad := ~np.isfinite(new := _numbers(new))).any():
            self.stop(f"The gradient of {_called(value)} came to {_kind(new, bad)}{_at(user_line())}")


def _numbers(x: Any) -> Array:
    """While a gradient is itself being differentiated, the walk carries Values."""
    return x.buffer if isinstance(x, Value) else x


def _keeps_positions(op: Op) -> bool:
    return op.kind == "elementwise" or op in (elementwise.astype, elementwise.require)


def _moved(op: Op, inputs: tuple[Value, ...], traces: list[Array | None], options: Options) -> Array:
    """An op that moves or selects elements does the same to their traces."""
    operands = [
        x.buffer if not op.derivative(i) else np.full(x.shape, CLEAN) if trace is None else trace
        for i, (x, trace) in enumerate(zip(inputs, traces))
    ]
    return op.forward(*operands, **options)


def _masks(op: Op, inputs: tuple[Value, ...], out: Array) -> Array:
    """Which elements of `out` are infinities that were handed in on purpose and merely passed on."""
    if op.kind is None and (np.isposinf(out).any() or not np.isfinite(out).any()):
        return np.False_  # a mask that comes through log_softmax, say, is -inf and leaves something unmasked
    # In a parameter, only -inf can be meant: as a logit that rules a class out.
    given = [np.isneginf(x.buffer) if x.requires_grad and not x.op else np.isinf(x.buffer) for x in inputs]
    passed = reduce(np.logical_or, given) if op.kind == "elementwise" else any(x.any() for x in given)
    return np.isinf(out) & passed


def _forward_fault(op: Op, inputs: tuple[Value, ...], out: Array, bad: Array, place: Place | None) -> str:
    inherited = np.isnan(out).any() and any(np.isnan(x.buffer).any() for x in inputs)
    verb = "was given" if inherited else "produced"
    head = f"In the forward pass, {op.name} {verb} {_kind(out, bad)}{_at(place)}"
    return "\n".join([head, *_input_lines(op, inputs, [x.buffer for x in inputs], bad)])


def _backward_fault(value: Value, index: int, grad: Array, contribution: Array, place: Place | None) -> str:
    node, bad = node_of(value), ~np.isfinite(contribution)
    head = (
        f"In the backward pass, the derivative of {node.op.name} produced {_kind(contribution, bad)} for "
        f"input {index}. The op was called{_at(place)}"
    )
    aligned = bad if bad.shape == value.shape else np.False_
    lines = _input_lines(node.op, node.inputs, list(node.saved[1:]), aligned)
    return "\n".join([head, *lines, f"  upstream gradient: {_summary(grad)}"])


def _input_lines(op: Op, inputs: tuple[Value, ...], arrays: list[Array], bad: Array) -> Iterator[str]:
    shown = sorted(range(len(inputs)), key=lambda i: bool(np.isfinite(arrays[i]).all()))[:6]
    for i in sorted(shown):
        x, array = inputs[i], arrays[i]
        line = f"  input {i}{f' ({x.label})' if x.label else ''}: {_summary(array)}"
        if op.kind == "elementwise" and array.size > 1 and bad.ndim:
            line += f"; there it is {np.broadcast_to(array, bad.shape)[bad][0]:.6g}"
        yield line


def _kind(array: Array, bad: Array) -> str:
    first = np.asarray(array)[bad][0]
    word = "NaN" if np.isnan(first) else "infinity" if first > 0 else "-infinity"
    if array.size == 1:
        return word
    return f"{word} ({bad.sum()} of {bad.size} elements, first at {np.argwhere(bad)[0].tolist()})"


def _summary(array: Array) -> str:
    if array.size == 1:
        return f"{array.item():.6g}"
    finite = array[np.isfinite(array)]
    parts = [f"shape {array.shape} {array.dtype}"]
    parts += [f"from {finite.min():.6g} to {finite.max():.6g}"] if finite.size else []
    counts = {"NaN": np.isnan(array).sum(), "infinite": np.isinf(array).sum()}
    return ", ".join(parts + [f"{n} {word}" for word, n in counts.items() if n])


def _called(value: Value) -> str:
    return value.label or f"a Value of shape {value.shape}"


def _at(place: Place | None) -> str:
    if place is None:
        return " before detect_anomaly began. Put the forward pass inside the block to see its line."
    return f" at {place[0]}, line {place[1]}\n    {linecache.getline(*place).strip()}".rstrip()
