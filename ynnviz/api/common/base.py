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


def ends_of(graph: Graph) -> tuple[str, str]:
    """The inputs and the outputs in words, such as "x f32[N,4]"."""
    inputs, outputs = (
        ", ".join(f"{name} {value}" for name, value in values.items())
        for values in (graph.inputs, graph.outputs)
    )
    return inputs or "nothing", outputs
