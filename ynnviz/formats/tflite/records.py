"""A TFLite file as plain records. Nothing after this module touches the flatbuffer."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

import numpy as np
import tflite
from flatbuffers.table import Table

from ynncore.errors import FormatError
from ynncore.ir.types import Data

T = TypeVar("T")
MAX_ELEMENTS = 2**31 - 1
"""The most elements in one tensor, as in LiteRT."""
MAX_SIZE = 500_000
"""The most operators and tensors together."""
_BLOCKWISE = 2


@dataclass(frozen=True)
class SparseLevel:
    """One level of a sparse tensor's tree: dense with `size` children, or compressed like CSR rows."""

    size: int
    segments: Data | None
    indices: Data | None


@dataclass(frozen=True)
class SparseEncoding:
    order: tuple[int, ...]
    blocked_axes: tuple[int, ...]
    levels: tuple[SparseLevel, ...]


@dataclass(frozen=True)
class Blocks:
    """Blockwise quantization. The scales and the zero points (-1 for none) are other tensors."""

    scales: int
    zero_points: int
    size: int


@dataclass(frozen=True, eq=False)
class TensorRecord:
    """`signature` has -1 for each dynamic size. `content` is empty unless the tensor is constant."""

    name: str
    type_code: int
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    content: Data
    is_variable: bool
    sparsity: SparseEncoding | None
    scale: Data
    zero_point: Data
    quantized_axis: int
    blocks: Blocks | None


@dataclass(frozen=True, eq=False)
class OperatorRecord:
    """`kind` is a builtin's or a custom operator's name. An input of -1 is omitted."""

    kind: str
    is_custom: bool
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any]
    custom_options: bytes


