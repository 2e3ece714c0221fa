"""Reductions, softmax and the normalizations."""

from __future__ import annotations

from ynncore.graph.node import Value, scalar
from ynncore.ir.expr import Op
from ynncore.ops.common.axes import normalize_axis
from ynncore.ops.composing.precision import converted
from ynncore.ops.movement.shaping import move_axis
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.statistics.channel_norms import LocalResponseNorm
from ynncore.ops.statistics.normalization import LogSoftmax, Softmax
from ynncore.ops.statistics.reductions import ArgReduction, Cumsum, Mean, SumSquared
from ynnviz.formats.tflite.call import OperatorArguments, converts

_REDUCERS = {"SUM": Op.ADD, "REDUCE_PROD": Op.MUL, "REDUCE_MAX": Op.MAX, "REDUCE_MIN": Op.MIN}
_REDUCERS |= {"REDUCE_ANY": Op.MAX, "REDUCE_ALL": Op.MIN}


@converts("MEAN", *_REDUCERS)
def reduction(call: OperatorArguments) -> Value:
    axes = tuple(sorted({normalize_axis(axis, call[0].rank) for axis in call.integers(1) if call[0].rank}))
    keepdims = bool(call.option("KeepDims"))
    operator = (
        Mean(axes, keepdims) if call.kind == "MEAN" else Reduction(_REDUCERS[call.kind], axes, keepdims)
    )
    return operator(call[0])


@converts("ARG_MAX", "ARG_MIN")
def position_of_extreme(call: OperatorArguments) -> Value:
    positions = ArgReduction(Op.MAX if call.kind == "ARG_MAX" else Op.MIN, call.integers(1))(call[0])
    return converted(positions, call.declared[0].dtype)


@converts("CUMSUM")
def cumulative_sum(call: OperatorArguments) -> Value:
    (axis,) = call.integers(1)
    return Cumsum(axis, bool(call.option("Exclusive")), bool(call.option("Reverse")))(call[0])


@converts("SOFTMAX")
def softmax(call: OperatorArguments) -> Value:
    x, beta = call[0], call.option("Beta")
    return Softmax()(x if beta == 1 else Math(Op.MUL)(x, scalar(beta, x.dtype)))


@converts("LOG_SOFTMAX")
def log_softmax(call: OperatorArguments) -> Value:
    return LogSoftmax()(call[0])


@converts("L2_NORMALIZATION")
def l2_normalization(call: OperatorArguments) -> Value:
    return Math(Op.DIV)(call[0], Clamp(1e-6)(Math(Op.SQRT)(SumSquared((-1,), True)(call[0]))))


@converts("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(call: OperatorArguments) -> Value:
    """TFLite's alpha scales the sum of squares rather than their mean, and its channels come last."""
    size = 2 * call.option("Radius") + 1
    normalize = LocalResponseNorm(size, call.option("Alpha") * size, call.option("Beta"), call.option("Bias"))
    return move_axis(normalize(move_axis(call[0], -1, 1)), 1, -1)
