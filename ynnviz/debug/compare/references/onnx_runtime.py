"""A model run by ONNX Runtime, with its inner tensors made outputs."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from ynncore.errors import UnsupportedError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.types import Data, DType
from ynncore.passes.stored_weights import static_values
from ynnviz.debug.compare.layers import Outline
from ynnviz.debug.compare.pairs import ALIKE, Pair, closest_layout
from ynnviz.debug.compare.references.runtimes import failures_of, optional, pairs_in_place
from ynnviz.debug.compare.sides import RecordedSide, Remedy, Sample
from ynnviz.formats.export import export_onnx
from ynnviz.formats.origin import Origin

_EXACT_PRODUCTS = "session.x64quantprecision"
_FATAL_ONLY = 4


class OnnxRuntimeRecording(RecordedSide):
    """`values` has the graph's tensor for each model output, and `inputs` the model's input names."""

    title = "ONNX Runtime"

    def __init__(
        self,
        model: bytes,
        inputs: Mapping[str, str],
        values: Mapping[str, Value],
        samples: Sequence[Sample],
        options: Mapping[str, str],
    ) -> None:
        super().__init__(samples)
        self._model, self._inputs, self._values, self._options = model, inputs, values, options

    @cached_property
    def _session(self) -> Any:
        return _open(self._model, self._options)

    def record(self, number: int) -> Mapping[str, Data]:
        feeds = {self._inputs[name]: data for name, data in self.samples[number].items()}
        with failures_of(self.title):
            results = self._session.run(list(self._values), feeds)
        return {
            name: _as_in(value, data)
            for (name, value), data in zip(self._values.items(), results, strict=True)
        }

    @cached_property
    def _with_exact_products(self) -> RecordedSide:
        return OnnxRuntimeRecording(
            self._model, self._inputs, self._values, self.samples, {_EXACT_PRODUCTS: "1"}
        )

    def remedies(self, graph: Graph, pair: Pair) -> Iterator[Remedy]:
        if not self._options and any(value.dtype is DType.I8 for value in graph.values):
            yield Remedy(
                "16-bit saturation in ONNX Runtime",
                "On x86 without VNNI, it adds pairs of unsigned × signed products in 16 bits, which "
                "they overflow.",
                f"Set {_EXACT_PRODUCTS} to 1 there, or store the weights unsigned or in 7 bits.",
                self._with_exact_products,
            )

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_session"}


def _as_in(value: Value, data: Data) -> Data:
    """ONNX Runtime moves signed levels up by 128, for its unsigned kernels."""
    return (
        np.asarray(data ^ 0x80).view(np.int8) if value.dtype is DType.I8 and data.dtype == np.uint8 else data
    )


def _open(model: bytes, entries: Mapping[str, str], save_to: Path | None = None) -> Any:
    runtime = _onnxruntime()
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.log_severity_level = _FATAL_ONLY
    options.optimized_model_filepath = str(save_to or "")
    for key, setting in {"session.intra_op.allow_spinning": "0", **entries}.items():
        options.add_session_config_entry(key, setting)
    with failures_of(OnnxRuntimeRecording.title):
        return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def _onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return optional("onnxruntime", "onnxruntime")


def against_onnx_runtime(
    graph: Graph, origin: Origin | None, samples: Sequence[Sample]
) -> tuple[RecordedSide, list[Pair]]:
    """It runs the ONNX file that the graph came from, or else the graph as it would be saved."""
    _onnxruntime()
    if origin is not None and not origin.is_tflite:
        model, names = origin.onnx_model(), graph.lookup.file_names
    else:
        model, names = export_onnx(graph), graph.value_names
    static = static_values(graph)
    known = {
        name: value
        for value, name in names.items()
        if value.producer and value not in static and graph.consumers[value]
    }
    moved: dict[str, Value] = {}
    if any(node.op_type == "QuantizeLinear" for node in model.graph.node):
        fused = _as_it_runs(model)
        model, moved = fused, _moved_tensors(model, fused, known)
        known |= moved
    declared = [output.name for output in model.graph.output]
    values = {name: known[name] for node in model.graph.node for name in node.output if name in known}
    values = {name: value for name, value in values.items() if _can_be_fetched(value.dtype)}
    values |= {name: graph.outputs[name] for name in declared if name in graph.outputs}
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, sorted(values.keys() - declared)))
    inputs = {name: names[value] for name, value in graph.inputs.items()}
    recording = OnnxRuntimeRecording(_serialized(model), inputs, values, samples, {})
    pairs = pairs_in_place(graph, values, recording[0])
    if moved:
        outline = Outline(graph, samples[0])
        laid_out = (
            _laid_out(outline, pair, recording[0]) if pair.second.name in moved else pair for pair in pairs
        )
        pairs = list(filter(None, laid_out))
    return recording, pairs


def _laid_out(outline: Outline, pair: Pair, tensors: Mapping[str, Data]) -> Pair | None:
    """ONNX Runtime moves transposes past other operators, so a tensor's values must tell its layout."""
    found = closest_layout(outline.real(pair.first), pair.storage.numbers(tensors[pair.second.name or ""]))
    return replace(pair, axes=found[1], by="structure") if found and found[0] <= ALIKE else None


def _can_be_fetched(dtype: DType) -> bool:
    return dtype.numpy.kind in "biuf" and dtype.numpy.isbuiltin == 1


def _serialized(model: onnx.ModelProto) -> bytes:
    if model.ByteSize() > onnx.checker.MAXIMUM_PROTOBUF:
        raise UnsupportedError(
            "ONNX Runtime takes up to 2 GB of model from memory. Compare a part of this one."
        )
    return bytes(model.SerializeToString())


def _as_it_runs(model: onnx.ModelProto) -> onnx.ModelProto:
    """The model with its QDQ patterns fused into integer operators, which extra outputs would prevent."""
    for place, node in enumerate(model.graph.node):  # Fused nodes keep their names, so each needs its own.
        node.name = f"{place}:{node.name}"
    with tempfile.TemporaryDirectory(prefix="ynnviz-") as folder:
        path = Path(folder) / "fused.onnx"
        # Merging two QDQ pairs would give a tensor another scale under its old name.
        _open(_serialized(model), {"session.disable_double_qdq_remover": "1"}, path)
        return onnx.load(path)


def _moved_tensors(
    model: onnx.ModelProto, fused: onnx.ModelProto, known: Mapping[str, Value]
) -> dict[str, Value]:
    """The graph's tensors for the quantized results that fusing has renamed or transposed."""
    by_name = {node.name: node for node in model.graph.node}
    followers = ("Relu", "Clip", "QuantizeLinear", "Transpose")
    readers = {node.input[0]: node for node in model.graph.node if node.op_type in followers}
    moved = {}
    for node in fused.graph.node:
        is_quantized = node.op_type in ("QuantizeLinear", "QGemm") or node.op_type.startswith("QLinear")
        old = by_name.get(node.name) if is_quantized and node.output[0] not in known else None
        while old is not None and not (old.output[0] in known and known[old.output[0]].dtype.is_integer):
            old = readers.get(old.output[0])
        if old is not None:
            moved[node.output[0]] = known[old.output[0]]
    return moved
