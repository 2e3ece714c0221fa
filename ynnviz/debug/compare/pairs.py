"""Tensors that stand for each other on the two sides of a comparison."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ynncore.errors import ArgumentError, ShapeError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.expr import Dim
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynnviz.debug.run.storage import Encoding, channel_axis

Evidence: TypeAlias = Literal["position", "name", "provenance", "module", "structure", "values"]
Axes: TypeAlias = tuple[int, ...]
ALIKE = 0.4
"""The greatest `distance` at which values alone suggest that two tensors are one."""
UNRELATED = 9
_ENOUGH_CELLS = 1 << 14


@dataclass(frozen=True, eq=False)
class Pair:
    """`second`, held in `storage`, is `first` transposed by `axes`, give or take axes of size 1."""

    first: Value
    second: Value
    storage: Encoding
    axes: Axes
    by: Evidence

    def as_first(self, data: Data, shape: Sequence[int]) -> Data | None:
        """The second's elements as real numbers in the first's shape, unless there are more or fewer."""
        if data.size != math.prod(shape):
            return None
        return rearranged(self.storage.numbers(data), self.axes, shape)

    def laid_out(self, data: Data, shape: Sequence[int]) -> Data:
        """An array of the first's shape, in the second's."""
        return data.transpose(self.axes).reshape(shape)


def rearranged(data: Data, axes: Axes, shape: Sequence[int]) -> Data:
    """The array of `shape` that `axes` transposed into `data`."""
    return data.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))


def layouts(first: Sequence[int], second: Sequence[Dim]) -> list[Axes]:
    """The ways to take one shape to the other: as it is, or with the channels moved first or last."""
    same = tuple(range(len(first)))
    options = [same]
    if len(first) > 2:
        options += [(0, same[-1], *same[1:-1]), (0, *same[2:], 1)]
    shapes = {axes: [first[axis] for axis in axes] for axes in options}
    exact = [
        axes
        for axes, shape in shapes.items()
        if len(shape) == len(second)
        and all(n == m or not isinstance(m, int) for n, m in zip(shape, second, strict=True))
    ]
    squeezed = [n for n in second if n != 1]
    return exact or [axes for axes, shape in shapes.items() if [n for n in shape if n != 1] == squeezed]


def thinned(data: Data, most: int = _ENOUGH_CELLS) -> Data:
    """Up to `most` of an array's elements, from places that depend only on its size."""
    if data.size <= most:
        return data.ravel()
    places = np.random.default_rng(0).integers(data.size, size=most)
    return np.asarray(data[np.unravel_index(places, data.shape)])


def distance(first: Data, second: Data) -> float:
    """From 0 for equal arrays to about 1 for unrelated ones."""
    first, second = (
        np.nan_to_num(thinned(x).astype(np.float64), posinf=0, neginf=0) for x in (first, second)
    )
    with np.errstate(all="ignore"):
        spread = float(np.var(first) + np.var(second)) or float(np.mean(first**2 + second**2))
        found = math.sqrt(float(np.mean((first - second) ** 2)) / spread) if spread else 0.0
    return min(found, 2) if found == found else 2


def closest_layout(
    first: Data, second: Data, channels: tuple[int, int] | None = None
) -> tuple[float, Axes] | None:
    """The distance between two arrays of real numbers, under the layout that makes it least.

    Where the values do not tell, the layout that joins their `channels` axes comes first.
    """
    options = layouts(first.shape, second.shape)
    if channels is not None:
        options.sort(key=lambda axes: axes[channels[1] :][:1] != channels[:1])
    found = [
        (distance(first, rearranged(second, axes, first.shape)) if first.size else 0, axes)
        for axes in options
    ]
    telling = UNRELATED if channels is None else 1.5 * ALIKE
    return min(found, key=lambda option: round(min(option[0], telling), 1), default=None)


def without_detours(graph: Graph, distances: Mapping[Pair, float]) -> list[Pair]:
    """The pairs in the graph's order, less guesses that differ although all that follows them agrees."""
    pairs_of: dict[Value, list[Pair]] = {}
    for pair in distances:
        pairs_of.setdefault(pair.first, []).append(pair)
    outputs, kept = set(graph.outputs.values()), []
    following: dict[Value, float] = {}
    for value in reversed(graph.values):
        later = [following[result] for node in graph.consumers[value] for result in node.outputs]
        following[value] = after = max(later, default=UNRELATED)
        for pair in reversed(pairs_of.get(value, ())):
            apart = distances[pair]
            is_doubtful = apart > (0 if pair.by == "values" else ALIKE) and pair.by != "name"
            if value in outputs or not (is_doubtful and after < min(apart, 1) / 1000):
                kept.append(pair)
                following[value] = apart
    return kept[::-1]


def input_pairs(first: Graph, second: Graph) -> dict[str, str]:
    """The second graph's input for each of the first's: the one of that name, or else by position."""
    if len(first.inputs) != len(second.inputs):
        raise ArgumentError(
            f"the graphs differ in their number of inputs: the first has {len(first.inputs)} "
            f"({_listed(first)}) and the second {len(second.inputs)} ({_listed(second)}). "
            "Inputs pair by name or position, so they must be as many."
        )
    others = (name for name in second.inputs if name not in first.inputs)
    return {name: name if name in second.inputs else next(others) for name in first.inputs}


def second_feeds(first: Graph, second: Graph, sample: Mapping[str, Data]) -> dict[str, Data]:
    """A sample of the first graph, stored and laid out as the second's inputs need."""
    feeds = {}
    for name, other in input_pairs(first, second).items():
        ours, theirs = first.inputs[name], second.inputs[other]
        data, source, target = sample[name], Encoding.of(first, ours), Encoding.of(second, theirs)
        options = layouts(data.shape, theirs.shape)
        if not options:
            raise ShapeError(
                f"the inputs differ in size: '{name}' of the first graph has shape {data.shape}, and "
                f"'{other}' of the second is {theirs.type}, in either channel order."
            )
        channels = channel_axis(first, ours)
        fitting = [axes for axes in options if axes[channel_axis(second, theirs) :][:1] == (channels,)]
        data = data if source == target else source.real(data)
        data = data.transpose((fitting or options)[0])
        if all(isinstance(extent, int) for extent in theirs.shape):
            data = data.reshape([resolve(extent, {}) for extent in theirs.shape])
        feeds[other] = data if source == target else target.stored(data)
    return feeds


def _listed(graph: Graph) -> str:
    return ", ".join(f"'{name}' {value.type}" for name, value in graph.inputs.items()) or "none"
