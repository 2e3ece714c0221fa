"""A graph under the names proposed for its nodes, with the file's own names kept beside them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.graph.site import Site
from ynncore.passes.rebuild import relabel

_MADE_UP_CONSTANT = re.compile(r"[/;:]|^\d+$|^[^.]*_\d+$")
_WEIGHTED = ("conv", "dense", "matmul", "gemm")


@dataclass(frozen=True)
class Proposal:
    """A name, which need not be unique, and whatever else the exporter recorded of the node."""

    name: str
    separator: str
    site: Site = field(default_factory=Site)


def renamed(graph: Graph, proposals: Mapping[Node, Proposal], keep_file_names: bool = True) -> Graph:
    """Inputs and outputs keep their names. With `keep_file_names`, no name changes what it means."""
    if not proposals:
        return graph
    namer = _Namer(graph, proposals, keep_file_names)
    new: dict[Value, Value] = {}
    for node in graph.nodes:
        if node in proposals:
            twin = namer.renamed_node(node, new)
        else:  # Its name may have been counted off, and must not move up when others leave the count.
            name = node.name or (graph.node_names[node] if node.operator.label in namer.counted else None)
            twin = relabel(node, tuple(new.get(x, x) for x in node.inputs), name, node.output_names, ())
        new.update(zip(node.outputs, twin.outputs, strict=True))
        for value in node.inputs:
            new.setdefault(value, value)
    outputs = {name: new.get(value, value) for name, value in graph.outputs.items()}
    return graph.with_outputs(outputs)


def has_weights(node: Node) -> bool:
    return any(kind in node.operator.label for kind in _WEIGHTED) and "convert" not in node.operator.label


class _Namer:
    def __init__(self, graph: Graph, proposals: Mapping[Node, Proposal], keep_file_names: bool) -> None:
        self.graph, self.proposals, self.keep_file_names = graph, proposals, keep_file_names
        self.counted = {node.operator.label for node in proposals if not node.name}
        self.ports = {*graph.inputs.values(), *graph.outputs.values()}
        self.suffixes: dict[str, int] = {}
        self.holders: dict[str, set[Node | Value]] = {}
        """What each name in use means."""
        for node, name in graph.node_names.items():
            if keep_file_names or node not in proposals:
                self.holders.setdefault(name, set()).add(node)
        for name, value in (*graph.outputs.items(), *((n, v) for v, n in graph.value_names.items())):
            if keep_file_names or value in self.ports or value.producer not in proposals:
                self.holders.setdefault(name, set()).add(value.producer or value)

    def claim(self, wish: str, holder: Node | Value) -> str:
        name = wish
        while not self.holders.setdefault(name, {holder}) <= {holder}:
            self.suffixes[wish] = self.suffixes.get(wish, 0) + 1
            name = f"{wish}_{self.suffixes[wish]}"
        return name

    def renamed_node(self, node: Node, new: dict[Value, Value]) -> Node:
        """Also puts into `new` the constants that are first read here, named after the node."""
        proposal, old_names = self.proposals[node], self.graph.value_names
        name = self.claim(proposal.name, node)
        names: dict[Value, str] = {}
        for place, value in enumerate(node.inputs):
            is_free = value.data is not None and value not in new and value not in self.ports
            if is_free and value.name and _MADE_UP_CONSTANT.search(value.name):
                names[value] = self.claim(f"{name}{proposal.separator}{_role(node, place)}", value)
                new[value] = replace(value, name=names[value])
        for place, value in enumerate(node.outputs):
            if value in self.ports:
                names[value] = old_names[value]
            else:
                names[value] = name if len(node.outputs) == 1 else self.claim(f"{name}:{place}", node)
        site = proposal.site
        if self.keep_file_names:
            changed = tuple((old_names[x], shown) for x, shown in names.items() if old_names[x] != shown)
            site = replace(site, file_name=self.graph.node_names[node], file_tensors=changed)
        inputs = tuple(new.get(value, value) for value in node.inputs)
        return relabel(node, inputs, name, [names[value] for value in node.outputs], (), site)


def _role(node: Node, place: int) -> str:
    return {1: "weights", 2: "bias"}.get(place, "constant") if has_weights(node) else "constant"