@dataclass(frozen=True, eq=False)
class Subgraph:
    tensors: tuple[TensorRecord, ...]
    operators: tuple[OperatorRecord, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


def read_subgraphs(data: bytes) -> tuple[Subgraph, ...]:
    """Every subgraph, the main one first. Constants are views of `data`."""
    try:
        model = tflite.Model.GetRootAs(data)
        buffers = [_buffer(buffer, data) for buffer in _each(model.Buffers, model.BuffersLength())]
        kinds = [_kind(code) for code in _each(model.OperatorCodes, model.OperatorCodesLength())]
        tables = _each(model.Subgraphs, model.SubgraphsLength())
        check_size(sum(table.TensorsLength() + table.OperatorsLength() for table in tables))
        subgraphs = tuple(_subgraph(table, buffers, kinds) for table in tables)
    except FormatError:
        raise
    except (struct.error, ValueError, TypeError, IndexError, OverflowError):
        raise FormatError(
            f"the TFLite file is truncated or corrupt: it points outside its {len(data)} bytes. "
            "Download it again."
        ) from None
    if not subgraphs:
        raise corrupt("it holds no graph")
    return subgraphs


def check_size(size: int) -> None:
    if size > MAX_SIZE:
        raise FormatError(f"the model has more than {MAX_SIZE} operators and tensors, which is the limit.")


def corrupt(detail: str) -> FormatError:
    return FormatError(f"the TFLite file is corrupt: {detail}.")


def pick(items: Sequence[T], index: int, what: str) -> T:
    if not 0 <= index < len(items):
        raise corrupt(f"it refers to {what} {index}, but has {len(items)}")
    return items[index]


@cache
def names_in(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if not name.startswith("_")}


def _each(item: Callable[[int], Any], count: int) -> list[Any]:
    if count > MAX_SIZE:
        raise corrupt(f"one of its lists has {count} entries, and the limit is {MAX_SIZE}")
    return [item(index) for index in range(count)]


def _vector(found: Any) -> Data:
    """The generated readers give 0 for an absent vector."""
    return found if isinstance(found, np.ndarray) else np.empty(0, np.uint8)


def _integers(found: Any) -> tuple[int, ...]:
    return tuple(_vector(found).tolist())


def _text(found: bytes | None) -> str:
    return (found or b"").decode(errors="replace")


def _open(reader: Any, table: Any) -> Any:
    opened = reader()
    opened.Init(table.Bytes, table.Pos)
    return opened


def _buffer(buffer: Any, data: bytes) -> Data:
    """Files over 2 GB keep their weights after the flatbuffer."""
    if buffer.Offset() > 1:
        return np.frombuffer(data, np.uint8, buffer.Size(), buffer.Offset())
    return _vector(buffer.DataAsNumpy())


def _kind(code: Any) -> tuple[str, bool]:
    # Old files fill in only the one-byte field, and some new ones only the wide one, which the
    # package's reader hides for small codes.
    number = max(code.DeprecatedBuiltinCode(), _int32_field(code._tab, 3))
    if number == tflite.BuiltinOperator.CUSTOM:
        return _text(code.CustomCode()) or "CUSTOM", True
    return names_in(tflite.BuiltinOperator).get(number, f"BUILTIN_{number}"), False


def _int32_field(table: Table, position: int) -> int:
    offset = table.Offset(4 + 2 * position)
    return int(offset and struct.unpack_from("<i", table.Bytes, table.Pos + offset)[0])


def _subgraph(table: Any, buffers: Sequence[Data], kinds: Sequence[tuple[str, bool]]) -> Subgraph:
    tensors = tuple(_tensor(tensor, buffers) for tensor in _each(table.Tensors, table.TensorsLength()))
    operators = tuple(_operator(step, kinds) for step in _each(table.Operators, table.OperatorsLength()))
    subgraph = Subgraph(
        tensors, operators, _integers(table.InputsAsNumpy()), _integers(table.OutputsAsNumpy())
    )
    used = (index for step in operators for index in (*(i for i in step.inputs if i != -1), *step.outputs))
    for index in (*subgraph.inputs, *subgraph.outputs, *used):
        pick(tensors, index, "tensor")
    return subgraph


def _tensor(table: Any, buffers: Sequence[Data]) -> TensorRecord:
    name, shape = _text(table.Name()), _integers(table.ShapeAsNumpy())
    signature = _integers(table.ShapeSignatureAsNumpy())
    if len(shape) > 16 or min(shape, default=0) < -1:
        raise corrupt(f"tensor '{name}' has {len(shape)} axes, with sizes from {min(shape)} to {max(shape)}")
    signature = signature if len(signature) == len(shape) else shape
    for sizes in (shape, signature):
        if math.prod(size for size in sizes if size > 0) > MAX_ELEMENTS:
            raise FormatError(
                f"tensor '{name}' is declared as {list(sizes)}, and the limit is {MAX_ELEMENTS} elements. "
                "The file is probably corrupt."
            )
    parameters, blocks = table.Quantization(), None
    if parameters and parameters.DetailsType() == _BLOCKWISE and (details := parameters.Details()):
        blocks = Blocks(*(_int32_field(details, position) for position in range(3)))
    return TensorRecord(
        name,
        table.Type(),
        shape,
        signature,
        pick(buffers, table.Buffer(), "buffer") if table.Buffer() else _vector(None),
        bool(table.IsVariable()),
        (sparsity := table.Sparsity()) and _sparsity(sparsity),
        _vector(parameters and parameters.ScaleAsNumpy()),
        _vector(parameters and parameters.ZeroPointAsNumpy()),
        parameters.QuantizedDimension() if parameters else 0,
        blocks,
    )


def _sparsity(table: Any) -> SparseEncoding:
    def vector(kind: int, union: Any) -> Data | None:
        name = names_in(tflite.SparseIndexVector).get(kind, "NONE")
        if name == "NONE" or union is None:
            return None
        return _vector(_open(getattr(tflite, name), union).ValuesAsNumpy()).astype(np.int64)

    def level(metadata: Any) -> SparseLevel:
        if metadata.Format() == tflite.DimensionType.DENSE:
            return SparseLevel(metadata.DenseSize(), None, None)
        segments = vector(metadata.ArraySegmentsType(), metadata.ArraySegments())
        return SparseLevel(-1, segments, vector(metadata.ArrayIndicesType(), metadata.ArrayIndices()))

    levels = tuple(map(level, _each(table.DimMetadata, table.DimMetadataLength())))
    return SparseEncoding(
        _integers(table.TraversalOrderAsNumpy()), _integers(table.BlockMapAsNumpy()), levels
    )


def _operator(table: Any, kinds: Sequence[tuple[str, bool]]) -> OperatorRecord:
    kind, is_custom = pick(kinds, table.OpcodeIndex(), "operator code")
    options = _options(tflite.BuiltinOptions, table.BuiltinOptionsType(), table.BuiltinOptions())
    options |= _options(tflite.BuiltinOptions2, table.BuiltinOptions2Type(), table.BuiltinOptions2())
    inputs, outputs = _integers(table.InputsAsNumpy()), _integers(table.OutputsAsNumpy())
    custom = _vector(table.CustomOptionsAsNumpy()).tobytes()
    return OperatorRecord(kind, is_custom, inputs, outputs, options, custom)


def _options(union: type, code: int, table: Any) -> dict[str, Any]:
    """Every field of an options table, under the generated reader's name for it."""
    reader = getattr(tflite, names_in(union).get(code, "NONE"), None)
    if reader is None or table is None:
        return {}
    opened = _open(reader, table)
    return {
        name.removesuffix("AsNumpy"): _integers(field(opened)) if name.endswith("AsNumpy") else field(opened)
        for name, field in _fields(reader).items()
    }


@cache
def _fields(reader: type) -> dict[str, Callable[[Any], Any]]:
    return {
        name: method
        for name, method in vars(reader).items()
        if hasattr(method, "__code__")
        and method.__code__.co_argcount == 1
        and not name.endswith(("Length", "IsNone"))
    }
