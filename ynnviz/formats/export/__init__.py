"""Graphs as ONNX models.

`translate` turns each node into wires, which are ONNX operators as values: by a rule from `rules`, else by
its decomposition, else by its index expressions. `model` makes a ModelProto of them, and `saving` a file.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ynncore.graph.graph import Graph

if TYPE_CHECKING:
    from onnx import ModelProto


def export_onnx(graph: Graph) -> ModelProto:
    """A model that computes what the graph does, with the same inputs and outputs."""
    from ynnviz.formats.export.model import assemble, embed

    return embed(*assemble(graph))
