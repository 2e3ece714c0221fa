"""All the memory that a runtime holds, by what it is for."""

from __future__ import annotations

import math

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ir.traverse import resolve


def weight_bytes(graph: Graph) -> dict[Node, int]:
    """The bytes of each operator's constants. One that several read counts for the first."""
    sizes: dict[Node, int] = {}
    for value in graph.values:
        if value.producer is None and not value.is_input and (readers := graph.consumers[value]):
            elements = math.prod(resolve(extent, {}) for extent in value.shape)
            sizes[readers[0]] = sizes.get(readers[0], 0) + elements * value.dtype.bits // 8
    return sizes
