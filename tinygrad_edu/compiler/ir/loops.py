"""A loop as one node, whose body is a graph of its own.

A node has one result and a loop has several, so the loop's is a block of bytes, and `unpack` picks from it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...engine import Array, Options
from .graph import Dataflow


@dataclass(frozen=True, eq=False, repr=False)
class Turns:
    """What a loop does. Port i of the body is the loop's argument i, and further ports are written.

    The first `carried` ports are read and written, so that each turn hands them on to the next. Each of the
    next `sliced` holds one row of its argument. The other arguments are the same in every turn.
    The results are the last carries, then for each further port all that was written to it, stacked.
    """

    body: Dataflow
    length: int
    reverse: bool
    carried: int
    sliced: int
    run: Callable[..., Array]  # (turns, *arrays): the back end, for whoever wants the numbers at once

    def layout(self) -> tuple[dict[int, Options], int]:
        """For each written port the options with which `unpack` finds its result; and the block's size."""
        places, end = {}, 0
        for port, x in sorted(self.body.writes.items()):
            shape = x.shape if port < self.carried else (self.length, *x.shape)
            places[port] = {"start": end, "shape": shape, "dtype": x.dtype}
            end += math.prod(shape) * x.dtype.itemsize
            end += -end % 64  # each result starts a cache line
        return places, end

    def __str__(self) -> str:
        heading = f"{self.length} turns{', last first' * self.reverse}, carrying {self.carried} ports:"
        return "\n    ".join([heading, *str(self.body).splitlines()]) + "\n"
