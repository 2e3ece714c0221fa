"""Operators that write at, sort by or look for positions that come from data."""

from __future__ import annotations

import zlib
from collections.abc import Sequence

import numpy as np

from ynncore.graph.node import Node, Value, constant, scalar
from ynncore.ir import build
from ynncore.ir.expr import Op
from ynncore.ir.types import DType
from ynncore.ops.composing.precision import converted
from ynncore.ops.dynamic.compaction import NonZero, Unique
from ynncore.ops.dynamic.sorting import TopK
from ynncore.ops.movement.indexing import ReverseSequence
from ynncore.ops.movement.layout import Broadcast, Concatenate, Reshape, Transpose
from ynncore.ops.movement.scatter import Combination, DynamicUpdateSlice, ScatterNd
from ynncore.ops.movement.shaping import ExpandDims, slice_axis
from ynncore.ops.movement.sources import Iota, size_as
from ynncore.ops.pointwise.elementwise import Clamp, Math, Where
from ynncore.ops.products.contraction import Reduction
from ynncore.ops.statistics.random import RandomNormal, RandomUniform
from ynnviz.formats.tflite.call import OperatorArguments, converts

_SEGMENTS: dict[str, Combination] = {"SUM": "add", "PROD": "mul", "MAX": "max", "MIN": "min"}


@converts("TOPK_V2")
def top_k(call: OperatorArguments) -> Sequence[Value]:
    (k,) = call.sizes(1)
    values, positions = Node(TopK(k), (call[0],)).outputs
    return values, converted(positions, call.declared[1].dtype)


@converts("WHERE")
def where(call: OperatorArguments) -> Value:
    return Transpose((1, 0))(NonZero(call.data_sizes.symbol("count"))(call[0]))


@converts("UNIQUE")
def unique(call: OperatorArguments) -> Sequence[Value]:
    operator = Unique(call.data_sizes.symbol("count"), is_sorted=False)
    values, _, which, _ = Node(operator, (call[0],)).outputs
    return values, converted(which, call.declared[1].dtype)


@converts("SCATTER_ND")
def scatter_nd(call: OperatorArguments) -> Value:
    zeros = Broadcast(call.sizes(2))(scalar(0, call[1].dtype))
    return ScatterNd("max" if call[1].dtype is DType.BOOL else "add")(zeros, call[0], call[1])


@converts("SPARSE_TO_DENSE")
def sparse_to_dense(call: OperatorArguments) -> Value:
    indices = call[0] if call[0].rank == 2 else Reshape((build.product(call[0].shape), 1))(call[0])
    background = Broadcast(call.sizes(1))(Reshape(())(call[3]))
    return ScatterNd()(background, indices, Broadcast(indices.shape[:1])(call[2]))


@converts("DYNAMIC_UPDATE_SLICE")
def update_slice(call: OperatorArguments) -> Value:
    return DynamicUpdateSlice(clamps=True)(call[0], call[1], call[2])


@converts("SEGMENT_SUM", *(f"UNSORTED_SEGMENT_{name}" for name in _SEGMENTS))
def segments(call: OperatorArguments) -> Value:
    x, ids, combination = call[0], converted(call[1], DType.I64), _SEGMENTS[call.kind.rpartition("_")[2]]
    if call.kind == "SEGMENT_SUM":
        greatest = Clamp(-1)(Reduction(Op.MAX, (0,))(ids))
        (count,) = call.data_sizes.bind("segments", [call.data_sizes.elements(greatest)[0] + 1])
    else:
        (count,) = call.sizes(2)
    least, most = (
        (np.finfo(x.dtype.numpy).min, np.finfo(x.dtype.numpy).max) if x.dtype.is_float else x.dtype.limits
    )
    empty = scalar({"add": 0, "mul": 1, "max": least, "min": most}[combination], x.dtype)
    # Rows with a negative id are dropped, by way of one more segment.
    ids = Where()(Math(Op.LT)(ids, scalar(0, DType.I64)), size_as(count, DType.I64), ids)
    target = Broadcast((count + 1, *x.shape[ids.rank :]))(empty)
    return slice_axis(ScatterNd(combination)(target, ExpandDims((-1,))(ids), x), 0, 0, count)


@converts("REVERSE_SEQUENCE")
def reverse_sequence(call: OperatorArguments) -> Value:
    return ReverseSequence(call.option("SeqDim"), call.option("BatchDim"))(call[0], call[1])


@converts("MATRIX_DIAG", "MATRIX_SET_DIAG")
def set_diagonal(call: OperatorArguments) -> Value:
    if call.kind == "MATRIX_DIAG":
        diagonal, rest = call[0], scalar(0, call[0].dtype)
        rows = columns = diagonal.shape[-1]
    else:
        diagonal, rest = call[1], call[0]
        rows, columns = rest.shape[-2:]
    if (spare := build.dim(rows - diagonal.shape[-1])) != 0:
        zeros = Broadcast((*diagonal.shape[:-1], spare))(scalar(0, diagonal.dtype))
        diagonal = Concatenate(-1)(diagonal, zeros)
    is_on = Math(Op.EQ)(Iota((rows, 1))(), Iota((columns,))())
    return Where()(is_on, ExpandDims((-1,))(diagonal), rest)


@converts("BUCKETIZE")
def bucketize(call: OperatorArguments) -> Value:
    bounds = constant(np.array(call.option("Boundaries", ()), np.float64))
    passed = Math(Op.LE)(bounds, ExpandDims((-1,))(converted(call[0], DType.F64)))
    return Reduction(Op.ADD, (-1,))(converted(passed, DType.I32))


@converts("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")
def random_numbers(call: OperatorArguments) -> Value:
    """A node without seeds takes its name, so that no two agree."""
    seeds = call.option("Seed"), call.option("Seed2")
    seed = zlib.crc32(repr(seeds if any(seeds) else call.name).encode())
    return (RandomUniform if call.kind == "RANDOM_UNIFORM" else RandomNormal)(call.sizes(0), seed)()
