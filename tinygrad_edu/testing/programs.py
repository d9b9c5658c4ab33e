"""Random programs, written as Python source so that a failing one can be read and pasted."""

from __future__ import annotations

import math
from collections.abc import Callable
from random import Random
from types import SimpleNamespace
from typing import Any

import numpy as np

from .. import random as draws
from ..engine import Value, assign, read, seed, trial_run
from ..engine.random import counter
from ..engine.transforms import recompute, scan, vmap

Shape = tuple[int, ...]
# Lengths on either side of the widths of vector registers matter to the compiler.
LENGTHS = (2, 3, 1, 2, 3, 4, 5, 1, 2, 3, 7, 8, 9, 17, 33, 0)
MAX_SIZE = 1200
MAX_MAGNITUDE = 100
with trial_run():
    seed(0)
    _SEEDED = counter.frozen()
# What a program may use. Its `tg.seed(0)` only sets the draws, and so can be compiled.
NAMES = {
    "np": np,
    "tg": SimpleNamespace(
        vmap=vmap, scan=scan, recompute=recompute, random=draws, seed=lambda _: assign(counter, _SEEDED)
    ),
}

# Each formula is defined everywhere, so that a program also runs on inputs other than its own.
UNARY = (
    "-{}", "{}.tanh()", "{}.relu()", "{}.sigmoid()", "np.sin({})", "np.cos({})", "abs({})", "{} ** 2",
    "0.5 * {}", "{} + 1.5", "2 - {}", "{} / 3", "np.exp(-abs({}))", "np.exp({}.clip(-3, 2))",
    "np.expm1(np.sin({}))", "np.log(abs({}) + 0.5)", "np.log1p({} ** 2)", "np.sqrt({} ** 2 + 1)",
    "{}.clip(-0.7, 1.1)", "{}.tanh() ** 3", "(abs({}) + 1) ** -1.5", "np.where({0} > 0.3, np.log({0}), {0})",
    "tg.random.normal({}, 0.3)", "{0} * tg.random.uniform(0.5, 1, {0}.shape)",
    "{} * tg.random.bernoulli(0.8)", "np.sign({0}) * {0}", "np.maximum({}, 0.2)",
)  # fmt: skip
BINARY = (
    "{} + {}", "{} * {}", "{} - {}", "{} * {}", "{} / ({} ** 2 + 1)", "np.maximum({}, {})",
    "np.minimum({}, {})", "(abs({}) + 0.5) ** {}.tanh()", "np.where({0} > {1}, {0}, 2 * {1})",
    "{} * ({} > 0.1)", "np.where(({0} > -0.4) & ({1} < 0.6), {0} * {1}, 0.5)",
)  # fmt: skip


class Program:
    """A function that prints as its source. `lines` are its assignments, and the last name is returned."""

    def __init__(self, arguments: list[str], lines: list[str], result: str) -> None:
        self.arguments, self.lines, self.result = arguments, lines, result
        lines = ["tg.seed(0)"] * any("tg.random" in line for line in lines) + lines
        self.source = "\n    ".join([f"def program({', '.join(arguments)}):", *lines, f"return {result}"])
        namespace: dict[str, Any] = dict(NAMES)
        exec(self.source, namespace)
        self.function: Callable[..., Any] = namespace["program"]

    def __call__(self, *inputs: Any) -> Any:
        before = read(counter)  # `jit` can follow this, but not a trial run
        try:
            return self.function(*inputs)
        finally:
            assign(counter, before)

    def __repr__(self) -> str:
        return self.source


def random_program(random: Random) -> tuple[Any, ...]:
    """`(program, *inputs)`, with every choice made by `random`."""
    writer = _Writer(random)
    writer.new_input(writer.some_shape())
    for _ in range(random.randint(1, 10)):
        writer.add_line()
    return writer.finished()


