"""The boxes of a schedule's map: a kernel with its operators and its time, or an input or an output."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.reports.labels import kernel_label
from ynncore.reports.short_names import outside
from ynncore.stages.families import MOVEMENT, heaviest
from ynnviz.views import style
from ynnviz.views.graph.describe import FAMILY_COLOURS
from ynnviz.views.profile.words import limit_text
from ynnviz.views.scene import Rectangle, Shape, Text, text_width
from ynnviz.views.schedule.kernel.words import shape_text
from ynnviz.views.schedule.pieces import RULE, SMALL, TIME, Drawing, Piece, fitted, highlight, key_of, wrapped
from ynnviz.views.schedule.shown import ShownSchedule
from ynnviz.views.schedule.stops import Stop

FLOW_LEVEL = 25
"""How far below a box's top the buffers join it."""
_HEAD, _PADDING = 16, 4
_CHIP_SIZE, _CHIP_LINE = 11, 13
_WIDEST_CHIP = 124
_NARROWEST = 62
_MOST_CHIPS = 7


@dataclass(frozen=True)
class _Chip:
    """One operator's work in a kernel."""

    lines: Sequence[str]
    remark: str
    colour: str

    @property
    def height(self) -> float:
        return (len(self.lines) + (1 if self.remark else 0)) * _CHIP_LINE + 5

    @property
    def width(self) -> float:
        return (
            max(text_width(self.remark, SMALL), *(text_width(line, _CHIP_SIZE) for line in self.lines)) + 10
        )


def kernel_box(shown: ShownSchedule, stop: Stop, block_scope: str, longest_ns: float, is_open: bool) -> Piece:
    """`block_scope` is given by the repeated block round it, and a full bar stands for `longest_ns`."""
    kernel, stages = stop.kernels[0], shown.stages_in(stop.kernels[0])
    scope, total_ns = shown.scope(stages), sum(shown.times_ns[each] for each in stop.kernels)
    chips, (time, limit) = _chips(shown, stages, scope), _time_texts(shown, stop, total_ns)
    place = scope.removeprefix(block_scope).rstrip("./")
    number = str(kernel + 1)
    beside = text_width(number, 9.5) + 6
    wishes = (min(text_width(place, 9.5), _WIDEST_CHIP - beside) + beside + 2, text_width(limit, 9.5) + 2)
    inner = max(_NARROWEST, *wishes, *(chip.width for chip in chips))
    width = inner + 2 * _PADDING
    height = _HEAD + sum(chip.height + 2 for chip in chips) + (26 if limit else 15)
    key, every = key_of("kernel", kernel), [name for each in stop.kernels for name in shown.stages_in(each)]

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        stroke, weight = (style.BLUE, 2.5) if is_open else (RULE, 1)
        shapes: list[Shape] = [Rectangle(x, y, width, height, style.CARD, stroke, 6, weight=weight)]
        left, top = x + _PADDING, y + _HEAD
        shapes.append(Text(left + 1, y + 12, _tail(place, inner - beside), 9.5, style.MUTED))
        shapes.append(Text(left + inner - 1, y + 12, number, 9.5, style.MUTED, anchor="end"))
        details: list[Shape] = []
        for chip in chips:
            details.append(Rectangle(left, top, inner, chip.height, style.wash(chip.colour, 0.2), radius=4))
            rows = [(line, _CHIP_SIZE, style.INK) for line in chip.lines] + [
                (chip.remark, SMALL, style.MUTED)
            ]
            for line, (text, size, colour) in enumerate(rows, 1):
                details += [Text(left + 5, top + line * _CHIP_LINE, text, size, colour)] if text else []
            top += chip.height + 2
        length = inner - text_width(time, 9.5) - 5
        details.append(Rectangle(left, top + 4, length, 4, style.wash(style.MUTED, 0.2)))
        details.append(Rectangle(left, top + 4, length * total_ns / longest_ns, 4, TIME))
        details.append(Text(left + inner, top + 9.5, time, 9.5, anchor="end"))
        details += [Text(left + inner, top + 21, limit, 9.5, style.MUTED, anchor="end")] if limit else []
        drawing.add(
            shapes, "kernel", shown.ids(every), box_tooltip(shown, stop), "" if shown.is_body else key
        )
        drawing.add(details, "detail")
        if any(key_of("kernel", each) in shown.marked for each in stop.kernels):
            drawing.add([highlight(x - 2, y - 2, width + 4, height + 4)], "difference")

    return Piece(width, height, paint, FLOW_LEVEL, FLOW_LEVEL)


