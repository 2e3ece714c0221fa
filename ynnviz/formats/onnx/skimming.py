"""Reading a large ONNX file without its weights, which would otherwise be in memory three times at once.

The file's protobuf fields are copied, except that a large initializer's bytes are skipped. It becomes a
tensor with external data, whose place is in the model's own file, and is read when the importer wants it.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import GraphProto, ModelProto, TensorProto

from ynncore.graph.spill import LEAST_BYTES

_VARINT, _WITH_LENGTH = 0, 2
_FIXED_BYTES = {1: 8, 5: 4}
"""By protobuf's wire type."""
_MOST_FIELDS = 1 << 20
"""With more, protobuf's own parser is much the quicker."""


def skim(path: Path) -> bytes | None:
    """The serialized model less its large weights. None for anything but a sound ONNX file."""
    try:
        with path.resolve().open("rb") as file:
            return _Skimmer(file, path.name).model(os.fstat(file.fileno()).st_size)
    except (OSError, ValueError, DecodeError):
        return None


class _Field(NamedTuple):
    number: int
    start: int
    content: int
    """Where its value starts, after the tag and any length."""
    end: int

    def is_large(self, number: int) -> bool:
        return self.number == number and self.end - self.content >= LEAST_BYTES


class _Skimmer:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name, self._count = file, name, count()

    def model(self, size: int) -> bytes:
        return self._copy(_Field(0, 0, 0, size), ModelProto.GRAPH_FIELD_NUMBER, self._graph)

    def _graph(self, graph: _Field) -> bytes:
        return self._copy(graph, GraphProto.INITIALIZER_FIELD_NUMBER, self._tensor)

    def _tensor(self, message: _Field) -> bytes:
        fields = list(self._fields(message))
        raw = [field for field in fields if field.number == TensorProto.RAW_DATA_FIELD_NUMBER]
        if len(raw) != 1 or not raw[0].is_large(TensorProto.RAW_DATA_FIELD_NUMBER):
            return self._bytes(message.content, message.end)
        rest = self._bytes(message.content, raw[0].start) + self._bytes(raw[0].end, message.end)
        tensor = TensorProto.FromString(rest)
        if tensor.data_location != TensorProto.EXTERNAL:
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": self._name, "offset": raw[0].content, "length": raw[0].end - raw[0].content}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
        content: bytes = tensor.SerializeToString()
        return content

    def _copy(self, message: _Field, number: int, shorten: Callable[[_Field], bytes]) -> bytes:
        """A message's content, with its large fields of one number shortened."""
        parts, copied = [], message.content
        for field in self._fields(message):
            if field.is_large(number):
                content = shorten(field)
                header = _as_varint(number << 3 | _WITH_LENGTH) + _as_varint(len(content))
                parts += [self._bytes(copied, field.start), header, content]
                copied = field.end
        return b"".join([*parts, self._bytes(copied, message.end)])

    def _fields(self, message: _Field) -> Iterator[_Field]:
        start = message.content
        while start < message.end:
            self._file.seek(start)
            number, wire_type = divmod(self._varint(), 8)
            if wire_type == _WITH_LENGTH:
                length = self._varint()
            elif wire_type == _VARINT:
                self._varint()
                length = 0
            elif wire_type in _FIXED_BYTES:
                length = _FIXED_BYTES[wire_type]
            else:
                raise ValueError("not a protobuf field")
            content = self._file.tell()
            if number == 0 or content + length > message.end or next(self._count) > _MOST_FIELDS:
                raise ValueError("not a protobuf message of a usual form")
            yield _Field(number, start, content, content + length)
            start = content + length

    def _varint(self) -> int:
        """Seven bits a byte, lowest first. The top bit says that more follow."""
        number = 0
        for shift in range(0, 64, 7):
            (byte,) = self._file.read(1)
            number |= (byte & 127) << shift
            if byte < 128:
                return number
        raise ValueError("not a protobuf number")

    def _bytes(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(end - start)


def _as_varint(number: int) -> bytes:
    digits = []
    while number >= 128:
        digits.append(number & 127 | 128)
        number >>= 7
    return bytes([*digits, number])
