"""Timestamps of repeated runs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ir.types import Data


@dataclass(frozen=True)
class Spread:
    """The median and the quartiles of a time over repeated runs."""

    median_ns: float
    low_ns: float
    high_ns: float

    @staticmethod
    def of(samples_ns: Data) -> Spread:
        median, low, high = np.percentile(samples_ns, [50, 25, 75])
        return Spread(float(median), float(low), float(high))


@dataclass(frozen=True)
class StageTime:
    """One stage of a kernel. The authored `nodes` that are inlined into it share its time."""

    name: str
    nodes: tuple[Node, ...]
    time: Spread
    flops: int
    label: str = ""
    """The work that it does, such as "stem + relu". Another runtime's stages have none."""


@dataclass(frozen=True)
class KernelTime:
    """One kernel, from its first tile's start to its last tile's end. Its stages divide that time."""

    name: str
    time: Spread
    stages: tuple[StageTime, ...]
    bytes_moved: int
    label: str = ""


@dataclass(frozen=True)
class TimeSlice:
    """Consecutive tiles of one kernel on one thread, timed from the start of the run."""

    kernel: int
    thread: int
    tiles: int
    start_ns: int
    end_ns: int


@dataclass(frozen=True)
class Profile:
    """`total` is timed around `invoke` from Python, and `timeline` is the run closest to its median."""

    graph: Graph
    sizes: dict[str, int]
    threads: int
    runs: int
    total: Spread
    kernels: tuple[KernelTime, ...]
    timeline: tuple[TimeSlice, ...]
    samples_ns: tuple[float, ...] = ()
    """Each run's total, in order."""
    subnormal_inputs: tuple[str, ...] = ()
    """The inputs that hold subnormal numbers, on which some CPUs are many times slower."""

    @property
    def input_sizes(self) -> dict[str, int]:
        """`sizes` without those that came from data, of which there may be hundreds."""
        return {name: size for name, size in self.sizes.items() if name not in self.graph.data_sizes}
