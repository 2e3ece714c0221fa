"""Automatic loops for a stage that something else has placed or tiled, and that computes a part at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ynncore.ir import build
from ynncore.ir.expr import Dim, Var
from ynncore.ir.symbolic_bounds import Interval
from ynncore.ir.traverse import substitute
from ynncore.lower.bounds import bodies_of, infer_regions
from ynncore.schedule.automatic.layouts import StageLayout
from ynncore.schedule.automatic.nesting import plan_for, shared_plan
from ynncore.stages.plan import THREADS, Loop, Plan
from ynncore.target.cpu import usable_cores

if TYPE_CHECKING:
    from ynncore.schedule.pipeline import Pipeline


def plan_for_part(layout: StageLayout, parts: Mapping[Var, int], leading: Sequence[Loop] = ()) -> Plan:
    """The best serial loops, inside `leading`, for regions that have only `parts` of some axes."""
    workload = layout.workload
    parts = {axis: cells for axis, cells in parts.items() if cells < workload.typical(axis.size)}
    tiling = layout.tiling_of(parts, [axis for axis, cells in parts.items() if cells > 1])
    stepped = {loop.axis for loop in leading if loop.step == 1}
    done = [a for a in workload.stage.axes if a.name in stepped and a not in (*tiling.across, *tiling.down)]
    plan = plan_for(layout, tiling, leading, done)
    names, loops = {loop.name for loop in leading}, list(leading)
    for loop in plan.loops[len(leading) :]:
        while loop.name in names:
            loop = replace(loop, name=f"{loop.name}.inner")
        names.add(loop.name)
        loops.append(loop)
    return replace(plan, loops=tuple(loops))


def automated(pipeline: Pipeline, plans: Mapping[str, Plan], name: str, kept: int) -> Plan:
    """A plan with the stage's first `kept` loops, and automatic ones inside them."""
    layout = pipeline.layouts.chosen[pipeline.stages[name].array]
    if not kept and plans[name].compute_at is None:
        return shared_plan(layout)
    return plan_for_part(layout, _cells(pipeline, plans, name, kept), plans[name].loops[:kept])


def _cells(pipeline: Pipeline, plans: Mapping[str, Plan], name: str, depth: int) -> dict[Var, int]:
    """How many cells of each axis a stage typically covers inside its first `depth` loops."""
    stage, plan = pipeline.stages[name], plans[name]

    def typical(size: Dim) -> int:
        return pipeline.program.typical(substitute(build.const(size), {THREADS: build.const(usable_cores())}))

    cells = {axis: typical(axis.size) for axis in stage.axes}
    if (level := plan.compute_at) is not None and level.loop in plans[level.stage].names:
        outer = _cells(pipeline, plans, level.stage, plans[level.stage].position(level.loop) + 1)
        ranges = {axis: Interval.whole(count) for axis, count in outer.items()}
        path = [name]
        for each in path:
            earlier = (
                r for r in pipeline.readers[each] if pipeline.positions[r] < pipeline.positions[level.stage]
            )
            path += [reader for reader in earlier if reader not in path]
        between = [pipeline.stages[each] for each in sorted(path, key=pipeline.positions.__getitem__)]
        region = infer_regions(bodies_of(pipeline.stages[level.stage]), ranges, between)[0][stage.array]
        for axis, part in zip(stage.axes, region, strict=True):
            if part.reach is not None:
                cells[axis] = min(cells[axis], typical(part.reach + 1))
    for loop in plan.loops[:depth]:
        for axis in stage.axes:
            if axis.name == loop.axis:
                cells[axis] = min(cells[axis], typical(loop.step))
    return cells
