"""Each kernel held against its own limit, and the likely cause where it is far from that.

A cause hides its symptoms: a kernel that a directive left without vectors is only a slow schedule.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ynncore.graph.node import Node
from ynncore.ir import build
from ynncore.ir.expr import Apply, Op
from ynncore.ir.stage import Constant
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.traverse import resolve
from ynncore.ir.types import DType
from ynncore.performance import causes, checks
from ynncore.performance.causes import Cause
from ynncore.performance.limits import LimitShare, share_of_limit
from ynncore.performance.measurement import Measurement, kernel_total, nodes_in
from ynncore.performance.planning import misplanned_sizes
from ynncore.reports.recomputation import count_kernel
from ynncore.runtime.profiling.times import KernelTime
from ynncore.schedule.schedule import Schedule
from ynncore.stages.families import MOVEMENT, REDUCTION, WEIGHTED_SUM, family_of, heaviest
from ynncore.stages.plan import THREADS
from ynncore.stages.stored import Stored
from ynncore.stages.weights import Packed

_LEAST_SHARE = 0.005
_NEAR_THE_LIMIT = 0.5
_PAST_THE_ROOF = 20
"""No cache is that much faster than memory, so such a kernel reads only a part of its operands."""
_LAUNCH_NS = 2000
"""Below this, starting a kernel is much of its time."""
_SHORT_SUM = 32
_COSTLY = {Op.POW, Op.ATAN2, Op.CBRT, Op.EXP, Op.EXPM1, Op.LOG, Op.LOG1P, Op.ERF}
_COSTLY |= {Op.SIN, Op.COS, Op.TAN, Op.TANH, Op.SIGMOID}


@dataclass(frozen=True)
class Diagnosis:
    """One cause at like places, such as the same projection in every layer. The largest is first."""

    causes: tuple[Cause, ...]

    @property
    def stake_ns(self) -> float:
        return sum(cause.stake_ns for cause in self.causes)

    @property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(dict.fromkeys(node for cause in self.causes for node in cause.nodes))


def diagnose(measurement: Measurement) -> list[Diagnosis]:
    """Those that put at least 0.5% of the time at stake, the largest first, and any wrong planned sizes."""
    names = measurement.profile.graph.node_names
    alike: dict[object, list[Cause]] = {}
    for cause in sorted(_causes(measurement), key=lambda cause: -cause.stake_ns):
        if cause.nodes:
            place = frozenset(re.sub(r"_?\d+", "", names.get(node, "")) for node in cause.nodes)
            alike.setdefault((type(cause), getattr(cause, "suspect", None), place), []).append(cause)
    least = _LEAST_SHARE * kernel_total(measurement.profile)
    found = (Diagnosis(tuple(each)) for each in alike.values())
    kept = (each for each in found if each.stake_ns >= least or isinstance(each.causes[0], causes.Misplanned))
    return sorted(kept, key=lambda each: -each.stake_ns)


def _causes(measurement: Measurement) -> Iterator[Cause]:
    profile, schedule = measurement.profile, measurement.schedule
    subnormals = list(checks.subnormal(measurement))
    yield from subnormals
    if schedule is None:
        return
    yield from (*checks.unbalanced(profile), *checks.refused(measurement, schedule))
    lanes = {c.stage: c for c in checks.poorly_filled(profile, schedule) if isinstance(c, causes.EmptyLanes)}
    is_misplanned, lost_ns, unfused = bool(misplanned_sizes(measurement)), 0.0, []
    for kernel in profile.kernels:
        stages = [schedule.stages[stage.name] for stage in kernel.stages if stage.name in schedule.stages]
        reached = share_of_limit(measurement, kernel)
        is_far = reached.share < _NEAR_THE_LIMIT
        if not stages or any(_explains(cause, kernel) for cause in subnormals):
            continue
        if not schedule.history.fuse and _family(kernel) not in (WEIGHTED_SUM, REDUCTION):
            unfused.append(kernel)
        elif is_far and _is_by_hand(schedule, stages):
            yield _slow_schedule(measurement, schedule, kernel, stages, reached)
        elif is_far and is_misplanned and _is_symbolic(stages):
            lost_ns += reached.lost_ns
        else:
            empty = [lanes[stage] for stage in kernel.stages if stage in lanes]
            yield from _of_kernel(measurement, kernel, stages, reached, empty)
    if is_misplanned:
        yield causes.Misplanned(profile.graph.nodes, lost_ns)
    if len(profile.kernels) > 1 and unfused:
        nodes = tuple(node for kernel in unfused for node in nodes_in(kernel))
        stake_ns = sum(kernel.time.median_ns for kernel in unfused)
        yield causes.FusionOff(nodes, stake_ns, len(unfused), sum(kernel.bytes_moved for kernel in unfused))


def _explains(cause: Cause, kernel: KernelTime) -> bool:
    return 2 * cause.stake_ns > kernel.time.median_ns and not set(cause.nodes).isdisjoint(nodes_in(kernel))


def _family(kernel: KernelTime) -> str:
    return heaviest(map(family_of, nodes_in(kernel)))


def _is_symbolic(stages: Sequence[Stored]) -> bool:
    return any(not isinstance(axis.size, int) for each in stages for axis in each.axes + each.reduction_axes)


def _is_by_hand(schedule: Schedule, stages: Sequence[Stored]) -> bool:
    options = schedule.pipeline.options
    forced = {name for name, is_inlined in options.inlining.items() if is_inlined}
    is_edited = any(schedule.chosen.get(stage.name) or forced.intersection(stage.inlined) for stage in stages)
    return is_edited or options.preset == "plain"


def _slow_schedule(
    measurement: Measurement,
    schedule: Schedule,
    kernel: KernelTime,
    stages: Sequence[Stored],
    reached: LimitShare,
) -> Cause:
    sizes = {**schedule.program.sizes, **measurement.profile.sizes, THREADS.name: measurement.profile.threads}
    members = next(group for group in schedule.groups if stages[0] in group)
    counts = count_kernel(schedule, schedule.kernel_of(members), sizes).values()
    recomputed = max((count.ratio for count in counts), default=1)
    has_vectors = all(schedule.plans[stage.name].vector for stage in stages)
    return causes.SlowSchedule(nodes_in(kernel), reached.lost_ns, kernel, reached, has_vectors, recomputed)


def _of_kernel(
    measurement: Measurement,
    kernel: KernelTime,
    stages: Sequence[Stored],
    reached: LimitShare,
    empty_lanes: Sequence[Cause],
) -> Iterator[Cause]:
    """For a kernel that the scheduler planned, at about these sizes."""
    nodes, suspect = nodes_in(kernel), _suspect(measurement, kernel, stages)
    constants = {a for stage in stages for a in stage.sources if isinstance(a, Constant | Packed)}
    weight_bytes = sum(math.prod(resolve(n, {}) for n in a.shape) * a.dtype.bytes for a in constants)
    is_by_memory = reached.limit == "memory" and reached.share < _PAST_THE_ROOF
    is_far = reached.share < _NEAR_THE_LIMIT
    if suspect == "python" or (suspect == "float64" and not is_by_memory):
        stake_ns = max(reached.lost_ns, reached.time_ns / 2)
        yield causes.FarFromLimit(nodes, stake_ns, kernel, reached, suspect)
    elif is_by_memory and _family(kernel) == WEIGHTED_SUM and 2 * weight_bytes > kernel.bytes_moved:
        stake_ns = reached.time_ns - reached.arithmetic_ns
        yield causes.WeightBound(
            nodes, stake_ns, kernel, weight_bytes, any(a.dtype.is_float for a in constants)
        )
    elif is_by_memory and not is_far:
        yield causes.MemoryBound(
            nodes, min(reached.memory_ns, reached.time_ns) - reached.arithmetic_ns, kernel
        )
    else:
        yield from empty_lanes
        # Empty lanes and idle threads are findings of their own, so only what they leave is at stake here.
        explained_ns = sum(cause.stake_ns for cause in empty_lanes) + _idle_ns(measurement, kernel)
        if (rest_ns := reached.lost_ns - explained_ns) > (1 - _NEAR_THE_LIMIT) * reached.time_ns:
            yield causes.FarFromLimit(nodes, rest_ns, kernel, reached, suspect)


def _idle_ns(measurement: Measurement, kernel: KernelTime) -> float:
    """The part of a kernel's time that falls to the threads that took no share of it."""
    profile = measurement.profile
    if profile.threads == 1:
        return 0
    working = {piece.thread for piece in profile.timeline if profile.kernels[piece.kernel] is kernel}
    return kernel.time.median_ns * (1 - max(len(working), 1) / profile.threads)


def _suspect(measurement: Measurement, kernel: KernelTime, stages: Sequence[Stored]) -> causes.Suspect:
    family, sizes = _family(kernel), measurement.profile.sizes
    if any(stage.operands for stage in stages):
        return "python"
    if any(stage.array.dtype is DType.F64 for stage in stages):
        return "float64"
    if kernel.time.median_ns < _LAUNCH_NS:
        return "small"
    if family == MOVEMENT:
        return "movement"
    lengths = [
        math.prod(resolve(axis.size, sizes) for axis in stage.reduction_axes)
        for stage in stages
        if stage.reduction_axes and all(is_size(build.const(axis.size)) for axis in stage.reduction_axes)
    ]
    is_costly = any(
        isinstance(part, Apply) and part.op in _COSTLY for stage in stages for part in stage.parts
    )
    if family != WEIGHTED_SUM and is_costly:
        return "functions"
    return "short sums" if lengths and max(lengths) < _SHORT_SUM else "unknown"
