"""YNNPACK's scheduling rule: tiles by a memory budget, and loops shared where their axes have one provenance.

Each operator stays a function of its own, copies become views, and every result is stored where it is
computed. Inside a tile, a stage gets the automatic register tile in place of YNNPACK's kernel.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from ynncore.counts import ceil_div
from ynncore.ir import build
from ynncore.ir.expr import Apply, Dim, Op, Read, Var
from ynncore.ir.traverse import walk
from ynncore.schedule.automatic.layouts import Layouts, StageLayout
from ynncore.schedule.automatic.partial_plans import plan_for_part
from ynncore.schedule.automatic.planning import Planning
from ynncore.stages.plan import Level, Loop, Plan
from ynncore.stages.program import Program
from ynncore.stages.records import Decision
from ynncore.stages.stored import Stored

_BUDGET_BYTES = 131072
_REDUCED_BYTES = 512
_DOT_AREA = 65536


def aliased_copies(program: Program) -> Iterator[str]:
    """The copies that can be views. A reshape that merges axes cannot, and breaks fusion."""
    for stage in program.stages:
        if isinstance(stage.body, Read) and not any(index.reads for index in stage.body.indices):
            parts = walk(*stage.body.indices)
            if not any(isinstance(part, Apply) and part.op in (Op.FLOORDIV, Op.MOD) for part in parts):
                yield stage.name


@dataclass(eq=False)
class _Split:
    """A loop over tiles. `identity` is the axis downstream that it follows through identity indices alone."""

    stage: str
    axis: Var
    step: Dim
    is_required: bool
    identity: object = None
    sharers: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.axis.name}.tile"

    @property
    def runs_once(self) -> bool:
        return (build.const(self.axis.size) <= self.step) is build.all_of(())


def dot_tile(m: int, n: int, k: int, block: int) -> tuple[int, int]:
    """Rows and columns of a product's tile, doubled until it has enough work.

    >>> dot_tile(512, 1024, 1024, 64)
    (64, 64)
    """
    k, rows, columns = min(k, 1024), min(m, 16), min(n, block)
    while rows * columns < min(m, 64) * min(n, 64) or max((rows + columns) * k, rows * columns) < _DOT_AREA:
        if columns < n and (4 * columns < rows or rows >= m):
            columns *= 2
        elif rows < m and (rows < 4 * columns or columns >= n):
            rows *= 2
        else:
            break
    return rows, columns


def _is_dot(layout: StageLayout) -> bool:
    patterns = [pattern for pattern in layout.workload.patterns if pattern.within]
    shared = any(layout.axis not in pattern.strides for pattern in patterns)
    return len(patterns) > 1 and shared and layout.axis in layout.order


def _splits(layout: StageLayout) -> list[_Split]:
    """Outermost first."""
    workload, stage = layout.workload, layout.workload.stage
    axes = [a for a in layout.order if a.size != 1 and a not in (stage.scan_axis, *stage.mixed_axes)]
    reduced = workload.times(stage.reduction_axes)
    if _is_dot(layout) and layout.axis is not None:
        rows = [axis for axis in axes if axis is not layout.axis][-1:]
        height = math.prod(workload.extents[axis] for axis in rows)
        tile = dot_tile(
            height, workload.extents[layout.axis], reduced, layout.tiling.vectors * workload.lanes
        )
        steps = {**dict.fromkeys(rows, tile[0]), layout.axis: tile[1]}
        return [_Split(stage.name, axis, steps.get(axis, 1), axis in steps) for axis in axes]
    widest = max((source.dtype.bytes for source in stage.sources), default=1)
    cost = ceil_div(widest * reduced, _REDUCED_BYTES)
    budget = ceil_div(_BUDGET_BYTES, (stage.array.dtype.bytes * cost))
    splits, area = [], build.const(1)
    for axis in reversed(axes):
        step = build.maximum(build.minimum(budget // area, axis.size), 1)
        splits.append(_Split(stage.name, axis, build.dim(step), False))
        area = area * step
    return splits[::-1]


class _Tree:
    """One tree of loops, grown from the last function to the first."""

    def __init__(self, layouts: Layouts, readers: Mapping[str, Sequence[str]]) -> None:
        self.kept, self.readers = layouts.kept, readers
        self.layouts = {array.name: layout for array, layout in layouts.chosen.items()}
        self.identities: dict[tuple[str, Var], object] = {}
        self.shared: dict[str, list[_Split]] = {}
        self.own: dict[str, list[_Split]] = {}
        for name in reversed(self.layouts):
            self._add(self.layouts[name].workload.stage)

    def _identity(self, stage: Stored, axis: Var) -> object:
        place = stage.axes.index(axis)
        found = {
            self.identities.get((reader, index)) if isinstance(index := read.indices[place], Var) else None
            for reader in self.readers[stage.name]
            for read in self.layouts[reader].workload.stage.reads_of[stage.array]
        }
        return (found.pop() if len(found) == 1 else None) or object()

    def _add(self, stage: Stored) -> None:
        name = stage.name
        self.identities |= {(name, axis): self._identity(stage, axis) for axis in stage.axes}
        splits = _splits(self.layouts[name])
        for split in splits:
            split.identity = self.identities[name, split.axis]
        may_join = stage.array not in self.kept and stage.scan_axis is None
        nests = [self.shared[reader] + self.own[reader] for reader in self.readers[name] if may_join]
        self.shared[name] = []
        for loop, *others in zip(*nests, strict=False):
            match = next((split for split in splits if split.identity is loop.identity), None)
            if match is None or any(other is not loop for other in others):
                break
            if match.is_required and match is not next(split for split in splits if split.is_required):
                break
            if match.is_required and isinstance(match.step, int):
                required = loop.step if loop.is_required and isinstance(loop.step, int) else 1
                loop.step, loop.is_required = math.lcm(match.step, required), True
            splits.remove(match)
            loop.sharers.append(name)
            self.shared[name].append(loop)
        self.own[name] = splits

    def level(self, name: str) -> _Split | None:
        return next((loop for loop in reversed(self.shared[name]) if not loop.runs_once), None)

    def plan(self, name: str, threads: int) -> Plan:
        layout, level = self.layouts[name], self.level(name)
        workload = layout.workload
        loops: list[Loop] = []
        parts = {
            axis: workload.typical(loop.step)
            for loop in self.shared[name]
            for axis in workload.stage.axes
            if self.identities[name, axis] is loop.identity and not loop.runs_once
        }
        tiles, may_share = 1, level is None
        for split in self.own[name]:
            is_parallel = may_share and threads > 1 and tiles < 2 * threads
            if split.runs_once or not (is_parallel or split.sharers or split.is_required):
                continue
            loops.append(
                Loop(split.name, split.axis.name, split.step, "parallel" if is_parallel else "serial")
            )
            parts[split.axis] = workload.typical(split.step)
            tiles *= ceil_div(workload.extents[split.axis], parts[split.axis])
            may_share = is_parallel and not any(self.level(sharer) is split for sharer in split.sharers)
        place = None if level is None else Level(level.stage, level.name)
        return replace(plan_for_part(layout, parts, loops), compute_at=place)


def ynnpack_planning(layouts: Layouts, readers: Mapping[str, Sequence[str]]) -> Planning:
    tree = _Tree(layouts, readers)
    plans = {name: tree.plan(name, layouts.target.cores) for name in tree.layouts}
    decisions = []
    for name, plan in plans.items():
        stage = tree.layouts[name].workload.stage
        if plan.compute_at is not None:
            text = f"'{name}' is computed in {plan.compute_at}, the deepest whose axis it shares"
            decisions.append(Decision(stage.nodes, name, text, True))
        elif readers[name]:
            text = f"'{name}' runs at root, because it shares no loop that repeats with all of its readers"
            decisions.append(Decision(stage.nodes, name, text, False))
    return Planning(plans, tuple(decisions), {})
