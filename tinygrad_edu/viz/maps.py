"""Where a model looks: attention maps, feature maps, and saliency over a picture."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import nn
from ..engine import Array, Value, setting
from ..nn.modes import evaluating
from ..nn.roles import check_model
from .computation import BackwardPass
from .movie_frames import run, untouched
from .plots import as_numbers, axes_for, diverging
from .style import INK, titled

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_MAPS, MOST_TICKS = 64, 30


def attention_map(
    weights: Any,
    queries: Sequence[Any] | None = None,
    keys: Sequence[Any] | None = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """How much each query (a row) attends to each key (a column).

    `weights` is (queries, keys), or (heads, queries, keys) for a map of each head, all on one scale.
    `queries` and `keys` name the positions. In self-attention, `queries` names both.
    """
    array = as_numbers(weights).astype(float)
    array = array[0] if array.ndim == 4 and len(array) == 1 else array
    if array.ndim not in (2, 3) or not array.size or (array.ndim == 3 and len(array) > 16):
        raise ValueError(
            f"Attention weights are (queries, keys) or (heads, queries, keys), with up to 16 heads, not "
            f"{array.shape}. From a batch, pick one example: weights[0]."
        )
    if not (np.isfinite(array).all() and array.min() >= 0):
        raise ValueError(
            "Attention weights are finite and not negative. Pass the scores' softmax, not the scores."
        )
    heads = array.reshape(-1, *array.shape[-2:])
    keys = queries if keys is None and array.shape[-1] == array.shape[-2] else keys
    for role, names, length in (("queries", queries, array.shape[-2]), ("keys", keys, array.shape[-1])):
        if names is not None and len(names) != length:
            raise ValueError(f"The weights have {length} {role}, but {len(names)} names are given for them.")

    across = min(len(heads), 4)
    down = math.ceil(len(heads) / across)
    ax = axes_for(ax, (1.8 + 2.8 * across, 1 + 2.8 * down))
    panels = [ax] if len(heads) == 1 else _panels(ax, len(heads), across, gap=0.2)
    for i, (panel, head) in enumerate(zip(panels, heads)):
        image = panel.imshow(head, cmap="Oranges", vmin=0, vmax=heads.max() or 1, interpolation="nearest")
        is_left, is_low = i % across == 0, i + across >= len(heads)
        panel.set_yticks(*_ticks(queries, head.shape[0], is_left), parse_math=False)
        rotation = 0 if keys is None else 90
        panel.set_xticks(*_ticks(keys, head.shape[1], is_low), parse_math=False, rotation=rotation)
        panel.set(xlabel="key" * is_low, ylabel="query" * is_left, title=f"head {i}" * (len(heads) > 1))
        for (row, column), x in np.ndenumerate(head) if max(head.shape) <= 7 and len(heads) == 1 else ():
            ink = "white" if x > 0.6 * heads.max() else INK
            panel.text(column, row, f"{x:.2f}", ha="center", va="center", color=ink, size=9)
    ax.figure.colorbar(image, ax=ax, shrink=0.8)
    return ax


def _ticks(names: Sequence[Any] | None, length: int, named: bool) -> tuple[range, list[str]]:
    ticks = range(0, length if named else 0, math.ceil(length / (10 if names is None else MOST_TICKS)))
    return ticks, [str(i if names is None else list(names)[i]) for i in ticks]


def _panels(ax: Axes, count: int, across: int, gap: float) -> list[Axes]:
    """`ax`, shared out in rows. `gap` is the part of each place that stays free."""
    down = math.ceil(count / across)
    ax.set_axis_off()
    corners = [(i % across / across, 1 - (i // across + 1) / down) for i in range(count)]
    return [ax.inset_axes((x, y, (1 - gap / 2) / across, (1 - gap) / down)) for x, y in corners]


def feature_maps(
    model: Callable[[Any], Any], image: Any, layer: str | nn.Module | None = None, *, ax: Axes | None = None
) -> Axes:
    """What each channel of a layer makes of one image (C, H, W): orange is positive and blue negative.

    `layer` is a module of `model`, or its name; by default, the first that gives maps. The first 64
    channels are shown, all on one scale. The model runs in eval mode.
    """
    check_model(model)
    batch = _one_image(image)
    named = {id(m): name for name, m in model.named_modules()} if isinstance(model, nn.Module) else {}
    with untouched(list(model.modules()) if isinstance(model, nn.Module) else []):
        output, calls = run(model, batch)
    found = [(m, out[0]) for m, _, out in [*calls, (model, [], [output])] if out and np.ndim(out[0]) == 4]
    chosen = [(m, maps) for m, maps in found if layer is None or m is layer or named.get(id(m)) == str(layer)]
    if not chosen:
        names = ", ".join(dict.fromkeys(repr(named[id(m)]) for m, _ in found if named.get(id(m))))
        problem = "No layer of the model" if layer is None else f"No layer {layer!r:.60}"
        raise ValueError(f"{problem} gives maps (N, C, H, W)." + f" These do: {names}." * bool(names))
    module, maps = chosen[0][0], as_numbers(chosen[0][1])[0].astype(float)
    count, largest = min(len(maps), MOST_MAPS), np.max(np.abs(maps), where=np.isfinite(maps), initial=0) or 1
    side = math.ceil(math.sqrt(count))
    across = min(range(side, side + 3), key=lambda n: -count % n)  # with the fewest empty places
    width = 1.2 * min(across, 7)
    ax = axes_for(ax, (1 + width, 0.6 + width * math.ceil(count / across) / across))
    for panel, channel in zip(_panels(ax, count, across, gap=0.06), maps):
        panel.imshow(channel, cmap=diverging(), vmin=-largest, vmax=largest, interpolation="nearest")
        panel.set(xticks=[], yticks=[])
    shown = f"{count} of " * (count < len(maps))
    name = titled(named.get(id(module), ""), module)
    ax.set_title(f"{name}: {shown}{len(maps)} channels, up to ±{largest:.2g}", parse_math=False)
    return ax


def saliency(
    model: Callable[[Any], Any], image: Any, target: int | None = None, *, ax: Axes | None = None
) -> Axes:
    """The picture, lit where a class's score depends on it: by |∂score/∂pixel|, in the strongest channel.

    `image` is (C, H, W) or (H, W), as `model` takes it but for the batch's axis. `target` is the class, by
    default the one with the highest score. The model runs in eval mode, and no `.grad` is changed.
    """
    from matplotlib.colors import LinearSegmentedColormap

    check_model(model)
    pixels = Value(_one_image(image))
    with untouched(list(model.modules()) if isinstance(model, nn.Module) else []), evaluating():
        with setting(grad_enabled=True):
            scores = model(pixels)
        if not isinstance(scores, Value) or scores.size != max(scores.shape, default=1):
            raise ValueError(f"The model must give a Value of one score for each class, not {scores!r:.60}.")
        target = int(np.argmax(scores.frozen())) if target is None else target
        if not isinstance(target, int | np.integer) or not 0 <= target < scores.size:
            raise ValueError(f"target must be a class from 0 to {scores.size - 1}, not {target!r}.")
        seed = (np.arange(scores.size) == target).astype(scores.dtype).reshape(scores.shape)
        slopes = BackwardPass({scores: seed}).grads.get(pixels)
    if slopes is None:
        raise ValueError(
            "No gradient reaches the picture. Does the model detach its input, or take its .data?"
        )
    picture, slopes = (np.reshape(x, (-1, *pixels.shape[-2:])) for x in (pixels.frozen(), slopes))
    if picture.shape[-1] in (1, 3) and len(picture) > 4:  # the channels come last
        picture, slopes = np.moveaxis(picture, -1, 0), np.moveaxis(slopes, -1, 0)
    strength = np.abs(slopes).max(0).astype(float)
    ax = axes_for(ax, (4.4, 3.6))
    ax.imshow(picture.mean(0), cmap="gray", alpha=0.6, interpolation="nearest")
    glow = LinearSegmentedColormap.from_list("glow", ["#ffb00000", "#ff8a0090", "#c4001af0"])
    ax.figure.colorbar(ax.imshow(strength, cmap=glow, vmin=0, interpolation="nearest"), ax=ax, shrink=0.8)
    which = f" for class {target}" if scores.size > 1 else ""
    ax.set(title=f"|∂score/∂pixel|{which}", xticks=[], yticks=[])
    return ax


def _one_image(image: Any) -> Array:
    """`image` as a batch of one."""
    array = as_numbers(image)
    if array.ndim not in (2, 3, 4) or not array.size or (array.ndim == 4 and len(array) != 1):
        raise ValueError(
            f"Expected one picture, (C, H, W) or (H, W), but got {array.shape}. From a batch, pick x[0]. "
            "For a model of flat rows, pass the picture unflattened, and put nn.Flatten() before the model."
        )
    return array if array.ndim == 4 else array[None]
