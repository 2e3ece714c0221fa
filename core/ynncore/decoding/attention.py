"""Finding a decoder's attention weights, also inside operators that do all of attention."""

from __future__ import annotations

from collections.abc import Sequence

from ynncore.decoding.model import computed_from
from ynncore.errors import UnsupportedError
from ynncore.graph.body import expand, rebuild_graph, within
from ynncore.graph.graph import Graph
from ynncore.graph.node import Body, Node, Value
from ynncore.ops.statistics.normalization import Softmax


def attention_weights(graph: Graph) -> tuple[Graph, dict[str, Value]]:
    """The graph with its attention operators opened, and by name each softmax over a number of tokens."""
    while any(map(_body_with_softmax, graph.nodes)):
        graph = _opened(graph)
    varying = computed_from(graph, list(graph.inputs.values()))
    results = (node.outputs[0] for node in graph.nodes if type(node.operator) is Softmax)
    weights = {graph.value_names[x]: x for x in results if x in varying and not isinstance(x.shape[-1], int)}
    if not weights:
        raise UnsupportedError("this model has no softmax over its tokens, so it has no attention weights.")
    return graph, weights


def _opened(graph: Graph) -> Graph:
    def change(node: Node, inputs: tuple[Value, ...]) -> Sequence[Value] | None:
        body = _body_with_softmax(node)
        return None if body is None else expand(body, inputs, within(graph.node_names[node]))

    return rebuild_graph(graph, change)[0]


def _body_with_softmax(node: Node) -> Body | None:
    body = node.signature.decomposition
    has_softmax = body and any(
        type(each.operator) is Softmax or _body_with_softmax(each) for each in body.nodes
    )
    return body if has_softmax else None
