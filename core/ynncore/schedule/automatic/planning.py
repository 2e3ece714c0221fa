"""A plan for every stage, with the reasons for it and its estimated time."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.schedule.automatic.group_costs import FusedGroup
from ynncore.schedule.automatic.grouping import Grouping
from ynncore.schedule.automatic.layouts import Layouts, StageLayout
from ynncore.schedule.automatic.nesting import plan_for, shared_plan
from ynncore.schedule.automatic.reasons import about_group, about_root, about_tile
from ynncore.stages.plan import THREADS, Level, Loop, Plan
from ynncore.stages.program import Program
from ynncore.stages.records import Decision
from ynncore.stages.stored import Stored
from ynncore.target.costs import STREAMED_BYTES

_LONG_ROW_VECTORS = 8
"""In a row this long, the part of a vector at its end hardly matters."""


@dataclass(frozen=True)
class Planning:
    plans: dict[str, Plan]
    decisions: tuple[Decision, ...]
    costs_ns: dict[str, float]


def plan_stages(stages: Mapping[str, Stored], layouts: Layouts, fuse: bool) -> Planning:
    """A plan for each stage. Without `fuse`, each is a kernel of its own."""
    program, target = layouts.program, layouts.target
    grouping = Grouping(layouts.chosen, layouts.kept, target)
    plans: dict[str, Plan] = {}
    decisions: list[Decision] = []
    costs_ns = {
        name: layouts.cycles(layouts.chosen[stage.array]) * target.costs.cycle_ns
        for name, stage in stages.items()
    }
    tilings = {name: layouts.chosen[stage.array].tiling for name, stage in stages.items()}
    for group in grouping.groups() if fuse else ():
        plans |= _group_plans(group)
        tilings |= {
            m.layout.workload.stage.name: tiling
            for m, tiling in zip(group.members, group.tilings, strict=True)
        }
        decisions += about_group(group)
    for name, stage in stages.items():
        layout = layouts.chosen[stage.array]
        if name not in plans:
            plans[name] = shared_plan(layout)
        if _is_worth_streaming(layout, program):
            plans[name] = replace(plans[name], stream=True)
        if plans[name].compute_at is None:
            readers = [layouts.chosen[reader].workload.stage for reader in grouping.readers[stage.array]]
            decisions += about_root(layout, readers, stage.array in layouts.kept, fuse)
        decisions.append(about_tile(layout, tilings[name], costs_ns[name]))
    return Planning({name: plans[name] for name in stages}, tuple(decisions), costs_ns)


def _is_worth_streaming(layout: StageLayout, program: Program) -> bool:
    """Whether it is an output that takes little arithmetic and may be large."""
    workload, array = layout.workload, layout.workload.stage.array
    size = build.const(build.product((*array.shape, array.dtype.bytes)))
    is_light = (
        workload.steps <= workload.target.costs.most_streamed_steps and layout.axis in layout.order[-1:]
    )
    row = math.prod(workload.extents[axis] for axis in layout.tiling.across)
    is_wide = row % workload.lanes == 0 or row >= _LONG_ROW_VECTORS * workload.lanes
    may_be_large = size.limits[1] >= STREAMED_BYTES and array in program.exposed
    return may_be_large and is_light and is_wide and workload.target.streams_quickly


def _group_plans(group: FusedGroup) -> dict[str, Plan]:
    root = group.members[0]
    stage, axis = root.layout.workload.stage, root.band.axis
    outer = [each.axis for each in root.fixed]
    leading = [Loop(each.name, each.name, 1, "parallel") for each in outer]
    bands = Loop(f"{axis.name}.band", axis.name, group.height, "parallel")
    blocks = Loop(f"{axis.name}.block", axis.name, _block(group), "parallel")
    leading += [blocks, replace(bands, kind="serial")] if group.slides else [bands]
    finished = group.height == 1 and all(
        axis not in side for side in (group.tilings[0].down, group.tilings[0].across)
    )
    done = [*outer, axis] if finished else outer
    plans = {stage.name: plan_for(root.layout, group.tilings[0], leading, done)}
    for member, tiling in zip(group.members[1:], group.tilings[1:], strict=True):
        plans[member.layout.workload.stage.name] = replace(
            plan_for(member.layout, tiling),
            compute_at=Level(stage.name, bands.name),
            store_at=Level(stage.name, blocks.name) if group.slides and member.band.halo else None,
        )
    return plans


def _block(group: FusedGroup) -> Dim:
    """Each block warms its windows up again, so there are only as many as it takes to occupy the threads."""
    root = group.members[0]
    outer = build.maximum(build.product(each.axis.size for each in root.fixed), 1)
    bands = build.ceil_div(root.band.axis.size, group.height)
    per_block = build.ceil_div(bands, build.maximum(build.ceil_div(THREADS, outer), 1))
    return build.dim(build.maximum(per_block, 1) * group.height)
