"""From float operators between dequantize and quantize (QDQ) to integer operators."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ynncore.graph.node import Node, Value, constant
from ynncore.graph.operator import Composite, Operator, Primitive
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import DType
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Transpose
from ynncore.ops.pointwise.elementwise import Clamp
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.blocks import BlockProduct, multiplies_in_blocks
from ynncore.ops.quantized.convert import Dequantize, Quantize, Requantize
from ynncore.ops.quantized.dynamic import DequantizeLinear, QuantizeLinear
from ynncore.ops.quantized.parameters import transposed_constant
from ynncore.ops.quantized.rounding import Relabel, relabel
from ynncore.ops.quantized.wrapper import Quantized
from ynncore.passes.rebuild import derive
from ynncore.passes.rule import Obstacle, Outcome, fusion, not_merged, rule
from ynncore.passes.rules.clamps import both_bounds
from ynncore.passes.rules.layout import RESHAPES
from ynncore.passes.stored_weights import contents, unpacking
from ynncore.passes.uses import Uses


def _integers_of(value: Value) -> Value | None:
    """q, if the value is dequantize(q) in float32."""
    match value:
        case Value(Node(Dequantize(DType.F32), (q,))):
            return q
    return None


def _parameters(node: Node, axis: int | None, block: int | None) -> Quantization | Obstacle:
    """The scale and zero point that a node reads as tensors, if they can be part of a type."""
    x, scale, *zeros = node.inputs
    if not all(map(unpacking, node.inputs[1:])):
        return Obstacle(node, "given a quantized type", "its scale or zero point is not a constant")
    zero = contents(zeros[0]) if zeros else np.zeros((), np.int32)
    if scale.dtype is not DType.F32 or not DType.of(zero.dtype).is_integer:
        return Obstacle(node, "given a quantized type", "that needs a float32 scale and integer levels")
    quantization = Quantization.of_operands(contents(scale), zero, x.rank, axis, block)
    return quantization or Obstacle(
        node, "given a quantized type", "its parameters do not lie along one axis"
    )


@rule(DequantizeLinear)
def bind_dequantize(node: Node) -> Outcome:
    """dequantize_linear(q, constant scale, constant zero) -> dequantize(q with that scale and zero)"""
    assert isinstance(node.operator, DequantizeLinear)
    quantization = _parameters(node, node.operator.axis, node.operator.block)
    if isinstance(quantization, Obstacle):
        return quantization
    q = node.inputs[0]
    while q.producer is not None and isinstance(q.producer.operator, Relabel):
        (q,) = q.producer.inputs
    typed = relabel(q, quantization) if q.data is None else constant(q.data, q.name, quantization)
    return Dequantize(node.outputs[0].dtype)(typed)


@rule(QuantizeLinear)
def bind_quantize(node: Node) -> Outcome:
    """quantize_linear(f(dequantize(q)), constant scale, constant zero) -> quantize(f(dequantize(q)))"""
    assert isinstance(node.operator, QuantizeLinear)
    # Quantize multiplies where QuantizeLinear divides, so one outside a QDQ pattern is left exact.
    x = source = node.inputs[0]
    if source.producer is not None and isinstance(source.producer.operator, Clamp):
        (source,) = source.producer.inputs
    match source:
        case Value(Node(operator, operands)) if x.dtype is DType.F32 and node.operator.dtype.is_integer:
            if isinstance(operator, Quantized | Dequantize) or any(map(_integers_of, operands)):
                quantization = _parameters(node, node.operator.axis, node.operator.block)
                if isinstance(quantization, Obstacle):
                    return quantization
                return Relabel(None)(
                    derive(node, (x,), Quantize(quantization, node.operator.dtype)).outputs[0]
                )
    return None


@rule(*RESHAPES, Transpose)
def dequantize_later(node: Node) -> Outcome:
    """reshape(dequantize(q)) -> dequantize(reshape(q)), and likewise for a transpose"""
    real = node.inputs[0]
    if (q := _integers_of(real)) is None:
        return None
    scales = q.type.quantization
    assert scales is not None and real.producer is not None
    if scales.axis is None:
        moved = derive(node, (q,)).outputs[0]
    elif isinstance(node.operator, Transpose) and q.data is not None:
        moved = transposed_constant(q, node.operator.axes)
    else:
        return Obstacle(node, "moved onto the integers", f"they are quantized {scales}")
    return derive(real.producer, (moved,)).outputs


@rule(Conv, Matmul)
def multiply_integers(node: Node) -> Outcome:
    """conv(dequantize(x), dequantize(w), b) -> quantized_conv(x, w, b), which sums in int32"""
    x, weights = map(_integers_of, node.inputs[:2])
    if x is None and weights is None:
        return None
    if x is None or weights is None:
        real = node.inputs[0 if x is None else 1]
        return Obstacle(node, "made an integer operator", f"its operand {real} is not a dequantized tensor")
    return derive(
        node, [_integers_of(value) or value for value in node.inputs], Quantized(node.operator)
    ).outputs


@rule(Matmul)
def multiply_blocks(node: Node) -> Outcome:
    """matmul(dequantize_linear(x, scales per block), dequantize(w)) -> block_matmul(x, scales, w)"""
    match node:
        case Node(
            Matmul() as operator,
            (Value(Node(DequantizeLinear(_, int(axis), int(block)), (x, scales))), real, *biases),
        ):
            weights = _integers_of(real)
            has_blocks = (x.dtype, scales.dtype, scales.rank) == (DType.I8, DType.F32, x.rank)
            if weights is None or not has_blocks or axis % x.rank != x.rank - 1:
                return None
            if not multiplies_in_blocks(operator, weights, block):
                return Obstacle(node, "made an integer operator", f"its weights have no blocks of {block}")
            return derive(node, (x, scales, weights, *biases), BlockProduct(operator, block)).outputs
    return None


@rule(Gather)
def gather_integers(node: Node) -> Outcome:
    """gather(dequantize(table), i) -> quantized_gather(table, i), which dequantizes only those rows"""
    table = _integers_of(node.inputs[0])
    if table is None or table.data is None or node.operator != Gather():
        return None
    return derive(node, (table, node.inputs[1]), Quantized(node.operator)).outputs


@fusion(Quantize)
def merge_clamp_into_quantize(node: Node, uses: Uses) -> Outcome:
    """quantize(clamp(x, a, b)) -> quantize(x), saturating at the levels of a and b"""
    match node:
        case Node(Quantize(scales) as quantize, (Value(Node(Clamp() as clamp, (x,)) as inner) as y,)):
            if scales.axis is not None:
                return not_merged(inner, node, f"the result is quantized {scales}")
            if reason := uses.shared(y, node):
                return not_merged(inner, node, reason)
            low, high = both_bounds(clamp, quantize)
            return derive(node, (x,), replace(quantize, low=low, high=high)).outputs
    return None


@rule(Quantize)
def merge_quantize_pair(node: Node) -> Outcome:
    """quantize(dequantize(q)) -> q if the parameters agree, else requantize(q)"""
    assert isinstance(node.operator, Quantize)
    if (q := _integers_of(node.inputs[0])) is None or q.dtype.bits > 16:
        return None
    target = node.operator
    if q.type == node.outputs[0].type and target == Quantize(target.quantization, target.dtype):
        return q
    return Requantize(target.quantization, target.dtype, target.low, target.high)(q)


@fusion(Quantize)
def quantize_operator(node: Node, uses: Uses) -> Outcome:
    """quantize(f(dequantize(a), ...)) -> quantized_f(a, ...)"""
    (y,), target = node.inputs, node.operator
    assert isinstance(target, Quantize)
    if (inner := y.producer) is None or y.dtype is not DType.F32:
        return None
    operands = [_integers_of(value) or value for value in inner.inputs]
    if isinstance(inner.operator, Quantized):
        wrapper, operands = inner.operator, list(inner.inputs)
    elif operands != list(inner.inputs) and _wraps(inner.operator):
        wrapper = Quantized(inner.operator)
        if floats := [value for value in operands if value.dtype.is_float and value.data is None]:
            return not_merged(node, inner, f"its operand {floats[0]} is not a dequantized tensor")
        if any(value.type.quantization for value in inner.inputs):
            return not_merged(node, inner, "it reads quantized integers as plain ones")
    else:
        return None
    if len(inner.outputs) > 1:
        return not_merged(node, inner, "it has several results")
    if reason := uses.shared(y, node):
        return not_merged(node, inner, reason)
    low, high = both_bounds(wrapper, target)
    merged = replace(wrapper, output=target.quantization, dtype=target.dtype, low=low, high=high)
    return derive(inner, operands, merged).outputs


def _wraps(operator: Operator) -> bool:
    return isinstance(operator, Primitive | Composite) and not isinstance(operator, DequantizeLinear)


@rule(Relabel, Requantize)
def drop_requantize(node: Node) -> Outcome:
    """requantize(q) -> q, where the parameters agree and nothing is clamped"""
    (q,), operator = node.inputs, node.operator
    if isinstance(operator, Requantize) and operator != Requantize(operator.quantization, operator.dtype):
        return None
    if isinstance(operator, Relabel) and q.producer and isinstance(q.producer.operator, Relabel):
        return relabel(q.producer.inputs[0], operator.quantization)
    return q if q.type == node.outputs[0].type else None
