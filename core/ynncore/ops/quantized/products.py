"""Convolutions and matrix products of integers that have zero points.

The dot product runs on the raw operands, and the zero points enter afterwards:
Σ (x − zx)·(w − zw) = Σ x·w − zx·(Σ w − zw·count) − zw·Σ x. Sums over weights fold at compile time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from ynncore.errors import DTypeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, constant, scalar
from ynncore.graph.operator import Composite
from ynncore.graph.quantization import Quantization
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.layout import Broadcast, Pad, Reshape
from ynncore.ops.movement.shaping import slice_axis
from ynncore.ops.pointwise.elementwise import Math, Where
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.parameters import check_storage
from ynncore.ops.quantized.rounding import Saturate, aligned, relabel

Product: TypeAlias = Conv | Matmul
Zero: TypeAlias = Value | int
"""A zero point: a number, or a tensor that broadcasts against the product."""
LARGEST_BIAS = 2**29
"""In the accumulator's units. It leaves most of an int32 for the sum."""
I32, F32 = DType.I32, DType.F32
add, subtract, multiply = Math(Op.ADD), Math(Op.SUB), Math(Op.MUL)


def is_narrow(x: Value) -> bool:
    return x.dtype.is_integer and x.dtype.bits <= 8


def _require_narrow(x: Value, weights: Value) -> None:
    if not (is_narrow(x) and is_narrow(weights)):
        raise DTypeError(f"{x} and {weights} must be integers of at most 8 bits. Quantize them first.")


def zero_of(quantization: Quantization) -> Zero:
    """The zero point as a number, if it is the same throughout."""
    distinct = np.unique(quantization.zero_point)
    return int(distinct[0]) if distinct.size == 1 else constant(quantization.zero_point, "zero_point")


def output_axis(operator: Product, weights: Value) -> int | None:
    """The axis of the weights that runs over output channels, if there is one."""
    if isinstance(operator, Deconv) and operator.channels_first:
        return 1 if operator.groups == 1 else None
    if isinstance(operator, Conv):
        return 0
    return None if weights.rank < 2 else weights.rank - (2 if operator.transpose_b else 1)


def per_output(operator: Product, parameter: Value) -> Value:
    """One value, or one per output channel, shaped to broadcast against the product."""
    if isinstance(operator, Conv) and operator.channels_first and parameter.rank == 1:
        return Reshape((-1, *(1,) * len(operator.strides)))(parameter)
    return parameter


def _ones(shape: Sequence[Dim]) -> Value:
    return Broadcast(tuple(shape))(scalar(1, DType.I8))


def _as_tensor(zero: Zero) -> Value:
    return converted(zero, I32) if isinstance(zero, Value) else scalar(zero, I32)


def _pad_with(operator: Conv, x: Value, weights: Value, zero: Value) -> tuple[Conv, Value]:
    """The convolution without padding, and x padded with a zero point that is a tensor."""
    axes = operator.spatial_axes(x)
    require(weights.rank == x.rank, f"filter {weights} must have {x.rank} axes.")
    padded = dict(zip(axes, operator.amounts(x, [weights.shape[axis] for axis in axes]), strict=True))
    pad = Pad(tuple(padded.get(axis, (0, 0)) for axis in range(x.rank)))
    if all(pair == (0, 0) for pair in pad.amounts):
        return operator, x
    zero = converted(zero, x.dtype)
    if build.product(zero.shape) == 1:
        x = pad(x, zero)
    else:
        inside = pad(Broadcast((1, *x.shape[1:]))(scalar(True, DType.BOOL)))
        x = Where()(inside, pad(x), zero)
    return replace(operator, padding="valid"), x


