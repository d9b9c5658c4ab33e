"""Optimizers and learning-rate schedules, with PyTorch's arguments and arithmetic."""

from ..engine.clipping import clip_grad_norm_
from . import schedules as lr_scheduler  # the name under which PyTorch keeps them
from .lbfgs import LBFGS
from .optimizer import Optimizer
from .schedules import CosineAnnealingLR, LambdaLR, ReduceLROnPlateau, Scheduler, StepLR
from .update_rules import SGD, Adadelta, Adagrad, Adam, AdamW, RMSprop

__all__ = [
    "LBFGS", "SGD", "Adadelta", "Adagrad", "Adam", "AdamW", "CosineAnnealingLR", "LambdaLR", "Optimizer",
    "RMSprop", "ReduceLROnPlateau", "Scheduler", "StepLR", "clip_grad_norm_", "lr_scheduler",
]  # fmt: skip
