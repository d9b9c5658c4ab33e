"""What all kernels have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from ....engine import Op
from ..llvm.builder import Function, Int
from ..memory import View

HANDOVER = 6000  # cycles to hand the parts of a kernel to other threads, and to hear that they are done


class Kernel:
    """A function of some addresses and a part number. It knows shapes and strides but no buffer, so equal
    kernels are compiled once.

    Its `parts` write different elements, and so give the same result whichever threads run them.
    """

    parts: int
    is_tiny: bool  # so little work that it is written out in its caller, where values stay in registers
    can_fail = False

    @property
    def written(self) -> Sequence[int]:
        """The positions of the operands that it writes."""
        return (-1,)

    def emit(self, f: Function, addresses: list[str], part: Int) -> None:
        raise NotImplementedError


K = TypeVar("K", bound=Kernel, covariant=True)


class Way(NamedTuple, Generic[K]):
    """One way to run a kernel: whole, or cut into parts along one of its axes.

    An operand's *period* is the number of elements that the cut axis spans in it. The first thread touches
    the start of every period, and the last one its end. With a period of 0, each touches all of the operand.
    """

    kernel: K
    cycles: float  # of the busiest thread, if its data is at hand
    periods: tuple[int, ...] = ()
    # If the cut axis is reduced, each part leaves its own result, one after the other. This op combines them.
    combiner: Op | None = None


class Call(NamedTuple):
    kernel: Kernel
    views: tuple[View, ...]
    ways: tuple[Way[Kernel], ...] = ()  # to choose from, once all calls are known