def _summing(operator: Product, x: Value, weights: Value) -> tuple[Product, Value, Value]:
    """An operator, and the smallest x and weights of ones with which it sums the other operand."""
    if isinstance(operator, Matmul):
        depth = x.shape[_summed_axis(x, not operator.transpose_a)]

        def vector(operand: Value, is_row: bool) -> Value:
            return _ones((depth,) if operand.rank == 1 else (1, depth) if is_row else (depth, 1))

        return operator, vector(x, not operator.transpose_a), vector(weights, operator.transpose_b)
    if isinstance(operator, Deconv):  # each output cell meets its own part of the filter
        return operator, _ones((1, *x.shape[1:])), _ones(weights.shape)
    axes = operator.spatial_axes(x)
    window = [1, *((weights if axis in axes else x).shape[axis] for axis in range(1, x.rank))]
    single = replace(operator, padding="valid", dilations=(1,) * len(axes))
    return single, _ones(window), _ones((1, *weights.shape[1:]))


def integer_product(
    operator: Product, x: Value, weights: Value, x_zero: Zero = 0, w_zero: Zero = 0, bias: Value | None = None
) -> Value:
    """Σ (x − x_zero)·(weights − w_zero) + bias in int32. Padding holds x_zero.

    A `w_zero` of rank 1 has one value per output channel, as the bias does.
    """
    _require_narrow(x, weights)
    x, weights = relabel(x), relabel(weights)
    if isinstance(operator, Conv) and w_zero and (operator.groups > 1 or isinstance(operator, Deconv)):
        # Σ x would cost as much as the product itself here, so the weights are centred instead.
        centre = converted(aligned(_as_tensor(w_zero), weights, output_axis(operator, weights)), DType.I16)
        weights, w_zero = subtract(converted(weights, DType.I16), centre), 0
    if weights.dtype is DType.U8:
        # CPUs have dot product instructions for signed weights only.
        weights = converted(subtract(converted(weights, DType.I16), scalar(128, DType.I16)), DType.I8)
        w_zero = subtract(_as_tensor(w_zero), scalar(128, I32)) if isinstance(w_zero, Value) else w_zero - 128
    options: dict[str, Any] = {}
    if isinstance(operator, Conv) and not isinstance(operator, Deconv):
        if isinstance(x_zero, Value):
            operator, x = _pad_with(operator, x, weights, x_zero)
        else:
            options["fill"] = x_zero
    y = operator.accumulate(x, weights, **options)
    offset = None
    if bias is not None:
        bias = converted(relabel(bias), I32)
        offset = operator.per_channel(bias, y) if isinstance(operator, Conv) else bias
    summing, x_ones, w_ones = _summing(operator, x, weights)
    w_shift = per_output(operator, _as_tensor(w_zero))
    if x_zero:
        total = summing.accumulate(x_ones, weights)
        if w_zero:
            total = subtract(total, multiply(w_shift, summing.accumulate(x_ones, w_ones)))
        correction = multiply(Math(Op.NEG)(_as_tensor(x_zero)), total)
        offset = correction if offset is None else add(offset, correction)
    if w_zero:
        y = subtract(y, multiply(w_shift, operator.accumulate(x, w_ones, **options)))
    return y if offset is None else add(y, offset)


def summed_terms(operator: Product, weights: Value) -> Dim:
    """The most products that one output sums."""
    if isinstance(operator, Matmul):
        return weights.shape[_summed_axis(weights, operator.transpose_b)]
    outputs = 1 if isinstance(operator, Deconv) and operator.channels_first else 0
    return build.product(size for axis, size in enumerate(weights.shape) if axis != outputs)


def _summed_axis(operand: Value, is_last: bool) -> int:
    return operand.rank - 1 if is_last or operand.rank < 2 else operand.rank - 2


