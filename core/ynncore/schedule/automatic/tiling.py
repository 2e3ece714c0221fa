"""The register tile for a region of one stage, given the axis that fills the vectors."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from ynncore.ir.expr import Const, Var
from ynncore.schedule.automatic.register_tile import Extent, Loads, TileWork, best_tile
from ynncore.schedule.automatic.workload import Stream, Workload
from ynncore.target.costs import LINE_BYTES, PIPES

_WIDEST_WINDOW = 7
_SCALAR_STEP = 6
_JOINING = 26
"""Instructions' worth of time to combine a vector's lanes."""

Side = tuple[Var, ...]
"""Axes that are walked as one, outermost first."""


@dataclass(frozen=True)
class Tiling:
    """A register tile of `height` rows `down` by `vectors` vectors `across`.

    `window` is a short reduction axis that is unrolled so that neighbouring rows share loads. Without
    a reduction, the rows are a block whose cache lines a transposition uses up before it moves on.
    """

    cycles: float
    across: Side = ()
    vectors: int = 1
    down: Side = ()
    height: int = 1
    window: Var | None = None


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
        if not workload.stage.reductions and (row := self._transposed(axis, rows)) is not None:
            line = LINE_BYTES // workload.stage.array.dtype.bytes
            return replace(self._tiling(across, ()), down=(row,), height=line)
        if workload.stage.reductions:
            sharing = [each for each in rows if self._shares(each, axis)]
            choices += [self._fused(each, is_vector=False) for each in sharing[-1:]]
            choices += [(each,) for each in sharing[:-3:-1] or rows[-1:]]
        tilings = (self._tiling(across, down) for down in dict.fromkeys(choices) if taken.isdisjoint(down))
        # Rows that lie far apart compete for the same cache sets.
        return min(tilings, key=lambda t: t.cycles * (1.08 if t.down and t.down[-1] is not rows[-1] else 1))

    def _fused(self, axis: Var, is_vector: bool) -> Side:
        """The axis and as many of those outside it as every address walks as one."""
        workload, stage = self.workload, self.workload.stage
        if stage.scan_axis is not None or (self.has_gaps if is_vector else workload.is_piecewise):
            return (axis,)
        chain = [axis]
        outside = [each for each in self.order[: self.order.index(axis)] if each.size != 1]
        while len(outside) > workload.is_piecewise:
            outer, inner = outside.pop(), chain[0]
            is_cut = inner in self.parts or stage.interior[inner] != inner.size
            if is_cut or outer in self.varying or self.parts.get(outer) == 1:
                break
            if not workload.counted_axes.isdisjoint((outer, inner)):
                break
            if not all(_continues(stream, outer, inner, self.extents[inner]) for stream in workload.streams):
                break
            chain.insert(0, outer)
        return tuple(chain)

    def _transposed(self, vector: Var, rows: Sequence[Var]) -> Var | None:
        """The axis along which a read or the store is contiguous, if its lanes fall in many cache lines."""
        workload = self.workload
        if (
            workload.cases
            or workload.stage.scan_axis is not None
            or self.extents[vector] <= 4 * workload.lanes
        ):
            return None
        scattered = (s for s in workload.streams if (s.strides.get(vector) or 0) >= workload.lanes)
        dense = [axis for stream in scattered for axis in rows if stream.strides.get(axis) == 1]
        return next(iter(dense or [axis for axis in self.order[-1:] if axis in rows]), None)

    def _shares(self, row: Var, vector: Var) -> bool:
        """Whether rows along an axis would share loads."""
        inside = [stream for stream in self.workload.streams if stream.within and vector in stream.strides]
        return any(row not in stream.strides for stream in inside) or self._window(row, vector) is not None

    def _window(self, row: Var, vector: Var) -> tuple[Stream, Var, int] | None:
        """A read whose window overlaps that of the next row: its cells' axis, and how far a row moves it."""
        for stream in self.workload.streams:
            if vector in stream.strides and (stride := stream.strides.get(row)):
                for cell in stream.within:
                    step = stream.strides.get(cell)
                    short = isinstance(cell.extent, Const) and cell.extent.value <= _WIDEST_WINDOW
                    if short and step and stride % step == 0 and 0 < stride // step < self.extents[cell]:
                        return stream, cell, stride // step
        return None

    def _extent(self, side: Side, unit: int) -> Extent:
        count = -(-math.prod(self.extents[axis] for axis in side) // unit)
        symbolic = [a for a in side if not isinstance(self.workload.stage.interior.get(a, a.size), int)]
        if any(axis not in self.parts for axis in symbolic):
            return Extent(count, "typical")
        return Extent(count, "usual" if symbolic or any(a in self.varying for a in side) else "exact")

    def _results(self, without: Collection[Var] = ()) -> int:
        return math.prod(self.extents[axis] for axis in self.order if axis not in without)

    def _slots(self, stream: Stream, axis: Var | None) -> float:
        """Load slots that a stream takes for one vector of results."""
        workload = self.workload
        times = workload.times(stream.within) / workload.times(workload.cases)
        if stream.within and stream.source.dtype.bytes < 4:
            times /= workload.stage.word
        if axis is None or stream.is_packable or (stride := stream.strides.get(axis, 0)) == 0:
            return times
        lanes = min(workload.lanes, 2 * self.extents[axis])
        if stride == 1:
            is_shifted = any(stream.strides.get(cell) == 1 for cell in stream.within if cell is not axis)
            return times * (1.7 if is_shifted else 1.1)
        return times * (4 * lanes if stride is None else 2.5 * (stride if 0 < stride <= 4 else lanes))

    def _one_by_one(self, axis: Var | None) -> Tiling:
        """One result at a time: with vectors along a reduction's axis, or with none."""
        workload = self.workload
        inner, outer = workload.instructions
        vectors = 1 if axis is None else self._extent((axis,), workload.lanes).size
        share = 1 if axis is None else vectors / self.extents[axis]
        loads = sum(
            self._slots(stream, axis) * (share if stream.within else 1) for stream in workload.streams
        )
        chains = max(1, min(4, vectors, int(workload.steps * share) // 4))
        waiting = workload.steps * share * 8 / chains if inner else 0
        slots = max(inner * share, loads, waiting) + outer + (_SCALAR_STEP if axis is None else _JOINING)
        return Tiling(slots / PIPES * self._results(), () if axis is None else (axis,), chains)

    def _tiling(self, across: Side, down: Side) -> Tiling:
        workload, vector = self.workload, across[-1]
        shared, cell, stride = (self._window(down[-1], vector) if down else None) or (None, None, 1)
        loads = ([0.0] * 4, [0.0] * 4)
        for stream in workload.streams:
            if stream is not shared:
                others = down or (() if stream.is_packable else self.order)
                by_row = any(axis in stream.strides for axis in others if axis not in across)
                kind = 2 * (not by_row) + (vector not in stream.strides)
                loads[not stream.within][kind] += self._slots(stream, vector)
        is_dense = all(axis.size == 1 for axis in self.order[self.order.index(vector) + 1 :])
        loads[1][0] += 2 if is_dense else 4 * min(workload.lanes, 2 * self.extents[vector])
        work = TileWork(
            workload.steps,
            workload.instructions[0],
            Loads(*loads[0]),
            workload.instructions[1],
            Loads(*loads[1]),
            max((len(reduction.sources) for reduction in workload.stage.reductions), default=1),
            0 if shared is None else self._slots(shared, vector),
            1 if cell is None else self.extents[cell],
            stride,
            workload.stage.word == 2,
        )
        width = self._extent(across, workload.lanes)
        tile = best_tile(work, self._extent(down, 1), Extent(1) if workload.cases else width, workload.target)
        cycles = tile.cycles * self._results((*across, *down)) * (width.size if workload.cases else 1)
        if tile.rows == 1:
            return Tiling(cycles, across, tile.vectors)
        return Tiling(cycles, across, tile.vectors, down, tile.rows, cell)


def _continues(stream: Stream, outer: Var, inner: Var, extent: int) -> bool:
    far, near = stream.strides.get(outer, 0), stream.strides.get(inner, 0)
    if stream.is_packable or near == 0:
        return outer not in stream.strides and inner not in stream.strides
    return near is not None and far == near * extent
