"""The animation of opened kernels, as rectangles over their own picture."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from ynncore.analysis.loop_ranges import ranges_of_sizes
from ynncore.reports.frames import ThreadFrame, frames_of
from ynncore.stages.plan import THREADS
from ynnviz.views import style
from ynnviz.views.animation.marks import (
    READ,
    READ_THICKNESS,
    WRITTEN_THICKNESS,
    computed_fill,
    merged,
    thickened,
)
from ynnviz.views.scene import Rectangle
from ynnviz.views.schedule.kernel.words import loop_name
from ynnviz.views.schedule.pieces import Drawing
from ynnviz.views.schedule.shown import ShownSchedule

_FRAMES = 200
_LENGTH_MS, _SHORTEST_MS, _LONGEST_MS = 10_000, 50, 400


def film_of(shown: ShownSchedule, kernels: Sequence[int], drawing: Drawing) -> dict[str, Any]:
    """Each frame has marks that stay, as `done`, and marks of its own, as `now`."""
    sizes = ranges_of_sizes({**shown.sizes, THREADS.name: shown.threads})
    lowered = [shown.facts(kernel).kernel for kernel in kernels]
    frames = frames_of(lowered, sizes, min(shown.threads, len(style.THREADS)), _FRAMES)
    return {
        "frames": [_frame(steps, drawing) for steps in frames],
        "milliseconds": min(max(_LENGTH_MS // max(len(frames), 1), _SHORTEST_MS), _LONGEST_MS),
    }


def _frame(steps: Sequence[ThreadFrame], drawing: Drawing) -> dict[str, Any]:
    done: list[Rectangle] = []
    read: list[Rectangle] = []
    written: list[Rectangle] = []
    for step in steps:
        colour = style.THREADS[step.thread]
        for touches, fill, marks, least in (
            (step.reads, READ, read, READ_THICKNESS),
            (step.writes, colour, written, WRITTEN_THICKNESS),
        ):
            for name, box in merged((t.array.name, t.box) for t in touches if t.array.name in drawing.arrays):
                marks += (thickened(part, least) for part in drawing.arrays[name](box, fill, "none"))
                if marks is written:
                    done += drawing.arrays[name](
                        box, computed_fill(colour, drawing.depths[name](box)), "none"
                    )
            in_rings = (t for t in touches if step.thread == 0 and t.array.name in drawing.slots)
            for name, cells in merged(
                (touch.array.name, cells) for touch in in_rings for cells in touch.cells
            ):
                marks += drawing.slots[name](cells, fill, "none")
    return {
        "done": _plain(done),
        "now": _plain(dict.fromkeys((*read, *written))),
        "text": _counters(steps[0]),
    }


def _plain(marks: Iterable[Rectangle]) -> list[list[float | str]]:
    return [[*(round(number, 2) for number in (m.x, m.y, m.width, m.height)), m.fill] for m in marks]


def _counters(step: ThreadFrame) -> str:
    spans = (f"{loop_name(name)} = {r[0]}" + (f"…{r[-1]}" if len(r) > 1 else "") for name, r in step.counters)
    return style.printable(", ".join(spans))
