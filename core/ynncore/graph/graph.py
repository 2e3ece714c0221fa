"""A graph: named outputs and whatever they reach."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Generic, TypeVar

from ynncore.errors import ArgumentError, UnsupportedError
from ynncore.graph.lookup import Lookup
from ynncore.graph.node import Node, Value, nodes_of
from ynncore.graph.operator import Unknown

T = TypeVar("T")


class Names(Generic[T]):
    """Hands out distinct names, adding _1, _2, ... to one that is taken."""

    def __init__(self) -> None:
        self.of: dict[T, str] = {}
        self.owner: dict[str, T] = {}
        self._suffix: dict[str, int] = {}

    def assign(self, item: T, wish: str) -> str:
        if item not in self.of:
            name = wish
            while name in self.owner:
                self._suffix[wish] = self._suffix.get(wish, 0) + 1
                name = f"{wish}_{self._suffix[wish]}"
            self.of[item], self.owner[name] = name, item
        return self.of[item]


class Graph:
    """Immutable. `inputs` fixes the inputs' order and keeps those that no output needs."""

    def __init__(self, outputs: Mapping[str, Value], inputs: Sequence[Value] = ()) -> None:
        self.outputs = dict(outputs)
        self.nodes: tuple[Node, ...] = tuple(nodes_of(list(self.outputs.values())))
        used = (value for node in self.nodes for value in (*node.inputs, *node.outputs))
        self.values: tuple[Value, ...] = tuple(dict.fromkeys((*inputs, *used, *self.outputs.values())))
        self.inputs: dict[str, Value] = {}
        for value in self.values:
            if value.is_input and self.inputs.setdefault(value.name or "", value) is not value:
                raise ArgumentError(
                    f"two different inputs are named '{value.name}'. Rename one, or use one for both."
                )

    @cached_property
    def consumers(self) -> dict[Value, tuple[Node, ...]]:
        """The distinct nodes that read each value."""
        readers: dict[Value, list[Node]] = {value: [] for value in self.values}
        for node in self.nodes:
            for value in dict.fromkeys(node.inputs):
                readers[value].append(node)
        return {value: tuple(nodes) for value, nodes in readers.items()}

    @cached_property
    def node_names(self) -> dict[Node, str]:
        """A distinct name for each node: its own if it is the first to have it, else a numbered one."""
        names: Names[Node] = Names()
        for node in self.nodes:
            if node.name and node.name not in names.owner:
                names.assign(node, node.name)
        return {node: names.assign(node, node.name or node.operator.label) for node in self.nodes}

    @cached_property
    def value_names(self) -> dict[Value, str]:
        """A distinct name for each value. An unnamed one is called after its output or its node."""
        names: Names[Value] = Names()
        named = ((value.name, value) for value in self.values if value.name)
        for name, value in (*self.inputs.items(), *self.outputs.items(), *named):
            if name not in names.owner:
                names.assign(value, name)
        for node in self.nodes:
            for value in node.outputs:
                names.assign(value, value.name or self.node_names[node])
        return {value: names.assign(value, value.name or "constant") for value in self.values}

    @cached_property
    def lookup(self) -> Lookup:
        """The nodes and tensors under every name that stands for them, and the nodes' scopes."""
        return Lookup(self.node_names, self.value_names, self.outputs)

    def __getstate__(self) -> dict[str, object]:
        """Producers go first, so that pickle never recurses down a long chain."""
        return {"nodes": self.nodes, "values": self.values, "inputs": self.inputs, "outputs": self.outputs}

    def describe(self, node: Node) -> str:
        return f"{node.operator.label} '{self.node_names[node]}'"

    def require_known_operators(self) -> None:
        problems = [
            f"{self.describe(node)}: {node.operator.reason}"
            for node in self.nodes
            if isinstance(node.operator, Unknown)
        ]
        if problems:
            raise UnsupportedError(listing(f"{len(problems)} node(s) cannot run:", problems))


def listing(heading: str, lines: Iterable[str]) -> str:
    return "\n  ".join((heading, *lines))
