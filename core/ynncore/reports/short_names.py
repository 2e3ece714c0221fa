"""Names cut down for a place that already says where they are: a box, or one kernel's code."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ynncore.graph.graph import Graph, Names
from ynncore.ir.stage import Array
from ynncore.lower.kernel import Kernel
from ynncore.reports.labels import Label
from ynncore.stages.families import family_of

_LONGEST = 24


def common_scope(names: Sequence[str]) -> str:
    """What the names all start with, up to a dot or a slash. It leaves no name starting with a number.

    >>> common_scope(["block1/expand", "block1/project"]), common_scope(["net.layer.1", "net.layer.2"])
    ('block1/', 'net.')
    """
    scopes = (names[0][: match.end()] for match in re.finditer("[./]", names[0])) if names else ()
    shared = (
        scope for scope in scopes if all(re.match(rf"{re.escape(scope)}[^\W\d]", name) for name in names)
    )
    return max(shared, key=len, default="")


def scope_of(graph: Graph, labels: Sequence[Label]) -> str:
    """The common scope of the labels' main operators."""
    return common_scope([graph.node_names.get(node, "") for label in labels for node in label.nodes[:1]])


def outside(text: str, scope: str) -> str:
    """A label or a sentence, with the scope taken off each name in it.

    >>> outside("border for block1/conv", "block1/")
    'border for conv'
    """
    return re.sub(f"(?:^|(?<=[ '])){re.escape(scope)}", "", text) if scope else text


def code_names(graph: Graph, kernel: Kernel, labels: Mapping[str, Label]) -> dict[Array, str]:
    """A short, distinct identifier for each of a kernel's stages and buffers."""
    scope = scope_of(graph, [labels[stage.name] for stage in kernel.stages])
    held = {access.source: meant.source for access, meant in kernel.elements.items()}
    held |= {stage.array: stage.array for stage in kernel.stages} | kernel.arguments
    names: Names[Array] = Names()
    for array in (*(stage.array for stage in kernel.stages), *held.values()):
        text = _telling_name(graph, array.name, labels.get(array.name))
        words = re.findall(r"\w+", outside(text, scope)) or ["array"]
        while len("_".join(words)) > _LONGEST and len(words) > 1:
            del words[0]
        names.assign(array, "_".join(words)[-_LONGEST:])
    return {buffer: names.of[array] for buffer, array in held.items()}


def _telling_name(graph: Graph, name: str, label: Label | None) -> str:
    """A stage's label, unless its name is that of an operator that does its main kind of work."""
    if label is None:
        return name
    chiefs = (graph.node_names.get(node) for node in label.nodes if family_of(node) == label.family)
    return name if name in chiefs else label.text
