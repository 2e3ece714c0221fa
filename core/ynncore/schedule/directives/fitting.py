"""Automatic loops for a stage that a directive has placed or tiled."""

from __future__ import annotations

from collections.abc import Mapping

from ynncore.ir import build
from ynncore.ir.expr import Dim, Var
from ynncore.ir.symbolic_bounds import Interval
from ynncore.ir.traverse import substitute
from ynncore.lower.bounds import infer_regions
from ynncore.schedule.automatic.nesting import shared_plan
from ynncore.schedule.automatic.partial_plans import plan_for_part
from ynncore.schedule.pipeline import Pipeline
from ynncore.stages.plan import THREADS, Plan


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
        threads = build.const(pipeline.options.target.cores)
        return pipeline.program.typical(substitute(build.const(size), {THREADS: threads}))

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
        region = infer_regions(pipeline.stages[level.stage].bodies, ranges, between)[0][stage.array]
        for axis, part in zip(stage.axes, region, strict=True):
            if part.max_length is not None:
                cells[axis] = min(cells[axis], typical(part.max_length + 1))
    for loop in plan.loops[:depth]:
        for axis in stage.axes:
            if axis.name == loop.axis:
                cells[axis] = min(cells[axis], typical(loop.step))
    return cells
