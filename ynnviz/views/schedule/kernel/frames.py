"""Kernels as frames round their stages' cards, between the arrays that they read and write."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ynncore.counts import ceil_div
from ynncore.reports.kernel_facts import Item, KernelFacts, LoopFacts, OuterLoop, StageFacts, items_in
from ynnviz.views import style
from ynnviz.views.scene import Rectangle, Text, text_width
from ynnviz.views.schedule.kernel import buffers, words
from ynnviz.views.schedule.kernel.axes import stage_roles
from ynnviz.views.schedule.kernel.card import LOOP_COLOURS, loop_tooltip, stage_card
from ynnviz.views.schedule.pieces import (
    SMALL,
    Drawing,
    Piece,
    column,
    flow,
    frame,
    highlight,
    key_of,
    paragraph,
    wrapped,
)
from ynnviz.views.schedule.shown import STAGES_IN_A_ROW, ShownSchedule

_NARROWEST_CARD, _WIDEST_CARD = 172, 250
_PADDING = 7
_SIZE = 11.5
_MOST_SOURCES = 3


def kernel_row(shown: ShownSchedule, kernels: Sequence[int], width: float, has_ends: bool = True) -> Piece:
    """With `has_ends`, what they read from elsewhere is at the left, and their result at the right."""
    stages = [name for kernel in kernels for name in shown.stages_in(kernel)]
    scope, room = shown.scope(stages), width - (2 * buffers.WIDTH if has_ends else 0)
    depth = sum(_frame_count(shown, shown.facts(kernel)) for kernel in kernels)
    rows = ceil_div(len(stages), STAGES_IN_A_ROW)
    in_a_row = ceil_div(len(stages), rows)
    spare = room - 2 * _PADDING * depth - (in_a_row if rows > 1 else in_a_row - 1) * buffers.WIDTH
    card_width = min(max(spare // in_a_row, _NARROWEST_CARD), _WIDEST_CARD)
    units: list[list[Piece]] = []
    for kernel in kernels:
        frames = _Frames(shown, shown.facts(kernel), scope, card_width)
        units.append([frames.kernel(room)])
        following = shown.stages_in(kernel + 1)[:1] if kernel + 1 in kernels else []
        if following or has_ends:
            written = shown.flow.written_by(kernel)[:_MOST_SOURCES]
            units[-1].append(
                _stacked([buffers.whole_buffer(shown, each, True, following) for each in written])
            )
    if has_ends and (sources := _sources(shown, kernels, stages[:1])):
        units[0].insert(0, _stacked(sources))
    return flow(units, width)


def _sources(shown: ShownSchedule, kernels: Sequence[int], first: Sequence[str]) -> list[Piece]:
    read = {
        each.array: each
        for kernel in kernels
        for each in shown.flow.read_by(kernel)
        if each.writer not in kernels
    }
    own = shown.schedule.stages[first[0]].sources
    ranked = sorted(read.values(), key=lambda each: (each.array not in own, -each.bytes))
    pieces = [buffers.whole_buffer(shown, each, False, first) for each in ranked[:_MOST_SOURCES]]
    if len(ranked) > _MOST_SOURCES:
        pieces.append(paragraph(f"and {len(ranked) - _MOST_SOURCES} more", buffers.WIDTH, size=SMALL))
    return pieces


def _stacked(pieces: Sequence[Piece]) -> Piece:
    return replace(column(pieces, 10), exit=pieces[0].exit)


def _is_framed(shown: ShownSchedule, loop: LoopFacts) -> bool:
    return loop.cells > 1 if shown.is_editable else loop.trips > 1


def _frame_count(shown: ShownSchedule, facts: KernelFacts) -> int:
    """How deep a kernel's frames go, with the one that says that it has a single thread."""
    return _depth(shown, facts.body) + (1 if facts.tiles <= 1 else 0)


def _depth(shown: ShownSchedule, body: Sequence[Item]) -> int:
    loops = (item for item in body if isinstance(item, OuterLoop))
    return max(
        (_depth(shown, item.body) + (1 if _is_framed(shown, item.loop) else 0) for item in loops), default=0
    )


