"""Conversions whose scale and zero point are part of a tensor's type."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from ynncore.errors import DTypeError
from ynncore.graph.node import TensorType, Value, constant
from ynncore.graph.operator import Composite
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.ops.quantized.parameters import check_quantization
from ynncore.ops.quantized.rounding import (
    Relabel,
    aligned,
    levels,
    real_values,
    relabel,
    saturate,
    zero_point_of,
)


def quantization_of(x: Value) -> Quantization:
    if x.type.quantization is None:
        raise DTypeError(f"{x} has no scale or zero point. Quantize it first.")
    check_quantization(x.type)
    return x.type.quantization


@dataclass(frozen=True)
class _ToLevels(Composite):
    """The parameters and the type of a quantized result, and real bounds on it."""

    quantization: Quantization
    dtype: DType = DType.I8
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Quantize(_ToLevels):
    """q = saturate(round(x·(1 / scale)) + zero_point), after clamping x to [low, high]."""

    def decompose(self, *inputs: Value) -> Value:
        (x,) = inputs
        if not x.dtype.is_float:
            raise DTypeError(f"{x} is not a float tensor. Convert or dequantize it first.")
        target = self.quantization
        check_quantization(TensorType(self.dtype, x.shape, target))
        reciprocal = aligned(constant(np.float32(1) / target.scale, "1/scale"), x, target.axis, target.block)
        scaled = Math(Op.MUL)(converted(x, DType.F32), reciprocal)
        return saturate(scaled, target, self.dtype, self.low, self.high)


@dataclass(frozen=True)
class Dequantize(Composite):
    """x = (q − zero_point)·scale"""

    dtype: DType = DType.F32

    def decompose(self, *inputs: Value) -> Value:
        (x,) = inputs
        if not self.dtype.is_float:
            raise DTypeError(f"real values need a float type, not {self.dtype}.")
        source = quantization_of(x)
        scale, zero = (
            parameter and aligned(parameter, x, source.axis, source.block)
            for parameter in (constant(source.scale, "scale"), zero_point_of(source))
        )
        assert scale is not None
        return converted(real_values(x, scale, zero), self.dtype)


@dataclass(frozen=True)
class Requantize(_ToLevels):
    """The same real numbers, clamped to [low, high], under another scale, zero point or type."""

    def decompose(self, *inputs: Value) -> Value:
        (x,) = inputs
        if (quantization_of(x), x.dtype) != (self.quantization, self.dtype):
            return Quantize(self.quantization, self.dtype, self.low, self.high)(Dequantize()(x))
        clamp = Clamp(*levels(self.quantization, self.dtype, self.low, self.high))
        return Relabel(self.quantization)(x if clamp == Clamp() else clamp(relabel(x)))
