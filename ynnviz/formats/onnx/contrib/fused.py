"""Products and convolutions with their activations, and the forms of GELU."""

from __future__ import annotations

from typing import Any

from ynncore.errors import UnsupportedError
from ynncore.graph.node import Value, scalar
from ynncore.ir.expr import Op
from ynncore.ops.movement.shaping import move_axis
from ynncore.ops.pointwise.activations import Gelu, Swish, ThresholdedRelu
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.ops.products.linear import Matmul
from ynnviz.formats.onnx.call import NodeArguments
from ynnviz.formats.onnx.contrib.table import WINDOW, contributed

_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "HardSwish", "Softplus", "Softsign"), ()),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
}
"""The standard operators that get fused, with their attributes in the order in which a FusedConv has them."""


def plus(x: Value, addend: Value | None) -> Value:
    return x if addend is None else Math(Op.ADD)(x, addend)


def _activated(call: NodeArguments, x: Value, parameters: dict[str, Any]) -> Value:
    if not (kind := call.attribute("activation")):
        return x
    if kind == "ThresholdedRelu":
        alpha = parameters["alpha"]
        return ThresholdedRelu(1.0 if alpha is None else alpha)(x)
    if kind not in _ACTIVATIONS:
        raise UnsupportedError(f"the fused activation {kind} is not one of: {', '.join(_ACTIVATIONS)}.")
    own: dict[str, Any] = {name: parameters.get(name) for name in _ACTIVATIONS[kind]}
    return call.standard(kind, x, **own)[0]


@contributed("FusedConv", "X W B? Z?", group=1, activation=str, activation_params=list[float], **WINDOW)
def fused_conv(call: NodeArguments) -> Value:
    (y,) = call.standard("Conv", *map(call.operand, "XWB"))
    y, kind, numbers = (
        plus(y, call.operand("Z")),
        call.attribute("activation"),
        call.numbers("activation_params"),
    )
    if kind == "Clip":
        return Clamp(*numbers)(y)
    return _activated(call, y, dict(zip(_ACTIVATIONS.get(kind, ()), numbers, strict=False)))


@contributed(
    "FusedGemm",
    "A B C?",
    alpha=1.0,
    beta=1.0,
    transA=0,
    transB=0,
    activation=str,
    activation_alpha=float,
    activation_beta=float,
    activation_gamma=float,
)
def fused_gemm(call: NodeArguments) -> Value:
    (y,) = call.standard("Gemm", *call.inputs)
    parameters = {name: call.attribute(f"activation_{name}") for name in ("alpha", "beta", "gamma")}
    return _activated(call, y, parameters)


@contributed("TransposeMatMul", "A B", alpha=1.0, transA=0, transB=0)
@contributed("FusedMatMul", "A B", alpha=1.0, transA=0, transB=0, transBatchA=0, transBatchB=0)
def fused_matmul(call: NodeArguments) -> Value:
    """With `transBatch`, an operand has its batch axes between the two of its matrix."""
    a, b = (
        move_axis(x, 0, -2) if call.attribute(f"transBatch{side}") else x
        for x, side in zip(call.inputs, "AB", strict=True)
    )
    y = Matmul(bool(call.attribute("transA")) and a.rank > 1, bool(call.attribute("transB")) and b.rank > 1)(
        a, b
    )
    alpha = call.attribute("alpha")
    return y if alpha == 1 else Math(Op.MUL)(y, scalar(alpha, y.dtype))


@contributed("Gelu", "X")
@contributed("BiasGelu", "X bias")
@contributed("FastGelu", "X bias?")
def gelu(call: NodeArguments) -> Value:
    return Gelu(approximate=call.kind == "FastGelu")(plus(call.x, call.operand("bias")))


@contributed("QuickGelu", "X", alpha=1.702)
def quick_gelu(call: NodeArguments) -> Value:
    return Swish(call.attribute("alpha"))(call.x)


@contributed("Trilu", "X k?", upper=1)
@contributed("GatherND", "data indices")
@contributed("GridSample", "X Grid", mode="bilinear", padding_mode="zeros", align_corners=0)
@contributed("QuantizeLinear", "x y_scale y_zero_point?", axis=int)
@contributed("DequantizeLinear", "x x_scale x_zero_point?", axis=int)
def adopted(call: NodeArguments) -> Value:
    """The standard has since taken these over, or widened its own to their types."""
    return call.standard(call.kind, *call.inputs, opset=16)[0]
