"""The picture of a tensor: its shape, and the values of a constant."""

from __future__ import annotations

import math

import numpy as np

from ynncore.graph.node import Value
from ynncore.ir.expr import Dim
from ynncore.ir.types import Data
from ynnviz.views import style
from ynnviz.views.graph import describe
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Polygon, Rectangle, Scene, Shape, Text, text_width

_TOP = 30
_MOST_SAMPLES = 1 << 20
_BINS = 40


def draw_tensor(value: Value) -> Picture:
    """The last three axes as a block with sides on a log scale. A constant also shows its numbers."""
    shapes, width, height = _block(value)
    if value.data is not None and value.data.size:
        for panel in (_cells, _histogram) if value.data.size > 16 else (_cells,):
            more, width, bottom = panel(value.data, width + 28)
            shapes, height = shapes + more, max(height, bottom)
    producer = value.producer
    origin = f"from {producer}" if producer else "input" if value.is_input else "constant"
    facts = [describe.type_text(value), origin]
    known = [extent for extent in value.shape if isinstance(extent, int)]
    if len(known) == value.rank:
        count = math.prod(known)
        facts.append(f"{style.plural(count, 'element')}, {style.byte_size(count * value.dtype.bits / 8)}")
    title = value.name or (producer and producer.name) or "Tensor"
    scene = Scene(width + 12, height + 10, [Group(shapes)])
    return Picture.of_scene(scene, style.printable(title), caption=style.printable(" · ".join(facts)))


def _block(value: Value) -> tuple[list[Shape], float, float]:
    """The shapes, and how far right and down they reach."""

    def side(extent: Dim) -> float:
        return min(16 + 10 * math.log2(max(extent, 1)), 120) if isinstance(extent, int) else 76

    labels = [f"axis {axis}: {style.shorten(str(extent), 40)}" for axis, extent in enumerate(value.shape)]
    outer = max(value.rank - 3, 0)
    axes = [(side(extent), label) for extent, label in zip(value.shape, labels, strict=True)][outer:]
    blank = [(16.0, "")] * (2 - len(axes))
    (height, down), (width, across), (depth, back) = [*blank, *axes, (0.0, "")][:3]
    depth *= 0.55
    left = 12 + max(text_width(down, 11) + 8, (text_width(across, 11) - width) / 2)
    top, right = 12 + depth, left + width
    bottom = top + height
    edge = style.mix(style.BLUE, style.SKY, 0.4)
    shapes: list[Shape] = [Rectangle(left, top, width, height, style.tint(style.BLUE), edge)]
    if depth:
        far = right + depth
        lid = [(left, top), (left + depth, 12), (far, 12), (right, top)]
        flank = [(right, top), (far, 12), (far, bottom - depth), (right, bottom)]
        shapes += [Polygon(lid, style.tint(style.BLUE, 0.35), edge)]
        shapes += [Polygon(flank, style.tint(style.BLUE, 0.5), edge)]
    shapes += [
        Text(left - 8, top + height / 2 + 4, down, anchor="end"),
        Text(left + width / 2, bottom + 16, across or "scalar", anchor="middle"),
        Text(right + depth / 2 + 10, bottom - depth / 2 + 9, back),
    ]
    reach = max(right + depth, right + depth / 2 + 10 + text_width(back, 11))
    reach = max(reach, left + (width + text_width(across or "scalar", 11)) / 2)
    for line, label in enumerate(labels[:outer], start=1):
        shapes.append(Text(12, bottom + 20 + 15 * line, f"repeated along {label}", colour=style.MUTED))
        reach = max(reach, 12 + text_width(f"repeated along {label}", 11))
    return shapes, reach, bottom + 20 + 15 * outer


def _cells(data: Data, left: float) -> tuple[list[Shape], float, float]:
    """The first rows and columns, with axis 0 down and all the others across."""
    rows = data.shape[0] if data.ndim > 1 else 1
    columns = data.size // rows
    numbered = rows <= 10 and columns <= 8
    shown = min(rows, 20), min(columns, 40)
    corner = data.flat[np.arange(shown[0])[:, None] * columns + np.arange(shown[1])]
    numbers = corner.astype(np.float64)
    largest = float(np.abs(numbers[np.isfinite(numbers)]).max(initial=0)) or 1
    heading = "values" if data.ndim < 3 else "values, axis 0 down and the others across"
    if shown != (rows, columns):
        heading += f": first {shown[0]} × {shown[1]}" if rows > 1 else f": first {shown[1]}"
    texts = [describe.attribute_text(number) for number in corner.ravel().tolist()]
    width = max(text_width(text, 11) for text in texts) + 14 if numbered else 8
    height = 20 if numbered or rows == 1 else 8
    shapes: list[Shape] = [Text(left, _TOP - 8, heading, colour=style.MUTED)]
    for ((row, column), number), text in zip(np.ndenumerate(numbers), texts, strict=True):
        hue = style.VERMILION if number > 0 else style.BLUE
        fill = style.mix(style.NEUTRAL, hue, abs(number) / largest) if np.isfinite(number) else style.YELLOW
        x, y = left + column * width, _TOP + row * height
        shapes.append(Rectangle(x, y, width - 1, height - 1, fill))
        if numbered:
            shapes.append(Text(x + width - 7, y + 14, text, colour=style.ink_on(fill), anchor="end"))
    return shapes, left + max(shown[1] * width, text_width(heading, 11)), _TOP + shown[0] * height


def _histogram(data: Data, left: float) -> tuple[list[Shape], float, float]:
    step = data.size // _MOST_SAMPLES | 1
    sample = data.flat[::step].astype(np.float64)
    finite = sample[np.isfinite(sample)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 0.0)
    places = (finite / 2 - low / 2) / (high / 2 - low / 2 or 1)  # Halved, so that no difference overflows.
    counts, _ = np.histogram(places, _BINS, (0, 1))
    width, height = 5 * _BINS, 80
    base = _TOP + height
    heading = "distribution" + f" of 1 value in {step}" * (step > 1)
    shapes: list[Shape] = [Text(left, _TOP - 8, heading, colour=style.MUTED)]
    for place in np.flatnonzero(counts).tolist():
        bar = max(height * counts[place] / counts.max(), 1)
        shapes.append(Rectangle(left + 5 * place, base - bar, 4, bar, style.SKY))
    odd = sample.size - finite.size
    remark = f"{style.percent(float(np.mean(sample == 0)))} zeros" + f", {odd:,} not finite" * (odd > 0)
    shapes += [
        Rectangle(left, base, width, 1, style.MUTED),
        Text(left, base + 15, f"{low:.3g}"),
        Text(left + width, base + 15, f"{high:.3g}", anchor="end"),
        Text(left, base + 31, remark, colour=style.MUTED),
    ]
    return shapes, left + width, base + 33
