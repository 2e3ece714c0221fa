"""What the graph can be coloured by, beyond the time and the work that the script adds up itself.

A colouring has one of `values` for each authored node, or None. With `classes`, a list of (label, colour),
a value is a place in that list. Otherwise it is a number, and a group shows the largest in it.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import cycle
from typing import Any

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.stages.families import family_of
from ynnviz.views import style
from ynnviz.views.explorer.details import sample
from ynnviz.views.graph.describe import FAMILY_COLOURS

Colouring = dict[str, Any]


def by_class(graph: Graph, kinds: Mapping[Node, str], colours: Mapping[str, str]) -> Colouring:
    """A group takes the first of `colours` that any of its nodes has."""
    present = set(kinds.values())
    labels = [label for label in colours if label in present]
    classes = [(label, colours[label], style.ink_on(colours[label])) for label in labels]
    return {"values": [labels.index(kinds[node]) for node in graph.nodes], "classes": classes}


def by_number(graph: Graph, numbers: Mapping[Node, float], unit: str = "") -> Colouring:
    """JSON has no infinity or NaN, so those go as text."""
    values = [numbers.get(node) for node in graph.nodes]
    return {"values": [v if v is None or math.isfinite(v) else str(v) for v in values], "unit": unit}


def by_family(graph: Graph) -> Colouring:
    order = sorted(FAMILY_COLOURS, key=lambda family: family != "cannot run")
    colours = {family: style.tint(FAMILY_COLOURS[family], 0.25) for family in order}
    return by_class(graph, {node: family_of(node) for node in graph.nodes}, colours)


def by_element_type(graph: Graph) -> Colouring:
    kinds = {node: str(node.outputs[0].type).partition("[")[0] for node in graph.nodes}
    hues = zip(dict.fromkeys(kinds.values()), cycle(style.SERIES))
    return by_class(graph, kinds, {kind: style.tint(hue, 0.4) for kind, hue in hues})


def by_sparsity(graph: Graph) -> Colouring:
    """The share of zeros in each operator's largest weights."""
    shares = {}
    for node in graph.nodes:
        weights = [(value.data, value) for value in node.inputs if value.data is not None and value.rank > 1]
        if weights:
            data, value = max(weights, key=lambda pair: pair[0].size)
            quantization = value.type.quantization
            zero = quantization.zero_point.item() if quantization and quantization.axis is None else 0
            shares[node] = 100 * float(np.mean(sample(data) == zero)) if data.size else 0.0
    return by_number(graph, shares, "% zeros")
