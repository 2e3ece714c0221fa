"""Convolutions and matrix products of integers that have zero points.

The dot product runs on the raw operands, and the zero points enter afterwards:
Σ (x − zx)·(w − zw) = Σ x·w − zx·(Σ w − zw·count) − zw·Σ x. Sums over weights fold at compile time.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from ynncore.errors import DTypeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.graph.operator import Composite
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ir.types import DType
from ynncore.ops.common.precision import converted
from ynncore.ops.movement.layout import Broadcast, Pad, Reshape, Transpose
from ynncore.ops.pointwise.elementwise import Math, Where
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.deconvolution import Deconv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.parameters import check_storage
from ynncore.ops.quantized.rounding import Saturate, aligned, relabel

Product: TypeAlias = Conv | Matmul
Zero: TypeAlias = Value | int
"""A zero point: a number, or a tensor that broadcasts against the product."""
I32, F32 = DType.I32, DType.F32
add, subtract, multiply = Math(Op.ADD), Math(Op.SUB), Math(Op.MUL)


def is_narrow(x: Value) -> bool:
    return x.dtype.is_integer and x.dtype.bits <= 8


def output_axis(operator: Product, weights: Value) -> int | None:
    """The axis of the weights that runs over output channels, if there is one."""
    if isinstance(operator, Deconv) and operator.channels_first:
        return 1 if operator.groups == 1 else None
    if isinstance(operator, Conv):
        return 0
    return None if weights.rank < 2 else weights.rank - 1 - operator.transpose_b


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
        depth = x.shape[-1 - (operator.transpose_a and x.rank > 1)]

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
    if not (is_narrow(x) and is_narrow(weights)):
        raise DTypeError(f"{x} and {weights} must be integers of at most 8 bits. Quantize them first.")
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


def blockwise_product(
    operator: Matmul, x: Value, weights: Value, x_zero: Zero, w_zero: Zero, scales: Value, block: int
) -> Value:
    """Σ over blocks of scale·(the integer product within the block), in float32.

    The weights are a matrix, and their scales and zero points have one entry per block of each column.
    """

    def by_block(matrix: Value, size: int) -> Value:
        """[rows, blocks·size] -> [blocks, rows, size]"""
        return Transpose((1, 0, 2))(Reshape((matrix.shape[0], matrix.shape[1] // size, size))(matrix))

    def by_output(matrix: Value) -> Value:
        return matrix if operator.transpose_b else Transpose((1, 0))(matrix)

    def per_block(parameter: Value) -> Value:
        return Transpose((0, 2, 1))(by_block(by_output(parameter), 1))

    x, weights = relabel(x), relabel(weights)
    shape = operator.accumulate(x, weights).shape
    rows = build.product(x.shape[:-1])
    sums = integer_product(
        Matmul(transpose_b=True),
        by_block(Reshape((rows, x.shape[-1]))(x), block),
        by_block(by_output(weights), block),
        Reshape((rows, 1))(x_zero) if isinstance(x_zero, Value) else x_zero,
        per_block(w_zero) if isinstance(w_zero, Value) else w_zero,
    )
    return Reshape(shape)(Reduction(Op.ADD, (0,))(multiply(converted(sums, F32), per_block(scales))))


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
        sums = integer_product(self.operator, x, weights, x_zero, _per_column(w_zero), *bias)
        unit = multiply(
            converted(x_scale, F32), converted(per_output(self.operator, _per_column(w_scale)), F32)
        )
        scaled = multiply(converted(sums, F32), Math(Op.DIV)(unit, converted(y_scale, F32)))
        return Saturate(y_zero.dtype)(scaled, converted(y_zero, I32))
