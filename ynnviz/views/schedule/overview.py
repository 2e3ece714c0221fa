"""A schedule's map: its kernels as boxes in rows, joined by buffers whose width is their bytes.

A buffer that goes to the next box runs straight across. Any other runs in a lane below the boxes, from row
to row, until its last reader has it.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from ynnviz.views import style
from ynnviz.views.scene import Polygon, Rectangle, Shape, Text, text_width
from ynnviz.views.schedule.boxes import FLOW_LEVEL, kernel_box, terminal_pill
from ynnviz.views.schedule.pieces import ARROW, Drawing, Piece, arrow, fitted
from ynnviz.views.schedule.shown import ShownSchedule
from ynnviz.views.schedule.stops import Link, Stop, links_of, stops_of

MOST_STOPS = 150
"""A longer map shows this many, round the kernel that is open."""
_GAP, _NARROW_GAP, _EDGE = 48, 14, 14
_THICKEST = 11
_MOST_LANES = 6
_BLOCK_HEAD = 18
_LANE = style.wash(style.MUTED, 0.5)
_SIZE = 9.5


@dataclass
class _Row:
    """`lanes` gives the level below the row's top of each link that runs under it."""

    places: list[int] = field(default_factory=list)
    top: float = 0
    height: float = 0
    lanes: dict[Link, float] = field(default_factory=dict)


