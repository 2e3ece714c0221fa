"""Two schedules of one graph side by side, with what differs between them marked and listed."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence

from ynncore.reports.kernel_facts import LoopFacts, StageFacts
from ynnviz.views import style
from ynnviz.views.picture import Picture
from ynnviz.views.schedule.kernel import words
from ynnviz.views.schedule.kernel.axes import stage_roles
from ynnviz.views.schedule.kernel.opened import WIDTH, kernel_heading, kernel_row, legend
from ynnviz.views.schedule.overview import Overview
from ynnviz.views.schedule.picture import drawing_html, scoped, with_margin
from ynnviz.views.schedule.pieces import MARK, Piece, column, heading, key_of, paragraph, row, space
from ynnviz.views.schedule.shown import ShownSchedule

_GAP = 24
_SIDE = (WIDTH - _GAP) / 2
_MOST_KERNELS = 3
_MOST_CHANGES = 8


def draw_difference(shown: ShownSchedule, baseline: ShownSchedule) -> Picture:
    """The baseline is at the left. Each side opens its first few kernels that differ."""
    sides = (baseline, shown)
    changed = [_changed_kernels(side, other) for side, other in (sides, sides[::-1])]
    opened = [kernels[:_MOST_KERNELS] for kernels in changed]
    for side, other, kernels, every in zip(sides, sides[::-1], opened, changed, strict=True):
        side.marked |= {key_of("kernel", kernel) for kernel in every}
        side.marked |= {key for kernel in kernels for key in _differing_parts(side, other, kernel)}
    names = dict.fromkeys(
        n for side, ks in zip(sides, opened, strict=True) for k in ks for n in side.stages_in(k)
    )
    changes = [text for name in names for text in _changes(name, shown, baseline)]
    if len(changes) > _MOST_CHANGES:
        changes[_MOST_CHANGES:] = [f"and {len(changes) - _MOST_CHANGES} more"]
    caption = "the two are the same"
    if any(changed):
        caption = f"{style.plural(len(changed[0]), 'kernel')} of the baseline became {len(changed[1])}"
    maps = [
        _titled_map(title, side, ks)
        for title, side, ks in zip(("Baseline", "This schedule"), sides, opened, strict=True)
    ]
    parts = [_side_by_side(maps)]
    if any(changed):
        parts.append(
            _side_by_side([_opened(side, kernels) for side, kernels in zip(sides, opened, strict=True)])
        )
        parts.append(column([paragraph(text, WIDTH, "•") for text in changes] or [space()]))
        parts.append(
            legend(
                [(side, kernel) for side, ks in zip(sides, opened, strict=True) for kernel in ks], WIDTH, MARK
            )
        )
    whole = column(parts, 12)
    slide = with_margin(column([heading("Two schedules", caption, WIDTH, 16), whole], 10))
    return Picture.of_scene(slide.scene(), "Two schedules", caption=caption, body=scoped(drawing_html(whole)))


def _side_by_side(pieces: Sequence[Piece]) -> Piece:
    left, right = (Piece(max(piece.width, _SIDE), piece.height, piece.paint) for piece in pieces)
    return row([left, space(_GAP), right])


def _titled_map(title: str, side: ShownSchedule, kernels: Sequence[int]) -> Piece:
    overview = Overview(side, _SIDE, kernels[0] if kernels else 0, most_stops=8)
    return column([heading(title, side.caption, _SIDE), overview.piece], 6)


def _opened(side: ShownSchedule, kernels: Sequence[int]) -> Piece:
    if side.is_small and kernels:
        return kernel_row(side, side.opened_with(0), _SIDE, has_ends=False)
    titled = (
        column([kernel_heading(side, k, _SIDE), kernel_row(side, [k], _SIDE, has_ends=False)], 4)
        for k in kernels
    )
    return column(list(titled) or [space()], 10)


def _changed_kernels(side: ShownSchedule, other: ShownSchedule) -> list[int]:
    """From the plans alone, so that kernels that are the same are never lowered."""

    def work(shown: ShownSchedule, kernel: int) -> list[object]:
        members, plans = shown.schedule.groups[kernel], shown.schedule.plans
        return [(member.name, member.inlined, member.word, plans[member.name]) for member in members]

    def is_changed(kernel: int) -> bool:
        twin = other.kernel_of.get(side.stages_in(kernel)[-1])
        return twin is None or work(side, kernel) != work(other, twin)

    return list(filter(is_changed, range(len(side.schedule.groups))))


def _stage(side: ShownSchedule, name: str) -> StageFacts:
    return side.facts(side.kernel_of[name]).stages[name]


def _loops(side: ShownSchedule, name: str) -> list[LoopFacts]:
    return side.facts(side.kernel_of[name]).loops_of(name)


def _walk(loops: Sequence[LoopFacts]) -> dict[str, Hashable]:
    """What each loop does, and inside which other."""
    real = [loop for loop in loops if loop.trips > 1]
    walks = [(loop.kind, loop.axes, loop.reducer, loop.cells, loop.step) for loop in real]
    around = [None, *(loop.axes for loop in real)]
    return {loop.name: (walk, outer) for loop, walk, outer in zip(real, walks, around, strict=False)}


def _differing_parts(side: ShownSchedule, other: ShownSchedule, kernel: int) -> Iterator[str]:
    for name in side.stages_in(kernel):
        if name not in other.kernel_of:
            yield from (key_of("stage", name), key_of("buffer", name))
            continue
        if _settings(side, name) != _settings(other, name):
            yield key_of("stage", name)
        if _stage(side, name).storage != _stage(other, name).storage:
            yield key_of("buffer", name)
        theirs = set(_walk(_loops(other, name)).values())
        yield from (
            key_of("loop", name, loop)
            for loop, walk in _walk(_loops(side, name)).items()
            if walk not in theirs
        )


def _settings(side: ShownSchedule, name: str) -> dict[str, str]:
    """What can differ of a stage, apart from its loops and its buffer, in words."""
    plan, stage = side.schedule.plans[name], _stage(side, name)
    level = plan.compute_at
    return {
        "place": f"in loop {words.loop_name(level.loop or '')} of {side.text(level.stage)}"
        if level
        else "at root",
        "work": style.plural(stage.elements.computed, "element"),
        "inlined": ", ".join(stage.inlined) or "nothing",
        "order in memory": ", ".join(plan.order),
        "row alignment": str(plan.alignment),
        "weights": "packed" if stage.packs_weights else "as given",
        "products in a lane": str(stage.stored.word),
        "prefetch": f"{plan.prefetch[1]} ahead in {words.loop_name(plan.prefetch[0])}"
        if plan.prefetch
        else "none",
        "stores": "past the cache" if plan.stream else "through the cache",
    }


def _changes(name: str, shown: ShownSchedule, baseline: ShownSchedule) -> Iterator[str]:
    if name not in shown.kernel_of:
        yield f"{baseline.text(name)}: no longer stored"
        return
    if name not in baseline.kernel_of:
        yield f"{shown.text(name)}: newly stored"
        return

    def described(side: ShownSchedule) -> dict[str, str]:
        stage, roles = _stage(side, name), stage_roles(_stage(side, name))
        loops = (
            f"{words.loop_name(x.name)} ({x.trips}{'' if x.kind == 'serial' else f', {x.kind}'})"
            for x in _loops(side, name)
            if x.trips > 1
        )
        buffer = f"{words.storage_title(stage, roles)}, {style.byte_size(stage.storage.bytes)}"
        return {**_settings(side, name), "buffer": buffer, "loops": " ".join(loops) or "none"}

    before, after = described(baseline), described(shown)
    if differing := [
        f"{what} {before[what]} → {after[what]}" for what in after if before[what] != after[what]
    ]:
        yield f"{shown.text(name)}: {'; '.join(differing)}"
