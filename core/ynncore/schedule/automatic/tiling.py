"""The register tile for a region of one stage, given the axis that fills the vectors."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ynncore.counts import ceil_div
from ynncore.ir.expr import Const, Var
from ynncore.schedule.automatic.register_tile import Extent, Loads, TileWork, best_tile
from ynncore.schedule.automatic.workload import AccessPattern, Workload
from ynncore.stages.stored import MOST_INTERLEAVED
from ynncore.target.costs import LINE_BYTES

_WIDEST_WINDOW = 7
_MOST_CHAINS = 4
"""Partial sums that one result keeps, to hide the latency of each, if each gets this many steps too."""
_TALLEST_TRANSPOSED = 16
_UNTILED_VECTORS = 4
"""A transposition with rows up to this long touches few enough cache lines as it is."""

Side = tuple[Var, ...]
"""Axes that are walked as one, outermost first."""


@dataclass(frozen=True)
class Tiling:
    """A register tile of `height` rows `down` by `vectors` vectors `across`.

    `window` is a short reduction axis that is unrolled so that neighbouring rows share loads. With
    `is_block`, the rows are not unrolled: a transposition only uses their cache lines up before it moves on.
    """

    cycles: float
    across: Side = ()
    vectors: int = 1
    down: Side = ()
    height: int = 1
    window: Var | None = None
    is_block: bool = False


@dataclass(frozen=True)
class TilingProblem:
    """A stage stored in `order`, of which only `parts` of some axes are computed at a time.

    The parts in `varying` are sometimes cropped. With `has_gaps`, rows are padded in memory.
    """

    workload: Workload
    order: Sequence[Var]
    parts: Mapping[Var, int] = field(default_factory=dict)
    varying: Collection[Var] = ()
    has_gaps: bool = False

    @cached_property
    def extents(self) -> dict[Var, int]:
        whole = self.workload.extents
        return whole | {axis: min(count, whole[axis]) for axis, count in self.parts.items()}

    def best_tiling(self, axis: Var | None) -> Tiling:
        if axis is None or axis not in self.order:
            return self._one_by_one(axis)
        workload, across = self.workload, self._fused(axis, is_vector=True)
        taken = {*across, *workload.cases, workload.stage.scan_axis, *workload.lengths}
        rows = [each for each in self.order if each not in taken and self.extents[each] > 1]
        choices: list[Side] = [()]
        if not workload.stage.reductions and self._stores_transposed(axis, down := tuple(rows[-1:])):
            height = min(self.extents[rows[-1]], _TALLEST_TRANSPOSED)
            return replace(self._tiling(across, down), vectors=1, down=down, height=height)
        if not workload.stage.reductions and (row := self._transposed(axis, rows)) is not None:
            line = LINE_BYTES // workload.stage.array.dtype.bytes
            return replace(self._tiling(across, ()), down=(row,), height=line, is_block=True)
        if workload.stage.reductions:
            sharing = [each for each in rows if self._shares(each, axis)]
            choices += [self._fused(each, is_vector=False) for each in sharing[-1:]]
            # A recurrence's independent sequences are the only work that threads can share.
            independent = [] if workload.stage.mixed_axes else rows[-1:]
            choices += [(each,) for each in sharing[::-1][:2] or independent]
        tilings = (self._tiling(across, down) for down in dict.fromkeys(choices) if taken.isdisjoint(down))

        def score(tiling: Tiling) -> float:
            has_distant_rows = bool(tiling.down) and tiling.down[-1] is not rows[-1]
            return tiling.cycles * (workload.target.costs.distant_rows_factor if has_distant_rows else 1)

        return min(tilings, key=score)

    def _fused(self, axis: Var, is_vector: bool) -> Side:
        """The axis and as many of those outside it as every address walks as one."""
        workload, stage = self.workload, self.workload.stage
        if stage.scan_axis is not None or (self.has_gaps if is_vector else workload.is_piecewise):
            return (axis,)
        chain = [axis]
        outside = [each for each in self.order[: self.order.index(axis)] if each.size != 1]
        apart = 1 if workload.is_piecewise else 0  # a border is cut along the outermost axis
        while len(outside) > apart:
            outer, inner = outside.pop(), chain[0]
            is_cut = inner in self.parts or stage.interior[inner] != inner.size
            if is_cut or outer in self.varying or self.parts.get(outer) == 1:
                break
            if not workload.counted_axes.isdisjoint((outer, inner)):
                break
            if not all(
                _continues(pattern, outer, inner, self.extents[inner]) for pattern in workload.patterns
            ):
                break
            chain.insert(0, outer)
        return tuple(chain)

    def _transposed(self, vector: Var, rows: Sequence[Var]) -> Var | None:
        """The axis along which a read or the store is contiguous, if its lanes fall in many cache lines."""
        workload = self.workload
        if (
            workload.cases
            or workload.stage.scan_axis is not None
            or self.extents[vector] <= _UNTILED_VECTORS * workload.lanes
        ):
            return None
        scattered = (s for s in workload.patterns if (s.strides.get(vector) or 0) >= workload.lanes)
        dense = [axis for pattern in scattered for axis in rows if pattern.strides.get(axis) == 1]
        return next(iter(dense or [axis for axis in self.order[-1:] if axis in rows]), None)

    def _stores_transposed(self, vector: Var, down: Side) -> bool:
        """Whether the rows are neighbours in memory, so that each lane's elements are stored together."""
        within = self._inside(vector)
        is_known = all(isinstance(axis.size, int) and axis not in self.varying for axis in within)
        return bool(down) and within[-1:] == [down[-1]] and is_known and not self.workload.cases

    def _inside(self, vector: Var) -> list[Var]:
        """The axes that are stored between one lane and the next."""
        return [axis for axis in self.order[self.order.index(vector) + 1 :] if axis.size != 1]

    def _shares(self, row: Var, vector: Var) -> bool:
        """Whether rows along an axis would share loads."""
        inside = [
            pattern for pattern in self.workload.patterns if pattern.within and vector in pattern.strides
        ]
        return any(row not in pattern.strides for pattern in inside) or self._window(row, vector) is not None

    def _window(self, row: Var, vector: Var) -> tuple[AccessPattern, Var, int] | None:
        """A read whose window overlaps that of the next row: its cells' axis, and how far a row moves it."""
        for pattern in self.workload.patterns:
            if vector in pattern.strides and (stride := pattern.strides.get(row)):
                for cell in pattern.within:
                    step = pattern.strides.get(cell)
                    short = isinstance(cell.extent, Const) and cell.extent.value <= _WIDEST_WINDOW
                    if short and step and stride % step == 0 and 0 < stride // step < self.extents[cell]:
                        return pattern, cell, stride // step
        return None

    def _extent(self, side: Side, unit: int) -> Extent:
        count = ceil_div(math.prod(self.extents[axis] for axis in side), unit)
        symbolic = [a for a in side if not isinstance(self.workload.stage.interior.get(a, a.size), int)]
        if any(axis not in self.parts for axis in symbolic):
            return Extent(count, "typical")
        return Extent(count, "usual" if symbolic or any(a in self.varying for a in side) else "exact")

    def _results(self, without: Collection[Var] = ()) -> int:
        return math.prod(self.extents[axis] for axis in self.order if axis not in without)

    def _lanes_used(self, axis: Var) -> int:
        """Short rows use narrower vectors, which are about half full."""
        return min(self.workload.lanes, 2 * self.extents[axis])

    def _slots(self, pattern: AccessPattern, axis: Var | None) -> float:
        """Load slots that a read takes for one vector of results."""
        workload, costs = self.workload, self.workload.target.costs
        loads = workload.times(pattern.within) / workload.times(workload.cases)
        if pattern.within and pattern.source.dtype.bytes < 4:
            loads /= workload.stage.word
        if axis is None or pattern.is_packable or (stride := pattern.strides.get(axis, 0)) == 0:
            return loads
        if stride is None and pattern.shuffled.get(axis, math.inf) <= costs.most_shuffled_stride:
            return loads * costs.strided_load_slots * pattern.shuffled[axis]
        if stride is None:
            return loads * costs.scattered_lane_slots * self._lanes_used(axis)
        if stride == 1:
            is_shifted = any(pattern.strides.get(cell) == 1 for cell in pattern.within if cell is not axis)
            return loads * (costs.shifted_load_slots if is_shifted else costs.dense_load_slots)
        pieces = abs(stride) if abs(stride) <= costs.most_shuffled_stride else self._lanes_used(axis)
        return loads * (costs.strided_load_slots * pieces)

    def _store_slots(self, vector: Var, down: Side) -> int:
        costs, within = self.workload.target.costs, self._inside(vector)
        if self._stores_transposed(vector, down):
            return costs.transposed_store_slots
        interleaves = len(within) == 1 and within == [*self.workload.cases[-1:]]
        is_dense = not within or (interleaves and self.extents[within[0]] <= MOST_INTERLEAVED)
        return costs.dense_store_slots if is_dense else costs.scattered_lane_slots * self._lanes_used(vector)

    def _one_by_one(self, axis: Var | None) -> Tiling:
        """One result at a time: with vectors along a reduction's axis, or with none."""
        workload, costs = self.workload, self.workload.target.costs
        inside, after = workload.arithmetic
        vectors = 1 if axis is None else self._extent((axis,), workload.lanes).size
        share = 1 if axis is None else vectors / self.extents[axis]
        loads = sum(self._slots(each, axis) * (share if each.within else 1) for each in workload.patterns)
        steps = workload.steps * share
        chains = max(1, min(_MOST_CHAINS, vectors, int(steps) // _MOST_CHAINS))
        down = () if axis is None else self._sharing_largest()
        rows = self.extents[down[0]] if down else 1
        chains = ceil_div(chains, rows)
        waiting = steps * costs.latency_cycles * costs.pipes / (chains * rows) if inside else 0
        finishing = costs.scalar_step_slots if axis is None else costs.join_lanes_slots
        slots = max(inside * share, loads, waiting) + after + finishing
        across = () if axis is None else (axis,)
        return Tiling(slots / costs.pipes * self._results(), across, chains, down, rows)

    def _sharing_largest(self) -> Side:
        """A short axis whose dot products all read the same of the largest operand, as grouped heads do."""
        workload, stage = self.workload, self.workload.stage
        largest = workload.largest_operand
        if largest is None or workload.is_piecewise or stage.scan_axis is not None or workload.lengths:
            return ()
        whole = (axis for axis in self.order[::-1] if axis.size == self.extents[axis])
        sharing = (a for a in whole if a not in largest.strides and a not in workload.cases)
        return next(((axis,) for axis in sharing if 1 < self.extents[axis] <= _MOST_CHAINS), ())

    def _tiling(self, across: Side, down: Side) -> Tiling:
        workload, vector = self.workload, across[-1]
        windowed, cell, stride = (self._window(down[-1], vector) if down else None) or (None, None, 1)
        inside = [each for each in workload.patterns if each.within and each is not windowed]
        after = [each for each in workload.patterns if not each.within]
        work = TileWork(
            steps=workload.steps,
            inner_instructions=workload.arithmetic.inside,
            inner_loads=self._loads(inside, across, down),
            outer_instructions=workload.arithmetic.after,
            outer_loads=self._loads(after, across, down).adding(self._store_slots(vector, down), True, True),
            components=workload.stage.accumulators,
            windowed=0 if windowed is None else self._slots(windowed, vector),
            window=1 if cell is None else self.extents[cell],
            stride=stride,
            temporaries=1 if workload.stage.word == 2 else 0,  # pairs are multiplied, and then added
        )
        width = self._extent(across, workload.lanes)
        tile = best_tile(work, self._extent(down, 1), Extent(1) if workload.cases else width, workload.target)
        cycles = tile.cycles * self._results((*across, *down)) * (width.size if workload.cases else 1)
        if tile.rows == 1:
            return Tiling(cycles, across, tile.vectors)
        return Tiling(cycles, across, tile.vectors, down, tile.rows, cell)

    def _loads(self, patterns: Sequence[AccessPattern], across: Side, down: Side) -> Loads:
        """In a tile of one row, a read counts for each row if any other axis moves it."""
        loads, vector = Loads(), across[-1]
        for pattern in patterns:
            rows = down or (() if pattern.is_packable else self.order)
            by_row = any(axis in pattern.strides for axis in rows if axis not in across)
            loads = loads.adding(self._slots(pattern, vector), by_row, vector in pattern.strides)
        return loads


def _continues(pattern: AccessPattern, outer: Var, inner: Var, extent: int) -> bool:
    far, near = pattern.strides.get(outer, 0), pattern.strides.get(inner, 0)
    if pattern.is_packable or near == 0:
        return outer not in pattern.strides and inner not in pattern.strides
    return near is not None and far == near * extent
