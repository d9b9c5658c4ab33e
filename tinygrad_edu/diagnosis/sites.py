"""The places in a model that `diagnose` reports on, and rolling up those that a loop passes many times."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from ..engine import Array, Value, chain_rule

FEWEST_TURNS = 3  # that make a loop
FLAT = 0.05  # a slope below this share of the activation's steepest is flat


@dataclass(eq=False)
class Site:
    """A layer's output, or an activation's. A layer of scalar neurons has one Value for each."""

    name: str
    values: list[Value]
    activation: str | None
    width: int | None = None  # how many neurons, where each may have been called once for each example
    place: Any = None  # the same for the sites that one line of code makes with the same weights
    distance: int = 0  # from the input, in ops such as h @ W
    turns: list[Site] = field(default_factory=list)  # in a loop, what it is rolled up from

    @property
    def is_recurrent(self) -> bool:
        """Whether each turn builds on the one before."""
        return bool(self.turns) and all(a.distance < b.distance for a, b in pairwise(self.turns))

    def by_unit(self, arrays: list[Array]) -> Array:
        """As `by_unit`, from one array for each of `values`."""
        if self.turns:
            rest = iter(arrays)
            return np.concatenate([turn.by_unit([next(rest) for _ in turn.values]) for turn in self.turns])
        if len(arrays) == 1:
            return by_unit(arrays[0])
        columns = np.stack([np.ravel(x) for x in arrays], axis=1).astype(float)
        return columns.reshape(-1, self.width or len(arrays))

    def outputs(self) -> Array:
        """What its units gave, one column each."""
        return self.by_unit([x.buffer for x in self.values])

    def dead_units(self) -> Array | None:
        """For a ReLU, which units gave 0 on every example."""
        return (self.outputs() == 0).all(axis=0) if self.activation == "relu" else None

    def flat_outputs(self) -> Array | None:
        """For a bounded activation, which outputs lie where it is flat. Its own rule gives the slopes."""
        if self.activation not in ("sigmoid", "tanh", "hardtanh"):
            return None
        slopes = [chain_rule(x, np.ones(x.shape), {x.inputs[0]})[0] for x in self.values]
        return self.by_unit(slopes) < FLAT * (0.25 if self.activation == "sigmoid" else 1)


def by_unit(array: Array) -> Array:
    """One column for each neuron, or each channel of an image, and one row for each time that it fired."""
    array = np.asarray(array, float)
    array = np.moveaxis(array, 1, -1) if array.ndim >= 4 else array
    return array.reshape(-1, array.shape[-1] if array.ndim > 1 else 1)


def rolled_up(sites: list[Site]) -> list[Site]:
    """With distinct names. In a recurrent model, all the turns at one place become one site."""
    places: dict[Any, list[Site]] = {}
    for site in sites:
        places.setdefault((site.place, site.name, site.values[0].shape, len(site.values)), []).append(site)
    loops = [
        Site(turns[0].name, [x for turn in turns for x in turn.values], turns[0].activation, turns=turns)
        for turns in places.values()
        if len(turns) >= FEWEST_TURNS
    ]
    if any(loop.is_recurrent for loop in loops):
        loop_of = {turn: loop for loop in loops for turn in loop.turns}
        sites = list(dict.fromkeys(loop_of.get(site, site) for site in sites))
    totals, seen = Counter(site.name for site in sites), Counter[str]()
    for site in sites:
        seen[site.name] += 1
        site.name += f" #{seen[site.name]}" * (totals[site.name] > 1)
        site.name += f", {len(site.turns)} steps" * bool(site.turns)
    return sites
