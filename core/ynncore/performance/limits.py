"""How near a kernel or a stage comes to the fastest that this machine could run it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ynncore.ir.types import DType
from ynncore.performance.measurement import Measurement
from ynncore.runtime.profiling.times import KernelTime, StageTime

_BEYOND_NOISE = 1.25
_BRIEF_NS = 5000


@dataclass(frozen=True)
class LimitShare:
    """What the arithmetic would take at the peak, what the bytes would at the bandwidth, and what it took."""

    arithmetic_ns: float
    memory_ns: float
    time_ns: float

    @property
    def limit(self) -> Literal["arithmetic", "memory"]:
        return "memory" if self.memory_ns > self.arithmetic_ns else "arithmetic"

    @property
    def share(self) -> float:
        """1 at the limit. It is more where the data stays in a cache, which is faster than memory."""
        return max(self.arithmetic_ns, self.memory_ns) / max(self.time_ns, 1)

    @property
    def lost_ns(self) -> float:
        """The time beyond the limit's."""
        return max(self.time_ns - max(self.arithmetic_ns, self.memory_ns), 0)


def roof_is_too_low(measurement: Measurement) -> bool:
    """Whether a kernel beat the peak by more than noise, so that the machine was busy when it was timed."""
    shares = (share_of_limit(measurement, kernel) for kernel in measurement.profile.kernels)
    return any(each.arithmetic_ns > _BEYOND_NOISE * each.time_ns > _BRIEF_NS for each in shares)


def share_of_limit(
    measurement: Measurement, kernel: KernelTime, stage: StageTime | None = None
) -> LimitShare:
    """For a kernel, or for one of its stages. Those that share a kernel pass their results in the cache."""
    limits, stages = measurement.limits, kernel.stages if stage is None else (stage,)
    moved = kernel.bytes_moved if len(stages) == len(kernel.stages) else 0
    return LimitShare(
        _float32_flops(measurement, stages) / limits.flops_per_s * 1e9,
        moved / limits.bytes_per_s * 1e9,
        (stage or kernel).time.median_ns,
    )


def _float32_flops(measurement: Measurement, stages: Sequence[StageTime]) -> float:
    """The peak is for float32. A lane multiplies several narrow integers at once, and a float64 takes two."""
    known, total = measurement.schedule.stages if measurement.schedule else {}, 0.0
    for stage in stages:
        if (stored := known.get(stage.name)) is None:
            total += stage.flops
        else:
            total += stage.flops / stored.word * (2 if stored.array.dtype is DType.F64 else 1)
    return total
