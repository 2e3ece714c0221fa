"""Convolutions and matrix products, in floats and in integers."""

from __future__ import annotations

from ynncore.graph.node import Value, scalar
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.determinant import Det
from ynncore.ops.products.einsum import Einsum
from ynncore.ops.products.linear import Dense, Matmul
from ynncore.ops.quantized.dynamic import DequantizeLinear, DynamicQuantizeLinear, QuantizeLinear
from ynncore.ops.quantized.packed import FORMATS, DequantizePacked
from ynncore.ops.quantized.products import IntegerProduct, ScaledProduct
from ynnviz.formats.onnx.call import NodeArguments, converts, outputs
from ynnviz.formats.onnx.converters.windows import geometry
from ynnviz.formats.onnx.tensors import element_type


def _product(call: NodeArguments) -> Conv | Matmul:
    return Conv(**geometry(call), groups=call.attribute("group")) if "Conv" in call.kind else Matmul()


@converts("Conv", "MatMul")
def product(call: NodeArguments) -> Value:
    return _product(call)(*call.inputs)


@converts("Gemm")
def gemm(call: NodeArguments) -> Value:
    a, b, *addends = call.inputs
    alpha, beta = call.attribute("alpha"), call.attribute("beta")
    transposed = bool(call.attribute("transA")) and a.rank > 1, bool(call.attribute("transB"))
    addends = addends if beta else []
    operator = Dense() if transposed == (False, True) else Matmul(*transposed)
    if alpha == 1 and (beta == 1 or not addends):
        return operator(a, b, *addends)
    wide = a.dtype.arithmetic if a.dtype.is_float else DType.F64

    def scaled(x: Value, factor: float) -> Value:
        return converted(x, wide) if factor == 1 else Math(Op.MUL)(converted(x, wide), scalar(factor, wide))

    y = scaled(operator.accumulate(a, b), alpha)
    for addend in addends:
        y = Math(Op.ADD)(y, scaled(addend, beta))
    return converted(y, a.dtype)


@converts("Einsum")
def einsum(call: NodeArguments) -> Value:
    return Einsum(call.attribute("equation"))(*call.inputs)


@converts("ConvInteger", "MatMulInteger")
def integer_product(call: NodeArguments) -> Value:
    names = "xw" if call.kind == "ConvInteger" else "ab"
    first, second = (call.operand(f"{name}_zero_point") is not None for name in names)
    return IntegerProduct(_product(call), (first, second))(*call.inputs)


@converts("QLinearConv", "QLinearMatMul")
def scaled_product(call: NodeArguments) -> Value:
    return ScaledProduct(_product(call))(*call.inputs)


@converts("QuantizeLinear")
def quantize_linear(call: NodeArguments) -> Value:
    x, scale, *zeros = call.inputs
    code, precision = call.attribute("output_dtype"), call.attribute("precision")
    dtype = zeros[0].dtype if zeros else element_type(code) if code else DType.U8
    block, saturate = call.attribute("block_size") or None, bool(call.attribute("saturate", 1))
    scale = converted(scale, element_type(precision)) if precision else scale
    return QuantizeLinear(dtype, call.attribute("axis", 1), block, saturate)(x, scale, *zeros)


@converts("DequantizeLinear")
def dequantize_linear(call: NodeArguments) -> Value:
    dtype = element_type(code) if (code := call.attribute("output_dtype")) else None
    return DequantizeLinear(dtype, call.attribute("axis", 1), call.attribute("block_size") or None)(
        *call.inputs
    )


@converts("DynamicQuantizeLinear")
def dynamic_quantize_linear(call: NodeArguments) -> tuple[Value, ...]:
    return outputs(DynamicQuantizeLinear(), call.x)


@converts("Det")
def det(call: NodeArguments) -> Value:
    return Det()(call.x)


@converts("DequantizePacked")
def dequantize_packed(call: NodeArguments) -> Value:
    name = call.choice("format", *(f"gguf:{name}" for name in FORMATS)).removeprefix("gguf:")
    return DequantizePacked(name, call.attribute("shape"), element_type(call.attribute("output_dtype")))(
        call.x
    )
