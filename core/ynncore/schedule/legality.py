"""What a plan must satisfy. Each check gives the problem and its remedy in words, or None."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise

from ynncore.ir.write import Write
from ynncore.schedule.pipeline import Pipeline
from ynncore.stages.plan import Level, Loop, Plan, enclosing, is_within, most_trips
from ynncore.stages.stored import Stored
from ynncore.text import quoted

MOST_LANES = 64
MOST_COPIES = 512
"""How often unrolling may repeat a stage's body."""
MOST_DEPTH = 96
"""How many loops may stand around a stage's body."""
_MOST_OPERATIONS = 60_000


def is_reduction(stage: Stored, plan: Plan, loop: Loop) -> bool:
    return all(axis.name != plan.parts(loop.axis)[0] for axis in stage.axes)


def loops_problem(pipeline: Pipeline, plans: Mapping[str, Plan], name: str) -> str | None:
    """About a stage's own loops, once its place is known to be legal."""
    stage, plan = pipeline.stages[name], plans[name]
    checks = (_order(stage, plan), _scan(stage, plan), _kinds(stage, plan), _size(pipeline, plans, name))
    return next((problem for check in checks for problem in check), None)


def _order(stage: Stored, plan: Plan) -> Iterator[str]:
    first: dict[str, Loop] = {}
    for loop in plan.loops:
        first.setdefault(loop.axis, loop)
        for fusion in plan.fusions:
            if loop.axis in (fusion.outer, fusion.inner) and fusion.name in first:
                yield f"'{first[fusion.name].name}' walks a tile of '{loop.name}', so it must stay inside it."


def _scan(stage: Stored, plan: Plan) -> Iterator[str]:
    if stage.scan_axis is None:
        return
    along, mixed = stage.scan_axis.name, {axis.name for axis in stage.mixed_axes}
    because = f"each step of '{stage.name}' along {along} reads the step before it"
    if isinstance(stage.array, Write):
        because = f"two steps of '{stage.name}' along {along} may write the same element"
    if any(along in plan.parts(fusion.name) for fusion in plan.fusions):
        yield f"{because}, so {along} cannot be fused. Fuse other axes."
    steps = [position for position, loop in enumerate(plan.loops) if loop.axis == along]
    for position, loop in enumerate(plan.loops):
        if loop.axis == along and loop.kind in ("parallel", "vector"):
            yield f"{because}, so '{loop.name}' cannot be a {loop.kind} loop. Choose another axis."
        needs_all = is_reduction(stage, plan, loop) or not mixed.isdisjoint(plan.parts(loop.axis))
        if needs_all and position < steps[-1] and most_trips(stage, plan, steps[-1]) != 1:
            yield (
                f"{because}, which must be finished for all of {loop.axis}. "
                f"Keep '{loop.name}' inside '{plan.loops[steps[-1]].name}'."
            )


def _kinds(stage: Stored, plan: Plan) -> Iterator[str]:
    for position, loop in enumerate(plan.loops):
        if loop.kind == "parallel":
            yield from _parallel(stage, plan, position)
        if loop.kind not in ("vector", "unrolled"):
            continue
        if loop.kind == "vector" and position < len(plan.loops) - 1:
            yield f"the vector loop '{loop.name}' must stay innermost, inside '{plan.loops[-1].name}'."
        if (trips := most_trips(stage, plan, position)) is None:
            yield (
                f"no constant bounds the iterations of '{loop.name}', so it cannot be {_KINDS[loop.kind]}. "
                "Split it by a number, and choose the inner loop."
            )
        elif loop.kind == "vector" and trips > MOST_LANES:
            yield f"'{loop.name}' would have {trips:,} lanes, and a vector has at most {MOST_LANES}."


_KINDS = {"vector": "vectorized", "unrolled": "unrolled"}


def _parallel(stage: Stored, plan: Plan, position: int) -> Iterator[str]:
    loop = plan.loops[position]
    if is_reduction(stage, plan, loop):
        others = (
            f"Choose one of {quoted(axis.name for axis in stage.axes)}, or give" if stage.axes else "Give"
        )
        yield (
            f"every iteration of '{loop.name}' adds to the same elements of '{stage.name}', so threads would "
            f"race. {others} each thread its own total with "
            f"partial_reduce({stage.name!r}, {loop.axis!r}, parts)."
        )
    if plan.compute_at is not None:
        yield (
            f"'{stage.name}' is computed in {plan.compute_at}, and threads share only a kernel's outermost "
            f"loops. Make '{loop.name}' serial, or use compute_root({stage.name!r})."
        )
    for place, outer in enumerate(plan.loops[:position]):
        vanishes = most_trips(stage, plan, place) == 1 and not is_reduction(stage, plan, outer)
        if outer.kind != "parallel" and not vanishes:
            yield (
                f"the parallel loop '{loop.name}' would lie inside the {outer.kind} loop '{outer.name}', and "
                f"threads share only the outermost loops. Make '{outer.name}' parallel too, or reorder them."
            )


