"""Inside one stage: which axis fills the vectors, which is unrolled, and the storage order that follows."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ynncore.ir.expr import Const, Var
from ynncore.schedule.automatic.register_tile import Extent, Loads, TileWork, best_tile
from ynncore.schedule.automatic.workload import Stream, Workload

_WIDEST_WINDOW = 7
_JOINING = 24
"""Instructions' worth of time to combine a vector's lanes."""


@dataclass(frozen=True)
class Tiling:
    """A register tile of `height` rows by `vectors` vectors. Each side walks some axes, fused outer first.

    `window` is a short reduction axis that is unrolled so that neighbouring rows share loads.
    """

    cycles: float
    across: tuple[Var, ...] = ()
    vectors: int = 1
    down: tuple[Var, ...] = ()
    height: int = 1
    window: Var | None = None


@dataclass(frozen=True)
class Layout:
    """A stage's vector axis, its axes in storage order, and its best tiling when it is computed whole."""

    workload: Workload
    axis: Var | None
    order: tuple[Var, ...]
    tiling: Tiling


def choose_layout(workload: Workload, is_pinned: bool) -> Layout:
    """A pinned stage is stored in the order of its definition. Any other keeps its vector axis innermost."""
    stage = workload.stage
    inherited = stage.axes if is_pinned else _inherited_order(workload)
    layouts = []
    for axis in _vector_candidates(workload, inherited):
        order = inherited if is_pinned else tuple(sorted(inherited, key=lambda each: each is axis))
        layouts.append(Layout(workload, axis, order, choose_tiling(workload, axis, order, {}, ())))
    # A layout that only looks a little better is not worth making later stages change theirs.
    return min(layouts, key=lambda layout: layout.tiling.cycles * (1 if layout is layouts[0] else 1.1))


def _inherited_order(workload: Workload) -> tuple[Var, ...]:
    """The axes as the largest varying source stores them. Those that it lacks keep their places."""
    axes = workload.stage.axes
    streams = [stream for stream in workload.streams if not stream.is_packable]
    main = max(
        streams, key=lambda s: (len(s.depths.keys() & axes), workload.bytes_of(s.source)), default=None
    )
    if main is None:
        return axes
    moved = iter(sorted((axis for axis in axes if axis in main.depths), key=lambda axis: -main.depths[axis]))
    return tuple(next(moved) if axis in main.depths else axis for axis in axes)


def _vector_candidates(workload: Workload, order: Sequence[Var]) -> Iterator[Var | None]:
    stage = workload.stage
    lengths = {variable for axis in stage.reduction_axes for variable in axis.extent.free}  # type: ignore[union-attr]
    free = [axis for axis in order if axis.size != 1 and axis not in (stage.scan_axis, *workload.cases)]
    free = [axis for axis in free if axis not in lengths]
    packed = [axis for axis in free if _is_panel_axis(workload, axis)]
    dense = {
        axis for stream in workload.streams for axis, stride in stream.strides.items() if stride in (1, 2)
    }
    yield from dict.fromkeys([*packed[::-1], *free[-1:], *(axis for axis in free[::-1] if axis in dense)])
    nested = any(
        len(r.axes) < len(s.within)
        for r in stage.reductions
        for s in workload.streams
        if r.axes[0] in s.within
    )
    if not nested and len({reduction.axes for reduction in stage.reductions}) == 1:
        yield from (axis for axis in stage.reduction_axes if axis in dense and not axis.extent.reads)  # type: ignore[union-attr]
    yield None


def _is_panel_axis(workload: Workload, axis: Var) -> bool:
    moving = [stream for stream in workload.streams if stream.within and axis in stream.strides]
    return bool(moving) and all(stream.is_packable for stream in moving)


def choose_tiling(
    workload: Workload,
    axis: Var | None,
    order: Sequence[Var],
    parts: Mapping[Var, int],
    varying: Collection[Var],
) -> Tiling:
    """The best tile for a region that has only `parts` of some axes. Those in `varying` may be cropped."""
    region = _Region(workload, order, parts, varying)
    if axis is None or axis not in order:
        return region.without_rows(axis)
    across = region.fused(axis, is_vector=True)
    others = [each for each in order if each not in (*across, *workload.cases, workload.stage.scan_axis)]
    fixed = all(
        not each.extent.reads and each.extent.free.isdisjoint(order) for each in workload.stage.reduction_axes
    )  # type: ignore[union-attr]
    rows = [each for each in others if region.extents[each] > 1 and workload.stage.reductions and fixed]
    sharing = [each for each in rows if region.shares(each, axis)]
    choices = dict.fromkeys([(), *(region.fused(each, is_vector=False) for each in sharing[-1:])])
    choices |= dict.fromkeys((each,) for each in sharing[:-3:-1] or rows[-1:])
    return min(
        (region.tiling(across, down) for down in choices if set(across).isdisjoint(down)),
        key=lambda t: t.cycles * (1.08 if t.down and t.down[-1] is not rows[-1] else 1),
    )


