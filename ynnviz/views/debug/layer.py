"""One layer of a comparison: its values against the levels that hold them, and its errors by channel."""

from __future__ import annotations

import numpy as np

from ynncore.ir.types import Data
from ynnviz.debug.compare.findings import PairFinding
from ynnviz.views import style
from ynnviz.views.scene import Group, Polygon, Rectangle, Scene, Shape, Text

LEGEND = (
    ("values, own error", style.SKY),
    ("range of the levels", style.tint(style.GREEN, 0.45)),
    ("clipped", style.VERMILION),
    ("accumulated error", style.GREY),
)
_WIDTH, _GAP, _TOP, _PLOT = 400, 50, 40, 74
_BASE = _TOP + _PLOT
_BINS, _MOST_BARS, _MOST_TICKS = 64, 128, 80
_CEILING = 1e3


def layer_scene(finding: PairFinding) -> Scene:
    shapes = [*_values(finding, 8), *_channels(finding, 8 + _WIDTH + _GAP)]
    return Scene(2 * _WIDTH + _GAP + 16, _BASE + 26, [Group(shapes)])


def _bars(heights: Data, left: float, width: float, fill: str) -> Polygon:
    """Heights from 0 to 1, side by side."""
    edges = left + np.linspace(0, width, len(heights) + 1)
    points = [(left, float(_BASE))]
    for start, stop, height in zip(edges, edges[1:], _BASE - _PLOT * heights, strict=False):
        if height == points[-1][1] and len(points) > 1:
            points.pop()
        else:
            points.append((start, height))
        points.append((stop, height))
    return Polygon([*points, (left + width, _BASE)], fill)


def _frame(left: float, title: str, note: str, ends: tuple[str, str]) -> list[Shape]:
    return [
        Text(left, 14, title, 11.5, bold=True),
        Text(left, 30, note),
        Rectangle(left, _BASE, _WIDTH, 1, style.MUTED),
        Text(left, _BASE + 20, ends[0], 10),
        Text(left + _WIDTH, _BASE + 20, ends[1], 10, anchor="end"),
    ]


def _values(finding: PairFinding, left: float) -> list[Shape]:
    found = finding.measurement
    storage, (low, high) = found.storage, np.clip(found.own.range, -1e300, 1e300)
    held = storage.range if storage.dtype.bits <= 16 else None
    start, stop = (low, high) if held is None else (min(low, held[0]), max(high, held[1]))
    stop = stop if stop > start else start + 1
    seen = np.concatenate([np.zeros(0), *found.seen]).astype(np.float64)
    # The extremes are known exactly, though the few values that were kept may miss them.
    counts, edges = np.histogram([low, high, *seen[np.isfinite(seen)]], _BINS, (start, stop))
    heights = np.log1p(counts) / np.log1p(counts.max())
    title, ends = f"Values from {low:.3g} to {high:.3g}", (f"{start:.3g}", f"{stop:.3g}")
    if held is None:
        return [
            _bars(heights, left, _WIDTH, style.SKY),
            *_frame(left, title, f"stored as {storage.dtype}", ends),
        ]

    def x(value: float) -> float:
        return left + _WIDTH * float((value - start) / (stop - start))

    levels = round((held[1] - held[0]) / storage.step) + 1
    shapes: list[Shape] = [_bars(heights, left, _WIDTH, style.SKY)]
    if found.clipped:
        is_outside = (edges[:-1] < held[0] - storage.step) | (edges[1:] > held[1] + storage.step)
        shapes.append(_bars(np.where(is_outside, heights, 0), left, _WIDTH, style.VERMILION))
    shapes.append(Rectangle(x(held[0]), _BASE + 2, max(x(held[1]) - x(held[0]), 1), 6, LEGEND[1][1]))
    shapes += (Rectangle(x(end) - 0.5, _TOP, 1, _PLOT + 8, style.GREEN) for end in held)
    if levels <= _MOST_TICKS:
        shapes += (
            Rectangle(x(level) - 0.5, _BASE + 2, 1, 6, style.GREEN) for level in np.linspace(*held, levels)
        )
    clipped = f"{100 * found.clipped / found.own.count:.2g}% clipped" if found.clipped else "none clipped"
    note = f"{storage.dtype} holds {held[0]:.3g} to {held[1]:.3g} in steps of {storage.step:.3g}; {clipped}"
    return [*shapes, *_frame(left, title, note, ends)]


def _channels(finding: PairFinding, left: float) -> list[Shape]:
    own, accumulated = (
        np.minimum(e, _CEILING) for e in (finding.own_by_channel, finding.accumulated_by_channel)
    )
    starts = np.unique(np.linspace(0, len(own), _MOST_BARS, endpoint=False).astype(int))
    # A nearly dead channel's relative error can be anything, and would flatten all the others.
    top = (
        max(float(own.max()), min(float(accumulated.max()), 4 * float(own.max())))
        or float(accumulated.max())
        or 1
    )
    bars = [
        _bars(np.minimum(np.maximum.reduceat(errors, starts) / top, 1), left, _WIDTH, fill)
        for errors, fill in ((accumulated, style.GREY), (own, style.SKY))
    ]
    median = finding.measurement.own.typical
    note = f"own error: at most {own.max():.3g}, in channel {own.argmax()}; median {median:.3g}"
    return [*bars, *_frame(left, "Error by channel", note, ("0", str(len(own) - 1)))]
