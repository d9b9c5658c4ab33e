"""Checking gradients by finite differences: at one point, as a property over many, or for a whole class."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import strategies
    from .checks import gradcheck
    from .errors import GradientError
    from .grading.exercise import Exercise
    from .grading.report import Report, grade
    from .properties import check_backward, check_gradients

__all__ = [
    "Exercise",
    "GradientError",
    "Report",
    "check_backward",
    "check_gradients",
    "gradcheck",
    "grade",
    "strategies",
]  # fmt: skip

# Imported on first use: each submission's process passes through here, and has no need of Hypothesis.
_HOMES = {
    "Exercise": "grading.exercise",
    "GradientError": "errors",
    "Report": "grading.report",
    "check_backward": "properties",
    "check_gradients": "properties",
    "grade": "grading.report",
    "gradcheck": "checks",
    "strategies": "strategies",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    home = import_module(f".{_HOMES[name]}", __name__)
    return home if name == "strategies" else getattr(home, name)


def __dir__() -> list[str]:
    return __all__
