"""What all kernels have in common."""

from __future__ import annotations

from typing import NamedTuple

from ..llvm.builder import Function, Int
from ..memory import View


class Kernel:
    """A function of some addresses and a part number. It knows shapes and strides but no buffer, so equal
    kernels are compiled once.

    Its `parts` write different elements, and so give the same result whichever threads run them.
    """

    parts: int
    is_tiny: bool  # so little work that it is written out in its caller, where values stay in registers
    can_fail = False

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        raise NotImplementedError


class Call(NamedTuple):
    kernel: Kernel
    views: tuple[View, ...]
