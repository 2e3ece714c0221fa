"""Tensors that stand for each other on the two sides of a comparison."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from ynncore.errors import ArgumentError, Error, ShapeError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Value
from ynncore.ir.expr import Dim
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynnviz.debug.run.storage import Encoding, channel_axis

Evidence: TypeAlias = Literal["position", "name", "provenance", "structure", "values"]
Axes: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Pair:
    """`second`, held in `storage`, is `first` transposed by `axes`, give or take axes of size 1."""

    first: Value
    second: Value
    storage: Encoding
    axes: Axes
    by: Evidence

    def as_first(self, data: Data, shape: Sequence[int]) -> Data:
        """The second's elements as real numbers, in the first's shape."""
        if data.size != math.prod(shape):
            raise ShapeError(f"'{self.second.name}' has shape {data.shape}, which does not match {shape}.")
        return rearranged(self.storage.real(data), self.axes, shape)

    def as_second(self, real: Data, shape: Sequence[int]) -> Data:
        return self.storage.stored(real.transpose(self.axes).reshape(shape))


@dataclass(frozen=True, eq=False)
class Sides:
    """What is compared. The second side is a graph, or for each sample the tensors of another runtime."""

    first: Graph
    second: Graph | Sequence[Mapping[Value, Data]]
    samples: Sequence[Mapping[str, Data]]
    pairs: Sequence[Pair] = ()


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


def distance(first: Data, second: Data) -> float:
    """From 0 for equal arrays to about 1 for unrelated ones."""
    first, second = (np.nan_to_num(x, posinf=0, neginf=0) for x in (first, second))
    with np.errstate(all="ignore"):
        spread = float(np.var(first) + np.var(second)) or float(np.mean(first**2 + second**2))
        found = math.sqrt(float(np.mean((first - second) ** 2)) / spread) if spread else 0.0
    return min(found, 2) if found == found else 2


def closest_layout(first: Data, second: Data) -> tuple[float, Axes] | None:
    """The distance between two arrays of real numbers, under the layout that makes it least."""
    found = [
        (distance(first, rearranged(second, axes, first.shape)) if first.size else 0, axes)
        for axes in layouts(first.shape, second.shape)
    ]
    return min(found, key=lambda option: round(option[0], 1), default=None)


def second_feeds(first: Graph, second: Graph, sample: Mapping[str, Data]) -> dict[str, Data]:
    """A sample of the first graph, stored and laid out as the second's inputs need."""
    if len(first.inputs) != len(second.inputs):
        raise ArgumentError(
            f"the graphs differ in their number of inputs: the first has {len(first.inputs)} "
            f"({_listed(first)}) and the second {len(second.inputs)} ({_listed(second)}). "
            "Inputs pair by position, so they must be as many."
        )
    feeds = {}
    for (name, ours), (other, theirs) in zip(first.inputs.items(), second.inputs.items(), strict=True):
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


def in_sample(error: Error, number: int) -> Error:
    return type(error)(f"compare: sample {number}: {error}")


def _listed(graph: Graph) -> str:
    return ", ".join(f"'{name}' {value.type}" for name, value in graph.inputs.items()) or "none"
