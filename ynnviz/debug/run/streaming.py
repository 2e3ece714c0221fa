"""Every tensor of a graph in turn, for calibration. A node is compiled where its runs repay that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ynncore.graph.feeds import as_inputs, bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.types import Data
from ynncore.passes.stored_weights import unpacking
from ynnviz.debug.run.blocks import Compiler, CutGraph


class TensorStream:
    """For a graph that is to run about `runs` times. Each tensor is dropped once its last reader has run."""

    def __init__(self, graph: Graph, runs: int) -> None:
        self._graph = graph
        self._cut = CutGraph(graph, [value for value in graph.values if not unpacking(value)], Compiler(runs))
        self._last_readers = {value: block for block in self._cut.blocks for value in block.operands}

    def __call__(self, feeds: Mapping[str, Any]) -> Iterator[tuple[Value, Data]]:
        inputs = as_inputs(self._graph, feeds)
        sizes = bind_sizes(self._graph, {name: data.shape for name, data in inputs.items()})
        live = {self._graph.inputs[name]: data for name, data in inputs.items()}
        yield from list(live.items())
        for block in self._cut.blocks:
            results = self._cut.run(block, live, sizes)
            yield from results.items()
            live.update(results)
            for value in (*block.operands, *results):
                if self._last_readers.get(value, block) is block:
                    del live[value]
