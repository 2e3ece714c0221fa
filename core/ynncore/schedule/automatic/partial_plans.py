"""Automatic loops for a stage that something else has placed or tiled, and that computes a part at a time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ynncore.ir.expr import Var
from ynncore.schedule.automatic.layouts import StageLayout
from ynncore.schedule.automatic.nesting import plan_for
from ynncore.stages.plan import Loop, Plan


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
