"""Finding the tensors that two graphs have in common."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping
from itertools import product, takewhile

from ynncore.errors import ArgumentError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value, symbols_in
from ynncore.ir.types import Data
from ynncore.stages.families import MOVEMENT
from ynnviz.debug.compare.layers import INPUT, Layer, Outline, kind_of
from ynnviz.debug.compare.pairs import (
    ALIKE,
    UNRELATED,
    Axes,
    Evidence,
    Pair,
    closest_layout,
    input_pairs,
    second_feeds,
    without_detours,
)
from ynnviz.debug.run.storage import Encoding, changes_storage, channel_axis

_NEAREST_LAYERS = 6


def align(first: Graph, second: Graph, sample: Mapping[str, Data]) -> list[Pair]:
    """Pairs in the first graph's order: by name, then provenance, then structure and values."""
    aligner = _Aligner(Outline(first, sample), Outline(second, second_feeds(first, second, sample)))
    aligner.outputs()
    aligner.by_name()
    aligner.by_provenance()
    aligner.by_structure()
    aligner.inputs()
    pairs = without_detours(first, aligner.distances)
    if all(pair.first.is_input and pair.first not in first.outputs.values() for pair in pairs):
        raise ArgumentError(
            "the graphs have nothing in common: no tensor of one matches a tensor of the other by name, "
            f"provenance, structure or values. Their outputs are {_outputs(first)} and {_outputs(second)}."
        )
    return pairs


def _outputs(graph: Graph) -> str:
    return ", ".join(f"'{name}' {value.type}" for name, value in list(graph.outputs.items())[:4])


def _differ_by_data(graph: Graph, first: Value, second: Value) -> bool:
    """Whether two tensors of other sizes can still be one, because the data decides the size."""
    return first.rank == second.rank and not graph.data_sizes.isdisjoint(symbols_in(first.shape))


def _is_renumbered(graph: Graph, value: Value) -> bool:
    """Whether a tensor would have its node's name, and got a number because another tensor has that."""
    node = value.producer
    if value.name or node is None or len(node.outputs) > 1 or value in graph.outputs.values():
        return False
    return graph.value_names[value] != graph.node_names[node]


