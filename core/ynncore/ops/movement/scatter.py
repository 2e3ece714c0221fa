"""Writing values into part of a tensor, and reading a part whose position is data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ynncore.errors import ArgumentError, DTypeError, ShapeError
from ynncore.graph.checks import require
from ynncore.graph.operator import Primitive
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op, Read
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import INDEX, DType
from ynncore.ir.write import write
from ynncore.ops.common.axes import normalize_axis, show_shape, unflat_index
from ynncore.ops.common.operands import require_integers, require_shape
from ynncore.ops.movement.indexing import index_from_data
from ynncore.ops.movement.layout import Movement, require_slice_fits
from ynncore.text import quoted

Combination: TypeAlias = Literal["none", "add", "mul", "max", "min", "mean"]
_OPS = {"none": None, "add": Op.ADD, "mul": Op.MUL, "max": Op.MAX, "min": Op.MIN, "mean": Op.ADD}
_OPS_ON_BOOL = {"add": Op.MAX, "mul": Op.MIN}

Route: TypeAlias = Callable[..., tuple[Sequence[Dim], Sequence[Dim]]]
"""From a point to the indices that it writes in the result, and those that it reads in the updates."""


def _require_same_type(x: Array, updates: Array) -> None:
    if x.dtype is not updates.dtype:
        raise DTypeError(f"the tensor holds {x.dtype}, but the updates hold {updates.dtype}. Convert them.")


def _scattered(
    name: str,
    x: Array,
    updates: Array,
    extents: Sequence[Dim],
    route: Route,
    ordered: int | None,
    reduction: Combination = "none",
) -> Stage:
    """x with the updates written along `route`. A reduction of narrow floats is rounded once, at the end."""
    _require_same_type(x, updates)
    if reduction not in _OPS:
        raise ArgumentError(f"the reduction must be one of {quoted(_OPS)}, not {reduction!r}.")
    has_room = (build.const(build.product(x.shape)) > 0) | build.equal(build.product(extents), 0)
    require(has_room, f"every index is out of range for the empty tensor {show_shape(x.shape)}.")
    op, dtype = _OPS[reduction], x.dtype if reduction == "none" else x.dtype.arithmetic
    if x.dtype is DType.BOOL:
        if reduction == "mean":
            raise DTypeError("bool has no mean. Convert the tensor and the updates first.")
        op = _OPS_ON_BOOL.get(reduction, op)
    if reduction == "mean" and dtype.is_integer and dtype is not DType.U64:
        dtype = DType.I64

    def initial(*at: Expr) -> Expr:
        return build.cast(x.stored(at), dtype)

    def assignment(*point: Expr) -> tuple[Sequence[Dim], Expr]:
        places, source = route(*point)
        return places, build.cast(updates.stored(source), dtype)

    if dtype is x.dtype and reduction != "mean":
        return write(name, x.shape, initial, extents, assignment, op, ordered)
    totals = write("totals", x.shape, initial, extents, assignment, op, ordered)
    if reduction != "mean":
        return compute(name, x.shape, lambda *at: totals[at], x.dtype)
    one = build.const(1, DType.I64)
    counts = write("counts", x.shape, lambda *_: one, extents, lambda *p: (route(*p)[0], one), op, ordered)
    divide = Op.DIV if dtype.is_float else Op.FLOORDIV
    return compute(
        name, x.shape, lambda *at: build.apply(divide, totals[at], build.cast(counts[at], dtype)), x.dtype
    )


@dataclass(frozen=True)
class ScatterElements(Primitive):
    """x with y[a, indices[a, i, b], b] = updates[a, i, b], as `numpy.put_along_axis`

    Of two updates for one element the later stays, unless a `reduction` combines them and the element.
    """

    axis: int = 0
    reduction: Combination = "none"

    def define(self, *inputs: Array) -> Stage:
        x, indices, updates = inputs
        axis = normalize_axis(self.axis, x.rank)
        message = f"indices {show_shape(indices.shape)} must fit in {show_shape(x.shape)} off axis {axis}."
        require(indices.rank == x.rank, message)
        for other in range(x.rank):
            require(other == axis or indices.shape[other] <= x.shape[other], message)
        extents = require_shape(updates.shape, indices.shape, "updates")

        def route(*at: Expr) -> tuple[Sequence[Dim], Sequence[Dim]]:
            return (*at[:axis], index_from_data(indices[at], x.shape[axis]), *at[axis + 1 :]), at

        return _scattered("scatter_elements", x, updates, extents, route, axis, self.reduction)


@dataclass(frozen=True)
class ScatterNd(Primitive):
    """x with y[indices[i, 0], indices[i, 1], ..., b] = updates[i, b]

    Of two updates for one element the later stays, unless a `reduction` combines them and the element.
    """

    reduction: Combination = "none"

    def define(self, *inputs: Array) -> Stage:
        x, indices, updates = inputs
        depth = indices.shape[-1] if indices.rank else None
        if not isinstance(depth, int) or depth > x.rank or x.rank == 0:
            raise ShapeError(
                f"the last axis of indices {show_shape(indices.shape)} must hold a fixed number of "
                f"coordinates in {show_shape(x.shape)}, which needs at least one axis."
            )
        batch, inner = indices.shape[:-1], x.shape[depth:]
        require_shape(updates.shape, batch + inner, "updates")
        # With no coordinates, each update covers all of x, which gets a leading axis for them to go along.
        target = x if depth else compute("expanded", (1, *x.shape), lambda _, *at: x.stored(at))
        leading = max(depth, 1)

        def route(*at: Expr) -> tuple[Sequence[Dim], Sequence[Dim]]:
            entry = unflat_index(at[0], batch)
            chosen = [index_from_data(indices[(*entry, k)], x.shape[k]) for k in range(depth)]
            return (*(chosen or [build.const(0)]), *at[leading:]), (*entry, *at[leading:])

        extents = (build.product(batch), *(1,) * (leading - 1), *inner)
        y = _scattered("scatter_nd", target, updates, extents, route, 0, self.reduction)
        return y if depth else compute("squeezed", x.shape, lambda *at: y.stored((0, *at)))


@dataclass(frozen=True)
class TensorScatter(Primitive):
    """A cache with y[b, ..., starts[b] + s, ...] = update[b, ..., s, ...], where s runs along `axis`

    Without the third input the starts are 0. If `circular`, positions wrap round the end of the axis.
    """

    axis: int = -2
    circular: bool = False

    def define(self, *inputs: Array) -> Stage:
        x, update, *given = inputs
        axis = normalize_axis(self.axis, x.rank)
        require(axis > 0, "the first axis is the batch, so the sequence must lie along another.")
        message = f"update {show_shape(update.shape)} must fit in {show_shape(x.shape)} along axis {axis}."
        require(update.rank == x.rank, message)
        for other, (size, room) in enumerate(zip(update.shape, x.shape, strict=True)):
            require(size <= room if other == axis else build.equal(size, room), message)
        for starts in given:
            require_shape(starts.shape, x.shape[:1], "starts")

        def route(*at: Expr) -> tuple[Sequence[Dim], Sequence[Dim]]:
            start = _position(given[0][at[0]]) if given else build.const(0)
            if self.circular:
                place = (start % x.shape[axis] + at[axis]) % x.shape[axis]
            else:
                place = _checked_start(start, update.shape[axis], x.shape[axis]) + at[axis]
            return (*at[:axis], place, *at[axis + 1 :]), at

        return _scattered("tensor_scatter", x, update, update.shape, route, None)


def _position(element: Expr) -> Expr:
    require_integers(element.dtype, "positions")
    return build.cast(element, INDEX)


def _checked_start(start: Expr, size: Dim, extent: Dim) -> Expr:
    message = f"a slice of {size} elements does not fit in an axis of size {extent} from where it starts."
    return build.checked(start, extent - size + 1, message)


def _starts(x: Array, starts: Array, sizes: Sequence[Dim], clamps: bool) -> list[Expr]:
    """Where a box of `sizes` lies in x, by a vector with one position for each axis."""
    message = f"a slice {show_shape(sizes)} from {show_shape(starts.shape)} starts"
    message += f" does not fit in {show_shape(x.shape)}."
    require(len(sizes) == x.rank and starts.shape == (x.rank,), message)
    corner = []
    for axis, (size, extent) in enumerate(zip(sizes, x.shape, strict=True)):
        require(size <= extent, message)
        start = _position(starts[axis])
        corner.append(build.clamp(start, 0, extent - size) if clamps else _checked_start(start, size, extent))
    return corner


@dataclass(frozen=True)
class DynamicSlice(Movement):
    """y[i] = x[starts + i], where the vector `starts` is data

    A slice that would not fit fails the run or, if it `clamps`, moves until it does.
    """

    sizes: tuple[Dim, ...]
    clamps: bool = False

    def define(self, *inputs: Array) -> Stage:
        x, starts = inputs
        corner = _starts(x, starts, self.sizes, self.clamps)
        return compute("dynamic_slice", self.sizes, lambda *at: Read(x, tuple(map(Expr.__add__, corner, at))))


@dataclass(frozen=True)
class DynamicUpdateSlice(Primitive):
    """x with y[starts + i] = update[i], where the vector `starts` is data

    An update that would not fit fails the run or, if it `clamps`, moves until it does.
    """

    clamps: bool = False

    def define(self, *inputs: Array) -> Stage:
        x, update, starts = inputs
        corner = _starts(x, starts, update.shape, self.clamps)

        def route(*at: Expr) -> tuple[Sequence[Dim], Sequence[Dim]]:
            return [start + index for start, index in zip(corner, at, strict=True)], at

        return _scattered("dynamic_update_slice", x, update, update.shape, route, None)


@dataclass(frozen=True)
class UpdateSlice(Primitive):
    """x with y[start + i·step] = update[i] along each axis. Inlined, it is a choice between two reads."""

    starts: tuple[Dim, ...]
    steps: tuple[int, ...]

    def define(self, *inputs: Array) -> Stage:
        x, update = inputs
        _require_same_type(x, update)
        message = f"update {show_shape(update.shape)} must have as many axes as {show_shape(x.shape)}."
        require(update.rank == x.rank, message)
        require(0 not in self.steps, "a step cannot be 0.")
        require_slice_fits(x, self.starts, update.shape, self.steps)

        def element(*at: Expr) -> Expr:
            inside, source = [], []
            for index, start, size, step in zip(at, self.starts, update.shape, self.steps, strict=True):
                distance = index - start if step > 0 else start - index
                inside += [distance >= 0, distance < size * abs(step), build.equal(distance % abs(step), 0)]
                source.append(distance // abs(step))
            return build.guard(build.all_of(inside), update.stored(source), x.stored(at))

        return compute("update_slice", x.shape, element)
