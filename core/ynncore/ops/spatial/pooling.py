"""Pools: pad, stencil and reduce."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ynncore.errors import ShapeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import INDEX, DType
from ynncore.ops.common.axes import flat_index
from ynncore.ops.common.operands import require_integers, require_shape
from ynncore.ops.composing.precision import Widened
from ynncore.ops.composing.windows import Amounts, Windowed
from ynncore.ops.movement.layout import Broadcast
from ynncore.ops.movement.sources import Iota, size_as
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.statistics.reductions import ArgReduction, SumSquared


@dataclass(frozen=True)
class Pool(Windowed, Widened):
    """With `ceil_mode`, a last window may hang over the end, unless it would start in the padding."""

    window: tuple[Dim, ...] = field(kw_only=True)
    ceil_mode: bool = False

    def cell_axes(self, x: Value) -> tuple[int, ...]:
        return tuple(range(x.rank, x.rank + len(self.window)))

    def overhang(self, x: Value) -> Amounts:
        """The padding, with the cells that `ceil_mode` adds."""
        amounts = self.amounts(x, self.window)
        if not self.ceil_mode:
            return amounts
        longer = []
        for i, (axis, (before, after)) in enumerate(zip(self.spatial_axes(x), amounts, strict=True)):
            stride, span = self.strides[i], (self.window[i] - 1) * self.dilations[i] + 1
            require(stride >= 1, f"stride {stride} must be 1 or more.")
            end = before + x.shape[axis]
            last = (end + build.minimum(after - span + stride - 1, -1)) // stride
            needed = build.dim(last * stride + span - end)
            # Cropping the cells that no window reads lets a symbolic size simplify to last + 1.
            crops = not isinstance(needed, int) and isinstance(gap := span - after, int) and gap > 0
            longer.append((before, needed if crops else build.dim(build.maximum(needed, after))))
        return tuple(longer)

    def cells(self, x: Value, fill: float) -> Value:
        return self.windows(x, self.window, fill, self.overhang(x))

    def plane(self, x: Value) -> tuple[Dim, ...]:
        """x's shape with one picture and one channel."""
        spatial = self.spatial_axes(x)
        return tuple(size if axis in spatial else 1 for axis, size in enumerate(x.shape))


@dataclass(frozen=True)
class MaxPool(Pool):
    """y[n, p, c] = max x[n, p·stride + k·dilation, c]. Padding never wins, and NaN always does."""

    floats_only: ClassVar[bool] = False

    def steps(self, *inputs: Value) -> Value:
        (x,) = inputs
        return Reduction(Op.MAX, self.cell_axes(x))(self.cells(x, x.dtype.limits[0]))


@dataclass(frozen=True)
class AveragePool(Pool):
    """y[n, p, c] = mean x[n, p·stride + k·dilation, c], over padding too if count_include_pad"""

    count_include_pad: bool = False

    def steps(self, *inputs: Value) -> Value:
        (x,) = inputs
        return Math(Op.DIV)(Reduction(Op.ADD, self.cell_axes(x))(self.cells(x, 0)), self.counts(x, x.dtype))

    def counts(self, x: Value, dtype: DType) -> Value:
        """How many cells count in each window: the sums over a plane of ones."""
        shape, uncounted = list(self.plane(x)), list(self.overhang(x))
        if self.count_include_pad:
            for i, (before, after) in enumerate(self.amounts(x, self.window)):
                shape[self.spatial_axes(x)[i]] += before + after
                uncounted[i] = (0, build.dim(uncounted[i][1] - after))
        if all(pair == (0, 0) for pair in uncounted):
            return size_as(build.product(self.window), dtype)
        ones = Broadcast(tuple(shape))(scalar(1, dtype))
        return Reduction(Op.ADD, self.cell_axes(x))(self.windows(ones, self.window, 0, tuple(uncounted)))


@dataclass(frozen=True)
class LpPool(Pool):
    """y[n, p, c] = (Σ abs(x[n, p·stride + k·dilation, c])^order)^(1 / order)"""

    order: float = 2

    def steps(self, *inputs: Value) -> Value:
        (x,) = inputs
        return lp_norm(self.cells(x, 0), self.cell_axes(x), self.order)


def lp_norm(x: Value, axes: tuple[int, ...], order: float, keepdims: bool = False) -> Value:
    require(order > 0, f"the order of a norm must be positive, not {order}.")
    if order == 2:
        return Math(Op.SQRT)(SumSquared(axes, keepdims)(x))
    powers = Math(Op.POW)(Math(Op.ABS)(x), scalar(order, x.dtype))
    return Math(Op.POW)(Reduction(Op.ADD, axes, keepdims)(powers), scalar(1 / order, x.dtype))


