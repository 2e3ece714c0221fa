"""Which part of each stage a thread computes, and which part one iteration does, at given sizes."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from ynncore.analysis.loop_ranges import Box, Ranges, entered, range_of, trips, with_ranges
from ynncore.counts import ceil_div
from ynncore.ir.device import Body, all_statements
from ynncore.ir.expr import Var
from ynncore.ir.loops import For, If, Produce, Store, statements_in
from ynncore.lower.kernel import Kernel
from ynncore.reports.frames import boxes_of, grid_boxes
from ynncore.reports.recomputation import storing
from ynncore.reports.upstream import hull
from ynncore.stages.plan import Loop, Plan

_PROGRESS = (0.4, 1.0, 0.0)
"""How far through its loops a kernel is shown. The first at which every stage is at work is taken."""


@dataclass(frozen=True)
class Cursor:
    """The cells of each axis that a stage's outer loops leave to those inside."""

    plan: Plan
    ranges: Mapping[str, range]
    sizes: Ranges

    def cells(self, axis: str) -> range:
        """A fused axis counts through the cells that its parts have left."""
        if axis in self.ranges:
            return self.ranges[axis]
        fusion = next(fusion for fusion in self.plan.fusions if fusion.name == axis)
        return range(len(self.cells(fusion.outer)) * len(self.cells(fusion.inner)))

    def step(self, loop: Loop) -> int:
        return max(range_of(loop.step, self.sizes)[1], 1)

    def trips(self, loop: Loop) -> int:
        return ceil_div(len(self.cells(loop.axis)), self.step(loop))

    def within(self, loop: Loop, iterations: range = range(1)) -> Cursor:
        step = self.step(loop)
        cells = self.cells(loop.axis)[iterations.start * step : iterations.stop * step]
        return replace(self, ranges={**self.ranges, loop.axis: cells})

    def boxes(self, axes: Sequence[str]) -> Iterator[Box]:
        """The cells as boxes over those axes. A run along a fused axis takes up to three."""
        fusion = next((each for each in reversed(self.plan.fusions) if each.name in self.ranges), None)
        if fusion is None:
            yield tuple(self.ranges[axis] for axis in axes)
            return
        run, outer, inner = self.ranges[fusion.name], self.cells(fusion.outer), self.cells(fusion.inner)
        rest = {axis: cells for axis, cells in self.ranges.items() if axis != fusion.name}
        for rows, columns in grid_boxes(run.start, run.stop, (len(outer), len(inner))):
            parts = {
                fusion.outer: outer[rows.start : rows.stop],
                fusion.inner: inner[columns.start : columns.stop],
            }
            yield from replace(self, ranges=rest | parts).boxes(axes)

    def box(self, axes: Sequence[str]) -> Box:
        return reduce(hull, list(self.boxes(axes)) or [(range(0),) * len(axes)])


def parallel_grid(whole: Cursor) -> dict[Loop, int]:
    """The iterations of each parallel loop. Threads share out the points of this grid."""
    grid, cursor = {}, whole
    for loop in whole.plan.loops:
        if loop.kind == "parallel":
            grid[loop], cursor = cursor.trips(loop), cursor.within(loop)
    return grid


