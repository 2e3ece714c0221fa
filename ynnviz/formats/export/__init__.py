"""Graphs as ONNX models."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ynncore.graph.graph import Graph

if TYPE_CHECKING:
    from onnx import ModelProto


def export_onnx(graph: Graph) -> ModelProto:
    """A model that computes what the graph does, with the same inputs and outputs."""
    from ynnviz.formats.export.model import assemble
    from ynnviz.formats.export.translate import translate_graph

    graph.require_known_operators()
    return assemble(graph, translate_graph(graph))
