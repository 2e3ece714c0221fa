"""What holds a run back, each cause with an estimate of the time at stake."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ynncore.counts import round_up
from ynncore.graph.node import Node, Value
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.traverse import resolve
from ynncore.performance.limits import share_of_limit
from ynncore.performance.measurement import Measurement, kernel_total, nodes_in, stages_in
from ynncore.reports.labels import relabelled, stage_labels
from ynncore.runtime.profiling.measure import count_subnormals
from ynncore.runtime.profiling.times import KernelTime, Profile, StageTime
from ynncore.schedule.automatic.workload import vector_lanes
from ynncore.schedule.schedule import Schedule

_LEAST_SHARE = 0.005
_FULL_ENOUGH = 0.7
_MOST_IDLE = 0.2
_NEAR_THE_ROOF = 0.4
_PAST_THE_ROOF = 20
"""No cache is that much faster than memory, so such a kernel reads only a part of its operands."""
_SUBNORMAL_REACH = 100
"""Each subnormal number slows a whole vector, by far more than a normal vector takes."""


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


def causes_of(measurement: Measurement) -> list[Cause]:
    """Those that put at least 0.5% of the time at stake, the largest first."""
    profile, schedule = measurement.profile, measurement.schedule
    found = [*_subnormal(measurement)]
    if schedule is not None:
        found += [*_unbalanced(profile), *_poorly_filled(profile, schedule)]
        found += [*_memory_bound(measurement), *_refused(measurement, schedule)]
    least = _LEAST_SHARE * kernel_total(profile)
    return sorted((c for c in found if c.stake_ns >= least and c.nodes), key=lambda cause: -cause.stake_ns)


def _memory_bound(measurement: Measurement) -> Iterator[Cause]:
    for kernel in measurement.profile.kernels:
        reached = share_of_limit(measurement, kernel)
        if reached.limit == "memory" and _NEAR_THE_ROOF < reached.share < _PAST_THE_ROOF:
            stake = min(reached.memory_ns, reached.time_ns) - reached.arithmetic_ns
            yield MemoryBound(nodes_in(kernel), stake, kernel)


def _poorly_filled(profile: Profile, schedule: Schedule) -> Iterator[Cause]:
    for stage in stages_in(profile):
        stored, plan = schedule.stages.get(stage.name), schedule.plans.get(stage.name)
        if stored is None or plan is None or not stage.flops:
            continue
        lanes = vector_lanes(stored, schedule.target)
        extent, filled = None, 1 / lanes
        if plan.vector is not None:
            parts = plan.parts(plan.vector.axis)
            axes = [axis for axis in (*stored.axes, *stored.reduction_axes) if axis.name in parts]
            if any(axis.extent is not None and not is_size(axis.extent) for axis in axes):
                continue
            extent = max(math.prod(resolve(axis.size, profile.sizes) for axis in axes), 1)
            filled = extent / round_up(extent, lanes)
        if filled < _FULL_ENOUGH:
            yield EmptyLanes(stage.nodes, stage.time.median_ns * (1 - filled), stage, lanes, extent, filled)


def _unbalanced(profile: Profile) -> Iterator[Cause]:
    working = len({piece.thread for piece in profile.timeline})
    if 0 < working < profile.threads and len(profile.kernels) > 1:
        yield UnusedThreads(
            profile.graph.nodes, kernel_total(profile) * (1 - working / profile.threads), working
        )
        return
    slices = defaultdict(list)
    for piece in profile.timeline if profile.threads > 1 else ():
        slices[piece.kernel].append(piece)
    for index, pieces in slices.items():
        kernel = profile.kernels[index]
        span = max(piece.end_ns for piece in pieces) - min(piece.start_ns for piece in pieces)
        idle = 1 - sum(piece.end_ns - piece.start_ns for piece in pieces) / max(span * profile.threads, 1)
        if idle > _MOST_IDLE:
            tiles, used = sum(piece.tiles for piece in pieces), len({piece.thread for piece in pieces})
            yield IdleThreads(nodes_in(kernel), kernel.time.median_ns * idle, kernel, tiles, used, idle)


def _refused(measurement: Measurement, schedule: Schedule) -> Iterator[Cause]:
    """A stage that stays apart is written out and read back. An operator that stays costs its own time."""
    profile, operators = measurement.profile, measurement.operators
    labels = stage_labels(schedule.pipeline)
    roots = {kernel.name for kernel in profile.kernels}
    times = {stage.name: stage.time.median_ns for stage in stages_in(profile) if stage.name in roots}
    last_word = {decision.stage: decision for decision in schedule.decisions if decision.fused is False}
    for decision in last_word.values():
        if decision.stage in times and decision.stage in schedule.stages:
            array = schedule.stages[decision.stage].array
            size = array.dtype.bytes * math.prod(resolve(extent, profile.sizes) for extent in array.shape)
            stake = min(2 * size / measurement.limits.bytes_per_s * 1e9, times[decision.stage])
            yield Unfused(decision.nodes, stake, relabelled(decision.text, labels), size)
    for refusal in schedule.history.refusals:
        own = [operators[node].time.median_ns for node in refusal.nodes if node in operators]
        yield Unfused(refusal.nodes, min(own, default=0), refusal.text)


def _subnormal(measurement: Measurement) -> Iterator[Cause]:
    """Constants are those of the optimized graph, since folding removes some and makes others."""
    schedule, stages = measurement.schedule, stages_in(measurement.profile)
    graph = measurement.profile.graph if schedule is None else schedule.history.graph
    for value, name in graph.value_names.items():
        data = measurement.feeds.get(value.name or "") if value.is_input else value.data
        if data is None or not (count := count_subnormals(data)):
            continue
        readers = graph.consumers[value]
        if schedule is not None:
            readers = tuple(dict.fromkeys(origin for reader in readers for origin in reader.origins))
        time = sum(stage.time.median_ns for stage in stages if not set(readers).isdisjoint(stage.nodes))
        yield Subnormals(
            readers, time * min(_SUBNORMAL_REACH * count / data.size, 1), value, name, count, data.size
        )
