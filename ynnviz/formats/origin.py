"""The file that a graph came from, remembered so that another runtime can be given the same one."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ynncore.errors import FormatError
from ynnviz.formats.files import read_model

if TYPE_CHECKING:
    from onnx import ModelProto

_MOST_KEPT_BYTES = 32 << 20
"""A larger ONNX model that was given in memory is not kept, since that would hold its weights twice."""


@dataclass(frozen=True)
class Origin:
    """A `path` with the size and the time that its file had, or else the model's `content`."""

    is_tflite: bool
    path: Path | None = None
    stamp: tuple[int, int] | None = None
    content: bytes = field(default=b"", repr=False)
    signature: str | None = None

    @staticmethod
    def of(source: Any, signature: str | None) -> Origin | None:
        """For a source that has just loaded."""
        if isinstance(source, str | os.PathLike):
            path = Path(source).expanduser().absolute()
            with path.open("rb") as file:
                return Origin(_is_tflite(file.read(8)), path, _stamp(path), signature=signature)
        if isinstance(source, bytes | bytearray | memoryview):
            is_tflite = _is_tflite(bytes(source[:8]))
            is_kept = is_tflite or len(source) <= _MOST_KEPT_BYTES
            return Origin(is_tflite, content=bytes(source), signature=signature) if is_kept else None
        if source.ByteSize() <= _MOST_KEPT_BYTES:
            return Origin(False, content=source.SerializeToString())
        return None

    def read(self) -> bytes:
        if self.path is None:
            return self.content
        content = read_model(self.path)
        if _stamp(self.path) != self.stamp:
            raise FormatError(f"'{self.path}' has changed since the graph was loaded from it. Load it again.")
        return content

    def onnx_model(self) -> ModelProto:
        """With the weights that lie in files beside it."""
        import onnx

        model = onnx.load_from_string(self.read())
        if self.path is not None:
            try:
                onnx.load_external_data_for_model(model, str(self.path.parent))
            except (OSError, ValueError, onnx.checker.ValidationError) as error:
                raise FormatError(f"cannot read the weights beside '{self.path}': {error}") from None
        return model


def _is_tflite(start: bytes) -> bool:
    return start[4:8] == b"TFL3"


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
