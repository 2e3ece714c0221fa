"""Several operators as one node, for an operator from a file that is a short recipe over ours."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Composite, Operator
from ynncore.ops.movement.indexing import Copy
from ynncore.ordering import topological
from ynncore.text import snake_case


@dataclass(frozen=True)
class Bundle(Composite):
    """Each of `steps` in turn: an operator and its operands.

    Operands and `results` are positions among the inputs followed by the steps' outputs.
    """

    kind: str
    steps: tuple[tuple[Operator, tuple[int, ...]], ...]
    results: tuple[int, ...]

    @property
    def label(self) -> str:
        return self.kind

    @property
    def attributes(self) -> dict[str, Any]:
        return {}

    def decompose(self, *inputs: Value) -> list[Value]:
        values = list(inputs)
        for operator, operands in self.steps:
            values += Node(operator, tuple(values[position] for position in operands)).outputs
        return [values[position] for position in self.results]


def as_one_node(kind: str, results: Mapping[str, Value], operands: Sequence[Value], name: str | None) -> Node:
    """One node with outputs of these names, in place of the nodes that lead from `operands` to them."""
    given = set(operands)
    outputs = [Copy()(value) if value in given else value for value in results.values()]

    def producers(values: Sequence[Value]) -> list[Node]:
        return [value.producer for value in values if value not in given and value.producer is not None]

    nodes = topological(producers(outputs), lambda node: producers(node.inputs))
    if len(nodes) == 1 and len(outputs) == len(set(outputs) & set(nodes[0].outputs)):
        names = dict(zip(outputs, results, strict=True))
        return Node(nodes[0].operator, nodes[0].inputs, name, [names.get(v) for v in nodes[0].outputs])
    made = dict.fromkeys(value for node in nodes for value in node.outputs)
    read = dict.fromkeys((*(value for node in nodes for value in node.inputs), *outputs))
    inputs = tuple(
        value for value in dict.fromkeys((*operands, *read)) if value in read and value not in made
    )
    positions = {value: position for position, value in enumerate((*inputs, *made))}
    steps = tuple((node.operator, tuple(positions[value] for value in node.inputs)) for node in nodes)
    label = snake_case(kind)
    return Node(
        Bundle(label, steps, tuple(positions[value] for value in outputs)), inputs, name, list(results)
    )
