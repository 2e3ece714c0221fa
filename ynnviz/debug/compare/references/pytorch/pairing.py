"""Finding the graph's tensor for each tensor of a module's run.

Exporters fold, fuse and mislabel layers, so equal values are the best evidence. A faulty layer has none.
Its result is found by the module path of its node, and the graph then goes on from the module's tensor, so
that the layers after it agree again.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value, nodes_of
from ynncore.graph.site import Site
from ynncore.ir.types import Data, DType
from ynnviz.debug.compare.pairs import distance, thinned
from ynnviz.debug.compare.references.pytorch.hooks import ModuleCall, Seen, Watch
from ynnviz.debug.compare.sides import Sample
from ynnviz.debug.run.run import Run, run_node
from ynnviz.debug.run.storage import Encoding, changes_storage, settled

SAME = 3e-5
"""The greatest `distance` between two float32 computations of one tensor that counts as evidence."""
_GLANCE = 32


def sites_of(node: Node) -> list[Site]:
    """Where the authored nodes behind a node were written, in order."""
    if node.site is not None or not node.origins:
        return [node.source]
    return [site for origin in node.origins for site in sites_of(origin)]


def _conversions(value: Value) -> list[Value]:
    """The value and those that it was converted from, by nodes that a quantizer added and no module ran."""
    chain = [value]
    while (node := chain[-1].producer) and changes_storage(node) and not (node.site and node.site.module):
        chain.append(node.inputs[0])
    return chain


def _squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(extent for extent in shape if extent != 1)


class ModulePairing:
    """`claims` has the module's tensor for some of the graph's, and `computed` the graph's results."""

    def __init__(
        self, graph: Graph, module: Any, watch: Watch, sample: Sample, ends: Mapping[Value, Seen]
    ) -> None:
        self.graph, self.watch, self._run, self._ends = graph, watch, Run(graph, sample), ends
        self.claims: dict[Value, Seen] = {}
        self.computed: dict[Value, Data] = dict(self._run.given)
        self._live = dict(self.computed)
        self._claimed: set[Seen] = set(ends.values())
        self._read: dict[Node, list[Data]] = {}
        self._index(module)
        for by_path in (False, True):
            for node in graph.nodes:
                self._visit(node, by_path)

    def _index(self, module: Any) -> None:
        canonical = {id(part): path for path, part in module.named_modules()}
        self._paths: dict[str, str] = {
            path: canonical[id(part)] for path, part in module.named_modules(remove_duplicate=False)
        }
        self.nodes_in: dict[str | None, list[Node]] = defaultdict(list)
        for node in self.graph.nodes:
            for path in dict.fromkeys(map(self._path_of, sites_of(node))):
                self.nodes_in[path].append(node)
        self._by_shape: dict[tuple[int, ...], list[Seen]] = defaultdict(list)
        for seen in self.watch.tensors:
            self._by_shape[_squeezed(seen.data.shape)].append(seen)
        self._glances = {seen: _glance(seen.data) for seen in self.watch.tensors}
        self._layers_reading: dict[Seen, list[ModuleCall]] = defaultdict(list)
        self._given_to: dict[Seen, set[str]] = defaultdict(set)
        self._returned_by: dict[Seen, ModuleCall] = {}
        for call in self.watch.calls:
            for seen in call.inputs:
                self._given_to[seen].add(call.path)
                self._layers_reading[seen] += [call] if call.is_layer else []
            self._returned_by.update((seen, call) for seen in call.outputs if seen.owner == call.path)

    def _path_of(self, site: Site) -> str | None:
        """The TorchScript exporter writes "relu_1" for the second call of "relu"."""
        if site.module is None:
            return None
        path = ""
        for part in filter(None, site.module.split(".")):
            options = (f"{path}.{name}".lstrip(".") for name in (part, re.sub(r"_\d+$", "", part)))
            if (found := next((option for option in options if option in self._paths), None)) is None:
                return None
            path = found
        return self._paths[path]

    def _visit(self, node: Node, by_path: bool) -> None:
        self._compute(node)
        for value in node.outputs:
            if value in self.claims or settled(self.graph, value) is not value:
                continue
            converted = (self.claims[source] for source in _conversions(value) if source in self.claims)
            seen = self._ends.get(value) or next(converted, None) or self._with_equal_values(value)
            if seen is None and by_path:
                seen = self._at_the_same_place(value)
            if seen is not None and (by_path or self.gap(value, seen) <= SAME):
                self._claim(value, seen)
                if self.gap(value, seen) > SAME:
                    self._try_missing_layers(value)

    def _compute(self, node: Node) -> None:
        inputs = [self._live[value] for value in node.inputs]
        if node in self._read and all(new is old for new, old in zip(inputs, self._read[node], strict=True)):
            return
        self._read[node] = inputs
        for value, data in zip(
            node.outputs, run_node(self.graph, node, inputs, self._run.sizes), strict=True
        ):
            self.computed[value] = data
            if value not in self.claims:
                self._live[value] = data

    def _claim(self, value: Value, seen: Seen) -> None:
        self.claims[value] = seen
        self._claimed.add(seen)
        if seen.data.size == self.computed[value].size:
            real = _real(seen).reshape(self.computed[value].shape)
            self._live[value] = Encoding.of(self.graph, value).stored(real)

    def real(self, value: Value) -> Data:
        return Encoding.of(self.graph, value).numbers(self.computed[value])

    def gap(self, value: Value, seen: Seen) -> float:
        ours = self.real(value)
        if ours.size != seen.data.size:
            return np.inf
        return distance(ours, _real(seen).reshape(ours.shape)) if ours.size else 0

    def _unclaimed(self, value: Value) -> Iterator[Seen]:
        is_real = value.dtype.is_float or Encoding.of(self.graph, value).quantization is not None
        for seen in self._by_shape.get(_squeezed(self.computed[value].shape), ()):
            if seen not in self._claimed and DType.of(seen.data.dtype).is_float == is_real:
                yield seen

    def _site(self, value: Value) -> Site:
        node = _conversions(value)[-1].producer
        return Site() if node is None else sites_of(node)[-1]

    def _with_equal_values(self, value: Value) -> Seen | None:
        """A constant tensor, or one that was handed on, is like others, so its module must match too."""
        path, ours = self._path_of(self._site(value)), _glance(self.real(value))
        is_telling = value.dtype.is_float and ours.size > 1 and np.ptp(ours) > 0
        slack = 1e-2 * np.abs(ours).max(initial=0)
        alike = [
            seen
            for seen in self._unclaimed(value)
            if (seen.owner == path or (is_telling and not seen.is_unchanged))
            and np.abs(self._glances[seen] - ours).max(initial=0) <= slack
        ]
        alike.sort(key=lambda seen: seen.owner != path)
        return next((seen for seen in alike if self.gap(value, seen) <= SAME), None)

    def _at_the_same_place(self, value: Value) -> Seen | None:
        """A tensor that the value's module returns, or that goes into the layer which reads the value."""
        site = self._site(value)
        if (path := self._path_of(site)) is None:
            return None
        reading = [sites_of(node)[0] for node in self.graph.consumers[value]]
        readers = {
            self._path_of(other)
            for other in reading
            if (other.module, other.call) != (site.module, site.call)
        }
        leaves = site.is_result or any(not _is_inside(reader, path) for reader in readers)
        operands = {self.claims.get(operand) for node in self.behind(value) for operand in node.inputs}

        def fits(seen: Seen) -> bool:
            if seen.owner == path and seen in self._returned_by:
                return leaves or (self._returned_by[seen].is_layer and bool(readers))
            is_handed_on = any(call.path in readers for call in self._layers_reading[seen])
            return is_handed_on and (seen.owner == path or not self.nodes_in.get(seen.owner))

        def remoteness(seen: Seen) -> tuple[bool, float]:
            call = self._returned_by.get(seen)
            return call is None or operands.isdisjoint(call.inputs), self.gap(value, seen)

        found = min(filter(fits, self._unclaimed(value)), key=remoteness, default=None)
        # The node may also do the work of later layers that have no nodes, such as a folded batch norm.
        return found and (found, *self._through_missing_layers(found))[-1]

    def behind(self, value: Value) -> list[Node]:
        """The nodes between a value and the paired values before it."""
        return nodes_of([value], stop=self.claims.keys() - {value})

    def _through_missing_layers(self, seen: Seen) -> Iterator[Seen]:
        """What becomes of a tensor in the layers after it, for as long as the graph has no nodes for them."""
        while calls := [call for call in self._layers_reading[seen] if not self.nodes_in.get(call.path)]:
            later = calls[0].outputs[:1]
            if not later or later[0] in self._claimed or later[0].data.shape != seen.data.shape:
                return
            if not later[0].is_unchanged:  # An identity may be called much later, and says nothing.
                yield later[0]
            seen = later[0]

    def _try_missing_layers(self, value: Value) -> None:
        """The graph may lack a layer that acts in the module, as dropout does in training.

        Then an operand is paired with that layer's result, if this value agrees better for it.
        """
        nodes = self.behind(value)
        for operand in dict.fromkeys(v for node in nodes for v in node.inputs if v in self.claims):
            earlier, before = self.claims[operand], self.gap(value, self.claims[value])
            for later in list(self._through_missing_layers(earlier))[-1:]:
                for choice in (later, earlier):
                    self._claim(operand, choice)
                    for node in nodes:
                        self._compute(node)
                    if self.gap(value, self.claims[value]) < before / 2:
                        break

    def layers_behind(self, value: Value) -> list[ModuleCall]:
        """The layers that ran after the paired tensor before the value's, up to that one."""
        place = self.claims[value].place
        start = max((seen.place for seen in self.claims.values() if seen.place < place), default=-1)
        layers = (call for call in self.watch.calls if call.is_layer)
        return [call for call in layers if any(start < seen.place <= place for seen in call.outputs)]


def _is_inside(path: str | None, outer: str) -> bool:
    return path is None or not outer or path == outer or path.startswith(f"{outer}.")


def _real(seen: Seen) -> Data:
    return Encoding(DType.of(seen.data.dtype)).numbers(seen.data)


def _glance(data: Data) -> Data:
    """A few elements, enough to rule out nearly every tensor that differs."""
    return np.nan_to_num(thinned(data, _GLANCE).astype(np.float64), posinf=0, neginf=0)