def most_terms(x: Value, weights: Value, x_zero: Zero, w_zero: Zero) -> int:
    """How many products an int32 is sure to hold, beside a bias."""

    def farthest(operand: Value, zero: Zero) -> float:
        least, most = operand.dtype.limits
        return most - least if isinstance(zero, Value) else max(most - zero, zero - least)

    return int((2**31 - 1 - LARGEST_BIAS) // (farthest(x, x_zero) * farthest(weights, w_zero)))


def product_as_floats(
    operator: Product, x: Value, weights: Value, x_zero: Zero = 0, w_zero: Zero = 0, bias: Value | None = None
) -> Value:
    """`integer_product` as float32. A sum that could overflow int32 is not taken in one."""
    _require_narrow(x, weights)
    terms, limit = summed_terms(operator, weights), most_terms(x, weights, x_zero, w_zero)
    if not isinstance(terms, int) or terms <= limit:
        require(
            terms <= limit, f"a sum of over {limit} products could overflow int32. Keep this layer in float."
        )
        return converted(integer_product(operator, x, weights, x_zero, w_zero, bias), F32)
    x, weights = relabel(x), relabel(weights)
    if isinstance(operator, Conv):  # whose window alone may be too long
        w_centre = aligned(_as_tensor(w_zero), weights, output_axis(operator, weights))
        centred_x, centred_weights = [
            converted(subtract(converted(operand, I32), zero), F32)
            for operand, zero in ((x, _as_tensor(x_zero)), (weights, w_centre))
        ]
        y = operator.accumulate(centred_x, centred_weights)
        return y if bias is None else add(y, operator.per_channel(relabel(bias), y))
    x_axis, w_axis = _summed_axis(x, not operator.transpose_a), _summed_axis(weights, operator.transpose_b)
    length = 1 << (limit.bit_length() - 1)  # a power of two, which vectors divide
    parts = []
    for start in range(0, terms, length):
        size = min(length, terms - start)
        operands = slice_axis(x, x_axis, start, size), slice_axis(weights, w_axis, start, size)
        parts.append(product_as_floats(operator, *operands, x_zero, w_zero, None if start else bias))
    return reduce(add, parts)


def _per_row(operator: Product, parameter: Value) -> Value:
    """A parameter of x: one value, or for a matrix product one per row."""
    if build.product(parameter.shape) == 1:
        return Reshape(())(parameter)
    if isinstance(operator, Conv):
        raise DTypeError(f"the input takes one scale and one zero point, not {parameter}.")
    return Reshape((-1, 1))(parameter) if parameter.rank == 1 else parameter


def _per_column(parameter: Value) -> Value:
    return Reshape(())(parameter) if build.product(parameter.shape) == 1 else parameter


@dataclass(frozen=True)
class IntegerProduct(Composite):
    """Σ (x − x_zero)·(w − w_zero) in int32, from x, w and whichever zero points `zeros` says follow.

    x has one zero point, or for a matrix product one per row. The weights have one, or one per output.
    """

    operator: Product
    zeros: tuple[bool, bool] = (True, True)

    @property
    def label(self) -> str:
        return f"integer_{self.operator.label}"

    @property
    def attributes(self) -> dict[str, Any]:
        return self.operator.attributes

    def decompose(self, *inputs: Value) -> Value:
        x, weights, *given = inputs
        x_zero = _per_row(self.operator, given[0]) if self.zeros[0] else 0
        return integer_product(
            self.operator, x, weights, x_zero, _per_column(given[-1]) if self.zeros[1] else 0
        )


@dataclass(frozen=True)
class ScaledProduct(Composite):
    """An integer product, requantized, with every scale and zero point given as a tensor.

    The inputs are x, its scale and zero point; w, its scale and zero point; the result's scale and zero
    point; and optionally an int32 bias. The result has the type of its zero point.
    """

    operator: Product

    @property
    def label(self) -> str:
        return f"scaled_{self.operator.label}"

    @property
    def attributes(self) -> dict[str, Any]:
        return self.operator.attributes

    def decompose(self, *inputs: Value) -> Value:
        x, x_scale, x_zero, weights, w_scale, w_zero, y_scale, y_zero, *bias = inputs
        check_storage(y_zero.dtype)
        x_scale, x_zero, y_scale, y_zero = (
            _per_row(self.operator, parameter) for parameter in (x_scale, x_zero, y_scale, y_zero)
        )
        sums = product_as_floats(self.operator, x, weights, x_zero, _per_column(w_zero), *bias)
        unit = multiply(
            converted(x_scale, F32), converted(per_output(self.operator, _per_column(w_scale)), F32)
        )
        scaled = multiply(sums, Math(Op.DIV)(unit, converted(y_scale, F32)))
        return Saturate(y_zero.dtype)(scaled, converted(y_zero, I32))