class _Region:
    def __init__(
        self, workload: Workload, order: Sequence[Var], parts: Mapping[Var, int], varying: Collection[Var]
    ) -> None:
        self.workload, self.order, self.parts, self.varying = workload, order, parts, varying
        self.extents = {**workload.extents, **{a: min(n, workload.extents[a]) for a, n in parts.items()}}

    def fused(self, axis: Var, is_vector: bool) -> tuple[Var, ...]:
        """The axis and as many of those outside it as every address walks as one."""
        workload, stage = self.workload, self.workload.stage
        chain = [axis]
        outside = [each for each in self.order[: self.order.index(axis)] if each.size != 1]
        while outside and (is_vector or not workload.is_piecewise):
            outer, inner = outside.pop(), chain[0]
            if inner in self.parts or outer in self.varying or self.parts.get(outer) == 1:
                break
            if not workload.counted_axes.isdisjoint((outer, inner)) or stage.scan_axis is not None:
                break
            if stage.interior[inner] != inner.size or (workload.is_piecewise and not outside):
                break
            if not all(_continues(stream, outer, inner, self.extents[inner]) for stream in workload.streams):
                break
            chain.insert(0, outer)
        return tuple(chain)

    def shares(self, row: Var, vector: Var) -> bool:
        """Whether rows along an axis would share loads."""
        inside = [stream for stream in self.workload.streams if stream.within and vector in stream.strides]
        return any(row not in stream.strides for stream in inside) or self._window(row, vector) is not None

    def _window(self, row: Var, vector: Var) -> tuple[Stream, Var] | None:
        for stream in self.workload.streams:
            if vector in stream.strides and (stride := stream.strides.get(row)):
                for cell in stream.within:
                    step = stream.strides.get(cell)
                    short = isinstance(cell.extent, Const) and cell.extent.value <= _WIDEST_WINDOW
                    if short and step and stride % step == 0 and 0 < stride // step < self.extents[cell]:
                        return stream, cell
        return None

    def _extent(self, axes: Sequence[Var], unit: int) -> Extent:
        count = -(-math.prod(self.extents[axis] for axis in axes) // unit)
        if any(
            a not in self.parts and not isinstance(self.workload.stage.interior.get(a, a.size), int)
            for a in axes
        ):
            return Extent(count, "typical")
        return Extent(
            count,
            "usual"
            if any(
                axis in self.varying or (axis in self.parts and not isinstance(axis.size, int))
                for axis in axes
            )
            else "exact",
        )

    def _results(self, without: Collection[Var] = ()) -> int:
        return math.prod(self.extents[axis] for axis in self.order if axis not in without)

    def _slots(self, stream: Stream, axis: Var | None) -> float:
        """Load slots for one vector of a stream."""
        if axis is None or stream.is_packable or (stride := stream.strides.get(axis, 0)) == 0:
            return 1
        lanes = min(self.workload.lanes, 2 * self.extents[axis])
        if stride is None:
            return 4 * lanes
        unaligned = any(stream.strides.get(cell) == 1 for cell in stream.within if cell is not axis)
        return (
            (1.7 if unaligned else 1.1) if stride == 1 else 2.5 * stride if 0 < stride <= 4 else 2.5 * lanes
        )

    def without_rows(self, axis: Var | None) -> Tiling:
        """One result at a time: with vectors along a reduction's axis, or with none."""
        workload = self.workload
        inner, outer = workload.instructions
        vectors = self._extent([axis], workload.lanes) if axis is not None else Extent(1)
        share = 1 if axis is None else vectors.count / self.extents[axis]
        loads = sum(
            workload.times(s.within) * self._slots(s, axis) * (share if s.within else 1)
            for s in workload.streams
        )
        chains = min(4, max(1, vectors.count // 4)) if inner * share < 8 * vectors.count * 4 else 1
        steps = max((workload.times(stream.within) for stream in workload.streams), default=0) * share
        busy = max(inner * share, loads, steps * 8 / chains if inner else 0)
        cycles = (busy + outer + 2 + _JOINING * (axis is not None)) / 2 * self._results()
        return Tiling(cycles, () if axis is None else (axis,), chains if axis is not None else 1)

    def tiling(self, across: tuple[Var, ...], down: tuple[Var, ...]) -> Tiling:
        workload, vector = self.workload, across[-1]
        window = self._window(down[-1], vector) if down else None
        loads, windowed = ([0.0] * 4, [0.0] * 4), 0.0
        for stream in workload.streams:
            slots = (
                workload.times(stream.within) * self._slots(stream, vector) / workload.times(workload.cases)
            )
            if stream.within and stream.source.dtype.bytes == 1 and workload.stage.word > 1:
                slots /= workload.stage.word
            if window and stream is window[0]:
                windowed = slots
                continue
            by_row, by_column = (
                any(axis in stream.strides for axis in down or self.order if axis not in across),
                vector in stream.strides,
            )
            loads[not stream.within][(0 if by_column else 1) if by_row else (2 if by_column else 3)] += slots
        is_dense = all(axis.size == 1 for axis in self.order[self.order.index(vector) + 1 :])
        loads[1][0] += 2 if is_dense else 4 * min(workload.lanes, 2 * self.extents[vector])
        inner, outer = workload.instructions
        cells, stride = 1, 1
        if window:
            cells = self.extents[window[1]]
            stride = (window[0].strides[down[-1]] or 1) // (window[0].strides[window[1]] or 1)
        work = TileWork(
            max((workload.times(stream.within) for stream in workload.streams), default=1),
            inner,
            Loads(*loads[0]),
            outer,
            Loads(*loads[1]),
            max((len(reduction.sources) for reduction in workload.stage.reductions), default=1),
            windowed,
            cells,
            stride,
        )
        width = self._extent(across, workload.lanes)
        single = Extent(1)
        tile = best_tile(work, self._extent(down, 1), single if workload.cases else width, workload.target)
        cycles = tile.cycles * self._results((*across, *down)) * (width.count if workload.cases else 1)
        if tile.rows == 1:
            return Tiling(cycles, across, tile.vectors)
        return Tiling(cycles, across, tile.vectors, down, tile.rows, window[1] if window else None)


def _continues(stream: Stream, outer: Var, inner: Var, extent: int) -> bool:
    far, near = stream.strides.get(outer, 0), stream.strides.get(inner, 0)
    if stream.is_packable or near == 0:
        return outer not in stream.strides and inner not in stream.strides
    return near is not None and far == near * extent
