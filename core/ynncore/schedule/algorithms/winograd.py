"""Winograd's algorithm: a 3×3 window summed over channels, with fewer multiplications."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from ynncore.errors import ScheduleError
from ynncore.evaluate.arrays import evaluate_stage
from ynncore.ir import build
from ynncore.ir.expr import Apply, Cast, Dim, Expr, Op, Read, Reduce, Var
from ynncore.ir.stage import Array, Constant, Stage
from ynncore.ir.traverse import rewrite
from ynncore.ir.types import Data, DType
from ynncore.schedule.algorithms import Algorithm
from ynncore.schedule.algorithms.pack_input import enlarged, part_of
from ynncore.schedule.algorithms.winograd_guard import are_dense, channel_scales, is_uneven
from ynncore.schedule.algorithms.winograd_transforms import (
    POINTS,
    filter_matrix,
    transform_input,
    transform_output,
)
from ynncore.stages.stored import Fallback, Stored
from ynncore.stages.weights import Derived, Packed, packable_reads
from ynncore.target.cpu import Target

_LARGEST_WEIGHT = 1e30
_verdicts: WeakKeyDictionary[Read, bool] = WeakKeyDictionary()
"""Whether each living read of weights is tame, which takes several passes over them to find."""


@dataclass(frozen=True)
class Pattern:
    """Σ x[..., p + ky, q + kx, ci]·w[c, ky, kx, ci]. `places` are x's dimensions for ky, kx and ci."""

    reduction: Reduce
    x: Read
    w: Read
    channel: Var
    summed: tuple[Var, ...]
    places: tuple[int, ...]

    @property
    def corners(self) -> list[Expr]:
        return [
            self.x.indices[place] - axis for place, axis in zip(self.places[:2], self.summed, strict=False)
        ]

    @property
    def batch(self) -> list[int]:
        return [place for place in range(self.x.source.rank) if place not in self.places]

    @property
    def filters(self) -> Stage:
        """The weights as float32 [3, 3, in, out]."""
        axes = (*self.summed, self.channel)
        shape = tuple(axis.size for axis in axes)
        return Stage(self.w.source.name, DType.F32, shape, axes, build.cast(self.w, DType.F32))


def find_pattern(stage: Stored) -> Pattern | None:
    if len(stage.reductions) != 1 or len(stage.reduction_axes) != 3 or stage.fallback is not None:
        return None
    (reduction,) = stage.reductions
    match reduction.reducer.op, reduction.sources:
        case Op.ADD, (Apply(Op.MUL, factors),) if reduction.dtype is DType.F32:
            x, w = (factor.value if isinstance(factor, Cast) else factor for factor in factors)
        case _:
            return None
    if not (isinstance(x, Read) and isinstance(w, Read) and x.dtype.is_float and w.dtype.is_float):
        return None
    x, w = (w, x) if isinstance(x.source, Constant) else (x, w)
    own = [axis for axis in stage.axes if axis in w.free]
    if (
        w not in packable_reads(stage)
        or not isinstance(w.source, Constant)
        or len(own) != 1
        or own[0] in x.free
    ):
        return None
    places = {axis: [i for i, index in enumerate(x.indices) if axis in index.free] for axis in reduction.axes}
    if any(len(found) != 1 for found in places.values()) or any(index.reads for index in x.indices):
        return None
    summed = tuple(sorted(reduction.axes, key=lambda axis: (axis in x.indices, places[axis])))
    pattern = Pattern(reduction, x, w, own[0], summed, tuple(places[axis][0] for axis in summed))
    windows = all(axis.size == 3 for axis in summed[:2]) and all(
        c.free.isdisjoint(summed) for c in pattern.corners
    )
    whole = summed[2] in x.indices and summed[2].size == x.source.shape[pattern.places[2]]
    return pattern if windows and whole and w.free >= set(summed) else None


def has_tame_weights(pattern: Pattern) -> bool:
    """Whether the weights let Winograd keep its errors local, so that it may be chosen unasked."""
    if pattern.w not in _verdicts:
        filters = evaluate_stage(pattern.filters, {}, {})
        _verdicts[pattern.w] = _has_finite_weights(pattern) and are_dense(filters)
    return _verdicts[pattern.w]


