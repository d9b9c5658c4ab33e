"""Nested lists, tuples and dicts, and for those who ask, records such as dataclasses."""

import dataclasses
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

Test = Callable[[Any], bool]


def is_container(x: Any) -> bool:
    """Whether `x` is a list, a tuple or a dict."""
    return isinstance(x, (list, tuple, dict))


def branches(tree: Any) -> dict[Any, Any]:
    """What a container or a record holds, by key, position or attribute name."""
    if is_container(tree):
        return dict(tree if isinstance(tree, dict) else enumerate(tree))
    if hasattr(tree, "__dict__"):
        return dict(vars(tree))
    return {field.name: getattr(tree, field.name, None) for field in dataclasses.fields(tree)}


def builder(tree: Any) -> Callable[[list[Any]], Any]:
    """A function that makes the like of `tree` from a list of new branches."""
    kind = type(tree)
    if isinstance(tree, list | tuple):
        return getattr(kind, "_make", kind)
    keys, mapping = list(branches(tree)), OrderedDict if kind is OrderedDict else dict
    if isinstance(tree, dict):
        return lambda items: mapping(zip(keys, items))

    def record(items: list[Any]) -> Any:
        made = SimpleNamespace() if kind is SimpleNamespace else object.__new__(kind)
        for key, item in zip(keys, items):
            object.__setattr__(made, key, item)  # it may be frozen
        return made

    return record


def tree_map(function: Callable[[Any], Any], tree: Any, is_tree: Test = is_container) -> Any:
    """The same nesting, with `function` applied to each leaf."""
    if not is_tree(tree):
        return function(tree)
    return builder(tree)([tree_map(function, branch, is_tree) for branch in branches(tree).values()])


def leaves(tree: Any, is_tree: Test = is_container) -> list[Any]:
    """The leaves, in order."""
    found: list[Any] = []
    tree_map(found.append, tree, is_tree)
    return found


def with_leaves(tree: Any, new: Iterable[Any]) -> Any:
    """The nesting of `tree`, holding the leaves `new`."""
    remaining = iter(new)
    return tree_map(lambda _: next(remaining), tree)


def parted(vector: Any, like: Sequence[Any]) -> list[Any]:
    """Arrays that were laid end to end in `vector`, cut apart again into the shapes of `like`."""
    ends = accumulate(x.size for x in like)
    return [vector[end - x.size : end].reshape(x.shape) for x, end in zip(like, ends)]
