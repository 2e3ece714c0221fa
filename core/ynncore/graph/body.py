"""Cutting a `Body` out of a graph, and putting its nodes back on other values."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from ynncore.graph.graph import Graph
from ynncore.graph.node import Body, Node, Value, constant, nodes_of
from ynncore.graph.operator import placeholders
from ynncore.ir.types import Data

Change = Callable[[Node, tuple[Value, ...]], Sequence[Value] | None]
"""Takes a node and what stands for its inputs, and gives what stands for its outputs. None keeps the node."""
Labels = Callable[[Node], tuple[str | None, Sequence[str | None]]]
"""Gives a name for a node, and names for its outputs."""


def own_names(node: Node) -> tuple[str | None, Sequence[str | None]]:
    return node.name, node.output_names


def unnamed(node: Node) -> tuple[str | None, Sequence[str | None]]:
    return None, ()


def rebuild(nodes: Iterable[Node], replaced: Mapping[Value, Value], change: Change) -> dict[Value, Value]:
    """What stands for each value once `replaced` and `change` are applied. An untouched node is shared."""
    new = dict(replaced)
    for node in nodes:
        inputs = tuple(new.get(value, value) for value in node.inputs)
        results = change(node, inputs)
        if results is None and inputs != node.inputs:
            results = Node(
                node.operator, inputs, node.name, node.output_names, node.origins, node.site
            ).outputs
        new.update(zip(node.outputs, results or node.outputs, strict=False))
    return new


def rebuild_graph(graph: Graph, change: Change) -> tuple[Graph, dict[Value, Value]]:
    """The graph with `change` applied, and what each of its values became."""
    new = rebuild(graph.nodes, {value: value for value in graph.values}, change)
    outputs = {name: new[value] for name, value in graph.outputs.items()}
    return graph.with_outputs(outputs), new


def changed(body: Body, inputs: Sequence[Value], change: Change) -> Body:
    """The body on the placeholders `inputs`, with `change` applied."""
    new = rebuild(body.nodes, dict(zip(body.inputs, inputs, strict=True)), change)
    return Body.of(inputs, [new.get(value, value) for value in body.outputs])


def close(
    operands: Sequence[Value], results: Sequence[Value], labels: Labels = own_names
) -> tuple[Body, tuple[Value, ...]]:
    """The body that leads from `operands` to `results`, and the values that its inputs stand for.

    Those are the operands, and then the other inputs and constants that it reads.

    >>> from ynncore.graph.node import TensorType, scalar
    >>> from ynncore.ir.expr import Op
    >>> from ynncore.ir.types import DType
    >>> from ynncore.ops.pointwise.elementwise import Math
    >>> x = Value(TensorType(DType.F32, (4,)), "x")
    >>> body, sources = close([x], [Math(Op.ADD)(x, scalar(1, DType.F32))])
    >>> body.nodes, sources
    ((add,), (f32[4], f32[]))
    """
    given = set(operands)
    nodes = nodes_of(results, stop=given)
    read = dict.fromkeys((*(value for node in nodes for value in node.inputs), *results))
    sources = (*operands, *(value for value in read if value not in given and value.producer is None))
    inputs = placeholders(value.type for value in sources)
    new = dict(zip(sources, inputs, strict=True))
    for node in nodes:
        twin = Node(
            node.operator, tuple(new[value] for value in node.inputs), *labels(node), site=node.source
        )
        for old, made in zip(node.outputs, twin.outputs, strict=True):
            new.setdefault(old, made)  # An operand stays one, even if its producer is inside.
    return Body.of(inputs, [new[value] for value in results]), sources


def expand(body: Body, inputs: Sequence[Value], labels: Labels = own_names) -> list[Value]:
    """The body's results as new nodes on `inputs`, whose types may differ from its placeholders'."""

    def copy(node: Node, operands: list[Value]) -> Sequence[Value]:
        return Node(node.operator, tuple(operands), *labels(node)).outputs

    return body.replay(inputs, copy, lambda value: value)


def body_graph(body: Body, constants: Mapping[int, tuple[str, Data]]) -> Graph:
    """The body as a graph. `constants` has a name and contents for some of its inputs, by position."""
    inputs = list(body.inputs)
    for position, (name, data) in constants.items():
        inputs[position] = constant(data, name, inputs[position].type.quantization)
    results = expand(body, inputs)
    outputs = {f"result{position}": value for position, value in enumerate(results)}
    return Graph(outputs, [value for value in inputs if value.is_input])


def within(scope: str) -> Labels:
    """Labels that put a body's names inside a scope: "scope/name"."""

    def labels(node: Node) -> tuple[str | None, Sequence[str | None]]:
        return node.name and f"{scope}/{node.name}", [n and f"{scope}/{n}" for n in node.output_names]

    return labels
