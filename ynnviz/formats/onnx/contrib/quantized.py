"""Operators on 8-bit tensors whose scales and zero points are operands."""

from __future__ import annotations

from typing import Any

from ynncore.graph.checks import require
from ynncore.graph.node import Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.layout import Reshape, Transpose
from ynncore.ops.movement.shaping import move_axis
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.linear import Matmul
from ynncore.ops.quantized.dynamic import DequantizeLinear, DynamicQuantizeLinear, QuantizeLinear
from ynncore.ops.quantized.products import IntegerProduct, ScaledProduct
from ynncore.ops.quantized.rounding import Saturate
from ynnviz.formats.onnx.call import NodeArguments, outputs
from ynnviz.formats.onnx.contrib.fused import plus
from ynnviz.formats.onnx.contrib.table import WINDOW, contributed

_UNARY = "x x_scale x_zero? y_scale y_zero?"
_BINARY = "x x_scale x_zero? w w_scale w_zero? y_scale y_zero?"
_POOL: dict[str, Any] = {**WINDOW, "ceil_mode": 0}


def _real(call: NodeArguments, name: str) -> Value:
    zero = call.operand(f"{name}_zero")
    return DequantizeLinear()(call.required(name), call.required(f"{name}_scale"), *filter(None, [zero]))


def _levels(call: NodeArguments, y: Value, like: Value) -> Value:
    return QuantizeLinear(like.dtype)(y, call.required("y_scale"), *filter(None, [call.operand("y_zero")]))


@contributed("QLinearSigmoid", _UNARY)
@contributed("QLinearLeakyRelu", _UNARY, alpha=0.01)
@contributed("QLinearSoftmax", _UNARY, requires="opset", opset=int, axis=-1)
@contributed("QLinearGlobalAveragePool", _UNARY, channels_last=0)
@contributed("QLinearAveragePool", _UNARY, channels_last=0, count_include_pad=0, **_POOL)
def unary(call: NodeArguments) -> Value:
    x, is_last = _real(call, "x"), call.attribute("channels_last")
    kind, opset = call.kind.removeprefix("QLinear"), call.attribute("opset", 13)
    (y,) = call.standard(kind, move_axis(x, -1, 1) if is_last else x, opset=opset)
    return _levels(call, move_axis(y, 1, -1) if is_last else y, call.x)


@contributed("QLinearMul", _BINARY)
def product(call: NodeArguments) -> Value:
    return _levels(call, Math(Op.MUL)(_real(call, "x"), _real(call, "w")), call.x)


@contributed("QLinearAdd", _BINARY)
def total(call: NodeArguments) -> Value:
    """Adding a constant can put a whole tensor on ties, so this rounds as ONNX Runtime does: last of all."""

    def number(name: str) -> Value:
        given = call.operand(name)
        return scalar(0, DType.F32) if given is None else converted(Reshape(())(given), DType.F32)

    add, multiply = Math(Op.ADD), Math(Op.MUL)
    ratios = {name: Math(Op.DIV)(number(f"{name}_scale"), number("y_scale")) for name in "wx"}
    y = Math(Op.SUB)(number("y_zero"), add(*(multiply(ratios[n], number(f"{n}_zero")) for n in ratios)))
    for name, ratio in ratios.items():
        y = add(multiply(converted(call.required(name), DType.F32), ratio), y)
    return Saturate(call.x.dtype)(y)


@contributed("QLinearWhere", "condition x x_scale x_zero w w_scale w_zero y_scale y_zero")
def where(call: NodeArguments) -> Value:
    (y,) = call.standard("Where", call.x, _real(call, "x"), _real(call, "w"))
    return _levels(call, y, call.required("x"))


@contributed("QLinearConcat", "y_scale y_zero inputs*", requires="axis", axis=int)
def concatenate(call: NodeArguments) -> Value:
    given = call.inputs[2:]
    require(len(given) % 3 == 0, "each input needs a scale and a zero point.")
    parts = (DequantizeLinear()(*given[start : start + 3]) for start in range(0, len(given), 3))
    return _levels(call, call.standard("Concat", *parts)[0], given[0])


