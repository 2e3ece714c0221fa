"""Two schedules of one graph side by side, with what differs between them marked and listed."""

from __future__ import annotations

from collections.abc import Hashable, Iterator

from ynncore.reports.kernel_facts import StageFacts
from ynnviz.views import style
from ynnviz.views.picture import Picture
from ynnviz.views.schedule.kernel import words
from ynnviz.views.schedule.kernel.axes import stage_roles
from ynnviz.views.schedule.kernel.frames import kernel_row
from ynnviz.views.schedule.opened import WIDTH, kernel_heading, legend
from ynnviz.views.schedule.overview import Overview
from ynnviz.views.schedule.picture import drawing_html, scoped, with_margin
from ynnviz.views.schedule.pieces import MARK, Piece, column, heading, key_of, paragraph, row, space
from ynnviz.views.schedule.shown import ShownSchedule

_GAP = 24
_SIDE = (WIDTH - _GAP) / 2
_MOST_KERNELS = 3
_MOST_STACKS = 10
_MOST_LISTED = 8


def draw_difference(shown: ShownSchedule, baseline: ShownSchedule) -> Picture:
    """The baseline is at the left. Each side opens its first few kernels that differ."""
    left, right = _Side("Baseline", baseline, shown), _Side("This schedule", shown, baseline)
    parts, caption = [_side_by_side(left.map(), right.map())], "the two are the same"
    if left.changed or right.changed:
        caption = f"{style.plural(len(left.changed), 'kernel')} changed"
        caption += f" into {len(right.changed)}" if len(left.changed) != len(right.changed) else ""
        stages = [name for name in dict.fromkeys((*left.stages, *right.stages)) if left.differences(name)]
        parts.append(_side_by_side(left.kernels(), right.kernels()))
        parts += (_side_by_side(left.sentence(name), right.sentence(name)) for name in stages[:_MOST_LISTED])
        parts.append(
            legend([(side.own, kernel) for side in (left, right) for kernel in side.opened], WIDTH, MARK)
        )
    whole = column(parts, 8)
    slide = with_margin(column([heading("Two schedules", caption, WIDTH, 16), whole], 10))
    return Picture.of_scene(slide.scene(), "Two schedules", caption=caption, body=scoped(drawing_html(whole)))


def _side_by_side(left: Piece, right: Piece) -> Piece:
    padded = [Piece(max(piece.width, _SIDE), piece.height, piece.paint) for piece in (left, right)]
    return row([padded[0], space(_GAP), padded[1]])


