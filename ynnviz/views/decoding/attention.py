"""What one step attends to."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ynncore.ir.types import Data
from ynnviz.views import style
from ynnviz.views.decoding.text import Chip, draw_chips, shown
from ynnviz.views.figures import new_figure
from ynnviz.views.page import Page
from ynnviz.views.picture import Picture

_MOST_LABELS = 64


def heat_map(
    rows: Data, words: Sequence[str], row_name: str, scale: str, most: float, power: float = 1
) -> Picture:
    """A column for each token. `power` below 1 brings out the small values."""
    from matplotlib.colors import LinearSegmentedColormap, PowerNorm

    colours = LinearSegmentedColormap.from_list("heat", [style.heat(x) for x in np.linspace(0, 1, 9)])
    with new_figure(9, min(1.4 + 0.12 * len(rows), 3.6)) as figure:
        axes = figure.subplots()
        norm = PowerNorm(power, 0, most)
        figure.colorbar(
            axes.imshow(rows, colours, norm, aspect="auto", interpolation="none"), label=scale, pad=0.01
        )
        axes.set_yticks(range(0, len(rows), len(rows) // 12 + 1))
        axes.set_ylabel(row_name)
        if len(words) <= _MOST_LABELS:
            axes.set_xticks(range(len(words)), [shown(word).strip() for word in words], rotation=90, size=8)
        else:
            axes.set_xlabel("position")
    return Picture.of_figure(figure, f"By {row_name}")


def draw_attention(weights: Data, words: Sequence[str], chosen: str, layer: int | None) -> Page:
    """`weights` is [layers, heads, tokens]. With a `layer`, it shows that one's heads."""
    rows = weights.mean(1) if layer is None else weights[layer]
    means = rows.mean(0)
    # Most models park their spare attention on the first token, which would leave all others pale.
    most = max(float(means[1:].max(initial=0)), 1e-9)
    chips = [
        Chip(word, f"position {place}\nweight {style.percent(mean)}", style.heat(min(mean / most, 1)))
        for place, (word, mean) in enumerate(zip(words, means.tolist(), strict=True))
    ]
    scope = "all layers and heads" if layer is None else f"the heads of layer {layer}"
    legend = (("0", style.heat(0)), (f"{style.percent(min(most, 1))} or more", style.heat(1)))
    text = draw_chips(
        f"Attention before “{shown(chosen).strip()}”", chips, caption=f"the mean of {scope}", legend=legend
    )
    return Page(
        "Attention", (text, heat_map(rows, words, "layer" if layer is None else "head", "weight", 1, 0.5))
    )
