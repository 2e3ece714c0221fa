"""Reductions, softmax and normalizations."""

from __future__ import annotations

import math

from ynncore.errors import UnsupportedError
from ynncore.graph.node import Value, scalar
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axis
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.layout import Reshape
from ynncore.ops.pointwise.activations import Rsqrt
from ynncore.ops.pointwise.elementwise import Math, Where
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.statistics.channel_norms import GroupNorm, InstanceNorm, LocalResponseNorm, LpNormalize
from ynncore.ops.statistics.normalization import BatchNorm, Hardmax, LayerNorm, LogSoftmax, RmsNorm, Softmax
from ynncore.ops.statistics.reductions import ArgReduction, Cumprod, Cumsum, Mean, SumSquared, Variance
from ynnviz.formats.onnx.call import NodeArguments, converts
from ynnviz.formats.onnx.converters.shapes import flattened
from ynnviz.formats.onnx.tensors import element_type

_PLAIN = {"ReduceSum": Op.ADD, "ReduceProd": Op.MUL, "ReduceMin": Op.MIN, "ReduceMax": Op.MAX}


def _extent(call: NodeArguments) -> tuple[tuple[int, ...], bool]:
    """The axes to reduce, and whether they stay."""
    default = () if call.attribute("noop_with_empty_axes") else tuple(range(call.x.rank))
    return call.integers("axes") or default, bool(call.attribute("keepdims"))


def _real(x: Value) -> Value:
    return converted(x, x.dtype.arithmetic if x.dtype.is_float else DType.F64)


@converts(*_PLAIN)
def reduce_plain(call: NodeArguments) -> Value:
    return Reduction(_PLAIN[call.kind], *_extent(call))(call.x)


@converts("ReduceMean", "ReduceSumSquare")
def reduce_moment(call: NodeArguments) -> Value:
    return (Mean if call.kind == "ReduceMean" else SumSquared)(*_extent(call))(call.x)


@converts("ReduceL1")
def reduce_l1(call: NodeArguments) -> Value:
    return Reduction(Op.ADD, *_extent(call))(Math(Op.ABS)(call.x))


@converts("ReduceL2")
def reduce_l2(call: NodeArguments) -> Value:
    return converted(Math(Op.SQRT)(SumSquared(*_extent(call))(_real(call.x))), call.x.dtype)


@converts("ReduceLogSum")
def reduce_log_sum(call: NodeArguments) -> Value:
    return converted(Math(Op.LOG)(Reduction(Op.ADD, *_extent(call))(_real(call.x))), call.x.dtype)


@converts("ReduceLogSumExp")
def reduce_log_sum_exp(call: NodeArguments) -> Value:
    x, (axes, keepdims) = _real(call.x), _extent(call)
    peak = Reduction(Op.MAX, axes, True)(x)
    shift = Where()(Math(Op.LT)(Math(Op.ABS)(peak), scalar(math.inf, x.dtype)), peak, scalar(0, x.dtype))
    total = Reduction(Op.ADD, axes, keepdims)(Math(Op.EXP)(Math(Op.SUB)(x, shift)))
    return converted(Math(Op.ADD)(Math(Op.LOG)(total), Reshape(total.shape)(shift)), call.x.dtype)


@converts("ArgMax", "ArgMin")
def arg_reduce(call: NodeArguments) -> Value:
    keepdims, last = bool(call.attribute("keepdims")), bool(call.attribute("select_last_index"))
    return ArgReduction(Op[call.kind[3:].upper()], call.integers("axis"), keepdims, last)(call.x)


@converts("CumSum", "CumProd")
def cumsum(call: NodeArguments) -> Value:
    (axis,) = call.integers("axis")
    operator = Cumsum if call.kind == "CumSum" else Cumprod
    return operator(axis, bool(call.attribute("exclusive")), bool(call.attribute("reverse")))(call.x)


@converts("Softmax", "LogSoftmax", "Hardmax")
def softmax(call: NodeArguments) -> Value:
    """Before opset 13, it runs over all the axes from `axis` on."""
    x, operator = call.x, {"Softmax": Softmax, "LogSoftmax": LogSoftmax, "Hardmax": Hardmax}[call.kind]
    axis = normalize_axis(call.attribute("axis"), x.rank)
    if call.opset >= 13 or set(x.shape[axis + 1 :]) <= {1}:
        return operator(-1 if axis == x.rank - 1 else axis)(x)
    return Reshape(x.shape)(operator()(flattened(x, axis)))


@converts("BatchNormalization")
def batch_norm(call: NodeArguments) -> Value:
    if call.attribute("training_mode") or call.wants(1):
        raise UnsupportedError("training mode is not supported. Export the model for inference.")
    x, *parameters = call.inputs
    operator = BatchNorm(1, call.attribute("epsilon"))
    if x.rank > 1 and parameters[0].rank == 1:
        return operator(*call.inputs)
    # With spatial=0 each position has its own statistics, and a vector is one channel.
    return Reshape(x.shape)(operator(flattened(x, 1), *map(Reshape((-1,)), parameters)))


def _trailing_axes(call: NodeArguments) -> tuple[int, ...]:
    return tuple(range(normalize_axis(call.attribute("axis"), call.x.rank) - call.x.rank, 0))


@converts("LayerNormalization")
def layer_norm(call: NodeArguments) -> list[Value]:
    axes, epsilon = _trailing_axes(call), call.attribute("epsilon")
    y = LayerNorm(axes, epsilon)(*call.inputs)
    if call.output_count == 1:
        return [y]
    x, stash = _real(call.x), element_type(call.attribute("stash_type"))
    gain = Rsqrt()(Math(Op.ADD)(Variance(axes, True)(x), scalar(epsilon, x.dtype)))
    return [y, converted(Mean(axes, True)(x), stash), converted(gain, stash)]


@converts("RMSNormalization")
def rms_norm(call: NodeArguments) -> Value:
    x, scale = call.inputs
    return converted(RmsNorm(_trailing_axes(call), call.attribute("epsilon"))(x, scale), scale.dtype)


@converts("GroupNormalization")
def group_norm(call: NodeArguments) -> Value:
    return GroupNorm(call.attribute("num_groups"), call.attribute("epsilon"))(*call.inputs)


@converts("InstanceNormalization")
def instance_norm(call: NodeArguments) -> Value:
    return InstanceNorm(call.attribute("epsilon"))(*call.inputs)


@converts("LRN")
def local_response_norm(call: NodeArguments) -> Value:
    return LocalResponseNorm(*map(call.attribute, ("size", "alpha", "beta", "bias")))(call.x)


@converts("LpNormalization")
def lp_normalize(call: NodeArguments) -> Value:
    return LpNormalize(call.attribute("axis"), call.attribute("p"))(call.x)
