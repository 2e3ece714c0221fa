"""A tensor as a rectangle, with the threads' shares, the present band and the register tile marked."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, product

from ynncore.analysis.loop_ranges import Box
from ynncore.reports.kernel_facts import Seam, StageFacts
from ynnviz.views import style
from ynnviz.views.scene import Rectangle, Shape, Text
from ynnviz.views.schedule.kernel.axes import AxisRoles
from ynnviz.views.schedule.pieces import RULE, Drawing

SHARE_OPACITY = 0.22
REPEATED = style.wash(style.VERMILION, 0.6)
_MOST_STRIPS = 12
_FINEST_PITCH = 6
"""Lines that would be closer than this many pixels are thinned out."""
_LEAST_BAND = 3
_LEAST_TILE = 5
_LARGEST_CELL = 16
_DEPTH = 2.5


@dataclass(frozen=True)
class Plane:
    shape: tuple[int, ...]
    roles: AxisRoles
    area: Rectangle

    @staticmethod
    def within(shape: Sequence[int], roles: AxisRoles, room: Rectangle) -> Plane:
        """As large as the room, unless it has only a few cells along a side."""
        plane = Plane(tuple(shape), roles, room)
        width, height = (
            min(room.width, plane.columns * _LARGEST_CELL),
            min(room.height, plane.rows * _LARGEST_CELL),
        )
        x, y = room.x + (room.width - width) / 2, room.y + (room.height - height) / 2
        return replace(plane, area=Rectangle(x, y, width, height))

    @property
    def rows(self) -> int:
        return max(math.prod(self.shape[axis] for axis in self.roles.down), 1)

    @property
    def columns(self) -> int:
        return 1 if self.roles.across is None else max(self.shape[self.roles.across], 1)

    def rectangles(
        self, box: Box, fill: str = "none", stroke: str = "none", least: float = 1
    ) -> list[Rectangle]:
        """A box that spans several planes is a strip in each. None is thinner than `least` pixels."""
        area, columns = self.area, range(1) if self.roles.across is None else box[self.roles.across]
        x, width = _stretch(columns, self.columns, area.x, area.width, least)
        places = (_stretch(rows, self.rows, area.y, area.height, least) for rows in self._strips(box))
        return [Rectangle(x, y, width, height, fill, stroke) for y, height in places] if all(box) else []

    def _strips(self, box: Box) -> list[range]:
        inner, outer, stride = range(1), list[range](), 1
        for axis in reversed(self.roles.down):
            part = range(box[axis].start * stride, box[axis].stop * stride, stride)
            if len(inner) == stride and not outer:
                inner = range(part.start, part.stop)
            else:
                outer.append(part)
            stride *= max(self.shape[axis], 1)
        if math.prod(map(len, outer)) <= _MOST_STRIPS:
            return [range(inner.start + sum(starts), inner.stop + sum(starts)) for starts in product(*outer)]
        # Fewer and thicker strips stand for them, in the same proportion to their gaps.
        first, period = sum(part[0] for part in outer), outer[0].step
        scale = (sum(part[-1] for part in outer) + period - first) / period / _MOST_STRIPS
        ends = ((n * period + inner.start, n * period + inner.stop) for n in range(_MOST_STRIPS))
        return [range(first + int(start * scale), first + math.ceil(stop * scale)) for start, stop in ends]

    def depth_share(self, box: Box) -> float:
        """How much of the axes that are not drawn a box covers."""
        hidden = (axis for axis in range(len(box)) if axis not in (*self.roles.down, self.roles.across))
        return math.prod(len(box[axis]) / max(self.shape[axis], 1) for axis in hidden)

    def register(self, drawing: Drawing, name: str) -> None:
        """Make it the place where an animation marks that array, unless the array has one."""
        drawing.arrays.setdefault(name, partial(self.rectangles, least=0))
        drawing.depths.setdefault(name, self.depth_share)

    def back(self) -> Iterator[Shape]:
        """The empty tensor, with sheets behind it if it has axes that are not drawn."""
        area = self.area
        if math.prod(self.shape) > self.rows * self.columns:
            for depth in (2 * _DEPTH, _DEPTH):
                yield replace(area, x=area.x + depth, y=area.y - depth, fill=style.CARD, stroke=RULE)
        yield replace(area, fill=style.CARD)

    def front(self) -> Iterator[Shape]:
        """Lines between the cells if they are large enough to see, or else between the planes."""
        area, faint = self.area, style.wash(style.MUTED, 0.25)
        rows, per_plane = self.rows, max(self.shape[self.roles.down[-1]], 1) if self.roles.down else 1
        for count, colour in ((rows, faint), (rows // per_plane, RULE)):
            for line in range(1, count if area.height / count >= _FINEST_PITCH else 0):
                yield Rectangle(area.x, area.y + line * area.height / count - 0.5, area.width, 1, colour)
        for line in range(1, self.columns if area.width / self.columns >= _FINEST_PITCH else 0):
            yield Rectangle(area.x + line * area.width / self.columns - 0.5, area.y, 1, area.height, faint)
        yield replace(area, stroke=style.MUTED)

    def seams(self, seam: Seam) -> Iterator[Rectangle]:
        """Where bands meet. Those that overlap are as thick, beside the gaps, as the overlap is."""
        area, is_across = self.area, seam.axis == self.roles.across
        if is_across:
            length, cells = area.width, self.columns
        elif seam.axis in self.roles.down:
            outer = self.roles.down[: self.roles.down.index(seam.axis) + 1]
            length, cells = area.height, math.prod(self.shape[axis] for axis in outer)
        else:
            return
        pitch = length * seam.pitch / max(cells, 1)
        if pitch < _FINEST_PITCH and not seam.overlap and seam.pitch == 1:
            return
        pitch *= math.ceil(_FINEST_PITCH / pitch)
        thickness = max(pitch * min(seam.overlap / seam.pitch, 0.85), 1)
        fill = REPEATED if seam.overlap else style.wash(style.MUTED, 0.35)
        for line in range(1, math.ceil(length / pitch - 0.01)):
            start = line * pitch
            size = min(thickness, length - start)
            if is_across:
                yield Rectangle(area.x + start, area.y, size, area.height, fill)
            else:
                yield Rectangle(area.x, area.y + start, area.width, size, fill)


def _stretch(cells: range, count: int, start: float, length: float, least: float) -> tuple[float, float]:
    size = min(max(len(cells) * length / count, least), length)
    return start + min(cells.start * length / count, length - size), size


def shares(plane: Plane, stage: StageFacts) -> Iterator[Shape]:
    """Each thread's share in its colour, and what is computed more than once."""
    for thread, share in enumerate(stage.shares):
        fill = style.wash(style.THREADS[thread], SHARE_OPACITY)
        yield from (part for box in share for part in plane.rectangles(box, fill))
    for seam in stage.seams:
        yield from plane.seams(seam)
    for first, second in combinations(stage.shares if stage.elements.ratio > 1 else (), 2):
        for one, other in product(first, second):
            both = tuple(
                range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(one, other, strict=True)
            )
            yield from plane.rectangles(both, REPEATED, least=1.5)


