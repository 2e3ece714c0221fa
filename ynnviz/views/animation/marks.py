"""What an animation draws over its panels, and in which frames."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ynncore.analysis.loop_ranges import Box
from ynncore.ir.stage import Array
from ynncore.reports.frames import Frame, ThreadFrame, Touch
from ynncore.reports.upstream import hull
from ynnviz.views import style
from ynnviz.views.animation.panels import Panel, PanelLayout, ScratchPanel
from ynnviz.views.scene import Rectangle, Text

THREAD_COLOURS = (*style.SERIES[:6], "#7a5195", "#8c6d31")
READ = style.YELLOW + "b0"
HELD = "#14181d"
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
        colour = THREAD_COLOURS[step.thread]
        for buffer in step.allocated:
            if buffer in self.arrays:
                self._discard((self.arrays[buffer], step.thread))
        for touch in step.writes:
            self.arrays[touch.buffer] = touch.array
            if (storage := self.layout.storage.get(touch.array)) is not None:
                self._hold(touch, storage, step.thread)
        for array, box in _merged((touch.array, touch.box) for touch in step.writes):
            panel = self.layout.panels[array]
            opacity = 1 - (1 - _COMPUTED_OPACITY) ** panel.depth_share(box)
            self._add(panel.rectangle(box, f"{colour}{max(round(255 * opacity), 1):02x}"), 0, self.count)
        for touches, layer, fill in ((step.reads, 1, READ), (step.writes, 2, colour)):
            places = [(self.layout.panels[t.array], t.box) for t in touches if t.array in self.layout.panels]
            for touch in touches:
                if (storage := self.layout.storage.get(touch.array)) and step.thread in storage.panels:
                    places += [(storage.panels[step.thread], storage.view(cells)) for cells in touch.cells]
            for panel, box in _merged(places):
                self._add(panel.rectangle(box, fill, colour), layer, self.frame + 1)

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
            filled = panel.rectangle(storage.view(cells), style.tint(THREAD_COLOURS[thread], 0.35))
            self._keep(owner, cells, filled, 0)
        written = hull(self.held.get(owner, touch.box), touch.box)
        held = self.held[owner] = tuple(
            part[-room:] for part, room in zip(written, storage.shape, strict=True)
        )
        self._keep(owner, "held", self.layout.panels[touch.array].rectangle(held, stroke=HELD), 3)
        if storage.ring is not None:
            size = storage.shape[storage.ring]
            for position in touch.box[storage.ring][-size:]:
                if (label := _slot_label(panel, storage.ring, position % size, position)) is not None:
                    self._keep(owner, position % size, label, 3)


def _merged(places: Iterable[tuple[Owner, Box]]) -> list[tuple[Owner, Box]]:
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
