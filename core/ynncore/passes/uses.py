"""Who reads each value, kept up to date while a graph is being rewritten."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value


class Uses:
    """A reader that the sweep has not reached yet still names old values; `current` translates them."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.readers = {value: dict.fromkeys(nodes) for value, nodes in graph.consumers.items()}
        self.live = set(graph.nodes)
        self._outputs = set(graph.outputs.values())
        self._moved: dict[Value, Value] = {}

    def current(self, value: Value) -> Value:
        while value in self._moved:
            value = self._moved[value]
        return value

    def shared(self, value: Value, *readers: Node) -> str | None:
        """Why `readers` cannot absorb the value, if anything else needs it."""
        name = (value.producer and value.producer.name) or value.name or value
        if value in self._outputs:
            return f"'{name}' is also an output"
        for other in self.readers[value]:
            if other not in readers:
                described = self._graph.describe(other) if other in self._graph.node_names else other
                return f"'{name}' is also read by {described}"
        return None

    def add(self, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self.live.add(node)
            for value in node.inputs:
                self.readers.setdefault(value, {})[node] = None
            for value in node.outputs:
                self.readers[value] = {}

    def move(self, old: Value, new: Value) -> None:
        """Hand all of a value's readers to another."""
        self._moved[old] = new
        self.readers.setdefault(new, {}).update(self.readers.pop(old))
        if old in self._outputs:
            self._outputs.remove(old)
            self._outputs.add(new)

    def release(self, node: Node) -> list[Node]:
        """Remove the node and every producer that only it needed. Gives them all, readers first."""
        removed = [node]
        self.live.remove(node)
        for reader in removed:
            for value in map(self.current, reader.inputs):
                readers, producer = self.readers[value], value.producer
                readers.pop(reader, None)
                if not readers and producer and producer in self.live and not self._is_needed(producer):
                    self.live.remove(producer)
                    removed.append(producer)
        return removed

    def release_unread(self, nodes: Sequence[Node]) -> list[Node]:
        """`release` each of the nodes whose results nothing reads."""
        removed = []
        for node in reversed(nodes):
            if node in self.live and not self._is_needed(node):
                removed += self.release(node)
        return removed

    def _is_needed(self, node: Node) -> bool:
        return any(self.readers[value] or value in self._outputs for value in node.outputs)
