"""The faults that keep a network from learning, each as a test on what a `Probe` saw.

A trained network is often saturated and has small gradients, because it is sure and right. So those checks
are for models that have not learned yet.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..engine import NDArray, Value, node_of
from .probe import Probe
from .sites import by_unit

LARGEST_INPUT, SMALLEST_INPUT = 25, 1e-3  # root mean square of a feature
MOST_SATURATED = 0.75
GRADIENT_RATIO, LARGEST_GRADIENT = 1e3, 1e5


@dataclass(frozen=True)
class Finding:
    """One fault: its `kind`, the layers or parameters `where` it shows, what was seen, and what to try."""

    kind: str
    where: tuple[str, ...]
    evidence: str
    advice: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.evidence}\n    {self.advice}"


def findings(probe: Probe) -> list[Finding]:
    """Every fault that shows, with causes before their effects."""
    causes = [*_not_finite(probe), *_unscaled(probe), *_identical(probe), *_dead(probe), *_saturated(probe)]
    return [*causes, *(list(_through_time(probe)) or _gradient_sizes(probe)), *_no_gradient(probe)]


def rms(x: NDArray) -> float:
    """The root mean square."""
    return float(np.sqrt(np.mean(np.square(x, dtype=float))))


def _listed(items: list[str]) -> str:
    return ", ".join(items[:5]) + f" and {len(items) - 5} more" * (len(items) > 5)


def _per_layer(kind: str, seen: dict[str, str], what: str, advice: str) -> Iterator[Finding]:
    if seen:
        places = _listed([f"{amount} in [{name}]" for name, amount in seen.items()])
        yield Finding(kind, tuple(seen), f"{what}: {places}.", advice)


def _not_finite(probe: Probe) -> Iterator[Finding]:
    grads = {name: probe.gradients.get(p, 0) for name, p in probe.parameters.items()}
    bad = ["the loss"] * (not math.isfinite(probe.loss))
    bad += [f"the gradient of {name}" for name, grad in grads.items() if not np.isfinite(grad).all()]
    if bad:
        advice = "Run the step inside `with tg.detect_anomaly():` to find the op."
        yield Finding("not finite", tuple(bad), f"there is NaN or infinity in {_listed(bad)}.", advice)


def _unscaled(probe: Probe) -> Iterator[Finding]:
    finite = [by_unit(x) for x in probe.inputs if np.isfinite(x).all()]
    size = max((float(np.sqrt(np.mean(x**2, axis=0)).max()) for x in finite), default=1)
    if size > LARGEST_INPUT or 0 < size < SMALLEST_INPUT:
        evidence = (
            f"the largest feature is typically {size:.3g} in size, and starting weights expect about 1."
        )
        advice = "Divide pixels by 255, or subtract each feature's mean and divide by its standard deviation."
        yield Finding("unscaled inputs", ("input",), evidence, advice)


def _identical(probe: Probe) -> Iterator[Finding]:
    """Neurons with the same sum and the same gradient on every example get the same updates for ever."""
    seen = {}
    checked = {probe.output} if isinstance(probe.output, Value) else set()
    for site in probe.sites:
        sums = [x.inputs[0] for x in site.values] if site.activation else site.values
        grad = probe.gradient(site, sums)
        if grad is None or sums[0] in checked:
            continue
        checked.add(sums[0])
        twins = _twins(site.by_unit([x.buffer for x in sums]), grad)
        if twins >= grad.shape[1] / 2:
            seen[site.name] = f"{twins} of {grad.shape[1]}"
    what = "some neurons compute and learn exactly what another does"
    advice = "Start from random weights. Zeros, or any one number, never break the symmetry."
    yield from _per_layer("identical neurons", seen, what, advice)


def _twins(*tables: NDArray) -> int:
    """How many columns equal another column, to rounding, in all of `tables`."""
    if not all(np.isfinite(table).all() for table in tables):
        return 0
    blend = np.random.default_rng(0).normal(size=(4, len(tables[0])))
    prints = [blend @ table for table in tables]
    rounded = np.concatenate([np.round(x / (np.abs(x).max() or 1), 5) + 0.0 for x in prints])
    counts = np.unique(rounded, axis=1, return_counts=True)[1]
    return int(counts[counts > 1].sum())


def _dead(probe: Probe) -> Iterator[Finding]:
    seen = {}
    for site in probe.sites:
        dead = site.dead_units()
        if dead is None or not dead.any():
            continue
        # Deep in a fresh network about half of the units are off on every example, and training wakes them.
        # So a fault is more than a coin would give, or units that are far from waking.
        beyond_chance = dead.mean() > max(0.7, 0.5 + 1.5 / math.sqrt(dead.size))
        sums = site.by_unit([node_of(x).saved[1] for x in site.values])
        far = dead.size > 4 and not dead.all() and np.mean(sums.max(axis=0) < -4 * rms(sums[:, ~dead])) >= 0.4
        if dead.all() or beyond_chance or (far and not probe.has_learned):
            seen[site.name] = f"{dead.sum()} of {dead.size}"
    what = "some neurons give 0 on every example, so they cannot learn"
    advice = "Lower the learning rate, look for large negative biases, or use nn.LeakyReLU."
    yield from _per_layer("dead ReLUs", seen, what, advice)


def _saturated(probe: Probe) -> Iterator[Finding]:
    seen = {}
    for site in probe.sites if not probe.has_learned else ():
        flat = site.flat_outputs()
        if flat is not None and flat.mean() > MOST_SATURATED and site.values[0] not in probe.gates:
            seen[site.name] = f"{flat.mean():.0%}"
    what = "most outputs lie where the activation is flat, so little gradient passes"
    advice = "Scale the inputs, and start from smaller weights (nn.init.xavier_uniform_)."
    yield from _per_layer("saturation", seen, what, advice)


def _through_time(probe: Probe) -> Iterator[Finding]:
    """What the gradient is multiplied by on its best way from a loop's last step to its first."""
    loops, ways = [site for site in probe.sites if site.is_recurrent], []
    for site in loops:
        grads = [probe.gradient(turn) for turn in site.turns]
        norms = [(t, rms(grad)) for t, grad in enumerate(grads) if grad is not None and grad.any()]
        if len(norms) > 1 and np.isfinite(norms[-1][1]):
            first, early = next((t, norm) for t, norm in norms if np.isfinite(norm))
            ways.append((early / norms[-1][1], norms[-1][0] - first, site.name))
    ratio, steps, name = max(ways, default=(1, 0, ""))
    change = f"going back {steps} steps in time through [{name}], the gradient is multiplied by {ratio:.2g}."
    if ratio > GRADIENT_RATIO:
        advice = "Use optim.clip_grad_norm_, and start from smaller recurrent weights (nn.init.orthogonal_)."
        yield Finding("exploding gradients", (name,), change, advice)
    elif ratio < 1 / GRADIENT_RATIO and not probe.has_learned:
        gated = {"sigmoid", "tanh"} <= {site.activation for site in loops}
        remedy = (
            "start the bias of the forget gate (a GRU's update gate) at 1 or more"
            if gated
            else "use nn.LSTM or nn.GRU, start the recurrent weights with nn.init.orthogonal_"
        )
        advice = f"The early steps teach it nothing. If they matter, {remedy}, or use shorter sequences."
        yield Finding("vanishing gradients", (name,), change, advice)


