"""The three forms of a graph: authored, decomposed and optimized."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ynncore.graph.graph import Graph, Names
from ynncore.graph.node import Node, Value
from ynncore.ops.user.calls import FunctionCall
from ynncore.passes.history import History
from ynncore.passes.rebuild import relabel

FORMS = ("authored", "decomposed", "optimized")
Path = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Form:
    """Each node of `graph` has the authored nodes that it stands for, and the scopes that it lies in."""

    graph: Graph
    origins: dict[Node, tuple[Node, ...]]
    paths: dict[Node, Path]


def authored_form(graph: Graph) -> Form:
    """The graph as written, in which each call of a function is a group."""
    return _expanded(graph, lambda node: isinstance(node.operator, FunctionCall))


def decomposed_form(graph: Graph) -> Form:
    """Only primitives, with a group for each composite."""
    return _expanded(graph, lambda node: True)


def optimized_form(history: History) -> Form:
    graph = history.graph
    return Form(graph, {node: node.authored for node in graph.nodes}, graph.lookup.scopes)


def _title(node: Node, name: str, path: Path) -> str:
    """A composite's operator, and its name without the scopes around it."""
    own = name.lstrip("/").removeprefix("".join(path))
    return own if own.startswith(node.operator.label) else f"{node.operator.label} '{own}'"


def _expanded(graph: Graph, opens: Callable[[Node], bool]) -> Form:
    scopes = graph.lookup.scopes
    if not any(opens(node) and node.signature.decomposition for node in graph.nodes):
        return Form(graph, {node: (node,) for node in graph.nodes}, scopes)
    origins: dict[Node, tuple[Node, ...]] = {}
    paths: dict[Node, Path] = {}

    def add(node: Node, inputs: tuple[Value, ...], owner: Node, path: Path, name: str) -> Sequence[Value]:
        parts = node.signature.decomposition
        if parts is None or not parts.nodes or not opens(node):
            twin = relabel(node, inputs, name, node.output_names if node is owner else (), ())
            origins[twin], paths[twin] = (owner,), path
            return twin.outputs
        known = dict(zip(parts.inputs, inputs, strict=True))
        inner = (*path, f"{_title(node, name, path)} ")
        names: Names[Node] = Names()
        for part in parts.nodes:
            own = names.assign(part, part.name or part.operator.label)
            operands = tuple(known.get(value, value) for value in part.inputs)
            results = add(part, operands, owner, inner, name if len(parts.nodes) == 1 else own)
            known.update(zip(part.outputs, results, strict=True))
        return [known.get(value, value) for value in parts.outputs]

    new: dict[Value, Value] = {}
    for node, name in graph.node_names.items():
        results = add(node, tuple(new.get(value, value) for value in node.inputs), node, scopes[node], name)
        new.update(zip(node.outputs, results, strict=True))
    outputs = {name: new.get(value, value) for name, value in graph.outputs.items()}
    return Form(Graph(outputs, tuple(graph.inputs.values())), origins, paths)
