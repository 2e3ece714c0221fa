"""Operators on sequences and optionals. They dissolve into slices, joins, or nothing."""

from __future__ import annotations

from ynncore.errors import FormatError, ShapeError, UnsupportedError
from ynncore.graph.checks import require
from ynncore.graph.node import Node, Value, scalar
from ynncore.ir import build
from ynncore.ir.expr import Dim, Op
from ynncore.ir.types import DType
from ynncore.ops.common.axes import normalize_axis
from ynncore.ops.common.slicing import from_end
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.movement.layout import Broadcast, Concatenate, Reshape, Slice
from ynncore.ops.movement.shaping import ExpandDims, Split, Squeeze
from ynncore.ops.movement.sources import size_as
from ynncore.ops.statistics.reductions import Cumsum
from ynnviz.formats.onnx.call import NodeArguments, converts, outputs
from ynnviz.formats.onnx.sequences import Absent, Collected, Growing, Listed, Pieces

_MOST_PIECES = 256
"""Up to which a tensor is cut into its pieces at once. Beyond it, each is cut when it is asked for."""


def items_of(call: NodeArguments, sequence: Value) -> tuple[Value, ...]:
    contents = call.sequences.get(sequence)
    if contents is None:
        raise FormatError(f"it takes a sequence, not the tensor {sequence}.")
    if not isinstance(contents, Listed):
        raise UnsupportedError("its sequence must have a fixed length.")
    return contents.items


def _position(call: NodeArguments, count: int, default: int, highest: int) -> int:
    (position,) = call.integers("position") or (default,)
    if not -count <= position <= highest:
        raise ShapeError(f"position {position} is out of range for a sequence of {count}.")
    return position + count if position < 0 else position


@converts("SequenceConstruct", "SequenceEmpty")
def construct(call: NodeArguments) -> Value:
    return call.sequences.token(Listed(tuple(call.inputs)))


@converts("SequenceInsert")
def insert(call: NodeArguments) -> Value:
    contents, item = call.sequences.get(call.x), call.inputs[1]
    if isinstance(contents, Growing) and call.operand("position") is None:
        return call.sequences.token(Growing(contents.position, (*contents.items, item)))
    items = items_of(call, call.x)
    at = _position(call, len(items), len(items), len(items))
    return call.sequences.token(Listed((*items[:at], item, *items[at:])))


@converts("SequenceErase")
def erase(call: NodeArguments) -> Value:
    items = items_of(call, call.x)
    at = _position(call, len(items), -1, len(items) - 1)
    return call.sequences.token(Listed((*items[:at], *items[at + 1 :])))


@converts("SplitToSequence")
def split_to_sequence(call: NodeArguments) -> Value:
    x, lengths = call.x, call.operand("split")
    axis = normalize_axis(call.attribute("axis"), x.rank)
    keeps_axis = bool(call.attribute("keepdims"))
    if lengths is not None:
        # PyTorch's unbind gives the length 1 and drops the axis, which ONNX Runtime accepts.
        keeps_axis |= lengths.rank > 0 or call.scalar(lengths) != 1
        if _is_all_ones(call, lengths):
            for count in lengths.shape:
                require(build.equal(count, x.shape[axis]), f"{count} pieces of length 1 do not make {x}.")
            lengths = None
    pieces = Pieces(x, axis, lengths, keeps_axis)
    count, extent = _count(call, pieces), x.shape[axis]
    if not isinstance(count, int) or not 0 < count <= _MOST_PIECES:
        return call.sequences.token(pieces)
    sizes = (1,) if lengths is None else call.sizes("split")
    if lengths is None or lengths.rank == 0:
        sizes = (*sizes * (count - 1), build.dim(extent - sizes[0] * (count - 1)))
    items = outputs(Split(axis, sizes), x)
    return call.sequences.token(Listed(items if pieces.keeps_axis else tuple(map(Squeeze((axis,)), items))))


def _is_all_ones(call: NodeArguments, lengths: Value) -> bool:
    match lengths:
        case Value(Node(Broadcast(), (fill,))):
            return bool(call.scalar(fill) == 1)
    return lengths.rank == 0 and bool(call.scalar(lengths) == 1)


def _one_length(call: NodeArguments, pieces: Pieces) -> Dim:
    if pieces.lengths is None:
        return 1
    (length,) = call.data_sizes.bind("length", call.formulas(pieces.lengths))
    if length == 0:
        raise ShapeError("pieces cannot have the length 0.")
    return length


def _count(call: NodeArguments, pieces: Pieces) -> Dim:
    if pieces.lengths is not None and pieces.lengths.rank:
        return pieces.lengths.shape[0]
    return build.ceil_div(pieces.whole.shape[pieces.axis], _one_length(call, pieces))


@converts("SequenceLength")
def length(call: NodeArguments) -> Value:
    contents = call.sequences.get(call.x)
    count = _count(call, contents) if isinstance(contents, Pieces) else len(items_of(call, call.x))
    return size_as(count, DType.I64)


@converts("SequenceAt")
def item_at(call: NodeArguments) -> Value:
    contents, position = call.sequences.get(call.x), Reshape(())(call.inputs[1])
    if isinstance(contents, Pieces):
        return _piece_at(call, contents, position)
    items = items_of(call, call.x)
    if call.is_constant("position"):
        return items[_position(call, len(items), 0, len(items) - 1)]
    if len({item.type for item in items}) != 1:
        raise UnsupportedError("its position comes from the data, so all items must have one shape.")
    return Gather(0)(Concatenate(0)(*map(ExpandDims((0,)), items)), position)


def _piece_at(call: NodeArguments, pieces: Pieces, position: Value) -> Value:
    whole, axis, lengths = pieces.whole, pieces.axis, pieces.lengths
    if lengths is None:
        return Gather(axis)(whole, Reshape((1,))(position) if pieces.keeps_axis else position)
    if lengths.rank:
        (size,), (stop,) = (
            call.formulas(Gather(0)(each, position)) for each in (lengths, Cumsum(0)(lengths))
        )
        start = stop - size
    else:
        each = _one_length(call, pieces)
        start = build.const(from_end(call.formulas(call.inputs[1])[0], _count(call, pieces))) * each
        size = build.apply(Op.MIN, each, whole.shape[axis] - start)
    starts: list[Dim] = [0] * whole.rank
    sizes = list(whole.shape)
    starts[axis], sizes[axis] = call.data_sizes.bind("piece", (start, size))
    return Slice(tuple(starts), tuple(sizes), (1,) * whole.rank)(whole)


@converts("ConcatFromSequence")
def join(call: NodeArguments) -> Value:
    contents, axis = call.sequences.get(call.x), call.attribute("axis")
    is_stacked = bool(call.attribute("new_axis"))
    items = contents.items if isinstance(contents, Collected) else items_of(call, call.x)
    parts = list(map(ExpandDims((axis,)), items) if is_stacked else items)
    if isinstance(contents, Collected):
        parts.append(contents.joined)
    if not parts:
        raise ShapeError("an empty sequence cannot be joined.")
    return Concatenate(axis)(*parts)


@converts("Optional")
def optional(call: NodeArguments) -> Value:
    return call.x if call.inputs else call.sequences.token(Absent())


@converts("OptionalHasElement")
def has_element(call: NodeArguments) -> Value:
    return scalar(bool(call.inputs) and not isinstance(call.sequences.get(call.x), Absent), DType.BOOL)


@converts("OptionalGetElement")
def get_element(call: NodeArguments) -> Value:
    if isinstance(call.sequences.get(call.x), Absent):
        raise ShapeError("its optional has no element.")
    return call.x