class _Frames:
    def __init__(self, shown: ShownSchedule, facts: KernelFacts, scope: str, card_width: float) -> None:
        self.shown, self.facts, self.scope, self.card_width = shown, facts, scope, card_width

    def kernel(self, width: float) -> Piece:
        """A kernel whose outermost frame says nothing of threads gets one that does."""
        items = list(self._visible(self.facts.body[-1:]))
        first = items[0]
        if len(items) == 1 and isinstance(first, OuterLoop) and first.loop.kind == "parallel":
            return self._loop(first, width)
        return self._frame("On one thread", "", [], self._body(items, width - 2 * _PADDING))

    def _visible(self, body: Sequence[Item]) -> Iterator[Item]:
        """A loop of one iteration gives way to its body."""
        for item in body:
            if isinstance(item, OuterLoop) and not _is_framed(self.shown, item.loop):
                yield from self._visible(item.body)
            else:
                yield item

    def _body(self, items: Sequence[Item], width: float) -> Piece:
        units = []
        for item, following in zip(items, (*items[1:], None), strict=True):
            if isinstance(item, OuterLoop):
                unit = [self._loop(item, width - (buffers.WIDTH if following else 0))]
            else:
                unit = [stage_card(self.shown, self.facts, item, self.scope, self.card_width)]
            if following:
                names = [stage.name for stage in _stages(following)]
                unit.append(buffers.scratch_buffer(self.shown, _stages(item)[-1], names))
            units.append(unit)
        return flow(units, width)

    def _loop(self, outer: OuterLoop, width: float) -> Piece:
        loops, items = [outer.loop], list(self._visible(outer.body))
        while not self.shown.is_editable and len(items) == 1 and isinstance(inner := items[0], OuterLoop):
            if inner.loop.kind != "parallel":
                break
            loops, items = [*loops, inner.loop], list(self._visible(inner.body))
        roles = stage_roles(self.facts.stages[outer.loop.stage])
        if outer.loop.kind == "parallel":
            lead, text = "In parallel:", words.shared_text(loops, roles, self.facts.tiles, self.facts.threads)
            if self.facts.threads > 1 and self.shown.is_too_short(self.shown.kernel_of[outer.loop.stage]):
                text += ", but so short that one runs it all"
        else:
            lead = "Unrolled:" if outer.loop.kind == "unrolled" else "In turn:"
            text = words.serial_text(outer.loop, roles)
        return self._frame(lead, text, loops, self._body(items, width - 2 * _PADDING))

    def _frame(self, lead: str, text: str, loops: Sequence[LoopFacts], body: Piece) -> Piece:
        width, indent = body.width + 2 * _PADDING, text_width(lead, _SIZE, True) + 4
        lines = wrapped(text, body.width - indent, _SIZE)
        head = max(len(lines), 1) * 15 + 9
        name = ", ".join(words.loop_name(loop.name) for loop in loops)
        has_name = bool(lines) and indent + text_width(lines[0], _SIZE) + 6.2 * len(name) + 12 < body.width
        colour = LOOP_COLOURS[loops[0].kind if loops else "serial"]
        keys = [key_of("loop", loop.stage, loop.name) for loop in loops]
        height = head + body.height + _PADDING

        def paint(drawing: Drawing, x: float, y: float, _: float) -> None:
            shapes = frame(Rectangle(x, y, width, height), colour, 8, dashed=not loops)
            shapes.append(Text(x + _PADDING, y + 16, lead, _SIZE, bold=True))
            shapes += (
                Text(x + _PADDING + indent, y + 16 + 15 * n, line, _SIZE) for n, line in enumerate(lines)
            )
            if has_name:
                shapes.append(
                    Text(x + width - _PADDING, y + 16, name, 10, style.MUTED, anchor="end", monospace=True)
                )
            drawing.add(shapes, "loop", tooltip=loop_tooltip(self.shown, loops), key=keys[0] if keys else "")
            if not self.shown.marked.isdisjoint(keys):
                drawing.add([highlight(x, y, width, height)], "difference")
            body.paint(drawing, x + _PADDING, y + head, body.height)

        return Piece(width, height, paint, head + body.entry, head + body.exit)


def _stages(item: Item) -> list[StageFacts]:
    return [each for each in items_in([item]) if isinstance(each, StageFacts)]
