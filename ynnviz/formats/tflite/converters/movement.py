"""Operators that only move elements."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.errors import FormatError
from ynncore.graph.node import Node, Value
from ynncore.ir import build
from ynncore.ir.expr import Dim
from ynncore.ops.common.axes import normalize_axes, normalize_axis
from ynncore.ops.common.slicing import from_end, span
from ynncore.ops.movement.indexing import BorderPad, Gather, Tile
from ynncore.ops.movement.layout import Broadcast, Concatenate, Pad, Reshape, Slice, Transpose
from ynncore.ops.movement.scatter import DynamicSlice
from ynncore.ops.movement.selection import GatherNd
from ynncore.ops.movement.shaping import (
    DepthToSpace,
    ExpandDims,
    SpaceToDepth,
    Split,
    Squeeze,
    Stack,
    slice_axis,
    squeeze_ones,
)
from ynnviz.formats.tflite.call import OperatorArguments, converts


@converts("RESHAPE")
def reshape(call: OperatorArguments) -> Value:
    if call.from_(1) and call[1].rank == 1:
        shape = call.sizes(1) if call.is_size(1) else _inferred(call)
    elif (shape := call.option("NewShape", ())) == (0,):  # old files write a scalar's shape as [0]
        shape = ()
    return Reshape(call.input_shapes.reshape_target(call.raw(0), shape))(call[0])


def _inferred(call: OperatorArguments) -> tuple[Dim, ...]:
    """A shape from data, any one of whose sizes may turn out to be -1."""
    given = call.unbound(1)
    if -1 in given:
        return call.data_sizes.bind("size", given)
    rest = build.product(call[0].shape) // build.maximum(build.product(map(abs, map(build.const, given))), 1)
    return call.data_sizes.bind("size", (build.select(build.const(size) < 0, rest, size) for size in given))


@converts("SQUEEZE")
def squeeze(call: OperatorArguments) -> Value:
    if not (axes := call.option("SqueezeDims", ())):
        return squeeze_ones(call[0])
    return Squeeze(tuple(sorted({normalize_axis(axis, call[0].rank) for axis in axes})))(call[0])


@converts("EXPAND_DIMS")
def expand_dims(call: OperatorArguments) -> Value:
    return ExpandDims(call.integers(1))(call[0])


@converts("TRANSPOSE")
def transpose(call: OperatorArguments) -> Value:
    return Transpose(call.integers(1))(call[0])


@converts("BROADCAST_TO", "TILE")
def repeat(call: OperatorArguments) -> Value:
    return (Tile if call.kind == "TILE" else Broadcast)(call.sizes(1))(call[0])


@converts("CONCATENATION", "PACK")
def join(call: OperatorArguments) -> Value:
    return (Stack if call.kind == "PACK" else Concatenate)(call.option("Axis"))(call[0], *call.from_(1))


@converts("SPLIT")
def split(call: OperatorArguments) -> Sequence[Value]:
    (axis,) = call.integers(0)
    return Node(Split(axis, len(call.declared)), (call[1],)).outputs


@converts("SPLIT_V")
def split_by_sizes(call: OperatorArguments) -> Sequence[Value]:
    x, sizes, (axis,) = call[0], call.sizes(1), call.integers(2)
    rest = x.shape[normalize_axis(axis, x.rank)] - sum(size for size in sizes if size != -1)
    return Node(Split(axis, tuple(build.dim(rest) if size == -1 else size for size in sizes)), (x,)).outputs


@converts("UNPACK")
def unpack(call: OperatorArguments) -> Sequence[Value]:
    axis = call.option("Axis")
    return list(map(Squeeze((axis,)), Node(Split(axis, len(call.declared)), (call[0],)).outputs))


@converts("PAD", "PADV2")
def pad(call: OperatorArguments) -> Value:
    return Pad(call.pairs(1))(call[0], *call.from_(2))


@converts("MIRROR_PAD")
def mirror_pad(call: OperatorArguments) -> Value:
    return BorderPad(call.pairs(1), "symmetric" if call.option("Mode") else "reflect")(call[0])


@converts("DEPTH_TO_SPACE", "SPACE_TO_DEPTH")
def shuffle(call: OperatorArguments) -> Value:
    return (DepthToSpace if call.kind == "DEPTH_TO_SPACE" else SpaceToDepth)(call.option("BlockSize"))(
        call[0]
    )


@converts("SPACE_TO_BATCH_ND")
def space_to_batch(call: OperatorArguments) -> Value:
    blocks = call.integers(1)
    x, count = Pad(((0, 0), *call.pairs(2), (0, 0)))(call[0]), len(blocks)
    sizes = [size // block for size, block in zip(x.shape[1:-1], blocks, strict=True)]
    split = Reshape(
        (x.shape[0], *(n for pair in zip(sizes, blocks, strict=True) for n in pair), x.shape[-1])
    )(x)
    moved = Transpose((*range(2, 2 * count + 1, 2), 0, *range(1, 2 * count + 2, 2)))(split)
    return Reshape((build.product((*blocks, x.shape[0])), *sizes, x.shape[-1]))(moved)


@converts("BATCH_TO_SPACE_ND")
def batch_to_space(call: OperatorArguments) -> Value:
    x, blocks = call[0], call.integers(1)
    count, batch = len(blocks), x.shape[0] // build.product(blocks)
    order = (count, *(axis for i in range(count) for axis in (count + 1 + i, i)), 2 * count + 1)
    moved = Transpose(order)(Reshape((*blocks, batch, *x.shape[1:]))(x))
    sizes = (size * block for size, block in zip(x.shape[1:-1], blocks, strict=True))
    y = Reshape((batch, *sizes, x.shape[-1]))(moved)
    for axis, (before, after) in enumerate(call.pairs(2), 1):
        y = slice_axis(y, axis, before, y.shape[axis] - before - after)
    return y


@converts("GATHER")
def gather(call: OperatorArguments) -> Value:
    batch = call.option("BatchDims")
    return Gather(call.option("Axis"), batch + call[1].rank if batch < 0 else batch)(call[0], call[1])


@converts("GATHER_ND")
def gather_nd(call: OperatorArguments) -> Value:
    return GatherNd()(call[0], call[1])


@converts("EMBEDDING_LOOKUP")
def embedding_lookup(call: OperatorArguments) -> Value:
    return Gather()(call[1], call[0])


@converts("REVERSE_V2")
def reverse(call: OperatorArguments) -> Value:
    x = call[0]
    for axis in normalize_axes(call.integers(1), x.rank):
        x = slice_axis(x, axis, x.shape[axis] - 1, x.shape[axis], -1)
    return x


@converts("SLICE")
def slice_by_size(call: OperatorArguments) -> Value:
    x, starts = call[0], call.unbound(1)
    spans = zip(starts, call.unbound(2), x.shape, strict=True)
    sizes = call.data_sizes.bind(
        "size", (build.select(build.const(size) < 0, extent - start, size) for start, size, extent in spans)
    )
    return Slice(starts, sizes, (1,) * x.rank)(x) if call.is_size(1) else DynamicSlice(sizes)(x, call[1])


@converts("STRIDED_SLICE")
def strided_slice(call: OperatorArguments) -> Value:
    """Python's indexing, with one bit per entry in each mask: `...`, None, an index or an open end."""
    x = call[0]
    entries = list(zip(call.offsets(1), call.offsets(2), call.integers(3), strict=True))

    def is_set(mask: str, entry: int) -> bool:
        return bool(call.option(f"{mask}Mask") >> entry & 1)

    spans: list[tuple[Dim, Dim, int]] = []
    shape: list[Dim] = []

    def keep_whole(stop: int) -> None:
        shape.extend(x.shape[len(spans) : stop])
        spans.extend((0, extent, 1) for extent in x.shape[len(spans) : stop])

    for entry, (begin, end, step) in enumerate(entries):
        if is_set("Ellipsis", entry):
            keep_whole(x.rank - sum(not is_set("NewAxis", later) for later in range(entry + 1, len(entries))))
        elif is_set("NewAxis", entry):
            shape.append(1)
        elif is_set("ShrinkAxis", entry):
            spans.append((0 if is_set("Begin", entry) else from_end(begin, x.shape[len(spans)]), 1, 1))
        elif not step:
            raise FormatError("a stride is 0.")
        else:
            stop = None if is_set("End", entry) else begin + end if call.option("Offset") else end
            spans.append(span(None if is_set("Begin", entry) else begin, stop, step, x.shape[len(spans)]))
            shape.append(spans[-1][1])
    keep_whole(x.rank)
    y = Slice(tuple(s[0] for s in spans), tuple(s[1] for s in spans), tuple(s[2] for s in spans))(x)
    return y if y.shape == tuple(shape) else Reshape(tuple(shape))(y)
