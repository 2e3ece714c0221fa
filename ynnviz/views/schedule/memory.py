"""The picture of a memory plan: offsets run across, and time runs down as it does in a graph."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass, replace

from ynncore.graph.graph import Graph
from ynncore.performance.memory_use import MemoryUse
from ynncore.reports.labels import kernel_label, stage_labels
from ynncore.runtime.memory.plan import Block, MemoryPlan
from ynncore.schedule.schedule import Schedule
from ynnviz.views import style
from ynnviz.views.graph.describe import short_name
from ynnviz.views.markup import NodeIds
from ynnviz.views.picture import Picture
from ynnviz.views.scene import Group, Rectangle, Scene, Shape, Text, text_width
from ynnviz.views.schedule.memory_use import total_text, under_the_total

_CHART = 470
_TOP = 42
_ROW = 16
_FONT = 10.5
_NAME = 30
_MOST_ROWS = 300
"""A longer plan is squeezed into this height, and only some of its rows are labelled."""
_MOST_AT_PEAK = 8
_FILLS = {
    "block": style.tint(style.BLUE, 0.3),
    "written in place": style.tint(style.GREEN, 0.4),
    "alive at the peak": style.tint(style.ORANGE, 0.6),
}


@dataclass(frozen=True)
class _Axes:
    left: float
    row: float
    pixels_per_byte: float

    def x(self, offset: float) -> float:
        return self.left + offset * self.pixels_per_byte

    def y(self, step: float) -> float:
        return _TOP + step * self.row


def labelled(plan: MemoryPlan, schedule: Schedule) -> MemoryPlan:
    """The plan with its blocks and kernels named by the work that they do."""
    labels = stage_labels(schedule.pipeline)
    kernels = {group[-1].name: kernel_label(labels[each.name] for each in group) for group in schedule.groups}
    blocks = (
        replace(block, name=labels[block.name].text) if block.name in labels else block
        for block in plan.blocks
    )
    return replace(plan, blocks=tuple(blocks), steps=tuple(kernels.get(step, step) for step in plan.steps))


def draw_memory(plan: MemoryPlan, graph: Graph | None = None, use: MemoryUse | None = None) -> Picture:
    """Each block over its bytes and its life, and the peak explained. With `graph`, blocks link to nodes."""
    if not plan.size:
        words = "No kernel stores anything but the outputs, so the arena is empty."
        scene = Scene(text_width(words, 12) + 20, 30, [Group([Text(10, 19, words, 12)])])
        return _picture(scene, "arena 0 B", (), use)
    every = math.ceil(len(plan.steps) / _MOST_ROWS)
    shown = range(plan.peak_step % every, len(plan.steps), every)
    kernels = {step: short_name(plan.steps[step], _NAME) for step in shown}
    left = 16 + max(text_width(name, _FONT, bold=True) for name in (*kernels.values(), "kernel"))
    axes = _Axes(left, _ROW / every, _CHART / plan.size)
    ids = NodeIds(graph or Graph({}))
    groups = [Group([*_ruler(plan, axes), *_rows(plan, axes, kernels)], role="axes")]
    at_peak = set(map(id, plan.alive_at_peak))
    for block, placement, reason in zip(plan.blocks, plan.placements, plan.reasons, strict=True):
        in_place = placement.overwrites is not None
        kind = "alive at the peak" if id(block) in at_peak else "written in place" if in_place else "block"
        # A block and its successor in place share a step, so each takes half of that row.
        shapes = _block(block, placement.offset, block.first + in_place / 2, _FILLS[kind], axes)
        groups.append(
            Group(shapes, ids(block.nodes), _tooltip(plan, block, placement.offset, reason), "mark")
        )
    middle = axes.y(plan.peak_step + 0.5)
    outline = Rectangle(left, middle - _ROW / 2, _CHART, _ROW, stroke=style.VERMILION, dashed=True)
    texts = _explain_peak(plan, axes.y(len(plan.steps)) + 26)
    groups.append(Group([outline, *texts], role="axes"))
    words_drawn = [shape for shape in (*groups[0].shapes, *texts) if isinstance(shape, Text)]
    width = 10 + max(t.x + text_width(t.text, t.size, t.bold) for t in words_drawn if t.anchor == "start")
    caption = (
        f"arena {style.byte_size(plan.size)} · {style.byte_size(plan.peak_bytes)} alive at the peak · "
        f"{style.byte_size(plan.unshared_bytes)} without reuse · "
        f"{style.plural(len(plan.blocks), 'block')}, placed {plan.order}"
    )
    scene = Scene(width, texts[-1].y + 12, groups)
    return _picture(scene, caption, tuple(_FILLS.items()), use)


def _picture(
    scene: Scene, caption: str, legend: tuple[tuple[str, str], ...], use: MemoryUse | None
) -> Picture:
    if use is not None:
        scene, caption = under_the_total(scene, use), f"{total_text(use)} · {caption}"
    return Picture.of_scene(scene, "Memory", caption=caption, legend=legend)


def _ruler(plan: MemoryPlan, axes: _Axes) -> list[Shape]:
    height = len(plan.steps) * axes.row
    shapes: list[Shape] = [
        Rectangle(axes.left, _TOP, _CHART, height, stroke=style.MUTED),
        Text(axes.left + _CHART / 2, 15, "offset in the arena", _FONT, bold=True, anchor="middle"),
        Text(axes.left - 8, 15, "kernel", _FONT, bold=True, anchor="end"),
        Text(axes.left + _CHART + 8, 15, "writes", _FONT, bold=True),
    ]
    for offset in range(0, plan.size + 1, 1 << (plan.size // 7).bit_length()):
        shapes.append(Rectangle(axes.x(offset) - 0.5, _TOP - 5, 1, 5, style.MUTED))
        shapes.append(
            Text(axes.x(offset), _TOP - 9, style.byte_size(offset), 10, style.MUTED, anchor="middle")
        )
    return shapes


def _rows(plan: MemoryPlan, axes: _Axes, kernels: dict[int, str]) -> list[Shape]:
    """Each kernel's name, and beside it the blocks that it starts, since a small one cannot hold its name."""
    written = defaultdict(list)
    for block in plan.blocks:
        written[block.first].append(block)
    shapes: list[Shape] = []
    for step, name in kernels.items():
        y, is_peak = axes.y(step + 0.5) + 3.5, step == plan.peak_step
        shapes.append(
            Text(axes.left - 8, y, name, _FONT, style.VERMILION if is_peak else style.INK, is_peak, "end")
        )
        if blocks := written[step]:
            largest = max(blocks, key=lambda block: block.size)
            words = _sized(largest, _NAME) + f" and {len(blocks) - 1} more" * (len(blocks) > 1)
            shapes.append(Text(axes.left + _CHART + 8, y, words, _FONT, style.MUTED))
    return shapes


