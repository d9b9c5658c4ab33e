"""PyTorch's spellings. Those that mean the same here are aliases, and the others say what to write.

Where the two libraries disagree, a call in PyTorch's spelling is an error that shows both readings,
unless its arguments settle it.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache, wraps
from itertools import accumulate
from types import SimpleNamespace
from typing import Any, NoReturn, TypeVar, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..core import Array

Function = TypeVar("Function", bound=Callable[..., Any])

KEYWORDS = {"dim": "axis", "keepdim": "keepdims", "correction": "ddof", "unbiased": "ddof"}

# Methods of a tensor, each with the line that it stands for.
METHODS: dict[str, Any] = {
    "view": lambda x, *shape: x.reshape(_lengths(shape)),
    "view_as": lambda x, other: x.reshape(other.shape),
    "unsqueeze": lambda x, dim: np.expand_dims(x, dim),
    "flatten": lambda x, start_dim=0, end_dim=-1, *, order="C": _flatten(x, start_dim, end_dim, order),
    "permute": lambda x, *dims: np.transpose(x, _lengths(dims)),
    "t": lambda x: x.transpose((1, 0)) if x.ndim > 1 else x,
    "expand": lambda x, *shape: np.broadcast_to(x, _filled_in(_lengths(shape), x.shape)),
    "expand_as": lambda x, other: np.broadcast_to(x, other.shape),
    "repeat": lambda x, *args, **kw: np.tile(x, args) if _tiles(x, args) else np.repeat(x, *args, **kw),
    "split": lambda x, split_size, dim=0: tuple(np.split(x, _cuts(split_size, x.shape[dim]), dim)),
    "chunk": lambda x, chunks, dim=0: x.split(chunks and math.ceil(x.shape[dim] / chunks), dim),
    "unbind": lambda x, dim=0: tuple(np.moveaxis(x, dim, 0)),
    "gather": lambda x, dim, index: _gather(x, normalize_axis_index(dim, x.ndim), index),
    "masked_fill": lambda x, mask, value: cast(Array, np.where(mask, value, x)).type_as(x),
    "tril": lambda x, diagonal=0: np.tril(x, diagonal),
    "triu": lambda x, diagonal=0: np.triu(x, diagonal),
    "clamp": lambda x, min=None, max=None: x.clip(min, max),
    "amax": lambda x, dim=None, keepdim=False: x.max(dim, keepdims=keepdim),
    "amin": lambda x, dim=None, keepdim=False: x.min(dim, keepdims=keepdim),
    "square": lambda x: x**2,
    "pow": lambda x, exponent: x**exponent,
    "eq": lambda x, other: x == other,
    **dict.fromkeys(("matmul", "mm", "bmm"), lambda x, other: x @ other),
    "numel": lambda x: math.prod(x.shape),
    "dim": lambda x: x.ndim,
    "clone": lambda x: x.copy(),
    "float": lambda x: x.astype(np.float32, copy=False),
    "double": lambda x: x.astype(np.float64, copy=False),
    "long": lambda x: x.astype(np.int64, copy=False),
    "bool": lambda x: x.astype(np.bool_, copy=False),
    "type": lambda x, dtype: x.astype(dtype, copy=False),
    "type_as": lambda x, other: x.astype(other.dtype, copy=False),
    "to": lambda x, *to, **named: x.astype(dtype_among(*to, **named) or x.dtype, copy=False),
    "requires_grad_": lambda x, requires_grad=True: _switched(x, requires_grad),
    "retain_grad": lambda x: None,  # every node keeps its gradient
    **dict.fromkeys(("contiguous", "cpu"), lambda x: x),
    "device": "cpu",
}

# Functions of `torch` that are also methods: `tg.relu(x)` is `x.relu()`.
FUNCTIONS = """
    abs all amax amin any argmax argmin bmm chunk clamp cos cumsum eq exp flatten gather log log_softmax
    logsumexp matmul max mean min mm permute pow prod relu reshape sigmoid sin softmax split sqrt square
    squeeze std sum tanh tril triu unbind unsqueeze var
""".split()  # noqa: SIM905

# Other names in `torch`.
NAMES: dict[str, Any] = {
    **dict.fromkeys(("float", "float32"), np.float32),
    **dict.fromkeys(("double", "float64"), np.float64),
    **dict.fromkeys(("long", "int64"), np.int64),
    **{name: getattr(np, name) for name in ("einsum", "maximum", "minimum", "zeros_like", "ones_like")},
    "transpose": lambda x, dim0, dim1: np.swapaxes(x, dim0, dim1),
    "device": lambda name: dtype_among(device=name) or "cpu",
    "cuda": SimpleNamespace(is_available=lambda: False),
}

ADVICE = {
    "cuda": "Everything runs on the CPU, so leave the call out.",
    "new_zeros": "Use np.zeros(shape, v.dtype).",
    "norm": "Use np.linalg.norm(v, ord, axis).",
    **dict.fromkeys(("sort", "topk"), "Use np.sort(v, axis) and v.argsort(axis), which count upwards."),
    **dict.fromkeys(
        ("add_", "sub_", "mul_", "div_", "zero_", "fill_", "copy_", "clamp_", "masked_fill_"),
        "A Value is not changed in place. Make a new one, or set the .data of a parameter.",
    ),
    "zero_grad": "Set v.grad = 0, or call zero_grad() on the model or the optimizer.",
    "_backward": "To go node by node, loop over tg.backward_steps(loss). For a new op, use tg.Op.",
    "grad_fn": "Use .op and .inputs, or tg.draw(v).",
}

_SPREAD = (
    "PyTorch divides by n − 1, and NumPy by n. For PyTorch's, add correction=1. For NumPy's, add "
    "correction=0, or write v.{0}(axis=...)."
)
_EXTREME = (
    "along an axis, PyTorch gives (values, indices), and NumPy the values alone. For the values, write "
    "v.{0}(axis=...) or v.a{0}(dim=...). For the indices, write v.arg{0}(dim=...)."
)
TWO_READINGS = {"var": _SPREAD, "std": _SPREAD, "max": _EXTREME, "min": _EXTREME}


def with_pytorch_keywords(function: Function) -> Function:
    """`function`, which now takes `dim=` for `axis=`, and the other `KEYWORDS`."""
    name = function.__name__

    @wraps(function)
    def translated(*args: Any, **options: Any) -> Any:
        if options and not KEYWORDS.keys().isdisjoint(options):
            given, options = options, {KEYWORDS.get(key, key): x for key, x in options.items()}
            if len(options) < len(given):
                raise TypeError(f"{name}() got one argument under two names, among {list(given)}.")
            if name in TWO_READINGS and "ddof" not in options:
                raise TypeError(f"This {name}() has two readings: {TWO_READINGS[name].format(name)}")
        return function(*args, **options)

    return cast(Function, translated)


def as_function(name: str, as_value: Callable[[Any], Array]) -> Callable[..., Any]:
    """One of the `FUNCTIONS`. Only PyTorch spells it so, and a keyword of PyTorch's tells the method that."""

    def function(input: Any, *args: Any, **options: Any) -> Any:
        if name in ("var", "std") or (name in TWO_READINGS and args):
            options.setdefault("keepdim", False)
        return getattr(as_value(input), name)(*args, **options)

    function.__name__ = function.__qualname__ = name
    return function


