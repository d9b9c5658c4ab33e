"""The built-in functions by which code asks about an object, in versions that see through a stand-in.

While a module's code is watched, these are put among its globals, where they hide the built-in ones.
To any other object, and in any other thread, they give just the built-in answer.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .stand_in import StandIn


class _Thread(threading.local):
    watcher: Any = None  # not found among the listeners, since `vmap` puts those aside


_thread = _Thread()


def _real(x: Any) -> Any:
    return x.buffer if type(x) is StandIn else x


def _tell(x: Any, name: Any) -> None:
    if _thread.watcher and isinstance(name, str):
        _thread.watcher.asked(x, name)


def _isinstance(x: Any, kind: Any, /) -> bool:
    return isinstance(_real(x), kind)


def _hasattr(x: Any, name: str, /) -> bool:
    _tell(_real(x), name)
    return hasattr(_real(x), name)


def _getattr(x: Any, name: str, /, *default: Any) -> Any:
    if type(x) is StandIn and not hasattr(x.buffer, name):
        x = x.buffer
    _tell(x, name)
    return getattr(x, name, *default)


def _print(*things: Any, **options: Any) -> None:
    """A call that is run more than once still prints once."""
    if not _thread.watcher or _thread.watcher.printing():
        print(*things, **options)


@contextmanager
def hiding(watcher: Any) -> Iterator[Callable[[dict[str, Any], str], None]]:
    """Gives `hide(globals, name)`, which lasts for the `with` block. Meanwhile they report to `watcher`."""
    hidden, outer, _thread.watcher = [], _thread.watcher, watcher

    def hide(namespace: dict[str, Any], name: str) -> None:
        if name not in namespace:
            namespace[name] = TRUTHFUL[name]
            hidden.append((namespace, name))

    try:
        yield hide
    finally:
        _thread.watcher = outer
        for namespace, name in hidden:
            if namespace.get(name) is TRUTHFUL[name]:
                del namespace[name]


TRUTHFUL = {"print": _print, "isinstance": _isinstance, "hasattr": _hasattr, "getattr": _getattr}