def _has_finite_weights(pattern: Pattern) -> bool:
    assert isinstance(pattern.w.source, Constant)
    data = pattern.w.source.data.astype(np.float32, copy=False)
    return bool(data.min() > -_LARGEST_WEIGHT and data.max() < _LARGEST_WEIGHT)


@dataclass(frozen=True)
class Winograd(Algorithm):
    """Computes `tile` × `tile` results from (tile + 2)² products per channel, in place of 9 each."""

    tile: int = 4

    def rewrite(self, stage: Stored, name: Callable[[str], str], target: Target) -> list[Stored]:
        if self.tile not in POINTS:
            raise ScheduleError(f"Winograd's tile is 2 or 4, not {self.tile}.")
        if (pattern := find_pattern(stage)) is None:
            raise ScheduleError(
                f"'{stage.name}' is no float32 sum of constant weights times a 3×3 window over all channels."
            )
        if not _has_finite_weights(pattern):
            raise ScheduleError(
                f"'{stage.name}' has weights that are huge or not finite, which Winograd would spread."
            )
        return _Rewrite(stage, pattern, self.tile, name, target).stages()


def _choose(axis: Expr, formulas: Sequence[Expr]) -> Expr:
    chosen = formulas[-1]
    for position in reversed(range(len(formulas) - 1)):
        chosen = build.select(build.equal(axis, position), formulas[position], chosen)
    return chosen


