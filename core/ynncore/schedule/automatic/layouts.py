"""Each stage's vector axis and its storage, chosen given those of its sources."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ynncore.counts import round_up
from ynncore.ir import build
from ynncore.ir.expr import Expr, Var
from ynncore.ir.stage import Array, Constant
from ynncore.ir.traverse import resolve
from ynncore.schedule.automatic.tiling import Tiling, TilingProblem
from ynncore.schedule.automatic.workload import Arrangement, Workload
from ynncore.stages.program import Program
from ynncore.stages.stored import Stored
from ynncore.stages.weights import Derived
from ynncore.target.cpu import Target


@dataclass(frozen=True)
class StageLayout:
    """A stage's vector axis, its axes in storage order, and its best tiling when it is computed whole."""

    workload: Workload
    axis: Var | None
    order: tuple[Var, ...]
    alignment: int
    tiling: Tiling

    def tiling_of(self, parts: Mapping[Var, int], varying: Collection[Var]) -> Tiling:
        return TilingProblem(self.workload, self.order, parts, varying, self.alignment > 1).best_tiling(
            self.axis
        )


KnownLayouts = dict[tuple[Stored, tuple[Var, ...] | None, tuple[Arrangement | None, ...]], StageLayout]
"""The layout that each stage was given, by any order that it had to take and by how its sources lay."""


class Layouts:
    """`kept` holds the arrays that are seen from outside, which are stored whole and row-major."""

    def __init__(
        self, program: Program, stages: Iterable[Stored], target: Target, known: KnownLayouts
    ) -> None:
        self.program, self.target, self._known = program, target, known
        self.kept: set[Array] = set(program.exposed)
        stages = list(stages)
        self.weight_byte_cycles = target.cycles_per_byte(_weight_bytes(stages))
        """Each run reads all the weights, so their total decides which cache they come from."""
        self._orders = dict(_orders_before_enlarging(self.kept, stages, program, target))
        self.chosen: dict[Array, StageLayout] = {}
        self.arrangements: dict[Array, Arrangement] = {}

    def add(self, stage: Stored) -> StageLayout:
        """Choose the layout of a stage whose sources have theirs. A stage is analysed once per situation."""
        is_kept = stage.array in self.kept
        order = stage.axes if is_kept or stage.is_pinned else None
        if order is None and stage.array in self._orders:
            order = tuple(stage.axes[dimension] for dimension in self._orders[stage.array])
        situation = stage, order, tuple(map(self.arrangements.get, stage.sources))
        if situation not in self._known:
            workload = Workload(stage, self.arrangements, self.program.typical, self.target)
            self._known[situation] = _choose(workload, order, is_kept)
        layout = self.chosen[stage.array] = self._known[situation]
        self.arrangements[stage.array] = Arrangement(
            tuple(map(stage.axes.index, layout.order)), layout.alignment
        )
        return layout

    def cycles(self, layout: StageLayout) -> float:
        """The stage's arithmetic, overlapped with the traffic of its arrays if it runs alone."""
        workload, stage = layout.workload, layout.workload.stage
        weights = sum(workload.touched_bytes(each) for each in stage.sources if _holds_weights(each))
        others = sum(map(workload.touched_bytes, (stage.array, *stage.sources))) - weights
        fetching = weights * self.weight_byte_cycles + others * self.target.cycles_per_byte(others)
        return self.target.costs.overlapped(layout.tiling.cycles, fetching)


def _holds_weights(array: Array) -> bool:
    return isinstance(array, Constant | Derived)


