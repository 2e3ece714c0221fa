"""A profile with what is known of the code behind it, and its time shared out among operators."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from ynncore.errors import UnsupportedError
from ynncore.graph.graph import Graph
from ynncore.graph.node import Node
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.runtime.profiling.times import KernelTime, Profile, Spread, StageTime
from ynncore.runtime.runtime import Runtime
from ynncore.schedule.schedule import Schedule
from ynncore.stages.node_work import node_bytes, node_flops
from ynncore.tuning import machine

_TURNS = 300


@dataclass(frozen=True)
class OperatorTime:
    """`measured` is false where some of the time was apportioned from a stage that others share."""

    time: Spread
    measured: bool


@dataclass(frozen=True, eq=False)
class Measurement:
    """`device` names the runtime that wrote an imported profile, which has no `runtime` or `feeds` here.

    A trial of another `precision` measures a rewritten graph, and `authored` is the one that it came from.
    """

    profile: Profile
    runtime: Runtime | None = None
    feeds: Mapping[str, Data] = field(default_factory=dict)
    device: str | None = None
    statistic: str = "median"
    precision: str | None = None
    authored: Graph | None = None
    is_replanned: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """The inputs are the user's data, which a profile that is passed on must not take along."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {"feeds": {}}

    @property
    def schedule(self) -> Schedule | None:
        return self.runtime.schedule if self.runtime else None

    @cached_property
    def operators(self) -> dict[Node, OperatorTime]:
        return operator_times(self.profile)

    @property
    def times_ns(self) -> dict[Node, float]:
        """Each operator's median."""
        return {node: own.time.median_ns for node, own in self.operators.items()}

    @property
    def limits(self) -> machine.Limits:
        """This machine's peak and bandwidth on as many threads, measured when first asked for."""
        if self.device:
            raise UnsupportedError(
                f"{self.device} wrote this profile, maybe on another machine, so it has no roofline."
            )
        return machine.measure(self.profile.threads)

    @property
    def unmatched(self) -> list[KernelTime]:
        """The kernels that stand for no authored node, slowest first."""
        kernels = (kernel for kernel in self.profile.kernels if not nodes_in(kernel))
        return sorted(kernels, key=lambda kernel: -kernel.time.median_ns)

    @property
    def matched_share(self) -> float:
        return 1 - sum(kernel.time.median_ns for kernel in self.unmatched) / kernel_total(self.profile)


def nodes_in(kernel: KernelTime) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(node for stage in kernel.stages for node in stage.nodes))


def stages_in(profile: Profile) -> list[StageTime]:
    return [stage for kernel in profile.kernels for stage in kernel.stages]


def kernel_total(profile: Profile) -> float:
    """The time of all kernels' stages, or 1 ns, since shares are divided by it."""
    return sum(stage.time.median_ns for stage in stages_in(profile)) or 1


def stage_work(profile: Profile) -> list[dict[Node, float]]:
    """For each stage, about how many FLOPs each of its operators does there.

    An operator may lie in several stages, as when a convolution's padding joins the stage before it.
    Scaling by turns to the operators' totals and to the stages' finds where its work is.
    """
    stages = stages_in(profile)
    places = {
        node: place for place, node in enumerate(dict.fromkeys(n for stage in stages for n in stage.nodes))
    }
    rows = np.array([places[node] for stage in stages for node in stage.nodes], int)
    columns = np.repeat(np.arange(len(stages)), np.array([len(stage.nodes) for stage in stages], int))
    node_totals = np.array([1 + resolve(node_flops(node), profile.sizes) for node in places], float)
    stage_totals = np.array([1 + stage.flops for stage in stages], float)
    work = np.ones(len(rows))
    for _ in range(_TURNS):
        for index, totals in ((columns, stage_totals), (rows, node_totals)):
            work = np.maximum(work * totals[index] / np.bincount(index, work)[index], 1e-9)
    amounts = iter(work.tolist())
    return [{node: next(amounts) for node in stage.nodes} for stage in stages]


def operator_times(profile: Profile) -> dict[Node, OperatorTime]:
    """Operators that share a stage divide its time as their FLOPs do, so the times add up to the stages'."""
    sums: dict[Node, Data] = {}
    shared: set[Node] = set()
    for stage, work in zip(stages_in(profile), stage_work(profile), strict=True):
        time = np.array([stage.time.median_ns, stage.time.low_ns, stage.time.high_ns]) / (
            sum(work.values()) or 1
        )
        for node, flops in work.items():
            sums[node] = sums.get(node, 0) + time * flops
        shared.update(work if len(work) > 1 else ())
    return {node: OperatorTime(Spread(*time.tolist()), node not in shared) for node, time in sums.items()}


def counterparts(graph: Graph, other: Graph) -> dict[Node, Node]:
    """For each node of `other` that has one, the node of `graph` with its name or its origin."""
    named = {name: node for node, name in graph.node_names.items()}
    related = {origin: node for node in graph.nodes for origin in (*node.authored, node)}
    found = {}
    for node, name in other.node_names.items():
        if twin := named.get(name) or related.get(node.authored[0]):
            found[node] = twin
    return found


def times_on(graph: Graph, measurement: Measurement) -> dict[Node, OperatorTime]:
    """The operators' times on the nodes of `graph`, which the measured graph is or was derived from."""
    twins, times = counterparts(graph, measurement.profile.graph), dict[Node, OperatorTime]()
    for node, own in measurement.operators.items():
        if node in twins:
            old = times.get(twins[node], OperatorTime(Spread(0, 0, 0), True))
            pairs = zip(vars(old.time).values(), vars(own.time).values(), strict=True)
            times[twins[node]] = OperatorTime(Spread(*map(sum, pairs)), old.measured and own.measured)
    return times


def work_on(graph: Graph, measurement: Measurement) -> dict[Node, tuple[int, int]]:
    """The FLOPs and the bytes of what was measured, on the nodes of `graph` as `times_on` puts them."""
    sizes, work = measurement.profile.sizes, dict.fromkeys(graph.nodes, (0, 0))
    for node, twin in counterparts(graph, measurement.profile.graph).items():
        flops, moved = work[twin]
        work[twin] = flops + resolve(node_flops(node), sizes), moved + resolve(node_bytes(node), sizes)
    return work
