"""The boxes of a schedule's map: kernels with their operators and their times, and inputs and outputs."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ynncore.reports.dataflow import Passed
from ynncore.reports.labels import Label, kernel_label
from ynncore.reports.short_names import outside
from ynncore.stages.families import MOVEMENT, WEIGHTED_SUM, heaviest
from ynnviz.views import style
from ynnviz.views.graph.describe import FAMILY_COLOURS
from ynnviz.views.profile.words import limit_text
from ynnviz.views.scene import Rectangle, Shape, Text, text_width
from ynnviz.views.schedule.kernel.words import shape_text
from ynnviz.views.schedule.pieces import (
    ARROW,
    RULE,
    SMALL,
    TIME,
    Drawing,
    Piece,
    fitted,
    highlight,
    key_of,
    wrapped,
)
from ynnviz.views.schedule.shown import ShownSchedule
from ynnviz.views.schedule.stops import Stack, Stop

FLOW_LEVEL = 25
"""How far below a box's top the buffers join it."""
_HEAD, _PADDING = 16, 4
_CHIP_SIZE, _CHIP_LINE = 11, 13
_WIDEST_CHIP = 124
_NARROWEST = 62
_MOST_CHIPS = 7
_THICKEST = 11
_STEP_HEIGHT, _STEP_GAP = 17, 4


@dataclass(frozen=True)
class MapScale:
    """What a full bar and the thickest band stand for."""

    longest_ns: float
    largest_bytes: int

    @staticmethod
    def of(shown: ShownSchedule, stops: Sequence[Stop]) -> MapScale:
        largest = max((each.bytes for each in shown.flow.buffers.values()), default=0)
        return MapScale(max(_total_ns(shown, stop) for stop in stops) or 1, largest or 1)

    def thickness(self, buffer: Passed) -> float:
        return max(_THICKEST * buffer.bytes / self.largest_bytes, 1)


@dataclass(frozen=True)
class MapBox:
    """`kernel_areas` are within the piece, one for each kernel's stop."""

    piece: Piece
    kernel_areas: Sequence[Rectangle] = ()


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


def map_box(
    shown: ShownSchedule, stack: Stack, block_scope: str, scale: MapScale, outlined: Collection[int]
) -> MapBox:
    """`block_scope` is given by the repeated block round it. The kernels in `outlined` are drawn as open."""
    if len(stack) > 1:
        return _steps(shown, stack, block_scope, scale, outlined)
    if not stack[0].kernels:
        return MapBox(_terminal_pill(stack[0]))
    piece = _kernel_box(shown, stack[0], block_scope, scale, outlined)
    return MapBox(piece, [Rectangle(0, 0, piece.width, piece.height)])


def _total_ns(shown: ShownSchedule, stop: Stop) -> float:
    return sum(shown.times_ns[kernel] for kernel in stop.kernels)


def _add_outline(
    drawing: Drawing,
    shown: ShownSchedule,
    stop: Stop,
    area: Rectangle,
    outlined: Collection[int],
    texts: Sequence[Text],
) -> None:
    """The part of a kernel's box that is hovered and clicked."""
    stroke, weight = (RULE, 1) if set(outlined).isdisjoint(stop.kernels) else (style.BLUE, 2.5)
    shapes: list[Shape] = [replace(area, fill=style.CARD, stroke=stroke, weight=weight), *texts]
    ids = shown.ids(name for kernel in stop.kernels for name in shown.stages_in(kernel))
    key = "" if shown.is_body else key_of("kernel", stop.kernels[0])
    drawing.add(shapes, "kernel", ids, box_tooltip(shown, stop), key)
    if any(key_of("kernel", kernel) in shown.marked for kernel in stop.kernels):
        drawing.add([highlight(area.x - 2, area.y - 2, area.width + 4, area.height + 4)], "difference")


def _steps(
    shown: ShownSchedule, stack: Stack, block_scope: str, scale: MapScale, outlined: Collection[int]
) -> MapBox:
    """An operator's name, above a thin box for each of its kernels, with the buffers between them."""
    first = shown.labels[shown.stages_in(stack[0].kernels[0])[0]].nodes[0]
    name = shown.schedule.graph.node_names.get(first, "")
    steps = [_step_text(shown, stop.kernels[0], name) for stop in stack]
    times = [" · ".join(filter(None, _time_texts(shown, stop))) for stop in stack]
    indent = text_width(str(stack[-1].kernels[0] + 1), 9.5) + 8
    width = (
        indent
        + max(text_width(a, SMALL) + text_width(b, 9.5) for a, b in zip(steps, times, strict=True))
        + 12
    )
    pitch, below = _STEP_HEIGHT + _STEP_GAP, dict(pairwise(stop.kernels[0] for stop in stack))
    areas = [Rectangle(0, _HEAD + n * pitch, width, _STEP_HEIGHT, radius=4) for n in range(len(stack))]

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        drawing.add(
            [Text(x + 2, y + 12, _tail(outside(name, block_scope), width, _CHIP_SIZE), _CHIP_SIZE)], "detail"
        )
        for stop, place, step, time in zip(stack, areas, steps, times, strict=True):
            kernel, area = stop.kernels[0], replace(place, x=x, y=y + place.y)
            line, bottom = area.y + 11.5, area.y + area.height
            texts = [
                Text(x + 4, line, str(kernel + 1), 9.5, style.MUTED),
                Text(x + indent, line, step, SMALL),
            ]
            _add_outline(
                drawing,
                shown,
                stop,
                area,
                outlined,
                [*texts, Text(x + width - 4, line, time, 9.5, anchor="end")],
            )
            family = heaviest(shown.labels[each].family for each in shown.stages_in(kernel))
            bar = (width - 6) * _total_ns(shown, stop) / scale.longest_ns
            details = [
                replace(area, fill=style.wash(FAMILY_COLOURS[family], 0.17)),
                Rectangle(x + 3, bottom - 3, bar, 2.5, TIME),
            ]
            for buffer in (
                each for each in shown.flow.written_by(kernel) if below.get(kernel) in each.readers
            ):
                thickness = scale.thickness(buffer)
                details.append(Rectangle(x + (width - thickness) / 2, bottom, thickness, _STEP_GAP, ARROW))
            drawing.add(details, "detail")

    return MapBox(Piece(width, areas[-1].y + _STEP_HEIGHT, paint, FLOW_LEVEL, FLOW_LEVEL), areas)


