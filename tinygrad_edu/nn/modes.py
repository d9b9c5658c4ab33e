"""Switching a model between training and evaluation, and back to the mode that it came in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..engine import setting
from .module import Module


@contextmanager
def modes_kept(model: Any) -> Iterator[None]:
    """Afterwards, put every module of `model` back in the mode that it has now."""
    before = [(module, module.training) for module in model.modules()] if isinstance(model, Module) else []
    try:
        yield
    finally:
        for module, was_training in before:
            module.training = was_training


@contextmanager
def evaluating() -> Iterator[None]:
    """Eval mode and no graph, for every module that this thread calls in the `with` block.

    No module is changed: `Module.training` asks the thread. So it does not matter how a model is wrapped,
    or what other threads do with it. The thread keeps the modules that `train()` has switched back on.
    """
    with setting(evaluating=(), grad_enabled=False, updating=False):
        yield


def start_training(model: Any) -> None:
    """A model that is training already is left alone, so that a layer frozen with `eval()` stays frozen."""
    if isinstance(model, Module) and not model.training:
        model.train()
