"""Finding the constant behind an operator's weights, through the converts that files put in between."""

from __future__ import annotations

from ynncore.evaluate.graphs import evaluate_node
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.types import Data
from ynncore.ops.movement.indexing import Copy
from ynncore.ops.movement.layout import Reshape, Transpose
from ynncore.ops.pointwise.elementwise import Convert
from ynncore.ops.products.convolution import Conv
from ynncore.ops.quantized.convert import Dequantize
from ynncore.ops.quantized.dynamic import DequantizeLinear

_LONGEST_PATH = 8
_PRESENTING = (Copy, Convert, Reshape, Transpose, Dequantize, DequantizeLinear)


def unpacking(value: Value) -> tuple[Value, list[Node]] | None:
    """The constant that the value is stored as, and the nodes that turn it into the value, in order."""
    path: list[Node] = []
    while (node := value.producer) is not None and len(path) < _LONGEST_PATH:
        if not isinstance(node.operator, _PRESENTING) or not all(map(unpacking, node.inputs[1:])):
            return None
        path.append(node)
        value = node.inputs[0]
    return None if value.data is None else (value, path[::-1])


def contents(value: Value) -> Data:
    """The elements of a value that `unpacking` finds a constant for."""
    found = unpacking(value)
    assert found is not None and found[0].data is not None
    data = found[0].data
    for node in found[1]:
        (data,) = evaluate_node(node, [data, *map(contents, node.inputs[1:])], {})
    return data


def static_values(graph: Graph) -> set[Value]:
    """The values that do not depend on the inputs."""
    static = {value for value in graph.values if value.data is not None}
    for node in graph.nodes:
        if static.issuperset(node.inputs):
            static.update(node.outputs)
    return static


def window_of(conv: Conv, weights: Value) -> tuple[object, ...]:
    """The filter's size along each spatial axis."""
    return weights.shape[2:] if conv.channels_first else weights.shape[1:-1]
