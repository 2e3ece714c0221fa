"""The way in: from a file's bytes to a named graph, which can be read again with other input shapes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto

from ynncore.errors import FormatError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ops.user.registry import Implementation
from ynncore.passes.kernels import swap_kernels
from ynnviz.formats.naming import named_onnx
from ynnviz.formats.onnx.metadata import read_metadata, write_metadata
from ynnviz.formats.onnx.model import import_onnx
from ynnviz.formats.shapes import InputShapes, with_variants

Kernels = Mapping[str, Implementation]


def parse_onnx(content: bytes) -> ModelProto:
    try:
        model: ModelProto = ModelProto.FromString(content)
        # The opsets are written after the graph, so a file cut between two fields lacks them.
        if model.HasField("graph") and (model.opset_import or model.ir_version < 3):
            return model
    except DecodeError:
        pass
    if content.startswith(b"\x08"):  # the tag of the first field, `ir_version`
        raise FormatError(
            f"this ONNX file is truncated or corrupt: its {len(content)} bytes do not hold a whole model. "
            "Download or export it again."
        )
    raise FormatError(
        f"it is neither an ONNX nor a TFLite model, or is truncated. It begins {content[:24]!r}."
    )


def read_onnx(model: ModelProto, path: Path | None, kernels: Kernels, shapes: InputShapes) -> Graph:
    constants: dict[str, Value] = {}
    graph = _read(model, path, kernels, constants, shapes)
    computing = (node for node in model.graph.node if node.op_type != "Constant")
    graph.file_order = tuple(next(iter(node.output), "") for node in computing)
    return with_variants(
        graph, lambda: partial(_read, _without_weights(model, constants), path, kernels, constants)
    )


def _read(
    model: ModelProto | bytes,
    path: Path | None,
    kernels: Kernels,
    constants: dict[str, Value],
    shapes: InputShapes,
) -> Graph:
    parsed = ModelProto.FromString(model) if isinstance(model, bytes) else model
    return swap_kernels(named_onnx(import_onnx(parsed, path, kernels, shapes, constants), parsed), kernels)


def _without_weights(model: ModelProto, constants: Mapping[str, Value]) -> bytes:
    """The serialized model, less its initializers and the nodes whose results are in `constants`."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    weights |= {tensor.values.name for tensor in graph.sparse_initializer}
    skeleton = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    skeleton.producer_name = model.producer_name if isinstance(model.producer_name, str) else ""
    skeleton.functions.extend(model.functions)
    skeleton.graph.input.extend(port for port in graph.input if port.name not in weights)
    skeleton.graph.output.extend(graph.output)
    skeleton.graph.value_info.extend(graph.value_info)
    skeleton.graph.node.extend(node for node in graph.node if constants.keys().isdisjoint(node.output))
    write_metadata(read_metadata(model), skeleton)
    content: bytes = skeleton.SerializeToString()
    return content
