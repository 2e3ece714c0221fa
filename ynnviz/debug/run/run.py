"""One graph on one set of inputs, with every tensor computed when it is asked for."""

from __future__ import annotations

import math
from collections import Counter, OrderedDict
from collections.abc import Container, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ynncore.errors import RunError
from ynncore.evaluate.graphs import evaluate_named
from ynncore.graph.feeds import as_inputs, bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value, nodes_of, symbols_in
from ynncore.graph.variants import fitted
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.ordering import topological
from ynncore.passes.stored_weights import static_values

KEPT_BYTES = 256 << 20
"""How much of the tensors computed so far a run keeps for the next question."""


def nodes_between(known: Container[Value], wanted: Iterable[Value]) -> list[Node]:
    """The nodes that compute `wanted` from inputs, constants and `known` values, producers first."""
    return topological(
        [value.producer for value in wanted if value.producer],
        lambda node: [value.producer for value in node.inputs if value.producer and value not in known],
    )


def run_node(graph: Graph, node: Node, inputs: Sequence[Data], sizes: MutableMapping[str, int]) -> list[Data]:
    return evaluate_named(graph.describe(node), node, inputs, sizes)


def read_only(data: Any) -> Data:
    view = np.asarray(data).view()
    view.flags.writeable = False
    return view


class Run:
    """Holds a copy of the inputs, and the most recently used tensors up to `KEPT_BYTES`."""

    def __init__(
        self, graph: Graph, feeds: Mapping[str, Any], sizes: Mapping[str, int] | None = None
    ) -> None:
        """`sizes` are for a graph cut out of another, whose inputs do not tell them."""
        self.graph = graph = fitted(graph, feeds)
        self.nodes = tuple(node for node in graph.nodes if node not in graph.blocked)
        """Those that can run."""
        self.feeds = {name: read_only(data.copy()) for name, data in as_inputs(graph, feeds).items()}
        shapes = {name: data.shape for name, data in self.feeds.items()}
        self.sizes = bind_sizes(graph, shapes) if sizes is None else dict(sizes)
        self.names = graph.lookup.tensors
        self.given = {graph.inputs[name]: data for name, data in self.feeds.items()}
        self.given |= {value: value.data for value in graph.values if value.data is not None}
        self._kept: OrderedDict[Value, Data] = OrderedDict()
        self.kept_bytes = 0

    def has_feeds(self, feeds: Mapping[str, Any]) -> bool:
        pairs = ((data, self.feeds[name]) for name, data in as_inputs(self.graph, feeds).items())
        return all(new.shape == old.shape and new.tobytes() == old.tobytes() for new, old in pairs)

    def derived(self, graph: Graph) -> Run:
        """A run on the same inputs of a graph that shares values with this one, which it need not compute."""
        run = Run(graph, self.feeds, self.sizes)
        run._kept, run.kept_bytes = self._kept.copy(), self.kept_bytes
        run.given |= self.given
        return run

    def shape(self, value: Value) -> tuple[int, ...]:
        if not self.sizes.keys() >= symbols_in(value.shape):
            return self[value].shape  # Computing it binds the sizes that come from data.
        return tuple(resolve(extent, self.sizes) for extent in value.shape)

    def __getitem__(self, value: Value) -> Data:
        if value in self.given:
            return self.given[value]
        if value in self._kept:
            self._kept.move_to_end(value)
            return self._kept[value]
        if value.producer in self.graph.blocked:
            self.graph.require_known_operators([value])
        nodes = nodes_of([value], stop=self._kept.keys() | self.given.keys())
        return next(data for made, data in self._compute(nodes) if made is value)

    def is_fused(self, value: Value) -> bool:
        """NumPy fuses nothing."""
        return False

    def results(self) -> Iterator[tuple[Value, Data]]:
        """Every operator's outputs, in order."""
        return self._compute(self.nodes)

    def activations(self) -> Iterator[tuple[Value, Data]]:
        """The inputs and then the results, but for those that only prepare weights."""
        weights = static_values(self.graph).difference(self.graph.outputs.values())
        yield from ((value, self[value]) for value in self.graph.inputs.values())
        yield from ((value, data) for value, data in self.results() if value not in weights)

    def look_ahead(self) -> None:
        """Compute the whole graph now if all of it can be kept, so that later questions are quick."""
        made = [value for node in self.nodes for value in node.outputs]
        if self.graph.data_sizes:
            return  # How much there is to keep is known only afterwards.
        if sum(math.prod(self.shape(value)) * value.dtype.bytes for value in made) <= KEPT_BYTES:
            with suppress(RunError):  # It is raised again for a tensor that depends on the failure.
                for _ in self.results():
                    pass

    def _compute(self, nodes: Sequence[Node]) -> Iterator[tuple[Value, Data]]:
        readers = Counter(value for node in nodes for value in node.inputs)
        made = {value for node in nodes for value in node.outputs}
        live = {value: self[value] for value in readers if value not in made}
        for node in nodes:
            if all(value in self._kept for value in node.outputs):
                results = [self._kept[value] for value in node.outputs]
            else:
                results = run_node(self.graph, node, [live[value] for value in node.inputs], self.sizes)
            for value in node.inputs:
                readers[value] -= 1
                if not readers[value]:
                    del live[value]
            for value, data in zip(node.outputs, map(read_only, results), strict=True):
                if readers[value]:
                    live[value] = data
                self._keep(value, data)
                yield value, data

    def _keep(self, value: Value, data: Data) -> None:
        if value not in self._kept:
            self._kept[value] = data
            self.kept_bytes += data.nbytes
        while self.kept_bytes > KEPT_BYTES and len(self._kept) > 1:
            self.kept_bytes -= self._kept.popitem(last=False)[1].nbytes
