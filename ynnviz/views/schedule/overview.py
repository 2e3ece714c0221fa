"""A schedule's map: its kernels as boxes in rows, joined by buffers whose width is their bytes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from ynnviz.views import style
from ynnviz.views.scene import Rectangle, Shape, Text, text_width
from ynnviz.views.schedule.boxes import MapBox, MapScale, map_box
from ynnviz.views.schedule.pieces import Drawing, Piece, fitted
from ynnviz.views.schedule.shown import ShownSchedule
from ynnviz.views.schedule.stops import Stack, Stop, links_of, stacks_of, stops_of
from ynnviz.views.schedule.wiring import GAP, MapRow, Wiring

MOST_STACKS = 150
"""A longer map shows this many, round the kernel that is open."""
_NARROW_GAP, _EDGE, _ROW_GAP = 14, 14, 10
_BLOCK_HEAD, _BLOCK_MARGIN = 18, 5


class Overview:
    """The map of the kernels round `focus`. Those in `outlined` are drawn as open."""

    def __init__(
        self,
        shown: ShownSchedule,
        width: float,
        focus: int,
        outlined: Collection[int] = (),
        most_stacks: int = MOST_STACKS,
    ) -> None:
        self.shown, every = shown, stacks_of(shown, stops_of(shown.flow))
        middle = next(place for place, stack in enumerate(every) if focus in _kernels(stack))
        first = max(min(middle - most_stacks // 2, len(every) - most_stacks), 0)
        self._stacks = stacks = every[first : first + most_stacks]
        self._left_out = len(shown.schedule.groups) - sum(len(_kernels(stack)) for stack in stacks)
        self._blocks = [stack[0].block for stack in stacks]
        scale = MapScale.of(shown, [stop for stack in stacks for stop in stack])
        self._wiring = Wiring(shown, links_of(shown.flow, stacks), scale)
        self._scopes = {block: self._scope(block) for block in set(self._blocks)}
        self._boxes: list[MapBox] = [
            map_box(shown, stack, self._scopes[stack[0].block], scale, outlined) for stack in stacks
        ]
        self._areas: list[Rectangle] = []
        self._rows = self._laid_out(width)
        self._width = max(area.x + area.width for area in self._areas) + (GAP if self._rows[1:] else 6)

    @property
    def piece(self) -> Piece:
        last = self._rows[-1]
        return Piece(self._width, last.top + last.height + (16 if self._left_out else 0), self._paint)

    def kernel_areas(self) -> Iterator[tuple[Stop, Rectangle]]:
        """Where each kernel's box is, from the map's top left corner."""
        for stack, box, area in zip(self._stacks, self._boxes, self._areas, strict=True):
            for stop, part in zip(stack, box.kernel_areas, strict=False):
                yield stop, replace(part, x=area.x + part.x, y=area.y + part.y)

    def _scope(self, block: int | None) -> str:
        """What the names in a repeated block's first repeat have in common."""
        stops = (
            stop for stack in self._stacks for stop in stack if block is not None and stop.block == block
        )
        kernels = (stop.kernels[0] for stop in stops if stop.kernels)
        return self.shown.scope(name for kernel in kernels for name in self.shown.stages_in(kernel))

    def _laid_out(self, width: float) -> list[MapRow]:
        rows, bottom = [], 0.0
        for lefts in self._broken_into_rows(width):
            has_block = any(self._blocks[place] is not None for place in lefts)
            top = bottom + (_BLOCK_HEAD if has_block else 0)
            pieces = {place: self._boxes[place].piece for place in lefts}
            self._areas += (
                Rectangle(lefts[place], top, each.width, each.height) for place, each in pieces.items()
            )
            rows.append(self._wiring.row(list(lefts), top, max(piece.height for piece in pieces.values())))
            bottom = top + rows[-1].height + _ROW_GAP
        return rows

    def _broken_into_rows(self, width: float) -> list[dict[int, float]]:
        """Each row's boxes, by their places, with their left edges."""
        rows: list[dict[int, float]] = [{}]
        x = 0.0 if self._blocks[0] is None else _BLOCK_MARGIN + 1
        for place, box in enumerate(self._boxes):
            is_last = place + 1 == len(self._boxes)
            if rows[-1] and x + box.piece.width + (0 if is_last else GAP) > width:
                rows.append({})
                x = _EDGE
            rows[-1][place] = x
            x += box.piece.width + (GAP if place in self._wiring.straight else _NARROW_GAP)
            if not is_last and self._blocks[place] != self._blocks[place + 1]:
                x += 2 * _BLOCK_MARGIN
        return rows

    def _paint(self, drawing: Drawing, x: float, y: float, height: float) -> None:
        areas = [replace(area, x=x + area.x, y=y + area.y) for area in self._areas]
        for row in self._rows:
            for block, places in groupby(row.places, self._blocks.__getitem__):
                if block is not None:
                    drawing.add(self._repeat(list(places), areas), "repeat")
        self._wiring.paint(drawing, self._rows, areas, Rectangle(x, y, self._width, height))
        for box, area in zip(self._boxes, areas, strict=True):
            box.piece.paint(drawing, area.x, area.y, area.height)
        if self._left_out:
            text = f"{style.plural(self._left_out, 'more kernel')} not drawn"
            drawing.add([Text(x, y + height - 3, text, 11, style.MUTED)])

    def _repeat(self, places: Sequence[int], areas: Sequence[Rectangle]) -> Iterator[Shape]:
        """A tinted ground behind one row's part of a repeated block, with how often it repeats."""
        first, last, block = areas[places[0]], areas[places[-1]], self._blocks[places[0]]
        left, top = first.x - _BLOCK_MARGIN, first.y - _BLOCK_HEAD
        width = last.x + last.width + _BLOCK_MARGIN - left
        height = max(areas[place].height for place in places) + _BLOCK_HEAD + 4
        yield Rectangle(left, top, width, height, style.wash(style.SKY, 0.13), style.SKY, 8, dashed=True)
        times, scope = f"×{self._stacks[places[0]][0].repeats}", self._scopes[block].rstrip("./")
        remark = f"{scope} and the like" if scope else "in a row"
        if places[0] > 0 and self._blocks[places[0] - 1] == block:
            remark = "continued"
        indent = text_width(times, 12, True) + 11
        yield Text(left + 6, top + 13, times, 12, bold=True)
        yield Text(left + indent, top + 13, fitted(remark, width - indent - 4, 10), 10, style.MUTED)


def _kernels(stack: Stack) -> list[int]:
    return [kernel for stop in stack for kernel in stop.kernels]
