"""Arithmetic, logic, activations and casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce

import ml_dtypes

from ynncore.errors import UnsupportedError
from ynncore.graph.node import Value, scalar
from ynncore.graph.operator import Operator
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.pointwise import activations, trigonometric
from ynncore.ops.pointwise.elementwise import Clamp, Convert, Math, Reinterpret, Where
from ynnviz.formats.onnx.call import NodeArguments, converts
from ynnviz.formats.onnx.tensors import element_type

_SAME_NAME = "Abs Add And Ceil Cos Div Erf Exp Expm1 Floor Log Log1p Mul Neg Not Or Round Sigmoid Sin Sqrt"
_PRIMITIVES = {kind: Op[kind.upper()] for kind in f"{_SAME_NAME} Sub Tan Tanh Xor".split()}
_PRIMITIVES |= {"BitwiseAnd": Op.AND, "BitwiseOr": Op.OR, "BitwiseXor": Op.XOR, "BitwiseNot": Op.NOT}
_PRIMITIVES |= {
    "Equal": Op.EQ,
    "Less": Op.LT,
    "LessOrEqual": Op.LE,
    "Greater": Op.LT,
    "GreaterOrEqual": Op.LE,
}

_FORMULAS: dict[str, tuple[Callable[..., Operator], *tuple[str, ...]]] = {
    "Acos": (trigonometric.Acos,),
    "Acosh": (trigonometric.Acosh,),
    "Asin": (trigonometric.Asin,),
    "Asinh": (trigonometric.Asinh,),
    "Atan": (trigonometric.Atan,),
    "Atanh": (trigonometric.Atanh,),
    "Cosh": (trigonometric.Cosh,),
    "Sinh": (trigonometric.Sinh,),
    "Celu": (activations.Celu, "alpha"),
    "Elu": (activations.Elu, "alpha"),
    "HardSigmoid": (activations.HardSigmoid, "alpha", "beta"),
    "HardSwish": (activations.Hardswish,),
    "IsInf": (activations.IsInf, "detect_negative", "detect_positive"),
    "IsNaN": (activations.IsNan,),
    "LeakyRelu": (activations.LeakyRelu, "alpha"),
    "Mish": (activations.Mish,),
    "Reciprocal": (activations.Reciprocal,),
    "Selu": (activations.Selu, "alpha", "gamma"),
    "Sign": (activations.Sign,),
    "Softplus": (activations.Softplus,),
    "Softsign": (activations.Softsign,),
    "Swish": (activations.Swish, "alpha"),
    "Where": (Where,),
}
"""An operator, and the attributes that are its arguments."""


def _operands(call: NodeArguments) -> list[Value]:
    """Before opset 7, `axis` said where the second operand lines up with the first."""
    if (axis := call.attribute("axis")) is None:
        return call.inputs
    a, b = call.inputs
    return [a, Reshape((*b.shape, *(1,) * (a.rank - b.rank - axis % a.rank)))(b)]


@converts(*_PRIMITIVES)
def primitive(call: NodeArguments) -> Value:
    operands, op = _operands(call), _PRIMITIVES[call.kind]
    if call.x.dtype is DType.BOOL:  # PyTorch's exporter writes these for masks.
        op = {Op.ADD: Op.OR, Op.MUL: Op.AND}.get(op, op)
    return Math(op)(*(reversed(operands) if "Greater" in call.kind else operands))


@converts(*_FORMULAS)
def formula(call: NodeArguments) -> Value:
    operator, *names = _FORMULAS[call.kind]
    return operator(*map(call.attribute, names))(*call.inputs)


@converts("Relu")
def relu(call: NodeArguments) -> Value:
    return Clamp(0.0)(call.x)


@converts("PRelu")
def prelu(call: NodeArguments) -> Value:
    x, slope = call.inputs
    if call.opset < 7 and slope.rank == 1 and x.rank > 2:  # one slope per channel
        slope = Reshape((-1, *(1,) * (x.rank - 2)))(slope)
    return activations.Prelu()(x, slope)


@converts("Gelu")
def gelu(call: NodeArguments) -> Value:
    return activations.Gelu(call.choice("approximate", "none", "tanh") == "tanh")(call.x)


@converts("Clip")
def clip(call: NodeArguments) -> Value:
    x, bounds = call.x, [call.operand("min"), call.operand("max")]
    low, high = (
        call.attribute(name, default) if bound is None else call.scalar(bound)
        for name, default, bound in zip(("min", "max"), (-math.inf, math.inf), bounds, strict=True)
    )
    if low is not None and high is not None:
        return Clamp(low, high)(x)
    for op, bound in zip((Op.MAX, Op.MIN), bounds, strict=True):
        x = x if bound is None else Math(op)(x, Reshape(())(bound) if bound.rank else bound)
    return x


@converts("Max", "Min")
def extreme(call: NodeArguments) -> Value:
    return reduce(Math(Op[call.kind.upper()]), call.inputs)


@converts("Sum", "Mean")
def total(call: NodeArguments) -> Value:
    if call.kind == "Sum" and len(call.inputs) <= 2:
        return reduce(Math(Op.ADD), call.inputs)
    y = reduce(Math(Op.ADD), (converted(x, x.dtype.arithmetic) for x in call.inputs))
    if call.kind == "Mean":
        y = Math(Op.DIV)(y, scalar(len(call.inputs), y.dtype))
    return converted(y, call.x.dtype)


@converts("Mod")
def mod(call: NodeArguments) -> Value:
    return Math(Op.REM if call.attribute("fmod") else Op.MOD)(*call.inputs)


@converts("BitShift")
def bit_shift(call: NodeArguments) -> Value:
    return Math(Op.SHL if call.choice("direction", "LEFT", "RIGHT") == "LEFT" else Op.SHR)(*call.inputs)


@converts("Pow")
def power(call: NodeArguments) -> Value:
    base, exponent = _operands(call)
    if exponent.rank <= base.rank and call.scalar(exponent) == 2:
        return activations.Square()(base)
    if base.dtype is exponent.dtype:
        return Math(Op.POW)(base, exponent)
    wide = (
        base.dtype.arithmetic if base.dtype.is_float else DType.F64 if exponent.dtype.is_float else DType.I64
    )
    return converted(Math(Op.POW)(converted(base, wide), converted(exponent, wide)), base.dtype)


@converts("Cast", "CastLike")
def cast(call: NodeArguments) -> Value:
    if call.opset < 6:
        raise UnsupportedError("it had another meaning before opset 6.")
    x, dtype = call.x, element_type(call.attribute("to")) if call.kind == "Cast" else call.inputs[1].dtype
    if dtype.is_float and dtype.bits == 8 and call.attribute("saturate", 1):
        most = float(ml_dtypes.finfo(dtype.numpy).max)  # type: ignore[no-untyped-call]
        x = Clamp(-most, most)(converted(x, DType.F32))
    if x.dtype.is_float and dtype.is_integer and dtype.bits < 8:
        x = Convert(DType.I32)(x)  # ONNX keeps the low bits of a float that does not fit, where ours saturate
    return Convert(dtype)(x)


@converts("BitCast")
def bit_cast(call: NodeArguments) -> Value:
    return Reinterpret(element_type(call.attribute("to")))(call.x)
