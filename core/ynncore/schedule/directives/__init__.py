"""Directives: each derives a schedule from another, or is refused with the reason and a remedy."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from ynncore.errors import ScheduleError
from ynncore.schedule.directives import loops, places, stages, storage
from ynncore.schedule.directives.draft import Draft
from ynncore.schedule.schedule import Schedule
from ynncore.stages.records import Directive

_FUNCTIONS: tuple[Callable[..., None], ...] = (
    loops.split, loops.tile, loops.resize, loops.reorder, loops.fuse, loops.rename, loops.parallel,
    loops.serial, loops.vectorize, loops.unroll, loops.reset, loops.keep, loops.automate,
    places.compute_at, places.compute_root, places.store_at, places.store_root,
    storage.storage_order, storage.align, storage.double_buffer, storage.prefetch, storage.stream,
    storage.pack_weights,
    stages.inline, stages.sparse_rows, stages.direct,
)  # fmt: skip
DIRECTIVES = {function.__name__: function for function in _FUNCTIONS} | stages.ALGORITHMS


def apply(schedule: Schedule, directive: Directive) -> Schedule:
    draft = Draft(schedule)
    try:
        DIRECTIVES[directive.name](draft, *directive.arguments)
        draft.settle()
    except ScheduleError as error:
        call = repr(directive)
        raise ScheduleError(f"{call if len(call) < 160 else directive.name}: {error}") from None
    return Schedule(draft.pipeline, draft.plans, draft.chosen, (*schedule.directives, directive))


def replay(schedule: Schedule, directives: Iterable[Directive]) -> Schedule:
    for directive in directives:
        schedule = apply(schedule, directive)
    return schedule
