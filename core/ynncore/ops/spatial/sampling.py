"""Interpolation at positions that are data: sampling grids, and the windows of a deformable convolution.

Each spatial axis first gets a table of the cells round each position and of their weights. Every channel
then uses the same tables.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from ynncore.graph.checks import require
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import INDEX, DType
from ynncore.ops.common.axes import flat_index, same_size, show_shape
from ynncore.ops.common.operands import require_floats, require_shape
from ynncore.ops.movement.indexing import Border, inside_border
from ynncore.ops.spatial.resize import tap_weight

Interpolation: TypeAlias = Literal["linear", "nearest", "cubic"]
Outside: TypeAlias = Literal["zeros", "border", "reflection"]
_TAPS = {"nearest": 1, "linear": 2, "cubic": 4}
_FAR = 2.0**30
"""A position further out than this counts as here, so that its cell's number fits in 32 bits."""


class _Taps(NamedTuple):
    """For each position along one axis, with a last axis for its taps. A cell of -1 stands for a zero."""

    cells: Stage
    weights: Stage


def _taps(
    shape: Sequence[Dim], position: Callable[..., Expr], size: Dim, mode: Interpolation, border: Border | None
) -> _Taps:
    """`position` counts in cells. Without a `border`, those outside the axis are zeros."""
    count = _TAPS[mode]
    before = (count - 1) // 2

    def bounded(at: Sequence[Expr]) -> Expr:
        return build.clamp(position(*at[:-1]), -_FAR, _FAR)

    def cell(*at: Expr) -> Expr:
        base = build.apply(Op.ROUND if mode == "nearest" else Op.FLOOR, bounded(at))
        index = build.cast(build.cast(base, DType.I32), INDEX) + at[-1] - before
        if border is None:
            return build.select((index >= 0) & (index < size), index, -1)
        return inside_border(index, size, border)

    def weight(*at: Expr) -> Expr:
        place = bounded(at)
        if mode == "nearest":
            return build.const(1, place.dtype)
        fraction = place - build.apply(Op.FLOOR, place)
        return tap_weight(abs(fraction - build.cast(at[-1] - before, place.dtype)), mode)

    return _Taps(
        compute("cells", (*shape, count), cell, DType.I32), compute("weights", (*shape, count), weight)
    )


def _interpolated(x: Array, plane: Sequence[Expr], tables: Sequence[_Taps], at: Sequence[Expr]) -> Expr:
    """One plane of x, at the position that the tables hold at `at`."""
    taps = [build.axis(f"k{axis}", table.cells.shape[-1]) for axis, table in enumerate(tables)]
    cells = [build.cast(table.cells[(*at, tap)], INDEX) for table, tap in zip(tables, taps, strict=True)]
    inside = [build.clamp(cell, 0, size - 1) for cell, size in zip(cells, x.shape[2:], strict=True)]
    value = build.select(build.all_of(cell >= 0 for cell in cells), x[(*plane, *inside)], 0)
    if tables[0].cells.shape[-1] == 1:
        return build.reduce(Op.ADD, taps, value)
    weight = build.const(1, tables[0].weights.dtype)
    for table, tap in zip(tables, taps, strict=True):
        weight = weight * table.weights[(*at, tap)]
    return build.reduce(Op.ADD, taps, build.cast(value, weight.dtype) * weight)


def require_pictures(x: Array) -> None:
    message = f"input {show_shape(x.shape)} needs a batch axis, a channel axis and some positions."
    require(x.rank > 2 and build.const(build.product(x.shape[2:])) > 0, message)


