"""What a foreign profile says, before it meets a graph."""

from __future__ import annotations

from dataclasses import dataclass

from ynncore.runtime.profiling.times import Spread, TimeSlice


@dataclass(frozen=True)
class ForeignKernel:
    """`nodes` and `tensors` are the names in the model that it may stand for, the likeliest first.

    `may_be_fused` says that it could hold neighbours of the node so named. `shape` is its first result's.
    `position` is that of its node in the model's file, if the node has no name.
    """

    name: str
    kind: str
    time: Spread
    nodes: tuple[str, ...] = ()
    tensors: tuple[str, ...] = ()
    may_be_fused: bool = False
    shape: tuple[int, ...] | None = None
    input_shapes: tuple[tuple[int, ...], ...] = ()
    position: int | None = None


@dataclass(frozen=True)
class Recording:
    """`kernels` are in running order. `statistic` says what the `median_ns` of each time really is."""

    runtime: str
    statistic: str
    runs: int
    total: Spread
    kernels: tuple[ForeignKernel, ...]
    timeline: tuple[TimeSlice, ...] = ()
    samples_ns: tuple[float, ...] = ()
