"""Movements whose indices repeat, reflect or come from data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias, assert_never

from ynncore.errors import ShapeError
from ynncore.graph.checks import require
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Read
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import INDEX
from ynncore.ops.common.axes import normalize_axes, normalize_axis, same_size, show_shape
from ynncore.ops.common.operands import require_integers, require_shape
from ynncore.ops.movement.layout import Movement, padded_shape

Border: TypeAlias = Literal["edge", "reflect", "symmetric", "wrap"]


def length_from_data(element: Expr, steps: Dim) -> Expr:
    """How many of `steps` a sequence really has. Any other number fails the run."""
    require_integers(element.dtype, "lengths")
    return build.checked(
        element, steps + 1, f"a sequence's length is negative, or more than the {steps} steps."
    )


def index_from_data(element: Expr, extent: Dim) -> Expr:
    """A position along an axis, counted from the end if negative. One out of range fails the run."""
    require_integers(element.dtype, "indices")
    index = build.cast(element, INDEX)
    if element.dtype.is_signed:
        index = build.select(index < 0, index + extent, index)
    return build.checked(index, extent, f"an index is out of range for an axis of size {extent}.")


@dataclass(frozen=True)
class Copy(Movement):
    """y = x"""

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        return compute("copy", x.shape, lambda *indices: x.stored(indices))


@dataclass(frozen=True)
class Gather(Movement):
    """y[a, i, b] = x[a, indices[i], b], as `numpy.take`. The first `batch_dims` axes are shared."""

    axis: int = 0
    batch_dims: int = 0

    def define(self, *inputs: Array) -> Stage:
        x, indices = inputs
        axis, batch = normalize_axis(self.axis, x.rank), self.batch_dims
        message = f"{show_shape(x.shape)} and {show_shape(indices.shape)} must share {batch} batch axes."
        require(0 <= batch <= min(axis, indices.rank), message)
        for pair in zip(x.shape[:batch], indices.shape, strict=False):
            same_size(pair, message)
        unused = build.equal(build.product(indices.shape), 0)
        require(unused | (x.shape[axis] > 0), f"every index is out of range for the empty axis {axis}.")
        stop = axis + indices.rank - batch

        def element(*at: Expr) -> Expr:
            chosen = index_from_data(indices[at[:batch] + at[axis:stop]], x.shape[axis])
            # `stored` would drop the index, and so its check, on an axis of size 1.
            return Read(x, (*at[:axis], chosen, *at[stop:]))

        return compute("gather", (*x.shape[:axis], *indices.shape[batch:], *x.shape[axis + 1 :]), element)


@dataclass(frozen=True)
class Tile(Movement):
    """y[i] = x[i % size], with each axis `repeats` times as long"""

    repeats: tuple[Dim, ...]

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        if len(self.repeats) != x.rank:
            raise ShapeError(f"{show_shape(x.shape)} needs {x.rank} repeat counts, not {self.repeats}.")
        shape = [size * count for size, count in zip(x.shape, self.repeats, strict=True)]
        return compute(
            "tile", shape, lambda *at: x.stored(i % size for i, size in zip(at, x.shape, strict=True))
        )


@dataclass(frozen=True)
class BorderPad(Movement):
    """x padded with its own cells, by the modes of `numpy.pad`. Negative amounts crop."""

    amounts: tuple[tuple[Dim, Dim], ...]
    mode: Border

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        shape = padded_shape(x, self.amounts)
        for size, padded in zip(x.shape, shape, strict=True):
            message = f"{show_shape(x.shape)} has an empty axis, and so no cells to pad it with."
            require((build.const(size) > 0) | build.equal(padded, 0), message)

        def element(*indices: Expr) -> Expr:
            cells = zip(indices, self.amounts, x.shape, strict=True)
            return x.stored(
                i if pair == (0, 0) else inside_border(i - pair[0], n, self.mode) for i, pair, n in cells
            )

        return compute("border_pad", shape, element)


def inside_border(index: Expr, size: Dim, border: Border) -> Expr:
    """The cell of an axis that stands for an index, which may lie beyond either end."""
    match border:
        case "edge":
            return build.clamp(index, 0, size - 1)
        case "wrap":
            return index % size
        case "reflect" | "symmetric":
            repeated = 1 if border == "symmetric" else 0
            period = build.maximum(2 * (size - 1 + repeated), 1)
            phase = index % period
            return build.clamp(build.minimum(phase, period - repeated - phase), 0, size - 1)
        case _:
            assert_never(border)


@dataclass(frozen=True)
class ReverseSequence(Movement):
    """x with the first lengths[n] steps of each batch entry n in reverse order"""

    time_axis: int = 0
    batch_axis: int = 1

    def define(self, *inputs: Array) -> Stage:
        x, lengths = inputs
        time, batch = normalize_axes((self.time_axis, self.batch_axis), x.rank)
        require_shape(lengths.shape, (x.shape[batch],), "lengths")

        def element(*at: Expr) -> Expr:
            length = length_from_data(lengths[at[batch]], x.shape[time])
            step = build.select(at[time] < length, length - 1 - at[time], at[time])
            return Read(x, (*at[:time], step, *at[time + 1 :]))

        return compute("reverse_sequence", x.shape, element)
