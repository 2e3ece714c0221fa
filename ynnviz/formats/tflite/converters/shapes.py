"""Operators that read shapes, or make tensors from them."""

from __future__ import annotations

import math

import numpy as np

from ynncore.errors import FormatError
from ynncore.graph.node import Value, constant, scalar
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ops.common.axes import broadcast_shape, normalize_axis
from ynncore.ops.movement.layout import Broadcast
from ynncore.ops.movement.shaping import ExpandDims
from ynncore.ops.movement.sources import Iota, Sizes
from ynncore.ops.pointwise.elementwise import Math, Where
from ynnviz.formats.tflite.call import OperatorArguments, converts


@converts("SHAPE", "BROADCAST_ARGS", raw=True)
def shape(call: OperatorArguments) -> Value:
    sizes = call[0].shape if call.kind == "SHAPE" else broadcast_shape(call.sizes(0), call.sizes(1))
    return Sizes(sizes, call.declared[0].dtype)()


@converts("RANK", raw=True)
def rank(call: OperatorArguments) -> Value:
    return constant(np.array(call[0].rank, np.int32))


@converts("FILL")
def fill(call: OperatorArguments) -> Value:
    return Broadcast(call.sizes(0))(call[1])


@converts("ZEROS_LIKE")
def zeros_like(call: OperatorArguments) -> Value:
    return Broadcast(call[0].shape)(scalar(0, call[0].dtype))


@converts("RANGE")
def arange(call: OperatorArguments) -> Value:
    dtype, (step,) = call[0].dtype, call.numbers(2)
    if not step:
        raise FormatError("its step is 0.")
    if dtype.is_float:
        (start,), (stop,) = call.numbers(0), call.numbers(1)
        return Iota(
            (max(math.ceil(np.float32(stop - start) / np.float32(step)), 0),), dtype, start, (step,)
        )()
    (first,), (limit,) = call.offsets(0), call.offsets(1)
    count = build.ceil_div(limit - first if step > 0 else first - limit, abs(step))
    return Iota((build.dim(build.maximum(count, 0)),), dtype, first, (step,))()


@converts("ONE_HOT")
def one_hot(call: OperatorArguments) -> Value:
    indices, (depth,) = call[0], call.sizes(1)
    axis = normalize_axis(call.option("Axis"), indices.rank + 1)
    classes = Iota((depth, *(1,) * (indices.rank - axis)), indices.dtype)()
    return Where()(Math(Op.EQ)(ExpandDims((axis,))(indices), classes), call[2], call[3])