class Size(int):
    """The number of elements, as in NumPy. Called, it is the shape or one axis's length, as in PyTorch."""

    shape_: tuple[int, ...]

    def __call__(self, dim: int | None = None) -> Any:
        return self.shape_ if dim is None else self.shape_[dim]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """Only a plain int leaves float32 as it is: NumPy would take this for an int64."""
        return getattr(ufunc, method)(*(int(x) if type(x) is Size else x for x in inputs), **options)

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


@lru_cache(maxsize=1024)
def size_of(shape: tuple[int, ...]) -> Size:
    size = Size(math.prod(shape))
    size.shape_ = shape
    return size


def dtype_among(device: Any = None, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The dtype that `.to(...)` asks for, if any. The only device is "cpu"."""
    if device is not None and not isinstance(device, str | int):
        return device if isinstance(device, type | np.dtype) else device.dtype
    if device not in (None, "cpu"):
        raise ValueError(f"There is no device {device!r}: everything runs on the 'cpu'.")
    return dtype


def _switched(x: Array, requires_grad: bool) -> Array:
    x.requires_grad = requires_grad
    return x


def _lengths(given: tuple[Any, ...]) -> tuple[int, ...]:
    """`f(2, 3)` and `f((2, 3))` alike."""
    if len(given) == 1 and isinstance(given[0], type | np.dtype | str):
        raise TypeError(f"Expected whole numbers, not {given[0]!r}. For another dtype, use .astype(...).")
    return tuple(map(operator.index, given[0] if len(given) == 1 and np.iterable(given[0]) else given))


def _filled_in(shape: tuple[int, ...], old: tuple[int, ...]) -> tuple[int, ...]:
    """`shape`, where -1 keeps the old length. Axes are counted from the end."""
    return tuple(old[i] if n == -1 and -i <= len(old) else n for i, n in enumerate(shape, -len(shape)))


def _flatten(x: Array, start: Any, end: int, order: str) -> Array:
    if isinstance(start, str) or (start, end) == (0, -1):  # NumPy's, whose one argument is the order
        return x.ravel(start or order)
    first, last = normalize_axis_index(start, x.ndim), normalize_axis_index(end, x.ndim)
    if first > last:
        raise ValueError(f"For shape {x.shape}, start_dim={start} comes after end_dim={end}.")
    return x.reshape((*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :]))


def _tiles(x: Array, given: tuple[Any, ...]) -> bool:
    """Whether these arguments of `repeat` cannot be NumPy's (repeats, axis)."""
    return len(given) > 2 or (len(given) == 2 and given[1] is not None and given[1] >= max(x.ndim, 1))


def _cuts(sizes: Any, length: int) -> list[int]:
    """Where to cut an axis into pieces of one length, or of these lengths."""
    if not np.iterable(sizes):
        if sizes < 1:
            raise ValueError("split and chunk need a number of at least 1.")
        return list(range(sizes, length, sizes))
    if sum(sizes) != length:
        raise ValueError(f"The lengths {sizes} must add up to {length}. To cut at positions, use np.split.")
    return list(accumulate(sizes))[:-1]


def _gather(x: Array, axis: int, index: Array) -> Array:
    """Unlike `np.take_along_axis`, it never broadcasts: the result has the shape of `index`."""
    corner = tuple(slice(None if i == axis else n) for i, n in enumerate(index.shape))
    return np.take_along_axis(x[corner], index, axis)


class _Missing:
    """An attribute that is not there. A `__getattr__` would slow down every attribute that is."""

    def __init__(self, name: str, advice: str) -> None:
        self.name, self.advice = name, advice

    def __get__(self, instance: Any, owner: type) -> NoReturn:
        raise AttributeError(f"{owner.__name__} has no attribute {self.name!r}. {self.advice}")


def advise(cls: type, advice: Mapping[str, str]) -> None:
    """Make looking for each of these attributes of `cls` fail with its advice."""
    alias(cls, {name: _Missing(name, text) for name, text in advice.items()})


def alias(cls: type, aliases: Mapping[str, Any]) -> None:
    """Give `cls` each of these attributes."""
    for name, x in aliases.items():
        setattr(cls, name, x)
