"""All that a runtime holds as one bar, which goes above the picture of its arena."""

from __future__ import annotations

from dataclasses import replace

from ynncore.performance.memory_use import MemoryUse
from ynnviz.views import style
from ynnviz.views.scene import Group, Rectangle, Scene, Shape, Text, text_width

_LEFT, _WIDTH, _BAR, _ROW, _FONT = 10, 620, 20, 17, 11
_COLUMNS = 4
_HUES = (style.PURPLE, style.VERMILION, style.GREEN, style.BLUE, style.SKY, style.GREY, style.ORANGE)


def _uses(use: MemoryUse) -> list[tuple[str, int, str]]:
    """The name, the bytes and the colour of each use that has any bytes."""
    sizes = {
        "weights": use.weights,
        "packed copies": use.packed,
        "state": use.state,
        "arena": use.arena,
        "scratch": use.scratch,
        "spare": use.spare,
        "outputs": use.outputs,
    }
    pairs = zip(sizes.items(), _HUES, strict=True)
    return [(name, size, style.tint(hue, 0.6)) for (name, size), hue in pairs if size]


def total_text(use: MemoryUse) -> str:
    """Such as "3 MiB in all (weights 2 MiB, arena 1 MiB)"."""
    uses = ", ".join(f"{name} {style.byte_size(size)}" for name, size, _ in _uses(use))
    return f"{style.byte_size(use.total)} in all ({uses or 'nothing'})"


def under_the_total(scene: Scene, use: MemoryUse) -> Scene:
    """`scene`, which has only rectangles and text, moved down to make room for the bar."""
    heading = f"{style.byte_size(use.total)} held in all"
    if use.spilled:
        heading += f", and {style.byte_size(use.spilled)} of weights in a temporary file"
    shapes: list[Shape] = [Text(_LEFT, 15, heading, _FONT, bold=True)]
    left, bottom = float(_LEFT), 22.0
    for place, (name, size, fill) in enumerate(_uses(use)):
        width = _WIDTH * size / use.total
        x, y = _LEFT + place % _COLUMNS * _WIDTH / _COLUMNS, 28 + _BAR + place // _COLUMNS * _ROW
        shapes += [Rectangle(left, 22, width, _BAR, fill), Rectangle(x, y, 10, 10, fill, radius=2)]
        shapes.append(Text(x + 15, y + 9, f"{name} {style.byte_size(size)}", _FONT))
        left, bottom = left + width, y + _ROW + 8
    moved = (
        replace(
            group,
            shapes=[replace(s, y=s.y + bottom) for s in group.shapes if isinstance(s, Rectangle | Text)],
        )
        for group in scene.groups
    )
    width = max(scene.width, _WIDTH + 2 * _LEFT, text_width(heading, _FONT, bold=True))
    return Scene(width, scene.height + bottom, [Group(shapes, role="axes"), *moved])