class _Side:
    """One of the two schedules, marked where it is not like the `other`."""

    def __init__(self, title: str, own: ShownSchedule, other: ShownSchedule) -> None:
        self.title, self.own, self.other = title, own, other
        self.changed = [kernel for kernel in range(len(own.schedule.groups)) if self._is_changed(kernel)]
        self.opened = self.changed[:_MOST_KERNELS]
        self.stages = [name for kernel in self.opened for name in own.stages_in(kernel)]
        own.marked |= {key_of("kernel", kernel) for kernel in self.changed}
        own.marked |= {key for name in self.stages for key in self._differing_parts(name)}

    def map(self) -> Piece:
        overview = Overview(self.own, _SIDE, self.opened[0] if self.opened else 0, most_stacks=_MOST_STACKS)
        return column([heading(self.title, self.own.caption, _SIDE), overview.piece], 6)

    def kernels(self) -> Piece:
        own = self.own
        if own.is_small and self.opened:
            return kernel_row(own, own.opened_with(0), _SIDE, has_ends=False)
        parts = (
            (kernel_heading(own, k, _SIDE), kernel_row(own, [k], _SIDE, has_ends=False)) for k in self.opened
        )
        return column([piece for pair in parts for piece in pair] or [space()], 6)

    def differences(self, name: str) -> list[str]:
        """What is true of a stage here, and not in the other schedule."""
        if name not in self.own.kernel_of:
            return ["not stored"]
        ours = _described(self.own, name)
        if name not in self.other.kernel_of:
            return [ours["place"], ours["buffer"]]
        theirs = _described(self.other, name)
        texts = [text for what, text in ours.items() if text != theirs[what]]
        if _walks(self.own, name).keys() != _walks(self.other, name).keys():
            loops = ", ".join(map(words.loop_name, self._own_loops(name)[:4]))
            texts.append(f"other loops: {loops}" if loops else "fewer loops")
        return texts

    def sentence(self, name: str) -> Piece:
        label = (self.own if name in self.own.kernel_of else self.other).text(name)
        return paragraph("; ".join(self.differences(name)), _SIDE, f"{style.shorten(label, 32)}:")

    def _is_changed(self, kernel: int) -> bool:
        """From the plans alone, so that kernels that are the same are never lowered."""
        twin = self.other.kernel_of.get(self.own.stages_in(kernel)[-1])
        return twin is None or _planned(self.own, kernel) != _planned(self.other, twin)

    def _own_loops(self, name: str) -> list[str]:
        theirs = _walks(self.other, name)
        return [loop for walk, loop in _walks(self.own, name).items() if walk not in theirs]

    def _differing_parts(self, name: str) -> Iterator[str]:
        if name not in self.other.kernel_of:
            yield from (key_of("stage", name), key_of("buffer", name))
            return
        ours, theirs = _described(self.own, name), _described(self.other, name)
        for what in ours:
            if ours[what] != theirs[what]:
                yield key_of("buffer" if what == "buffer" else "stage", name)
        yield from (key_of("loop", name, loop) for loop in self._own_loops(name))


def _planned(shown: ShownSchedule, kernel: int) -> list[object]:
    members, plans = shown.schedule.groups[kernel], shown.schedule.plans
    return [(member.name, member.inlined, member.word, plans[member.name]) for member in members]


def _stage(shown: ShownSchedule, name: str) -> StageFacts:
    return shown.facts(shown.kernel_of[name]).stages[name]


def _walks(shown: ShownSchedule, name: str) -> dict[Hashable, str]:
    """A stage's loops, by what each does and by the last other axis that is walked outside it."""
    walks: dict[Hashable, str] = {}
    loops = [loop for loop in shown.facts(shown.kernel_of[name]).loops_of(name) if loop.trips > 1]
    for place, loop in enumerate(loops):
        around = next((outer.axes for outer in reversed(loops[:place]) if outer.axes != loop.axes), None)
        walks[loop.kind, loop.axes or loop.name, loop.cells, loop.step, around] = loop.name
    return walks


def _described(shown: ShownSchedule, name: str) -> dict[str, str]:
    """What can differ of a stage, apart from its loops."""
    plan, stage = shown.schedule.plans[name], _stage(shown, name)
    place, prefetch = "computed at root", "fetches nothing ahead"
    if level := plan.compute_at:
        place = f"computed in loop {words.loop_name(level.loop or '')} of {shown.text(level.stage)}"
    if plan.prefetch:
        prefetch = f"fetches {plan.prefetch[1]} ahead in loop {words.loop_name(plan.prefetch[0])}"
    buffer = "stored whole" if level is None else words.storage_title(stage, stage_roles(stage))
    return {
        "place": place,
        "work": style.plural(stage.elements.computed, "element"),
        "buffer": f"{buffer}, {style.byte_size(stage.storage.bytes)}",
        "inlined": f"inlines {', '.join(stage.inlined) or 'nothing'}",
        "order": f"axes in the order {', '.join(plan.order)}",
        "weights": "packed weights" if stage.packs_weights else "no packed weights",
        "word": f"{style.plural(stage.stored.word, 'product')} in a lane",
        "prefetch": prefetch,
        "stream": "written past the cache" if plan.stream else "written through the cache",
    }
