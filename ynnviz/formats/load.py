"""Opening a model, whose format is recognised from its content."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ynncore.errors import ArgumentError, FormatError, ShapeError, UnsupportedError
from ynncore.graph.graph import Graph
from ynncore.graph.limits import MAX_FILE_BYTES, within_memory
from ynncore.ops.user.registry import Implementation, kernels_of
from ynncore.passes.kernels import swap_kernels
from ynnviz.formats.files import read_model
from ynnviz.formats.naming import named_tflite
from ynnviz.formats.shapes import InputShapes, with_variants

if TYPE_CHECKING:
    from onnx import ModelProto

Source: TypeAlias = "str | os.PathLike[str] | bytes | bytearray | memoryview | ModelProto"

_LARGE_FILE_BYTES = 32 << 20
"""From this size, an ONNX file's weights are read one at a time."""
_ARCHIVE = "an archive, not a model. Unpack it, or if it is a checkpoint, export it to ONNX."
_EXPORT = "Export the model to ONNX or TFLite from the framework that made it."
_LOOKALIKES = {
    rb"version https://git-lfs": "a Git LFS pointer, not the model itself. Fetch it with `git lfs pull`.",
    rb"/annex/objects/": "a git-annex pointer, not the model itself. Fetch it with `git annex get`.",
    rb'[<{\s]*"?ir_version"?:': "ONNX in a text form. Pass the result of onnx.load instead.",
    rb"<": "an HTML page, not a model. Download the raw file rather than the page that shows it.",
    rb"PK\x03\x04|\x1f\x8b": _ARCHIVE,
    rb"\x80[\x02-\x05]": f"a Python pickle. {_EXPORT}",
    rb"\x89HDF": f"an HDF5 file, as Keras writes. {_EXPORT}",
    rb"GGUF": f"a GGUF file. {_EXPORT}",
    rb'.{4}\0{4}\{"': f"a safetensors file, which holds weights but no graph. {_EXPORT}",
    rb".{4}ORTM": "in ONNX Runtime's own .ort format. Load the .onnx file that it was made from.",
}
"""Patterns for how other files begin, each with what such a file is."""


def load(
    source: Source, registry: object = None, shapes: object = None, signature: str | None = None
) -> Graph:
    """The graph in an ONNX or TFLite file, in such a file's bytes, or in an `onnx.ModelProto`.

    The registry's kernels define the operators that have their names, in the file or in ynnviz.
    `shapes` replaces the inputs' declared shapes, and `signature` picks one of a TFLite file's.
    """
    kernels, input_shapes = kernels_of(registry), InputShapes(shapes)
    try:
        with within_memory("loading the model", FormatError):
            graph = _import(source, kernels, input_shapes, signature)
    except ShapeError as error:
        if not input_shapes.has_symbols or "shapes=" in str(error):
            raise
        raise ShapeError(f"{error} To fix a symbolic size, give it to yv.load as shapes=.") from None
    input_shapes.require_all_used()
    return graph


def load_torch(
    source: object, example: object, registry: object, shapes: object, progress: Callable[[int, int], None]
) -> Graph:
    """The graph of a PyTorch module or exported program."""
    try:
        from ynnviz.formats.pytorch.importing import import_torch
    except ImportError as error:
        raise UnsupportedError(
            f"PyTorch's exporter cannot be used ({error}). Install it with: pip install 'ynnviz[torch]'"
        ) from None
    with within_memory("loading the model", FormatError):
        return import_torch(source, example, InputShapes(shapes), kernels_of(registry), progress)


def _import(
    source: Source, kernels: Mapping[str, Implementation], shapes: InputShapes, signature: str | None
) -> Graph:
    if isinstance(source, str | os.PathLike):
        path = Path(os.path.expanduser(source))
        return _parse(_read_file(path), path, kernels, shapes, signature)
    if isinstance(source, bytes | bytearray | memoryview):
        return _parse(bytes(source), None, kernels, shapes, signature)
    if "onnx" in sys.modules and isinstance(source, sys.modules["onnx"].ModelProto):
        from ynnviz.formats.onnx.reading import read_onnx

        refuse_signature(signature)
        return read_onnx(source, None, kernels, shapes)
    raise ArgumentError(
        "load takes a path, bytes, an onnx.ModelProto, a torch.nn.Module or a torch.export.ExportedProgram, "
        f"not {type(source).__name__}."
    )


def _read_file(path: Path) -> bytes:
    if os.path.isfile(path) and _LARGE_FILE_BYTES <= path.stat().st_size <= MAX_FILE_BYTES:
        from ynnviz.formats.onnx.skimming import skim

        return skim(path) or read_model(path)
    return read_model(path)


def _parse(
    content: bytes,
    path: Path | None,
    kernels: Mapping[str, Implementation],
    shapes: InputShapes,
    signature: str | None,
) -> Graph:
    subject = "the data given" if path is None else f"'{path}'"
    if not content:
        raise FormatError(f"{subject} is empty. Download or export the model again.")
    is_tflite = content[4:8] == b"TFL3"
    opening = content[:256].removeprefix(b"\xef\xbb\xbf")
    for mark, verdict in _LOOKALIKES.items():
        if re.match(rb"\s*(?:%b)" % mark, opening, re.DOTALL) and not is_tflite:
            raise FormatError(f"{subject} is {verdict}")
    try:
        if is_tflite:
            read = partial(_read_tflite, content, path, signature, kernels)
            return with_variants(read(shapes), lambda: read)
        from ynnviz.formats.onnx.reading import parse_onnx, read_onnx

        refuse_signature(signature)
        model = parse_onnx(content)
        del content  # the parsed model has its own copy of the weights
        return read_onnx(model, path, kernels, shapes)
    except FormatError as error:
        raise FormatError(f"cannot load {subject}: {error}") from None


def refuse_signature(signature: str | None) -> None:
    if signature is not None:
        raise ArgumentError(f"only a TFLite file has signatures. Drop signature={signature!r}.")


def _read_tflite(
    content: bytes,
    path: Path | None,
    signature: str | None,
    kernels: Mapping[str, Implementation],
    shapes: InputShapes,
) -> Graph:
    from ynnviz.formats.tflite import import_tflite

    return swap_kernels(named_tflite(import_tflite(content, shapes, signature, path)), kernels)
