"""Small changes to a schedule that may make it faster, each as a few directives."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TypeAlias

from ynncore.schedule.algorithms.winograd import Winograd, find_pattern, has_tame_weights
from ynncore.schedule.legality import is_reduction
from ynncore.schedule.schedule import Schedule
from ynncore.stages.plan import Level, most_cells, most_trips
from ynncore.stages.records import Directive
from ynncore.stages.stored import Stored

Move: TypeAlias = tuple[Directive, ...]

_PREFETCH_DISTANCE = 16


def kernel_moves(schedule: Schedule, members: Sequence[Stored]) -> Iterator[Move]:
    """Those that touch no other kernel, for the costliest stages first."""
    levels = {schedule.plans[member.name].compute_at for member in members}
    ranked = sorted(members, key=lambda member: -schedule.costs_ns[member.name])
    for stage in (members[-1], *ranked):
        yield from _resized(schedule, stage, levels)
    for stage in ranked:
        name, plan = stage.name, schedule.plans[stage.name]
        if plan.compute_at is not None:
            yield (Directive("compute_root", (name,)),)
        repeated = [loop for at, loop in enumerate(plan.loops) if most_trips(stage, plan, at) != 1]
        for outer, inner in pairwise(repeated):
            is_alike = is_reduction(stage, plan, outer) == is_reduction(stage, plan, inner)
            if is_alike and outer.axis != inner.axis and outer.kind == inner.kind != "unrolled":
                yield Directive("keep", (name,)), Directive("reorder", (name, inner.name, outer.name))
        summed = [loop for loop in repeated if is_reduction(stage, plan, loop) and loop.kind == "serial"]
        if summed:
            yield (
                Directive("prefetch", (name, summed[-1].name, 0 if plan.prefetch else _PREFETCH_DISTANCE)),
            )


def _resized(schedule: Schedule, stage: Stored, levels: set[Level | None]) -> Iterator[Move]:
    """Tiles and bands are doubled and halved. A register tile gains or loses a row or a vector."""
    plan = schedule.plans[stage.name]
    for position, loop in enumerate(plan.loops):
        inner = next((each for each in plan.loops[position + 1 :] if each.axis == loop.axis), None)
        if not isinstance(step := loop.step, int):
            continue
        if inner is not None and inner.kind == "unrolled" and isinstance(inner.step, int):
            sizes = [step + inner.step, step - inner.step, step + 2 * inner.step, step - 2 * inner.step]
        elif Level(stage.name, loop.name) in levels or (inner is not None and inner.kind != "vector"):
            sizes = [step * 2, step // 2]
        else:
            continue
        cells = most_cells(stage, plan, position, loop.axis)
        for size in sizes:
            if size >= 1 and (cells is None or min(size, step) < cells):
                yield (Directive("resize", (stage.name, loop.name, size)),)


def algorithm_moves(schedule: Schedule) -> Iterator[Move]:
    """Other algorithms. These may regroup the stages around them."""
    used = {algorithm.stage: algorithm for algorithm in schedule.algorithms}
    for name, stage in schedule.pipeline.inlined.stages.items():
        if name in used:
            yield (Directive("direct", (name,)),)
        if (pattern := find_pattern(stage)) is not None and has_tame_weights(pattern):
            options = (Winograd(name, tile) for tile in (2, 4))
            yield from ((Directive.of(option),) for option in options if option != used.get(name))
