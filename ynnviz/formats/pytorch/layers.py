"""Undoing what the exporter adds, so that the graph has the layers that were written."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from ynncore.evaluate.graphs import evaluate_node
from ynncore.graph.body import rebuild
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value, constant
from ynncore.graph.operator import Unknown
from ynncore.ir.expr import Op
from ynncore.ir.traverse import resolve
from ynncore.ops.movement.indexing import Copy
from ynncore.ops.movement.layout import Transpose
from ynncore.ops.pointwise.elementwise import Convert, Math
from ynncore.ops.products.linear import Dense, Matmul
from ynnviz.formats.naming.pytorch import Trace

_SMALL = 4096
"""Elements up to which the exporter's constants are computed even if that makes them larger."""


def authored_layers(
    graph: Graph, traces: Mapping[str, Trace], inputs: Mapping[Value, Value]
) -> dict[Value, Value]:
    """What stands for each value, on new `inputs`, once the exporter's own steps are gone.

    Copies go, a linear layer becomes one node, and what the exporter does to constants, such as
    reordering an LSTM's gates, is done now.
    """

    def change(node: Node, operands: tuple[Value, ...]) -> Sequence[Value] | None:
        if isinstance(node.operator, Copy | Convert) and operands[0].type == node.outputs[0].type:
            return operands
        name = node.outputs[0].name or ""
        if (trace := traces.get(name)) is None:
            return None
        if trace.function == "aten.linear.default":
            return _dense(node, operands)
        is_written = name == trace.step and "scalar_tensor" not in trace.function
        return None if is_written else _folded(node, operands)

    return rebuild(graph.nodes, inputs, change)


def _dense(node: Node, operands: tuple[Value, ...]) -> Sequence[Value] | None:
    match node.operator, operands:
        case Matmul(), (x, Value(Node(Transpose(), (weights,)))) if weights.rank == 2:
            return Node(Dense(), (x, weights), node.name, node.output_names).outputs
        case Math(Op.ADD), (Value(Node(Dense(), (x, weights))), bias) if bias.shape == weights.shape[:1]:
            return Node(Dense(), (x, weights, bias), node.name, node.output_names).outputs
    return None


def _folded(node: Node, operands: tuple[Value, ...]) -> Sequence[Value] | None:
    arrays = [value.data for value in operands if value.data is not None]
    is_known = len(arrays) == len(operands) and not node.signature.symbols
    if not is_known or isinstance(node.operator, Unknown) or not node.signature.is_foldable:
        return None
    size = sum(math.prod(resolve(extent, {}) for extent in value.shape) for value in node.outputs)
    if size > max(_SMALL, sum(array.size for array in arrays)):
        return None
    results = zip(evaluate_node(node, arrays, {}), node.outputs, strict=True)
    return [constant(data, value.name) for data, value in results]
