"""Rules for activations, normalizations and reductions."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ynncore.graph.node import Node
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.pointwise import activations, trigonometric
from ynncore.ops.pointwise.elementwise import Clamp, Elementwise, Math, Reinterpret
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.products.determinant import Det
from ynncore.ops.quantized.packed import DequantizePacked
from ynncore.ops.statistics.normalization import BatchNorm, LayerNorm, LogSoftmax, Softmax
from ynncore.ops.statistics.reductions import ArgReduction, Cumsum, Mean
from ynnviz.formats.export import shapes
from ynnviz.formats.export.rules import exports, on_plain_floats
from ynnviz.formats.export.wires import Wire, apply, cast, constant, elementwise, type_code

_ACTIVATIONS: dict[type[Elementwise], str] = {
    activations.Elu: "Elu",
    activations.Selu: "Selu",
    activations.LeakyRelu: "LeakyRelu",
    activations.HardSigmoid: "HardSigmoid",
    activations.Hardswish: "HardSwish",
    activations.Softplus: "Softplus",
    activations.Softsign: "Softsign",
    activations.Mish: "Mish",
    activations.Reciprocal: "Reciprocal",
    activations.ThresholdedRelu: "ThresholdedRelu",
    trigonometric.Asin: "Asin",
    trigonometric.Acos: "Acos",
    trigonometric.Atan: "Atan",
    trigonometric.Sinh: "Sinh",
    trigonometric.Cosh: "Cosh",
    trigonometric.Asinh: "Asinh",
    trigonometric.Acosh: "Acosh",
    trigonometric.Atanh: "Atanh",
}


@exports(*_ACTIVATIONS)
def _activation(operator: Elementwise, node: Node, x: Wire) -> Wire | None:
    attributes: dict[str, Any] = {name: float(number) for name, number in asdict(operator).items()}
    return elementwise(_ACTIVATIONS[type(operator)], x, **attributes) if on_plain_floats(node) else None


@exports(activations.Gelu)
def _gelu(operator: activations.Gelu, node: Node, x: Wire) -> Wire | None:
    approximate = "tanh" if operator.approximate else "none"
    return elementwise("Gelu", x, approximate=approximate) if on_plain_floats(node) else None


@exports(activations.Prelu)
def _prelu(operator: activations.Prelu, node: Node, x: Wire, slope: Wire) -> Wire | None:
    return (
        elementwise("PRelu", x, slope) if on_plain_floats(node) and node.outputs[0].shape == x.shape else None
    )


@exports(Math)
def _arithmetic(operator: Math, node: Node, *operands: Wire) -> Wire | None:
    is_plain = operator.op in (Op.ADD, Op.SUB, Op.MUL, Op.DIV) and node.inputs[0].dtype is DType.F32
    return elementwise(operator.op.name.title(), *operands) if is_plain and on_plain_floats(node) else None


@exports(Clamp)
def _clamp(operator: Clamp, node: Node, x: Wire) -> Wire | None:
    if x.dtype.is_float and operator == Clamp(low=0):
        return elementwise("Relu", x)
    # An omitted bound is the type's largest finite number, which would clip an infinity.
    return clip(x, operator.low, operator.high) if x.dtype is not DType.BOOL else None


def clip(x: Wire, low: float, high: float) -> Wire:
    least, most = x.dtype.limits
    if low <= least and high >= most:
        return x
    return elementwise("Clip", x, *(constant(min(max(bound, least), most), x.dtype) for bound in (low, high)))


@exports(Softmax, LogSoftmax)
def _softmax(operator: Softmax, node: Node, x: Wire) -> Wire:
    return apply(type(operator).__name__, x, shape=x.shape, axis=operator.axis)


@exports(LayerNorm)
def _layer_norm(operator: LayerNorm, node: Node, x: Wire, *parameters: Wire) -> Wire | None:
    axes = sorted(axis % x.rank for axis in operator.axes)
    if not (on_plain_floats(node) and parameters and axes and axes == list(range(axes[0], x.rank))):
        return None
    if any(parameter.shape != x.shape[axes[0] :] for parameter in parameters):
        return None
    return apply(
        "LayerNormalization", x, *parameters, shape=x.shape, axis=axes[0], epsilon=float(operator.epsilon)
    )


@exports(BatchNorm)
def _batch_norm(operator: BatchNorm, node: Node, x: Wire, *parameters: Wire) -> Wire | None:
    if not on_plain_floats(node) or operator.axis % x.rank != 1:
        return None
    return apply("BatchNormalization", x, *parameters, shape=x.shape, epsilon=float(operator.epsilon))


@exports(Reduction)
def _reduction(operator: Reduction, node: Node, x: Wire, *initial: Wire) -> Wire | None:
    axes = [axis % x.rank for axis in operator.axes]
    return None if initial else shapes.reduce(operator.op, x, axes, operator.keepdims)


@exports(Mean)
def _mean(operator: Mean, node: Node, x: Wire) -> Wire | None:
    if not (x.dtype.is_float and operator.axes):
        return None
    axes = constant([axis % x.rank for axis in operator.axes])
    return apply("ReduceMean", x, axes, shape=node.outputs[0].shape, keepdims=int(operator.keepdims))


@exports(ArgReduction)
def _arg_reduction(operator: ArgReduction, node: Node, x: Wire, places: Wire | None = None) -> Wire:
    x, axes = shapes.ordered(cast(x, x.dtype.arithmetic)), sorted(axis % x.rank for axis in operator.axes)
    if places is not None:
        wins = elementwise("Equal", x, shapes.reduce(operator.op, x, axes, True), dtype=DType.BOOL)
        if x.dtype.is_float:
            wins = elementwise("Or", wins, elementwise("IsNaN", x, dtype=DType.BOOL))
        choice = Op.MAX if operator.last else Op.MIN
        nowhere = constant(DType.I64.limits[not operator.last])
        return shapes.reduce(choice, elementwise("Where", wins, places, nowhere), axes, operator.keepdims)
    others = [[axis] for axis in range(x.rank) if axis not in axes]
    axis = axes[0] if axes else 0
    x = shapes.arrange(x, [*others[:axis], axes, *others[axis:]])
    shape = [1 if a == axis else n for a, n in enumerate(x.shape) if operator.keepdims or a != axis]
    options = {"axis": axis, "keepdims": int(operator.keepdims), "select_last_index": int(operator.last)}
    found = apply(f"Arg{operator.op.name.title()}", x, shape=shape, dtype=DType.I64, **options)
    return shapes.reshape(found, node.outputs[0].shape)


@exports(Cumsum)
def _cumsum(operator: Cumsum, node: Node, x: Wire) -> Wire:
    options: dict[str, Any] = {"exclusive": int(operator.exclusive), "reverse": int(operator.reverse)}
    return apply("CumSum", x, constant(operator.axis), shape=x.shape, **options)


@exports(Det)
def _det(operator: Det, node: Node, x: Wire) -> Wire | None:
    return apply("Det", x, shape=node.outputs[0].shape) if x.dtype is DType.F32 else None


@exports(Reinterpret)
def _reinterpret(operator: Reinterpret, node: Node, x: Wire) -> Wire | None:
    if not (x.dtype.is_float or operator.dtype.is_float):
        return None  # a conversion does it, in any opset
    return Wire("BitCast", operator.dtype, x.shape, (x,), {"to": type_code(operator.dtype)})


@exports(DequantizePacked)
def _dequantize_packed(operator: DequantizePacked, node: Node, x: Wire) -> Wire:
    options = {"format": f"gguf:{operator.format}", "output_dtype": type_code(operator.dtype)}
    return Wire(
        "DequantizePacked", operator.dtype, operator.shape, (x,), {"shape": operator.shape, **options}
    )
