"""A graph as layers: each an operator and the elementwise ones that alone follow it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ynncore.evaluate.graphs import evaluate_values
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.types import Data
from ynncore.ops.movement.layout import Transpose
from ynncore.ops.products.convolution import Conv
from ynncore.ops.products.linear import Matmul
from ynncore.passes.stored_weights import static_values
from ynncore.stages.families import MOVEMENT, family_of
from ynnviz.debug.run.storage import Encoding, changes_storage, core_operator, only_reader, settled

INPUT, WEIGHTED = "input", ("convolution", "matrix product")


def kind_of(node: Node) -> str:
    """What a node computes, whatever its types and the file that it came from."""
    operator = core_operator(node)
    if isinstance(operator, Conv | Matmul):
        return WEIGHTED[isinstance(operator, Matmul)]
    return operator.label


@dataclass(frozen=True, eq=False)
class Layer:
    """`chain` is the first operator's result and those that follow. `depth` counts the products before."""

    kind: str
    weights: int
    depth: int
    chain: list[Value]


class Outline:
    """One graph with its contents on one sample."""

    def __init__(self, graph: Graph, feeds: Mapping[str, Data]) -> None:
        self.graph = graph
        self._contents = dict(evaluate_values(graph, feeds))
        self._static = static_values(graph)
        self.layer_of = {value: Layer(INPUT, 0, 0, [value]) for value in graph.inputs.values()}
        for node in graph.nodes:
            if operands := [value for value in dict.fromkeys(node.inputs) if value not in self._static]:
                self._place(node, operands)
        self.layers = list(dict.fromkeys(self.layer_of.values()))

    def _place(self, node: Node, operands: list[Value]) -> None:
        layer, kind = self.layer_of[operands[0]], kind_of(node)
        moves = family_of(node) == MOVEMENT and len(operands) == 1
        follows = (
            changes_storage(node)
            or isinstance(core_operator(node), Transpose)
            or (family_of(node) == "elementwise" and kind not in WEIGHTED)
            or (moves and layer.kind == INPUT)
        )
        if (
            follows
            and len(operands) == len(node.outputs) == 1
            and only_reader(self.graph, operands[0]) is node
            and self.size(node.outputs[0]) == self.size(operands[0])
        ):
            layer.chain.append(node.outputs[0])
            self.layer_of[node.outputs[0]] = layer
            return
        depth = max(self.layer_of[value].depth for value in operands) + (kind in WEIGHTED)
        weights = self.size(node.inputs[1]) if kind in WEIGHTED else 0
        for value in node.outputs:
            self.layer_of[value] = Layer(MOVEMENT if moves else kind, weights, depth, [value])

    def settled(self, value: Value) -> Value:
        return settled(self.graph, value)

    def size(self, value: Value) -> int:
        return self._contents[value].size

    def real(self, value: Value) -> Data:
        return Encoding.of(self.graph, value).numbers(self._contents[value])
