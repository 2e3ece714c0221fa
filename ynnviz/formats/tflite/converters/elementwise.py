"""Arithmetic, activations, comparisons and conversions."""

from __future__ import annotations

from functools import reduce

from ynncore.errors import UnsupportedError
from ynncore.graph.node import Value
from ynncore.graph.operator import Operator
from ynncore.ir.expr import Op
from ynncore.ops.movement.densify import Densify
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.pointwise import activations
from ynncore.ops.pointwise.elementwise import Clamp, Convert, Math, Where
from ynncore.ops.quantized.convert import Dequantize, Quantize, Requantize
from ynnviz.formats.tflite.call import OperatorArguments, converts

_UNARY: dict[str, Operator] = {
    **{
        kind: Math(Op[kind])
        for kind in ["ABS", "CEIL", "COS", "EXP", "FLOOR", "LOG", "NEG", "ROUND", "SIN", "SQRT", "TANH"]
    },
    "ELU": activations.Elu(),
    "HARD_SWISH": activations.Hardswish(),
    "LOGICAL_NOT": Math(Op.NOT),
    "LOGISTIC": Math(Op.SIGMOID),
    "RELU": Clamp(0.0),
    "RELU6": Clamp(0.0, 6.0),
    "RELU_0_TO_1": Clamp(0.0, 1.0),
    "RELU_N1_TO_1": Clamp(-1.0, 1.0),
    "RSQRT": activations.Rsqrt(),
    "SIGN": activations.Sign(),
    "SQUARE": activations.Square(),
}
_BINARY: dict[str, Operator] = {
    **{kind: Math(Op[kind]) for kind in ("ADD", "ATAN2", "DIV", "MUL", "POW", "SUB")},
    "BITWISE_XOR": Math(Op.XOR),
    "EQUAL": Math(Op.EQ),
    "FLOOR_MOD": Math(Op.MOD),
    "LESS": Math(Op.LT),
    "LESS_EQUAL": Math(Op.LE),
    "LOGICAL_AND": Math(Op.AND),
    "LOGICAL_OR": Math(Op.OR),
    "MAXIMUM": Math(Op.MAX),
    "MINIMUM": Math(Op.MIN),
    "NOT_EQUAL": Math(Op.NE),
    "PRELU": activations.Prelu(),
    "RIGHT_SHIFT": Math(Op.SHR),
    "SQUARED_DIFFERENCE": activations.SquaredDifference(),
    "STABLEHLO_AND": Math(Op.AND),
    "STABLEHLO_SHIFT_LEFT": Math(Op.SHL),
}


@converts(*_UNARY)
def unary(call: OperatorArguments) -> Value:
    return _UNARY[call.kind](call[0])


@converts(*_BINARY)
def binary(call: OperatorArguments) -> Value:
    return _BINARY[call.kind](call[0], call[1])


@converts("GREATER", "GREATER_EQUAL")
def greater(call: OperatorArguments) -> Value:
    return Math(Op.LT if call.kind == "GREATER" else Op.LE)(call[1], call[0])


@converts("FLOOR_DIV")
def floor_divide(call: OperatorArguments) -> Value:
    if call[0].dtype.is_float:
        return Math(Op.FLOOR)(Math(Op.DIV)(call[0], call[1]))
    return Math(Op.FLOORDIV)(call[0], call[1])


@converts("ADD_N")
def add_all(call: OperatorArguments) -> Value:
    return reduce(Math(Op.ADD), call.from_(1), call[0])


@converts("LEAKY_RELU")
def leaky_relu(call: OperatorArguments) -> Value:
    return activations.LeakyRelu(call.option("Alpha"))(call[0])


@converts("GELU")
def gelu(call: OperatorArguments) -> Value:
    return activations.Gelu(bool(call.option("Approximate")))(call[0])


@converts("STABLEHLO_CLAMP")
def clamp(call: OperatorArguments) -> Value:
    return Math(Op.MIN)(Math(Op.MAX)(call[1], call[0]), call[2])


@converts("SELECT", "SELECT_V2")
def select(call: OperatorArguments) -> Value:
    condition = call[0]
    if call.kind == "SELECT" and condition.rank == 1 and call[1].rank > 1:  # it chooses whole rows
        condition = Reshape((-1, *(1,) * (call[1].rank - 1)))(condition)
    return Where()(condition, call[1], call[2])


@converts("CAST", raw=True)
def cast(call: OperatorArguments) -> Value:
    return Convert(call.declared[0].dtype)(call.raw(0))


@converts("DEQUANTIZE", raw=True)
def dequantize(call: OperatorArguments) -> Value:
    x, dtype = call.raw(0), call.declared[0].dtype
    return Convert(dtype)(x) if x.dtype.is_float else Dequantize(dtype)(x)


@converts("QUANTIZE", raw=True)
def quantize(call: OperatorArguments) -> Value:
    x, target = call.raw(0), call.declared[0]
    if target.quantization is None:
        raise UnsupportedError("its result has no scale.")
    return (Quantize if x.dtype.is_float else Requantize)(target.quantization, target.dtype)(x)


@converts("DENSIFY", raw=True)
def densify(call: OperatorArguments) -> Value:
    """Reading a sparse constant has marked it already, so this only gives the mark its name."""
    x = call.raw(0)
    if x.producer is not None and isinstance(x.producer.operator, Densify):
        x = x.producer.inputs[0]
    return Densify()(x)
