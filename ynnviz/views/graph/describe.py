"""Nodes and values in words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from enum import Enum
from weakref import WeakKeyDictionary

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Signature, Value
from ynncore.graph.operator import Unknown
from ynncore.graph.quantization import Quantization
from ynncore.ir.expr import Apply, Guard, Op, Previous, Read, Reduce
from ynncore.ir.opaque import Opaque
from ynncore.ir.stage import Stage
from ynncore.ir.traverse import walk
from ynncore.stages.node_work import node_stages
from ynnviz.views import style

FAMILIES = {
    "weighted sum": style.BLUE,
    "reduction": style.GREEN,
    "elementwise": style.ORANGE,
    "data movement": style.PURPLE,
    "Python function": style.YELLOW,
    "cannot run": style.VERMILION,
}
"""Kinds of operator and their colours. A composite is of the first kind that any of its parts is."""

_LONGEST_NAME = 36
_families: WeakKeyDictionary[Signature, str] = WeakKeyDictionary()


def family_of(node: Node) -> str:
    """A key of `FAMILIES`, read from the operator's definition, so that a user's own operator has one."""
    if isinstance(node.operator, Unknown):
        return "cannot run"
    if node.signature not in _families:
        parts = node.signature.decomposition
        found = set(map(family_of, parts.nodes)) if parts else set(map(_stage_family, node_stages(node)))
        _families[node.signature] = next((name for name in FAMILIES if name in found), "data movement")
    return _families[node.signature]


def _stage_family(stage: Stage) -> str:
    if isinstance(stage, Opaque):
        return "Python function"
    body = stage.body
    parts = list(walk(body))
    if any(isinstance(part, Reduce | Previous) for part in parts):
        products = any(isinstance(part, Apply) and part.op is Op.MUL for part in parts)
        return "weighted sum" if products and len(stage.sources) > 1 else "reduction"
    while isinstance(body, Guard):
        body = body.then
    return "data movement" if isinstance(body, Read) else "elementwise"


def short_name(name: str, limit: int = _LONGEST_NAME) -> str:
    """Scopes with no number in them go first, since numbers tell repeated blocks apart.

    TFLite joins the names of all that it fused with semicolons, and the first says the most.

    >>> short_name("/encoder/layer.4/intermediate/dense/MatMul")
    '…/layer.4/intermediate/dense/MatMul'
    >>> short_name("/encoder/layer.4/intermediate/dense/MatMul", 26)
    '…/layer.4/…/dense/MatMul'
    """
    name = name if len(name) <= limit else name.split(";")[0] or name
    parts = name.split("/")
    for place, part in enumerate(parts[:-1][:16]):
        if len(name) > limit and not re.search(r"\d", part):
            parts[place] = "…"
            name = re.sub("(…/)+", "…/", "/".join(parts))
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


def node_details(graph: Graph, node: Node) -> str:
    """Everything about a node, one fact a line."""
    lines = [graph.describe(node), *(style.shorten(text, 200) for text in attribute_texts(node))]
    if isinstance(node.operator, Unknown):
        lines.append(node.operator.reason)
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
    main, *others = sorted(nodes, key=lambda node: list(FAMILIES).index(family_of(node)))
    inlined = [node.operator.label for node in others] if len(others) < 3 else [f"{len(others)} more"]
    return " + ".join((operator_list(graph, [main]), *inlined))
