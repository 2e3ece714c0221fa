"""The model's parts and its source lines, as the script's icicle chart and its Source tab read them."""

from __future__ import annotations

from typing import Any

from ynncore.graph.graph import Graph
from ynncore.performance.parts import Part, by_line, by_module, by_role
from ynnviz.views import style
from ynnviz.views.markup import NodeIds
from ynnviz.views.profile.parts import ROLE_COLOURS


def part_trees(graph: Graph) -> dict[str, Any]:
    """A part lists only the nodes that none of its children has. `colours` go by role."""
    ids = NodeIds(graph)

    def entry(part: Part) -> dict[str, Any]:
        inner = {node for child in part.children for node in child.nodes}
        return {
            "name": style.printable(part.name),
            "path": style.printable(part.path),
            "own": ids(node for node in part.nodes if node not in inner),
            "children": list(map(entry, part.children)),
        }

    return {"role": entry(by_role(graph)), "module": entry(by_module(graph)), "colours": ROLE_COLOURS}


def source_lines(graph: Graph) -> list[dict[str, Any]]:
    ids = NodeIds(graph)
    return [
        {
            "place": style.printable(f"{line.file}:{line.number}"),
            "text": style.printable(line.text),
            "ids": ids(nodes),
        }
        for line, nodes in by_line(graph).items()
    ]
