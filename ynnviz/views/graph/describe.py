"""Nodes and values in words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Unknown
from ynncore.graph.quantization import Quantization
from ynncore.stages.families import FAMILIES, family_of
from ynnviz.views import style

FAMILY_COLOURS = dict(
    zip(
        FAMILIES,
        (style.BLUE, style.GREEN, style.ORANGE, style.PURPLE, style.YELLOW, style.VERMILION),
        strict=True,
    )
)
_LONGEST_NAME = 44


def short_name(name: str, limit: int = _LONGEST_NAME) -> str:
    """A name too long for its place. Scopes with no number go first, since numbers tell blocks apart.

    >>> short_name("encoder/layer.4/intermediate/dense/matmul", 36)
    '…/layer.4/intermediate/dense/matmul'
    >>> short_name("encoder.layer.4.intermediate.dense", 26)
    '….4.intermediate.dense'
    """
    separator = "/" if "/" in name else "."
    parts = name.split(separator)
    for place, part in enumerate(parts[:-1][:16]):
        if len(name) > limit and not re.search(r"\d", part):
            parts[place] = "…"
            name = re.sub(f"(…[{separator}])+", f"…{separator}", separator.join(parts))
    return style.shorten(name if len(name) <= limit or not parts[-1] else parts[-1], limit)


def attribute_text(value: object) -> str:
    if isinstance(value, Enum):
        return value.name.lower()
    if isinstance(value, tuple):
        return f"({','.join(map(attribute_text, value))})"
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def attribute_texts(node: Node) -> list[str]:
    return [
        name.replace("_", " ") + ("" if value is True else f" {attribute_text(value)}")
        for name, value in node.operator.attributes.items()
        if not isinstance(value, Quantization)  # The result's type shows it.
    ]


def type_text(value: Value) -> str:
    """The type, with its quantization."""
    quantization = value.type.quantization
    return f"{value.type}" if quantization is None else f"{value.type} {quantization}"


def constant_text(value: Value) -> str:
    """A single number as itself, and any other constant as its type."""
    assert value.data is not None
    if value.data.size != 1 or value.type.quantization is not None:
        return str(value.type)
    return attribute_text(value.data.item())


def source_texts(node: Node) -> list[str]:
    """Where the node was written, and what its file calls it."""
    site, texts = node.source, []
    if site.module_class:
        texts.append(f"in {site.module or 'the model'}, a {site.module_class.rpartition('.')[2]}")
    if site.line:
        texts.append(str(site.line))
    if site.file_name and site.file_name != node.name:
        texts.append(f"in the file: {style.shorten(site.file_name, 200)}")
    return texts


def node_details(graph: Graph, node: Node) -> str:
    """Everything about a node, one fact a line."""
    lines = [graph.describe(node), *(style.shorten(text, 200) for text in attribute_texts(node))]
    if isinstance(node.operator, Unknown):
        lines.append(node.operator.reason)
    lines += source_texts(node)
    for value in node.inputs[:12]:
        lines.append(
            f"{'in' if value.data is None else 'constant'} {graph.value_names[value]}: {type_text(value)}"
        )
    lines += [f"out {graph.value_names[value]}: {type_text(value)}" for value in node.outputs[:12]]
    return "\n".join(map(style.printable, lines))


def operator_list(graph: Graph, nodes: Sequence[Node], limit: int = 4) -> str:
    """Such as "conv2d 'stem', relu and 2 more"."""
    names = [
        f"{node.operator.label} '{short_name(node.name)}'"
        if node.name
        else short_name(graph.node_names.get(node, node.operator.label))
        for node in nodes[:limit]
    ]
    return ", ".join(names) + (f" and {len(nodes) - limit} more" if len(nodes) > limit else "")


def work_label(graph: Graph, nodes: Sequence[Node]) -> str:
    """The operator that does the most work by its kind, and the kinds of those that run with it."""
    main, *others = sorted(nodes, key=lambda node: FAMILIES.index(family_of(node)))
    inlined = [node.operator.label for node in others] if len(others) < 3 else [f"{len(others)} more"]
    return " + ".join((operator_list(graph, [main]), *inlined))
