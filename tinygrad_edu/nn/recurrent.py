"""Recurrent layers. A cell takes one step in time, and a layer scans that step along a sequence.

Every step starts from two linear maps, a = W_ih x + b_ih of the input and b = W_hh h + b_hh of the state.
Where there are gates, each has its own run of `hidden_size` rows in these weights.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..engine import Value, concatenate, stack
from ..engine.transforms import scan
from . import functional as F
from . import init
from .functional.layers import probability
from .inputs import as_floats, whole
from .lacking import lacks
from .module import Module

State = tuple[Value, ...]  # (h,), or an LSTM's (h, c)
_NAMES = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
_USUAL = {
    "num_layers": 1,
    "nonlinearity": "tanh",
    "bias": True,
    "batch_first": False,
    "dropout": 0,
    "bidirectional": False,
}


def _gru_step(a: Value, b: Value, h: Value) -> State:
    (a_r, a_z, a_n), (b_r, b_z, b_n) = _gates(a, 3), _gates(b, 3)
    reset, keep = (a_r + b_r).sigmoid(), (a_z + b_z).sigmoid()
    new = (a_n + reset * b_n).tanh()
    return (new + keep * (h - new),)


def _lstm_step(a: Value, b: Value, h: Value, c: Value) -> State:
    i, f, g, o = _gates(a + b, 4)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c


def _gates(x: Value, count: int) -> list[Value]:
    width = x.shape[-1] // count
    return [x[..., i * width : (i + 1) * width] for i in range(count)]


class _Recurrent(Module):
    """What cells and layers share: the step, its weights, and the checks on what comes in."""

    step: Callable[..., State]
    gates = states = 1

    def __init__(self, input_size: int, hidden_size: int, bias: bool) -> None:
        self.input_size, self.hidden_size = whole("input_size", input_size), whole("hidden_size", hidden_size)
        self.bias = bias

    def _add_weights(self, suffix: str, inputs: int, dtype: Any) -> None:
        rows = self.gates * self.hidden_size
        shapes = [(rows, inputs), (rows, self.hidden_size)] + [(rows,), (rows,)] * bool(self.bias)
        for name, shape in zip(_NAMES, shapes):
            setattr(self, name + suffix, init.parameter(shape, self.hidden_size, dtype))

    def _weights(self, suffix: str) -> list[Any]:
        return [getattr(self, name + suffix) if self.bias or "weight" in name else None for name in _NAMES]

    def _check_input(self, x: Value, batched: str, single: str) -> None:
        if x.ndim - len(single) not in (1, 2) or x.shape[-1] != self.input_size:
            one, many = (f"({', '.join([*axes, str(self.input_size)])})" for axes in (single, batched))
            fix = " For one number a step, use x[..., None]." * (self.input_size == 1)
            raise ValueError(
                f"This {type(self).__name__} takes shape {many} or {one}, but got {x.shape}.{fix}"
            )

    def _start(self, hx: Any, shape: tuple[int, ...], dtype: Any) -> State:
        """The state as it was given, or zeros."""
        if hx is None:
            return (as_floats(np.zeros(shape, dtype), dtype),) * self.states
        if self.states == 2 and not (isinstance(hx, tuple | list) and len(hx) == 2):
            raise TypeError(f"The state of an {type(self).__name__} is a pair (h, c), each of shape {shape}.")
        state = tuple(as_floats(part, dtype) for part in (hx if self.states == 2 else [hx]))
        if any(part.shape != shape for part in state):
            shapes = " and ".join(str(part.shape) for part in state)
            raise ValueError(f"For this input, the state must have shape {shape}, not {shapes}.")
        return state

    def _returned(self, state: State) -> Any:
        return state if self.states == 2 else state[0]

    def extra_repr(self) -> str:
        changed = [f"{name}={x!r}" for name, x in vars(self).items() if name in _USUAL and x != _USUAL[name]]
        return ", ".join([f"{self.input_size}, {self.hidden_size}", *changed])


class RNNCellBase(_Recurrent):
    """One step: x (N, input_size) and a state (N, hidden_size) give the next state. N may be left out."""

    def __init__(self, input_size: int, hidden_size: int, bias: bool = True, *, dtype: Any = None) -> None:
        super().__init__(input_size, hidden_size, bias)
        self._add_weights("", self.input_size, dtype)

    def forward(self, input: Any, hx: Any = None) -> Any:
        w_ih, w_hh, b_ih, b_hh = self._weights("")
        x = as_floats(input, w_ih.dtype)
        self._check_input(x, "N", "")
        state = self._start(hx, (*x.shape[:-1], self.hidden_size), x.dtype)
        return self._returned(self.step(F.linear(x, w_ih, b_ih), F.linear(state[0], w_hh, b_hh), *state))


class RNNBase(_Recurrent):
    """A sequence (T, N, input_size) gives the top layer's h at each step, and every layer's last state.

    The first is (T, N, D · hidden_size), where D is 2 if `bidirectional`, else 1. A state is
    (D · num_layers, N, hidden_size), and starts as zeros unless given. `batch_first` exchanges T and N, but
    not in the state. N may be left out. `dropout` acts between layers.
    """

    @lacks("proj_size")
    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        *,
        dtype: Any = None,
    ) -> None:
        super().__init__(input_size, hidden_size, bias)
        self.num_layers, self.batch_first = whole("num_layers", num_layers), batch_first
        self.dropout, self.bidirectional = probability(dropout), bidirectional
        for layer in range(num_layers):
            inputs = len(self._suffixes(layer)) * self.hidden_size if layer else self.input_size
            for suffix in self._suffixes(layer):
                self._add_weights(suffix, inputs, dtype)

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    def forward(self, input: Any, hx: Any = None) -> tuple[Value, Any]:
        x = as_floats(input, self._weights("_l0")[0].dtype)
        self._check_input(x, "NT" if self.batch_first else "TN", "T")
        exchanged = self.batch_first and x.ndim == 3
        x = x.swapaxes(0, 1) if exchanged else x
        shape = (len(self._suffixes(0)) * self.num_layers, *x.shape[1:-1], self.hidden_size)
        start = self._start(hx, shape, x.dtype)
        ends: list[State] = []
        for layer in range(self.num_layers):
            x, outputs = F.dropout(x, self.dropout, self.training and layer > 0), []
            for suffix in self._suffixes(layer):
                end, output = self._run(suffix, x, tuple(part[len(ends)] for part in start))
                ends.append(end)
                outputs.append(output)
            x = concatenate(outputs, -1) if self.bidirectional else outputs[0]
        return x.swapaxes(0, 1) if exchanged else x, self._returned(tuple(map(stack, zip(*ends))))

    def _run(self, suffix: str, x: Value, start: State) -> Any:
        """One layer in one direction: its last state, and its h at every step."""
        w_ih, w_hh, b_ih, b_hh = self._weights(suffix)

        def advance(state: State, a: Value) -> tuple[State, Value]:
            state = self.step(a, F.linear(state[0], w_hh, b_hh), *state)
            return state, state[0]

        # The inputs do not depend on the state, so one large product serves all steps.
        return scan(advance, start, F.linear(x, w_ih, b_ih), reverse=suffix.endswith("reverse"))


class _Elman(_Recurrent):
    def _choose(self, nonlinearity: str) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', not {nonlinearity!r}.")
        self.nonlinearity = nonlinearity

    def step(self, a: Value, b: Value, h: Value) -> State:
        return ((a + b).tanh() if self.nonlinearity == "tanh" else (a + b).relu(),)


class RNNCell(_Elman, RNNCellBase):
    """h' = tanh(W_ih x + b_ih + W_hh h + b_hh), or the same with "relu". Call it as `h = cell(x, h)`."""

    def __init__(
        self, input_size: int, hidden_size: int, bias: bool = True, nonlinearity: str = "tanh", **options: Any
    ) -> None:
        super().__init__(input_size, hidden_size, bias, **options)
        self._choose(nonlinearity)


