"""Causes that show in a schedule, a timeline or the data, whatever the kernels' limits are."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator

from ynncore.counts import round_up
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.traverse import resolve
from ynncore.performance.causes import Cause, EmptyLanes, IdleThreads, Subnormals, Unfused, UnusedThreads
from ynncore.performance.measurement import Measurement, kernel_total, nodes_in, stages_in
from ynncore.reports.labels import relabelled, stage_labels
from ynncore.runtime.profiling.measure import count_subnormals
from ynncore.runtime.profiling.times import Profile
from ynncore.schedule.automatic.workload import vector_lanes
from ynncore.schedule.schedule import Schedule

_FULL_ENOUGH = 0.7
_MOST_IDLE = 0.2
_SUBNORMAL_REACH = 100
"""Each subnormal number slows a whole vector, by far more than a normal vector takes."""


def poorly_filled(profile: Profile, schedule: Schedule) -> Iterator[Cause]:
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


def unbalanced(profile: Profile) -> Iterator[Cause]:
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


def refused(measurement: Measurement, schedule: Schedule) -> Iterator[Cause]:
    """A stage that stays apart is written out and read back. An operator that stays costs its own time."""
    profile, operators = measurement.profile, measurement.operators
    labels = stage_labels(schedule.pipeline)
    roots = {kernel.name for kernel in profile.kernels}
    times = {stage.name: stage.time.median_ns for stage in stages_in(profile) if stage.name in roots}
    last_word = {decision.stage: decision for decision in schedule.decisions if decision.fused is False}
    for decision in last_word.values():
        if decision.stage in times and decision.stage in schedule.stages and schedule.history.fuse:
            array = schedule.stages[decision.stage].array
            size = array.dtype.bytes * math.prod(resolve(extent, profile.sizes) for extent in array.shape)
            stake = min(2 * size / measurement.limits.bytes_per_s * 1e9, times[decision.stage])
            yield Unfused(decision.nodes, stake, relabelled(decision.text, labels), size)
    for refusal in schedule.history.refusals:
        own = [operators[node].time.median_ns for node in refusal.nodes if node in operators]
        yield Unfused(refusal.nodes, min(own, default=0), refusal.text)


def subnormal(measurement: Measurement) -> Iterator[Cause]:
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
