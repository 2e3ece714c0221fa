"""From the names that users give to the nodes that they mean."""

from __future__ import annotations

from collections.abc import Iterable

from ynncore.errors import ArgumentError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.hints import names_like


def nodes_named(graph: Graph, names: str | Iterable[str], caller: str) -> list[Node]:
    """The node that has each name, or else the one that produces the tensor or output of that name."""
    tensors = {name: value for value, name in graph.value_names.items()} | graph.outputs
    known = {name: value.producer for name, value in tensors.items() if value.producer}
    known |= {name: node for node, name in graph.node_names.items()}
    wanted = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    for name in wanted:
        if not isinstance(name, str):
            raise ArgumentError(f"{caller}: an operator's name must be a string, not {type(name).__name__}.")
        if name in known:
            continue
        if name in tensors:
            raise ArgumentError(
                f"{caller}: '{name}' is an input or a constant. Name an operator that reads it."
            )
        raise ArgumentError(f"{caller}: no operator is named {name!r}.{names_like(name, known)}")
    return [known[name] for name in wanted]