def _gradient_sizes(probe: Probe) -> Iterator[Finding]:
    grads = [(site.name, probe.gradient(site)) for site in probe.sites]
    norms = [(name, float(np.linalg.norm(grad))) for name, grad in grads if grad is not None and grad.any()]
    ratio, change = 1.0, ""
    if len(norms) > 1:
        (first, early), (last, late) = norms[0], norms[-1]
        ratio = early / late if late else 1.0
        change = f"from [{last}] back to [{first}] the gradient is multiplied by {ratio:.2g}."
    sizes = {name: rms(probe.gradients[p]) for name, p in probe.parameters.items() if p in probe.gradients}
    huge = [name for name, size in sizes.items() if size > LARGEST_GRADIENT]
    advice = "Start from smaller weights, scale the inputs and targets, or use optim.clip_grad_norm_."
    if ratio > GRADIENT_RATIO:
        yield Finding("exploding gradients", (first,), change, advice)
    elif huge:
        evidence = f"the gradient of {huge[0]} is about {sizes[huge[0]]:.2g}."
        yield Finding("exploding gradients", tuple(huge), evidence, advice)
    if ratio < 1 / GRADIENT_RATIO and not probe.has_learned:
        advice = "Use fewer layers, or ReLU with nn.init.kaiming_normal_, or normalise between the layers."
        yield Finding("vanishing gradients", (first,), change, advice)


def _no_gradient(probe: Probe) -> Iterator[Finding]:
    unused = [name for name, p in probe.parameters.items() if p not in probe.gradients]
    if unused or not probe.gradients:
        evidence = f"the loss is not connected to {_listed(unused) or 'any parameter'}."
        advice = (
            "Look for a layer that forward never calls, and for .detach(), .data or no_grad() on the way."
        )
        yield Finding("no gradient", tuple(unused), evidence, advice)
    # Gradients that merely cancel, as a bias's do on balanced classes, are no fault. Nor is one dead neuron.
    silent = set(probe.gradients) - probe.signalled - probe.in_neurons
    blocked = [name for name, p in probe.parameters.items() if p in silent]
    if blocked and not probe.has_learned:
        advice = "Look after them for a step function, rounding, dead ReLUs or weights that are all zero."
        yield Finding("no gradient", tuple(blocked), f"only zeros reach {_listed(blocked)}.", advice)
