"""Inputs to time a graph on, at sizes for which the user gave none."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from ynncore.errors import ArgumentError
from ynncore.graph.feeds import bind_sizes
from ynncore.graph.graph import Graph
from ynncore.graph.sizes import stand_in_sizes
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data


def input_shapes(graph: Graph, sizes: Mapping[str, int]) -> dict[str, list[int]]:
    """Sizes that do not fit the graph are refused."""
    shapes = {name: [resolve(size, sizes) for size in value.shape] for name, value in graph.inputs.items()}
    bind_sizes(graph, shapes)
    return shapes


def resized(array: Data, shape: list[int]) -> Data:
    """The array cropped or tiled to `shape`, so that it holds only values that the user gave."""
    if not array.size:
        return np.zeros(shape, array.dtype)
    for axis in sorted(range(array.ndim), key=lambda axis: shape[axis] / array.shape[axis]):
        if shape[axis] != array.shape[axis]:
            array = array.take(np.arange(shape[axis]) % array.shape[axis], axis)
    return array


def made_up_feeds(graph: Graph, given: Mapping[str, int]) -> dict[str, Data]:
    """Seeded noise, but ones for wide integers and bools, which are usually indices and masks."""
    random, feeds = np.random.default_rng(0), {}
    for name, shape in input_shapes(graph, stand_in_sizes(graph, given)).items():
        dtype = graph.inputs[name].dtype
        low, high = (0, 1) if dtype.is_float else dtype.limits
        if not dtype.is_float and not (dtype.is_integer and dtype.bits <= 8):
            low = high = 1
        try:
            feeds[name] = random.uniform(low, high, shape).astype(dtype.numpy)
        except (MemoryError, ValueError):
            raise ArgumentError(f"input '{name}' of shape {shape} does not fit in memory.") from None
    return feeds
