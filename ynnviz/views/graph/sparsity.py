"""Sparse clusters, drawn on the graph that the user wrote."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from typing import Any

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.passes.sparse.clusters import Cluster, Sparsity
from ynncore.passes.sparse.rewrite import is_stored_sparse
from ynncore.passes.sparse.roles import Role
from ynnviz.views import style
from ynnviz.views.graph.drawing import draw_graph
from ynnviz.views.picture import Picture

_REJECTED = (style.ORANGE, style.PURPLE, style.SKY, style.YELLOW)
_MOST_LISTED = 8


@dataclass(frozen=True, eq=False, repr=False)
class SparsityReport:
    """The analysis of `graph` after it was optimized, so the clusters' nodes have its nodes as origins."""

    graph: Graph
    analysis: Sparsity

    @property
    def clusters(self) -> tuple[Cluster, ...]:
        """Those with a 1×1 filter. The others could not run sparsely with any weights."""
        return tuple(cluster for cluster in self.analysis.clusters if cluster.filters)

    @property
    def unfit(self) -> dict[str, str]:
        """Why each of these nodes cannot be in a cluster, by name."""
        names = self.graph.node_names
        return {names[origin]: why for node, why in self.analysis.unfit.items() for origin in node.authored}

    @property
    def summary(self) -> str:
        if not self.clusters:
            return "no fp32 1×1 convolution can be in a cluster"
        accepted = [cluster for cluster in self.clusters if cluster.accepted]
        filters = [item.node for cluster in accepted for item in cluster.filters]
        text = f"{len(accepted)} of {style.plural(len(self.clusters), 'cluster')} accepted"
        if not filters:
            return text
        stored = sum(map(is_stored_sparse, filters))
        when = "by default" if stored == len(filters) else "with compile(sparse=True)"
        also = f", and the {stored} stored as sparse by default" * (0 < stored < len(filters))
        return f"{text} · sparse code runs {style.plural(len(filters), '1×1 filter')} {when}{also}"

    @cached_property
    def picture(self) -> Picture:
        fills: dict[Node, str] = {}
        notes = {self._shown(node): why for node, why in self.analysis.unfit.items() if self._borders(node)}
        legend = []
        for number, cluster in enumerate(self.clusters, 1):
            colour = style.GREEN if cluster.accepted else _REJECTED[(number - 1) % len(_REJECTED)]
            legend.append((_verdict(number, cluster), style.tint(colour, 0.6)))
            filters = {item.node: item for item in cluster.filters}
            for node, role in cluster.roles.items():
                fills |= dict.fromkeys(node.authored, style.tint(colour, 0.6 if node in filters else 0.25))
                if item := filters.get(node):
                    notes[self._shown(node)] = f"{style.percent(item.zeros / max(item.weights, 1))} zeros"
                elif role is not Role.INTERIOR:
                    notes[self._shown(node)] = role.value
            leader = self._shown(cluster.leader)
            role_text = "exit, " * (cluster.roles[cluster.leader] is Role.EXIT)
            outcome = "accepted" if cluster.accepted else "rejected"
            notes[leader] = (
                f"{role_text}leader of cluster {number}: {style.percent(cluster.share)} zeros, {outcome}"
            )
        if len(legend) > _MOST_LISTED:
            legend[_MOST_LISTED:] = [(f"and {len(legend) - _MOST_LISTED} more in .clusters", style.NEUTRAL)]
        return draw_graph(
            self.graph, fills=fills, notes=notes, title="Sparsity", caption=self.summary, legend=legend
        )

    @cached_property
    def _neighbours(self) -> set[Node | None]:
        members = {node for cluster in self.clusters for node in cluster.roles}
        producers = {value.producer for node in members for value in node.inputs}
        readers = (n for n in self.analysis.unfit if any(value.producer in members for value in n.inputs))
        return producers.union(readers)

    def _borders(self, node: Node) -> bool:
        return node in self._neighbours or not self.clusters

    def _shown(self, node: Node) -> Node:
        """The authored node that carries the note of one that merged several."""
        names = self.graph.node_names
        return next((origin for origin in node.authored if names[origin] == node.name), node.authored[-1])

    def save(self, path: str | PathLike[str]) -> None:
        """Write the drawing as .svg, .png, .pdf, .dot or .html."""
        self.picture.save(path)

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        return self.picture._repr_mimebundle_() | {"text/plain": repr(self)}

    def __repr__(self) -> str:
        verdicts = (_verdict(number, cluster) for number, cluster in enumerate(self.clusters, 1))
        return "\n".join((self.summary, *verdicts))


def _verdict(number: int, cluster: Cluster) -> str:
    size = style.plural(len(cluster.roles), "operator")
    return f"cluster {number} ({size}, {style.percent(cluster.share)} zeros): {cluster}"
