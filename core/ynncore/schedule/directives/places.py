"""Directives about where a stage is computed and stored."""

from __future__ import annotations

from dataclasses import replace

from ynncore.errors import ScheduleError
from ynncore.schedule.directives.draft import Draft
from ynncore.schedule.directives.fitting import automated
from ynncore.schedule.directives.names import sole_consumer, stage_named, stored_named
from ynncore.schedule.legality import place_problem
from ynncore.schedule.schedule import OUTER_LOOPS
from ynncore.stages.plan import Level, Loop, is_within, root_of


def _store(draft: Draft, name: str) -> None:
    """Give an inlined stage loops and storage of its own."""
    if name not in draft.pipeline.stages:
        options = draft.pipeline.options
        draft.restructure(replace(options, inlining={**options.inlining, name: False}))
    if name not in draft.pipeline.stages:
        raise ScheduleError(f"nothing reads '{name}' once its readers are simplified.")


def compute_root(draft: Draft, stage: str) -> None:
    name = stage_named(draft.pipeline, stage)
    _store(draft, name)
    draft.make_root(name)
    draft.choose(name, "compute_at", "store_at")


def compute_at(draft: Draft, stage: str, consumer: str, loop: str) -> None:
    name = stage_named(draft.pipeline, stage)
    if name == stage_named(draft.pipeline, consumer):
        raise ScheduleError(f"'{name}' cannot be computed inside itself. Name a stage that reads it.")
    if name not in draft.pipeline.stages:
        merged = sole_consumer(draft.pipeline, name)
        if merged is not None and merged != stored_named(draft.pipeline, consumer):
            name = merged
    _store(draft, name)
    outer = draft.stored(consumer)
    _open_loop(draft, outer, loop)
    _move(draft, name, Level(outer, loop))


def _open_loop(draft: Draft, outer: str, loop: str) -> None:
    """Among automatic loops, naming an axis puts a plain loop over it outside them."""
    stage, order, chosen = (
        draft.pipeline.stages[outer],
        draft.plans[outer].order,
        draft.chosen.get(outer, frozenset()),
    )
    is_plain = draft.pipeline.options.preset == "plain" or stage.scan_axis is not None
    if "loops" in chosen or loop not in order or is_plain:
        draft.loops_named(outer, loop)
        draft.choose(outer, "loops")
        return
    draft.reset(outer)
    plans = [draft.plans[producer] for producer in draft.placed_in(outer)]
    used = {at.loop for plan in plans for at in (plan.compute_at, plan.store_at) if at and at.stage == outer}
    kept = 1 + max(position for position, axis in enumerate(order) if axis in (loop, *used))
    draft.change(outer, loops=tuple(Loop(axis, axis) for axis in order[:kept]))
    fitted = automated(draft.pipeline, draft.plans, outer, kept)
    draft.change(outer, loops=fitted.loops, fusions=fitted.fusions)
    draft.chosen[outer] = chosen | {OUTER_LOOPS}


def _move(draft: Draft, name: str, level: Level) -> None:
    """The consumer's own earlier stages, such as its padding, come along if they read the stage."""
    stages, positions = draft.pipeline.stages, draft.pipeline.positions
    for reader in draft.pipeline.readers[name]:
        is_part = not set(stages[reader].nodes).isdisjoint(stages[level.stage].nodes)
        is_free = not draft.has_chosen(reader, "compute_at") and positions[reader] < positions[level.stage]
        if is_part and is_free and not _is_inside(draft, reader, level):
            _move(draft, reader, level)
    kept = draft.plans[name].store_at if draft.has_chosen(name, "store_at") else None
    draft.choose(name, compute_at=level, store_at=kept)
    if kept is not None and place_problem(draft.pipeline, draft.plans, name):
        draft.choose(name, store_at=None)
    draft.moved.add(name)


def _is_inside(draft: Draft, name: str, level: Level) -> bool:
    try:
        return is_within(draft.plans, name, level)
    except ValueError:  # it is in a loop that the directive has just replaced
        return False


def store_at(draft: Draft, stage: str, consumer: str, loop: str | None = None) -> None:
    name, outer = draft.stored(stage), draft.stored(consumer)
    if loop is not None:
        draft.positions(outer, [loop])
    _keep(draft, name, Level(outer, loop))


def store_root(draft: Draft, stage: str) -> None:
    name = draft.stored(stage)
    _keep(draft, name, Level(root_of(draft.plans, name), None))


def _keep(draft: Draft, name: str, level: Level) -> None:
    computed = draft.plans[name].compute_at
    if computed is None:
        raise ScheduleError(f"'{name}' is computed at root, so it is stored whole. Use compute_at first.")
    draft.choose(name, "compute_at", store_at=None if level == computed else level)
    for outer in (computed.stage, level.stage):
        if not draft.has_chosen(outer, OUTER_LOOPS):
            draft.choose(outer, "loops")
