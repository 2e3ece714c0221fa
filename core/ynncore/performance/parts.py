"""A model as a tree of its parts, by module or by role across layers, over which any figure adds up."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass

from ynncore.graph.graph import Graph
from ynncore.graph.lookup import Scopes
from ynncore.graph.node import Node
from ynncore.graph.site import SourceLine
from ynncore.performance.roles import roles_of

_LAYER_NUMBER = re.compile(r"^((?:\w*(?:block|layer|stage|unit|cell)s?_?)?)\d+(?=[./]$)", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Part:
    """`path` is its whole name, and `name` the end that tells it apart. `nodes` include its children's."""

    name: str
    path: str
    nodes: tuple[Node, ...]
    children: tuple[Part, ...] = ()

    def total(self, amounts: Mapping[Node, float]) -> float:
        return sum(amounts.get(node, 0) for node in self.nodes)

    def ranked(self, amounts: Mapping[Node, float]) -> list[Part]:
        """The children that have any of the amount, the largest first."""
        return sorted((c for c in self.children if c.total(amounts)), key=lambda c: -c.total(amounts))


def by_module(graph: Graph) -> Part:
    """Modules within modules, down to single operators."""
    return Part("model", "model", graph.nodes, _children(_paths(graph), "", 0))


def by_role(graph: Graph) -> Part:
    """Roles, and in each its modules. Those that differ only in a layer's number are one, with a * for it."""
    roles: dict[str, dict[Node, Scopes]] = {}
    paths, names = _paths(graph), {name.lstrip("/") for name in graph.node_names.values()}
    for node, role in roles_of(graph).items():
        roles.setdefault(role, {})[node] = _across_layers(paths[node], names)
    children = (
        Part(role, role, tuple(members), _children(members, "", 0)) for role, members in roles.items()
    )
    return Part("model", "model", graph.nodes, tuple(children))


def _across_layers(path: Scopes, names: Container[str]) -> Scopes:
    """A bare number that ends a node's name is a step of a sequence, as in mlp.0 and mlp.3, and stays."""
    parts = []
    for depth, part in enumerate(path, 1):
        is_step = part[:-1].isdecimal() and "".join(path[:depth])[:-1] in names
        parts.append(part if is_step else _LAYER_NUMBER.sub(r"\1*", part))
    return (*parts[:-1], re.sub(r"_\d+(?=.$)", "", parts[-1]))


def by_line(graph: Graph) -> dict[SourceLine, list[Node]]:
    """The nodes that each line of source made, in the order of the files and their lines."""
    lines: dict[SourceLine, list[Node]] = {}
    for node in graph.nodes:
        if line := node.source.line:
            lines.setdefault(line, []).append(node)
    return dict(sorted(lines.items(), key=lambda entry: (entry[0].file, entry[0].number)))


def has_scopes(graph: Graph) -> bool:
    return any(graph.lookup.scopes.values())


def _paths(graph: Graph) -> dict[Node, Scopes]:
    """Each node's scopes and then its own name, which is its operator's if it is named as its scope."""
    paths = {}
    for node, name in graph.node_names.items():
        scopes = graph.lookup.scopes[node]
        own = name.lstrip("/").removeprefix("".join(scopes)[:-1]).lstrip("./") or node.operator.label
        paths[node] = (*scopes, f"{own}/")
    return paths


def _children(paths: Mapping[Node, Scopes], prefix: str, depth: int) -> tuple[Part, ...]:
    """A scope that holds only one other is one part with it."""
    groups: dict[str, dict[Node, Scopes]] = {}
    for node, path in paths.items():
        if len(path) > depth:
            groups.setdefault(path[depth], {})[node] = path
    parts = []
    for members in groups.values():
        first, end = next(iter(members.values())), depth + 1
        while end < len(first) and all(
            path[end : end + 1] == first[end : end + 1] for path in members.values()
        ):
            end += 1
        name = "".join(first[depth:end])
        inner = _children(members, prefix + name, end)
        start = depth
        while start and first[start][0] in "*0123456789":  # A number needs the scope that it counts in.
            start -= 1
        shown = "".join(first[start:end])
        parts.append(Part(shown[:-1], (prefix + name)[:-1], tuple(members), inner))
    return tuple(parts)
