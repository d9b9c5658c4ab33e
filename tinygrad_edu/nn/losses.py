"""Losses as modules, for code that writes `criterion = nn.MSELoss()`. Each takes its function's keywords."""

import inspect
from collections.abc import Callable
from typing import Any

from ..engine import Value
from . import functional as F
from .module import Module


class _Loss(Module):
    function: Callable[..., Value]

    def __init__(self, *mistaken: Any, **options: Any) -> None:
        if mistaken:
            name = type(self).__name__
            raise TypeError(
                f"{name} takes only keywords. Make it, then call it: {name}()(predictions, targets)."
            )
        inspect.signature(self.function).bind("input", "target", **options)  # a wrong keyword fails now
        self.options = options

    def forward(self, input: Any, target: Any) -> Value:
        return self.function(input, target, **self.options)


class MSELoss(_Loss):
    """`functional.mse_loss`."""

    function = staticmethod(F.mse_loss)


class L1Loss(_Loss):
    """`functional.l1_loss`."""

    function = staticmethod(F.l1_loss)


class HuberLoss(_Loss):
    """`functional.huber_loss`."""

    function = staticmethod(F.huber_loss)


class SmoothL1Loss(_Loss):
    """`functional.smooth_l1_loss`."""

    function = staticmethod(F.smooth_l1_loss)


class KLDivLoss(_Loss):
    """`functional.kl_div`."""

    function = staticmethod(F.kl_div)


class BCELoss(_Loss):
    """`functional.binary_cross_entropy`."""

    function = staticmethod(F.binary_cross_entropy)


class BCEWithLogitsLoss(_Loss):
    """`functional.binary_cross_entropy_with_logits`."""

    function = staticmethod(F.binary_cross_entropy_with_logits)


class CrossEntropyLoss(_Loss):
    """`functional.cross_entropy`."""

    function = staticmethod(F.cross_entropy)


class NLLLoss(_Loss):
    """`functional.nll_loss`."""

    function = staticmethod(F.nll_loss)
