"""Putting a function's operators in place of its calls."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.graph.body import expand, rebuild_graph, within
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ops.user.calls import FunctionCall, Subgraph
from ynncore.passes.rule import Outcome, rule


@rule(Subgraph, merges=False)
def inline_function(node: Node) -> Outcome:
    """f(x) -> the operators of f, on x"""
    assert isinstance(node.operator, Subgraph)
    return tuple(expand(node.operator.body, node.inputs, within(str(node.name))))


def inline_calls(graph: Graph) -> tuple[Graph, dict[str, Value]]:
    """The graph with no calls, and its tensors by every name that they had: "call/tensor" inside a call."""
    tensors = {name: value for value, name in graph.value_names.items()} | graph.outputs
    if not any(isinstance(node.operator, FunctionCall) for node in graph.nodes):
        return graph, tensors
    inner: dict[str, Value] = {}

    def inline(call: FunctionCall, inputs: Sequence[Value], scope: str) -> list[Value]:
        def copy(node: Node, operands: list[Value]) -> Sequence[Value]:
            path = f"{scope}/{node.name or node.operator.label}"
            paths = within(scope)(node)[1]
            if isinstance(node.operator, FunctionCall):
                made: Sequence[Value] = inline(node.operator, operands, path)
            else:
                made = Node(
                    node.operator, tuple(operands), path, paths, site=node.source.within(scope)
                ).outputs
            inner.update({path: made[0]} | {p: value for p, value in zip(paths, made, strict=False) if p})
            return made

        return call.body.replay(inputs, copy, lambda value: value)

    def change(node: Node, inputs: Sequence[Value]) -> list[Value] | None:
        if isinstance(node.operator, FunctionCall):
            return inline(node.operator, inputs, graph.node_names[node])
        return None

    inlined, new = rebuild_graph(graph, change)
    return inlined, inner | {name: new[value] for name, value in tensors.items()}
