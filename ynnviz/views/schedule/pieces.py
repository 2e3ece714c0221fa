"""Laying a picture out: pieces that know their size before they know their place."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from ynnviz.views import style
from ynnviz.views.scene import Group, Polygon, Rectangle, Scene, Shape, Text, text_width

if TYPE_CHECKING:
    from ynncore.analysis.loop_ranges import Box

LINE = 14
SMALL = 10.5
RULE = style.wash(style.MUTED, 0.55)
ARROW = style.wash(style.MUTED, 0.85)
TIME = "#8d6bb8"
MARK = style.wash("#f5c400", 0.75)
"""The highlight round what differs between two schedules."""

Painter = Callable[["Box", str, str], Sequence[Rectangle]]
"""Gives the rectangles that cover a box of an array, with a fill and a stroke."""


@dataclass
class Drawing:
    """For an animation, `arrays` says where each array's elements were drawn, and `slots` each ring's.

    `depths` give how much a box covers of an array's axes that are not drawn.
    """

    groups: list[Group] = field(default_factory=list)
    arrays: dict[str, Painter] = field(default_factory=dict)
    depths: dict[str, Callable[[Box], float]] = field(default_factory=dict)
    slots: dict[str, Painter] = field(default_factory=dict)

    def add(
        self,
        shapes: Iterable[Shape],
        role: str = "shape",
        nodes: Sequence[int] = (),
        tooltip: str = "",
        key: str = "",
    ) -> None:
        self.groups.append(Group(list(shapes), nodes, tooltip, role, key))


@dataclass(frozen=True)
class Piece:
    """`paint` takes the drawing, the top left corner, and a height that the piece may stretch to.

    Data flows in at `entry` below its top, and out at `exit`.
    """

    width: float
    height: float
    paint: Callable[[Drawing, float, float, float], None]
    entry: float = 0
    exit: float = 0

    def drawn(self) -> Drawing:
        """With a pixel to spare all round, for the strokes."""
        drawing = Drawing()
        self.paint(drawing, 2, 2, self.height)
        return drawing

    def scene(self, drawing: Drawing | None = None) -> Scene:
        return Scene(self.width + 4, self.height + 4, (drawing or self.drawn()).groups)


def key_of(*parts: str | int) -> str:
    """What a script calls a part of the picture, such as a stage or one of its loops."""
    return json.dumps(parts)


def row(pieces: Sequence[Piece]) -> Piece:
    """Left to right, with each one's exit level with the next one's entry."""
    tops, level = [], 0.0
    for piece in pieces:
        tops.append(level - piece.entry)
        level = tops[-1] + piece.exit
    highest = min(tops)
    height = max(top + piece.height for top, piece in zip(tops, pieces, strict=True)) - highest

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        for top, piece in zip(tops, pieces, strict=True):
            piece.paint(drawing, x, y + top - highest, height - (top - highest))
            x += piece.width

    return Piece(sum(piece.width for piece in pieces), height, paint, -highest, level - highest)


def column(pieces: Sequence[Piece], gap: float = 0) -> Piece:
    """Top to bottom. Data enters the first and leaves the last."""
    height = sum(piece.height + gap for piece in pieces) - gap

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        for piece in pieces:
            piece.paint(drawing, x, y, piece.height)
            y += piece.height + gap

    exit_level = height - pieces[-1].height + pieces[-1].exit
    return Piece(max(piece.width for piece in pieces), height, paint, pieces[0].entry, exit_level)


def flow(units: Sequence[Sequence[Piece]], width: float, gap: float = 8) -> Piece:
    """Rows no wider than `width`, broken only between units."""
    rows: list[list[Piece]] = [[]]
    for unit in units:
        if rows[-1] and sum(piece.width for piece in (*rows[-1], *unit)) > width:
            rows.append([])
        rows[-1] += unit
    return column(list(map(row, rows)), gap)


def space(width: float = 0, height: float = 0) -> Piece:
    return Piece(width, height, lambda *_: None)


def heading(title: str, remark: str, width: float, size: float = 13) -> Piece:
    """A bold title, and a remark after it."""
    title = fitted(title, width * 0.7, size, True)
    start = text_width(title, size, True) + 8
    remark = fitted(remark, width - start, 11.5)

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        words = (
            Text(x, y + size, title, size, bold=True),
            Text(x + start, y + size, remark, 11.5, style.MUTED),
        )
        drawing.add(words, "title")

    return Piece(start + text_width(remark, 11.5), size + 6, paint)


def paragraph(text: str, width: float, lead: str = "", size: float = 12) -> Piece:
    """Wrapped text, with its `lead` in bold at its left."""
    indent = text_width(lead, size, True) + 5 if lead else 0
    lines = wrapped(text, width - indent, size)

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        rows = [Text(x + indent, y + size + n * (size + 4), line, size) for n, line in enumerate(lines)]
        drawing.add([Text(x, y + size, lead, size, bold=True), *rows] if lead else rows, "sentence")

    widest = max((text_width(line, size) for line in lines), default=0)
    return Piece(indent + widest, len(lines) * (size + 4), paint)


def fitted(text: str, width: float, size: float, bold: bool = False) -> str:
    """The text, shortened in its middle until it fits."""
    text = style.printable(text)
    limit, shown = min(len(text), int(width / size * 5) + 3), text
    while text_width(shown, size, bold) > width and limit > 3:
        limit -= 1
        shown = style.shorten(text, limit)
    return shown


def wrapped(text: str, width: float, size: float, bold: bool = False) -> list[str]:
    """Lines broken at spaces, but not at those that do not break."""
    lines: list[str] = []
    for word in style.printable(text).split(" "):
        if lines and text_width(f"{lines[-1]} {word}", size, bold) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return [fitted(line, width, size, bold) for line in lines if line]


def arrow(left: float, right: float, y: float, thickness: float = 1.5) -> list[Shape]:
    """Pointing right."""
    half = thickness / 2 + 3
    head = Polygon([(right - 6, y - half), (right, y), (right - 6, y + half)], ARROW)
    return [Rectangle(left, y - thickness / 2, max(right - left - 6, 0), thickness, ARROW), head]


def highlight(x: float, y: float, width: float, height: float) -> Rectangle:
    return Rectangle(x, y, width, height, stroke=MARK, radius=6, weight=3)


def frame(area: Rectangle, colour: str, radius: float, dashed: bool = False) -> list[Shape]:
    """Tinted by its own colour alone, whatever frames lie behind it."""
    outline = replace(area, fill=style.CARD, stroke=colour, radius=radius, dashed=dashed)
    return [outline, replace(area, fill=style.wash(colour, 0.11), radius=radius)]
