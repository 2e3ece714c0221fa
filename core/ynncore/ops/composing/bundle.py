"""Several operators as one node, for an operator from a file that is a few of ours in a row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ynncore.graph.body import close, expand, unnamed
from ynncore.graph.node import Body, Node, Value, nodes_of
from ynncore.graph.operator import Composite
from ynncore.ops.movement.indexing import Copy
from ynncore.text import snake_case


@dataclass(frozen=True)
class Bundle(Composite):
    """The operators of `body`, under the label `kind`."""

    kind: str
    body: Body

    @property
    def label(self) -> str:
        return self.kind

    @property
    def attributes(self) -> dict[str, Any]:
        return {}

    def decompose(self, *inputs: Value) -> list[Value]:
        return expand(self.body, inputs)


def as_one_node(
    kind: str,
    results: Mapping[str, Value],
    operands: Sequence[Value],
    name: str | None,
    bundle: type[Bundle] = Bundle,
) -> Node:
    """One node with outputs of these names, in place of the nodes that lead from `operands` to them."""
    given = set(operands)
    outputs = [Copy()(value) if value in given else value for value in results.values()]
    nodes = nodes_of(outputs, stop=given)
    if len(nodes) == 1 and len(outputs) == len(set(outputs) & set(nodes[0].outputs)):
        names = dict(zip(outputs, results, strict=True))
        return Node(nodes[0].operator, nodes[0].inputs, name, [names.get(v) for v in nodes[0].outputs])
    read = {value for node in nodes for value in node.inputs}
    body, inputs = close([value for value in dict.fromkeys(operands) if value in read], outputs, unnamed)
    return Node(bundle(snake_case(kind), body), inputs, name, list(results))
