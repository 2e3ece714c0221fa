"""What can hold a run back, as data. `diagnosis` finds these, and `ynnviz.views.profile` words them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from ynncore.graph.node import Node, Value
from ynncore.performance.limits import LimitShare
from ynncore.runtime.profiling.times import KernelTime, StageTime

Suspect = Literal["python", "float64", "functions", "movement", "small", "short sums", "unknown"]
"""What in a kernel's definition is likely to keep it from its limit."""


@dataclass(frozen=True)
class Cause:
    """`stake_ns` estimates the most that removing it could save."""

    nodes: tuple[Node, ...]
    stake_ns: float


@dataclass(frozen=True)
class MemoryBound(Cause):
    kernel: KernelTime


@dataclass(frozen=True)
class EmptyLanes(Cause):
    """`extent` is that of the vectors' axis, and None for a stage with no vector loop."""

    stage: StageTime
    lanes: int
    extent: int | None
    filled: float


@dataclass(frozen=True)
class UnusedThreads(Cause):
    working: int


@dataclass(frozen=True)
class IdleThreads(Cause):
    kernel: KernelTime
    tiles: int
    working: int
    idle_share: float


@dataclass(frozen=True)
class Unfused(Cause):
    """`stored_bytes` are written out and read back, where a stage stays apart."""

    reason: str
    stored_bytes: int | None = None


@dataclass(frozen=True)
class Subnormals(Cause):
    value: Value
    name: str
    count: int
    size: int


@dataclass(frozen=True)
class WeightBound(Cause):
    kernel: KernelTime
    weight_bytes: int
    is_float: bool


@dataclass(frozen=True)
class FarFromLimit(Cause):
    kernel: KernelTime
    reached: LimitShare
    suspect: Suspect


@dataclass(frozen=True)
class SlowSchedule(Cause):
    """The user's directives or preset made the kernel's loops. `recomputed` is 1 if no work is repeated."""

    kernel: KernelTime
    reached: LimitShare
    has_vectors: bool
    recomputed: float


@dataclass(frozen=True)
class FusionOff(Cause):
    """`stored_bytes` are written out and read back by `kernels` that only map elements."""

    kernels: int
    stored_bytes: int


@dataclass(frozen=True)
class Misplanned(Cause):
    """The run's sizes are far from those that the schedule was planned for."""
