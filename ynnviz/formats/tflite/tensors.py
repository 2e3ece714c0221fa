"""Types, quantization parameters and constants from tensor records."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import tflite

from ynncore.counts import ceil_div
from ynncore.errors import Error, UnsupportedError
from ynncore.graph.graph import Names
from ynncore.graph.limits import MAX_SPARSE_ELEMENTS
from ynncore.graph.node import TensorType, Value, constant
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Dim, Symbol
from ynncore.ir.types import Data, DType
from ynncore.ops.movement.densify import Densify
from ynncore.ops.quantized.parameters import check_quantization
from ynnviz.formats.tflite.records import (
    Blocks,
    SparseEncoding,
    Subgraph,
    TensorRecord,
    corrupt,
    names_in,
    pick,
)

_TYPES = {0: DType.F32, 1: DType.F16, 2: DType.I32, 3: DType.U8, 4: DType.I64, 6: DType.BOOL, 7: DType.I16}
_TYPES |= {9: DType.I8, 10: DType.F64, 12: DType.U64, 15: DType.U32, 16: DType.U16, 17: DType.I4}
_TYPES |= {18: DType.BF16, 19: DType.I2, 20: DType.U4, 21: DType.F8E4M3, 22: DType.F8E5M2}


class TensorTable:
    """A subgraph's tensors, each under a name of its own."""

    def __init__(self, subgraph: Subgraph) -> None:
        self._subgraph = subgraph
        self._constants: dict[int, Value] = {}
        names: Names[int] = Names()
        for index in (*subgraph.inputs, *subgraph.outputs, *range(len(subgraph.tensors))):
            names.assign(index, subgraph.tensors[index].name or f"tensor_{index}")
        self.names = names.of

    def declared(self, index: int) -> TensorType:
        record = self._subgraph.tensors[index]
        return TensorType(
            element_type(record), self._shape(index), quantization_of(record, self._subgraph.tensors)
        )

    def guessed(self, index: int) -> TensorType:
        """The declared type, with float32 in place of one that is not supported."""
        try:
            return self.declared(index)
        except UnsupportedError:
            return TensorType(DType.F32, self._shape(index))

    def constant(self, index: int) -> Value:
        if index not in self._constants:
            record, name = self._subgraph.tensors[index], self.names[index]
            quantization = self.declared(index).quantization
            if not record.has_content:
                raise corrupt(f"tensor '{name}' is read, but it is no input, constant or result")
            self._constants[index] = constant(read_constant(record), name, quantization)
        value = self._constants[index]
        return value if self._subgraph.tensors[index].sparsity is None else Densify()(value)

    def _shape(self, index: int) -> tuple[Dim, ...]:
        """A lone input's dynamic sizes get short names. Other tensors' are named after the tensor."""
        signature = self._subgraph.tensors[index].signature
        letters = "NHWC" if len(signature) == 4 else "N"
        is_lone = self._subgraph.inputs == (index,)

        def symbol(axis: int) -> Symbol:
            return Symbol(letters[axis] if is_lone and axis < len(letters) else f"{self.names[index]}_{axis}")

        return tuple(size if size >= 0 else symbol(axis) for axis, size in enumerate(signature))


def element_type(record: TensorRecord) -> DType:
    if record.type_code not in _TYPES:
        name = names_in(tflite.TensorType).get(record.type_code, record.type_code)
        raise UnsupportedError(f"tensor '{record.name}' has type {name}, which is not supported.")
    return _TYPES[record.type_code]


def quantization_of(record: TensorRecord, tensors: Sequence[TensorRecord]) -> Quantization | None:
    """What the tensor's integers stand for. A scale of 0 means that they stand for themselves."""
    dtype = _TYPES.get(record.type_code, DType.F32)
    if record.has_custom_quantization:
        raise UnsupportedError(f"tensor '{record.name}' is quantized by a custom technique.")
    if record.scale.size > 1 and dtype.is_integer and not (record.shape or record.has_rank):
        raise UnsupportedError(f"tensor '{record.name}' has scales along an axis, but no known rank.")
    if not dtype.is_integer or not (record.blocks or record.scale.any()):
        return None
    try:
        quantization = _blockwise(record, record.blocks, tensors) if record.blocks else _affine(record)
        if dtype.bits < 64:
            check_quantization(TensorType(dtype, record.shape, quantization))
    except UnsupportedError:
        raise
    except (Error, ValueError, IndexError) as error:
        raise corrupt(
            f"tensor '{record.name}' has wrong quantization parameters: {error}".rstrip(".")
        ) from None
    return quantization


def _normal(scale: Data) -> Data:
    """Converters give a channel of zeros a scale of 0, or nearly."""
    tiny = np.finfo(np.float32).tiny
    return np.where((scale >= 0) & (scale < tiny), tiny, scale)


def _affine(record: TensorRecord) -> Quantization:
    scale = _normal(record.scale)
    zero = np.clip(record.zero_point, -(2**31), 2**31 - 1) if record.zero_point.size else np.zeros(1, int)
    if scale.size == 1:
        return Quantization(scale[0], zero[0])
    # Published models give a bias the axis of its filter, though a vector has only one.
    return Quantization(scale, zero, 0 if len(record.shape) == 1 else record.quantized_axis)


