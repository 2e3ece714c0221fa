"""Undoing what the exporter adds, so that the graph has the layers that were written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ynncore.evaluate.graphs import evaluate_node
from ynncore.graph.body import rebuild
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value, constant
from ynncore.ir.expr import Op
from ynncore.ops.movement.indexing import Copy
from ynncore.ops.movement.layout import Transpose
from ynncore.ops.pointwise.elementwise import Convert, Math
from ynncore.ops.products.linear import Dense, Matmul
from ynnviz.formats.naming.pytorch import Trace


def authored_layers(
    graph: Graph, traces: Mapping[str, Trace], sources: Mapping[Value, Value]
) -> dict[Value, Value]:
    """What stands for each value once `sources` are replaced, copies and casts of numbers are gone, and
    linear layers are whole.
    """

    def change(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        if isinstance(node.operator, Copy | Convert) and inputs[0].type == node.outputs[0].type:
            return inputs
        if isinstance(node.operator, Convert) and inputs[0].data is not None and inputs[0].data.size == 1:
            return [constant(evaluate_node(node, [inputs[0].data], {})[0], node.outputs[0].name)]
        trace = traces.get(node.outputs[0].name or "")
        if trace is None or trace.function != "aten.linear.default":
            return None
        match node.operator, inputs:
            case Matmul(), (x, Value(Node(Transpose(), (weights,)))) if weights.rank == 2:
                return Node(Dense(), (x, weights), node.name, node.output_names).outputs
            case Math(Op.ADD), (Value(Node(Dense(), (x, weights))), bias) if bias.shape == weights.shape[:1]:
                return Node(Dense(), (x, weights, bias), node.name, node.output_names).outputs
        return None

    return rebuild(graph.nodes, sources, change)
