"""Directives about how a stage's results and weights lie in memory, and how they are fetched."""

from __future__ import annotations

from ynncore.errors import ScheduleError
from ynncore.schedule.directives.draft import Draft
from ynncore.schedule.directives.loops import count_argument
from ynncore.schedule.directives.names import text_argument
from ynncore.stages.weights import packable_reads
from ynncore.text import quoted

_MOST_ALIGNMENT = 1024
_MOST_DISTANCE = 1 << 16


def _switch(given: object) -> bool:
    if not isinstance(given, bool):
        raise ScheduleError(f"give True or False, not {given!r}.")
    return given


def storage_order(draft: Draft, stage: str, *axes: str) -> None:
    name = draft.stored(stage)
    order, named = draft.plans[name].order, [text_argument("an axis", axis) for axis in axes]
    if len(set(named).intersection(order)) < max(len(named), 2):
        raise ScheduleError(f"name two or more different axes of '{name}', outermost first: {quoted(order)}.")
    moved = iter(named)
    draft.choose(name, order=tuple(next(moved) if axis in named else axis for axis in order))


def align(draft: Draft, stage: str, elements: int) -> None:
    draft.choose(draft.stored(stage), alignment=count_argument("the alignment", elements, _MOST_ALIGNMENT))


def double_buffer(draft: Draft, stage: str, enabled: bool = True) -> None:
    draft.choose(draft.stored(stage), double_buffer=_switch(enabled))


def prefetch(draft: Draft, stage: str, loop: str, distance: int = 1) -> None:
    name = draft.stored(stage)
    if loop not in draft.plans[name].names:
        draft.loops_named(name, loop)
    (position,) = draft.positions(name, [loop])
    if draft.plans[name].loops[position].kind == "vector":
        raise ScheduleError(f"the lanes of '{loop}' run at once, so none is ahead. Choose a loop outside it.")
    is_off = distance == 0 and isinstance(distance, int)
    draft.choose(
        name, prefetch=None if is_off else (loop, count_argument("the distance", distance, _MOST_DISTANCE))
    )


def stream(draft: Draft, stage: str, enabled: bool = True) -> None:
    draft.choose(draft.stored(stage), stream=_switch(enabled))


def pack_weights(draft: Draft, stage: str, enabled: bool = True) -> None:
    name = draft.stored(stage)
    if _switch(enabled) and next(packable_reads(draft.pipeline.stages[name]), None) is None:
        raise ScheduleError(
            f"no reduction in '{name}' reads constant weights. For an operand that varies, use pack_input."
        )
    draft.choose(name, pack_weights=enabled)
