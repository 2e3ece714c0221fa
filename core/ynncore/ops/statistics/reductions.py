"""Statistics, positions of extremes and running sums."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar

from ynncore.graph.checks import require
from ynncore.graph.node import Value
from ynncore.graph.operator import Composite, Primitive
from ynncore.ir import build
from ynncore.ir.expr import Expr, Op
from ynncore.ir.long_sums import BLOCK_STEPS
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import DType
from ynncore.ops.common.axes import flat_index, normalize_axes, normalize_axis, show_shape
from ynncore.ops.composing.precision import Widened, converted
from ynncore.ops.movement.shaping import Stack
from ynncore.ops.movement.sources import size_as
from ynncore.ops.pointwise.activations import Square
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.contraction import Reduction, extreme_reducer, reduced_stage


@dataclass(frozen=True)
class Statistic(Widened):
    axes: tuple[int, ...]
    keepdims: bool = False

    floats_only: ClassVar[bool] = False


@dataclass(frozen=True)
class Mean(Statistic):
    """Σ x / count. Integers are summed in 64 bits, and their quotient is truncated."""

    def steps(self, *inputs: Value) -> Value:
        (x,) = inputs
        wide = x.dtype if x.dtype.is_float or x.dtype is DType.U64 else DType.I64
        count = build.product(x.shape[axis] for axis in normalize_axes(self.axes, x.rank))
        total = Reduction(Op.ADD, self.axes, self.keepdims)(converted(x, wide))
        return converted(Math(Op.DIV)(total, size_as(count, wide)), x.dtype)


@dataclass(frozen=True)
class SumSquared(Statistic):
    """Σ x², plus the second input if there is one"""

    def steps(self, *inputs: Value) -> Value:
        return Reduction(Op.ADD, self.axes, self.keepdims)(Square()(inputs[0]), *inputs[1:])


@dataclass(frozen=True)
class MeanSquared(Statistic):
    """Σ x² / count"""

    def steps(self, *inputs: Value) -> Value:
        return Mean(self.axes, self.keepdims)(Square()(inputs[0]))


@dataclass(frozen=True)
class Variance(Statistic):
    """Σ (x − mean(x))² / count"""

    floats_only: ClassVar[bool] = True

    def steps(self, *inputs: Value) -> Value:
        (x,) = inputs
        return MeanSquared(self.axes, self.keepdims)(Math(Op.SUB)(x, Mean(self.axes, True)(x)))


@dataclass(frozen=True)
class MinMax(Composite):
    """The minimum and the maximum, along a new first axis of size 2"""

    axes: tuple[int, ...]
    keepdims: bool = False

    def decompose(self, *inputs: Value) -> Value:
        return Stack(0)(*(Reduction(op, self.axes, self.keepdims)(*inputs) for op in (Op.MIN, Op.MAX)))


@dataclass(frozen=True)
class ArgReduction(Primitive):
    """The row-major position within `axes` of the first, or last, `MIN` or `MAX`. NaN is the extreme.

    A second input, of int64, gives each element's position instead.
    """

    op: Op = field(repr=False)
    axes: tuple[int, ...]
    keepdims: bool = False
    last: bool = False

    @property
    def label(self) -> str:
        return f"arg{self.op.value}"

    def define(self, *inputs: Array) -> Stage:
        x, *places = inputs
        axes = sorted(normalize_axes(self.axes, x.rank))
        sizes = [x.shape[axis] for axis in axes]
        require(build.product(sizes) > 0, f"{show_shape(x.shape)} has no elements along axes {self.axes}.")
        reducer = extreme_reducer(self.op, x.dtype.arithmetic, self.last)

        def sources(at: Sequence[Expr]) -> list[Expr]:
            place = places[0][at] if places else flat_index([at[axis] for axis in axes], sizes)
            return [x[at], build.cast(place, DType.I64)]

        return reduced_stage(
            self.label,
            x,
            axes,
            self.keepdims,
            lambda _, at, over: build.reduce_tuple(reducer, over, sources(at))[1],
        )


@dataclass(frozen=True)
class Cumsum(Primitive):
    """y[i] = y[i − 1] + x[i] along `axis`; x[i − 1] if exclusive, and from the far end if reverse"""

    axis: int
    exclusive: bool = False
    reverse: bool = False

    op: ClassVar[Op] = Op.ADD

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        axis = normalize_axis(self.axis, x.rank)
        size = x.shape[axis]
        would_drift = self.op is Op.ADD and x.dtype.is_float and build.const(size).limits[1] > BLOCK_STEPS
        reducer = build.primitive_reducer(self.op, DType.F64 if would_drift else x.dtype.arithmetic)
        (start,) = reducer.identities

        def read(array: Array, indices: Sequence[Expr], place: Expr) -> Expr:
            return array[[*indices[:axis], size - 1 - place if self.reverse else place, *indices[axis + 1 :]]]

        def running(*indices: Expr) -> Expr:
            place = indices[axis] - 1 if self.exclusive else indices[axis]
            term = build.guard(place >= 0, build.cast(read(x, indices, place), start.dtype), start)
            return build.apply(self.op, build.previous(indices[axis], start), term)

        sums = compute(f"running_{reducer.name}", x.shape, running)
        if sums.dtype is x.dtype and not self.reverse:
            return sums
        return compute(self.label, x.shape, lambda *indices: read(sums, indices, indices[axis]), x.dtype)


@dataclass(frozen=True)
class Cumprod(Cumsum):
    """y[i] = y[i − 1]·x[i] along `axis`; x[i − 1] if exclusive, and from the far end if reverse"""

    op: ClassVar[Op] = Op.MUL
