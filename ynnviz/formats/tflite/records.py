"""A TFLite file as plain records. Nothing after this module touches the flatbuffer."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import numpy as np
import tflite
from flatbuffers.number_types import Int32Flags
from flatbuffers.table import Table

from ynncore.errors import FormatError, UnsupportedError
from ynncore.ir.types import Data
from ynnviz.formats.files import read_beside

T = TypeVar("T")
MAX_ELEMENTS = 2**31 - 1
"""The most elements in one tensor, as in LiteRT."""
MAX_SIZE = 500_000
"""The most operators and tensors together."""
_CUSTOM, _BLOCKWISE, _MULTI_AXIS = 1, 2, 3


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
    """Blockwise quantization. The scales and the zero points (-1 for none) are other tensors.

    A block is `size` cells along the last axis, unless `shape` gives its size on every axis. With `axes`, the
    scales vary only along those.
    """

    scales: int
    zero_points: int
    size: int
    shape: tuple[int, ...] = ()
    axes: tuple[int, ...] | None = None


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
    has_custom_quantization: bool
    has_rank: bool
    external: Callable[[], Data] | None
    """Reads the content from another file."""

    @property
    def has_content(self) -> bool:
        return bool(
            self.content.size or self.sparsity or self.external or self.is_variable or 0 in self.shape
        )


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


@dataclass(frozen=True)
class SignatureRecord:
    """An entry point: a subgraph, and names for its input and output tensors."""

    subgraph: int
    inputs: dict[str, int]
    outputs: dict[str, int]


@dataclass(frozen=True)
class ModelRecord:
    """The main subgraph comes first."""

    subgraphs: tuple[Subgraph, ...]
    signatures: dict[str, SignatureRecord]


Externals: TypeAlias = Mapping[int, Callable[[], Data]]


def read_records(data: bytes, path: Path | None) -> ModelRecord:
    """Constants are views of `data`. External ones are looked for beside `path`, once they are needed."""
    try:
        model = tflite.Model.GetRootAs(data)
        buffers = [_buffer(buffer, data) for buffer in _each(model.Buffers, model.BuffersLength())]
        kinds = [_kind(code) for code in _each(model.OperatorCodes, model.OperatorCodesLength())]
        tables = _each(model.Subgraphs, model.SubgraphsLength())
        check_size(sum(table.TensorsLength() + table.OperatorsLength() for table in tables))
        externals = _externals(model._tab, path)
        subgraphs = tuple(_subgraph(table, buffers, externals, kinds) for table in tables)
        signatures = dict(map(_signature, _each(model.SignatureDefs, model.SignatureDefsLength())))
    except FormatError:
        raise
    except (struct.error, ValueError, TypeError, IndexError, OverflowError):
        raise FormatError(
            f"the TFLite file is truncated or corrupt: it points outside its {len(data)} bytes. "
            "Download it again."
        ) from None
    if not subgraphs:
        raise corrupt("it holds no graph")
    return ModelRecord(subgraphs, signatures)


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
    number = max(code.DeprecatedBuiltinCode(), _number_field(code._tab, 3))
    if number == tflite.BuiltinOperator.CUSTOM:
        return _text(code.CustomCode()) or "CUSTOM", True
    return names_in(tflite.BuiltinOperator).get(number, f"BUILTIN_{number}"), False


def _signature(table: Any) -> tuple[str, SignatureRecord]:
    inputs, outputs = (
        {_text(port.Name()): port.TensorIndex() for port in ports}
        for ports in (_each(table.Inputs, table.InputsLength()), _each(table.Outputs, table.OutputsLength()))
    )
    return _text(table.SignatureKey()), SignatureRecord(table.SubgraphIndex(), inputs, outputs)


def _externals(model: Table, path: Path | None) -> Externals:
    """By its number, a reader of each buffer that lies in another file."""
    files = [_text_field(group, 0) for group in _tables_field(model, 8)]
    return {
        _number_field(buffer, 0, "<I"): partial(
            _read_external,
            path,
            pick(files, _number_field(buffer, 1, "<I"), "external file"),
            _number_field(buffer, 2, "<Q"),
            _number_field(buffer, 3, "<Q"),
            _text_field(buffer, 4),
        )
        for buffer in _tables_field(model, 9)
    }


def _read_external(path: Path | None, file: str, offset: int, length: int, packing: str) -> Data:
    """The model is sound without its weights, so it still loads and draws."""
    subject = f"its external weights are in '{file}'"
    if packing not in ("", "unpacked"):
        raise UnsupportedError(f"{subject}, packed as '{packing}', which is not supported.")
    try:
        return np.frombuffer(read_beside(path, file, offset, length, subject), np.uint8)
    except FormatError as error:
        raise UnsupportedError(str(error)) from None


# These read a field by its position in the schema, where the generated readers lack it or hide it.


def _number_field(table: Table, position: int, layout: str = "<i") -> int:
    offset = table.Offset(4 + 2 * position)
    return int(offset and struct.unpack_from(layout, table.Bytes, table.Pos + offset)[0])


def _text_field(table: Table, position: int) -> str:
    offset = table.Offset(4 + 2 * position)
    return _text(table.String(table.Pos + offset) if offset else None)


def _integers_field(table: Table, position: int) -> tuple[int, ...]:
    offset = table.Offset(4 + 2 * position)
    return _integers(offset and table.GetVectorAsNumpy(Int32Flags, offset))


def _tables_field(table: Table, position: int) -> list[Any]:
    offset = table.Offset(4 + 2 * position)
    count = table.VectorLen(offset) if offset else 0
    return _each(lambda index: Table(table.Bytes, table.Indirect(table.Vector(offset) + 4 * index)), count)


def _subgraph(
    table: Any, buffers: Sequence[Data], externals: Externals, kinds: Sequence[tuple[str, bool]]
) -> Subgraph:
    tensors = tuple(
        _tensor(tensor, buffers, externals) for tensor in _each(table.Tensors, table.TensorsLength())
    )
    operators = tuple(_operator(step, kinds) for step in _each(table.Operators, table.OperatorsLength()))
    subgraph = Subgraph(
        tensors, operators, _integers(table.InputsAsNumpy()), _integers(table.OutputsAsNumpy())
    )
    used = (index for step in operators for index in (*(i for i in step.inputs if i != -1), *step.outputs))
    for index in (*subgraph.inputs, *subgraph.outputs, *used):
        pick(tensors, index, "tensor")
    return subgraph


def _tensor(table: Any, buffers: Sequence[Data], externals: Externals) -> TensorRecord:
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
    technique = parameters.DetailsType() if parameters else 0
    if technique in (_BLOCKWISE, _MULTI_AXIS) and (details := parameters.Details()):
        blocks = Blocks(_number_field(details, 0), _number_field(details, 1), _number_field(details, 2))
        listed = _integers_field(details, 3)
        blocks = replace(blocks, shape=listed) if technique == _BLOCKWISE else replace(blocks, axes=listed)
    if (external := _number_field(table._tab, 10, "<I")) and external not in externals:
        raise corrupt(f"tensor '{name}' refers to external buffer {external}, which it does not describe")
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
        technique == _CUSTOM or technique > _MULTI_AXIS,
        bool(table.HasRank()),
        externals.get(external) if external else None,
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
