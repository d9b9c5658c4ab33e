"""Backpropagation, whole. This file needs only NumPy, and runs by itself:

    x = Value(3.0)
    y = x * x + x
    y.backward()
    x.grad  # 2x + 1 = 7
    x.data, x.grad = x.data - 0.1 * x.grad, None  # one step downhill, and ready for the next

An `Op` is a function with its derivatives. Calling one on `Value`s computes a new Value, whose `Node` says
how it was made. `backward` follows those nodes from the result to the leaves, by the chain rule.
Throughout, L is the number being differentiated, usually a loss, and the *gradient* of v is ∂L/∂v.

The only ops here are + and *. `tg.Value` is a subclass of the Value here: it adds the other ops, and checks
what goes in and out.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import count
from typing import Any, Generic, NamedTuple, Self, TypeVar

import numpy as np

NDArray = np.ndarray[Any, Any]  # or a NumPy scalar, which behaves as one
Array = Any  # that, or anything else that computes like it: a derivative may be handed Values
Options = dict[str, Any]  # an op's settings, such as `axis`
Rule = Callable[..., Array]
V = TypeVar("V", bound="Value")


class Op:
    """One differentiable operation: a forward function, and a derivative for each input.

        tanh = Op("tanh", np.tanh, lambda grad, out, x: grad * (1 - out * out))

    `forward(*inputs, **options)` works on arrays. A derivative `(grad, out, *inputs, **options)` turns the
    output's gradient, `grad`, into its input's. Give `None` for an input to which no gradient flows.
    A `variadic` op takes any number of inputs, and its one derivative returns a list, one entry for each.

    Backpropagation needs none of the other keywords, so skip them for now. They are for other tools:

    Args:
        kind: "elementwise"; "moves" if elements are only rearranged; "selects" if some are also discarded.
        composite: `forward` is written in operators and NumPy functions, so `jit` can look inside.
        invertible: the output remembers its input even under `no_grad`, as a sigmoid's does for the log loss.
        symbol: a short name for drawings.
    """

    def __init__(
        self,
        name: str,
        forward: Rule,
        *derivatives: Rule | None,
        variadic: bool = False,
        kind: str | None = None,
        composite: bool = False,
        invertible: bool = False,
        symbol: str | None = None,
    ) -> None:
        self.name, self.forward, self.derivatives, self.variadic = name, forward, derivatives, variadic
        self.kind, self.composite, self.invertible, self.symbol = kind, composite, invertible, symbol or name

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Values in, a Value out. Arrays in, an array out."""
        for x in inputs:
            if isinstance(x, Operand):
                return x.apply(self, inputs, options)
        return self.forward(*inputs, **options)

    def derivative(self, index: int) -> Rule | None:
        """The derivative for input number `index`. A last `None` stands for all further inputs too."""
        if index < len(self.derivatives):
            return self.derivatives[index]
        if self.variadic or self.derivatives[-1] is None:
            return self.derivatives[-1]
        raise TypeError(
            f"The op {self.name!r} has no derivative for input {index}. Give Op(...) one derivative "
            "per input (None where no gradient flows), and pass settings by keyword."
        )

    def __repr__(self) -> str:
        return f"Op({self.name!r})"


# ∂(a + b)/∂a = 1, so `grad` passes through. ∂(a · b)/∂a = b, so `grad` is multiplied by b.
add = Op("add", operator.add, lambda grad, out, a, b: grad, lambda grad, out, a, b: grad,
         kind="elementwise", symbol="+")  # fmt: skip
multiply = Op("multiply", operator.mul, lambda grad, out, a, b: grad * b, lambda grad, out, a, b: grad * a,
              kind="elementwise", symbol="*")  # fmt: skip


class Operand:
    """Something that takes charge when an op is called on it: a Value, or elsewhere a symbol in a formula."""

    __slots__ = ()
    __array_priority__ = 1  # so that NumPy leaves `array * value` to `__rmul__`

    def apply(self, op: Op, operands: tuple[Any, ...], options: Options) -> Any:
        raise NotImplementedError

    def __add__(self, other: Any) -> Any:
        return self.apply(add, (self, other), {})

    def __radd__(self, other: Any) -> Any:
        return self.apply(add, (other, self), {})

    def __mul__(self, other: Any) -> Any:
        return self.apply(multiply, (self, other), {})

    def __rmul__(self, other: Any) -> Any:
        return self.apply(multiply, (other, self), {})


class Node(NamedTuple, Generic[V]):
    """How a Value was made."""

    op: Op
    inputs: tuple[V, ...]
    saved: tuple[NDArray, ...]  # the output's and the inputs' numbers, which the derivatives will need
    options: Options
    scope: Any  # for drawings: the layer that called the op


births = count()