def _block(block: Block, offset: int, start: float, fill: str, axes: _Axes) -> list[Shape]:
    x, y = axes.x(offset), axes.y(start)
    width, height = max(axes.x(offset + block.size) - x, 1.5), axes.y(block.last + 1) - y
    shapes: list[Shape] = [Rectangle(x, y, width, height, fill, style.mix(fill, "#000000", 0.4))]
    names = (short_name(block.name, limit) for limit in (60, 40, 30, 22, 16, 11, 8))
    name = next((name for name in names if text_width(name, _FONT) + 6 <= width), None)
    if name and height >= _ROW:
        shapes.append(Text(x + width / 2, y + 11.5, name, _FONT, style.ink_on(fill), anchor="middle"))
    return shapes


def _sized(block: Block, limit: int) -> str:
    return f"{short_name(block.name, limit)} ({style.byte_size(block.size)})"


def _life(plan: MemoryPlan, block: Block) -> str:
    first, last = (short_name(plan.steps[step], _NAME) for step in (block.first, block.last))
    return f"used only within '{first}'" if block.first == block.last else f"from '{first}' to '{last}'"


def _tooltip(plan: MemoryPlan, block: Block, offset: int, reason: str) -> str:
    lines = [_sized(block, 200), _life(plan, block), f"at offset {offset:,}: {reason}"]
    if block.views:
        lines.append(f"read without a copy as {', '.join(block.views)}")
    return "\n".join(lines)


def _explain_peak(plan: MemoryPlan, top: float) -> list[Text]:
    alive = plan.alive_at_peak
    kernel = short_name(plan.steps[plan.peak_step], 40)
    lines = [f"The peak is {style.byte_size(plan.peak_bytes)}, while '{kernel}' runs. Alive then:"]
    lines += [f"{_sized(block, 40)}, {_life(plan, block)}" for block in alive[:_MOST_AT_PEAK]]
    if rest := alive[_MOST_AT_PEAK:]:
        lines.append(f"and {len(rest):,} more ({style.byte_size(sum(block.size for block in rest))})")
    return [Text(22 if i else 10, top + _ROW * i, line, 11, bold=not i) for i, line in enumerate(lines)]
