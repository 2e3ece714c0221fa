"""One box of a graph's drawing: its size and its shapes."""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import zip_longest

from ynnviz.views import style
from ynnviz.views.graph.describe import FAMILY_COLOURS
from ynnviz.views.graph.diagram import Box
from ynnviz.views.scene import Point, Rectangle, Shape, Text, text_width

SMALL = 10.5
_PADDING = 9
_TITLE = 12.5
_LINE = 13
STUB = 18
_NOTE_WIDTH = 130
_WIDEST_HEADING = 205


def plain_fill(box: Box) -> str:
    """The colour of a box that stands for no number."""
    if box.role in ("input", "output"):
        return style.PAPER
    return style.tint(FAMILY_COLOURS[box.family]) if box.family else style.NEUTRAL


def _heading_width(box: Box) -> float:
    return text_width(box.title, _TITLE, bold=True) + (text_width(box.name, SMALL) + 12) * bool(box.name)


def _name_rows(box: Box) -> tuple[str, ...]:
    """A name that is too long to stand beside the operator has a row of its own."""
    return (box.name,) if box.name and _heading_width(box) > _WIDEST_HEADING else ()


def card_size(box: Box, note: str) -> Point:
    rows = (*_name_rows(box), *box.details, *box.results)
    widths = [text_width(box.title, _TITLE, bold=True) if _name_rows(box) else _heading_width(box), 50]
    widths += [text_width(row, SMALL) for row in rows] + [_stub_width(stub) for stub in box.stubs]
    if note:
        widths += [text_width(note, SMALL, bold=True), _NOTE_WIDTH]
    height = 23 + _LINE * (len(rows) + bool(note)) + STUB * len(box.stubs)
    return math.ceil(max(widths)) + 2 * _PADDING, height


def _stub_width(stub: str) -> float:
    return text_width(stub, SMALL) + 14


def card_shapes(box: Box, note: str, place: Rectangle, fill: str) -> list[Shape]:
    ink = style.ink_on(fill)
    faint = style.mix(ink, fill, 0.28 if style.luminance(fill) > 0.5 else 0.05)
    left, top = place.x + _PADDING, place.y
    unknown = box.family == "cannot run"
    stroke = style.VERMILION if unknown else style.mix(fill, "#000000", 0.35)
    outline = replace(place, fill=fill, stroke=stroke, radius=13 if box.role in ("input", "output") else 5)
    shapes: list[Shape] = [replace(outline, x=place.x + 4, y=top + 4)] if box.role == "run" else []
    shapes.append(replace(outline, dashed=unknown))
    for stub in box.stubs:
        shapes.append(Rectangle(left, top + 4, _stub_width(stub), 15, style.PAPER, style.MUTED, 7.5, True))
        shapes.append(Text(left + 7, top + 15, stub, SMALL, style.ink_on(style.PAPER)))
        top += STUB
    shapes.append(Text(left, top + 16, box.title, _TITLE, ink, bold=True))
    if box.name and not _name_rows(box):
        shapes.append(Text(place.x + place.width - _PADDING, top + 16, box.name, SMALL, faint, anchor="end"))
    rows = [(row, faint, "") for row in (*_name_rows(box), *box.details)]
    rows += [(row, ink, key) for row, key in zip_longest(box.results, box.result_keys, fillvalue="")]
    rows += [(note, ink, "note")] * bool(note)
    for line, (row, colour, key) in enumerate(rows, start=1):
        shapes.append(Text(left, top + 16.5 + _LINE * line, row, SMALL, colour, key == "note", key=key))
    return shapes