def _step_text(shown: ShownSchedule, kernel: int, operator: str) -> str:
    """What a kernel does of an operator, with any others that follow in it."""
    labels = [shown.labels[name] for name in shown.stages_in(kernel)]
    last = labels[-1]
    part = (
        "Winograd"
        if _is_winograd(labels)
        else last.part or ("compute" if last.family == WEIGHTED_SUM else "finish")
    )
    others = last.text.partition(operator)[2].removeprefix(f" ({last.part})")
    return fitted(part + others, _WIDEST_CHIP, SMALL)


def _is_winograd(labels: Sequence[Label]) -> bool:
    """Whether Winograd's products run together with a transform."""
    return len(labels) > 1 and any("Winograd" in label.part for label in labels)


def _kernel_box(
    shown: ShownSchedule, stop: Stop, block_scope: str, scale: MapScale, outlined: Collection[int]
) -> Piece:
    kernel, stages = stop.kernels[0], shown.stages_in(stop.kernels[0])
    scope = shown.scope(stages)
    chips, (time, limit) = _chips(shown, stages, scope), _time_texts(shown, stop)
    place = scope.removeprefix(block_scope).rstrip("./")
    number = str(kernel + 1)
    beside = text_width(number, 9.5) + 6
    wishes = (min(text_width(place, 9.5), _WIDEST_CHIP - beside) + beside + 2, text_width(limit, 9.5) + 2)
    inner = max(_NARROWEST, *wishes, *(chip.width for chip in chips))
    width = inner + 2 * _PADDING
    height = _HEAD + sum(chip.height + 2 for chip in chips) + (26 if limit else 15)

    def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
        left, top = x + _PADDING, y + _HEAD
        texts = [
            Text(left + 1, y + 12, _tail(place, inner - beside, 9.5), 9.5, style.MUTED),
            Text(left + inner - 1, y + 12, number, 9.5, style.MUTED, anchor="end"),
        ]
        _add_outline(drawing, shown, stop, Rectangle(x, y, width, height, radius=6), outlined, texts)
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
        details.append(Rectangle(left, top + 4, length * _total_ns(shown, stop) / scale.longest_ns, 4, TIME))
        details.append(Text(left + inner, top + 9.5, time, 9.5, anchor="end"))
        details += [Text(left + inner, top + 21, limit, 9.5, style.MUTED, anchor="end")] if limit else []
        drawing.add(details, "detail")

    return Piece(width, height, paint, FLOW_LEVEL, FLOW_LEVEL)


def box_tooltip(shown: ShownSchedule, stop: Stop) -> str:
    kernel = stop.kernels[0]
    alike = f", and {stop.repeats - 1} more like it" if stop.repeats > 1 else ""
    return "\n".join((f"Kernel {kernel + 1}{alike}", *map(shown.text, shown.stages_in(kernel))))


def _time_texts(shown: ShownSchedule, stop: Stop) -> tuple[str, str]:
    total_ns = _total_ns(shown, stop)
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
        elif _is_winograd(labels):
            remark = "Winograd"
        lines = wrapped(text.replace("+ ", "+\u00a0"), _WIDEST_CHIP - 10, _CHIP_SIZE)[:3] or [""]
        colour = FAMILY_COLOURS[heaviest(label.family for label in labels)]
        chips.append(_Chip(lines, fitted(remark, _WIDEST_CHIP, SMALL), colour))
    if len(chips) > _MOST_CHIPS:
        chips[_MOST_CHIPS - 2 : -1] = [_Chip([f"{len(chips) - _MOST_CHIPS + 1} more"], "", style.GREY)]
    return chips


def _tail(name: str, width: float, size: float) -> str:
    """The innermost scopes that fit."""
    starts = [0, *(match.end() for match in re.finditer("[./]", name))]
    tails = [f"…{name[start:]}" if start else name for start in starts]
    return fitted(next((tail for tail in tails if text_width(tail, size) <= width), tails[-1]), width, size)


def _terminal_pill(stop: Stop) -> Piece:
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
