"""The buffers on a schedule's map, as bands whose width is their bytes.

One that goes to the next box runs straight across. Any other runs in a lane below the boxes, from row to
row, until its last reader has it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ynnviz.views import style
from ynnviz.views.scene import Polygon, Rectangle, Shape, Text
from ynnviz.views.schedule.boxes import FLOW_LEVEL, MapScale
from ynnviz.views.schedule.pieces import ARROW, Drawing, arrow
from ynnviz.views.schedule.shown import ShownSchedule
from ynnviz.views.schedule.stops import Link

GAP = 48
"""The room between two boxes for a buffer and its size."""
_MOST_LANES = 6
_LANE = style.wash(style.MUTED, 0.5)
_SIZE = 9.5
_THICKEST_STEM = 3


@dataclass(frozen=True)
class MapRow:
    """`lanes` gives the level below the row's top of each link that runs under it."""

    places: Sequence[int]
    top: float
    height: float
    lanes: dict[Link, float]


class Wiring:
    """`straight` has the link from each box, by its place, that runs straight to the next."""

    def __init__(self, shown: ShownSchedule, links: Sequence[Link], scale: MapScale) -> None:
        self._shown, self._links, self._scale = shown, links, scale
        self.straight = {link.source: link for link in links if link.targets[0] == link.source + 1}

    def row(self, places: Sequence[int], top: float, tallest: float) -> MapRow:
        """Shorter links lie nearer the boxes, and share a lane where they do not meet."""
        passing = (
            link for link in self._links if link.source <= places[-1] and link.targets[-1] >= places[0]
        )
        lanes: list[list[Link]] = []
        for link in sorted(
            filter(self._far_targets, passing), key=lambda link: link.targets[-1] - link.source
        ):
            free = next((lane for lane in lanes if not any(_meet(link, other) for other in lane)), None)
            if free is None:
                lanes.append([link])
            else:
                free.append(link)
        height, levels = tallest + 4, dict[Link, float]()
        for lane in lanes[:_MOST_LANES]:
            has_label = any(link.source in places and not self._is_straight(link) for link in lane)
            thickness = max(self._scale.thickness(link.buffer) for link in lane)
            height += (10 if has_label else 5) + thickness
            levels |= dict.fromkeys(lane, height - thickness / 2)
        return MapRow(places, top, height, levels)

    def paint(
        self, drawing: Drawing, rows: Sequence[MapRow], areas: Sequence[Rectangle], whole: Rectangle
    ) -> None:
        """`areas` are the boxes', and `whole` is the map's."""
        for row in rows:
            for link in row.lanes:
                drawing.add(self._lane(link, row, areas, whole), "link", tooltip=self._tooltip(link))
        for place, link in self.straight.items():
            shapes = self._across(link, areas[place], areas[place + 1], whole.x)
            drawing.add(shapes, "link", tooltip=self._tooltip(link))

    def _is_straight(self, link: Link) -> bool:
        return self.straight.get(link.source) is link

    def _far_targets(self, link: Link) -> tuple[int, ...]:
        return link.targets[1:] if self._is_straight(link) else link.targets

    def _tooltip(self, link: Link) -> str:
        name = self._shown.text(link.buffer.array.name)
        return f"{name}\n{style.byte_size(link.buffer.bytes)}, stored whole"

    def _across(self, link: Link, source: Rectangle, target: Rectangle, left_edge: float) -> list[Shape]:
        """At the end of a row it runs off the edge, and comes back at the start of the next."""
        thickness, size = self._scale.thickness(link.buffer), style.byte_size(link.buffer.bytes)
        start, level = source.x + source.width, source.y + FLOW_LEVEL
        above = level - 4 - max(thickness / 2, 3)
        if source.y == target.y:
            label = Text((start + target.x) / 2, above, size, _SIZE, anchor="middle")
            return [*arrow(start, target.x, level, thickness), label]
        leaving = Rectangle(start, level - thickness / 2, GAP - 4, thickness, ARROW)
        arriving = arrow(left_edge, target.x, target.y + FLOW_LEVEL, thickness)
        return [leaving, Text(start + 7, above, size, _SIZE), *arriving]

    def _lane(self, link: Link, row: MapRow, areas: Sequence[Rectangle], whole: Rectangle) -> Iterator[Shape]:
        """Down from the writer, along, and up into each reader."""
        thickness = self._scale.thickness(link.buffer)
        top, stem = whole.y + row.top + row.lanes[link] - thickness / 2, min(thickness, _THICKEST_STEM)
        left, right = whole.x, whole.x + whole.width
        if link.source in row.places:
            area = areas[link.source]
            left, bottom = area.x + area.width * 0.7, area.y + area.height
            yield Rectangle(left, bottom, stem, top - bottom, _LANE)
            if not self._is_straight(link):
                yield Text(left + stem + 3, top - 2, style.byte_size(link.buffer.bytes), _SIZE)
        for target in (place for place in self._far_targets(link) if place in row.places):
            area, arriving = areas[target], [each for each in row.lanes if target in self._far_targets(each)]
            middle = area.x + min(10 + 10 * arriving.index(link), area.width * 0.6)
            bottom = area.y + area.height
            yield Rectangle(middle - stem / 2, bottom + 5, stem, top - bottom - 5, _LANE)
            yield Polygon([(middle - 4, bottom + 6), (middle, bottom), (middle + 4, bottom + 6)], ARROW)
            if target == link.targets[-1]:
                right = middle + stem / 2
        yield Rectangle(left, top, right - left, thickness, _LANE)


def _meet(first: Link, second: Link) -> bool:
    return first.source < second.targets[-1] and second.source < first.targets[-1]
