"""Finding nodes that compute what an earlier node already does."""

from __future__ import annotations

from collections.abc import Container, Hashable

import numpy as np

from ynncore.graph.node import Node, Value
from ynncore.graph.operator import Composite, Primitive

_SAMPLES = 16


class Duplicates:
    """Constants count as equal by content. They are read in full only once a sample of them agrees."""

    name = "merge_common_subgraphs"
    formula = "f(x), f(x) -> one f(x)"

    def __init__(self, live: Container[Node]) -> None:
        self._live = live
        self._seen: dict[Hashable, Node] = {}

    def find(self, node: Node) -> Node | None:
        """An earlier node with the same results. Without one, this node is remembered."""
        if not isinstance(node.operator, Primitive | Composite):
            return None
        key = (node.operator, *map(_fingerprint, node.inputs))
        twin = self._seen.get(key)
        if twin and twin in self._live and all(map(_same, node.inputs, twin.inputs)):
            return twin
        self._seen[key] = node
        return None


def _fingerprint(value: Value) -> Hashable:
    if value.data is None:
        return value
    return value.type, value.data.flat[:: value.data.size // _SAMPLES + 1].tobytes()


def _same(left: Value, right: Value) -> bool:
    if left.data is None or right.data is None or left is right:
        return left is right
    bits = f"u{left.data.itemsize}"
    return np.array_equal(left.data.view(bits), right.data.view(bits))
