"""Types, quantization parameters and constants from tensor records."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import tflite

from ynncore.errors import Error, UnsupportedError
from ynncore.graph.limits import MAX_SPARSE_ELEMENTS
from ynncore.graph.node import TensorType
from ynncore.graph.quantization import Quantization
from ynncore.ir.types import Data, DType
from ynncore.ops.quantized.parameters import check_quantization
from ynnviz.formats.tflite.records import Blocks, SparseEncoding, TensorRecord, corrupt, names_in, pick

_TYPES = {0: DType.F32, 1: DType.F16, 2: DType.I32, 3: DType.U8, 4: DType.I64, 6: DType.BOOL, 7: DType.I16}
_TYPES |= {9: DType.I8, 10: DType.F64, 12: DType.U64, 15: DType.U32, 16: DType.U16, 17: DType.I4}
_TYPES |= {18: DType.BF16, 19: DType.I2, 20: DType.U4, 21: DType.F8E4M3, 22: DType.F8E5M2}


def element_type(record: TensorRecord) -> DType:
    if record.type_code not in _TYPES:
        name = names_in(tflite.TensorType).get(record.type_code, record.type_code)
        raise UnsupportedError(f"tensor '{record.name}' has type {name}, which is not supported.")
    return _TYPES[record.type_code]


def quantization_of(record: TensorRecord, tensors: Sequence[TensorRecord]) -> Quantization | None:
    """What the tensor's integers stand for. A scale of 0 means that they stand for themselves."""
    dtype = _TYPES.get(record.type_code, DType.F32)
    if not dtype.is_integer or not (record.blocks or record.scale.any()):
        return None
    try:
        quantization = _blockwise(record, record.blocks, tensors) if record.blocks else _affine(record)
        if dtype.bits < 64:
            check_quantization(TensorType(dtype, record.shape, quantization))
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
    def parameter(index: int) -> Data:
        return read_constant(pick(tensors, index, "tensor")).reshape(*record.shape[:-1], -1)

    zero = parameter(blocks.zero_points) if blocks.zero_points >= 0 else np.zeros((), int)
    scale = _normal(parameter(blocks.scales).astype(np.float32))
    return Quantization(scale, zero, len(record.shape) - 1, blocks.size)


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
    dtype, content = element_type(record), record.content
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
