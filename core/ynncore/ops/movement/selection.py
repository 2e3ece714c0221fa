"""Choosing elements by their position, or by coordinates held in another tensor."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.errors import ShapeError
from ynncore.graph.checks import require
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Read
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axis, same_size, show_shape
from ynncore.ops.movement.indexing import index_from_data
from ynncore.ops.movement.layout import Movement


@dataclass(frozen=True)
class GatherElements(Movement):
    """y[a, i, b] = x[a, indices[a, i, b], b], as `numpy.take_along_axis` without broadcasting"""

    axis: int = 0

    def define(self, *inputs: Array) -> Stage:
        x, indices = inputs
        axis = normalize_axis(self.axis, x.rank)
        message = f"indices {show_shape(indices.shape)} must fit in {show_shape(x.shape)} off axis {axis}."
        require(indices.rank == x.rank, message)
        for other in set(range(x.rank)) - {axis}:
            require(indices.shape[other] <= x.shape[other], message)

        def element(*at: Expr) -> Expr:
            return Read(x, (*at[:axis], index_from_data(indices[at], x.shape[axis]), *at[axis + 1 :]))

        return compute("gather_elements", indices.shape, element)


@dataclass(frozen=True)
class GatherNd(Movement):
    """y[a, i, b] = x[a, indices[a, i, 0], indices[a, i, 1], ..., b], where a is `batch_dims` axes"""

    batch_dims: int = 0

    def define(self, *inputs: Array) -> Stage:
        x, indices = inputs
        batch, depth = self.batch_dims, indices.shape[-1] if indices.rank else None
        message = (
            f"indices {show_shape(indices.shape)} must have {batch} batch axes of {show_shape(x.shape)} "
            "first, and a fixed number of coordinates for its next axes last."
        )
        if not (isinstance(depth, int) and 0 <= batch < indices.rank and batch + depth <= x.rank):
            raise ShapeError(message)
        for pair in zip(x.shape[:batch], indices.shape, strict=False):
            same_size(pair, message)

        def element(*at: Expr) -> Expr:
            outer, inner = at[: indices.rank - 1], at[indices.rank - 1 :]
            chosen = (index_from_data(indices[(*outer, k)], x.shape[batch + k]) for k in range(depth))
            return Read(x, (*outer[:batch], *chosen, *inner))

        return compute("gather_nd", (*indices.shape[:-1], *x.shape[batch + depth :]), element)


@dataclass(frozen=True)
class Trilu(Movement):
    """x[..., i, j] where j − i ≥ diagonal, or if not upper where j − i ≤ diagonal, and elsewhere 0

    A second input, a scalar, replaces `diagonal`.
    """

    upper: bool = True
    diagonal: Dim = 0

    def define(self, *inputs: Array) -> Stage:
        x, *given = inputs
        require(x.rank >= 2, f"{show_shape(x.shape)} must have at least 2 axes.")
        diagonal = build.cast(given[0][[0] * given[0].rank] if given else self.diagonal, DType.I64)

        def element(*at: Expr) -> Expr:
            distance = build.cast(at[-1] - at[-2], DType.I64)
            return build.select(distance >= diagonal if self.upper else distance <= diagonal, x.stored(at), 0)

        return compute("trilu", x.shape, element)


@dataclass(frozen=True)
class OneHot(Primitive):
    """y[a, k, b] = values[1] if k is x[a, b], else values[0], along a new `axis` of size `depth`

    A negative index counts from the end, and one out of range chooses nothing.
    """

    depth: Dim
    axis: int = -1

    def define(self, *inputs: Array) -> Stage:
        x, values = inputs
        axis = normalize_axis(self.axis, x.rank + 1)
        require(values.shape == (2,), f"values {show_shape(values.shape)} must be the pair (off, on).")

        def element(*at: Expr) -> Expr:
            index = build.cast(x[(*at[:axis], *at[axis + 1 :])], DType.I64)
            if x.dtype.is_signed:
                index = build.select(index < 0, index + build.cast(self.depth, DType.I64), index)
            is_on = build.equal(index, build.cast(at[axis], DType.I64))
            return build.select(is_on, values.stored([1]), values.stored([0]))

        return compute("one_hot", (*x.shape[:axis], self.depth, *x.shape[axis:]), element)
