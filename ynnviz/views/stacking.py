"""Several pictures as one image file."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator, Sequence

from ynnviz.views import style
from ynnviz.views.figures import figure_bytes
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Rectangle, Scene, Shape, Text, text_width

_PIXELS_PER_POINT = 96 / 72


def with_headings(pictures: Sequence[Picture], facts: Sequence[tuple[str, str]]) -> Iterator[Picture]:
    """The pictures, among strips that hold the words which HTML would put around them."""
    if facts:
        yield _strip("", " · ".join(f"{label}: {value}" for label, value in facts))
    for picture in pictures:
        yield _strip(picture.title, picture.caption, picture.legend)
        yield picture


def _strip(title: str, caption: str, legend: Sequence[tuple[str, str]] = ()) -> Picture:
    title, caption = style.printable(title), style.printable(caption)
    left = 6 + (1.15 * text_width(title, 13) + 10) * bool(title)
    shapes: list[Shape] = [Text(6, 24, title, 13, bold=True), Text(left, 24, caption)]
    left += text_width(caption, 11) + 16
    for label, colour in legend:
        shapes += [Rectangle(left, 15, 10, 10, colour), Text(left + 14, 24, label)]
        left += text_width(label, 11) + 26
    return Picture.of_scene(Scene(left, 32, [Group(shapes)]), title)


def stacked_svg(pictures: Sequence[Picture]) -> str:
    parts, width, top = [], 0.0, 0.0
    for picture in pictures:
        parts.append(f'<g transform="translate(0,{top:g})">{picture.svg}</g>')
        width, top = max(width, _pixels(picture.svg, "width")), top + _pixels(picture.svg, "height")
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{top:g}">'
        f'<rect width="100%" height="100%" fill="{style.PAPER}"/>{"".join(parts)}</svg>'
    )


def _pixels(svg: str, side: str) -> float:
    found = re.search(rf' {side}="([\d.e+]+)(pt)?"', svg)
    assert found is not None
    return float(found[1]) * (_PIXELS_PER_POINT if found[2] else 1)


def stacked_png(pictures: Sequence[Picture]) -> bytes:
    from PIL import Image

    images = [Image.open(io.BytesIO(figure_bytes(picture.figure(), "png"))) for picture in pictures]
    size = max(image.width for image in images), sum(image.height for image in images)
    sheet, top, stream = Image.new("RGB", size, style.PAPER), 0, io.BytesIO()
    for image in images:
        sheet.paste(image, (0, top))
        top += image.height
    sheet.save(stream, "png")
    return stream.getvalue()