class Overview:
    """`areas` has the rectangle of each of `stops`, from the map's top left corner.

    The map is of the kernels round `focus`, and those in `outlined` are drawn as open.
    """

    def __init__(
        self,
        shown: ShownSchedule,
        width: float,
        focus: int,
        outlined: Collection[int] = (),
        most_stops: int = MOST_STOPS,
    ) -> None:
        self.shown, every = shown, stops_of(shown.flow)
        middle = next(place for place, stop in enumerate(every) if focus in stop.kernels)
        first = max(min(middle - most_stops // 2, len(every) - most_stops), 0)
        self.stops = stops = every[first : first + most_stops]
        self._left_out = sum(len(s.kernels) for s in every) - sum(len(s.kernels) for s in stops)
        self._links = links_of(shown.flow, stops)
        self._direct = {link.source: link for link in self._links if link.targets[0] == link.source + 1}
        self._largest = max((link.buffer.bytes for link in self._links), default=0) or 1
        self._scopes = {
            block: self._scope(list(members)) for block, members in groupby(stops, lambda s: s.block)
        }
        longest = max(sum(shown.times_ns[kernel] for kernel in stop.kernels) for stop in stops) or 1
        self._boxes = [
            kernel_box(
                shown, stop, self._scopes[stop.block], longest, not set(outlined).isdisjoint(stop.kernels)
            )
            if stop.kernels
            else terminal_pill(stop)
            for stop in stops
        ]
        self.areas: list[Rectangle] = []
        self._rows = self._broken_into_rows(width)
        self._width = max(area.x + area.width for area in self.areas) + (_GAP if self._rows[1:] else 6)

    @property
    def piece(self) -> Piece:
        last = self._rows[-1]
        return Piece(self._width, last.top + last.height + (16 if self._left_out else 0), self._paint)

    def _scope(self, stops: Sequence[Stop]) -> str:
        if stops[0].block is None:
            return ""
        return self.shown.scope(
            name for stop in stops for k in stop.kernels[:1] for name in self.shown.stages_in(k)
        )

    def _thickness(self, link: Link) -> float:
        return max(_THICKEST * link.buffer.bytes / self._largest, 1)

    def _broken_into_rows(self, width: float) -> list[_Row]:
        rows, lefts, x = [_Row()], [], 6.0 if self.stops[0].block is not None else 0.0
        for place, box in enumerate(self._boxes):
            if rows[-1].places and x + box.width + (_GAP if place + 1 < len(self._boxes) else 0) > width:
                rows.append(_Row())
                x = _EDGE
            rows[-1].places.append(place)
            lefts.append(x)
            blocks = {stop.block for stop in self.stops[place : place + 2]}
            x += box.width + (_GAP if place in self._direct else _NARROW_GAP) + (8 if len(blocks) > 1 else 0)
        bottom = 0.0
        for row in rows:
            has_block = any(self.stops[place].block is not None for place in row.places)
            row.top = bottom + (_BLOCK_HEAD if has_block else 0)
            self.areas += (
                Rectangle(lefts[p], row.top, self._boxes[p].width, self._boxes[p].height) for p in row.places
            )
            self._lay_lanes(row)
            bottom = row.top + row.height + 10
        return rows

    def _far_targets(self, link: Link) -> tuple[int, ...]:
        return link.targets[1:] if self._direct.get(link.source) is link else link.targets

    def _lay_lanes(self, row: _Row) -> None:
        """Shorter links lie nearer the boxes, and share a lane where they do not meet."""
        first, last = row.places[0], row.places[-1]
        passing = [
            k for k in self._links if self._far_targets(k) and k.source <= last and k.targets[-1] >= first
        ]
        lanes: list[list[Link]] = []
        for link in sorted(passing, key=lambda link: link.targets[-1] - link.source):
            free = (
                n
                for n in lanes
                if all(k.targets[-1] <= link.source or link.targets[-1] <= k.source for k in n)
            )
            if (lane := next(free, None)) is None:
                lanes.append(lane := [])
            lane.append(link)
        row.height = max(self._boxes[place].height for place in row.places) + 4
        for lane in lanes[:_MOST_LANES]:
            has_label = any(
                link.source >= first and self._direct.get(link.source) is not link for link in lane
            )
            thickness = max(map(self._thickness, lane))
            row.height += (10 if has_label else 5) + thickness
            row.lanes |= dict.fromkeys(lane, row.height - thickness / 2)

    def _paint(self, drawing: Drawing, x: float, y: float, height: float) -> None:
        for row in self._rows:
            drawing.add(self._blocks(row, x, y), "repeat")
            for link, level in row.lanes.items():
                drawing.add(
                    self._lane(row, link, x, y, y + row.top + level), "link", tooltip=self._tooltip(link)
                )
        for place, (box, area) in enumerate(zip(self._boxes, self.areas, strict=True)):
            if direct := self._direct.get(place):
                drawing.add(self._straight(direct, x, y), "link", tooltip=self._tooltip(direct))
            box.paint(drawing, x + area.x, y + area.y, box.height)
        if self._left_out:
            text = f"{style.plural(self._left_out, 'more kernel')} not drawn"
            drawing.add([Text(x, y + height - 3, text, 11, style.MUTED)])

    def _tooltip(self, link: Link) -> str:
        return (
            f"{self.shown.text(link.buffer.array.name)}\n{style.byte_size(link.buffer.bytes)}, stored whole"
        )

    def _straight(self, link: Link, x: float, y: float) -> list[Shape]:
        """At the end of a row it runs off the edge, and comes back at the start of the next."""
        source, target, thickness = (
            self.areas[link.source],
            self.areas[link.source + 1],
            self._thickness(link),
        )
        start, level = x + source.x + source.width, y + source.y + FLOW_LEVEL
        size = style.byte_size(link.buffer.bytes)
        if source.y == target.y:
            label = Text(
                (start + x + target.x) / 2, level - 4 - max(thickness / 2, 3), size, _SIZE, anchor="middle"
            )
            return [*arrow(start, x + target.x, level, thickness), label]
        leaving = Rectangle(start, level - thickness / 2, _GAP - 4, thickness, ARROW)
        label = Text(start + 3, level - 4 - max(thickness / 2, 3), size, _SIZE)
        return [leaving, label, *arrow(x, x + target.x, y + target.y + FLOW_LEVEL, thickness)]

    def _lane(self, row: _Row, link: Link, x: float, y: float, level: float) -> Iterator[Shape]:
        """Down from the writer, along, and up into each reader."""
        thickness, left, right = self._thickness(link), x, x + self._width
        stem = min(thickness, 3)
        if link.source in row.places:
            area = self.areas[link.source]
            left, bottom = x + area.x + area.width * 0.7, y + area.y + area.height
            yield Rectangle(left, bottom, stem, level - thickness / 2 - bottom, _LANE)
            if self._direct.get(link.source) is not link:
                yield Text(
                    left + stem + 3, level - thickness / 2 - 2, style.byte_size(link.buffer.bytes), _SIZE
                )
        for target in (place for place in self._far_targets(link) if place in row.places):
            area, rank = (
                self.areas[target],
                [k for k in row.lanes if target in self._far_targets(k)].index(link),
            )
            middle, bottom = x + area.x + min(10 + 10 * rank, area.width * 0.6), y + area.y + area.height
            yield Rectangle(middle - stem / 2, bottom + 5, stem, level - thickness / 2 - bottom - 5, _LANE)
            yield Polygon([(middle - 4, bottom + 6), (middle, bottom), (middle + 4, bottom + 6)], ARROW)
            right = middle + stem / 2 if target == link.targets[-1] else right
        yield Rectangle(left, level - thickness / 2, right - left, thickness, _LANE)

    def _blocks(self, row: _Row, x: float, y: float) -> Iterator[Shape]:
        """A tinted ground behind the stops that repeat, with how often they do."""
        for block, members in groupby(row.places, lambda place: self.stops[place].block):
            if block is None:
                continue
            places = list(members)
            first, last = self.areas[places[0]], self.areas[places[-1]]
            left, width = x + first.x - 5, last.x + last.width - first.x + 10
            height = max(self.areas[place].height for place in places) + _BLOCK_HEAD + 4
            top = y + row.top - _BLOCK_HEAD
            yield Rectangle(left, top, width, height, style.wash(style.SKY, 0.13), style.SKY, 8, dashed=True)
            times, scope = f"×{self.stops[places[0]].repeats}", self._scopes[block].rstrip("./")
            is_continued = places[0] > 0 and self.stops[places[0] - 1].block == block
            remark = "continued" if is_continued else f"{scope} and the like" if scope else "in a row"
            indent = text_width(times, 12, True) + 11
            yield Text(left + 6, top + 13, times, 12, bold=True)
            yield Text(left + indent, top + 13, fitted(remark, width - indent - 4, 10), 10, style.MUTED)
