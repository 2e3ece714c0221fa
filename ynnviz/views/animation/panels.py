"""Where each array and each thread's storage is drawn in an animation."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import TYPE_CHECKING

from ynncore.analysis.loop_ranges import Box, Ranges
from ynncore.ir.stage import Array
from ynncore.reports.frames import Frame, shape_at
from ynncore.reports.labels import stage_labels
from ynncore.reports.storage import storage_of
from ynnviz.views import style
from ynnviz.views.scene import Group, Rectangle, Shape, Text, text_width

if TYPE_CHECKING:
    from ynncore.schedule.schedule import Schedule

WIDTH = 780
MARGIN = 12
_GAP = 26
_HEADING = 32
_LARGEST_CELL = 18
_PANELS_WITH_WEIGHTS = 8
_GRID = "#737d8a40"


@dataclass(frozen=True)
class Panel:
    """Axes `down` and `across` of a shape are drawn, if it has them, and the rest lie behind one another."""

    shape: tuple[int, ...]
    down: int | None
    across: int | None
    x: float = 0
    y: float = 0
    cell_width: float = 0
    cell_height: float = 0

    def extent(self, axis: int | None) -> int:
        return 1 if axis is None else max(self.shape[axis], 1)

    @property
    def whole(self) -> Rectangle:
        return Rectangle(
            self.x,
            self.y,
            self.extent(self.across) * self.cell_width,
            self.extent(self.down) * self.cell_height,
        )

    def rectangle(self, box: Box, fill: str = "none", stroke: str = "none") -> Rectangle:
        rows, columns = (range(1) if axis is None else box[axis] for axis in (self.down, self.across))
        x, y = self.x + columns.start * self.cell_width, self.y + rows.start * self.cell_height
        width, height = len(columns) * self.cell_width, len(rows) * self.cell_height
        least = 0 if stroke == "none" else 1
        return Rectangle(x, y, max(width, least), max(height, least), fill, stroke)

    def depth_share(self, box: Box) -> float:
        """How much of the axes that are not drawn a box covers."""
        hidden = (axis for axis in range(len(box)) if axis not in (self.down, self.across))
        return math.prod(len(box[axis]) / self.extent(axis) for axis in hidden)

    def grid(self) -> Iterator[Shape]:
        whole = self.whole
        for row in range(1, self.extent(self.down) if self.cell_height >= 6 else 0):
            yield Rectangle(self.x, self.y + row * self.cell_height - 0.5, whole.width, 1, _GRID)
        for column in range(1, self.extent(self.across) if self.cell_width >= 6 else 0):
            yield Rectangle(self.x + column * self.cell_width - 0.5, self.y, 1, whole.height, _GRID)
        yield replace(whole, stroke=style.MUTED)


@dataclass(frozen=True)
class ScratchPanel:
    """A stage's scratch memory, by thread. `axes` gives the buffer's axis for each of the stage's."""

    panels: dict[int, Panel]
    axes: tuple[int, ...]
    shape: tuple[int, ...]
    ring: int | None

    def view(self, cells: Box) -> Box:
        """A box of the buffer with the array's order of axes. A double buffer's second half lies below."""
        box = [cells[axis] for axis in self.axes]
        down = next(iter(self.panels.values())).down
        if len(cells) > len(box) and down is not None:
            rows = self.shape[down]
            box[down] = range(cells[0][0] * rows + box[down].start, cells[0][-1] * rows + box[down].stop)
        return tuple(box)


