"""Which nodes post-training quantization moves to integers."""

from __future__ import annotations

from collections.abc import Collection, Container

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.expr import Op
from ynncore.ops.movement.indexing import BorderPad, Copy
from ynncore.ops.movement.layout import Concatenate, Pad, Slice, Transpose
from ynncore.ops.movement.shaping import Shuffle, Split
from ynncore.ops.pointwise.activations import Elu, Gelu, HardSigmoid, Hardswish, LeakyRelu, Mish, Prelu, Swish
from ynncore.ops.pointwise.elementwise import Clamp, Math
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.ops.spatial.pooling import AveragePool, MaxPool
from ynncore.ops.spatial.resize import Resize
from ynncore.ops.statistics.normalization import BatchNorm
from ynncore.ops.statistics.reductions import Mean
from ynncore.passes.rules.layout import RESHAPES
from ynncore.passes.stored_weights import static_values, unpacking

RANGE_KEEPING = (*RESHAPES, Copy, Transpose, Slice, BorderPad, MaxPool, Shuffle, Split)
"""Operators whose results are elements of their one operand, and so keep its scale and zero point."""
_TOLERANT = (Pad, Concatenate, AveragePool, Mean, Resize, BatchNorm, Clamp)
_ACTIVATIONS = (Elu, Gelu, HardSigmoid, Hardswish, LeakyRelu, Mish, Prelu, Swish)
_ARITHMETIC = {Math(op) for op in (Op.ADD, Op.SUB, Op.MUL, Op.MIN, Op.MAX, Op.SIGMOID, Op.TANH)}


def has_float_weights(node: Node) -> bool:
    """Whether the node is a convolution or a matrix product whose weights are stored as floats."""
    if not isinstance(node.operator, Conv | Matmul) or not all(v.dtype.is_float for v in node.inputs):
        return False
    found = unpacking(node.inputs[1])
    return (
        found is not None and found[0].dtype.is_float and node.inputs[1].rank >= 2 and 0 not in found[0].shape
    )


class Choice:
    """The weighted layers, and the cheap operators that lie between them.

    Such an operator is chosen if its operands are integers anyway and a chosen node reads its result, so
    that quantizing it saves converts. What follows the last layer, such as a softmax, stays in float.
    """

    def __init__(self, graph: Graph, kept: Container[Node], calibrated: Container[Value]) -> None:
        self.graph, self._static = graph, static_values(graph)
        self._outputs = set(graph.outputs.values())
        usable = [
            node
            for node in graph.nodes
            if node not in kept
            and self.operands(node)
            and all(value in calibrated for value in (*self.operands(node), *node.outputs))
        ]
        self.layers = set(filter(has_float_weights, usable))
        self._layer_operands = {node.inputs[0] for node in self.layers}
        pending = [node for node in usable if tolerates_integers(node)]
        self.nodes = self.layers.union(pending)
        while pending:
            node = pending.pop()
            if node in self.nodes and node not in self.layers and not self._saves_converts(node):
                self.nodes.remove(node)
                pending += [value.producer for value in node.inputs if value.producer]
                pending += [reader for value in node.outputs for reader in graph.consumers[value]]

    def operands(self, node: Node) -> list[Value]:
        """The values that the node would read as int8 activations."""
        inputs = node.inputs[:1] if isinstance(node.operator, Conv | Matmul) else node.inputs
        return [value for value in inputs if value.dtype.is_float and value not in self._static]

    def gives_integers(self, node: Node) -> bool:
        """Whether nothing needs the node's results as floats."""
        return self._outputs.isdisjoint(node.outputs) and all(
            reader in self.nodes and not (reader in self.layers and value in reader.inputs[1:])
            for value in node.outputs
            for reader in self.graph.consumers[value]
        )

    def activation_of(self, node: Node, kept: Collection[Node]) -> Node | None:
        """The clamp that alone reads the node's result, and so can narrow its range."""
        readers = self.graph.consumers[node.outputs[0]]
        if len(node.outputs) > 1 or len(readers) != 1 or node.outputs[0] in self._outputs:
            return None
        is_free = isinstance(readers[0].operator, Clamp) and readers[0] not in kept
        return readers[0] if is_free else None

    def _saves_converts(self, node: Node) -> bool:
        readers = (reader for value in node.outputs for reader in self.graph.consumers[value])
        return not self.nodes.isdisjoint(readers) and all(
            value.producer in self.nodes or value in self._layer_operands for value in self.operands(node)
        )


def tolerates_integers(node: Node) -> bool:
    operator = node.operator
    return isinstance(operator, (*RANGE_KEEPING, *_TOLERANT, *_ACTIVATIONS)) or operator in _ARITHMETIC


def reads_tokens(layer: Node) -> bool:
    """Whether the layer is a matrix product over the rows of a sequence, flattened or not."""
    if not isinstance(layer.operator, Matmul) or layer.operator.transpose_a:
        return False
    x = layer.inputs[0]
    if x.producer is not None and isinstance(x.producer.operator, RESHAPES):
        sequence = x.producer.inputs[0]
        if sequence.rank == 3 and sequence.shape[-1] == x.shape[-1]:
            return True
    return x.rank >= 3
