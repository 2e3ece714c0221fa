"""Rows of text as a drawing."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from ynnviz.views import style
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Rectangle, Scene, Shape, Text, text_width

_SIZE, _ROW, _GAP, _MARGIN = 11.5, 19, 22, 10


@dataclass(frozen=True)
class Row:
    cells: Sequence[str]
    fill: str | None = None
    bold: bool = False
    faint: bool = False
    nodes: Sequence[int] = ()
    tooltip: str = ""


def draw_table(
    title: str, headings: Sequence[str], rows: Sequence[Row], numeric: Collection[int] = (), **details: Any
) -> Picture:
    """The columns in `numeric` are aligned to the right."""
    rows = [Row(headings, bold=True), *rows]
    texts = [[style.shorten(cell, 90) for cell in row.cells] for row in rows]
    widths = [
        max(text_width(cells[column], _SIZE, row.bold) for cells, row in zip(texts, rows, strict=True))
        for column in range(len(headings))
    ]
    width = sum(widths) + _GAP * (len(widths) - 1) + 2 * _MARGIN
    groups = [Group([Rectangle(0, _ROW + 1, width, 1, style.GREY)])]
    for line, (cells, row) in enumerate(zip(texts, rows, strict=True)):
        top, left = line * _ROW + 4 * bool(line), float(_MARGIN)
        shapes: list[Shape] = [Rectangle(0, top, width, _ROW - 1, row.fill or "none", radius=3)]
        colour = style.ink_on(row.fill) if row.fill else style.MUTED if row.faint else style.INK
        for column, text in enumerate(cells):
            if text and column in numeric:
                shapes.append(Text(left + widths[column], top + 13, text, _SIZE, colour, row.bold, "end"))
            elif text:
                shapes.append(Text(left, top + 13, text, _SIZE, colour, row.bold))
            left += widths[column] + _GAP
        groups.append(Group(shapes, row.nodes, row.tooltip))
    return Picture.of_scene(Scene(width, len(rows) * _ROW + 8, groups), title, **details)