class RNN(_Elman, RNNBase):
    """`RNNCell` along a sequence: `outputs, h = rnn(x)`. `RNNBase` has the shapes and the other options."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *settings: Any,
        **options: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, *settings, **options)
        self._choose(nonlinearity)


class GRUCell(RNNCellBase):
    """r, z = σ(a + b), n = tanh(a + r · b) and h' = (1 − z) · n + z · h. Call it as `h = cell(x, h)`.

    a = W_ih x + b_ih and b = W_hh h + b_hh, of which r, z and n each have a third, in that order.
    """

    step, gates = staticmethod(_gru_step), 3


class GRU(RNNBase):
    """`GRUCell` along a sequence: `outputs, h = gru(x)`. `RNNBase` has the shapes."""

    step, gates = staticmethod(_gru_step), 3


class LSTMCell(RNNCellBase):
    """c' = σ(f) · c + σ(i) · tanh g and h' = σ(o) · tanh c'. Call it as `h, c = cell(x, (h, c))`.

    i, f, g and o are the four quarters of W_ih x + b_ih + W_hh h + b_hh.
    """

    step, gates, states = staticmethod(_lstm_step), 4, 2


class LSTM(RNNBase):
    """`LSTMCell` along a sequence: `outputs, (h, c) = lstm(x)`. `RNNBase` has the shapes."""

    step, gates, states = staticmethod(_lstm_step), 4, 2
