"""Running both sides: as they are, and with each layer on the same inputs as its counterpart."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ynncore.errors import ArgumentError, Error
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node, Value
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.ops.movement.layout import Concatenate
from ynnviz.debug.compare.distance import Errors
from ynnviz.debug.compare.pairs import Pair, rearranged, second_feeds, thinned
from ynnviz.debug.compare.samples import input_with_nan
from ynnviz.debug.compare.sides import Progress, Sides, unreported
from ynnviz.debug.run.blocks import Pass
from ynnviz.debug.run.storage import Encoding, changes_storage, channel_axis, core_operator, narrowest

_SEEN_CELLS = 4096


class TensorErrors(Errors):
    """The errors of a tensor, and in `parts` those of each piece if it is a concatenation."""

    def __init__(self, graph: Graph, value: Value) -> None:
        axis = channel_axis(graph, value)
        super().__init__(axis if value.rank > 1 and isinstance(value.shape[axis], int) else None)
        self._concatenation = _concatenation_behind(value)
        self.parts = [Errors() for _ in self._concatenation.inputs] if self._concatenation else []

    def add_with_parts(self, reference: Data, other: Data | None, sizes: Mapping[str, int]) -> None:
        self.add(reference, other)
        node = self._concatenation
        if other is not None and node and isinstance(operator := core_operator(node), Concatenate):
            ends = accumulate(resolve(value.shape[operator.axis], sizes) for value in node.inputs)
            for errors, span in zip(self.parts, pairwise([0, *ends]), strict=True):
                errors.add(*(np.split(data, span, operator.axis)[1] for data in (reference, other)))

    @property
    def worst(self) -> float:
        """The error of the whole, or of a piece if that is larger."""
        return max(errors.relative for errors in (self, *self.parts))


def _concatenation_behind(value: Value) -> Node | None:
    while value.producer is not None and changes_storage(value.producer):
        value = value.producer.inputs[0]
    node = value.producer
    return node if node and isinstance(core_operator(node), Concatenate) else None


class PairErrors:
    """The errors of one pair.

    `accumulated` is with each side left to itself, and `own` with both given the same operands.
    `storage` is the narrowest that the result passes through on the side that is not the reference, and
    `rounding` is what that alone does to the reference's result. `clipped` counts the values outside its
    range, and `clipped_squared` sums the squares of what they lose. `seen` has a few thousand of all the
    values, and `by_sample` has each sample's accumulated error.
    """

    def __init__(self, sides: Sides, pair: Pair) -> None:
        self.accumulated, self.own, self.rounding = (TensorErrors(sides.first, pair.first) for _ in range(3))
        self.storage = pair.storage
        if isinstance(sides.second, Graph) or sides.is_reversed:
            self.storage = Encoding.of(sides.edited, narrowest(sides.edited_value(pair)))
        self.clipped, self.clipped_squared = 0, 0.0
        self.seen: list[Data] = []
        self.by_sample: list[float] = []

    @property
    def worst(self) -> float:
        return self.own.worst


class Runs:
    """Both sides on one sample, as far as the `wanted` pairs."""

    def __init__(self, sides: Sides, number: int, wanted: Sequence[Pair] | None = None) -> None:
        self.sides, sample = sides, sides.samples[number]
        self._firsts = None if wanted is None else [pair.first for pair in wanted]
        self._seconds = None if wanted is None else [pair.second for pair in wanted]
        self.ours = Pass(sides.first_cut, sample, self._firsts)
        self._other: Pass | None = None
        self.theirs: Mapping[Value, Data]
        if isinstance(sides.second, Graph):
            feeds = second_feeds(sides.first, sides.second, sample)
            self._other = Pass(sides.second_cut, feeds, self._seconds)
            self.theirs = self._other.contents
        else:
            tensors = sides.second[number]
            self.theirs = {pair.second: tensors[sides.second.name_of(pair)] for pair in sides.pairs}

    @cached_property
    def _on_shared_operands(self) -> tuple[Mapping[Value, Data], Mapping[Value, Data]]:
        """What each side's layers give when both read the same operands.

        Those are the first's, stored as the second's. Another runtime takes none, so it gives its own.
        """
        ours = self.ours.contents
        pairs = [
            pair
            for pair in self.sides.pairs
            if pair.first in ours
            and pair.second in self.theirs
            and ours[pair.first].size == self.theirs[pair.second].size
        ]
        shared = own = self.theirs
        if self._other is not None:
            shared = {pair.second: self._handed_over(pair) for pair in pairs}
            own = self._other.again(shared, self._seconds)
        forced = {pair.first: self._taken_back(pair, shared[pair.second]) for pair in pairs}
        return self.ours.again(forced, self._firsts), own

    def _storage(self, pair: Pair) -> Encoding:
        return Encoding.of(self.sides.first, pair.first)

    def _handed_over(self, pair: Pair) -> Data:
        storage, data = self._storage(pair), self.ours.contents[pair.first]
        shape, through = (
            self.theirs[pair.second].shape,
            Encoding.of(self.sides.edited, narrowest(pair.second)),
        )
        if storage == pair.storage == through:
            return pair.laid_out(data, shape)
        real = pair.laid_out(storage.numbers(data), shape)
        if through != pair.storage:  # Or the next layer would lose the same again.
            real = through.numbers(through.stored(real))
        return pair.storage.stored(real)

    def _taken_back(self, pair: Pair, data: Data) -> Data:
        storage, shape = self._storage(pair), self.ours.contents[pair.first].shape
        if storage == pair.storage:
            return rearranged(data, pair.axes, shape)
        return storage.stored(rearranged(pair.storage.numbers(data), pair.axes, shape))

    def _as_numbers(self, pair: Pair, ours: Data, theirs: Data) -> tuple[Data, Data | None]:
        """The reference's real numbers and the other side's, both in the first's layout."""
        first, second = self._storage(pair).numbers(ours), pair.as_first(theirs, ours.shape)
        return (second, first) if self.sides.is_reversed and second is not None else (first, second)

    def left_alone(self, pair: Pair) -> tuple[Data, Data | None]:
        return self._as_numbers(pair, self.ours.contents[pair.first], self.theirs[pair.second])

    def layer_alone(self, pair: Pair) -> tuple[Data, Data | None]:
        ours, theirs = self._on_shared_operands
        return self._as_numbers(pair, ours[pair.first], theirs[pair.second])

    def with_own_error(self, pair: Pair) -> Data:
        """The first side's tensor, plus the error that this layer alone adds."""
        storage, clean = self._storage(pair), self.ours.contents[pair.first]
        ours, theirs = self._on_shared_operands
        expected = storage.numbers(ours[pair.first])
        given = pair.as_first(theirs[pair.second], clean.shape)
        if given is None or expected.shape != clean.shape:
            return clean
        if not storage.dtype.is_float and storage.quantization is None:  # Indices have no errors to add up.
            return storage.stored(np.where(given == expected, clean, given))
        with np.errstate(all="ignore"):
            error = given - expected
            return storage.stored(np.where(np.isfinite(error), storage.numbers(clean) + error, given))


