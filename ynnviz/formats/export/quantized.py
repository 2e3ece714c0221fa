"""Rules for quantized operators."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ynncore.graph.node import Body, Node, TensorType, Value
from ynncore.graph.operator import placeholders
from ynncore.ir import build
from ynncore.ir.types import DType
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.blocks import BlockProduct
from ynncore.ops.quantized.convert import Dequantize, Quantize
from ynncore.ops.quantized.dynamic import DequantizeLinear, QuantizeLinear
from ynncore.ops.quantized.products import ScaledProduct, is_narrow, most_terms, summed_terms, zero_of
from ynncore.ops.quantized.rounding import Saturate, levels
from ynncore.ops.quantized.wrapper import Quantized
from ynnviz.formats.export import shapes
from ynnviz.formats.export.arithmetic import clip
from ynnviz.formats.export.layers import conv_attributes
from ynnviz.formats.export.movement import channels_first, first_shape, in_own_layout
from ynnviz.formats.export.rules import exports
from ynnviz.formats.export.wires import Wire, apply, cast, constant, elementwise

F32 = DType.F32
_LEVELS = (DType.I8, DType.U8, DType.I16, DType.U16)


def _parameters(type_: TensorType) -> tuple[Wire, Wire]:
    """The scale and the zero point of a quantized tensor."""
    quantization = type_.quantization
    assert quantization is not None
    compact = quantization.compact_scale
    scale = constant(compact, DType.of(compact.dtype))
    zero = constant(quantization.zero_point, type_.dtype)
    return cast(scale, F32), zero if _is_native(type_) else cast(zero, type_.dtype.arithmetic)


def _is_native(type_: TensorType) -> bool:
    """Whether these are the unsigned 4-bit blocks that runtimes multiply without unpacking them.

    ONNX Runtime would quantize the activations that meet any 4-bit blocks, so others are widened first.
    """
    scales = type_.quantization
    return type_.dtype is DType.U4 and scales is not None and scales.compact_scale.dtype == np.float16


def _linear(
    kind: str, x: Wire, parameters: Sequence[Wire], dtype: DType, axis: int | None, block: int | None
) -> Wire:
    """QuantizeLinear or DequantizeLinear."""
    if axis is None or build.product(parameters[0].shape) == 1:
        return elementwise(kind, x, *(shapes.reshape(parameter, ()) for parameter in parameters), dtype=dtype)
    blocks = {"block_size": block} if block else {}
    return apply(kind, x, *parameters, shape=x.shape, dtype=dtype, axis=axis, **blocks)


@exports(Dequantize)
def _dequantize(operator: Dequantize, node: Node, x: Wire) -> Wire | None:
    source = node.inputs[0].type
    assert source.quantization is not None
    if x.dtype is DType.I32 and source.quantization.zero_point.any():
        return None
    axis, block = source.quantization.axis, source.quantization.block
    if _is_native(source):
        attributes = {"axis": axis, "block_size": block}
        return cast(
            Wire("DequantizeLinear", F32, x.shape, (x, *_parameters(source)), attributes), operator.dtype
        )
    x = cast(x, x.dtype.arithmetic)
    return cast(_linear("DequantizeLinear", x, _parameters(source), F32, axis, block), operator.dtype)


@exports(Quantize)
def _quantize(operator: Quantize, node: Node, x: Wire) -> Wire | None:
    """ONNX divides by the scale, so a value within a rounding error of a tie may land one step away."""
    target = operator.quantization
    if operator.dtype not in _LEVELS:
        return None
    parameters = _parameters(node.outputs[0].type)
    y = _linear("QuantizeLinear", cast(x, F32), parameters, operator.dtype, target.axis, target.block)
    return clip(y, *levels(target, operator.dtype, operator.low, operator.high))


@exports(Saturate)
def _saturate(operator: Saturate, node: Node, x: Wire, zero: Wire | None = None) -> Wire | None:
    offset = np.zeros(()) if zero is None else zero.data
    if operator.dtype not in _LEVELS or x.dtype is not F32 or offset is None or offset.ndim:
        return None
    parameters = (constant(1, F32), constant(offset, operator.dtype))
    return clip(
        _linear("QuantizeLinear", x, parameters, operator.dtype, None, None), operator.low, operator.high
    )


@exports(QuantizeLinear)
def _quantize_linear(operator: QuantizeLinear, node: Node, x: Wire, scale: Wire, *zeros: Wire) -> Wire | None:
    if operator.dtype not in _LEVELS or {x.dtype, scale.dtype} != {F32}:
        return None
    zero = zeros[0] if zeros else shapes.broadcast(constant(0, operator.dtype), scale.shape)
    if (zero.dtype, zero.shape) != (operator.dtype, scale.shape):
        return None
    return _linear("QuantizeLinear", x, (scale, zero), operator.dtype, operator.axis, operator.block)


@exports(DequantizeLinear)
def _dequantize_linear(
    operator: DequantizeLinear, node: Node, x: Wire, scale: Wire, *zeros: Wire
) -> Wire | None:
    if not x.dtype.is_integer or x.dtype.arithmetic not in (*_LEVELS, DType.I32) or scale.dtype is not F32:
        return None
    if (operator.axis is None and scale.rank) or any(
        (z.dtype, z.shape) != (x.dtype, scale.shape) for z in zeros
    ):
        return None
    y = _linear("DequantizeLinear", x, (scale, *zeros), F32, operator.axis, operator.block)
    return cast(y, node.outputs[0].dtype)


def _is_linear_product(x: Wire, weights: Wire, y: DType, parameters: Sequence[Wire]) -> bool:
    """Whether QLinearConv takes these, given the scale and zero point of x, the weights and y in turn."""
    zeros = parameters[3].data
    is_per_tensor = all(parameter.rank == 0 for parameter in (*parameters[:2], *parameters[4:]))
    has_one_zero = zeros is not None and np.unique(zeros).size == 1
    return {x.dtype, weights.dtype, y} <= set(shapes.BYTES) and is_per_tensor and has_one_zero


@exports(ScaledProduct)
def _scaled_product(operator: ScaledProduct, node: Node, *inputs: Wire) -> Wire | None:
    wires, parameters = (inputs[0], inputs[3], *inputs[8:]), (*inputs[1:3], *inputs[4:8])
    conv = operator.operator
    if type(conv) is not Conv or any(scale.dtype is not F32 for scale in parameters[::2]):
        return None
    attributes = conv_attributes(conv, node.inputs[0], node.inputs[3])
    if attributes is None or not _is_linear_product(wires[0], wires[1], node.outputs[0].dtype, parameters):
        return None
    first, (x_scale, x_zero, w_scale, w_zero, y_scale, y_zero) = conv.channels_first, parameters
    x, weights = (channels_first(wire, first) for wire in wires[:2])
    x, x_zero, y_unsigned = (shapes.with_bytes(wire, DType.U8) for wire in (x, x_zero, y_zero))
    operands = (x, x_scale, x_zero, weights, w_scale, w_zero, y_scale, y_unsigned, *wires[2:])
    y = apply("QLinearConv", *operands, shape=first_shape(node, first), **attributes)
    return in_own_layout(shapes.with_bytes(y, y_zero.dtype), first)


def with_unsigned_weights(node: Node, inputs: Sequence[Wire]) -> tuple[Node, Sequence[Wire]]:
    """A table or matrix that gives floats, with its int8 weights as uint8, whose products never saturate."""
    match node.operator:
        case Quantized(Gather(), None):
            place = 0
        case Quantized(Matmul(), None, dynamic=False):
            place = 1
        case BlockProduct():
            place = 2
        case _:
            return node, inputs
    signed, wires = node.inputs[place].type, list(inputs)
    if signed.dtype is not DType.I8 or signed.quantization is None or wires[place].data is None:
        return node, inputs
    shifted = replace(signed.quantization, zero_point=signed.quantization.zero_point + 128)
    types = [x.type for x in node.inputs]
    types[place], wires[place] = (
        TensorType(DType.U8, signed.shape, shifted),
        shapes.with_bytes(wires[place], DType.U8),
    )
    return Node(node.operator, placeholders(types)), wires


def _sums_in_parts(operator: Quantized, x: Value, *others: Value) -> bool:
    """Whether this is an integer product that a runtime's one int32 sum could overflow on."""
    if not isinstance(operator.operator, Conv | Matmul):
        return False
    weights = others[0]
    if (
        x.type.quantization is None
        or weights.type.quantization is None
        or not (is_narrow(x) and is_narrow(weights))
    ):
        return False
    terms = summed_terms(operator.operator, weights)
    limit = most_terms(x, weights, zero_of(x.type.quantization), zero_of(weights.type.quantization))
    return isinstance(terms, int) and terms > limit


def qdq_form(node: Node) -> Body | None:
    """An 8-bit operator as other tools expect it: dequantize, the float operator, quantize."""
    operator = node.operator
    inputs = placeholders(x.type for x in node.inputs)
    if isinstance(operator, BlockProduct):
        x, scales, weights, *biases = inputs
        real = DequantizeLinear(F32, x.rank - 1, operator.block)(x, scales)
        return Body.of(inputs, [operator.operator(real, Dequantize()(weights), *biases)])
    if not isinstance(operator, Quantized) or operator.dynamic or _sums_in_parts(operator, *inputs):
        return None
    if isinstance(operator.operator, Gather) and operator.output is None:
        return None  # which would dequantize a whole table to read a few rows
    if isinstance(operator.operator, Conv | Matmul) and any(
        x.dtype.is_integer and x.type.quantization is None for x in node.inputs
    ):
        return None  # a bias in the accumulator's units
    if any(x.type.quantization and x.dtype not in (*shapes.BYTES, DType.I32) for x in node.inputs):
        return None
    outputs = operator.on_real_numbers(*inputs)
    return Body.of(inputs, outputs)
