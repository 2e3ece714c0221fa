"""What the parts of the `Graph` class share."""

from __future__ import annotations

from typing import Self

from ynncore.graph.graph import Graph


class GraphBase:
    engine: Graph

    @classmethod
    def of(cls, graph: Graph) -> Self:
        """The facade for an engine graph."""
        facade = cls.__new__(cls)
        facade.engine = graph
        return facade