def _blockwise(record: TensorRecord, blocks: Blocks, tensors: Sequence[TensorRecord]) -> Quantization:
    """Our blocks lie along one axis, so along the others each parameter is repeated."""
    shape, sides = record.shape, _block_sides(record.shape, blocks)
    grid = [ceil_div(size, side) for size, side in zip(shape, sides, strict=True)]
    axis = max((axis for axis, side in enumerate(sides) if side > 1), default=len(shape) - 1)

    def parameter(index: int) -> Data:
        data = read_constant(pick(tensors, index, "tensor"))
        if data.size != math.prod(grid) and (blocks.shape or blocks.axes is not None):
            raise UnsupportedError(f"tensor '{record.name}' has {data.size} scales for {grid} blocks.")
        data = data.reshape(grid)
        for other, side in enumerate(sides):
            if other != axis and side > 1:
                data = data.take(np.arange(shape[other]) // side, other)
        return data

    zero = parameter(blocks.zero_points) if blocks.zero_points >= 0 else np.zeros((), int)
    return Quantization(_normal(parameter(blocks.scales).astype(np.float32)), zero, axis, sides[axis])


def _block_sides(shape: tuple[int, ...], blocks: Blocks) -> list[int]:
    """How many cells along each axis share a scale."""
    whole = [max(size, 1) for size in shape]
    if blocks.shape:
        sides = [*(1,) * (len(shape) - len(blocks.shape)), *blocks.shape]
        return [side if side > 0 else size for side, size in zip(sides, whole, strict=True)]
    if blocks.axes is None:
        if blocks.size < 1:
            raise ValueError(f"its blocks have {blocks.size} cells")
        return [*(1,) * (len(shape) - 1), blocks.size]
    sides = [1 if axis in blocks.axes else size for axis, size in enumerate(whole)]
    return [*sides[:-1], blocks.size] if blocks.size > 0 else sides


def read_constant(record: TensorRecord) -> Data:
    """The tensor's elements, dense and unpacked."""
    if min(record.shape, default=0) < 0:
        raise corrupt(f"constant '{record.name}' has the shape {list(record.shape)}")
    if record.sparsity is None:
        return _elements(record, math.prod(record.shape)).reshape(record.shape)
    if math.prod(record.shape) > MAX_SPARSE_ELEMENTS:
        raise UnsupportedError(
            f"sparse tensor '{record.name}' is {list(record.shape)}, "
            f"and the limit is {MAX_SPARSE_ELEMENTS} elements."
        )
    try:
        places = _stored_places(record.shape, record.sparsity)
    except (ValueError, IndexError) as error:
        raise corrupt(f"sparse tensor '{record.name}' is malformed: {error}") from None
    values = _elements(record, places.size)
    dense = np.zeros(record.shape, values.dtype)
    dense.reshape(-1)[places] = values
    return dense


def _elements(record: TensorRecord, count: int) -> Data:
    dtype, content = element_type(record), record.external() if record.external else record.content
    needed = (count * dtype.bits + 7) // 8
    if content.size < needed:
        raise corrupt(f"constant '{record.name}' needs {needed} bytes, but has {content.size}")
    content = content[:needed]
    if dtype is DType.BOOL:
        return np.asarray(content != 0)
    if dtype.bits >= 8:
        return np.require(content.view(dtype.numpy), requirements="A")
    # The first element is in the low bits. Shifting it to the top and back extends its sign.
    top = content[:, None] << np.arange(8 - dtype.bits, -1, -dtype.bits, dtype=np.uint8)
    widened: Data = top.view(dtype.arithmetic.numpy) >> (8 - dtype.bits)
    return widened.reshape(-1)[:count].astype(dtype.numpy)


def _stored_places(shape: tuple[int, ...], sparsity: SparseEncoding) -> Data:
    """The flat position of each stored element. The tree has a level per axis and per block axis."""
    rank, order = len(shape), sparsity.order
    if sorted(order) != list(range(rank + len(sparsity.blocked_axes))):
        raise ValueError(f"{list(order)} is no order of its axes")
    levels = dict(zip(order, sparsity.levels, strict=True))
    extents, strides = list(shape), [math.prod(shape[axis + 1 :]) for axis in range(rank)]
    for position, axis in enumerate(sparsity.blocked_axes):
        block = levels[rank + position].size
        if not 0 <= axis < rank or block < 1 or extents[axis] % block:
            raise ValueError(f"axis {axis} does not split into blocks of {block}")
        extents.append(block)
        strides.append(strides[axis])
        extents[axis] //= block
        strides[axis] *= block
    places = np.zeros(1, np.int64)
    for axis, level in levels.items():
        if level.segments is None or level.indices is None:
            if level.size != extents[axis] or places.size * level.size > MAX_SPARSE_ELEMENTS:
                raise ValueError(f"a dense level of {level.size} does not fit an axis of {extents[axis]}")
            places = np.add.outer(places, np.arange(level.size) * strides[axis]).reshape(-1)
            continue
        counts, indices = np.diff(level.segments), level.indices
        if counts.size != places.size or counts.sum() != indices.size or np.any(counts < 0):
            raise ValueError("its segments do not match its indices")
        if np.any((indices < 0) | (indices >= extents[axis])):
            raise ValueError(f"an index is outside an axis of {extents[axis]}")
        places = np.repeat(places, counts) + indices * strides[axis]
    return places
