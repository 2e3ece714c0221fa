"""Sorting, suppression and compaction."""

from __future__ import annotations

from ynncore.graph.node import Value, scalar
from ynncore.ir.types import DType
from ynncore.ops.dynamic.compaction import Compress, NonZero, Unique
from ynncore.ops.dynamic.sorting import TopK
from ynncore.ops.dynamic.suppression import NonMaxSuppression
from ynncore.ops.movement.layout import Reshape
from ynnviz.formats.onnx.call import NodeArguments, converts, outputs


@converts("TopK")
def top_k(call: NodeArguments) -> tuple[Value, ...]:
    (k,) = call.sizes("K" if call.opset >= 10 else "k")
    return outputs(TopK(k, call.attribute("axis"), bool(call.attribute("largest", 1))), call.x)


@converts("NonZero")
def non_zero(call: NodeArguments) -> Value:
    """A scalar counts as a vector of one, as in ONNX Runtime."""
    count = call.data_sizes.symbol("count", ("non-zero", call.x))
    return NonZero(count)(call.x if call.x.rank else Reshape((1,))(call.x))


@converts("Compress")
def compress(call: NodeArguments) -> Value:
    count = call.data_sizes.symbol("count", ("non-zero", call.inputs[1]))
    return Compress(count, call.attribute("axis"))(*call.inputs)


@converts("Unique")
def unique(call: NodeArguments) -> tuple[Value, ...]:
    count = call.data_sizes.symbol("distinct")
    return outputs(Unique(count, call.attribute("axis"), bool(call.attribute("sorted"))), call.x)


@converts("NonMaxSuppression")
def suppress(call: NodeArguments) -> Value:
    most = call.operand("max_output_boxes_per_class") or scalar(0, DType.I64)
    overlap = call.operand("iou_threshold") or scalar(0, DType.F32)
    least_score = call.operand("score_threshold")
    limits = (most, overlap) if least_score is None else (most, overlap, least_score)
    operator = NonMaxSuppression(call.data_sizes.symbol("boxes"), bool(call.attribute("center_point_box")))
    return operator(*call.inputs[:2], *limits)