class PanelLayout:
    """`panels` has each array that is shown, and `storage` those that are kept in scratch memory."""

    def __init__(self, schedule: Schedule, frames: Sequence[Frame], sizes: Ranges) -> None:
        self._schedule, self._sizes = schedule, sizes
        self._labels = stage_labels(schedule.pipeline)
        self.panels: dict[Array, Panel] = {}
        self.storage: dict[Array, ScratchPanel] = {}
        self.back: list[Group] = []
        self._threads: dict[Array, set[int]] = {}
        for step in (step for frame in frames for step in frame):
            for touch in step.writes:
                self._threads.setdefault(touch.array, set()).add(step.thread)
        arrays = self._arrays()
        side = 200 if len(arrays) <= 3 else 150 if len(arrays) <= 12 else 84
        x, y, self.height = float(MARGIN), float(MARGIN), float(2 * MARGIN)
        for array in arrays:
            room = self._column(array, x, y, side, is_trial=True)[0]
            if x > MARGIN and x + room > WIDTH - MARGIN:
                x, y = MARGIN, self.height + MARGIN / 2
            self.height = max(self.height, self._column(array, x, y, side)[1] + MARGIN)
            x += room + _GAP

    @property
    def front(self) -> Group:
        stored = (panel for storage in self.storage.values() for panel in storage.panels.values())
        return Group(
            [shape for panel in (*self.panels.values(), *stored) for shape in panel.grid()], role="grid"
        )

    def _arrays(self) -> list[Array]:
        """Inputs, then stages in running order, each after its weights if there is room for those."""
        own = [*self._schedule.program.inputs.values()]
        every = own.copy()
        for kernel in self._schedule.kernels:
            stages = [stage.array for stage in kernel.stages[::-1]]
            own += stages
            every += [*(a for a in kernel.arguments.values() if a.rank > 1 and a not in stages), *stages]
        every = list(dict.fromkeys(every))
        return every if len(every) <= _PANELS_WITH_WEIGHTS else own

    def _column(
        self, array: Array, x: float, y: float, side: float, is_trial: bool = False
    ) -> tuple[float, float]:
        """Places an array above its storage. Gives the width taken and the bottom reached."""
        shape = shape_at(array, self._sizes)
        panel = Panel(shape, *_drawn_axes(shape), x, y + _HEADING)
        cell = min(_LARGEST_CELL, side / max(panel.extent(panel.down), panel.extent(panel.across)))
        panel = _scaled(panel, cell)
        stage = self._schedule.stages.get(array.name)
        is_stage = stage is not None and stage.array is array
        note = " × ".join(map(str, shape)) or "one number"
        if sum(extent > 1 for extent in shape) > 2 and side > 100:
            note += f", axes {panel.down} and {panel.across}"
        title = style.shorten(self._labels[array.name].text if is_stage else array.name, 28)
        shapes: list[Shape] = [Text(x, y + 11, title, 12, bold=True), Text(x, y + 25, note, 10, style.MUTED)]
        shapes.append(replace(panel.whole, fill=style.NEUTRAL if is_stage else style.tint(style.GREY, 0.45)))
        width = max(panel.whole.width, text_width(title, 12, True), text_width(note, 10))
        bottom = panel.y + panel.whole.height
        if storage := self._storage(array, panel, cell, bottom) if is_stage else None:
            for thread, part in storage.panels.items():
                kind = "ring" if storage.ring is not None else "storage"
                label = f"{kind} {' × '.join(str(n) for n in part.shape if n > 1) or 1}"
                label += f", thread {thread}" * (len(storage.panels) > 1)
                shapes += [
                    Text(x, part.y - 5, label, 10, style.MUTED),
                    replace(part.whole, fill=style.NEUTRAL),
                ]
                width = max(width, part.whole.width + 8 * (storage.ring is not None), text_width(label, 10))
                bottom = part.y + part.whole.height + _below(storage.ring, part)
        if not is_trial:
            self.panels[array] = panel
            self.storage |= {array: storage} if storage else {}
            self.back.append(Group(shapes, tooltip=repr(Array(array.name, array.dtype, shape)), role="panel"))
        return width, bottom

    def _storage(self, array: Array, panel: Panel, cell: float, top: float) -> ScratchPanel | None:
        plan = self._schedule.plans[array.name]
        if plan.compute_at is None or array not in self._threads:
            return None
        stage = self._schedule.stages[array.name]
        kernel = next(kernel for kernel in self._schedule.kernels if stage in kernel.stages)
        storage = storage_of(kernel, stage, plan, self._sizes)
        axes, shape, ring, panels = storage.places, storage.extents, storage.ring, {}
        drawn = tuple(
            extent * (storage.sides if axis == panel.down else 1) for axis, extent in enumerate(shape)
        )
        for thread in sorted(self._threads[array]):
            part = panels[thread] = _scaled(replace(panel, shape=drawn, y=top + 22), cell)
            top = part.y + part.whole.height + _below(ring, part)
        return ScratchPanel(panels, axes, shape, ring)


def _below(ring: int | None, panel: Panel) -> float:
    """Room for the numbers under a ring of columns."""
    return 12 * (ring is not None and ring == panel.across)


def _scaled(panel: Panel, cell: float) -> Panel:
    """Short axes get cells that can be seen, whatever the long ones need."""
    width, height = (max(cell, min(12, 48 / panel.extent(axis))) for axis in (panel.across, panel.down))
    return replace(panel, cell_width=width, cell_height=height)


def _drawn_axes(shape: Sequence[int]) -> tuple[int | None, int | None]:
    """The two neighbouring axes that are nearest a square: a picture's height and width, in either layout."""
    axes = [axis for axis, extent in enumerate(shape) if extent > 1]
    if axes == [0] and len(shape) == 2:
        return 0, 1
    if len(axes) < 2:
        return None, axes[0] if axes else None

    def oblongness(pair: tuple[int, int]) -> tuple[float, int]:
        small, large = sorted(shape[axis] for axis in pair)
        return large / small, -small

    return min(pairwise(axes), key=oblongness)
