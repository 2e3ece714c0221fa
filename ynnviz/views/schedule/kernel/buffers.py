"""The buffers that stand between stages: whole, a tile or a ring."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ynncore.analysis.loop_ranges import Box, ranges_of_sizes
from ynncore.reports.dataflow import Passed
from ynncore.reports.kernel_facts import StageFacts
from ynncore.reports.storage import cache_for, whole_bytes
from ynnviz.views import style
from ynnviz.views.scene import Curve, Polygon, Rectangle, Shape, Text
from ynnviz.views.schedule.kernel import words
from ynnviz.views.schedule.kernel.axes import AxisRoles, roles_of, stage_roles
from ynnviz.views.schedule.kernel.plane import REPEATED, Plane, cut_axes
from ynnviz.views.schedule.pieces import LINE, SMALL, Drawing, Piece, arrow, highlight, key_of, wrapped
from ynnviz.views.schedule.shown import ShownSchedule

WIDTH = 86
_GLYPH_WIDTH, _GLYPH_HEIGHT = 52, 44
_MOST_SLOTS = 8
_HELD, _FRESH = style.wash(style.SKY, 0.5), style.BLUE
_WHOLE = style.wash(style.MUTED, 0.45)

Caption = tuple[str, str, bool]
"""Its text, its colour and whether it is bold."""


def scratch_buffer(shown: ShownSchedule, stage: StageFacts, following: Sequence[str]) -> Piece:
    """A tile or a ring. `following` are the stages that are drawn next."""
    storage, roles = stage.storage, stage_roles(stage, cut_axes(stage))
    whole = whole_bytes(stage.stored.array, ranges_of_sizes(shown.sizes))
    below: list[Caption] = [
        (style.byte_size(storage.bytes), style.INK, True),
        (words.cache_text(cache_for(storage.bytes, shown.schedule.target)), style.INK, False),
    ]
    if storage.bytes < whole:
        below.append((f"not {style.byte_size(whole)}", style.MUTED, False))
    readers = shown.schedule.pipeline.readers[stage.name]
    below += _readers(shown, readers, following)

    def glyph(drawing: Drawing, area: Rectangle) -> list[Shape]:
        return _tile(stage, roles, area) if storage.ring is None else _ring(drawing, stage, roles, area)

    title = words.storage_title(stage, roles)
    tooltip = (
        f"{title} for {shown.text(stage.name)}\n{style.plural(storage.elements, 'element')} for each thread"
    )
    arrows = True, not set(readers).isdisjoint(following)
    return _buffer(shown, stage.name, [(title, style.INK, True)], glyph, below, arrows, tooltip)


def whole_buffer(shown: ShownSchedule, passed: Passed, is_written: bool, following: Sequence[str]) -> Piece:
    """An array that passes between kernels. If it `is_written` by the kernel before it, it needs no name."""
    name, array = passed.array.name, passed.array
    kind = "input" if passed.writer is None else "output" if passed.output else "stored whole"
    title = passed.output or ("" if is_written else shown.brief(name))
    above: list[Caption] = [(title, style.INK, True), (kind, style.MUTED if title else style.INK, not title)]
    below: list[Caption] = [
        (style.byte_size(passed.bytes), style.INK, True),
        (words.cache_text(cache_for(passed.bytes, shown.schedule.target)), style.INK, False),
    ]
    if passed.writer is not None and not is_written:
        above.append((f"by kernel {passed.writer + 1}", style.MUTED, False))
    opened = {kernel for each in following for kernel in shown.opened_with(shown.kernel_of[each])}
    nearby = (each for kernel in sorted(opened) for each in shown.stages_in(kernel))
    readers = [each for each in nearby if array in shown.schedule.stages[each].sources]
    is_read = not set(readers).isdisjoint(following)
    below += _readers(shown, readers, following)
    if is_written and not following and passed.readers:
        numbers = ", ".join(str(kernel + 1) for kernel in passed.readers)
        below.append(
            (f"for {'kernel' if len(passed.readers) == 1 else 'kernels'} {numbers}", style.MUTED, False)
        )

    def glyph(drawing: Drawing, area: Rectangle) -> list[Shape]:
        tensor = Plane(passed.shape, roles_of(passed.shape, range(array.rank)), area)
        tensor.register(drawing, name)
        return [replace(area, fill=_WHOLE, stroke=style.MUTED)]

    tooltip = f"{shown.text(name)}\n{words.shape_text(passed.shape)} · {array.dtype}, stored whole"
    return _buffer(shown, name, above, glyph, below, (is_written, is_read or not is_written), tooltip)


def _readers(shown: ShownSchedule, readers: Sequence[str], following: Sequence[str]) -> list[Caption]:
    """Those that no arrow leads to."""
    others = [shown.brief(name) for name in readers if name not in following]
    if not others:
        return []
    names = others[0] if len(others) == 1 else f"{others[0]} and {len(others) - 1} more"
    return [(f"{'also for' if len(others) < len(readers) else 'for'} {names}", style.MUTED, False)]


def _buffer(
    shown: ShownSchedule,
    name: str,
    above: Sequence[Caption],
    glyph: Callable[[Drawing, Rectangle], list[Shape]],
    below: Sequence[Caption],
    arrows: tuple[bool, bool],
    tooltip: str,
) -> Piece:
    """A glyph between captions, with arrows into it and out of it."""
    upper, lower = (
        [
            (line, colour, bold)
            for text, colour, bold in part
            for line in wrapped(text, WIDTH - 4, SMALL, bold)[:4]
        ]
        for part in (above, below)
    )
    top = len(upper) * (LINE - 1) + 5
    level, height = top + _GLYPH_HEIGHT / 2, top + _GLYPH_HEIGHT + len(lower) * (LINE - 1) + 5
    key = key_of("buffer", name) if name in shown.labels else ""

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        area = Rectangle(x + (WIDTH - _GLYPH_WIDTH) / 2, y + top, _GLYPH_WIDTH, _GLYPH_HEIGHT)
        shapes: list[Shape] = [
            Rectangle(x + 2, y - 2, WIDTH - 4, height + 2, radius=6),
            *glyph(drawing, area),
        ]
        shapes += arrow(x, area.x - 1, y + level) if arrows[0] else ()
        shapes += arrow(area.x + area.width + 1, x + WIDTH, y + level) if arrows[1] else ()
        for lines, start in ((upper, y + 10), (lower, area.y + area.height + 13)):
            for number, (line, colour, bold) in enumerate(lines):
                shapes.append(
                    Text(x + WIDTH / 2, start + number * (LINE - 1), line, SMALL, colour, bold, "middle")
                )
        drawing.add(shapes, "buffer", tooltip=tooltip, key=key)
        if key in shown.marked:
            drawing.add([highlight(x + 2, y - 2, WIDTH - 4, height + 2)], "difference")

    return Piece(WIDTH, height, paint, level, level)


def _tile(stage: StageFacts, roles: AxisRoles, area: Rectangle) -> list[Shape]:
    """The tile inside the outline of all that it stands in for, with the part that its neighbour repeats."""
    tensor, extents = Plane(stage.shape, roles, area), stage.storage.extents
    box = tuple(range(min(extent, whole)) for extent, whole in zip(extents, stage.shape, strict=True))
    shapes: list[Shape] = [replace(area, stroke=style.MUTED, dashed=True)]
    for part in tensor.rectangles(box, _FRESH, least=14)[:1]:
        tile = replace(
            part, x=area.x + (area.width - part.width) / 2, y=area.y + (area.height - part.height) / 2
        )
        if stage.storage.sides > 1:
            shapes.append(replace(tile, x=tile.x + 4, y=tile.y - 4, fill=_HELD))
        shapes.append(tile)
        for seam in (seam for seam in stage.seams if seam.overlap):
            share = min(seam.overlap / max(extents[seam.axis], 1), 1)
            is_across = seam.axis == roles.across
            width, height = (
                (tile.width * share, tile.height) if is_across else (tile.width, tile.height * share)
            )
            shapes.append(replace(tile, width=max(width, 2), height=max(height, 2), fill=REPEATED[:7]))
    return shapes


def _ring(drawing: Drawing, stage: StageFacts, roles: AxisRoles, area: Rectangle) -> list[Shape]:
    """Its slots, with those that one iteration fills darker, and an arrow from the last back to the first."""
    storage = stage.storage
    assert storage.ring is not None
    size, place = max(storage.extents[storage.ring], 1), storage.places[storage.ring]
    count, is_across = min(size, _MOST_SLOTS), storage.ring == roles.across
    x, y, width, height = area.x, area.y + 2, area.width - 9, area.height - 4

    def slot(number: int, fill: str, stroke: str = "none") -> Rectangle:
        if is_across:
            return Rectangle(x + number * width / count, y, width / count - 1.5, height, fill, stroke, 1.5)
        return Rectangle(x, y + number * height / count, width, height / count - 1.5, fill, stroke, 1.5)

    def slots_of(cells: Box, fill: str, stroke: str) -> list[Rectangle]:
        return [slot(number, fill, stroke) for number in {cell * count // size for cell in cells[place]}]

    drawing.slots[stage.name] = slots_of
    fresh = max(stage.turn[storage.ring] * count // size, 1)
    drawing.add([slot(number, _HELD) for number in range(count)], "detail")
    drawing.add([slot(number, _FRESH) for number in range(max(count - fresh, 0), count)], "present")
    right, top, bottom = x + width + 1, y + 3, y + height - 5
    back = Curve([(right, bottom), (right + 10, bottom), (right + 10, top), (right + 3, top)], style.INK)
    return [back, Polygon([(right - 1, top), (right + 5, top - 3.5), (right + 5, top + 3.5)], style.MUTED)]
