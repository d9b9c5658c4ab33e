"""Finding what a model holds, by walking its attributes, lists, tuples and dicts."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..engine import Value
from ..engine.promises.dtypes import CONSTANT

Named = tuple[str, Any]
Wanted = Callable[[Any], bool]


def is_model(x: Any) -> bool:
    """A Module, or an object of a plain class that has `parameters()`, as in micrograd's lecture."""
    return hasattr(type(x), "parameters") and hasattr(x, "__dict__")


def is_state(x: Any) -> bool:
    """A parameter or a constant, as opposed to a result that `forward` left behind in an attribute."""
    return isinstance(x, Value) and (x.op is None if x.requires_grad else x.dtype_rank == CONSTANT)


def _contents(x: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(x, dict):
        return x.items()
    if isinstance(x, list | tuple):
        return enumerate(x)
    return x._attributes() if hasattr(type(x), "_attributes") else vars(x).items()  # type: ignore[no-any-return]


def members(
    model: Any, *, deep: bool = True, repeats: bool = False, wanted: Wanted = is_state
) -> Iterator[Named]:
    """The `wanted` Values and the models inside `model`, with dotted names, in order of assignment.

    Without `deep`, inner models are not entered. With `repeats`, what is shared comes under every name.
    """
    return _members(model, "", {id(model)}, deep, repeats, wanted)


def _members(
    holder: Any, prefix: str, seen: set[int], deep: bool, repeats: bool, wanted: Wanted
) -> Iterator[Named]:
    for key, x in _contents(holder):
        container = isinstance(x, list | tuple | dict)
        if id(x) in seen or not (container or wanted(x) or is_model(x)):
            continue
        seen.add(id(x))
        if not container:
            yield f"{prefix}{key}", x
        if container or (deep and is_model(x)):
            yield from _members(x, f"{prefix}{key}.", seen, deep, repeats, wanted)
        if repeats:
            seen.remove(id(x))  # only the way down stays in `seen`, which is enough to stop at a cycle
