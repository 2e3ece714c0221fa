"""The automatic scheduler's choices, in words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ynncore.schedule.automatic.group_costs import FusedGroup
from ynncore.schedule.automatic.layouts import StageLayout
from ynncore.schedule.automatic.nesting import name_of
from ynncore.schedule.automatic.tiling import Tiling
from ynncore.stages.records import Decision
from ynncore.stages.stored import Stored
from ynncore.text import byte_size, plural


def about_tile(layout: StageLayout, tiling: Tiling, cost_ns: float) -> Decision:
    workload = layout.workload
    vectors = f"{plural(tiling.vectors, 'vector')} of {workload.lanes}"
    vectors += f" along {name_of(tiling.across)}"
    if not tiling.across:
        text = "it runs one element at a time, because no axis would fill vectors cheaply"
    elif layout.axis not in layout.order:
        text = f"it keeps partial results in {vectors}, which is contiguous in memory"
    elif tiling.down and workload.stage.reductions:
        text = f"its tile is {tiling.height} rows of {name_of(tiling.down)} by {vectors}, "
        text += f"the fastest that fits {workload.target.registers} registers"
    else:
        text = f"it works on {vectors}, the axis that is cheapest to load and store"
    return Decision(workload.stage.nodes, workload.stage.name, text, None, cost_ns)


def about_group(group: FusedGroup) -> Iterator[Decision]:
    root = group.members[0]
    stage = root.layout.workload.stage
    for member in group.members[1:]:
        workload = member.layout.workload
        where = f"'{workload.stage.name}' is computed inside '{stage.name}', "
        where += f"{group.height} of {root.band.axis.name} at a time"
        if member.band.halo:
            cells = f"{member.band.halo} shared with the next band"
            where += f", with a ring keeping the {cells}" if group.slides else f", recomputing the {cells}"
        text = (
            f"{where}, because the group then works in {byte_size(group.footprint)} and never stores these "
            f"{byte_size(workload.bytes_of(workload.stage.array))}; "
            f"it saves about {group.gain * workload.target.costs.cycle_ns / 1e3:,.1f} µs"
        )
        nodes = tuple(dict.fromkeys((*workload.stage.nodes, *stage.nodes)))
        yield Decision(nodes, workload.stage.name, text, True)


def about_root(
    layout: StageLayout, readers: Sequence[Stored], is_kept: bool, fuse: bool
) -> Iterator[Decision]:
    stage = layout.workload.stage
    if not readers or is_kept or not fuse:
        return
    names = " and ".join(f"'{reader.name}'" for reader in readers[:3])
    size = byte_size(layout.workload.bytes_of(stage.array))
    reason = f"bands of its {size} were estimated to cost more in rereading and recomputing than they save"
    if stage.scan_axis is not None:
        reason = "it is a scan, which needs all of its earlier steps"
    yield Decision(
        stage.nodes, stage.name, f"'{stage.name}' is not computed inside {names}, because {reason}", False
    )
