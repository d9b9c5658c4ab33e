"""`diagnose`: each layer's activations and gradients, as a table and a plot, and what is wrong with them."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine import NDArray, Value
from ..nn.roles import check_loss, check_model
from .checks import Finding, findings, rms
from .probe import Probe
from .sites import Site

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PERCENTILES = (0, 5, 25, 50, 75, 95, 100)
_MOST_ROWS = 60


@dataclass(frozen=True)
class Layer:
    """The statistics of one layer's output. What does not apply to it is `None`."""

    name: str
    units: int
    mean: float
    std: float
    gradient: float | None  # the root mean square of ∂loss/∂output
    dead: int | None  # ReLUs that gave 0 on every example
    saturated: float | None  # the share of outputs where the activation is flat
    percentiles: NDArray = field(repr=False, compare=False)


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `diagnose` found. `findings` is empty for a healthy model."""

    loss: float
    layers: list[Layer]
    findings: list[Finding]

    def __str__(self) -> str:
        rows = [("layer", "units", "mean", "std", "gradient", ""), *map(_row, self.layers)]
        if len(rows) > _MOST_ROWS:
            rows[_MOST_ROWS // 2 : -_MOST_ROWS // 2] = [(f"({len(rows) - _MOST_ROWS} more)", *[""] * 5)]
        width = max(len(row[0]) for row in rows)
        table = [f"{a:{width}} {b:>6} {c:>10} {d:>10} {e:>10}   {f}".rstrip() for a, b, c, d, e, f in rows]
        verdict = [
            textwrap.fill(line, 100, subsequent_indent="    ")
            for finding in self.findings
            for line in str(finding).split("\n")
        ]
        lines = [*table, ""] * bool(self.layers) + [f"loss {self.loss:.4g}"]
        return "\n".join(lines + (verdict or ["No faults found."]))

    def __repr__(self) -> str:
        return f"Diagnosis({', '.join(finding.kind for finding in self.findings) or 'no faults found'})"

    def plot(self) -> Figure:
        """The spread of each layer's activations, and the size of its gradient. Faulty layers are orange."""
        import matplotlib.pyplot as plt

        layers = self.layers[:: len(self.layers) // _MOST_ROWS + 1]
        size = (8, 1.4 + 0.28 * len(layers))
        figure, (left, right) = plt.subplots(1, 2, sharey=True, figsize=size, layout="constrained")
        faulty = {name for finding in self.findings for name in finding.where}
        for row, layer in enumerate(layers):
            color = "#e8821e" if layer.name in faulty else "#2f7fc1"
            for ends, thickness in (([0, -1], 0.7), ([1, -2], 2.5), ([2, -3], 8)):
                left.plot(layer.percentiles[ends], [row] * 2, c=color, lw=thickness, solid_capstyle="butt")
            left.plot(layer.percentiles[3], row, "|", color="#1f2430", markersize=10)
            if layer.gradient and np.isfinite(layer.gradient):
                right.plot(layer.gradient, row, "o", color=color)
                right.set_xscale("log")
            else:
                right.text(0.02, row, _row(layer)[4], transform=right.get_yaxis_transform(), va="center")
        if any(np.abs(layer.percentiles).max() > 30 for layer in layers):  # or one layer would dwarf the rest
            left.set_xscale("symlog", linthresh=1)
        left.set_yticks(range(len(layers)), [layer.name for layer in layers], parse_math=False)
        left.set(xlabel="activations: range, middle 90% and 50%", ylim=(len(layers) - 0.4, -0.6))
        right.set(xlabel="gradient (root mean square)")
        for ax in (left, right):
            ax.grid(axis="y", color="#e6e8ec")
            ax.spines[["top", "right"]].set_visible(False)
        figure.suptitle(", ".join(dict.fromkeys(f.kind for f in self.findings)) or "no faults found")
        return figure

    def _ipython_display_(self) -> None:
        """The table has been printed already, so a notebook adds the plot."""
        self.plot()


@np.errstate(all="ignore")
def diagnose(model: Callable[[Any], Any], x: Any, y: Any, *, loss: Callable[[Any, Any], Any]) -> Diagnosis:
    """Run `loss(model(x), y)` forward and backward once, and print what keeps the model from learning.

    The model runs in the mode that it is in. It, its gradients and the random state are left as they were.
    """
    check_model(model)
    check_loss(loss)
    if hasattr(x, "shape") and 0 in x.shape:
        raise ValueError(f"x has shape {x.shape}, so there is no example to run the model on.")
    probe = Probe(model, x.detach() if isinstance(x, Value) else x, y, loss)
    diagnosis = Diagnosis(probe.loss, [_layer(site, probe) for site in probe.sites], findings(probe))
    print(diagnosis)
    return diagnosis


def _layer(site: Site, probe: Probe) -> Layer:
    out, grad, dead, flat = site.outputs(), probe.gradient(site), site.dead_units(), site.flat_outputs()
    return Layer(
        site.name,
        units=out.shape[1],
        mean=float(out.mean()),
        std=float(out.std()),
        gradient=None if grad is None else rms(grad),
        dead=None if dead is None else int(dead.sum()),
        saturated=None if flat is None else float(flat.mean()),
        percentiles=np.percentile(out, _PERCENTILES),
    )


def _row(layer: Layer) -> tuple[str, ...]:
    gradient = "-" if layer.gradient is None else f"{layer.gradient:.2g}"
    state = f"{layer.dead} dead" if layer.dead is not None else ""
    state += f"{layer.saturated:.0%} saturated" if layer.saturated is not None else ""
    return layer.name, str(layer.units), f"{layer.mean:.3g}", f"{layer.std:.3g}", gradient, state
