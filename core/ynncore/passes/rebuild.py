"""Deriving one graph from another, node by node, so that names and origins survive."""

from __future__ import annotations

from collections.abc import Container, Sequence
from dataclasses import replace

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value, nodes_of
from ynncore.graph.operator import Operator
from ynncore.graph.site import Site


def derive(node: Node, inputs: Sequence[Value], operator: Operator | None = None) -> Node:
    """A node that stands for `node`, under its name, on other inputs or with another operator."""
    return Node(operator or node.operator, tuple(inputs), node.name, node.output_names, node.authored)


def relabel(
    node: Node,
    inputs: tuple[Value, ...],
    name: str | None,
    output_names: Sequence[str | None],
    origins: tuple[Node, ...],
    site: Site | None = None,
) -> Node:
    """The node's operator on `inputs`. Where their types are unchanged, nothing is inferred again."""
    if [value.type for value in inputs] != [value.type for value in node.inputs]:
        return Node(node.operator, inputs, name, output_names, origins, site)
    twin = object.__new__(Node)
    names = dict(enumerate(output_names))
    outputs = tuple(Value(value.type, names.get(i), twin) for i, value in enumerate(node.outputs))
    vars(twin).update(vars(node), inputs=inputs, outputs=outputs)
    vars(twin).update(name=name, output_names=output_names, origins=origins, site=site)
    return twin


def named_copy(graph: Graph, node: Node, inputs: tuple[Value, ...], origins: tuple[Node, ...]) -> Node:
    """A node of `graph` on other inputs, with the names that the graph gave it spelled out."""
    names = tuple(graph.value_names[value] for value in node.outputs)
    return relabel(node, inputs, graph.node_names[node], names, origins)


def adopt(
    original: Node, results: Sequence[Value], known: Container[Value]
) -> tuple[tuple[Node, ...], tuple[Value, ...]]:
    """The nodes between `known` values and `results`, labelled as standing for `original`.

    Also gives the labelled results, which take over the names of the original's outputs. A node made
    by `derive` keeps its own name and origins.
    """

    names = {new: old.name for old, new in zip(original.outputs, results, strict=True) if new not in known}
    labelled = {value: replace(value, name=name) for value, name in names.items() if value.data is not None}
    fresh = nodes_of(results, stop=known)
    name_is_free = all(node.name != original.name for node in fresh)
    nodes = []
    for node in fresh:
        inherits = name_is_free and node is results[0].producer
        twin = relabel(
            node,
            tuple(labelled.get(value, value) for value in node.inputs),
            node.name or (original.name if inherits else None),
            tuple(names.get(value) for value in node.outputs),
            node.origins or original.authored,
        )
        labelled.update(zip(node.outputs, twin.outputs, strict=True))
        nodes.append(twin)
    return tuple(nodes), tuple(labelled.get(value, value) for value in results)


class Rebuilder:
    """Builds a new graph while the caller walks `graph.nodes` in order.

    For each node, call `keep` or `replace`. `rebuilder[value]` is what stands for an old value so far.
    New nodes carry the old one's names, and its authored nodes as `origins`.

    >>> from ynncore.graph.node import TensorType
    >>> from ynncore.ir.types import DType
    >>> from ynncore.ops.pointwise.elementwise import Clamp
    >>> graph = Graph({"y": Clamp(0)(Value(TensorType(DType.F32, (4,)), "x"), name="act")})
    >>> rebuilder = Rebuilder(graph)
    >>> for node in graph.nodes:
    ...     rebuilder.replace(node, Clamp(0, 6)(*rebuilder.inputs(node)))
    >>> [(node, node.origins) for node in rebuilder.finish().nodes]
    [(relu6 'act', (relu 'act',))]
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._new: dict[Value, Value] = {}
        self._built: set[Value] = set()

    def __getitem__(self, value: Value) -> Value:
        return self._new.get(value, value)

    def __setitem__(self, value: Value, new: Value) -> None:
        """Have later readers of an old value, such as a weight, read `new` instead."""
        self._new[value] = new

    def inputs(self, node: Node) -> tuple[Value, ...]:
        return tuple(self[value] for value in node.inputs)

    def keep(self, node: Node) -> Node:
        """Carry the node over, reading whatever now stands for its inputs."""
        twin = named_copy(self.graph, node, self.inputs(node), node.authored)
        self._new.update(zip(node.outputs, twin.outputs, strict=True))
        self._built.update(twin.outputs)
        return twin

    def replace(self, node: Node, *results: Value) -> None:
        """Let `results`, built on new values, stand for the node's outputs. Their types may differ.

        The nodes are copied to label them, so read the results back with `rebuilder[old]`.
        """
        original = named_copy(self.graph, node, node.inputs, node.authored)
        nodes, results = adopt(original, results, self._built)
        self._new.update(zip(node.outputs, results, strict=True))
        self._built.update(value for new in nodes for value in new.outputs)

    def add(self, value: Value, origin: Node) -> Value:
        """A labelled copy of a new value that several nodes will share, such as a converted input."""
        if value.producer is None or value in self._built:
            return value
        original = relabel(value.producer, value.producer.inputs, None, (value.name,), origin.authored)
        nodes, results = adopt(original, value.producer.outputs, self._built)
        self._built.update(output for new in nodes for output in new.outputs)
        return results[value.producer.outputs.index(value)]

    def finish(self, outputs: dict[str, Value] | None = None) -> Graph:
        """The new graph, with the same inputs. `outputs` overrides what stands for the old outputs."""
        found = {name: self[value] for name, value in self.graph.outputs.items()}
        return self.graph.with_outputs(found | (outputs or {}))