class _Writer:
    """Adds one line at a time, and runs it at once to learn its shape."""

    def __init__(self, random: Random) -> None:
        self.random = random
        self.numbers = np.random.default_rng(random.randint(0, 2**16))
        self.known: dict[str, Value] = {}
        self.arguments: list[str] = []
        self.lines: list[str] = []
        self.unused: list[str] = []

    def some_shape(self) -> Shape:
        shape = [self.random.choice(LENGTHS) for _ in range(self.random.choice((1, 2, 2, 2, 0, 3)))]
        return tuple(shape if math.prod(shape) <= MAX_SIZE else shape[1:])

    def new_input(self, shape: Shape) -> str:
        name = f"x{len(self.arguments)}"
        data = self.numbers.normal(size=shape)
        self.known[name] = Value(data.round() if self.chance(0.1) else data.round(3))  # whole numbers tie
        self.arguments.append(name)
        return name

    def chance(self, probability: float) -> bool:
        return self.random.randint(1, 20) > 20 * (1 - probability)

    def partner(self, fits: Callable[[Shape], bool], shape: Shape) -> str:
        """A name whose shape fits: an old one if possible, which shares a subexpression, or a new input."""
        names = [name for name, x in self.known.items() if fits(x.shape)]
        return self.random.choice(names[::-1]) if names and self.chance(0.6) else self.new_input(shape)

    def add_line(self) -> None:
        names = list(self.known)
        a = self.random.choice(names) if self.chance(0.3) else names[-1]
        formula = self.formula(a)
        with trial_run():
            assign(counter, _SEEDED)
            value = eval(formula, NAMES | self.known)
        if value.size > MAX_SIZE or value.ndim > 4:
            return
        if np.abs(value.numpy()).max(initial=0) > MAX_MAGNITUDE:
            formula, value = f"({formula}) / {MAX_MAGNITUDE}", value / MAX_MAGNITUDE
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {formula}")
        self.unused = [old for old in self.unused if old not in formula] + [name]
        self.known[name] = value

    def formula(self, a: str) -> str:
        kinds = (self.unary, self.binary, self.binary, self.reduction, self.rearrangement, self.indexing)
        transformed = (self.mapped, self.scanned, self.recomputed)
        write = self.random.choice((*kinds, self.unary, self.product, self.joining, *transformed))
        shape = self.known[a].shape
        return (write if shape or write == self.binary else self.of_scalar)(a, shape)

    def finished(self) -> tuple[Any, ...]:
        *others, last = self.unused or self.arguments[:1]
        result = " + ".join([last, *(f"{name}.sum()" for name in others)])  # so that every line matters
        return Program(self.arguments, self.lines, result), *(self.known[name] for name in self.arguments)

    def axis(self, shape: Shape) -> int:
        return self.random.randrange(len(shape)) - len(shape) * self.chance(0.3)

    # Each of the following writes a formula around the name `a`, whose shape is `shape`.

    def unary(self, a: str, shape: Shape) -> str:
        return self.random.choice(UNARY).format(a)

    def of_scalar(self, a: str, shape: Shape) -> str:
        others = ("{}.sum()", "{}.max()", "{}[None]", "{}[...]", "{}.reshape(1, 1)", "np.stack([{0}, -{0}])")
        return self.random.choice(UNARY if self.chance(0.5) else others).format(a)

    def binary(self, a: str, shape: Shape) -> str:
        def fits(other: Shape) -> bool:
            pairs = zip(shape[::-1], other[::-1])
            shorter, longer = sorted((shape, other), key=len)
            column_and_row = len(shorter) == 1 and longer[1:] == (1,)  # which the engine warns of
            return not column_and_row and all(m == n or 1 in (m, n) for m, n in pairs)

        start = self.random.randint(0, len(shape)) * self.chance(0.5)
        other = tuple(
            self.random.choice(LENGTHS) if n == 1 else 1 if self.chance(0.2) else n for n in shape[start:]
        )
        b = self.partner(fits, other if fits(other) else shape)
        return self.random.choice(BINARY).format(*((b, a) if self.chance(0.5) else (a, b)))

    def reduction(self, a: str, shape: Shape) -> str:
        axis = self.axis(shape)
        if all(shape) and self.chance(0.25):
            return f"{a}.{self.random.choice(('softmax', 'log_softmax', 'logsumexp', 'cumsum'))}({axis})"
        names = ("sum", "mean", "max", "sum", "min", "var", "prod") if all(shape) else ("sum",)
        name = self.random.choice(names)
        axes = self.random.choice((axis, axis, None, (0, -1) if len(shape) > 1 else 0))
        a = f"np.cos({a})" if name == "prod" else a
        return f"{a}.{name}({axes}{', keepdims=True' * self.chance(0.4)})"

    def rearrangement(self, a: str, shape: Shape) -> str:
        order = self.random.sample(range(len(shape)), len(shape))
        formulas = (
            f"{a}.T",
            f"{a}.transpose({order})",
            f"{a}.swapaxes(0, -1)",
            f"{a}.reshape({tuple(shape[i] for i in order)})",
            f"{a}.flatten()",
            f"np.flip({a}, {self.axis(shape)})",
            f"np.broadcast_to({a}, {(self.random.choice(LENGTHS), *shape)})",
        )
        return self.random.choice(formulas)

    def indexing(self, a: str, shape: Shape) -> str:
        count = self.random.choice(LENGTHS[:-2])  # index arrays must have one length
        parts = [self.index(n, count) for n in shape[: self.random.randint(1, len(shape))]]
        if self.chance(0.15):
            parts.insert(self.random.randint(0, len(parts)), "None")
        elif self.chance(0.15):
            parts = ["...", self.index(shape[-1], count)]
        return f"{a}[{', '.join(parts)}]"

    def index(self, n: int, count: int) -> str:
        kind = self.random.choice(("slice", "array", "integer", "slice", "all")) if n else "all"
        if kind == "array":
            return str(self.numbers.integers(-n, n, count).tolist())
        if kind == "integer":
            return str(self.random.randint(-n, n - 1))
        if kind == "all":
            return ":"
        step = self.random.choice((1, -1, 2, -2, 3))
        low, high = self.random.randint(0, n // 2), self.random.randint(-(n // 2) - 1, -1)
        start, stop = (str(end) * self.chance(0.5) for end in (low, high)[:: 1 if step > 0 else -1])
        return f"{start}:{stop}" + f":{step}" * (step != 1)

    def product(self, a: str, shape: Shape) -> str:
        def fits(other: Shape, axis: int, length: int) -> bool:
            return len(other) in (1, 2) and other[axis] == length

        free = () if self.chance(0.2) else (self.random.choice(LENGTHS),)
        batch = shape[:-2] if free and self.chance(0.5) else ()
        if self.chance(0.3):
            rows = shape[-2:][0]
            return f"{self.partner(lambda other: fits(other, -1, rows), (*batch, *free, rows))} @ {a}"
        if self.chance(0.3):
            return f"{a} @ {self.partner(lambda other: fits(other, -1, shape[-1]), (*free, shape[-1]))}.T"
        return f"{a} @ {self.partner(lambda other: fits(other, 0, shape[-1]), (*batch, shape[-1], *free))}"

    def mapped(self, a: str, shape: Shape) -> str:
        axis, row = self.axis(shape), f"row{len(self.known)}"
        self.known[row] = self.known[a].sum(axis)  # only its shape matters
        formula = self.formula(row)
        del self.known[row]
        return f"tg.vmap(lambda {row}: {formula}, {axis}, {self.random.choice((0, -1))})({a})"

    def scanned(self, a: str, shape: Shape) -> str:
        if not shape[0]:
            return self.unary(a, shape)
        each, h, row = shape[1:], f"h{len(self.known)}", f"row{len(self.known)}"
        first, mixed = self.partner(lambda other: other == each, each), h
        if each and self.chance(0.5):
            square = (each[-1], each[-1])
            mixed = f"({h} @ {self.partner(lambda other: other == square, square)} / {1 + each[-1]})"
        self.known[h], self.known[row] = self.known[first], self.known[a][0]
        carry = f"np.sin({self.random.choice(BINARY).format(*self.random.sample((mixed, row), 2))}) / 2"
        y = self.formula(self.random.choice((h, row))) if self.chance(0.7) else None
        del self.known[h], self.known[row]
        options = ", reverse=True" * self.chance(0.3)
        return f"tg.scan(lambda {h}, {row}: ({carry}, {y}), {first}, {a}{options})[{int(bool(y))}]"

    def recomputed(self, a: str, shape: Shape) -> str:
        return f"tg.recompute(lambda {a}: {self.formula(a)})({a})"

    def joining(self, a: str, shape: Shape) -> str:
        axis = self.axis(shape)
        if self.chance(0.35):
            return f"np.stack([{a}, {self.partner(lambda other: other == shape, shape)}], {axis})"

        def fits(other: Shape) -> bool:
            alike = (m == n for i, (m, n) in enumerate(zip(shape, other)) if i != axis % len(shape))
            return len(other) == len(shape) and all(alike)

        longer = list(shape)
        longer[axis] = self.random.choice(LENGTHS)
        b = self.partner(fits, tuple(longer))
        return f"np.concatenate([{', '.join([a, b, a][: self.random.randint(2, 3)])}], {axis})"
