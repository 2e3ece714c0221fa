"""Conversions whose scale and zero point are ordinary tensors."""

from __future__ import annotations

from dataclasses import dataclass

import ml_dtypes

from ynncore.errors import DTypeError, ShapeError
from ynncore.graph.node import Value, scalar
from ynncore.graph.operator import Composite
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.pointwise.elementwise import Clamp, Math, Where
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.quantized.parameters import check_storage
from ynncore.ops.quantized.rounding import Saturate, aligned, real_values

F32, I32 = DType.F32, DType.I32


@dataclass(frozen=True)
class QuantizeLinear(Composite):
    """q = saturate(round(x / scale) + zero), from x, a scale and optionally a zero point.

    The parameters hold one value, one per index on `axis`, or one per `block` cells along it. The
    quotient is rounded to the scale's type. An fp8 result saturates only if `saturate` is set.
    """

    dtype: DType = DType.U8
    axis: int = 1
    block: int | None = None
    saturate: bool = True

    def decompose(self, *inputs: Value) -> Value:
        x = inputs[0]
        scale, *zeros = (aligned(parameter, x, self.axis, self.block) for parameter in inputs[1:])
        precision = scale.dtype if scale.dtype.is_float else F32
        scaled = converted(Math(Op.DIV)(converted(x, precision), converted(scale, precision)), F32)
        if not self.dtype.is_float:
            check_storage(self.dtype)
            return Saturate(self.dtype)(scaled, *(converted(zero, I32) for zero in zeros))
        for zero in zeros:
            scaled = Math(Op.ADD)(scaled, converted(zero, F32))
        most = float(ml_dtypes.finfo(self.dtype.numpy).max)  # type: ignore[no-untyped-call]
        return converted(Clamp(-most, most)(scaled) if self.saturate else scaled, self.dtype)


@dataclass(frozen=True)
class DequantizeLinear(Composite):
    """x = (q − zero)·scale, from q, a scale and optionally a zero point.

    The parameters are laid out as for `QuantizeLinear`, or with no `axis` they broadcast against q.
    The result has the scale's type unless `dtype` names another.
    """

    dtype: DType | None = None
    axis: int | None = 1
    block: int | None = None

    def decompose(self, *inputs: Value) -> Value:
        x = inputs[0]
        scale, *zeros = (p if self.axis is None else aligned(p, x, self.axis, self.block) for p in inputs[1:])
        return converted(real_values(x, scale, zeros[0] if zeros else None), self.dtype or scale.dtype)


def _range(x: Value, axes: int, keepdims: bool) -> tuple[Value, Value]:
    """The least value over the last axes and the width of their range, widened to hold 0."""
    if not x.dtype.is_float:
        raise DTypeError(f"{x} is not a float tensor. Convert or dequantize it first.")
    x, last = converted(x, F32), tuple(range(x.rank - axes, x.rank))
    low = Clamp(high=0)(Reduction(Op.MIN, last, keepdims)(x))
    return low, Math(Op.SUB)(Clamp(low=0)(Reduction(Op.MAX, last, keepdims)(x)), low)


def _one_if_empty(width: Value, factor: Value) -> Value:
    return Where()(Math(Op.EQ)(width, scalar(0, F32)), scalar(1, F32), factor)


@dataclass(frozen=True)
class DynamicQuantize(Composite):
    """int8 values, float32 scales and int32 zero points, chosen for each row from its own range.

    A row is the last `axes` axes, which the parameters keep with size 1.
    """

    axes: int = 1

    def decompose(self, *inputs: Value) -> tuple[Value, Value, Value]:
        (x,) = inputs
        if not 1 <= self.axes <= x.rank:
            raise ShapeError(f"a row of {x} cannot have {self.axes} axes. Use 1 to {x.rank}.")
        low, width = _range(x, self.axes, keepdims=True)
        multiplier = _one_if_empty(width, Math(Op.DIV)(scalar(255, F32), width))
        lowest = Math(Op.SUB)(scalar(-128, F32), Math(Op.MUL)(low, multiplier))
        zero = Saturate(I32, -128, 127)(lowest)
        levels = Saturate(DType.I8)(Math(Op.MUL)(converted(x, F32), multiplier), zero)
        return levels, Math(Op.DIV)(scalar(1, F32), multiplier), zero


@dataclass(frozen=True)
class DynamicQuantizeLinear(Composite):
    """uint8 values, with one float32 scale and one uint8 zero point chosen from the whole range."""

    def decompose(self, *inputs: Value) -> tuple[Value, Value, Value]:
        (x,) = inputs
        low, width = _range(x, x.rank, keepdims=False)
        scale = _one_if_empty(width, Math(Op.DIV)(width, scalar(255, F32)))
        zero = Saturate(DType.U8)(Math(Op.DIV)(Math(Op.NEG)(low), scale))
        return QuantizeLinear()(x, scale, zero), scale, zero