class Value(Operand):
    """Numbers, their gradient, and the node that made them. A *leaf*, such as a weight, has no node."""

    __slots__ = ("_data", "_grad", "birth", "label", "node", "requires_grad")

    def __init__(self, data: Any, label: str | None = None, requires_grad: bool = True, dtype: Any = float):
        self._hold(np.array(data, dtype)[()])  # `[()]` makes a scalar of an array with no axes
        self.label, self.requires_grad = label, requires_grad

    def _hold(self, data: Array) -> None:
        """Start as a constant: a Value that wants no gradient."""
        self._data, self.requires_grad, self.label = data, False, None
        self._grad: Array | None = None
        self.node: Node[Self] | None = None
        self.birth = next(births)  # every Value is born after its inputs

    @property
    def data(self) -> Array:
        """The numbers."""
        return self._data

    @data.setter
    def data(self, new: Array) -> None:
        self._data = new

    @property
    def grad(self) -> Array:
        """∂L/∂self, in the shape of the numbers. It reads as zero until a gradient arrives."""
        return np.zeros_like(self._data)[()] if self._grad is None else self._grad

    @grad.setter
    def grad(self, new: Array | None) -> None:
        self._grad = new

    def frozen(self) -> Array:
        """The numbers for a node to save. Here you must not write into them; `tg.Value` makes that safe."""
        return self._data

    # The forward pass

    def apply(self, op: Op, operands: tuple[Any, ...], options: Options) -> Any:
        """`op(*operands)`, where plain numbers and arrays count as constants."""
        inputs = [x if isinstance(x, Value) else Value(x, requires_grad=False) for x in operands]
        return Value.result_of(op, tuple(inputs), options)

    @classmethod
    def result_of(cls, op: Op, inputs: tuple[Self, ...], options: Options, scope: Any = None) -> Self:
        """Run `op` forward, and link the result to its inputs if a gradient can flow to one of them."""
        arrays = [x.frozen() for x in inputs]
        result = cls.__new__(cls)  # not through `__init__`, which would copy the numbers
        result._hold(op.forward(*arrays, **options))
        for index, x in enumerate(inputs):
            if x.requires_grad and op.derivative(index):
                result.requires_grad = True
                result.node = Node(op, inputs, (result._data, *arrays), options, scope)
                break
        return result

    # The backward pass

    def backward(self, gradient: Any = None) -> None:
        """Give every Value behind this one its `.grad`. This Value is L, unless an array gives ∂L/∂self."""
        seed = np.ones_like(self._data) if gradient is None else gradient  # ∂L/∂L = 1
        for value, grad in self._gradients(seed).items():
            value._receive(grad)

    def _gradients(self, seed: Array) -> dict[Self, Array]:
        return walk(ancestors(self), {self: seed})  # `tg.Value` passes a more careful step and sum

    def _receive(self, grad: Array) -> None:
        if self.node is None and self._grad is not None:
            grad = self._grad + grad  # a leaf adds up several passes, until its `.grad` is set to `None`
        self._grad = grad


def ancestors(*roots: V, since: int = -1) -> list[V]:
    """The roots, and the Values behind them that want a gradient. `since` leaves out those born earlier.

    They come youngest first, which puts each before its inputs: a topological order.
    """
    seen = set(roots)
    found = list(seen)
    for value in found:  # the list grows as it is read, so depth needs no recursion
        for x in value.node.inputs if value.node else ():
            if x.requires_grad and x not in seen and x.birth > since:
                seen.add(x)
                found.append(x)
    return sorted(found, key=operator.attrgetter("birth"), reverse=True)


Parts = list[Array | None]  # what each input of one node receives
Step = Callable[[Any, Array, set[Any]], Parts]  # `chain_rule`, or something wrapped round it


def chain_rule(value: V, grad: Array, wanted: set[V], saved: tuple[Array, ...] | None = None) -> Parts:
    """From the gradient of `value`, each wanted input's part: ∂L/∂value · ∂value/∂input.

    `tg.grad` passes Values as `saved`. The derivatives then build a graph too, for second derivatives.
    """
    assert value.node
    op, inputs, arrays, options, _ = value.node
    arguments = (grad, *(saved or arrays))
    if op.variadic:
        parts = op.derivatives[0](*arguments, **options)  # type: ignore[misc]
        return [part if x in wanted else None for x, part in zip(inputs, parts)]
    parts = []
    for index, x in enumerate(inputs):
        rule = op.derivative(index) if x in wanted else None
        parts.append(rule(*arguments, **options) if rule else None)
    return parts


def walk(
    values: list[V], gradients: dict[V, Array], step: Step = chain_rule, sum: Rule = np.sum
) -> dict[V, Array]:
    """Fill in `gradients`, which starts with the root's, for `values`, which come youngest first.

    A Value that is used several times receives a part from each use, and its gradient is their sum.
    All its users are younger than it, so the sum is complete when its own turn comes.
    """
    wanted = set(values)
    for value in values:
        if value.node and value in gradients:
            for x, part in zip(value.node.inputs, step(value, gradients[value], wanted)):
                if part is not None:
                    part = unbroadcast(part, x._data, sum)
                    gradients[x] = gradients[x] + part if x in gradients else part
    return gradients


def unbroadcast(part: Array, like: Array, sum: Rule = np.sum) -> Array:
    """`part` in the shape and dtype of `like`. To broadcast is to use several times, so the parts add up.

    A bias (3,) that was added to 5 rows gets a part (5, 3), which is summed over its first axis.
    """
    if part.shape != like.shape:
        padded = (1,) * (part.ndim - like.ndim) + like.shape  # (1, 3)
        axes = tuple(axis for axis, n in enumerate(part.shape) if n != padded[axis])
        part = sum(part, axis=axes, keepdims=True).reshape(like.shape)[()]
    return part if part.dtype == like.dtype else part.astype(like.dtype)
