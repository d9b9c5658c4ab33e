"""Options that PyTorch's layers have and ours lack. Each may be passed only as what is done here anyway."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

# name: (PyTorch's default, what to do in place of another setting)
_LACKING = {
    "padding_mode": ("zeros", "Pad the input with np.pad, and leave padding=0."),
    "output_size": (None, "Choose the size with output_padding."),
    "ceil_mode": (False, "Pad the input at its end with np.pad."),
    "return_indices": (False, "To enlarge an image again, use Upsample or ConvTranspose2d."),
    "count_include_pad": (True, "Divide by the same pooling of an image of ones."),
    "divisor_override": (None, "Multiply the result by a number."),
    "recompute_scale_factor": (None, "Pass the size itself."),
    "antialias": (False, "To shrink an image smoothly, use adaptive_avg_pool2d."),
    "proj_size": (0, "Loop over an LSTMCell and a Linear layer."),
    **dict.fromkeys(("add_bias_kv", "add_zero_attn"), (False, "Append a row to the keys and the values.")),
}


def lacks(*names: str) -> Callable[[Function], Function]:
    """Make a function refuse these options by name, unless they are given their default."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def checked(*args: Any, **options: Any) -> Any:
            for name in options.keys() & names:
                (default, advice), given = _LACKING[name], options.pop(name)
                if given != default:
                    raise TypeError(f"PyTorch's option {name}={given!r} is not supported here. {advice}")
            return function(*args, **options)

        return cast(Function, checked)

    return decorate
