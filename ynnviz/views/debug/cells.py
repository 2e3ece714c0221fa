"""The cells that an element read, lit in their tensors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ynncore.graph.node import Value
from ynncore.ir.types import Data
from ynncore.passes.stored_weights import unpacking
from ynnviz.debug.explain.cells import Cells
from ynnviz.debug.explain.derivation import cell_text, number_text
from ynnviz.debug.explain.explanation import Explanation
from ynnviz.debug.run.storage import Encoding, channel_axis
from ynnviz.views import style
from ynnviz.views.graph import describe
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Rectangle, Scene, Text, text_width

_SIDE, _LONGEST_SIDE, _WIDTH, _HEIGHT, _PAGE = 8, 13, 43, 21, 1080
_READ, _RESULT = style.tint(style.ORANGE, 0.55), style.tint(style.GREEN, 0.55)
_LEGEND = (("read", _READ), ("padding", style.tint(style.PURPLE, 0.45)), ("result", _RESULT))
_PADDING = _LEGEND[1][1]

Target = tuple[Value, tuple[int, ...]]


@dataclass(frozen=True, eq=False)
class _Panel:
    """A window on two axes of a tensor. The other axes are as in `centre`."""

    value: Value
    cells: Cells
    centre: tuple[int, ...]
    spans: dict[int, Sequence[int]]
    lit: str

    @property
    def size(self) -> tuple[int, int]:
        rows, columns = [1, 1, *map(len, self.spans.values())][-2:]
        return rows, columns


def plane_axes(shape: tuple[int, ...], channels: int) -> list[int]:
    """The two axes to draw: an image's rows and columns, or else the last two that have a length."""
    if len(shape) == 2 and shape[0] > 1:
        return [0, 1]  # A column stays upright.
    long = [axis for axis, extent in enumerate(shape) if extent > 1]
    spatial = [axis for axis in long if axis not in (0, channels)] if len(shape) > 3 else []
    return (spatial if len(spatial) > 1 else long or list(range(len(shape)))[-1:])[-2:]


def draw_cells(explanation: Explanation) -> tuple[Picture, list[Target]]:
    """The picture, and the element behind each of its groups of the role "cell", in order."""
    run, index = explanation.run, np.array([explanation.index], int)
    panels = [
        _panel(explanation, run.names[name], cells, _READ)
        for name, cells in list(explanation.operands.items())[:8]
    ]
    result = Cells(explanation.name, index, np.array([explanation.value]), index[:0])
    panels.append(_panel(explanation, explanation.tensor, result, _RESULT))
    panels.sort(key=lambda panel: unpacking(panel.value) is not None)
    groups: list[Group] = []
    targets: list[Target] = []
    left = top = right = bottom = 0.0
    for panel in panels:
        headings = _headings(panel)
        rows, columns = panel.size
        width = max(26 + columns * _WIDTH, *(text_width(text, 11, bold=True) for text in headings))
        if left and left + width > _PAGE:
            left, top = 0, bottom + 12
        title = Text(left + 6, top + 14, headings[0], bold=True)
        groups.append(Group([title, Text(left + 6, top + 28, headings[1])]))
        for group, target in _squares(explanation, panel, left + 30, top + 48):
            groups.append(group)
            targets += [target] if target else []
        right, bottom = max(right, left + width + 10), max(bottom, top + 54 + rows * _HEIGHT)
        left += width + 22
    element = cell_text(describe.short_name(explanation.name), explanation.index)
    caption = f"{element} = {number_text(explanation.value)}"
    legend = tuple(
        entry for entry in _LEGEND if entry[1] != _PADDING or any(len(p.cells.padding) for p in panels)
    )
    return Picture.of_scene(Scene(right, bottom, groups), "Cells", caption=caption, legend=legend), targets


def _panel(explanation: Explanation, value: Value, cells: Cells, lit: str) -> _Panel:
    shape, marked = explanation.run.shape(value), np.concatenate([cells.indices, cells.padding])
    is_operand = lit == _READ and len(cells.indices)
    centre = tuple(map(int, explanation.weightiest(cells.name) if is_operand else marked[0]))
    axes = plane_axes(shape, channel_axis(explanation.run.graph, value))
    spans = {
        axis: _positions(np.unique(marked[:, axis]).tolist(), shape[axis], centre[axis]) for axis in axes
    }
    return _Panel(value, cells, centre, spans, lit)


