"""A tensor's contents: its channels as images, and its histogram under the quantization range."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import numpy as np

from ynncore.ir.types import Data
from ynncore.text import plural
from ynnviz.debug.run.snapshot import shares_of
from ynnviz.debug.run.storage import Encoding
from ynnviz.views import style
from ynnviz.views.figures import new_figure
from ynnviz.views.graph import describe
from ynnviz.views.picture import Picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_CHANNELS, _LONGEST_SIDE, _BINS = 24, 256, 64
_LARGEST = 1e300
"""Beyond this, matplotlib's own arithmetic overflows."""


def draw_contents(name: str, data: Data, storage: Encoding, channel_axis: int) -> Picture:
    real, shares = storage.real(data), shares_of(data, storage)
    real = np.where(np.isfinite(real), np.clip(real, -_LARGEST, _LARGEST), np.nan)
    finite = real[~np.isnan(real)]
    with new_figure(9, 3.1) as figure:
        images, histogram = figure.subplots(1, 2, width_ratios=(3, 2))
        if real.size:
            _images(images, real, channel_axis, float(np.abs(finite).max(initial=0)) or 1)
        else:
            images.set_axis_off()
        _histogram(histogram, finite, storage)
    facts = [f"{storage.dtype}[{','.join(map(str, data.shape))}] {storage.quantization or ''}".strip()]
    facts += [
        f"{style.percent(share)} {word}"
        for word, share in zip(
            ("saturated", "zero", "subnormal", "not finite"), vars(shares).values(), strict=True
        )
    ]
    legend = [("negative", style.BLUE), ("positive", style.VERMILION)]
    if shares.nonfinite:
        legend.append(("not finite", style.YELLOW))
    return Picture.of_figure(
        figure, describe.short_name(name), caption=" · ".join(facts), legend=tuple(legend)
    )


def log_scale(axes: Axes) -> None:
    """A logarithmic y axis with plain labels, since the product's figures parse no mathematics."""
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.minorticks_off()


def _images(axes: Axes, real: Data, channel_axis: int, peak: float) -> None:
    from matplotlib.colors import LinearSegmentedColormap

    title = "values"
    if real.ndim > 3:
        planes = np.moveaxis(real, channel_axis, -3)
        planes = planes[(0,) * (real.ndim - 3)]
        title = f"{min(len(planes), _MOST_CHANNELS)} of {plural(len(planes), 'channel')}, first item"
        if planes.shape[1:] == (1, 1):
            planes, title = planes.reshape(1, 1, -1), "channels, first item"
    else:
        planes = real.reshape((1,) * (3 - real.ndim) + real.shape)
        if real.ndim == 3:
            title = f"{min(len(planes), _MOST_CHANNELS)} of {len(planes):,} along axis 0"
    steps = [math.ceil(extent / _LONGEST_SIDE) for extent in planes.shape[1:]]
    planes = planes[:_MOST_CHANNELS, :: steps[0], :: steps[1]]
    count, height, width = planes.shape
    columns = min(count, math.ceil(math.sqrt(count * 1.7 * height / width)))
    colours = LinearSegmentedColormap.from_list("signed", [style.BLUE, style.NEUTRAL, style.VERMILION])
    for place, plane in enumerate(planes):
        top, left = place // columns * height * 1.08, place % columns * width * 1.08
        image = axes.imshow(
            plane,
            colours.with_extremes(bad=style.YELLOW),
            vmin=-peak,
            vmax=peak,
            extent=(left, left + width, top + height, top),
            interpolation="none",
            aspect="equal" if 1 / 12 < height / width < 12 else "auto",
        )
    axes.set(
        xlim=(0, (columns * 1.08 - 0.08) * width),
        ylim=((math.ceil(count / columns) * 1.08 - 0.08) * height, 0),
    )
    axes.set_axis_off()
    axes.set_title(title if steps == [1, 1] else f"{title}, thinned out")
    axes.figure.colorbar(image, ax=axes, shrink=0.8).outline.set(visible=False)


def _histogram(axes: Axes, finite: Data, storage: Encoding) -> None:
    axes.set_title("distribution")
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    held = storage.range if storage.dtype.bits <= 16 else None
    if held is not None:
        axes.axvspan(
            *held, color=style.GREEN, alpha=0.13, lw=0, label=f"range {held[0]:.3g} to {held[1]:.3g}"
        )
        axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), borderpad=0)
    margin = max(storage.step / 2, (abs(high) or 1) * 0.05 if high - low <= abs(high) * 1e-9 else 0)
    levels = round((high - low) / storage.step) + 1 if storage.step else _BINS
    per_bin = math.ceil(levels / _BINS)  # Whole levels to a bin, or the bars would alternate in height.
    bins = math.ceil(levels / per_bin)
    top = low - margin + bins * per_bin * storage.step if storage.step else high + margin
    counts, edges = np.histogram(finite, bins, (low - margin, max(top, high + margin)))
    axes.stairs(counts, edges, fill=True, color=style.SKY)
    axes.set_ylabel("elements")
    if counts.any() and counts.max() > 30 * np.median(counts[counts > 0]):
        log_scale(axes)
