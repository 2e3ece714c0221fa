"""A TFLite file run by LiteRT's own kernels, with every tensor kept."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ynncore.errors import ArgumentError, UnsupportedError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.types import Data
from ynncore.passes.stored_weights import static_values
from ynncore.text import quoted
from ynnviz.debug.compare.pairs import Pair
from ynnviz.debug.compare.references.runtimes import failures_of, optional, pairs_in_place
from ynnviz.debug.compare.sides import RecordedSide, Sample
from ynnviz.formats.origin import Origin

Detail = dict[str, Any]
"""What LiteRT says of a tensor."""


class LiteRtRecording(RecordedSide):
    """`values` has the graph's tensor for each name that is recorded."""

    title = "LiteRT"
    quantizes_its_own_way = True

    def __init__(self, graph: Graph, origin: Origin, samples: Sequence[Sample]) -> None:
        super().__init__(samples)
        litert = optional("ai_edge_litert.interpreter", "ai-edge-litert")
        content = origin.read()
        with failures_of(self.title), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # It warns that keeping every tensor takes memory.
            # A delegate would leave the tensors inside its part unwritten.
            self._interpreter: Any = litert.Interpreter(
                model_content=content,
                experimental_preserve_all_tensors=True,
                experimental_op_resolver_type=litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
            )
            self._signature, self._subgraph = origin.signature, 0
            inputs, ends = self._interpreter.get_input_details(), self._interpreter.get_output_details()
            if self._signature is not None:
                inputs, ends = self._open_signature(graph)
            details = self._interpreter.get_tensor_details(self._subgraph)
        counts = Counter(detail["name"] for detail in details)
        self._indices = {one["name"]: one["index"] for one in details if counts[one["name"]] == 1}
        static, names = static_values(graph), graph.lookup.file_names
        own_names = {*graph.inputs, *(alias for alias, _ in graph.aliases)}
        is_another_signature = graph.aliases and any(one["name"] not in own_names for one in inputs)
        if len(inputs) != len(graph.inputs) or is_another_signature:
            raise UnsupportedError(
                f"compare: the graph reads {quoted(graph.inputs)}, and LiteRT only "
                f"{quoted(one['name'] for one in inputs)}. It keeps variables to itself, so dump the tensors "
                "of such a model yourself, and give compare those."
            )
        self._inputs = dict(zip(graph.inputs, inputs, strict=True))
        self.values: dict[str, Value] = {
            name: value
            for value, name in names.items()
            if value.producer and value not in static and name in self._indices
        }
        for (name, value), one in zip(graph.outputs.items(), ends, strict=False):
            if self._indices.get(names[value]) != one["index"] or value in static or value.is_input:
                self.values[name], self._indices[name] = value, one["index"]

    def _open_signature(self, graph: Graph) -> tuple[list[Detail], list[Detail]]:
        """Finds its subgraph, and gives its inputs and outputs in the order of the graph's."""
        runner = self._interpreter.get_signature_runner(self._signature)
        inputs, outputs = (
            {key: detail | {"key": key} for key, detail in details.items()}
            for details in (runner.get_input_details(), runner.get_output_details())
        )
        ports = {(detail["index"], detail["name"]) for detail in (*inputs.values(), *outputs.values())}
        self._subgraph = next(
            number
            for number in range(self._interpreter.num_subgraphs())
            if ports <= {(one["index"], one["name"]) for one in self._interpreter.get_tensor_details(number)}
        )
        return [inputs[n] for n in graph.inputs if n in inputs], [
            outputs[n] for n in graph.outputs if n in outputs
        ]

    def record(self, number: int) -> Mapping[str, Data]:
        interpreter, sample = self._interpreter, self.samples[number]
        with failures_of(self.title):
            if self._signature is not None:
                feeds = {detail["key"]: sample[name] for name, detail in self._inputs.items()}
                interpreter.get_signature_runner(self._signature)(**feeds)
            else:
                for name, detail in self._inputs.items():
                    interpreter.resize_tensor_input(detail["index"], sample[name].shape)
                interpreter.allocate_tensors()
                for name, detail in self._inputs.items():
                    interpreter.set_tensor(detail["index"], sample[name])
                interpreter.invoke()
            return {name: interpreter.get_tensor(self._indices[name], self._subgraph) for name in self.values}


def against_litert(
    graph: Graph, origin: Origin | None, samples: Sequence[Sample]
) -> tuple[RecordedSide, list[Pair]]:
    if origin is None or not origin.is_tflite:
        raise ArgumentError(
            'compare: LiteRT runs only TFLite files, so "litert" needs a graph straight from '
            'yv.load("model.tflite"). '
            'Use "onnxruntime" for any other.'
        )
    recording = LiteRtRecording(graph, origin, samples)
    return recording, pairs_in_place(graph, recording.values, recording[0])
