"""What a profile shows, in words, ranked by the time at stake."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from ynncore.graph.node import Node
from ynncore.ir.symbolic_bounds import is_size
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data, DType
from ynncore.runtime.profiling.times import Profile
from ynnviz.views import style
from ynnviz.views.graph.describe import work_label
from ynnviz.views.profile.measurement import Measurement, kernel_total, nodes_in, stages_in

if TYPE_CHECKING:
    from ynncore.schedule.schedule import Schedule
    from ynncore.tuning.machine import Limits

Kind = Literal[
    "memory-bound", "poorly filled vectors", "unbalanced threads", "fusion refused", "subnormal inputs"
]

_LEAST_SHARE = 0.005
_FULL_ENOUGH = 0.7
_MOST_IDLE = 0.2
_NEAR_THE_ROOF = 0.4
_PAST_THE_ROOF = 20
"""No cache is that much faster than memory, so such a kernel reads only a part of its operands."""


@dataclass(frozen=True)
class Finding:
    """`stake_ns` estimates the most that removing the cause could save. `operators` name `nodes`."""

    kind: Kind
    text: str
    stake_ns: float
    operators: tuple[str, ...]
    nodes: tuple[Node, ...]

    def __repr__(self) -> str:
        return f"{style.duration(self.stake_ns)} at stake, {self.kind}: {self.text}"


_Found = Iterator[tuple[Kind, tuple[Node, ...], float, str]]


def find(measurement: Measurement) -> list[Finding]:
    """Those that put at least 0.5% of the time at stake."""
    profile, schedule = measurement.profile, measurement.schedule
    found = [*_subnormal(measurement)]
    if schedule is not None:
        limits = measurement.limits
        found += [*_unbalanced(profile), *_poorly_filled(profile, schedule)]
        found += [*_memory_bound(profile, limits), *_refused(measurement, schedule, limits)]
    least, names = _LEAST_SHARE * kernel_total(profile), profile.graph.node_names
    return [
        Finding(kind, style.printable(text), stake, tuple(names[node] for node in nodes), nodes)
        for kind, nodes, stake, text in sorted(found, key=lambda finding: -finding[2])
        if stake >= least and nodes
    ]


def _memory_bound(profile: Profile, limits: Limits) -> _Found:
    for kernel in profile.kernels:
        flops, time = sum(stage.flops for stage in kernel.stages), kernel.time.median_ns
        computing, moving = flops / limits.flops_per_s * 1e9, kernel.bytes_moved / limits.bytes_per_s * 1e9
        if max(computing, _NEAR_THE_ROOF * time) < moving < _PAST_THE_ROOF * time and (
            nodes := nodes_in(kernel)
        ):
            text = (
                f"{work_label(profile.graph, nodes)} moves {style.byte_size(kernel.bytes_moved)} at "
                f"{flops / kernel.bytes_moved:.2g} FLOP a byte, and this machine needs "
                f"{limits.flops_per_s / limits.bytes_per_s:.2g} to keep busy. "
                "Narrower types, or more work on each byte, would help."
            )
            yield "memory-bound", nodes, min(moving, time) - computing, text


def _poorly_filled(profile: Profile, schedule: Schedule) -> _Found:
    for stage in stages_in(profile):
        stored, plan = schedule.stages.get(stage.name), schedule.plans.get(stage.name)
        if stored is None or plan is None or not stage.nodes or not stage.flops:
            continue
        lanes = schedule.target.vector_bytes // max(stored.array.dtype.bytes, 4)
        subject = work_label(profile.graph, stage.nodes)
        if plan.vector is None:
            filled, text = 1 / lanes, f"{subject} has no vector loop, so it uses 1 lane of {lanes}."
        else:
            parts = plan.parts(plan.vector.axis)
            axes = [axis for axis in (*stored.axes, *stored.reduction_axes) if axis.name in parts]
            if any(axis.extent is not None and not is_size(axis.extent) for axis in axes):
                continue
            extent = max(math.prod(resolve(axis.size, profile.sizes) for axis in axes), 1)
            filled = extent / (math.ceil(extent / lanes) * lanes)
            text = (
                f"{subject} runs vectors of {lanes} along an axis of {extent}, which fills {filled:.0%} of "
                f"the lanes. A multiple of {lanes} would cost the same."
            )
        if filled < _FULL_ENOUGH:
            yield "poorly filled vectors", stage.nodes, stage.time.median_ns * (1 - filled), text


def _unbalanced(profile: Profile) -> _Found:
    working = len({piece.thread for piece in profile.timeline})
    if 0 < working < profile.threads and len(profile.kernels) > 1:
        text = (
            f"Only {working} of {profile.threads} threads did any work. The run is too short to share out, "
            "or other programs hold the cores."
        )
        yield (
            "unbalanced threads",
            profile.graph.nodes,
            kernel_total(profile) * (1 - working / profile.threads),
            text,
        )
        return
    slices = defaultdict(list)
    for piece in profile.timeline if profile.threads > 1 else ():
        slices[piece.kernel].append(piece)
    for index, pieces in slices.items():
        kernel = profile.kernels[index]
        span = max(piece.end_ns for piece in pieces) - min(piece.start_ns for piece in pieces)
        idle = 1 - sum(piece.end_ns - piece.start_ns for piece in pieces) / max(span * profile.threads, 1)
        if idle > _MOST_IDLE and (nodes := nodes_in(kernel)):
            tiles, used = sum(piece.tiles for piece in pieces), len({piece.thread for piece in pieces})
            text = (
                f"{work_label(profile.graph, nodes)} ran as {style.plural(tiles, 'tile')} on {used} of "
                f"{profile.threads} threads, which were idle for {idle:.0%} of it."
            )
            yield "unbalanced threads", nodes, kernel.time.median_ns * idle, text


def _refused(measurement: Measurement, schedule: Schedule, limits: Limits) -> _Found:
    """A stage that stays apart is written out and read back. An operator that stays costs its own time."""
    profile = measurement.profile
    roots = {kernel.name for kernel in profile.kernels}
    times = {stage.name: stage.time.median_ns for stage in stages_in(profile) if stage.name in roots}
    last_word = {decision.stage: decision for decision in schedule.decisions if decision.fused is False}
    for decision in last_word.values():
        if decision.stage in times and decision.stage in schedule.stages:
            array = schedule.stages[decision.stage].array
            size = array.dtype.bytes * math.prod(resolve(extent, profile.sizes) for extent in array.shape)
            stake = min(2 * size / limits.bytes_per_s * 1e9, times[decision.stage])
            text = f"{decision.text}. So {style.byte_size(size)} is written out and read back."
            yield "fusion refused", decision.nodes, stake, text
    for refusal in schedule.history.refusals:
        own = [
            measurement.operators[node].time.median_ns
            for node in refusal.nodes
            if node in measurement.operators
        ]
        yield "fusion refused", refusal.nodes, min(own, default=0), refusal.text


def _subnormal(measurement: Measurement) -> _Found:
    """Constants are those of the optimized graph, since folding removes some and makes others."""
    schedule = measurement.schedule
    graph = measurement.profile.graph if schedule is None else schedule.history.graph
    for value, name in graph.value_names.items():
        data = measurement.feeds.get(value.name or "") if value.is_input else value.data
        if data is None or value.dtype not in (DType.F32, DType.F64) or not (count := _subnormals(data)):
            continue
        readers = graph.consumers[value]
        if schedule is not None:
            readers = tuple(dict.fromkeys(origin for reader in readers for origin in reader.origins))
        time = sum(
            s.time.median_ns for s in stages_in(measurement.profile) if not set(readers).isdisjoint(s.nodes)
        )
        subject = f"{'input' if value.is_input else 'constant'} '{name}'"
        text = (
            f"{subject} holds {style.plural(count, 'subnormal number')} in {data.size:,}. "
            "Some CPUs take over 20 times as long on those: flush them to zero."
        )
        # Each one slows a whole vector, by far more than a normal vector takes.
        yield "subnormal inputs", readers, time * min(100 * count / data.size, 1), text


def _subnormals(data: Data) -> int:
    return int(np.count_nonzero(np.abs(data) < np.finfo(data.dtype).tiny) - np.count_nonzero(data == 0))
