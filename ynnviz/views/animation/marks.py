"""What an animation draws over its panels, and in which frames."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ynncore.analysis.loop_ranges import Box
from ynncore.ir.stage import Array
from ynncore.reports.frames import Frame, ThreadFrame, Touch
from ynncore.reports.upstream import hull
from ynnviz.views import style
from ynnviz.views.animation.panels import Panel, PanelLayout, ScratchPanel
from ynnviz.views.scene import Rectangle, Text

READ = style.YELLOW + "b0"
HELD = "#14181d"
READ_THICKNESS, WRITTEN_THICKNESS = 6, 2
"""In pixels. However thin a few rows are, those that are read show round those that are written."""
_COMPUTED_OPACITY = 0.3

Owner = TypeVar("Owner")


@dataclass
class Mark:
    """Seen from frame `start` until before `stop`. Higher layers cover lower ones."""

    shape: Rectangle | Text
    layer: int
    start: int
    stop: int


def marks_of(frames: Sequence[Frame], layout: PanelLayout) -> list[Mark]:
    marker = _Marker(layout, len(frames))
    for number, frame in enumerate(frames):
        marker.frame = number
        if number and frame[0].kernel != frames[number - 1][0].kernel:
            marker.end_kernel()
        for step in frame:
            marker.step(step)
    return sorted(marker.marks, key=lambda mark: mark.layer)


class _Marker:
    def __init__(self, layout: PanelLayout, count: int) -> None:
        self.layout, self.count, self.frame = layout, count, 0
        self.marks: list[Mark] = []
        self.lasting: dict[tuple[Array, int], dict[Hashable, Mark]] = {}
        self.held: dict[tuple[Array, int], Box] = {}
        self.arrays: dict[Array, Array] = {}

    def end_kernel(self) -> None:
        for owner in list(self.lasting):
            self._discard(owner)

    def step(self, step: ThreadFrame) -> None:
        colour = style.THREADS[step.thread]
        for buffer in step.allocated:
            if buffer in self.arrays:
                self._discard((self.arrays[buffer], step.thread))
        for touch in step.writes:
            self.arrays[touch.buffer] = touch.array
            if (storage := self.layout.storage.get(touch.array)) is not None:
                self._hold(touch, storage, step.thread)
        for array, box in merged((touch.array, touch.box) for touch in step.writes):
            panel = self.layout.panels[array]
            self._add(panel.rectangle(box, computed_fill(colour, panel.depth_share(box))), 0, self.count)
        for touches, layer, fill, least in (
            (step.reads, 1, READ, READ_THICKNESS),
            (step.writes, 2, colour, WRITTEN_THICKNESS),
        ):
            places = [(self.layout.panels[t.array], t.box) for t in touches if t.array in self.layout.panels]
            for touch in touches:
                if (storage := self.layout.storage.get(touch.array)) and step.thread in storage.panels:
                    places += [(storage.panels[step.thread], storage.view(cells)) for cells in touch.cells]
            for panel, box in merged(places):
                mark = panel.rectangle(box, fill)
                has_room = min(mark.width, mark.height) >= READ_THICKNESS
                self._add(
                    replace(mark, stroke=colour) if has_room else thickened(mark, least),
                    layer,
                    self.frame + 1,
                )

    def _add(self, shape: Rectangle | Text, layer: int, stop: int) -> Mark:
        self.marks.append(Mark(shape, layer, self.frame, stop))
        return self.marks[-1]

    def _keep(self, owner: tuple[Array, int], key: Hashable, shape: Rectangle | Text, layer: int) -> None:
        """A mark that lasts until its storage is allocated again, or another takes its key."""
        kept = self.lasting.setdefault(owner, {})
        if key in kept:
            kept[key].stop = self.frame
        kept[key] = self._add(shape, layer, self.count)

    def _discard(self, owner: tuple[Array, int]) -> None:
        self.held.pop(owner, None)
        for mark in self.lasting.pop(owner, {}).values():
            mark.stop = self.frame

    def _hold(self, touch: Touch, storage: ScratchPanel, thread: int) -> None:
        owner, panel = (touch.array, thread), storage.panels[thread]
        for cells in touch.cells:
            filled = panel.rectangle(storage.view(cells), style.tint(style.THREADS[thread], 0.35))
            self._keep(owner, cells, filled, 0)
        written = hull(self.held.get(owner, touch.box), touch.box)
        held = self.held[owner] = tuple(
            part[-room:] for part, room in zip(written, storage.shape, strict=True)
        )
        outline = self.layout.panels[touch.array].rectangle(held, stroke=HELD)
        self._keep(owner, "held", thickened(outline, READ_THICKNESS + 3), 3)
        if storage.ring is not None:
            size = storage.shape[storage.ring]
            for position in touch.box[storage.ring][-size:]:
                if (label := _slot_label(panel, storage.ring, position % size, position)) is not None:
                    self._keep(owner, position % size, label, 3)


def computed_fill(colour: str, depth_share: float) -> str:
    """Pale, so that it darkens where work is repeated. Parts of the hidden axes add up to one coat."""
    return style.wash(colour, 1 - (1 - _COMPUTED_OPACITY) ** depth_share)


def thickened(mark: Rectangle, least: float) -> Rectangle:
    """Grown about its middle until neither side is under `least` pixels."""
    width, height = max(mark.width, least), max(mark.height, least)
    x, y = mark.x - (width - mark.width) / 2, mark.y - (height - mark.height) / 2
    return replace(mark, x=x, y=y, width=width, height=height)


def merged(places: Iterable[tuple[Owner, Box]]) -> list[tuple[Owner, Box]]:
    """Boxes of one owner joined wherever their union is a box."""
    joined: list[tuple[Owner, Box]] = []
    for owner, box in dict.fromkeys(places):
        while other := next((each for each in joined if each[0] == owner and _adjoin(each[1], box)), None):
            joined.remove(other)
            box = hull(box, other[1])
        joined.append((owner, box))
    return joined


def _adjoin(first: Box, second: Box) -> bool:
    differing = [(a, b) for a, b in zip(first, second, strict=True) if a != b]
    touching = len(differing) == 1 and all(a.start <= b.stop and b.start <= a.stop for a, b in differing)
    return touching or hull(first, second) in (first, second)


def _slot_label(panel: Panel, axis: int, slot: int, position: int) -> Text | None:
    """Which row or column a ring's slot holds."""
    whole = panel.whole
    if axis == panel.down and panel.cell_height >= 8:
        return Text(
            whole.x + whole.width + 4, whole.y + (slot + 0.5) * panel.cell_height + 3, str(position), 9
        )
    if axis == panel.across and panel.cell_width >= 6 * len(str(position)):
        x = whole.x + (slot + 0.5) * panel.cell_width
        return Text(x, whole.y + whole.height + 11, str(position), 9, anchor="middle")
    return None
