"""Scenes of rectangles and text as a GIF. Pillow paints them, since matplotlib would take minutes."""

from __future__ import annotations

import io
from collections.abc import Callable
from functools import cache, lru_cache

import numpy as np
from matplotlib.font_manager import FontProperties, findfont
from PIL import Image, ImageDraw, ImageFont

from ynnviz.views import style
from ynnviz.views.scene import Rectangle, Scene, Text


def gif_of(scene_at: Callable[[int], Scene], count: int, milliseconds: int) -> bytes:
    """All frames share the colours of a few, since choosing them is the slow part."""
    samples = [_painted(scene_at(number)) for number in range(count - 1, -1, -max(count // 6, 1))]
    palette = Image.fromarray(np.vstack(list(map(np.asarray, samples)))).quantize(
        method=Image.Quantize.MAXCOVERAGE
    )
    images = (_painted(scene_at(n)).quantize(palette=palette, dither=Image.Dither.NONE) for n in range(count))
    stream = io.BytesIO()
    next(images).save(
        stream, "GIF", save_all=True, append_images=images, duration=milliseconds, loop=0, optimize=False
    )
    return stream.getvalue()


def _painted(scene: Scene) -> Image.Image:
    image = Image.new("RGB", (round(scene.width), round(scene.height)), style.PAPER)
    pen = ImageDraw.Draw(image, "RGBA")
    for shape in (shape for group in scene.groups for shape in group.shapes):
        if isinstance(shape, Text):
            mask, (left, top) = _lettering(shape.text, shape.size, shape.bold, shape.monospace, shape.anchor)
            image.paste(shape.colour, (round(shape.x) + left, round(shape.y) + top), mask)
        elif isinstance(shape, Rectangle):
            left, top = round(shape.x), round(shape.y)
            right, bottom = round(shape.x + shape.width), round(shape.y + shape.height)
            if shape.fill != "none" and right > left and bottom > top:
                pen.rectangle((left, top, right - 1, bottom - 1), shape.fill)
            if shape.stroke != "none":
                pen.rectangle((left, top, right, bottom), outline=shape.stroke)
    return image


@lru_cache(maxsize=512)
def _lettering(
    text: str, size: float, bold: bool, monospace: bool, anchor: str
) -> tuple[Image.Image, tuple[int, int]]:
    """The text as a mask, and where its corner lies from the anchor."""
    font, placing = _font(size, bold, monospace), {"start": "ls", "middle": "ms", "end": "rs"}[anchor]
    left, top, right, bottom = map(int, font.getbbox(text, anchor=placing))
    mask = Image.new("L", (max(right - left, 1), max(bottom - top, 1)))
    ImageDraw.Draw(mask).text((-left, -top), text, 255, font, placing)
    return mask, (left, top)


@cache
def _font(size: float, bold: bool, monospace: bool) -> ImageFont.FreeTypeFont:
    families = [*style.MONOSPACE] if monospace else [*style.FONTS, "DejaVu Sans"]
    return ImageFont.truetype(
        findfont(FontProperties(family=families, weight="bold" if bold else "normal")), size
    )