def thread_tiles(tiles: int, threads: int) -> list[range]:
    """The tiles that the runtime first gives each thread that gets any."""
    used = min(threads, tiles)
    return [range(tiles * thread // used, tiles * (thread + 1) // used) for thread in range(used)]


def share_of(whole: Cursor, tiles: range, axes: Sequence[str]) -> list[Box]:
    """What a run of tiles covers of a kernel's root."""
    grid, boxes = parallel_grid(whole), list[Box]()
    for block in grid_boxes(tiles.start, tiles.stop, list(grid.values())):
        cursor = whole
        for (loop, count), iterations in zip(grid.items(), block, strict=True):
            cursor = cursor if len(iterations) == count else cursor.within(loop, iterations)
        boxes += cursor.boxes(axes)
    return [box for box in boxes if all(box)]


@dataclass
class Moment:
    """One iteration of the loops that are parallel or that hold several stages, with its `counters`.

    `bands` has what each stage stores in that iteration, and `regions` what it stores from its start to its
    end there. They differ for a stage that has others inside its own loops.
    """

    counters: dict[Var, int] = field(default_factory=dict)
    bands: dict[str, Box] = field(default_factory=dict)
    regions: dict[str, Box] = field(default_factory=dict)


class Moments:
    """Reads boxes from a kernel's loop IR, by fixing its outer counters and bounding the rest."""

    def __init__(self, kernel: Kernel, sizes: Ranges) -> None:
        self._kernel, self._sizes, self._body = kernel, sizes, storing(kernel, kernel.body)

    def typical(self, tiles: range) -> Moment:
        """A moment part-way through one thread's tiles."""
        variables = [loop.variable for loop in self._kernel.parallel_loops]
        extents = [len(trips(variable, self._sizes)) for variable in variables]
        tried = []
        for progress in _PROGRESS:
            tile = min(_pick(tiles, progress), math.prod(extents) - 1)
            point = next(grid_boxes(tile, tile + 1, extents))
            tried.append(
                self._at({v: part.start for v, part in zip(variables, point, strict=True)}, progress)
            )
            if len(tried[-1].bands) == len(self._kernel.stages):
                break
        return max(tried, key=lambda moment: len(moment.bands))

    def neighbours(self, moment: Moment) -> Iterator[Moment]:
        """For each counter, the moment at which it alone is one step on, or else one back."""
        for variable, value in moment.counters.items():
            for other in (value + 1, value - 1):
                found = self._at({**moment.counters, variable: other}, 0)
                if other >= 0 and found.bands:
                    yield found
                    break

    def _at(self, counters: dict[Var, int], progress: float) -> Moment:
        moment = Moment(counters)
        self._follow(self._body, self._sizes, moment, progress)
        return moment

    def _follow(self, block: Body, known: Ranges, moment: Moment, progress: float) -> None:
        for statement, spans in with_ranges(block, known):
            is_outer = any(isinstance(inner, Produce) for inner in all_statements((statement,)))
            if isinstance(statement, For) and (is_outer or statement.kind == "parallel"):
                values = trips(statement.variable, spans)
                value = moment.counters.setdefault(statement.variable, _pick(values, progress))
                if value in values:
                    self._follow(
                        statement.body, {**spans, statement.variable: (value, value)}, moment, progress
                    )
            elif isinstance(statement, Produce):
                name, whole = self._kernel.stages[statement.stage].name, dict[str, Box]()
                self._follow(statement.body, spans, moment, progress)
                if statement.stage and any(
                    isinstance(each, Produce) for each in statements_in(statement.body)
                ):
                    self._bound(statement.body, spans, whole)
                if box := whole.get(name, moment.bands.get(name)):
                    moment.regions[name] = box
            elif isinstance(statement, If) and entered(statement, spans) is not None:
                self._follow(statement.body, spans, moment, progress)
            else:
                self._bound((statement,), spans, moment.bands)

    def _bound(self, block: Body, known: Ranges, boxes: dict[str, Box]) -> None:
        """Widen each stage's box by what the block stores."""
        for statement, spans in with_ranges(block, known):
            if isinstance(statement, Store):
                meant = self._kernel.elements[statement.element]
                for box in boxes_of(meant, spans):
                    boxes[meant.source.name] = hull(boxes.get(meant.source.name, box), box)
            elif (
                isinstance(statement, For | If | Produce) and (inner := entered(statement, spans)) is not None
            ):
                self._bound(statement.body, inner, boxes)


def _pick(values: range, progress: float) -> int:
    return values.start + max(min(int(progress * len(values)), len(values) - 1), 0)
