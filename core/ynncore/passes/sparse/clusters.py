"""XNNPACK's cluster analysis: which parts of a graph are worth running as sparse code, and why not."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.passes.sparse.roles import Role, Unfit, is_pointwise, role_of
from ynncore.passes.stored_weights import contents, static_values


@dataclass(frozen=True)
class Filter:
    """The counts of one 1×1 convolution."""

    node: Node
    zeros: int
    weights: int


@dataclass(frozen=True, eq=False, repr=False)
class Cluster:
    """Connected nodes, in the graph's order, with their roles. The last is the leader."""

    roles: Mapping[Node, Role]
    filters: tuple[Filter, ...]
    obstacle: str | None
    """What is wrong with its shape, whatever its weights."""

    @property
    def leader(self) -> Node:
        return next(reversed(tuple(self.roles)))

    @property
    def zeros(self) -> int:
        return sum(item.zeros for item in self.filters)

    @property
    def weights(self) -> int:
        return sum(item.weights for item in self.filters)

    @property
    def share(self) -> float:
        """The share of zeros in its 1×1 filters."""
        return self.zeros / max(self.weights, 1)

    @property
    def accepted(self) -> bool:
        return self.obstacle is None and 3 * self.zeros > 2 * self.weights

    @property
    def reason(self) -> str:
        if self.obstacle or not self.filters:
            return self.obstacle or "it has no 1×1 filter"
        return (
            f"{self.zeros:,} of the {self.weights:,} weights in its 1×1 filters are zero, "
            f"which is {'' if self.accepted else 'not '}more than two thirds"
        )

    def __repr__(self) -> str:
        return f"{'accepted' if self.accepted else 'rejected'}, because {self.reason}"


@dataclass(frozen=True, eq=False)
class Sparsity:
    """`unfit` says why each node outside the clusters has no role, leaving out work on constants."""

    clusters: tuple[Cluster, ...]
    unfit: Mapping[Node, str]


def find_clusters(graph: Graph) -> Sparsity:
    """Clusters grow backwards from their exits. Nodes that have a role but reach no exit are grouped too."""
    analysis = _Analysis(graph)
    return Sparsity(tuple(map(analysis.judge, analysis.components())), analysis.unfit)


class _Analysis:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.static = graph, static_values(graph)
        self.outputs = set(graph.outputs.values())
        self.roles: dict[Node, Role] = {}
        self.unfit: dict[Node, str] = {}
        for node in graph.nodes:
            if not self.static.issuperset(node.inputs):
                role = role_of(node, graph, self.static)
                if isinstance(role, Unfit):
                    self.unfit[node] = role.reason
                else:
                    self.roles[node] = role
        self.reaches_exit: set[Node] = set()
        for node, role in reversed(self.roles.items()):
            if role is Role.INTERIOR_OR_EXIT:
                self.roles[node] = role = Role.INTERIOR if node in self.reaches_exit else Role.EXIT
            if role is Role.EXIT or node in self.reaches_exit:
                self.reaches_exit.update((node, *self.feeders(node)))

    def planes(self, node: Node) -> list[Value]:
        """The operands that the node needs as planes."""
        return [] if self.roles[node] is Role.ENTRY else [v for v in node.inputs if v not in self.static]

    def feeders(self, node: Node) -> Iterator[Node]:
        """The producers that can give it those planes."""
        for value in self.planes(node):
            if value.producer and self.roles.get(value.producer, Role.EXIT) is not Role.EXIT:
                yield value.producer

    def components(self) -> list[list[Node]]:
        leaders = {node: node for node in self.roles}

        def leader(node: Node) -> Node:
            while leaders[node] is not node:
                leaders[node] = leaders[leaders[node]]
                node = leaders[node]
            return node

        for node in self.roles:
            for feeder in self.feeders(node):
                if (feeder in self.reaches_exit) == (node in self.reaches_exit):
                    leaders[leader(feeder)] = node
        members: dict[Node, list[Node]] = {}
        for node in self.roles:
            members.setdefault(leader(node), []).append(node)
        return list(members.values())

    def judge(self, members: list[Node]) -> Cluster:
        filters = []
        for node in filter(is_pointwise, members):
            data = contents(node.inputs[1])
            filters.append(Filter(node, data.size - int(np.count_nonzero(data)), data.size))
        roles = {node: self.roles[node] for node in members}
        return Cluster(roles, tuple(filters), next(self.obstacles(roles), None))

    def obstacles(self, members: Mapping[Node, Role]) -> Iterator[str]:
        describe = self.graph.describe
        for node in members:
            for value in self.planes(node):
                if value.producer is None:
                    yield (
                        f"{describe(node)} reads the input '{value.name}', but only an entry may: "
                        "a 3×3 convolution with stride 2 on 3 channels"
                    )
                elif members.get(value.producer, Role.EXIT) is Role.EXIT and node in self.reaches_exit:
                    yield f"{describe(node)} reads {self.outsider(value.producer)}"
        has_exit = Role.EXIT in members.values()
        lacking = "" if has_exit else "it has no exit (a global average pool or depth_to_space): "
        for node, role in members.items():
            if role is Role.EXIT:
                continue
            if node.outputs[0] in self.outputs:
                yield f"{lacking}the result of {describe(node)} is an output"
            for reader in self.graph.consumers[node.outputs[0]]:
                if members.get(reader, Role.ENTRY) is Role.ENTRY:
                    yield f"{lacking}the result of {describe(node)} is read by {self.outsider(reader)}"

    def outsider(self, node: Node) -> str:
        if node in self.unfit:
            return f"{self.graph.describe(node)}, which cannot join: {self.unfit[node]}"
        if self.roles[node] is Role.INTERIOR:
            return f"{self.graph.describe(node)}, which leads to no exit"
        return f"{self.graph.describe(node)}, which is an {self.roles[node].value}"
