"""Running both sides: as they are, and with each layer on the same inputs as its counterpart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from itertools import accumulate, pairwise

import numpy as np

from ynncore.errors import Error
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.types import Data
from ynncore.ops.movement.layout import Concatenate
from ynnviz.debug.compare.distance import Errors
from ynnviz.debug.compare.pairs import Pair, Sides, in_sample, rearranged, second_feeds
from ynnviz.debug.run.run import Run, nodes_between, run_node
from ynnviz.debug.run.storage import Encoding, changes_storage, channel_axis, core_operator


class PairErrors:
    """The errors of one pair.

    `accumulated` is with each side left to itself, and `own` with both given the same operands.
    `rounding` is what the second side's storage alone does to the first's result. `parts` are the own
    errors of a concatenation's pieces.
    """

    def __init__(self, graph: Graph, value: Value) -> None:
        axis = channel_axis(graph, value)
        fixed = axis if value.rank > 1 and isinstance(value.shape[axis], int) else None
        self.accumulated, self.own, self.rounding = Errors(fixed), Errors(fixed), Errors(fixed)
        self.concatenation = concatenation_behind(value)
        self.parts = [Errors() for _ in self.concatenation.inputs] if self.concatenation else []
        self.accumulated_parts = [Errors() for _ in self.parts]

    @property
    def worst(self) -> float:
        """The own error of the whole, or of a piece if that is larger."""
        return max(errors.relative for errors in (self.own, *self.parts))

    def add_parts(self, parts: list[Errors], run: Run, reference: Data, other: Data) -> None:
        if self.concatenation and isinstance(operator := core_operator(self.concatenation), Concatenate):
            ends = accumulate(run.shape(value)[operator.axis] for value in self.concatenation.inputs)
            for errors, ends_of_part in zip(parts, pairwise([0, *ends]), strict=True):
                errors.add(*(np.split(data, ends_of_part, operator.axis)[1] for data in (reference, other)))


def concatenation_behind(value: Value) -> Node | None:
    while value.producer is not None and changes_storage(value.producer):
        value = value.producer.inputs[0]
    node = value.producer
    return node if node and isinstance(core_operator(node), Concatenate) else None


class Pass:
    """All of one graph's tensors that lead to `wanted`, on one sample."""

    def __init__(self, graph: Graph, feeds: Mapping[str, Data], wanted: list[Value]) -> None:
        self.run, self._nodes = Run(graph, feeds), nodes_between((), wanted)
        self.contents = dict(self.run.given)
        for node in self._nodes:
            self.contents.update(self._results(node, self.contents))

    def _results(self, node: Node, live: Mapping[Value, Data]) -> dict[Value, Data]:
        results = run_node(self.run.graph, node, [live[value] for value in node.inputs], self.run.sizes)
        return dict(zip(node.outputs, results, strict=True))

    def again(self, forced: Mapping[Value, Data]) -> dict[Value, Data]:
        """What each node gives when it reads `forced` contents in place of those values' own."""
        forced = {
            value: self.contents[value] if data.tobytes() == self.contents[value].tobytes() else data
            for value, data in forced.items()
        }
        given, live = dict(self.contents), self.contents | forced
        for node in self._nodes:
            if any(live[value] is not self.contents[value] for value in node.inputs):
                results = self._results(node, live)
                given.update(results)
                live.update((value, data) for value, data in results.items() if value not in forced)
        return given

    def handed_to(self, other: Pass, pairs: Iterable[Pair]) -> dict[Value, Data]:
        """The first side's tensors, laid out and stored as the second's."""
        handed = {}
        for pair in pairs:
            storage, shape = Encoding.of(self.run.graph, pair.first), other.contents[pair.second].shape
            data = self.contents[pair.first]
            kept = data.transpose(pair.axes).reshape(shape)
            handed[pair.second] = kept if _keeps(pair, storage) else pair.as_second(storage.real(data), shape)
        return handed

    def taken_back(self, pair: Pair, data: Data) -> Data:
        """A tensor of the second side, laid out and stored as the first's."""
        storage, shape = Encoding.of(self.run.graph, pair.first), self.contents[pair.first].shape
        real = pair.as_first(data, shape)
        return rearranged(data, pair.axes, shape) if _keeps(pair, storage) else storage.stored(real)


def _keeps(pair: Pair, storage: Encoding) -> bool:
    """Whether elements carry over as they are, which spares 64-bit integers the trip through floats."""
    return storage == pair.storage and storage.quantization is None


def measure(sides: Sides) -> dict[Pair, PairErrors]:
    measurements = {pair: PairErrors(sides.first, pair.first) for pair in sides.pairs}
    for number in range(len(sides.samples)):
        try:
            _measure_sample(sides, number, measurements)
        except Error as error:
            raise in_sample(error, number) from None
    return measurements


def _measure_sample(sides: Sides, number: int, measurements: Mapping[Pair, PairErrors]) -> None:
    sample, pairs = sides.samples[number], sides.pairs
    ours = Pass(sides.first, sample, [pair.first for pair in pairs])
    storages = {pair: Encoding.of(sides.first, pair.first) for pair in pairs}
    clean = {pair: storages[pair].real(ours.contents[pair.first]) for pair in pairs}
    theirs: Mapping[Value, Data]
    if isinstance(sides.second, Graph):
        other = Pass(sides.second, second_feeds(sides.first, sides.second, sample), [p.second for p in pairs])
        theirs = other.contents
        shared = ours.handed_to(other, pairs)
        own: Mapping[Value, Data] = other.again(shared)
    else:  # The other runtime cannot be given clean operands, so the graph is given that runtime's.
        theirs = shared = own = dict(sides.second[number])
    expected = ours.again({pair.first: ours.taken_back(pair, shared[pair.second]) for pair in pairs})
    for pair, measurement in measurements.items():
        shape, reference = clean[pair].shape, storages[pair].real(expected[pair.first])
        result = pair.as_first(own[pair.second], shape)
        unaided = pair.as_first(theirs[pair.second], shape)
        measurement.accumulated.add(clean[pair], unaided)
        measurement.add_parts(measurement.accumulated_parts, ours.run, clean[pair], unaided)
        measurement.own.add(reference, result)
        measurement.add_parts(measurement.parts, ours.run, reference, result)
        rounded = _rounded(sides, pair, reference, theirs[pair.second].shape)
        measurement.rounding.add(reference, pair.as_first(rounded, shape))


def _rounded(sides: Sides, pair: Pair, real: Data, shape: tuple[int, ...]) -> Data:
    """Real numbers after the narrowest storage on their way to the second side's tensor."""
    if isinstance(sides.second, Graph):
        storage = Encoding.of(sides.second, narrowest(pair.second))
        laid_out = storage.real(storage.stored(real.transpose(pair.axes).reshape(shape)))
        return pair.storage.stored(laid_out)
    return pair.as_second(real, shape)


def narrowest(value: Value) -> Value:
    """The value, or the one of fewer bits that it was only converted from."""
    chain = [value]
    while (node := chain[-1].producer) is not None and changes_storage(node):
        chain.append(node.inputs[0])
    return min(chain, key=lambda link: link.dtype.bits)
