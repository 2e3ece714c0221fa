"""What a saved file keeps of where its nodes came from: their modules, lines and names in the first file.

It is one JSON entry in each such node's metadata. A line's text is left out, since models get shared.
"""

from __future__ import annotations

import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ynncore.graph.body import rebuild_graph
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.graph.site import Site, SourceLine
from ynncore.passes.rebuild import relabel

if TYPE_CHECKING:
    from onnx import ModelProto

_KEY = "ynnviz.source"


def write_sites(graph: Graph, model: ModelProto) -> None:
    """`model` was made from `graph`, and has a node under each of its nodes' names."""
    nodes = {name: node for node, name in graph.node_names.items()}
    for saved in model.graph.node:
        node = nodes.get(saved.name)
        if node is not None and (node.source.module is not None or node.source.file_name is not None):
            gives_result = saved.output[0] == graph.value_names[node.outputs[0]]
            saved.metadata_props.add(key=_KEY, value=json.dumps(_facts(node, gives_result)))


def _facts(node: Node, gives_result: bool) -> dict[str, Any]:
    site = node.source
    facts: dict[str, Any] = {"module": site.module, "class": site.module_class, "call": site.call}
    if site.line is not None:
        facts["line"] = [site.line.file, site.line.number]
    if node.name == node.authored[0].name:  # Otherwise a rewrite has made it, to serve that node.
        is_result = site.is_result and gives_result and len(node.authored) == 1
        facts |= {"is_result": is_result, "name": site.file_name, "tensors": dict(site.file_tensors)}
    return facts


def with_saved_sites(graph: Graph, model: ModelProto) -> Graph:
    entries = ((node.name, entry) for node in model.graph.node for entry in node.metadata_props)
    sites = {name: _parsed(entry.value) for name, entry in entries if entry.key == _KEY}

    def change(node: Node, inputs: tuple[Value, ...]) -> tuple[Value, ...]:
        return relabel(node, inputs, node.name, node.output_names, (), sites.get(node.name or "")).outputs

    return rebuild_graph(graph, change)[0] if sites else graph


def _parsed(text: str) -> Site | None:
    """None for an entry that is damaged, which costs the model nothing but these notes."""
    try:
        facts: Any = json.loads(text)
        texts = (None if facts.get(key) is None else str(facts[key]) for key in ("module", "class", "name"))
        module, module_class, name = texts
        site = Site(
            None, module, module_class, int(facts.get("call", 0)), facts.get("is_result") is True, name
        )
        tensors = tuple((old, str(shown)) for old, shown in facts.get("tensors", {}).items())
        line = SourceLine(str(facts["line"][0]), int(facts["line"][1]), "") if "line" in facts else None
    except (ValueError, TypeError, AttributeError, LookupError, OverflowError, RecursionError):
        return None
    return replace(site, line=line, file_tensors=tensors)
