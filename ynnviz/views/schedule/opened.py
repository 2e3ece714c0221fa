"""What stands below a schedule's map: kernels opened, with a title, a reason and a key to the marks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ynnviz.views import style
from ynnviz.views.profile.words import time_and_limit_text
from ynnviz.views.scene import Rectangle, Text, text_width
from ynnviz.views.schedule.kernel.frames import kernel_row
from ynnviz.views.schedule.kernel.plane import REPEATED, SHARE_OPACITY
from ynnviz.views.schedule.kernel.reasons import main_reason
from ynnviz.views.schedule.overview import Overview
from ynnviz.views.schedule.pieces import (
    SMALL,
    TIME,
    Drawing,
    Piece,
    column,
    flow,
    heading,
    paragraph,
    space,
)
from ynnviz.views.schedule.shown import ShownSchedule

WIDTH = 1000


def opened_kernels(shown: ShownSchedule, kernels: Sequence[int], width: float = WIDTH) -> Piece:
    """Consecutive kernels under a title, with one sentence on why, and a key to the marks."""
    body = kernel_row(shown, kernels, width)
    width = max(body.width, 0.7 * width)
    parts = [body, *(piece for kernel in kernels for piece in _bodies(shown, kernel))]
    parts.append(paragraph(main_reason(shown, kernels), width, "Why:"))
    parts.append(legend([(shown, kernel) for kernel in kernels], width))
    return column(parts if shown.is_small else [kernel_heading(shown, kernels[0], width), *parts], 6)


def _bodies(shown: ShownSchedule, kernel: int) -> Iterator[Piece]:
    """The map of each body of a branch or a loop."""
    for name, body in shown.bodies(kernel).items():
        yield heading(f"{shown.title(kernel)}: {name}", body.caption, WIDTH, 12)
        if body.schedule.groups:
            yield Overview(body, WIDTH, 0).piece


def kernel_heading(shown: ShownSchedule, kernel: int, width: float) -> Piece:
    remark = f"kernel {kernel + 1} of {len(shown.schedule.groups)}"
    if reached := shown.reached(kernel):
        remark += f" · {time_and_limit_text(reached)}"
    return heading(shown.title(kernel), remark, width)


def legend(kernels: Sequence[tuple[ShownSchedule, int]], width: float, mark: str | None = None) -> Piece:
    """A key to what those kernels' pictures use. `mark` is the colour of differences, if any are marked."""
    stages = [stage for shown, kernel in kernels for stage in shown.facts(kernel).stages.values()]
    entries = [
        ("a thread's share", style.wash(style.BLUE, SHARE_OPACITY), "none"),
        ("what it is computing now", style.BLUE, "none"),
        ("what one step computes", "none", style.INK),
    ]
    is_measured = any(shown.measurement for shown, _ in kernels)
    entries.append(
        (
            "time on the map, share of the limit in a stage"
            if is_measured
            else "estimated share of the time",
            TIME,
            "none",
        )
    )
    if any(stage.elements.ratio > 1 for stage in stages):
        entries.append(("computed more than once", REPEATED, "none"))
    if mark:
        entries.append(("differs", mark, "none"))
    return flow([[_swatch(*entry), space(16)] for entry in entries], width, 2)


def _swatch(text: str, fill: str, stroke: str) -> Piece:
    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        drawing.add(
            [Rectangle(x, y + 3, 14, 8, fill, stroke), Text(x + 19, y + 11, text, SMALL, style.MUTED)], "key"
        )

    return Piece(19 + text_width(text, SMALL), 14, paint)