def thread_names(plane: Plane, stage: StageFacts) -> Iterator[Text]:
    """In the corner of each share that has room for one, and that is no other's too."""
    taken: list[tuple[float, float]] = []
    for thread, share in enumerate(stage.shares if len(stage.shares) > 1 else ()):
        parts = [part for box in share for part in plane.rectangles(box)]
        part = max(parts, key=lambda part: part.width * part.height, default=Rectangle(0, 0, 0, 0))
        corner = part.x + part.width - 3, part.y + part.height - 4
        is_clear = all(abs(corner[0] - x) > 40 or abs(corner[1] - y) > 10 for x, y in taken)
        if part.width >= 44 and part.height >= 14 and is_clear:
            taken.append(corner)
            yield Text(*corner, f"thread {thread}", 9, anchor="end")


def present(plane: Plane, stage: StageFacts) -> Iterator[Shape]:
    """Each thread's band at one moment, and in it the elements that its innermost loops cover."""
    for thread, band in enumerate(stage.bands):
        yield from plane.rectangles(band, style.THREADS[thread], least=_LEAST_BAND)
        tile = []
        for part, extent in zip(band, stage.tile, strict=True):
            start = len(part) // max(extent, 1) // 3 * extent
            tile.append(part[start : start + extent])
        for outline in plane.rectangles(tuple(tile), stroke=style.INK, least=_LEAST_TILE)[:1]:
            yield replace(outline, weight=1.4)


def cut_axes(stage: StageFacts) -> set[int]:
    """The axes along which a thread's share or band is less than the whole."""
    boxes = [*stage.bands, *(box for share in stage.shares for box in share)]
    return {axis for axis, extent in enumerate(stage.shape) if any(len(box[axis]) < extent for box in boxes)}
