"""Matrix products whose scales change from one block of the summed axis to the next.

Each block is summed in int32, and the scaled blocks in float32. With a scale for each block of the
activations, an outlier coarsens only its own block.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ynncore.errors import DTypeError, ShapeError
from ynncore.graph.checks import require
from ynncore.graph.node import Value, constant, scalar
from ynncore.graph.operator import Composite
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.layout import Reshape, Transpose
from ynncore.ops.pointwise.elementwise import Math, Where
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.convert import quantization_of
from ynncore.ops.quantized.products import (
    Zero,
    add,
    is_narrow,
    multiply,
    output_axis,
    product_as_floats,
    zero_of,
)
from ynncore.ops.quantized.rounding import Saturate, relabel

F32 = DType.F32


@dataclass(frozen=True)
class QuantizeBlocks(Composite):
    """int8 values and float32 scales, with scale = max |x| / 127 over each `block` cells of the last axis."""

    block: int

    def decompose(self, *inputs: Value) -> tuple[Value, Value]:
        (x,) = inputs
        if not x.dtype.is_float:
            raise DTypeError(f"{x} is not a float tensor. Convert or dequantize it first.")
        if x.rank == 0 or self.block < 1:
            raise ShapeError(f"{x} has no blocks of {self.block}.")
        *rows, depth = x.shape
        require(build.equal(depth % self.block, 0), f"{x} does not split into blocks of {self.block}.")
        count = depth // self.block
        blocks = Reshape((*rows, count, self.block))(converted(x, F32))
        peak = Reduction(Op.MAX, (x.rank,), keepdims=True)(Math(Op.ABS)(blocks))
        step = Math(Op.DIV)(peak, scalar(127, F32))
        scales = Where()(Math(Op.EQ)(step, scalar(0, F32)), scalar(1, F32), step)
        levels = Saturate(DType.I8)(Math(Op.DIV)(blocks, scales))
        return Reshape(x.shape)(levels), Reshape((*rows, count))(scales)


@dataclass(frozen=True)
class BlockProduct(Composite):
    """Σ over blocks of x's scale·w's scale·Σ x·(w − zero), plus a bias, in float32.

    The inputs are int8 x, its scales for each `block` cells of a row, quantized weights and optionally a
    float bias. The weights have one scale, one per output, or one per block of the same size.
    """

    operator: Matmul
    block: int

    @property
    def label(self) -> str:
        return f"block_{self.operator.label}"

    @property
    def attributes(self) -> dict[str, Any]:
        return self.operator.attributes | {"block": self.block}

    def decompose(self, *inputs: Value) -> Value:
        x, x_scales, weights, *biases = inputs
        if not multiplies_in_blocks(self.operator, weights, self.block):
            raise ShapeError(f"the weights {weights} do not split into blocks of {self.block} inputs.")
        w = quantization_of(weights)
        w_scales = constant(w.scale, "scale")
        if w.block is None:
            y = blockwise_product(self.operator, x, weights, self.block, 0, zero_of(w), x_scales=x_scales)
            y = multiply(y, w_scales)
        else:
            y = blockwise_product(self.operator, x, weights, self.block, 0, zero_of(w), x_scales, w_scales)
        for bias in biases:
            y = add(y, converted(bias, F32))
        return y


def multiplies_in_blocks(operator: Matmul, weights: Value, block: int) -> bool:
    """Whether the weights are a quantized matrix whose scales are constant over each `block` inputs."""
    scales = weights.type.quantization
    if scales is None or weights.rank != 2 or operator.transpose_a or not is_narrow(weights):
        return False
    depth = weights.shape[1 if operator.transpose_b else 0]
    if not isinstance(depth, int) or depth % block:
        return False
    if scales.axis is None:
        return True
    if scales.axis % 2 == output_axis(operator, weights):
        return scales.block is None
    return scales.block == block


def blockwise_product(
    operator: Matmul,
    x: Value,
    weights: Value,
    block: int,
    x_zero: Zero,
    w_zero: Zero,
    x_scales: Value | None = None,
    w_scales: Value | None = None,
) -> Value:
    """Σ over blocks of the scales·(the integer product within the block), in float32.

    Scales have their operand's shape, with one entry per block. So does `w_zero`, unless it has one entry
    per output. `x_zero` has one per row.
    """
    rows = build.product(x.shape[:-1])

    def by_block(matrix: Value, size: int) -> Value:
        """[rows, blocks·size] -> [blocks, rows, size]"""
        return Transpose((1, 0, 2))(Reshape((matrix.shape[0], matrix.shape[1] // size, size))(matrix))

    def by_row(tensor: Value) -> Value:
        return Reshape((rows, tensor.shape[-1]))(tensor)

    def by_output(matrix: Value) -> Value:
        return matrix if operator.transpose_b else Transpose((1, 0))(matrix)

    def per_block(parameter: Value) -> Value:
        """A parameter of the weights as [blocks, 1, outputs]"""
        return Transpose((0, 2, 1))(by_block(by_output(parameter), 1))

    x, weights = relabel(x), relabel(weights)
    sums = product_as_floats(
        Matmul(transpose_b=True),
        by_block(by_row(x), block),
        by_block(by_output(weights), block),
        Reshape((rows, 1))(x_zero) if isinstance(x_zero, Value) else x_zero,
        per_block(w_zero) if isinstance(w_zero, Value) and w_zero.rank == 2 else w_zero,
    )
    if w_scales is not None:
        sums = multiply(sums, per_block(w_scales))
    if x_scales is not None:
        sums = multiply(sums, by_block(by_row(x_scales), 1))
    return Reshape(operator.accumulate(x, weights).shape)(Reduction(Op.ADD, (0,))(sums))
