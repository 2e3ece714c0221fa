"""A stage's loops, given its register tile: their order, and which of them threads share."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from ynncore.counts import ceil_div
from ynncore.ir.expr import Var
from ynncore.ir.loops import LoopKind
from ynncore.schedule.automatic.layouts import StageLayout
from ynncore.schedule.automatic.tiling import Side, Tiling
from ynncore.schedule.automatic.workload import AccessPattern, Workload
from ynncore.stages.plan import Fusion, Loop, Plan

_ENOUGH_PANELS = 16
"""Each thread needs a next panel to prefetch, but this many serve any number of threads."""


def outer_order(layout: StageLayout, tiling: Tiling) -> list[Side]:
    """The loops around a register tile. The larger operand of a product is walked once, the smaller often."""
    workload = layout.workload
    chains = {side[0]: side for side in (tiling.across, tiling.down) if side}
    inside = {axis for side in chains.values() for axis in side[1:]} | set(workload.cases)
    sides = [chains.get(axis, (axis,)) for axis in layout.order if axis not in inside]
    sides.sort(key=lambda side: side == tiling.across)
    if innermost := {*workload.stage.mixed_axes, *workload.lengths}:
        return sorted(sides, key=lambda side: side[0] in innermost)
    operands = [pattern for pattern in workload.patterns if pattern.within]
    if (largest := workload.largest_operand) and layout.axis in workload.stage.reduction_axes:
        repeated = [s for s in sides if workload.extents[s[0]] > 1]
        sides = [s for s in sides if s not in repeated] + repeated
        return sorted(sides, key=lambda side: side in repeated and side[0] not in largest.strides)
    rows = [s for s in operands if layout.axis not in s.strides and s.strides.keys() & set(layout.order)]
    columns = [
        s
        for s in operands
        if layout.axis in s.strides and any(a.size != 1 and a not in s.strides for a in layout.order)
    ]
    if layout.axis not in layout.order or not columns or not rows:
        return sides

    def is_batch(side: Side) -> bool:
        return side[-1].size == 1 or (side != tiling.across and side[-1] in columns[0].strides)

    batches = math.prod(workload.extents[axis] for side in sides if is_batch(side) for axis in side)
    weights, activations = (
        sum(map(workload.bytes_of, {s.source for s in part})) / batches for part in (columns, rows)
    )
    target, costs = workload.target, workload.target.costs
    outgrow_l2 = weights > costs.weights_l2_share * target.l2_bytes
    by_panels = outgrow_l2 or weights > max(activations, costs.panel_l1_share * target.l1_bytes)
    return sorted(sides, key=lambda side: (not is_batch(side), (side == tiling.across) != by_panels))


def prefetches_weights(layout: StageLayout, tiling: Tiling) -> bool:
    """Whether it takes many panels of weights in turn, each for all its rows, and can fetch the next."""
    workload, target = layout.workload, layout.workload.target
    least_bytes = target.costs.prefetched_weights_l1_share * target.l1_bytes
    weights = [s for s in workload.patterns if s.is_packable and layout.axis in s.strides]
    has_panels = bool(weights and tiling.down) and layout.axis in layout.order
    if not has_panels or workload.bytes_of(weights[0].source) < least_bytes:
        return False
    sides = outer_order(layout, tiling)
    outer = sides[: sides.index(tiling.across) + 1]
    panels = math.prod(ceil_div(workload.extents[side[0]], _step(workload, tiling, side)) for side in outer)
    return tiling.down not in outer and panels >= min(2 * target.cores, _ENOUGH_PANELS)


def name_of(side: Side) -> str:
    return "*".join(axis.name for axis in side)


def plan_for(
    layout: StageLayout, tiling: Tiling, leading: Sequence[Loop] = (), done: Collection[Var] = ()
) -> Plan:
    """Serial loops inside the `leading` ones, which have finished with the axes in `done`."""
    workload = layout.workload
    loops = list(leading)
    for side in outer_order(layout, tiling):
        if side[0] not in done:
            loops.append(Loop(name_of(side), name_of(side), _step(workload, tiling, side)))
    loops += _reduction_loops(workload, tiling)
    if tiling.down:
        kind: LoopKind = "serial" if tiling.is_block else "unrolled"
        loops.append(Loop(f"{name_of(tiling.down)}.row", name_of(tiling.down), 1, kind))
    if tiling.window is not None:
        loops.append(Loop(tiling.window.name, tiling.window.name, 1, "unrolled"))
    loops += [Loop(axis.name, axis.name, 1, "unrolled") for axis in workload.cases]
    if across := name_of(tiling.across):
        if tiling.vectors > 1:
            loops.append(Loop(f"{across}.column", across, workload.lanes, "unrolled"))
        loops.append(Loop(f"{across}.lane", across, 1, "vector"))
    fusions = tuple(fusion for side in (tiling.down, tiling.across) for fusion in _fusions(side))
    packs = any(pattern.is_packable and not _is_in_order(layout, pattern) for pattern in workload.patterns)
    return Plan(
        tuple(loops),
        tuple(axis.name for axis in layout.order),
        fusions,
        alignment=layout.alignment,
        prefetch=(across, 1) if prefetches_weights(layout, tiling) else None,
        pack_weights=packs,
    )


def _is_in_order(layout: StageLayout, weights: AccessPattern) -> bool:
    """Whether large weights already lie as a sum along their rows reads them, so a copy gains nothing."""
    workload = layout.workload
    along_rows = (
        layout.axis is not None and layout.axis not in layout.order and weights.strides.get(layout.axis) == 1
    )
    return along_rows and workload.bytes_of(weights.source) > workload.target.l2_bytes


def _fusions(side: Side) -> list[Fusion]:
    return [
        Fusion(name_of(side[:end]), name_of(side[: end - 1]), side[end - 1].name)
        for end in range(2, len(side) + 1)
    ]


def _step(workload: Workload, tiling: Tiling, side: Side) -> int:
    if side == tiling.across:
        return tiling.vectors * workload.lanes
    return tiling.height if side == tiling.down else 1


def _reduction_loops(workload: Workload, tiling: Tiling) -> list[Loop]:
    """In the order in which the varying operands lie in memory."""

    def depth(axis: Var) -> int:
        return max((s.depths.get(axis, 0) for s in workload.patterns if not s.is_packable), default=0)

    axes = [axis for axis in workload.stage.reduction_axes if axis is not tiling.window]
    axes.sort(key=lambda axis: ((axis,) == tiling.across, -depth(axis)))
    return [Loop(axis.name, axis.name, _step(workload, tiling, (axis,))) for axis in axes]


def shared_plan(layout: StageLayout) -> Plan:
    """The plan of a stage that is a kernel of its own, with enough outer loops made parallel."""
    workload, tiling, costs = layout.workload, layout.tiling, layout.workload.target.costs
    is_static = all(isinstance(axis.size, int) for axis in workload.stage.axes)
    if tiling.cycles < costs.least_shared_cycles and is_static:
        return plan_for(layout, tiling)
    leading: list[Loop] = []
    done: list[Var] = []
    tiles, wanted = 1, min(costs.enough_tasks, max(2, tiling.cycles // costs.least_task_cycles))
    for side in outer_order(layout, tiling):
        if tiles >= wanted or (len(side) > 1 and workload.is_piecewise):
            break
        if not {workload.stage.scan_axis, *workload.stage.mixed_axes}.isdisjoint(side):
            continue
        step, name = _step(workload, tiling, side), name_of(side)
        count = ceil_div(math.prod(workload.extents[axis] for axis in side), step)
        if count == 1 and all(isinstance(axis.size, int) for axis in side) and step > 1:
            continue
        # Runs of neighbouring tiles, so that each is worth handing out.
        run = max(1, min(count // 2, int(costs.least_task_cycles * tiles * count / max(tiling.cycles, 1))))
        if step * run == 1:
            done += side
            leading.append(Loop(name, name, 1, "parallel" if side[0].size != 1 else "serial"))
        elif workload.is_piecewise and workload.stage.interior[side[0]] != side[0].size and step > 1:
            continue
        else:
            leading.append(Loop(f"{name}.tile", name, step * run, "parallel"))
        tiles *= ceil_div(count, run)
        if side == tiling.across and prefetches_weights(layout, tiling):
            break
    return plan_for(layout, tiling, leading, done)
