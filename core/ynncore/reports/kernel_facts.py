"""One kernel in numbers, for given sizes and threads: its loops, its stages and their buffers.

Loops come from the plans. Counts, buffers and what one iteration computes come from the loop IR.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TypeAlias

from ynncore.analysis.loop_ranges import Box, range_of, ranges_of_sizes, trips
from ynncore.counts import ceil_div
from ynncore.ir import build
from ynncore.ir.expr import Read
from ynncore.ir.loops import Allocate, LoopKind, Produce, statements_in
from ynncore.ir.stage import Constant
from ynncore.ir.symbolic_bounds import is_size
from ynncore.lower.group import storage_order
from ynncore.lower.kernel import Kernel
from ynncore.reports.frames import shape_at
from ynncore.reports.labels import whole_of
from ynncore.reports.recomputation import Elements, count_kernel
from ynncore.reports.regions import Cursor, Moment, Moments, parallel_grid, share_of, thread_tiles
from ynncore.reports.storage import Storage, storage_of
from ynncore.reports.upstream import hull, needed_regions
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.automatic.workload import vector_lanes
from ynncore.schedule.schedule import Schedule
from ynncore.stages.plan import THREADS, Level, Loop, Plan
from ynncore.stages.stored import Stored
from ynncore.stages.weights import Derived, Packed, packable_reads

MOST_THREADS_SHOWN = 8
"""With more threads than this, only the first ones' shares and bands are worked out."""


@dataclass(frozen=True)
class LoopFacts:
    """It walks `cells` along `axes` of its stage, `step` at a time, wherever no edge crops it.

    A reduction's loop has no `axes`, but the `reducer`'s name. If its length `varies`, `cells` is a guess.
    """

    stage: str
    name: str
    kind: LoopKind
    axes: tuple[int, ...]
    cells: int
    step: int
    reducer: str | None = None
    varies: bool = False

    @property
    def trips(self) -> int:
        return ceil_div(self.cells, self.step)


@dataclass(frozen=True)
class Seam:
    """Along `axis`, a stage's bands start every `pitch` cells, and each repeats `overlap` of the last."""

    axis: int
    pitch: int
    overlap: int


@dataclass(frozen=True)
class StageFacts:
    """`loops` are those that hold this stage alone, and `order` lists its axes as they lie in memory.

    For each thread, `shares` has what it computes in all, and `bands` what it computes at one moment.
    `turn` gives the extents that it computes before another stage's turn, and `tile` those that its vector
    and unrolled loops cover. `registers` counts those that hold its totals, and `inlined` the elements of
    the stages that it computes with no buffer.
    """

    stored: Stored
    shape: tuple[int, ...]
    order: tuple[int, ...]
    loops: tuple[LoopFacts, ...]
    shares: tuple[tuple[Box, ...], ...]
    bands: tuple[Box, ...]
    turn: tuple[int, ...]
    seams: tuple[Seam, ...]
    tile: tuple[int, ...]
    registers: int
    elements: Elements
    inlined: Mapping[str, Elements]
    storage: Storage
    weight_bytes: int
    packs_weights: bool
    algorithms: tuple[Algorithm, ...]

    @property
    def name(self) -> str:
        return self.stored.name


@dataclass(frozen=True)
class OuterLoop:
    """A loop that threads share, or that holds several stages."""

    loop: LoopFacts
    body: tuple[Item, ...]


Item: TypeAlias = OuterLoop | StageFacts


@dataclass(frozen=True)
class KernelFacts:
    """`stages` lists producers first. `threads` counts those that get any of the `tiles`."""

    kernel: Kernel
    body: tuple[Item, ...]
    stages: Mapping[str, StageFacts]
    tiles: int
    threads: int

    @property
    def root(self) -> StageFacts:
        return self.stages[self.kernel.name]

    def loops_of(self, stage: str) -> list[LoopFacts]:
        """All of a stage's loops, outermost first."""
        outer = (item.loop for item in items_in(self.body) if isinstance(item, OuterLoop))
        return [*(loop for loop in outer if loop.stage == stage), *self.stages[stage].loops]


def items_in(body: Sequence[Item]) -> Iterator[Item]:
    for item in body:
        yield item
        if isinstance(item, OuterLoop):
            yield from items_in(item.body)


def kernel_facts(schedule: Schedule, index: int, sizes: Mapping[str, int], threads: int) -> KernelFacts:
    """For one of `schedule.groups`. No other kernel is lowered."""
    return _Survey(schedule, schedule.groups[index], {**sizes, THREADS.name: threads}).facts()