def _positions(marked: Sequence[int], extent: int, centre: int) -> Sequence[int]:
    """Those to draw on one axis. All the marked ones are among them, unless they are too many."""
    low, high = marked[0], marked[-1]
    if high - low >= _LONGEST_SIDE and len(marked) <= _LONGEST_SIDE:
        return marked
    fits = high - low < _LONGEST_SIDE
    side, middle = (max(_SIDE, high - low + 1), (low + high + 1) // 2) if fits else (_SIDE, centre)
    first, stop = min(low, 0), max(high + 1, extent)
    start = max(first, min(middle - side // 2, stop - side))
    return range(start, min(start + side, stop))


def _headings(panel: _Panel) -> tuple[str, str]:
    place = ",".join(":" if axis in panel.spans else str(at) for axis, at in enumerate(panel.centre))
    name = style.shorten(describe.short_name(panel.cells.name), 30)
    title = f"{name}[{place}]" if place else name
    if panel.lit != _READ:
        return title, str(panel.value.type)
    read, padding = panel.cells.indices, panel.cells.padding
    is_shown = np.ones(len(read), bool)
    for axis, at in enumerate(panel.centre):
        is_shown &= np.isin(read[:, axis], panel.spans.get(axis, [at]))
    facts = [f"{len(read):,} read" if is_shown.all() else f"{is_shown.sum():,} shown of {len(read):,} read"]
    if len(padding):
        facts.append(f"{len(padding):,} padding")
    if any(span[-1] - span[0] >= len(span) for span in panel.spans.values() if span):
        facts.append("cells between them left out")
    return title, f"{panel.value.type} · {', '.join(facts)}"


def _squares(
    explanation: Explanation, panel: _Panel, left: float, top: float
) -> Iterator[tuple[Group, Target | None]]:
    data = explanation.run[panel.value]
    storage = Encoding(panel.value.dtype)
    (rows, columns), spans = panel.size, list(panel.spans.values())
    labels = [
        Text(left + (i + 0.5) * _WIDTH, top - 4, str(at), 9, style.MUTED, anchor="middle")
        for span in spans[-1:]
        for i, at in enumerate(span)
    ]
    labels += [
        Text(left - 4, top + i * _HEIGHT + 14, str(at), 9, style.MUTED, anchor="end")
        for span in spans[:-1]
        for i, at in enumerate(span)
    ]
    yield Group(labels), None
    for (row, column), places in zip(np.ndindex(rows, columns), product(*spans), strict=False):
        moved = dict(zip(panel.spans, places, strict=True))
        index = tuple(moved.get(axis, at) for axis, at in enumerate(panel.centre))
        x, y = left + column * _WIDTH, top + row * _HEIGHT
        if all(0 <= at < extent for at, extent in zip(index, data.shape, strict=True)):
            fill = panel.lit if _holds(panel.cells.indices, index) else style.NEUTRAL
            number = float(storage.real(data[index]))
            text = _short(number) if storage.dtype.is_float or abs(number) > 99999 else str(int(number))
            tooltip = f"{cell_text(panel.cells.name, index)} = {number_text(data[index])}"
            target = (panel.value, index)
        elif _holds(panel.cells.padding, index):
            fill, text, tooltip, target = _PADDING, "pad", "padding", None
        else:
            continue
        square = Rectangle(x, y, _WIDTH - 1.5, _HEIGHT - 1.5, fill, radius=2)
        label = Text(x + _WIDTH / 2 - 1, y + 13.5, text, 9.5, style.ink_on(fill), anchor="middle")
        yield Group([square, label], (), tooltip, "cell" if target else "shape"), target


def _holds(rows: Data, index: tuple[int, ...]) -> bool:
    return bool((rows == np.array(index, int)).all(1).any())


def _short(number: float) -> str:
    """Seven characters at most, and no exponent where the number fits without one."""
    if 100 <= abs(number) < 999_999:
        exact = f"{number:.1f}".removesuffix(".0")
        return exact if len(exact) < 7 else f"{number:.0f}"
    shorter = (f"{number + 0.0:.{digits}g}".replace("e-0", "e-").replace("e+0", "e") for digits in (3, 2, 1))
    return next((text for text in shorter if len(text) <= 7), f"{number:.0e}")
