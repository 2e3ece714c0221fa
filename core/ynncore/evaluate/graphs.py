"""Graphs evaluated with NumPy, node by node."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ynncore.errors import RunError
from ynncore.evaluate.arrays import evaluate_arrays
from ynncore.graph.feeds import as_inputs, bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.instantiate import arrays_for, instantiate
from ynncore.graph.limits import within_memory
from ynncore.graph.node import Node, Value
from ynncore.graph.variants import fitted
from ynncore.ir.types import Data


def evaluate_node(node: Node, inputs: Sequence[Data], sizes: Mapping[str, int]) -> list[Data]:
    """The node's outputs, which may be read-only views of its inputs."""
    arrays = arrays_for(node)
    return evaluate_arrays(instantiate(node, arrays), dict(zip(arrays, inputs, strict=True)), sizes)


def evaluate_values(graph: Graph, feeds: Mapping[str, Any]) -> Iterator[tuple[Value, Data]]:
    """Every value with its contents, in order. Each is dropped once its last reader has run."""
    graph.require_known_operators()
    inputs = as_inputs(graph, feeds)
    sizes = bind_sizes(graph, {name: array.shape for name, array in inputs.items()})
    live = {graph.inputs[name]: array for name, array in inputs.items()}
    live |= {value: value.data for value in graph.values if value.data is not None}
    yield from list(live.items())
    for node in graph.nodes:
        try:
            with within_memory(graph.describe(node)):
                results = evaluate_node(node, [live[value] for value in node.inputs], sizes)
        except RunError as error:
            raise RunError(f"{graph.describe(node)}: {error}") from error.__cause__
        for value, result in zip(node.outputs, results, strict=True):
            live[value] = result
            yield value, result
        for value in {*node.inputs, *node.outputs}:
            if graph.consumers[value][-1:] in ((), (node,)):
                del live[value]


def evaluate(graph: Graph, feeds: Mapping[str, Any]) -> dict[str, Data]:
    """The graph's outputs as fresh arrays."""
    graph = fitted(graph, feeds)
    wanted = set(graph.outputs.values())
    results = {value: data for value, data in evaluate_values(graph, feeds) if value in wanted}
    with within_memory("the outputs"):
        return {name: np.array(results[value], order="C") for name, value in graph.outputs.items()}