class _Survey:
    def __init__(self, schedule: Schedule, members: Sequence[Stored], sizes: Mapping[str, int]) -> None:
        self.schedule, self.members, self.sizes = schedule, members, ranges_of_sizes(sizes)
        self.kernel = kernel = schedule.kernel_of(members)
        self.root = root = kernel.stages[0]
        self.plans = {member.name: schedule.plans[member.name] for member in members}
        if kernel.call is not None:  # A call has no loops, whatever was planned for it.
            self.plans = {name: Plan((), plan.order) for name, plan in self.plans.items()}
        self.counts = count_kernel(schedule, kernel, sizes)
        whole = self._cursor(root, self._whole(root))
        self.tiles = math.prod(parallel_grid(whole).values()) if all(self._whole(root)) else 0
        runs = thread_tiles(self.tiles, sizes[THREADS.name])
        self.threads, runs = len(runs), runs[:MOST_THREADS_SHOWN]
        moments = Moments(kernel, self.sizes)
        self.moments = [moments.typical(run) for run in runs if kernel.call is None]
        self.neighbours = list(moments.neighbours(self.moments[0])) if self.moments else []
        self.shares = [self._shares(share_of(whole, run, _axis_names(root))) for run in runs]
        self.stages: dict[str, StageFacts] = {}

    def facts(self) -> KernelFacts:
        roots = [member for member in self.members if self.plans[member.name].compute_at is None]
        body = tuple(item for root in roots for item in self._items(root))
        stages = {member.name: self.stages[member.name] for member in self.members}
        return KernelFacts(self.kernel, body, stages, self.tiles, self.threads)

    def _whole(self, stage: Stored) -> Box:
        return tuple(range(max(range_of(axis.size, self.sizes)[1], 0)) for axis in stage.axes)

    def _cursor(self, stage: Stored, region: Box) -> Cursor:
        spans = {
            axis: (0, max(len(part) - 1, 0))
            for axis, part in zip(stage.axes, self._whole(stage), strict=True)
        }
        ranges = {axis.name: trips(axis, {**self.sizes, **spans}) for axis in stage.reduction_axes}
        ranges |= zip(_axis_names(stage), region, strict=True)
        return Cursor(self.plans[stage.name], ranges, self.sizes)

    def _shares(self, of_root: Sequence[Box]) -> dict[str, list[Box]]:
        """A thread's share of every stage, given that of the root."""
        shares: dict[str, list[Box]] = {member.name: [] for member in self.members}
        for box in of_root:
            shares[self.root.name].append(box)
            if self.kernel.call is None and len(self.members) > 1:
                needed = needed_regions(self.members, self.root.array, box, self.sizes)
                for member in self.members[:-1]:
                    shares[member.name] += [needed[member.array]] if member.array in needed else []
        return shares

    def _items(self, stage: Stored) -> tuple[Item, ...]:
        """The stage, inside those of its loops that are parallel or hold others."""
        plans, moment = self.plans, self.moments[0] if self.moments else Moment()
        plan, region = plans[stage.name], self._whole(stage)
        if plan.compute_at is not None:
            region = moment.regions.get(stage.name, region)
        levels = {level for m in self.members for level in (plans[m.name].compute_at, plans[m.name].store_at)}
        is_outer = [loop.kind == "parallel" or Level(stage.name, loop.name) in levels for loop in plan.loops]
        depth = max((place + 1 for place, flag in enumerate(is_outer) if flag), default=0)
        cursor, loops = self._cursor(stage, region), []
        for place, loop in enumerate(plan.loops):
            if place == depth:
                cursor = self._without_border(stage, cursor)
            loops.append(self._loop(stage, loop, cursor))
            cursor = cursor.within(loop)
        self.stages[stage.name] = self._stage(stage, region, loops[depth:])
        items: tuple[Item, ...] = (self.stages[stage.name],)
        for outer in reversed(loops[:depth]):
            inside = (m for m in self.members if plans[m.name].compute_at == Level(stage.name, outer.name))
            items = (
                OuterLoop(outer, (*(item for member in inside for item in self._items(member)), *items)),
            )
        return items

    def _without_border(self, stage: Stored, cursor: Cursor) -> Cursor:
        """A border is filled by loops of its own."""
        widths = {axis.name: max(range_of(size, self.sizes)[1], 0) for axis, size in stage.interior.items()}
        ranges = {axis: cells[: widths.get(axis)] for axis, cells in cursor.ranges.items()}
        return Cursor(cursor.plan, ranges, self.sizes)

    def _loop(self, stage: Stored, loop: Loop, cursor: Cursor) -> LoopFacts:
        cells, own = len(cursor.cells(loop.axis)), _axis_names(stage)
        step = max(min(cursor.step(loop), cells), 1)
        for reduction in stage.reductions if loop.axis not in own else ():
            for axis in reduction.axes:
                if axis.name == loop.axis:
                    varies = not is_size(build.const(axis.size))
                    return LoopFacts(
                        stage.name, loop.name, loop.kind, (), cells, step, reduction.reducer.name, varies
                    )
        axes = tuple(own.index(part) for part in cursor.plan.parts(loop.axis))
        return LoopFacts(stage.name, loop.name, loop.kind, axes, cells, step)

    def _stage(self, stage: Stored, region: Box, loops: Sequence[LoopFacts]) -> StageFacts:
        schedule, plan = self.schedule, self.plans[stage.name]
        whole = whole_of(schedule.pipeline, stage.name)
        definitions = schedule.pipeline.inlined.definitions
        read = {access.read.source for access in stage.accesses}
        weights = [source for source in read if isinstance(source, Constant | Derived | Packed)]
        shares = tuple(tuple(share[stage.name]) for share in self.shares)
        return StageFacts(
            stage,
            tuple(map(len, self._whole(stage))),
            storage_order(stage, plan),
            tuple(loops),
            shares,
            tuple(self._bands(stage, shares, len(plan.loops) - len(loops))),
            tuple(map(len, self.moments[0].bands.get(stage.name, region) if self.moments else region)),
            tuple(self._seams(stage)),
            self._tile(stage, region),
            self._registers(stage, loops),
            self.counts[stage.name],
            {
                name: self.counts[name]
                for name in stage.inlined
                if not isinstance(definitions[name].body, Read)
            },
            storage_of(self.kernel, stage, plan, self.sizes),
            sum(math.prod(shape_at(source, self.sizes)) * source.dtype.bits // 8 for source in weights),
            any(plan.pack_weights or isinstance(read.source, Derived) for read in packable_reads(stage)),
            tuple(each for each in schedule.algorithms if each.stage in (whole, stage.name)),
        )

    def _bands(self, stage: Stored, shares: Sequence[Sequence[Box]], depth: int) -> Iterator[Box]:
        """Where a thread's whole share is one band, an iteration of the stage's next loop stands for it."""
        axes, plan = _axis_names(stage), self.plans[stage.name]
        for moment, share in zip(self.moments, shares, strict=False):
            everything = reduce(hull, share or [self._whole(stage)])
            band = moment.bands.get(stage.name, everything)
            if band == everything:
                cursor = self._cursor(stage, band)
                loops = (
                    x for x in plan.loops[depth:] if x.kind == "serial" and plan.parts(x.axis)[0] in axes
                )
                if loop := next((loop for loop in loops if cursor.trips(loop) > 1), None):
                    middle = cursor.trips(loop) * 2 // 5
                    band = cursor.within(loop, range(middle, middle + 1)).box(axes)
            yield band

    def _seams(self, stage: Stored) -> Iterator[Seam]:
        band = self.moments[0].bands.get(stage.name) if self.moments else None
        seams: dict[int, Seam] = {}
        for moment in self.neighbours if band else ():
            pairs = list(zip(band or (), moment.bands.get(stage.name, band or ()), strict=True))
            moved = [axis for axis, (here, there) in enumerate(pairs) if here != there]
            if len(moved) == 1:
                first, second = sorted(pairs[moved[0]], key=lambda part: (part.start, part.stop))
                pitch = max(second.start - first.start, second.stop - first.stop)
                seams[moved[0]] = Seam(moved[0], pitch, max(first.stop - second.start, 0))
        yield from seams.values()

    def _tile(self, stage: Stored, region: Box) -> tuple[int, ...]:
        cursor = self._without_border(stage, self._cursor(stage, region))
        for loop in cursor.plan.loops:
            if loop.kind in ("serial", "parallel"):
                cursor = cursor.within(loop)
        return tuple(map(len, cursor.box(_axis_names(stage))))

    def _registers(self, stage: Stored, loops: Sequence[LoopFacts]) -> int:
        """0 if its totals are in memory, or it has none."""
        number = self.kernel.stages.index(stage)
        own = [s for s in statements_in(self.kernel.body) if isinstance(s, Produce) and s.stage == number]
        allocated = (s.buffer for each in own for s in statements_in(each.body) if isinstance(s, Allocate))
        if not stage.reductions or all(buffer.scope != "register" for buffer in allocated):
            return 0
        plan, lanes = self.plans[stage.name], vector_lanes(stage, self.schedule.target)
        along = {loop.name for loop in plan.loops if plan.vector and loop.axis == plan.vector.axis}
        count = max(len(reduction.sources) for reduction in stage.reductions)
        for loop in loops:
            if loop.kind == "vector":
                count *= ceil_div(loop.trips, lanes)
            elif loop.kind == "unrolled" and (loop.reducer is None or loop.name in along):
                count *= loop.trips
        return count


def _axis_names(stage: Stored) -> list[str]:
    return [axis.name for axis in stage.axes]
