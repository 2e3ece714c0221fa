"""Choosing among boxes. TFLite pads each result with zeros to a fixed length, and gives the count too."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from flatbuffers import flexbuffers

from ynncore.errors import FormatError, UnsupportedError
from ynncore.graph.checks import require
from ynncore.graph.node import Node, Value, constant, scalar
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.dynamic.sorting import TopK
from ynncore.ops.dynamic.suppression import NonMaxSuppression
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Broadcast, Concatenate, Pad, Reshape, Transpose
from ynncore.ops.movement.selection import GatherNd
from ynncore.ops.movement.shaping import ExpandDims, slice_axis
from ynncore.ops.movement.sources import size_as
from ynncore.ops.pointwise.elementwise import Math
from ynncore.ops.products.contraction import Reduction
from ynnviz.formats.tflite.call import OperatorArguments, converts

F32 = DType.F32
_MOST_OPTION_BYTES = 4096
add, multiply = Math(Op.ADD), Math(Op.MUL)


@converts("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def suppress(call: OperatorArguments) -> Sequence[Value]:
    has_scores = call.kind.endswith("V5")
    if has_scores and call.numbers(5) != (0,):
        raise UnsupportedError("soft suppression, with a sigma above 0, is not supported.")
    (most,) = call.sizes(2)
    # An overlap of exactly the threshold suppresses a box here, where ours must exceed it.
    overlap = multiply(call[3], scalar(1 - 2.0**-24, F32))
    operands = ExpandDims((0,))(call[0]), ExpandDims((0, 1))(call[1]), call[2], overlap, call[4]
    boxes = _column(NonMaxSuppression(call.data_sizes.symbol("boxes"))(*operands), 2)
    results = [converted(boxes, DType.I32), *([Gather()(call[1], boxes)] if has_scores else [])]
    return [*(_padded(each, most) for each in results), size_as(boxes.shape[0], DType.I32)]


@dataclass(frozen=True)
class _DetectionOptions:
    max_detections: int
    max_classes_per_detection: int
    num_classes: int
    nms_score_threshold: float
    nms_iou_threshold: float
    y_scale: float
    x_scale: float
    h_scale: float
    w_scale: float
    detections_per_class: int = 100
    use_regular_nms: int = 0

    @staticmethod
    def of(content: bytes) -> _DetectionOptions:
        known = _DetectionOptions.__dataclass_fields__
        try:
            entries = flexbuffers.GetRoot(content[-_MOST_OPTION_BYTES:]).AsMap
            given: dict[str, Any] = {
                key.AsKey: entries[key.AsKey].AsFloat for key in entries.Keys if key.AsKey in known
            }
            whole = {name: int(number) for name, number in given.items() if known[name].type != "float"}
            return _DetectionOptions(**(given | whole))
        except (ValueError, TypeError, IndexError, KeyError, OverflowError, struct.error) as error:
            raise FormatError(f"its options cannot be read ({error}).") from None


@converts("custom:TFLite_Detection_PostProcess")
def detection_post_process(call: OperatorArguments) -> Sequence[Value]:
    """From encodings, class scores and anchors to the best boxes, their classes and scores, and a count."""
    options = _DetectionOptions.of(call.custom_options)
    encodings, scores = call[0], call[1]
    require(encodings.rank == scores.rank == 3, f"{encodings} and {scores} must each be [1, boxes, numbers].")
    require(build.equal(scores.shape[0], 1), "it takes one picture at a time.")
    boxes = _decoded(Reshape(encodings.shape[1:])(encodings), call[2], options)
    # A background class, if there is one, comes first.
    scores = slice_axis(
        Reshape(scores.shape[1:])(scores), 1, scores.shape[2] - options.num_classes, options.num_classes
    )
    choose = _class_by_class if options.use_regular_nms else _by_best_class
    chosen, classes, best = choose(call, boxes, scores, options)
    length = options.max_detections * options.max_classes_per_detection
    results = Gather()(boxes, chosen), converted(classes, F32), best
    count = chosen.shape[0] // (1 if options.use_regular_nms else options.max_classes_per_detection)
    return [
        *(ExpandDims((0,))(_padded(each, length)) for each in results),
        Reshape((1,))(size_as(count, F32)),
    ]


def _decoded(encodings: Value, anchors: Value, options: _DetectionOptions) -> Value:
    """Corners, from centres and sides that are relative to the anchors'."""
    scales = np.array([[options.y_scale, options.x_scale], [options.h_scale, options.w_scale]], np.float32)
    shift, growth = (Math(Op.DIV)(slice_axis(encodings, 1, 2 * i, 2), constant(scales[i])) for i in (0, 1))
    middle, sides = slice_axis(anchors, 1, 0, 2), slice_axis(anchors, 1, 2, 2)
    centre = add(multiply(shift, sides), middle)
    half = multiply(multiply(scalar(0.5, F32), Math(Op.EXP)(growth)), sides)
    return Concatenate(1)(Math(Op.SUB)(centre, half), add(centre, half))


def _survivors(
    call: OperatorArguments, boxes: Value, by_class: Value, most: int, options: _DetectionOptions
) -> Value:
    """A score of exactly the threshold is enough here, where ours must exceed it."""
    least = np.nextafter(np.float32(options.nms_score_threshold), np.float32(-np.inf))
    limits = scalar(most, DType.I64), scalar(options.nms_iou_threshold, F32), constant(np.asarray(least))
    batch = ExpandDims((0,))
    return NonMaxSuppression(call.data_sizes.symbol("boxes"))(batch(boxes), batch(by_class), *limits)


def _by_best_class(
    call: OperatorArguments, boxes: Value, scores: Value, options: _DetectionOptions
) -> tuple[Value, Value, Value]:
    """Each box competes with its best score, and a survivor is listed once for each of its best classes."""
    peaks = ExpandDims((0,))(Reduction(Op.MAX, (1,))(scores))
    chosen = _column(_survivors(call, boxes, peaks, options.max_detections, options), 2)
    count, each = chosen.shape[0], options.max_classes_per_detection
    kept = min(each, options.num_classes)
    best, classes = Node(TopK(kept), (Gather()(scores, chosen),)).outputs
    flat, spare = Reshape((count * each,)), Pad(((0, 0), (0, each - kept)))
    return flat(Broadcast((count, each))(ExpandDims((1,))(chosen))), flat(spare(classes)), flat(spare(best))


def _class_by_class(
    call: OperatorArguments, boxes: Value, scores: Value, options: _DetectionOptions
) -> tuple[Value, Value, Value]:
    """Boxes compete within each class, and the best survivors of all classes are listed."""
    by_class = Transpose((1, 0))(scores)
    found = _survivors(call, boxes, by_class, options.detections_per_class, options)
    count = build.dim(build.minimum(found.shape[0], options.max_detections))
    best, places = Node(TopK(count), (GatherNd()(by_class, slice_axis(found, 1, 1, 2)),)).outputs
    return Gather()(_column(found, 2), places), Gather()(_column(found, 1), places), best


def _column(matrix: Value, place: int) -> Value:
    return Reshape(matrix.shape[:1])(slice_axis(matrix, 1, place, 1))


def _padded(x: Value, length: Dim) -> Value:
    return Pad(((0, build.dim(length - x.shape[0])), *((0, 0),) * (x.rank - 1)))(x)
