"""What keeps a function from being compiled, and what to do about it."""

from typing import NamedTuple

Line = tuple[str, int]

# The first entry whose words occur in an obstacle's description gives its remedy.
_REMEDIES = {
    ("random", "Drawing from", "Generator", "RandomState"): "Draw with tg.random, or pass the numbers in.",
    ("forward of an op",): "Pass it to the op as an input, or work it out from the op's output.",
    ("Carrying",): "Store it with .detach().",
    ("pandas",): "Call .to_numpy() before the call.",
    ("bool()",): "Use tg.where.",
    ("with a mask",): "Use tg.where(mask, x, 0), which keeps the shape.",
    ("as an index",): (
        "For table[i], wrap the table once, outside: table = Value(table, requires_grad=False). "
        "Do anything else before the call."
    ),
    ("plain NumPy", "no rule", "no derivative", "array method", "array attribute"): (
        "Do that before the call, or wrap it in a tg.Op."
    ),
    ("held outside",): "Keep a copy instead, from .numpy() or .copy().",
    ("`ndarray`", "in place", "Assigning"): "Make a new one, as with tg.where, and return it.",
    ("Changing",): "Return what is to be kept, and store it outside.",
    ("Catching",): "Check before the call.",
    ("its type", "another path", "other results"): "Convert the argument before the call.",
    ("Returning",): "Use a tuple, a list or a dict.",
    ("on every call",): "Pad to a few shapes, and pass changing numbers as arrays.",
    ("more than",): "Keep data in arrays, and work on them whole.",
    (
        "print",
        "Print",
        ".item()",
        ".numpy()",
        ".tolist()",
        "float",
    ): "Return the Value, and look at it outside.",
    ("",): "Move it out of the function.",
}
_MOST_LISTED = 20


class JitError(RuntimeError):
    """`jit(strict=True)` met something that it cannot follow."""


class Obstacle(NamedTuple):
    what: str
    line: Line

    @property
    def remedy(self) -> str:
        return next(remedy for words, remedy in _REMEDIES.items() if any(x in self.what for x in words))

    def __str__(self) -> str:
        return f"{self.what} at {self.line[0]}:{self.line[1]} cannot be compiled. {self.remedy}"


def listed(obstacles: list[Obstacle]) -> str:
    """One line for each. Those that share a line of code and a remedy count as one."""
    distinct: dict[tuple[Line, str], Obstacle] = {}
    for obstacle in obstacles:
        distinct.setdefault((obstacle.line, obstacle.remedy), obstacle)
    first = list(distinct.values())[:_MOST_LISTED]
    return "\n".join(map(str, sorted(first, key=lambda obstacle: obstacle.line)))