class _Rewrite:
    def __init__(
        self, stage: Stored, pattern: Pattern, tile: int, name: Callable[[str], str], target: Target
    ) -> None:
        self.stage, self.pattern, self.tile, self.name = stage, pattern, tile, name
        self.source, self.lanes = pattern.x.source, target.vector_bytes // DType.F32.bytes
        self.batch = [
            build.axis(f"n{i or ''}", self.source.shape[place]) for i, place in enumerate(pattern.batch)
        ]
        counts = (build.ceil_div(self.source.shape[place] - 2, tile) for place in pattern.places[:2])
        self.tiles = list(map(build.axis, ("ty", "tx"), counts))
        self.points = [build.axis(label, tile + 2) for label in "ab"]
        self.inputs, self.outputs = (
            build.axis("ci", pattern.summed[2].size),
            build.axis("c", pattern.channel.size),
        )

    def stages(self) -> list[Stored]:
        pattern, tile, stages = self.pattern, self.tile, []
        shape = list(self.source.shape)
        for place, axis in zip(pattern.places, self.tiles, strict=False):
            shape[place] = build.dim(axis.size * tile + 2)
        if tuple(shape) != self.source.shape:
            stages.append(enlarged(self.stage, self.name("whole_tiles"), self.source, shape, DType.F32))
            self.source = stages[0].array
        pixels = [build.axis(label, shape[place]) for label, place in zip("yx", pattern.places, strict=False)]
        magnitudes = self._part("magnitudes", pixels, self._magnitude)
        spread = self._part("spread", [*self.tiles, *self.points, self.inputs], self._spread)
        products = self._part(
            "products", [*self.tiles, *self.points, self.outputs], partial(self._product, spread.array)
        )
        (ty, tx), (i, j) = self.tiles, (build.axis(label, tile) for label in "ij")
        gathered = self._part("gathered", [ty, i, tx, j, self.outputs], partial(self._gather, products.array))
        fallback = Fallback(
            self._part(None, [ty, tx], partial(self._is_uneven, magnitudes.array)).body,
            self._part(None, [ty, i, tx, j, self.outputs], self._direct).body,
            "if a window is far smaller than its tile, or not finite: compute the tile directly",
        )
        corners = (part for corner in pattern.corners for part in (corner // tile, corner % tile))
        result = gathered.array.stored(
            (*(pattern.x.indices[place] for place in pattern.batch), *corners, pattern.channel)
        )
        body = rewrite(self.stage.body, lambda expr: result if expr is pattern.reduction else expr)
        return [
            *stages,
            magnitudes,
            spread,
            products,
            replace(gathered, fallback=fallback),
            replace(self.stage, body=body),
        ]

    def _part(self, label: str | None, axes: Sequence[Var], element: Callable[..., Expr]) -> Stored:
        count = len(self.batch)
        name = self.name(label) if label else ""
        return part_of(self.stage, name, [*self.batch, *axes], lambda *at: element(at[:count], *at[count:]))

    def _cell(self, batch: Sequence[Expr], *rest: Dim) -> Expr:
        at = dict(zip((*self.pattern.batch, *self.pattern.places), (*batch, *rest), strict=True))
        return build.cast(self.source.stored(at[place] for place in range(self.source.rank)), DType.F32)

    def _both_ways(
        self,
        transform: Callable[[int, Sequence[Expr]], list[Expr]],
        cell: Callable[[int, int], Expr],
        a: Expr,
        b: Expr,
    ) -> Expr:
        span = range(self.tile + 2)
        columns = [_choose(a, transform(self.tile, [cell(i, j) for i in span])) for j in span]
        return _choose(b, transform(self.tile, columns))

    def _spread(self, batch: Sequence[Expr], ty: Expr, tx: Expr, a: Expr, b: Expr, ci: Expr) -> Expr:
        top, left = ty * self.tile, tx * self.tile
        return self._both_ways(transform_input, lambda i, j: self._cell(batch, top + i, left + j, ci), a, b)

    def _product(
        self, spread: Array, batch: Sequence[Expr], ty: Expr, tx: Expr, a: Expr, b: Expr, c: Expr
    ) -> Expr:
        filters, ci = self.pattern.filters, self.inputs
        shape = (self.tile + 2, self.tile + 2, ci.size, self.outputs.size)
        weights = Derived(filters.name, DType.F32, shape, partial(_transformed, filters, self.tile))
        return build.reduce(Op.ADD, [ci], spread[(*batch, ty, tx, a, b, ci)] * weights[a, b, ci, c])

    def _gather(
        self, products: Array, batch: Sequence[Expr], ty: Expr, i: Expr, tx: Expr, j: Expr, c: Expr
    ) -> Expr:
        return self._both_ways(transform_output, lambda a, b: products[(*batch, ty, tx, a, b, c)], i, j)

    def _magnitude(self, batch: Sequence[Expr], y: Expr, x: Expr) -> Expr:
        filters, ci = self.pattern.filters, self.inputs
        scales = Derived(f"{filters.name}.scales", DType.F32, (ci.size,), partial(_scales, filters))
        return build.reduce(Op.ADD, [ci], abs(self._cell(batch, y, x, ci)) * scales[ci])

    def _is_uneven(self, magnitudes: Array, batch: Sequence[Expr], ty: Expr, tx: Expr) -> Expr:
        top, left, span = ty * self.tile, tx * self.tile, range(self.tile + 2)
        height, width = (self.pattern.x.source.shape[place] - 2 for place in self.pattern.places[:2])
        return is_uneven(
            [[magnitudes[(*batch, top + i, left + j)] for j in span] for i in span],
            [top + i < height for i in range(self.tile)],
            [left + j < width for j in range(self.tile)],
        )

    def _direct(self, batch: Sequence[Expr], ty: Expr, i: Expr, tx: Expr, j: Expr, c: Expr) -> Expr:
        """The definition, on a copy of the filters in panels one vector wide."""
        filters, lanes = self.pattern.filters, self.lanes
        ky, kx, ci = build.axis("ky", 3), build.axis("kx", 3), self.inputs
        by_channel = (filters.axes[-1], *filters.axes[:-1])
        values = replace(filters, shape=tuple(axis.size for axis in by_channel), axes=by_channel)
        shape = (build.ceil_div(self.outputs.size, lanes), 3, 3, ci.size, lanes)
        panels = Packed(f"{filters.name}.direct", DType.F32, shape, values, panel_axis=0)
        cell = self._cell(batch, ty * self.tile + i + ky, tx * self.tile + j + kx, ci)
        return build.reduce(Op.ADD, [ky, kx, ci], cell * panels[c // lanes, ky, kx, ci, c % lanes])


def _scales(filters: Stage) -> Data:
    return channel_scales(evaluate_stage(filters, {}, {}))


def _transformed(filters: Stage, tile: int) -> Data:
    """[3, 3, in, out] -> [tile + 2, tile + 2, in, out]"""
    data, matrix = evaluate_stage(filters, {}, {}), filter_matrix(tile)
    both = np.kron(matrix, matrix).astype(np.float32)
    return (both @ data.reshape(9, -1)).reshape(tile + 2, tile + 2, *data.shape[2:])
