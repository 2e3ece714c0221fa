"""Opening a model, whose format is recognised from its content."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ynncore.errors import ArgumentError, FormatError
from ynncore.graph.graph import Graph

if TYPE_CHECKING:
    from onnx import ModelProto

Source: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto"

_ARCHIVE = "an archive, not a model. Unpack it, or if it is a checkpoint, export it to ONNX."
_LOOKALIKES = {
    b"version https://git-lfs": "a Git LFS pointer, not the model itself. Fetch it with `git lfs pull`.",
    b"/annex/objects/": "a git-annex pointer, not the model itself. Fetch it with `git annex get`.",
    b"<": "an HTML page, not a model. Download the raw file rather than the page that shows it.",
    b"PK\x03\x04": _ARCHIVE,
    b"\x1f\x8b": _ARCHIVE,
}


def load(source: Source) -> Graph:
    """The graph in an ONNX or TFLite file, in such a file's bytes, or in an `onnx.ModelProto`."""
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        return _parse(_read(path), path)
    if isinstance(source, bytes | bytearray | memoryview):
        return _parse(bytes(source), None)
    if "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto):
        from ynnviz.formats.onnx.model import import_onnx

        return import_onnx(source)
    raise ArgumentError(f"load takes a path, bytes or an onnx.ModelProto, not {type(source).__name__}.")


def _read(path: Path) -> bytes:
    try:
        if path.is_file():
            return path.read_bytes()
        if path.exists():
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise FormatError(f"'{path}' is {kind}. Name an .onnx or .tflite file.")
    except OSError as error:
        raise FormatError(f"cannot read '{path}': {error.strerror}.") from None
    raise FormatError(f"'{path}' does not exist: there is no such file as '{path.absolute()}'.")


def _parse(content: bytes, path: Path | None) -> Graph:
    subject = "the data given" if path is None else f"'{path}'"
    if not content:
        raise FormatError(f"{subject} is empty. Download or export the model again.")
    is_tflite = content[4:8] == b"TFL3"
    opening = content[:256].removeprefix(b"\xef\xbb\xbf").lstrip()
    for mark, verdict in _LOOKALIKES.items():
        if opening.startswith(mark) and not is_tflite:
            raise FormatError(f"{subject} is {verdict}")
    try:
        if is_tflite:
            from ynnviz.formats.tflite import import_tflite

            return import_tflite(content)
        from ynnviz.formats.onnx.model import import_onnx, parse_onnx

        model = parse_onnx(content)
        del content  # the parsed model has its own copy of the weights
        return import_onnx(model, path)
    except FormatError as error:
        raise FormatError(f"cannot load {subject}: {error}") from None