@dataclass(frozen=True)
class ArgmaxPool(Pool):
    """Each window's maximum, and the int64 position of its first occurrence.

    Positions count in row-major order within one channel of one picture, or with `whole_tensor` within
    all of x. `column_major` reverses the order of the spatial axes in that count.
    """

    whole_tensor: bool = False
    column_major: bool = False

    floats_only: ClassVar[bool] = False

    def steps(self, *inputs: Value) -> tuple[Value, Value]:
        (x,) = inputs
        shape = x.shape if self.whole_tensor else self.plane(x)
        places = self.cells(Iota(shape)(), DType.I64.limits[1])
        cells, axes = self.cells(x, x.dtype.limits[0]), self.cell_axes(x)
        positions = ArgReduction(Op.MAX, axes)(cells, places)
        if self.column_major:
            positions = _mirrored(positions, shape, self.spatial_axes(x))
        return Reduction(Op.MAX, axes)(cells), positions


def _mirrored(positions: Value, shape: Sequence[Dim], axes: Sequence[int]) -> Value:
    """Row-major positions in `shape`, counted instead with `axes` in reverse order."""
    mirror = dict(zip(axes, axes[::-1], strict=True))
    total = scalar(0, DType.I64)
    for axis in (mirror.get(axis, axis) for axis in range(len(shape))):
        size, step = (size_as(n, DType.I64) for n in (shape[axis], build.product(shape[axis + 1 :])))
        coordinate = Math(Op.MOD)(Math(Op.FLOORDIV)(positions, step), size)
        total = Math(Op.ADD)(Math(Op.MUL)(total, size), coordinate)
    return total


@dataclass(frozen=True)
class Unpool(Primitive):
    """Zeros, with each x at the position that an argmax pool gave for it.

    `sizes` are the output's spatial sizes, and `before` the pool's padding at the start of those axes.
    A position outside its own window fails the run. Of two values for one position, the later stays.
    """

    window: tuple[int, ...]
    strides: tuple[int, ...]
    sizes: tuple[Dim, ...]
    before: tuple[Dim, ...] = ()
    channels_first: bool = False
    whole_tensor: bool = False

    def define(self, *inputs: Array) -> Stage:
        x, positions = inputs
        require_integers(positions.dtype, "positions")
        if not x.rank == positions.rank == len(self.window) + 2:
            raise ShapeError(f"{x} and {positions} must have {len(self.window) + 2} axes each.")
        require_shape(positions.shape, x.shape, "positions")
        require(min(self.window + self.strides) >= 1, "windows and strides must be 1 or more.")

        def on_every_axis(spatial: Sequence[Dim], others: Sequence[Dim]) -> list[Dim]:
            return [*others, *spatial] if self.channels_first else [others[0], *spatial, others[1]]

        pictures = (x.shape[0], x.shape[1 if self.channels_first else -1])
        shape = on_every_axis(self.sizes, pictures)
        counted = shape if self.whole_tensor else on_every_axis(self.sizes, (1, 1))
        window, strides = on_every_axis(self.window, (1, 1)), on_every_axis(self.strides, (1, 1))
        before = on_every_axis(self.before or (0,) * len(self.window), (0, 0))
        numbered = on_every_axis([True] * len(self.window), [self.whole_tensor] * 2)

        def cell_number(*at: Expr) -> Expr:
            message = "a position lies outside its own window."
            position = build.checked(build.cast(positions[at], INDEX), build.product(counted), message)
            cells = [build.const(0)] * x.rank
            for a in filter(numbered.__getitem__, range(x.rank)):
                place = position // build.product(counted[a + 1 :]) % counted[a]
                cells[a] = build.checked(place + before[a] - at[a] * strides[a], window[a], message)
            return flat_index(cells, window)

        numbers = compute("window_cell", x.shape, cell_number)
        latest = build.make_reducer(
            "latest",
            [build.const(-1, DType.I64), build.const(0, x.dtype.arithmetic)],
            lambda old, new: [build.select(new[0] > old[0], b, a) for a, b in zip(old, new, strict=True)],
        )

        def element(*at: Expr) -> Expr:
            back = [build.axis(f"k{a}", build.ceil_div(window[a], strides[a])) for a in range(x.rank)]
            source = [(at[a] + before[a]) // strides[a] - back[a] for a in range(x.rank)]
            cells = [at[a] + before[a] - source[a] * strides[a] for a in range(x.rank)]
            covers = build.all_of(
                (source[a] >= 0) & (source[a] < x.shape[a]) & (cells[a] < window[a]) for a in range(x.rank)
            )
            number = build.cast(flat_index(cells, window), DType.I64)
            hit = build.equal(build.guard(covers, numbers[source], -1), number)
            order = build.select(hit, build.cast(flat_index(source, x.shape), DType.I64), -1)
            value = build.select(hit, build.guard(covers, x[source], 0), 0)
            return build.reduce_tuple(latest, back, [order, value])[1]

        return compute("unpool", shape, element, x.dtype)