@dataclass(frozen=True)
class GridSample(Primitive):
    """y[n, c, p] = x[n, c] interpolated at grid[n, p], whose coordinates start with x's last axis

    −1 and 1 are the outer edges of the first and last cells, or with `align_corners` their centres.
    `outside` says what lies beyond the edges. Integers are interpolated as floats, and truncated.
    """

    mode: Interpolation = "linear"
    outside: Outside = "zeros"
    align_corners: bool = False
    channels_first: bool = True

    def define(self, *inputs: Array) -> Stage:
        given, grid = inputs
        x = given
        if not self.channels_first and given.rank > 2:
            shape = (given.shape[0], given.shape[-1], *given.shape[1:-1])
            x = compute("planes", shape, lambda entry, channel, *at: given.stored((entry, *at, channel)))
        require_pictures(x)
        count = x.rank - 2
        message = (
            f"grid {show_shape(grid.shape)} must be [{x.shape[0]}, *positions, {count}], of rank {x.rank}."
        )
        require(grid.rank == x.rank and grid.shape[-1] == count, message)
        batch = same_size((x.shape[0], grid.shape[0]), message)
        require_floats(grid.dtype, "the grid")
        dtype = DType.F64 if x.dtype is DType.F64 else grid.dtype.arithmetic
        tables = [self._taps_along(axis, x.shape[2 + axis], grid, dtype) for axis in range(count)]

        def element(entry: Expr, *rest: Expr) -> Expr:
            channel, at = (rest[0], rest[1:]) if self.channels_first else (rest[-1], rest[:-1])
            return _interpolated(x, (entry, channel), tables, (entry, *at))

        channels, points = x.shape[1:2], grid.shape[1:-1]
        inner = channels + points if self.channels_first else points + channels
        return compute("grid_sample", (batch, *inner), element, x.dtype)

    def _taps_along(self, axis: int, size: Dim, grid: Array, dtype: DType) -> _Taps:
        def position(*at: Expr) -> Expr:
            shifted = build.cast(grid[(*at, grid.shape[-1] - 1 - axis)], dtype) + 1
            if self.align_corners:
                return shifted * 0.5 * build.cast(size - 1, dtype)
            return (shifted * build.cast(size, dtype) - 1) * 0.5

        mirror: Border = "reflect" if self.align_corners else "symmetric"
        borders: dict[Outside, Border | None] = {"zeros": None, "border": "edge", "reflection": mirror}
        return _taps(grid.shape[:-1], position, size, self.mode, borders[self.outside])


@dataclass(frozen=True)
class DeformedWindows(Primitive):
    """y[n, i, k, p] = x[n, i] interpolated linearly at p·stride + k·dilation − before + offset[n, (g, k), p]

    k has an axis for each of the `window`'s. The offsets have one channel for each of `groups`
    of x's channels, each cell and each spatial axis. A third input, without the last of those, scales y.
    """

    window: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[Dim, ...]
    groups: int = 1

    def define(self, *inputs: Array) -> Stage:
        x, offsets, *masks = inputs
        require_pictures(x)
        count, cells = x.rank - 2, build.product(self.window)
        message = f"the {x.shape[1]} channels do not split into {self.groups} groups of offsets."
        require(self.groups >= 1 and build.equal(x.shape[1] % self.groups, 0), message)
        require(offsets.rank == x.rank, f"offsets {show_shape(offsets.shape)} must have {x.rank} axes.")
        for array, role, depth in zip(inputs[1:], ("offsets", "mask"), (count, 1), strict=False):
            wanted = (x.shape[0], self.groups * cells * depth, *offsets.shape[2:])
            require_shape(array.shape, wanted, role)
        tables = [self._taps_along(axis, x.shape[2 + axis], offsets) for axis in range(count)]
        per_group = build.dim(x.shape[1] // self.groups)

        def element(entry: Expr, channel: Expr, *rest: Expr) -> Expr:
            group, cell, at = channel // per_group, flat_index(rest[:count], self.window), rest[count:]
            value = _interpolated(x, (entry, channel), tables, (entry, group, *rest))
            return value * masks[0][(entry, group * cells + cell, *at)] if masks else value

        return compute("deformed_windows", (*x.shape[:2], *self.window, *offsets.shape[2:]), element, x.dtype)

    def _taps_along(self, axis: int, size: Dim, offsets: Array) -> _Taps:
        count = len(self.window)

        def position(entry: Expr, group: Expr, *rest: Expr) -> Expr:
            cell, at = rest[:count], rest[count:]
            channel = flat_index((group, *cell, axis), (self.groups, *self.window, count))
            offset = offsets[(entry, channel, *at)]
            regular = at[axis] * self.strides[axis] + cell[axis] * self.dilations[axis] - self.before[axis]
            return build.cast(regular, offset.dtype) + offset

        shape = (offsets.shape[0], self.groups, *self.window, *offsets.shape[2:])
        return _taps(shape, position, size, "linear", None)