class _Aligner:
    def __init__(self, ours: Outline, theirs: Outline) -> None:
        self.ours, self.theirs = ours, theirs
        self.pairs: dict[Value, Pair] = {}
        self._taken: set[Value] = set()
        self.distances: dict[Pair, float] = {}

    def _closest(self, first: Value, second: Value) -> tuple[float, Axes] | None:
        channels = channel_axis(self.ours.graph, first), channel_axis(self.theirs.graph, second)
        return closest_layout(self.ours.real(first), self.theirs.real(second), channels)

    def _distance(self, first: Value, second: Value) -> float:
        found = self._closest(first, second)
        return UNRELATED if found is None else found[0]

    def _add(self, first: Value, second: Value, by: Evidence, must_agree: bool = False) -> bool:
        ends = self.ours.settled(first), self.theirs.settled(second)
        # In a QDQ graph the name stays before the quantize, which often stands for a dropped ReLU too.
        if (ends[0] is first) != (ends[1] is second):
            first, second = ends
        if first in self.pairs or second in self._taken:
            return False
        found = self._closest(first, second)
        if found is None or (must_agree and found[0] > ALIKE):
            return False
        self._keep(first, second, found, by)
        return True

    def _keep(self, first: Value, second: Value, found: tuple[float, Axes], by: Evidence) -> None:
        self.pairs[first] = pair = Pair(first, second, Encoding.of(self.theirs.graph, second), found[1], by)
        self._taken.add(second)
        self.distances[pair] = found[0]

    def outputs(self) -> None:
        """Outputs pair with outputs: those of one name, then the closest, then those in the same position."""
        ours, theirs = dict(self.ours.graph.outputs), dict(self.theirs.graph.outputs)
        options = []
        for (place, name), (other_place, other) in product(enumerate(ours), enumerate(theirs)):
            if name != other and name in theirs and other in ours:
                continue
            found = self._closest(ours[name], theirs[other])
            if (
                found is None
                and name == other
                and _differ_by_data(self.ours.graph, ours[name], theirs[other])
            ):
                found = UNRELATED, tuple(range(ours[name].rank))
            if found:
                options.append(
                    ((name != other, min(found[0], ALIKE), abs(place - other_place)), name, other, found)
                )
        done: set[tuple[Value, Value]] = set()
        for _, name, other, found in sorted(options, key=lambda option: option[0]):
            if name in ours and other in theirs and (ends := (ours.pop(name), theirs.pop(other))) not in done:
                done.add(ends)
                self._keep(*ends, found, "name" if name == other else "position")

    def by_name(self) -> None:
        """Names that were only counted off, such as "relu_3", hold between graphs of one structure."""
        first, second = self.ours.graph, self.theirs.graph
        twins = list(map(kind_of, first.nodes)) == list(map(kind_of, second.nodes))
        theirs = self.theirs.layer_of
        named = {name: value for value, name in second.lookup.file_names.items() if value in theirs}
        shown = {name: value for value, name in second.value_names.items() if value in theirs}
        for value, layer in self.ours.layer_of.items():
            other = named.get(first.lookup.file_names[value])
            if other is None or value.producer is None or other.producer is None:
                continue
            is_chosen = any(v.name or (v.producer and v.producer.name) for v in (value, other))
            if twins or (
                is_chosen and not _is_renumbered(first, value) and not _is_renumbered(second, other)
            ):
                related = self.theirs.layer_of[other].kind == layer.kind or bool(other.producer.origins)
                self._add(value, other, "name", must_agree=not related)
        # A layer's name is on its result before a fused activation in one file, and after it in another.
        for value, layer in self.ours.layer_of.items():
            namesake = shown.get(first.value_names[value])
            is_renamed = first.lookup.file_names[value] not in named
            if namesake is not None and is_renamed and layer.kind == theirs[namesake].kind != INPUT:
                self._join(layer, theirs[namesake], "name")

    def by_provenance(self) -> None:
        nodes = (node for node in self.ours.graph.nodes if not changes_storage(node))
        authored = {node.authored[-1]: node for node in nodes}
        for other in reversed(self.theirs.graph.nodes):
            node = None if changes_storage(other) else authored.get(other.authored[-1])
            if node is not None and kind_of(node) == kind_of(other):
                for first, second in zip(node.outputs, other.outputs, strict=False):
                    if first in self.ours.layer_of and second in self.theirs.layer_of:
                        self._add(first, second, "provenance")

    def by_structure(self) -> None:
        """Layers of one kind and size pair up, those with the closest values and depths first."""
        groups: dict[tuple[str, int, int], tuple[list[Layer], list[Layer]]] = defaultdict(lambda: ([], []))
        for side, (outline, used) in enumerate(((self.ours, self.pairs), (self.theirs, self._taken))):
            for layer in outline.layers:
                if layer.kind != INPUT and outline.settled(layer.chain[-1]) not in used:
                    groups[layer.kind, layer.weights, outline.size(layer.chain[0])][side].append(layer)
        for layers, others in groups.values():
            options = [
                (
                    self._distance(one.chain[-1], other.chain[-1]) + 0.2 * abs(one.depth - other.depth),
                    one,
                    other,
                )
                for one in layers
                for other in sorted(others, key=lambda x: abs(x.depth - one.depth))[:_NEAREST_LAYERS]
            ]
            done: set[Layer] = set()
            for _, one, other in sorted(options, key=lambda option: option[0]):
                if done.isdisjoint((one, other)) and self._join(one, other, "structure"):
                    done.update((one, other))

    def _join(self, one: Layer, other: Layer, by: Evidence) -> bool:
        """Pair two chains link by link if they are alike, and otherwise at their ends."""
        kinds = [[v.producer and kind_of(v.producer) for v in layer.chain] for layer in (one, other)]
        if kinds[0] == kinds[1]:
            links = zip(one.chain, other.chain, strict=True)
            return sum(self._add(first, second, by, one.kind == MOVEMENT) for first, second in links) > 0
        for first, second in product(reversed(one.chain), reversed(other.chain)):
            if first in self.pairs or second in self._taken:
                break
            if self._add(first, second, by, one.kind == MOVEMENT):
                return True
        return False

    def inputs(self) -> None:
        first, second = self.ours.graph, self.theirs.graph
        for name, other_name in input_pairs(first, second).items():
            ours, theirs = first.inputs[name], second.inputs[other_name]
            one, other = self.ours.layer_of[ours], self.theirs.layer_of[theirs]
            if len(self._unpaired(self.ours, one, self.pairs)) == 1:
                # What the second graph alone does to its input counts as part of that input.
                ends = reversed(self._unpaired(self.theirs, other, self._taken))
                any(self._add(ours, value, "position") for value in ends)
            else:
                self._join(one, other, "structure")
                self._add(ours, theirs, "position")

    @staticmethod
    def _unpaired(outline: Outline, layer: Layer, used: Container[Value]) -> list[Value]:
        """The start of a chain, up to the first link that has a counterpart."""
        rest = takewhile(lambda value: outline.settled(value) not in used, layer.chain[1:])
        return [layer.chain[0], *rest]