def _weight_bytes(stages: Iterable[Stored]) -> int:
    weights = {source for stage in stages for source in stage.sources if _holds_weights(source)}
    return sum(resolve(build.product(each.shape), {}) * each.dtype.bits // 8 for each in weights)


def _orders_before_enlarging(
    kept: Collection[Array], stages: Iterable[Stored], program: Program, target: Target
) -> Iterator[tuple[Array, list[int]]]:
    """An array that a kept one only enlarges, as an upsampling does, is transposed while it is small."""

    def elements(array: Array) -> int:
        return math.prod(map(program.typical, array.shape))

    for stage in stages:
        if stage.array not in kept or stage.reductions:
            continue
        places: dict[Expr, int] = {axis: place for place, axis in enumerate(stage.axes)}
        for source, reads in stage.reads_of.items():
            is_enlarged = elements(source) * target.costs.least_enlarging_factor <= elements(stage.array)
            if is_enlarged and reads and reads[0].free >= {axis for axis in stage.axes if axis.size != 1}:
                depths = [max((places.get(v, 0) for v in i.free), default=0) for i in reads[0].indices]
                yield source, sorted(range(source.rank), key=depths.__getitem__)


def _choose(workload: Workload, fixed_order: tuple[Var, ...] | None, is_kept: bool) -> StageLayout:
    """Unless its order is fixed, a stage keeps its vector axis innermost."""
    inherited, is_fixed = fixed_order or (), fixed_order is not None
    if not is_fixed:
        # Each step along an axis that sets a reduction's length is a tile of its own, which stays together.
        inherited = tuple(sorted(_inherited_order(workload), key=lambda axis: axis not in workload.lengths))
    layouts = []
    for axis in _vector_candidates(workload, inherited):
        order = inherited if is_fixed else tuple(sorted(inherited, key=lambda each: each is axis))
        tiling = TilingProblem(workload, order).best_tiling(axis)
        alignment = (
            _alignment(workload, order[-1]) if not is_kept and order and tiling.across == order[-1:] else 1
        )
        layouts.append(StageLayout(workload, axis, order, alignment, tiling))
    change = workload.target.costs.layout_change_factor
    return min(layouts, key=lambda layout: layout.tiling.cycles * (1 if layout is layouts[0] else change))


def _alignment(workload: Workload, axis: Var) -> int:
    """Rows that start on a vector's boundary, where that takes little room: a split load costs two."""
    size = workload.typical(axis.size)
    for alignment in (min(workload.lanes, 1 << (size - 1).bit_length()), max(workload.lanes // 2, 1)):
        if size % alignment == 0 and isinstance(axis.size, int):
            break
        if round_up(size, alignment) <= workload.target.costs.most_padding_factor * size:
            return alignment
    return 1


def _inherited_order(workload: Workload) -> tuple[Var, ...]:
    """The axes as the largest varying source stores them. Those that it lacks keep their places."""
    axes = workload.stage.axes
    patterns = [pattern for pattern in workload.patterns if not pattern.is_packable]
    main = max(
        patterns, key=lambda s: (len(s.depths.keys() & axes), workload.bytes_of(s.source)), default=None
    )
    if main is None:
        return axes
    moved = iter(sorted((axis for axis in axes if axis in main.depths), key=lambda axis: -main.depths[axis]))
    return tuple(next(moved) if axis in main.depths else axis for axis in axes)


def _vector_candidates(workload: Workload, order: Sequence[Var]) -> Iterator[Var | None]:
    stage = workload.stage
    taken = {stage.scan_axis, *workload.cases, *workload.lengths}
    free = [axis for axis in order[::-1] if axis.size != 1 and axis not in taken]
    dense = {
        axis for pattern in workload.patterns for axis, stride in pattern.strides.items() if stride in (1, 2)
    }
    panels = [axis for axis in free if _is_panel_axis(workload, axis)]
    yield from dict.fromkeys([*panels, *free[:1], *(axis for axis in free if axis in dense)])
    # With vectors along its sums, a recurrence would leave each cell's activations to scalar code.
    is_recurrence = any(
        axis in stage.mixed_axes and workload.extents[axis] >= workload.lanes for axis in panels
    )
    if len({reduction.axes for reduction in stage.reductions}) == 1 and not is_recurrence:
        yield from (a for a in stage.reduction_axes if a in dense and not build.const(a.size).reads)
    yield None


def _is_panel_axis(workload: Workload, axis: Var) -> bool:
    moving = [pattern for pattern in workload.patterns if pattern.within and axis in pattern.strides]
    return bool(moving) and all(pattern.is_packable for pattern in moving)