@contributed("NhwcMaxPool", "x", **_POOL)
@contributed(
    "QLinearConv", "x x_scale x_zero w w_scale w_zero y_scale y_zero B?", channels_last=0, group=1, **WINDOW
)
def in_either_layout(call: NodeArguments) -> Value:
    is_last = call.attribute("channels_last", 1)
    x = move_axis(call.x, -1, 1) if is_last else call.x
    y = call.standard(call.kind.removeprefix("Nhwc"), x, *call.inputs[1:])[0]
    return move_axis(y, 1, -1) if is_last else y


def integer_sums(operator: Matmul, x: Value, x_zero: Value | None, w: Value, w_zero: Value | None) -> Value:
    zeros = (x_zero is not None, w_zero is not None)
    return IntegerProduct(operator, zeros)(x, w, *filter(None, (x_zero, w_zero)))


def scaled(sums: Value, x_scale: Value, w_scale: Value) -> Value:
    """Integer sums as real numbers, in the scales' type."""
    x_unit, w_unit = (
        Reshape(())(s) if s.rank and build.product(s.shape) == 1 else s for s in (x_scale, w_scale)
    )
    unit = Math(Op.MUL)(converted(x_unit, DType.F32), converted(w_unit, DType.F32))
    return converted(Math(Op.MUL)(converted(sums, DType.F32), unit), w_scale.dtype)


@contributed("QGemm", "x x_scale x_zero w w_scale w_zero C? y_scale? y_zero?", alpha=1.0, transA=0, transB=0)
def gemm(call: NodeArguments) -> Value:
    """The bias counts in the units of the sums. Without a scale for the result, it is float."""
    x, x_scale, x_zero, w, w_scale, w_zero = call.inputs[:6]
    operator, bias = Matmul(bool(call.attribute("transA")), bool(call.attribute("transB"))), call.operand("C")
    if (alpha := call.attribute("alpha")) != 1:
        x_scale = Math(Op.MUL)(x_scale, scalar(alpha, x_scale.dtype))
    if (y_scale := call.operand("y_scale")) is None:
        return scaled(plus(integer_sums(operator, x, x_zero, w, w_zero), bias), x_scale, w_scale)
    result = (y_scale, call.required("y_zero"), *filter(None, [bias]))
    return ScaledProduct(operator)(x, x_scale, x_zero, w, w_scale, w_zero, *result)


@contributed("MatMulIntegerToFloat", "x w x_scale w_scale x_zero? w_zero? bias?")
@contributed("DynamicQuantizeMatMul", "x w w_scale w_zero? bias?")
def matmul_to_float(call: NodeArguments) -> Value:
    x_zero: Value | None
    if call.kind == "DynamicQuantizeMatMul":
        x, x_scale, x_zero = outputs(DynamicQuantizeLinear(), call.x)
    else:
        x, x_scale, x_zero = call.x, call.required("x_scale"), call.operand("x_zero")
    sums = integer_sums(Matmul(), x, x_zero, call.required("w"), call.operand("w_zero"))
    return plus(scaled(sums, x_scale, call.required("w_scale")), call.operand("bias"))


@contributed(
    "DynamicQuantizeLSTM",
    "X W R B? sequence_lens? initial_h? initial_c? P? W_scale W_zero R_scale R_zero",
    direction="forward",
    hidden_size=int,
    input_forget=0,
    clip=float,
    activations=list[str],
    activation_alpha=list[float],
    activation_beta=list[float],
)
def lstm(call: NodeArguments) -> list[Value]:
    """Only the weights are rounded. ONNX Runtime rounds the inputs and each step's state as well."""

    def weights(name: str) -> Value:
        levels = call.required(name)
        parts = (Reshape((levels.shape[0], 1, -1))(call.required(f"{name}_{p}")) for p in ("scale", "zero"))
        return Transpose((0, 2, 1))(DequantizeLinear(axis=None)(levels, *parts))

    others = map(call.operand, ("B", "sequence_lens", "initial_h", "initial_c", "P"))
    return call.standard("LSTM", call.x, weights("W"), weights("R"), *others)
