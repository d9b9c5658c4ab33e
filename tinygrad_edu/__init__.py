"""An autograd engine that you can read in one sitting, that shows its work and trains small networks fast."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .engine import Op, Value, as_value, concatenate, no_grad, seed, solve_triangular, stack, where
from .engine.numpy_api import pytorch_spellings

if TYPE_CHECKING:
    from . import datasets, distributions, metrics, nn, optim, random, testing, viz
    from . import estimators as estimators
    from .checkpoints import load, load_metadata, save
    from .compiler.jit import jit
    from .diagnosis import detect_anomaly, diagnose
    from .engine.transforms import (
        elementwise_grad,
        grad,
        hessian,
        jacobian,
        jvp,
        recompute,
        scan,
        value_and_grad,
        vjp,
        vmap,
    )
    from .training import History, fit, predict
    from .viz import backward_steps, draw, explain

__version__ = "0.2.0"
__all__ = [
    "History", "Op", "Value", "backward_steps", "concatenate", "datasets", "detect_anomaly", "diagnose",
    "distributions", "draw", "elementwise_grad", "explain", "fit", "grad", "hessian", "jacobian", "jit",
    "jvp", "load", "load_metadata", "metrics", "nn", "no_grad", "optim", "predict", "random", "recompute",
    "save", "scan", "seed", "solve_triangular", "stack", "testing", "value_and_grad", "viz", "vjp", "vmap",
    "where",
]  # fmt: skip

# Everything above the engine is imported on first use, which keeps `import tinygrad_edu` quick.
_HOMES = {
    "checkpoints": ("load", "load_metadata", "save"),
    "compiler": ("jit",),
    "diagnosis": ("detect_anomaly", "diagnose"),
    "engine.transforms": (
        "elementwise_grad",
        "grad",
        "hessian",
        "jacobian",
        "jvp",
        "recompute",
        "scan",
        "value_and_grad",
        "vjp",
        "vmap",
    ),
    "training": ("History", "fit", "predict"),
    "viz": ("backward_steps", "draw", "explain"),
}

# Names in `torch` that mean the same here.
_ALIASES = {name: pytorch_spellings.as_function(name, as_value) for name in pytorch_spellings.FUNCTIONS}
_ALIASES |= pytorch_spellings.NAMES | {"cat": concatenate, "manual_seed": seed}

# What people look for here out of habit, and where it is.
_ADVICE = {
    "tensor Tensor from_numpy as_tensor": "Use tg.Value(data). For inputs, add requires_grad=False.",
    "zeros ones full empty arange linspace eye": "Make the array with NumPy: tg.Value(np.{name}(...)).",
    "rand randn": "Use tg.random.uniform or normal; for a parameter, tg.Value(np.random.{name}(...)).",
    "rand_like randn_like": "Use tg.random.uniform or normal, with size=v.shape.",
    "draw_dot": "Use tg.draw(value).",
    "Module Linear Sequential MLP": "Use tg.nn.{name}.",
    "SGD Adam": "Use tg.optim.{name}.",
    "gradcheck check_gradients check_backward": "Use tg.testing.{name}.",
}


def __getattr__(name: str) -> Any:
    if name in _ALIASES:
        return _ALIASES[name]
    if name not in __all__ and name != "estimators":  # it needs scikit-learn, which `import *` must not
        advice = [text.format(name=name) for names, text in _ADVICE.items() if name in names.split()]
        raise AttributeError(". ".join([f"module {__name__!r} has no attribute {name!r}", *advice]))
    home = next((home for home, names in _HOMES.items() if name in names), None)
    globals()[name] = (
        getattr(import_module(f".{home}", __name__), name) if home else import_module(f".{name}", __name__)
    )
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "estimators"]