def _size(pipeline: Pipeline, plans: Mapping[str, Plan], name: str) -> Iterator[str]:
    """Keeps a compile quick."""
    nests = [(name, len(plans[name].loops))]
    nests += [(at.stage, plans[at.stage].position(at.loop) + 1) for at in enclosing(plans, name)]
    if (depth := sum(count for _, count in nests)) > MOST_DEPTH:
        yield f"'{name}' would lie inside {depth} loops, past the limit of {MOST_DEPTH}. Move it further out."
    copies = math.prod(
        max(most_trips(pipeline.stages[each], plans[each], position) or 1, 1)
        for each, count in nests
        for position, loop in enumerate(plans[each].loops[:count])
        if loop.kind == "unrolled"
    )
    if copies > 1 and copies > (
        most := min(MOST_COPIES, _MOST_OPERATIONS // len(pipeline.stages[name].parts))
    ):
        yield (
            f"unrolling would copy the body of '{name}' {copies:,} times, and over {max(most, 1)} copies "
            "take too long to compile. Unroll by a smaller factor."
        )


def storage_problem(pipeline: Pipeline, plan: Plan, name: str) -> str | None:
    stage = pipeline.stages[name]
    is_dense = plan.alignment == 1 and plan.order == tuple(axis.name for axis in stage.axes)
    if not is_dense and (reason := pipeline.program.exposed.get(stage.array)):
        return f"{reason}, so it is stored row-major with no gaps. Only inner results can be rearranged."
    if plan.stream and plan.compute_at is not None:
        return (
            f"'{name}' would be read at once in {plan.compute_at}, so it belongs in the cache. "
            f"Only a kernel's root streams: use stream({name!r}, False) or compute_root({name!r})."
        )
    if plan.double_buffer and plan.compute_at is None:
        return (
            f"'{name}' is computed once, so two buffers have nothing to alternate on. Use compute_at first."
        )
    return None


def place_problem(pipeline: Pipeline, plans: Mapping[str, Plan], name: str) -> str | None:
    """About where a stage is computed and stored, once its readers' places are known to be legal."""
    return next(_place(pipeline, plans, name), None)


def _place(pipeline: Pipeline, plans: Mapping[str, Plan], name: str) -> Iterator[str]:
    stage, plan = pipeline.stages[name], plans[name]
    if (level := plan.compute_at) is None:
        if plan.store_at is not None:
            yield f"'{name}' is computed at root, so it is stored whole. Use compute_at first."
        return
    if reason := pipeline.program.exposed.get(stage.array):
        yield f"{reason}, so it must be computed whole, at root."
    if stage.scan_axis is not None:
        yield f"'{name}' is a scan, which needs all of its earlier steps, so it must be computed at root."
    yield from _anchor(pipeline, plans, name, level)
    for reader in pipeline.readers[name]:
        if not is_within(plans, reader, level):
            yield (
                f"'{reader}' reads '{name}' outside {level}, where it would not exist. Compute '{reader}' in "
                f"that loop too, or compute '{name}' further out or at root."
            )
    if plan.store_at not in (None, level) and plan.store_at is not None:
        yield from _anchor(pipeline, plans, name, plan.store_at)
        yield from _outlives(plans, name, plan.store_at)


def _anchor(pipeline: Pipeline, plans: Mapping[str, Plan], name: str, level: Level) -> Iterator[str]:
    if level.stage not in plans or (level.loop is not None and level.loop not in plans[level.stage].names):
        yield f"'{name}' is placed in {level}, which would be gone. Use compute_root({name!r}) first."
    if pipeline.positions[level.stage] <= pipeline.positions[name]:
        readers = quoted(pipeline.readers[name])
        yield f"'{level.stage}' does not depend on '{name}', which is read by {readers}."
    consumer, plan = pipeline.stages[level.stage], plans[level.stage]
    position = plan.position(level.loop)
    for loop in plan.loops[: position + 1]:
        if loop.kind == "vector":
            yield f"'{name}' cannot be placed in the vector loop '{loop.name}'. Choose a loop outside it."
        if is_reduction(consumer, plan, loop):
            yield (
                f"'{name}' cannot be placed within the reduction loop '{loop.name}' of '{consumer.name}', "
                "where totals are under way. Choose a loop outside it."
            )
    for loop in reversed(plan.loops[position + 1 :]):
        if loop.kind == "parallel":
            yield (
                f"'{name}' is put in {level}, outside the parallel loop '{loop.name}', where threads would "
                f"all use its one buffer. Place it at '{loop.name}' or further in, or keep that loop serial."
            )


def _outlives(plans: Mapping[str, Plan], name: str, store_at: Level) -> Iterator[str]:
    if not is_within(plans, name, store_at):
        yield (
            f"'{name}' is computed in {plans[name].compute_at}, which is not inside {store_at}. "
            "It must be stored in the loop where it is computed, or in one around that."
        )


def reordering_problem(before: Plan, after: Plan) -> str | None:
    """A tile's loop stays inside the loop over the tiles."""
    for axis in dict.fromkeys(loop.axis for loop in before.loops):
        for outer, inner in pairwise(loop.name for loop in before.loops if loop.axis == axis):
            if after.position(inner) < after.position(outer):
                return f"'{inner}' walks one tile of '{outer}', so it must stay inside it."
    return None
