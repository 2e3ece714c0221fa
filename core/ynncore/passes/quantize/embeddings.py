"""Embedding tables, and the layers that use one as their weights."""

from __future__ import annotations

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ops.movement.indexing import Gather
from ynncore.ops.products.linear import Matmul
from ynncore.passes.quantize.choice import has_float_weights
from ynncore.passes.stored_weights import contents, unpacking

_NARROWEST = 8
"""In a narrower table, the scale of each row would take most of what is saved."""


def is_lookup(node: Node) -> bool:
    """Whether the node picks rows from a constant table of floats."""
    if not isinstance(node.operator, Gather) or node.operator.axis not in (0, -2) or node.operator.batch_dims:
        return False
    table, found = node.inputs[0], unpacking(node.inputs[0])
    if found is None or table.rank != 2 or not (table.dtype.is_float and found[0].dtype.is_float):
        return False
    rows, width = table.shape
    return bool(rows > 0 and width >= _NARROWEST)


class Embeddings:
    """`tied` gives the table that a layer multiplies by, whether as itself or as a transposed copy."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.lookups = list(filter(is_lookup, graph.nodes))
        tables = dict.fromkeys(node.inputs[0] for node in self.lookups)
        products = [n for n in graph.nodes if isinstance(n.operator, Matmul) and has_float_weights(n)]
        alike = [
            (node, table) for table in tables for node in products if _weights_shape(node) == table.shape
        ]
        self.tied = {node: table for node, table in alike if _multiplies_by(node, table)}
        self.predicts_tokens = any(
            table.shape[0] > table.shape[1] and _gives_output(graph, node) for node, table in alike
        )
        """Whether an output scores every row of a table, as a language model's does."""

    def obstacle(self, lookup: Node, kept: set[Node]) -> str | None:
        """Why the table stays in float. One that some node needs as floats would be stored twice."""
        table = lookup.inputs[0]
        sharers = [*self.graph.consumers[table], *(node for node in self.tied if self.tied[node] is table)]
        for node in sharers:
            if node in kept or not (node in self.lookups or node in self.tied):
                return f"its table is also read in float by '{self.graph.node_names[node]}'"
        return None if np.isfinite(contents(table)).all() else "its table holds NaN or infinity"


def _weights_shape(layer: Node) -> tuple[object, ...]:
    """As [outputs, inputs]."""
    assert isinstance(layer.operator, Matmul)
    shape = layer.inputs[1].shape
    return shape if layer.operator.transpose_b else shape[::-1]


def _multiplies_by(layer: Node, table: Value) -> bool:
    assert isinstance(layer.operator, Matmul)
    weights = contents(layer.inputs[1])
    return np.array_equal(weights if layer.operator.transpose_b else weights.T, contents(table))


def _gives_output(graph: Graph, layer: Node) -> bool:
    """Whether no other layer follows this one."""
    reached = set(layer.outputs)
    for node in graph.nodes:
        if not reached.isdisjoint(node.inputs):
            if has_float_weights(node):
                return False
            reached.update(node.outputs)
    return True
