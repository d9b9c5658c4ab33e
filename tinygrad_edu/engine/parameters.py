"""Reading what a user passes as parameters."""

from collections.abc import Iterable
from typing import Any

from .value import Value


def listed(params: Any) -> list[Any]:
    """What a user passed as parameters, as a list."""
    if isinstance(params, Value):
        return [params]
    if hasattr(params, "parameters") or callable(params):
        raise TypeError("Pass the model's parameters, as in SGD(model.parameters(), lr=0.1).")
    if isinstance(params, set | frozenset):
        raise TypeError("Pass the parameters as a list: a set's order changes from run to run.")
    if isinstance(params, dict):
        return [params] if "params" in params else list(params.values())
    return list(params)


def distinct_leaves(params: Iterable[Any]) -> list[Value]:
    """Each parameter once, so that one listed twice is not stepped twice. Names, if given, are dropped."""
    found = [p[1] if isinstance(p, tuple) and len(p) == 2 and isinstance(p[0], str) else p for p in params]
    for p in found:
        if not isinstance(p, Value):
            raise TypeError(f"A parameter must be a Value, not a {type(p).__name__}. Wrap it: Value(array).")
        if p.op is not None:
            raise ValueError(
                f"A parameter must be a leaf, but this one is the result of {p.op.name!r}, so updating it "
                "would train nothing. Do the arithmetic first: Value(array * 0.01), not Value(array) * 0.01."
            )
    return list(dict.fromkeys(found))
