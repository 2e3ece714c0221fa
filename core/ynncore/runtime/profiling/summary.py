"""From the timestamps of runs to the time of each kernel, those inside branches and loops included."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ynncore.graph.node import Node
from ynncore.ir.traverse import resolve
from ynncore.ir.types import Data
from ynncore.reports.labels import Label, kernel_label, stage_labels
from ynncore.runtime.executable import Executable
from ynncore.runtime.launch_plan import LaunchPlan
from ynncore.runtime.native import tables as t
from ynncore.runtime.native.records import Records
from ynncore.runtime.profiling.times import KernelTime, Spread, StageTime, TimeSlice
from ynncore.runtime.steps import Launch
from ynncore.runtime.trace import RunTrace
from ynncore.stages.flops import flops
from ynncore.stages.stored import Stored

_MOST_SLICES = 5_000
"""A timeline shows about this many of the slices inside bodies, from the start of the run."""


@dataclass(eq=False)
class _Tally:
    """One step's totals over all the times that it ran. `times` is indexed by run and stage."""

    step: Launch
    labels: Mapping[str, Label]
    scope: str
    """In a body, the path of the node that runs it."""
    owners: tuple[Node, ...]
    """In a body, the nodes of the whole graph that it lies in."""
    times: Data
    flops: list[int]
    bytes_moved: int = 0
    inside: list[_Tally] = field(default_factory=list)


class Summary:
    """A kernel in a body has the sum of its times in a run. The branch or loop itself has what is left."""

    def __init__(self, executable: Executable, traces: Sequence[RunTrace]) -> None:
        self._runs = len(traces)
        self._tallies: dict[Launch, _Tally] = {}
        self._list(executable, "", ())
        passes: dict[LaunchPlan, list[tuple[int, Data]]] = {}
        for run, trace in enumerate(traces):
            for plan, words in trace.passes:
                passes.setdefault(plan, []).append((run, words))
            for ending in trace.endings:
                tally = self._tallies[ending.step]
                tally.times[run] += ending.end_ns - ending.start_ns
                tally.bytes_moved += ending.bytes_moved
        for plan, own in passes.items():
            self._add(plan, [run for run, _ in own], np.array([words for _, words in own]))

    def _list(self, executable: Executable, scope: str, owners: tuple[Node, ...]) -> list[_Tally]:
        labels, listed = stage_labels(executable.schedule.pipeline), []
        for step in executable.steps:
            stages = len(_timed_stages(step))
            tally = _Tally(step, labels, scope, owners, np.zeros((self._runs, stages)), [0] * stages)
            self._tallies[step] = tally
            listed.append(tally)
            for name, body in executable.bodies.get(step, {}).items():
                path = f"{scope}{executable.graph.node_names[step.nodes[-1]]}/{name}/"
                tally.inside += self._list(body.executable, path, owners or step.nodes)
        return listed

    def _add(self, plan: LaunchPlan, runs: Sequence[int], words: Data) -> None:
        """`words` has a row for each pass through the plan, and `runs` says which run each was in."""
        for step, records in zip(plan.segment.steps, plan.records, strict=True):
            stamps = words[:, records.first : records.log].reshape(len(runs), records.threads, records.words)
            ends = stamps[:, :, t.LAST_NS].max(1, keepdims=True)
            has_run = stamps[:, :, t.TILES_RUN] > 0
            starts = np.where(has_run, stamps[:, :, t.FIRST_NS], ends).min(1, keepdims=True)
            busy = stamps[:, :, t.STAGE_NS : t.STAGE_NS + len(step.stages)].sum(1)
            shares = busy / np.maximum(busy.sum(1, keepdims=True), 1)
            tally = self._tallies[step]
            np.add.at(tally.times, runs, (ends - starts) * shares)
            tally.bytes_moved += len(runs) * sum(plan.values[size] for size in step.sizes.values())
            for number, stage in enumerate(step.stages):
                tally.flops[number] += len(runs) * resolve(flops(stage), plan.sizes)

    def kernels(self) -> tuple[KernelTime, ...]:
        return tuple(map(self._kernel_time, self._tallies.values()))

    def _kernel_time(self, tally: _Tally) -> KernelTime:
        step, scope = tally.step, tally.scope
        times = tally.times - sum(each.times.sum(1, keepdims=True) for each in tally.inside)
        stages = [
            StageTime(
                scope + stage.name,
                tally.owners or stage.nodes,
                Spread.of(times[:, number]),
                tally.flops[number] // self._runs,
                scope + tally.labels[stage.name].text,
            )
            for number, stage in enumerate(_timed_stages(step))
        ]
        label = scope + kernel_label(tally.labels[stage.name] for stage in reversed(_timed_stages(step)))
        total = Spread.of(np.rint(times.sum(1)))
        return KernelTime(
            scope + step.name, total, tuple(reversed(stages)), tally.bytes_moved // self._runs, label
        )

    def timeline(self, trace: RunTrace, origin: int) -> tuple[TimeSlice, ...]:
        numbers = {step: number for number, step in enumerate(self._tallies)}
        slices = [
            TimeSlice(numbers[ending.step], 0, 1, ending.start_ns - origin, ending.end_ns - origin)
            for ending in trace.endings
            if not self._tallies[ending.step].inside and not self._tallies[ending.step].scope
        ]
        in_bodies = 0
        for plan, words in trace.passes:
            is_in_body = any(self._tallies[step].scope for step in plan.segment.steps[:1])
            if is_in_body and in_bodies > _MOST_SLICES:
                continue
            for step, records in zip(plan.segment.steps, plan.records, strict=True):
                own = list(_slices(numbers[step], records, words, origin))
                slices += own
                in_bodies += len(own) if is_in_body else 0
        return tuple(sorted(slices, key=lambda piece: piece.kernel))


def _timed_stages(step: Launch) -> Sequence[Stored]:
    """A branch or a loop has a stage for each result, but only one time."""
    return step.stages[-1:] if step.ends_segment else step.stages


def _slices(kernel: int, records: Records, words: Data, origin: int) -> Iterator[TimeSlice]:
    """One for each tile of a step that has a log, and otherwise one for each thread."""
    if records.logged:
        log = words[records.log :][: records.logged * t.ENTRY_WORDS].reshape(records.logged, -1).tolist()
        parts = [(entry[t.TILE_THREAD], 1, entry[t.TILE_START_NS], entry[t.TILE_END_NS]) for entry in log]
    else:
        rows = words[records.first : records.log].reshape(records.threads, -1).tolist()
        parts = [(i, row[t.TILES_RUN], row[t.FIRST_NS], row[t.LAST_NS]) for i, row in enumerate(rows)]
    for thread, tiles, start, end in sorted(parts):
        if tiles:
            yield TimeSlice(kernel, thread, tiles, start - origin, end - origin)
