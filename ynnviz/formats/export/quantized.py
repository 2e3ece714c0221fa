"""Rules for quantized operators."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ynncore.graph.node import Body, Node, TensorType, Value
from ynncore.ir import build
from ynncore.ir.types import DType
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.convert import Dequantize, Quantize
from ynncore.ops.quantized.dynamic import DequantizeLinear, QuantizeLinear
from ynncore.ops.quantized.products import ScaledProduct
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
    return constant(quantization.scale, F32), constant(quantization.zero_point, type_.dtype.arithmetic)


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


def qdq_form(node: Node) -> Body | None:
    """An 8-bit operator as other tools expect it: dequantize, the float operator, quantize."""
    operator = node.operator
    if not isinstance(operator, Quantized) or operator.dynamic:
        return None
    if isinstance(operator.operator, Conv | Matmul) and any(
        x.dtype.is_integer and x.type.quantization is None for x in node.inputs
    ):
        return None  # a bias in the accumulator's units
    if any(x.type.quantization and x.dtype not in (*shapes.BYTES, DType.I32) for x in node.inputs):
        return None
    inputs = tuple(Value(x.type) for x in node.inputs)
    outputs = operator.on_real_numbers(*inputs)
    return Body.of(inputs, outputs)