def box_tooltip(shown: ShownSchedule, stop: Stop) -> str:
    kernel = stop.kernels[0]
    alike = f", and {stop.repeats - 1} more like it" if stop.repeats > 1 else ""
    return "\n".join((f"Kernel {kernel + 1}{alike}", *map(shown.text, shown.stages_in(kernel))))


def _time_texts(shown: ShownSchedule, stop: Stop, total_ns: float) -> tuple[str, str]:
    if reached := shown.reached(stop.kernels[0]):
        return style.duration(total_ns / stop.repeats), limit_text(reached)
    share = total_ns / (sum(shown.times_ns) or 1)
    return "<1%" if share < 0.005 else f"≈{share:.0%}", "estimated" if shown.is_editable else ""


def _chips(shown: ShownSchedule, stages: Sequence[str], scope: str) -> list[_Chip]:
    """One for each main operator. Borders and copies get none where they run with other work."""
    working = [
        name for name in stages if not (shown.labels[name].family == MOVEMENT and shown.labels[name].part)
    ]
    by_operator: dict[object, list[str]] = {}
    for name in working or stages:
        by_operator.setdefault(shown.labels[name].nodes[:1], []).append(name)
    chips = []
    for names in by_operator.values():
        labels = [shown.labels[name] for name in names]
        text, remark = outside(kernel_label(labels), scope), ""
        if part := next((label.part for label in labels if f" ({label.part})" in text), None):
            text, remark = text.replace(f" ({part})", ""), part
        elif any("Winograd" in label.part for label in labels):
            remark = "Winograd"
        lines = wrapped(text.replace("+ ", "+\u00a0"), _WIDEST_CHIP - 10, _CHIP_SIZE)[:3] or [""]
        colour = FAMILY_COLOURS[heaviest(label.family for label in labels)]
        chips.append(_Chip(lines, fitted(remark, _WIDEST_CHIP, SMALL), colour))
    if len(chips) > _MOST_CHIPS:
        chips[_MOST_CHIPS - 2 : -1] = [_Chip([f"{len(chips) - _MOST_CHIPS + 1} more"], "", style.GREY)]
    return chips


def _tail(scope: str, width: float) -> str:
    """The innermost scopes that fit."""
    starts = [0, *(match.end() for match in re.finditer("[./]", scope))]
    tails = (f"…{scope[start:]}" if start else scope for start in starts)
    return fitted(
        next((tail for tail in tails if text_width(tail, 9.5) <= width), scope[starts[-1] :]), width, 9.5
    )


def terminal_pill(stop: Stop) -> Piece:
    passed = stop.arrays[0]
    name = fitted(passed.output or passed.array.name, 110, _CHIP_SIZE, True)
    width = max(text_width(name, _CHIP_SIZE, True) + 16, 34)
    tooltip = f"{'output' if passed.output else 'input'} {passed.output or passed.array.name}"
    tooltip += f"\n{shape_text(passed.shape)} · {passed.array.dtype}"

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        pill = Rectangle(x, y + FLOW_LEVEL - 12, width, 24, style.wash(style.MUTED, 0.12), RULE, 12)
        text = Text(x + width / 2, y + FLOW_LEVEL + 4, name, _CHIP_SIZE, bold=True, anchor="middle")
        drawing.add([pill, text], "terminal", tooltip=tooltip)

    return Piece(width, FLOW_LEVEL + 12, paint, FLOW_LEVEL, FLOW_LEVEL)
