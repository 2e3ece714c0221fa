"""A drawing as a list of plain shapes, in pixels from the top left, and its SVG."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias, assert_never

from ynnviz.views import style
from ynnviz.views.markup import escape, node_attribute

Point: TypeAlias = tuple[float, float]


@dataclass(frozen=True)
class Rectangle:
    x: float
    y: float
    width: float
    height: float
    fill: str = "none"
    stroke: str = "none"
    radius: float = 0
    dashed: bool = False
    weight: float = 1


@dataclass(frozen=True)
class Text:
    """One line, whose baseline is at `y`. A script finds it by its `key`."""

    x: float
    y: float
    text: str
    size: float = 11
    colour: str = style.INK
    bold: bool = False
    anchor: Literal["start", "middle", "end"] = "start"
    monospace: bool = False
    key: str = ""


@dataclass(frozen=True)
class Curve:
    """Cubic Bézier segments: a start, then two control points and an end for each."""

    points: Sequence[Point]
    stroke: str = style.MUTED


@dataclass(frozen=True)
class Polygon:
    points: Sequence[Point]
    fill: str
    stroke: str = "none"


Shape: TypeAlias = Rectangle | Text | Curve | Polygon


@dataclass(frozen=True)
class Group:
    """Shapes that are hovered and selected together, with the ids of the nodes that they stand for.

    A script finds the group by its `key`.
    """

    shapes: Sequence[Shape]
    nodes: Sequence[int] = ()
    tooltip: str = ""
    role: str = "shape"
    key: str = ""


@dataclass(frozen=True)
class Scene:
    width: float
    height: float
    groups: Sequence[Group]

    def svg(self) -> str:
        width, height = round(self.width), round(self.height)
        root = f"{ROOT_STYLE};--yv-width:{width}px"
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
            f'viewBox="0 0 {width} {height}" '
            f'font-family="{",".join(style.FONTS)},sans-serif" xml:space="preserve" style="{root}">'
            f"{''.join(map(group_svg, self.groups))}</svg>"
        )


ROOT_STYLE = f"background:{style.PAPER};color:{style.INK}"
"""An SVG file's own colours. In a notebook the style sheet replaces them with the theme's."""

_WIDTHS = {
    character: width
    for characters, width in (
        ("ijl'|", 0.23),
        (" !,./:;I[\\]ft·", 0.28),
        ('()-r`{}"*•', 0.36),
        ("cksvxyzJ", 0.5),
        ("0123456789abdeghnopqu_#$?L", 0.56),
        ("+<=>~^×−FTZµ", 0.61),
        ("ABEKPSVXY&", 0.67),
        ("CDGHNOQRUw", 0.76),
        ("mM%", 0.86),
    )
    for character in characters
}


def text_width(text: str, size: float, bold: bool = False) -> float:
    """The width in Helvetica or Arial, rounded up, so that no font has to be loaded."""
    ems = sum(_WIDTHS.get(c) or (0.7 if unicodedata.category(c) == "Ll" else 1.0) for c in text)
    return ems * size * (1.1 if bold else 1.01)


def group_svg(group: Group) -> str:
    title = f"<title>{escape(group.tooltip)}</title>" if group.tooltip else ""
    shapes = "".join(map(_shape, group.shapes))
    key = f' data-key="{escape(group.key)}"' if group.key else ""
    return f'<g class="yv-{group.role}"{node_attribute(group.nodes)}{key}>{title}{shapes}</g>\n'


def _paint(colour: str) -> str:
    return "currentColor" if colour == style.INK else colour


def _points(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)


def _shape(shape: Shape) -> str:
    match shape:
        case Rectangle(x, y, width, height, fill, stroke, radius, dashed, weight):
            options = ' stroke-dasharray="5 3"' if dashed else ""
            options += f' stroke-width="{weight:g}"' if weight != 1 else ""
            options += ' class="yv-paper"' if fill == style.CARD else ""
            return (
                f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" rx="{radius:g}" '
                f'fill="{fill}" stroke="{_paint(stroke)}"{options}/>'
            )
        case Text(x, y, text, size, colour, bold, anchor, monospace, key):
            options = ' font-weight="bold"' if bold else ""
            options += f' text-anchor="{anchor}"' if anchor != "start" else ""
            options += f' font-family="{",".join(style.MONOSPACE)},monospace"' if monospace else ""
            options += ' style="white-space:pre"' if text.startswith(" ") or "  " in text else ""
            options += f' data-key="{escape(key)}"' if key else ""
            return (
                f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size:g}" fill="{_paint(colour)}"{options}>'
                f"{escape(text)}</text>"
            )
        case Curve(points, stroke):
            path = f"M{_points(points[:1])}C{_points(points[1:])}"
            return f'<path d="{path}" fill="none" stroke="{_paint(stroke)}" stroke-width="1.2"/>'
        case Polygon(points, fill, stroke):
            return f'<polygon points="{_points(points)}" fill="{fill}" stroke="{_paint(stroke)}"/>'
        case _:
            assert_never(shape)
