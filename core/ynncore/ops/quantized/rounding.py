"""The primitives that quantized operators add, and the arithmetic that they all share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ynncore.errors import DTypeError, ShapeError
from ynncore.graph.checks import require
from ynncore.graph.node import TensorType, Value, constant
from ynncore.graph.operator import Primitive
from ynncore.graph.quantization import Quantization
from ynncore.ir import build
from ynncore.ir.expr import Dim, Expr, Op
from ynncore.ir.stage import Array, Stage, compute
from ynncore.ir.types import INDEX, DType
from ynncore.ops.common.axes import normalize_axis, show_shape
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.layout import Movement, Reshape
from ynncore.ops.pointwise.elementwise import Elementwise, Math
from ynncore.ops.quantized.parameters import check_quantization, parameter_shape


@dataclass(frozen=True)
class Relabel(Primitive):
    """The same integers, standing for other real numbers, or with no parameters for themselves."""

    quantization: Quantization | None = None

    def define(self, *inputs: Array) -> Array:
        (x,) = inputs
        check_quantization(TensorType(x.dtype, x.shape, self.quantization))
        return x

    def output_quantization(self, inputs: Sequence[TensorType], output: int) -> Quantization | None:
        return self.quantization


@dataclass(frozen=True)
class Saturate(Elementwise):
    """clamp(round(x) + zero, low, high) as a narrow integer. Ties go to even, and NaN gives `zero`.

    The zero point is an optional int32 input.
    """

    dtype: DType
    low: float = -math.inf
    high: float = math.inf

    def formula(self, *operands: Expr) -> Expr:
        x = operands[0]
        zero = operands[1] if operands[1:] else build.const(0, DType.I32)
        least, most = self.dtype.limits
        offset = build.cast(zero, x.dtype)
        inside = build.clamp(x, max(self.low, least) - offset, min(self.high, most) - offset)
        return build.cast(build.apply(Op.ROUND, inside), DType.I32) + zero

    def result_type(self, computed: DType, inputs: tuple[DType, ...]) -> DType:
        return self.dtype


@dataclass(frozen=True)
class RepeatBlocks(Movement):
    """y[..., i, ...] = x[..., i // block, ...], for `extent` cells along `axis`."""

    axis: int
    block: int
    extent: Dim

    def define(self, *inputs: Array) -> Stage:
        (x,) = inputs
        axis = normalize_axis(self.axis, x.rank)
        shape = (*x.shape[:axis], self.extent, *x.shape[axis + 1 :])
        require(
            build.equal(x.shape[axis], parameter_shape(shape, axis, self.block)[axis]),
            f"{show_shape(x.shape)} needs one entry per block of {self.block} in {show_shape(shape)}.",
        )

        def element(*indices: Expr) -> Expr:
            return x.stored(index // self.block if a == axis else index for a, index in enumerate(indices))

        return compute("repeat_blocks", shape, element)


@dataclass(frozen=True)
class Lookup(Primitive):
    """table[x − least], for an 8-bit x and a table of 256 entries that starts at x's least value.

    The result has the table's type and quantization.
    """

    def define(self, *inputs: Array) -> Stage:
        x, table = inputs
        if x.dtype not in (DType.I8, DType.U8):
            raise DTypeError(f"a table is indexed by int8 or uint8, not by {x.dtype}.")
        if table.shape != (256,):
            raise ShapeError(f"the table must have 256 entries, not shape {show_shape(table.shape)}.")
        least = int(x.dtype.limits[0])
        return compute("lookup", x.shape, lambda *i: table.stored([build.cast(x[i], INDEX) - least]))

    def output_quantization(self, inputs: Sequence[TensorType], output: int) -> Quantization | None:
        quantization = inputs[1].quantization
        if quantization is not None and quantization.axis is not None:
            raise DTypeError(f"the table must have one scale, not scales {quantization}.")
        return quantization


def relabel(x: Value, quantization: Quantization | None = None) -> Value:
    return x if x.type.quantization == quantization else Relabel(quantization)(x)


def aligned(parameter: Value, x: Value, axis: int | None, block: int | None = None) -> Value:
    """A scale or a zero point, shaped to broadcast against the tensor that it describes."""
    if axis is None or build.product(parameter.shape) == 1:
        return Reshape(())(parameter) if parameter.rank else parameter
    axis = normalize_axis(axis, x.rank)
    if block:
        return RepeatBlocks(axis, block, x.shape[axis])(parameter)
    message = f"{parameter} must hold one value, or one for each index on axis {axis} of {x}."
    require(parameter.rank == 1, message)
    require(build.equal(parameter.shape[0], x.shape[axis]), message)
    return parameter if axis == x.rank - 1 else Reshape((-1, *(1,) * (x.rank - 1 - axis)))(parameter)


def zero_point_of(quantization: Quantization) -> Value | None:
    """The zero point as a constant, unless it is 0 throughout."""
    return constant(quantization.zero_point, "zero_point") if quantization.zero_point.any() else None


def saturate(
    scaled: Value, quantization: Quantization, dtype: DType, low: float = -math.inf, high: float = math.inf
) -> Value:
    """Real numbers that are already in units of the scale, as a quantized tensor within [low, high]."""
    check_quantization(TensorType(dtype, scaled.shape, quantization))
    zero = zero_point_of(quantization)
    zeros = [] if zero is None else [aligned(zero, scaled, quantization.axis, quantization.block)]
    return Relabel(quantization)(Saturate(dtype, *levels(quantization, dtype, low, high))(scaled, *zeros))


def levels(quantization: Quantization, dtype: DType, low: float, high: float) -> tuple[float, float]:
    """Real bounds as quantized ones; infinite where the type's own range is as tight."""
    if (low, high) == (-math.inf, math.inf):
        return low, high
    if quantization.axis is not None:
        raise DTypeError(f"a clamp needs one scale for the whole result, not scales {quantization}.")
    least, most = (quantization.level(bound, dtype) for bound in (low, high))
    return -math.inf if least == dtype.limits[0] else least, math.inf if most == dtype.limits[1] else most


def real_values(x: Value, scale: Value, zero: Value | None) -> Value:
    """(x − zero)·scale in float32, for parameters that broadcast against x."""
    if zero is not None:
        wide = DType.F32 if x.dtype.is_float else DType.I32
        x = Math(Op.SUB)(converted(x, wide), converted(zero, wide))
    return Math(Op.MUL)(converted(x, DType.F32), converted(scale, DType.F32))
