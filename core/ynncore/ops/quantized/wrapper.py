"""Any float operator, run on quantized tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ynncore.graph.node import Node, TensorType, Value, constant, scalar, signature_of
from ynncore.graph.operator import Composite, Operator
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Movement, Pad, Reshape
from ynncore.ops.movement.selection import Trilu
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.blocks import BlockProduct, QuantizeBlocks, blockwise_product
from ynncore.ops.quantized.convert import Dequantize, Quantize, Requantize, quantization_of
from ynncore.ops.quantized.dynamic import DynamicQuantize
from ynncore.ops.quantized.products import (
    Product,
    Zero,
    add,
    is_narrow,
    multiply,
    output_axis,
    per_output,
    product_as_floats,
    zero_of,
)
from ynncore.ops.quantized.rounding import Relabel, aligned, real_values, relabel, saturate

F32 = DType.F32


@dataclass(frozen=True)
class Quantized(Composite):
    """`operator` on the real numbers that its inputs stand for, clamped to [low, high].

    Float results are quantized to `dtype` with the parameters `output`, or stay float32 without them.
    Convolutions and matrix products accumulate in int32, with `dynamic` quantizing a float x first: row by
    row, or with a scale for each `block` cells of a row. Data movement, minima and maxima work on the
    integers, and a table's rows are picked before they are dequantized. Anything else dequantizes its inputs.
    """

    operator: Operator
    output: Quantization | None = None
    dtype: DType = DType.I8
    low: float = -math.inf
    high: float = math.inf
    dynamic: bool = False
    block: int | None = None

    @property
    def label(self) -> str:
        return f"quantized_{self.operator.label}"

    @property
    def attributes(self) -> dict[str, Any]:
        own = {name: value for name, value in super().attributes.items() if name not in ("operator", "dtype")}
        return self.operator.attributes | own

    def decompose(self, *inputs: Value) -> Sequence[Value]:
        if self.dynamic and self.block is not None and isinstance(self.operator, Matmul):
            levels, scales = Node(QuantizeBlocks(self.block), inputs[:1]).outputs
            product = BlockProduct(self.operator, self.block)
            return [self._finish(product(levels, scales, inputs[1], *map(_real, inputs[2:])))]
        if self.operator == Gather() and self.output is None and _has_parameters_per_row(inputs[0]):
            return [self._finish(_rows_of(*inputs))]
        if isinstance(self.operator, Conv | Matmul) and self._accumulates(self.operator, *inputs[:2]):
            return [self._product(self.operator, *inputs)]
        if self.output is not None and self.output.axis is None and _selects_among(self.operator, inputs):
            return self._on_integers(self.output, inputs)
        return self.on_real_numbers(*inputs)

    def on_real_numbers(self, *inputs: Value) -> list[Value]:
        """Dequantize, the float operator, quantize: what the integer forms stand for."""
        return [self._finish(y) for y in Node(self.operator, tuple(map(_real, inputs))).outputs]

    def _finish(self, y: Value) -> Value:
        if not y.dtype.is_float:
            return y
        if self.output is not None:
            return Quantize(self.output, self.dtype, self.low, self.high)(y)
        clamp = Clamp(self.low, self.high)
        return y if clamp == Clamp() else clamp(y)

    def _on_integers(self, output: Quantization, inputs: Sequence[Value]) -> list[Value]:
        """Requantizing keeps order, so it may come before an operator that only selects elements."""
        operator = self.operator
        if isinstance(operator, Pad):
            operator = replace(operator, value=output.level(operator.value, self.dtype))
        requantize = Requantize(output, self.dtype)
        operands = [x if x.type.quantization is None else relabel(requantize(x)) for x in inputs]
        finish = replace(requantize, low=self.low, high=self.high)
        return [finish(Relabel(output)(y)) for y in Node(operator, tuple(operands)).outputs]

    def _accumulates(self, operator: Product, x: Value, weights: Value) -> bool:
        """Whether the scales can be taken out of the sum, or out of the sum over each block."""
        scales = weights.type.quantization
        if scales is None or not is_narrow(weights) or weights.rank < 2:
            return False
        by_rows = not (isinstance(operator, Matmul) and operator.transpose_a)
        if x.type.quantization is None:
            if not (self.dynamic and x.dtype.is_float and by_rows):
                return False
        elif x.type.quantization.axis is not None or not is_narrow(x):
            return False
        if scales.axis is None:
            return True
        is_per_output = scales.axis % weights.rank == output_axis(operator, weights)
        if scales.block is None:
            return is_per_output
        is_matrix = isinstance(operator, Matmul) and weights.rank == 2
        return is_matrix and by_rows and not is_per_output and weights.shape[scales.axis] % scales.block == 0

    def _product(self, operator: Product, x: Value, weights: Value, *biases: Value) -> Value:
        w = quantization_of(weights)
        bias = biases[0] if biases else None
        x_zero: Zero
        row_scales: Value | None
        if x.type.quantization is None:
            by_rows = DynamicQuantize(x.rank - 1 if isinstance(operator, Conv) else 1)
            x, row_scales, x_zero = Node(by_rows, (x,)).outputs
            x_scale = np.ones((), np.float32)
        else:
            row_scales, x_scale, x_zero = None, quantization_of(x).scale, zero_of(quantization_of(x))
        unit = np.asarray(x_scale * w.scale)
        if w.block is not None:
            assert isinstance(operator, Matmul)
            y = blockwise_product(
                operator, x, weights, w.block, x_zero, zero_of(w), w_scales=constant(unit, "scale")
            )
        else:
            exact = bias if row_scales is None and bias is not None and counts_in(bias, unit) else None
            y = product_as_floats(operator, x, weights, x_zero, zero_of(w), exact)
            bias = bias if exact is None else None
            if self.output is not None and self.output.axis is None and row_scales is None and bias is None:
                multiplier = per_output(operator, constant(unit / self.output.scale, "multiplier"))
                return saturate(multiply(y, multiplier), self.output, self.dtype, self.low, self.high)
            y = multiply(y, per_output(operator, constant(unit, "scale")))
        if row_scales is not None:
            y = multiply(y, row_scales)
        if bias is not None:
            bias = converted(_real(bias), F32)
            y = add(y, operator.per_channel(bias, y) if isinstance(operator, Conv) else bias)
        return self._finish(y)


def unwrapped(operator: Operator) -> Operator:
    """The operator on real numbers that this one is, or stands for."""
    return operator.operator if isinstance(operator, Quantized) else operator


def _real(x: Value) -> Value:
    return x if x.type.quantization is None else Dequantize()(x)


def _has_parameters_per_row(table: Value) -> bool:
    scales = table.type.quantization
    if scales is None or table.rank != 2:
        return False
    return scales.axis is None or scales.axis % 2 == (0 if scales.block is None else 1)


def _rows_of(table: Value, indices: Value) -> Value:
    """The real numbers in some rows of a table. The other rows are never dequantized."""
    scales = quantization_of(table)
    levels = Gather()(relabel(table), indices)

    def of_rows(parameter: Value) -> Value:
        if parameter.rank == 0:
            return parameter
        picked = Gather()(parameter, indices)
        if scales.block is None:
            return Reshape((*picked.shape, 1))(picked)
        return aligned(picked, levels, -1, scales.block)

    zero = zero_of(scales)
    zeros = of_rows(zero) if isinstance(zero, Value) else scalar(zero, DType.I32)
    return real_values(levels, of_rows(constant(scales.compact_scale, "scale")), zeros if zero else None)


def counts_in(bias: Value, unit: Any) -> bool:
    """Whether a bias counts in the accumulator's units. One with no scale of its own is taken to."""
    own = bias.type.quantization
    if own is None:
        return bias.dtype.is_integer
    fits = own.scale.size in (1, np.size(unit)) or np.size(unit) == 1
    return fits and not own.zero_point.any() and np.allclose(own.scale, unit, rtol=1e-5, atol=0)


def _selects_among(operator: Operator, inputs: Sequence[Value]) -> bool:
    """Whether every element of the results is an element of a quantized input."""
    if inputs[0].type.quantization is None or any(x.dtype.is_float for x in inputs):
        return False
    types = tuple(x.type if x.type.quantization is None else TensorType(F32, x.shape) for x in inputs)
    outputs = signature_of(operator, types).outputs
    return all(y.dtype is F32 for y in outputs) and (isinstance(operator, Pad) or _selects(operator, types))


def _selects(operator: Operator, types: tuple[TensorType, ...]) -> bool:
    match operator:
        case Pad(_, value):
            return math.isinf(value)
        case Trilu():  # its zeros are real zeros
            return False
        case Movement() | Reduction(Op.MIN | Op.MAX) | Math(Op.MIN | Op.MAX):
            return True
    parts = signature_of(operator, types).decomposition
    return parts is not None and all(
        not any(x.data is not None and x.dtype.is_float for x in node.inputs)
        and _selects(node.operator, tuple(x.type for x in node.inputs))
        for node in parts.nodes
    )