@contextmanager
def in_sample(number: int) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"compare: sample {number}: {error}") from None


def measure(
    sides: Sides, only: Sequence[Pair] | None = None, progress: Progress = unreported
) -> dict[Pair, PairErrors]:
    measurements = {pair: PairErrors(sides, pair) for pair in (sides.pairs if only is None else only)}
    for number in range(len(sides.samples)):
        progress(number, len(sides.samples))
        with in_sample(number):
            _measure_sample(sides, number, only, measurements)
    return measurements


def _measure_sample(
    sides: Sides, number: int, only: Sequence[Pair] | None, measurements: Mapping[Pair, PairErrors]
) -> None:
    runs, with_nan = Runs(sides, number, only), input_with_nan(sides.samples[number])
    for pair, found in measurements.items():
        reference, other = runs.left_alone(pair)
        before = found.accumulated.squared
        found.accumulated.add_with_parts(reference, other, runs.ours.sizes)
        found.by_sample.append(found.accumulated.squared - before)
        reference, other = runs.layer_alone(pair)
        found.own.add_with_parts(reference, other, runs.ours.sizes)
        if with_nan and other is not None and not np.array_equal(np.isnan(reference), np.isnan(other)):
            raise ArgumentError(
                f"input '{with_nan}' holds NaN, which only one side keeps in "
                f"'{sides.first.value_names[pair.first]}'. Remove or repair the sample."
            )
        if len(found.seen) * max(_SEEN_CELLS // len(sides.samples), 64) < _SEEN_CELLS:
            found.seen.append(thinned(reference, max(_SEEN_CELLS // len(sides.samples), 64)).copy())
        if other is not None:
            _measure_storage(found, reference, pair, runs.theirs[pair.second].shape, sides.is_reversed)


def _measure_storage(
    found: PairErrors, reference: Data, pair: Pair, their_shape: Sequence[int], is_reversed: bool
) -> None:
    storage = found.storage
    if storage.quantization is None and storage.dtype.bits >= 32:
        return
    if is_reversed or storage.quantization is None or storage.quantization.axis is None:
        found.rounding.add(reference, storage.numbers(storage.stored(reference)))
    elif reference.size == math.prod(their_shape):  # The scales lie along an axis of the second's layout.
        rounded = storage.numbers(storage.stored(pair.laid_out(reference, their_shape)))
        found.rounding.add(reference, rearranged(rounded, pair.axes, reference.shape))
    if (held := storage.range) and found.rounding.largest > storage.step / 2:
        low, high = held[0] - storage.step / 2, held[1] + storage.step / 2
        outside = reference[(reference < low) | (reference > high)].astype(np.float64)
        found.clipped += outside.size
        found.clipped_squared += float(np.sum(np.square(outside - np.clip(outside, *held))))


def output_error(sides: Sides) -> float:
    """The largest accumulated error of an output, or of the last paired tensor if no output is."""
    errors = {pair: TensorErrors(sides.first, pair.first) for pair in sides.output_pairs or sides.pairs[-1:]}
    for number in range(len(sides.samples)):
        with in_sample(number):
            runs = Runs(sides, number, list(errors))
            for pair, found in errors.items():
                found.add_with_parts(*runs.left_alone(pair), runs.ours.sizes)
    return max(found.worst for found in errors.values())
